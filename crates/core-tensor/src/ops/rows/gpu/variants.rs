//! The classes of softmaxes and norms that have variants on subgroups.

use core_graph::{AxisSet, Norm, NormKind};
use core_types::{DType, Layout, Result};

use super::{Division, Method, Plan, RowFunction};
use crate::Tensor;
use crate::gpu::variants::sizes::RowSizes;
use crate::gpu::variants::{Problem, Variant, Variants};
use crate::gpu::{self, Indexing};
use crate::ops::reduce::softmax;
use crate::ops::{norm, rows};

const SAMPLE_EPSILON: f64 = 1e-5;
/// The channels in a grouped row of a sample.
const SAMPLE_CHANNELS: usize = 2;

/// Its sample has the shape `[rows, channels, length]`, in which a row is the last two axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct RowsProblem {
    function: RowFunction,
    dtype: DType,
    method: Method,
    sizes: RowSizes,
}

impl RowsProblem {
    /// `None` if only the plain kernels serve the rows.
    pub(super) fn of(plan: &Plan, division: Division, result: &Tensor) -> Option<Self> {
        let (device, dtype) = (result.device(), result.dtype());
        let (rows, count) = (plan.rows.count(), plan.elements.count());
        let is_suited = count > 1
            && plan.elements_are_denser()
            && gpu::suits_subgroups(device, dtype)
            && division.indexing == Indexing::USUAL;
        is_suited.then(|| Self {
            function: plan.function,
            dtype,
            method: division.method,
            sizes: RowSizes::new(device.info().class(), rows, count),
        })
    }

    fn norm(&self) -> Option<Norm> {
        let (kind, has_bias) = match self.function {
            RowFunction::Softmax | RowFunction::LogSoftmax => return None,
            RowFunction::LayerNorm => (NormKind::Layer, true),
            RowFunction::RmsNorm => (NormKind::Rms, false),
        };
        Some(Norm { kind, axes_count: 2, has_weight: true, has_bias, epsilon: SAMPLE_EPSILON })
    }
}

impl Problem for RowsProblem {
    fn variants(&self) -> Variants {
        match self.method {
            Method::Held { .. } => [Variant::Subgroups][..].into(),
            Method::Streamed { .. } => [Variant::OneLaunch][..].into(),
        }
    }

    /// A streamed row saves several launches, which is worth most where the rows are small.
    fn is_small(&self) -> bool {
        matches!(self.method, Method::Held { .. }) && self.sizes.is_small()
    }

    fn for_check(self) -> Self {
        Self { sizes: self.sizes.for_check(), ..self }
    }

    fn operands(&self) -> Result<Vec<(Layout, DType)>> {
        let count = self.sizes.sample_length();
        let (channels, parameters) = match self.method {
            Method::GROUPED => (SAMPLE_CHANNELS, [SAMPLE_CHANNELS, 1]),
            _ => (1, [1, count]),
        };
        let whole = Layout::contiguous(&[self.sizes.rows, channels, count.div_ceil(channels)])?;
        let mut layouts = vec![whole; 2];
        let inputs = self.norm().map_or(1, Norm::input_count);
        layouts.resize(1 + inputs, Layout::contiguous(&parameters)?);
        Ok(layouts.into_iter().map(|layout| (layout, self.dtype)).collect())
    }

    fn run(&self, variant: Variant, tensors: &[Tensor]) -> Result<()> {
        let (result, source, affine) = (&tensors[0], &tensors[1], [tensors.get(2), tensors.get(3)]);
        let axes = AxisSet::from_iter([1, 2]);
        let (plan, trimmed) =
            rows::plan((self.function, SAMPLE_EPSILON), axes, source, affine, result)?;
        let division = Division::of(&plan, &trimmed).expect("its rows are like those of its class");
        debug_assert_eq!(division.method, self.method);
        if super::run_as(variant, division, &plan, &trimmed)? {
            return Ok(());
        }
        match self.norm() {
            Some(norm) => norm::composed::run(norm, source, affine, result),
            None => {
                softmax::composed(axes, self.function == RowFunction::LogSoftmax, source, result)
            }
        }
    }
}
