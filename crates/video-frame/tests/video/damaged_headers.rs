//! Damage to a picture's header, which changes what that picture and others are predicted from.

use std::fs;

use test_support::Clips;
use video_frame::{Queue, Source, VideoDecoder};

use crate::HEVC;

fn open(bytes: &[u8]) -> VideoDecoder {
    VideoDecoder::open(Source::bytes(bytes.to_vec())).unwrap()
}

fn pixels(video: &VideoDecoder, indices: &[usize]) -> Option<Vec<u8>> {
    let planes = video.planes(indices.to_vec(), &Queue::cpu()).ok()?;
    Some(planes.data[0].to_vec().unwrap())
}

#[test]
fn hevc_whose_header_names_a_reference_that_never_was() {
    const FRAMES: usize = 24;
    let (clips, all) = (Clips::default(), Vec::from_iter(0..FRAMES));
    for options in [HEVC.into(), format!("{HEVC}:slices=2:ctu=16")] {
        let whole = fs::read(clips.encode("clip.mp4", FRAMES, &options)).unwrap();
        let right = pixels(&open(&whole), &all).unwrap();
        let (mut suspects, mut refusals) = (Vec::new(), 0);
        for packet in &clips.packets("clip.mp4")[1..4] {
            // The slice header follows the unit's length and the unit's own header.
            for bit in 8 * (packet.start + 6)..8 * (packet.start + 12) {
                let mut bytes = whole.clone();
                bytes[bit / 8] ^= 0x80 >> (bit % 8);
                match pixels(&open(&bytes), &all) {
                    Some(found) if found != right => suspects.push(bytes),
                    found => refusals += usize::from(found.is_none()),
                }
            }
        }
        assert!(refusals > 0);
        // What passes must be a valid stream of other pictures, of which FFmpeg has no complaint.
        let mut words = String::new();
        for (number, bytes) in suspects.iter().enumerate() {
            fs::write(clips.path(&format!("{number}.mp4")), bytes).unwrap();
            words += &format!("-threads 1 -i {number}.mp4 -map {} -f null - ", number + 1);
        }
        assert_eq!(clips.complaints(&format!("-i clip.mp4 -f null - {words}")), "", "{options}");
    }
}
