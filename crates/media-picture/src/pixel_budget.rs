//! A size that is chosen by its number of pixels, as vision-language models ask.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PixelBudget {
    pub(crate) least: usize,
    pub(crate) most: usize,
    /// The width and the height are multiples of this.
    pub(crate) multiple: usize,
}

impl PixelBudget {
    /// Checks that some size is within the budget. The error gives the reason.
    pub(crate) fn check(self) -> Result<(), String> {
        let Self { least, most, multiple } = self;
        if multiple == 0 {
            Err("sides cannot be a multiple of 0".into())
        } else if least > most {
            Err(format!("a budget of at least {least} and at most {most} pixels is empty"))
        } else if multiple > most / multiple {
            Err(format!("a budget of {most} pixels is less than {multiple}x{multiple}"))
        } else {
            Ok(())
        }
    }

    /// The size for a picture whose pixels are `pixel_ratio` times as wide as they are high.
    ///
    /// The operations are in the order of Qwen-VL's `smart_resize`. Another order would round
    /// differently where a side comes to a whole number of blocks.
    pub(crate) fn size_for(self, size: [usize; 2], pixel_ratio: f64) -> [usize; 2] {
        let [least, most, multiple] = [self.least, self.most, self.multiple].map(|of| of as f64);
        let [width, height] = size.map(|side| side as f64);
        // The size of a picture with the same number of pixels and the same displayed shape, but
        // square pixels.
        let (area, stretch) = (width * height, pixel_ratio.sqrt());
        let sides = [width * stretch, height / stretch];
        let pixels = |[columns, rows]: [f64; 2]| columns * rows * multiple * multiple;

        let mut blocks = sides.map(|side| (side / multiple).round_ties_even().max(1.0));
        if pixels(blocks) < least {
            blocks = sides.map(|side| (side * (least / area).sqrt() / multiple).ceil());
        }
        if pixels(blocks) > most {
            blocks = sides.map(|side| (side / (area / most).sqrt() / multiple).floor().max(1.0));
        }
        // A thin picture whose short side was raised to one block must give up some of its length.
        let most_blocks = self.most / self.multiple / self.multiple;
        let [columns, rows] = blocks.map(|count| (count as usize).min(most_blocks));
        [columns, rows.min(most_blocks / columns)].map(|count| count * self.multiple)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_those_of_qwen_vl() {
        let budget = |least, most, multiple| PixelBudget { least, most, multiple };
        for (budget, size, expected) in [
            (budget(3136, 1_003_520, 28), [1920, 1080], [1316, 728]),
            (budget(3136, 1_003_520, 28), [640, 480], [644, 476]),
            // Halves go to the even number of blocks.
            (budget(3136, 1_003_520, 28), [70, 98], [56, 112]),
            (budget(100_352, 602_112, 28), [320, 240], [392, 280]),
            (budget(65_536, 262_144, 32), [1080, 1920], [384, 672]),
        ] {
            assert_eq!(budget.size_for(size, 1.0), expected, "{size:?}");
        }
    }

    #[test]
    fn a_size_is_whole_blocks_within_the_budget_and_near_the_displayed_proportions() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..50_000 {
            let size = [(); 2].map(|()| 2_f64.powf(random.f64() * 13.0) as usize);
            let multiple = random.usize(1..65);
            let most = multiple * multiple + 2_f64.powf(random.f64() * 24.0) as usize;
            let least = [0, most, random.usize(..=most)][random.usize(..3)];
            let (budget, pixel_ratio) =
                (PixelBudget { least, most, multiple }, [1.0, 0.5, 32.0 / 27.0][random.usize(..3)]);
            let [width, height] = budget.size_for(size, pixel_ratio);
            let case = || format!("{size:?} at {pixel_ratio} in {budget:?}: {width}x{height}");
            assert!(width % multiple == 0 && height % multiple == 0, "{}", case());
            assert!((1..=most).contains(&(width * height)), "{}", case());
            assert!((width + multiple) * (height + multiple) >= least, "{}", case());
            // Each side is within a block of one common scale of the picture.
            let ratio = size[0] as f64 * pixel_ratio / size[1] as f64;
            let bound = |[long, short]: [usize; 2]| {
                (long + multiple) as f64 / (short - multiple) as f64 * (1.0 + 1e-12)
            };
            let is_near = ratio <= bound([width, height]) && 1.0 / ratio <= bound([height, width]);
            assert!(is_near, "{}", case());
        }
    }

    #[test]
    fn the_largest_numbers_do_not_overflow() {
        for multiple in [1, 28, 1 << 31] {
            let budget = PixelBudget { least: usize::MAX, most: usize::MAX, multiple };
            let [width, height] = budget.size_for([1920, 1080], 1.0);
            assert!(width.checked_mul(height).is_some_and(|pixels| pixels > 0));
        }
    }
}
