//! Copies on a GPU.

use std::slice;

use core_graph::{Expr, Map, compute_dtype};
use core_types::internal::{Input, KernelParameter, KernelSpec, Output};
use core_types::{DType, KernelSource, Launch, Result, kernel_arguments, kernel_flags};

use super::plan::{self, MAX_SHUFFLED_CHANNELS, Strategy};
use crate::Tensor;
use crate::gpu::{self, GROUP_THREADS, Indexing, WalkArguments, integer_of_same_size};
use crate::ops::map;
use crate::walk::{Axis, Walk};

/// Several work groups with a tile of this size fit the shared memory of one multiprocessor.
const TILE_BYTES: usize = 16 << 10;
const SQUARE_TILE_SIZE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Transpose {
    from: DType,
    to: DType,
    /// The tile's size along the source's contiguous axis, and along the destination's.
    tile: [usize; 2],
    indexing: Indexing,
}

kernel_flags! {
    struct Flags {
        vectorises_stores,
        vectorises_loads,
    }
}

kernel_arguments! {
    struct Arguments<'a>(indexing: Indexing) {
        flags: Flags,
        result: Output<'a>,
        source: Input<'a>,
        /// The size of the source's innermost axis, A, and of the destination's, B.
        extent: [isize; 2],
        /// The destination's and the source's stride along A, and along B.
        strides_a: [isize; 2],
        strides_b: [isize; 2],
        walk: WalkArguments = (indexing, 4),
    }
}

impl KernelSpec for Transpose {
    fn source(&self) -> KernelSource {
        let Self { from, to, tile: [read, written], indexing } = *self;
        let source = indexing.source(
            &format!("transpose_{read}x{written}"),
            framestride_shaders::TRANSPOSE,
            &[to, from],
        );
        let source = (gpu::in_groups(source).define("TILE_A", read).define("TILE_B", written))
            .define("CONVERT", Expr::cast(from, to).to_dialect(&["value".into()], "converted"));
        Arguments::declare(source, "", indexing)
    }
}

/// Chooses a tile's size. The shorter axis is covered whole if it is small, and the other axis gets
/// the rest of the tile's bytes.
fn tile_for(extent: [usize; 2], to: DType, shared_bytes: usize) -> [usize; 2] {
    let short = usize::from(extent[1] < extent[0]);
    let size = extent[short];
    let mut tile = [if size <= MAX_SHUFFLED_CHANNELS {
        size
    } else {
        size.next_power_of_two().min(SQUARE_TILE_SIZE)
    }; 2];
    tile[1 - short] = TILE_BYTES / compute_dtype(to).size() / tile[short].next_power_of_two();
    while (tile[0] | 1) * tile[1] * compute_dtype(to).size() > shared_bytes {
        tile[1 - short] /= 2;
    }
    tile
}

/// The tensors are trimmed and disjoint, and the destination does not overlap itself.
pub(super) fn copy(
    operation: &'static str,
    mut walk: Walk<2>,
    source: &Tensor,
    destination: &Tensor,
) -> Result<()> {
    let (mut from, mut to) = (source.dtype(), destination.dtype());
    // A complex number is copied as two reals, unless it fits 64 bits and keeps its dtype.
    if from.is_complex() && (from != to || from.size() > size_of::<u64>()) {
        (walk, from, to) = (plan::of_parts(&walk), from.real(), to.real());
    }
    if from == to {
        (from, to) = (integer_of_same_size(from), integer_of_same_size(to));
    }
    let (Strategy::Transpose(across) | Strategy::Shuffle(across)) = plan::choose(&walk) else {
        let map = Map::of_tensors(operation, Expr::cast(from, to));
        return map::gpu::run(&map, &walk, slice::from_ref(source), destination);
    };

    walk.axes[..=across].rotate_right(1);
    let (read, written, device) = (walk.axes[0], walk.axes[1], destination.device());
    let tile =
        tile_for([read.size, written.size], to, device.limits().shared_memory_bytes as usize);
    let widen = |(at, axis): (usize, &Axis<2>)| {
        let strides =
            [axis.strides[0], axis.strides[1], isize::from(at == 0), isize::from(at == 1)];
        Axis { size: axis.size, strides }
    };
    let axes = walk.axes.iter().enumerate().map(widen).collect();
    let corners = Walk { axes, start: [walk.start[0], walk.start[1], 0, 0] }.in_tiles(&tile);

    // Whether `operand` allows vectorised access, if its tile is contiguous along axis `inner`.
    let moves_fours =
        |operand: usize, tensor: &Tensor, dtype: DType, [inner, outer]: [usize; 2]| {
            let pitch = walk.axes[outer].strides[operand];
            let is_one_run = tile[inner] == walk.axes[inner].size && pitch == tile[inner] as isize;
            let within = [tile[inner] as isize, pitch].into_iter().filter(|_| !is_one_run);
            let steps = corners.axes.iter().map(|axis| axis.strides[operand]).chain(within);
            gpu::moves_fours(tensor.buffer().address(), dtype.size(), walk.start[operand], steps)
        };
    let flags = Flags {
        vectorises_stores: moves_fours(0, destination, to, [1, 0]),
        vectorises_loads: moves_fours(1, source, from, [0, 1]),
    };

    let threads = [corners.count() * GROUP_THREADS];
    let indexing = Indexing::new(corners.axes.len(), threads[0], [source, destination]);
    let kernel = device.kernel(&Transpose { from, to, tile, indexing })?;
    let arguments = Arguments {
        flags,
        result: Output(destination.buffer()),
        source: Input(source.buffer()),
        extent: [read.size as isize, written.size as isize],
        strides_a: read.strides,
        strides_b: written.strides,
        walk: WalkArguments::new(&corners, indexing),
    };
    // SAFETY: the kernel visits only the positions of the two layouts, which lie in their buffers,
    // and one thread stores each element.
    unsafe { destination.queue().launch(&kernel, &Launch::new(&threads), &arguments.list()) }
        .map(drop)
}

/// Large transposes, and pictures to and from three channels, in the common dtypes.
pub(crate) fn standard() -> Vec<KernelSource> {
    use DType::*;
    let pairs = [(U8, U8), (U16, U16), (I32, I32), (I64, I64), (U8, F32)];
    gpu::sources(pairs.into_iter().flat_map(|(from, to)| {
        [[4096, 4096], [3, 4096], [4096, 3]].map(|extent| Transpose {
            from,
            to,
            tile: tile_for(extent, to, 32 << 10),
            indexing: Indexing::USUAL,
        })
    }))
}
