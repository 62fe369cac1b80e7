//! Vectors of `f32`, and the choice of an instruction set.
//!
//! A kernel is a function that is generic over [`Vector`]. [`with_vector`] gives it its type, and its
//! loops go inside [`Vector::enable`].

pub(crate) mod portable;
#[cfg(target_arch = "x86_64")]
pub(crate) mod x86;

use std::ffi::OsStr;
use std::ops::{Add, Div, Mul, Sub};
use std::sync::atomic::{AtomicU8, Ordering};

use core_types::{Error, Result};

const VARIABLE: &str = "FRAMESTRIDE_CPU_VECTORS";

/// The most lanes in any [`Vector`].
pub(crate) const MAX_LANES: usize = 16;

/// One SIMD register of `f32`.
///
/// Its methods are safe because an implementation is named only by [`with_vector`], which has proof
/// that the processor has its instructions.
pub(crate) trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const LANES: usize;
    /// The most vectors across a register tile of [`TILE_ROWS`](crate::microkernel::TILE_ROWS) rows.
    const TILE_WIDTH: usize;

    /// Runs `body` in a function of its own that may use these instructions. `body`, and every
    /// function or closure in it that handles vectors, must be `#[inline(always)]`. Otherwise each
    /// instruction becomes a call.
    fn enable<R>(body: impl FnOnce() -> R) -> R;

    fn splat(value: f32) -> Self;

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0.0)
    }

    /// # Safety
    /// `LANES` elements are readable. They need no alignment beyond that of `f32`.
    unsafe fn load(from: *const f32) -> Self;

    /// # Safety
    /// `LANES` elements are writable.
    unsafe fn store(self, to: *mut f32);

    /// Loads the first `count` lanes, and sets the others to zero.
    ///
    /// # Safety
    /// `count` is at most `LANES`, and that many elements are readable.
    unsafe fn load_first(from: *const f32, count: usize) -> Self;

    /// # Safety
    /// `count` is at most `LANES`, and that many elements are writable.
    unsafe fn store_first(self, to: *mut f32, count: usize);

    /// As many of the first elements as fit, and then zeros.
    #[inline(always)]
    fn read(from: &[f32]) -> Self {
        // SAFETY: neither reads beyond the slice.
        unsafe {
            if from.len() >= Self::LANES {
                Self::load(from.as_ptr())
            } else {
                Self::load_first(from.as_ptr(), from.len())
            }
        }
    }

    /// Writes as many of the first lanes as fit.
    #[inline(always)]
    fn write(self, to: &mut [f32]) {
        // SAFETY: neither writes beyond the slice.
        unsafe {
            if to.len() >= Self::LANES {
                self.store(to.as_mut_ptr());
            } else {
                self.store_first(to.as_mut_ptr(), to.len());
            }
        }
    }

    /// `self * factor + addend`, which is rounded once where the processor can do that.
    fn mul_add(self, factor: Self, addend: Self) -> Self;

    /// `if self < low { low } else { self }`, so NaN in `self` is kept, and NaN in `low` is ignored.
    fn at_least(self, low: Self) -> Self;

    /// `if self > high { high } else { self }`.
    fn at_most(self, high: Self) -> Self;

    /// `if self < bound { then } else { otherwise }`.
    fn if_less(self, bound: Self, then: Self, otherwise: Self) -> Self;

    /// Shifts the low nine bits of each lane into its sign and exponent, and clears its mantissa.
    fn shift_into_exponent(self) -> Self;

    /// The lanes of the two in turn: those of their first halves, and those of their second.
    fn interleave(self, other: Self) -> [Self; 2];

    /// The number of each lane.
    #[inline(always)]
    fn indices() -> Self {
        Self::read(&std::array::from_fn::<_, MAX_LANES, _>(|lane| lane as f32))
    }

    /// Combines the lanes in pairs, as a tree.
    #[inline(always)]
    fn reduce(self, combine: impl Fn(f32, f32) -> f32) -> f32 {
        let (mut lanes, mut len) = ([0.0; MAX_LANES], Self::LANES);
        self.write(&mut lanes);
        while len > 1 {
            len /= 2;
            for lane in 0..len {
                lanes[lane] = combine(lanes[lane], lanes[lane + len]);
            }
        }
        lanes[0]
    }

    /// The sum of the lanes.
    #[inline(always)]
    fn sum(self) -> f32 {
        self.reduce(|a, b| a + b)
    }
}

/// Transposes the square of the first `V::LANES` vectors.
#[inline(always)]
pub(crate) fn transposed<V: Vector>(mut square: [V; MAX_LANES]) -> [V; MAX_LANES] {
    // Each round rotates the bits of an element's number by one place.
    for _ in 0..V::LANES.ilog2() {
        let before = square;
        for pair in 0..V::LANES / 2 {
            [square[2 * pair], square[2 * pair + 1]] =
                before[pair].interleave(before[pair + V::LANES / 2]);
        }
    }
    square
}

/// In order of rising width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum InstructionSet {
    Portable,
    Avx2,
    Avx512,
}

impl InstructionSet {
    const ALL: [Self; 3] = [Self::Portable, Self::Avx2, Self::Avx512];

    fn is_available(self) -> bool {
        match self {
            Self::Portable => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => Self::Avx2.is_available() && is_x86_feature_detected!("avx512f"),
            #[cfg(not(target_arch = "x86_64"))]
            _ => false,
        }
    }
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Vectors(InstructionSet);

impl Vectors {
    /// The widest set that the processor has and that `FRAMESTRIDE_CPU_VECTORS` allows. It stays the
    /// same for the life of the process.
    ///
    /// # Errors
    /// If that variable has an unknown value.
    pub fn chosen() -> Result<Self> {
        // An atomic has no lock that a fork could leave locked.
        static CHOSEN: AtomicU8 = AtomicU8::new(u8::MAX);
        loop {
            if let Some(&set) = InstructionSet::ALL.get(CHOSEN.load(Ordering::Relaxed) as usize) {
                return Ok(Self(set));
            }
            let Self(set) = Self::capped(&std::env::var_os(VARIABLE).unwrap_or_default())?;
            _ = CHOSEN.compare_exchange(u8::MAX, set as u8, Ordering::Relaxed, Ordering::Relaxed);
        }
    }

    fn capped(name: &OsStr) -> Result<Self> {
        let cap = match name.to_str() {
            Some("" | "avx512") => InstructionSet::Avx512,
            Some("avx2") => InstructionSet::Avx2,
            Some("portable") => InstructionSet::Portable,
            _ => {
                let reason = format!("{name:?} is not one of avx512, avx2 and portable");
                return Err(Error::invalid(VARIABLE, reason));
            }
        };
        let allowed = Self::available().filter(|vectors| vectors.0 <= cap);
        Ok(allowed.last().unwrap_or(Self(InstructionSet::Portable)))
    }

    /// Every set that the processor has, from the narrowest.
    pub fn available() -> impl Iterator<Item = Self> {
        InstructionSet::ALL.into_iter().filter(|set| set.is_available()).map(Self)
    }

    /// How many `f32` one vector holds.
    pub fn lanes(self) -> usize {
        with_vector!(self, V => V::LANES)
    }

    pub(crate) fn set(self) -> InstructionSet {
        self.0
    }
}

/// Evaluates `$body` with `$vector` as the [`Vector`] type of these [`Vectors`].
macro_rules! with_vector {
    ($vectors:expr, $vector:ident => $body:expr) => {
        match $vectors.set() {
            #[cfg(target_arch = "x86_64")]
            $crate::vector::InstructionSet::Avx512 => {
                type $vector = $crate::vector::x86::Avx512;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            $crate::vector::InstructionSet::Avx2 => {
                type $vector = $crate::vector::x86::Avx2;
                $body
            }
            _ => {
                type $vector = $crate::vector::portable::Portable;
                $body
            }
        }
    };
}
pub(crate) use with_vector;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variable_caps_the_set_and_an_unknown_value_is_an_error() {
        let capped = |name: &str| Vectors::capped(name.as_ref());
        assert_eq!(capped("").ok(), Vectors::available().last());
        assert_eq!(capped("portable").unwrap().lanes(), 4);
        assert!(capped("avx2").unwrap().lanes() <= 8);
        assert_eq!(
            capped("sse").unwrap_err().to_string(),
            "FRAMESTRIDE_CPU_VECTORS: \"sse\" is not one of avx512, avx2 and portable"
        );
    }

    #[test]
    fn partial_loads_and_stores_touch_only_their_lanes() {
        let values: [f32; MAX_LANES] = std::array::from_fn(|at| at as f32 + 1.0);
        for vectors in Vectors::available() {
            for count in 0..=vectors.lanes() {
                let mut copy = [0.0; MAX_LANES];
                let sum = with_vector!(vectors, V => {
                    V::read(&values).write(&mut copy[..count]);
                    V::read(&values[..count]).sum()
                });
                assert_eq!(sum, (count * (count + 1) / 2) as f32);
                assert_eq!(copy[..count], values[..count]);
                assert!(copy[count..].iter().all(|&value| value == 0.0));
            }
        }
    }
}
