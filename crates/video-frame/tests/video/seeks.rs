//! A seek gives the same pixels as a sequential decode, whatever state the skipped packets would
//! have set, and reads only what it needs.

use std::fs;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use test_support::Clips;
use video_frame::{Queue, Source, VideoDecoder, VideoOptions};

use crate::reference::Played;
use crate::{H264, HEVC};

const OPEN_H264: &str = "-x264-params open-gop=1:keyint=10";

/// Checks each frame on a fresh decoder, and then any request on one shared decoder.
fn check_seeks(clips: &Clips, name: &str, played: &Played) {
    let video = VideoDecoder::open(clips.path(name)).unwrap();
    let options = VideoOptions::new().index_bytes(video.index_bytes().unwrap());
    for index in 0..played.len() {
        played.check(&options.open(clips.path(name)).unwrap(), &[index], &Queue::cpu()).unwrap();
    }
    played.check_any_request(&video, &Queue::cpu());
}

struct Counted(Cursor<Vec<u8>>, Arc<AtomicUsize>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.fetch_add(count, Ordering::Relaxed))
    }
}

impl Seek for Counted {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.0.seek(position)
    }
}

#[test]
fn parameter_sets_that_change_and_are_not_repeated_at_each_key() {
    let clips = Clips::default();
    // The second part quantises chroma differently. That changes no syntax, so a stale parameter
    // set would give wrong pixels without any error.
    clips.encode("a.mp4", 30, &format!("{H264} {OPEN_H264}"));
    clips.encode("b.mp4", 30, &format!("{H264} {OPEN_H264}:chroma-qp-offset=6"));
    fs::write(clips.path("list"), "file a.mp4\nfile b.mp4\nfile a.mp4\n").unwrap();
    for name in ["joined.mp4", "joined.mkv", "joined.flv"] {
        clips.ffmpeg(&format!("-f concat -i list -c copy {name}"));
        check_seeks(&clips, name, &Played::new(&clips, name));
    }
}

#[test]
fn hevc_parameter_sets_that_arrive_only_with_a_later_part() {
    let clips = Clips::default();
    clips.encode("a.mp4", 30, &format!("{HEVC}:bframes=0"));
    let bare =
        fs::read(clips.encode("b.hevc", 30, &format!("{HEVC}:bframes=0:cbqpoffs=6"))).unwrap();
    // Only the first of each parameter set is kept.
    let starts = Vec::from_iter(memchr::memmem::find_iter(&bare, &[0, 0, 1]).chain([bare.len()]));
    let units = starts.windows(2).map(|pair| &bare[pair[0]..pair[1]]).enumerate();
    let kept = units.filter(|(at, unit)| *at < 3 || !(32..=34).contains(&(unit[3] >> 1)));
    fs::write(clips.path("b.hevc"), Vec::from_iter(kept.flat_map(|of| of.1.to_vec()))).unwrap();
    clips.ffmpeg("-r 25 -i b.hevc -c copy b.mp4");
    fs::write(clips.path("list"), "file a.mp4\nfile b.mp4\n").unwrap();
    clips.ffmpeg("-f concat -i list -c copy joined.mp4");
    check_seeks(&clips, "joined.mp4", &Played::new(&clips, "joined.mp4"));
}

#[test]
fn a_lossless_stream_of_an_old_x264() {
    let clips = Clips::default();
    for name in ["clip.mp4", "clip.mkv", "clip.ts"] {
        let mut bytes = fs::read(clips.encode(
            name,
            30,
            &format!("-s 192x128 {H264} -qp 0 -x264-params partitions=i8x8"),
        ))
        .unwrap();
        let as_encoded = Played::new(&clips, name);
        let build = memchr::memmem::find(&bytes, b"x264 - core ").unwrap() + 12;
        bytes[build..build + 3].copy_from_slice(b"148");
        fs::write(clips.path(name), bytes).unwrap();
        let played = Played::new(&clips, name);
        assert!(played.planes[12..] != as_encoded.planes[12..], "the build makes no difference");
        check_seeks(&clips, name, &played);
    }
}

#[test]
fn a_seek_among_open_groups_reads_a_small_part_of_the_file() {
    let clips = Clips::default();
    for options in [format!("{H264} {OPEN_H264}2 -threads 1"), format!("{HEVC}:open-gop=1")] {
        let options = format!("-vf noise=alls=40:allf=t -crf 18 -preset veryfast {options}");
        let bytes = fs::read(clips.encode("clip.mp4", 1500, &options)).unwrap();
        for index in (900..1500).step_by(53) {
            let count = Arc::new(AtomicUsize::new(0));
            let source = Source::reader(Counted(Cursor::new(bytes.clone()), count.clone()));
            let video = VideoDecoder::open(source).unwrap();
            video.frames_at(&[index], &Played::format(), &Queue::cpu()).unwrap();
            let read = count.load(Ordering::Relaxed);
            assert!(read < bytes.len() / 3, "{options}: {read} of {} for {index}", bytes.len());
        }
    }
}
