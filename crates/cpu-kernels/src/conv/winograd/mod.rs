//! Winograd's minimal filtering, for windows of 3 by 3, 3 by 1 and 1 by 3 with a stride of one.
//!
//! The input of each tile of output pixels is transformed to a grid of points, as the weights were
//! when they were packed. At each point there is then a matrix product of tiles by channels, and those
//! products transform back to the tile. That takes up to four times fewer multiplications.

mod tiles;
mod transforms;

use core_graph::Geometry;
use core_types::Result;

use self::tiles::Tiles;
use self::transforms::MAX_POINTS;
use super::filter::{Filter, Panel};
use super::weights::Weights;
use super::{Epilogue, Sweep};
use crate::vector::{MAX_LANES, Vector};

/// The packed weights may grow by this many elements, or by the size of the layer's input and result
/// if that is more.
const MAX_GROWTH: usize = 1 << 19;
/// Fetching a weight from memory takes about as long as using it for this many pixels.
const PIXELS_PER_FETCH: usize = 16;
/// Transforming one point of one channel takes about as long as this many multiply-adds.
const TRANSFORM_COST: usize = 12;
/// How many input channels are read before they are transformed and packed.
const PACKED_CHANNELS: usize = 16;

/// The tile for which the convolution is estimated to be fastest, if any beats the direct method.
pub(super) fn choose_tile(filter: Filter, batch: usize, geometry: &Geometry) -> Option<[usize; 2]> {
    let Filter { groups, outputs, channels, window, .. } = filter;
    let is_plain = |axis: usize| {
        geometry.stride[axis] == 1 && (window[axis] == 1 || geometry.dilation[axis] == 1)
    };
    let candidates: &[[usize; 2]] = match window {
        _ if groups > 1 || channels.min(outputs) < MAX_LANES || !(0..2).all(is_plain) => &[],
        [3, 3] => &[[4, 4], [2, 2]],
        [3, 1] => &[[4, 1]],
        [1, 3] => &[[1, 4]],
        _ => &[],
    };
    // These are estimates, and floats cannot overflow.
    let (matrix, widths) = (channels as f64 * outputs as f64, (channels + outputs) as f64);
    let points = |tile: [usize; 2]| ((tile[0] + window[0] - 1) * (tile[1] + window[1] - 1)) as f64;
    let tiles = |tile: [usize; 2]| {
        let [rows, columns] = [0, 1].map(|axis| geometry.output[axis].div_ceil(tile[axis]) as f64);
        batch as f64 * rows * columns
    };
    let products = |tile| points(tile) * matrix * tiles(tile).max(PIXELS_PER_FETCH as f64);
    let cost = |tile| products(tile) + points(tile) * tiles(tile) * widths * TRANSFORM_COST as f64;
    let max_growth = (tiles([1, 1]) * widths).max(MAX_GROWTH as f64);
    (candidates.iter().copied())
        .filter(|&tile| (points(tile) - points([1, 1])) * matrix <= max_growth)
        .filter(|&tile| cost(tile) < 0.8 * products([1, 1]))
        .min_by(|&a, &b| cost(a).total_cmp(&cost(b)))
}

/// Packs a panel, with the points in place of the taps. The transform is in `f64`.
#[inline(always)]
pub(super) fn pack_panel<V: Vector>(
    Filter { channels, window, .. }: Filter,
    tile: [usize; 2],
    weights: Weights<'_>,
    panel: Panel,
    to: &mut [f32],
) {
    let points = [0, 1].map(|axis| tile[axis] + window[axis] - 1);
    let factors = points.map(transforms::of_weights);
    let mut block = [[[0.0; MAX_LANES]; 9]; PACKED_CHANNELS];
    for lane in (0..panel.padded).step_by(V::LANES) {
        for first in (0..channels).step_by(PACKED_CHANNELS) {
            let some = first..channels.min(first + PACKED_CHANNELS);
            weights.visit::<V>(
                panel.vector::<V>(lane),
                some.clone(),
                #[inline(always)]
                |channel, tap, values| values.write(&mut block[channel - first][tap]),
            );
            for (channel, taps) in some.zip(&block) {
                let to = &mut to[channel * panel.padded + lane..];
                transform::<V>(taps, window, (&factors, points), to, channels * panel.padded);
            }
        }
    }
}

/// Writes a vector for each point, `stride` apart.
#[inline(always)]
fn transform<V: Vector>(
    taps: &[[f32; MAX_LANES]; 9],
    window: [usize; 2],
    ([down, across], points): (&[[[f64; 3]; MAX_POINTS]; 2], [usize; 2]),
    to: &mut [f32],
    stride: usize,
) {
    // Along an axis of one tap, that tap stands in for the others, whose factors are zero.
    let tap =
        |row: usize, column: usize| row.min(window[0] - 1) * window[1] + column.min(window[1] - 1);
    for (row, down) in down[..points[0]].iter().enumerate() {
        let mut line = [[0.0; MAX_LANES]; 3];
        for (column, line) in line.iter_mut().enumerate() {
            let taps = [&taps[tap(0, column)], &taps[tap(1, column)], &taps[tap(2, column)]];
            for (lane, sum) in line[..V::LANES].iter_mut().enumerate() {
                let term = |row: usize| down[row] * f64::from(taps[row][lane]);
                *sum = term(0) + term(1) + term(2);
            }
        }
        for (column, across) in across[..points[1]].iter().enumerate() {
            let to = &mut to[(row * points[1] + column) * stride..][..V::LANES];
            for (lane, to) in to.iter_mut().enumerate() {
                let term = |column: usize| across[column] * line[column][lane];
                *to = (term(0) + term(1) + term(2)) as f32;
            }
        }
    }
}

/// # Safety
/// As for [`convolve`](super::convolve).
pub(super) unsafe fn convolve<V: Vector>(
    sweep: &Sweep,
    tile: [usize; 2],
    filter: Filter,
    packed: &[f32],
    epilogue: &Epilogue,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        match tile {
            [4, 4] => Tiles::<6, 6>::new(sweep, filter, epilogue).convolve::<V>(packed),
            [2, 2] => Tiles::<4, 4>::new(sweep, filter, epilogue).convolve::<V>(packed),
            [4, 1] => Tiles::<6, 1>::new(sweep, filter, epilogue).convolve::<V>(packed),
            [1, 4] => Tiles::<1, 6>::new(sweep, filter, epilogue).convolve::<V>(packed),
            _ => unreachable!("no transform has this tile"),
        }
    }
}
