//! Programs: operations in the order in which they run, on views of numbered buffers.

use std::ops::Range;

use core_types::internal::ranges_overlap;
use core_types::{DType, Layout};

use crate::{Op, TensorType};

/// A list of operations. Like eager code, they may write in place and through any view.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    /// The memory that views refer to, by its position here.
    pub buffers: Vec<Storage>,
    /// The operations, in the order in which they run.
    pub nodes: Vec<Node>,
}

/// Who can see a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Only the program can, so a pass may remove it. Its contents do not last from run to run.
    Intermediate {
        /// Its size.
        bytes: usize,
    },
    /// The caller can: it is an input, an output, a weight or a state.
    External,
    /// It is external, and shares memory with another of the program's buffers.
    Aliased,
    /// The caller made it, and it never changes.
    Constant,
    /// It is an intermediate that depends on constants alone, so it need be computed only once.
    Folded {
        /// Its size.
        bytes: usize,
    },
}

impl Storage {
    /// Whether it has the same contents in every run.
    pub fn is_constant(self) -> bool {
        matches!(self, Self::Constant | Self::Folded { .. })
    }
}

/// A tensor within a buffer. It has at least one element.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    /// Its buffer's position in [`Program::buffers`].
    pub buffer: usize,
    /// The part of the buffer from its first element to its last.
    pub bytes: Range<usize>,
    /// The type of its elements.
    pub dtype: DType,
    /// Where its elements lie within `bytes`.
    pub layout: Layout,
}

impl View {
    /// Its shape and dtype.
    pub fn tensor_type(&self) -> TensorType<'_> {
        TensorType { shape: self.layout.shape(), dtype: self.dtype }
    }

    /// Whether the two might share a byte.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.buffer == other.buffer && ranges_overlap(&self.bytes, &other.bytes)
    }

    /// Whether the two give the same address for every index, once they are broadcast to one shape.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        (self.buffer, &self.bytes, self.dtype) == (other.buffer, &other.bytes, other.dtype)
            && self.moving_axes().eq(other.moving_axes())
    }

    /// The axis along which elements are nearest in memory, counted from the last.
    pub(crate) fn innermost_axis(&self) -> Option<usize> {
        self.moving_axes()
            .min_by_key(|(_, (_, stride))| stride.unsigned_abs())
            .map(|(axis, _)| axis)
    }

    /// The number from the last, the size and the stride of each axis that does not just repeat one
    /// element, as an axis of size 1 and a broadcast axis do.
    fn moving_axes(&self) -> impl Iterator<Item = (usize, (&usize, &isize))> {
        let from_last = self.layout.shape().iter().zip(self.layout.strides()).rev().enumerate();
        from_last.filter(|&(_, (&size, &stride))| size > 1 && stride != 0)
    }
}

/// What a node does.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "nearly every node is an operation")]
pub enum Action {
    /// A primitive operation, which writes every element of its one output.
    Op(Op),
    /// Work that only the executor knows, by this number, such as a pass of an FFT. It may read
    /// its outputs too, and leave parts of them as they are.
    Custom(usize),
}

/// One step of a program.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// What it does.
    pub action: Action,
    /// What it reads.
    pub inputs: Vec<View>,
    /// What it writes.
    pub outputs: Vec<View>,
}

impl Node {
    pub(crate) fn of(op: Op, inputs: Vec<View>, result: View) -> Self {
        Self { action: Action::Op(op), inputs, outputs: vec![result] }
    }

    /// Its inputs and its outputs.
    pub fn operands(&self) -> impl Iterator<Item = &View> {
        self.inputs.iter().chain(&self.outputs)
    }

    /// All that it may read.
    pub(crate) fn reads(&self) -> impl Iterator<Item = &View> {
        let is_custom = matches!(self.action, Action::Custom(_));
        self.inputs.iter().chain(self.outputs.iter().filter(move |_| is_custom))
    }
}
