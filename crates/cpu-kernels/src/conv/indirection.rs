//! Tables with the addresses that a block of output pixels reads and writes.

use std::ops::Range;

use core_types::Result;
use core_types::internal::with_scratch;

use super::{Images, Sweep};

/// The most addresses of input pixels that a table should have, so that it stays in the cache.
pub(super) const MAX_ADDRESSES: usize = 2048;

/// Each list has an address for each pixel of the block.
#[derive(Clone, Copy)]
pub(super) struct Tables<'a> {
    /// A list for each tap, one after the other.
    pub(super) inputs: &'a [*mut f32],
    pub(super) results: &'a [*mut f32],
    /// It is empty if there is no residual.
    pub(super) residuals: &'a [*mut f32],
}

impl Images {
    /// The address of a pixel, which need not exist.
    #[inline(always)]
    pub(super) fn pixel(self, index: [isize; 3]) -> *mut f32 {
        let steps = |axis: usize| index[axis].wrapping_mul(self.strides[axis]);
        self.first.wrapping_offset(steps(0).wrapping_add(steps(1)).wrapping_add(steps(2)))
    }
}

/// Splits scratch into `count` addresses and the floats before them, which keep its alignment.
pub(super) fn with_floats_and_addresses<R>(
    [floats, count]: [usize; 2],
    body: impl FnOnce(&mut [f32], &mut [*mut f32]) -> R,
) -> Result<R> {
    let float_bytes = floats.div_ceil(16).saturating_mul(64);
    let bytes = float_bytes.saturating_add(count.saturating_mul(size_of::<*mut f32>()));
    with_scratch(bytes, |scratch| {
        let (floats, addresses) = scratch.split_at_mut(float_bytes);
        // SAFETY: any bytes are a valid raw pointer.
        body(bytemuck::cast_slice_mut(floats), unsafe { addresses.align_to_mut().1 })
    })
}

/// Calls `body` with the tables of these output pixels, which are numbered in row-major order. Taps in
/// the padding get the address of a pixel of `channels` elements that all are `padding`.
pub(super) fn with_tables(
    sweep: &Sweep,
    residual: Option<Images>,
    pixels: Range<usize>,
    (padding, channels): (f32, usize),
    body: impl FnOnce(Tables<'_>),
) -> Result<()> {
    let (count, geometry) = (pixels.len(), &sweep.geometry);
    let is_padded = sweep.is_padded(0) || sweep.is_padded(1);
    let sizes = [if is_padded { channels } else { 0 }, count.saturating_mul(sweep.taps() + 2)];
    with_floats_and_addresses(sizes, |outside, addresses| {
        let (results, rest) = addresses.split_at_mut(count);
        let (residuals, inputs) = rest.split_at_mut(if residual.is_some() { count } else { 0 });
        outside.fill(padding);
        let runs = Runs::new(geometry.output, pixels);
        list_pixels(sweep.result, runs, results);
        if let Some(residual) = residual {
            list_pixels(residual, runs, residuals);
        }
        list_taps(sweep, runs, outside.as_mut_ptr(), inputs);
        body(Tables { inputs, results, residuals });
    })
}

/// The parts of a block of pixels that each lie in one row.
#[derive(Clone, Copy)]
struct Runs {
    size: [usize; 2],
    /// The image, the row and the column of the next pixel.
    next: [usize; 3],
    done: usize,
    count: usize,
}

impl Runs {
    fn new(size @ [rows, columns]: [usize; 2], pixels: Range<usize>) -> Self {
        let line = pixels.start / columns;
        let next = [line / rows, line % rows, pixels.start % columns];
        Self { size, next, done: 0, count: pixels.len() }
    }
}

impl Iterator for Runs {
    /// The index of its first pixel, and its place in the block.
    type Item = ([isize; 3], Range<usize>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let ([image, row, column], start) = (self.next, self.done);
        self.done = self.count.min(start + self.size[1] - column);
        self.next = if row + 1 == self.size[0] { [image + 1, 0, 0] } else { [image, row + 1, 0] };
        let index = [image as isize, row as isize, column as isize];
        (start < self.done).then_some((index, start..self.done))
    }
}

#[inline(always)]
fn list_evenly(first: *mut f32, step: isize, list: &mut [*mut f32]) {
    // The compiler vectorises a running sum of integers well, but multiplies for one of pointers.
    let (mut address, step) = (first.addr(), step.wrapping_mul(size_of::<f32>() as isize));
    for entry in list {
        *entry = first.with_addr(address);
        address = address.wrapping_add_signed(step);
    }
}

fn list_pixels(images: Images, runs: Runs, list: &mut [*mut f32]) {
    for (index, place) in runs {
        list_evenly(images.pixel(index), images.strides[2], &mut list[place]);
    }
}

fn list_taps(sweep: &Sweep, runs: Runs, outside: *mut f32, lists: &mut [*mut f32]) {
    let Sweep { geometry, input, .. } = *sweep;
    let ([height, width], stride) = (geometry.image, geometry.stride);
    let shift =
        |axis: usize, tap: usize| tap as isize * geometry.dilation[axis] - geometry.padding[axis];
    for tap_column in 0..geometry.window[1] {
        // The output columns for which this tap is inside the image.
        let [first, end] = [0, width]
            .map(|edge| ((edge - shift(1, tap_column)).max(0) + stride[1] - 1) / stride[1]);
        for tap_row in 0..geometry.window[0] {
            let list = &mut lists[(tap_row * geometry.window[1] + tap_column) * runs.count..];
            for ([image, row, column], place) in runs {
                let (list, y) = (&mut list[place], row * stride[0] + shift(0, tap_row));
                if !(0..height).contains(&y) {
                    list.fill(outside);
                    continue;
                }
                let start = input.pixel([image, y, column * stride[1] + shift(1, tap_column)]);
                list_evenly(start, input.strides[2].wrapping_mul(stride[1]), list);
                let len = list.len() as isize;
                list[..(first - column).clamp(0, len) as usize].fill(outside);
                list[(end - column).clamp(0, len) as usize..].fill(outside);
            }
        }
    }
}
