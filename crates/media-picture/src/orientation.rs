//! How a stored picture is turned and mirrored for display.

use core_tensor::{Result, Tensor};

/// The default leaves a picture as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Orientation {
    /// Whether stored rows are displayed as columns.
    transposed: bool,
    /// Whether the displayed x and y axes then run backwards.
    reversed: [bool; 2],
}

impl Orientation {
    /// The nearest quarter turn to a display matrix, which takes a stored `(p, q)` to
    /// `(a p + c q, b p + d q)`.
    pub fn from_matrix(bytes: &[u8]) -> Option<Self> {
        let [a, b, _, c, d, ..] = bytemuck::try_pod_read_unaligned::<[i32; 9]>(bytes).ok()?;
        let weight = |first: i32, second: i32| i64::from(first).abs() + i64::from(second).abs();
        let transposed = weight(b, c) > weight(a, d);
        let reversed = if transposed { [c < 0, b < 0] } else { [a < 0, d < 0] };
        Some(Self { transposed, reversed })
    }

    /// A turn clockwise by this many quarters, and then a mirror along each displayed axis that is
    /// `mirrored`.
    pub fn turning(quarters: u8, mirrored: [bool; 2]) -> Self {
        let reversed =
            [[false, false], [true, false], [true, true], [false, true]][usize::from(quarters % 4)];
        Self {
            transposed: quarters % 2 == 1,
            reversed: [0, 1].map(|axis| reversed[axis] != mirrored[axis]),
        }
    }

    /// The orientation in a block of EXIF, if it has one.
    pub(crate) fn from_exif(exif: &[u8]) -> Option<Self> {
        let tag = image::metadata::Orientation::from_exif_chunk(exif)?.to_exif();
        let quarters = [0, 0, 2, 2, 1, 1, 3, 3][usize::from(tag - 1)];
        Some(Self::turning(quarters, [matches!(tag, 2 | 4 | 5 | 7), false]))
    }

    /// The degrees that a picture turns clockwise, and whether it is then mirrored left to right.
    pub fn turn_and_mirror(self) -> (u32, bool) {
        match (self.transposed, self.reversed) {
            (false, [x, false]) => (0, x),
            (true, [x, false]) => (90, !x),
            (false, [x, true]) => (180, !x),
            (true, [x, true]) => (270, x),
        }
    }

    /// The displayed axis that shows a stored one, and whether it runs the other way.
    pub(crate) fn displayed_axis(self, stored: usize) -> (usize, bool) {
        let axis = stored ^ usize::from(self.transposed);
        (axis, self.reversed[axis])
    }

    /// A width and a height as they are displayed.
    pub fn displayed_size<T>(self, [width, height]: [T; 2]) -> [T; 2] {
        if self.transposed { [height, width] } else { [width, height] }
    }

    /// A view of an NCHW batch in the stored orientation. Writing stored pictures through it leaves
    /// them upright in the batch.
    pub(crate) fn as_stored(self, mut frames: Tensor) -> Result<Tensor> {
        for (axis, reversed) in [3, 2].into_iter().zip(self.reversed) {
            if reversed {
                frames = frames.flip(axis)?;
            }
        }
        if self.transposed { frames.permute(&[0, 1, 3, 2]) } else { Ok(frames) }
    }
}
