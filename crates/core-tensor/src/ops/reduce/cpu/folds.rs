//! The running totals of the CPU's reductions.

use std::marker::PhantomData;

use bytemuck::Pod;
use core_types::Element;

use crate::cpu::maths::Elementary;

/// A reduction: `of` makes the total of one element, `join` combines two totals in any order, and
/// `finish` gives the output.
pub(crate) trait Fold: 'static {
    type Value: Element;
    type Total: Pod + Send + Sync;
    type Output: Element;
    /// The total of no elements.
    const EMPTY: Self::Total;

    fn of(value: Self::Value, shift: Self::Value, index: i64) -> Self::Total;
    fn join(first: Self::Total, second: Self::Total) -> Self::Total;
    fn finish(total: Self::Total, divisor: f64) -> Self::Output;
}

pub(crate) struct Sum<Value>(PhantomData<Value>);

impl Fold for Sum<f32> {
    type Value = f32;
    type Total = f64;
    type Output = f32;
    const EMPTY: f64 = 0.0;

    #[inline(always)]
    fn of(value: f32, _: f32, _: i64) -> f64 {
        value.into()
    }

    #[inline(always)]
    fn join(first: f64, second: f64) -> f64 {
        first + second
    }

    fn finish(total: f64, divisor: f64) -> f32 {
        (total / divisor) as f32
    }
}

/// A compensated sum: the total is the rounded sum, and its rounding error (Knuth's two-sum).
impl Fold for Sum<f64> {
    type Value = f64;
    type Total = [f64; 2];
    type Output = f64;
    const EMPTY: [f64; 2] = [0.0; 2];

    #[inline(always)]
    fn of(value: f64, _: f64, _: i64) -> [f64; 2] {
        [value, -0.0]
    }

    #[inline(always)]
    fn join([first, first_loss]: [f64; 2], [second, second_loss]: [f64; 2]) -> [f64; 2] {
        let sum = first + second;
        let taken = sum - first;
        [sum, first_loss + ((first - (sum - taken)) + (second - taken) + second_loss)]
    }

    fn finish([sum, loss]: [f64; 2], divisor: f64) -> f64 {
        (if loss.is_finite() { sum + loss } else { sum }) / divisor
    }
}

macro_rules! integer_sums {
    ($($value:ty),*) => {$(
        impl Fold for Sum<$value> {
            type Value = $value;
            type Total = i64;
            type Output = i64;
            const EMPTY: i64 = 0;

            #[inline(always)]
            fn of(value: $value, _: $value, _: i64) -> i64 {
                value.into()
            }

            #[inline(always)]
            fn join(first: i64, second: i64) -> i64 {
                first.wrapping_add(second)
            }

            fn finish(total: i64, _: f64) -> i64 {
                total
            }
        }
    )*};
}
integer_sums!(i32, i64);

pub(super) struct Product<Value>(PhantomData<Value>);

macro_rules! products {
    ($($value:ty => $total:ty => $output:ty: $multiply:path;)*) => {$(
        impl Fold for Product<$value> {
            type Value = $value;
            type Total = $total;
            type Output = $output;
            const EMPTY: $total = 1 as $total;

            #[inline(always)]
            fn of(value: $value, _: $value, _: i64) -> $total {
                value.into()
            }

            #[inline(always)]
            fn join(first: $total, second: $total) -> $total {
                $multiply(first, second)
            }

            fn finish(total: $total, _: f64) -> $output {
                total as $output
            }
        }
    )*};
}
products! {
    i32 => i64 => i64: i64::wrapping_mul;
    i64 => i64 => i64: i64::wrapping_mul;
    f32 => f64 => f32: std::ops::Mul::mul;
    f64 => f64 => f64: std::ops::Mul::mul;
}

pub(super) struct Exponentials<Sum>(PhantomData<Sum>);

impl<S: Fold<Value: Elementary + std::ops::Sub<Output = S::Value>>> Fold for Exponentials<S> {
    type Value = S::Value;
    type Total = S::Total;
    type Output = S::Output;
    const EMPTY: S::Total = S::EMPTY;

    #[inline(always)]
    fn of(value: S::Value, shift: S::Value, index: i64) -> S::Total {
        S::of((value - shift).exponential(), shift, index)
    }

    #[inline(always)]
    fn join(first: S::Total, second: S::Total) -> S::Total {
        S::join(first, second)
    }

    fn finish(total: S::Total, divisor: f64) -> S::Output {
        S::finish(total, divisor)
    }
}

pub(crate) trait Ordered: Element + PartialOrd {
    const LOWEST: Self;
    const HIGHEST: Self;

    fn is_nan(self) -> bool;
    /// An integer that sorts as the value does. Both zeros give the same integer.
    fn rank(self) -> i64;
}

macro_rules! ordered {
    (integers $($integer:ty),*; floats $($float:ty: $bits:ty),*) => {
        $(impl Ordered for $integer {
            const LOWEST: Self = Self::MIN;
            const HIGHEST: Self = Self::MAX;

            #[inline(always)]
            fn is_nan(self) -> bool {
                false
            }

            #[inline(always)]
            fn rank(self) -> i64 {
                self.into()
            }
        })*
        $(impl Ordered for $float {
            const LOWEST: Self = Self::NEG_INFINITY;
            const HIGHEST: Self = Self::INFINITY;

            #[inline(always)]
            fn is_nan(self) -> bool {
                self.is_nan()
            }

            #[inline(always)]
            fn rank(self) -> i64 {
                let size = self.abs().to_bits() as $bits;
                (if self < 0.0 { -size } else { size }).into()
            }
        })*
    };
}
ordered!(integers i32, i64; floats f32: i32, f64: i64);

pub(super) struct Extreme<Value, const IS_LEAST: bool>(PhantomData<Value>);

impl<Value: Ordered, const IS_LEAST: bool> Fold for Extreme<Value, IS_LEAST> {
    type Value = Value;
    type Total = Value;
    type Output = Value;
    const EMPTY: Value = if IS_LEAST { Value::HIGHEST } else { Value::LOWEST };

    #[inline(always)]
    fn of(value: Value, _: Value, _: i64) -> Value {
        value
    }

    #[inline(always)]
    fn join(first: Value, second: Value) -> Value {
        let is_beyond = if IS_LEAST { second < first } else { second > first };
        if is_beyond | second.is_nan() { second } else { first }
    }

    fn finish(total: Value, _: f64) -> Value {
        total
    }
}

/// The total is a score, of which the highest wins, and an index, which breaks ties.
pub(super) struct IndexOfExtreme<Value, const IS_LEAST: bool>(PhantomData<Value>);

impl<Value: Ordered, const IS_LEAST: bool> Fold for IndexOfExtreme<Value, IS_LEAST> {
    type Value = Value;
    type Total = [i64; 2];
    type Output = i64;
    const EMPTY: [i64; 2] = [i64::MIN, i64::MAX];

    #[inline(always)]
    fn of(value: Value, _: Value, index: i64) -> [i64; 2] {
        let score = if IS_LEAST { !value.rank() } else { value.rank() };
        [if value.is_nan() { i64::MAX } else { score }, index]
    }

    #[inline(always)]
    fn join(first: [i64; 2], second: [i64; 2]) -> [i64; 2] {
        let wins = (second[0] > first[0]) | (second[0] == first[0]) & (second[1] < first[1]);
        if wins { second } else { first }
    }

    fn finish([_, index]: [i64; 2], _: f64) -> i64 {
        index
    }
}
