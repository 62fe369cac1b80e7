//! Which frames an index, a time or a sampler selects.

use test_support::Clips;
use video_frame::{ClipSampler, ErrorKind, PastEnd, Queue, Selection, VideoDecoder};

use crate::H264;
use crate::reference::Played;

/// 30 frames, at 25 frames per second.
fn video(clips: &Clips) -> VideoDecoder {
    VideoDecoder::open(clips.encode("clip.mp4", 30, H264)).unwrap()
}

#[test]
fn each_selection_names_its_frames() {
    let video = video(&Clips::default());
    let cases: [(Selection, &[usize]); _] = [
        ((4..7).into(), &[4, 5, 6]),
        (Selection::slice(Some(-3), None, 1), &[27, 28, 29]),
        (Selection::slice(None, Some(900), 12), &[0, 12, 24]),
        (Selection::slice(Some(900), Some(-900), -13), &[29, 16, 3]),
        (Selection::slice(Some(5), Some(2), 1), &[]),
        (Selection::slice(None, None, isize::MIN), &[29]),
        // NumPy rounds 14.5 to even.
        (Selection::uniform(3), &[0, 14, 29]),
        (Selection::uniform(1), &[0]),
        (Selection::uniform(0), &[]),
        (Selection::key_frames(), &[0, 12, 24]),
        (Selection::times([1.199, 0.0, 0.079, 0.08]), &[29, 0, 1, 2]),
        (Selection::during(0.1..0.2), &[2, 3, 4]),
        (Selection::during(0.1..=0.2), &[2, 3, 4, 5]),
        (Selection::during(1.1..99.0), &[27, 28, 29]),
        (Selection::during(0.5..0.5), &[]),
        (Selection::resampled(2.5, ..), &[0, 10, 20]),
        (Selection::resampled(50.0, 0.2..0.3), &[5, 5, 6, 6, 7]),
    ];
    for (selection, expected) in cases {
        assert_eq!(video.indices(&selection).unwrap(), expected, "{selection:?}");
    }
}

#[test]
fn each_sampler_names_its_clips() {
    let video = video(&Clips::default());
    let late = ClipSampler::regular(1).frames(5).stride(2).starting_in(25..26);
    let cases: [(ClipSampler, &[usize]); _] = [
        (ClipSampler::regular(3).frames(2).stride(3), &[0, 3, 13, 16, 26, 29]),
        (ClipSampler::every(0.5).frames(2).stride_seconds(0.1), &[0, 2, 12, 15, 25, 27]),
        (ClipSampler::every(0.2).starting_during(0.4..0.8), &[10, 15]),
        (ClipSampler::regular(2).frames(3).stride(20), &[0, 20, 20, 0, 20, 20]),
        (late.clone(), &[25, 27, 29, 29, 29]),
        (late.clone().past_end(PastEnd::Wrap), &[25, 27, 29, 25, 27]),
    ];
    for (sampler, expected) in cases {
        assert_eq!(video.indices(sampler.clone()).unwrap(), expected, "{sampler:?}");
    }
    let refused = video.indices(late.past_end(PastEnd::Fail)).unwrap_err();
    assert!(refused.to_string().contains("frame 31 is out of range"), "{refused}");
}

#[test]
fn random_clips_follow_their_seed_and_start_wherever_they_fit() {
    let video = video(&Clips::default());
    let strides: [fn(ClipSampler) -> ClipSampler; 2] =
        [|sampler| sampler.stride(5), |sampler| sampler.stride_seconds(0.2)];
    for stride in strides {
        let draw = |seed| video.indices(stride(ClipSampler::random(300, seed).frames(3))).unwrap();
        assert!(draw(1) == draw(1) && draw(1) != draw(2));
        assert!(draw(1).chunks(3).all(|clip| clip == [clip[0], clip[0] + 5, clip[0] + 10]));
        let starts = std::collections::BTreeSet::from_iter(draw(1).into_iter().step_by(3));
        assert!(starts.into_iter().eq(0..20));
    }
}

#[test]
fn a_selection_that_cannot_be_met_has_an_error_of_its_kind() {
    use ErrorKind::{InvalidArgument, LimitExceeded, OutOfRange};
    let video = video(&Clips::default());
    for (selection, kind) in [
        ((28..usize::MAX).into(), OutOfRange),
        (Selection::times([1.2]), OutOfRange),
        (Selection::times([-0.01]), OutOfRange),
        (Selection::times([f64::NAN]), OutOfRange),
        (Selection::during(2.0..), OutOfRange),
        (Selection::during(0.5..0.1), InvalidArgument),
        (Selection::during(f64::NAN..), InvalidArgument),
        (Selection::slice(None, None, 0), InvalidArgument),
        (Selection::uniform(usize::MAX), LimitExceeded),
        (Selection::resampled(0.0, ..), InvalidArgument),
        (Selection::resampled(1e300, ..), LimitExceeded),
        (ClipSampler::regular(1).frames(0).into(), InvalidArgument),
        (ClipSampler::regular(2).frames(usize::MAX).into(), LimitExceeded),
        (ClipSampler::every(1e-300).into(), LimitExceeded),
        (ClipSampler::random(1, 0).starting_in(30..40).into(), OutOfRange),
    ] {
        let error = video.indices(&selection).unwrap_err();
        assert_eq!(error.kind(), kind, "{selection:?}: {error}");
    }
}

#[test]
fn the_time_at_which_a_frame_starts_gives_that_frame() {
    let clips = Clips::default();
    for (ratio, rate) in [("30000/1001", 30_000.0 / 1001.0), ("24", 24.0), ("60", 60.0)] {
        // Matroska and FLV round their timestamps to milliseconds.
        for extension in ["mp4", "mkv", "flv", "ts", "avi", "h264"] {
            let options = format!("-vf settb=1/({ratio}),setpts=N -r {ratio} {H264}");
            let clip = clips.encode(&format!("clip.{extension}"), 40, &options);
            let video = VideoDecoder::open(clip).unwrap();
            for index in 0..40 {
                let (even, own) = (index as f64 / rate, video.time_of(index).unwrap().start);
                let found = video.indices(Selection::times([even, own])).unwrap();
                assert_eq!(found, [index; 2], "{extension} at {ratio}");
                assert!((own - even).abs() <= 1e-3, "{extension} at {ratio}: {own}");
            }
        }
    }
}

#[test]
fn frames_carry_their_times_from_the_first() {
    let clips = Clips::default();
    let timing = "-vf setpts=N*N/25/TB -fps_mode vfr -output_ts_offset 7";
    let video =
        VideoDecoder::open(clips.encode("clip.mkv", 9, &format!("{timing} {H264}"))).unwrap();
    let sampler = ClipSampler::regular(2).frames(2).starting_in(1..6);
    let frames = video.frames(sampler, &Played::format(), &Queue::cpu()).unwrap();
    Played::new(&clips, "clip.mkv").expect_frames(&frames);
    assert_eq!(frames.data.shape(), [2, 2, 3, 64, 96]);
    let ticks = |seconds: &[f64]| Vec::from_iter(seconds.iter().map(|at| (at * 1e6).round() / 4e4));
    assert_eq!(ticks(&frames.pts_seconds), [1.0, 4.0, 25.0, 36.0]);
    assert_eq!(ticks(&frames.duration_seconds), [3.0, 5.0, 11.0, 13.0]);
    assert_eq!(video.metadata().start_seconds, 7.0);
}

#[test]
fn times_that_were_stored_as_f32_give_the_frame_meant() {
    let clips = Clips::default();
    // The second rate is seven frames in ten minutes, so that a short clip reaches times at which
    // `f32` is coarse.
    for (ratio, rate) in [("30000/1001", 30_000.0 / 1001.0), ("7/600", 7.0 / 600.0)] {
        let options = format!("-vf settb=1/({ratio}),setpts=N,scale=16:16 -r {ratio} {H264} -bf 0");
        let video = VideoDecoder::open(clips.encode("clip.mp4", 1200, &options)).unwrap();
        let time = |index: usize| f64::from((index as f64 / rate) as f32);
        for index in 0..1199 {
            assert_eq!(video.index_at(time(index)).unwrap(), index);
            let during = time(index)..time(index + 1);
            assert_eq!(video.indices(Selection::during(during.clone())).unwrap(), [index]);
            assert_eq!(video.indices(Selection::resampled(rate, during)).unwrap(), [index]);
        }
    }
}

#[test]
fn a_last_frame_that_is_held_has_its_full_duration() {
    let clips = Clips::default();
    let held = "-bsf:v setts=duration=if(eq(N\\,9)\\,11*DURATION\\,DURATION)";
    clips.encode("clip.gif", 10, "-final_delay 44");
    clips.encode("plain.mp4", 10, &format!("{H264} -bf 0"));
    clips.ffmpeg(&format!("-i plain.mp4 -c copy {held} clip.mp4"));
    for name in ["clip.gif", "clip.mp4"] {
        let video = VideoDecoder::open(clips.path(name)).unwrap();
        let (seconds, rate) = (video.metadata().duration_seconds, video.metadata().frame_rate);
        assert!(
            (seconds - 0.8).abs() < 1e-9 && (rate - 12.5).abs() < 1e-9,
            "{name}: {seconds}, {rate}"
        );
        assert_eq!(video.indices(Selection::times([0.35, 0.36, 0.79])).unwrap(), [8, 9, 9]);
    }
}
