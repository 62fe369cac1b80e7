//! One transform, with any options, and its check.

use anyhow::{Context, Result, ensure};
use core_fft::{Callback, Execution, Norm, Transform, real_rows};
use core_tensor::{DType, Layout};

use super::operands::{Parts, download, random_layout, random_points, upload};
use super::reference::{Point, expect_close, index_of, number_of, root, sum, tolerance};
use crate::guarded::Fixture;

/// Beyond this many terms in all, a dense input is checked at a sample of the outputs, and then a
/// sparse input at all of them.
const MAX_TERMS: usize = 1 << 19;
const SAMPLE: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Complex,
    FromReal,
    ToReal,
}

#[derive(Clone, Debug)]
pub(crate) struct Trial {
    pub(crate) kind: Kind,
    pub(crate) is_inverse: bool,
    /// The shape of the whole signal.
    pub(crate) shape: Vec<usize>,
    pub(crate) axes: Vec<usize>,
    pub(crate) scalar: DType,
    pub(crate) norm: Norm,
    pub(crate) is_in_place: bool,
    /// How much longer than the transform the input is, along each of the axes. If negative, the
    /// input is padded.
    pub(crate) surplus: isize,
    /// This and the next two fields have an entry for the input, and one for the output. `None` is
    /// a contiguous layout.
    pub(crate) layouts: [Option<Layout>; 2],
    pub(crate) is_planar: [bool; 2],
    pub(crate) multiplies: [bool; 2],
}

impl Trial {
    pub(crate) fn new(kind: Kind, scalar: DType, shape: &[usize], axes: &[usize]) -> Self {
        let (norm, is_in_place, surplus, layouts, is_planar, multiplies) = Default::default();
        let (shape, axes, is_inverse) = (shape.into(), axes.into(), kind == Kind::ToReal);
        Self {
            kind,
            is_inverse,
            shape,
            axes,
            scalar,
            norm,
            is_in_place,
            surplus,
            layouts,
            is_planar,
            multiplies,
        }
    }

    /// Up to three axes, one of them of `length`, with every option drawn at random.
    pub(crate) fn random(random: &mut fastrand::Rng, length: usize) -> Result<Self> {
        let mut shape = vec![length];
        for _ in 0..random.usize(..3) {
            let most = ((1 << 16) / shape.iter().product::<usize>()).clamp(2, 40);
            shape.push(random.usize(1..=most));
        }
        random.shuffle(&mut shape);
        let mut axes: Vec<_> =
            (0..shape.len()).filter(|&axis| shape[axis] == length || random.bool()).collect();
        random.shuffle(&mut axes);
        let kind = [Kind::Complex, Kind::FromReal, Kind::ToReal][random.usize(..3)];
        let mut trial = Self::new(
            kind,
            [DType::F32, DType::F32, DType::F64, DType::F16][random.usize(..4)],
            &shape,
            &axes,
        );
        // In `f16`, any norm but `Ortho` would overflow or underflow.
        let norms = if trial.scalar == DType::F16 { 1 } else { 4 };
        trial.norm =
            [Norm::Ortho, Norm::Backward, Norm::Forward, Norm::None][random.usize(..norms)];
        (trial.is_inverse, trial.is_in_place) = (random.bool(), random.u8(..4) == 0);
        trial.multiplies = [(); 2].map(|()| random.u8(..4) == 0);
        if trial.is_in_place && kind != Kind::Complex {
            let last = axes.iter().max().expect("there is one");
            trial.axes.sort_by_key(|axis| axis == last);
            trial.shape.truncate(last + 1);
            return Ok(trial);
        }
        trial.surplus = if trial.is_in_place { 0 } else { [0, 0, 0, -1, -3, 2][random.usize(..6)] };
        for side in 0..2 {
            trial.is_planar[side] = !trial.is_real(side) && random.u8(..4) == 0;
            trial.layouts[side] =
                random.bool().then(|| random_layout(random, &trial.shape_of(side))).transpose()?;
        }
        Ok(trial)
    }

    pub(super) fn is_real(&self, side: usize) -> bool {
        self.kind == [Kind::FromReal, Kind::ToReal][side]
    }

    pub(super) fn dtype(&self, side: usize) -> DType {
        self.scalar.complex().filter(|_| !self.is_real(side)).unwrap_or(self.scalar)
    }

    fn halved_axis(&self, side: usize) -> Option<usize> {
        self.axes.last().copied().filter(|_| self.is_real(1 - side))
    }

    /// The shape of a side, ignoring `surplus`.
    fn logical_shape(&self, side: usize) -> Vec<usize> {
        let mut shape = self.shape.clone();
        self.halved_axis(side).into_iter().for_each(|axis| shape[axis] = shape[axis] / 2 + 1);
        shape
    }

    pub(super) fn shape_of(&self, side: usize) -> Vec<usize> {
        let mut shape = self.logical_shape(side);
        for &axis in self.axes.iter().filter(|_| side == 0) {
            shape[axis] = shape[axis].saturating_add_signed(self.surplus).max(1);
        }
        shape
    }

    pub(super) fn points(&self) -> usize {
        self.axes.iter().map(|&axis| self.shape[axis]).product()
    }

    pub(super) fn transform(&self) -> Transform {
        let new = match (self.kind, self.is_inverse) {
            (Kind::Complex, false) => Transform::fft,
            (Kind::Complex, true) => Transform::ifft,
            (Kind::FromReal, false) => Transform::rfft,
            (Kind::FromReal, true) => Transform::ihfft,
            (Kind::ToReal, false) => Transform::hfft,
            (Kind::ToReal, true) => Transform::irfft,
        };
        let from_the_end =
            self.axes.iter().map(|&axis| axis as isize - (axis % 2 * self.shape.len()) as isize);
        let lengths: Vec<_> = self.axes.iter().map(|&axis| self.shape[axis]).collect();
        let transform = new(&Vec::from_iter(from_the_end)).lengths(&lengths).norm(self.norm);
        let [load, store] =
            [0, 1].map(|side| self.multiplies[side].then(|| Callback::multiply(self.dtype(side))));
        store.into_iter().fold(load.into_iter().fold(transform, Transform::load), Transform::store)
    }

    fn operands(&self, fixture: &Fixture) -> Result<[Parts; 2]> {
        let new = |side: usize| {
            let layout = self.layouts[side]
                .clone()
                .map_or_else(|| Layout::contiguous(&self.shape_of(side)), Ok)?;
            Parts::new(fixture, &layout, self.dtype(side), self.is_planar[side])
        };
        if !self.is_in_place {
            return Ok([new(0)?, new(1)?]);
        }
        let complex = new(usize::from(self.is_real(0)))?;
        let rows =
            || anyhow::Ok(Parts(vec![real_rows(&complex.0[0], self.shape[self.shape.len() - 1])?]));
        Ok(match self.kind {
            Kind::Complex => [complex.clone(), complex],
            Kind::FromReal => [rows()?, complex],
            Kind::ToReal => [complex.clone(), rows()?],
        })
    }

    pub(crate) fn check(&self, fixture: &Fixture) -> Result<()> {
        if self.scalar == DType::F64 && !fixture.device().limits().computes_f64 {
            return Ok(());
        }
        let outputs: usize = self.shape_of(1).iter().product();
        let is_large = outputs.saturating_mul(self.points()) > MAX_TERMS;
        let mut passes = [false].into_iter().chain(is_large.then_some(true));
        passes
            .try_for_each(|is_sparse| self.check_once(fixture, is_large, is_sparse))
            .with_context(|| format!("{self:?}"))
    }

    fn check_once(&self, fixture: &Fixture, is_large: bool, is_sparse: bool) -> Result<()> {
        let (shapes, mut random) =
            ([0, 1].map(|side| self.shape_of(side)), fastrand::Rng::with_seed(8));
        let counts = shapes.each_ref().map(|shape| shape.iter().product::<usize>());
        let mut values = random_points(&mut random, counts[0], self.is_real(0));
        if is_sparse {
            let kept = [(); 3].map(|()| random.usize(..counts[0]));
            (0..counts[0]).filter(|at| !kept.contains(at)).for_each(|at| values[at] = Point::ZERO);
            // Spread over so many outputs, small values would be subnormal in `f16`.
            values.iter_mut().for_each(|value| *value *= 256.0);
        }
        let mut factors = [Vec::new(), Vec::new()];
        for side in (0..2).filter(|&side| self.multiplies[side]) {
            // Every other axis is broadcast.
            let shape: Vec<_> = shapes[side]
                .iter()
                .enumerate()
                .map(|(axis, &size)| if axis % 2 == 0 { size } else { 1 })
                .collect();
            let points = random_points(&mut random, shape.iter().product(), self.is_real(side));
            factors[side].push(upload(&points, &shape, self.dtype(side), &fixture.queue)?);
        }

        let [input, output] = self.operands(fixture)?;
        input.set(&values)?;
        let [loaded, stored] = factors.each_ref().map(Vec::from_iter);
        let execution = Execution::new().load_data(&loaded).store_data(&stored);
        self.transform().apply_into_with(input.operand(), output.operand(), &execution)?;
        let actual = output.get()?;
        if !self.is_in_place {
            ensure!(input.get()? == values, "the input was changed");
            output.expect_gaps_untouched(fixture)?;
        }

        let spread = |side: usize| {
            factors[side].first().map(|by| download(&by.expand(&shapes[side])?)).transpose()
        };
        let (before, after) = (spread(0)?, spread(1)?);
        before.iter().for_each(|by| values.iter_mut().zip(by).for_each(|(value, by)| *value *= by));
        let definition = Definition::new(self, &values);
        let is_sampled = is_large && !is_sparse;
        let checked = (0..if is_sampled { SAMPLE } else { counts[1] })
            .map(|at| if is_sampled { random.usize(..counts[1]) } else { at });
        let pairs = checked.map(|at| {
            [
                actual[at],
                definition.at(&index_of(at, &shapes[1]))
                    * after.as_ref().map_or(Point::ONE, |by| by[at]),
            ]
        });
        expect_close(pairs, tolerance(self.scalar, self.points()), definition.typical)
    }
}

/// The direct sum, over the inputs that are not zero.
pub(super) struct Definition<'a> {
    trial: &'a Trial,
    /// For each line of the batch: the index of each input along the axes, and its weighted value.
    terms: Vec<Vec<(Vec<usize>, Point)>>,
    batch: Vec<usize>,
    roots: Vec<Vec<Point>>,
    /// The RMS magnitude of the outputs.
    pub(super) typical: f64,
}

impl<'a> Definition<'a> {
    pub(super) fn new(trial: &'a Trial, values: &[Point]) -> Self {
        let (shape, logical, points) =
            (trial.shape_of(0), trial.logical_shape(0), trial.points() as f64);
        let scale = match (trial.norm, trial.is_inverse) {
            (Norm::Ortho, _) => points.sqrt().recip(),
            (Norm::Backward, true) | (Norm::Forward, false) => points.recip(),
            _ => 1.0,
        };
        let mut batch = shape.clone();
        trial.axes.iter().for_each(|&axis| batch[axis] = 1);
        let mut terms = vec![Vec::new(); batch.iter().product()];
        for (number, value) in values.iter().enumerate().filter(|(_, value)| **value != Point::ZERO)
        {
            let mut index = index_of(number, &shape);
            // Each point of a half spectrum also stands for its conjugate, except at the zero and
            // Nyquist frequencies.
            let has_twin = trial
                .halved_axis(0)
                .is_some_and(|axis| !(2 * index[axis]).is_multiple_of(trial.shape[axis]));
            if index.iter().zip(&logical).all(|(at, size)| at < size) {
                let along =
                    trial.axes.iter().map(|&axis| std::mem::take(&mut index[axis])).collect();
                terms[number_of(&index, &batch)]
                    .push((along, value * scale * if has_twin { 2.0 } else { 1.0 }));
            }
        }
        let energy: f64 = terms.iter().flatten().map(|(_, value)| value.norm_sqr()).sum();
        let signed = |power, order| {
            if trial.is_inverse { root(power, order).conj() } else { root(power, order) }
        };
        let roots = trial
            .axes
            .iter()
            .map(|&axis| (0..trial.shape[axis]).map(|k| signed(k, trial.shape[axis])).collect());
        Self {
            trial,
            typical: (energy / terms.len() as f64).sqrt(),
            terms,
            batch,
            roots: roots.collect(),
        }
    }

    pub(super) fn at(&self, index: &[usize]) -> Point {
        let line: Vec<_> = index.iter().zip(&self.batch).map(|(&at, &size)| at % size).collect();
        let turned = self.terms[number_of(&line, &self.batch)].iter().map(|(along, value)| {
            let axes = self.trial.axes.iter().zip(along).zip(&self.roots);
            axes.fold(*value, |value, ((&axis, n), roots)| {
                value * roots[n * index[axis] % roots.len()]
            })
        });
        let total = sum(turned);
        if self.trial.is_real(1) { total.re.into() } else { total }
    }
}
