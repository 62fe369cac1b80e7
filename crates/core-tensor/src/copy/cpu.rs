//! The strided copy on the CPU.
//!
//! The work is cut into tiles that stay in the cache on both sides. Each line of a tile is
//! gathered, converted and scattered, and a step is left out where the strides or dtypes allow.

use core_types::DType;
use core_types::internal::{SharedSlice, for_each};

use super::convert::{Converter, converter};
use super::plan::{Axis, CopyPlan};

const LINE_ELEMENTS: usize = 512;
const TILE_LINES: usize = 32;
/// Along a shorter axis, the cost of starting each line outweighs that of scattered stores.
const SHORTEST_LINE: usize = 16;
const TASK_ELEMENTS: usize = 1 << 17;

/// The slices hold the plan's elements, and the destination does not overlap itself.
pub(super) fn copy(plan: &CopyPlan, dtypes: [DType; 2], source: &[u8], destination: &mut [u8]) {
    let mut outer = plan.axes.clone();
    let is_short = outer.len() > 1 && outer[0].size < SHORTEST_LINE.min(outer[1].size);
    let along = outer.remove(usize::from(is_short));
    let across = (0..outer.len())
        .min_by_key(|&at| outer[at].source_stride.abs().min(outer[at].destination_stride))
        .map_or(Axis::SINGLE, |at| outer.remove(at));

    let copier = LineCopier {
        source,
        destination: SharedSlice::new(destination),
        sizes: dtypes.map(DType::size),
        convert: converter(dtypes[0], dtypes[1]),
        along,
    };
    let tiles_along = along.size.div_ceil(LINE_ELEMENTS);
    let tiles_across = across.size.div_ceil(TILE_LINES);
    let tiles = tiles_along * tiles_across * outer.iter().map(|axis| axis.size).product::<usize>();
    let tiles_per_task =
        TASK_ELEMENTS / (along.size.min(LINE_ELEMENTS) * across.size.min(TILE_LINES));

    for_each((0..tiles).step_by(tiles_per_task), |first| {
        let mut scratch = [[0; LINE_ELEMENTS]; 2];
        for tile in first..tiles.min(first + tiles_per_task) {
            let column = tile % tiles_along * LINE_ELEMENTS;
            let first_line = tile / tiles_along % tiles_across * TILE_LINES;
            let mut corner = advance([plan.source_offset, plan.destination_offset], along, column);
            let mut rest = tile / (tiles_along * tiles_across);
            for &axis in &outer {
                corner = advance(corner, axis, rest % axis.size);
                rest /= axis.size;
            }
            let len = LINE_ELEMENTS.min(along.size - column);
            for line in first_line..across.size.min(first_line + TILE_LINES) {
                // SAFETY: each index is in one line of one tile, and has a position of its own.
                unsafe { copier.copy(advance(corner, across, line), len, &mut scratch) };
            }
        }
    });
}

fn advance([from, to]: [isize; 2], axis: Axis, steps: usize) -> [isize; 2] {
    [from + axis.source_stride * steps as isize, to + axis.destination_stride * steps as isize]
}

struct LineCopier<'a> {
    source: &'a [u8],
    destination: SharedSlice<'a, u8>,
    sizes: [usize; 2],
    convert: Converter,
    along: Axis,
}

/// Runs `$body` with `$word` as the unsigned integer of `$size` bytes.
macro_rules! with_word {
    ($size:expr, $word:ident => $body:expr) => {
        with_word!($size, $word => $body; 1 u8, 2 u16, 4 u32, 8 u64)
    };
    ($size:expr, $word:ident => $body:expr; $($bytes:literal $integer:ty),*) => {
        match $size {
            $($bytes => {
                type $word = $integer;
                $body
            })*
            other => unreachable!("no dtype has {other} bytes"),
        }
    };
}

impl LineCopier<'_> {
    /// # Safety
    /// No other thread uses the line's elements in the destination.
    unsafe fn copy(
        &self,
        [from, to]: [isize; 2],
        len: usize,
        scratch: &mut [[u64; LINE_ELEMENTS]; 2],
    ) {
        let [source_size, destination_size] = self.sizes;
        let [gathered, converted] =
            scratch.each_mut().map(|words| bytemuck::cast_slice_mut::<u64, u8>(words));
        let (from, to) = (from as usize, to as usize);

        let line = if self.along.source_stride == 1 {
            &self.source[from * source_size..][..len * source_size]
        } else {
            let gathered = &mut gathered[..len * source_size];
            with_word!(source_size, Word => gather::<Word>(self.source, from, self.along.source_stride, gathered));
            gathered
        };
        let stride = self.along.destination_stride;
        if stride == 1 {
            // SAFETY: the caller's promise.
            let target =
                unsafe { self.destination.part(to * destination_size, len * destination_size) };
            (self.convert)(line, target);
        } else {
            let converted = &mut converted[..len * destination_size];
            (self.convert)(line, converted);
            with_word!(destination_size, Word => {
                // SAFETY: the caller's promise.
                unsafe { self.destination.cast::<Word>().scatter(to, stride, bytemuck::cast_slice(converted)) }
            });
        }
    }
}

fn gather<Word: bytemuck::Pod>(source: &[u8], start: usize, stride: isize, line: &mut [u8]) {
    let source: &[Word] = bytemuck::cast_slice(source);
    for (step, word) in bytemuck::cast_slice_mut::<u8, Word>(line).iter_mut().enumerate() {
        *word = source[start.wrapping_add_signed(step as isize * stride)];
    }
}
