//! Mutated tables and indices give frames or errors, and never a panic.

use std::fs;

use test_support::{Clips, fuzz};
use video_frame::{FrameFormat, Queue, Result, Selection, Source, VideoDecoder, VideoOptions};
use xxhash_rust::xxh3::xxh3_64;

use crate::{H264, HEVC};

fn opens(video: Result<VideoDecoder>) -> bool {
    let Ok(video) = video else { return false };
    let (format, middle) = (FrameFormat::rgb().size(8, 8), video.metadata().duration_seconds / 2.0);
    for selection in [Selection::uniform(3), Selection::times([middle])] {
        if let Ok(frames) = video.frames(selection, &format, &Queue::cpu()) {
            assert_eq!(frames.data.shape(), [frames.indices.len(), 3, 8, 8]);
        }
    }
    true
}

#[test]
fn fuzz_sample_tables() {
    let clips = Clips::default();
    let whole = fs::read(clips.encode("clip.mp4", 16, H264)).unwrap();
    clips.encode("hevc.mp4", 16, HEVC);
    clips.ffmpeg("-ss 0.12 -i clip.mp4 -c copy edited.mp4");
    let [hevc, edited] = ["hevc.mp4", "edited.mp4"].map(|name| fs::read(clips.path(name)).unwrap());
    // The tables are at the end of each file. A fuzzing input is a file's number, followed by its
    // tables.
    let files = [&whole, &hevc, &edited]
        .map(|file| file.split_at(file.windows(4).rposition(|word| word == b"moov").unwrap() - 4));
    let samples = [0, 1, 2].map(|number| [&[number], files[usize::from(number)].1].concat());
    fuzz(&samples, |input| {
        input.split_first().is_some_and(|(&number, tables)| {
            let pictures = files[usize::from(number) % files.len()].0;
            opens(VideoDecoder::open(Source::bytes([pictures, tables].concat())))
        })
    });
}

#[test]
fn fuzz_the_saved_index() {
    let clips = Clips::default();
    let kinds = [("clip.mp4", H264), ("clip.ts", H264), ("clip.wmv", "-c:v wmv2")];
    let paths = kinds.map(|(name, options)| clips.encode(name, 16, options));
    // A fuzzing input is a file's number, followed by its index without the checksum, which would
    // reject every mutation.
    let samples = [0, 1, 2].map(|number| {
        let index = VideoDecoder::open(&paths[usize::from(number)]).unwrap().index_bytes().unwrap();
        [&[number], &index[..index.len() - 8]].concat()
    });
    fuzz(&samples, |input| {
        input.split_first().is_some_and(|(&number, body)| {
            let index = [body, &xxh3_64(body).to_le_bytes()].concat();
            let path = &paths[usize::from(number) % paths.len()];
            opens(VideoOptions::new().index_bytes(index).open(path))
        })
    });
}
