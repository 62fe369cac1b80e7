//! Operands in any layout and storage, with values of `f64` on the host's side.

use anyhow::{Result, ensure};
use core_fft::Operand;
use core_tensor::{DType, Layout, Queue, Tensor};

use super::reference::{Point, index_of};
use crate::guarded::{Fixture, POISON};

/// Values that `f16` holds exactly, so that every dtype starts from the same ones.
pub(super) fn random_points(random: &mut fastrand::Rng, count: usize, is_real: bool) -> Vec<Point> {
    let mut part = || f64::from(random.i32(-1024..=1024)) / 1024.0;
    (0..count).map(|_| Point::new(part(), if is_real { 0.0 } else { part() })).collect()
}

/// A contiguous tensor. A real dtype takes the real parts.
pub(super) fn upload(
    values: &[Point],
    shape: &[usize],
    dtype: DType,
    queue: &Queue,
) -> Result<Tensor> {
    let wide = Tensor::from_slice(values, shape, &Queue::cpu())?;
    Ok(if dtype.is_complex() { wide } else { wide.real()? }.cast(dtype)?.contiguous()?.to(queue)?)
}

pub(super) fn download(tensor: &Tensor) -> Result<Vec<Point>> {
    Ok(tensor.to(&Queue::cpu())?.cast(DType::ComplexF64)?.to_vec()?)
}

/// Axes in any order, with gaps, and some reversed.
pub(super) fn random_layout(random: &mut fastrand::Rng, shape: &[usize]) -> Result<Layout> {
    let mut order: Vec<_> = (0..shape.len()).collect();
    random.shuffle(&mut order);
    let (mut strides, mut offset, mut extent) = (vec![0; shape.len()], random.usize(..3), 1);
    for axis in order {
        let (stride, is_reversed) =
            (extent + usize::from(random.u8(..3) == 0), random.u8(..4) == 0);
        strides[axis] = if is_reversed { -(stride as isize) } else { stride as isize };
        offset += usize::from(is_reversed) * stride * (shape[axis] - 1);
        extent = stride * shape[axis];
    }
    Ok(Layout::new(shape, &strides, offset)?)
}

/// One tensor, or two for planar data, each in a buffer of its own.
#[derive(Clone)]
pub(super) struct Parts(pub(super) Vec<Tensor>);

impl Parts {
    pub(super) fn new(
        fixture: &Fixture,
        layout: &Layout,
        dtype: DType,
        is_planar: bool,
    ) -> Result<Self> {
        let (dtype, count) = if is_planar { (dtype.real(), 2) } else { (dtype, 1) };
        let part = |_| {
            Tensor::from_buffer(
                fixture.queue.allocate(layout.span().end * dtype.size())?,
                dtype,
                layout.clone(),
            )
        };
        Ok(Self((0..count).map(part).collect::<Result<_, _>>()?))
    }

    pub(super) fn operand(&self) -> Operand<'_> {
        match &self.0[..] {
            [real, imaginary] => (real, imaginary).into(),
            parts => (&parts[0]).into(),
        }
    }

    pub(super) fn set(&self, values: &[Point]) -> Result<()> {
        for (part, turn) in self.0.iter().zip([Point::ONE, -Point::I]) {
            let turned: Vec<_> = values.iter().map(|value| value * turn).collect();
            upload(&turned, part.shape(), part.dtype(), &Queue::cpu())?.transfer_into(part)?;
        }
        Ok(())
    }

    pub(super) fn get(&self) -> Result<Vec<Point>> {
        let mut values = download(&self.0[0])?;
        if let Some(imaginary) = self.0.get(1) {
            values
                .iter_mut()
                .zip(download(imaginary)?)
                .for_each(|(value, part)| value.im = part.re);
        }
        Ok(values)
    }

    pub(super) fn expect_gaps_untouched(&self, fixture: &Fixture) -> Result<()> {
        for part in self.0.iter().filter(|part| {
            part.layout().element_count() * part.dtype().size() < part.buffer().len()
        }) {
            let (mut bytes, size) = (fixture.download(part.buffer())?, part.dtype().size());
            for number in 0..part.layout().element_count() {
                let steps = index_of(number, part.shape()).into_iter().zip(part.strides());
                let at = part.layout().offset() as isize
                    + steps.map(|(at, stride)| at as isize * stride).sum::<isize>();
                bytes[at as usize * size..][..size].fill(POISON);
            }
            ensure!(bytes.iter().all(|&byte| byte == POISON), "a gap between elements was written");
        }
        Ok(())
    }
}
