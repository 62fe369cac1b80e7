//! Which pixels of an upright picture go where in a frame.

use std::ops::Range;

use crate::frame_format::{Crop, FrameFormat, Place, Resize};
use crate::random::Draw;

/// What happens along x or y, in this order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    /// The picture's pixels.
    pub(super) full: usize,
    /// Those that the first crop keeps.
    pub(super) window: Range<usize>,
    /// How many they are resized to.
    pub(super) scaled: usize,
    /// Those of them that the second crop keeps.
    pub(super) kept: Range<usize>,
    /// The frame's pixels, with any bars.
    pub(crate) total: usize,
}

impl Axis {
    /// Where the picture lies between the bars.
    pub(super) fn inner(&self) -> Range<usize> {
        let before = (self.total - self.kept.len()) / 2;
        before..before + self.kept.len()
    }
}

/// For an upright picture of `size`. The error is why the format does not fit it.
pub(crate) fn axes(format: &FrameFormat, size: [usize; 2]) -> Result<[Axis; 2], String> {
    let window = cropped(format.crops[0], size)?;
    let from = window.each_ref().map(Range::len);
    // The other side, in proportion, if `side` is resized to `pixels`.
    let other = |side: usize, pixels: usize, rounding: usize| {
        let exact = from[1 - side] as u128 * pixels as u128 + rounding as u128;
        usize::try_from(exact / from[side] as u128).unwrap_or(usize::MAX).max(1)
    };
    let scaled = match format.resize {
        None => from,
        Some(Resize::Exact(size)) => size,
        Some(Resize::ShorterSide(pixels)) if from[0] <= from[1] => [pixels, other(0, pixels, 0)],
        Some(Resize::ShorterSide(pixels)) => [other(1, pixels, 0), pixels],
        Some(Resize::Letterbox([width, height])) => {
            [other(1, height, from[1] / 2).min(width), other(0, width, from[0] / 2).min(height)]
        }
    };
    let kept = cropped(format.crops[1], scaled)?;
    Ok([0, 1].map(|axis| Axis {
        full: size[axis],
        window: window[axis].clone(),
        scaled: scaled[axis],
        kept: kept[axis].clone(),
        total: match format.resize {
            Some(Resize::Letterbox(size)) => size[axis],
            _ => kept[axis].len(),
        },
    }))
}

fn cropped(crop: Option<Crop>, size: [usize; 2]) -> Result<[Range<usize>; 2], String> {
    let Some(Crop { size: kept, place }) = crop else { return Ok(size.map(|side| 0..side)) };
    let range = |axis: usize| {
        let room = size[axis].checked_sub(kept[axis])?;
        let start = match place {
            Place::At(corner) => corner[axis],
            Place::Centre => (room as f64 / 2.0).round_ties_even() as usize,
            Place::Random { seed } => Draw::new(seed, "crop", axis).below(room + 1),
        };
        (start <= room).then(|| start..start + kept[axis])
    };
    range(0).zip(range(1)).map(Into::into).ok_or_else(|| {
        let at = if let Place::At([x, y]) = place { format!(" at ({x}, {y})") } else { "".into() };
        let ([width, height], [full_width, full_height]) = (kept, size);
        format!("a crop of {width}x{height}{at} does not fit in {full_width}x{full_height}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_evaluation_recipe_has_torchvisions_numbers() {
        let format = FrameFormat::rgb().shorter_side(256).crop(Crop::centre(224, 224));
        let [x, y] = axes(&format, [1920, 1080]).unwrap();
        assert_eq!((x.scaled, x.kept, y.scaled, y.kept), (455, 116..340, 256, 16..240));
    }

    #[test]
    fn a_letterbox_fills_one_axis_and_centres_the_other() {
        let inner = |size| {
            axes(&FrameFormat::rgb().letterbox(640, 640), size).unwrap().map(|axis| axis.inner())
        };
        assert_eq!(inner([1920, 1080]), [0..640, 140..500]);
        assert_eq!(inner([1, 9000]), [319..320, 0..640]);
    }

    #[test]
    fn random_crops_reach_every_place_and_no_further() {
        let corner = |seed| {
            let format = FrameFormat::rgb().crop(Crop::random(8, 9, seed));
            axes(&format, [10, 10]).unwrap().map(|axis| axis.window.start)
        };
        let corners = std::collections::BTreeSet::from_iter((0..100).map(corner));
        assert_eq!(Vec::from_iter(corners), [[0, 0], [0, 1], [1, 0], [1, 1], [2, 0], [2, 1]]);
    }
}
