//! Operands of any dtype, and element-wise functions that promote them as PyTorch does.

use core_graph::{Function, compute_dtype};
use core_tensor::internal::{Plan, apply_elementwise, in_dtype, result_type};
use core_tensor::{Number, Operand, Tensor};
use core_types::{DType, Error, Queue, Result};

use crate::arguments::Argument;
use crate::value::Value;

/// What a schema calls a `Scalar`.
#[derive(Clone, Copy, Debug)]
pub(super) enum Literal {
    Bool(bool),
    Int(i64),
    Float(f64),
}

impl Literal {
    pub(super) fn to_f64(self) -> f64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// A float is truncated.
    pub(super) fn to_i64(self) -> i64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Int(value) => value,
            Self::Float(value) => value as i64,
        }
    }

    /// The number beside tensors of `dtype`. An integer wraps, as in PyTorch.
    pub(super) fn to_number(self, dtype: DType) -> Number {
        match dtype {
            DType::Bool => (self.to_f64() != 0.0).into(),
            DType::U8 => (self.to_i64() as u8).into(),
            DType::I8 => (self.to_i64() as i8).into(),
            DType::U16 => (self.to_i64() as u16).into(),
            DType::I16 => (self.to_i64() as i16).into(),
            DType::I32 => (self.to_i64() as i32).into(),
            DType::I64 => self.to_i64().into(),
            _ => self.to_f64().into(),
        }
    }

    /// A tensor of rank 0.
    pub(super) fn to_tensor(self, dtype: DType, queue: &Queue) -> Result<Tensor> {
        Tensor::full(&[], self.to_number(dtype), dtype, queue)
    }
}

impl Argument<'_> for Literal {
    fn from_value(value: &Value) -> Result<Self, String> {
        match *value {
            Value::Bool(value) => Ok(Self::Bool(value)),
            Value::Int(value) => Ok(Self::Int(value)),
            _ => f64::from_value(value).map(Self::Float),
        }
    }
}

/// A tensor, or a number in its place.
#[derive(Clone, Debug)]
pub(super) enum Term {
    Tensor(Tensor),
    Number(Literal),
}

impl Term {
    fn tensor(&self) -> Option<&Tensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    /// A number, for the sake of its kind.
    fn number(&self) -> Option<Number> {
        match *self {
            Self::Tensor(_) => None,
            Self::Number(Literal::Bool(value)) => Some(value.into()),
            Self::Number(Literal::Int(value)) => Some(value.into()),
            Self::Number(Literal::Float(value)) => Some(value.into()),
        }
    }

    pub(super) fn to_tensor(&self, dtype: DType, queue: &Queue) -> Result<Tensor> {
        match self {
            Self::Tensor(tensor) => convert(tensor, dtype),
            Self::Number(number) => number.to_tensor(dtype, queue),
        }
    }

    pub(super) fn to_operand(&self, dtype: DType) -> Result<Operand<'static>> {
        match self {
            Self::Tensor(tensor) => convert(tensor, dtype).map(Into::into),
            Self::Number(number) => Ok(number.to_number(dtype).into()),
        }
    }
}

impl Argument<'_> for Term {
    fn from_value(value: &Value) -> Result<Self, String> {
        match value {
            Value::Tensor(tensor) => Ok(tensor.into()),
            _ => Literal::from_value(value)
                .map(Self::Number)
                .map_err(|_| format!("expected a tensor or a number, got {}", value.kind())),
        }
    }
}

impl From<Tensor> for Term {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl From<&Tensor> for Term {
    fn from(tensor: &Tensor) -> Self {
        Self::Tensor(tensor.clone())
    }
}

impl From<f64> for Term {
    fn from(value: f64) -> Self {
        Self::Number(Literal::Float(value))
    }
}

/// The dtype that these promote to. There is at least one.
pub(super) fn common_dtype(terms: &[Term]) -> DType {
    result_type(terms.iter().filter_map(Term::tensor), terms.iter().filter_map(Term::number))
}

/// Applies a function that has no condition. Its division is true division.
pub(super) fn apply(function: Function, terms: &[Term]) -> Result<Tensor> {
    let tensors = terms.iter().filter_map(Term::tensor);
    let first = tensors.clone().next();
    let first = first.ok_or_else(|| Error::invalid("input", "expected a tensor, got a number"))?;
    let numbers = terms.iter().filter_map(Term::number);
    let plan = Plan::new(function, function == Function::Div, tensors, numbers);
    let Some(function) = plan.function else { return convert(first, plan.result) };
    // A wider integer of rank 0 wraps, as a number does.
    let common = common_dtype(terms);
    let dtype =
        if common.is_integer() && plan.operands.is_integer() { common } else { plan.operands };
    let operands = terms.iter().map(|term| term.to_operand(dtype)).collect::<Result<Vec<_>>>()?;
    convert(&apply_elementwise(function, &operands, None)?, plan.result)
}

pub(super) fn binary(function: Function, a: impl Into<Term>, b: impl Into<Term>) -> Result<Tensor> {
    apply(function, &[a.into(), b.into()])
}

/// PyTorch's `to(dtype)`. It copies nothing if the tensor has that dtype.
pub(super) fn convert(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    let from = tensor.dtype();
    if from.is_complex() && dtype == DType::Bool {
        tensor.ne(0)
    } else if from.is_complex() && !dtype.is_complex() {
        convert(&tensor.real()?, dtype)
    } else if from.is_float() && dtype.is_integer() && dtype.size() < 4 {
        // There -1.0 becomes the `u8` 255, where a direct cast would saturate.
        tensor.cast(DType::I32)?.cast(dtype)
    } else {
        Ok(in_dtype(tensor, dtype)?.into_owned())
    }
}

/// The dtype for the steps of a formula whose result is `dtype`, so that it is rounded only once.
pub(super) fn working_dtype(dtype: DType) -> DType {
    match dtype {
        DType::Bool => DType::U8,
        _ if dtype.is_integer() => dtype,
        _ => compute_dtype(dtype),
    }
}

/// Computes a formula of several steps in `f32` or better. That of integers gives `f32`.
pub(super) fn in_floats(
    input: &Tensor,
    formula: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let dtype = if input.dtype().real().is_float() { input.dtype() } else { DType::F32 };
    convert(&formula(&convert(input, working_dtype(dtype))?)?, dtype)
}
