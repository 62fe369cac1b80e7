//! The fast path for the commonest conversion: 8-bit samples with horizontally halved chroma, not
//! resized, to three `u8` channels.
//!
//! A 32-bit lane holds four neighbouring pixels, both as they are read and as they are written, so
//! nothing moves between lanes. The arithmetic is that of [`Channel::value`], so the results are
//! identical.

use fearless_simd::prelude::*;

use crate::convert::colour::Channel;

/// 1.5 * 2^23. Adding it to a float rounds that to an integer, which the sum's low 16 bits hold in
/// two's complement.
const ROUNDER: f32 = 12_582_912.0;

/// How many pixels are converted at once.
#[inline(always)]
pub(super) fn step<S: Simd>() -> usize {
    S::u8s::LEN
}

/// Converts as many pixels as each of `outputs` has, which is a multiple of [`step`].
#[inline(always)]
pub(super) fn convert_row<S: Simd>(
    simd: S,
    channels: &[Channel; 3],
    [luma, blue, red]: [&[u8]; 3],
    mut outputs: [&mut [u8]; 3],
) {
    let (step, terms) = (step::<S>(), channels.map(|channel| channel.words()));
    for left in (0..outputs[0].len()).step_by(step) {
        let luma: S::u32s = S::u8s::from_slice(simd, &luma[left..][..step]).bitcast();
        let blue = pairs(simd, &blue[left / 2..][..step / 2]);
        let red = pairs(simd, &red[left / 2..][..step / 2]);
        let first = [byte::<S>(luma, 0), byte::<S>(blue, 0), byte::<S>(red, 0)];
        let second = [byte::<S>(luma, 1), first[1], first[2]];
        let third = [byte::<S>(luma, 2), byte::<S>(blue, 1), byte::<S>(red, 1)];
        let fourth = [byte::<S>(luma, 3), third[1], third[2]];
        for (terms, output) in terms.iter().zip(&mut outputs) {
            let even = levels(simd, terms, first, third);
            let odd = levels(simd, terms, second, fourth);
            (even | odd << 8).to_bytes().store_slice(&mut output[left..][..step]);
        }
    }
}

/// Loads two consecutive samples into each 32-bit lane.
#[inline(always)]
fn pairs<S: Simd>(simd: S, samples: &[u8]) -> S::u32s {
    let pairs = samples.as_chunks().0;
    S::u32s::from_fn(
        simd,
        #[inline(always)]
        |lane| u16::from_le_bytes(pairs[lane]).into(),
    )
}

/// One byte of each lane, counted from the lowest.
#[inline(always)]
fn byte<S: Simd>(lanes: S::u32s, number: u32) -> S::f32s {
    ((lanes >> (8 * number)) & 0xff).cast_signed().to_float()
}

/// The levels of two pixels, from 0 to 255, in the two halves of each lane.
#[inline(always)]
fn levels<S: Simd>(simd: S, terms: &[f32; 6], low: [S::f32s; 3], high: [S::f32s; 3]) -> S::i16s {
    let both = (rounded::<S>(terms, low) & 0xffff) | rounded::<S>(terms, high) << 16;
    both.bitcast::<S::i16s>().max(S::i16s::splat(simd, 0)).min(S::i16s::splat(simd, 255))
}

#[inline(always)]
fn rounded<S: Simd>(terms: &[f32; 6], [luma, blue, red]: [S::f32s; 3]) -> S::u32s {
    let [of_luma, of_blue, of_red, offset, ..] = *terms;
    (luma * of_luma + offset + blue * of_blue + red * of_red + ROUNDER).to_bits()
}
