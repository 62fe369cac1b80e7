//! Maps on a GPU.

pub(crate) mod computation;

use core_graph::{Expr, Function, Map};
use core_types::internal::{KernelParameter, KernelSpec};
use core_types::{DType, KernelSource, Launch, Result, kernel_arguments};
use smallvec::{SmallVec, smallvec};

use self::computation::{Computation, ComputationArguments};
use crate::Tensor;
use crate::gpu::{self, Indexing, WalkArguments};
use crate::walk::Walk;

/// A generous estimate of the operations in one step of an expression, for one element.
const WORK_PER_STEP: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct MapKernel {
    computation: Computation,
    indexing: Indexing,
}

kernel_arguments! {
    struct Arguments<'a>(kernel: &'a MapKernel) {
        map: ComputationArguments<'a> = &kernel.computation,
        /// Bit `n` says that operand `n` can be moved four elements at a time.
        packed_operands: u32,
        walk: WalkArguments = (kernel.indexing, kernel.computation.operand_dtypes().len()),
    }
}

impl MapKernel {
    /// How many elements a thread computes. Memory reaches its full speed only if each thread has
    /// about 16 bytes on their way at once. The code is unrolled over those elements, so a fused
    /// expression, which is long, keeps to four.
    fn lanes(&self) -> usize {
        let expr = self.computation.expr();
        let widest_input = expr.inputs().iter().map(|dtype| dtype.size()).max().unwrap_or(4);
        if expr.steps().len() > 1 { 4 } else { (16 / widest_input).clamp(4, 16) }
    }
}

impl KernelSpec for MapKernel {
    fn source(&self) -> KernelSource {
        let source = self.computation.source("each", framestride_shaders::MAP, self.indexing);
        Arguments::declare(gpu::in_groups(source).define("LANES", self.lanes()), "", self)
    }
}

/// The tensors are trimmed. The walk has positions in the result, and then in each input. Positions
/// count elements of the map's dtypes. A copy may move a tensor as another dtype of the same size.
pub(crate) fn run<const OPERANDS: usize>(
    map: &Map,
    walk: &Walk<OPERANDS>,
    inputs: &[Tensor],
    result: &Tensor,
) -> Result<()> {
    if let ([], [Some(value)]) = (map.expr.steps(), &map.numbers[..]) {
        // A fill moves bits, so it shares the kernel of a copy, and needs no `f64` arithmetic.
        let word = gpu::integer_of_same_size(value.dtype);
        if word != value.dtype && word.size() == value.dtype.size() {
            let numbers = smallvec![Some(value.reinterpret(word))];
            return run(
                &Map { expr: Expr::cast(word, word), numbers, ..*map },
                walk,
                inputs,
                result,
            );
        }
    }
    let (queue, row) = (result.queue(), walk.axes[0]);
    let indexing = Indexing::new(walk.axes.len(), walk.count(), [result].into_iter().chain(inputs));
    let kernel = MapKernel { computation: Computation::new(map), indexing };

    // For each of the kernel's operands, the tensor's place in the walk; `None` for a number.
    let place = |input| map.tensor_inputs().position(|tensor| tensor == input).map(|at| at + 1);
    let places: SmallVec<[_; 8]> =
        [Some(0)].into_iter().chain(kernel.computation.operand_inputs().map(place)).collect();
    let nothing = queue.allocate(0)?;
    let buffer = |place: Option<usize>| match place {
        None => &nothing,
        Some(0) => result.buffer(),
        Some(place) => inputs[place - 1].buffer(),
    };
    let is_packed = |(&place, dtype): (&Option<usize>, DType)| {
        place.is_some_and(|at| {
            let (address, steps) =
                (buffer(place).address(), walk.axes[1..].iter().map(|axis| axis.strides[at]));
            row.strides[at] == 1 && gpu::moves_fours(address, dtype.size(), walk.start[at], steps)
        })
    };
    let packed =
        gpu::bit_mask(places.iter().zip(kernel.computation.operand_dtypes()).map(is_packed));
    let buffers: SmallVec<[_; 8]> = places.iter().copied().map(buffer).collect();
    let arguments = Arguments {
        map: kernel.computation.arguments(map, &buffers),
        // A thread has four neighbours only if the result is packed.
        packed_operands: if packed & 1 == 1 { packed } else { 0 },
        walk: WalkArguments::of_operands(walk, &places, indexing),
    };

    let threads = [walk.count() / row.size * row.size.div_ceil(kernel.lanes())];
    let launch = Launch::new(&threads).work_per_thread(4 * WORK_PER_STEP * map.expr.steps().len());
    // SAFETY: the kernel visits only the walk's positions, which lie in the buffers. One thread
    // stores each element, after it has loaded any input at the same place.
    unsafe { queue.launch(&queue.device().kernel(&kernel)?, &launch, &arguments.list()) }.map(drop)
}

/// Every function of `f32`, the light ones of other common dtypes, the casts to and from `f32`, and
/// softmax's fused expression.
pub(crate) fn standard() -> Vec<KernelSource> {
    use DType::*;
    let cast = |(from, to)| Computation::new(&Map::of_tensors("cast", Expr::cast(from, to)));
    let mut computations = Vec::new();
    for dtype in [F32, F16, U8, I32, I64, Bool, ComplexF32] {
        for &function in Function::ALL.iter().filter(|function| function.accepts().contains(dtype))
        {
            let computation = Computation::of_function(function, dtype);
            let is_light = function.cost(dtype) == core_graph::expr::Cost::Light;
            if (dtype.real() == F32 || is_light) && !computations.contains(&computation) {
                computations.push(computation);
            }
        }
    }
    computations.extend(
        [Function::Exp, Function::Div].map(|function| Computation::of_function(function, F64)),
    );
    let others = DType::ALL.iter().copied().filter(|&dtype| !dtype.is_complex() && dtype != F32);
    let casts = others.flat_map(|other| [(other, F32), (F32, other)]);
    let copies = [(U8, U8), (U16, U16), (I32, I32), (I64, I64), (U8, F16)];
    computations.extend(casts.chain(copies).map(cast));
    computations.extend(
        [F32, F16]
            .map(|dtype| Computation::new(&crate::ops::reduce::softmax::normalise(dtype, false))),
    );

    let kernel = |indexing| move |computation| MapKernel { computation, indexing };
    let largest = [cast((I32, I32)), Computation::of_function(Function::Clamp, F32)];
    gpu::sources(
        computations
            .into_iter()
            .map(kernel(Indexing::USUAL))
            .chain(largest.map(kernel(Indexing::LARGEST))),
    )
}
