//! The weights that resize one axis of one plane.

use std::ops::Range;

use super::geometry::Axis;
use crate::Interpolation;
use crate::picture::PictureFormat;

/// For each output, a window of `taps` neighbouring samples that lies within the plane. Along x,
/// the windows' starts never decrease.
#[derive(Debug)]
pub(super) struct Filter {
    taps: usize,
    starts: Vec<usize>,
    weights: Vec<f32>,
}

/// One stored axis of one plane.
pub(super) struct PlaneAxis<'a> {
    pub(super) format: &'a PictureFormat,
    pub(super) plane: usize,
    /// 0 for x, and 1 for y.
    pub(super) along: usize,
    /// The pixels that are shown.
    pub(super) visible: Range<usize>,
    /// Whether they are displayed backwards.
    pub(super) is_reversed: bool,
}

impl PlaneAxis<'_> {
    /// The index in the plane of the sample for a visible pixel. Pixels are counted in display
    /// order.
    fn sample(&self, pixel: usize) -> usize {
        let Range { start, end } = self.visible;
        let stored = if self.is_reversed { end - 1 - pixel } else { start + pixel };
        match self.along {
            0 => stored >> self.format.shift(self.plane)[0],
            _ => self.format.plane_row(self.plane, stored),
        }
    }

    /// The samples that hold a run of pixels. Samples are in order within each field, so the first
    /// and the last are those of the two pixels at either end.
    fn samples(&self, [first, last]: [usize; 2]) -> Range<usize> {
        let ends = [first, last.min(first + 1), first.max(last.saturating_sub(1)), last];
        let [a, b, c, d] = ends.map(|pixel| self.sample(pixel));
        a.min(b).min(c).min(d)..a.max(b).max(c).max(d) + 1
    }
}

impl Filter {
    /// The filter that resizes `stored` as `axis` says, with pixel centres at half-integers. If the
    /// stored axis is reversed, so is the order of the outputs.
    ///
    /// A sample of a subsampled plane stands for several pixels, and gets the weights of them all.
    /// That is the same as replicating it first.
    pub(super) fn new(kind: Interpolation, axis: &Axis, stored: &PlaneAxis<'_>) -> Self {
        let (source, reversed) = (stored.visible.len(), stored.is_reversed);
        // The window is scaled, since this picture's size may differ from that of the video's first
        // picture.
        let [low, high] = [axis.window.start, axis.window.end]
            .map(|edge| edge as f64 * source as f64 / axis.full as f64);
        let within = |pixel: f64| pixel.clamp(low.floor(), high.ceil() - 1.0) as usize;
        let stretch = ((high - low) / axis.scaled as f64).max(1.0);
        let radius = if kind == Interpolation::Bicubic { 2.0 * stretch } else { stretch };
        let count = axis.kept.len();
        let centre = |output: usize| {
            let upright = axis.kept.start + if reversed { count - 1 - output } else { output };
            low + (upright as f64 + 0.5) * (high - low) / axis.scaled as f64
        };
        // The first and the last upright pixel within the filter's radius, clamped to the window.
        let pixels = |output: usize| match (kind, centre(output)) {
            (Interpolation::Nearest, centre) => [within(centre.floor()); 2],
            (_, centre) => {
                [(centre + 0.5 - radius).floor(), (centre - 1.5 + radius).ceil()].map(within)
            }
        };
        let taps = (0..count).map(|output| stored.samples(pixels(output)).len()).max().unwrap_or(1);
        let last_start = stored.format.plane_size(stored.plane)[stored.along] - taps;

        let mut filter = Self {
            taps,
            starts: Vec::with_capacity(count),
            weights: Vec::with_capacity(count * taps),
        };
        let mut window = vec![0.0; taps];
        for output in 0..count {
            let ([first, last], centre) = (pixels(output), centre(output));
            let start = stored.samples([first, last]).start.min(last_start);
            window.fill(0.0);
            for pixel in first..=last {
                let distance = (pixel as f64 + 0.5 - centre).abs() / stretch;
                window[stored.sample(pixel) - start] += weight(kind, distance);
            }
            let total: f64 = window.iter().sum();
            filter.starts.push(start);
            filter.weights.extend(window.iter().map(|weight| (weight / total) as f32));
        }
        filter
    }

    /// The samples that any output reads, for a filter along x.
    #[inline]
    pub(super) fn span(&self) -> Range<usize> {
        self.starts[0]..self.starts[self.starts.len() - 1] + self.taps
    }

    pub(super) fn taps(&self) -> usize {
        self.taps
    }

    /// Each output's first sample and weights.
    #[inline]
    pub(super) fn windows(&self) -> impl ExactSizeIterator<Item = (usize, &[f32])> {
        self.starts.iter().copied().zip(self.weights.chunks_exact(self.taps))
    }

    #[inline]
    pub(super) fn window(&self, output: usize) -> (usize, &[f32]) {
        (self.starts[output], &self.weights[output * self.taps..][..self.taps])
    }
}

/// The filter's weight at a distance within its radius. The cubic is the Keys kernel with a = -1/2.
fn weight(kind: Interpolation, distance: f64) -> f64 {
    match kind {
        Interpolation::Nearest => 1.0,
        Interpolation::Bilinear => 1.0 - distance,
        Interpolation::Bicubic if distance < 1.0 => {
            (1.5 * distance - 2.5) * distance * distance + 1.0
        }
        Interpolation::Bicubic => ((2.5 - 0.5 * distance) * distance - 4.0) * distance + 2.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halving_has_the_binomial_weights() {
        let axis = Axis { full: 8, window: 0..8, scaled: 4, kept: 0..4, total: 4 };
        let format = &PictureFormat::yuv420p([8, 8]);
        let stored = PlaneAxis { format, plane: 0, along: 0, visible: 0..8, is_reversed: false };
        let filter = Filter::new(Interpolation::Bilinear, &axis, &stored);
        assert_eq!(filter.window(1), (1, &[0.125, 0.375, 0.375, 0.125][..]));
    }

    #[test]
    fn windows_stay_in_the_plane_move_forwards_and_sum_to_one() {
        let mut random = fastrand::Rng::with_seed(5);
        let kinds = [Interpolation::Nearest, Interpolation::Bilinear, Interpolation::Bicubic];
        for _ in 0..20_000 {
            let [full, other, scaled] = [(); 3].map(|()| random.usize(1..40));
            let [window, kept] = [full, scaled].map(|len| {
                let start = random.usize(..len);
                start..random.usize(start + 1..=len)
            });
            let axis = Axis { full, window, scaled, total: kept.len(), kept };
            let (source, shift) = (if random.bool() { full } else { other }, random.u32(..3));
            let [before, after, along] = [3, 3, 2].map(|bound| random.usize(..bound));
            let format = &PictureFormat {
                chroma_shift: [shift; 2],
                is_interlaced: random.bool(),
                ..PictureFormat::yuv420p([before + source + after; 2])
            };
            let (visible, is_reversed) = (before..before + source, random.bool());
            let stored = PlaneAxis { format, plane: 1, along, visible, is_reversed };
            let filter = Filter::new(kinds[random.usize(..3)], &axis, &stored);
            assert!(along == 1 || filter.starts.is_sorted());
            for (start, weights) in filter.windows() {
                assert!(start + weights.len() <= format.plane_size(1)[along]);
                let total: f64 = weights.iter().map(|&weight| f64::from(weight)).sum();
                assert!((total - 1.0).abs() <= f64::from(f32::EPSILON), "{source} by {axis:?}");
            }
        }
    }
}
