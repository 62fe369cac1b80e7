//! Moving frames and clips to cheaper positions, and streaming frames that are far apart.

use test_support::Clips;
use video_frame::{
    BatchRequest, ClipSampler, ErrorKind, PastEnd, Queue, Selection, VideoDecoder, load_batch,
};

use crate::reference::Played;
use crate::{H264, HEVC, MPEG2, VP9};

const HIERARCHY: &str = "-c:v libsvtav1 -preset 10 -g 65 -svtav1-params hierarchical-levels=4";

fn open(clips: &Clips, name: &str, frames: usize, options: &str) -> VideoDecoder {
    VideoDecoder::open(clips.encode(name, frames, options)).unwrap()
}

#[test]
fn frames_move_to_the_nearest_keys_and_say_which_they_are() {
    let clips = Clips::default();
    let video = open(&clips, "a.mp4", 60, H264);
    let selection = Selection::indices([3, 20, 33, 55]).within(0.5);
    let frames = video.frames(&selection, &Played::format(), &Queue::cpu()).unwrap();
    assert_eq!(frames.indices, [0, 24, 36, 48]);
    assert_eq!(frames.pts_seconds, [0.0, 0.96, 1.44, 1.92]);
    Played::new(&clips, "a.mp4").expect_frames(&frames);

    let requests = [BatchRequest::new(clips.path("a.mp4"), &selection)];
    let batch = load_batch(&requests, &Played::format(), &Queue::cpu()).unwrap();
    assert_eq!(batch.rows[0].as_ref().unwrap().indices, frames.indices);
    let stream = video.stream(&selection, &Played::format(), &Queue::cpu()).unwrap();
    assert_eq!(Vec::from_iter(stream.flat_map(|batch| batch.unwrap().indices)), frames.indices);
}

#[test]
fn any_frames_keep_their_order_and_their_repeats_and_move_no_further_than_allowed() {
    let (clips, mut random) = (Clips::default(), fastrand::Rng::with_seed(14));
    let varying = format!("-vf setpts=PTS+N*N/60 -fps_mode passthrough {H264}");
    for (name, options) in [("a.mp4", HEVC), ("a.webm", VP9), ("a.ts", MPEG2), ("a.mkv", &varying)]
    {
        let video = open(&clips, name, 60, options);
        let time = |frame: usize| video.time_of(frame).unwrap().start;
        for round in 0..100 {
            let asked = Vec::from_iter((0..round % 40).map(|_| random.usize(..60)));
            let seconds = [0.0, 0.04, 0.1, 0.7, f64::INFINITY][round % 5];
            let selection = Selection::indices(asked.clone()).within(seconds);
            let taken = video.indices(&selection).unwrap();
            let pairs = || asked.iter().zip(&taken);
            assert_eq!(taken.len(), asked.len());
            assert!(pairs().all(|(&a, &b)| (time(a) - time(b)).abs() <= seconds + 1e-9));
            assert!(pairs().all(|(a, b)| pairs().all(|(c, d)| a.cmp(c) == b.cmp(d))), "{taken:?}");
            if round % 20 == 3 {
                let again = VideoDecoder::open(clips.path(name)).unwrap();
                assert_eq!(again.indices(&selection).unwrap(), taken);
            }
        }
    }
}

#[test]
fn far_from_a_key_frames_move_to_the_base_of_the_hierarchy() {
    let clips = Clips::default();
    if !clips.lacks_optional_encoder(HIERARCHY) {
        let video = open(&clips, "a.mp4", 65, HIERARCHY);
        assert_eq!(
            video.indices(Selection::indices([19, 35, 51]).within(0.2)).unwrap(),
            [16, 32, 48]
        );
    }
}

#[test]
fn a_clip_moves_as_a_whole_and_never_further_past_the_end() {
    let video = open(&Clips::default(), "a.mp4", 60, &format!("{H264} -bf 0"));
    let at = |start: usize| ClipSampler::regular(1).frames(3).starting_in(start..=start);
    assert_eq!(video.indices(at(15).stride(2).within(0.2)).unwrap(), [12, 14, 16]);
    assert_eq!(video.indices(at(21).stride_seconds(0.12).within(0.2)).unwrap(), [24, 27, 30]);
    assert_eq!(video.indices(at(45).stride(7).within(0.12)).unwrap(), [42, 49, 56]);
    let wrapped = at(58).past_end(PastEnd::Wrap);
    assert_eq!(video.indices(wrapped.clone().within(0.0)).unwrap(), [58, 59, 58]);
    assert_eq!(video.indices(wrapped.within(0.4)).unwrap(), [48, 49, 50]);
}

#[test]
fn clips_that_have_one_key_between_them_do_not_come_to_overlap() {
    let video = open(&Clips::default(), "a.mp4", 60, &format!("{H264} -bf 0 -g 99"));
    let apart = ClipSampler::regular(3).frames(2).stride(4).within(9.0);
    assert_eq!(video.indices(apart).unwrap(), [0, 4, 5, 9, 10, 14]);
    let overlapping = ClipSampler::regular(2).frames(2).stride(9).starting_in(30..=33).within(9.0);
    assert_eq!(video.indices(overlapping).unwrap(), [0, 9, 3, 12]);
}

#[test]
fn a_tolerance_below_zero_is_refused() {
    let video = open(&Clips::default(), "a.mp4", 3, H264);
    for seconds in [-0.1, f64::NAN] {
        let error = video.indices(Selection::uniform(2).within(seconds)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
    }
}

#[test]
fn a_rate_gives_way_to_a_least_and_a_greatest_number_of_frames() {
    let video = open(&Clips::default(), "a.mp4", 50, H264);
    let taken = |rate, frames| video.indices(Selection::resampled_between(rate, .., frames));
    assert_eq!(taken(2.0, 4..=4).unwrap(), [0, 12, 25, 37]);
    assert_eq!(taken(2.0, 5..=9).unwrap(), [0, 10, 20, 30, 40]);
    assert_eq!(taken(2.0, 1..=2).unwrap(), [0, 25]);
    assert_eq!(taken(1e15, 1..=2).unwrap(), [0, 25]);
    let late = Selection::resampled_between(1.0, 1.92..9.0, 4..);
    assert_eq!(video.indices(late).unwrap(), [48, 48, 49, 49]);
    assert!(video.indices(Selection::resampled_between(1.0, 1.0..1.0, 4..)).is_err());
    assert!(taken(2.0, std::ops::RangeInclusive::new(3, 2)).is_err());
}

#[test]
fn streams_and_requests_of_frames_far_apart_share_a_decoder() {
    let clips = Clips::default();
    let hevc = "-c:v libx265 -preset superfast -x265-params log-level=none:keyint=60:scenecut=0";
    for options in [hevc, HIERARCHY].into_iter().filter(|of| !clips.lacks_optional_encoder(of)) {
        let (video, queue) = (open(&clips, "a.mp4", 140, options), Queue::cpu());
        let played = Played::new(&clips, "a.mp4");
        for (step, size, ahead) in [(9, 1, 0), (11, 2, 2), (8, 5, 0), (29, 1, 0), (-9, 1, 0)] {
            let selection = Selection::slice(None, None, step);
            let stream = video.stream(&selection, &Played::format(), &queue).unwrap();
            let mut taken = Vec::<usize>::new();
            for batch in stream.batch_size(size).read_ahead(ahead).map(Result::unwrap) {
                played.expect_frames(&batch);
                taken.extend(&batch.indices);
                // The stream's decoder has dropped this nearby frame, so another decoder must
                // produce it.
                if step == 29 {
                    played.check(&video, &[batch.indices[0] + 13], &queue).unwrap();
                }
            }
            assert_eq!(taken, video.indices(&selection).unwrap());
        }
        played.check_any_request(&video, &queue);
    }
}
