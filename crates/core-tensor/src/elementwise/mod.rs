//! Operations on each element, with broadcasting.

pub(crate) mod cpu;
mod functions;
pub(crate) mod kernel;
pub(crate) mod methods;
pub(crate) mod op;
mod operators;

use core_types::{DType, Error, Result};

use self::op::Op;
use crate::checks::{Description, Shape, broadcast, check_apart, check_destination, check_dtype};
use crate::destination::layout_like;
use crate::number::Constant;
use crate::walk::Walk;
use crate::{Number, Tensor};

/// A tensor, or a [`Number`] in its place; and the same for textures. It is made with `into`.
#[derive(Debug)]
pub struct Operand<'a, T = Tensor>(pub(crate) Given<'a, T>);

#[derive(Debug)]
pub(crate) enum Given<'a, T> {
    Borrowed(&'a T),
    Owned(T),
    Number(Number),
}

impl<T, N: Into<Number>> From<N> for Operand<'_, T> {
    fn from(number: N) -> Self {
        Self(Given::Number(number.into()))
    }
}

impl<T> Operand<'_, T> {
    pub(crate) fn array(&self) -> Option<&T> {
        match &self.0 {
            Given::Borrowed(array) => Some(array),
            Given::Owned(array) => Some(array),
            Given::Number(_) => None,
        }
    }
}

/// An operation whose operands fit together.
pub(crate) struct Signature {
    pub(crate) op: Op,
    /// That of the operands, other than a condition.
    pub(crate) dtype: DType,
    pub(crate) shape: Shape,
    /// For each input that is a number.
    pub(crate) constants: [Option<Constant>; 3],
}

impl Signature {
    /// At least one operand is an array, and a condition is.
    pub(crate) fn new<T>(
        op: Op,
        operands: &[Operand<'_, T>],
        describe: fn(&T) -> Description<'_>,
    ) -> Result<Self> {
        let (name, arrays) = (op.name(), operands.iter().filter_map(Operand::array).map(describe));
        let first = arrays.clone().next().expect("there is one");
        if op == Op::Where {
            check_dtype(name, DType::Bool, first.dtype)?;
        }
        let mut values = arrays.clone().skip(usize::from(op == Op::Where));
        let leader = values.next().ok_or_else(|| {
            Error::invalid(name, "one of the choices must be a tensor, to give the dtype")
        })?;
        first.device.expect_same(name, leader.device)?;
        values.try_for_each(|other| leader.expect_alike(name, other))?;
        let (op, dtype) = (op.for_dtype(leader.dtype), leader.dtype);
        op.takes().check(name, dtype)?;

        let mut constants = [None; 3];
        for (constant, operand) in constants.iter_mut().zip(operands) {
            if let Given::Number(number) = operand.0 {
                *constant = Some(if op.only_moves() {
                    number.in_dtype(name, dtype)?
                } else if op.gives_bool() {
                    number.for_comparison(name, dtype)?
                } else {
                    number.for_arithmetic(name, dtype)?
                });
            }
        }
        let shape = arrays.skip(1).try_fold(first.shape.into(), |shape: Shape, other| {
            broadcast(name, &shape, other.shape)
        })?;
        Ok(Self { op, dtype, shape, constants })
    }

    pub(crate) fn result_dtype(&self) -> DType {
        self.op.result_dtype(self.dtype)
    }
}

/// One input of an operation that is ready to run.
#[derive(Clone)]
pub(crate) enum Input {
    Tensor(Tensor),
    Constant(Constant),
}

impl Input {
    pub(crate) fn tensor(&self) -> Option<&Tensor> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            Self::Constant(_) => None,
        }
    }
}

/// Applies `op` to operands of which any may be a number, the first too.
///
/// # Errors
/// Those of the method of [`Tensor`] for `op`; or if no operand is a tensor, or a condition is not.
///
/// # Panics
/// If `op` takes another number of operands.
pub fn apply_elementwise(
    op: Op,
    operands: &[Operand<'_>],
    destination: Option<&Tensor>,
) -> Result<Tensor> {
    assert_eq!(operands.len(), op.inputs(), "the operands of {}", op.name());
    let candidates = if op == Op::Where { &operands[..1] } else { operands };
    if candidates.iter().all(|operand| operand.array().is_none()) {
        let which = if op == Op::Where { "the condition" } else { "one of the operands" };
        return Err(Error::invalid(op.name(), format!("{which} must be a tensor")));
    }
    Tensor::apply(op, operands, destination)
}

impl Tensor {
    pub(crate) fn apply(
        op: Op,
        operands: &[Operand<'_>],
        destination: Option<&Self>,
    ) -> Result<Self> {
        let signature = Signature::new(op, operands, Self::describe)?;
        let (name, shape, dtype) = (op.name(), &signature.shape[..], signature.result_dtype());
        let tensors = operands.iter().filter_map(Operand::array);
        let first = tensors.clone().next().expect("the signature has one");
        let result = if let Some(destination) = destination {
            check_destination(name, destination, shape, dtype, first.device())?;
            (tensors.filter(|tensor| !tensor.is_same_view(destination)))
                .try_for_each(|tensor| check_apart(name, destination, tensor))?;
            destination.clone()
        } else {
            let model = tensors.clone().find(|tensor| tensor.shape() == shape).unwrap_or(first);
            Self::allocate(layout_like(shape, model.layout())?, dtype, first.queue())?
        };
        let input = |at: usize| match operands.get(at).and_then(Operand::array) {
            Some(tensor) => Input::Tensor(tensor.clone()),
            None => Input::Constant(signature.constants[at].unwrap_or(Constant::zero(DType::Bool))),
        };
        run(signature.op, signature.dtype, [0, 1, 2].map(input), &result)?;
        Ok(result)
    }

    /// Whether each element is the very same as the other's, so that one can be computed in place.
    pub(crate) fn is_same_view(&self, other: &Self) -> bool {
        let mut axes = self.shape().iter().zip(self.strides().iter().zip(other.strides()));
        self.buffer().overlaps(other.buffer())
            && (self.dtype().size(), self.shape(), crate::checks::origin(self))
                == (other.dtype().size(), other.shape(), crate::checks::origin(other))
            && axes.all(|(&size, (ours, theirs))| size == 1 || ours == theirs)
    }

    /// Sets every element to `value`.
    ///
    /// # Errors
    /// If the value does not suit the dtype, or the tensor overlaps itself.
    pub fn fill(&self, value: impl Into<Number>) -> Result<()> {
        check_destination("fill", self, self.shape(), self.dtype(), self.device())?;
        let (value, unused) =
            (value.into().in_dtype("fill", self.dtype())?, Constant::zero(DType::Bool));
        run(Op::Copy, self.dtype(), [value, unused, unused].map(Input::Constant), self)
    }
}

/// The operands have passed their checks.
pub(crate) fn run(op: Op, dtype: DType, mut inputs: [Input; 3], result: &Tensor) -> Result<()> {
    if result.layout().is_empty() {
        return Ok(());
    }
    let result = result.trimmed()?;
    for input in &mut inputs {
        if let Input::Tensor(tensor) = input {
            *tensor = tensor.trimmed()?;
        }
    }
    let [first, second, third] = inputs.each_ref().map(|input| input.tensor().map(Tensor::layout));
    let walk = Walk::over([Some(result.layout()), first, second, third]);
    tracing::trace!(operation = op.name(), ?walk, %dtype);
    if result.device().is_cpu() {
        cpu::run(op, dtype, walk, &inputs, &result)
    } else {
        kernel::run(op, dtype, &walk, &inputs, &result)
    }
}
