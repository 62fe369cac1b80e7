//! Which pixels of an upright picture go where in a frame.

use std::ops::Range;

use crate::frame_format::{Crop, FrameFormat, Place, Resize};
use crate::random::Draw;

/// Encoders round the sizes of one video's renditions, as from 1280x720 to 426x240. Proportions
/// that differ by less than this share count as the same, which spares such frames a thin bar.
const SAME_PROPORTIONS: f64 = 0.01;

/// The visible part of a picture, turned upright.
#[derive(Clone, Copy, Debug)]
pub struct Upright {
    /// The width and the height.
    pub size: [usize; 2],
    /// The pixel aspect ratio, as a width and a height.
    pub pixel_aspect: [u32; 2],
}

impl Upright {
    /// The displayed width and height, in arbitrary units, of this many pixels along each axis.
    fn extent(self, pixels: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|axis| pixels[axis] * f64::from(self.pixel_aspect[axis]))
    }

    /// A pixel's displayed width over its height.
    fn pixel_ratio(self) -> f64 {
        f64::from(self.pixel_aspect[0]) / f64::from(self.pixel_aspect[1])
    }

    fn displayed_ratio(self) -> f64 {
        let [width, height] = self.extent(self.size.map(|side| side as f64));
        width / height
    }
}

/// The crop, resize, second crop and padding along x or y, in the order in which they apply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    /// The size of the picture.
    pub(super) full: usize,
    /// The pixels that the first crop keeps.
    pub(super) window: Range<usize>,
    /// The size after resizing.
    pub(super) scaled: usize,
    /// The resized pixels that the second crop keeps.
    pub(super) kept: Range<usize>,
    /// The size of the frame, including any letterbox bars.
    pub(crate) total: usize,
}

impl Axis {
    /// Whether each output covers at least two pixels.
    pub(crate) fn is_halved(&self) -> bool {
        self.window.len() / 2 >= self.scaled
    }

    /// Where the picture lies between the bars.
    pub(super) fn inner(&self) -> Range<usize> {
        let before = (self.total - self.kept.len()) / 2;
        before..before + self.kept.len()
    }
}

/// The geometry for a video's first picture. That picture sets the size of the frames, which is the
/// same for every `clip`. The error says why the format does not fit the picture.
pub(crate) fn axes(format: &FrameFormat, first: Upright, clip: usize) -> Result<[Axis; 2], String> {
    let size = first.size;
    let mut window = cropped(format.crops[0], size)?;
    let from = window.each_ref().map(Range::len);
    let extent = first.extent(from.map(|side| side as f64));
    let scaled = match format.resize {
        None => from,
        Some(Resize::Exact(size)) => size,
        Some(Resize::ShorterSide(pixels)) => with_shorter_side(extent, pixels),
        Some(Resize::Letterbox(size)) => fitted(extent, size),
        Some(Resize::Budget(budget)) => budget.size_for(from, first.pixel_ratio()),
        Some(Resize::RandomCrop(crop)) => {
            let drawn = crop.draw(from, first.pixel_ratio(), format.clip_number(clip));
            for (window, drawn) in window.iter_mut().zip(drawn) {
                *window = window.start + drawn.start..window.start + drawn.end;
            }
            crop.size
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

/// Changes the `axes` of the `first` picture so that a later `picture` keeps its own proportions,
/// if the format keeps proportions. The size of the frame stays, and bars fill what is left of it.
pub(super) fn refitted(
    format: &FrameFormat,
    axes: &[Axis; 2],
    first: Upright,
    picture: Upright,
) -> [Axis; 2] {
    if (picture.displayed_ratio() / first.displayed_ratio() - 1.0).abs() < SAME_PROPORTIONS {
        return axes.clone();
    }
    // The first crop keeps the same share of every picture.
    let pixels = [0, 1]
        .map(|at| axes[at].window.len() as f64 * picture.size[at] as f64 / axes[at].full as f64);
    let extent = picture.extent(pixels);
    let scaled = match (format.resize, format.crops[1]) {
        (None | Some(Resize::Exact(_) | Resize::RandomCrop(_)), _) => return axes.clone(),
        (Some(Resize::ShorterSide(pixels)), Some(_)) => with_shorter_side(extent, pixels),
        (Some(Resize::Budget(budget)), Some(_)) => {
            budget.size_for(pixels.map(|side| side.ceil() as usize), picture.pixel_ratio())
        }
        _ => fitted(extent, axes.each_ref().map(|axis| axis.total)),
    };
    [0, 1].map(|at| {
        let len = scaled[at].min(axes[at].total);
        let room = scaled[at] - len;
        let start = format.crops[1].map_or(0, |crop| start_of(crop.place, at, room).min(room));
        Axis { scaled: scaled[at], kept: start..start + len, ..axes[at].clone() }
    })
}

/// The size with the proportions of `extent` whose shorter side has `pixels`.
fn with_shorter_side(extent: [f64; 2], pixels: usize) -> [usize; 2] {
    let shorter = extent[0].min(extent[1]);
    extent.map(|side| ((side * pixels as f64 / shorter) as usize).max(pixels))
}

/// The largest size with the proportions of `extent` that fits in `size`.
fn fitted(extent: [f64; 2], size: [usize; 2]) -> [usize; 2] {
    [0, 1].map(|at| {
        let in_proportion = extent[at] * size[1 - at] as f64 / extent[1 - at];
        (in_proportion.round() as usize).clamp(1, size[at])
    })
}

/// Where a crop starts along an axis that has `room` more pixels than it keeps.
fn start_of(place: Place, axis: usize, room: usize) -> usize {
    match place {
        Place::At(corner) => corner[axis],
        Place::Centre => (room as f64 / 2.0).round_ties_even() as usize,
        Place::Random { seed } => Draw::new(seed, "crop", axis).below(room + 1),
    }
}

fn cropped(crop: Option<Crop>, size: [usize; 2]) -> Result<[Range<usize>; 2], String> {
    let Some(Crop { size: kept, place }) = crop else { return Ok(size.map(|side| 0..side)) };
    let range = |axis: usize| {
        let room = size[axis].checked_sub(kept[axis])?;
        let start = start_of(place, axis, room);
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

    fn square(size: [usize; 2]) -> Upright {
        Upright { size, pixel_aspect: [1, 1] }
    }

    #[test]
    fn sizes_with_square_pixels_are_those_of_exact_arithmetic() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let [short, more, pixels] = [(); 3].map(|()| random.usize(1..5000));
            let scaled = |format| {
                axes(&format, square([short + more, short]), 0).unwrap().map(|axis| axis.scaled)
            };
            let long = (short + more) * pixels / short;
            assert_eq!(scaled(FrameFormat::rgb().shorter_side(pixels)), [long, pixels]);
            let rounded = ((2 * short * pixels + short + more) / (2 * (short + more))).max(1);
            assert_eq!(scaled(FrameFormat::rgb().letterbox(pixels, pixels)), [pixels, rounded]);
        }
    }

    #[test]
    fn a_rendition_whose_size_was_rounded_gets_no_bars() {
        let (format, first) = (FrameFormat::rgb().shorter_side(256), square([1280, 720]));
        let usual = axes(&format, first, 0).unwrap();
        assert_eq!(refitted(&format, &usual, first, square([426, 240])), usual);
    }

    #[test]
    fn a_crop_that_a_later_picture_cannot_fill_is_padded() {
        let format = FrameFormat::rgb().shorter_side(100).crop(Crop::at(30, 10, 160, 80));
        let first = square([400, 200]);
        let [x, y] =
            refitted(&format, &axes(&format, first, 0).unwrap(), first, square([200, 400]));
        assert_eq!((x.inner(), x.kept, y.inner(), y.kept), (30..130, 0..100, 0..80, 10..90));
    }

    #[test]
    fn the_usual_evaluation_recipe_has_torchvisions_numbers() {
        let format = FrameFormat::rgb().shorter_side(256).crop(Crop::centre(224, 224));
        let [x, y] = axes(&format, square([1920, 1080]), 0).unwrap();
        assert_eq!((x.scaled, x.kept, y.scaled, y.kept), (455, 116..340, 256, 16..240));
    }

    #[test]
    fn a_letterbox_fills_one_axis_and_centres_the_other() {
        let inner = |size| {
            axes(&FrameFormat::rgb().letterbox(640, 640), square(size), 0)
                .unwrap()
                .map(|axis| axis.inner())
        };
        assert_eq!(inner([1920, 1080]), [0..640, 140..500]);
        assert_eq!(inner([1, 9000]), [319..320, 0..640]);
    }

    #[test]
    fn random_crops_reach_every_place_and_no_further() {
        let corner = |seed| {
            let format = FrameFormat::rgb().crop(Crop::random(8, 9, seed));
            axes(&format, square([10, 10]), 0).unwrap().map(|axis| axis.window.start)
        };
        let corners = std::collections::BTreeSet::from_iter((0..100).map(corner));
        assert_eq!(Vec::from_iter(corners), [[0, 0], [0, 1], [1, 0], [1, 1], [2, 0], [2, 1]]);
    }
}
