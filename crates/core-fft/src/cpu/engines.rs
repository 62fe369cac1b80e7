//! The choice of a vector type, and of an engine for each pass.

use core_types::Result;
use cpu_kernels::Vectors;

use super::Engine;
use super::across_lines::{self, AcrossLines};
use super::dense_lines::{self, DenseLines};
use super::lines::ByLine;
use super::pairs::Pairs;
use super::vector::Vector;
use super::within_line::{self, WithinLine};
use crate::arithmetic::Real;
use crate::planner::{Coding, Core, Pass};
use crate::problem::Problem;

pub(super) type AnyEngine<T> = Box<dyn Engine<T>>;

/// `rustfft` is the faster on powers of two up to this length, but it does not prefetch. So it gets
/// only batches that are likely to be in a cache.
const LONGEST_LIBRARY_LINE: usize = 512;
const CACHED_BYTES: usize = 2 << 20;

/// An engine that takes any length, and needs no vectors of ours.
pub(super) fn fallback<V: Vector>(zero: V, problem: &Problem, pass: &Pass) -> AnyEngine<V::Scalar> {
    match pass.core {
        Core::Pairs => Box::new(Pairs::new(zero, pass)),
        _ if dense_lines::suits(problem, pass) => Box::new(DenseLines::new(zero, problem, pass)),
        _ => Box::new(ByLine::new(zero, pass)),
    }
}

/// Whether the AVX kernels of `rustfft` beat tiles of this vector type on contiguous lines.
fn is_library_faster<V: Vector>(pass: &Pass, has_few_lines: bool) -> bool {
    let (length, is_complex) = (pass.length, pass.codings[0] == Coding::Complex);
    let has_kernel = match size_of::<V>() {
        64 => matches!(length, 8 | 16),
        32 => matches!(length, 8 | 9 | 12 | 16 | 24 | 27 | 32 | 36 | 48 | 64 | 128),
        _ => return false,
    };
    let is_short = size_of::<V>() == 32 && length <= LONGEST_LIBRARY_LINE;
    let is_cached = pass.lines() * length * size_of::<[V::Scalar; 2]>() <= CACHED_BYTES;
    is_complex && has_kernel
        || is_short && length.is_power_of_two() && (has_few_lines || is_complex && is_cached)
}

/// The engine with the least estimated cost.
pub(super) fn best<V: Vector>(zero: V, problem: &Problem, pass: &Pass) -> AnyEngine<V::Scalar> {
    let own = || -> Option<AnyEngine<V::Scalar>> {
        let has_few_lines = 4 * pass.lines() < 3 * V::LANES;
        if is_library_faster::<V>(pass, has_few_lines) && dense_lines::suits(problem, pass) {
            return None;
        }
        let across = across_lines::cost::<V>(pass).filter(|_| !has_few_lines);
        let is_strided = pass.is_strided(0) || pass.is_strided(1);
        // With AVX-512 a large batch waits for memory, and only tiles across lines bypass the cache.
        let is_streamed = size_of::<V>() == 64 && across_lines::is_streamed::<V::Scalar>(pass);
        let within =
            within_line::ways::<V>(pass).min_by_key(|&(cost, _)| cost).filter(|(own, _)| {
                let is_cheaper = |cost| own.saturating_mul(pass.lines()) < cost;
                across.is_none_or(|cost| !is_strided && !is_streamed && is_cheaper(cost))
            });
        Some(match within {
            Some((_, way)) => Box::new(WithinLine::new(zero, pass, way)?),
            None => Box::new(across.and_then(|_| AcrossLines::new(zero, pass))?),
        })
    };
    (pass.core != Core::Pairs).then(own).flatten().unwrap_or_else(|| fallback(zero, problem, pass))
}

/// A precision, with its vector types.
pub(super) trait Precision: Real {
    /// The best engine for a pass, with the widest vectors that are allowed.
    fn engine(problem: &Problem, pass: &Pass) -> Result<AnyEngine<Self>>;
}

macro_rules! precisions {
    ($($scalar:ty: $avx512:ident, $avx2:ident, $neon:ident;)*) => {$(
        impl Precision for $scalar {
            #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables, reason = "one width"))]
            fn engine(problem: &Problem, pass: &Pass) -> Result<AnyEngine<Self>> {
                let most_lanes = Vectors::chosen()?.lanes();
                #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
                {
                    use fearless_simd::{Level, SimdBase};

                    use super::vector::lanes::Lanes;

                    #[cfg(target_arch = "x86_64")]
                    if let Some(simd) = Level::new().as_avx512().filter(|_| most_lanes >= 16) {
                        return Ok(best(Lanes(fearless_simd::$avx512::splat(simd, 0.0)), problem, pass));
                    }
                    #[cfg(target_arch = "x86_64")]
                    if let Some(simd) = Level::new().as_avx2().filter(|_| most_lanes >= 8) {
                        return Ok(best(Lanes(fearless_simd::$avx2::splat(simd, 0.0)), problem, pass));
                    }
                    #[cfg(target_arch = "aarch64")]
                    if let Some(simd) = Level::new().as_neon() {
                        return Ok(best(Lanes(fearless_simd::$neon::splat(simd, 0.0)), problem, pass));
                    }
                }
                Ok(fallback(0.0 as Self, problem, pass))
            }
        }
    )*};
}
precisions!(f32: f32x16, f32x8, f32x4; f64: f64x8, f64x4, f64x2;);
