//! Files that are no video, or only partly one.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::{fs, iter};

use test_support::Clips;
use video_frame::{Error, FrameFormat, Queue, VideoDecoder};

use crate::reference::Played;
use crate::{H264, HEVC};

#[test]
fn what_is_no_video_is_refused_with_its_name_and_the_cause() {
    let clips = Clips::default();
    fs::create_dir(clips.path("folder.mp4")).unwrap();
    fs::write(clips.path("empty.mp4"), "").unwrap();
    fs::write(clips.path("page.mp4"), "<!doctype html><h1>Not found</h1>").unwrap();
    clips.ffmpeg("-f lavfi -i sine=d=1 sound.mp4");
    let whole = fs::read(clips.encode("clip.mp4", 20, H264)).unwrap();
    fs::write(clips.path("no-table.mp4"), &whole[..whole.len() / 2]).unwrap();
    for (name, cause) in [
        ("missing.mp4", "No such file"),
        ("folder.mp4", "directory"),
        ("empty.mp4", "empty"),
        ("page.mp4", "format is unknown"),
        ("sound.mp4", "no video stream"),
        ("no-table.mp4", "header is damaged"),
    ] {
        let message = VideoDecoder::open(clips.path(name)).unwrap_err().to_string();
        let (_, said) = message.split_once(name).expect(&message);
        assert!(said.contains(cause), "{message}");
    }
}

#[test]
fn a_name_is_never_a_protocol_or_a_pattern() {
    let clips = Clips::default();
    let clip = clips.encode("clip.mp4", 3, H264);
    for name in ["concat:a|b.MP4", "frame %03d.png", "видео.txt"] {
        fs::copy(&clip, clips.path(name)).unwrap();
        assert_eq!(VideoDecoder::open(clips.path(name)).unwrap().metadata().num_frames, 3);
    }
}

#[test]
fn a_playlist_opens_neither_the_network_nor_another_file() {
    let clips = Clips::default();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let segment = clips.encode("clip.ts", 3, H264).display().to_string();
    let hls =
        |entry| format!("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{entry}\n#EXT-X-ENDLIST\n");
    for playlist in [
        hls(format!("http://{}/clip.ts", server.local_addr().unwrap())),
        hls(segment),
        "ffconcat version 1.0\nfile clip.ts\n".into(),
    ] {
        fs::write(clips.path("list.mp4"), &playlist).unwrap();
        assert!(VideoDecoder::open(clips.path("list.mp4")).is_err(), "{playlist}");
    }
    assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn an_index_out_of_range_leaves_the_decoder_usable() {
    let clips = Clips::default();
    let video = VideoDecoder::open(clips.encode("clip.mp4", 20, H264)).unwrap();
    for index in [20, usize::MAX] {
        let error = video.frames_at(&[0, index], &FrameFormat::rgb(), &Queue::cpu()).unwrap_err();
        let expected = format!("clip.mp4: frame {index} is out of range: the video has 20 frames");
        assert!(error.to_string().ends_with(&expected), "{error}");
    }
    Played::new(&clips, "clip.mp4").check(&video, &[19], &Queue::cpu()).unwrap();
}

/// The frames that are refused. Those that are not must be right.
fn refused_frames(clips: &Clips, played: &Played, bytes: &[u8]) -> (Vec<usize>, usize) {
    fs::write(clips.path("broken"), bytes).unwrap();
    let video = VideoDecoder::open(clips.path("broken")).unwrap();
    let is_refused = |&frame: &usize| match played.check(&video, &[frame], &Queue::cpu()) {
        Ok(()) => false,
        Err(Error::Frame { index, .. }) if index == frame => true,
        Err(other) => panic!("{other}"),
    };
    let count = video.metadata().num_frames;
    ((0..count).filter(is_refused).collect(), count)
}

#[test]
fn a_file_that_is_cut_short_keeps_its_sound_frames() {
    let clips = Clips::default();
    for (name, options) in [
        ("clip.mp4", format!("{H264} -movflags faststart")),
        ("hevc.mp4", format!("{HEVC} -movflags faststart")),
        ("clip.mkv", format!("{H264} -bf 0")),
    ] {
        let bytes = fs::read(clips.encode(name, 48, &options)).unwrap();
        let played = Played::new(&clips, name);
        for percent in (70..100).step_by(3) {
            let cut = &bytes[..bytes.len() * percent / 100];
            let (refused, count) = refused_frames(&clips, &played, cut);
            // Only the B-frames between the last two references can be missing.
            assert!(count > 20 && refused.iter().all(|frame| frame + 6 > count), "{refused:?}");
        }
    }
}

#[test]
fn a_damaged_packet_spoils_only_the_rest_of_its_group() {
    let clips = Clips::default();
    for codec in [H264, &format!("{HEVC}:open-gop=0")] {
        let bytes = fs::read(clips.encode("clip.mp4", 36, codec)).unwrap();
        let played = Played::new(&clips, "clip.mp4");
        // The packets follow each other from the start of `mdat`.
        let listing = String::from_utf8(clips.ffmpeg("-i clip.mp4 -c copy -f framecrc -")).unwrap();
        let sizes = (listing.lines().filter(|line| !line.starts_with('#')))
            .map(|line| line.split(',').nth(4).unwrap().trim().parse::<usize>().unwrap());
        let first = bytes.windows(4).position(|name| name == b"mdat").unwrap() + 4;
        let starts = iter::once(first).chain(sizes).scan(0, |end, size| {
            *end += size;
            Some(*end)
        });
        for start in starts.skip(12).take(12) {
            let mut damaged = bytes.clone();
            damaged[start..start + 8].fill(0xff);
            let (refused, count) = refused_frames(&clips, &played, &damaged);
            assert_eq!(count, 36);
            assert!(!refused.is_empty());
            assert!(refused.iter().all(|frame| (12..24).contains(frame)), "{refused:?}");
        }
    }
}
