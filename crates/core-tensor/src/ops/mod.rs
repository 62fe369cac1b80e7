//! The kernels of each [`Op`], and the two entry points that eager methods and programs share.
//!
//! Each family of operations is a folder with its methods, its routine for the CPU and its GPU
//! kernels. The shape rules are in `core-graph`.

pub(crate) mod attention;
pub(crate) mod conv;
pub(crate) mod copy;
mod gather;
pub(crate) mod grid_sample;
pub(crate) mod indices;
pub(crate) mod interpolate;
mod join;
pub(crate) mod layer;
mod lines;
pub(crate) mod map;
pub(crate) mod matmul;
mod norm;
pub(crate) mod pad;
pub(crate) mod pool;
pub(crate) mod reduce;
mod resample;
mod rows;
mod scan;
mod scatter;
pub(crate) mod sort;
pub(crate) mod window;

use core_graph::Op;
use core_types::{KernelSource, Result};
use smallvec::SmallVec;

use crate::destination::resolve;
use crate::{Tensor, graph};

/// Checks an operation and runs it, into `destination` or else into a new tensor. It has at least
/// one input.
pub(crate) fn apply(op: &Op, inputs: &[&Tensor], destination: Option<&Tensor>) -> Result<Tensor> {
    let types: SmallVec<[_; 3]> = inputs.iter().map(|input| input.tensor_type()).collect();
    let (shape, dtype) = op.infer(&types)?;
    for input in &inputs[1..] {
        inputs[0].device().expect_same(op.name(), input.device())?;
    }
    let result = match (op, destination) {
        (Op::Map(_), _) => map::resolve(op.name(), destination, (&shape, dtype), inputs)?,
        (Op::Matmul, None) => Tensor::empty(&shape, dtype, inputs[0].queue())?,
        _ => resolve(op.name(), destination, (&shape, dtype), inputs)?,
    };
    run(op, inputs, &result)?;
    Ok(result)
}

/// Runs an operation whose operands have passed their checks, and adds it to any graph that this
/// thread is recording.
pub(crate) fn run(op: &Op, inputs: &[&Tensor], result: &Tensor) -> Result<()> {
    if result.layout().is_empty() {
        return Ok(());
    }
    graph::tracing::note(op, inputs, result, || match op {
        Op::Map(map) => map::run(map, inputs, result),
        Op::Reduce(reduce) => reduce::run(*reduce, inputs[0], result),
        Op::Softmax(axes) => reduce::softmax::run(*axes, false, inputs[0], result),
        Op::LogSoftmax(axes) => reduce::softmax::run(*axes, true, inputs[0], result),
        Op::Norm(norm) => norm::run(*norm, inputs, result),
        Op::Attention(attention) => attention::run(*attention, inputs, result),
        Op::Gather(gather) => gather::run(*gather, inputs[0], inputs[1], result),
        Op::Scatter(scatter) => scatter::run(*scatter, [inputs[0], inputs[1], inputs[2]], result),
        Op::Argsort(argsort) => sort::run(*argsort, inputs[0], result),
        Op::Cumsum(axis) => scan::run(*axis, inputs[0], result),
        Op::Matmul => matmul::run(inputs[0], inputs[1], result),
        Op::Conv(conv) => conv::run(*conv, [inputs[0], inputs[1]], inputs.get(2).copied(), result),
        Op::Pool(pool) => pool::run(*pool, inputs[0], result),
        Op::Resample(resample) => resample::run(*resample, inputs, result),
        Op::GridSample(sampling) => grid_sample::run(*sampling, inputs[0], inputs[1], result),
        Op::Layer(layer) => layer::run(*layer, inputs, result),
    })
}

/// The kernel specialisations that are compiled ahead of time for every GPU. Those that use images
/// are for Vulkan alone.
pub fn standard_kernels() -> Vec<KernelSource> {
    [
        map::gpu::standard(),
        copy::gpu::standard(),
        reduce::gpu::standard(),
        gather::gpu::standard(),
        scatter::gpu::standard(),
        sort::gpu::standard(),
        scan::gpu::standard(),
        rows::gpu::standard(),
        attention::gpu::standard(),
        matmul::gpu::tiled::standard(),
        window::gpu::standard(),
        window::gpu::strips::standard(),
        resample::gpu::standard(),
        grid_sample::gpu::standard(),
        crate::texture::standard(),
    ]
    .concat()
}
