//! H.264 in which each field is a separate picture. No FFmpeg encoder writes that, so the stream is
//! built here.

use std::fs;

use test_support::Clips;
use video_frame::{Error, Queue, Selection, VideoDecoder};

const FRAMES: u32 = 20;

/// Builds a NAL unit with this header, from fields that are given as a string of zeros and ones.
fn unit(header: u8, fields: &str, samples: &[u8]) -> Vec<u8> {
    let digits = Vec::from_iter(fields.bytes().filter(u8::is_ascii_digit));
    let byte = |bits: &[u8]| bits.iter().fold(0, |sum, bit| sum << 1 | bit & 1) << (8 - bits.len());
    let mut bytes = vec![0, 0, 0, 1, header];
    for byte in digits.chunks(8).map(byte).chain(samples.iter().copied()) {
        if bytes.ends_with(&[0, 0]) && byte <= 3 {
            bytes.push(3);
        }
        bytes.push(byte);
    }
    bytes
}

/// The parameter sets for frames of 16x32 at 25 frames per second, so a field is one macroblock.
fn parameter_sets() -> Vec<u8> {
    let timing = format!("0000 1 {:032b} {:032b} 1 0000", 1, 50);
    let sequence = format!("01001101 00000000 00011110 1 00101 011 010 0 1 1 0 0 1 0 1 {timing} 1");
    [unit(0x67, &sequence, &[]), unit(0x68, "1 1 0 0 1 1 1 0 00 1 1 1 0 0 0 1", &[])].concat()
}

/// Two fields of raw samples.
fn intra_frame(frame_num: u32, is_key: bool, luma: u8) -> Vec<u8> {
    let field = |bottom| {
        let (header, marking) = if is_key && bottom == 0 { (0x65, "1 00") } else { (0x41, "0") };
        let slice = format!("1 011 1 {frame_num:08b} 1 {bottom} {marking} 1 000011010");
        let samples = [&[luma; 256][..], &[128; 128], &[0x80]].concat();
        [unit(9, "111 1", &[]), unit(header, &slice, &samples)].concat()
    };
    [field(0), field(1)].concat()
}

/// Two fields that repeat the previous frame, since their macroblocks are skipped.
fn repeated_frame(frame_num: u32) -> Vec<u8> {
    let field = |bottom| {
        let slice = format!("1 1 1 {frame_num:08b} 1 {bottom} 0 0 0 1 010 1");
        [unit(9, "111 1", &[]), unit(0x41, &slice, &[])].concat()
    };
    [field(0), field(1)].concat()
}

fn stream() -> Vec<u8> {
    let frames = (0..FRAMES).flat_map(|at| intra_frame(at, at == 0, 20 + 8 * at as u8));
    parameter_sets().into_iter().chain(frames).collect()
}

#[test]
fn fields_whose_reference_was_cut_out_are_errors() {
    let clips = Clips::default();
    let start = [parameter_sets(), intra_frame(0, true, 40), repeated_frame(1)].concat();
    let end = [repeated_frame(3), intra_frame(0, true, 120), repeated_frame(1)].concat();
    let whole = [&start[..], &intra_frame(2, false, 80), &end].concat();
    for (bytes, expected) in [
        (whole, [40, 40, 80, 80, 120, 120].map(Some).to_vec()),
        ([start, end].concat(), vec![Some(40), Some(40), None, Some(120), Some(120)]),
    ] {
        fs::write(clips.path("clip.h264"), bytes).unwrap();
        clips.ffmpeg("-fflags +genpts -r 50 -i clip.h264 -c copy clip.mp4");
        let video = VideoDecoder::open(clips.path("clip.mp4")).unwrap();
        let luma = |index: usize| match video.planes(index, &Queue::cpu()) {
            Ok(planes) => Some(planes.data[0].to_vec::<u8>().unwrap()[0]),
            Err(Error::Frame { .. }) => None,
            Err(other) => panic!("{other}"),
        };
        assert_eq!(Vec::from_iter((0..video.metadata().num_frames).map(luma)), expected);
    }
}

#[test]
fn a_pair_of_fields_is_one_frame_that_lasts_for_both() {
    let clips = Clips::default();
    fs::write(clips.path("clip.h264"), stream()).unwrap();
    clips.ffmpeg("-fflags +genpts -r 50 -i clip.h264 -c copy clip.mp4");
    clips.ffmpeg("-i clip.mp4 -c copy clip.mkv -c copy clip.ts");
    for name in ["clip.h264", "clip.mp4", "clip.mkv", "clip.ts"] {
        let video = VideoDecoder::open(clips.path(name)).unwrap();
        let metadata = video.metadata();
        assert_eq!(
            (metadata.num_frames, metadata.is_truncated),
            (FRAMES as usize, false),
            "{name}"
        );
        assert!((metadata.duration_seconds - 0.8).abs() < 1e-6, "{name}: {metadata:?}");
        let planes = video.planes(Selection::times([0.79, 0.23]), &Queue::cpu()).unwrap();
        let expected = [[20 + 8 * 19; 16 * 32], [20 + 8 * 5; 16 * 32]].concat();
        assert!(planes.data[0].to_vec::<u8>().unwrap() == expected, "{name}");
    }
}
