//! Cutting a walk into blocks that fit the cache.

use crate::cpu::block::Block;
use crate::walk::{Axis, Walk};

/// The width of a block when an input is transposed. The block's height is then a cache line.
const TRANSPOSED_COLUMNS: usize = 64;
const TRANSPOSED_ELEMENTS: usize = 1024;
/// About how many elements are kept of an input that repeats within a block. More would be pushed
/// out of the first cache by the other inputs.
pub(super) const PERIOD: usize = 512;

/// A walk that is cut into blocks along its first two axes. Operand 0 is the result.
pub(super) struct Blocks<const OPERANDS: usize> {
    axes: [Axis<OPERANDS>; 2],
    size: [usize; 2],
    corners: Walk<OPERANDS>,
}

impl<const OPERANDS: usize> Blocks<OPERANDS> {
    /// No block has more than `most_elements`.
    pub(super) fn new(mut walk: Walk<OPERANDS>, most_elements: usize) -> Self {
        let transposed = (1..OPERANDS).find_map(|operand| walk.denser_axis(operand));
        walk.axes.resize(walk.axes.len().max(2), Axis::SINGLE);
        walk.axes.swap(1, transposed.unwrap_or(1));
        let axes @ [along, across] = [walk.axes[0], walk.axes[1]];
        let (most, widest) = match transposed {
            Some(_) => (TRANSPOSED_ELEMENTS, TRANSPOSED_COLUMNS),
            None => (most_elements, most_elements),
        };
        let columns = along.size.min(widest);
        // If an input has one value for each long row, make each row a block. That value then needs
        // to be written out only for one period, and not for the whole block.
        let is_constant_in_rows =
            |operand: usize| along.strides[operand] == 0 && across.strides[operand] != 0;
        let is_one_row = columns >= 2 * PERIOD && (1..OPERANDS).any(is_constant_in_rows);
        let size = [columns, if is_one_row { 1 } else { across.size.min(most / columns) }];
        Self { axes, size, corners: walk.in_tiles(&size) }
    }

    pub(super) fn count(&self) -> usize {
        self.corners.count()
    }

    /// The elements in a whole block.
    pub(super) fn elements(&self) -> usize {
        self.size[0] * self.size[1]
    }

    /// Gives the block of this number in any operand.
    #[inline]
    pub(super) fn at(&self, number: usize) -> impl Fn(usize) -> Block {
        let (start, counts) =
            (self.corners.position(number), [0, 1].map(|axis| self.corners.axes[axis].size));
        let place = [number % counts[0], number / counts[0] % counts[1]];
        let size = [0, 1]
            .map(|axis| self.size[axis].min(self.axes[axis].size - place[axis] * self.size[axis]));
        move |operand| Block {
            start: start[operand],
            strides: self.axes.map(|axis| axis.strides[operand]),
            size,
        }
    }
}

/// The part of an input's block that must be read. A broadcast input repeats within the block, so
/// only its first [`PERIOD`] elements or so are needed.
#[inline]
pub(super) fn one_period(block: Block) -> Block {
    let size = match (block.size, block.strides) {
        ([_, 1], [0, _]) | (_, [0, 0]) => [block.len().min(PERIOD), 1],
        // A short row is taken a power of two times, so that the period is whole vectors.
        ([columns, rows], [_, 0]) => {
            [columns, PERIOD.div_ceil(columns).next_power_of_two().min(rows)]
        }
        (size, _) => size,
    };
    Block { size, ..block }
}
