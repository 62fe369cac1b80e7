//! Any request gives the frames of one sequential decode, in files with awkward timing or geometry.

use std::fs;

use test_support::Clips;
use video_frame::{ContainerMetadata, DType, FrameFormat, Queue, Selection, Source, VideoDecoder};

use crate::reference::Played;
use crate::{AV1, H264, HEVC, MPEG2, MPEG4, VP9, vulkan};

const FRAMES: usize = 50;

/// Checks any request on the file, and returns its number of frames.
fn check(clips: &Clips, name: &str) -> usize {
    let played = Played::new(clips, name);
    played.check_any_request(&VideoDecoder::open(clips.path(name)).unwrap(), &Queue::cpu());
    played.len()
}

#[test]
fn hidden_frames_are_not_counted() {
    let clips = Clips::default();
    for options in [
        "-c:v libvpx-vp9 -g 25 -cpu-used 4 -auto-alt-ref 6",
        "-c:v libvpx -g 25 -b:v 100k -auto-alt-ref 1 -lag-in-frames 16",
    ] {
        // Hidden frames are produced only by two-pass encoding.
        for pass in [1, 2] {
            clips.encode("clip.webm", FRAMES, &format!("{options} -pass {pass}"));
        }
        clips.ffmpeg("-i clip.webm -c copy clip.ivf");
        assert_eq!(["clip.webm", "clip.ivf"].map(|name| check(&clips, name)), [FRAMES; 2]);
    }
}

#[test]
fn a_single_frame() {
    let clips = Clips::default();
    let video = VideoDecoder::open(clips.encode("clip.mp4", 1, H264)).unwrap();
    assert_eq!(check(&clips, "clip.mp4"), 1);
    assert_eq!(video.indices(Selection::uniform(3)).unwrap(), [0; 3]);
}

#[test]
fn edit_lists_offsets_and_fragments() {
    let clips = Clips::default();
    clips.encode("clip.mp4", FRAMES, H264);
    for (options, count) in [
        ("-ss 0.6 -i clip.mp4", FRAMES - 15),
        ("-i clip.mp4 -output_ts_offset 10", FRAMES),
        ("-i clip.mp4 -output_ts_offset -0.2 -avoid_negative_ts disabled", FRAMES - 5),
        ("-i clip.mp4 -movflags frag_keyframe+empty_moov", FRAMES),
        ("-i clip.mp4 -use_editlist 0", FRAMES),
    ] {
        clips.ffmpeg(&format!("{options} -c copy copy.mp4"));
        assert_eq!(check(&clips, "copy.mp4"), count, "{options}");
    }
}

#[test]
fn a_stream_cut_at_the_key_of_an_open_group() {
    let clips = Clips::default();
    for options in
        [format!("{H264} -x264-params open-gop=1:keyint=10"), format!("{HEVC}:open-gop=1")]
    {
        clips.encode("clip.mp4", FRAMES, &options);
        for name in ["cut.mp4", "cut.mkv"] {
            clips.ffmpeg(&format!("-ss 0.7 -i clip.mp4 -c copy {name}"));
            assert!(check(&clips, name) < FRAMES);
        }
    }
}

#[test]
fn timestamps_that_rise_in_decoding_order() {
    let clips = Clips::default();
    for (options, bare) in [(H264, "clip.h264"), (HEVC, "clip.hevc")] {
        clips.encode(bare, FRAMES, options);
        clips.ffmpeg(&format!("-r 25 -i {bare} -c copy -use_editlist 0 clip.mp4"));
        assert_eq!(check(&clips, "clip.mp4"), FRAMES);
        // The muxer's own edit list hides the first packets, which are not the first pictures in
        // display order.
        clips.ffmpeg(&format!("-r 25 -i {bare} -c copy clip.mp4"));
        check(&clips, "clip.mp4");
    }
}

#[test]
fn a_variable_rate() {
    let stretch = "-vf setpts=(N+N*N/20)/25/TB -fps_mode vfr";
    let clips = Clips::default();
    for name in ["clip.mp4", "clip.mkv", "clip.ts"] {
        clips.encode(name, FRAMES, &format!("{stretch} {H264}"));
        assert_eq!(check(&clips, name), FRAMES);
    }
}

#[test]
fn every_rotation_and_mirror() {
    let clips = Clips::default();
    let mut bytes = fs::read(clips.encode("clip.mp4", 4, H264)).unwrap();
    let matrix = bytes.windows(4).rposition(|name| name == b"tkhd").unwrap() + 44;
    for signs in [[1, 1], [1, -1], [-1, 1], [-1, -1]] {
        // The matrix's `a` and `d`, or its `b` and `c`.
        for entries in [[0, 4], [1, 3]] {
            bytes[matrix..matrix + 20].fill(0);
            for (entry, sign) in entries.into_iter().zip(signs) {
                bytes[matrix + 4 * entry..][..4].copy_from_slice(&i32::to_be_bytes(sign << 16));
            }
            fs::write(clips.path("turned.mp4"), &bytes).unwrap();
            check(&clips, "turned.mp4");
        }
    }
}

#[test]
fn video_among_sound_and_cover_art() {
    let clips = Clips::default();
    clips.encode("clip.mp4", FRAMES, H264);
    clips.encode("cover.png", 1, "-vf scale=640:480");
    clips.ffmpeg(
        "-f lavfi -i sine=d=2 -i clip.mp4 -i cover.png -map 0 -map 1 -map 2 -c:v copy \
         -disposition:v:1 attached_pic mixed.mp4",
    );
    let video = VideoDecoder::open(clips.path("mixed.mp4")).unwrap();
    Played::new(&clips, "clip.mp4").check_any_request(&video, &Queue::cpu());
    let metadata = video.metadata();
    assert_eq!((metadata.stream_index, metadata.codec.as_str()), (1, "h264"));
    assert_eq!((metadata.frame_rate, metadata.duration_seconds), (25.0, 2.0));
}

#[test]
fn each_codec_on_vulkan() {
    let Some(queue) = vulkan() else { return };
    let clips = Clips::default();
    for options in [H264, HEVC, VP9, AV1] {
        let video = VideoDecoder::open(clips.encode("clip.mkv", 30, options)).unwrap();
        Played::new(&clips, "clip.mkv").check_any_request(&video, &queue);
    }
}

#[test]
fn a_clock_that_wraps_round_or_jumps_back() {
    let clips = Clips::default();
    for options in [H264, MPEG2] {
        // A transport stream's clock has 33 bits, which last 95,443.7 seconds.
        let whole = fs::read(clips.encode("clip.ts", FRAMES, options)).unwrap();
        clips.ffmpeg("-i clip.ts -c copy -output_ts_offset 95441.5 wraps.ts");
        fs::write(clips.path("twice.ts"), whole.repeat(2)).unwrap();
        for (name, count) in [("wraps.ts", FRAMES), ("twice.ts", 2 * FRAMES)] {
            assert_eq!(check(&clips, name), count);
            let video = VideoDecoder::open(clips.path(name)).unwrap();
            let last = video.time_of(count - 1).unwrap();
            assert!((last.end - count as f64 / 25.0).abs() < 1e-6, "{name}: {last:?}");
        }
    }
}

#[test]
fn a_broadcast_that_was_joined_within_a_group() {
    let clips = Clips::default();
    for options in [H264, &format!("{H264} -x264-params open-gop=1:keyint=10"), HEVC, MPEG2, MPEG4]
    {
        let whole = fs::read(clips.encode("clip.ts", FRAMES, options)).unwrap();
        fs::write(clips.path("late.ts"), &whole[whole.len() / 188 / 3 * 188..]).unwrap();
        let video = VideoDecoder::open(clips.path("late.ts")).unwrap();
        let count = video.metadata().num_frames;
        assert!((FRAMES / 2..FRAMES).contains(&count), "{options}: {count}");
        Played::new(&clips, "clip.ts").last(count).check_any_request(&video, &Queue::cpu());
    }
}

#[test]
fn a_header_with_no_duration_or_a_wrong_count() {
    let clips = Clips::default();
    clips.encode("clip.webm", FRAMES, VP9);
    fs::write(clips.path("piped.webm"), clips.ffmpeg("-i clip.webm -c copy -f webm -")).unwrap();
    assert_eq!(check(&clips, "piped.webm"), FRAMES);

    let mut bytes = fs::read(clips.encode("clip.avi", FRAMES, H264)).unwrap();
    let length = bytes.windows(4).position(|name| name == b"strh").unwrap() + 40;
    for claimed in [0_u32, 7, 5000] {
        bytes[length..length + 4].copy_from_slice(&claimed.to_le_bytes());
        fs::write(clips.path("wrong.avi"), &bytes).unwrap();
        assert_eq!(check(&clips, "wrong.avi"), FRAMES);
    }
}

#[test]
fn a_header_with_a_wrong_duration() {
    let clips = Clips::default();
    // The first options give pictures so small that the cues at the end could be mistaken for more
    // pictures.
    for options in [format!("{H264} -g 1 -qp 51 -s 16x16"), H264.into()] {
        for (name, before, unit) in
            [("clip.mkv", &b"\x44\x89\x88"[..], 1e3), ("clip.flv", b"duration\0", 1.0)]
        {
            let mut bytes = fs::read(clips.encode(name, FRAMES, &options)).unwrap();
            let at =
                bytes.windows(before.len()).position(|id| id == before).unwrap() + before.len();
            for frames in [FRAMES / 2, FRAMES + 3, FRAMES * 9] {
                bytes[at..at + 8].copy_from_slice(&(frames as f64 / 25.0 * unit).to_be_bytes());
                fs::write(clips.path(name), &bytes).unwrap();
                assert_eq!(check(&clips, name), FRAMES, "{name}, {options}: {frames}");
            }
        }
    }
}

#[test]
fn frames_of_a_later_size_are_scaled_to_the_first() {
    let clips = Clips::default();
    let format = FrameFormat::rgb().dtype(DType::F32);
    for (options, bare) in [(H264, "h264"), (HEVC, "hevc"), (MPEG2, "m2v")] {
        let parts = [("small", "96:64"), ("large", "160:112")].map(|(name, size)| {
            clips.encode(&format!("{name}.{bare}"), 20, &format!("-vf scale={size} {options}"))
        });
        let joined = parts.each_ref().map(|part| fs::read(part).unwrap()).concat();
        fs::write(clips.path("joined"), joined).unwrap();
        let frames = |video: &VideoDecoder, index, format: &FrameFormat| {
            video.frames_at(&[index], format, &Queue::cpu()).unwrap().to_vec::<f32>().unwrap()
        };
        let video = VideoDecoder::open(clips.path("joined")).unwrap();
        let parts = parts.map(|part| VideoDecoder::open(part).unwrap());
        assert_eq!(video.metadata().num_frames, 40, "{bare}");
        for index in [39, 3, 20, 19, 33, 0, 21] {
            let alone = frames(&parts[index / 20], index % 20, &format.clone().size(96, 64));
            assert!(frames(&video, index, &format) == alone, "{bare}: {index}");
        }
    }
}

#[test]
fn junk_after_a_whole_file_is_not_a_cut() {
    let clips = Clips::default();
    let of_h264 = ["clip.mp4", "clip.mkv", "clip.flv", "clip.ts", "clip.m2ts", "clip.nut"];
    let others = [("clip.avi", MPEG4), ("clip.mxf", MPEG2), ("clip.mpg", MPEG2)];
    for (name, options) in of_h264.map(|name| (name, H264)).into_iter().chain(others) {
        let whole = fs::read(clips.encode(name, 20, options)).unwrap();
        let played = Played::new(&clips, name);
        for junk in [&[0; 700][..], b"TAG and a title", b"\n"] {
            let video = VideoDecoder::open(Source::bytes([&whole, junk].concat())).unwrap();
            played.check_any_request(&video, &Queue::cpu());
        }
    }
}

#[test]
fn joined_matroska_files_are_whole_or_say_that_they_are_not() {
    let clips = Clips::default();
    let part = fs::read(clips.encode("clip.mkv", 20, H264)).unwrap();
    for parts in 2..5 {
        let video = VideoDecoder::open(Source::bytes(part.repeat(parts))).unwrap();
        let metadata = video.metadata();
        assert_eq!(metadata.is_truncated, metadata.num_frames != 20 * parts, "{metadata:?}");
    }
}

#[test]
fn a_copy_that_ends_among_reordered_pictures_is_not_damaged() {
    let clips = Clips::default();
    clips.encode("clip.mp4", FRAMES, H264);
    for frames in 14..20 {
        clips.ffmpeg(&format!("-i clip.mp4 -frames:v {frames} -c copy part.ts"));
        assert_eq!(check(&clips, "part.ts"), frames);
    }
}

#[test]
fn dropped_frames_beside_sound_are_not_damage() {
    let clips = Clips::default();
    let inputs = "-f lavfi -i testsrc2=s=96x64:d=2 -f lavfi -i sine=d=2";
    for name in ["clip.wmv", "clip.nut", "clip.flv", "clip.mkv", "clip.ts", "clip.ogv"] {
        let dropping = "-vf select=not(eq(mod(n\\,7)\\,3)) -fps_mode vfr";
        clips.ffmpeg(&format!("{inputs} {dropping} {name}"));
        assert_eq!(check(&clips, name), 43, "{name}");
    }
}

#[test]
fn fragments_with_an_index_and_sound_that_starts_late() {
    let clips = Clips::default();
    clips.encode("clip.mp4", FRAMES, H264);
    clips.ffmpeg(
        "-i clip.mp4 -itsoffset 1.3 -f lavfi -i sine=d=1 -c:v copy \
         -movflags frag_keyframe+dash+global_sidx late.mp4",
    );
    let video = VideoDecoder::open(clips.path("late.mp4")).unwrap();
    Played::new(&clips, "clip.mp4").check_any_request(&video, &Queue::cpu());
}

#[test]
fn a_program_stream_starts_when_its_first_frame_is_shown() {
    let clips = Clips::default();
    for options in ["-qscale 30 -bf 0", "-qscale 30", "-s 720x576"] {
        let path = clips.encode("clip.mpg", 20, &format!("{MPEG2} {options}"));
        let stated = ContainerMetadata::read(&path).unwrap().streams[0].start_seconds.unwrap();
        let start = VideoDecoder::open(path).unwrap().metadata().start_seconds;
        assert!((start - stated).abs() < 1e-9, "{options}: {start} for {stated}");
    }
}
