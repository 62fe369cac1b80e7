//! What depthwise convolution and pooling compute from the taps of a window.

use crate::vector::Vector;

pub(super) trait Fold {
    const HAS_WEIGHTS: bool = false;
    /// The value of the padding, and of a total before its first tap.
    const NEUTRAL: f32 = 0.0;

    fn take<V: Vector>(total: V, value: V, weight: V) -> V;

    #[inline(always)]
    fn finish<V: Vector>(total: V, _taps: usize) -> V {
        total
    }
}

pub(super) struct WeightedSum;
pub(super) struct Mean;
pub(super) struct Maximum;

impl Fold for WeightedSum {
    const HAS_WEIGHTS: bool = true;

    #[inline(always)]
    fn take<V: Vector>(total: V, value: V, weight: V) -> V {
        value.mul_add(weight, total)
    }
}

impl Fold for Mean {
    #[inline(always)]
    fn take<V: Vector>(total: V, value: V, _: V) -> V {
        total + value
    }

    #[inline(always)]
    fn finish<V: Vector>(total: V, taps: usize) -> V {
        total / V::splat(taps as f32)
    }
}

impl Fold for Maximum {
    const NEUTRAL: f32 = f32::NEG_INFINITY;

    #[inline(always)]
    fn take<V: Vector>(total: V, value: V, _: V) -> V {
        // `at_least` ignores a value that is NaN, and the sum brings it back.
        let greater = total.at_least(value);
        value.if_less(V::splat(f32::INFINITY), greater, greater + value)
    }
}
