//! Files that are not videos, and requests that a video cannot satisfy.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;

use test_support::Clips;
use video_frame::{FrameFormat, Queue, VideoDecoder};

use crate::H264;
use crate::reference::Played;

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
