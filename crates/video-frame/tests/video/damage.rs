//! In a damaged or truncated file, intact frames keep their indices, and the rest are errors.

use std::fs;
use std::ops::Range;

use test_support::Clips;
use video_frame::{Error, Queue, Source, VideoDecoder};

use crate::reference::Played;
use crate::{AV1, H264, HEVC, MPEG2, MPEG4, VP8, VP9};

const FRAMES: usize = 48;
/// Packets 12 to 23 are in the second group of 12 pictures, or in an open group that overlaps it.
const VICTIMS: Range<usize> = 13..22;
/// The frames of that group, with its leading pictures and those of the next group.
const AT_RISK: Range<usize> = 9..24;

struct Original {
    bytes: Vec<u8>,
    packets: Vec<Range<usize>>,
    played: Played,
}

impl Original {
    fn new(name: &str, options: &str) -> Self {
        let clips = Clips::default();
        let bytes = fs::read(clips.encode(name, FRAMES, options)).unwrap();
        // FFmpeg cannot get past a damaged tag header in FLV, so the damage avoids the headers.
        let header = if name.ends_with("flv") { 16 } else { 0 };
        let payload = |packet: Range<usize>| packet.start + header..packet.end + header;
        let packets = clips.packets(name).into_iter().map(payload).collect();
        Self { bytes, packets, played: Played::new(&clips, name) }
    }

    /// Returns the frames that are errors, and the total number of frames. All other frames must be
    /// correct.
    fn refused_in(&self, bytes: Vec<u8>) -> (Vec<usize>, usize) {
        let video = VideoDecoder::open(Source::bytes(bytes)).unwrap();
        let check = |frames: &[usize]| self.played.check(&video, frames, &Queue::cpu());
        let is_refused = |&frame: &usize| match check(&[frame]) {
            Ok(()) => false,
            Err(Error::Frame { index, .. }) if index == frame => true,
            Err(other) => panic!("{other}"),
        };
        let count = video.metadata().num_frames;
        let (refused, sound): (Vec<_>, Vec<_>) = (0..count).partition(is_refused);
        // Neither the order of the requests nor an earlier error changes the answer.
        assert!(refused.iter().rev().all(is_refused));
        check(&sound).unwrap();
        (refused, count)
    }

    fn check_cuts(&self) {
        for (whole, packet) in self.packets.iter().enumerate().skip(30) {
            for end in [packet.start.midpoint(packet.end), packet.start + 3] {
                eprintln!("cut at {end}, in packet {whole}");
                let (refused, count) = self.refused_in(self.bytes[..end].to_vec());
                // Only the pictures between the last two references can be missing.
                let first_missing = refused.first().copied().unwrap_or(count);
                assert!(first_missing + 5 >= whole && count <= FRAMES, "{refused:?} of {count}");
            }
        }
    }

    fn check_damage(&self, damage: impl Fn(&mut Vec<u8>, Range<usize>)) {
        for victim in VICTIMS {
            eprintln!("damage in packet {victim}");
            let mut bytes = self.bytes.clone();
            damage(&mut bytes, self.packets[victim].clone());
            let (refused, count) = self.refused_in(bytes);
            assert_eq!(count, FRAMES);
            assert!(refused.iter().all(|frame| AT_RISK.contains(frame)), "{refused:?}");
        }
    }
}

macro_rules! files {
    ($($name:ident: $file:literal, $options:literal;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn cut_short() {
                Original::new($file, &format!($options)).check_cuts();
            }

            #[test]
            fn with_the_start_of_a_packet_overwritten() {
                let overwrite = |bytes: &mut Vec<u8>, packet: Range<usize>| {
                    bytes[packet.start..][..packet.len().min(8)].fill(0xff);
                };
                Original::new($file, &format!($options)).check_damage(overwrite);
            }

            #[test]
            fn with_a_packet_zeroed() {
                let zero = |bytes: &mut Vec<u8>, packet: Range<usize>| bytes[packet].fill(0);
                Original::new($file, &format!($options)).check_damage(zero);
            }
        }
    )*};
}

files! {
    h264_in_mp4: "clip.mp4", "{H264} -movflags faststart";
    h264_in_fragments: "clip.mp4", "{H264} -movflags frag_keyframe+empty_moov";
    h264_in_matroska: "clip.mkv", "{H264} -cluster_time_limit 1";
    h264_in_live_matroska: "clip.mkv", "{H264} -cluster_time_limit 1 -live 1";
    h264_in_a_transport_stream: "clip.ts", "{H264}";
    h264_in_avi: "clip.avi", "{H264}";
    h264_in_flv: "clip.flv", "{H264}";
    h264_without_b_frames: "clip.mp4", "{H264} -bf 0 -movflags faststart";
    hevc_in_mp4: "clip.mp4", "{HEVC} -movflags faststart";
    hevc_in_a_transport_stream: "clip.ts", "{HEVC}";
    vp8_in_webm: "clip.webm", "{VP8}";
    vp9_in_webm: "clip.webm", "{VP9}";
    av1_in_mp4: "clip.mp4", "{AV1} -movflags faststart";
    mpeg2_in_a_transport_stream: "clip.ts", "{MPEG2}";
    mpeg4_in_avi: "clip.avi", "{MPEG4}";
    mpeg4_in_mp4: "clip.mp4", "{MPEG4} -movflags faststart";
}

#[test]
fn other_containers_that_are_cut_short() {
    for (name, options) in
        [("clip.nut", H264), ("clip.mxf", MPEG2), ("clip.h264", H264), ("clip.m2v", MPEG2)]
    {
        Original::new(name, options).check_cuts();
    }
}

#[test]
fn a_picture_whose_start_code_is_lost_keeps_its_number() {
    for (name, options) in [
        ("clip.m2v", MPEG2),
        ("clip.avi", MPEG2),
        ("clip.mxf", MPEG2),
        ("clip.h264", H264),
        ("clip.hevc", HEVC),
    ] {
        eprintln!("{name}");
        let original = Original::new(name, options);
        for victim in 14..17 {
            let mut bytes = original.bytes.clone();
            let packet = &mut bytes[original.packets[victim].start..];
            let start_code = packet.windows(3).position(|code| code == [0, 0, 1]).unwrap();
            packet[start_code..][..8].fill(0xff);
            let (refused, count) = original.refused_in(bytes);
            assert_eq!(count, FRAMES, "packet {victim}");
            assert!(refused.iter().all(|frame| AT_RISK.contains(frame)), "{refused:?}");
        }
    }
}

#[test]
fn frames_beyond_damage_that_cannot_be_passed_are_errors() {
    let one_cluster = "-g 99 -keyint_min 99";
    for name in ["clip.mkv", "clip.flv"] {
        let original = Original::new(name, &format!("{H264} -bf 0 {one_cluster}"));
        let mut bytes = original.bytes.clone();
        let start = original.packets[20].start;
        bytes[start - if name == "clip.flv" { 16 } else { 0 }..][..8].fill(0xff);
        assert_eq!(original.refused_in(bytes), (Vec::from_iter(20..FRAMES), FRAMES), "{name}");
    }
}

#[test]
fn a_transport_stream_that_lost_some_of_its_packets() {
    for options in [H264, HEVC, MPEG2] {
        let lose = |bytes: &mut Vec<u8>, packet: Range<usize>| {
            bytes.drain(packet.start..packet.start + 2 * 188);
        };
        Original::new("clip.ts", options).check_damage(lose);
    }
}

#[test]
fn random_bytes_anywhere_give_frames_or_errors() {
    let (clips, mut random) = (Clips::default(), fastrand::Rng::with_seed(9));
    for (name, options) in [
        ("clip.mp4", H264),
        ("clip.mkv", HEVC),
        ("clip.ts", H264),
        ("clip.h264", H264),
        ("clip.avi", MPEG4),
        ("clip.mpg", MPEG2),
        ("clip.webm", VP9),
    ] {
        let whole = fs::read(clips.encode(name, 24, options)).unwrap();
        for _ in 0..40 {
            let mut bytes = whole.clone();
            for _ in 0..random.usize(1..30) {
                bytes[random.usize(..whole.len())] = random.u8(..);
            }
            let format = Played::format().size(8, 8);
            let frames = VideoDecoder::open(Source::bytes(bytes)).and_then(|video| {
                video.frames(video_frame::Selection::uniform(5), &format, &Queue::cpu())
            });
            match frames {
                Ok(frames) => assert!(frames.pts_seconds.is_sorted(), "{name}"),
                Err(error) => assert_eq!(error.kind(), video_frame::ErrorKind::InvalidData),
            }
        }
    }
}
