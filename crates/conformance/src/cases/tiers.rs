//! The parts of the dialect beyond scalars: subgroup operations, atomics, pairs of `f16`, and wide
//! loads.

use anyhow::{Context, Result, ensure};
use core_tensor::{DType, Tensor};
use core_types::{KernelSource, Launch, ParameterType};
use fastrand::Rng;
use half::f16;

use super::{Skip, expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("tiers":
    subgroup_operations,
    atomics,
    pairs_of_halves,
    wide_loads_and_stores,
    unmet_needs_are_refused,
);

/// A multiple of every subgroup size that Vulkan allows.
const GROUP: usize = 128;
const THREADS: usize = 3 * GROUP;

/// A kernel with the parameters `values` and `results`.
fn source(name: &str, text: &str) -> KernelSource {
    (KernelSource::dialect(name, text).group_size([GROUP as u32, 1, 1]))
        .parameter("values", ParameterType::Input)
        .parameter("results", ParameterType::Output)
}

/// Runs [`THREADS`] threads, and returns `count` words of results, which start as zeros.
///
/// # Safety
/// The kernel stays within `values` and those words, and has no race.
unsafe fn run(
    fixture: &Fixture,
    source: &KernelSource,
    values: &[i32],
    count: usize,
) -> Result<Vec<i32>> {
    ensure!(!fixture.device().is_cpu(), Skip("the CPU does not run the dialect"));
    let (queue, kernel) = (&fixture.queue, fixture.device().compile(source)?);
    let values = Tensor::from_slice(values, &[values.len()], queue)?;
    let results = Tensor::zeros(&[count], DType::I32, queue)?;
    let arguments = [values.buffer().into(), results.buffer().into()];
    // SAFETY: the caller's promise.
    unsafe { queue.launch(&kernel, &Launch::new(&[THREADS]), &arguments) }?;
    Ok(results.to_vec()?)
}

fn noise(seed: u64, count: usize, range: std::ops::Range<i32>) -> Vec<i32> {
    let mut random = Rng::with_seed(seed);
    (0..count).map(|_| random.i32(range.clone())).collect()
}

fn subgroup_operations(fixture: &Fixture) -> Result<()> {
    const TEXT: &str = "KERNEL {
        idx thread = GROUP_X * GROUP_SIZE_X + SUBGROUP * SUBGROUP_SIZE + SUBGROUP_LANE;
        Value value = Value(load_i32(args.values, thread));
        store_i32(args.results, 6 * thread, i32(subgroup_sum(value)));
        store_i32(args.results, 6 * thread + 1, i32(subgroup_min(value)));
        store_i32(args.results, 6 * thread + 2, i32(subgroup_max(value)));
        store_i32(args.results, 6 * thread + 3,
            i32(subgroup_shuffle(value, (3 * SUBGROUP_LANE + 1) % SUBGROUP_SIZE)));
        store_i32(args.results, 6 * thread + 4, i32(subgroup_shuffle_xor(value, SUBGROUP_SIZE - 1)));
        // Subgroups need not keep in step with each other.
        if (SUBGROUP % 2 == 1) store_i32(args.results, 6 * thread + 5, i32(subgroup_sum(value + Value(1))));
    }";
    let limits = fixture.device().limits();
    ensure!(limits.has_subgroup_operations, Skip("the device has no subgroup operations"));
    let size = limits.subgroup_threads as usize;
    for (dtype, least) in [("i32", -1000), ("u32", 0), ("f32", -1000)] {
        let values = noise(1, THREADS, least..1000);
        let expected = (0..THREADS).flat_map(|thread| {
            let (lanes, lane) = (&values[thread / size * size..][..size], thread % size);
            let sum: i32 = lanes.iter().sum();
            let [min, max] =
                [i32::min, i32::max].map(|by| lanes.iter().copied().fold(lanes[0], by));
            let if_odd = if thread % GROUP / size % 2 == 1 { sum + size as i32 } else { 0 };
            [sum, min, max, lanes[(3 * lane + 1) % size], lanes[size - 1 - lane], if_odd]
        });
        let source = source("subgroups", TEXT).uses_subgroups(true).define("Value", dtype);
        // SAFETY: each thread has one value, and six results of its own.
        let results = unsafe { run(fixture, &source, &values, 6 * THREADS) }?;
        expect_equal(&results, &Vec::from_iter(expected)).context(dtype)?;
    }
    Ok(())
}

fn atomics(fixture: &Fixture) -> Result<()> {
    const TEXT: &str = "KERNEL {
        i32 value = load_i32(args.values, GLOBAL_X), name = i32(GLOBAL_X) + 1;
        idx own = 8 + 4 * GLOBAL_X;
        atomic_add_i32(args.results, 0, value);
        atomic_min_i32(args.results, 1, value);
        atomic_max_i32(args.results, 2, value);
        atomic_add_f32(args.results, 3, f32(value));
        store_i32(args.results, own, atomic_add_i32(args.results, 4, 1));
        store_i32(args.results, own + 1, i32(atomic_add_f32(args.results, 5, 1.0f)));
        store_i32(args.results, own + 2, atomic_exchange_i32(args.results, 6, name));
        store_i32(args.results, own + 3, atomic_compare_exchange_i32(args.results, 7, 0, name));
    }";
    let values = noise(2, THREADS, -1000..1000);
    // SAFETY: the first eight words are only used atomically, and each thread has four of its own.
    let results = unsafe { run(fixture, &source("atomics", TEXT), &values, 8 + 4 * THREADS) }?;
    let (totals, own) = results.split_at(8);
    let (sum, count) = (values.iter().sum(), THREADS as i32);
    let [min, max] = [i32::min, i32::max].map(|by| values.iter().copied().fold(0, by));
    let bits = |number: i32| (number as f32).to_bits() as i32;
    expect_equal(&totals[..6], &[sum, min, max, bits(sum), count, bits(count)])?;

    // The threads take turns in some order, so each old value is returned to exactly one of them.
    let returned = |column: usize| own.iter().copied().skip(column).step_by(4);
    for (column, last) in [(0, count), (1, count), (2, totals[6])] {
        let mut all = Vec::from_iter(returned(column).chain([last]));
        all.sort_unstable();
        expect_equal(&all, &Vec::from_iter(0..=count))
            .with_context(|| format!("column {column}"))?;
    }
    let winner = totals[7];
    ensure!(winner > 0, "no thread's comparison succeeded");
    let seen = (1..=count).map(|name| if name == winner { 0 } else { winner });
    expect_equal(&Vec::from_iter(returned(3)), &Vec::from_iter(seen))
}

/// The operands are small integers, so every result is exact in `f16`.
fn pairs_of_halves(fixture: &Fixture) -> Result<()> {
    const TEXT: &str = "KERNEL {
        F16Pair a = f16_pair_from_bits(u32(load_i32(args.values, 2 * GLOBAL_X)));
        F16Pair b = f16_pair_from_bits(u32(load_i32(args.values, 2 * GLOBAL_X + 1)));
        F16Pair c = f16_pair(f16_high(a) + 1.0f, f16_low(b));
        store_i32(args.results, 3 * GLOBAL_X, i32(f16_pair_bits(f16_add(a, b))));
        store_i32(args.results, 3 * GLOBAL_X + 1, i32(f16_pair_bits(f16_multiply(a, b))));
        store_i32(args.results, 3 * GLOBAL_X + 2, i32(f16_pair_bits(f16_multiply_add(a, b, c))));
    }";
    ensure!(fixture.device().limits().computes_f16, Skip("the device does not compute with f16"));
    let numbers = noise(3, 4 * THREADS, -40..40);
    let pair = |halves: &[i32]| {
        bytemuck::cast([0, 1].map(|half| f16::from_f32(halves[half] as f32).to_bits()))
    };
    let values: Vec<i32> = numbers.chunks(2).map(pair).collect();
    // SAFETY: each thread has two values, and three results of its own.
    let results =
        unsafe { run(fixture, &source("pairs", TEXT).uses_f16(true), &values, 3 * THREADS) }?;
    let results = bytemuck::cast_slice(&results).iter().map(|&bits| f16::from_bits(bits).to_f32());
    let expected = numbers.as_chunks().0.iter().flat_map(|&[a_low, a_high, b_low, b_high]| {
        let (low, high) = (a_low * b_low, a_high * b_high);
        [a_low + b_low, a_high + b_high, low, high, low + a_high + 1, high + b_low]
    });
    expect_equal(&Vec::from_iter(results), &Vec::from_iter(expected.map(|number| number as f32)))
}

fn wide_loads_and_stores(fixture: &Fixture) -> Result<()> {
    const TEXT: &str = "KERNEL {
        FourWords four = load_four_words(args.values, GLOBAL_X), reversed;
        reversed.x = four.w; reversed.y = four.z; reversed.z = four.y; reversed.w = four.x;
        store_four_words(args.results, 2 * GLOBAL_X, reversed);
        TwoWords two = load_two_words(args.values, 2 * GLOBAL_X + 1);
        two.y += 1u;
        store_two_words(args.results, 4 * GLOBAL_X + 3, two);
    }";
    let values = noise(4, 4 * THREADS, i32::MIN..i32::MAX);
    // SAFETY: each thread has four values and eight results of its own, and buffers are aligned.
    let results = unsafe { run(fixture, &source("wide", TEXT), &values, 8 * THREADS) }?;
    let expected =
        values.as_chunks().0.iter().flat_map(|&[x, y, z, w]| [w, z, y, x, 0, 0, z, w + 1]);
    expect_equal(&results, &Vec::from_iter(expected))
}

fn unmet_needs_are_refused(fixture: &Fixture) -> Result<()> {
    let (device, empty) = (fixture.device(), KernelSource::dialect("empty", "KERNEL {}"));
    let limits = device.limits();
    if !limits.computes_f16 {
        expect_error(device.compile(&empty.clone().uses_f16(true)), "arithmetic in f16")?;
    }
    let (unfixed, threads) = (empty.uses_subgroups(true), limits.subgroup_threads);
    let words = match limits.has_subgroup_operations {
        true => format!("where n is a multiple of {threads}"),
        false => "subgroup operations".into(),
    };
    expect_error(device.compile(&unfixed), &words)?;
    expect_error(device.compile(&unfixed.clone().group_size([threads, 2, 1])), &words)?;
    if threads > 1 {
        expect_error(device.compile(&unfixed.group_size([threads + 1, 1, 1])), &words)?;
    }
    Ok(())
}
