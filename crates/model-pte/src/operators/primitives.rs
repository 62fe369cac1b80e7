//! Arithmetic on sizes and other single numbers, by Python's rules. It happens while a method is
//! traced, and leaves nothing in the recording.

use std::cmp::Ordering;

use core_types::{DType, Error, Result};

use super::Row;
use super::terms::Literal;
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::all("aten::_local_scalar_dense", item),
    Row::all("aten::sym_numel", |call| {
        Ok(Value::Int(call.tensor(0, "input")?.layout().element_count() as i64))
    }),
    Row::all("aten::sym_size", |call| {
        let input = call.tensor(0, "input")?;
        Ok(Value::Int(input.shape()[input.layout().axis("dim", call.get(1, "dim")?)?] as i64))
    }),
    Row::all("executorch_prim::add", |call| arithmetic(call, i64::checked_add, |a, b| a + b)),
    Row::all("executorch_prim::ceil", |call| to_integer(call, f64::ceil)),
    Row::all("executorch_prim::eq", |call| compare(call, Ordering::is_eq)),
    Row::all("executorch_prim::floordiv", |call| {
        check_divisor(call)?;
        let integers = |a: i64, b| Some(a.checked_div(b)? - i64::from(modulo(a, b)? != a % b));
        arithmetic(call, integers, |a, b| ((a - float_modulo(a, b)) / b).round())
    }),
    Row::all("executorch_prim::ge", |call| compare(call, Ordering::is_ge)),
    Row::all("executorch_prim::gt", |call| compare(call, Ordering::is_gt)),
    Row::all("executorch_prim::le", |call| compare(call, Ordering::is_le)),
    Row::all("executorch_prim::lt", |call| compare(call, Ordering::is_lt)),
    Row::all("executorch_prim::mod", |call| {
        check_divisor(call)?;
        arithmetic(call, modulo, float_modulo)
    }),
    Row::all("executorch_prim::mul", |call| arithmetic(call, i64::checked_mul, |a, b| a * b)),
    Row::all("executorch_prim::neg", |call| match call.get(0, "a")? {
        Literal::Float(value) => Ok(Value::Double(-value)),
        whole => whole.to_i64().checked_neg().map(Value::Int).ok_or_else(overflow),
    }),
    Row::all("executorch_prim::round", |call| to_integer(call, f64::round_ties_even)),
    Row::all("executorch_prim::sub", |call| arithmetic(call, i64::checked_sub, |a, b| a - b)),
    Row::all("executorch_prim::sym_float", |call| call.get(0, "a").map(Value::Double)),
    Row::all("executorch_prim::sym_int", |call| to_integer(call, f64::trunc)),
    Row::all("executorch_prim::sym_ite", |call| {
        let (position, name) = if call.get(0, "b")? { (1, "t") } else { (2, "f") };
        call.get::<Literal>(position, name)?;
        Ok(call.arguments[position].clone())
    }),
    Row::all("executorch_prim::sym_max", |call| arithmetic(call, |a, b| Some(a.max(b)), f64::max)),
    Row::all("executorch_prim::sym_min", |call| arithmetic(call, |a, b| Some(a.min(b)), f64::min)),
    Row::all("executorch_prim::sym_not", |call| Ok(Value::Bool(call.get::<f64>(0, "a")? == 0.0))),
    Row::all("executorch_prim::truediv", |call| {
        check_divisor(call)?;
        Ok(Value::Double(call.get::<f64>(0, "a")? / call.get::<f64>(1, "b")?))
    }),
    Row::all("executorch_prim::trunc", |call| to_integer(call, f64::trunc)),
];

fn overflow() -> Error {
    Error::invalid("result", "it does not fit in an integer of 64 bits")
}

fn check_divisor(call: &Call<'_>) -> Result<()> {
    if call.get::<f64>(1, "b")? == 0.0 {
        return Err(Error::invalid("b", "the divisor is 0"));
    }
    Ok(())
}

/// The remainder with the sign of the divisor.
fn modulo(a: i64, b: i64) -> Option<i64> {
    let rest = a.checked_rem(b)?;
    Some(if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest })
}

fn float_modulo(a: f64, b: f64) -> f64 {
    let rest = a % b;
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest }
}

enum Pair {
    Integers(i64, i64),
    Floats(f64, f64),
}

fn operands(call: &Call<'_>) -> Result<Pair> {
    Ok(match (call.get(0, "a")?, call.get(1, "b")?) {
        (a @ Literal::Float(_), b) | (a, b @ Literal::Float(_)) => {
            Pair::Floats(a.to_f64(), b.to_f64())
        }
        (a, b) => Pair::Integers(a.to_i64(), b.to_i64()),
    })
}

fn arithmetic(
    call: &Call<'_>,
    integers: fn(i64, i64) -> Option<i64>,
    floats: fn(f64, f64) -> f64,
) -> Result<Value> {
    match operands(call)? {
        Pair::Integers(a, b) => integers(a, b).map(Value::Int).ok_or_else(overflow),
        Pair::Floats(a, b) => Ok(Value::Double(floats(a, b))),
    }
}

fn compare(call: &Call<'_>, holds: fn(Ordering) -> bool) -> Result<Value> {
    Ok(Value::Bool(match operands(call)? {
        Pair::Integers(a, b) => holds(a.cmp(&b)),
        Pair::Floats(a, b) => a.partial_cmp(&b).is_some_and(holds),
    }))
}

fn to_integer(call: &Call<'_>, round: fn(f64) -> f64) -> Result<Value> {
    match call.get(0, "a")? {
        Literal::Float(value) if (i64::MIN as f64..i64::MAX as f64).contains(&value) => {
            Ok(Value::Int(round(value) as i64))
        }
        Literal::Float(_) => Err(overflow()),
        whole => Ok(Value::Int(whole.to_i64())),
    }
}

fn item(call: &Call<'_>) -> Result<Value> {
    let input = call.tensor(0, "input")?;
    if input.layout().element_count() != 1 || input.dtype().is_complex() {
        return Err(Error::invalid("input", format!("expected one real number, got {input:?}")));
    }
    let element = call.read(input)?[0];
    Ok(match input.dtype() {
        DType::Bool => Value::Bool(element != 0),
        dtype if dtype.is_float() => Value::Double(f64::from_bits(element as u64)),
        _ => Value::Int(element),
    })
}
