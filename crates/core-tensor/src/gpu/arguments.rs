//! The kinds of argument that several kernels take.

use bytemuck::pod_read_unaligned as read;
use core_graph::{Constant, compute_dtype};
use core_types::internal::{ArgumentList, KernelParameter};
use core_types::{Argument, DType, KernelSource, ParameterType, kernel_arguments};
use smallvec::SmallVec;

use super::indexing::{Indexing, USUAL_RANK};
use crate::number::cast_constant;
use crate::walk::Walk;

/// Packs `bits` into an integer, with the first as the lowest bit.
pub(crate) fn bit_mask(bits: impl Iterator<Item = bool>) -> u32 {
    bits.zip(0..).map(|(bit, position)| u32::from(bit) << position).sum()
}

kernel_arguments! {
    /// A [`Walk`], as `walk.h` reads it.
    pub(crate) struct WalkArguments(indexing: Indexing, operands: usize) {
        rank: i32,
        start: SmallVec<[isize; 8]> = operands,
        sizes: SmallVec<[isize; USUAL_RANK]> = indexing.rank,
        /// For each axis, the stride of each operand.
        strides: SmallVec<[isize; 24]> = indexing.rank * operands,
    }
}

impl WalkArguments {
    pub(crate) fn new<const OPERANDS: usize>(walk: &Walk<OPERANDS>, indexing: Indexing) -> Self {
        Self::of_operands(walk, &std::array::from_fn::<_, OPERANDS, _>(Some), indexing)
    }

    /// For a kernel whose operand `n` is operand `places[n]` of the walk. One that is `None` stays
    /// at position 0.
    pub(crate) fn of_operands<const OPERANDS: usize>(
        walk: &Walk<OPERANDS>,
        places: &[Option<usize>],
        indexing: Indexing,
    ) -> Self {
        let pick =
            |all: [isize; OPERANDS]| places.iter().map(move |place| place.map_or(0, |at| all[at]));
        let mut sizes: SmallVec<_> = walk.axes.iter().map(|axis| axis.size as isize).collect();
        let mut strides: SmallVec<_> =
            walk.axes.iter().flat_map(|axis| pick(axis.strides)).collect();
        sizes.resize(indexing.rank, 1);
        strides.resize(indexing.rank * places.len(), 0);
        Self { rank: walk.axes.len() as i32, start: pick(walk.start).collect(), sizes, strides }
    }
}

/// A number, which a kernel gets in its compute dtype. A complex one is two parameters.
pub(crate) struct NumberArgument(pub(crate) Constant);

impl NumberArgument {
    /// The kernel's expression for the number of `dtype` that is in `parameter`.
    pub(crate) fn text(parameter: &str, dtype: DType) -> String {
        match dtype.is_complex() {
            true => format!("make_complex({parameter}, {parameter}_imaginary)"),
            false => parameter.into(),
        }
    }
}

impl KernelParameter for NumberArgument {
    type Size = DType;

    fn declare(source: KernelSource, name: &str, dtype: DType) -> KernelSource {
        let kind = match compute_dtype(dtype).real() {
            DType::I64 => ParameterType::I64,
            DType::F32 => ParameterType::F32,
            DType::F64 => ParameterType::F64,
            _ => ParameterType::I32,
        };
        let source = source.parameter(name, kind);
        if dtype.is_complex() {
            source.parameter(format!("{name}_imaginary"), kind)
        } else {
            source
        }
    }

    fn append_to<'a>(&'a self, arguments: &mut ArgumentList<'a>) {
        let number = cast_constant(self.0, compute_dtype(self.0.dtype));
        let part_dtype = number.dtype.real();
        arguments.extend(number.bytes().chunks(part_dtype.size()).map(|part| match part_dtype {
            DType::I64 => Argument::I64(read(part)),
            DType::F32 => Argument::F32(read(part)),
            DType::F64 => Argument::F64(read(part)),
            _ => Argument::I32(read(part)),
        }));
    }
}
