//! The trials that choose among an operation's kernels. The operations' own cases run each variant.

use anyhow::Result;
use core_tensor::internal::{ConstantCache, Optimised};
use core_tensor::{Conv2d, DType, Tensor};
use fastrand::Rng;

use super::array::{Array, Tolerance};
use super::naive;
use crate::cases::expect_equal;
use crate::guarded::Fixture;
use crate::variants::expect_no_failed_variant;

cases!("variants":
    results_keep_their_bits_from_call_to_call,
    a_trial_leaves_no_mark_in_a_recording,
);

/// Variants sum in different orders, so a change of variant would show in the last bits.
fn results_keep_their_bits_from_call_to_call(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(1), &fixture.queue);
    let mut noise = |shape: &[usize], dtype| Array::noise(random, shape, dtype).upload(queue);
    let (short, long) = (noise(&[110, 110], DType::F32)?, noise(&[2, 9000], DType::F32)?);
    let (images, weights) =
        (noise(&[1, 16, 9, 9], DType::F16)?, noise(&[8, 16, 3, 3], DType::F16)?);
    let halves = weights.reshape(&[16, 72])?;
    let bits = || -> Result<Vec<u8>> {
        let results = [
            short.softmax(1)?,
            short.sum(1)?,
            short.matmul(&short)?,
            long.layer_norm(1, None, None, 1e-5)?,
            long.sum(1)?,
            halves.matmul(&halves.transpose(0, 1)?)?,
            images.conv2d(&weights, None, Conv2d::new())?,
        ];
        let each = results.iter().map(|result| fixture.download(result.buffer()));
        Ok(each.collect::<Result<Vec<_>>>()?.concat())
    };
    let first = bits()?;
    expect_equal(&bits()?, &first)?;
    fixture.device().release_memory()?;
    expect_equal(&bits()?, &first)?;
    expect_no_failed_variant(fixture.device())
}

/// A model's operations first meet their kernels while their commands are captured, and do not run.
/// No other case leaves the choice for a softmax of this class to a trial, so that happens here.
fn a_trial_leaves_no_mark_in_a_recording(fixture: &Fixture) -> Result<()> {
    let (queue, cache) = (&fixture.device().queue()?, ConstantCache::new(|| ()));
    let array = Array::small(&mut Rng::with_seed(2), &[20, 700], DType::BF16);
    let input = Tensor::zeros(&array.shape, array.dtype, queue)?;
    let buffers = std::slice::from_ref(input.buffer());
    let (optimised, output) = Optimised::trace(queue, buffers, &cache, || input.softmax(1))?;
    optimised.record()?.run([(&array.upload(queue)?, &input)])?;
    naive::softmax(&array, &[1]).expect(&output, Tolerance::relative(16.0))?;
    expect_no_failed_variant(fixture.device())
}
