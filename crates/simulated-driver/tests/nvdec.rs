//! The hand-over of surfaces between FFmpeg's NVDEC decoder and our kernel.

#[expect(dead_code, reason = "this is for one vendor")]
mod child;

use std::fs;

use child::{Parent, device};
use test_support::Clips;
use video_frame::{DType, FrameFormat, Queue, Selection, VideoOptions};

const FRAMES: usize = 24;
const H264: &str = "-c:v libx264 -g 12 -bf 3";

/// Compares frames on the GPU with those on the CPU, and prints any reason for a fallback.
fn compare(word: &str) {
    let (path, allows_nvdec) = word.strip_suffix(" off").map_or((word, true), |path| (path, false));
    let video = VideoOptions::new().nvdec(allows_nvdec).open(path).unwrap();
    let gpu = device("cuda", 1).unwrap().queue().unwrap();
    let format = FrameFormat::rgb().dtype(DType::F32);
    // Nothing is read back until the end, so that kernels are still waiting when decoders go on.
    let mut results = Vec::new();
    for selection in [Selection::all(), [23, 2, 23, 14].into(), 5.into(), 6.into(), 7.into()] {
        results.push(video.frames(selection, &format, &gpu).unwrap());
    }
    results.extend(video.stream(9..20, &format, &gpu).unwrap().batch_size(4).map(Result::unwrap));
    eprint!("fallback: {:?}", video.cpu_fallback());
    drop(video);

    let on_cpu = VideoOptions::new().open(path).unwrap();
    for frames in results {
        let expected = on_cpu.frames_at(&frames.indices, &format, &Queue::cpu()).unwrap();
        let [ours, expected] = [frames.data, expected].map(|data| data.to_vec::<f32>().unwrap());
        // The same sum of four terms below 3, in another order.
        let is_close = |(a, b): (&f32, f32)| (a - b).abs() < 16.0 * f32::EPSILON;
        assert!(ours.iter().zip(expected).all(is_close), "wrong frames: {:?}", frames.indices);
    }
}

/// Returns the path of a clip, and of the folder in which the simulated decoder finds its pictures.
fn clip(clips: &Clips, options: &str, surface_format: &str) -> [String; 2] {
    let bytes = fs::read(clips.encode("clip.mp4", FRAMES, options)).unwrap();
    let to_raw = format!("-pix_fmt {surface_format} -f rawvideo -");
    let raw = clips.ffmpeg(&format!("-apply_cropping 0 -i clip.mp4 {to_raw}"));
    let listing = String::from_utf8(clips.ffmpeg("-i clip.mp4 -c copy -f framecrc -")).unwrap();
    let time = |line: &str| line.split(',').nth(2)?.trim().parse::<i64>().ok();
    let mut packets =
        Vec::from_iter(listing.lines().filter_map(time).zip(clips.packets("clip.mp4")));
    packets.sort_by_key(|(time, _)| *time);
    fs::create_dir(clips.path("pictures")).unwrap();
    for ((time, packet), picture) in packets.into_iter().zip(raw.chunks(raw.len() / FRAMES)) {
        let file = clips.path(&format!("pictures/{time}"));
        fs::write(file, [picture, &bytes[packet]].concat()).unwrap();
    }
    ["clip.mp4", "pictures"].map(|name| clips.path(name).display().to_string())
}

#[test]
fn surfaces_are_read_after_they_are_written_and_before_they_are_reused() {
    let parent = Parent::of(compare);
    let margins = "h264_metadata=crop_left=6:crop_top=4:crop_right=2:crop_bottom=8";
    for (options, surface_format) in [
        (H264, "nv12"),
        (&format!("{H264} -bsf:v {margins}"), "nv12"),
        ("-c:v libx265 -x265-params log-level=none:keyint=12 -pix_fmt yuv420p10le", "p010le"),
    ] {
        let clips = Clips::default();
        let [path, pictures] = clip(&clips, options, surface_format);
        let run = |setting| parent.run(&path, &[("SIMULATED_PICTURES", &pictures), setting]);
        for seed in ["0", "1", "2"] {
            assert_eq!(run(("SIMULATED_SEED", seed)).unwrap(), "fallback: None", "{options}");
        }
        let unordered = run(("SIMULATED_IGNORE_WAITS", "1")).unwrap_err();
        assert!(["wrong frames", "use after free"].iter().any(|sign| unordered.contains(sign)));
    }
}

#[test]
fn a_failure_of_nvdec_at_any_point_gives_the_right_frames_and_a_reason() {
    let parent = Parent::of(|word| {
        let (threads, path) = word.split_once(' ').unwrap();
        video_frame::set_num_threads(threads.parse().unwrap());
        compare(path);
    });
    let clips = Clips::default();
    let [path, pictures] = clip(&clips, H264, "nv12");
    // On one thread, calls 1 and 13 are for the two key pictures.
    for (function, call) in [
        ("cuvidGetDecoderCaps", "1"),
        ("cuvidCreateDecoder", "2"),
        ("cuvidDecodePicture", "1"),
        ("cuvidDecodePicture", "7"),
        ("cuvidDecodePicture", "13"),
        ("cuvidMapVideoFrame64", "1"),
        ("cuvidMapVideoFrame64", "9"),
        ("cuvidMapVideoFrame64", "13"),
    ] {
        let variables = [
            ("SIMULATED_COUNT_ONLY", function),
            ("SIMULATED_FAIL_CALL", call),
            ("SIMULATED_PICTURES", &pictures),
        ];
        for threads in [1, 2] {
            let printed = parent.run(&format!("{threads} {path}"), &variables).unwrap();
            assert!(printed.contains("fallback: Some(\"NVDEC"), "{threads} threads: {printed}");
        }
    }
}

#[test]
fn what_nvdec_cannot_serve_is_decoded_on_the_cpu_with_the_reason() {
    let (parent, clips) = (Parent::of(compare), Clips::default());
    for (options, suffix, reason) in [
        (H264, "", "does not take this stream"),
        (H264, " off", "turned off"),
        ("-c:v mpeg4", "", "does not decode mpeg4 bit for bit"),
    ] {
        let path = clips.encode("clip.mp4", FRAMES, options);
        let printed = parent.run(&format!("{}{suffix}", path.display()), &[]).unwrap();
        assert!(printed.contains(reason), "{printed}");
    }
}
