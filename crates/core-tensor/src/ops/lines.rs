//! The iteration space of an operation that works along one axis.

use core_graph::shape::with_an_axis;
use core_types::internal::resolve_axis_of;
use core_types::{Result, kernel_arguments};

use crate::Tensor;
use crate::gpu::{Indexing, WalkArguments};
use crate::walk::{Axis, Walk};

impl Tensor {
    /// Resolves the axis of such an operation, and gives its size too.
    pub(super) fn line_axis(&self, operation: &'static str, axis: isize) -> Result<(usize, usize)> {
        let shape = with_an_axis(self.shape());
        resolve_axis_of(operation, axis, shape).map(|axis| (axis, shape[axis]))
    }

    /// The same elements, trimmed, and with one axis if this is a scalar.
    pub(super) fn as_lines(&self) -> Result<Self> {
        if self.shape().is_empty() { self.unsqueeze(0)?.trimmed() } else { self.trimmed() }
    }
}

/// The lines of several operands along one axis.
#[derive(Clone, Debug)]
pub(super) struct Lines<const OPERANDS: usize> {
    /// Where each line starts.
    pub(super) starts: Walk<OPERANDS>,
    /// The length of a line, and each operand's stride along it.
    pub(super) along: Axis<OPERANDS>,
}

impl<const OPERANDS: usize> Lines<OPERANDS> {
    /// The lines of `shape`, which is not empty. Each operand has its rank, and is at least as large
    /// along the other axes.
    pub(super) fn new(shape: &[usize], axis: usize, operands: [&Tensor; OPERANDS]) -> Self {
        let of = |axis: usize| Axis {
            size: shape[axis],
            strides: operands.map(|operand| operand.strides()[axis]),
        };
        let others = (0..shape.len()).rev().filter(|&other| other != axis).map(of);
        let start = operands.map(|operand| operand.layout().offset() as isize);
        Self { starts: Walk::new(others, start), along: of(axis) }
    }

    /// Whether operand 0 has neighbouring lines nearer to each other than the elements of one line.
    /// It is then faster to take a step in many lines together.
    pub(super) fn are_interleaved(&self) -> bool {
        let across = self.starts.axes[0];
        across.size > 1 && across.strides[0].abs() < self.along.strides[0].abs()
    }
}

kernel_arguments! {
    /// How [`Lines`] are shared among a GPU's threads, as `lines.h` reads it.
    pub(super) struct LineArguments(indexing: Indexing, operands: usize) {
        /// How many lines there are.
        count: usize,
        /// How many threads each line has.
        threads: usize,
        /// Whether neighbouring threads take neighbouring lines, and not parts of one line.
        are_interleaved: i32,
        starts: WalkArguments = (indexing, operands),
    }
}

impl LineArguments {
    pub(super) fn new<const OPERANDS: usize>(
        lines: &Lines<OPERANDS>,
        threads: usize,
        indexing: Indexing,
    ) -> Self {
        Self {
            count: lines.starts.count(),
            threads,
            are_interleaved: lines.are_interleaved().into(),
            starts: WalkArguments::new(&lines.starts, indexing),
        }
    }
}
