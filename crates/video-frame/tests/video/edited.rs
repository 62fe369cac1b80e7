//! A file with a real gap in its timestamps, and damage beside that gap.

use std::fs;

use test_support::Clips;
use video_frame::{Error, FrameFormat, Queue, Source, VideoDecoder};

use crate::{H264, VP9};

const FRAMES: usize = 48;

#[test]
fn a_real_gap_is_never_counted_as_lost_frames() {
    let clips = Clips::default();
    let frame = |video: &VideoDecoder, index: usize| {
        let frames = video.frames(index, &FrameFormat::rgb(), &Queue::cpu())?;
        Ok::<_, Error>((frames.data.to_vec::<u8>()?, frames.pts_seconds))
    };
    for (name, codec, gap) in
        [("a.mkv", H264, 1), ("a.mkv", H264, 30), ("a.webm", VP9, 5), ("a.flv", H264, 5)]
    {
        let pause = format!("-vf setpts=(N+{gap}*gte(N\\,24))/25/TB -fps_mode vfr");
        let options = format!("{pause} {codec} -cluster_time_limit 200");
        let whole = fs::read(clips.encode(name, FRAMES, &options)).unwrap();
        let original = VideoDecoder::open(Source::bytes(whole.clone())).unwrap();
        let right = frame(&original, FRAMES - 1).unwrap();
        // These are the container's bytes before the picture, from the packet's position on.
        let header = if name.ends_with("flv") { 16 } else { 4 };
        for packet in &clips.packets(name)[20..27] {
            let picture = packet.start + header;
            let places = [picture..picture + 4, packet.start..picture, packet.start - 3..picture];
            for (kind, place) in places.into_iter().enumerate() {
                let mut bytes = whole.clone();
                bytes[place.clone()].fill(0xff);
                let video = VideoDecoder::open(Source::bytes(bytes)).unwrap();
                let context = format!("{name} with a gap of {gap}, damaged at {place:?}");
                match frame(&video, FRAMES - 1) {
                    Ok(found) => assert!(found == right, "{context}"),
                    // Damage within a picture loses no packet, so the later indices are known.
                    Err(error) => assert!(kind > 0, "{context}: {error}"),
                }
                for index in FRAMES..video.metadata().num_frames {
                    assert!(frame(&video, index).is_err(), "{context}: {index}");
                }
            }
        }
    }
}
