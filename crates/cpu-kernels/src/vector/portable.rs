//! Four lanes in plain Rust, which the compiler turns into SSE2 or NEON.

use std::ops::{Add, Div, Mul, Sub};

use super::Vector;

#[derive(Clone, Copy)]
#[repr(align(16))]
pub(crate) struct Portable([f32; 4]);

impl Portable {
    #[inline(always)]
    fn from_fn(lane: impl Fn(usize) -> f32) -> Self {
        Self([lane(0), lane(1), lane(2), lane(3)])
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator for Portable {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::from_fn(|lane| self.0[lane].$method(other.0[lane]))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Vector for Portable {
    const LANES: usize = 4;
    // AArch64 has 32 vector registers, and others may have only 16.
    const TILE_WIDTH: usize = if cfg!(target_arch = "aarch64") { 4 } else { 2 };

    #[inline(never)]
    fn enable<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self([value; 4])
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { from.cast::<[f32; 4]>().read() })
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<[f32; 4]>().write(self.0) }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: the caller's promise.
        Self::from_fn(|lane| if lane < count { unsafe { *from.add(lane) } } else { 0.0 })
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        for lane in 0..Self::LANES {
            if lane < count {
                // SAFETY: the caller's promise.
                unsafe { *to.add(lane) = self.0[lane] };
            }
        }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // Without the instruction, a fused multiply-add is a slow call.
        if cfg!(any(target_arch = "aarch64", target_feature = "fma")) {
            Self::from_fn(|lane| self.0[lane].mul_add(factor.0[lane], addend.0[lane]))
        } else {
            self * factor + addend
        }
    }

    #[inline(always)]
    fn at_least(self, low: Self) -> Self {
        self.if_less(low, low, self)
    }

    #[inline(always)]
    fn at_most(self, high: Self) -> Self {
        high.if_less(self, high, self)
    }

    #[inline(always)]
    fn if_less(self, bound: Self, then: Self, otherwise: Self) -> Self {
        Self::from_fn(|at| if self.0[at] < bound.0[at] { then.0[at] } else { otherwise.0[at] })
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        let (Self([a, b, c, d]), Self([e, f, g, h])) = (self, other);
        [Self([a, e, b, f]), Self([c, g, d, h])]
    }

    #[inline(always)]
    fn shift_into_exponent(self) -> Self {
        Self::from_fn(|lane| f32::from_bits(self.0[lane].to_bits() << 23))
    }
}
