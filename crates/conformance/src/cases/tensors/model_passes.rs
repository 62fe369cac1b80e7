//! The passes that a model goes through. The reference is the same operations one at a time, which
//! the other cases compare with their formulas.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use core_tensor::internal::{ConstantCache, Optimised, require};
use core_tensor::{Axes, Conv2d, DType, DimOrder, Queue, Tensor};
use fastrand::Rng;

use crate::cases::{expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("model_passes":
    a_batch_norm_a_residual_and_an_activation_join_their_convolution,
    attention_is_found_with_its_mask_and_its_guard,
    what_only_resembles_attention_is_left_alone,
    weights_are_packed_once_for_all_shapes,
    a_constant_that_is_overwritten_is_not_folded,
    requirements_are_checked_for_constants_and_at_each_run,
    random_networks_give_the_values_of_their_steps,
);

type Outcome<T = Tensor> = core_tensor::Result<T>;

/// Read-only, like the weights of a model.
fn noise(seed: u64, shape: &[usize], queue: &Queue) -> Outcome {
    let mut random = Rng::with_seed(seed);
    let values = Vec::from_iter((0..shape.iter().product()).map(|_| random.f32() * 2.0 - 1.0));
    Tensor::from_slice(&values, shape, queue).inspect(|tensor| tensor.buffer().make_read_only())
}

/// Compares two runs of `body` as a model with its eager calls. Returns the operations that are left.
fn check(shape: &[usize], queue: &Queue, body: impl Fn(&Tensor) -> Outcome) -> Result<Vec<String>> {
    let (cache, input) = (ConstantCache::new(|| ()), Tensor::zeros(shape, DType::F32, queue)?);
    let trace =
        || Optimised::trace(queue, std::slice::from_ref(input.buffer()), &cache, || body(&input));
    let (optimised, output) = trace()?;
    let compiled = optimised.record()?;
    for seed in [100, 101] {
        let given = noise(seed, shape, queue)?;
        compiled.run([(&given, &input)])?;
        let (actual, expected) = (output.to_vec::<f32>()?, body(&given)?.to_vec::<f32>()?);
        let greatest = expected.iter().fold(0.0, |greatest, value| value.abs().max(greatest));
        ensure!(actual.len() == expected.len() && expected.iter().all(|value| value.is_finite()));
        for (at, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
            ensure!(
                (actual - expected).abs() <= 2e-5 * greatest,
                "element {at} is {actual}, expected {expected}"
            );
        }
    }
    let (optimised, _output) = trace()?;
    let name = |description: &str| description.split(' ').next().unwrap_or_default().to_owned();
    Ok(optimised.time()?.iter().map(|timing| name(&timing.description)).collect())
}

fn expect_names(actual: &[String], expected: &[&str]) -> Result<()> {
    ensure!(actual == expected, "the operations are {actual:?}, expected {expected:?}");
    Ok(())
}

fn a_batch_norm_a_residual_and_an_activation_join_their_convolution(
    fixture: &Fixture,
) -> Result<()> {
    let queue = &fixture.device().queue()?;
    let weights = noise(1, &[8, 8, 3, 3], queue)?;
    let [variance, shift] = [2, 3].map(|seed| noise(seed, &[8, 1, 1], queue));
    let (variance, shift, three) = (variance?, shift?, Tensor::full(&[], 3, DType::F32, queue)?);
    let activations: [(&str, &dyn Fn(Tensor) -> Outcome); 3] = [
        ("clamp", &|x| x.relu()?.minimum(2)),
        ("silu", &|x| x.sigmoid()?.mul(&x)),
        ("hardswish", &|x| x.mul(x.add(&three)?.maximum(0)?.minimum(6)?)?.div(6)),
    ];
    for (name, activation) in activations {
        // The activation sees the result through a permutation, as in a delegate's graph.
        let operations = check(&[2, 5, 6, 8], queue, |x| {
            let x = x.permute(&[0, 3, 1, 2])?;
            let y = x.conv2d(&weights, None, Conv2d::new().padding([1, 1]))?;
            let y = y.mul(variance.abs()?.add(0.5)?.rsqrt()?)?.add(&shift)?.add(&x)?;
            activation(y.permute(&[0, 2, 3, 1])?)
        })?;
        if queue.device().is_cpu() {
            expect_names(&operations, &[&format!("conv2d+add+{name}")])?;
        } else {
            ensure!(operations.len() == 2 && !operations[1].contains("mul"), "{operations:?}");
        }
    }
    Ok(())
}

/// How attention is written. The default is what PyTorch's exporter gives.
#[derive(Clone, Copy)]
struct Spelling {
    softmax_axis: isize,
    guard_axis: isize,
    masked_value: f32,
    guard_fill: f32,
}

const EXPORTED: Spelling =
    Spelling { softmax_axis: -1, guard_axis: -1, masked_value: f32::NEG_INFINITY, guard_fill: 0.0 };

/// `x` has the shape `[2, 5, 3, 4, 8]`: batch, positions, the three operands, heads and features.
fn attention(x: &Tensor, mask: &Tensor, spelling: Spelling) -> Outcome {
    let part = |index| x.select(2, index)?.transpose(1, 2);
    let query = part(0)?.mul(0.6)?.reshape(&[8, 5, 8])?;
    let key = part(1)?.transpose(2, 3)?.mul(0.6)?.reshape(&[8, 8, 5])?;
    let scores = query.matmul(&key)?.reshape(&[2, 4, 5, 5])?.add(mask)?;
    let is_open = scores.eq(spelling.masked_value)?.not()?;
    let is_empty = is_open.max(Axes::from(spelling.guard_axis).keep_dims())?.not()?;
    let weights =
        is_empty.where_cond(spelling.guard_fill, scores.softmax(spelling.softmax_axis)?)?;
    let heads = weights.reshape(&[8, 5, 5])?.matmul(&part(2)?.reshape(&[8, 5, 8])?)?;
    heads.reshape(&[2, 4, 5, 8])?.transpose(1, 2)?.reshape(&[2, 5, 32])
}

/// A causal mask for each of two sequences, in which the first row is all `first_row`.
fn mask(first_row: f32, queue: &Queue) -> Outcome {
    let value = |at: usize| match (at / 5 % 5, at % 5) {
        (0, _) => first_row,
        (row, column) if column > row => f32::NEG_INFINITY,
        _ => at as f32 / 50.0,
    };
    Tensor::from_slice(&Vec::from_iter((0..50).map(value)), &[2, 1, 5, 5], queue)
}

fn attention_is_found_with_its_mask_and_its_guard(fixture: &Fixture) -> Result<()> {
    let queue = &fixture.device().queue()?;
    // Transformers masks with the lowest float, and a row of those gives the mean of the values.
    for first_row in [f32::NEG_INFINITY, f32::MIN] {
        let mask = mask(first_row, queue)?;
        expect_names(
            &check(&[2, 5, 3, 4, 8], queue, |x| attention(x, &mask, EXPORTED))?,
            &["attention"],
        )?;
    }
    let plain = |x: &Tensor| x.matmul(&x.transpose(1, 2)?)?.div(3)?.softmax(-1)?.matmul(x);
    expect_names(&check(&[3, 7, 16], queue, plain)?, &["attention"])
}

fn what_only_resembles_attention_is_left_alone(fixture: &Fixture) -> Result<()> {
    let queue = &fixture.device().queue()?;
    let mask = mask(0.0, queue)?;
    for spelling in [
        Spelling { softmax_axis: -2, ..EXPORTED },
        Spelling { guard_axis: -2, ..EXPORTED },
        Spelling { masked_value: 0.0, ..EXPORTED },
        Spelling { guard_fill: 1.0, ..EXPORTED },
    ] {
        let operations = check(&[2, 5, 3, 4, 8], queue, |x| attention(x, &mask, spelling))?;
        ensure!(!operations.contains(&"attention".into()), "{operations:?}");
    }
    Ok(())
}

fn weights_are_packed_once_for_all_shapes(fixture: &Fixture) -> Result<()> {
    let (queue, made) = (&fixture.device().queue()?, Arc::new(AtomicUsize::new(0)));
    let counter = made.clone();
    let cache = ConstantCache::new(move || _ = counter.fetch_add(1, Ordering::Relaxed));
    let weights = noise(1, &[24, 16], queue)?;
    let compile = |rows: usize, factor: f32| {
        let input = Tensor::zeros(&[rows, 16], DType::F32, queue)?;
        let body = || input.matmul(&weights.mul(factor)?.transpose(0, 1)?);
        let (optimised, _output) =
            Optimised::trace(queue, std::slice::from_ref(input.buffer()), &cache, body)?;
        Outcome::Ok((optimised.record()?, made.swap(0, Ordering::Relaxed) > 0))
    };
    let compiled = [compile(40, 2.0)?, compile(50, 2.0)?, compile(50, 3.0)?];
    expect_equal(&compiled.each_ref().map(|(_, has_read)| *has_read), &[true, false, true])?;
    drop(compiled);
    expect_equal(&[compile(40, 2.0)?.1], &[true])
}

fn a_constant_that_is_overwritten_is_not_folded(fixture: &Fixture) -> Result<()> {
    let queue = &fixture.device().queue()?;
    let weights = noise(1, &[6, 6], queue)?;
    let body = |x: &Tensor| {
        let changing = weights.exp()?;
        let first = x.matmul(&changing)?;
        changing.neg_into(&changing)?;
        let joined = Tensor::concat(&[&changing, &first], 0)?;
        x.matmul(&joined.transpose(0, 1)?)
    };
    check(&[6, 6], queue, body).map(drop)
}

fn requirements_are_checked_for_constants_and_at_each_run(fixture: &Fixture) -> Result<()> {
    let (queue, cache) = (&fixture.device().queue()?, ConstantCache::new(|| ()));
    let [input, low, high] = [0, 1, 3].map(|value| Tensor::full(&[4], value, DType::F32, queue));
    let (input, low, high) = (input?, low?, high?);
    let compile = |checked: &Tensor| {
        let body = || require("test", &checked.lt(2)?, "it is too large".into());
        Optimised::trace(queue, std::slice::from_ref(input.buffer()), &cache, body)?.0.record()
    };
    expect_equal(&[compile(&low)?.command_count()], &[0])?;
    expect_error(compile(&high), "too large")?;
    let compiled = compile(&input)?;
    expect_error(compiled.run([(&high, &input)]), "too large")?;
    Ok(compiled.run([(&low, &input)])?)
}

/// Layers on `[2, 4, 4, 4]`, whose equal sizes let any axis be mistaken for the channels.
fn random_network(seed: u64, input: &Tensor, weights: &Tensor) -> Outcome {
    let (mut random, mut live) = (Rng::with_seed(seed), vec![input.clone()]);
    for _ in 0..14 {
        let (x, earlier) = (&live[live.len() - 1], &live[random.usize(..live.len())]);
        let own = weights.select(0, random.usize(..4))?;
        let along_an_axis = own
            .select(0, 0)?
            .select(1, 0)?
            .select(1, 0)?
            .reshape(&[4, 1, 1][..random.usize(1..4)])?;
        let next = match random.u8(..15) {
            0 | 1 => x.conv2d(&own, None, Conv2d::new().padding([1, 1]))?,
            2 | 3 => x.matmul(&own.select(2, 0)?.select(2, 1)?)?,
            4 => x.mul(&along_an_axis)?,
            5 => along_an_axis.add(x)?,
            6 => earlier.add(x)?,
            7 => x.clamp(-random.f32(), random.f32())?,
            8 => x.mul(earlier.sigmoid()?)?,
            9 => x.permute(&[0, 2, 3, 1])?,
            10 => x.flip(random.isize(0..4))?,
            11 => x.to_dim_order(&DimOrder::channels_last(4)?, None)?,
            12 => Tensor::concat(&[earlier, x], 1)?.slice(1, 3..7, 1)?,
            13 => x.mul(0.2)?.softmax(-1)?.matmul(earlier)?,
            _ => {
                let y = x.matmul(&own.select(2, 1)?.select(2, 0)?)?;
                y.add_into(earlier, &y).map(|()| y)?
            }
        };
        live.push(next);
    }
    live[live.len() - 1].add(&live[random.usize(..live.len())])
}

fn random_networks_give_the_values_of_their_steps(fixture: &Fixture) -> Result<()> {
    let queue = &fixture.device().queue()?;
    let weights = noise(1, &[4, 4, 4, 3, 3], queue)?.mul(0.4)?;
    // Each fused chain is a kernel that a GPU must compile.
    let count = if queue.device().is_cpu() { 400 } else { 8 };
    (0..count).try_for_each(|seed| {
        let outcome = check(&[2, 4, 4, 4], queue, |x| random_network(seed, x, &weights));
        outcome.map(drop).with_context(|| format!("seed {seed}"))
    })
}
