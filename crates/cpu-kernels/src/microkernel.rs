//! The innermost loop of every matrix product: a tile of the result that stays in registers.

use crate::vector::Vector;

/// The most rows in a tile. With [`Vector::TILE_WIDTH`] vectors in each, the sums, one row of the
/// right matrix and one broadcast element just fit in the registers.
pub(crate) const TILE_ROWS: usize = 6;

/// Adds `left * right` to `sums`.
///
/// `left` has the start of each row, whose `depth` elements are contiguous. `right` has `depth` rows
/// of `WIDTH` vectors, which start `right_stride` elements apart. `each_step` is called once for
/// each of those rows, and is the place for prefetching.
///
/// # Safety
/// All those elements are readable.
#[inline(always)]
pub(crate) unsafe fn accumulate<V: Vector, const ROWS: usize, const WIDTH: usize>(
    sums: &mut [[V; WIDTH]; ROWS],
    left: [*const f32; ROWS],
    (right, right_stride): (*const f32, usize),
    depth: usize,
    mut each_step: impl FnMut(),
) {
    for k in 0..depth {
        each_step();
        // SAFETY: the caller's promise.
        unsafe {
            let mut factors = [V::zero(); WIDTH];
            for (column, factor) in factors.iter_mut().enumerate() {
                *factor = V::load(right.add(k * right_stride + column * V::LANES));
            }
            for row in 0..ROWS {
                let element = V::splat(*left[row].add(k));
                for column in 0..WIDTH {
                    sums[row][column] = element.mul_add(factors[column], sums[row][column]);
                }
            }
        }
    }
}

/// Starts to fetch a line into the second cache. Any address will do.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn prefetch(address: *const u8) {
    // SAFETY: every x86-64 has it, and it never faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
}

/// Evaluates `$body` with the constant `$name` equal to `$value`, which is one of those listed.
macro_rules! with_constant {
    ($value:expr, $name:ident in [$($each:literal),*] => $body:expr) => {
        match $value {
            $($each => {
                const $name: usize = $each;
                $body
            })*
            _ => unreachable!("no tile has this size"),
        }
    };
}
pub(crate) use with_constant;
