//! How a stored picture is turned and mirrored for display.

use core_tensor::{Result, Tensor};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Orientation {
    /// Whether stored rows are displayed as columns.
    transposed: bool,
    /// Whether the displayed x and y axes then run backwards.
    reversed: [bool; 2],
}

impl Orientation {
    /// The nearest quarter turn to a display matrix, which takes a stored `(p, q)` to
    /// `(a p + c q, b p + d q)`.
    pub(crate) fn from_matrix([a, b, _, c, d, ..]: [i32; 9]) -> Self {
        let weight = |first: i32, second: i32| i64::from(first).abs() + i64::from(second).abs();
        let transposed = weight(b, c) > weight(a, d);
        Self { transposed, reversed: if transposed { [c < 0, b < 0] } else { [a < 0, d < 0] } }
    }

    pub(crate) fn displayed_size(self, [width, height]: [usize; 2]) -> [usize; 2] {
        if self.transposed { [height, width] } else { [width, height] }
    }

    /// The view of an NCHW batch through which writing stored pictures leaves them upright.
    pub(crate) fn as_stored(self, mut frames: Tensor) -> Result<Tensor> {
        for (axis, reversed) in [3, 2].into_iter().zip(self.reversed) {
            if reversed {
                frames = frames.flip(axis)?;
            }
        }
        if self.transposed { frames.permute(&[0, 1, 3, 2]) } else { Ok(frames) }
    }
}
