//! Lengths, layouts, plans and their errors.

use std::thread;

use anyhow::{Result, bail, ensure};
use core_fft::{Complex, Execution, Transform};
use core_tensor::{DType, Layout, Tensor};

use super::operands::{download, random_points, upload};
use super::reference::Point;
use super::trial::{Kind, Trial};
use crate::cases::{Skip, expect_equal, expect_error};
use crate::guarded::{Fixture, POISON};

cases!("fft":
    random_lengths_layouts_and_options,
    long_and_prime_lengths,
    large_prime_factors,
    awkward_strides,
    nothing_to_transform,
    parts_of_one_complex_tensor_as_planar,
    one_plan_on_several_threads,
    work_buffers,
    positions_beyond_31_bits,
    bad_transforms_are_refused,
);

fn random_lengths_layouts_and_options(fixture: &Fixture) -> Result<()> {
    // On a GPU each trial compiles kernels of its own.
    let trials = if fixture.device().is_cpu() { 500 } else { 30 };
    let mut random = fastrand::Rng::with_seed(9);
    (0..trials).try_for_each(|_| {
        let most = 1 << random.u32(1..13);
        let length = random.usize(1..=most);
        let length = if random.bool() { core_fft::next_fast_len(length) } else { length };
        Trial::random(&mut random, length)?.check(fixture)
    })
}

fn long_and_prime_lengths(fixture: &Fixture) -> Result<()> {
    let (plain, in_place) = (Trial::new, |trial| Trial { is_in_place: true, ..trial });
    [
        plain(Kind::Complex, DType::F32, &[17, 1009], &[1]),
        plain(Kind::Complex, DType::F32, &[17, 1019], &[1]),
        plain(Kind::Complex, DType::F32, &[1 << 16], &[0]),
        in_place(plain(Kind::Complex, DType::F64, &[2, 3 * 4096], &[1])),
        plain(Kind::Complex, DType::F32, &[10_007], &[0]),
        in_place(plain(Kind::FromReal, DType::F32, &[2, 140_000], &[1])),
        plain(Kind::ToReal, DType::F32, &[3, 40_000], &[0, 1]),
        Trial { multiplies: [true; 2], ..plain(Kind::ToReal, DType::F32, &[19_683], &[0]) },
    ]
    .iter()
    .try_for_each(|trial| trial.check(fixture))
}

/// On a GPU these take the butterflies of primes above 13 and Rader's method, which is one pass
/// among several where the prime is only a factor.
fn large_prime_factors(fixture: &Fixture) -> Result<()> {
    let (plain, in_place) = (Trial::new, |trial| Trial { is_in_place: true, ..trial });
    let multiplied = |trial| Trial { multiplies: [true; 2], ..trial };
    [
        plain(Kind::Complex, DType::F32, &[3, 23 * 31], &[1]),
        plain(Kind::Complex, DType::F64, &[17 * 19, 29], &[0, 1]),
        multiplied(plain(Kind::FromReal, DType::F32, &[41, 2 * 59], &[0, 1])),
        plain(Kind::FromReal, DType::F32, &[70, 37], &[1]),
        multiplied(plain(Kind::ToReal, DType::F32, &[5, 127], &[1])),
        in_place(plain(Kind::ToReal, DType::F32, &[5, 2 * 257], &[1])),
        plain(Kind::ToReal, DType::F32, &[2, 2 * 37 * 127], &[1]),
        plain(Kind::ToReal, DType::F32, &[41 * 127], &[0]),
    ]
    .iter()
    .try_for_each(|trial| trial.check(fixture))
}

fn awkward_strides(fixture: &Fixture) -> Result<()> {
    for (scalar, shape, strides, axes) in [
        (DType::F64, &[2, 4096][..], &[8192, 2][..], &[1][..]),
        (DType::F32, &[4, 4, 4], &[1, 4, 16], &[1, 2]),
        (DType::F32, &[20, 1024], &[1028, 1], &[0, 1]),
    ] {
        let layouts = [0, 5].map(|offset| Layout::new(shape, strides, offset).ok());
        Trial { layouts, ..Trial::new(Kind::Complex, scalar, shape, axes) }.check(fixture)?;
    }
    // With an odd pitch, every other row of reals is misaligned for access as complex pairs.
    for (kind, side) in [(Kind::FromReal, 0), (Kind::ToReal, 1)] {
        let mut trial = Trial::new(kind, DType::F32, &[5, 256], &[1]);
        trial.layouts[side] = Some(Layout::new(&[5, 256], &[257, 1], 0)?);
        trial.check(fixture)?;
    }
    Ok(())
}

fn nothing_to_transform(fixture: &Fixture) -> Result<()> {
    let empty = Tensor::empty(&[0, 8], DType::F32, &fixture.queue)?;
    expect_equal(core_fft::rfft(&empty, -1)?.shape(), &[0, 5])?;
    expect_error(core_fft::fft(&empty, 0), "the length along axis 0 of shape [0, 8] is 0")?;
    expect_equal(&download(&Transform::fft(&[0]).length(2).apply(&empty)?)?, &[Point::ZERO; 16])?;
    let scalar = Tensor::from_slice(&[3.0_f32], &[], &fixture.queue)?;
    expect_equal(
        &Transform::fft(&[]).scale(0.5).apply(&scalar)?.to_vec()?,
        &[Complex::new(1.5_f32, 0.0)],
    )
}

fn sample(fixture: &Fixture, shape: &[usize]) -> Result<Tensor> {
    let values = random_points(&mut fastrand::Rng::with_seed(1), shape.iter().product(), false);
    upload(&values, shape, DType::ComplexF32, &fixture.queue)
}

fn parts_of_one_complex_tensor_as_planar(fixture: &Fixture) -> Result<()> {
    let data = sample(fixture, &[3, 4])?;
    let (expected, real, imaginary) = (core_fft::fft(&data, -1)?, data.real()?, data.imag()?);
    Transform::fft(&[-1]).apply_into((&real, &imaginary), (&real, &imaginary))?;
    // These sums are exact.
    expect_equal(&download(&data)?, &download(&expected)?)
}

/// Too long for one pass, so that in place it needs a work buffer.
const LONG: usize = 1 << 17;

fn one_plan_on_several_threads(fixture: &Fixture) -> Result<()> {
    let first = sample(fixture, &[LONG])?;
    let plan = Transform::fft(&[0]).plan(&first, &first)?;
    plan.execute(&first, &first)?;
    let expected = download(&first)?;
    let work = || -> Result<()> {
        let (queue, data) = (fixture.another_queue()?, sample(fixture, &[LONG])?);
        plan.execute_with(&data, &data, &Execution::new().queue(&queue))?.wait()?;
        expect_equal(&download(&data)?, &expected)
    };
    thread::scope(|scope| {
        [(); 3]
            .map(|()| scope.spawn(work))
            .into_iter()
            .try_for_each(|thread| thread.join().expect("it panicked"))
    })
}

fn work_buffers(fixture: &Fixture) -> Result<()> {
    let [data, expected] = [sample(fixture, &[LONG])?, sample(fixture, &[LONG])?];
    let (plan, bytes) = (Transform::fft(&[0]).plan(&data, &data)?, 8 * LONG);
    ensure!(
        plan.work_bytes() == bytes && plan.to_string().contains("pass 2: axis 0, work to output"),
        "{plan}"
    );
    let work = fixture.queue.allocate(bytes + 16)?;
    for (buffer, words) in [
        (work.slice(..bytes - 1)?, "has 1048575 bytes, and the plan needs 1048576"),
        (work.slice(8..)?, "does not start at a multiple of 16"),
        (data.buffer().clone(), "overlaps an operand"),
    ] {
        expect_error(
            plan.execute_with(&data, &data, &Execution::new().work_buffer(&buffer)),
            words,
        )?;
    }
    plan.execute(&expected, &expected)?;
    plan.execute_with(&data, &data, &Execution::new().work_buffer(&work))?;
    let used = fixture.download(&work)?;
    ensure!(
        used[..16] != [POISON; 16] && used[bytes..] == [POISON; 16],
        "it did not work in that buffer"
    );
    expect_equal(&download(&data)?, &download(&expected)?)
}

fn positions_beyond_31_bits(fixture: &Fixture) -> Result<()> {
    // Only the ends are touched, so this needs addresses but hardly any memory, and has no guards.
    let (stride, queue) = ((1 << 31) + 8, fixture.device().queue()?);
    let Ok(buffer) = queue.allocate(2 * (stride + 4)) else {
        bail!(Skip("the device has no buffer of 4 GiB"))
    };
    let input =
        Tensor::from_buffer(buffer, DType::F16, Layout::new(&[2, 4], &[stride as isize, 1], 0)?)?;
    let values = [1.0, 2.0, 3.0, 4.0, 0.0, 8.0, 0.0, 0.0].map(Point::from);
    upload(&values, &[2, 4], DType::F16, &queue)?.copy_into(&input)?;
    let expected = [(18, 0), (-2, -6), (-10, 0), (2, 0), (-2, 10), (6, 0)];
    expect_equal(
        &download(&core_fft::rfft2(&input)?)?,
        &expected.map(|(re, im)| Point::new(re.into(), im.into())),
    )
}

fn bad_transforms_are_refused(fixture: &Fixture) -> Result<()> {
    let (data, queue) = (sample(fixture, &[4, 6])?, &fixture.queue);
    let (output, along_rows) =
        (Tensor::empty(&[4, 6], DType::ComplexF32, queue)?, Transform::fft(&[1]));
    for (transform, words) in [
        (Transform::fft(&[-3]), "fft: axis -3 is out of range for rank 2"),
        (Transform::ifft(&[1, -1]), "ifft: axes [1, -1] name axis 1 twice"),
        (Transform::fft(&[0]).lengths(&[2, 2]), "lengths [2, 2] do not match axes [0]"),
        (Transform::fft(&[0]).length(0), "the length along axis 0"),
        (Transform::fft(&[0]).length(usize::MAX), "beyond the limit fft_length"),
        (Transform::fft(&[0]).length(5), "expected shape [5, 6], got [4, 6]"),
        (Transform::rfft(&[0]), "the input must be real, and is cf32 [4, 6]"),
        (Transform::irfft(&[]), "the list of axes is empty"),
        (Transform::irfft(&[0]).length(4), "expected dtype f32, got cf32"),
    ] {
        expect_error(transform.apply_into(&data, &output), words)?;
    }
    expect_error(
        core_fft::fft(&Tensor::empty(&[4], DType::U8, queue)?, 0),
        "dtype u8 is not f16, f32 or f64",
    )?;
    expect_error(
        along_rows.apply_into(&data, &output.select(0, 0)?.expand(&[4, 6])?),
        "overlaps itself",
    )?;
    expect_error(along_rows.apply_into(&output.flip(0)?, &output), "other than exactly in place")?;
    expect_error(
        along_rows.apply_into(&data, (&output.real()?, &output.real()?)),
        "its own other part",
    )?;
    expect_error(
        along_rows.apply((&data.real()?, &data.imag()?.flip(0)?)),
        "must be real and alike",
    )?;
    let plan = along_rows.plan(&data, &output)?;
    expect_error(
        plan.execute(&data.flip(1)?, &output),
        "and this one is cf32 [4, 6] with strides [6, -1]",
    )?;
    expect_error(plan.execute(&output, &output), "the plan is out of place")?;
    for other in &fixture.other_devices {
        expect_error(plan.execute(&data.to(&other.queue()?)?, &output), &format!("got {other}"))?;
    }
    expect_equal(&fixture.download(output.buffer())?, &[POISON; 192])
}
