//! Checks that NVDEC gives the same frames and errors as the CPU, and that uses of its surfaces are
//! synchronised.

#[expect(dead_code, reason = "this is for one vendor")]
mod child;
mod predecoded;

use std::fs;

use child::{Parent, device};
use predecoded::{Library, Recipe};
use video_frame::{DType, FrameFormat, Frames, Nvdec, Queue, Selection, VideoOptions};

const FRAMES: usize = 24;
const H264: Recipe<'_> = Recipe {
    name: "clip.mp4",
    frames: FRAMES,
    size: [96, 64],
    margins: [0; 4],
    options: "-c:v libx264 -g 12 -bf 3",
};
/// The least size that NVDEC takes in all the other codecs.
const LARGER: Recipe<'_> = Recipe { size: [144, 144], ..H264 };
const X265: &str = "-c:v libx265 -x265-params log-level=none:keyint=12";

fn gpu() -> Queue {
    device("cuda", 1).unwrap().queue().unwrap()
}

/// Compares the frames of NVDEC with those that the CPU decodes, and prints any reason for a
/// fallback. `word` is a path, maybe followed by a choice other than `Nvdec::Always`.
fn compare(word: &str) {
    let (path, nvdec) = match word.split_once(' ') {
        Some((path, "never")) => (path, Nvdec::Never),
        Some((path, _)) => (path, Nvdec::WhenFaster),
        None => (word, Nvdec::Always),
    };
    let (video, gpu) = (VideoOptions::new().nvdec(nvdec).open(path).unwrap(), gpu());
    let format = FrameFormat::rgb().dtype(DType::F32);
    // Nothing is read back until the end, so that kernels are still waiting when decoders go on.
    let mut results = Vec::new();
    for selection in [Selection::all(), [23, 2, 23, 14].into(), 5.into(), 6.into(), 7.into()] {
        results.push(video.frames(selection, &format, &gpu).unwrap());
    }
    results.extend(video.stream(9..20, &format, &gpu).unwrap().batch_size(4).map(Result::unwrap));
    // This sequential read still has its decoder when its kernel runs, so only the queues order the
    // two.
    results.extend([0, 1].map(|index| video.frames(index, &format, &gpu).unwrap()));
    gpu.synchronize().unwrap();
    eprint!("fallback: {:?}", video.cpu_fallback());
    drop(video);

    let on_cpu = VideoOptions::new().nvdec(false).open(path).unwrap();
    let all = on_cpu.frames(.., &format, &gpu).unwrap().data.to_vec::<f32>().unwrap();
    let expected = Vec::from_iter(all.chunks(all.len() / FRAMES));
    for Frames { data, indices, .. } in results {
        let wanted = indices.iter().flat_map(|&index| expected[index]);
        assert!(data.to_vec::<f32>().unwrap().iter().eq(wanted), "wrong frames: {indices:?}");
    }
}

#[test]
fn surfaces_are_read_after_they_are_written_and_before_they_are_reused() {
    let (parent, library) = (Parent::of(compare), Library::default());
    let (path, pictures) = (library.add(H264), library.pictures());
    let run = |seed, ignores_waits| {
        let settings = [("SIMULATED_SEED", seed), ("SIMULATED_IGNORE_WAITS", ignores_waits)];
        parent.run(&path, &[("SIMULATED_PICTURES", &pictures), settings[0], settings[1]])
    };
    for seed in ["0", "1", "2", "3"] {
        assert_eq!(run(seed, "0").unwrap(), "fallback: None");
    }
    // With an odd seed the parser reuses its surfaces late, so the host waits for few copies itself.
    let unordered = run("1", "1").unwrap_err();
    assert!(["wrong frames", "use after free"].iter().any(|sign| unordered.contains(sign)));
}

#[test]
fn crops_colours_containers_and_codecs_come_out_as_from_the_cpu() {
    let parent = Parent::of(compare);
    let with = |more: &str| format!("{} {more}", H264.options);
    let margins = "h264_metadata=crop_left=6:crop_top=4:crop_right=2:crop_bottom=8";
    let hdr = "-pix_fmt yuv420p10le -colorspace bt2020nc -color_primaries bt2020 -color_trc";
    for recipe in [
        Recipe { options: &with(&format!("-bsf:v {margins}")), margins: [6, 4, 2, 8], ..H264 },
        Recipe { options: &with("-colorspace bt709 -color_range pc"), name: "clip.ts", ..H264 },
        Recipe { options: &with("-x264-params open-gop=1:b-adapt=0"), name: "clip.mkv", ..H264 },
        Recipe { options: &format!("{X265} {hdr} smpte2084"), ..LARGER },
        // Only a message beside the parameter sets says that this is HLG.
        Recipe { options: &format!("{X265}:atc-sei=18 {hdr} bt2020-10"), ..LARGER },
        Recipe { options: "-c:v libvpx-vp9 -g 12 -cpu-used 8 -colorspace bt709", ..LARGER },
        Recipe { options: "-c:v libvpx -g 12 -auto-alt-ref 0", name: "clip.webm", ..H264 },
        Recipe { options: "-c:v libaom-av1 -g 12 -cpu-used 8 -colorspace bt709", ..LARGER },
    ] {
        let library = Library::default();
        let printed =
            parent.run(&library.add(recipe), &[("SIMULATED_PICTURES", &library.pictures())]);
        assert_eq!(printed.as_deref(), Ok("fallback: None"), "{}", recipe.options);
    }
}

#[test]
fn a_failure_of_nvdec_at_any_point_gives_the_right_frames_and_a_reason() {
    let parent = Parent::of(|word| {
        let (threads, path) = word.split_once(' ').unwrap();
        video_frame::set_num_threads(threads.parse().unwrap());
        compare(path);
    });
    let library = Library::default();
    let (path, pictures) = (library.add(H264), library.pictures());
    // On one thread, calls 1 and 13 are for the two key pictures, and call 40 is within a
    // sequential read.
    for (function, call) in [
        ("cuvidGetDecoderCaps", "1"),
        ("cuvidCreateVideoParser", "2"),
        ("cuvidParseVideoData", "13"),
        ("cuvidCreateDecoder", "1"),
        ("cuvidDecodePicture", "1"),
        ("cuvidDecodePicture", "13"),
        ("cuvidDecodePicture", "40"),
        ("cuvidGetDecodeStatus", "7"),
        ("cuvidMapVideoFrame64", "1"),
        ("cuvidMapVideoFrame64", "12"),
        ("cuMemcpy2DAsync_v2", "9"),
        ("cuvidUnmapVideoFrame64", "9"),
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
fn what_nvdec_does_not_serve_is_decoded_on_the_cpu_with_the_reason() {
    let (parent, library) = (Parent::of(compare), Library::default());
    for (options, choice, reason) in [
        ("-c:v libx264", " never", "turned off"),
        ("-c:v libx264", " default", "the CPU was expected to be faster"),
        ("-c:v libvpx-vp9 -cpu-used 8", " default", "does not report damage in vp9"),
        ("-c:v mpeg4", "", "does not decode mpeg4 bit for bit"),
        ("-c:v libvpx-vp9 -cpu-used 8 -s 129x130", "", "the odd size 129x130"),
        ("-c:v libaom-av1 -cpu-used 8 -s 130x129", "", "the odd size 130x129"),
        (X265, "", "does not take a size of 96x64"),
        ("-c:v libx264 -pix_fmt yuv420p10le", "", "does not take this codec in 10-bit 4:2:0"),
        ("-c:v libx264 -pix_fmt yuv422p", "", "does not take yuv422p"),
        ("-c:v libx264 -qp 0", "", "lossless"),
        ("-c:v libx264 -flags +ildct", "", "interlaced"),
        (&format!("{X265}:hash=1"), "", "checksums"),
    ] {
        let path = library.0.encode("clip.mp4", FRAMES, options);
        let word = format!("{}{choice}", path.display());
        let printed = parent.run(&word, &[("SIMULATED_PICTURES", &library.pictures())]).unwrap();
        assert!(printed.contains(reason), "{options}: {printed}");
    }
}

#[test]
fn a_frame_that_the_cpu_refuses_does_not_pass_from_nvdec() {
    // Each frame has a decoder of its own, since one damaged picture ends a video's use of NVDEC.
    let parent = Parent::of(|path| {
        let gpu = gpu();
        let read = |nvdec: Nvdec, index| {
            let video = VideoOptions::new().nvdec(nvdec).open(path).unwrap();
            let frame = video.frames_at(&[index], &FrameFormat::rgb(), &gpu);
            let pixels = frame.map(|frame| frame.to_vec::<u8>().unwrap());
            (pixels.map_err(|error| error.to_string()), video.cpu_fallback().is_none())
        };
        for index in 0..FRAMES {
            let (outcome, is_from_nvdec) = read(Nvdec::Always, index);
            assert!(outcome == read(Nvdec::Never, index).0, "frame {index} differs");
            eprint!(
                "{}",
                if outcome.is_err() {
                    '!'
                } else if is_from_nvdec {
                    'N'
                } else {
                    'C'
                }
            );
        }
    });
    let library = Library::default();
    // With no reordering, packet 5 is frame 5. It is needed by the frames up to the next key.
    let path = library.add(Recipe { options: "-c:v libx264 -g 12 -bf 0 -coder 0 -qp 10", ..H264 });
    let (sound, packet) = (fs::read(&path).unwrap(), library.0.packets(H264.name)[5].clone());
    // Zeros are noticed before NVDEC sees them, and ones only through NVDEC's decode status.
    for byte in [0, 1] {
        let mut damaged = sound.clone();
        damaged[packet.start + packet.len() / 4..packet.end].fill(byte);
        fs::write(&path, damaged).unwrap();
        for seed in ["0", "1"] {
            let variables =
                [("SIMULATED_PICTURES", &library.pictures()[..]), ("SIMULATED_SEED", seed)];
            assert_eq!(parent.run(&path, &variables).unwrap(), "NNNNN!!!!!!!NNNNNNNNNNNN");
        }
    }
}
