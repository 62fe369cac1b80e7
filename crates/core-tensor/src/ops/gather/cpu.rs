//! Gathering on the CPU.

use bytemuck::{Pod, cast_slice};
use core_types::internal::Bytes;
use core_types::{DType, Result};

use super::Plan;
use crate::Tensor;
use crate::cpu::cells::Cells;
use crate::cpu::{try_in_parallel, with_word};

/// The tensors are trimmed.
pub(super) fn run(plan: Plan, [result, source, indices]: &[Tensor; 3]) -> Result<()> {
    let gather: unsafe fn(&Plan, &[Bytes]) -> Result<()> = with_word!(source.dtype().size(), Word =>
        if indices.dtype() == DType::I32 { gather::<Word, i32> } else { gather::<Word, i64> });
    let operands = [(result.buffer(), true), (source.buffer(), false), (indices.buffer(), false)];
    let operation = plan.bounds.operation;
    // SAFETY: the operands are leased, and the result overlaps neither an input nor itself.
    let routine = move |bytes: &[Bytes]| unsafe { gather(&plan, bytes) };
    result.queue().run_routine(operation, &operands, routine).map(drop)
}

/// # Safety
/// Nothing writes the inputs or uses the result meanwhile, and the result does not overlap itself.
unsafe fn gather<Word: Pod + Sync, Index: Pod + Sync + Into<i64>>(
    plan: &Plan,
    bytes: &[Bytes],
) -> Result<()> {
    // SAFETY: the caller's promise.
    let [source, indices] = [1, 2].map(|input| unsafe { bytes[input].0.as_ref() });
    let (source, indices): (&[Word], &[Index]) = (cast_slice(source), cast_slice(indices));
    let result = Cells::<Word>::new(bytes[0]);
    try_in_parallel(plan.walk.count(), 1, |numbers| {
        // Copies that no store could change stay in registers.
        let (row, step, bounds) = (plan.walk.axes[0], plan.step, plan.bounds);
        let (result, source, indices) = (result, source, indices);
        let locate = |[_, from, index]: [isize; 3]| {
            bounds.resolve(indices[index as usize]).map(|index| (from + index * step) as usize)
        };
        for (start, len) in plan.walk.runs(numbers) {
            if row.strides == [1, 1, 0] {
                // SAFETY: each element of the result has one number, and so is in one task.
                unsafe { result.run(start[0], len) }
                    .copy_from_slice(&source[locate(start)?..][..len]);
                continue;
            }
            for at in (0..len).map(|column| row.advance(start, column)) {
                // SAFETY: as above.
                *unsafe { result.one(at[0]) } = source[locate(at)?];
            }
        }
        Ok(())
    })
}
