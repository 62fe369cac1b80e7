//! Single numbers, as operands.

use core_graph::{Constant, DTypeSet, compute_dtype};
use core_types::{Complex, DType, Error, Result};
use half::{bf16, f16};

use crate::cpu::convert::converter;

/// A number as an operand. It never changes the dtype of a result, and is made with `into`.
///
/// In arithmetic it has the precision of the computation, which for `f16` and `bf16` is `f32`.
/// A float does not become an integer, nor a complex number a real one; and an integer must be in
/// its dtype's range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number(Kind);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Bool(bool),
    Integer(i64),
    Float(f64),
    Complex(Complex<f64>),
}

macro_rules! numbers {
    ($($kind:ident: $($source:ty),*;)*) => {$($(
        impl From<$source> for Number {
            fn from(value: $source) -> Self {
                Self(Kind::$kind(value.into()))
            }
        }
    )*)*};
}
numbers! {
    Bool: bool;
    Integer: u8, i8, u16, i16, u32, i32, i64;
    Float: f16, bf16, f32, f64;
    Complex: Complex<f64>;
}

/// No size reaches `i64::MAX`, so a larger value saturates.
impl From<usize> for Number {
    fn from(value: usize) -> Self {
        i64::try_from(value).unwrap_or(i64::MAX).into()
    }
}

impl From<Complex<f32>> for Number {
    fn from(value: Complex<f32>) -> Self {
        Complex::<f64>::new(value.re.into(), value.im.into()).into()
    }
}

fn constant_of<T: bytemuck::NoUninit>(value: T, dtype: DType) -> Constant {
    let mut constant = Constant::zero(dtype);
    constant.bytes_mut().copy_from_slice(bytemuck::bytes_of(&value));
    constant
}

/// Converts a constant by the same rules as a tensor's elements. Both dtypes are complex, or
/// neither is.
pub(crate) fn cast_constant(constant: Constant, dtype: DType) -> Constant {
    let mut result = Constant::zero(dtype);
    converter(constant.dtype, dtype)(constant.bytes(), result.bytes_mut());
    result
}

impl Number {
    /// The dtype in which the number is stored: the widest of its kind.
    #[doc(hidden)]
    pub fn dtype(self) -> DType {
        match self.0 {
            Kind::Bool(_) => DType::Bool,
            Kind::Integer(_) => DType::I64,
            Kind::Float(_) => DType::F64,
            Kind::Complex(_) => DType::ComplexF64,
        }
    }

    /// The number as an operand of arithmetic on tensors of `dtype`.
    pub(crate) fn for_arithmetic(self, operation: &'static str, dtype: DType) -> Result<Constant> {
        self.in_dtype(operation, if dtype.real().is_float() { compute_dtype(dtype) } else { dtype })
    }

    /// The number as an operand of a comparison with tensors of `dtype`. It is rounded to `dtype`,
    /// so that a tensor full of 0.1 equals 0.1, unless that would round it to zero or to an
    /// infinity.
    pub(crate) fn for_comparison(self, operation: &'static str, dtype: DType) -> Result<Constant> {
        let precise = self.for_arithmetic(operation, dtype)?;
        if precise.dtype == dtype {
            return Ok(precise);
        }
        let mut rounded = cast_constant(cast_constant(precise, dtype), precise.dtype);
        let parts = bytemuck::cast_slice_mut::<u8, f32>(rounded.bytes_mut());
        for (part, &exact) in parts.iter_mut().zip(bytemuck::cast_slice(precise.bytes())) {
            if *part == 0.0 || part.is_infinite() {
                *part = exact;
            }
        }
        Ok(rounded)
    }

    /// The number as an element of a tensor of `dtype`.
    pub(crate) fn in_dtype(self, operation: &'static str, dtype: DType) -> Result<Constant> {
        let refuse = |problem: String| Err(Error::invalid(operation, problem));
        let exact = match self.0 {
            Kind::Bool(value) => constant_of(value, DType::Bool),
            Kind::Integer(value) => constant_of(value, DType::I64),
            Kind::Float(value) if dtype.real().is_float() => constant_of(value, DType::F64),
            Kind::Complex(value) if dtype.is_complex() => {
                return Ok(cast_constant(constant_of(value, DType::ComplexF64), dtype));
            }
            Kind::Float(value) => {
                let advice = DTypeSet::Float.advise_cast(dtype);
                return refuse(format!("{value:?} is a float, and the tensor is {dtype}{advice}"));
            }
            Kind::Complex(value) => {
                let advice = DTypeSet::Complex.advise_cast(dtype);
                return refuse(format!("{value} is complex, and the tensor is {dtype}{advice}"));
            }
        };
        // For a complex dtype, the constant's remaining bytes are zero, and become the imaginary
        // part.
        let constant = cast_constant(exact, dtype.real()).reinterpret(dtype);
        match self.0 {
            Kind::Integer(value)
                if !dtype.real().is_float() && cast_constant(constant, DType::I64) != exact
                    || dtype.real() == DType::F16
                        && value.unsigned_abs() > f16::MAX.to_f64() as u64 =>
            {
                refuse(format!("{value} is out of range for {dtype}"))
            }
            _ => Ok(constant),
        }
    }
}
