//! The loop of each element-wise operation, for each type that the CPU computes in.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use core_types::{Complex, DType};

use super::op::Op;
use crate::cpu::maths::Elementary;
use crate::cpu::{with_vectors, with_word};
use crate::number::held;

/// From the elements of up to three inputs to the results. All are aligned. Inputs with fewer
/// elements than that have one length, and repeat.
pub(super) type Function = fn([&[u8]; 3], &mut [u8]);

/// The dtype in which `op` sees an operand. What only moves elements needs no conversion.
pub(super) fn computed_in(op: Op, stored: DType) -> DType {
    if op.only_moves() { stored } else { held(stored) }
}

/// A `Function` that applies this closure to each element.
macro_rules! each {
    (|$a:ident: $type:ty| $result:expr) => {
        |[a, ..], to| {
            map(
                [a; 3],
                to,
                #[inline(always)]
                |$a: $type, _: $type, _: $type| $result,
            )
        }
    };
    (|$a:ident, $b:ident: $type:ty| $result:expr) => {
        |[a, b, _], to| {
            map(
                [a, b, b],
                to,
                #[inline(always)]
                |$a: $type, $b: $type, _: $type| $result,
            )
        }
    };
    (|$a:ident: $first:ty, $b:ident, $c:ident: $type:ty| $result:expr) => {
        |inputs, to| {
            map(
                inputs,
                to,
                #[inline(always)]
                |$a: $first, $b: $type, $c: $type| $result,
            )
        }
    };
}

#[inline(always)]
fn map<A: Pod, B: Pod, R: Pod>(
    [a, b, c]: [&[u8]; 3],
    to: &mut [u8],
    function: impl Fn(A, B, B) -> R,
) {
    let (a, b, c, to) = (cast_slice(a), cast_slice(b), cast_slice(c), cast_slice_mut::<u8, R>(to));
    with_vectors(
        #[inline(always)]
        move || {
            let (len, period) = (to.len(), a.len().min(b.len()).min(c.len()));
            let [step_a, step_b, step_c] =
                [a.len(), b.len(), c.len()].map(|own| if own < len { 0 } else { period });
            for (piece, to) in to.chunks_mut(period).enumerate() {
                let (a, b, c) = (&a[piece * step_a..], &b[piece * step_b..], &c[piece * step_c..]);
                for (((to, &a), &b), &c) in to.iter_mut().zip(a).zip(b).zip(c) {
                    *to = function(a, b, c);
                }
            }
        },
    );
}

/// What integers and floats share. `$is_nan` tests a value.
macro_rules! ordered {
    ($op:expr, $T:ty, $is_nan:expr) => {{
        const ZERO: $T = 0 as $T;
        #[inline(always)]
        fn least(a: $T, b: $T) -> $T {
            if b < a || $is_nan(b) { b } else { a }
        }
        #[inline(always)]
        fn greatest(a: $T, b: $T) -> $T {
            if b > a || $is_nan(b) { b } else { a }
        }
        match $op {
            Op::Sign => each!(|a: $T| if a > ZERO {
                1 as $T
            } else if a < ZERO {
                -1 as $T
            } else {
                a
            }),
            Op::Relu => each!(|a: $T| if a < ZERO { ZERO } else { a }),
            Op::Minimum => each!(|a, b: $T| least(a, b)),
            Op::Maximum => each!(|a, b: $T| greatest(a, b)),
            Op::Clamp => each!(|a: $T, low, high: $T| least(greatest(a, low), high)),
            Op::Eq => each!(|a, b: $T| u8::from(a == b)),
            Op::Ne => each!(|a, b: $T| u8::from(a != b)),
            Op::Lt => each!(|a, b: $T| u8::from(a < b)),
            Op::Le => each!(|a, b: $T| u8::from(a <= b)),
            Op::Gt => each!(|a, b: $T| u8::from(a > b)),
            Op::Ge => each!(|a, b: $T| u8::from(a >= b)),
            other => unreachable!("{other:?} does not take {}", stringify!($T)),
        }
    }};
}

macro_rules! integers {
    ($op:expr, $T:ty) => {
        match $op {
            Op::Neg => each!(|a: $T| a.wrapping_neg()),
            Op::Abs => each!(|a: $T| a.wrapping_abs()),
            Op::Not => each!(|a: $T| !a),
            Op::Add => each!(|a, b: $T| a.wrapping_add(b)),
            Op::Sub => each!(|a, b: $T| a.wrapping_sub(b)),
            Op::Mul => each!(|a, b: $T| a.wrapping_mul(b)),
            Op::Div => each!(|a, b: $T| if b == 0 { 0 } else { a.wrapping_div(b) }),
            Op::Rem => each!(|a, b: $T| if b == 0 { 0 } else { a.wrapping_rem(b) }),
            Op::Pow => each!(|a, b: $T| integer_power(a.into(), b.into()) as $T),
            Op::And => each!(|a, b: $T| a & b),
            Op::Or => each!(|a, b: $T| a | b),
            Op::Xor => each!(|a, b: $T| a ^ b),
            other => ordered!(other, $T, |_| false),
        }
    };
}

fn integer_power(mut base: i64, mut exponent: i64) -> i64 {
    if exponent < 0 && base.unsigned_abs() != 1 {
        return 0;
    }
    let mut result = 1_i64;
    exponent &= i64::MAX;
    while exponent > 0 {
        result = result.wrapping_mul(if exponent & 1 == 1 { base } else { 1 });
        (base, exponent) = (base.wrapping_mul(base), exponent >> 1);
    }
    result
}

macro_rules! floats {
    ($op:expr, $T:ident) => {
        match $op {
            Op::Neg => each!(|a: $T| -a),
            Op::Abs => each!(|a: $T| a.abs()),
            Op::Floor => each!(|a: $T| a.floor()),
            Op::Ceil => each!(|a: $T| a.ceil()),
            Op::Round => each!(|a: $T| a.round_ties_even()),
            Op::Reciprocal => each!(|a: $T| 1.0 / a),
            Op::IsNan => each!(|a: $T| u8::from(a.is_nan())),
            Op::Sqrt => each!(|a: $T| a.sqrt()),
            Op::Rsqrt => each!(|a: $T| 1.0 / a.sqrt()),
            Op::Exp => each!(|a: $T| a.exponential()),
            Op::Log => each!(|a: $T| a.logarithm()),
            Op::Sin => each!(|a: $T| a.sin()),
            Op::Cos => each!(|a: $T| a.cos()),
            Op::Tanh => each!(|a: $T| a.hyperbolic_tangent()),
            Op::Erf => each!(|a: $T| a.error_function()),
            Op::Sigmoid => each!(|a: $T| 1.0 / (1.0 + (-a).exponential())),
            Op::Silu => each!(|a: $T| a / (1.0 + (-a).exponential())),
            Op::Gelu => each!(|a: $T| a
                * 0.5
                * (1.0 + (a * std::$T::consts::FRAC_1_SQRT_2).error_function())),
            Op::Add => each!(|a, b: $T| a + b),
            Op::Sub => each!(|a, b: $T| a - b),
            Op::Mul => each!(|a, b: $T| a * b),
            Op::Div => each!(|a, b: $T| a / b),
            Op::Rem => each!(|a, b: $T| a % b),
            Op::Pow => each!(|a, b: $T| if b == 2.0 { a * a } else { a.powf(b) }),
            Op::Atan2 => each!(|a, b: $T| a.atan2(b)),
            Op::LeakyRelu => each!(|a, slope: $T| if a < 0.0 { a * slope } else { a }),
            Op::Softmax => each!(|a: $T, most, sum: $T| (a - most).exponential() / sum),
            other => ordered!(other, $T, $T::is_nan),
        }
    };
}

macro_rules! complex {
    ($op:expr, $T:ty) => {{
        type C = Complex<$T>;
        /// Smith's method, which squares nothing and so does not overflow early.
        #[inline(always)]
        fn divide(a: C, b: C) -> C {
            let turn = |z: C| if b.re.abs() < b.im.abs() { C::new(z.im, -z.re) } else { z };
            let (top, bottom) = (turn(a), turn(b));
            let ratio = bottom.im / bottom.re;
            let quotient = C::new(top.re + top.im * ratio, top.im - top.re * ratio)
                / (bottom.re + bottom.im * ratio);
            if b == C::ZERO { a / 0.0 } else { quotient }
        }
        match $op {
            Op::Neg => each!(|a: C| -a),
            Op::Conj => each!(|a: C| a.conj()),
            // The squares of an `f32` fit an `f64`, and that loop vectorises.
            Op::Magnitude if size_of::<$T>() == 4 => each!(|a: C| {
                let (re, im) = (f64::from(a.re), f64::from(a.im));
                if re.is_infinite() || im.is_infinite() {
                    <$T>::INFINITY
                } else {
                    (re * re + im * im).sqrt() as $T
                }
            }),
            Op::Magnitude => each!(|a: C| a.re.hypot(a.im)),
            Op::Angle => each!(|a: C| a.im.atan2(a.re)),
            Op::Add => each!(|a, b: C| a + b),
            Op::Sub => each!(|a, b: C| a - b),
            Op::Mul => each!(|a, b: C| a * b),
            Op::Div => each!(|a, b: C| divide(a, b)),
            Op::Eq => each!(|a, b: C| u8::from(a == b)),
            Op::Ne => each!(|a, b: C| u8::from(a != b)),
            other => unreachable!("{other:?} does not take complex numbers"),
        }
    }};
}

/// `op` takes `dtype`.
pub(super) fn function(op: Op, dtype: DType) -> Function {
    match (op, held(dtype)) {
        (Op::Copy, _) => each!(|byte: u8| byte),
        (Op::Where, _) => {
            with_word!(dtype.size(), Word => each!(|holds: u8, a, b: Word| if holds != 0 { a } else { b }))
        }
        (Op::Not, _) if dtype == DType::Bool => each!(|a: i32| a ^ 1),
        (_, DType::I32) => integers!(op, i32),
        (_, DType::I64) => integers!(op, i64),
        (_, DType::F32) => floats!(op, f32),
        (_, DType::F64) => floats!(op, f64),
        (_, DType::ComplexF32) => complex!(op, f32),
        _ => complex!(op, f64),
    }
}
