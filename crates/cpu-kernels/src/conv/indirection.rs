//! Tables with the addresses that a block of output pixels reads and writes.

use std::ops::Range;

use core_graph::Geometry;
use core_types::Result;
use core_types::internal::with_scratch;

use super::{Images, Sweep};
use crate::vector::Vector;

/// The most addresses of input pixels that a table should have, so that it stays in the cache.
pub(super) const MAX_ADDRESSES: usize = 2048;

/// How many addresses are computed together.
const GROUP: usize = 8;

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
pub(super) fn with_tables<V: Vector>(
    sweep: &Sweep,
    residual: Option<Images>,
    pixels: Range<usize>,
    (padding, channels): (f32, usize),
    body: impl FnOnce(Tables<'_>),
) -> Result<()> {
    let (count, geometry) = (pixels.len(), &sweep.geometry);
    let is_padded = sweep.is_padded(0) || sweep.is_padded(1);
    let sizes = [if is_padded { channels } else { 0 }, count * (sweep.taps() + 2) + GROUP];
    let each_pixel = Geometry {
        image: geometry.output.map(|size| size as isize),
        window: [1; 2],
        stride: [1; 2],
        padding: [0; 2],
        ..*geometry
    };
    let lists =
        [(Some(sweep.result), &each_pixel), (residual, &each_pixel), (Some(sweep.input), geometry)];
    with_floats_and_addresses(sizes, |outside, addresses| {
        V::enable(
            #[inline(always)]
            || {
                outside.fill(padding);
                let (runs, outside) = (Runs::new(geometry.output, pixels), outside.as_mut_ptr());
                for (at, (images, geometry)) in lists.into_iter().enumerate() {
                    if let Some(images) = images {
                        list_taps(images, geometry, runs, outside, &mut addresses[at * count..]);
                    }
                }
            },
        );
        let residuals = &addresses[count..][..if residual.is_some() { count } else { 0 }];
        body(Tables { inputs: &addresses[2 * count..], results: &addresses[..count], residuals });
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

/// Numbers that are `step` apart, in a form that compiles to one vector for each group.
#[derive(Clone, Copy)]
struct Progression {
    offsets: [isize; GROUP],
    step: isize,
}

impl Progression {
    #[inline(always)]
    fn new(step: isize) -> Self {
        Self { offsets: std::array::from_fn(|at| step.wrapping_mul(at as isize)), step }
    }

    /// The number in this `lane` of the group that is `done` numbers after `first`.
    #[inline(always)]
    fn get(&self, first: isize, done: usize, lane: usize) -> isize {
        first.wrapping_add(self.step.wrapping_mul(done as isize)).wrapping_add(self.offsets[lane])
    }
}

/// Lists the pixel under each tap for each output pixel, and `outside` for those in the padding.
/// It writes whole groups, and so up to [`GROUP`] entries too many.
#[inline(always)]
fn list_taps(
    images: Images,
    geometry: &Geometry,
    runs: Runs,
    outside: *mut f32,
    lists: &mut [*mut f32],
) {
    let ([height, width], stride) = (geometry.image, geometry.stride);
    let shift =
        |axis: usize, tap: usize| tap as isize * geometry.dilation[axis] - geometry.padding[axis];
    let (columns, offsets) =
        (Progression::new(stride[1]), Progression::new(images.strides[2].wrapping_mul(stride[1])));
    for tap_row in 0..geometry.window[0] {
        for tap_column in 0..geometry.window[1] {
            let list = &mut lists[(tap_row * geometry.window[1] + tap_column) * runs.count..];
            for ([image, row, column], place) in runs {
                let (y, x) = (
                    row * stride[0] + shift(0, tap_row),
                    column * stride[1] + shift(1, tap_column),
                );
                let (first, mut done) = (images.pixel([image, y, x]), 0);
                let width = if (0..height).contains(&y) { width as usize } else { 0 };
                while done < place.len() {
                    for (lane, entry) in list[place.start + done..][..GROUP].iter_mut().enumerate()
                    {
                        let pixel = first.wrapping_offset(offsets.get(0, done, lane));
                        *entry = if (columns.get(x, done, lane) as usize) < width {
                            pixel
                        } else {
                            outside
                        };
                    }
                    done += GROUP;
                }
            }
        }
    }
}
