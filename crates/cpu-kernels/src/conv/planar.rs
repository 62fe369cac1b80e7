//! Depthwise convolution and pooling of images whose rows are contiguous, with vectors along the rows.
//!
//! A block of a plane is copied to scratch with its padding, and with its odd and even columns apart
//! if the stride is two. Each tap is then one offset from an output's place there.

use std::ops::Range;
use std::slice;

use core_graph::{Geometry, PoolKind};
use core_types::Result;
use core_types::internal::{split_work, try_for_each, with_scratch};

use super::Images;
use super::fold::{Fold, Maximum, Mean, WeightedSum};
use crate::vector::{MAX_LANES, Vector, Vectors, with_vector};

/// About how many outputs a block has, so that its input stays in the first cache.
const BLOCK_OUTPUTS: usize = 4096;
const MAX_BLOCK_COLUMNS: usize = 512;
/// A window that covers more pixels than this along an axis would need too large a block.
const MAX_COVERED: isize = 64;
/// How many vectors of outputs are computed together.
const TILE: usize = 8;
/// The fewest multiply-adds for which it is worth waking a thread.
const TASK_COST: usize = 1 << 17;

/// A window that slides over each plane of `input`. Here the strides of [`Images`] are those between
/// images, between channels and between rows.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the summary describes them")]
pub struct Planar {
    pub batch: usize,
    /// Those of the input, and those of the result. Each of the first makes as many of the second.
    pub channels: [usize; 2],
    pub geometry: Geometry,
    pub input: Images,
    pub result: Images,
}

/// What is computed from each window.
#[derive(Clone, Copy, Debug)]
pub enum PlanarFold<'a> {
    /// A weighted sum.
    Convolution {
        /// The taps of each output channel, in row-major order.
        weights: &'a [f32],
        /// One element for each output channel.
        bias: Option<&'a [f32]>,
    },
    /// An average counts the padding as zeros.
    Pool(PoolKind),
}

/// The outputs of one plane that are computed from one copy.
struct Block {
    image: isize,
    channel: usize,
    rows: Range<usize>,
    columns: Range<usize>,
}

impl Planar {
    /// Whether [`run`](Self::run) takes this geometry.
    pub fn suits(Geometry { window, stride, dilation, .. }: &Geometry) -> bool {
        let is_small = |axis: usize| (window[axis] as isize - 1) * dilation[axis] < MAX_COVERED;
        stride[0] <= 4 && stride[1] <= 2 && is_small(0) && is_small(1)
    }

    /// Computes the result, on several threads.
    ///
    /// # Errors
    /// If the system refuses scratch memory.
    ///
    /// # Safety
    /// The geometry [`suits`](Self::suits), no size is zero, and the images are in bounds. The result
    /// overlaps neither itself nor the input, and nothing else uses it during the call.
    pub unsafe fn run(&self, vectors: Vectors, fold: PlanarFold<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        with_vector!(vectors, V => unsafe {
            match fold {
                PlanarFold::Convolution { weights, bias } => {
                    self.fold::<V, WeightedSum>(weights, bias)
                }
                PlanarFold::Pool(PoolKind::Max) => self.fold::<V, Maximum>(&[], None),
                PlanarFold::Pool(PoolKind::Average) => self.fold::<V, Mean>(&[], None),
            }
        })
    }

    /// The input pixels along an axis that these many outputs read.
    fn covered(&self, axis: usize, outputs: usize) -> usize {
        let Geometry { window, stride, dilation, .. } = self.geometry;
        (outputs - 1) * stride[axis] as usize + (window[axis] - 1) * dilation[axis] as usize + 1
    }

    unsafe fn fold<V: Vector, F: Fold>(&self, weights: &[f32], bias: Option<&[f32]>) -> Result<()> {
        let Geometry { window, output, stride, dilation, .. } = self.geometry;
        let (taps, phases) = (window[0] * window[1], stride[1] as usize);
        let width = output[1].min(MAX_BLOCK_COLUMNS);
        let height = output[0].min(BLOCK_OUTPUTS / width.max(MAX_LANES));
        let grid = [output[0].div_ceil(height), output[1].div_ceil(width)];
        // A row of the copy has a run of `pitch` elements for each phase of the stride.
        let pitch = self.covered(1, width).div_ceil(phases).next_multiple_of(V::LANES);
        let floats = self.covered(0, height) * phases * pitch + MAX_LANES;
        let blocks = self.batch * self.channels[1] * grid[0] * grid[1];
        try_for_each(split_work(blocks, TASK_COST / (height * width * taps), 1), |numbers| {
            with_scratch((floats + taps) * size_of::<f32>(), |scratch| {
                let (copy, offsets) = scratch.split_at_mut(floats * size_of::<f32>());
                let (copy, offsets) =
                    (bytemuck::cast_slice_mut(copy), bytemuck::cast_slice_mut(offsets));
                for (tap, offset) in offsets.iter_mut().enumerate() {
                    let y = tap / window[1] * dilation[0] as usize;
                    let x = tap % window[1] * dilation[1] as usize;
                    *offset = ((y * phases + x % phases) * pitch + x / phases) as u32;
                }
                for number in numbers {
                    let plane = number / grid[1] / grid[0];
                    let (top, left) =
                        (number / grid[1] % grid[0] * height, number % grid[1] * width);
                    let block = Block {
                        image: (plane / self.channels[1]) as isize,
                        channel: plane % self.channels[1],
                        rows: top..output[0].min(top + height),
                        columns: left..output[1].min(left + width),
                    };
                    let weights =
                        if F::HAS_WEIGHTS { &weights[block.channel * taps..] } else { &[] };
                    let start = bias.map_or(F::NEUTRAL, |bias| bias[block.channel]);
                    copy.fill(F::NEUTRAL);
                    // SAFETY: the caller's promise; and no other task has this block.
                    V::enable(
                        #[inline(always)]
                        || unsafe {
                            self.copy_block::<V>(&block, pitch, copy);
                            self.fold_block::<V, F>(&block, (copy, pitch), offsets, weights, start);
                        },
                    );
                }
            })
        })
    }

    /// Copies the pixels that a block reads, and leaves its padding as it is.
    #[inline(always)]
    unsafe fn copy_block<V: Vector>(&self, block: &Block, pitch: usize, copy: &mut [f32]) {
        let Geometry { image, stride, padding, .. } = self.geometry;
        let [(top, rows), (left, columns)] =
            [(0, &block.rows), (1, &block.columns)].map(|(axis, outputs)| {
                let first = outputs.start as isize * stride[axis] - padding[axis];
                let end = first + self.covered(axis, outputs.len()) as isize;
                (first, first.max(0)..end.min(image[axis]))
            });
        if columns.is_empty() {
            return;
        }
        let channel = (block.channel / (self.channels[1] / self.channels[0])) as isize;
        let skipped = (columns.start - left) as usize;
        for y in rows {
            // SAFETY: these columns of this row are in the image.
            let from = unsafe {
                let row = self.input.pixel([block.image, channel, y]);
                slice::from_raw_parts(row.offset(columns.start), columns.len())
            };
            let to = &mut copy[((y - top) * stride[1]) as usize * pitch..];
            if stride[1] == 1 {
                let to = to[skipped..][..from.len()].chunks_mut(V::LANES);
                for (from, to) in from.chunks(V::LANES).zip(to) {
                    V::read(from).write(to);
                }
                continue;
            }
            let (even, odd) = to.split_at_mut(pitch);
            let (even, odd) = (&mut even[skipped.div_ceil(2)..], &mut odd[skipped / 2..]);
            let (first, second) = if skipped.is_multiple_of(2) { (even, odd) } else { (odd, even) };
            let (pairs, rest) = from.as_chunks::<2>();
            for ((first, second), pair) in first.iter_mut().zip(second).zip(pairs) {
                [*first, *second] = *pair;
            }
            if let [last] = rest {
                first[pairs.len()] = *last;
            }
        }
    }

    #[inline(always)]
    unsafe fn fold_block<V: Vector, F: Fold>(
        &self,
        block: &Block,
        (copy, pitch): (&[f32], usize),
        offsets: &[u32],
        weights: &[f32],
        start: f32,
    ) {
        let (rows, columns) = (block.rows.len(), block.columns.len());
        let row_step = (self.geometry.stride[0] * self.geometry.stride[1]) as usize * pitch;
        let first =
            self.result.pixel([block.image, block.channel as isize, block.rows.start as isize]);
        let (mut row, mut column) = (0, 0);
        while row < rows {
            // Places beyond the block compute from the start of the copy, and store nothing.
            let (mut sources, mut results) = ([copy.as_ptr(); TILE], [(first, 0); TILE]);
            for place in 0..TILE {
                if row < rows {
                    sources[place] = copy[row * row_step + column..].as_ptr();
                    let to = first.wrapping_offset(row as isize * self.result.strides[2]);
                    results[place] =
                        (to.wrapping_add(block.columns.start + column), columns - column);
                    column += V::LANES;
                    (row, column) = if column < columns { (row, column) } else { (row + 1, 0) };
                }
            }
            let mut totals = [V::splat(start); TILE];
            for (tap, &offset) in offsets.iter().enumerate() {
                let weight = if F::HAS_WEIGHTS { V::splat(weights[tap]) } else { V::zero() };
                for (total, source) in totals.iter_mut().zip(sources) {
                    // SAFETY: the first lane is a pixel of the copy, which ends with a spare vector.
                    *total =
                        F::take(*total, unsafe { V::load(source.add(offset as usize)) }, weight);
                }
            }
            for (total, (to, len)) in totals.into_iter().zip(results) {
                // SAFETY: that is the rest of a row of the block.
                F::finish(total, offsets.len())
                    .write(unsafe { slice::from_raw_parts_mut(to, len) });
            }
        }
    }
}
