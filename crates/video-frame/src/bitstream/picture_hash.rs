//! The hashes of decoded pictures that an HEVC stream can carry.
//!
//! FFmpeg verifies only the MD5 kind. This module verifies the two others, from annex D of ITU-T
//! H.265.

use super::bits::{sei_messages, unescaped};
use super::{Codec, Syntax};
use crate::endian::big_endian;

pub(super) const DECODED_PICTURE_HASH: usize = 132;
pub(super) const FILM_GRAIN: usize = 19;

/// The expected hash of each plane of a picture, before cropping.
#[derive(Debug)]
pub(crate) enum PictureHash {
    Crc(Vec<u32>),
    Checksum(Vec<u32>),
}

impl Syntax {
    pub(crate) fn picture_hash(self, packet: &[u8]) -> Option<PictureHash> {
        let numbers = |bytes: &[u8], size| {
            bytes.chunks_exact(size).map(|number| big_endian(number) as u32).collect()
        };
        self.find_in_hevc_sei(packet, DECODED_PICTURE_HASH, |payload| match payload {
            [1, planes @ ..] => Some(PictureHash::Crc(numbers(planes, 2))),
            [2, planes @ ..] => Some(PictureHash::Checksum(numbers(planes, 4))),
            _ => None,
        })
    }

    /// Whether the packet specifies film grain, which the decoder adds after the picture was
    /// hashed.
    pub(crate) fn adds_film_grain(self, packet: &[u8]) -> bool {
        self.find_in_hevc_sei(packet, FILM_GRAIN, |_| Some(())).is_some()
    }

    fn find_in_hevc_sei<T>(
        self,
        packet: &[u8],
        kind: usize,
        read: impl Fn(&[u8]) -> Option<T>,
    ) -> Option<T> {
        self.units(packet).find_map(|unit| {
            let (Codec::Hevc { .. }, [78 | 80, 0..8, body @ ..]) = (self.codec, unit) else {
                return None;
            };
            let body = unescaped(body);
            sei_messages(&body).find(|message| message.0 == kind).and_then(|of| read(of.1))
        })
    }
}

impl PictureHash {
    /// Whether `rows` match the hash of plane number `plane`. Samples are little-endian.
    pub(crate) fn matches<'a>(
        &self,
        plane: usize,
        rows: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
        sample_bytes: usize,
    ) -> bool {
        match self {
            Self::Crc(expected) => expected.get(plane).is_none_or(|&expected| {
                // For chroma, x265 computes the CRC over only the last row of blocks, so that is
                // accepted too.
                let heights = if plane == 0 { &[][..] } else { &[8, 16, 32, 64] };
                let last_rows = heights.iter().map(|height| (rows.len() - 1) / height * height);
                let is_right = |first| u32::from(crc(rows.clone().skip(first))) == expected;
                [0].into_iter().chain(last_rows).any(is_right)
            }),
            Self::Checksum(expected) => {
                expected.get(plane).is_none_or(|&of| of == checksum(rows, sample_bytes))
            }
        }
    }
}

/// CRC-16/AUG-CCITT.
fn crc<'a>(rows: impl Iterator<Item = &'a [u8]>) -> u16 {
    rows.flatten().fold(0x1d0f, |crc: u16, &byte| {
        let high = crc >> 8 ^ u16::from(byte);
        let high = high ^ high >> 4;
        crc << 8 ^ high << 12 ^ high << 5 ^ high
    })
}

fn checksum<'a>(rows: impl Iterator<Item = &'a [u8]>, sample_bytes: usize) -> u32 {
    let mask = |at: usize| (at & 0xff ^ at >> 8) as u32;
    let mut sum = 0_u32;
    for (y, row) in rows.enumerate() {
        for (at, &byte) in row.iter().enumerate() {
            sum = sum.wrapping_add(u32::from(byte) ^ mask(at >> (sample_bytes - 1)) ^ mask(y));
        }
    }
    sum
}
