//! Pixels that are not square, changes of size, and a container's crop.

use std::fs;
use std::ops::ControlFlow;

use test_support::Clips;
use video_frame::{Crop, FrameFormat, Queue, Stage, VideoDecoder, VideoOptions, watch};

use crate::{AV1, H264, HEVC, MPEG2, MPEG4, VP9, queues};

fn white(clips: &Clips, name: &str, size: &str, aspect: &str, options: &str) {
    let source = format!("color=white:s={size}:r=25:d=0.2,setsar={aspect}");
    clips.ffmpeg(&format!("-f lavfi -i {source} -pix_fmt yuv420p {options} {name}"));
}

/// The width and height of a frame, and those of its white area, which must be centred.
fn sizes(
    video: &VideoDecoder,
    index: usize,
    format: &FrameFormat,
    queue: &Queue,
) -> [[usize; 2]; 2] {
    // The first frame is converted in the same request, and may need different letterbox bars.
    let frames = video.frames_at(&[0, index], format, queue).unwrap();
    let (height, width) = (frames.shape()[2], frames.shape()[3]);
    let red = frames.select(0, 1).unwrap().select(0, 0).unwrap().to_vec::<u8>().unwrap();
    let is_lit = |x: usize, y: usize| red[y * width + x] > 128;
    let lit = [
        (0..width).filter(|&x| is_lit(x, height / 2)).count(),
        (0..height).filter(|&y| is_lit(width / 2, y)).count(),
    ];
    assert_eq!(red.iter().filter(|&&level| level > 0).count(), lit[0] * lit[1]);
    assert!(is_lit((width - lit[0]) / 2, (height - lit[1]) / 2));
    [[width, height], lit]
}

/// Puts `new` at `offset` from the first occurrence of `marker` in a file.
fn patch(clips: &Clips, name: &str, marker: &[u8], offset: usize, new: &[u8]) {
    let mut bytes = fs::read(clips.path(name)).unwrap();
    let at = bytes.windows(marker.len()).position(|bytes| bytes == marker).unwrap() + offset;
    bytes[at..][..new.len()].copy_from_slice(new);
    fs::write(clips.path(name), bytes).unwrap();
}

#[test]
fn sizes_that_keep_proportions_keep_the_displayed_ones() {
    let clips = Clips::default();
    // Each is 96x72, and displayed as 128x72.
    let mut names = Vec::new();
    for (name, options) in [
        ("h264.mp4", H264),
        ("h264.ts", H264),
        ("bare.h264", H264),
        ("hevc.ts", HEVC),
        ("mpeg2.ts", MPEG2),
        ("mpeg4.avi", MPEG4),
        ("vp9.webm", VP9),
        ("av1.mp4", AV1),
    ] {
        white(&clips, name, "96x72", "4/3", options);
        names.push(name);
    }
    white(&clips, "narrow.mp4", "96x72", "1/2", H264);
    for name in ["overridden.mp4", "overridden.mkv"] {
        clips.ffmpeg(&format!("-i narrow.mp4 -c copy -aspect 16:9 {name}"));
        names.push(name);
    }
    let queues = queues();
    for (name, queue) in names.iter().flat_map(|name| queues.iter().map(move |at| (name, at))) {
        let index = VideoDecoder::open(clips.path(name)).unwrap().index_bytes().unwrap();
        let video = VideoOptions::new().index_bytes(index).open(clips.path(name)).unwrap();
        for (format, expected) in [
            (FrameFormat::rgb(), [[96, 72]; 2]),
            (FrameFormat::rgb().letterbox(64, 64), [[64, 64], [64, 36]]),
            (FrameFormat::rgb().shorter_side(72), [[128, 72]; 2]),
            (FrameFormat::rgb().pixel_budget(0..=2400, 4), [[64, 36]; 2]),
            // This size has about as many pixels as the stored picture.
            (FrameFormat::rgb().pixel_budget(0..=1 << 20, 1), [[111, 62]; 2]),
            (FrameFormat::rgb().crop(Crop::centre(30, 60)).shorter_side(20), [[20, 30]; 2]),
        ] {
            assert_eq!(sizes(&video, 1, &format, queue), expected, "{name}");
        }
        assert_eq!(video.picture_metadata().unwrap().pixel_aspect_ratio, Some(4.0 / 3.0), "{name}");
    }
}

#[test]
fn the_shape_of_a_pixel_turns_with_the_picture() {
    let clips = Clips::default();
    white(&clips, "clip.mp4", "96x72", "4/3", &format!("{H264} -movflags faststart"));
    // The track's display matrix, for a quarter turn.
    let matrix = [0, 1 << 16, 0, -1 << 16, 0].map(i32::to_be_bytes);
    patch(&clips, "clip.mp4", b"tkhd", 44, matrix.as_flattened());
    let video = VideoDecoder::open(clips.path("clip.mp4")).unwrap();
    assert_eq!(video.metadata().rotation, 90);
    let sizes = |format| sizes(&video, 1, &format, &Queue::cpu());
    assert_eq!(sizes(FrameFormat::rgb().shorter_side(36)), [[36, 64]; 2]);
    assert_eq!(sizes(FrameFormat::rgb().pixel_budget(0..=2400, 4)), [[36, 64]; 2]);
    assert_eq!(sizes(FrameFormat::rgb().letterbox(64, 64)), [[64, 64], [36, 64]]);
}

#[test]
fn proportions_are_kept_after_a_change_of_size_or_of_pixel_shape() {
    let (clips, mut joined) = (Clips::default(), Vec::new());
    for (size, aspect) in [("96x48", "1"), ("48x96", "1"), ("96x48", "1/2"), ("192x96", "1")] {
        white(&clips, "part.h264", size, aspect, H264);
        joined.extend(fs::read(clips.path("part.h264")).unwrap());
    }
    fs::write(clips.path("joined.h264"), joined).unwrap();
    let video = VideoDecoder::open(clips.path("joined.h264")).unwrap();
    for queue in queues() {
        for (format, frame, lit) in [
            (
                FrameFormat::rgb().letterbox(40, 40),
                [40, 40],
                [[40, 20], [20, 40], [40, 40], [40, 20]],
            ),
            (
                FrameFormat::rgb().shorter_side(20),
                [40, 20],
                [[40, 20], [10, 20], [20, 20], [40, 20]],
            ),
            (
                FrameFormat::rgb().shorter_side(20).crop(Crop::centre(20, 20)),
                [20, 20],
                [[20, 20]; 4],
            ),
            (
                FrameFormat::rgb().pixel_budget(0..=900, 10),
                [40, 20],
                [[40, 20], [10, 20], [20, 20], [40, 20]],
            ),
            (
                FrameFormat::rgb().pixel_budget(0..=900, 10).crop(Crop::centre(20, 20)),
                [20, 20],
                [[20, 20]; 4],
            ),
            (FrameFormat::rgb(), [96, 48], [[96, 48]; 4]),
        ] {
            for (part, lit) in lit.into_iter().enumerate() {
                assert_eq!(sizes(&video, 5 * part + 1, &format, &queue), [frame, lit], "{part}");
            }
        }
    }
}

#[test]
fn proportions_cost_no_decoding_where_the_headers_tell_them() {
    let clips = Clips::default();
    for (name, options, aspect, width) in [
        ("h264.mp4", H264, "0", 48),
        ("h264.mp4", H264, "4/3", 64),
        ("h264.ts", H264, "0", 48),
        ("hevc.mp4", HEVC, "0", 48),
        ("hevc.mp4", HEVC, "4/3", 64),
        ("vp9.mp4", VP9, "0", 48),
        ("av1.mp4", AV1, "1", 48),
    ] {
        white(&clips, name, "96x72", aspect, options);
        if aspect == "4/3" {
            // This hides the container's ratio, and the track's width that implies it.
            patch(&clips, name, b"pasp", 0, b"free");
            patch(&clips, name, b"tkhd", 80, &[0, 96]);
        }
        let video = VideoDecoder::open(clips.path(name)).unwrap();
        let refuse_to_decode = |progress: video_frame::Progress| match progress.stage {
            Stage::Decoding => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        let format = FrameFormat::rgb().shorter_side(36);
        let shape = watch(refuse_to_decode, || video.frames_shape(1, &format));
        assert_eq!(shape.ok(), Some([1, 3, 36, width]), "{name}, {aspect}");
    }
}

#[test]
fn a_containers_crop_is_applied_where_ffmpeg_reports_it() {
    let clips = Clips::default();
    // The title reserves bytes that the crop will replace. It comes before the element that
    // describes the video.
    let options = format!("{H264} -write_crc32 0 -metadata:s:v title={}", "x".repeat(16));
    let whole = VideoDecoder::open(clips.encode("whole.mkv", 3, &options)).unwrap();
    let mut bytes = fs::read(clips.path("whole.mkv")).unwrap();
    let find = |bytes: &[u8], marker: &[u8]| {
        bytes.windows(marker.len()).position(|bytes| bytes == marker).unwrap()
    };
    let title = find(&bytes, b"\x90xxxx");
    bytes.splice(title..title + 17, [0x80]);
    // The video element starts with its width and height, right after the last byte of its length.
    let video = find(&bytes, &[0xb0, 0x81, 96, 0xba, 0x81, 64]);
    bytes[video - 1] += 16;
    let margins = [(0xcc, 3), (0xdd, 8), (0xbb, 5), (0xaa, 2)];
    bytes.splice(video..video, margins.into_iter().flat_map(|(id, size)| [0x54, id, 0x81, size]));
    fs::write(clips.path("cropped.mkv"), bytes).unwrap();

    // FFmpeg 7.1 has version 61.7 of this library. Earlier ones ignore the crop.
    let is_reported = ffmpeg_next::format::version() >= (61 << 16 | 7 << 8);
    let [left, top, width, height] = if is_reported { [3, 5, 85, 57] } else { [0, 0, 96, 64] };
    let cropped = VideoDecoder::open(clips.path("cropped.mkv")).unwrap();
    assert_eq!([cropped.metadata().width, cropped.metadata().height], [width, height]);
    let window = FrameFormat::rgb().crop(Crop::at(left, top, width, height));
    for size in [[width, height], [30, 20]] {
        let [ours, expected] =
            [(&cropped, FrameFormat::rgb()), (&whole, window.clone())].map(|(video, format)| {
                let format = format.size(size[0], size[1]);
                video.frames_at(&[2], &format, &Queue::cpu()).unwrap().to_vec::<u8>().unwrap()
            });
        assert!(ours == expected, "{size:?}");
    }
}
