//! The arguments of a generated kernel.

use core_types::internal::{ArgumentList, Input, KernelParameter, Numbered, Output};
use core_types::{Argument, DType, KernelSource, kernel_arguments};
use smallvec::SmallVec;

/// How many buffers one side of a pass has.
#[derive(Clone, Copy)]
pub(super) struct BufferCounts {
    /// Two for planar data, and otherwise one.
    pub(super) operand: usize,
    pub(super) callback_data: usize,
}

kernel_arguments! {
    pub(super) struct Arguments<'a>(counts: [BufferCounts; 2], precision: DType, numbers: usize) {
        pub(super) input: Numbered<Input<'a>> = vec![(); counts[0].operand],
        pub(super) load_data: Numbered<Input<'a>> = vec![(); counts[0].callback_data],
        pub(super) output: Numbered<Output<'a>> = vec![(); counts[1].operand],
        pub(super) store_data: Numbered<Input<'a>> = vec![(); counts[1].callback_data],
        /// Twiddle factors, and the tables of Bluestein's or Rader's method.
        pub(super) tables: Input<'a>,
        pub(super) scale: Scalar = precision,
        /// Sizes, strides and offsets, in the order in which the generator asked for them.
        pub(super) numbers: SmallVec<[isize; 16]> = numbers,
    }
}

/// The kernel's expression for a buffer of a side's operand. `part` is 1 for the imaginary parts of
/// planar data, and otherwise 0.
pub(super) fn operand_buffer(side: usize, part: usize) -> String {
    format!("args.{}_{}", ["input", "output"][side], part + 1)
}

/// The kernel's expression for one of the tensors of a side's callbacks, counted from 0.
pub(super) fn callback_buffer(side: usize, tensor: usize) -> String {
    format!("args.{}_{}", ["load_data", "store_data"][side], tensor + 1)
}

/// A real number that is passed in the precision of the kernel.
pub(super) struct Scalar {
    pub(super) value: f64,
    pub(super) precision: DType,
}

impl KernelParameter for Scalar {
    type Size = DType;

    fn declare(source: KernelSource, name: &str, precision: DType) -> KernelSource {
        match precision {
            DType::F64 => f64::declare(source, name, ()),
            _ => f32::declare(source, name, ()),
        }
    }

    fn append_to<'a>(&'a self, arguments: &mut ArgumentList<'a>) {
        arguments.push(match self.precision {
            DType::F64 => Argument::F64(self.value),
            _ => Argument::F32(self.value as f32),
        });
    }
}
