//! From samples at the output's size to the tensor's elements.

use bytemuck::{cast_slice, cast_slice_mut};
use core_tensor::internal::converter;
use core_types::internal::SharedSlice;
use core_types::{DType, Layout};
use fearless_simd::Simd;
use half::f16;

use super::bytes;
use crate::convert::Recipe;
use crate::convert::colour::Channel;
use crate::convert::tone::ToneMap;

/// The most pixels that are written at once.
pub(super) const PIECE: usize = 512;

pub(super) struct RowWriter<'a> {
    tone_map: Option<&'a ToneMap>,
    channels: &'a [Channel],
    dtype: DType,
    offset: usize,
    /// The strides between channels, rows and columns.
    strides: [isize; 3],
    bytes: SharedSlice<'a, u8>,
}

impl<'a> RowWriter<'a> {
    pub(super) fn new(
        recipe: &'a Recipe,
        dtype: DType,
        layout: &Layout,
        bytes: SharedSlice<'a, u8>,
    ) -> Self {
        let strides = layout.strides().try_into().expect("a frame has three axes");
        let (tone_map, channels) = (recipe.tone_map.as_ref(), &recipe.channels[..]);
        Self { tone_map, channels, dtype, offset: layout.offset(), strides, bytes }
    }

    /// Writes the pixels of row `y` from column `left`. The three planes have one length.
    ///
    /// # Safety
    /// No other thread writes those pixels.
    #[inline(always)]
    pub(super) unsafe fn write<S: Simd>(
        &self,
        simd: S,
        y: usize,
        left: usize,
        planes: [&[f32]; 3],
    ) {
        let start = self.start(y, left);
        // This compiles one function for each instruction set, instead of inlining the body in
        // every caller.
        simd.vectorize(
            #[inline(always)]
            // SAFETY: the caller's promise.
            || unsafe {
                let mut mapped;
                let planes = match self.tone_map {
                    Some(tone_map) => {
                        mapped = [[0.0; PIECE]; 3];
                        tone_map.apply(planes, mapped.each_mut().map(|plane| &mut plane[..]));
                        mapped.each_ref().map(|plane| &plane[..planes[0].len()])
                    }
                    None => planes,
                };
                match self.dtype {
                    DType::U8 => self.write_as::<u8>(start, planes),
                    DType::F16 => self.write_as::<f16>(start, planes),
                    _ => self.write_as::<f32>(start, planes),
                }
            },
        );
    }

    /// Whether the output suits [`write_bytes`](Self::write_bytes).
    pub(super) fn takes_bytes(&self) -> bool {
        self.dtype == DType::U8 && self.channels.len() == 3 && self.tone_map.is_none()
    }

    /// As [`write`](Self::write), from the samples that [`bytes`] converts. Luma sets the length.
    ///
    /// # Safety
    /// No other thread writes those pixels.
    #[inline(always)]
    pub(super) unsafe fn write_bytes<S: Simd>(
        &self,
        simd: S,
        y: usize,
        left: usize,
        planes: [&[u8]; 3],
    ) {
        let (start, len) = (self.start(y, left), planes[0].len());
        let channels = self.channels.try_into().expect("the caller has counted them");
        // SAFETY: only the elements of the caller's pixels are written, and channels are disjoint.
        unsafe {
            if self.strides[2] == 1 {
                let row = |channel| self.bytes.part(self.channel_start(start, channel), len);
                return bytes::convert_row(simd, channels, planes, [row(0), row(1), row(2)]);
            }
            let mut values = [[0; PIECE]; 3];
            bytes::convert_row(simd, channels, planes, values.each_mut().map(|of| &mut of[..len]));
            self.spread(start, &values, len);
        }
    }

    #[inline(always)]
    fn start(&self, y: usize, left: usize) -> usize {
        let [_, row_stride, column_stride] = self.strides;
        self.offset.wrapping_add_signed(y as isize * row_stride + left as isize * column_stride)
    }

    #[inline(always)]
    fn channel_start(&self, start: usize, channel: usize) -> usize {
        start.wrapping_add_signed(channel as isize * self.strides[0])
    }

    #[inline(always)]
    unsafe fn write_as<T: Output>(&self, start: usize, planes: [&[f32]; 3]) {
        let (elements, len) = (self.bytes.cast::<T>(), planes[0].len());
        // SAFETY: only the elements of the caller's pixels are written.
        unsafe {
            if self.strides[2] == 1 {
                for (at, channel) in self.channels.iter().enumerate() {
                    T::convert(channel, planes, elements.part(self.channel_start(start, at), len));
                }
                return;
            }
            let mut values = [[T::zeroed(); PIECE]; 3];
            for (channel, values) in self.channels.iter().zip(&mut values) {
                T::convert(channel, planes, &mut values[..len]);
            }
            self.spread(start, &values, len);
        }
    }

    /// Writes `len` values of each channel to a row whose columns are not adjacent.
    #[inline(always)]
    unsafe fn spread<T: Output>(&self, start: usize, values: &[[T; PIECE]; 3], len: usize) {
        let (elements, [channel_stride, _, column_stride]) = (self.bytes.cast::<T>(), self.strides);
        // SAFETY: only the elements of the caller's pixels are written.
        unsafe {
            if (self.channels.len(), channel_stride, column_stride) == (3, 1, 3) {
                let pixels = elements.part(start, 3 * len).as_chunks_mut().0;
                for (pixel, ((&red, &green), &blue)) in
                    pixels.iter_mut().zip(values[0].iter().zip(&values[1]).zip(&values[2]))
                {
                    *pixel = [red, green, blue];
                }
            } else {
                for (at, values) in values[..self.channels.len()].iter().enumerate() {
                    elements.scatter(self.channel_start(start, at), column_stride, &values[..len]);
                }
            }
        }
    }
}

trait Output: bytemuck::Pod {
    fn convert(channel: &Channel, planes: [&[f32]; 3], output: &mut [Self]);
}

#[inline(always)]
fn map_values<T>(
    channel: &Channel,
    [first, second, third]: [&[f32]; 3],
    output: &mut [T],
    encode: impl Fn(f32) -> T,
) {
    let channel = *channel;
    for (output, ((&first, &second), &third)) in
        output.iter_mut().zip(first.iter().zip(second).zip(third))
    {
        *output = encode(channel.value([first, second, third]));
    }
}

impl Output for f32 {
    #[inline(always)]
    fn convert(channel: &Channel, planes: [&[f32]; 3], output: &mut [Self]) {
        map_values(channel, planes, output, |value| value);
    }
}

impl Output for u8 {
    #[inline(always)]
    fn convert(channel: &Channel, planes: [&[f32]; 3], output: &mut [Self]) {
        // Floats from 2^23 up have no fraction bits, so the sum has the rounded value in its low
        // bits.
        map_values(channel, planes, output, |value| (value + 8_388_608.0).to_bits() as u8);
    }
}

impl Output for f16 {
    #[inline(always)]
    fn convert(channel: &Channel, planes: [&[f32]; 3], output: &mut [Self]) {
        let values = &mut [0.0; PIECE][..output.len()];
        f32::convert(channel, planes, values);
        converter(DType::F32, DType::F16)(cast_slice(values), cast_slice_mut(output));
    }
}
