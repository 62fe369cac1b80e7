//! Attention in `f32` on the CPU. A task is a block of one head's queries, and the blocks depend on
//! the shape alone, so the number of threads never changes a result.

use core_graph::Attention;
use core_types::internal::{Bytes, with_scratch};
use core_types::{DType, Result};
use cpu_kernels::{AttentionKernel, Head, Mask, StridedMatrix, Vectors};

use super::plan::Plan;
use super::widened;
use crate::Tensor;
use crate::cpu::try_in_parallel;
use crate::destination::layout_like;
use crate::ops::matmul::cpu::TERMS_PER_ELEMENT;

/// The operands are floats of up to 32 bits, and none is empty.
pub(super) fn run(
    attention: Attention,
    operands: [&Tensor; 3],
    mask: Option<&Tensor>,
    result: &Tensor,
) -> Result<()> {
    if result.dtype() != DType::F32 {
        let ([query, key, value], mask) = (operands.map(widened), mask.map(widened).transpose()?);
        let layout = layout_like(result.shape(), result.layout())?;
        let wide = Tensor::allocate(layout, DType::F32, result.queue())?;
        run(attention, [&query?, &key?, &value?], mask.as_ref(), &wide)?;
        return wide.cast_into(result);
    }
    let (plan, tensors) = Plan::new(attention, operands, mask, result)?;
    let kernel = AttentionKernel {
        vectors: Vectors::chosen()?,
        queries: plan.queries,
        keys: plan.keys,
        depth: plan.depth,
        columns: plan.columns,
        scale: attention.scale as f32,
        is_causal: attention.is_causal,
    };
    let buffers: [_; 5] = std::array::from_fn(|at| (tensors[at].buffer(), at == 0));
    // SAFETY: the operands are leased, and the result overlaps no input.
    let routine = move |bytes: &[Bytes]| unsafe { in_blocks(&plan, &kernel, bytes) };
    result.queue().run_routine("attention", &buffers, routine).map(drop)
}

/// # Safety
/// `bytes` contains every position of the plan, and nothing else uses the result meanwhile.
unsafe fn in_blocks(plan: &Plan, kernel: &AttentionKernel, bytes: &[Bytes]) -> Result<()> {
    let blocks = kernel.blocks();
    // A block of few queries is bound by reading the keys and the values.
    let queries = (plan.queries / blocks).max(TERMS_PER_ELEMENT / 2);
    let terms = queries.saturating_mul(plan.keys).saturating_mul(plan.depth + plan.columns);
    try_in_parallel(plan.batch.count() * blocks, terms / TERMS_PER_ELEMENT, |numbers| {
        with_scratch(kernel.scratch_len().saturating_mul(size_of::<f32>()), |scratch| {
            for number in numbers {
                let head = head(plan, bytes, number / blocks);
                // SAFETY: the caller's promise, and each block is computed once.
                unsafe { kernel.run(&head, number % blocks, bytemuck::cast_slice_mut(scratch)) };
            }
        })
    })
}

fn head(plan: &Plan, bytes: &[Bytes], number: usize) -> Head {
    fn matrix<T>(bytes: Bytes, start: isize, strides: [isize; 2]) -> StridedMatrix<T> {
        StridedMatrix { first: bytes.start().cast::<T>().wrapping_offset(start), strides }
    }
    let starts = plan.batch.position(number);
    let floats = |operand: usize| matrix(bytes[operand], starts[operand], plan.strides[operand]);
    let mask = plan.mask_dtype.map(|dtype| match dtype {
        DType::Bool => Mask::Bool(matrix(bytes[4], starts[4], plan.strides[4])),
        _ => Mask::Additive(floats(4)),
    });
    Head { result: floats(0), query: floats(1), key: floats(2), value: floats(3), mask }
}
