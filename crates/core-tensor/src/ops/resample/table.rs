//! The taps of each output along one axis, on the host.

use core_graph::{Resample, ResampleKind};
use core_types::{DType, Error, Limit, Queue, Result, Scalar};

use crate::Tensor;

pub(crate) struct Table {
    /// Its dtype is set when it is applied.
    pub(super) op: Resample,
    /// The size of the source along the axis.
    input: usize,
    /// The first tap of each output, and its number of taps.
    spans: Vec<[i64; 2]>,
    /// For each output, a row of `op.taps` weights, or one divisor, or nothing.
    factors: Vec<f64>,
}

impl Table {
    /// An empty table for `axis` of `source`, with room for `outputs` of up to `taps` adjacent taps.
    pub(crate) fn new(
        (name, kind): (&'static str, ResampleKind),
        (source, axis): (&Tensor, usize),
        outputs: usize,
        taps: usize,
    ) -> Result<Self> {
        let input = source.shape()[axis];
        let taps = taps.min(input);
        let op =
            Resample { name, kind, axis, taps, step: 1, index_scale: 0, dtype: source.dtype() };
        let factors = match kind {
            ResampleKind::Weighted => outputs.saturating_mul(taps),
            ResampleKind::Mean => outputs,
            ResampleKind::Maximum | ResampleKind::ArgMax => 0,
        };
        Ok(Self { op, input, spans: with_capacity(outputs)?, factors: with_capacity(factors)? })
    }

    /// Sets the distance between taps.
    pub(crate) fn dilated(mut self, step: usize) -> Self {
        self.op.step = step.min(self.input);
        self
    }

    /// Adds an output with its first tap and its number of taps. A maximum needs no more.
    pub(crate) fn push(&mut self, first: usize, taps: usize) {
        // A GPU's kernel relies on this.
        assert!(
            (1..=self.op.taps).contains(&taps) && first + (taps - 1) * self.op.step < self.input
        );
        self.spans.push([first as i64, taps as i64]);
    }

    /// Adds an output of pooling. Only a mean has a use for the divisor.
    pub(crate) fn push_window(&mut self, first: usize, taps: usize, divisor: f64) {
        self.push(first, taps);
        if self.op.kind == ResampleKind::Mean {
            self.factors.push(divisor);
        }
    }

    /// Adds the output of a weighted sum, with a weight for each tap from `first` on. Zeros at either
    /// end are left out, so that an infinity there does not make the output NaN.
    pub(crate) fn push_weighted(
        &mut self,
        first: usize,
        weights: impl Iterator<Item = f64> + Clone,
    ) {
        let row = self.factors.len();
        let skipped = weights.clone().position(|weight| weight != 0.0).unwrap_or(0);
        self.factors.extend(weights.skip(skipped));
        let last = self.factors[row..].iter().rposition(|&weight| weight != 0.0);
        self.push(first + skipped, last.unwrap_or(0) + 1);
        self.factors.resize(row + self.op.taps, 0.0);
    }

    /// Rounds the weights as PyTorch does for `u8`: to the most bits at which the greatest of them
    /// fits an `i16`.
    pub(crate) fn round_weights(&mut self) {
        let greatest = self.factors.iter().copied().fold(0.0, f64::max);
        let overflows =
            |bits: &u32| (greatest * f64::from(2_u32 << bits)).round() > i16::MAX.into();
        let bits = (0..Resample::FRACTION_BITS).find(overflows).unwrap_or(Resample::FRACTION_BITS);
        let one = f64::from(1_u32 << bits);
        self.factors.iter_mut().for_each(|weight| *weight = (*weight * one).round() / one);
    }

    pub(super) fn outputs(&self) -> usize {
        self.spans.len()
    }

    pub(super) fn shrinks(&self) -> bool {
        self.outputs() < self.input
    }

    pub(super) fn is_identity(&self) -> bool {
        let mut rows = self.factors.chunks((self.factors.len() / self.outputs()).max(1));
        self.outputs() == self.input
            && self.spans.iter().zip(0..).all(|(&span, output)| span == [output, 1])
            && rows.all(|row| row[0] == 1.0)
    }

    pub(super) fn spans(&self, queue: &Queue) -> Result<Tensor> {
        Tensor::from_slice(self.spans.as_flattened(), &[self.outputs(), 2], queue)
    }

    /// The weights or the divisors, in a compute dtype.
    pub(super) fn factors(&self, dtype: DType, queue: &Queue) -> Result<Option<Tensor>> {
        let shape: &[usize] = match self.op.kind {
            ResampleKind::Weighted => &[self.outputs(), self.op.taps],
            ResampleKind::Mean => &[self.outputs()],
            ResampleKind::Maximum | ResampleKind::ArgMax => return Ok(None),
        };
        let one = f64::from(1_u32 << Resample::FRACTION_BITS);
        match dtype {
            DType::F64 => Tensor::from_slice(&self.factors, shape, queue),
            DType::F32 => self.upload(|factor| factor as f32, shape, queue),
            _ => self.upload(|factor| (factor * one) as i32, shape, queue),
        }
        .map(Some)
    }

    fn upload<T: Scalar>(
        &self,
        convert: impl Fn(f64) -> T,
        shape: &[usize],
        queue: &Queue,
    ) -> Result<Tensor> {
        let mut values = with_capacity(self.factors.len())?;
        values.extend(self.factors.iter().copied().map(convert));
        Tensor::from_slice(&values, shape, queue)
    }
}

/// A table may be larger than the result, whose allocation therefore does not vouch for it.
fn with_capacity<T>(count: usize) -> Result<Vec<T>> {
    let (mut values, bytes) = (Vec::new(), count.saturating_mul(size_of::<T>()));
    Limit::TensorBytes.check(bytes, || format!("a table for resampling, with {bytes} bytes,"))?;
    values
        .try_reserve_exact(count)
        .map_err(|_| Error::OutOfMemory { device: "cpu".into(), bytes })?;
    Ok(values)
}
