//! Attention on a GPU, in one launch that never stores the scores.

use core_types::internal::{Input, KernelParameter, KernelSpec, Output};
use core_types::{
    DType, DeviceLimits, KernelSource, Launch, Result, kernel_arguments, kernel_flags,
};

use super::plan::Plan;
use crate::Tensor;
use crate::gpu::{self, GROUP_THREADS, Indexing, WalkArguments};

/// The queries of a work group, and the keys that it takes at a time.
const TILE: usize = 64;
/// The terms of either product that one step stages in shared memory.
const STEP: usize = 16;
/// The columns of the result that a work group can have. Wider heads take several groups, which
/// each compute the scores.
const TILE_COLUMNS: [usize; 2] = [64, 128];
const SHARED_BYTES: usize = (2 * STEP + TILE) * (TILE + 4) * size_of::<f32>();
/// With fewer queries a tile is nearly empty, and the scores are small enough to store.
const MIN_QUERIES: usize = 4;
/// A work group cannot be split, so it may take only this fraction of what the watchdog allows.
const GROUPS_PER_DISPATCH: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Spec {
    dtype: DType,
    tile_columns: usize,
    indexing: Indexing,
}

kernel_flags! {
    struct Flags {
        is_causal,
        has_additive_mask,
        has_bool_mask,
    }
}

kernel_arguments! {
    struct Arguments<'a>(indexing: Indexing) {
        flags: Flags,
        scale: f32,
        result: Output<'a>,
        query: Input<'a>,
        key: Input<'a>,
        value: Input<'a>,
        mask: Input<'a>,
        queries: usize,
        keys: usize,
        depth: usize,
        columns: usize,
        result_strides: [isize; 2],
        query_strides: [isize; 2],
        key_strides: [isize; 2],
        value_strides: [isize; 2],
        mask_strides: [isize; 2],
        /// Over the batch.
        walk: WalkArguments = (indexing, 5),
    }
}

impl KernelSpec for Spec {
    fn source(&self) -> KernelSource {
        let Self { dtype, tile_columns, indexing } = *self;
        let name = format!("attention_{tile_columns}");
        let source = indexing.source(&name, framestride_shaders::ATTENTION, &[dtype]);
        let source = gpu::define_maths(gpu::in_groups(source), Some(dtype))
            .define("TILE", TILE)
            .define("STEP", STEP)
            .define("TILE_COLUMNS", tile_columns);
        Arguments::declare(source, "", indexing)
    }
}

/// The columns of a work group and the work of each thread, or `None` if the device cannot run the
/// kernel on heads of this size.
fn tiling(limits: &DeviceLimits, [keys, depth, columns]: [usize; 3]) -> Option<(usize, usize)> {
    let tile_columns = TILE_COLUMNS[usize::from(columns > TILE_COLUMNS[0])];
    let (tiles, steps) = (keys.div_ceil(TILE), depth.div_ceil(STEP));
    // The last test of each inner loop counts as an iteration too.
    let iterations = tiles.checked_mul(steps + TILE / STEP + 3)?;
    let work = tiles.checked_mul(TILE * TILE)?.checked_mul(steps * STEP + tile_columns)?;
    let fits = SHARED_BYTES <= limits.shared_memory_bytes as usize
        && limits.loop_iterations.is_none_or(|limit| iterations < limit as usize)
        && limits.dispatch_work.is_none_or(|limit| work as u64 <= limit / GROUPS_PER_DISPATCH);
    fits.then_some((tile_columns, work / GROUP_THREADS))
}

/// Runs the kernel if it suits the operands and the device, and returns whether it did. The
/// operands are floats of up to 32 bits.
pub(super) fn run_if_suited(plan: &Plan, tensors: &[Tensor; 5]) -> Result<bool> {
    let (queue, dtype) = (tensors[0].queue(), tensors[0].dtype());
    let &Plan { attention, ref batch, queries, keys, depth, columns, strides, mask_dtype } = plan;
    let tiling =
        tiling(queue.device().limits(), [keys, depth, columns]).filter(|_| queries >= MIN_QUERIES);
    let Some((tile_columns, work)) = tiling else { return Ok(false) };

    let threads =
        [queries.div_ceil(TILE) * GROUP_THREADS, columns.div_ceil(tile_columns), batch.count()];
    let largest = [threads[0], threads[2], keys, depth, columns].into_iter().fold(0, usize::max);
    let indexing = Indexing::new(batch.axes.len(), largest + tile_columns, tensors);
    let kernel = queue.device().kernel(&Spec { dtype, tile_columns, indexing })?;
    let arguments = Arguments {
        flags: Flags {
            is_causal: attention.is_causal,
            has_additive_mask: mask_dtype == Some(dtype),
            has_bool_mask: mask_dtype == Some(DType::Bool),
        },
        scale: attention.scale as f32,
        result: Output(tensors[0].buffer()),
        query: Input(tensors[1].buffer()),
        key: Input(tensors[2].buffer()),
        value: Input(tensors[3].buffer()),
        mask: Input(tensors[4].buffer()),
        queries,
        keys,
        depth,
        columns,
        result_strides: strides[0],
        query_strides: strides[1],
        key_strides: strides[2],
        value_strides: strides[3],
        mask_strides: strides[4],
        walk: WalkArguments::new(batch, indexing),
    };
    let launch = Launch::new(&threads).work_per_thread(work);
    // SAFETY: the kernel visits only the positions of the layouts, which lie in their buffers, and
    // one thread stores each element.
    unsafe { queue.launch(&kernel, &launch, &arguments.list()) }.map(|_| true)
}

pub(crate) fn standard() -> Vec<KernelSource> {
    gpu::sources([DType::F32, DType::F16].into_iter().flat_map(|dtype| {
        TILE_COLUMNS.map(|tile_columns| Spec { dtype, tile_columns, indexing: Indexing::USUAL })
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_is_refused_where_a_limit_of_the_device_would_be_passed() {
        let mut gpu = DeviceLimits::HOST;
        gpu.shared_memory_bytes = 32 << 10;
        let (mut small, mut emulator, mut watched) = (gpu.clone(), gpu.clone(), gpu.clone());
        small.shared_memory_bytes = 16 << 10;
        emulator.loop_iterations = Some(65_535);
        watched.dispatch_work = Some(1 << 32);
        let (usual, long) = ([1500, 64, 64], [1 << 20, 64, 64]);
        assert!(tiling(&gpu, long).is_some());
        assert!(tiling(&small, usual).is_none());
        for limits in [emulator, watched] {
            assert!(tiling(&limits, usual).is_some() && tiling(&limits, long).is_none());
        }
    }
}
