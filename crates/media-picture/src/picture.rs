//! A decoded picture, independent of the decoder.

use std::ops::Range;

use core_types::{Buffer, Limit};

/// The aspect ratio of a square pixel.
pub const SQUARE: [u32; 2] = [1, 1];

/// The matrix, the primaries and the transfer function, as ITU-T H.273 numbers them.
pub type ColourTags = [u32; 3];

/// The pixels that are not shown: at the left and the right, then at the top and the bottom.
pub type Margins = [[usize; 2]; 2];

/// The columns and the rows between the margins.
///
/// # Errors
/// If the margins leave no pixels.
pub fn visible_part(size: [usize; 2], margins: Margins) -> Result<[Range<usize>; 2], String> {
    let part = [0, 1].map(|axis| margins[axis][0]..size[axis].saturating_sub(margins[axis][1]));
    if part.iter().any(Range::is_empty) {
        let [width, height] = size;
        return Err(format!("the container's crop leaves nothing of a {width}x{height} picture"));
    }
    Ok(part)
}

/// Checks a picture's size against the limit on pixels.
///
/// # Errors
/// If the picture exceeds the limit.
pub fn check_picture([width, height]: [usize; 2]) -> core_types::Result<()> {
    let what = || format!("a picture of {width}x{height}");
    Limit::PicturePixels.check(width.saturating_mul(height), what)
}

/// How three planes become red, green and blue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Matrix {
    /// Y, Cb and Cr, with these shares of red and blue in Y.
    YCbCr {
        /// Kr.
        red: f64,
        /// Kb.
        blue: f64,
    },
    /// Y, Cg and Co.
    YCgCo,
    /// The planes are green, blue and red.
    Gbr,
    /// The first plane is all three.
    Grey,
}

impl Matrix {
    /// ITU-R BT.601.
    pub const BT601: Self = Self::YCbCr { red: 0.299, blue: 0.114 };
    /// ITU-R BT.709.
    pub const BT709: Self = Self::YCbCr { red: 0.2126, blue: 0.0722 };
    /// ITU-R BT.2020, with non-constant luminance.
    pub const BT2020: Self = Self::YCbCr { red: 0.2627, blue: 0.0593 };
}

/// A transfer function of high dynamic range, from ITU-R BT.2100.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Hdr {
    /// The perceptual quantiser, as in HDR10.
    Pq,
    /// Hybrid log-gamma.
    Hlg,
}

impl Hdr {
    /// `pq` or `hlg`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Pq => "pq",
            Self::Hlg => "hlg",
        }
    }
}

/// The primaries of a picture of high dynamic range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gamut {
    /// ITU-R BT.709.
    Bt709,
    /// Display P3.
    P3,
    /// ITU-R BT.2020.
    Bt2020,
}

/// All that describes a picture but its samples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PictureFormat {
    /// The width and height, neither of them zero.
    pub size: [usize; 2],
    /// The base-2 logarithm of the subsampling of the second and third planes, in x and y.
    pub chroma_shift: [u32; 2],
    /// The bits of a sample, from 8 to 16. Above 8, a sample is a `u16`.
    pub depth: u32,
    /// What the planes mean.
    pub matrix: Matrix,
    /// Whether samples use the full range of their bits, rather than the limited (studio) range.
    pub full_range: bool,
    /// The transfer function and the primaries, if it has a high dynamic range.
    pub hdr: Option<(Hdr, Gamut)>,
    /// Whether even and odd rows are two fields, each with its own rows of chroma.
    pub is_interlaced: bool,
    /// The pixel aspect ratio, as a width and a height. Neither is zero.
    pub pixel_aspect: [u32; 2],
    /// The pixels that are not shown: at the left and the right, then at the top and the bottom.
    pub margins: Margins,
}

impl PictureFormat {
    /// The usual format: progressive 8-bit 4:2:0 in BT.709's studio range, with square pixels.
    pub const fn yuv420p(size: [usize; 2]) -> Self {
        Self {
            size,
            chroma_shift: [1, 1],
            depth: 8,
            matrix: Matrix::BT709,
            full_range: false,
            hdr: None,
            is_interlaced: false,
            pixel_aspect: SQUARE,
            margins: [[0; 2]; 2],
        }
    }

    /// The subsampling of one plane.
    pub fn shift(&self, plane: usize) -> [u32; 2] {
        if plane == 0 { [0; 2] } else { self.chroma_shift }
    }

    /// The width and height of one plane.
    pub fn plane_size(&self, plane: usize) -> [usize; 2] {
        [0, 1].map(|axis| self.size[axis].div_ceil(1 << self.shift(plane)[axis]))
    }

    /// Whether neighbouring rows take their chroma from different fields.
    pub(crate) fn has_chroma_by_field(&self) -> bool {
        self.is_interlaced && self.chroma_shift[1] > 0
    }

    /// The row of `plane` that holds the samples for row `y` of the picture.
    #[inline(always)]
    pub(crate) fn plane_row(&self, plane: usize, y: usize) -> usize {
        let shift = self.shift(plane)[1];
        if !self.is_interlaced {
            return y >> shift;
        }
        // Each field is subsampled by itself, and the fields' rows alternate in the plane too.
        let row = ((y / 2) >> shift) * 2 + y % 2;
        // If the plane has an odd number of rows, the bottom field is one short.
        if row < self.plane_size(plane)[1] { row } else { row.saturating_sub(2) }
    }

    /// The size of one sample.
    pub fn sample_bytes(&self) -> usize {
        self.depth.div_ceil(8) as usize
    }
}

/// Rows of samples, aligned for their type.
#[derive(Clone, Copy, Debug)]
pub struct Plane<'a> {
    /// From the first sample to the last.
    pub bytes: &'a [u8],
    /// The bytes from one row to the next.
    pub stride: usize,
}

/// Three planes of samples.
#[derive(Clone, Copy, Debug)]
pub struct Picture<'a> {
    /// Their size and meaning.
    pub format: PictureFormat,
    /// The samples.
    pub planes: [Plane<'a>; 3],
}

/// A picture in a GPU's memory. All distances are in samples.
#[derive(Clone, Debug)]
pub struct Surface {
    /// Its size and meaning.
    pub format: PictureFormat,
    /// Holds every sample.
    pub buffer: Buffer,
    /// Where each plane starts.
    pub starts: [usize; 3],
    /// From one row to the next, for luma and for chroma.
    pub pitches: [usize; 2],
    /// From one sample of chroma to the next: 2 if its planes are interleaved, as in NV12.
    pub chroma_step: usize,
    /// How many unused bits are below each sample, as in P010.
    pub padding_bits: u32,
}

impl Surface {
    /// Whether all its samples lie in its buffer, and are aligned.
    pub(crate) fn is_in_bounds(&self) -> bool {
        let bytes = self.format.sample_bytes();
        let end = |plane: usize| {
            let [width, height] = self.format.plane_size(plane);
            let step = if plane == 0 { 1 } else { self.chroma_step };
            ((height - 1).checked_mul(self.pitches[plane.min(1)])?)
                .checked_add((width - 1).checked_mul(step)?)?
                .checked_add(self.starts[plane])
        };
        self.buffer.address().is_multiple_of(bytes as u64)
            && (0..3).all(|plane| end(plane).is_some_and(|last| last < self.buffer.len() / bytes))
    }
}

impl<'a> Picture<'a> {
    /// The samples of one row of a plane.
    #[inline]
    pub fn row<Sample: bytemuck::Pod>(&self, plane: usize, y: usize) -> &'a [Sample] {
        let Plane { bytes, stride } = self.planes[plane];
        let len = self.format.plane_size(plane)[0] * self.format.sample_bytes();
        bytemuck::cast_slice(&bytes[y * stride..][..len])
    }
}
