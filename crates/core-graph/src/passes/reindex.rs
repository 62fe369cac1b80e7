//! Carrying a permutation, a flip or a reshape of one operand of a map over to its other operands.

use core_types::Layout;

/// `from` and `to` are two layouts of the same memory. This finds the permutation, flips and reshape
/// that turn the first into the second, and applies them to `operand`, which broadcasts to `from`.
///
/// Returns `None` if either layout has gaps or repeats, or if the reshape of `operand` needs a copy.
pub(super) fn reindex(operand: &Layout, from: &Layout, to: &Layout) -> Option<Layout> {
    let (from_order, to_order) = (MemoryOrder::of(from)?, MemoryOrder::of(to)?);
    let in_order = from_order.apply(operand.expand(from.shape()).ok()?)?;
    let shape = Vec::from_iter(to_order.axes.iter().map(|&axis| to.shape()[axis as usize]));
    to_order.undo(in_order.reshape(&shape).ok()??)
}

/// The flips and the permutation that make a layout contiguous.
struct MemoryOrder {
    flipped: Vec<isize>,
    axes: Vec<isize>,
}

impl MemoryOrder {
    /// `None` if the layout has gaps or repeats elements.
    fn of(layout: &Layout) -> Option<Self> {
        let flipped = (0..).zip(layout.strides()).filter(|(_, stride)| stride.is_negative());
        let order = Self {
            flipped: flipped.map(|(axis, _)| axis).collect(),
            axes: layout.dim_order().axes().iter().map(|&axis| axis as isize).collect(),
        };
        order.apply(layout.clone())?.is_contiguous().then_some(order)
    }

    fn flip(&self, layout: Layout) -> Option<Layout> {
        self.flipped.iter().try_fold(layout, |layout, &axis| layout.flip(axis).ok())
    }

    fn apply(&self, layout: Layout) -> Option<Layout> {
        self.flip(layout)?.permute(&self.axes).ok()
    }

    fn undo(&self, layout: Layout) -> Option<Layout> {
        let mut inverse = self.axes.clone();
        (0..).zip(&self.axes).for_each(|(position, &axis)| inverse[axis as usize] = position);
        self.flip(layout.permute(&inverse).ok()?)
    }
}
