//! Streams, batches, and cancelling them.

use std::fs;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use test_support::{Clips, passes_in_forked_child};
use video_frame::{
    BatchRequest, ClipSampler, Error, ErrorKind, FrameFormat, OnError, Queue, Selection,
    VideoDecoder, load_batch, load_batch_with, watch,
};

use crate::reference::Played;
use crate::{H264, HEVC, MPEG2, VP9, queues};

/// Cancels `work` at its `nth` report of progress.
fn cancelled_at<T>(nth: usize, work: impl FnOnce() -> T) -> T {
    let reports = Arc::new(AtomicUsize::new(0));
    let observer = move |_| match reports.fetch_add(1, Ordering::Relaxed) < nth {
        true => ControlFlow::Continue(()),
        false => ControlFlow::Break(()),
    };
    watch(observer, work)
}

#[test]
fn a_stream_gives_its_selection_in_batches() {
    let clips = Clips::default();
    for (name, options) in [("a.mp4", H264), ("b.mkv", HEVC), ("c.ts", MPEG2), ("d.webm", VP9)] {
        let video = VideoDecoder::open(clips.encode(name, 40, options)).unwrap();
        let played = Played::new(&clips, name);
        for (selection, size, ahead) in [
            (Selection::all(), 1, 0),
            (Selection::all(), 7, 2),
            (Selection::slice(None, None, -3), 4, 1),
            (Selection::resampled(60.0, 0.3..), 5, 9),
            (ClipSampler::regular(5).frames(4).stride(3).into(), 2, 2),
            (Selection::uniform(0), 3, 2),
        ] {
            let stream = video.stream(&selection, &Played::format(), &Queue::cpu()).unwrap();
            let (stream, mut indices) = (stream.batch_size(size).read_ahead(ahead), Vec::new());
            assert_eq!(stream.len(), stream.shape()[0].div_ceil(size));
            for batch in stream.map(Result::unwrap) {
                played.expect_frames(&batch);
                indices.extend(batch.indices);
            }
            assert_eq!(indices, video.indices(&selection).unwrap());
        }
    }
}

#[test]
fn walking_frame_by_frame_decodes_each_packet_once() {
    let clips = Clips::default();
    let clip = clips.encode("clip.mp4", 100, &format!("{H264} -g 100"));
    let video = VideoDecoder::open(clip).unwrap();
    // There is one progress report for each packet, and two more for each call. Restarting from the
    // key frame for each frame would take thousands.
    let read = |index| video.frames(index, &FrameFormat::rgb(), &Queue::cpu()).map(drop);
    cancelled_at(400, || (0..100).try_for_each(read)).unwrap();
}

#[test]
fn a_stream_goes_on_after_damage_a_cancelled_call_and_a_fork() {
    let clips = Clips::default();
    let path = clips.encode("clip.mp4", 48, H264);
    let (played, mut bytes) = (Played::new(&clips, "clip.mp4"), fs::read(&path).unwrap());
    bytes[clips.packets("clip.mp4")[13].clone()].fill(0xff);
    fs::write(&path, bytes).unwrap();
    let video = VideoDecoder::open(&path).unwrap();
    let mut stream = video.stream(.., &Played::format(), &Queue::cpu()).unwrap().batch_size(12);
    played.expect(&stream.next().unwrap().unwrap().data, &Vec::from_iter(0..12));
    assert!(matches!(stream.next(), Some(Err(Error::Frame { index: 13..24, .. }))));
    assert!(matches!(cancelled_at(0, || stream.next()), Some(Err(Error::Cancelled))));
    let mut finish = || {
        for start in [24, 36] {
            played
                .expect(&stream.next().unwrap().unwrap().data, &Vec::from_iter(start..start + 12));
        }
        assert!(stream.next().is_none());
    };
    assert!(passes_in_forked_child(&mut finish));
    finish();
}

#[test]
fn work_can_be_cancelled_at_any_point_and_then_done() {
    let clips = Clips::default();
    let path = clips.encode("clip.ts", 30, H264);
    let (video, played) = (VideoDecoder::open(&path).unwrap(), Played::new(&clips, "clip.ts"));
    let requests = [BatchRequest::new(&path, [9, 29]), BatchRequest::of(&video, [20, 8])];
    let jobs: [&dyn Fn() -> video_frame::Result<()>; 3] = [
        &|| VideoDecoder::open(&path).map(|video| assert_eq!(video.metadata().num_frames, 30)),
        &|| played.check(&video, &[9, 29, 20], &Queue::cpu()),
        &|| {
            let batch = load_batch(&requests, &Played::format(), &Queue::cpu())?;
            played.expect(&batch.data, &[9, 29, 20, 8]);
            Ok(())
        },
    ];
    for job in jobs {
        let errors = Vec::from_iter((0..).map_while(|nth| cancelled_at(nth, job).err()));
        assert!(errors.len() > 10 && errors.iter().all(|error| matches!(error, Error::Cancelled)));
    }
}

#[test]
fn a_bad_file_fails_a_batch_unless_it_is_skipped_or_zeroed() {
    use ErrorKind::{InvalidData, NotFound, OutOfRange};
    let clips = Clips::default();
    let [good, other] = [("good.mp4", H264), ("other.webm", VP9)]
        .map(|(name, options)| (clips.encode(name, 20, options), Played::new(&clips, name)));
    fs::write(clips.path("text.mp4"), "Not a video.").unwrap();
    let mut damaged = fs::read(&good.0).unwrap();
    damaged[clips.packets("good.mp4")[13].clone()].fill(0xff);
    fs::write(clips.path("damaged.mp4"), damaged).unwrap();
    let requests = [
        BatchRequest::new(clips.path("missing.mp4"), [0, 1]),
        BatchRequest::new(&good.0, Selection::uniform(2)),
        BatchRequest::new(clips.path("text.mp4"), [0, 1]),
        BatchRequest::new(&good.0, [0, 20]),
        BatchRequest::new(clips.path("damaged.mp4"), [0, 16]),
        BatchRequest::of(&VideoDecoder::open(&other.0).unwrap(), [13, 2]),
    ];
    let failures = [
        (0, NotFound, "missing.mp4"),
        (2, InvalidData, "text.mp4"),
        (3, OutOfRange, "good.mp4"),
        (4, InvalidData, "damaged.mp4"),
    ];
    for queue in queues() {
        let load = |requests, on_error| {
            load_batch_with(requests, &Played::format(), &queue, on_error).unwrap()
        };
        let [zeroed, skipped] = [OnError::Zeros, OnError::Skip].map(|way| load(&requests, way));
        assert_eq!(zeroed.data.shape(), [6, 2, 3, 64, 96]);
        assert_eq!(skipped.data.shape(), [2, 2, 3, 64, 96]);
        for (batch, [first, last]) in [(&zeroed, [1, 5]), (&skipped, [0, 1])] {
            good.1.expect(&batch.data.select(0, first).unwrap(), &[0, 19]);
            other.1.expect(&batch.data.select(0, last).unwrap(), &[13, 2]);
            good.1.expect_frames(batch.rows[1].as_ref().unwrap());
            other.1.expect_frames(batch.rows[5].as_ref().unwrap());
        }
        for (at, kind, name) in failures {
            let row = zeroed.data.select(0, at).unwrap();
            assert!(row.to_vec::<f32>().unwrap().iter().all(|&value| value == 0.0));
            let from_here = [&requests[1..2], &requests[at..]].concat();
            let raised = load_batch(&from_here, &Played::format(), &queue).unwrap_err();
            let kept = [&zeroed, &skipped].map(|batch| batch.rows[at].as_ref().unwrap_err());
            for error in [&raised, kept[0], kept[1]] {
                assert!(error.kind() == kind && error.to_string().contains(name), "{error}");
            }
        }
        assert_eq!(load(&requests[..1], OnError::Zeros).data.shape(), [1, 0, 3, 0, 0]);
        assert_eq!(load(&requests[..1], OnError::Skip).data.shape(), [0, 0, 3, 0, 0]);
        assert_eq!(load(&[], OnError::Fail).data.shape(), [0, 0, 3, 0, 0]);
    }
}

#[test]
fn rows_that_do_not_fit_together_always_fail_a_batch() {
    let clips = Clips::default();
    let [wide, tall] = [("wide.mp4", ""), ("tall.mp4", "-vf transpose")]
        .map(|(name, options)| clips.encode(name, 3, options));
    for (other, words) in [
        (BatchRequest::new(&tall, [0, 1]), ["tall.mp4: its frames have shape", "wide.mp4"]),
        (BatchRequest::new(&wide, [0, 1, 2]), ["[3, 3, 64, 96]", "[2, 3, 64, 96]"]),
        (BatchRequest::new(&tall, [0, 1]).format(FrameFormat::rgb()), ["tall.mp4", "dtype"]),
    ] {
        let requests = [BatchRequest::new(&wide, [0, 1]), other];
        for on_error in [OnError::Fail, OnError::Skip, OnError::Zeros] {
            let outcome = load_batch_with(&requests, &Played::format(), &Queue::cpu(), on_error);
            let error = outcome.unwrap_err().to_string();
            assert!(words.iter().all(|word| error.contains(word)), "{error}");
        }
    }
}
