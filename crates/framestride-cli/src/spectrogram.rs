//! A picture of sound: time across, and frequency upwards.

use anyhow::ensure;
use core_fft::{Callback, DType, Stft, Tensor, hann_window};

/// The samples of each transform, which has half as many frequencies and one.
const LENGTH: usize = 1024;
const MOST_COLUMNS: usize = 2048;

/// The power of each channel in decibels, as `[channels, frequencies, times, 1]`. A sine at full
/// scale has 0 dB.
pub(crate) fn decibels(samples: &Tensor) -> anyhow::Result<Tensor> {
    let count = samples.shape()[1];
    ensure!(count > LENGTH / 2, "a spectrogram needs more than {} samples", LENGTH / 2);
    // A Hann window sums to half its length, and a sine has half its amplitude on each side.
    let window = hann_window(LENGTH, DType::F32, samples.queue())?.mul(4.0 / LENGTH as f64)?;
    let stft = Stft::new(LENGTH).hop(LENGTH / 4).window(&window).store(Callback::log_power(0.0));
    let power = stft.forward(samples)?.flip(1)?;
    // A column shows the loudest of its moments, so that no click is lost between two.
    let [channels, rows, moments] = power.shape().try_into()?;
    let each = moments.div_ceil(MOST_COLUMNS);
    let whole = power.slice(2, ..moments / each * each, 1)?;
    Ok(whole.reshape(&[channels, rows, moments / each, each])?.max(3)?.unsqueeze(3)?)
}
