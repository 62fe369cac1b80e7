//! What errors advise.

use core_tensor::{Complex, DType, Queue, Result, Tensor};

/// The extremes of `dtype`, and a value that needs all of its precision.
fn hardest_values(dtype: DType) -> Result<Tensor> {
    let queue = Queue::cpu();
    if dtype == DType::I64 {
        return Tensor::from_slice(&[i64::MIN, i64::MAX - 1, 0], &[3], &queue);
    }
    let greatest = match dtype.real() {
        DType::F16 => 65504.0,
        DType::BF16 | DType::F32 => 3e38,
        _ => f64::MAX,
    };
    // Casts to integers saturate.
    let values =
        Tensor::from_slice(&[-greatest, greatest, 1.0 / 3.0], &[3], &queue)?.cast(dtype)?;
    if dtype.is_complex() {
        values.imag()?.fill(1)?;
    }
    Ok(values)
}

fn survives(values: &Tensor, through: DType) -> Result<bool> {
    if values.dtype().is_complex() && !through.is_complex() {
        return Ok(false);
    }
    let cast = values.cast(through)?;
    let real =
        if through.is_complex() && !values.dtype().is_complex() { cast.real()? } else { cast };
    // A cast between integers wraps both ways, so the values are also compared as floats.
    let as_floats = |tensor: &Tensor| tensor.cast(DType::ComplexF64)?.to_vec::<Complex<f64>>();
    let is_back = real.cast(values.dtype())?.eq(values)?.to_vec::<bool>()? == [true; 3];
    Ok(is_back && as_floats(&real)? == as_floats(values)?)
}

fn advised(outcome: Result<Tensor>) -> Option<DType> {
    let message = outcome.err()?.to_string();
    DType::ALL.iter().copied().find(|dtype| message.contains(&format!("DType::{dtype:?})")))
}

#[test]
fn an_advised_cast_changes_no_value() -> Result<()> {
    for &first in DType::ALL {
        let x = hardest_values(first)?;
        let alone =
            [x.exp(), x.not(), x.conj(), x.neg(), x.add(0.5), x.add(Complex::new(0.0, 1.0))];
        for wide in alone.into_iter().filter_map(advised) {
            assert!(survives(&x, wide)?, "{first} to {wide}");
        }
        for &second in DType::ALL.iter().filter(|&&second| second != first) {
            let y = hardest_values(second)?;
            let serves = |wide| survives(&x, wide).unwrap() && survives(&y, wide).unwrap();
            let narrowest = DType::ALL.iter().copied().find(|&wide| serves(wide));
            assert_eq!(advised(x.eq(&y)), narrowest, "{first} and {second}");
        }
    }
    Ok(())
}
