//! Sorting on the CPU.
//!
//! Each value is packed with its index into one integer, so no two are equal, and an unstable sort
//! of those integers is a stable sort of the values.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use core_graph::{Argsort, compute_dtype};
use core_types::internal::{Bytes, for_each, with_scratch};
use core_types::{DType, Result, num_threads};

use crate::Tensor;
use crate::cpu::block::{Block, LINE_ELEMENTS, LineScratch, Strided};
use crate::cpu::cells::Cells;
use crate::cpu::{TASK_ELEMENTS, try_in_parallel};
use crate::ops::lines::Lines;
use crate::ops::reduce::Ordered;

/// Sorting an element costs about as much as copying this many.
const COST: usize = 8;

/// A key in the high half, and an index in the low half.
trait Entry: Pod + Ord + Send {
    /// Greater than any entry.
    const BEYOND: Self;
    const GREATEST_KEY: i64;

    fn new(key: i64, index: usize) -> Self;
    fn index(self) -> i64;
}

macro_rules! entries {
    ($($entry:ty: $key:ty, $index:ty;)*) => {$(
        impl Entry for $entry {
            const BEYOND: Self = Self::MAX;
            const GREATEST_KEY: i64 = <$key>::MAX as i64;

            #[inline(always)]
            fn new(key: i64, index: usize) -> Self {
                Self::from(key) << <$index>::BITS | index as Self
            }

            #[inline(always)]
            fn index(self) -> i64 {
                self as $index as i64
            }
        }
    )*};
}
entries! {
    i64: i32, u32;
    i128: i64, u64;
}

/// The tensors are trimmed.
pub(super) fn run(
    argsort: Argsort,
    lines: Lines<2>,
    source: &Tensor,
    result: &Tensor,
) -> Result<()> {
    let (dtype, is_short) = (source.dtype(), u32::try_from(lines.along.size).is_ok());
    let sort: unsafe fn(Argsort, &Lines<2>, Strided, Cells<i64>) -> Result<()> =
        match compute_dtype(dtype) {
            DType::I32 if is_short => sort::<i32, i64>,
            DType::F32 if is_short => sort::<f32, i64>,
            DType::I32 => sort::<i32, i128>,
            DType::F32 => sort::<f32, i128>,
            DType::I64 => sort::<i64, i128>,
            DType::F64 => sort::<f64, i128>,
            other => unreachable!("{other} is not the compute dtype of a real"),
        };
    let routine = move |bytes: &[Bytes]| {
        let source = Strided::new(bytes[0], dtype, compute_dtype(dtype));
        // SAFETY: the operands are leased, and the result overlaps neither the source nor itself.
        unsafe { sort(argsort, &lines, source, Cells::new(bytes[1])) }
    };
    let operands = [(source.buffer(), false), (result.buffer(), true)];
    result.queue().run_routine(argsort.name, &operands, routine).map(drop)
}

/// # Safety
/// Nothing writes the source or uses the result meanwhile, and the result does not overlap itself.
unsafe fn sort<Value: Ordered, E: Entry>(
    Argsort { is_descending, count, .. }: Argsort,
    Lines { starts, along }: &Lines<2>,
    source: Strided,
    result: Cells<i64>,
) -> Result<()> {
    let room = along.size.min(2 * count + LINE_ELEMENTS);
    let (threads_per_line, flip) = (num_threads() / starts.count(), -i64::from(is_descending));
    try_in_parallel(starts.count(), along.size.saturating_mul(COST), |numbers| {
        let mut scratch = LineScratch::new();
        with_scratch(room.saturating_mul(size_of::<E>()), |entries| {
            for start in numbers.map(|number| starts.position(number)) {
                let mut best =
                    Best { entries: cast_slice_mut(entries), len: 0, count, bar: E::BEYOND };
                for first in (0..along.size).step_by(LINE_ELEMENTS) {
                    let len = LINE_ELEMENTS.min(along.size - first);
                    let block = Block::line(along.advance(start, first)[0], along.strides[0], len);
                    let [scratch, spare] = scratch.halves();
                    // SAFETY: the caller's promise.
                    let values: &[Value] =
                        cast_slice(unsafe { source.read(block, scratch, spare) });
                    best.offer(values.iter().enumerate().map(|(at, value)| {
                        let key = if value.is_nan() { E::GREATEST_KEY } else { value.rank() };
                        E::new(key ^ flip, first + at)
                    }));
                }
                for (place, entry) in best.into_sorted(threads_per_line).iter().enumerate() {
                    // SAFETY: each line of the result is in one task.
                    *unsafe { result.one(along.advance(start, place)[1]) } = entry.index();
                }
            }
        })
    })
}

/// Finds the `count` least entries in linear time. Whenever its room is full, it keeps only those.
struct Best<'a, E> {
    entries: &'a mut [E],
    len: usize,
    count: usize,
    /// An entry that is not less than this cannot be among the least.
    bar: E,
}

impl<'a, E: Entry> Best<'a, E> {
    #[inline(always)]
    fn offer(&mut self, entries: impl ExactSizeIterator<Item = E>) {
        if self.len + entries.len() > self.entries.len() {
            self.prune();
        }
        let (bar, mut len) = (self.bar, self.len);
        for entry in entries.filter(|&entry| entry < bar) {
            self.entries[len] = entry;
            len += 1;
        }
        self.len = len;
    }

    fn prune(&mut self) {
        if self.len > self.count {
            self.bar = *self.entries[..self.len].select_nth_unstable(self.count - 1).1;
            self.len = self.count;
        }
    }

    fn into_sorted(mut self, threads: usize) -> &'a [E] {
        self.prune();
        let entries = &mut self.entries[..self.count];
        sort_on_threads(entries, threads);
        entries
    }
}

/// Splits the entries at their median until each thread has a part to sort.
fn sort_on_threads<E: Entry>(entries: &mut [E], threads: usize) {
    if threads < 2 || entries.len() < TASK_ELEMENTS {
        return entries.sort_unstable();
    }
    let (lower, _, upper) = entries.select_nth_unstable(entries.len() / 2);
    for_each([lower, upper], |part| sort_on_threads(part, threads / 2));
}
