//! One element of any dtype, on the host.

use core_tensor::{Complex, DType, Number};
use fastrand::Rng;
use half::{bf16, f16};

/// A value of any dtype, exactly. A `bool` is an integer.
#[derive(Clone, Copy, Debug)]
pub(super) enum Value {
    Integer(i64),
    Float(f64),
    Complex(Complex<f64>),
}

impl Value {
    pub(super) fn decode(dtype: DType, bytes: &[u8]) -> Self {
        use bytemuck::pod_read_unaligned as read;
        match dtype {
            DType::Bool | DType::U8 => Self::Integer(read::<u8>(bytes).into()),
            DType::I8 => Self::Integer(read::<i8>(bytes).into()),
            DType::U16 => Self::Integer(read::<u16>(bytes).into()),
            DType::I16 => Self::Integer(read::<i16>(bytes).into()),
            DType::I32 => Self::Integer(read::<i32>(bytes).into()),
            DType::I64 => Self::Integer(read(bytes)),
            DType::F16 => Self::Float(read::<f16>(bytes).into()),
            DType::BF16 => Self::Float(read::<bf16>(bytes).into()),
            DType::F32 => Self::Float(read::<f32>(bytes).into()),
            DType::F64 => Self::Float(read(bytes)),
            _ => {
                let (re, im) = bytes.split_at(bytes.len() / 2);
                let [re, im] = [re, im].map(|part| Self::decode(dtype.real(), part).float());
                Self::Complex(Complex::new(re, im))
            }
        }
    }

    /// Casts by the documented rule: Rust's `as`, with `f16` and `bf16` converted through `f32`.
    pub(super) fn encode(self, dtype: DType) -> Vec<u8> {
        macro_rules! cast {
            ($to:ty) => {
                match self {
                    Self::Integer(value) => value as $to,
                    other => other.float() as $to,
                }
            };
        }
        match dtype {
            DType::Bool => vec![u8::from(cast!(f64) != 0.0)],
            DType::U8 => cast!(u8).to_ne_bytes().into(),
            DType::I8 => cast!(i8).to_ne_bytes().into(),
            DType::U16 => cast!(u16).to_ne_bytes().into(),
            DType::I16 => cast!(i16).to_ne_bytes().into(),
            DType::I32 => cast!(i32).to_ne_bytes().into(),
            DType::I64 => cast!(i64).to_ne_bytes().into(),
            DType::F16 => f16::from_f32(cast!(f32)).to_ne_bytes().into(),
            DType::BF16 => bf16::from_f32(cast!(f32)).to_ne_bytes().into(),
            DType::F32 => cast!(f32).to_ne_bytes().into(),
            DType::F64 => cast!(f64).to_ne_bytes().into(),
            _ => {
                let Complex { re, im } = self.complex();
                [re, im].map(|part| Self::Float(part).encode(dtype.real())).concat()
            }
        }
    }

    pub(super) fn cast(self, dtype: DType) -> Self {
        Self::decode(dtype, &self.encode(dtype))
    }

    pub(super) fn integer(self) -> i64 {
        match self {
            Self::Integer(value) => value,
            other => other.float() as i64,
        }
    }

    pub(super) fn float(self) -> f64 {
        self.complex().re
    }

    pub(super) fn complex(self) -> Complex<f64> {
        match self {
            Self::Integer(value) => (value as f64).into(),
            Self::Float(value) => value.into(),
            Self::Complex(value) => value,
        }
    }

    /// A multiple of a quarter, or a small integer: sums and products of these are exact.
    pub(super) fn small(random: &mut Rng, dtype: DType) -> Self {
        let [re, im] = [(); 2].map(|()| random.i64(-8..=8));
        let quarters = Complex::new(re as f64, im as f64) / 4.0;
        match dtype {
            DType::Bool => Self::Integer(re & 1),
            _ if dtype.is_integer() => Self::Integer(re).cast(dtype),
            _ => Self::Complex(quarters).cast(dtype),
        }
    }

    /// Any value, and often one at an edge of its dtype.
    pub(super) fn any(random: &mut Rng, dtype: DType) -> Self {
        let float = |random: &mut Rng| (random.f64() - 0.5) * 2_f64.powi(random.i32(-6..7));
        let edges = [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 1000.5, -3e4];
        let value = match random.u8(..4) {
            0 => Self::small(random, dtype),
            _ if dtype.is_complex() => Self::Complex(Complex::new(float(random), float(random))),
            1 if dtype.is_float() => Self::Float(edges[random.usize(..edges.len())]),
            _ if dtype.is_float() => Self::Float(float(random)),
            1 => Self::Float([f64::MIN, f64::MAX][random.usize(..2)]),
            _ => Self::Integer(random.i64(..) >> random.u8(..64)),
        };
        value.cast(dtype)
    }

    /// Whether `other` is within `slack` of this. Integers, infinities and NaN must be the same.
    pub(super) fn is_near(self, other: Self, slack: f64) -> bool {
        match (self, other) {
            (Self::Integer(_), _) => self == other,
            _ => {
                let (ours, theirs) = (self.complex(), other.complex());
                let is_near = |a: f64, b: f64| {
                    a == b || a.is_nan() && b.is_nan() || a.is_finite() && (a - b).abs() <= slack
                };
                is_near(ours.re, theirs.re) && is_near(ours.im, theirs.im)
            }
        }
    }
}

/// Compares bit for bit, except that all NaNs are equal.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        let is_same = |a: f64, b: f64| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
        match (*self, *other) {
            (Self::Integer(a), Self::Integer(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => is_same(a, b),
            (Self::Complex(a), Self::Complex(b)) => is_same(a.re, b.re) && is_same(a.im, b.im),
            _ => false,
        }
    }
}

impl From<Value> for Number {
    fn from(value: Value) -> Self {
        match value {
            Value::Integer(value) => value.into(),
            Value::Float(value) => value.into(),
            Value::Complex(value) => value.into(),
        }
    }
}
