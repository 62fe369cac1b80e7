//! Scaled sums, divisions that round, and powers.

use core_graph::Function;
use core_tensor::Tensor;
use core_types::{Error, Result};

use super::Row;
use super::terms::{Literal, Term, apply, common_dtype, convert, working_dtype};
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::all("aten::add", |call| scaled_sum(call, Function::Add, operands(call)?)),
    Row::all("aten::div", divide),
    Row::all("aten::floor_divide", |call| in_steps(call, &operands(call)?, floor_divide)),
    Row::all("aten::pow", power),
    Row::all("aten::remainder", |call| in_steps(call, &operands(call)?, remainder)),
    Row::all("aten::rsub", |call| {
        let [input, other] = operands(call)?;
        scaled_sum(call, Function::Sub, [other, input])
    }),
    Row::all("aten::sub", |call| scaled_sum(call, Function::Sub, operands(call)?)),
];

fn operands(call: &Call<'_>) -> Result<[Term; 2]> {
    Ok([call.get(0, "input")?, call.get(1, "other")?])
}

/// Computes a formula of several steps on promoted operands, and rounds once.
fn in_steps(
    call: &Call<'_>,
    terms: &[Term; 2],
    formula: impl FnOnce(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Value> {
    let dtype = common_dtype(terms);
    let [a, b] = terms.each_ref().map(|term| term.to_tensor(working_dtype(dtype), call.queue));
    convert(&formula(&a?, &b?)?, dtype).map(Into::into)
}

/// Adds or subtracts `alpha` times the second term.
fn scaled_sum(call: &Call<'_>, function: Function, terms: [Term; 2]) -> Result<Value> {
    let alpha = call.get_or(2, "alpha", Literal::Int(1))?;
    if alpha.to_f64() == 1.0 {
        return apply(function, &terms).map(Into::into);
    }
    in_steps(call, &terms, |a, b| {
        apply(function, &[a.into(), b.mul(alpha.to_number(b.dtype()))?.into()])
    })
}

fn divide(call: &Call<'_>) -> Result<Value> {
    let terms = operands(call)?;
    match call.get(2, "rounding_mode")? {
        None => apply(Function::Div, &terms).map(Into::into),
        Some("floor") => in_steps(call, &terms, floor_divide),
        Some("trunc") if common_dtype(&terms).is_float() => {
            apply(Function::Div, &terms)?.trunc().map(Into::into)
        }
        Some("trunc") => in_steps(call, &terms, |a, b| a.div(b)),
        Some(other) => {
            let reason = format!("expected \"floor\" or \"trunc\", got {other:?}");
            Err(Error::invalid("rounding_mode", reason))
        }
    }
}

/// Where a division towards zero, which left `rest`, has rounded up.
fn is_rounded_up(rest: &Tensor, divisor: &Tensor) -> Result<Tensor> {
    rest.ne(0)?.and(rest.lt(0)?.xor(divisor.lt(0)?)?)
}

/// It has the sign of the divisor, as in Python.
fn remainder(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let rest = a.rem(b)?;
    is_rounded_up(&rest, b)?.where_cond(rest.add(b)?, &rest)
}

fn floor_divide(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let rest = a.rem(b)?;
    let excess = is_rounded_up(&rest, b)?.cast(a.dtype())?;
    if a.dtype().is_integer() {
        return a.div(b)?.sub(excess);
    }
    // The floor of `a / b` would be too high where that quotient is rounded up to an integer.
    let quotient = a.sub(&rest)?.div(b)?.round()?.sub(excess)?;
    b.eq(0)?.where_cond(a.div(b)?, quotient)
}

/// The usual exponents have formulas that are faster and more exact, and PyTorch uses them too.
fn power(call: &Call<'_>) -> Result<Value> {
    let terms = [call.get(0, "input")?, call.get(1, "exponent")?];
    let [Term::Tensor(base), Term::Number(exponent)] = &terms else {
        return apply(Function::Pow, &terms).map(Into::into);
    };
    let dtype = common_dtype(&terms);
    let formula: fn(&Tensor) -> Result<Tensor> = match exponent.to_f64() {
        1.0 => |x| Ok(x.clone()),
        2.0 => |x| x.mul(x),
        3.0 => |x| x.mul(x)?.mul(x),
        0.5 => |x| x.sqrt(),
        -0.5 => |x| x.rsqrt(),
        -1.0 if dtype.is_float() => |x| x.reciprocal(),
        -2.0 if dtype.is_float() => |x| x.mul(x)?.reciprocal(),
        _ => return apply(Function::Pow, &terms).map(Into::into),
    };
    convert(&formula(&convert(base, working_dtype(dtype))?)?, dtype).map(Into::into)
}
