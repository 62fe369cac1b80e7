//! Element-wise operations on a GPU.
//!
//! Light operations with the same operands share a kernel, and an argument picks among them. Such
//! a branch is free beside the loads, and it spares a compilation for each.

use core_types::internal::KernelSpec;
use core_types::{Argument, DType, KernelSource, Launch, ParameterType, Result};
use smallvec::SmallVec;

use super::Input;
use super::op::Op;
use crate::Tensor;
use crate::gpu::{self, Indexing, WalkArguments};
use crate::number::{Constant, held};
use crate::walk::{Axis, Walk};

/// What a kernel computes from its inputs' values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Computation {
    /// The first of the operations that share the kernel, and their dtype.
    Family(Op, DType),
    Cast {
        from: DType,
        to: DType,
    },
}

fn are_kin(first: Op, second: Op, dtype: DType) -> bool {
    let shares = |op: Op| op.takes().has(dtype) && !op.is_heavy(dtype);
    let form = |op: Op| (op.inputs(), op.result_dtype(dtype));
    first == second || shares(first) && shares(second) && form(first) == form(second)
}

impl Computation {
    pub(crate) fn of(op: Op, dtype: DType) -> Self {
        Self::Family(
            Op::ALL.iter().copied().find(|&other| are_kin(op, other, dtype)).unwrap_or(op),
            dtype,
        )
    }

    /// Those of the result and of each input.
    fn dtypes(self) -> SmallVec<[DType; 4]> {
        match self {
            Self::Cast { from, to } => [to, from][..].into(),
            Self::Family(op, dtype) => [op.result_dtype(dtype)]
                .into_iter()
                .chain(op.input_dtypes(dtype))
                .take(op.inputs() + 1)
                .collect(),
        }
    }

    /// How many elements a thread computes. Memory reaches its full speed only if each thread has
    /// about 16 bytes on their way at once.
    fn lanes(self) -> usize {
        let widest_input = self.dtypes()[1..].iter().map(|dtype| dtype.size()).max().unwrap_or(4);
        (16 / widest_input).clamp(4, 16)
    }

    pub(crate) fn result_dtype(self) -> DType {
        self.dtypes()[0]
    }

    /// A kernel on `operations.h`, with the parameters that [`arguments`] fills.
    pub(crate) fn source(self, kind: &str, text: &str, indexing: Indexing) -> KernelSource {
        let (dtypes, (op, dtype)) = (
            self.dtypes(),
            match self {
                Self::Family(op, dtype) => (op, dtype),
                Self::Cast { from, .. } => (Op::Copy, from),
            },
        );
        let name = if matches!(self, Self::Cast { .. }) { "cast" } else { op.name() };
        let mut source = gpu::define_maths(
            indexing.source(&format!("{kind}_{name}"), text, &dtypes),
            dtype,
            op.is_heavy(dtype),
        )
        .define("INPUTS", op.inputs())
        .define("Value", gpu::held_name(dtype))
        .define("Unsigned", if dtype == DType::I64 { "u64" } else { "u32" })
        .define("ALL_BITS", if dtype == DType::Bool { "1" } else { "(-1)" })
        .define("IS_INTEGER", u8::from(held(dtype).is_integer()))
        .define("IS_COMPLEX", u8::from(dtype.is_complex()))
        .parameter("operation", ParameterType::I32)
        .parameter("flags", ParameterType::U32)
        .parameter("result", ParameterType::Output);
        let each_lane = |expression: &str| format!("EACH_LANE results[lane] = {expression};");
        let apply = if let Self::Cast { from, to } = self {
            source = gpu::define_cast(source, from, to);
            each_lane("convert(a)")
        } else {
            let others = Op::ALL.iter().filter(|&&other| other != op && are_kin(op, other, dtype));
            let cases: String = others
                .map(|&other| {
                    format!("case {}: {} break; ", other as i32, each_lane(other.expression()))
                })
                .collect();
            format!(
                "switch (operation) {{ {cases}default: {} break; }}",
                each_lane(op.expression())
            )
        };
        source = source.define("APPLY(results, a, b, c)", apply);
        for (number, &dtype) in dtypes.iter().enumerate().skip(1) {
            source = (source.parameter(format!("input_{number}"), ParameterType::Input))
                .parameter(format!("scalar_{number}"), gpu::scalar_type(dtype));
            let mut scalar = format!("args.scalar_{number}");
            if dtype.is_complex() {
                source = source.parameter(format!("imaginary_{number}"), gpu::scalar_type(dtype));
                scalar = format!("complex_of({scalar}, args.imaginary_{number})");
            }
            source = source.define(format!("SCALAR_{number}"), scalar);
        }
        source
    }

    /// `buffers` has the result's and each input's; that of a constant is empty.
    pub(crate) fn arguments<'a>(
        self,
        op: Op,
        mut flags: u32,
        buffers: &[&'a core_types::Buffer],
        constants: [Option<Constant>; 3],
    ) -> gpu::Arguments<'a> {
        let mut inputs = SmallVec::<[_; 9]>::new();
        for (at, &dtype) in self.dtypes()[1..].iter().enumerate() {
            flags |= u32::from(constants[at].is_some()) << (at + 1);
            inputs.push(buffers[at + 1].into());
            inputs.extend(gpu::scalar_arguments(constants[at].unwrap_or(Constant::zero(dtype))));
        }
        [Argument::I32(op as i32), flags.into(), buffers[0].into()]
            .into_iter()
            .chain(inputs)
            .collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Elementwise(Computation, Indexing);

impl KernelSpec for Elementwise {
    fn source(&self) -> KernelSource {
        let Self(computation, indexing) = *self;
        let source = computation.source("each", framestride_shaders::ELEMENTWISE, indexing);
        let source = gpu::in_groups(source).define("LANES", computation.lanes());
        indexing.declare_walk(source, "", computation.dtypes().len())
    }
}

pub(super) fn run(
    op: Op,
    dtype: DType,
    walk: &Walk<4>,
    inputs: &[Input; 3],
    result: &Tensor,
) -> Result<()> {
    let computation = Computation::of(op, dtype);
    match op.inputs() {
        1 => launch(computation, op, &first_sides::<2>(walk), inputs, result),
        2 => launch(computation, op, &first_sides::<3>(walk), inputs, result),
        _ => launch(computation, op, walk, inputs, result),
    }
}

fn first_sides<const SIDES: usize>(walk: &Walk<4>) -> Walk<SIDES> {
    let first = |all: [isize; 4]| std::array::from_fn(|side| all[side]);
    let axes = walk.axes.iter().map(|axis| Axis { size: axis.size, strides: first(axis.strides) });
    Walk { axes: axes.collect(), start: first(walk.start) }
}

/// The tensors are trimmed, and the walk counts in the computation's dtypes.
pub(crate) fn launch<const SIDES: usize>(
    computation: Computation,
    op: Op,
    walk: &Walk<SIDES>,
    inputs: &[Input],
    result: &Tensor,
) -> Result<()> {
    let tensors = [result].into_iter().chain(inputs.iter().filter_map(Input::tensor));
    let (row, dtypes, nothing) = (walk.axes[0], computation.dtypes(), result.queue().allocate(0)?);
    let indexing = Indexing::new(walk.axes.len(), walk.count(), tensors);
    let kernel = result.device().kernel(&Elementwise(computation, indexing))?;

    let (mut buffers, mut constants) = ([result.buffer(), &nothing, &nothing, &nothing], [None; 3]);
    for (at, input) in inputs.iter().enumerate() {
        match input {
            Input::Tensor(tensor) => buffers[at + 1] = tensor.buffer(),
            Input::Constant(constant) => constants[at] = Some(*constant),
        }
    }
    let is_packed = |side: usize| {
        let steps = walk.axes[1..].iter().map(|axis| axis.strides[side]);
        row.strides[side] == 1
            && gpu::moves_fours(
                buffers[side].address(),
                dtypes[side].size(),
                walk.start[side],
                steps,
            )
    };
    let flags =
        (0..SIDES).filter(|&side| is_packed(0) && is_packed(side)).map(|side| 16 << side).sum();

    let walk_arguments = WalkArguments::new(walk, indexing);
    let mut arguments = computation.arguments(op, flags, &buffers, constants);
    arguments.extend(walk_arguments.list());
    let threads = [walk.count() / row.size * row.size.div_ceil(computation.lanes())];
    // SAFETY: the kernel visits only the walk's positions, which lie in the buffers. One thread
    // stores each element, after it has loaded any input at the same place.
    unsafe { result.queue().launch(&kernel, &Launch::new(&threads), &arguments) }.map(drop)
}

/// Every operation on `f32`, the light ones on other common dtypes, and the casts to and from `f32`.
pub(crate) fn standard() -> Vec<KernelSource> {
    use DType::*;
    let mut computations = Vec::new();
    for dtype in [F32, F16, U8, I32, I64, Bool, ComplexF32] {
        let ops = Op::ALL.iter().filter(|op| op.takes().has(dtype));
        for &op in ops.filter(|op| dtype.real() == F32 || !op.is_heavy(dtype)) {
            computations
                .extend(Some(Computation::of(op, dtype)).filter(|new| !computations.contains(new)));
        }
    }
    computations.extend([Op::Exp, Op::Div].map(|op| Computation::of(op, F64)));
    let others = DType::ALL.iter().copied().filter(|&dtype| !dtype.is_complex() && dtype != F32);
    let casts = others.flat_map(|other| [(other, F32), (F32, other)]);
    let moves = [(U8, U8), (U16, U16), (I32, I32), (I64, I64), (U8, F16)];
    computations.extend(casts.chain(moves).map(|(from, to)| Computation::Cast { from, to }));
    let largest = [Computation::Cast { from: I32, to: I32 }, Computation::of(Op::Clamp, F32)];
    let usual =
        computations.into_iter().map(|computation| Elementwise(computation, Indexing::USUAL));
    gpu::sources(
        usual.chain(largest.map(|computation| Elementwise(computation, Indexing::LARGEST))),
    )
}
