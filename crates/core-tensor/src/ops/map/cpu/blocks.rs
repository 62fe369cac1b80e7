//! Cutting a walk into blocks that fit the cache.

use crate::cpu::block::Block;
use crate::walk::{Axis, Walk};

/// The width of a block when an input is transposed. The block's height is then a cache line.
const TRANSPOSED_COLUMNS: usize = 64;
const TRANSPOSED_ELEMENTS: usize = 1024;
/// About how many elements are kept of an input that repeats within a block. More would be pushed
/// out of the first cache by the other inputs.
pub(super) const PERIOD: usize = 512;

/// A row at least this long repays a loop of its own.
const LONG_ROW: usize = 16;

/// Puts the two axes of the blocks first: the innermost one, and the one along which a transposed
/// input is densest. Returns whether there is such an input.
fn arrange<const OPERANDS: usize>(walk: &mut Walk<OPERANDS>) -> bool {
    let transposed = (1..OPERANDS).find_map(|operand| walk.denser_axis(operand));
    walk.axes.resize(walk.axes.len().max(2), Axis::SINGLE);
    walk.axes.swap(1, transposed.unwrap_or(1));
    transposed.is_some()
}

/// Whether an operand has one element for each row of the walk, and the rows are long.
pub(super) fn is_constant_in_rows<const OPERANDS: usize>(
    walk: &Walk<OPERANDS>,
    operand: usize,
) -> bool {
    walk.axes[0].strides[operand] == 0 && walk.axes[0].size >= LONG_ROW
}

/// Whether an operand's rows are contiguous, and follow each other without gaps.
pub(super) fn is_sequential<const OPERANDS: usize>(walk: &Walk<OPERANDS>, operand: usize) -> bool {
    rows_continue([walk.axes[0], walk.axes.get(1).copied().unwrap_or(Axis::SINGLE)], operand)
}

fn rows_continue<const OPERANDS: usize>(
    [along, across]: [Axis<OPERANDS>; 2],
    operand: usize,
) -> bool {
    along.strides[operand] == 1
        && (across.size == 1 || across.strides[operand] == along.size as isize)
}

/// Whether an operand has the same contiguous row for each row of the walk, as a bias does.
pub(super) fn repeats_one_row<const OPERANDS: usize>(
    walk: &Walk<OPERANDS>,
    operand: usize,
) -> bool {
    walk.axes[0].strides[operand] == 1
        && walk.axes.get(1).is_some_and(|across| across.strides[operand] == 0)
}

/// A walk that is cut into blocks along its first two axes. Operand 0 is the result.
pub(super) struct Blocks<const OPERANDS: usize> {
    axes: [Axis<OPERANDS>; 2],
    size: [usize; 2],
    corners: Walk<OPERANDS>,
}

impl<const OPERANDS: usize> Blocks<OPERANDS> {
    /// No block has more than `max_elements`. `has_one_per_row` says for each input whether only the
    /// first element of each row is read.
    pub(super) fn new(
        mut walk: Walk<OPERANDS>,
        max_elements: usize,
        has_one_per_row: &[bool],
    ) -> Self {
        let (most, widest) = match arrange(&mut walk) {
            true => (TRANSPOSED_ELEMENTS, TRANSPOSED_COLUMNS),
            false => (max_elements, max_elements),
        };
        let axes @ [along, across] = [walk.axes[0], walk.axes[1]];
        let columns = along.size.min(widest);
        // If an input has one value for each long row, and a loop needs copies of it, make each row a
        // block. The copies then fill only one period, and not the whole block.
        let needs_copies = |operand: usize| {
            along.strides[operand] == 0
                && across.strides[operand] != 0
                && !has_one_per_row[operand - 1]
        };
        let is_one_row = columns >= 2 * PERIOD && (1..OPERANDS).any(needs_copies);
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

    /// Whether each block of an operand is one run of memory, which the next block continues.
    pub(super) fn is_sequential(&self, operand: usize) -> bool {
        rows_continue(self.axes, operand)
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

/// The first element of each row of a block.
#[inline]
pub(super) fn first_column(Block { start, strides, size }: Block) -> Block {
    Block::line(start, strides[1], size[1])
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
