//! Grid sampling on a GPU, with a thread for each output.

use core_graph::{GridSample, Outside};
use core_types::internal::{Input, KernelParameter, KernelSpec, Output};
use core_types::{DType, KernelSource, Launch, Result, kernel_arguments};

use super::Plan;
use crate::Tensor;
use crate::gpu::{self, Indexing, WalkArguments};
use crate::walk::Walk;

/// The walk has the batch, the channels, and up to three axes of the grid.
const RANK: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Sampling {
    axes: usize,
    taps: usize,
    dtype: DType,
    indexing: Indexing,
}

kernel_arguments! {
    struct Arguments<'a>(indexing: Indexing, axes: usize) {
        has_zeros: u32,
        reflects: u32,
        aligns_corners: u32,
        result: Output<'a>,
        source: Input<'a>,
        points: Input<'a>,
        coordinate_stride: isize,
        /// Those of the input's spatial axes.
        sizes: &'a [isize] = axes,
        strides: &'a [isize] = axes,
        /// Over the outputs.
        walk: WalkArguments = (indexing, 3),
    }
}

impl KernelSpec for Sampling {
    fn source(&self) -> KernelSource {
        let Self { axes, taps, dtype, indexing } = *self;
        let name = format!("grid_sample_{axes}d_taps{taps}");
        let source = indexing.source(&name, framestride_shaders::GRID_SAMPLE, &[dtype]);
        let source = gpu::in_groups(source).define("AXES", axes).define("TAPS", taps);
        Arguments::declare(source, "", (indexing, axes))
    }
}

pub(super) fn run(op: GridSample, tensors @ [result, input, grid]: [&Tensor; 3]) -> Result<()> {
    let (Plan { start, channels, points, sampled, coordinate_stride }, queue) =
        (Plan::new(tensors), result.queue());
    let (walk, axes) = (Walk::new(points.into_iter().chain([channels]), start), sampled.len());
    // A point's index may be several times the size of its axis, before it is brought inside.
    let largest = sampled.iter().map(|axis| 8 * axis.size).fold(walk.count(), usize::max);
    let indexing = Indexing { rank: RANK, ..Indexing::new(RANK, largest, tensors) };
    let kernel = queue.device().kernel(&Sampling {
        axes,
        taps: op.taps,
        dtype: result.dtype(),
        indexing,
    })?;
    let sizes = Vec::from_iter(sampled.iter().map(|axis| axis.size as isize));
    let strides = Vec::from_iter(sampled.iter().map(|axis| axis.strides[0]));
    let arguments = Arguments {
        has_zeros: (op.outside == Outside::Zeros).into(),
        reflects: (op.outside == Outside::Reflection).into(),
        aligns_corners: op.align_corners.into(),
        result: Output(result.buffer()),
        source: Input(input.buffer()),
        points: Input(grid.buffer()),
        coordinate_stride,
        sizes: &sizes,
        strides: &strides,
        walk: WalkArguments::new(&walk, indexing),
    };
    let threads = [walk.count()];
    let launch = Launch::new(&threads).work_per_thread(256 + 8 * op.taps.pow(axes as u32));
    // SAFETY: the kernel clamps each index to its axis, and one thread stores each output.
    unsafe { queue.launch(&kernel, &launch, &arguments.list()) }.map(drop)
}

pub(crate) fn standard() -> Vec<KernelSource> {
    let (dtype, indexing) = (DType::F32, Indexing { rank: RANK, is_wide: false });
    let usual = [(2, 1), (2, 2), (2, 4), (3, 2)];
    gpu::sources(usual.map(|(axes, taps)| Sampling { axes, taps, dtype, indexing }))
}
