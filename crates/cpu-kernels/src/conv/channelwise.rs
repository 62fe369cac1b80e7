//! Windows that keep the channels apart: depthwise convolution and pooling.

use core_graph::PoolKind;
use core_types::Result;

use super::filter::Panels;
use super::fold::{Fold, Maximum, Mean, WeightedSum};
use super::indirection::{MAX_ADDRESSES, with_tables};
use super::strip::Strip;
use super::tasks::Work;
use super::{Epilogue, Sweep};
use crate::microkernel::with_constant;
use crate::vector::Vector;

/// The pixels in a register tile.
const ROWS: usize = 4;
/// A block of pixels has about this many elements, so that it stays in the second cache while the
/// panels pass.
const BLOCK_ELEMENTS: usize = 1 << 15;
const SMALL_IMAGE_PIXELS: usize = 100;

/// # Safety
/// As for [`convolve`](super::convolve).
pub(super) unsafe fn convolve<V: Vector>(
    sweep: &Sweep,
    channels: usize,
    packed: &[f32],
    epilogue: &Epilogue,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { fold::<V, WeightedSum>(sweep, channels, packed, epilogue) }
}

/// # Safety
/// As for [`convolve`](super::convolve).
pub(super) unsafe fn pool<V: Vector>(sweep: &Sweep, channels: usize, kind: PoolKind) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        match kind {
            PoolKind::Max => fold::<V, Maximum>(sweep, channels, &[], &Epilogue::NONE),
            PoolKind::Average => fold::<V, Mean>(sweep, channels, &[], &Epilogue::NONE),
        }
    }
}

unsafe fn fold<V: Vector, F: Fold>(
    sweep: &Sweep,
    channels: usize,
    packed: &[f32],
    epilogue: &Epilogue,
) -> Result<()> {
    let (panels, taps) = (Panels::new::<V>(channels), sweep.taps());
    let work = Work {
        rows: sweep.pixels(),
        max_rows: (BLOCK_ELEMENTS / channels).min(MAX_ADDRESSES / taps).max(ROWS),
        panels: panels.count,
        row_cost: (panels.padded() / V::LANES).saturating_mul(2 * taps),
        // The layers round so small an image divide its channels, so each thread has its own cached.
        divides_weights: sweep.pixels() <= SMALL_IMAGE_PIXELS && channels > sweep.pixels(),
        tasks_per_thread: 2,
    };
    work.share(|pixels, numbers| {
        with_tables(sweep, epilogue.residual, pixels, (F::NEUTRAL, channels), |tables| {
            for panel in numbers.map(|number| panels.get(number)) {
                let strip = Strip::new(tables, panel, epilogue);
                let weights = packed.as_ptr().wrapping_add(panel.first * taps);
                // SAFETY: the caller's promise; and no other task has this strip.
                unsafe {
                    with_constant!(panel.padded / V::LANES, WIDTH in [1, 2, 3, 4] => {
                        if const { WIDTH <= V::TILE_WIDTH } {
                            fold_strip::<V, F, WIDTH>(strip, (tables.inputs, taps), weights);
                        }
                    });
                    strip.activate::<V>(epilogue);
                }
            }
        })
    })
}

unsafe fn fold_strip<V: Vector, F: Fold, const WIDTH: usize>(
    strip: Strip<'_>,
    inputs: (&[*mut f32], usize),
    weights: *const f32,
) {
    V::enable(
        #[inline(always)]
        move || {
            let (strip, rows) = (strip, strip.results.len());
            // SAFETY: the caller's promise.
            unsafe {
                for tile in 0..rows / ROWS {
                    fold_tile::<V, F, ROWS, WIDTH>(&strip, tile * ROWS, inputs, weights);
                }
                for row in rows / ROWS * ROWS..rows {
                    fold_tile::<V, F, 1, WIDTH>(&strip, row, inputs, weights);
                }
            }
        },
    );
}

#[inline(always)]
unsafe fn fold_tile<V: Vector, F: Fold, const HEIGHT: usize, const WIDTH: usize>(
    strip: &Strip<'_>,
    first_row: usize,
    (inputs, taps): (&[*mut f32], usize),
    weights: *const f32,
) {
    let mut totals = [[V::splat(F::NEUTRAL); WIDTH]; HEIGHT];
    // SAFETY: the caller's promise.
    unsafe {
        for tap in 0..taps {
            let mut factors = [V::zero(); WIDTH];
            if F::HAS_WEIGHTS {
                for (column, factor) in factors.iter_mut().enumerate() {
                    *factor = V::load(weights.add((tap * WIDTH + column) * V::LANES));
                }
            }
            for (row, totals) in totals.iter_mut().enumerate() {
                let pixel = *inputs.get_unchecked(tap * strip.results.len() + first_row + row);
                let values = strip.load::<V, WIDTH>(pixel);
                for column in 0..WIDTH {
                    totals[column] = F::take(totals[column], values[column], factors[column]);
                }
            }
        }
        for totals in &mut totals {
            for total in totals {
                *total = F::finish(*total, taps);
            }
        }
        strip.store(first_row, totals);
    }
}
