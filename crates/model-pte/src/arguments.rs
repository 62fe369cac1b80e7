//! The arguments of a call, as the types that operators work with.
//!
//! An argument is asked for by its position in the operator's schema. Its name is for the error.
//!
//! ```text
//! let input = call.tensor(0, "input")?;
//! let weight: Option<&Tensor> = call.get(1, "weight")?;
//! let axes: Vec<isize> = call.get(2, "dim")?;
//! let epsilon = call.get_or(3, "eps", 1e-5)?;
//! ```

use core_tensor::{Number, Tensor};
use core_types::{DType, Error, Result};

use crate::call::Call;
use crate::value::Value;

impl<'a> Call<'a> {
    /// An argument that must be there, unless `T` is an `Option`.
    pub(crate) fn get<T: Argument<'a>>(&self, position: usize, name: &'static str) -> Result<T> {
        T::from_value(self.arguments.get(position).unwrap_or(&Value::None))
            .map_err(|reason| Error::invalid(name, reason))
    }

    /// An argument that is `default` if it is left out or is `None`.
    pub(crate) fn get_or<T: Argument<'a>>(
        &self,
        position: usize,
        name: &'static str,
        default: T,
    ) -> Result<T> {
        Ok(self.get::<Option<T>>(position, name)?.unwrap_or(default))
    }

    pub(crate) fn tensor(&self, position: usize, name: &'static str) -> Result<&'a Tensor> {
        self.get(position, name)
    }

    /// A list of `count` values, such as the strides of a window. One value stands for all. It is
    /// `None` if the argument is left out or is empty.
    pub(crate) fn for_each_axis<T: Argument<'a> + Clone>(
        &self,
        position: usize,
        name: &'static str,
        count: usize,
    ) -> Result<Option<Vec<T>>> {
        let values: Vec<T> = self.get_or(position, name, Vec::new())?;
        match values.len() {
            0 => Ok(None),
            1 => Ok(Some(vec![values[0].clone(); count])),
            len if len == count => Ok(Some(values)),
            len => Err(Error::invalid(name, format!("expected 1 or {count} values, got {len}"))),
        }
    }
}

/// A type that an argument can be read as. Axes are `isize`, and sizes are `usize`.
pub(crate) trait Argument<'a>: Sized {
    /// The error is the reason why the value is not of this type.
    fn from_value(value: &'a Value) -> Result<Self, String>;
}

fn expected<T>(wanted: &str, value: &Value) -> Result<T, String> {
    Err(format!("expected {wanted}, got {}", value.kind()))
}

macro_rules! arguments {
    ($($type:ty, $wanted:literal { $($pattern:pat $(if $guard:expr)? => $result:expr,)* })*) => {$(
        impl<'a> Argument<'a> for $type {
            fn from_value(value: &'a Value) -> Result<Self, String> {
                match value {
                    $($pattern $(if $guard)? => Ok($result),)*
                    _ => expected($wanted, value),
                }
            }
        }
    )*};
}

arguments! {
    &'a Tensor, "a tensor" {
        Value::Tensor(tensor) => tensor,
    }
    &'a str, "a string" {
        Value::String(text) => &**text,
    }
    bool, "a bool" {
        Value::Bool(value) => *value,
        Value::Int(value @ (0 | 1)) => *value == 1,
    }
    i64, "an integer" {
        Value::Int(value) => *value,
        Value::Bool(value) => i64::from(*value),
        // The Vulkan delegate stores equal numbers once, so the integer 1 may be there as 1.0.
        Value::Double(value) if value.fract() == 0.0 => *value as i64,
    }
    f64, "a number" {
        Value::Double(value) => *value,
        Value::Int(value) => *value as f64,
        Value::Bool(value) => f64::from(*value),
    }
    Number, "a number" {
        Value::Double(value) => Number::from(*value),
        Value::Int(value) => Number::from(*value),
        Value::Bool(value) => Number::from(*value),
    }
}

impl<'a> Argument<'a> for &'a Value {
    fn from_value(value: &'a Value) -> Result<Self, String> {
        Ok(value)
    }
}

impl Argument<'_> for isize {
    fn from_value(value: &Value) -> Result<Self, String> {
        let value = i64::from_value(value)?;
        value.try_into().map_err(|_| format!("{value} is out of range"))
    }
}

impl Argument<'_> for usize {
    fn from_value(value: &Value) -> Result<Self, String> {
        let value = isize::from_value(value)?;
        value.try_into().map_err(|_| format!("it must not be negative, and is {value}"))
    }
}

impl Argument<'_> for DType {
    fn from_value(value: &Value) -> Result<Self, String> {
        let Value::Int(code) = *value else { return expected("a dtype", value) };
        dtype_of_code(code).ok_or_else(|| format!("PyTorch's dtype {code} is not supported"))
    }
}

/// The dtype that has this number in PyTorch's `ScalarType`.
pub(crate) fn dtype_of_code(code: i64) -> Option<DType> {
    Some(match code {
        0 => DType::U8,
        1 => DType::I8,
        2 => DType::I16,
        3 => DType::I32,
        4 => DType::I64,
        5 => DType::F16,
        6 => DType::F32,
        7 => DType::F64,
        8 => DType::ComplexF16,
        9 => DType::ComplexF32,
        10 => DType::ComplexF64,
        11 => DType::Bool,
        15 => DType::BF16,
        27 => DType::U16,
        _ => return None,
    })
}

impl<'a, T: Argument<'a>> Argument<'a> for Option<T> {
    fn from_value(value: &'a Value) -> Result<Self, String> {
        if matches!(value, Value::None) { Ok(None) } else { T::from_value(value).map(Some) }
    }
}

/// A single value is a list of one, as `int[1]` in a schema allows.
impl<'a, T: Argument<'a>> Argument<'a> for Vec<T> {
    fn from_value(value: &'a Value) -> Result<Self, String> {
        match value {
            Value::List(items) => items.iter().map(T::from_value).collect(),
            Value::None => expected("a list", value),
            single => Ok(vec![T::from_value(single)?]),
        }
    }
}
