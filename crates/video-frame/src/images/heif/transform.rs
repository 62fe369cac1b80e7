//! The crop, rotation and mirroring that an item of a HEIF file specifies.

use std::ops::Range;

use core_tensor::Tensor;

use super::damaged;
use super::items::{Fields, Item};
use crate::error::Fault;

/// Applies the item's transforms to `[…, height, width, channels]`, as a view.
pub(super) fn apply(item: &Item<'_>, mut pixels: Tensor) -> Result<Tensor, Fault> {
    const ROWS: isize = -3;
    const COLUMNS: isize = -2;
    for &property in &item.properties {
        match property {
            (b"clap", aperture) => {
                let &[.., height, width, _] = pixels.shape() else { unreachable!("it has 3 axes") };
                let [columns, rows] = clean_part(aperture, [width, height]).ok_or_else(damaged)?;
                pixels = pixels.slice(ROWS, rows, 1)?.slice(COLUMNS, columns, 1)?;
            }
            (b"irot", [angle, ..]) => {
                // The angle is in quarter turns anticlockwise.
                for _ in 0..angle & 3 {
                    pixels = pixels.transpose(ROWS, COLUMNS)?.flip(ROWS)?;
                }
            }
            (b"imir", [axis, ..]) => {
                pixels = pixels.flip(if axis & 1 == 0 { ROWS } else { COLUMNS })?;
            }
            _ => {}
        }
    }
    Ok(pixels)
}

/// The item's clockwise rotation in degrees; `None` if it specifies neither a rotation nor
/// mirroring.
pub(super) fn rotation(item: &Item<'_>) -> Option<u32> {
    let angle = item.property(b"irot").and_then(<[u8]>::first);
    let degrees = angle.map(|angle| u32::from(angle.wrapping_neg() & 3) * 90);
    degrees.or(item.property(b"imir").map(|_| 0))
}

/// The columns and the rows of a clean aperture. It is stored as four fractions: its width, its
/// height, and the offsets of its centre from the picture's centre.
fn clean_part(aperture: &[u8], size: [usize; 2]) -> Option<[Range<usize>; 2]> {
    let mut fields = Fields(aperture);
    let mut fraction = || Some(f64::from(fields.number(4)? as i32) / fields.number(4)? as f64);
    let (lengths, offsets) = ([fraction()?, fraction()?], [fraction()?, fraction()?]);
    let part = |axis: usize| {
        let (length, total) = (lengths[axis].round(), size[axis] as f64);
        let start = ((total - length) / 2.0 + offsets[axis]).floor();
        let fits = length >= 1.0 && start >= 0.0 && start + length <= total;
        fits.then_some(start as usize..(start + length) as usize)
    };
    Some([part(0)?, part(1)?])
}
