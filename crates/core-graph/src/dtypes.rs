//! Which dtypes an operation accepts, and which it computes in.

use core_types::{DType, Error, Result};

/// The dtype in which every device computes with elements of `dtype`.
pub fn compute_dtype(dtype: DType) -> DType {
    match dtype {
        DType::Bool | DType::U8 | DType::I8 | DType::U16 | DType::I16 => DType::I32,
        DType::F16 | DType::BF16 => DType::F32,
        DType::ComplexF16 => DType::ComplexF32,
        wide => wide,
    }
}

/// Checks an operand that can have only one dtype.
///
/// # Errors
/// If the two differ.
pub fn check_dtype(operation: &'static str, expected: DType, actual: DType) -> Result<()> {
    if actual == expected {
        return Ok(());
    }
    Err(Error::DTypeMismatch { operation, expected, actual })
}

/// Checks two operands that must share a dtype.
///
/// # Errors
/// If they differ. The message names a cast that loses nothing, if there is one.
pub fn check_same_dtype(operation: &'static str, first: DType, second: DType) -> Result<()> {
    if first == second {
        return Ok(());
    }
    Err(Error::MixedDTypes { operation, first, second })
}

/// The dtypes that an operation accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DTypeSet {
    /// Every dtype.
    Any,
    /// All but `bool`.
    Number,
    /// Integers and floats.
    Real,
    /// Integers, floats and `bool`.
    Ordered,
    /// Integers and `bool`.
    Bits,
    /// Integers.
    Integer,
    /// Floats.
    Float,
    /// Floats and complex numbers.
    Inexact,
    /// Complex numbers.
    Complex,
}

impl DTypeSet {
    /// Whether `dtype` is in the set.
    pub fn contains(self, dtype: DType) -> bool {
        match self {
            Self::Any => true,
            Self::Number => dtype != DType::Bool,
            Self::Real => dtype.is_integer() || dtype.is_float(),
            Self::Ordered => !dtype.is_complex(),
            Self::Bits => !dtype.real().is_float(),
            Self::Integer => dtype.is_integer(),
            Self::Float => dtype.is_float(),
            Self::Inexact => dtype.real().is_float(),
            Self::Complex => dtype.is_complex(),
        }
    }

    /// Checks the dtype of an operand.
    ///
    /// # Errors
    /// If it is not in the set. The message says how to get a dtype that is.
    pub fn check(self, operation: &'static str, dtype: DType) -> Result<()> {
        let wanted = match self {
            _ if self.contains(dtype) => return Ok(()),
            Self::Any | Self::Number => "numbers",
            Self::Real | Self::Ordered => "real numbers",
            Self::Bits => "integers or bool",
            Self::Integer => "integers",
            Self::Float | Self::Inexact => "floats",
            Self::Complex => "complex numbers",
        };
        let advice = if dtype.is_complex() && !matches!(self, Self::Bits | Self::Integer) {
            "; take its real part or its magnitude first".into()
        } else {
            self.advise_cast(dtype)
        };
        Err(Error::invalid(operation, format!("it takes {wanted}, and got {dtype}{advice}")))
    }

    /// The end of an error message, which names a cast from `dtype` into this set. It is empty if
    /// every such cast could change a value.
    pub fn advise_cast(self, dtype: DType) -> String {
        [DType::F32, DType::F64, DType::ComplexF32, DType::ComplexF64]
            .into_iter()
            .find(|&wide| self.contains(wide) && wide.holds(dtype))
            .map_or_else(String::new, |wide| format!("; cast it, as in x.cast(DType::{wide:?})"))
    }
}
