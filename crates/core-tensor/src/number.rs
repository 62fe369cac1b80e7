//! Single numbers, as operands.

use core_types::{Complex, DType, Error, Result};
use half::{bf16, f16};

use crate::checks::Takes;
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

/// A size, of which none reaches `i64::MAX`. A larger value saturates.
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

/// One element of a dtype.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Constant {
    bits: u128,
    pub(crate) dtype: DType,
}

impl Constant {
    pub(crate) fn zero(dtype: DType) -> Self {
        Self { bits: 0, dtype }
    }

    fn of<T: bytemuck::NoUninit>(value: T, dtype: DType) -> Self {
        let mut constant = Self::zero(dtype);
        constant.bytes_mut().copy_from_slice(bytemuck::bytes_of(&value));
        constant
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &bytemuck::bytes_of(&self.bits)[..self.dtype.size()]
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::bytes_of_mut(&mut self.bits)[..self.dtype.size()]
    }

    /// Both dtypes are complex, or neither is.
    pub(crate) fn cast(self, dtype: DType) -> Self {
        let mut result = Self::zero(dtype);
        converter(self.dtype, dtype)(self.bytes(), result.bytes_mut());
        result
    }
}

impl Number {
    /// The dtype in which it is kept: the widest of its kind.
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
        self.in_dtype(operation, if dtype.real().is_float() { held(dtype) } else { dtype })
    }

    /// The number as what tensors of `dtype` are compared with. It is rounded as their elements were,
    /// so that a tensor full of 0.1 equals 0.1; but never to zero or to an infinity.
    pub(crate) fn for_comparison(self, operation: &'static str, dtype: DType) -> Result<Constant> {
        let precise = self.for_arithmetic(operation, dtype)?;
        if precise.dtype == dtype {
            return Ok(precise);
        }
        let mut rounded = precise.cast(dtype).cast(precise.dtype);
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
            Kind::Bool(value) => Constant::of(value, DType::Bool),
            Kind::Integer(value) => Constant::of(value, DType::I64),
            Kind::Float(value) if dtype.real().is_float() => Constant::of(value, DType::F64),
            Kind::Complex(value) if dtype.is_complex() => {
                return Ok(Constant::of(value, DType::ComplexF64).cast(dtype));
            }
            Kind::Float(value) => {
                let advice = Takes::Floats.advise_cast(dtype);
                return refuse(format!("{value:?} is a float, and the tensor is {dtype}{advice}"));
            }
            Kind::Complex(value) => {
                let advice = Takes::Complex.advise_cast(dtype);
                return refuse(format!("{value} is complex, and the tensor is {dtype}{advice}"));
            }
        };
        // The imaginary part is the zeros that follow.
        let constant = Constant { dtype, ..exact.cast(dtype.real()) };
        match self.0 {
            Kind::Integer(value)
                if !dtype.real().is_float() && constant.cast(DType::I64).bits != exact.bits
                    || dtype.real() == DType::F16
                        && value.unsigned_abs() > f16::MAX.to_f64() as u64 =>
            {
                refuse(format!("{value} is out of range for {dtype}"))
            }
            _ => Ok(constant),
        }
    }
}

/// The dtype in which every device computes with `dtype`.
pub(crate) fn held(dtype: DType) -> DType {
    match dtype {
        DType::Bool | DType::U8 | DType::I8 | DType::U16 | DType::I16 => DType::I32,
        DType::F16 | DType::BF16 => DType::F32,
        DType::ComplexF16 => DType::ComplexF32,
        wide => wide,
    }
}
