//! The passes that transform one axis.

use super::factors::{cheapest, is_smooth, smooth_lengths};
use super::{Coding, Core, Loop, Pass, Place, Planner, Sizes, Store, work};
use crate::butterflies::RADICES;
use crate::operand::Dims;
use crate::transform::Kind;

/// The cost of one more pass. It is far above any factor's size, so that fewer passes always win.
const PASS_COST: usize = 1 << 20;

impl Planner<'_> {
    pub(super) fn transform_axis(&mut self, axis: usize, is_last: bool) {
        let signal = self.problem.signal[axis];
        let kind =
            if Some(axis) == self.problem.real_axis() { self.problem.kind } else { Kind::Complex };
        let codings = match (kind, signal.is_multiple_of(2)) {
            (Kind::Complex, _) => [Coding::Complex; 2],
            (Kind::FromReal, true) => [Coding::Packed, Coding::Paired],
            (Kind::FromReal, false) => [Coding::Real, Coding::Half],
            (Kind::ToReal, true) => [Coding::Paired, Coding::Packed],
            (Kind::ToReal, false) => [Coding::Half, Coding::Real],
        };
        let complex = if codings.contains(&Coding::Packed) { signal / 2 } else { signal };
        let sizes = Sizes { signal, complex, factors: self.factors(axis, complex, codings) };
        let is_padded = sizes.factors.iter().product::<usize>() != complex;

        if let [length] = sizes.factors[..] {
            let to = self.in_place_destination(is_last);
            let core = if is_padded { Core::Convolve } else { Core::Transform };
            return self.push(Pass {
                core,
                codings,
                chirps: [is_padded; 2],
                ..self.pass(axis, length, &sizes, to)
            });
        }
        if codings[0] == Coding::Paired {
            self.pairs(axis, &sizes, [Coding::Paired, Coding::Complex], false);
        } else if codings[0] == Coding::Half
            && self.passes.is_empty()
            && !self.problem.callbacks[0].is_empty()
        {
            // The first pass would load each point of a half spectrum twice, but a callback must
            // run once for each. So a copy applies the callbacks first.
            let to = self.in_place_destination(false);
            self.copy_to(to);
        }
        let (first, ends_here) = (self.passes.len(), is_last && codings[1] != Coding::Paired);
        if is_padded {
            self.bluestein(axis, &sizes, ends_here);
        } else {
            self.four_step(axis, &sizes, ends_here, codings.contains(&Coding::Half));
        }
        for (side, at) in [first, self.passes.len() - 1].into_iter().enumerate() {
            if codings[side] != Coding::Paired {
                self.passes[at].codings[side] = codings[side];
            }
            self.passes[at].chirps[side] = is_padded;
        }
        if codings[1] == Coding::Paired {
            self.pairs(axis, &sizes, [Coding::Complex, Coding::Paired], is_last);
        }
    }

    /// The length of each pass. Their product is `length`, or the length that it is padded to.
    fn factors(&self, axis: usize, length: usize, codings: [Coding; 2]) -> Dims<usize> {
        let capacity = self.capacity;
        let sizes = Sizes { signal: length, complex: length, factors: Dims::new() };
        let trial = self.pass(axis, length, &sizes, self.output());
        let is_strided =
            trial.lines() > capacity.few_lines && (trial.is_strided(0) || trial.is_strided(1));
        let longest = if is_strided { capacity.strided } else { capacity.contiguous };
        let cut = |length: usize| {
            if length <= longest {
                return (PASS_COST, Dims::from_elem(length, 1));
            }
            // A multiple of 16 gives the other passes full tiles, which is worth some imbalance
            // between the factors.
            let cost =
                |factor: usize| PASS_COST + factor * if factor.is_multiple_of(16) { 2 } else { 3 };
            cheapest(length, 2..=capacity.factor, cost).expect("each prime factor fits a pass")
        };
        let is_smooth = is_smooth(length, capacity.largest_prime);
        if capacity.takes_any_length && (!is_smooth || codings.contains(&Coding::Half)) {
            return Dims::from_elem(length, 1);
        }
        if is_smooth {
            return cut(length).1;
        }
        let rank = |&padded: &usize| {
            let stages = cheapest(padded, RADICES, |_| 1).expect("it is smooth").0;
            (cut(padded).1.len(), padded.saturating_mul(stages + 1))
        };
        let padded = smooth_lengths(2 * length - 1).into_iter().min_by_key(rank);
        let padded = cut(padded.expect("a power of two is one")).1;
        let by_bluestein = work::of_bluestein(&padded, capacity.largest_prime);
        let is_cheaper = |factors: &Dims<usize>| {
            work::of_transform(factors, capacity.largest_prime) < by_bluestein
        };
        self.factors_by_rader(length, longest).filter(is_cheaper).unwrap_or(padded)
    }

    /// The lengths of passes that need no padding, where each large prime factor has a pass of its
    /// own. `longest` is the limit for a single pass.
    fn factors_by_rader(&self, length: usize, longest: usize) -> Option<Dims<usize>> {
        let suits = |factor| work::needs_no_padding(factor, self.capacity.largest_prime);
        if length <= longest && suits(length) {
            return Some(Dims::from_elem(length, 1));
        }
        let divisors = (2..=self.capacity.factor).filter(|&factor| length.is_multiple_of(factor));
        let candidates = divisors.filter(|&factor| suits(factor));
        Some(cheapest(length, candidates, |factor| PASS_COST + factor)?.1)
    }

    fn pairs(&mut self, axis: usize, sizes: &Sizes, codings: [Coding; 2], is_last: bool) {
        let to = self.in_place_destination(is_last);
        let mut pass = Pass { core: Core::Pairs, codings, ..self.pass(axis, 1, sizes, to) };
        pass.loops.push(Loop { size: sizes.complex / 2 + 1, axis, steps: [1; 2] });
        self.push(pass);
    }

    /// The four-step algorithm, for any number of factors. One pass reorders the points and so
    /// cannot work in place; the others can. That pass comes first, unless the data is already in
    /// the work buffer. Then it comes last, and moves the data to the output.
    fn four_step(&mut self, axis: usize, sizes: &Sizes, is_last: bool, is_half: bool) {
        let factors = &sizes.factors;
        let step_of = |at: usize| factors[..at].iter().product();
        if is_last
            && !is_half
            && self.spectrum_operand().is_none()
            && matches!(self.current.store, Store::Work { .. })
        {
            for at in (1..factors.len()).rev() {
                self.in_place(axis, sizes, [factors[at], step_of(at)], 1, self.current.clone());
            }
            return self.reordering(axis, sizes, 1, self.output());
        }
        let middle =
            if is_half { self.whole_lines(axis, sizes.complex) } else { self.other_place() };
        let end =
            if is_last || is_half { self.in_place_destination(is_last) } else { middle.clone() };
        self.reordering(axis, sizes, 0, middle.clone());
        for at in 1..factors.len() {
            let to = if at + 1 == factors.len() { &end } else { &middle };
            self.in_place(axis, sizes, [factors[at], step_of(at)], 0, to.clone());
        }
    }

    /// Bluestein's algorithm in several passes. The spectrum is multiplied by the filter in
    /// digit-reversed order, so every pass works in place.
    fn bluestein(&mut self, axis: usize, sizes: &Sizes, is_last: bool) {
        let (factors, last) = (&sizes.factors, sizes.factors.len() - 1);
        let (end, padded) =
            (self.in_place_destination(is_last), self.whole_lines(axis, factors.iter().product()));
        let shape_of = |at: usize| [factors[at], factors[at + 1..].iter().product()];
        for at in 0..=last {
            self.in_place(axis, sizes, shape_of(at), 1, padded.clone());
        }
        let middle = self.passes.last_mut().expect("there are at least two");
        (middle.core, middle.twiddle) = (Core::Convolve, None);
        for at in (0..last).rev() {
            self.in_place(
                axis,
                sizes,
                shape_of(at),
                0,
                if at == 0 { &end } else { &padded }.clone(),
            );
        }
    }

    /// A region of the work buffer with `length` points along `axis`.
    fn whole_lines(&mut self, axis: usize, length: usize) -> Place {
        let mut shape = self.problem.spectrum();
        shape[axis] = length;
        self.work(&shape)
    }

    /// Adds a pass over lines of `length` points that are `step` apart in both its input and its
    /// output.
    fn in_place(
        &mut self,
        axis: usize,
        sizes: &Sizes,
        [length, step]: [usize; 2],
        twiddle: usize,
        to: Place,
    ) {
        let blocks = sizes.factors.iter().product::<usize>() / (length * step);
        let mut pass =
            Pass { steps: [step; 2], twiddle: Some(twiddle), ..self.pass(axis, length, sizes, to) };
        pass.loops.push(Loop { size: step, axis, steps: [1; 2] });
        pass.loops.push(Loop { size: blocks, axis, steps: [length * step; 2] });
        self.push(pass);
    }

    /// Adds the pass of the first factor, which converts between natural order, on side `natural`,
    /// and digit-reversed order on the other side.
    fn reordering(&mut self, axis: usize, sizes: &Sizes, natural: usize, to: Place) {
        let factors = &sizes.factors;
        let steps = |at: usize| {
            let mut steps = [factors[at + 1..].iter().product(), factors[..at].iter().product()];
            steps.rotate_left(natural);
            steps
        };
        let mut pass = Pass { steps: steps(0), ..self.pass(axis, factors[0], sizes, to) };
        pass.loops.extend((1..factors.len()).map(|at| Loop {
            size: factors[at],
            axis,
            steps: steps(at),
        }));
        self.push(pass);
    }
}
