//! Scattering on the CPU. Each line belongs to one thread, which takes its elements in order.

use bytemuck::{Pod, cast_slice};
use core_types::internal::Bytes;
use core_types::{DType, Result};

use crate::Tensor;
use crate::cpu::cells::Cells;
use crate::cpu::{TASK_ELEMENTS, try_in_parallel, with_word};
use crate::ops::indices::Bounds;
use crate::ops::lines::Lines;

/// A task takes at least this many interleaved lines, so that threads seldom share a cache line.
const MIN_INTERLEAVED: usize = 256;

type Routine = unsafe fn(&Lines<3>, Bounds, &[Bytes]) -> Result<()>;

/// The tensors are trimmed and real.
pub(super) fn run(bounds: Bounds, adds: bool, operands: [&Tensor; 3]) -> Result<()> {
    let [result, source, indices] = operands;
    macro_rules! routine {
        ($value:ty, $combine:expr) => {{
            let [for_i32, for_i64]: [Routine; 2] = [
                // SAFETY: the caller of a `Routine` makes the promise of `scatter`.
                |lines, bounds, bytes| unsafe {
                    scatter::<$value, i32>(lines, bounds, bytes, $combine)
                },
                // SAFETY: as above.
                |lines, bounds, bytes| unsafe {
                    scatter::<$value, i64>(lines, bounds, bytes, $combine)
                },
            ];
            if indices.dtype() == DType::I32 { for_i32 } else { for_i64 }
        }};
    }
    let scatter = match result.dtype() {
        dtype if !adds => with_word!(dtype.size(), Word => routine!(Word, |_, new| new);
            1 u8, 2 u16, 4 u32, 8 u64),
        DType::I32 => routine!(i32, i32::wrapping_add),
        DType::I64 => routine!(i64, i64::wrapping_add),
        DType::F32 => routine!(f32, |old, new| old + new),
        DType::F64 => routine!(f64, |old, new| old + new),
        other => unreachable!("{other} is not the compute dtype of a real"),
    };
    let lines = Lines::new(indices.shape(), bounds.axis, operands);
    let operands = [(result.buffer(), true), (source.buffer(), false), (indices.buffer(), false)];
    // SAFETY: the operands are leased, and the result overlaps neither an input nor itself.
    let routine = move |bytes: &[Bytes]| unsafe { scatter(&lines, bounds, bytes) };
    result.queue().run_routine(bounds.operation, &operands, routine).map(drop)
}

/// # Safety
/// Nothing writes the inputs or uses the result meanwhile, and the result does not overlap itself.
unsafe fn scatter<Value: Pod + Sync, Index: Pod + Sync + Into<i64>>(
    lines: &Lines<3>,
    bounds: Bounds,
    bytes: &[Bytes],
    combine: impl Fn(Value, Value) -> Value + Sync,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let [source, indices] = [1, 2].map(|input| unsafe { bytes[input].0.as_ref() });
    let (source, indices): (&[Value], &[Index]) = (cast_slice(source), cast_slice(indices));
    let (result, are_interleaved) = (Cells::<Value>::new(bytes[0]), lines.are_interleaved());
    let max_cost = if are_interleaved { TASK_ELEMENTS / MIN_INTERLEAVED } else { usize::MAX };
    try_in_parallel(lines.starts.count(), lines.along.size.min(max_cost), |numbers| {
        let (across, mut along) = (lines.starts.axes[0], lines.along);
        // Along a line, only the index moves the position in the result.
        let step = std::mem::take(&mut along.strides[0]);
        let locate = move |[to, _, index]: [isize; 3]| {
            bounds.resolve(indices[index as usize]).map(|index| to + index * step)
        };
        for (start, len) in lines.starts.runs(numbers) {
            let ([outer, inner], [outer_len, inner_len]) = match are_interleaved {
                true => ([along, across], [along.size, len]),
                false => ([across, along], [len, along.size]),
            };
            for first in (0..outer_len).map(|steps| outer.advance(start, steps)) {
                if inner.strides == [1, 1, 0] {
                    // SAFETY: an index that is in bounds stays in its line, which is this task's.
                    let row = unsafe { result.run(locate(first)?, inner_len) };
                    for (old, &new) in row.iter_mut().zip(&source[first[1] as usize..]) {
                        *old = combine(*old, new);
                    }
                    continue;
                }
                for at in (0..inner_len).map(|steps| inner.advance(first, steps)) {
                    // SAFETY: as above.
                    let old = unsafe { result.one(locate(at)?) };
                    *old = combine(*old, source[at[1] as usize]);
                }
            }
        }
        Ok(())
    })
}
