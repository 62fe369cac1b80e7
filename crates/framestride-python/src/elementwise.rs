//! The element-wise functions, which derive from the table in `core-graph`.

use core_graph::{Function, with_function_table};
use core_tensor::internal::{apply_elementwise, check_destination};
use core_tensor::{Number, Operand, Tensor};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::arguments::{GivenTensor, TensorOrNumber};
use crate::operations::{Object, produce};
use crate::promotion::{Kind, Plan, check_storable, in_dtype};

/// An operand that can be used without the GIL.
#[derive(Clone, Copy)]
enum Value<'a> {
    Tensor(&'a Tensor),
    Number(Number),
}

impl<'a> Value<'a> {
    fn of(given: &'a TensorOrNumber<'_>) -> Self {
        match given {
            TensorOrNumber::Tensor(tensor) => Self::Tensor(tensor),
            TensorOrNumber::Number(number) => Self::Number(*number),
        }
    }

    fn tensor(&self) -> Option<&'a Tensor> {
        if let Self::Tensor(tensor) = *self { Some(tensor) } else { None }
    }

    fn number(&self) -> Option<Number> {
        if let Self::Number(number) = *self { Some(number) } else { None }
    }

    fn operand(self) -> Operand<'a> {
        match self {
            Self::Tensor(tensor) => tensor.into(),
            Self::Number(number) => number.into(),
        }
    }
}

fn apply<'py, const N: usize>(
    py: Python<'py>,
    (name, function): (&'static str, Function),
    given: [Value<'_>; N],
    out: Option<&GivenTensor<'py>>,
) -> PyResult<Object<'py>> {
    let refuse = |reason: &str| PyTypeError::new_err(format!("{name}: {reason}"));
    let model = (given.iter().find_map(Value::tensor))
        .ok_or_else(|| refuse("one of the operands must be a tensor"))?;
    // A condition keeps its own dtype.
    let conditions = usize::from(function.is_choice());
    let (tensors, numbers) = (
        given[conditions..].iter().filter_map(Value::tensor),
        given[conditions..].iter().filter_map(Value::number),
    );
    let has_only_numbers = tensors.clone().next().is_none();
    let plan = Plan::new(function, name == "div", tensors, numbers);
    if name == "trunc_div" && Kind::of(plan.result) > Kind::Integer {
        return Err(refuse(&format!(
            "it takes integers, not {}; use div",
            plan.result.python_name()
        )));
    }
    out.map_or(Ok(()), |out| check_storable(name, plan.result, out.dtype()))?;

    produce(py, out, |out| {
        let mut operands = given.map(Value::operand);
        for (operand, value) in operands.iter_mut().zip(given).skip(conditions) {
            match value {
                Value::Tensor(tensor) if tensor.dtype() != plan.operands => {
                    *operand = tensor.cast(plan.operands)?.into();
                }
                Value::Number(number) if has_only_numbers => {
                    *operand = Tensor::full(&[], number, plan.operands, model.queue())?.into();
                }
                _ => {}
            }
        }
        let computed = match plan.function {
            Some(function) => {
                let is_direct = function.result_dtype(plan.operands) == Some(plan.result)
                    && out.is_none_or(|out| out.dtype() == plan.result);
                if is_direct {
                    return apply_elementwise(function, &operands, out)
                        .map(|new| out.is_none().then_some(new));
                }
                apply_elementwise(function, &operands, None)?
            }
            None => model.cast(plan.result)?,
        };
        let result = in_dtype(&computed, plan.result)?;
        let Some(out) = out else { return Ok(Some(result.into_owned())) };
        check_destination(name, out, result.shape(), out.dtype(), result.device())?;
        result.cast_into(out).map(|()| None)
    })
}

macro_rules! functions {
    ($(
        $(#[doc = $doc:literal])*
        $variant:ident[$method:ident, $into:ident, $name:ident]($($operand:ident),*):
            $set:ident -> $result:ident = $formula:expr;
    )*) => {
        $(
            $(#[doc = $doc])*
            #[pyfunction]
            #[pyo3(signature = ($($operand,)* out = None))]
            pub(crate) fn $name<'py>(
                py: Python<'py>,
                $($operand: TensorOrNumber<'py>,)*
                out: Option<GivenTensor<'py>>,
            ) -> PyResult<Object<'py>> {
                let name = stringify!($name).trim_start_matches("r#");
                apply(py, (name, Function::$variant), [$(Value::of(&$operand)),*], out.as_ref())
            }
        )*

        pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
            // `_methods.py` makes a method of each.
            module.add("ELEMENTWISE", [$(stringify!($name).trim_start_matches("r#")),*])?;
            crate::add_functions!(module, $($name),*)
        }
    };
}

// The table's own division is `trunc_div` here, because Python's `/` first makes integers floats.
with_function_table! { functions
    /// `a / b`. That of integers is float32.
    Div[div, div_into, div](a, b): Number -> Same = a / b;
}
