//! The pass to planes on the CPU. Threads take bands of rows, and each row goes through floats that
//! stay in the cache.

use core_tensor::{DType, Result, Tensor};
use core_types::internal::for_each;
use fearless_simd::{Level, dispatch};

use super::Formula;
use crate::picture::PictureFormat;

/// It is even, so that no band splits a row of subsampled chroma.
const BAND_ROWS: usize = 64;
/// 1.5 * 2^23. Adding it to a float rounds that to an integer, which the sum's low bits hold.
const ROUNDER: f32 = 12_582_912.0;

trait Input: bytemuck::Pod + Into<f32> + Sync {}
impl Input for u8 {}
impl Input for f32 {}

trait Sample: bytemuck::Pod + Send {
    fn from_low_bits(bits: u32) -> Self;
}

impl Sample for u8 {
    #[inline(always)]
    fn from_low_bits(bits: u32) -> Self {
        bits as Self
    }
}

impl Sample for u16 {
    #[inline(always)]
    fn from_low_bits(bits: u32) -> Self {
        bits as Self
    }
}

/// Red, green and blue.
type Row = [Vec<f32>; 3];

struct Pass<'a, T> {
    elements: &'a [T],
    offset: usize,
    /// The strides between channels, rows and columns.
    strides: [isize; 3],
    format: &'a PictureFormat,
    formula: &'a Formula,
}

/// `frame` is `u8` or `f32`, and both tensors are trimmed.
pub(super) fn separate(
    frame: &Tensor,
    format: &PictureFormat,
    formula: &Formula,
    planes: &Tensor,
) -> Result<()> {
    let (input, mut output) = (frame.buffer().read()?, planes.buffer().write()?);
    let run = match (frame.dtype(), planes.dtype()) {
        (DType::U8, DType::U8) => run::<u8, u8>,
        (DType::U8, _) => run::<u8, u16>,
        (_, DType::U8) => run::<f32, u8>,
        _ => run::<f32, u16>,
    };
    run(frame, format, formula, &input, &mut output);
    Ok(())
}

fn run<T: Input, S: Sample>(
    frame: &Tensor,
    format: &PictureFormat,
    formula: &Formula,
    input: &[u8],
    output: &mut [u8],
) {
    let (elements, offset) = (bytemuck::cast_slice::<_, T>(input), frame.layout().offset());
    let strides = frame.strides().try_into().expect("a frame has three axes");
    let pass = Pass { elements, offset, strides, format, formula };
    let [width, height] = format.size;
    let (luma, chroma) = bytemuck::cast_slice_mut::<_, S>(output).split_at_mut(width * height);
    let (blue, red) = chroma.split_at_mut(chroma.len() / 2);
    let chroma_band = format.plane_size(1)[0] * (BAND_ROWS >> format.chroma_shift[1]);
    let bands = (luma.chunks_mut(width * BAND_ROWS))
        .zip(blue.chunks_mut(chroma_band).zip(red.chunks_mut(chroma_band)));
    let level = Level::new();
    for_each(bands.enumerate(), |(band, (luma, (blue, red)))| {
        dispatch!(level, _simd => pass.band(band * BAND_ROWS, luma, [blue, red]));
    });
}

impl<T: Input> Pass<'_, T> {
    #[inline(always)]
    fn band<S: Sample>(&self, top: usize, luma: &mut [S], [blue, red]: [&mut [S]; 2]) {
        let ([width, _], [chroma_width, _]) = (self.format.size, self.format.plane_size(1));
        let [shift_x, shift_y] = self.format.chroma_shift;
        let mut row: Row = std::array::from_fn(|_| vec![0.0; chroma_width << shift_x]);
        let mut sums: Row = std::array::from_fn(|_| vec![0.0; chroma_width]);
        let chroma = blue.chunks_mut(chroma_width).zip(red.chunks_mut(chroma_width));
        for (at, (luma, (blue, red))) in luma.chunks_mut(width << shift_y).zip(chroma).enumerate() {
            let rows = luma.len() / width;
            sums.iter_mut().for_each(|sums| sums.fill(0.0));
            for (y, luma) in (top + (at << shift_y)..).zip(luma.chunks_mut(width)) {
                self.load(y, &mut row);
                self.store(0, 1.0, &row, luma);
                for (sums, values) in sums.iter_mut().zip(&row) {
                    if shift_x == 0 {
                        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
                    } else {
                        let pairs = sums.iter_mut().zip(values.as_chunks().0);
                        pairs.for_each(|(sum, [left, right])| *sum += left + right);
                    }
                }
            }
            let share = 1.0 / (rows << shift_x) as f32;
            self.store(1, share, &sums, blue);
            self.store(2, share, &sums, red);
        }
    }

    /// An odd last column is repeated to fill `row`.
    #[inline(always)]
    fn load(&self, y: usize, row: &mut Row) {
        let ([channel_stride, row_stride, column_stride], white) =
            (self.strides, self.formula.white);
        let (width, start) = (self.format.size[0], self.offset as isize + y as isize * row_stride);
        let level = |value: T| {
            let value: f32 = value.into();
            // Unlike `clamp`, these comparisons are exactly one instruction each.
            let value = if value > 0.0 { value } else { 0.0 };
            if value < white { value } else { white }
        };
        if (channel_stride, column_stride) == (1, 3) {
            let pixels = self.elements[start as usize..][..3 * width].as_chunks::<3>().0;
            let [red, green, blue] = row;
            for (pixel, ((red, green), blue)) in
                pixels.iter().zip(red.iter_mut().zip(green).zip(blue))
            {
                (*red, *green, *blue) = (level(pixel[0]), level(pixel[1]), level(pixel[2]));
            }
        } else {
            for (channel, values) in (0..).zip(row.iter_mut()) {
                let first = start + channel * channel_stride;
                if column_stride == 1 {
                    let elements = &self.elements[first as usize..][..width];
                    values.iter_mut().zip(elements).for_each(|(value, &of)| *value = level(of));
                } else {
                    for (x, value) in (0..).zip(&mut values[..width]) {
                        *value = level(self.elements[(first + x * column_stride) as usize]);
                    }
                }
            }
        }
        for values in row {
            let last = values[width - 1];
            values[width..].fill(last);
        }
    }

    #[inline(always)]
    fn store<S: Sample>(
        &self,
        plane: usize,
        share: f32,
        [red, green, blue]: &Row,
        samples: &mut [S],
    ) {
        let ([of_red, of_green, of_blue, offset], highest) =
            (self.formula.planes[plane], self.formula.highest);
        let [of_red, of_green, of_blue] = [of_red * share, of_green * share, of_blue * share];
        for (sample, ((red, green), blue)) in
            samples.iter_mut().zip(red.iter().zip(green).zip(blue))
        {
            let value = of_red * red + of_green * green + of_blue * blue + offset;
            let value = if value < highest { value } else { highest };
            *sample = S::from_low_bits((value + ROUNDER).to_bits());
        }
    }
}
