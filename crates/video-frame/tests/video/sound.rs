//! Any range of sound has the samples of one decode by the `ffmpeg` program.

use std::f64::consts::TAU;
use std::fs;

use test_support::{Clips, passes_in_forked_child};
use video_frame::{AudioDecoder, AudioOptions, Error, ErrorKind, Queue};

/// Two seconds of stereo, no two stretches of it alike.
const CHIRPS: &str = "-f lavfi -i aevalsrc=sin(900*t*t)/2|sin(3000*t)*t/4:s=48000:d=2";

/// For each channel.
fn played(clips: &Clips, name: &str) -> [Vec<f32>; 2] {
    let samples: Vec<f32> =
        bytemuck::pod_collect_to_vec(&clips.ffmpeg(&format!("-i {name} -f f32le -")));
    [0, 1].map(|channel| samples.iter().copied().skip(channel).step_by(2).collect())
}

fn samples(audio: &AudioDecoder, start: usize, end: usize) -> video_frame::Result<Vec<f32>> {
    let rate = f64::from(audio.metadata().sample_rate);
    let samples = audio.samples(start as f64 / rate..end as f64 / rate, &Queue::cpu())?;
    assert_eq!(samples.pts_seconds, start as f64 / rate);
    Ok(samples.data.to_vec()?)
}

#[test]
fn any_range_is_exact_to_the_sample() {
    let (clips, mut random) = (Clips::default(), fastrand::Rng::with_seed(4));
    for name in ["a.wav", "a.flac", "a.m4a", "a.mp3", "a.opus", "a.ogg", "a.ac3", "a.ts", "a.webm"]
    {
        clips.ffmpeg(&format!("{CHIRPS} {name}"));
        let (audio, played) = (AudioDecoder::open(clips.path(name)).unwrap(), played(&clips, name));
        let len = played[0].len();
        assert!(samples(&audio, 0, 2 * len).unwrap() == played.concat(), "{name}");
        for _ in 0..8 {
            let start = random.usize(..len);
            let end = random.usize(start..len.min(start + 9000));
            let expected = played.each_ref().map(|channel| &channel[start..end]).concat();
            assert!(samples(&audio, start, end).unwrap() == expected, "{name}: {start}..{end}");
        }
    }
}

#[test]
fn resampling_keeps_the_phase_and_mixing_takes_the_mean() {
    let clips = Clips::default();
    clips.ffmpeg("-f lavfi -i aevalsrc=sin(2*PI*440*t)|0:s=44100:d=1 -c:a pcm_f32le tone.wav");
    let audio = AudioOptions::new().sample_rate(16_000).channels(1).open(clips.path("tone.wav"));
    let audio = audio.unwrap();
    let whole = samples(&audio, 0, 99_000).unwrap();
    assert_eq!(whole.len(), 16_000);
    for (at, &sample) in whole.iter().enumerate().take(15_900).skip(100) {
        let expected = (TAU * 440.0 * at as f64 / 16_000.0).sin() / 2.0;
        // The filter's ripple is below -80 dB. A shift of one sample would be 0.09.
        assert!((f64::from(sample) - expected).abs() < 1e-4, "{at}: {sample} for {expected}");
    }
    assert!(passes_in_forked_child(|| assert_eq!(
        samples(&audio, 777, 999).unwrap(),
        whole[777..999]
    )));
}

#[test]
fn damage_is_an_error_and_later_sound_keeps_its_time() {
    let clips = Clips::default();
    for name in ["a.m4a", "a.flac", "a.mka"] {
        clips.ffmpeg(&format!(
            "{CHIRPS} -c:a {} {name}",
            if name == "a.m4a" { "alac" } else { "flac" }
        ));
        let (played, packets) = (played(&clips, name), clips.packets(name));
        let (mut bytes, victim) =
            (fs::read(clips.path(name)).unwrap(), &packets[packets.len() / 2]);
        // The first four bytes are the container's, in Matroska.
        bytes[victim.start + if name == "a.mka" { 4 } else { 0 }..][..12].fill(0xff);
        fs::write(clips.path(name), bytes).unwrap();
        let audio = AudioDecoder::open(clips.path(name)).unwrap();
        let error = samples(&audio, 0, 96_000).unwrap_err();
        assert!(matches!(error, Error::Sound { seconds: 0.8..1.2, .. }), "{name}: {error}");
        let expected = played.each_ref().map(|channel| &channel[90_000..]).concat();
        assert!(samples(&audio, 90_000, 96_000).unwrap() == expected, "{name}");
    }
}

#[test]
fn a_gap_in_the_timestamps_is_silence() {
    let clips = Clips::default();
    let gap = "-af asetnsamples=4800,aselect=not(between(n\\,5\\,7))";
    clips.ffmpeg(&format!("{CHIRPS} -c:a pcm_f32le whole.mka {gap} -c:a pcm_f32le gap.mka"));
    let mut expected = played(&clips, "whole.mka");
    expected.iter_mut().for_each(|channel| channel[5 * 4800..8 * 4800].fill(0.0));
    let audio = AudioDecoder::open(clips.path("gap.mka")).unwrap();
    assert!(samples(&audio, 0, 99_000).unwrap() == expected.concat());
}

#[test]
fn a_request_that_cannot_be_met_has_an_error_of_its_kind() {
    let clips = Clips::default();
    clips.ffmpeg(&format!("{CHIRPS} a.wav"));
    let audio = AudioDecoder::open(clips.path("a.wav")).unwrap();
    let range = |start: f64, end| audio.samples(start..end, &Queue::cpu()).unwrap_err().kind();
    assert_eq!([range(2.0, 3.0), range(-1.0, 1.0)], [ErrorKind::OutOfRange; 2]);
    assert_eq!([range(1.0, 0.5), range(f64::NAN, 1.0)], [ErrorKind::InvalidArgument; 2]);
    let new = AudioOptions::new;
    for options in [new().channels(0), new().channels(999), new().sample_rate(0), new().stream(1)] {
        let error = options.open(clips.path("a.wav")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
    }
    let silent = AudioDecoder::open(clips.encode("clip.mp4", 2, "")).unwrap_err();
    assert!(silent.to_string().ends_with("it has no audio stream"), "{silent}");
}
