//! The fused pass on the CPU.
//!
//! Threads take bands of output rows. A band goes from the planes to the tensor through a few
//! rows of floats that stay in the cache, in the widest vector instructions that the processor has.

mod bytes;
mod resize;
mod store;

use std::cell::RefCell;
use std::ops::Range;

use core_tensor::internal::{CACHE_LINE, prefetch};
use core_types::internal::{SharedSlice, for_each};
use core_types::{DType, Layout};
use fearless_simd::{Level, Simd, dispatch};

use self::store::{PIECE, RowWriter};
use super::{Recipe, Sampling};
use crate::picture::Picture;

/// A multiple of every vector's length.
const BAND_ROWS: usize = 32;
/// The largest chroma subsampling factor of any pixel format, along either axis.
const MAX_SUBSAMPLING: usize = 8;
/// How many rows ahead to prefetch. Another core decoded the picture, so it is not in this core's
/// cache.
const ROWS_AHEAD: usize = 4;

thread_local! {
    static SCRATCH: RefCell<Vec<f32>> = RefCell::default();
}

/// Aligns to a cache line, so that no vector straddles two.
#[repr(align(64))]
struct Aligned<T>(T);

/// The types that planes hold.
trait Sample: bytemuck::Pod + Into<f32> {}
impl Sample for u8 {}
impl Sample for u16 {}

/// `layout` is CHW at the recipe's size, lies within `bytes`, and does not overlap itself.
pub(super) fn convert(
    recipe: &Recipe,
    picture: &Picture<'_>,
    dtype: DType,
    layout: &Layout,
    bytes: &mut [u8],
) {
    convert_at(
        Level::new(),
        recipe,
        picture,
        &RowWriter::new(recipe, dtype, layout, SharedSlice::new(bytes)),
    );
}

fn convert_at(level: Level, recipe: &Recipe, picture: &Picture<'_>, writer: &RowWriter<'_>) {
    let height = recipe.size[1];
    for_each((0..height).step_by(BAND_ROWS), |top| {
        let rows = top..height.min(top + BAND_ROWS);
        // SAFETY: the bands are disjoint.
        unsafe {
            if picture.format.sample_bytes() == 1 {
                dispatch!(level, simd => convert_band::<_, u8>(simd, recipe, picture, writer, rows));
            } else {
                dispatch!(level, simd => convert_band::<_, u16>(simd, recipe, picture, writer, rows));
            }
        }
    });
}

/// # Safety
/// No other thread writes these rows.
#[inline(always)]
unsafe fn convert_band<S: Simd, T: Sample>(
    simd: S,
    recipe: &Recipe,
    picture: &Picture<'_>,
    writer: &RowWriter<'_>,
    rows: Range<usize>,
) {
    let width = recipe.size[0];
    let filters = match &recipe.sampling {
        Sampling::Filtered(filters) => filters,
        // SAFETY: the caller's promise.
        &Sampling::From(corner) => unsafe {
            return copy_band::<S, T>(simd, recipe, corner, picture, writer, rows);
        },
    };
    let mut scratch = SCRATCH.take();
    let mut resizer = resize::Resizer::new(simd, &mut scratch, recipe.source.size[0], width);
    for top in rows.clone().step_by(resizer.rows()) {
        let band = top..rows.end.min(top + resizer.rows());
        for plane in 0..recipe.planes {
            resizer.resize::<T>(picture, plane, &filters[plane.min(1)], band.clone());
        }
        for y in band {
            for left in (0..width).step_by(PIECE) {
                let columns = left..width.min(left + PIECE);
                let piece =
                    |plane: usize| &resizer.row(plane % recipe.planes, y - top)[columns.clone()];
                // SAFETY: the caller's promise.
                unsafe { writer.write(simd, y, left, [piece(0), piece(1), piece(2)]) };
            }
        }
    }
    SCRATCH.set(scratch);
}

/// As [`convert_band`], without resizing.
#[inline(always)]
unsafe fn copy_band<S: Simd, T: Sample>(
    simd: S,
    recipe: &Recipe,
    [first_x, first_y]: [usize; 2],
    picture: &Picture<'_>,
    writer: &RowWriter<'_>,
    rows: Range<usize>,
) {
    let width = recipe.size[0];
    // A piece starts at the boundary of a chroma sample, which may be before its first pixel.
    let skip = first_x % (1 << picture.format.chroma_shift[0]);
    let has_byte_fast_path = size_of::<T>() == 1 && recipe.planes == 3 && writer.takes_bytes();
    let mut done = 0;
    if has_byte_fast_path && picture.format.chroma_shift[0] == 1 && skip == 0 {
        done = width - width % bytes::step::<S>();
        // SAFETY: the caller's promise.
        unsafe { copy_bytes(simd, [first_x, first_y], picture, writer, rows.clone(), done) };
    }
    let Aligned(pieces) = &mut Aligned([[0.0; PIECE + 2 * MAX_SUBSAMPLING]; 3]);
    // Rows that share their chroma are processed together from left to right, which keeps memory
    // access sequential.
    let together = 1 << picture.format.chroma_shift[1];
    let corners = (rows.clone().step_by(together))
        .flat_map(|top| (done..width).step_by(PIECE).map(move |left| (top, left)));
    for (top, left) in corners {
        let (len, x) = (PIECE.min(width - left), first_x + left - skip);
        for row in top..rows.end.min(top + together) {
            let y = first_y + row;
            for (plane, piece) in pieces[..recipe.planes].iter_mut().enumerate() {
                let [shift_x, shift_y] = picture.format.shift(plane);
                // Otherwise the piece still holds this row of chroma.
                if y.is_multiple_of(1 << shift_y) || row == top || picture.format.is_interlaced {
                    let samples = picture.row::<T>(plane, picture.format.plane_row(plane, y));
                    let samples = &samples[x >> shift_x..];
                    let pixels = &mut piece[..(skip + len).next_multiple_of(1 << shift_x)];
                    prefetch_below(&samples[..len >> shift_x], picture.planes[plane].stride);
                    replicate(samples, shift_x, pixels);
                }
            }
            let piece = |plane: usize| &pieces[plane][skip..][..len];
            // SAFETY: the caller's promise.
            unsafe { writer.write(simd, row, left, [piece(0), piece(1), piece(2)]) };
        }
    }
}

/// As [`copy_band`], for the first `width` columns, by the fast path in [`bytes`].
#[inline(always)]
unsafe fn copy_bytes<S: Simd>(
    simd: S,
    [first_x, first_y]: [usize; 2],
    picture: &Picture<'_>,
    writer: &RowWriter<'_>,
    rows: Range<usize>,
    width: usize,
) {
    for row in rows {
        let samples =
            |plane| picture.row::<u8>(plane, picture.format.plane_row(plane, first_y + row));
        let [luma, blue, red] = [samples(0), samples(1), samples(2)];
        for left in (0..width).step_by(PIECE) {
            let (len, x) = (PIECE.min(width - left), first_x + left);
            let pieces = [&luma[x..][..len], &blue[x / 2..][..len / 2], &red[x / 2..][..len / 2]];
            for (piece, plane) in pieces.iter().zip(&picture.planes) {
                prefetch_below(piece, plane.stride);
            }
            // SAFETY: the caller's promise.
            unsafe { writer.write_bytes(simd, row, left, pieces) };
        }
    }
}

#[inline(always)]
fn prefetch_below<T>(samples: &[T], stride: usize) {
    let below = samples.as_ptr().cast::<u8>().wrapping_add(ROWS_AHEAD * stride);
    for offset in (0..size_of_val(samples)).step_by(CACHE_LINE) {
        prefetch(below.wrapping_add(offset));
    }
}

/// Repeats each sample `1 << shift` times.
#[inline(always)]
fn replicate<T: Sample>(samples: &[T], shift: u32, pixels: &mut [f32]) {
    match shift {
        0 => replicate_by::<T, 1>(samples, pixels),
        1 => replicate_by::<T, 2>(samples, pixels),
        _ => pixels
            .chunks_mut(1 << shift)
            .zip(samples)
            .for_each(|(run, &sample)| run.fill(sample.into())),
    }
}

#[inline(always)]
fn replicate_by<T: Sample, const COUNT: usize>(samples: &[T], pixels: &mut [f32]) {
    for (run, &sample) in pixels.as_chunks_mut::<COUNT>().0.iter_mut().zip(samples) {
        *run = [sample.into(); COUNT];
    }
}

#[cfg(test)]
mod tests {
    use core_tensor::{Queue, Tensor};

    use super::*;
    use crate::convert::Converter;
    use crate::picture::{PictureFormat, Plane};
    use crate::{Crop, FrameFormat, FrameLayout};

    fn levels() -> Vec<Level> {
        let best = Level::new();
        #[cfg_attr(not(target_arch = "x86_64"), expect(unused_mut))]
        let mut levels = vec![best, Level::baseline()];
        #[cfg(target_arch = "x86_64")]
        levels.extend(
            [best.as_sse4_2().map(Simd::level), best.as_avx2().map(Simd::level)]
                .into_iter()
                .flatten(),
        );
        levels
    }

    /// The bytes of a frame of `[width, height]`, made from a picture of noise that is 133x67.
    fn converted(level: Level, output: &FrameFormat, [width, height]: [usize; 2]) -> Vec<u8> {
        let mut samples = vec![0; 150 * 70];
        fastrand::Rng::with_seed(3).fill(&mut samples);
        let format = PictureFormat::yuv420p([133, 67]);
        let planes = [0, 1, 2].map(|at| Plane { bytes: &samples[at..], stride: 150 });
        let shape = [&[1], &output.frame_shape([width, height])[..]].concat();
        let frames = Tensor::empty(&shape, output.dtype, &Queue::cpu()).unwrap();
        let frames = match output.layout {
            FrameLayout::Nchw => frames,
            FrameLayout::Nhwc => frames.permute(&[0, 3, 1, 2]).unwrap(),
        };
        let frame = frames.select(0, 0).unwrap();
        let converter = Converter::new(frames, output, format.size).unwrap();
        let recipe = &converter.prepare(format, 0).unwrap().recipe;
        let mut values = vec![u32::MAX; 3 * height * width];
        let bytes = SharedSlice::new(bytemuck::cast_slice_mut(&mut values));
        let writer = RowWriter::new(recipe, output.dtype, frame.layout(), bytes);
        convert_at(level, recipe, &Picture { format, planes }, &writer);
        bytemuck::cast_slice(&values)[..3 * height * width * output.dtype.size()].into()
    }

    /// The conformance cases compare the best instruction set with the formula. This test compares
    /// the others with the best.
    #[test]
    fn every_instruction_set_gives_the_same_bits() {
        for size @ [width, height] in [[133, 67], [37, 21], [150, 90]] {
            let format = FrameFormat::rgb().size(width, height).dtype(DType::F32);
            let frames =
                Vec::from_iter(levels().into_iter().map(|at| converted(at, &format, size)));
            assert!(frames.iter().all(|frame| *frame == frames[0]), "{width}x{height}");
        }
    }

    #[test]
    fn the_fast_path_for_bytes_gives_the_same_bits_as_the_general_path() {
        for (layout, pixel) in [(FrameLayout::Nchw, 1), (FrameLayout::Nhwc, 3)] {
            for (level, whole) in
                levels().into_iter().zip([FrameFormat::rgb(), FrameFormat::bgr()].iter().cycle())
            {
                let whole = whole.clone().layout(layout);
                // A crop that starts at an odd column goes the general way.
                let cropped =
                    converted(level, &whole.clone().crop(Crop::at(1, 0, 132, 67)), [132, 67]);
                let whole = converted(level, &whole, [133, 67]);
                let rows = whole.chunks(133 * pixel).map(|row| &row[pixel..]);
                assert!(rows.eq(cropped.chunks(132 * pixel)), "{layout:?} at {level:?}");
            }
        }
    }
}
