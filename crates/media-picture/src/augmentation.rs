//! The random crop and flips that are drawn for each clip.

use std::ops::{Range, RangeInclusive};

use crate::random::Draw;

/// How many boxes torchvision draws before it settles for the middle of the picture.
const ATTEMPTS: usize = 10;

/// A box of random area, proportions and place, resized to a fixed size.
///
/// The boxes have the distribution of torchvision's `RandomResizedCrop`. Each clip has its own,
/// which depends only on the seed, the clip's number and the picture's size. A selection without
/// clips is one clip.
///
/// ```
/// use media_picture::{FrameFormat, RandomResizedCrop};
///
/// let crop = RandomResizedCrop::new(224, 224, 42).scale(0.5..=1.0);
/// let format = FrameFormat::rgb().random_resized_crop(crop).random_flip_horizontal(0.5, 42);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct RandomResizedCrop {
    pub(crate) size: [usize; 2],
    pub(crate) seed: u64,
    scale: [f64; 2],
    ratio: [f64; 2],
}

impl RandomResizedCrop {
    /// Frames of this size, with torchvision's default scale and ratio.
    pub fn new(width: usize, height: usize, seed: u64) -> Self {
        Self { size: [width, height], seed, scale: [0.08, 1.0], ratio: [3.0 / 4.0, 4.0 / 3.0] }
    }

    /// Sets the box's share of the picture's area, which is drawn uniformly. The default is 0.08
    /// to 1.
    pub fn scale(self, shares: RangeInclusive<f64>) -> Self {
        Self { scale: shares.into_inner().into(), ..self }
    }

    /// Sets the box's displayed width over its height, whose logarithm is drawn uniformly. The
    /// default is 3/4 to 4/3.
    pub fn ratio(self, ratios: RangeInclusive<f64>) -> Self {
        Self { ratio: ratios.into_inner().into(), ..self }
    }

    /// Checks the ranges of scale and ratio. The error gives the reason.
    pub(crate) fn check(&self) -> Result<(), String> {
        let is_range = |[low, high]: [f64; 2]| low <= high && high > 0.0 && high.is_finite();
        let [low, high] = self.scale;
        if !is_range(self.scale) || !(0.0..=1.0).contains(&low) {
            return Err(format!(
                "a crop's scale is a range of shares of the area, such as 0.08 to 1, \
                 not {low} to {high}"
            ));
        }
        let [low, high] = self.ratio;
        if !is_range(self.ratio) || low <= 0.0 {
            return Err(format!(
                "a crop's ratio is a range above 0, such as 0.75 to 1.33, not {low} to {high}"
            ));
        }
        Ok(())
    }

    /// Draws the columns and rows that a clip keeps of a picture whose pixel aspect ratio is
    /// `pixel_ratio`.
    pub(crate) fn draw(
        &self,
        size: [usize; 2],
        pixel_ratio: f64,
        clip: usize,
    ) -> [Range<usize>; 2] {
        let [width, height] = size.map(|side| side as f64);
        let ratios = self.ratio.map(|ratio| ratio / pixel_ratio);
        let rounded = |sides: [f64; 2]| sides.map(|side| side.round_ties_even() as usize);
        let attempt = |number: usize| {
            let between = |purpose, [low, high]: [f64; 2]| {
                let number = clip.wrapping_mul(ATTEMPTS).wrapping_add(number);
                low + (high - low) * Draw::new(self.seed, purpose, number).fraction()
            };
            let area = width * height * between("area", self.scale);
            let ratio = between("ratio", ratios.map(f64::ln)).exp();
            rounded([(area * ratio).sqrt(), (area / ratio).sqrt()])
        };
        let fits = |sides: &[usize; 2]| (0..2).all(|axis| (1..=size[axis]).contains(&sides[axis]));
        if let Some(sides) = (0..ATTEMPTS).map(attempt).find(fits) {
            return [(0, "left"), (1, "top")].map(|(axis, purpose)| {
                let start = Draw::new(self.seed, purpose, clip).below(size[axis] - sides[axis] + 1);
                start..start + sides[axis]
            });
        }
        // The largest box whose proportions are allowed, in the middle.
        let sides = rounded([width.min(height * ratios[1]), height.min(width / ratios[0])]);
        [0, 1].map(|axis| {
            let side = sides[axis].max(1);
            let start = (size[axis] - side) / 2;
            start..start + side
        })
    }
}

/// Whether to mirror one axis. A fixed choice is a probability of 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Flip {
    pub(crate) probability: f64,
    pub(crate) seed: u64,
}

impl Flip {
    pub(crate) fn fixed(is_flipped: bool) -> Self {
        Self { probability: is_flipped.into(), seed: 0 }
    }

    pub(crate) fn is_random(self) -> bool {
        0.0 < self.probability && self.probability < 1.0
    }

    /// `axis` is 0 for x and 1 for y, whose draws are independent even under one seed.
    pub(crate) fn draw(self, axis: usize, clip: usize) -> bool {
        Draw::new(self.seed, ["flip x", "flip y"][axis], clip).fraction() < self.probability
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DRAWS: usize = 20_000;

    /// The Kolmogorov–Smirnov test against the uniform distribution on 0 to 1. By the
    /// Dvoretzky–Kiefer–Wolfowitz inequality, a uniform sample exceeds 0.02 less than once in a
    /// million.
    fn assert_uniform(what: &str, sample: impl Iterator<Item = f64>) {
        let mut sample = Vec::from_iter(sample);
        sample.sort_by(f64::total_cmp);
        let distances = (0..DRAWS).map(|rank| (sample[rank] - rank as f64 / DRAWS as f64).abs());
        let distance = distances.fold(0.0, f64::max);
        assert!(distance < 0.02, "{what}: {distance}");
    }

    #[test]
    fn area_log_ratio_and_place_are_uniform_over_clips_and_over_seeds() {
        // Every box fits, and the picture is so large that rounding does not show.
        let (size, pixel_ratio) = ([60_000, 40_000], 0.8);
        let draw = |seed, clip| {
            let crop = RandomResizedCrop::new(1, 1, seed).scale(0.1..=0.3).ratio(0.5..=2.0);
            crop.draw(size, pixel_ratio, clip)
        };
        for boxes in [
            Vec::from_iter((0..DRAWS).map(|clip| draw(7, clip))),
            Vec::from_iter((0..DRAWS).map(|seed| draw(seed as u64, 0))),
        ] {
            let sides = || boxes.iter().map(|[x, y]| (x.len() as f64, y.len() as f64));
            let area = |(width, height)| (width * height / 24e8 - 0.1) / 0.2;
            let ratio = |(width, height)| (f64::log2(width * pixel_ratio / height) + 1.0) / 2.0;
            let place = |of: &[Range<usize>; 2], axis: usize| {
                of[axis].start as f64 / (size[axis] - of[axis].len()) as f64
            };
            assert_uniform("area", sides().map(area));
            assert_uniform("ratio", sides().map(ratio));
            assert_uniform("left", boxes.iter().map(|of| place(of, 0)));
            assert_uniform("top", boxes.iter().map(|of| place(of, 1)));
            // Differences are uniform too, modulo 1, if the draws are independent.
            assert_uniform("shape", sides().map(|of| (area(of) - ratio(of)).rem_euclid(1.0)));
            let diagonal = |of| (place(of, 0) - place(of, 1)).rem_euclid(1.0);
            assert_uniform("place", boxes.iter().map(diagonal));
        }
    }

    #[test]
    fn after_ten_misses_the_box_is_the_largest_allowed_one_in_the_middle() {
        let whole_area = RandomResizedCrop::new(1, 1, 0).scale(1.0..=1.0);
        assert_eq!(whole_area.draw([1921, 1080], 1.0, 0), [240..1680, 0..1080]);
        assert_eq!(whole_area.draw([1080, 1921], 1.0, 0), [0..1080, 240..1680]);
        assert_eq!(whole_area.draw([720, 480], 32.0 / 27.0, 0), [90..630, 0..480]);
        assert_eq!(whole_area.draw([50_000, 40_000], 1.0, 0), [0..50_000, 0..40_000]);

        // A square fits if it has at most a tenth of this area, so one attempt in ten succeeds.
        let squares = RandomResizedCrop::new(1, 1, 3).scale(0.0..=1.0).ratio(1.0..=1.0);
        let is_middle =
            |&clip: &usize| squares.draw([60_000, 6000], 1.0, clip) == [27_000..33_000, 0..6000];
        let share = (0..DRAWS).filter(is_middle).count() as f64 / DRAWS as f64;
        // The bound is five standard deviations. Nine or eleven attempts would be about nine
        // standard deviations away.
        assert!((share - 0.9_f64.powi(10)).abs() < 0.017, "{share}");
    }

    #[test]
    fn a_box_always_has_pixels_and_lies_in_the_picture() {
        let mut random = fastrand::Rng::with_seed(4);
        let ratios = [1e-300, 0.01, 0.75, 1.0, 3.0, 1e300];
        for clip in (0..DRAWS).chain([usize::MAX]) {
            let (size, low) = ([(); 2].map(|()| random.usize(1..30)), random.usize(..6));
            let crop =
                RandomResizedCrop::new(1, 1, 0).ratio(ratios[low]..=ratios[random.usize(low..6)]);
            let least = random.f64();
            let crop = crop.scale(least..=least + random.f64());
            let [x, y] = crop.draw(size, ratios[random.usize(1..5)], clip);
            assert!(!x.is_empty() && !y.is_empty() && x.end <= size[0] && y.end <= size[1]);
        }
    }

    #[test]
    fn flips_have_their_probability_and_the_axes_are_independent() {
        let share = |flip: Flip, axes: &[usize]| {
            let is_flipped = |&clip: &usize| axes.iter().all(|&axis| flip.draw(axis, clip));
            (0..DRAWS).filter(is_flipped).count() as f64 / DRAWS as f64
        };
        let flip = Flip { probability: 0.3, seed: 1 };
        for (axes, expected) in [(&[0][..], 0.3), (&[1], 0.3), (&[0, 1], 0.09)] {
            // That is at least five standard deviations.
            assert!((share(flip, axes) - expected).abs() < 0.017, "{axes:?}");
        }
        assert_eq!([false, true].map(|always| share(Flip::fixed(always), &[0])), [0.0, 1.0]);
    }
}
