//! Cumulative sums on the CPU, with the running totals of a reduction, which are wider than the
//! elements.

use bytemuck::{cast_slice, cast_slice_mut};
use core_graph::compute_dtype;
use core_types::internal::Bytes;
use core_types::{DType, Element, Result};

use crate::Tensor;
use crate::cpu::block::{Block, LINE_ELEMENTS, LineScratch, Strided};
use crate::cpu::{in_parallel, with_vectors};
use crate::ops::lines::Lines;
use crate::ops::reduce::{Fold, Sum};
use crate::walk::Axis;

/// With fewer elements than this in one direction, blocks go along the other, whatever the strides.
const MIN_BLOCK: usize = 16;

/// The tensors are trimmed and real.
pub(super) fn run(axis: usize, source: &Tensor, result: &Tensor) -> Result<()> {
    let (lines, dtypes) =
        (Lines::new(source.shape(), axis, [source, result]), [source.dtype(), result.dtype()]);
    let scan: unsafe fn(&Lines<2>, &[Bytes], [DType; 2]) = match compute_dtype(source.dtype()) {
        DType::I32 => scan::<Sum<i32>>,
        DType::I64 => scan::<Sum<i64>>,
        DType::F32 => scan::<Sum<f32>>,
        DType::F64 => scan::<Sum<f64>>,
        other => unreachable!("{other} is not the compute dtype of a real"),
    };
    let routine = move |bytes: &[Bytes]| {
        // SAFETY: the operands are leased, and the result overlaps neither the source nor itself.
        unsafe { scan(&lines, bytes, dtypes) };
        Ok(())
    };
    let operands = [(source.buffer(), false), (result.buffer(), true)];
    result.queue().run_routine("cumsum", &operands, routine).map(drop)
}

/// # Safety
/// Nothing writes the source or uses the result meanwhile, and the result does not overlap itself.
unsafe fn scan<F: Fold>(lines: &Lines<2>, bytes: &[Bytes], dtypes: [DType; 2]) {
    let source = Strided::new(bytes[0], dtypes[0], <F::Value as Element>::DTYPE);
    let result = Strided::new(bytes[1], dtypes[1], <F::Output as Element>::DTYPE);
    let (across, along) = (lines.starts.axes[0], lines.along);
    let goes_across = match across.size.min(along.size) {
        ..MIN_BLOCK => across.size > along.size,
        _ => lines.are_interleaved(),
    };
    // A task takes enough neighbouring lines to fill its blocks.
    let cost = if goes_across { along.size.min(LINE_ELEMENTS) } else { along.size };
    in_parallel(lines.starts.count(), cost, |numbers| {
        let (mut read, mut written) = (LineScratch::new(), LineScratch::new());
        // Sums a block, whose elements either have a total each or share one.
        let mut sum = |start: [isize; 2], axis: Axis<2>, len: usize, totals: &mut [F::Total]| {
            let [from, to] = [0, 1].map(|at| Block::line(start[at], axis.strides[at], len));
            let [scratch, spare] = read.halves();
            // SAFETY: the caller's promise, and each line of the result is in one task.
            unsafe {
                let values = cast_slice(source.read(from, scratch, spare));
                let fill = |sums: &mut [u8]| accumulate::<F>(values, totals, cast_slice_mut(sums));
                result.write(to, written.halves(), false, fill);
            }
        };
        let mut totals = [F::EMPTY; LINE_ELEMENTS];
        let width = if goes_across { LINE_ELEMENTS } else { 1 };
        for (start, count) in lines.starts.runs(numbers) {
            for line in (0..count).step_by(width) {
                let (start, totals) =
                    (across.advance(start, line), &mut totals[..width.min(count - line)]);
                totals.fill(F::EMPTY);
                for first in (0..along.size).step_by(LINE_ELEMENTS / width) {
                    let (axis, len) = match goes_across {
                        true => (across, totals.len()),
                        false => (along, LINE_ELEMENTS.min(along.size - first)),
                    };
                    sum(along.advance(start, first), axis, len, totals);
                }
            }
        }
    });
}

fn accumulate<F: Fold>(values: &[F::Value], totals: &mut [F::Total], sums: &mut [F::Output]) {
    let add = |total, value| F::join(total, F::of(value, value, 0));
    if let [shared] = totals {
        *shared = sums.iter_mut().zip(values).fold(*shared, |total, (sum, &value)| {
            let total = add(total, value);
            *sum = F::finish(total, 1.0);
            total
        });
        return;
    }
    with_vectors(
        #[inline(always)]
        move || {
            for ((sum, total), &value) in sums.iter_mut().zip(totals).zip(values) {
                *total = add(*total, value);
                *sum = F::finish(*total, 1.0);
            }
        },
    );
}
