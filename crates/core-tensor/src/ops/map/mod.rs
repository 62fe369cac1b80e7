//! Element-wise operations, with broadcasting.

pub(crate) mod cpu;
pub(crate) mod gpu;
mod methods;
pub(crate) mod operand;
mod operators;

use core_graph::{Expr, Function, Map, Op};
use core_types::{DType, Layout, Result};
use smallvec::{SmallVec, smallvec};

use self::operand::{Operand, function_map};
use crate::checks::{check_apart, check_destination, origin};
use crate::destination::layout_like;
use crate::walk::Walk;
use crate::{Number, Tensor, ops};

/// The room for operands in the walk of one function: its result and up to three inputs.
const FUNCTION_OPERANDS: usize = 4;
/// The same for a fused expression.
const FUSED_OPERANDS: usize = Map::MAX_TENSORS + 1;

/// Applies `function` to operands of which any may be a number, even the first.
///
/// # Errors
/// Those of the function's method; or if no operand is a tensor, or a condition is not one.
///
/// # Panics
/// If the function takes another number of operands.
pub fn apply_elementwise(
    function: Function,
    operands: &[Operand<'_>],
    destination: Option<&Tensor>,
) -> Result<Tensor> {
    Tensor::apply(function, operands, destination)
}

impl Tensor {
    pub(crate) fn apply(
        function: Function,
        operands: &[Operand<'_>],
        destination: Option<&Self>,
    ) -> Result<Self> {
        let map = function_map(function, operands, Self::dtype)?;
        let inputs: SmallVec<[_; 3]> = operands.iter().filter_map(Operand::array).collect();
        ops::apply(&Op::Map(map), &inputs, destination)
    }

    /// Whether each element is at the same address as the other's, so that one can be computed from
    /// the other in place.
    pub(crate) fn is_same_view(&self, other: &Self) -> bool {
        let mut axes = self.shape().iter().zip(self.strides().iter().zip(other.strides()));
        self.buffer().overlaps(other.buffer())
            && (self.dtype().size(), self.shape(), origin(self))
                == (other.dtype().size(), other.shape(), origin(other))
            && axes.all(|(&size, (ours, theirs))| size == 1 || ours == theirs)
    }

    /// Sets every element to `value`.
    ///
    /// # Errors
    /// If the value does not suit the dtype, or the tensor overlaps itself.
    pub fn fill(&self, value: impl Into<Number>) -> Result<()> {
        let dtype = self.dtype();
        check_destination("fill", self, self.shape(), dtype, self.device())?;
        let numbers = smallvec![Some(value.into().in_dtype("fill", dtype)?)];
        ops::run(&Op::Map(Map { name: "fill", expr: Expr::cast(dtype, dtype), numbers }), &[], self)
    }
}

/// The result of a map. Unlike that of other operations it may be one of the inputs, and a new one
/// has the dim order of the first input that is not broadcast.
pub(super) fn resolve(
    operation: &'static str,
    destination: Option<&Tensor>,
    (shape, dtype): (&[usize], DType),
    inputs: &[&Tensor],
) -> Result<Tensor> {
    let Some(destination) = destination else {
        let model = inputs.iter().find(|input| input.shape() == shape).unwrap_or(&inputs[0]);
        return Tensor::allocate(layout_like(shape, model.layout())?, dtype, inputs[0].queue());
    };
    check_destination(operation, destination, shape, dtype, inputs[0].device())?;
    (inputs.iter().filter(|input| !input.is_same_view(destination)))
        .try_for_each(|input| check_apart(operation, destination, input))?;
    Ok(destination.clone())
}

/// The inputs broadcast to the result. Each is either apart from the result, or the same view.
pub(super) fn run(map: &Map, inputs: &[&Tensor], result: &Tensor) -> Result<()> {
    let result = result.trimmed()?;
    let inputs =
        inputs.iter().map(|input| input.trimmed()).collect::<Result<SmallVec<[_; 3]>>>()?;
    if map.is_copy() && map.expr.steps().is_empty() && inputs[0].buffer().overlaps(result.buffer())
    {
        // Fusion has turned a copy there and back into a copy onto itself.
        Ok(())
    } else if map.is_copy() && !inputs[0].buffer().overlaps(result.buffer()) {
        // SAFETY: they are apart.
        unsafe { ops::copy::copy_elements(map.name, &inputs[0], &result) }
    } else if inputs.len() < FUNCTION_OPERANDS {
        run_walk::<FUNCTION_OPERANDS>(map, &inputs, &result)
    } else {
        run_walk::<FUSED_OPERANDS>(map, &inputs, &result)
    }
}

fn run_walk<const OPERANDS: usize>(map: &Map, inputs: &[Tensor], result: &Tensor) -> Result<()> {
    let mut layouts: [Option<&Layout>; OPERANDS] = [None; _];
    for (layout, tensor) in layouts.iter_mut().zip([result].into_iter().chain(inputs)) {
        *layout = Some(tensor.layout());
    }
    let walk = Walk::over(layouts);
    tracing::trace!(operation = map.name, ?walk, expr = ?map.expr);
    if result.device().is_cpu() {
        cpu::run(map, walk, inputs, result)
    } else {
        gpu::run(map, &walk, inputs, result)
    }
}
