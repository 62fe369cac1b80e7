//! The weights that resize one axis of one plane.

/// For each output, a window of `taps` neighbouring samples that lies within the plane. The
/// windows' starts never fall.
#[derive(Debug)]
pub(super) struct Filter {
    taps: usize,
    starts: Vec<usize>,
    weights: Vec<f32>,
}

impl Filter {
    /// The antialiased bilinear filter from `source` pixels to `target`, with centres at halves.
    ///
    /// A sample of a plane subsampled by `shift` stands for several pixels, and gets the weights
    /// of them all. That is the same as replicating it first.
    pub(super) fn triangle(source: usize, target: usize, shift: u32) -> Self {
        let scale = source as f64 / target as f64;
        let radius = scale.max(1.0);
        let centre = |output: usize| (output as f64 + 0.5) * scale - 0.5;
        // The pixels that are nearer than the radius, or the nearest at an edge.
        let pixels = |output: usize| {
            let first = ((centre(output) - radius).floor() + 1.0) as usize;
            let last = ((centre(output) + radius).ceil() - 1.0) as usize;
            first.min(source - 1)..=last.min(source - 1)
        };
        let width =
            |output| (pixels(output).end() >> shift) - (pixels(output).start() >> shift) + 1;
        let taps = (0..target).map(width).max().unwrap_or(1);
        let last_start = source.div_ceil(1 << shift) - taps;

        let mut filter = Self {
            taps,
            starts: Vec::with_capacity(target),
            weights: Vec::with_capacity(target * taps),
        };
        let mut window = vec![0.0; taps];
        for output in 0..target {
            let start = (pixels(output).start() >> shift).min(last_start);
            window.fill(0.0);
            for pixel in pixels(output) {
                window[(pixel >> shift) - start] +=
                    1.0 - (pixel as f64 - centre(output)).abs() / radius;
            }
            let total: f64 = window.iter().sum();
            filter.starts.push(start);
            filter.weights.extend(window.iter().map(|weight| (weight / total) as f32));
        }
        filter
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halving_has_the_binomial_weights() {
        assert_eq!(Filter::triangle(8, 4, 0).window(1), (1, &[0.125, 0.375, 0.375, 0.125][..]));
    }

    #[test]
    fn windows_stay_in_the_plane_move_forwards_and_sum_to_one() {
        for (source, target, shift) in
            (1..40).flat_map(|s| (1..40).flat_map(move |t| [(s, t, 0), (s, t, 1), (s, t, 2)]))
        {
            let filter = Filter::triangle(source, target, shift);
            assert!(filter.starts.is_sorted());
            for (start, weights) in filter.windows() {
                assert!(start + weights.len() <= source.div_ceil(1 << shift));
                let total: f64 = weights.iter().map(|&weight| f64::from(weight)).sum();
                assert!((total - 1.0).abs() <= f64::from(f32::EPSILON), "{source} to {target}");
            }
        }
    }
}
