//! A decoded picture, independent of the decoder.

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
    /// Whether samples span all their bits, and not the studio range.
    pub full_range: bool,
}

impl PictureFormat {
    /// The subsampling of one plane.
    pub fn shift(&self, plane: usize) -> [u32; 2] {
        if plane == 0 { [0; 2] } else { self.chroma_shift }
    }

    /// The width and height of one plane.
    pub fn plane_size(&self, plane: usize) -> [usize; 2] {
        [0, 1].map(|axis| self.size[axis].div_ceil(1 << self.shift(plane)[axis]))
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

impl<'a> Picture<'a> {
    #[inline]
    pub(crate) fn row<Sample: bytemuck::Pod>(&self, plane: usize, y: usize) -> &'a [Sample] {
        let Plane { bytes, stride } = self.planes[plane];
        let len = self.format.plane_size(plane)[0] * self.format.sample_bytes();
        bytemuck::cast_slice(&bytes[y * stride..][..len])
    }
}
