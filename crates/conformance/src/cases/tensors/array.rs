//! Reference arrays on the host. They are uploaded and downloaded as raw bytes, so no operation
//! under test is involved.

use anyhow::{Result, bail, ensure};
use core_tensor::{DType, Device, DimOrder, Layout, Queue, Tensor};
use fastrand::Rng;

use super::value::Value;

pub(super) const FLOATS: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];

/// Values in row-major order.
#[derive(Clone, Debug)]
pub(super) struct Array {
    pub(super) shape: Vec<usize>,
    pub(super) dtype: DType,
    pub(super) values: Vec<Value>,
}

/// How far a result may be from the exact one, in epsilons of the dtype that it is computed in.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tolerance {
    pub(super) relative: f64,
    pub(super) absolute: f64,
}

impl Tolerance {
    pub(super) const EXACT: Self = Self::relative(0.0);

    pub(super) const fn relative(relative: f64) -> Self {
        Self { relative, absolute: 0.0 }
    }

    fn slack(self, dtype: DType, magnitude: f64) -> f64 {
        if self.relative == 0.0 {
            return 0.0;
        }
        // A GPU may flush subnormal numbers to zero.
        let single = (f32::EPSILON.into(), f32::MIN_POSITIVE.into());
        let ((epsilon, least), rounding) = match dtype.real() {
            DType::F64 => ((f64::EPSILON, f64::MIN_POSITIVE), 0.0),
            DType::F16 => ((single.0, 2_f64.powi(-24)), 2_f64.powi(-10)),
            DType::BF16 => (single, 2_f64.powi(-7)),
            _ => (single, 0.0),
        };
        (self.relative * magnitude + self.absolute) * epsilon + rounding * magnitude + least
    }
}

impl Array {
    /// Each value is rounded to the dtype.
    pub(super) fn from_fn(
        shape: &[usize],
        dtype: DType,
        mut value: impl FnMut(&[usize]) -> Value,
    ) -> Self {
        let values = indices(shape).map(|index| value(&index).cast(dtype)).collect();
        Self { shape: shape.into(), dtype, values }
    }

    pub(super) fn small(random: &mut Rng, shape: &[usize], dtype: DType) -> Self {
        Self::from_fn(shape, dtype, |_| Value::small(random, dtype))
    }

    /// Floats from -2 to 2 that use all their bits, so that sums of them are not exact.
    pub(super) fn noise(random: &mut Rng, shape: &[usize], dtype: DType) -> Self {
        Self::from_fn(shape, dtype, |_| Value::Float(4.0 * random.f64() - 2.0))
    }

    pub(super) fn any(random: &mut Rng, shape: &[usize], dtype: DType) -> Self {
        Self::from_fn(shape, dtype, |_| Value::any(random, dtype))
    }

    /// The element at `index` of any shape that this array broadcasts to.
    pub(super) fn at(&self, index: &[usize]) -> Value {
        let axes = self.shape.iter().zip(&index[index.len() - self.shape.len()..]);
        self.values[axes.fold(0, |flat, (&size, &at)| flat * size + at % size)]
    }

    /// A tensor of these values, in a random view.
    pub(super) fn scatter(&self, random: &mut Rng, queue: &Queue) -> Result<Tensor> {
        self.store(random_view(random, &self.shape, self.dtype, queue)?)
    }

    pub(super) fn upload(&self, queue: &Queue) -> Result<Tensor> {
        self.store(Tensor::empty(&self.shape, self.dtype, queue)?)
    }

    fn store(&self, view: Tensor) -> Result<Tensor> {
        // The gaps are NaN as floats, which would show in any result that read them.
        let (mut bytes, size) = (vec![0xff; view.buffer().len()], self.dtype.size());
        for (position, value) in positions(view.layout()).into_iter().zip(&self.values) {
            bytes[position * size..][..size].copy_from_slice(&value.encode(self.dtype));
        }
        view.queue().upload(&bytes, view.buffer())?;
        Ok(view)
    }

    pub(super) fn expect(&self, tensor: &Tensor, tolerance: Tolerance) -> Result<()> {
        let Self { shape, dtype, values } = self;
        let is_alike = (tensor.shape(), tensor.dtype()) == (shape, *dtype);
        ensure!(is_alike, "got {tensor:?}, expected {dtype} {shape:?}");
        let (mut bytes, size) = (vec![0; tensor.buffer().len()], dtype.size());
        tensor.queue().download(tensor.buffer(), &mut bytes)?;
        for (at, (position, expected)) in positions(tensor.layout()).iter().zip(values).enumerate()
        {
            let actual = Value::decode(*dtype, &bytes[position * size..][..size]);
            if !expected.is_near(actual, tolerance.slack(*dtype, expected.complex().norm())) {
                bail!("element {at} of {tensor:?} is {actual:?}, expected {expected:?}");
            }
        }
        Ok(())
    }

    /// Checks an operation's allocating form, or its `_into` form on a random view.
    pub(super) fn expect_of(
        &self,
        (random, queue): (&mut Rng, &Queue),
        tolerance: Tolerance,
        allocating: impl FnOnce() -> core_tensor::Result<Tensor>,
        into: impl FnOnce(&Tensor) -> core_tensor::Result<()>,
    ) -> Result<()> {
        if random.bool() {
            return self.expect(&allocating()?, tolerance);
        }
        let destination = random_view(random, &self.shape, self.dtype, queue)?;
        into(&destination)?;
        self.expect(&destination, tolerance)
    }
}

/// Those of `dtypes` that the device computes with.
pub(super) fn computable(device: &Device, dtypes: &[DType]) -> Vec<DType> {
    let has_f64 = device.limits().computes_f64;
    dtypes.iter().copied().filter(|dtype| has_f64 || dtype.real() != DType::F64).collect()
}

/// Every index of `shape`, in row-major order.
pub(super) fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(|mut rest: usize| {
        let mut index = shape.to_vec();
        for at in index.iter_mut().rev() {
            (*at, rest) = (rest % *at, rest / *at);
        }
        index
    })
}

/// The position of each element in row-major order, by the definition of a layout.
pub(super) fn positions(layout: &Layout) -> Vec<usize> {
    let position = |mut rest: usize| {
        let mut position = layout.offset() as isize;
        for (&size, &stride) in layout.shape().iter().zip(layout.strides()).rev() {
            position += (rest % size) as isize * stride;
            rest /= size;
        }
        position as usize
    };
    (0..layout.element_count()).map(position).collect()
}

/// Up to four axes, of which one is often longer than a tile of the CPU's routines, or a work group.
pub(super) fn random_shape(random: &mut Rng) -> Vec<usize> {
    let mut shape: Vec<usize> = (0..random.usize(..4)).map(|_| random.usize(1..5)).collect();
    let long = [1, 40, 700][random.usize(..3)];
    shape.insert(random.usize(..=shape.len()), random.usize(long..2 * long));
    shape
}

/// A shape that broadcasts to `shape`.
pub(super) fn thinned(random: &mut Rng, shape: &[usize]) -> Vec<usize> {
    let missing = if random.u8(..3) == 0 { random.usize(..=shape.len()) } else { 0 };
    shape[missing..].iter().map(|&size| if random.u8(..4) == 0 { 1 } else { size }).collect()
}

/// A new tensor of `shape`. It is dense, or permuted, stepped and reversed within a larger one.
pub(super) fn random_view(
    random: &mut Rng,
    shape: &[usize],
    dtype: DType,
    queue: &Queue,
) -> Result<Tensor> {
    let mut order: Vec<usize> = (0..shape.len()).collect();
    if random.u8(..4) > 0 {
        random.shuffle(&mut order);
    }
    let has_gaps = random.u8(..3) > 0;
    let mut cut = || (random.usize(..4) / 3, [1, 1, 1, -1, 2, -3][random.usize(..6)]);
    let cuts: Vec<(usize, isize)> =
        shape.iter().map(|_| if has_gaps { cut() } else { (0, 1) }).collect();
    let larger: Vec<usize> = shape
        .iter()
        .zip(&cuts)
        .map(|(size, (start, step))| start + size * step.unsigned_abs())
        .collect();
    let layout = Layout::with_dim_order(&larger, &DimOrder::new(&order)?)?;
    let mut view =
        Tensor::from_buffer(queue.allocate(layout.element_count() * dtype.size())?, dtype, layout)?;
    for (axis, (start, step)) in (0..).zip(cuts) {
        view = view.slice(axis, start.., step)?;
    }
    Ok(view)
}
