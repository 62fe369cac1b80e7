//! Sound, compared with what the `ffmpeg` program decodes from start to end.

mod damage;
mod files;
mod ranges;
mod timing;

use std::fs;

use test_support::Clips;
use video_frame::{AudioDecoder, Queue, Source};

const RATE: usize = 48_000;

/// The `ffmpeg` input options for stereo sound at `RATE`, in which no two stretches are alike.
fn chirps(seconds: f64) -> String {
    format!(
        "-f lavfi -i aevalsrc=sin(900*t*t)/2|sin(3000*t)*t/16+random(0)/99:s={RATE}:d={seconds}"
    )
}

/// The samples of each channel, as the `ffmpeg` program decodes them.
fn played(clips: &Clips, name: &str) -> [Vec<f32>; 2] {
    let samples: Vec<f32> =
        bytemuck::pod_collect_to_vec(&clips.ffmpeg(&format!("-i {name} -f f32le -")));
    [0, 1].map(|channel| samples.iter().copied().skip(channel).step_by(2).collect())
}

/// The samples from `start` to `end`, one channel after the other.
fn samples(audio: &AudioDecoder, start: usize, end: usize) -> video_frame::Result<Vec<f32>> {
    let rate = f64::from(audio.metadata().sample_rate);
    let samples = audio.samples(start as f64 / rate..end as f64 / rate, &Queue::cpu())?;
    assert_eq!(samples.pts_seconds, start as f64 / rate);
    Ok(samples.data.to_vec()?)
}

/// Each channel of all the sound in these bytes.
fn whole(bytes: &[u8]) -> video_frame::Result<Vec<Vec<f32>>> {
    let data = open(bytes)?.samples(.., &Queue::cpu())?.data;
    Ok(data.to_vec()?.chunks(data.shape()[1]).map(<[f32]>::to_vec).collect())
}

fn open(bytes: &[u8]) -> video_frame::Result<AudioDecoder> {
    AudioDecoder::open(Source::bytes(bytes.to_vec()))
}

/// Runs `ffmpeg` with these arguments, and returns the contents of the file that the last argument
/// names.
fn encode(clips: &Clips, words: &str) -> Vec<u8> {
    clips.ffmpeg(words);
    fs::read(clips.path(words.rsplit(' ').next().unwrap())).unwrap()
}

/// The power of the difference, as a share of the power of `expected`.
fn error_share(got: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(got.len(), expected.len());
    let error: f32 = got.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
    error / expected.iter().map(|sample| sample * sample).sum::<f32>().max(f32::MIN_POSITIVE)
}

/// A bound on `error_share` for a codec that dithers: 40 dB below the sound. Shifting the chirps by
/// a single sample gives more than that.
const DITHER: f32 = 1e-4;
