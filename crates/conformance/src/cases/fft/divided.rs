//! Transforms of tensors that are divided among devices.

use anyhow::{Context, Result, bail, ensure};
use core_fft::{Callback, DividedOptions, DividedTensor, Division, Norm, Transform};
use core_tensor::{DType, Queue, Tensor};

use super::operands::{download, random_points, upload};
use super::reference::{expect_close, index_of, tolerance};
use super::trial::{Definition, Kind, Trial};
use crate::cases::{Skip, expect_error};
use crate::guarded::Fixture;

cases!("fft":
    divided_into_slabs_and_pencils,
    divided_along_the_only_axis,
    divided_at_random,
    bad_divided_transforms_are_refused,
);

/// Queues that take turns between this device and the others, so that one may appear twice.
fn mixed_queues(fixture: &Fixture, count: usize) -> Result<Vec<Queue>> {
    let others = &fixture.other_devices;
    let queue = |part: usize| match others.is_empty() || part.is_multiple_of(2) {
        true => fixture.another_queue(),
        false => Ok(others[others.len() - 1 - part / 2 % others.len()].queue()?),
    };
    (0..count).map(queue).collect()
}

/// Compares with the direct sum, within the error bound of a single device.
fn check(
    trial: &Trial,
    division: &Division,
    options: &DividedOptions,
    queues: impl Fn(usize) -> Result<Vec<Queue>>,
) -> Result<()> {
    let (shapes, cpu) = ([0, 1].map(|side| trial.shape_of(side)), Queue::cpu());
    let mut random = fastrand::Rng::with_seed(8);
    let values = random_points(&mut random, shapes[0].iter().product(), trial.is_real(0));
    let queues = queues(division.ranges(&shapes[0])?.len())?;
    let whole = upload(&values, &shapes[0], trial.dtype(0), &cpu)?;
    let input = DividedTensor::scatter(&whole, division, &queues)?;
    let plan = trial.transform().plan_divided(&input, options)?;
    let compare = || {
        let output = plan.execute(&input)?;
        ensure!(output.shape() == shapes[1] && output.division() == plan.output_division());
        ensure!(output.parts().iter().map(Tensor::device).eq(queues.iter().map(Queue::device)));
        let actual = download(&output.gather(&cpu)?)?;
        ensure!(download(&input.gather(&cpu)?)? == values, "the input was changed");
        let definition = Definition::new(trial, &values);
        let checked = (0..actual.len()).step_by((actual.len() * trial.points()) >> 21 | 1);
        let pairs = checked.map(|at| [actual[at], definition.at(&index_of(at, &shapes[1]))]);
        expect_close(pairs, tolerance(output.dtype(), trial.points()), definition.typical)
    };
    compare().with_context(|| format!("{trial:?}\n{plan}"))
}

fn divided_into_slabs_and_pencils(fixture: &Fixture) -> Result<()> {
    let (slabs, new) = (Division::along(0, &[1, 1]), DividedOptions::new);
    let pencils = slabs.clone().and_along(1, &[1, 1]);
    for (kind, shape, axes, division, options) in [
        (Kind::Complex, &[8, 12][..], &[0, 1][..], &slabs, new().chunks(2)),
        (Kind::FromReal, &[4, 4, 6], &[0, 1, 2], &pencils, new().transposed()),
        (Kind::ToReal, &[3, 5, 7], &[1, 2], &Division::along(-2, &[2, 3, 0]), new()),
    ] {
        let trial = Trial::new(kind, DType::F32, shape, axes);
        check(&trial, division, &options, |count| mixed_queues(fixture, count))?;
    }
    Ok(())
}

fn divided_along_the_only_axis(fixture: &Fixture) -> Result<()> {
    // Each factor of the length is even or odd, which changes how a half spectrum is mirrored.
    let lengths = if fixture.device().is_cpu() { &[48, 56, 72, 99, 97, 30_000][..] } else { &[48] };
    for &length in lengths {
        for kind in [Kind::Complex, Kind::FromReal, Kind::ToReal] {
            let trial = Trial::new(kind, DType::F32, &[length], &[0]);
            let (division, options) = (Division::along(0, &[1, 1]), DividedOptions::new());
            // Each new length compiles kernels on a GPU, so only the first involves one.
            check(&trial, &division, &options, |count| match length {
                48 => mixed_queues(fixture, count),
                _ => Ok(vec![fixture.queue.clone(); count]),
            })?;
        }
    }
    Ok(())
}

fn random_division(random: &mut fastrand::Rng, rank: usize, counts: [usize; 2]) -> Division {
    let [first, second] = counts.map(|count| {
        let mut shares = Vec::from_iter((0..count).map(|_| random.usize(..4)));
        shares[random.usize(..count)] += 1;
        (random.isize(-(rank as isize)..rank as isize), shares)
    });
    let slabs = Division::along(first.0, &first.1);
    if counts[1] == 1 { slabs } else { slabs.and_along(second.0, &second.1) }
}

fn divided_at_random(fixture: &Fixture) -> Result<()> {
    if !fixture.device().is_cpu() {
        bail!(Skip("each trial would compile many kernels"));
    }
    let mut random = fastrand::Rng::with_seed(19);
    (0..600).try_for_each(|_| {
        let rank = [1, 1, 2, 2, 3, 3, 4, 5][random.usize(..8)];
        let longest = [200, 24, 9, 5, 4][rank - 1];
        let mut shape = Vec::from_iter((0..rank).map(|_| random.usize(1..=longest)));
        let mut axes = Vec::from_iter(0..rank);
        random.shuffle(&mut axes);
        let batch = axes.split_off(random.usize(1..=rank.min(3)));
        if random.u8(..3) == 0 {
            batch.iter().for_each(|&axis| shape[axis] = random.usize(..3));
        }
        let kind = [Kind::Complex, Kind::FromReal, Kind::ToReal][random.usize(..3)];
        let trial = Trial {
            is_inverse: random.bool(),
            norm: [Norm::Ortho, Norm::Backward, Norm::Forward, Norm::None][random.usize(..4)],
            surplus: [0, 0, 0, -1, -3, 2][random.usize(..6)],
            ..Trial::new(
                kind,
                [DType::F32, DType::F64, DType::F16][random.usize(..3)],
                &shape,
                &axes,
            )
        };
        let counts = [random.usize(1..5), random.usize(1..3)];
        let options = DividedOptions::new().chunks(random.usize(1..4));
        let options = match random.u8(..3) {
            0 => options,
            1 => options.transposed(),
            _ => options.output(random_division(&mut random, rank, [counts[1], counts[0]])),
        };
        let division = random_division(&mut random, rank, counts);
        check(&trial, &division, &options, |count| Ok(vec![fixture.queue.clone(); count]))
    })
}

fn bad_divided_transforms_are_refused(fixture: &Fixture) -> Result<()> {
    let whole = Tensor::zeros(&[8, 12], DType::ComplexF32, &Queue::cpu())?;
    let (halves, queues) = (Division::along(0, &[1, 1]), vec![fixture.queue.clone(); 2]);
    for (division, words) in [
        (Division::along(2, &[1, 1]), "axis 2 is out of range for rank 2"),
        (Division::along(0, &[0, 0]), "add up to 0"),
        (Division::along(0, &[usize::MAX, 1]), "are too large"),
        (Division::along(0, &[1, 1, 1]), "has 3 parts, and there are 2 queues"),
        (halves.clone().and_along(1, &[1]).and_along(1, &[1]), "one or two axes"),
    ] {
        expect_error(DividedTensor::scatter(&whole, &division, &queues), words)?;
    }
    let input = DividedTensor::scatter(&whole, &halves, &queues)?;
    let first = &input.parts()[0];
    for (second, words) in [
        (first.slice(0, ..3, 1)?, "part 1 needs shape [4, 12], and has [3, 12]"),
        (first.real()?, "part 1 is f32, and part 0 is cf32"),
        (first.flip(0)?, "must be contiguous"),
    ] {
        let parts = vec![first.clone(), second];
        expect_error(DividedTensor::from_parts(&[8, 12], &halves, parts), words)?;
    }

    let (fft, new) = (Transform::fft(&[1]), DividedOptions::new);
    for (transform, options, words) in [
        (fft.clone().store(Callback::power()), new(), "cannot have callbacks"),
        (Transform::rfft(&[0]), new(), "the input must be real"),
        (Transform::fft(&[]), new(), "the list of axes is empty"),
        (fft.clone(), new().chunks(0), "0 chunks"),
        (fft.clone(), new().output(Division::along(1, &[1])), "has 2 parts, and the output 1"),
    ] {
        expect_error(transform.plan_divided(&input, &options), words)?;
    }
    let plan = fft.plan_divided(&input, &new())?;
    let uneven = DividedTensor::scatter(&whole, &Division::along(0, &[1, 3]), &queues)?;
    expect_error(plan.execute(&uneven), "this one is cf32 [8, 12] divided along axis 0 as [1, 3]")?;
    for other in &fixture.other_devices {
        let moved = DividedTensor::scatter(&whole, &halves, &[queues[0].clone(), other.queue()?])?;
        expect_error(plan.execute(&moved), &format!("got {other}"))?;
    }
    Ok(())
}
