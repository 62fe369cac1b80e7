//! Softmax and norms on the CPU, in `f32`, for rows that stay in the cache. Each row is computed by
//! one thread, so the number of threads never changes a result.

use bytemuck::{cast_slice, cast_slice_mut};
use core_types::internal::{Bytes, with_scratch};
use core_types::{DType, Result};
use cpu_kernels::{RowNorm, Vectors, softmax};

use super::{Plan, RowFunction};
use crate::Tensor;
use crate::cpu::block::{Block, Strided};
use crate::cpu::try_in_parallel;
use crate::walk::{Axis, Walk};

/// A longer row would leave the cache between passes, and would need more scratch than a thread keeps.
const MAX_ROW: usize = 3 << 16;
/// Short rows are taken together, up to this many elements.
const CHUNK_ELEMENTS: usize = 4096;

/// The rows, in chunks of neighbours that have the same weight and bias.
struct Chunks {
    plan: Plan,
    /// The axis along which the weight and the bias change.
    weighted: Axis<4>,
    /// The most rows in a chunk.
    height: usize,
    corners: Walk<4>,
}

impl Chunks {
    /// `None` unless a row is one axis with the smallest stride, or is a group of planes that are
    /// contiguous in the source, and each have one weight and one bias.
    fn new(plan: &Plan) -> Option<Self> {
        let shares_weight = |axis: &Axis<4>| axis.strides[2..] == [0; 2];
        let (weighted, height) = match plan.elements.axes[..] {
            _ if plan.elements.count() > MAX_ROW || !plan.elements_are_denser() => return None,
            [row] => {
                let height =
                    if shares_weight(&plan.rows.axes[0]) { CHUNK_ELEMENTS / row.size } else { 1 };
                (if shares_weight(&row) { Axis::SINGLE } else { row }, height)
            }
            [plane, planes]
                if shares_weight(&plane)
                    && [plane.strides[0], planes.strides[0]] == [1, plane.size as isize] =>
            {
                (planes, 1)
            }
            _ => return None,
        };
        let height = height.clamp(1, plan.rows.axes[0].size);
        Some(Self { plan: plan.clone(), weighted, height, corners: plan.rows.in_tiles(&[height]) })
    }

    /// Where a chunk is in the source, the result, the weight and the bias.
    fn blocks(&self, chunk: usize) -> [Block; 4] {
        let (starts, rows) = (self.corners.position(chunk), self.plan.rows.axes[0]);
        let height = self.height.min(rows.size - chunk % self.corners.axes[0].size * self.height);
        let inner = self.plan.elements.axes[0];
        let outer =
            self.plan.elements.axes.get(1).copied().unwrap_or(Axis { size: height, ..rows });
        std::array::from_fn(|operand| match operand {
            0 | 1 => Block {
                start: starts[operand],
                strides: [inner.strides[operand], outer.strides[operand]],
                size: [inner.size, outer.size],
            },
            _ => Block::line(starts[operand], self.weighted.strides[operand], self.weighted.size),
        })
    }
}

/// Runs the routine if it suits the rows, and returns whether it did.
pub(super) fn run_if_suited(plan: &Plan, tensors: &[Tensor; 4]) -> Result<bool> {
    let dtype = tensors[0].dtype();
    let Some(chunks) = Chunks::new(plan).filter(|_| dtype != DType::F64) else { return Ok(false) };
    let vectors = Vectors::chosen()?;
    let buffers: [_; 4] = std::array::from_fn(|at| (tensors[at].buffer(), at == 1));
    let routine = move |bytes: &[Bytes]| {
        let operands = std::array::from_fn(|at| Strided::new(bytes[at], dtype, DType::F32));
        // SAFETY: the operands are leased, and the result overlaps no input.
        unsafe { in_chunks(&chunks, vectors, operands) }
    };
    tensors[1].queue().run_routine(plan.function.name(), &buffers, routine).map(|_| true)
}

/// # Safety
/// Nothing else uses the result meanwhile, or writes the other operands.
unsafe fn in_chunks(
    chunks: &Chunks,
    vectors: Vectors,
    [source, result, weight, bias]: [Strided; 4],
) -> Result<()> {
    let Plan { function, epsilon, has_weight, has_bias, .. } = chunks.plan;
    let len = chunks.plan.elements.count();
    let part_bytes = (chunks.height * len * size_of::<f32>()).next_multiple_of(64);
    try_in_parallel(chunks.corners.count(), chunks.height * len, |numbers| {
        with_scratch(5 * part_bytes, |scratch| {
            let mut parts = scratch.chunks_exact_mut(part_bytes);
            let [sources, results, weights, biases, spare] =
                std::array::from_fn(|_| parts.next().expect("there are five parts"));
            for chunk in numbers {
                let blocks = chunks.blocks(chunk);
                // SAFETY: the caller's promise, and each chunk is written once.
                unsafe {
                    let rows = cast_slice(source.read(blocks[0], sources, spare));
                    let norm = RowNorm {
                        is_centred: function == RowFunction::LayerNorm,
                        epsilon,
                        run: len / chunks.weighted.size,
                        weight: has_weight
                            .then(|| cast_slice(weight.read(blocks[2], weights, spare))),
                        bias: has_bias.then(|| cast_slice(bias.read(blocks[3], biases, spare))),
                    };
                    result.write(blocks[1], [results, spare], false, |written| {
                        let written = cast_slice_mut(written);
                        match function {
                            RowFunction::Softmax => softmax(vectors, false, len, rows, written),
                            RowFunction::LogSoftmax => softmax(vectors, true, len, rows, written),
                            _ => norm.apply(vectors, len, rows, written),
                        }
                    });
                }
            }
        })
    })
}
