//! The weights that resize one axis of one plane.

use std::ops::Range;

use super::geometry::Axis;
use crate::Interpolation;

/// For each output, a window of `taps` neighbouring samples that lies within the plane. The
/// windows' starts never fall.
#[derive(Debug)]
pub(super) struct Filter {
    taps: usize,
    starts: Vec<usize>,
    weights: Vec<f32>,
}

impl Filter {
    /// Resizes as `axis` says, with centres at halves, a picture that has `source` pixels along it.
    /// If it is stored `reversed`, so are the outputs.
    ///
    /// A sample of a plane subsampled by `shift` stands for several pixels, and gets the weights
    /// of them all. That is the same as replicating it first.
    pub(super) fn new(
        kind: Interpolation,
        axis: &Axis,
        source: usize,
        reversed: bool,
        shift: u32,
    ) -> Self {
        // The picture's size may have changed since the first.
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
        // The upright pixels that are nearer than the radius, or the nearest at an edge.
        let pixels = |output: usize| match (kind, centre(output)) {
            (Interpolation::Nearest, centre) => [within(centre.floor()); 2],
            (_, centre) => {
                [(centre + 0.5 - radius).floor(), (centre - 1.5 + radius).ceil()].map(within)
            }
        };
        let sample = |pixel: usize| (if reversed { source - 1 - pixel } else { pixel }) >> shift;
        let width = |output| {
            let [first, last] = pixels(output).map(sample);
            first.abs_diff(last) + 1
        };
        let taps = (0..count).map(width).max().unwrap_or(1);
        let last_start = source.div_ceil(1 << shift) - taps;

        let mut filter = Self {
            taps,
            starts: Vec::with_capacity(count),
            weights: Vec::with_capacity(count * taps),
        };
        let mut window = vec![0.0; taps];
        for output in 0..count {
            let ([first, last], centre) = (pixels(output), centre(output));
            let start = sample(first).min(sample(last)).min(last_start);
            window.fill(0.0);
            for pixel in first..=last {
                let distance = (pixel as f64 + 0.5 - centre).abs() / stretch;
                window[sample(pixel) - start] += weight(kind, distance);
            }
            let total: f64 = window.iter().sum();
            filter.starts.push(start);
            filter.weights.extend(window.iter().map(|weight| (weight / total) as f32));
        }
        filter
    }

    /// The samples that any output reads.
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

/// At a distance within the filter's radius. The cubic is Keys's, with a = -1/2.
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
        let filter = Filter::new(Interpolation::Bilinear, &axis, 8, false, 0);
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
            let filter = Filter::new(kinds[random.usize(..3)], &axis, source, random.bool(), shift);
            assert!(filter.starts.is_sorted());
            assert!(filter.span().end <= source.div_ceil(1 << shift));
            for (_, weights) in filter.windows() {
                let total: f64 = weights.iter().map(|&weight| f64::from(weight)).sum();
                assert!((total - 1.0).abs() <= f64::from(f32::EPSILON), "{source} by {axis:?}");
            }
        }
    }
}
