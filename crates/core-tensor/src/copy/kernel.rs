//! Copies on a GPU.

use core_types::internal::KernelSpec;
use core_types::{Argument, DType, KernelSource, Launch, ParameterType, Result};

use super::plan::{self, FEW_CHANNELS, Strategy};
use crate::Tensor;
use crate::elementwise::Input;
use crate::elementwise::kernel::{self as elementwise, Computation};
use crate::elementwise::op::Op;
use crate::gpu::{self, GROUP_THREADS, Indexing, WalkArguments};
use crate::number::held;
use crate::walk::{Axis, Walk};

/// Several groups with a tile of this size fit each multiprocessor.
const TILE_BYTES: usize = 16 << 10;
const SQUARE_SIDE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Transpose {
    from: DType,
    to: DType,
    /// Along the source's neighbours, and along the destination's.
    tile: [usize; 2],
    indexing: Indexing,
}

impl KernelSpec for Transpose {
    fn source(&self) -> KernelSource {
        let Self { from, to, tile: [read, written], indexing } = *self;
        let source = indexing.source(
            &format!("transpose_{read}x{written}"),
            framestride_shaders::TRANSPOSE,
            &[to, from],
        );
        let source = (gpu::define_cast(gpu::in_groups(source), from, to).define("TILE_A", read))
            .define("TILE_B", written)
            .parameter("flags", ParameterType::U32)
            .parameter("result", ParameterType::Output)
            .parameter("source", ParameterType::Input)
            .array("extent", ParameterType::Index, 2)
            .array("steps", ParameterType::Index, 4);
        indexing.declare_walk(source, "", 4)
    }
}

/// A short side is taken whole, and the other gets the rest of the room.
fn tile_for(extent: [usize; 2], to: DType, shared_bytes: usize) -> [usize; 2] {
    let short = usize::from(extent[1] < extent[0]);
    let side = extent[short];
    let mut tile =
        [if side <= FEW_CHANNELS { side } else { side.next_power_of_two().min(SQUARE_SIDE) }; 2];
    tile[1 - short] = TILE_BYTES / held(to).size() / tile[short].next_power_of_two();
    while (tile[0] | 1) * tile[1] * held(to).size() > shared_bytes {
        tile[1 - short] /= 2;
    }
    tile
}

/// A copy within one dtype moves bits, so that it keeps every NaN and needs no `f64` arithmetic.
pub(crate) fn integer_of_same_size(dtype: DType) -> DType {
    match dtype.size() {
        1 => DType::U8,
        2 => DType::U16,
        4 => DType::I32,
        _ => DType::I64,
    }
}

/// The tensors are trimmed and disjoint, and the destination does not overlap itself.
pub(super) fn copy(mut walk: Walk<2>, source: &Tensor, destination: &Tensor) -> Result<()> {
    let (mut from, mut to) = (source.dtype(), destination.dtype());
    // A complex number that fits a word and keeps its dtype is moved as one.
    if from.is_complex() && (from != to || from.size() > size_of::<u64>()) {
        (walk, from, to) = (plan::of_parts(&walk), from.real(), to.real());
    }
    if from == to {
        (from, to) = (integer_of_same_size(from), integer_of_same_size(to));
    }
    let (Strategy::Transpose(across) | Strategy::Shuffle(across)) = plan::choose(&walk) else {
        let input = [Input::Tensor(source.clone())];
        return elementwise::launch(
            Computation::Cast { from, to },
            Op::Copy,
            &walk,
            &input,
            destination,
        );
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

    // On this side a tile's rows are `along` and the pitch is that of `across`.
    let moves_fours = |side: usize, tensor: &Tensor, dtype: DType, [along, across]: [usize; 2]| {
        let pitch = walk.axes[across].strides[side];
        let is_one_run = tile[along] == walk.axes[along].size && pitch == tile[along] as isize;
        let within = [tile[along] as isize, pitch].into_iter().filter(|_| !is_one_run);
        let steps = corners.axes.iter().map(|axis| axis.strides[side]).chain(within);
        gpu::moves_fours(tensor.buffer().address(), dtype.size(), walk.start[side], steps)
    };
    let flags = u32::from(moves_fours(0, destination, to, [1, 0]))
        | u32::from(moves_fours(1, source, from, [0, 1])) << 1;

    let threads = [corners.count() * GROUP_THREADS];
    let indexing = Indexing::new(corners.axes.len(), threads[0], [source, destination]);
    let kernel = device.kernel(&Transpose { from, to, tile, indexing })?;
    let (extent, steps) =
        ([read.size as isize, written.size as isize], [read.strides, written.strides]);
    let walk_arguments = WalkArguments::new(&corners, indexing);
    let own = [
        flags.into(),
        destination.buffer().into(),
        source.buffer().into(),
        Argument::Indices(&extent),
        Argument::Indices(steps.as_flattened()),
    ];
    let arguments = [&own[..], &walk_arguments.list()].concat();
    // SAFETY: the kernel visits only the positions of the two layouts, which lie in their buffers,
    // and one thread stores each element.
    unsafe { destination.queue().launch(&kernel, &Launch::new(&threads), &arguments) }.map(drop)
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
