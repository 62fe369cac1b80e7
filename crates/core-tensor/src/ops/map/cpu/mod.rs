//! Maps on the CPU, one small block at a time.
//!
//! Each input's block is gathered into dense scratch unless it is dense already, and each step of
//! the expression is then one vectorised loop over plain slices. So a function needs only one loop
//! for all layouts, and the intermediates of a fused expression never leave the cache.

mod blocks;
mod bytecode;
mod loops;
mod prefetch;
mod scalars;

use std::ops::Range;
use std::ptr::NonNull;

use core_graph::Map;
use core_types::Result;
use core_types::internal::{Bytes, with_scratch};
use smallvec::SmallVec;

use self::blocks::{
    Blocks, PERIOD, first_column, is_constant_in_rows, is_sequential, one_period, repeats_one_row,
};
use self::bytecode::{Bytecode, Instruction, Kernel, Slot};
use self::prefetch::Prefetcher;
use crate::Tensor;
use crate::cpu::block::{Block, Strided};
use crate::cpu::streaming::{CACHE_LINE, fence, stream};
use crate::cpu::{try_in_parallel, with_vectors, with_word};
use crate::walk::Walk;

/// The size of a block when one loop runs straight from the inputs to the result. Setting up a block
/// stalls the stream of stores, so fewer are faster.
const DIRECT_BYTES: usize = 256 << 10;
/// The size of a block when one loop needs an operand in scratch.
const BLOCK_BYTES: usize = 32 << 10;
/// The size of a block that is passed from loop to loop, and so must stay in the first cache.
const REGISTER_BYTES: usize = 8 << 10;
/// Operands of more than this in all gain little from a usual last-level cache. With half of it,
/// enough of them stays there that streaming loses as often as it wins.
const CACHE_BYTES: usize = 64 << 20;
/// Padding that keeps the blocks of scratch from competing for the same sets of the cache.
const STAGGER_BYTES: usize = 5 * CACHE_LINE;

/// The tensors are trimmed. The walk has positions in the result, and then in each input. An input
/// shares no element with the result, unless it is the same view.
pub(crate) fn run<const OPERANDS: usize>(
    map: &Map,
    walk: Walk<OPERANDS>,
    inputs: &[Tensor],
    result: &Tensor,
) -> Result<()> {
    let code = Bytecode::compile(map, &|tensor| is_constant_in_rows(&walk, tensor + 1));
    let is_in_place = inputs.iter().any(|input| input.buffer().overlaps(result.buffer()));
    let bytes: usize = inputs.iter().chain([result]).map(|tensor| tensor.buffer().len()).sum();
    let is_large = bytes > CACHE_BYTES;
    // A long function hides ordinary stores behind its arithmetic, so streaming would only add a pass.
    let streams = is_large && !is_in_place && map.expr.maths_dtypes().next().is_none();
    let prefetches = streams || is_large && code.registers > 0;
    let needs_no_scratch = |operand: usize| match operand.checked_sub(1) {
        None => !is_in_place && is_sequential(&walk, 0),
        Some(input) => {
            code.has_one_per_row[input]
                || is_sequential(&walk, operand)
                || repeats_one_row(&walk, operand)
        }
    };
    let block_bytes = if code.registers > 0 || streams {
        REGISTER_BYTES
    } else if (0..=inputs.len()).all(needs_no_scratch) {
        DIRECT_BYTES
    } else {
        BLOCK_BYTES
    };
    let blocks = Blocks::new(walk, block_bytes / code.widest_element, &code.has_one_per_row);
    let evaluator = Evaluator { code, blocks, is_in_place, streams, prefetches };

    let tensors = [result].into_iter().chain(inputs);
    let dtypes: SmallVec<[_; 8]> = tensors.clone().map(Tensor::dtype).collect();
    let operands: SmallVec<[_; 4]> =
        tensors.enumerate().map(|(operand, tensor)| (tensor.buffer(), operand == 0)).collect();
    let routine = move |bytes: &[Bytes]| {
        let tensors: SmallVec<[_; 4]> = bytes
            .iter()
            .zip(&dtypes)
            .map(|(&bytes, &dtype)| Strided::new(bytes, dtype, dtype))
            .collect();
        let Evaluator { code, blocks, .. } = &evaluator;
        try_in_parallel(blocks.count(), blocks.elements() * code.instructions.len(), |numbers| {
            // SAFETY: the operands are leased, each block is one thread's, and the result overlaps
            // an input only element for element.
            unsafe { evaluator.evaluate(numbers, &tensors) }
        })
    };
    result.queue().run_routine(map.name, &operands, routine).map(drop)
}

struct Evaluator<const OPERANDS: usize> {
    code: Bytecode,
    blocks: Blocks<OPERANDS>,
    is_in_place: bool,
    /// Whether the result is written past the caches, which spares reading its old contents.
    streams: bool,
    /// Whether the next block is fetched while loops work in the cache, and memory would be idle.
    prefetches: bool,
}

/// The elements in each slot. They are pointers because registers are written again and again.
struct Slots {
    tensors: [NonNull<[u8]>; Map::MAX_TENSORS],
    numbers: SmallVec<[NonNull<[u8]>; 8]>,
    results: SmallVec<[NonNull<[u8]>; 16]>,
}

impl Slots {
    /// # Safety
    /// Nothing writes these slots while the slices live.
    #[inline]
    unsafe fn get<'a>(&self, slots: [Slot; 3]) -> [&'a [u8]; 3] {
        slots.map(|slot| {
            let elements = match slot {
                Slot::Tensor(number) => self.tensors[usize::from(number)],
                Slot::Number(number) => self.numbers[usize::from(number)],
                Slot::Result(number) => self.results[usize::from(number)],
            };
            // SAFETY: the caller's promise.
            unsafe { elements.as_ref() }
        })
    }
}

impl<const OPERANDS: usize> Evaluator<OPERANDS> {
    /// Computes some of the blocks. `tensors` has the result, and then each input.
    ///
    /// # Safety
    /// The inputs are readable, and nothing else uses these blocks of the result. The result does
    /// not overlap itself, nor an input unless `is_in_place`, and then only element for element.
    unsafe fn evaluate(&self, numbers: Range<usize>, tensors: &[Strided]) -> Result<()> {
        let &Self { ref code, ref blocks, is_in_place, streams, prefetches } = self;
        let (result, inputs) = (&tensors[0], &tensors[1..]);
        let (last, earlier) = code.instructions.split_last().expect("there is an instruction");
        let room = |elements: usize| (elements * code.widest_element).next_multiple_of(CACHE_LINE);
        let period = blocks.elements().min(PERIOD);
        let (block_room, number_room) = (room(blocks.elements()) + STAGGER_BYTES, room(period));
        let block_scratch = (tensors.len() + code.registers) * block_room;

        with_scratch(block_scratch + code.numbers.len() * number_room, |scratch| {
            let (block_scratch, number_scratch) = scratch.split_at_mut(block_scratch);
            let mut parts = block_scratch.chunks_exact_mut(block_room);
            let result_scratch = parts.next().expect("the result has room");
            // Each input's scratch, and the block that is in it. An input that repeats is gathered once.
            let mut gathered: SmallVec<[_; 3]> =
                parts.by_ref().take(inputs.len()).map(|scratch| (scratch, None::<Block>)).collect();
            let registers: SmallVec<[_; 4]> = parts.map(NonNull::from).collect();
            let repeated = code.numbers.iter().zip(number_scratch.chunks_exact_mut(number_room));
            let mut slots = Slots {
                tensors: [NonNull::from(&[][..]); _],
                numbers: repeated
                    .map(|((number, is_single), to)| {
                        repeat(number.bytes(), if *is_single { 1 } else { period }, to)
                    })
                    .collect(),
                results: SmallVec::new(),
            };

            for number in numbers {
                let block_of = blocks.at(number);
                for (at, (input, (scratch, known))) in inputs.iter().zip(&mut gathered).enumerate()
                {
                    let block = block_of(at + 1);
                    let block = if code.has_one_per_row[at] {
                        first_column(block)
                    } else {
                        one_period(block)
                    };
                    if known.replace(block) != Some(block) {
                        // SAFETY: only this thread writes the block, and not before `last` is done.
                        slots.tensors[at] = unsafe { input.read(block, scratch, &mut []) }.into();
                    }
                }
                let block = block_of(0);
                slots.results.clear();
                let mut next = Prefetcher::default();
                if prefetches {
                    let sequential = (usize::from(streams)..tensors.len())
                        .filter(|&at| blocks.is_sequential(at));
                    next = Prefetcher::after(
                        sequential.filter_map(|at| tensors[at].dense_run(block_of(at))),
                    );
                }
                let lines = (block.len() * code.widest_element)
                    .div_ceil(CACHE_LINE * code.instructions.len());
                for instruction in earlier {
                    next.fetch(lines);
                    // SAFETY: the register holds none of the operands, nor any result that is still needed.
                    let (operands, register) = unsafe {
                        (
                            slots.get(instruction.operands),
                            &mut *registers[usize::from(instruction.register)].as_ptr(),
                        )
                    };
                    let count = match instruction.kernel {
                        // Converting an input that repeats gives a result that repeats.
                        Kernel::Convert(_, size) => operands[0].len() / usize::from(size),
                        Kernel::Function(_) => block.len(),
                    };
                    let results = &mut register[..count * usize::from(instruction.result_size)];
                    execute(instruction, operands, results);
                    slots.results.push(results.into());
                }
                if streams && let Some(mut run) = result.dense_run(block) {
                    let computed = &mut result_scratch[..run.len()];
                    // SAFETY: the block is this thread's, and is no input.
                    let (operands, run) = unsafe { (slots.get(last.operands), run.as_mut()) };
                    execute(last, operands, computed);
                    with_vectors(
                        #[inline(always)]
                        || stream(computed, run, || next.fetch(1)),
                    );
                    continue;
                }
                next.fetch(lines);
                // SAFETY: the block is this thread's, and is written last if it is also an input.
                unsafe {
                    result.write(block, [&mut *result_scratch, &mut []], is_in_place, |results| {
                        execute(last, slots.get(last.operands), results);
                    });
                }
            }
            if streams {
                fence();
            }
        })
    }
}

/// Fills `results`. An operand that has fewer elements repeats.
#[inline]
fn execute(instruction: &Instruction, operands: [&[u8]; 3], results: &mut [u8]) {
    match instruction.kernel {
        Kernel::Function(function) => function(operands, results),
        Kernel::Convert(convert, size) => {
            let (from, to) = (usize::from(size), usize::from(instruction.result_size));
            for piece in results.chunks_mut(operands[0].len() / from * to) {
                convert(&operands[0][..piece.len() / to * from], piece);
            }
        }
    }
}

/// Writes `count` copies of `element` at the start of `scratch`, and returns them.
fn repeat(element: &[u8], count: usize, scratch: &mut [u8]) -> NonNull<[u8]> {
    let copies = &mut scratch[..count * element.len()];
    with_word!(element.len(), Word => {
        bytemuck::cast_slice_mut::<u8, Word>(copies).fill(bytemuck::pod_read_unaligned(element))
    });
    copies.into()
}
