//! Element-wise operators of one step, comparisons and choices.

use std::f64::consts::{LOG2_E, LOG10_E, PI};

use core_graph::Function;
use core_tensor::Tensor;
use core_types::{DType, Error, Result};

use super::Row;
use super::creation::filled;
use super::terms::{Literal, Term, apply, binary, common_dtype, convert, in_floats};
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::all("aten::_conj_physical", |call| function(call, Function::Conj)),
    Row::all("aten::abs", |call| function(call, Function::Abs)),
    Row::all("aten::acos", |call| function(call, Function::Acos)),
    Row::all("aten::acosh", |call| function(call, Function::Acosh)),
    Row::all("aten::allclose", all_close),
    Row::all("aten::angle", angle),
    Row::all("aten::asin", |call| function(call, Function::Asin)),
    Row::all("aten::asinh", |call| function(call, Function::Asinh)),
    Row::all("aten::atan", |call| function(call, Function::Atan)),
    Row::all("aten::atan2", |call| function(call, Function::Atan2)),
    Row::all("aten::atanh", |call| function(call, Function::Atanh)),
    Row::all("aten::bitwise_and", |call| function(call, Function::And)),
    Row::all("aten::bitwise_left_shift", |call| function(call, Function::ShiftLeft)),
    Row::all("aten::bitwise_not", |call| function(call, Function::Not)),
    Row::all("aten::bitwise_or", |call| function(call, Function::Or)),
    Row::all("aten::bitwise_right_shift", |call| function(call, Function::ShiftRight)),
    Row::all("aten::bitwise_xor", |call| function(call, Function::Xor)),
    Row::all("aten::ceil", |call| function(call, Function::Ceil)),
    Row::all("aten::clamp", clamp),
    Row::all("aten::cos", |call| function(call, Function::Cos)),
    Row::all("aten::cosh", |call| function(call, Function::Cosh)),
    Row::all("aten::eq", |call| function(call, Function::Eq)),
    Row::all("aten::erf", |call| function(call, Function::Erf)),
    Row::all("aten::exp", |call| function(call, Function::Exp)),
    Row::all("aten::expm1", |call| function(call, Function::Expm1)),
    Row::all("aten::floor", |call| function(call, Function::Floor)),
    Row::all("aten::fmod", |call| function(call, Function::Rem)),
    Row::all("aten::ge", |call| function(call, Function::Ge)),
    Row::all("aten::gt", |call| function(call, Function::Gt)),
    Row::all("aten::isinf", |call| is_infinite(call.tensor(0, "input")?).map(Into::into)),
    Row::all("aten::isnan", is_nan),
    Row::all("aten::le", |call| function(call, Function::Le)),
    Row::all("aten::log", |call| function(call, Function::Log)),
    Row::all("aten::log10", |call| logarithm(call, 10.0, LOG10_E)),
    Row::all("aten::log1p", |call| function(call, Function::Log1p)),
    Row::all("aten::log2", |call| logarithm(call, 2.0, LOG2_E)),
    Row::all("aten::logical_and", |call| logical(call, Function::And)),
    Row::all("aten::logical_not", |call| logical(call, Function::Not)),
    Row::all("aten::logical_or", |call| logical(call, Function::Or)),
    Row::all("aten::logical_xor", |call| logical(call, Function::Xor)),
    Row::all("aten::lt", |call| function(call, Function::Lt)),
    Row::all("aten::masked_fill", masked_fill),
    Row::all("aten::maximum", |call| function(call, Function::Maximum)),
    Row::all("aten::minimum", |call| function(call, Function::Minimum)),
    Row::all("aten::mul", |call| function(call, Function::Mul)),
    Row::all("aten::ne", |call| function(call, Function::Ne)),
    Row::all("aten::neg", |call| function(call, Function::Neg)),
    Row::all("aten::reciprocal", |call| {
        binary(Function::Div, 1.0, call.tensor(0, "input")?).map(Into::into)
    }),
    Row::only("aten::round", &["default", "out"], |call| function(call, Function::Round)),
    Row::all("aten::rsqrt", |call| function(call, Function::Rsqrt)),
    Row::all("aten::sign", sign),
    Row::all("aten::sin", |call| function(call, Function::Sin)),
    Row::all("aten::sinh", |call| function(call, Function::Sinh)),
    Row::all("aten::sqrt", |call| function(call, Function::Sqrt)),
    Row::all("aten::tan", |call| function(call, Function::Tan)),
    Row::all("aten::tanh", |call| function(call, Function::Tanh)),
    Row::all("aten::trunc", |call| function(call, Function::Trunc)),
    Row::all("aten::where", choose),
];

const OPERANDS: [&str; 2] = ["input", "other"];

/// An operator whose first arguments are the operands of a function of one or two.
pub(super) fn function(call: &Call<'_>, function: Function) -> Result<Value> {
    let terms = (0..function.arity()).map(|position| call.get(position, OPERANDS[position]));
    apply(function, &terms.collect::<Result<Vec<_>>>()?).map(Into::into)
}

fn logical(call: &Call<'_>, function: Function) -> Result<Value> {
    let truth = |position| convert(call.tensor(position, OPERANDS[position])?, DType::Bool);
    let terms = (0..function.arity()).map(|position| truth(position).map(Term::from));
    apply(function, &terms.collect::<Result<Vec<_>>>()?).map(Into::into)
}

/// That of a real -0.0 is 0, though as a complex number its angle is π.
fn angle(call: &Call<'_>) -> Result<Value> {
    let input = call.tensor(0, "input")?;
    if input.dtype().is_complex() {
        return input.angle().map(Into::into);
    }
    in_floats(input, |x| x.sign()?.mul(-PI)?.relu()).map(Into::into)
}

fn is_nan(call: &Call<'_>) -> Result<Value> {
    let input = call.tensor(0, "input")?;
    if input.dtype().is_float() { input.is_nan() } else { input.ne(input) }.map(Into::into)
}

fn is_infinite(input: &Tensor) -> Result<Tensor> {
    if input.dtype().is_complex() {
        is_infinite(&input.real()?)?.or(is_infinite(&input.imag()?)?)
    } else if input.dtype().is_float() {
        input.abs()?.eq(f64::INFINITY)
    } else {
        filled(input.shape(), Literal::Bool(false), DType::Bool, input.queue())
    }
}

/// PyTorch's sign of NaN is 0.
fn sign(call: &Call<'_>) -> Result<Value> {
    let signs = apply(Function::Sign, &[call.get(0, "input")?])?;
    if !signs.dtype().is_float() {
        return Ok(signs.into());
    }
    signs.is_nan()?.where_cond(0, &signs).map(Into::into)
}

/// It is exact for a power of the base, since models round it down to get a level or a bucket.
fn logarithm(call: &Call<'_>, base: f64, log_of_e: f64) -> Result<Value> {
    let formula = |x: &Tensor| {
        let logarithm = x.log()?.mul(log_of_e)?;
        let whole = logarithm.round()?;
        // A GPU's power may itself be off by a few roundings.
        let epsilon = if x.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
        let allowed = whole.abs()?.minimum(4)?.mul(epsilon)?.mul(x)?;
        let distance = binary(Function::Pow, base, &whole)?.sub(x)?.abs()?;
        distance.le(allowed)?.where_cond(&whole, &logarithm)
    };
    in_floats(call.tensor(0, "input")?, formula).map(Into::into)
}

fn clamp(call: &Call<'_>) -> Result<Value> {
    clamped(call.tensor(0, "input")?, call.get(1, "min")?, call.get(2, "max")?).map(Into::into)
}

pub(super) fn clamped(input: &Tensor, low: Option<Term>, high: Option<Term>) -> Result<Tensor> {
    let function = match (&low, &high) {
        (Some(_), Some(_)) => Function::Clamp,
        (Some(_), None) => Function::Maximum,
        (None, Some(_)) => Function::Minimum,
        (None, None) => return Err(Error::invalid("min", "it needs min, max or both")),
    };
    let mut terms = Vec::from_iter([Some(input.into()), low, high].into_iter().flatten());
    let dtype = common_dtype(&terms);
    for term in &mut terms {
        // A bound beyond the range of the dtype must not wrap into it.
        if let Term::Number(Literal::Int(bound)) = term
            && dtype.is_integer()
        {
            let unused_bits = 64 - 8 * dtype.size();
            *bound = match dtype {
                DType::U8 | DType::U16 => (*bound).clamp(0, (u64::MAX >> unused_bits) as i64),
                _ => (*bound).clamp(i64::MIN >> unused_bits, i64::MAX >> unused_bits),
            };
        }
    }
    apply(function, &terms)
}

fn choose(call: &Call<'_>) -> Result<Value> {
    let condition = convert(call.tensor(0, "condition")?, DType::Bool)?;
    let choices: [Term; 2] = [call.get(1, "input")?, call.get(2, "other")?];
    let dtype = common_dtype(&choices);
    let (chosen, other) = (choices[0].to_operand(dtype)?, choices[1].to_tensor(dtype, call.queue)?);
    condition.where_cond(chosen, other).map(Into::into)
}

fn masked_fill(call: &Call<'_>) -> Result<Value> {
    let input = call.tensor(0, "input")?;
    let value = call.get::<Term>(2, "value")?.to_operand(input.dtype())?;
    call.tensor(1, "mask")?.where_cond(value, input).map(Into::into)
}

/// ExecuTorch's own operator, whose result is a tensor of one `bool`.
fn all_close(call: &Call<'_>) -> Result<Value> {
    let (a, b) = (call.tensor(0, "input")?, call.tensor(1, "other")?);
    let (relative, absolute) = (call.get_or(2, "rtol", 1e-5)?, call.get_or(3, "atol", 1e-8)?);
    let mut is_close = a.eq(b)?;
    if a.dtype().is_float() {
        let distance = a.sub(b)?.abs()?;
        let is_near = distance.le(b.abs()?.mul(relative)?.add(absolute)?)?;
        is_close = is_close.or(is_near.and(distance.lt(f64::INFINITY)?)?)?;
        if call.get_or(4, "equal_nan", false)? {
            is_close = is_close.or(a.is_nan()?.and(b.is_nan()?)?)?;
        }
    }
    is_close.not()?.sum(..)?.eq(0)?.reshape(&call.declared()?.shape).map(Into::into)
}
