//! Damage that a codec or a checksum can detect is an error, with any number of threads.

use std::fs;

use test_support::{Clips, passes_in_forked_child};
use video_frame::{FrameFormat, Queue, Source, VideoDecoder, set_num_threads};

use crate::{H264, HEVC};

/// The pixels of these frames; `None` if the file or any of the frames is rejected.
fn pixels(bytes: &[u8], indices: &[usize]) -> Option<Vec<u8>> {
    let video = VideoDecoder::open(Source::bytes(bytes.to_vec())).ok()?;
    Some(video.frames_at(indices, &FrameFormat::rgb(), &Queue::cpu()).ok()?.to_vec().unwrap())
}

#[test]
fn the_verdict_does_not_depend_on_threads() {
    let clips = Clips::default();
    for options in [
        H264.into(),
        format!("{H264} -coder 0"),
        format!("{H264} -x264-params open-gop=1:keyint=10"),
        format!("{H264} -x264-params slice-max-mbs=7"),
        HEVC.into(),
    ] {
        let whole =
            fs::read(clips.encode("clip.mp4", 24, &format!("-threads 1 {options}"))).unwrap();
        let packets = clips.packets("clip.mp4");
        // This runs in a child process, because the number of threads is a process-wide setting.
        let is_the_same = passes_in_forked_child(|| {
            let mut refusals = 0;
            for packet in &packets[13..18] {
                for start in packet.clone().skip(8).step_by(packet.len().div_ceil(40)) {
                    let mut bytes = whole.clone();
                    bytes[start..packet.end].fill(0);
                    let [alone, together] = [1, 4].map(|threads| {
                        set_num_threads(threads);
                        pixels(&bytes, &[19])
                    });
                    assert!(alone == together, "zeros from {start} to {}", packet.end);
                    refusals += usize::from(alone.is_none());
                }
            }
            assert!(refusals > 0);
        });
        assert!(is_the_same, "{options}");
    }
}

#[test]
fn a_stream_with_checksums_never_gives_a_changed_picture() {
    let (clips, mut random) = (Clips::default(), fastrand::Rng::with_seed(3));
    let all = Vec::from_iter(0..14);
    for (name, options) in [
        ("clip.mp4", format!("{HEVC}:hash=1")),
        ("clip.mp4", format!("-vf scale=90:58 {HEVC}:hash=2 -pix_fmt gray")),
        ("clip.mp4", format!("-vf scale=270:58 {HEVC}:hash=3")),
        ("clip.mp4", format!("{HEVC}:hash=3 -pix_fmt yuv420p10le")),
        ("clip.mkv", "-c:v ffv1 -level 3 -g 7".into()),
        ("clip.mov", "-c:v png".into()),
    ] {
        let whole = fs::read(clips.encode(name, all.len(), &options)).unwrap();
        let (right, mut refusals) = (pixels(&whole, &all).expect(&options), 0);
        for packet in clips.packets(name).into_iter().filter(|packet| packet.len() > 100) {
            let mut bytes = whole.clone();
            let middle = packet.start + packet.len() / 4..packet.start + packet.len() / 2;
            bytes[random.usize(middle)] ^= 1 << random.usize(..8);
            let found = pixels(&bytes, &all);
            assert!(found.as_ref().is_none_or(|found| *found == right), "{options}: {packet:?}");
            refusals += usize::from(found.is_none());
        }
        assert!(refusals > 0, "{options}");
    }
}

#[test]
fn hashes_of_any_kind_pass_in_a_sound_stream() {
    let clips = Clips::default();
    for hash in 1..=3 {
        for format in ["yuv420p", "yuv422p10le", "gray"] {
            let options = format!("-vf scale=202:150 {HEVC}:hash={hash} -pix_fmt {format}");
            let bytes = fs::read(clips.encode("clip.mp4", 5, &options)).unwrap();
            let len = pixels(&bytes, &[0, 1, 2, 3, 4]).map(|pixels| pixels.len());
            assert_eq!(len, Some(5 * 3 * 202 * 150), "{options}");
        }
    }
}
