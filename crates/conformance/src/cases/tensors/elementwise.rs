//! Element-wise operations, and broadcasting.

use anyhow::{Context, Result, ensure};
use core_tensor::{Complex, DType, Number, Operand, Queue, Tensor};
use fastrand::Rng;

use super::array::{Array, Tolerance, computable, random_shape, random_view, thinned};
use super::formulas::{FORMULAS, Formula};
use super::value::Value;
use crate::cases::{expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("elementwise":
    every_operation_in_every_dtype,
    random_views_broadcasts_and_numbers,
    ties_round_to_even,
    sines_of_many_quarter_turns,
    functions_over_their_whole_range,
    shifts_by_every_count,
    numbers_have_the_precision_of_the_computation,
    in_place_and_by_operators,
    shapes_broadcast_as_in_numpy,
    operands_that_repeat_many_times,
    empty_tensors_through_every_operation,
    rank_16,
    more_work_groups_than_an_axis_holds,
    misfits_are_errors_that_write_nothing,
);

fn operands(formula: &Formula, dtype: DType, make: &mut dyn FnMut(DType) -> Array) -> Vec<Array> {
    (0..formula.operands).map(|at| make(formula.operand_dtype(at, dtype))).collect()
}

fn call(formula: &Formula, tensors: &[Tensor]) -> core_tensor::Result<Tensor> {
    (formula.on_tensors)(&tensors[0], tensors[1..].iter().map(Operand::from).collect(), None)
}

fn every_operation_in_every_dtype(fixture: &Fixture) -> Result<()> {
    let (mut random, shape) = (Rng::with_seed(1), [1500]);
    let computable = computable(fixture.device(), DType::ALL);
    for (formula, &dtype) in FORMULAS.iter().flat_map(|f| DType::ALL.iter().map(move |d| (f, d))) {
        let arrays = operands(formula, dtype, &mut |dtype| Array::any(&mut random, &shape, dtype));
        let tensors = arrays.iter().map(|array| array.upload(&fixture.queue));
        let outcome = call(formula, &tensors.collect::<Result<Vec<_>>>()?);
        let check = || match outcome {
            _ if !formula.takes(dtype) => expect_error(outcome, &dtype.to_string()),
            Err(_) if !computable.contains(&dtype) => expect_error(outcome, "arithmetic in f64"),
            _ => formula.evaluate(&shape, &arrays).expect(&outcome?, formula.tolerance),
        };
        check().with_context(|| format!("{} of {dtype}", formula.name))?;
    }
    Ok(())
}

fn random_views_broadcasts_and_numbers(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(2), &fixture.queue);
    let names = ["neg", "abs", "sub", "mul", "lt", "xor", "clamp", "where_cond"];
    let dtypes = [DType::Bool, DType::U8, DType::I64, DType::F16, DType::F32, DType::ComplexF32];
    for formula in FORMULAS.iter().filter(|formula| names.contains(&formula.name)).cycle().take(96)
    {
        let dtype =
            random.choice(dtypes.into_iter().filter(|&d| formula.takes(d)).collect::<Vec<_>>());
        let (dtype, shape) = (dtype.context("no dtype")?, random_shape(random));
        let mut arrays = operands(formula, dtype, &mut |dtype| {
            let shape = thinned(random, &shape);
            Array::any(random, &shape, dtype)
        });
        // One operand has the whole shape, and the last may be a number.
        let ends_in_number = arrays.len() > 1 && dtype != DType::Bool && random.u8(..4) == 0;
        let whole = random.usize(..arrays.len() - usize::from(ends_in_number));
        arrays[whole] = Array::any(random, &shape, arrays[whole].dtype);
        if ends_in_number {
            arrays[formula.operands - 1] = Array::any(random, &[], dtype);
        }
        let tensors = arrays.iter().map(|array| array.scatter(random, queue));
        let tensors = tensors.collect::<Result<Vec<_>>>()?;
        let mut others: Vec<Operand> = tensors[1..].iter().map(Operand::from).collect();
        if ends_in_number {
            others[formula.operands - 2] =
                Number::from(arrays[formula.operands - 1].values[0]).into();
        }

        let expected = formula.evaluate(&shape, &arrays);
        let destination = random_view(random, &shape, expected.dtype, queue)?;
        let result =
            (formula.on_tensors)(&tensors[0], others, random.bool().then_some(&destination))?;
        let layouts: Vec<_> = tensors.iter().chain([&result]).map(Tensor::layout).collect();
        (expected.expect(&result, formula.tolerance))
            .with_context(|| format!("{} of {layouts:?}", formula.name))?;
    }
    Ok(())
}

fn ties_round_to_even(fixture: &Fixture) -> Result<()> {
    // Each dtype's last tie is just below 2^7, 2^10, 2^23 or 2^52.
    let large = [7, 10, 23, 31, 52, 100].map(|bits| 2_f64.powi(bits));
    let sizes = (0..20).map(|quarters| f64::from(quarters) / 4.0).chain([f64::INFINITY]);
    let sizes = sizes.chain([0.5_f64.next_down(), 0.5_f32.next_down().into(), 0.5_f64.next_up()]);
    let sizes = sizes.chain(large.iter().flat_map(|power| [-1.5, -0.5, 1.0].map(|by| power + by)));
    let values = Vec::from_iter(sizes.flat_map(|size| [size, -size]));
    let (host, floats) = (Queue::cpu(), [DType::F16, DType::BF16, DType::F32, DType::F64]);
    for dtype in computable(fixture.device(), &floats) {
        let stored = Tensor::from_slice(&values, &[values.len()], &host)?.cast(dtype)?;
        let read = |tensor: &Tensor| tensor.to(&host)?.cast(DType::F64)?.to_vec::<f64>();
        let rounded = read(&stored.to(&fixture.queue)?.round()?)?;
        for (value, actual) in read(&stored)?.into_iter().zip(rounded) {
            let is_right = actual.to_bits() == value.round_ties_even().to_bits();
            ensure!(is_right, "the {dtype} {value:?} was rounded to {actual:?}");
        }
    }
    Ok(())
}

/// Range reduction cancels the most digits at multiples of π/2. The GPU kernel changes its method
/// of reduction at 4096.
fn sines_of_many_quarter_turns(fixture: &Fixture) -> Result<()> {
    let angle = |at: &[usize]| Value::Float(at[0] as f64 * std::f64::consts::FRAC_PI_2);
    let angles = [Array::from_fn(&[6000], DType::F32, angle)];
    check_named(&["sin", "cos", "tan"], &angles, &fixture.queue)
}

fn check_named(names: &[&'static str], arrays: &[Array], queue: &Queue) -> Result<()> {
    let tensors = arrays.iter().map(|array| array.upload(queue)).collect::<Result<Vec<_>>>()?;
    for &name in names {
        let formula = FORMULAS.iter().find(|formula| formula.name == name).context(name)?;
        let expected = formula.evaluate(&arrays[0].shape, arrays);
        expected.expect(&call(formula, &tensors)?, formula.tolerance).context(name)?;
    }
    Ok(())
}

/// The textbook formulas of these functions cancel near 0 or near 1, or overflow too early.
fn functions_over_their_whole_range(fixture: &Fixture) -> Result<()> {
    let through_zero = ["expm1", "log1p", "tan", "asin", "atan", "sinh", "asinh", "atanh", "trunc"];
    let random = &mut Rng::with_seed(4);
    for dtype in computable(fixture.device(), &[DType::F32, DType::F64]) {
        let top = if dtype == DType::F32 { f32::MAX_EXP } else { f64::MAX_EXP };
        let exponents = (3 - top..top).chain((-8..8).cycle().take(1000));
        let mut sizes = Vec::from_iter(exponents.map(|at| 2_f64.powi(at) * (1.0 + random.f64())));
        sizes.extend((1..54).flat_map(|bits| [-1.0, 1.0].map(|by| 1.0 + by / 2_f64.powi(bits))));
        sizes.extend([0.0, 1.0, 80.0, 80.1, 88.5, 89.4, 89.5, 709.5, 710.4, 710.5, f64::INFINITY]);
        sizes.extend((1..100).map(|turns| f64::from(turns) * std::f64::consts::FRAC_PI_2));
        let value = |at: &[usize]| Value::Float(sizes[at[0]] * [1.0, -1.0][at[1]]);
        let arrays = [Array::from_fn(&[sizes.len(), 2], dtype, value)];
        check_named(&through_zero, &arrays, &fixture.queue)?;
        check_named(&["acos", "cosh", "acosh"], &arrays, &fixture.queue)?;
    }
    let zeros = [Tensor::from_slice(&[0.0_f32, -0.0], &[2], &fixture.queue)?];
    for formula in FORMULAS.iter().filter(|formula| through_zero.contains(&formula.name)) {
        let results = call(formula, &zeros)?.to_vec::<f32>()?;
        expect_equal(bytemuck::cast_slice(&results), &[0, 1_u32 << 31]).context(formula.name)?;
    }
    Ok(())
}

fn shifts_by_every_count(fixture: &Fixture) -> Result<()> {
    let (random, shape) = (&mut Rng::with_seed(5), [70, 9]);
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_integer()) {
        let counts = Array::from_fn(&shape, dtype, |at| Value::Integer(at[0] as i64 - 3));
        let arrays = [Array::any(random, &shape, dtype), counts];
        check_named(&["shift_left", "shift_right"], &arrays, &fixture.queue)?;
    }
    Ok(())
}

fn numbers_have_the_precision_of_the_computation(fixture: &Fixture) -> Result<()> {
    let values = [60_000.0_f32, 0.1, -3.0, 0.0, f32::INFINITY];
    let wide = Tensor::from_slice(&values, &[values.len()], &fixture.queue)?;
    let operations: [fn(&Tensor) -> core_tensor::Result<Tensor>; 9] = [
        |x| x.div(70_000.0),
        |x| x.div(70_000),
        |x| x.mul(1e-8),
        |x| x.sub(70_000.0),
        |x| x.add(3.000_5),
        |x| x.rem(0.3),
        |x| x.leaky_relu(2e-8),
        |x| 70_000.0 / x,
        |x| 100_000 - x,
    ];
    for dtype in [DType::F16, DType::BF16] {
        let narrow = wide.cast(dtype)?;
        let bits = |tensor: Tensor| {
            let values = tensor.cast(DType::F32)?.to_vec::<f32>()?;
            anyhow::Ok(Vec::from_iter(values.iter().map(|x| (!x.is_nan()).then_some(x.to_bits()))))
        };
        for (at, operation) in operations.iter().enumerate() {
            let rounded_once = operation(&narrow.cast(DType::F32)?)?.cast(dtype)?;
            expect_equal(&bits(operation(&narrow)?)?, &bits(rounded_once)?)
                .with_context(|| format!("operation {at} on {dtype}"))?;
        }
        expect_equal(&narrow.eq(0.1)?.to_vec()?, &[false, true, false, false, false])?;
        expect_equal(&narrow.gt(70_000)?.to_vec()?, &[false, false, false, false, true])?;
        expect_equal(&narrow.lt(1e-8)?.to_vec()?, &[false, false, true, true, false])?;
    }
    let pairs =
        Tensor::full(&[2], Complex::new(32_768.0, -16_384.0), DType::ComplexF16, &fixture.queue)?;
    let scaled = pairs.div(131_072.0)?.cast(DType::ComplexF32)?;
    expect_equal(&scaled.to_vec()?, &[Complex::new(0.25_f32, -0.125); 2])
}

fn in_place_and_by_operators(fixture: &Fixture) -> Result<()> {
    let x = Tensor::from_slice(&[1.0_f32, 2.0, 3.0, 4.0], &[2, 2], &fixture.queue)?;
    let y = (10.0 - (&x * &x)?)?;
    expect_equal(&(-(y / 2)?)?.to_vec()?, &[-4.5_f32, -3.0, -0.5, 3.0])?;
    let turned = x.transpose(0, 1)?;
    turned.add_into(&turned, &turned)?;
    x.sub_into(1, &x)?;
    let between = (x.gt(1)? & (!x.ge(7)?)?)?;
    expect_equal(&between.to_vec()?, &[false, true, true, false])
}

fn shapes_broadcast_as_in_numpy(fixture: &Fixture) -> Result<()> {
    let ones = |shape: &[usize]| Tensor::full(shape, 1, DType::I32, &fixture.queue);
    expect_equal(ones(&[0])?.add(ones(&[1])?)?.shape(), &[0])?;
    expect_equal(ones(&[4, 1, 3])?.add(ones(&[2, 1])?)?.shape(), &[4, 2, 3])?;
    let scalar = ones(&[])?.add(ones(&[])?)?;
    ensure!(scalar.shape().is_empty(), "two scalars gave {scalar:?}");
    expect_equal(&scalar.to_vec()?, &[2])?;
    expect_error(ones(&[2, 3])?.add(ones(&[4, 3])?), "[2, 3] and [4, 3] do not broadcast")
}

fn operands_that_repeat_many_times(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(9);
    for shape @ [rows, columns] in [[3001, 3], [301, 70], [7, 1301], [2, 9001]] {
        let whole = Array::any(random, &shape, DType::I16);
        for stored in [[1, columns], [rows, 1], [1, 1]] {
            let part = Array::any(random, &stored, DType::I16);
            let repeated = |index: &[usize]| part.at(&[index[0] % stored[0], index[1] % stored[1]]);
            let tensor = part.upload(&fixture.queue)?;
            let difference = |index: &[usize]| {
                Value::Integer(repeated(index).integer() - whole.at(index).integer())
            };
            Array::from_fn(&shape, DType::I16, difference)
                .expect(&tensor.sub(whole.upload(&fixture.queue)?)?, Tolerance::EXACT)?;
            Array::from_fn(&shape, DType::I64, repeated)
                .expect(&tensor.expand(&shape)?.cast(DType::I64)?, Tolerance::EXACT)?;
        }
    }
    Ok(())
}

fn empty_tensors_through_every_operation(fixture: &Fixture) -> Result<()> {
    let shape = [2, 1, 1, 0];
    for formula in FORMULAS {
        let mut dtypes = [DType::F32, DType::I32, DType::ComplexF32].into_iter();
        let dtype = dtypes.find(|&dtype| formula.takes(dtype)).context("no dtype")?;
        let arrays =
            operands(formula, dtype, &mut |dtype| Array::any(&mut Rng::new(), &shape, dtype));
        let tensors = arrays.iter().map(|array| array.upload(&fixture.queue));
        let result = call(formula, &tensors.collect::<Result<Vec<_>>>()?)?;
        formula
            .evaluate(&shape, &arrays)
            .expect(&result, Tolerance::EXACT)
            .context(formula.name)?;
    }
    Ok(())
}

fn rank_16(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(3);
    let [a, b] = [0, 1].map(|parity| {
        let shape: Vec<usize> = (0..16).map(|axis| 1 + (axis + parity) % 2).collect();
        Array::any(random, &shape, DType::I16)
    });
    let difference = a.scatter(random, &fixture.queue)?.sub(b.scatter(random, &fixture.queue)?)?;
    let expected = |index: &[usize]| Value::Integer(a.at(index).integer() - b.at(index).integer());
    Array::from_fn(&[2; 16], DType::I16, expected).expect(&difference, Tolerance::EXACT)
}

/// The launch needs 81,920 work groups of 256 threads, because the reversed operand is read one
/// element at a time.
fn more_work_groups_than_an_axis_holds(fixture: &Fixture) -> Result<()> {
    let bytes = crate::cases::random_bytes(4, 81_920 * 256);
    let tensor = Tensor::from_slice(&bytes, &[bytes.len()], &fixture.queue)?;
    let expected: Vec<u8> = bytes.iter().zip(bytes.iter().rev()).map(|(a, b)| a ^ b).collect();
    expect_equal(&tensor.xor(tensor.flip(0)?)?.to_vec()?, &expected)
}

fn misfits_are_errors_that_write_nothing(fixture: &Fixture) -> Result<()> {
    let filled = |value: u8, dtype| Tensor::full(&[4, 4], value, dtype, &fixture.queue);
    let (bytes, floats) = (filled(1, DType::U8)?, filled(2, DType::F32)?);
    expect_error(bytes.add(&floats), "dtypes u8 and f32 differ; cast the u8 one")?;
    expect_error(bytes.add(0.5), "0.5 is a float, and the tensor is u8")?;
    expect_error(bytes.add(256), "256 is out of range for u8")?;
    expect_error(bytes.where_cond(&floats, 0), "expected dtype bool, got u8")?;
    expect_error(bytes.add_into(1, &floats), "expected dtype u8, got f32")?;
    expect_error(floats.select(0, 0)?.exp_into(&floats), "expected shape [4], got [4, 4]")?;
    expect_error(floats.add_into(floats.select(0, 0)?, &floats), "overlaps")?;
    expect_error(floats.transpose(0, 1)?.neg_into(&floats), "overlaps")?;
    let repeated = floats.select(0, 0)?.expand(&[4, 4])?;
    expect_error(filled(3, DType::F32)?.neg_into(&repeated), "overlaps itself")?;
    if let Some(other) = fixture.other_devices.first() {
        let elsewhere = floats.to(&other.queue()?)?;
        expect_error(elsewhere.neg_into(&floats), "expected device")?;
        expect_error(elsewhere.add(&floats), "expected device")?;
    }
    expect_equal(&floats.to_vec()?, &[2.0_f32; 16])
}
