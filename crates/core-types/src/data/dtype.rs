//! Element types.

use std::fmt;

use num_complex::Complex;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// True or false, in one byte. Any byte but zero is true.
    Bool,
    /// Unsigned 8-bit integer.
    U8,
    /// Signed 8-bit integer.
    I8,
    /// Unsigned 16-bit integer.
    U16,
    /// Signed 16-bit integer.
    I16,
    /// Signed 32-bit integer.
    I32,
    /// Signed 64-bit integer.
    I64,
    /// IEEE 754 half precision.
    F16,
    /// bfloat16: the upper 16 bits of an `f32`.
    BF16,
    /// IEEE 754 single precision.
    F32,
    /// IEEE 754 double precision.
    F64,
    /// A real and an imaginary `f16`.
    ComplexF16,
    /// A real and an imaginary `f32`: NumPy's `complex64`.
    ComplexF32,
    /// A real and an imaginary `f64`.
    ComplexF64,
}

impl DType {
    /// Every dtype.
    pub const ALL: &[Self] = &[
        Self::Bool,
        Self::U8,
        Self::I8,
        Self::U16,
        Self::I16,
        Self::I32,
        Self::I64,
        Self::F16,
        Self::BF16,
        Self::F32,
        Self::F64,
        Self::ComplexF16,
        Self::ComplexF32,
        Self::ComplexF64,
    ];

    /// The size of one element in bytes, which is also its alignment.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::F32 | Self::ComplexF16 => 4,
            Self::I64 | Self::F64 | Self::ComplexF32 => 8,
            Self::ComplexF64 => 16,
        }
    }

    /// Whether this is an integer type, which [`Bool`](Self::Bool) is not.
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::U8 | Self::I8 | Self::U16 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether this is a real floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether this is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::ComplexF16 | Self::ComplexF32 | Self::ComplexF64)
    }

    /// The type of a complex type's real and imaginary parts. Any other type is returned unchanged.
    pub const fn real(self) -> Self {
        match self {
            Self::ComplexF16 => Self::F16,
            Self::ComplexF32 => Self::F32,
            Self::ComplexF64 => Self::F64,
            real => real,
        }
    }

    /// The complex type whose parts have this precision, if there is one.
    pub const fn complex(self) -> Option<Self> {
        match self.real() {
            Self::F16 => Some(Self::ComplexF16),
            Self::F32 => Some(Self::ComplexF32),
            Self::F64 => Some(Self::ComplexF64),
            _ => None,
        }
    }

    /// The name in Rust's spelling, such as `f32`. A complex type has a `c` in front, as in `cf32`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::U8 => "u8",
            Self::I8 => "i8",
            Self::U16 => "u16",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::ComplexF16 => "cf16",
            Self::ComplexF32 => "cf32",
            Self::ComplexF64 => "cf64",
        }
    }

    /// NumPy's name, such as `float32`; or PyTorch's, where NumPy lacks the type.
    #[doc(hidden)]
    pub const fn python_name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::U8 => "uint8",
            Self::I8 => "int8",
            Self::U16 => "uint16",
            Self::I16 => "int16",
            Self::I32 => "int32",
            Self::I64 => "int64",
            Self::F16 => "float16",
            Self::BF16 => "bfloat16",
            Self::F32 => "float32",
            Self::F64 => "float64",
            Self::ComplexF16 => "complex32",
            Self::ComplexF32 => "complex64",
            Self::ComplexF64 => "complex128",
        }
    }

    /// Whether a cast from `other` to this type keeps every value exactly.
    #[doc(hidden)]
    pub fn holds(self, other: Self) -> bool {
        let ([digits, range], [other_digits, other_range]) = (self.bits(), other.bits());
        let is_unsigned = |dtype| matches!(dtype, Self::Bool | Self::U8 | Self::U16);
        (digits >= other_digits && range >= other_range)
            && (self.is_complex() || !other.is_complex())
            && (!is_unsigned(self) || is_unsigned(other))
    }

    /// The narrowest type that [`holds`](Self::holds) both. There is no such type for `i64` and a
    /// float.
    #[doc(hidden)]
    pub fn holding_both(self, other: Self) -> Option<Self> {
        Self::ALL.iter().copied().find(|wide| wide.holds(self) && wide.holds(other))
    }

    /// The bits of a value's magnitude or significand, and those of its exponent.
    const fn bits(self) -> [u32; 2] {
        match self {
            Self::Bool => [1, 0],
            Self::U8 => [8, 0],
            Self::I8 => [7, 0],
            Self::U16 => [16, 0],
            Self::I16 => [15, 0],
            Self::I32 => [31, 0],
            Self::I64 => [63, 0],
            Self::F16 | Self::ComplexF16 => [11, 5],
            Self::BF16 => [8, 8],
            Self::F32 | Self::ComplexF32 => [24, 8],
            Self::F64 | Self::ComplexF64 => [53, 11],
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// A Rust type that holds one element of a [`DType`].
///
/// The 16-bit floats are those of the `half` crate, and complex numbers those of `num-complex`.
pub trait Element: sealed::Plain + fmt::Debug + PartialEq + Send + Sync {
    /// The dtype that this type stands for.
    const DTYPE: DType;
}

/// An [`Element`] or a `bool`. Not every byte is a valid `bool`, so booleans are copied out of a
/// tensor and never borrowed.
pub trait Scalar: sealed::Stored + fmt::Debug + PartialEq + Send + Sync {}

impl<T: Element> Scalar for T {}
impl Scalar for bool {}

mod sealed {
    use super::{DType, Element};

    pub trait Plain: bytemuck::Pod {}

    pub trait Stored: bytemuck::NoUninit {
        const STORED_DTYPE: DType;
        type Bits: Element;

        fn from_stored(bits: Vec<Self::Bits>) -> Vec<Self>;
    }

    impl<T: Element> Stored for T {
        const STORED_DTYPE: DType = T::DTYPE;
        type Bits = T;

        fn from_stored(bits: Vec<T>) -> Vec<T> {
            bits
        }
    }

    impl Stored for bool {
        const STORED_DTYPE: DType = DType::Bool;
        type Bits = u8;

        fn from_stored(bits: Vec<u8>) -> Vec<bool> {
            bits.into_iter().map(|byte| byte != 0).collect()
        }
    }
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl sealed::Plain for $rust {}
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(
    u8 => U8, i8 => I8, u16 => U16, i16 => I16, i32 => I32, i64 => I64,
    half::f16 => F16, half::bf16 => BF16, f32 => F32, f64 => F64,
    Complex<half::f16> => ComplexF16, Complex<f32> => ComplexF32, Complex<f64> => ComplexF64
);
