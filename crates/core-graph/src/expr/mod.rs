//! Element-wise expressions.

mod dialect;
mod function;
mod functions;
pub mod scalar;
mod symbol;

use core_types::DType;
use smallvec::SmallVec;

pub use self::dialect::{Cost, dialect_type};
pub use self::function::{Function, formulas};

/// A value within an [`Expr`]. The inputs are numbered first, and then the result of each step.
pub type ValueId = usize;

/// What a step of an expression does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StepKind {
    /// Applies a function to operands of this dtype.
    Apply(Function, DType),
    /// Converts one operand to the step's dtype. Both dtypes are complex, or neither is.
    Cast,
}

/// One node of an expression.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    /// What it does.
    pub kind: StepKind,
    /// Inputs, or the results of earlier steps.
    pub operands: SmallVec<[ValueId; 3]>,
    /// The dtype of its result. The result is rounded to this even if it is never stored, so an
    /// expression gives the same values as its steps would one at a time.
    pub dtype: DType,
}

/// A typed expression over one element of each input.
///
/// It is a tree whose subtrees may be shared, stored with each step after its operands. Its result
/// is that of the last step, or its only input if it has no steps. An expression is the key of its
/// GPU kernel, [prints](Self::to_dialect) as that kernel's text, and is what the CPU evaluates.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expr {
    inputs: SmallVec<[DType; 4]>,
    steps: SmallVec<[Step; 1]>,
}

impl Expr {
    /// An expression with no steps yet.
    pub fn new(inputs: impl IntoIterator<Item = DType>) -> Self {
        Self { inputs: inputs.into_iter().collect(), steps: SmallVec::new() }
    }

    /// One function, applied to `dtype`, which it accepts.
    pub fn function(function: Function, dtype: DType) -> Self {
        let mut expr = Self { inputs: function.operand_dtypes(dtype), steps: SmallVec::new() };
        expr.push_function(function, &[0, 1, 2][..function.arity()]);
        expr
    }

    /// A conversion, or a plain copy if the dtypes are the same.
    pub fn cast(from: DType, to: DType) -> Self {
        let mut expr = Self::new([from]);
        expr.push_cast(0, to);
        expr
    }

    /// Adds a step that applies `function`, and returns its result.
    ///
    /// # Panics
    /// If the function does not accept such operands.
    pub fn push_function(&mut self, function: Function, operands: &[ValueId]) -> ValueId {
        let dtype = self.dtype(operands[operands.len() - 1]);
        let given = operands.iter().map(|&operand| self.dtype(operand));
        assert!(given.eq(function.operand_dtypes(dtype)), "the operands of {}", function.name());
        let result = function.result_dtype(dtype).expect("the function accepts the dtype");
        self.push(StepKind::Apply(function, dtype), operands.into(), result)
    }

    /// Adds a step that converts `value`, unless it has that dtype already. Returns the result.
    ///
    /// # Panics
    /// If only one of the two dtypes is complex.
    pub fn push_cast(&mut self, value: ValueId, dtype: DType) -> ValueId {
        assert_eq!(self.dtype(value).is_complex(), dtype.is_complex());
        if self.dtype(value) == dtype {
            return value;
        }
        self.push(StepKind::Cast, [value][..].into(), dtype)
    }

    /// Adds the steps of `other`, with `arguments` in place of its inputs. Returns its result.
    pub(crate) fn push_expr(&mut self, other: &Self, arguments: &[ValueId]) -> ValueId {
        let mut values = arguments.to_vec();
        for step in &other.steps {
            let operands = step.operands.iter().map(|&operand| values[operand]).collect();
            values.push(self.push(step.kind, operands, step.dtype));
        }
        values[other.result()]
    }

    fn push(&mut self, kind: StepKind, operands: SmallVec<[ValueId; 3]>, dtype: DType) -> ValueId {
        self.steps.push(Step { kind, operands, dtype });
        self.result()
    }

    /// The dtype of each input.
    pub fn inputs(&self) -> &[DType] {
        &self.inputs
    }

    /// The steps, each after those whose results it uses.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The dtype of every value, in the order of their numbers.
    pub fn dtypes(&self) -> impl Iterator<Item = DType> {
        self.inputs.iter().copied().chain(self.steps.iter().map(|step| step.dtype))
    }

    /// The dtype of one value.
    pub fn dtype(&self, value: ValueId) -> DType {
        match value.checked_sub(self.inputs.len()) {
            None => self.inputs[value],
            Some(step) => self.steps[step].dtype,
        }
    }

    /// The value of the whole expression.
    pub fn result(&self) -> ValueId {
        self.inputs.len() + self.steps.len() - 1
    }

    /// The dtype of the whole expression.
    pub fn result_dtype(&self) -> DType {
        self.dtype(self.result())
    }

    /// Whether it is one conversion, or a plain copy.
    pub fn is_cast(&self) -> bool {
        matches!(self.steps[..], [] | [Step { kind: StepKind::Cast, .. }])
    }

    /// The function and its dtype, if this is what [`Expr::function`] makes.
    pub fn as_function(&self) -> Option<(Function, DType)> {
        let [Step { kind: StepKind::Apply(function, dtype), operands, .. }] = &self.steps[..]
        else {
            return None;
        };
        operands.iter().copied().eq(0..self.inputs.len()).then_some((*function, *dtype))
    }
}
