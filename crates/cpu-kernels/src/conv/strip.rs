//! A strip of the result, which is a block of pixels by one panel of channels: its product by the
//! weights, and how its register tiles are finished and stored.

use super::Epilogue;
use super::filter::Panel;
use super::indirection::Tables;
use crate::activation::{apply_unless_clamp, bounds};
use crate::microkernel::{TILE_ROWS, accumulate, prefetch, with_constant};
use crate::vector::Vector;

/// The most terms that are summed in one go. Sums of such blocks have a smaller rounding error, and
/// a block of a panel stays in the second cache while the next is fetched.
const BLOCK_TERMS: usize = 512;

/// Where a strip goes, and what happens to its sums on the way.
#[derive(Clone, Copy)]
pub(super) struct Strip<'a> {
    pub(super) results: &'a [*mut f32],
    /// It is empty if nothing is added.
    pub(super) residuals: &'a [*mut f32],
    pub(super) panel: Panel,
    pub(super) bias: Option<*const f32>,
    pub(super) bounds: Option<[f32; 2]>,
}

impl<'a> Strip<'a> {
    #[inline(always)]
    pub(super) fn new(tables: Tables<'a>, panel: Panel, epilogue: &Epilogue) -> Self {
        let Tables { results, residuals, .. } = tables;
        Self { results, residuals, panel, bias: epilogue.bias, bounds: bounds(epilogue.activation) }
    }

    /// Loads the strip's channels of a pixel.
    ///
    /// # Safety
    /// They are readable, and are `WIDTH` vectors.
    #[inline(always)]
    pub(super) unsafe fn load<V: Vector, const WIDTH: usize>(
        &self,
        pixel: *const f32,
    ) -> [V; WIDTH] {
        let mut values = [V::zero(); WIDTH];
        for (column, value) in values.iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            *value = unsafe {
                let from = pixel.add(self.panel.first + column * V::LANES);
                if column + 1 < WIDTH || self.panel.len == WIDTH * V::LANES {
                    V::load(from)
                } else {
                    V::load_first(from, self.panel.len - column * V::LANES)
                }
            };
        }
        values
    }

    /// Adds the strip's channels of a pixel to `sums`.
    ///
    /// # Safety
    /// As for [`load`](Self::load).
    #[inline(always)]
    unsafe fn add<V: Vector, const WIDTH: usize>(&self, pixel: *const f32, sums: &mut [V; WIDTH]) {
        // SAFETY: the caller's promise.
        let values = unsafe { self.load::<V, WIDTH>(pixel) };
        for column in 0..WIDTH {
            sums[column] = sums[column] + values[column];
        }
    }

    /// Finishes the sums of the pixels from `first_row` on, and stores them.
    ///
    /// # Safety
    /// The strip has those rows and `WIDTH` vectors, and its channels are in bounds in each operand.
    #[inline(always)]
    pub(super) unsafe fn store<V: Vector, const ROWS: usize, const WIDTH: usize>(
        &self,
        first_row: usize,
        mut sums: [[V; WIDTH]; ROWS],
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(bias) = self.bias {
                for sums in &mut sums {
                    self.add(bias, sums);
                }
            }
            if !self.residuals.is_empty() {
                for (row, sums) in sums.iter_mut().enumerate() {
                    self.add(*self.residuals.get_unchecked(first_row + row), sums);
                }
            }
            if let Some([low, high]) = self.bounds {
                for sums in &mut sums {
                    for sum in sums {
                        *sum = sum.at_least(V::splat(low)).at_most(V::splat(high));
                    }
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                let to = self.results.get_unchecked(first_row + row).add(self.panel.first);
                for (column, sum) in sums.iter().enumerate() {
                    let to = to.add(column * V::LANES);
                    if column + 1 < WIDTH || self.panel.len == WIDTH * V::LANES {
                        sum.store(to);
                    } else {
                        sum.store_first(to, self.panel.len - column * V::LANES);
                    }
                }
            }
        }
    }

    /// Applies the part of the epilogue that [`store`](Self::store) leaves, while the strip is still
    /// in the cache.
    ///
    /// # Safety
    /// As for `store`.
    #[inline(always)]
    pub(super) unsafe fn activate<V: Vector>(&self, epilogue: &Epilogue) {
        let Panel { first, len, .. } = self.panel;
        // SAFETY: the caller's promise.
        unsafe { apply_unless_clamp::<V>(epilogue.activation, self.results, first, len) }
    }

    /// Computes the strip as a product, a block of terms at a time.
    ///
    /// # Safety
    /// As for `store`; and the factors are in bounds.
    pub(super) unsafe fn multiply<V: Vector>(&self, factors: Factors<'_>) {
        let Factors { taps, depth, .. } = factors;
        let even = |count: usize, most: usize| count.div_ceil(count.div_ceil(most.max(1)));
        let (tap_step, depth_step) = (even(taps, BLOCK_TERMS / depth), even(depth, BLOCK_TERMS));
        let unfinished = Self { residuals: &[], bias: None, bounds: None, ..*self };
        for tap in (0..taps).step_by(tap_step) {
            for channel in (0..depth).step_by(depth_step) {
                let block = Factors {
                    inputs: &factors.inputs[tap * self.results.len()..],
                    taps: tap_step.min(taps - tap),
                    first_channel: factors.first_channel + channel,
                    depth: depth_step.min(depth - channel),
                    weights: &factors.weights[(tap * depth + channel) * self.panel.padded..],
                };
                let is_last = tap + block.taps == taps && channel + block.depth == depth;
                let (strip, resumes) =
                    (if is_last { self } else { &unfinished }, tap + channel > 0);
                with_constant!(self.panel.padded / V::LANES, WIDTH in [1, 2, 3, 4] => {
                    if const { WIDTH <= V::TILE_WIDTH } {
                        // SAFETY: the caller's promise.
                        unsafe { strip.multiply_block::<V, WIDTH>(&block, resumes) }
                    }
                });
            }
        }
    }

    /// If it `resumes`, the result holds the sums of earlier blocks.
    unsafe fn multiply_block<V: Vector, const WIDTH: usize>(
        &self,
        factors: &Factors<'_>,
        resumes: bool,
    ) {
        let (rows, tiles) = (self.results.len(), self.results.len().div_ceil(TILE_ROWS));
        // The weights that follow are needed next. Each tile prefetches its share of as many.
        let (len, step) = (factors.taps * factors.depth * WIDTH * V::LANES, WIDTH * V::LANES * 4);
        let mut ahead = Ahead {
            address: factors.weights.as_ptr().wrapping_add(len).cast(),
            step: step.div_ceil(tiles).min(64),
        };
        // Tiles of nearly equal heights are faster than full ones and a very low one.
        let (height, taller) = (rows / tiles, rows % tiles);
        V::enable(
            #[inline(always)]
            move || {
                let (strip, factors, mut row) = (*self, *factors, 0);
                for (height, count) in [(height + 1, taller), (height, tiles - taller)] {
                    if count == 0 {
                        continue;
                    }
                    with_constant!(height, ROWS in [1, 2, 3, 4, 5, 6] => for _ in 0..count {
                        // SAFETY: the caller's promise.
                        unsafe { strip.tile::<V, ROWS, WIDTH>(&factors, row, resumes, &mut ahead) };
                        row += ROWS;
                    });
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn tile<V: Vector, const ROWS: usize, const WIDTH: usize>(
        &self,
        factors: &Factors<'_>,
        first_row: usize,
        resumes: bool,
        ahead: &mut Ahead,
    ) {
        let mut sums = [[V::zero(); WIDTH]; ROWS];
        // SAFETY: the caller's promise.
        unsafe {
            for tap in 0..factors.taps {
                let inputs = factors.inputs.as_ptr().add(tap * self.results.len() + first_row);
                let mut left = [std::ptr::null(); ROWS];
                for (row, left) in left.iter_mut().enumerate() {
                    *left = (*inputs.add(row)).add(factors.first_channel).cast_const();
                }
                let right = factors.weights.as_ptr().add(tap * factors.depth * WIDTH * V::LANES);
                accumulate(&mut sums, left, (right, WIDTH * V::LANES), factors.depth, || {
                    prefetch(ahead.address);
                    ahead.address = ahead.address.wrapping_add(ahead.step);
                });
            }
            if resumes {
                for (row, sums) in sums.iter_mut().enumerate() {
                    self.add(*self.results.get_unchecked(first_row + row), sums);
                }
            }
            self.store(first_row, sums);
        }
    }
}

/// The two sides of a strip's product.
#[derive(Clone, Copy)]
pub(super) struct Factors<'a> {
    /// For each tap, the input pixel of each row of the strip.
    pub(super) inputs: &'a [*mut f32],
    pub(super) taps: usize,
    /// Each input pixel gives `depth` channels from this one on.
    pub(super) first_channel: usize,
    pub(super) depth: usize,
    /// It starts with the strip's panel.
    pub(super) weights: &'a [f32],
}

/// The next address to prefetch, and the bytes by which it advances for each term.
struct Ahead {
    address: *const u8,
    step: usize,
}
