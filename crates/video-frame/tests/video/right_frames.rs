//! Any request gives the frames of one sequential decode.

use std::fs;

use test_support::Clips;
use video_frame::{Queue, VideoDecoder};

use crate::reference::Played;
use crate::{H264, HEVC, vulkan};

const FRAMES: usize = 50;
const VP9: &str = "-c:v libvpx-vp9 -g 12 -cpu-used 5";
const AV1: &str = "-c:v libaom-av1 -g 12 -cpu-used 8";

/// Returns the number of frames.
fn check(clips: &Clips, name: &str) -> usize {
    let played = Played::new(clips, name);
    played.check_any_request(&VideoDecoder::open(clips.path(name)).unwrap(), &Queue::cpu());
    played.len()
}

fn check_in_containers(options: &str, extensions: &[&str]) {
    let clips = Clips::default();
    clips.encode("clip.mp4", FRAMES, options);
    assert_eq!(check(&clips, "clip.mp4"), FRAMES);
    for extension in extensions {
        clips.ffmpeg(&format!("-i clip.mp4 -c copy clip.{extension}"));
        assert_eq!(check(&clips, &format!("clip.{extension}")), FRAMES);
    }
}

#[test]
fn h264() {
    check_in_containers(H264, &["mkv", "mov", "ts", "h264"]);
}

#[test]
fn h264_without_b_frames() {
    check_in_containers(&format!("{H264} -bf 0"), &["mkv"]);
}

#[test]
fn h264_in_open_groups() {
    for group in [10, 12, 16] {
        let options = format!("{H264} -x264-params open-gop=1:keyint={group}");
        check_in_containers(&options, &["mkv", "ts"]);
    }
}

#[test]
fn h264_with_intra_refresh() {
    check_in_containers(&format!("{H264} -x264-params intra-refresh=1"), &["mkv"]);
}

#[test]
fn h264_interlaced() {
    check_in_containers(&format!("{H264} -flags +ildct+ilme"), &["mkv"]);
}

#[test]
fn hevc_in_closed_and_open_groups() {
    check_in_containers(&format!("{HEVC}:open-gop=0"), &["mkv"]);
    check_in_containers(&format!("{HEVC}:open-gop=1"), &["mkv"]);
}

#[test]
fn hevc_with_temporal_layers_and_repeated_headers() {
    check_in_containers(&format!("{HEVC}:temporal-layers=1:repeat-headers=1"), &["mkv"]);
}

#[test]
fn vp9() {
    check_in_containers(VP9, &["mkv", "webm"]);
}

#[test]
fn vp9_with_hidden_frames() {
    let clips = Clips::default();
    // Only a second pass makes them.
    for pass in [1, 2] {
        let options = format!("-c:v libvpx-vp9 -g 25 -cpu-used 4 -auto-alt-ref 6 -pass {pass}");
        clips.encode("clip.webm", FRAMES, &options);
    }
    assert_eq!(check(&clips, "clip.webm"), FRAMES);
}

#[test]
fn av1() {
    check_in_containers(AV1, &["mkv", "webm"]);
}

#[test]
fn an_odd_size() {
    check_in_containers(&format!("-vf scale=91:53 {VP9}"), &["webm"]);
}

#[test]
fn a_single_frame() {
    let clips = Clips::default();
    let video = VideoDecoder::open(clips.encode("clip.mp4", 1, H264)).unwrap();
    assert_eq!(check(&clips, "clip.mp4"), 1);
    assert_eq!(video.uniform_indices(3).collect::<Vec<_>>(), [0; 3]);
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
        // The muxer's own edit list hides the first packets, which are not the first pictures.
        clips.ffmpeg(&format!("-r 25 -i {bare} -c copy clip.mp4"));
        check(&clips, "clip.mp4");
    }
}

#[test]
fn a_variable_rate() {
    let stretch = "-vf setpts=(N+N*N/20)/25/TB -vsync vfr";
    check_in_containers(&format!("{stretch} {H264}"), &["mkv"]);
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
    assert_eq!((metadata.frame_rate, metadata.duration_seconds), (Some(25.0), Some(2.0)));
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
fn uniform_indices_round_halves_to_even_as_numpy_does() {
    let clips = Clips::default();
    let video = VideoDecoder::open(clips.encode("clip.mp4", 11, H264)).unwrap();
    let uniform = |count| video.uniform_indices(count).collect::<Vec<_>>();
    assert_eq!(uniform(5), [0, 2, 5, 8, 10]);
    assert_eq!(uniform(1), [0]);
    assert_eq!(uniform(0), [0; 0]);
}
