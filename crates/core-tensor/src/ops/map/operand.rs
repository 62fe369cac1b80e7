//! The operands of an element-wise method, each of which is an array or a number.

use core_graph::{Expr, Function, Map, check_dtype, check_same_dtype};
use core_types::{DType, Error, Result};

use crate::{Number, Tensor};

/// A tensor, or a [`Number`] in its place; and the same for textures. It is made with `into`.
#[derive(Debug)]
pub struct Operand<'a, T = Tensor>(pub(super) Given<'a, T>);

#[derive(Debug)]
pub(super) enum Given<'a, T> {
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
    /// The tensor or the texture, unless this is a number.
    pub(crate) fn array(&self) -> Option<&T> {
        match &self.0 {
            Given::Borrowed(array) => Some(array),
            Given::Owned(array) => Some(array),
            Given::Number(_) => None,
        }
    }
}

/// The map that applies `function` to these operands. The arrays decide its dtype, and the numbers
/// are converted to suit.
pub(crate) fn function_map<T>(
    function: Function,
    operands: &[Operand<'_, T>],
    dtype_of: fn(&T) -> DType,
) -> Result<Map> {
    let name = function.name();
    assert_eq!(operands.len(), function.arity(), "the operands of {name}");
    let (conditions, values) = operands.split_at(usize::from(function.is_choice()));
    for condition in conditions {
        let array = condition.array();
        let array = array.ok_or_else(|| Error::invalid(name, "the condition must be a tensor"))?;
        check_dtype(name, DType::Bool, dtype_of(array))?;
    }
    let mut dtypes = values.iter().filter_map(Operand::array).map(dtype_of);
    let dtype = dtypes.next().ok_or_else(|| match function.is_choice() {
        true => Error::invalid(name, "one of the choices must be a tensor, to give the dtype"),
        false => Error::invalid(name, "one of the operands must be a tensor"),
    })?;
    dtypes.try_for_each(|other| check_same_dtype(name, dtype, other))?;
    function.accepts().check(name, dtype)?;

    let constant = |operand: &Operand<'_, T>| match operand.0 {
        Given::Number(number) if function.is_choice() => number.in_dtype(name, dtype).map(Some),
        Given::Number(number) if function.is_predicate() => {
            number.for_comparison(name, dtype).map(Some)
        }
        Given::Number(number) => number.for_arithmetic(name, dtype).map(Some),
        _ => Ok(None),
    };
    let numbers = operands.iter().map(constant).collect::<Result<_>>()?;
    Ok(Map { name, expr: Expr::function(function, dtype), numbers })
}
