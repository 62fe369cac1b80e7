//! Recorded graphs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use core_tensor::{Complex, Conv2d, DType, DimOrder, Graph, Packing, Pool2d, Queue, Tensor};
use core_types::QueueOptions;
use fastrand::Rng;

use super::array::{Array, Tolerance};
use super::naive::{self, Window};
use super::value::Value;
use crate::cases::{expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("graphs":
    a_residual_network,
    ffts_and_constants,
    random_programs_replay_what_they_ran,
    intermediates_share_memory_and_replays_allocate_nothing,
    operations_allocate_only_their_outputs,
    runs_in_flight_keep_their_own_inputs,
    tensors_that_outlive_the_recording_stay_live,
    misuse,
);

/// A convolution with its bias.
struct Layer {
    window: Window,
    arrays: [Array; 2],
    tensors: [Tensor; 2],
}

fn noise(random: &mut Rng, shape: &[usize], scale: f64) -> Array {
    let noise = Array::from_fn(shape, DType::F32, |_| Value::Float((random.f64() - 0.5) * scale));
    Array { dtype: DType::F64, ..noise }
}

fn upload_f32(array: &Array, queue: &Queue) -> Result<Tensor> {
    Array { dtype: DType::F32, ..array.clone() }.upload(queue)
}

impl Layer {
    fn new(random: &mut Rng, [from, to, size, stride]: [usize; 4], queue: &Queue) -> Result<Self> {
        let scale = (12.0 / (from * size * size) as f64).sqrt();
        let arrays = [noise(random, &[to, from, size, size], scale), noise(random, &[to], 1.0)];
        let tensors = [upload_f32(&arrays[0], queue)?, upload_f32(&arrays[1], queue)?];
        let window = Window {
            size: [size; 2],
            stride: [stride; 2],
            padding: [size / 2; 2],
            dilation: [1; 2],
        };
        Ok(Self { window, arrays, tensors })
    }

    fn run(&self, images: &Tensor) -> core_tensor::Result<Tensor> {
        let options = Conv2d::new().stride(self.window.stride).padding(self.window.padding);
        images.conv2d(&self.tensors[0], Some(&self.tensors[1]), options)
    }

    fn naive(&self, images: &Array) -> Result<Array> {
        self.window.convolve(images, &self.arrays[0], Some(&self.arrays[1])).context("no output")
    }
}

/// The layers of ResNet, against a reference that is `f64` throughout.
fn a_residual_network(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(1), &fixture.device().queue()?);
    let layers = [[3, 8, 7, 2], [8, 16, 3, 2], [16, 16, 3, 1], [8, 16, 1, 2]];
    let layers = layers.map(|sizes| Layer::new(random, sizes, queue));
    let [stem, first, second, shortcut] = layers;
    let (stem, first, second, shortcut) = (stem?, first?, second?, shortcut?);
    let (classes, shape) = (noise(random, &[16, 10], 1.0), [2, 3, 37, 41]);
    let classifier = upload_f32(&classes, queue)?;

    let example = Tensor::zeros(&shape, DType::F32, queue)?;
    let example = example.to_dim_order(&DimOrder::channels_last(4)?, None)?;
    let mut graph = Graph::record(&[example], |inputs| {
        let pool = Pool2d::new([3, 3]).stride([2, 2]).padding([1, 1]);
        let pooled = stem.run(&inputs[0])?.relu()?.max_pool2d(pool)?;
        let block =
            second.run(&first.run(&pooled)?.relu()?)?.add(shortcut.run(&pooled)?)?.relu()?;
        let logits = block.mean([2, 3])?.matmul(&classifier)?;
        Ok(vec![logits.softmax(1)?, logits])
    })?;

    let relu_of_sum = |terms: &[&Array]| {
        let sum = |index: &[usize]| terms.iter().map(|term| term.at(index).float()).sum::<f64>();
        Array::from_fn(&terms[0].shape, DType::F64, |index| Value::Float(sum(index).max(0.0)))
    };
    for _ in 0..2 {
        let images = noise(random, &shape, 4.0);
        let pool = Window { size: [3; 2], stride: [2; 2], padding: [1; 2], dilation: [1; 2] };
        let pooled = pool.max_pool(&relu_of_sum(&[&stem.naive(&images)?])).context("no output")?;
        let branch = second.naive(&relu_of_sum(&[&first.naive(&pooled)?]))?;
        let block = relu_of_sum(&[&branch, &shortcut.naive(&pooled)?]);
        let means = naive::reduce(&block, &[2, 3], DType::F64, |all| {
            Value::Float(all.iter().map(|x| x.float()).sum::<f64>() / all.len() as f64)
        });
        let logits = naive::matmul(&[], &Array { shape: vec![2, 16], ..means }, &classes);
        let outputs = graph.run(&[upload_f32(&images, queue)?])?;
        for (expected, output) in [naive::softmax(&logits, &[1]), logits].into_iter().zip(outputs) {
            let tolerance = Tolerance { relative: 16.0, absolute: 16.0 };
            Array { dtype: DType::F32, ..expected }.expect(output, tolerance)?;
        }
    }
    Ok(())
}

/// A circular convolution with a delayed impulse is a rotation.
fn ffts_and_constants(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(2), &fixture.device().queue()?);
    for length in [64, 77, 1009] {
        let example = Tensor::zeros(&[3, length], DType::ComplexF32, queue)?;
        let mut graph = Graph::record(&[example], |inputs| {
            let mut impulse = vec![Complex::<f32>::ZERO; length];
            impulse[5] = Complex::ONE;
            let filter = core_fft::fft(&Tensor::from_slice(&impulse, &[length], queue)?, -1)?;
            Ok(vec![core_fft::ifft(&core_fft::fft(&inputs[0], -1)?.mul(filter)?, -1)?])
        })?;
        for _ in 0..2 {
            let signal = Array::small(random, &[3, length], DType::ComplexF32);
            let rotated = Array::from_fn(&signal.shape, signal.dtype, |index| {
                signal.at(&[index[0], index[1] + length - 5])
            });
            let outputs = graph.run(&[signal.scatter(random, queue)?])?;
            rotated.expect(&outputs[0], Tolerance { relative: 32.0, absolute: 32.0 })?;
        }
    }
    Ok(())
}

/// Steps that read any earlier result, so that lifetimes overlap in every way.
fn program(seed: u64, inputs: &[Tensor]) -> core_tensor::Result<Vec<Tensor>> {
    let (mut random, mut live) = (Rng::with_seed(seed), inputs.to_vec());
    let has_textures = inputs[0].device().limits().texture_extent.is_some();
    for _ in 0..16 {
        let [a, b] = [(); 2].map(|()| &live[random.usize(..live.len())]);
        let next = match random.u8(..7) {
            0 => a.sub(b.transpose(0, 1)?)?,
            1 => a.xor(b.max(0)?)?,
            2 => Tensor::concat(&[a.slice(0, 7.., 1)?, b.slice(0, ..7, 1)?], 0)?,
            3 => {
                let total = Tensor::zeros(a.shape(), a.dtype(), a.queue())?;
                total.add_into(a, &total)?;
                total.mul_into(3, &total)?;
                total
            }
            4 if has_textures => a.to_texture(Packing::Height)?.add(1)?.to_tensor()?,
            4 | 5 => a.flip(1)?.contiguous()?,
            _ => a.transpose(0, 1)?,
        };
        live.push(next);
    }
    Ok(live.split_off(live.len() - 3))
}

fn random_programs_replay_what_they_ran(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(3), &fixture.device().queue()?);
    let mut input = || Array::any(random, &[40, 40], DType::I32).upload(queue);
    for seed in 0..8 {
        let mut graph = Graph::record(&[input()?, input()?], |inputs| program(seed, inputs))?;
        for _ in 0..2 {
            let inputs = [input()?, input()?];
            for (replayed, ran) in graph.run(&inputs)?.iter().zip(program(seed, &inputs)?) {
                expect_equal(&replayed.to_vec::<i32>()?, &ran.to_vec()?)
                    .with_context(|| format!("program {seed}"))?;
            }
        }
    }
    Ok(())
}

/// A queue, and the bytes that it has been asked for.
fn counting_queue(fixture: &Fixture) -> Result<(Queue, Arc<AtomicUsize>)> {
    let (plain, allocated) = (fixture.device().queue()?, Arc::<AtomicUsize>::default());
    let counter = allocated.clone();
    let allocate = move |bytes, kind| {
        counter.fetch_add(bytes, Ordering::Relaxed);
        plain.allocate_in(kind, bytes)
    };
    // SAFETY: each buffer is new, and has no other use.
    let queue = unsafe { Queue::with_allocator(fixture.device(), QueueOptions::new(), allocate) }?;
    Ok((queue, allocated))
}

fn intermediates_share_memory_and_replays_allocate_nothing(fixture: &Fixture) -> Result<()> {
    let (queue, allocated) = counting_queue(fixture)?;
    let input = Tensor::full(&[1 << 16], 2, DType::I32, &queue)?;
    let mut graph = Graph::record(&[&input], |inputs| {
        // The reductions keep the steps from being fused.
        let step = |x: Tensor, _| x.sub(x.min(..)?)?.add(x.max(..)?)?.add(1);
        Ok(vec![(0..20).try_fold(inputs[0].clone(), step)?.sum(..)?])
    })?;
    let (scratch, each) = (graph.scratch_bytes(), input.buffer().len());
    ensure!((each..3 * each).contains(&scratch), "20 steps of {each} bytes take {scratch}");
    input.fill(5)?;
    allocated.store(0, Ordering::Relaxed);
    graph.run(&[&input])?;
    expect_equal(&[allocated.load(Ordering::Relaxed)], &[0])?;
    expect_equal(&graph.outputs()[0].to_vec()?, &[25_i64 << 16])
}

fn operations_allocate_only_their_outputs(fixture: &Fixture) -> Result<()> {
    let (queue, allocated) = counting_queue(fixture)?;
    let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::F32, &queue);
    let (x, row, weights) =
        (zeros(&[2, 8, 20, 20])?.flip(2)?, zeros(&[20])?, zeros(&[8, 8, 3, 3])?);
    let operations: [&dyn Fn() -> core_tensor::Result<Tensor>; 8] = [
        &|| x.add(&row),
        &|| x.clamp(0, &row),
        &|| x.to_dim_order(&DimOrder::channels_last(4)?, DType::F16),
        &|| x.sum(1),
        &|| Tensor::stack(&[&x, &x], 2),
        &|| x.matmul(&x),
        &|| x.conv2d(&weights, None, Conv2d::new()),
        &|| x.max_pool2d(Pool2d::new([2, 2])),
    ];
    for (at, operation) in operations.into_iter().enumerate() {
        allocated.store(0, Ordering::Relaxed);
        let (output, taken) = (operation()?.buffer().len(), allocated.load(Ordering::Relaxed));
        ensure!(taken == output, "operation {at} took {taken} bytes for an output of {output}");
    }
    Ok(())
}

fn runs_in_flight_keep_their_own_inputs(fixture: &Fixture) -> Result<()> {
    let (queue, other) = (fixture.device().queue()?, fixture.device().queue()?);
    let input = Tensor::zeros(&[1 << 18], DType::I32, &other)?;
    let mut graph = Graph::record(&[input.to(&queue)?], |x| Ok(vec![x[0].mul(2)?.max(..)?]))?;
    let results = Tensor::zeros(&[12], DType::I32, &other)?;
    for run in 0..12 {
        input.fill(run as i32)?;
        graph.run(&[&input])?[0].copy_into(&results.select(0, run)?)?;
    }
    drop(graph);
    expect_equal(&results.to_vec()?, &(0..24).step_by(2).collect::<Vec<i32>>())
}

fn tensors_that_outlive_the_recording_stay_live(fixture: &Fixture) -> Result<()> {
    let (input, mut kept) = (Tensor::full(&[4], 1, DType::I32, &fixture.device().queue()?)?, None);
    let mut graph = Graph::record(&[&input], |inputs| {
        let doubled = inputs[0].mul(2)?;
        kept = Some(doubled.slice(0, 1..3, 1)?);
        Ok(vec![doubled.add(1)?.mul(10)?.add(3)?])
    })?;
    input.fill(7)?;
    expect_equal(&graph.run(&[&input])?[0].to_vec()?, &[153; 4])?;
    expect_equal(&kept.context("nothing was kept")?.to_vec()?, &[14; 2])
}

fn misuse(fixture: &Fixture) -> Result<()> {
    let x = Tensor::full(&[4], 3, DType::F32, &fixture.device().queue()?)?;
    let reads_the_input = Graph::record(&[&x], |inputs| {
        Ok(vec![inputs[0].mul(inputs[0].sum(..)?.to_vec::<f32>()?[0])?])
    });
    expect_error(reads_the_input, "record")?;
    let mut graph = Graph::record(&[&x], |inputs| Ok(vec![inputs[0].neg()?]))?;
    expect_error(graph.run(&[&x, &x]), "recorded with 1 inputs, and got 2")?;
    expect_error(graph.run(&[x.slice(0, 1.., 1)?]), "expected shape [4], got [3]")?;
    expect_error(graph.run(&[x.cast(DType::F16)?]), "expected dtype f32, got f16")?;

    // An output may be the next input, and so may the graph's own.
    let output = graph.outputs()[0].clone();
    expect_equal(&graph.run(&[output])?[0].to_vec()?, &[3.0_f32; 4])?;
    let own = graph.inputs()[0].clone();
    own.fill(8)?;
    expect_equal(&graph.run(&[own])?[0].to_vec()?, &[-8.0_f32; 4])
}
