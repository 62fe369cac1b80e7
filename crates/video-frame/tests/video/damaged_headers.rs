//! Damage to a picture's header, which changes what that picture and others are predicted from.

use std::fs;
use std::ops::Range;

use test_support::Clips;
use video_frame::{Error, Queue, Source, VideoDecoder};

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

#[test]
fn av1_gives_no_wrong_frame_that_a_sequential_decode_refuses() {
    const FRAMES: usize = 10;
    let (clips, svt) = (Clips::default(), "-c:v libsvtav1 -preset 10");
    if clips.lacks_optional_encoder(svt) {
        return;
    }
    let (mut refusals, mut faults) = (0, Vec::new());
    // The first has hidden pictures, and the second only layers of displayed ones.
    for options in [svt.into(), format!("{svt} -svtav1-params pred-struct=1")] {
        let whole = fs::read(clips.encode("clip.mp4", FRAMES, &options)).unwrap();
        let right = Vec::from_iter((0..FRAMES).map(|index| pixels(&open(&whole), &[index])));
        let packets = clips.packets("clip.mp4").into_iter().skip(1);
        for picture in packets.flat_map(|packet| av1_pictures(&whole, packet)) {
            for byte in [0x11, 0x22, 0x44, 0x88, 0x33, 0x66, 0xcc, 0x99] {
                // From here on, the header says which reference slots the picture fills.
                let mut bytes = whole.clone();
                bytes[picture.start + 2..picture.end].fill(byte);
                let video = open(&bytes);
                let Err(Error::Frame { index: refused, .. }) = video.planes(.., &Queue::cpu())
                else {
                    continue;
                };
                refusals += 1;
                let is_wrong = |&index: &usize| {
                    pixels(&video, &[index]).is_some_and(|found| Some(found) != right[index])
                };
                let wrong = (refused..FRAMES).rev().find(is_wrong);
                faults.extend(wrong.map(|index| format!("{options}: {picture:?}: {index}")));
            }
        }
    }
    assert!(refusals > 0 && faults.is_empty(), "{faults:#?}");
}

/// The bodies of a packet's frame units.
fn av1_pictures(file: &[u8], mut packet: Range<usize>) -> Vec<Range<usize>> {
    let mut pictures = Vec::new();
    while let [header, rest @ ..] = &file[packet.clone()] {
        let digits = &rest[..=rest.iter().position(|&byte| byte < 0x80).unwrap()];
        let len = digits.iter().rfold(0, |len, &digit| len << 7 | usize::from(digit & 0x7f));
        packet.start += 1 + digits.len() + len;
        pictures.extend((header >> 3 == 6).then_some(packet.start - len..packet.start));
    }
    pictures
}
