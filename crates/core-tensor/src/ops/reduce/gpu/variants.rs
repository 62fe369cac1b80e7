//! The classes of reductions that have variants on subgroups.

use core_graph::compute_dtype;
use core_types::{DType, Layout, Result};

use super::{GROUP_ELEMENTS, Kind, Plan};
use crate::Tensor;
use crate::gpu::variants::sizes::{self, RowSizes};
use crate::gpu::variants::{Problem, Variant, Variants};
use crate::gpu::{self, Indexing};
use crate::walk::{Axis, Walk};

/// The most elements of one output that a work group takes alone. Beyond this a thread's chain of
/// additions would be longer than in the plain kernel, and so less accurate.
const MAX_IN_ONE_LAUNCH: usize = 32 * GROUP_ELEMENTS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ReduceProblem {
    kind: Kind,
    from: DType,
    to: DType,
    sizes: RowSizes,
    can_save_a_launch: bool,
}

impl ReduceProblem {
    /// `None` if only the plain kernel serves the reduction.
    pub(super) fn of(
        plan: &Plan,
        source: &Tensor,
        result: &Tensor,
        shifts: Option<&Tensor>,
    ) -> Option<Self> {
        let (device, outputs, count) =
            (result.device(), plan.outputs.count(), plan.elements.count());
        // No launch has more than four threads for each element, unless it is tiny.
        let (rank, largest) = (
            plan.outputs.axes.len().max(plan.elements.axes.len()),
            sizes::product(&[4, outputs, count]),
        );
        // A product of noise underflows, so a check would prove nothing about it.
        let is_suited = plan.kind != Kind::Prod
            && count > 1
            && plan.elements_are_denser()
            && gpu::suits_subgroups(device, source.dtype())
            && Indexing::new(rank, largest, [source, result].into_iter().chain(shifts))
                == Indexing::USUAL;
        is_suited.then(|| Self {
            kind: plan.kind,
            from: source.dtype(),
            to: result.dtype(),
            sizes: RowSizes::new(device.info().class(), outputs, count),
            can_save_a_launch: (GROUP_ELEMENTS + 1..=MAX_IN_ONE_LAUNCH).contains(&count),
        })
    }
}

impl Problem for ReduceProblem {
    fn variants(&self) -> Variants {
        let one_launch = self.can_save_a_launch.then_some(Variant::OneLaunch);
        one_launch.into_iter().chain([Variant::Subgroups]).collect()
    }

    fn is_small(&self) -> bool {
        self.sizes.is_small()
    }

    fn for_check(self) -> Self {
        Self { sizes: self.sizes.for_check(), ..self }
    }

    fn operands(&self) -> Result<Vec<(Layout, DType)>> {
        let (outputs, count) = (self.sizes.rows, self.sizes.sample_length());
        let shifts = match self.kind {
            Kind::SumOfExponentials => Some((outputs, compute_dtype(self.from))),
            Kind::SumOfProducts => Some((count, self.from)),
            _ => None,
        };
        let all = [(outputs, self.to), (outputs * count, self.from)].into_iter().chain(shifts);
        all.map(|(length, dtype)| Ok((Layout::contiguous(&[length])?, dtype))).collect()
    }

    fn run(&self, variant: Variant, tensors: &[Tensor]) -> Result<()> {
        let (kind, count) = (self.kind, self.sizes.sample_length());
        let shift_stride = isize::from(kind == Kind::SumOfExponentials);
        let outputs = Axis { size: self.sizes.rows, strides: [count as isize, 1, shift_stride] };
        let elements = Axis { size: count, strides: [1, 1] };
        let plan = Plan {
            kind,
            outputs: Walk::new([outputs], [0; 3]),
            elements: Walk::new([elements], [0; 2]),
        };
        super::run_as(variant, plan, &tensors[1], &tensors[0], tensors.get(2))
    }
}
