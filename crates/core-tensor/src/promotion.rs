//! PyTorch's rules for the dtype of a result, which Python and models follow. The methods of
//! `Tensor` never promote.

use std::borrow::Cow;

use core_graph::Function;
use core_types::{DType, Result};

use crate::{Number, Tensor};

/// A result has the highest kind among its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Kind {
    Bool,
    Integer,
    Float,
    Complex,
}

impl Kind {
    /// The kind of the elements of `dtype`.
    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self::Bool,
            _ if dtype.is_integer() => Self::Integer,
            _ if dtype.is_float() => Self::Float,
            _ => Self::Complex,
        }
    }
}

/// `torch.promote_types`. It also gives an answer for `uint16` with other integers.
#[allow(clippy::missing_panics_doc, reason = "it cannot panic")]
pub fn promote(a: DType, b: DType) -> DType {
    let (low, high) = if Kind::of(a) < Kind::of(b) { (a, b) } else { (b, a) };
    // An integer never widens a float.
    if a == b || Kind::of(low) < Kind::Float && Kind::of(high) >= Kind::Float {
        return high;
    }
    a.holding_both(b).expect("only an integer and a float can lack such a dtype")
}

/// `torch.result_type`. Tensors with axes decide. Those of rank 0, and then numbers, only count if
/// they are of a higher kind.
///
/// # Panics
/// If there is no operand.
pub fn result_type<'a>(
    tensors: impl Iterator<Item = &'a Tensor> + Clone,
    numbers: impl Iterator<Item = Number>,
) -> DType {
    let of_tensors = |has_axes: bool| {
        let those = tensors.clone().filter(|tensor| tensor.shape().is_empty() != has_axes);
        those.map(Tensor::dtype).reduce(promote)
    };
    let of_numbers = numbers.map(|number| match number.dtype() {
        DType::F64 => DType::F32,
        DType::ComplexF64 => DType::ComplexF32,
        other => other,
    });
    let combine = |weak: DType, strong: DType| match Kind::of(strong) {
        kind if kind >= Kind::of(weak) => strong,
        Kind::Float => complex_of(strong),
        _ => weak,
    };
    let weakest_first = [of_numbers.reduce(promote), of_tensors(false), of_tensors(true)];
    weakest_first.into_iter().flatten().reduce(combine).expect("there is an operand")
}

fn complex_of(dtype: DType) -> DType {
    dtype.complex().unwrap_or(DType::ComplexF32)
}

/// How an element-wise function runs on operands of any dtypes.
#[derive(Debug)]
pub struct Plan {
    /// `None` if the function leaves such operands as they are, as `floor` does integers.
    pub function: Option<Function>,
    /// What the operands are cast to.
    pub operands: DType,
    /// What the result is cast to.
    pub result: DType,
}

impl Plan {
    /// `is_true_division` tells `/` from the division of integers, which has the same `function`.
    pub fn new<'a>(
        function: Function,
        is_true_division: bool,
        tensors: impl Iterator<Item = &'a Tensor> + Clone,
        numbers: impl Iterator<Item = Number>,
    ) -> Self {
        let common = result_type(tensors.clone(), numbers);
        let is_exact = Kind::of(common) < Kind::Float;
        let as_float = if is_exact { DType::F32 } else { common };
        let plan = |operands, result| Self { function: Some(function), operands, result };
        let unchanged = Self { function: None, operands: common, result: common };
        let common = match function {
            Function::Floor | Function::Ceil | Function::Round | Function::Trunc if is_exact => {
                return unchanged;
            }
            Function::Conj if !common.is_complex() => return unchanged,
            Function::Angle => return plan(complex_of(as_float), as_float.real()),
            Function::Add
            | Function::Mul
            | Function::Pow
            | Function::Minimum
            | Function::Maximum
            | Function::Clamp
            | Function::Sign
                if common == DType::Bool =>
            {
                return plan(DType::U8, common);
            }
            _ if is_true_division || function.result_dtype(DType::I32).is_none() => as_float,
            _ => common,
        };
        // An operation that does not take this dtype says so when it runs.
        let result = function.result_dtype(common).unwrap_or(common);
        // An operand that does not fit the result, such as a float32 sum beside float16 frames,
        // keeps its value, and only the result is narrowed.
        let dtypes = tensors.map(Tensor::dtype);
        let operands = if dtypes.clone().all(|dtype| dtype == common || common.holds(dtype)) {
            common
        } else if common.is_integer() {
            dtypes.fold(common, promote)
        } else if result == DType::Bool {
            common
        } else {
            promote(common, DType::F32)
        };
        plan(operands, result)
    }
}

/// The tensor itself if it has this dtype, else a copy that has.
///
/// # Errors
/// Those of [`Tensor::cast`].
pub fn in_dtype(tensor: &Tensor, dtype: DType) -> Result<Cow<'_, Tensor>> {
    if tensor.dtype() == dtype {
        Ok(Cow::Borrowed(tensor))
    } else {
        tensor.cast(dtype).map(Cow::Owned)
    }
}
