//! Element-wise operations on the CPU, a small block at a time.
//!
//! Each operand's block is made dense and converted where it is not so already, and the function
//! runs on plain slices. So one loop for each function serves every layout.

use std::ptr::NonNull;

use core_types::internal::{Bytes, with_scratch};
use core_types::{DType, Result};
use smallvec::SmallVec;

use super::Input;
use super::functions::{computed_in, function};
use super::op::Op;
use crate::Tensor;
use crate::cpu::block::{Block, Strided, blocks};
use crate::cpu::streaming::CACHE_LINE;
use crate::cpu::try_in_parallel;
use crate::number::held;
use crate::walk::{Axis, Walk};

/// The width of a block across an operand that is transposed. Its other side is then a cache line.
const TRANSPOSED_COLUMNS: usize = 64;
const TRANSPOSED_ELEMENTS: usize = 1024;
const BLOCK_BYTES: usize = 32 << 10;
/// About how much is read of an operand that repeats within a block. More of it would be pushed
/// out of the first cache by the others.
const PERIOD: usize = 512;
/// Keeps the blocks of scratch out of each other's sets in the cache.
const STAGGER_BYTES: usize = 5 * CACHE_LINE;

pub(super) fn run(
    op: Op,
    dtype: DType,
    walk: Walk<4>,
    inputs: &[Input; 3],
    result: &Tensor,
) -> Result<()> {
    let (function, stored) = (function(op, dtype), op.input_dtypes(dtype));
    let constants = inputs.each_ref().map(|input| match input {
        Input::Constant(constant) => Some(*constant),
        Input::Tensor(_) => None,
    });
    let tensors = inputs.iter().filter_map(Input::tensor);
    let is_in_place = tensors.clone().any(|tensor| tensor.buffer().overlaps(result.buffer()));
    let operands: SmallVec<[_; 4]> = [(result.buffer(), true)]
        .into_iter()
        .chain(tensors.map(|tensor| (tensor.buffer(), false)))
        .collect();
    let (blocks, result_dtype) = (Blocks::new(walk, held(dtype).size()), result.dtype());

    let routine = move |bytes: &[Bytes]| {
        let mut leased = bytes[1..].iter().copied();
        let sources = [0, 1, 2].map(|at| {
            let own = constants[at].as_ref().map(|constant| Bytes(NonNull::from(constant.bytes())));
            let bytes = own.or_else(|| leased.next()).expect("each tensor is leased");
            let stored = constants[at].map_or(stored[at], |constant| constant.dtype);
            Strided::new(bytes, stored, computed_in(op, stored))
        });
        // Comparisons give their bytes directly.
        let gives = if op.gives_bool() { DType::Bool } else { computed_in(op, result_dtype) };
        let destination = Strided::new(bytes[0], result_dtype, gives);
        // SAFETY: the operands are leased, and the result overlaps them only element for element.
        unsafe { blocks.map(function, &sources[..op.inputs()], &destination, is_in_place) }
    };
    result.queue().run_routine(op.name(), &operands, routine).map(drop)
}

/// A walk that is cut into blocks along its first two axes. Side 0 is the destination.
pub(crate) struct Blocks<const SIDES: usize> {
    axes: [Axis<SIDES>; 2],
    size: [usize; 2],
    corners: Walk<SIDES>,
    scratch_bytes: usize,
}

impl<const SIDES: usize> Blocks<SIDES> {
    /// No element, as it is stored or computed, has more than `element_bytes`.
    pub(crate) fn new(mut walk: Walk<SIDES>, element_bytes: usize) -> Self {
        let transposed = (1..SIDES).find_map(|side| walk.denser_axis(side));
        walk.axes.resize(walk.axes.len().max(2), Axis::SINGLE);
        walk.axes.swap(1, transposed.unwrap_or(1));
        let most =
            if transposed.is_some() { TRANSPOSED_ELEMENTS } else { BLOCK_BYTES / element_bytes };
        let widest = if transposed.is_some() { TRANSPOSED_COLUMNS } else { most };
        let columns = walk.axes[0].size.min(widest);
        // An operand that is constant along a long row is then read as one short piece.
        let has_constant_rows = columns >= 2 * PERIOD
            && (1..SIDES)
                .any(|side| walk.axes[0].strides[side] == 0 && walk.axes[1].strides[side] != 0);
        let size = [columns, if has_constant_rows { 1 } else { most / columns }];
        Self {
            axes: [walk.axes[0], walk.axes[1]],
            size,
            corners: walk.in_tiles(&size),
            scratch_bytes: most * element_bytes + STAGGER_BYTES,
        }
    }

    /// The blocks of each side, at the corner of this number.
    #[inline]
    fn at(&self, number: usize) -> impl Fn(usize) -> Block {
        let (start, counts) =
            (self.corners.position(number), [0, 1].map(|axis| self.corners.axes[axis].size));
        let place = [number % counts[0], number / counts[0] % counts[1]];
        let size = [0, 1]
            .map(|axis| self.size[axis].min(self.axes[axis].size - place[axis] * self.size[axis]));
        move |side| Block {
            start: start[side],
            strides: self.axes.map(|axis| axis.strides[side]),
            size,
        }
    }

    /// An input that `function` is given may be one period of an operand that repeats.
    ///
    /// # Safety
    /// The sources are readable and the destination writable, and nothing else uses them. The
    /// destination does not overlap itself, nor a source, unless `is_in_place` and it is that source.
    pub(crate) unsafe fn map(
        &self,
        function: impl Fn([&[u8]; 3], &mut [u8]) + Sync,
        sources: &[Strided],
        destination: &Strided,
        is_in_place: bool,
    ) -> Result<()> {
        let cost = self.size[0] * self.size[1].min(self.axes[1].size);
        try_in_parallel(self.corners.count(), cost, |numbers| {
            with_scratch(5 * self.scratch_bytes, |scratch| {
                let [first, second, third, result, spare] = blocks(scratch);
                // What each scratch holds: an operand that repeats is gathered once.
                let mut kept =
                    [first, second, third].map(|scratch| (scratch, None::<(Block, usize)>));
                for number in numbers {
                    let (block_of, mut inputs) = (self.at(number), [&[][..]; 3]);
                    for (at, (source, (scratch, holds))) in
                        sources.iter().zip(&mut kept).enumerate()
                    {
                        let block = one_period(block_of(at + 1));
                        // SAFETY: only this thread writes the block, and not before `function` is done.
                        inputs[at] = match (unsafe { source.in_place(block) }, *holds) {
                            (Some(elements), _) => elements,
                            (None, Some((held, len))) if held == block => &scratch[..len],
                            (None, _) => {
                                // SAFETY: as above.
                                let elements = unsafe { source.read(block, scratch, spare) };
                                *holds = Some((block, elements.len()));
                                elements
                            }
                        };
                    }
                    // SAFETY: each block of the destination is one thread's.
                    unsafe {
                        destination.write(block_of(0), [result, spare], is_in_place, |to| {
                            function(inputs, to)
                        })
                    }
                }
            })
        })
    }
}

/// The block's start, if the rest repeats that. Its length depends on the block's size alone.
#[inline]
fn one_period(block: Block) -> Block {
    let size = match (block.size, block.strides) {
        ([columns, 1], [0, _]) => [columns.min(PERIOD), 1],
        // A short row is taken a power of two times, so that the period is whole vectors.
        ([columns, rows], [_, 0]) => {
            [columns, PERIOD.div_ceil(columns).next_power_of_two().min(rows)]
        }
        (size, _) => size,
    };
    Block { size, ..block }
}
