//! A picture of sound: time across, and frequency upwards.

use core_fft::{Callback, DType, Queue, Stft, Tensor, hann_window};
use video_frame::{SampleStream, Stage};

use crate::progress::Bar;

/// The samples of each transform.
const LENGTH: usize = 1024;
/// The samples from one transform to the next.
const HOP: usize = LENGTH / 4;
const FREQUENCIES: usize = LENGTH / 2 + 1;
const MAX_COLUMNS: usize = 2048;
const BATCH_SAMPLES: usize = 1 << 16;
/// The sound is mirrored at its ends by half a transform, so it must be longer than that.
pub(crate) const MIN_SAMPLES: usize = LENGTH / 2 + 1;

/// The power of one channel in decibels, as `[1, frequencies, times, 1]` on the host. A sine at full
/// scale has 0 dB. Only a batch of the sound is in memory at a time.
pub(crate) fn decibels(batches: SampleStream, queue: &Queue) -> anyhow::Result<Tensor> {
    // A Hann window sums to half its length, and a sine has half its amplitude on each side.
    let window = hann_window(LENGTH, DType::F32, queue)?.mul(4.0 / LENGTH as f64)?;
    let stft = Stft::new(LENGTH).hop(HOP).centred(false).window(&window);
    let stft = stft.store(Callback::log_power(0.0));
    let (count, bar) = (batches.shape()[1], Bar::new(Stage::Decoding));
    let stft_frames = count / HOP + 1;
    let each = stft_frames.div_ceil(MAX_COLUMNS);
    let mut columns = vec![[f32::NEG_INFINITY; FREQUENCIES]; stft_frames / each];

    let (mut pending, mut done, mut stft_frame) = (Vec::new(), 0, 0);
    for batch in batches.batch_size(BATCH_SAMPLES) {
        let samples: Vec<f32> = batch?.data.to_vec()?;
        if done == 0 {
            pending.extend(samples[1..MIN_SAMPLES].iter().rev());
        }
        pending.extend_from_slice(&samples);
        done += samples.len();
        if done == count {
            let mirrored = Vec::from_iter(pending.iter().rev().skip(1).take(LENGTH / 2).copied());
            pending.extend(mirrored);
        }
        let signal = Tensor::from_slice(&pending, &[pending.len()], queue)?;
        let spectra: Vec<f32> = stft.forward(&signal)?.permute(&[1, 0])?.to_vec()?;
        for spectrum in spectra.chunks(FREQUENCIES) {
            // A column shows the maximum over its STFT frames, so that a short click is never lost.
            let column = (stft_frame / each).min(columns.len() - 1);
            for (loudest, &power) in columns[column].iter_mut().zip(spectrum) {
                *loudest = loudest.max(power);
            }
            stft_frame += 1;
        }
        pending.drain(..spectra.len() / FREQUENCIES * HOP);
        bar.show(done as u64, Some(count as u64));
    }
    let shape = [1, columns.len(), FREQUENCIES, 1];
    let picture = Tensor::from_slice(columns.as_flattened(), &shape, &Queue::cpu())?;
    Ok(picture.permute(&[0, 2, 1, 3])?.flip(1)?)
}
