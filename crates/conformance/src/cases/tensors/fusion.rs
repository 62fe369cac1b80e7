//! Element-wise operations that a graph fuses. The reference is the same operations one at a time,
//! which the other cases compare with their formulas.

use anyhow::{Context, Result, ensure};
use core_tensor::{DType, Graph, Operand, Queue, Tensor};
use fastrand::Rng;

use super::array::{Array, computable};
use super::formulas::FORMULAS;
use crate::cases::expect_equal;
use crate::guarded::Fixture;

cases!("fusion":
    a_chain_is_one_command,
    random_chains_give_the_bits_of_their_steps,
    no_step_is_contracted_with_the_next,
    widened_integers_keep_their_sign,
    many_tensors_and_numbers,
    state_changes_once_for_each_run,
    operands_beyond_the_caches,
);

type Body<'a> = &'a dyn Fn(&[Tensor]) -> core_tensor::Result<Vec<Tensor>>;

/// The bits of each element, or `None` for a NaN.
fn bits(tensor: &Tensor) -> Result<Vec<Option<u64>>> {
    let tensor = tensor.to(&Queue::cpu())?;
    if tensor.dtype().is_complex() {
        return Ok([bits(&tensor.real()?)?, bits(&tensor.imag()?)?].concat());
    }
    Ok(if tensor.dtype().is_float() {
        let values = tensor.cast(DType::F64)?.to_vec::<f64>()?;
        values.into_iter().map(|x| (!x.is_nan()).then_some(x.to_bits())).collect()
    } else {
        tensor.cast(DType::I64)?.to_vec::<i64>()?.into_iter().map(|x| Some(x as u64)).collect()
    })
}

/// Records `body` on one set of inputs, and checks a run on another. Returns the graph's commands.
fn check_replay(mut inputs: impl FnMut() -> Result<Vec<Tensor>>, body: Body<'_>) -> Result<usize> {
    let mut graph = Graph::record(&inputs()?, body)?;
    let inputs = inputs()?;
    for (replayed, eager) in graph.run(&inputs)?.iter().zip(body(&inputs)?) {
        expect_equal(&bits(replayed)?, &bits(&eager)?)?;
    }
    Ok(graph.command_count())
}

/// Makes tensors of any values, with these shapes.
fn any<'a>(
    shapes: &'a [&[usize]],
    dtype: DType,
    queue: &'a Queue,
) -> impl FnMut() -> Result<Vec<Tensor>> {
    let mut random = Rng::with_seed(1);
    move || shapes.iter().map(|shape| Array::any(&mut random, shape, dtype).upload(queue)).collect()
}

fn a_chain_is_one_command(fixture: &Fixture) -> Result<()> {
    let queue = &fixture.device().queue()?;
    let normalise: Body<'_> = &|inputs| {
        let [frames, mean] = [0, 1].map(|at| inputs[at].cast(DType::F32));
        let centred =
            frames?.div(255)?.permute(&[0, 2, 1])?.sub(mean?.flip(0)?.expand(&[2, 3, 1500])?)?;
        Ok(vec![centred.mul(centred.sigmoid()?)?.clamp(-1, 1)?.cast(DType::F16)?])
    };
    // The mean is smaller than the frames, so it is converted once, by a command of its own.
    expect_equal(
        &[check_replay(any(&[&[2, 1500, 3], &[3, 1]], DType::U8, queue), normalise)?],
        &[2],
    )?;

    let eight: Body<'_> = &|inputs| {
        let x = inputs[0].mul(0.5)?.add(&inputs[1])?.relu()?.sub(3)?;
        Ok(vec![x.reshape(&[50_000])?.abs()?.sqrt()?.neg()?.tanh()?])
    };
    expect_equal(&[check_replay(any(&[&[200, 250], &[250]], DType::F32, queue), eight)?], &[1])?;
    let no_tensor: Body<'_> =
        &|x| Ok(vec![Tensor::full(x[0].shape(), 200, DType::U8, queue)?.lt(201)?]);
    expect_equal(&[check_replay(any(&[&[700]], DType::U8, queue), no_tensor)?], &[1])
}

/// Steps of any function and dtype on the latest few results, some through views and some in place.
fn random_chain(
    seed: u64,
    dtypes: &[DType],
    inputs: &[Tensor],
) -> core_tensor::Result<Vec<Tensor>> {
    let mut random = Rng::with_seed(seed);
    let mut live = vec![inputs[0].cast(inputs[0].dtype())?];
    while live.len() < 9 {
        let latest = &live[live.len() - 1];
        let (dtype, formula) = (latest.dtype(), &FORMULAS[random.usize(..FORMULAS.len())]);
        let next = match random.u8(..12) {
            0 => latest.transpose(0, 1)?,
            1 => latest.flip(1)?,
            2 | 3 => match dtypes[random.usize(..dtypes.len())] {
                to if dtype.is_complex() && !to.is_complex() => continue,
                to => latest.cast(to)?,
            },
            _ if !formula.takes(dtype) => continue,
            choice => {
                let mut others = Vec::<Operand<'_>>::new();
                for _ in 1..formula.operands {
                    let earlier = &live[live.len().saturating_sub(random.usize(1..4))];
                    others.push(match random.u8(..4) {
                        0 if !others.is_empty() || formula.name != "where_cond" => 1.into(),
                        1 if earlier.dtype() == dtype && choice != 4 => earlier.into(),
                        _ => inputs[random.usize(1..3)].cast(dtype)?.into(),
                    });
                }
                let is_choice = formula.operand_dtype(0, DType::F32) == DType::Bool;
                let first = if is_choice { latest.ne(0)? } else { latest.clone() };
                let result = (formula.on_tensors)(&first, others, None)?;
                if choice == 4 && result.dtype() == dtype {
                    result.copy_into(latest)?;
                    latest.clone()
                } else {
                    result
                }
            }
        };
        live.push(next);
    }
    let also = live[random.usize(..live.len())].clone();
    Ok(live.pop().into_iter().chain(random.bool().then_some(also)).collect())
}

fn random_chains_give_the_bits_of_their_steps(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(2), &fixture.device().queue()?);
    let dtypes = computable(fixture.device(), DType::ALL);
    // Each chain is new kernels for a GPU to compile.
    let chains = if fixture.device().is_cpu() { 1000 } else { 28 };
    let mut commands = 0;
    for (seed, &dtype) in (0..chains).zip(dtypes.iter().cycle()) {
        let inputs = || {
            let operands =
                [(&[50, 50][..], dtype), (&[50, 50], dtype.real()), (&[50, 1], dtype.real())];
            operands
                .iter()
                .map(|&(shape, dtype)| Array::any(random, shape, dtype).upload(queue))
                .collect()
        };
        commands += check_replay(inputs, &|inputs| random_chain(seed, &dtypes, inputs))
            .with_context(|| format!("chain {seed}, from {dtype}"))?;
    }
    // Unfused, a chain has about ten.
    ensure!(commands < 5 * chains as usize, "{chains} chains took {commands} commands");
    Ok(())
}

/// A fused multiply-add would leave the rounding error of the product, and reassociation would
/// cancel the constants.
fn no_step_is_contracted_with_the_next(fixture: &Fixture) -> Result<()> {
    let queue = &fixture.device().queue()?;
    for dtype in computable(fixture.device(), &[DType::F32, DType::F64]) {
        let thirds = Vec::from_iter((1..200).map(|n| f64::from(n) / 3.0));
        let x =
            Tensor::from_slice(&thirds, &[thirds.len()], &Queue::cpu())?.cast(dtype)?.to(queue)?;
        let inputs =
            || Ok(vec![x.clone(), x.mul(&x)?, Tensor::full(x.shape(), 1e16, dtype, queue)?]);
        let body: Body<'_> = &|inputs| {
            let [x, square, large] = [0, 1, 2].map(|at| &inputs[at]);
            Ok(vec![x.mul(x)?.sub(square)?, x.add(large)?.sub(large)?])
        };
        expect_equal(&[check_replay(inputs, body)?], &[2])?;
    }
    Ok(())
}

/// These functions compare with a literal, which Mesa 22 gets wrong straight after a widening.
fn widened_integers_keep_their_sign(fixture: &Fixture) -> Result<()> {
    let values = Tensor::from_slice(&[-5, 0, 5], &[3], &fixture.device().queue()?)?;
    for dtype in [DType::I32, DType::I8, DType::U8, DType::Bool] {
        let body: Body<'_> = &|inputs| {
            let wide = inputs[0].cast(DType::I64)?;
            let terms = wide.abs()?.mul(100)?.add(wide.relu()?.mul(10)?)?.add(wide.sign()?)?;
            Ok(vec![terms.add(wide.div(&wide)?)?.add(wide.cast(DType::Bool)?.cast(DType::I64)?)?])
        };
        let commands = check_replay(|| Ok(vec![values.cast(dtype)?]), body).context(dtype)?;
        expect_equal(&[commands], &[1])?;
    }
    Ok(())
}

fn many_tensors_and_numbers(fixture: &Fixture) -> Result<()> {
    let shapes = [&[3, 1100][..], &[1100], &[3, 1], &[]].repeat(3);
    let body: Body<'_> = &|inputs| {
        let sum = inputs[1..].iter().try_fold(inputs[0].neg()?, |sum, term| sum.sub(term)?.mul(3));
        Ok(vec![(0..40).try_fold(sum?, |x, at| x.clamp(at - 30_000, 30_000 - at)?.add(at))?])
    };
    let commands = check_replay(any(&shapes, DType::I16, &fixture.device().queue()?), body)?;
    ensure!(commands <= 5, "103 steps took {commands} commands");
    Ok(())
}

fn state_changes_once_for_each_run(fixture: &Fixture) -> Result<()> {
    let filled = |value: i32| {
        Ok::<_, anyhow::Error>(Tensor::full(&[5], value, DType::I32, &fixture.device().queue()?)?)
    };
    let state = filled(1)?;
    let mut graph = Graph::record(&[filled(2)?], |inputs| {
        let before = state.neg()?;
        state.mul_into(10, &state)?;
        state.add_into(&inputs[0], &state)?;
        Ok(vec![before.mul(2)?])
    })?;
    expect_equal(&state.to_vec()?, &[12; 5])?;
    expect_equal(&graph.run(&[filled(3)?])?[0].to_vec()?, &[-24; 5])?;
    expect_equal(&state.to_vec()?, &[123; 5])
}

/// The CPU then prefetches, and writes past the caches. The result starts within a cache line.
fn operands_beyond_the_caches(fixture: &Fixture) -> Result<()> {
    let (queue, shape @ [rows, columns]) = (&fixture.device().queue()?, [5701, 1499]);
    let value = |at: usize| (at % 1009) as f32;
    let x = Tensor::from_slice(&Vec::from_iter((0..rows * columns).map(value)), &shape, queue)?;
    let column = Tensor::from_slice(&Vec::from_iter((0..rows).map(value)), &[rows, 1], queue)?;
    let result = Tensor::empty(&[rows + 1, columns], DType::F32, queue)?.slice(0, 1.., 1)?;
    let difference = |at: usize| value(at / columns) - value(at);

    column.sub_into(&x, &result)?;
    expect_equal(&result.to_vec()?, &Vec::from_iter((0..rows * columns).map(difference)))?;
    let mut graph = Graph::record(&[&x], |x| Ok(vec![column.sub(&x[0])?.relu()?.mul(2)?]))?;
    graph.outputs()[0].fill(-1)?;
    let expected = (0..rows * columns).map(|at| difference(at).max(0.0) * 2.0);
    expect_equal(&graph.replay()?[0].to_vec()?, &Vec::from_iter(expected))
}
