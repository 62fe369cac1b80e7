//! Opening a video again without a scan.

use std::fs;
use std::ops::ControlFlow;

use test_support::Clips;
use video_frame::{Error, Progress, Queue, Stage, VideoDecoder, VideoOptions, watch};

use crate::H264;
use crate::reference::Played;

#[test]
fn a_saved_index_gives_the_same_video_with_no_scan() {
    let clips = Clips::default();
    for (name, options) in [("clip.ts", H264), ("clip.mp4", H264), ("clip.wmv", "-c:v wmv2")] {
        let (path, index) = (clips.encode(name, 30, options), clips.path("index"));
        let first = VideoDecoder::open(&path).unwrap();
        first.save_index(&index).unwrap();
        assert_eq!(fs::read(&index).unwrap(), first.index_bytes().unwrap());
        let unless_indexing = |progress: Progress| match progress.stage {
            Stage::Indexing => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        assert!(watch(unless_indexing, || VideoDecoder::open(&path)).is_err());
        let again = watch(unless_indexing, || VideoOptions::new().index_file(&index).open(&path));
        let again = again.unwrap();
        assert_eq!(again.metadata(), first.metadata());
        Played::new(&clips, name).check_any_request(&again, &Queue::cpu());
    }
}

#[test]
fn an_index_of_each_format_opens_whatever_ffmpeg_made_it() {
    let clips = Clips::default();
    fs::write(clips.path("clip.mkv"), include_bytes!("../../fixtures/format-1.mkv")).unwrap();
    let played = Played::new(&clips, "clip.mkv");
    for stored in [
        &include_bytes!("../../fixtures/format-1.index")[..],
        include_bytes!("../../fixtures/format-2.index"),
    ] {
        // This byte is part of the stored FFmpeg version.
        let mut of_another = stored[..stored.len() - 8].to_vec();
        of_another[36] ^= 1;
        of_another.extend(xxhash_rust::xxh3::xxh3_64(&of_another).to_le_bytes());
        for index in [stored, &of_another] {
            let video =
                VideoOptions::new().index_bytes(index).open(clips.path("clip.mkv")).unwrap();
            assert_eq!(video.metadata().num_frames, 8);
            played.check_any_request(&video, &Queue::cpu());
        }
    }
}

#[test]
fn a_stale_or_damaged_index_is_refused_with_the_reason() {
    let clips = Clips::default();
    let path = clips.encode("clip.ts", 30, &format!("{H264} -map 0 -map 0"));
    let index = VideoOptions::new().stream(0).open(&path).unwrap().index_bytes().unwrap();
    let refusal = |index: &[u8], stream| match VideoOptions::new()
        .stream(stream)
        .index_bytes(index)
        .open(&path)
    {
        Err(Error::StaleIndex { reason, .. }) => reason,
        other => panic!("{other:?}"),
    };
    let flipped = |at: usize| {
        let mut bytes = index.clone();
        bytes[at] ^= 2;
        refusal(&bytes, 0)
    };
    assert_eq!(refusal(&index, 1), "it is of stream 0, not of stream 1");
    assert_eq!(flipped(0), "it is not an index");
    assert_eq!(flipped(19), "its format is version 514, and this reads up to 2");
    assert_eq!(flipped(index.len() / 2), "it is damaged");
    assert_eq!(refusal(&index[..index.len() - 1], 0), "it is damaged");

    let mut bytes = fs::read(&path).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&path, bytes).unwrap();
    assert_eq!(refusal(&index, 0), "it is of another file, or the file has changed");
}

#[test]
fn an_index_never_replaces_another_kind_of_file() {
    let clips = Clips::default();
    let path = clips.encode("clip.mp4", 3, H264);
    let before = fs::read(&path).unwrap();
    let error = VideoDecoder::open(&path).unwrap().save_index(&path).unwrap_err();
    assert!(error.to_string().ends_with("it exists, and is no index"), "{error}");
    assert_eq!(fs::read(&path).unwrap(), before);
}
