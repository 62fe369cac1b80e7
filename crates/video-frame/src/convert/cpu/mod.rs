//! The fused pass on the CPU.
//!
//! Threads take bands of output rows. A band goes from the planes to the tensor through a few
//! rows of floats that stay in the cache, in the widest vector instructions that the processor has.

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
/// No pixel format has more pixels to a sample of chroma, along either axis.
const MOST_SUBSAMPLING: usize = 8;
/// Another core decoded the picture, so its rows are asked for early.
const ROWS_AHEAD: usize = 4;

thread_local! {
    static SCRATCH: RefCell<Vec<f32>> = RefCell::default();
}

/// Otherwise each vector would straddle two cache lines.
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

/// As [`convert_band`], at the picture's own scale.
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
    // A piece starts at a whole sample of chroma, and so maybe before its first pixel.
    let skip = first_x % (1 << picture.format.chroma_shift[0]);
    let Aligned(pieces) = &mut Aligned([[0.0; PIECE + 2 * MOST_SUBSAMPLING]; 3]);
    // Rows that share their chroma go together from left to right, which memory likes best.
    let together = 1 << picture.format.chroma_shift[1];
    let corners = (rows.clone().step_by(together))
        .flat_map(|top| (0..width).step_by(PIECE).map(move |left| (top, left)));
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
                    let below = samples
                        .as_ptr()
                        .cast::<u8>()
                        .wrapping_add(ROWS_AHEAD * picture.planes[plane].stride);
                    for offset in (0..(len >> shift_x) * size_of::<T>()).step_by(CACHE_LINE) {
                        prefetch(below.wrapping_add(offset));
                    }
                    replicate(samples, shift_x, pixels);
                }
            }
            let piece = |plane: usize| &pieces[plane][skip..][..len];
            // SAFETY: the caller's promise.
            unsafe { writer.write(simd, row, left, [piece(0), piece(1), piece(2)]) };
        }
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
    use super::*;
    use crate::convert::Converter;
    use crate::picture::{PictureFormat, Plane};
    use crate::{FrameFormat, Queue, Tensor};

    /// The conformance cases check the best level against the formula, and this the rest against it.
    #[test]
    fn every_instruction_set_gives_the_same_bits() {
        let best = Level::new();
        #[cfg_attr(not(target_arch = "x86_64"), expect(unused_mut))]
        let mut levels = vec![Level::baseline()];
        #[cfg(target_arch = "x86_64")]
        levels.extend(
            [best.as_sse4_2().map(Simd::level), best.as_avx2().map(Simd::level)]
                .into_iter()
                .flatten(),
        );

        let mut samples = vec![0; 150 * 70];
        fastrand::Rng::with_seed(3).fill(&mut samples);
        let format = PictureFormat::yuv420p([133, 67]);
        let picture = Picture {
            format,
            planes: [0, 1, 2].map(|at| Plane { bytes: &samples[at..], stride: 150 }),
        };
        for [width, height] in [[133, 67], [37, 21], [150, 90]] {
            let frames = Tensor::empty(&[1, 3, height, width], DType::F32, &Queue::cpu()).unwrap();
            let frame = frames.select(0, 0).unwrap();
            let converter = Converter::new(
                frames,
                &FrameFormat::rgb().size(width, height).dtype(DType::F32),
                format.size,
            )
            .unwrap();
            let recipe = &converter.prepare(format).unwrap().recipe;
            let at_level = |level| {
                let mut values = vec![u32::MAX; 3 * height * width];
                let bytes = SharedSlice::new(bytemuck::cast_slice_mut(&mut values));
                convert_at(
                    level,
                    recipe,
                    &picture,
                    &RowWriter::new(recipe, DType::F32, frame.layout(), bytes),
                );
                values
            };
            assert!(
                levels.iter().all(|&level| at_level(level) == at_level(best)),
                "{width}x{height}"
            );
        }
    }
}
