//! H.264 in which each field is a separate picture. No FFmpeg encoder writes that, so the stream is
//! built here.

use std::fs;

use test_support::Clips;
use video_frame::{Queue, Selection, VideoDecoder};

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

/// Frames of 16x32 at 25 frames per second. Each field is one macroblock of raw samples.
fn stream() -> Vec<u8> {
    let timing = format!("0000 1 {:032b} {:032b} 1 0000", 1, 50);
    let sequence = format!("01001101 00000000 00011110 1 00101 011 010 0 1 1 0 0 1 0 1 {timing} 1");
    let mut bytes = unit(0x67, &sequence, &[]);
    bytes.extend(unit(0x68, "1 1 0 0 1 1 1 0 00 1 1 1 0 0 0 1", &[]));
    for frame in 0..FRAMES {
        for bottom in 0..2 {
            let is_idr = frame + bottom == 0;
            let (header, marking) = if is_idr { (0x65, "1 00") } else { (0x41, "0") };
            let slice = format!("1 011 1 {frame:08b} 1 {bottom} {marking} 1 000011010");
            let samples = [&[20 + 8 * frame as u8; 256][..], &[128; 128], &[0x80]].concat();
            bytes.extend([unit(9, "111 1", &[]), unit(header, &slice, &samples)].concat());
        }
    }
    bytes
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
