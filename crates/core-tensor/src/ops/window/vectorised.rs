//! Pooling and depthwise convolution in `f32` on the CPU, with vectors along the channels or the rows.

use core_graph::{PoolKind, compute_dtype};
use core_types::internal::Bytes;
use core_types::{DType, Result};
use cpu_kernels::{Planar, PlanarFold, Sweep, Vectors};
use smallvec::SmallVec;

use super::{Kind, Plan, Windows};
use crate::Tensor;
use crate::ops::layer::{Pixels, as_f32};

/// Each tap takes an entry in a table, and sums are not taken in blocks.
const MAX_TAPS: usize = 1024;

/// Returns whether it ran.
pub(super) fn run_if_suited(windows: &Windows) -> Result<bool> {
    let Windows { result, source, plan, .. } = windows;
    if compute_dtype(result.dtype()) != DType::F32
        || plan.taps[0].size > 1
        || plan.terms() > MAX_TAPS
    {
        return Ok(false);
    }
    let pool = match plan.kind {
        Kind::Maximum => Some(PoolKind::Max),
        Kind::Average => Some(PoolKind::Average),
        Kind::Convolution => None,
    };
    let viewed = |order: [isize; 4]| -> Result<Option<[Pixels; 2]>> {
        let [to, from] = [result, source].map(|tensor| Pixels::view(&tensor.permute(&order)?));
        Ok(to?.zip(from?).map(Into::into))
    };
    if let Some(kind) = pool.filter(|_| plan.groups.size > 1)
        && let Some(operands) = viewed([0, 2, 3, 1])?
    {
        pool_channels_last(plan, kind, &operands, result)?;
    } else if !Planar::suits(&plan.geometry) {
        return Ok(false);
    } else if let Some([to, from]) = viewed([0, 1, 2, 3])? {
        run_planar(windows, pool, [&to, &from])?;
    } else if pool.is_none() && !source.layout().may_overlap_itself() {
        // A convolution has enough work for each pixel to repay contiguous copies.
        let from = Pixels::read(source)?;
        Pixels::write(result, |to| run_planar(windows, pool, [to, &from]))?;
    } else {
        return Ok(false);
    }
    Ok(true)
}

fn pool_channels_last(
    plan: &Plan,
    kind: PoolKind,
    [to, from]: &[Pixels; 2],
    result: &Tensor,
) -> Result<()> {
    let (vectors, operands) = (Vectors::chosen()?, [(to.buffer(), true), (from.buffer(), false)]);
    let (Plan { geometry, batch, groups, .. }, to, from) = (plan.clone(), to.place, from.place);
    let routine = move |bytes: &[Bytes]| {
        let (result, input) = (to.images(bytes[0]), from.images(bytes[1]));
        let sweep = Sweep { batch: batch.size, geometry, input, result };
        // SAFETY: the operands are leased and have the plan's shapes, and they do not overlap.
        unsafe { cpu_kernels::pool(vectors, &sweep, groups.size, kind) }
    };
    result.queue().run_routine(kind.name(), &operands, routine).map(drop)
}

fn run_planar(windows: &Windows, pool: Option<PoolKind>, [to, from]: [&Pixels; 2]) -> Result<()> {
    let Windows { result, source, weights, bias, plan } = windows;
    let factors = weights.iter().chain(bias).map(|tensor| as_f32(tensor)?.contiguous()?.trimmed());
    let factors = factors.collect::<Result<SmallVec<[_; 2]>>>()?;
    let inputs = [from.buffer()].into_iter().chain(factors.iter().map(Tensor::buffer));
    let operands: SmallVec<[_; 4]> =
        [(to.buffer(), true)].into_iter().chain(inputs.map(|input| (input, false))).collect();
    let (vectors, channels) = (Vectors::chosen()?, [source, result].map(|it| it.shape()[1]));
    let (geometry, batch, to, from) = (plan.geometry, plan.batch.size, to.place, from.place);
    let routine = move |bytes: &[Bytes]| {
        let (result, input) = (to.images(bytes[0]), from.images(bytes[1]));
        // SAFETY: the operands are leased and have the plan's shapes, and the result overlaps no input.
        unsafe {
            let floats = |bytes: &Bytes| bytemuck::cast_slice(bytes.0.as_ref());
            let fold = pool.map(PlanarFold::Pool).unwrap_or_else(|| PlanarFold::Convolution {
                weights: floats(&bytes[2]),
                bias: bytes.get(3).map(floats),
            });
            Planar { batch, channels, geometry, input, result }.run(vectors, fold)
        }
    };
    result.queue().run_routine(plan.kind.operation(), &operands, routine).map(drop)
}
