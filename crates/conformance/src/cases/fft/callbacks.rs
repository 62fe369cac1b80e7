//! Steps that are fused into a transform, against the same steps on the host.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use anyhow::{Result, bail, ensure};
use core_fft::{Callback, Execution, Transform};
use core_tensor::{DType, Layout, Queue, Tensor};

use super::operands::{Parts, download, random_points, upload};
use super::reference::{Point, expect_close, tolerance};
use crate::cases::{Skip, expect_error};
use crate::guarded::Fixture;

cases!("fft": built_in_callbacks, extreme_magnitudes, own_callbacks_on_planar_data, closures_see_each_element_once, bad_callbacks_are_refused);

/// The plain transform on the CPU in `f64`, which other cases compare with the definition.
fn plain(
    transform: &Transform,
    values: &[Point],
    shape: &[usize],
    dtype: DType,
) -> Result<Vec<Point>> {
    download(&transform.apply(&upload(values, shape, dtype, &Queue::cpu())?)?)
}

/// A callback, and the same on the host.
type Ending = (Callback, fn(Point) -> Point);

fn built_in_callbacks(fixture: &Fixture) -> Result<()> {
    let (mut random, queue) = (fastrand::Rng::with_seed(2), &fixture.queue);
    let [values, rows, columns] =
        [20 * 50, 20, 50].map(|count| random_points(&mut random, count, true));
    let filter = random_points(&mut random, 33, false);
    let input = upload(&values, &[20, 50], DType::F32, queue)?;
    let windows =
        [&upload(&rows, &[20], DType::F32, queue)?, &upload(&columns, &[50], DType::F32, queue)?];
    let factors = [&upload(&filter, &[33], DType::ComplexF32, queue)?];

    let base = Transform::rfft(&[-1]).length(64);
    let windowed: Vec<_> =
        (0..1000).map(|at| values[at] * rows[at / 50] * columns[at % 50] * 3.0).collect();
    let spectra = plain(&base, &windowed, &[20, 50], DType::F64)?;
    let base = base.load(Callback::window(0)).load(Callback::window(-1)).load(Callback::scale(3.0));
    let endings: [Ending; 5] = [
        (Callback::conjugate(), |point| point.conj()),
        (Callback::real_part(), |point| point.re.into()),
        (Callback::magnitude(), |point| point.norm().into()),
        (Callback::power(), |point| point.norm_sqr().into()),
        (Callback::log_power(2.0), |point| (10.0 * point.norm_sqr().max(2.0).log10()).into()),
    ];
    for (ending, on_host) in endings {
        let transform = base
            .clone()
            .store(Callback::multiply_conjugate(DType::ComplexF32))
            .store(ending.clone());
        let actual = transform
            .apply_with(&input, &Execution::new().load_data(&windows).store_data(&factors))?;
        ensure!(
            actual.dtype().is_complex() == (ending == Callback::conjugate()),
            "{ending:?} gave {actual:?}"
        );
        let expected =
            spectra.iter().zip(filter.iter().cycle()).map(|(point, by)| on_host(point * by.conj()));
        // A square doubles a relative error.
        expect_close(
            download(&actual)?.into_iter().zip(expected).map(Into::into),
            2.0 * tolerance(DType::F32, 64),
            0.0,
        )?;
    }
    Ok(())
}

fn extreme_magnitudes(fixture: &Fixture) -> Result<()> {
    let has_f64 = fixture.device().limits().computes_f64;
    for (dtype, power) in
        [(DType::ComplexF32, 100)].into_iter().chain(has_f64.then_some((DType::ComplexF64, 600)))
    {
        let points = [power, -power].map(|power| Point::new(3.0, -4.0) * 2_f64.powi(power));
        let input = upload(&[points[0], points[1], Point::ZERO], &[3], dtype, &fixture.queue)?;
        let magnitudes =
            download(&Transform::fft(&[]).store(Callback::magnitude()).apply(&input)?)?;
        let ratios = [0, 1].map(|at| [magnitudes[at] / points[at].norm(), Point::ONE]);
        expect_close(ratios, tolerance(dtype, 1), 0.0)?;

        let floor = 2_f64.powi(-power);
        let quieter = Transform::fft(&[])
            .load(Callback::scale(floor.sqrt()))
            .store(Callback::log_power(floor));
        let expected = [25.0 / floor, floor, floor].map(|power| Point::from(10.0 * power.log10()));
        let decibels = download(&quieter.apply(&input)?)?.into_iter().zip(expected);
        expect_close(decibels.map(Into::into), tolerance(DType::F32, 1), 0.0)?;
        ensure!(magnitudes[2] == Point::ZERO, "the magnitude of zero is {}", magnitudes[2]);
    }
    Ok(())
}

/// A callback that adds `data[count - 1 - index]` to the real part of each element.
fn adding_mirrored(fixture: &Fixture, count: usize) -> Callback {
    if fixture.device().is_cpu() {
        return Callback::closure(1, move |point, index, data| {
            point + f64::from(data.get::<f32>(0)[count - 1 - index])
        });
    }
    // SAFETY: each execution gives it `count` floats, for as many elements.
    unsafe { Callback::dialect(&format!("re += load_f32(data0, {} - index);", count - 1), 1) }
}

fn own_callbacks_on_planar_data(fixture: &Fixture) -> Result<()> {
    let (shape, count, mut random) = ([6, 35], 210, fastrand::Rng::with_seed(3));
    let new =
        || Parts::new(fixture, &Layout::contiguous(&shape)?.flip(0)?, DType::ComplexF32, true);
    let (input, output, base, own) =
        (new()?, new()?, Transform::ifft(&[0, 1]), adding_mirrored(fixture, count));
    let plan = base.clone().load(own.clone()).store(own).plan(input.operand(), output.operand())?;
    // The data differs between two runs of the one plan.
    for _ in 0..2 {
        let [values, before, after] =
            [false, true, true].map(|is_real| random_points(&mut random, count, is_real));
        let [loaded, stored] =
            [&before, &after].map(|added| upload(added, &[count], DType::F32, &fixture.queue));
        input.set(&values)?;
        plan.execute_with(
            input.operand(),
            output.operand(),
            &Execution::new().load_data(&[&loaded?]).store_data(&[&stored?]),
        )?;
        let add = |to: Vec<Point>, added: &[Point]| {
            Vec::from_iter(to.iter().zip(added.iter().rev()).map(|(a, b)| a + b))
        };
        let expected = add(plain(&base, &add(values, &before), &shape, DType::ComplexF64)?, &after);
        expect_close(
            output.get()?.into_iter().zip(expected).map(Into::into),
            tolerance(DType::F32, count),
            0.0,
        )?;
    }
    Ok(())
}

fn closures_see_each_element_once(fixture: &Fixture) -> Result<()> {
    if !fixture.device().is_cpu() {
        bail!(Skip("a GPU's callbacks cannot count"));
    }
    for length in [1, 2, 15, 64, 67, 8192, 20_000, 140_000] {
        for (transform, dtype, sizes) in [
            (Transform::fft(&[1]), DType::ComplexF32, [length; 2]),
            (Transform::rfft(&[0, 1]), DType::F32, [length, length / 2 + 1]),
            (Transform::irfft(&[1]).length(length), DType::ComplexF32, [length / 2 + 1, length]),
        ] {
            let visits = sizes
                .map(|size| Arc::new(Vec::from_iter((0..19 * size).map(|_| AtomicU8::new(0)))));
            let [load, store] = visits.clone().map(|visits| {
                Callback::closure(0, move |point, index, _| {
                    visits[index].fetch_add(1, Ordering::Relaxed);
                    point
                })
            });
            transform.clone().load(load).store(store).apply(&Tensor::zeros(
                &[19, sizes[0]],
                dtype,
                &fixture.queue,
            )?)?;
            let is_once = visits
                .iter()
                .flat_map(|side| side.iter())
                .all(|count| count.load(Ordering::Relaxed) == 1);
            ensure!(is_once, "{transform:?} of {length} did not visit each element once");
        }
    }
    Ok(())
}

fn bad_callbacks_are_refused(fixture: &Fixture) -> Result<()> {
    let new = |shape: &[usize], dtype| Tensor::zeros(shape, dtype, &fixture.queue);
    let (data, plain) = (new(&[4, 6], DType::ComplexF32)?, Transform::fft(&[1]));
    let attempt = |callback, tensors: &[&Tensor]| {
        plain.clone().load(callback).apply_into_with(
            &data,
            &data,
            &Execution::new().load_data(tensors),
        )
    };
    let (window, multiply) = (Callback::window(1), Callback::multiply(DType::ComplexF32));
    expect_error(attempt(window.clone(), &[]), "the load callbacks take 1 tensors, and got 0")?;
    expect_error(
        attempt(window.clone(), &[&new(&[4], DType::F32)?]),
        "needs shape [6], and has [4]",
    )?;
    expect_error(attempt(window, &[&new(&[6], DType::F16)?]), "expected dtype f32, got f16")?;
    expect_error(attempt(Callback::window(2), &[]), "axis 2 is out of range")?;
    expect_error(attempt(Callback::multiply(DType::F64), &[]), "in f32 cannot multiply by f64")?;
    expect_error(attempt(multiply.clone(), &[&new(&[5], DType::ComplexF32)?]), "[5]")?;
    let of_reals = Transform::rfft(&[-1]).load(multiply.clone());
    expect_error(of_reals.apply(&new(&[6], DType::F32)?), "make the input complex")?;
    expect_error(attempt(multiply, &[&data]), "overlaps a callback's tensor")?;
    expect_error(
        attempt(adding_mirrored(fixture, 24), &[&new(&[24], DType::F32)?.flip(0)?]),
        "not contiguous",
    )?;
    // SAFETY: it does nothing.
    let (dialect, closure) =
        (unsafe { Callback::dialect("", 0) }, Callback::closure(0, |point, _, _| point));
    let is_cpu = fixture.device().is_cpu();
    expect_error(attempt(if is_cpu { dialect } else { closure }, &[]), "does not support callbacks")
}
