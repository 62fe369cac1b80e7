//! Any convolution, as a matrix product for each group.

use core_types::Result;

use super::filter::{Filter, Panel, Panels};
use super::indirection::{MAX_ADDRESSES, with_tables};
use super::strip::{Factors, Strip};
use super::tasks::Work;
use super::{Epilogue, Sweep};
use crate::vector::Vector;

/// A block of pixels reads about this many elements of the input, which stay in the second cache
/// while the panels pass.
const BLOCK_ELEMENTS: usize = 1 << 17;
/// The weights are read once for each block, so it has at least the first of these many pixels. With
/// more than the second, its results would leave the cache between panels.
const BLOCK_PIXELS: [usize; 2] = [48, 288];

/// # Safety
/// As for [`convolve`](super::convolve).
pub(super) unsafe fn convolve<V: Vector>(
    mut sweep: Sweep,
    filter: Filter,
    packed: &[f32],
    epilogue: &Epilogue,
) -> Result<()> {
    let Filter { groups, outputs, channels, .. } = filter;
    let depth = if groups == 1 { merge_columns(&mut sweep, channels) } else { channels };
    let (panels, terms, taps) = (Panels::new::<V>(outputs), filter.terms(), sweep.taps());
    let max_rows = (BLOCK_ELEMENTS / depth).clamp(BLOCK_PIXELS[0], BLOCK_PIXELS[1]);
    let work = Work {
        rows: sweep.pixels(),
        max_rows: max_rows.min(MAX_ADDRESSES.div_ceil(taps).max(BLOCK_PIXELS[0])),
        panels: groups * panels.count,
        row_cost: packed.len() / V::LANES,
        divides_weights: outputs * terms > sweep.pixels().saturating_mul(channels + outputs),
        tasks_per_thread: 4,
    };
    work.share(|pixels, numbers| {
        with_tables(&sweep, epilogue.residual, pixels, (0.0, groups * depth), |tables| {
            for number in numbers {
                let (group, panel) = (number / panels.count, panels.get(number % panels.count));
                let factors = Factors {
                    inputs: tables.inputs,
                    taps,
                    first_channel: group * depth,
                    depth,
                    weights: &packed[(group * panels.padded() + panel.first) * terms..],
                };
                let panel = Panel { first: group * outputs + panel.first, ..panel };
                let strip = Strip::new(tables, panel, epilogue);
                // SAFETY: the caller's promise; and no other task has this strip.
                unsafe {
                    strip.multiply::<V>(factors);
                    strip.activate::<V>(epilogue);
                }
            }
        })
    })
}

/// If each row of the window is one run of memory, it becomes one tap with more channels. That
/// matters for an image of a few channels. Returns the channels of a tap.
fn merge_columns(sweep: &mut Sweep, channels: usize) -> usize {
    let is_dense = sweep.geometry.dilation[1] == 1 && sweep.input.strides[2] == channels as isize;
    if !is_dense || sweep.is_padded(1) {
        return channels;
    }
    channels * std::mem::replace(&mut sweep.geometry.window[1], 1)
}
