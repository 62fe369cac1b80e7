//! The element-wise functions.

use core_tensor::internal::{Op, apply_elementwise, check_destination};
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
    (name, op): (&'static str, Op),
    given: [Value<'_>; N],
    out: Option<&GivenTensor<'py>>,
) -> PyResult<Object<'py>> {
    let refuse = |reason: &str| PyTypeError::new_err(format!("{name}: {reason}"));
    let model = (given.iter().find_map(Value::tensor))
        .ok_or_else(|| refuse("one of the operands must be a tensor"))?;
    // A condition keeps its own dtype.
    let conditions = usize::from(op == Op::Where);
    let (tensors, numbers) = (
        given[conditions..].iter().filter_map(Value::tensor),
        given[conditions..].iter().filter_map(Value::number),
    );
    let has_only_numbers = tensors.clone().next().is_none();
    let plan = Plan::new(op, name == "div", tensors, numbers);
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
        let is_direct = plan.op.gives(plan.operands) == Some(plan.result)
            && out.is_none_or(|out| out.dtype() == plan.result);
        if is_direct {
            return apply_elementwise(plan.op, &operands, out)
                .map(|new| out.is_none().then_some(new));
        }
        let computed = apply_elementwise(plan.op, &operands, None)?;
        let result = in_dtype(&computed, plan.result)?;
        let Some(out) = out else { return Ok(Some(result.into_owned())) };
        check_destination(name, out, result.shape(), out.dtype(), result.device())?;
        result.cast_into(out).map(|()| None)
    })
}

macro_rules! functions {
    ($($doc:literal $name:ident = $op:ident($($operand:ident),*);)*) => {
        $(
            #[doc = $doc]
            #[pyfunction]
            #[pyo3(signature = ($($operand,)* out = None))]
            pub(crate) fn $name<'py>(
                py: Python<'py>,
                $($operand: TensorOrNumber<'py>,)*
                out: Option<GivenTensor<'py>>,
            ) -> PyResult<Object<'py>> {
                let name = stringify!($name).trim_start_matches("r#");
                apply(py, (name, Op::$op), [$(Value::of(&$operand)),*], out.as_ref())
            }
        )*

        pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
            // `_methods.py` makes a method of each.
            module.add("ELEMENTWISE", [$(stringify!($name).trim_start_matches("r#")),*])?;
            crate::add_functions!(module, $($name),*)
        }
    };
}

functions! {
    "`-x`." neg = Neg(x);
    "`|x|`, which for a complex number is real." abs = Abs(x);
    "-1, 0 or 1; and NaN for NaN." sign = Sign(x);
    "`max(x, 0)`." relu = Relu(x);
    "`~x`, of a bool or an integer." bitwise_not = Not(x);
    "Rounds down." floor = Floor(x);
    "Rounds up." ceil = Ceil(x);
    "Rounds to the nearest integer, and ties to even." round = Round(x);
    "`1 / x`." reciprocal = Reciprocal(x);
    "Whether each element is NaN." isnan = IsNan(x);
    "The square root." sqrt = Sqrt(x);
    "`1 / sqrt(x)`." rsqrt = Rsqrt(x);
    "`e ** x`." exp = Exp(x);
    "The natural logarithm." log = Log(x);
    "The sine, of radians." sin = Sin(x);
    "The cosine, of radians." cos = Cos(x);
    "The hyperbolic tangent." tanh = Tanh(x);
    "The error function." erf = Erf(x);
    "`1 / (1 + e ** -x)`." sigmoid = Sigmoid(x);
    "`x * sigmoid(x)`." silu = Silu(x);
    "`x * (1 + erf(x / sqrt(2))) / 2`." gelu = Gelu(x);
    "The complex conjugate." conj = Conj(x);
    "The phase of a complex number." angle = Angle(x);

    "`a + b`. Integers wrap." add = Add(a, b);
    "`a - b`. Integers wrap." sub = Sub(a, b);
    "`a * b`. Integers wrap." mul = Mul(a, b);
    "`a / b`. That of integers is float32." div = Div(a, b);
    "The quotient of integers, rounded towards zero; 0 where `b` is." trunc_div = Div(a, b);
    "The remainder with the sign of `a`. For integers it is 0 where `b` is." fmod = Rem(a, b);
    "`a ** b`. Integers wrap, and round towards zero." pow = Pow(a, b);
    "The angle of the point whose y is `a` and whose x is `b`." atan2 = Atan2(a, b);
    "The lesser of the two, or NaN if either is." minimum = Minimum(a, b);
    "The greater of the two, or NaN if either is." maximum = Maximum(a, b);
    "`x`, times `slope` where it is negative." leaky_relu = LeakyRelu(x, slope);
    "`a & b`." bitwise_and = And(a, b);
    "`a | b`." bitwise_or = Or(a, b);
    "`a ^ b`." bitwise_xor = Xor(a, b);
    "`a == b`." eq = Eq(a, b);
    "`a != b`." ne = Ne(a, b);
    "`a < b`." lt = Lt(a, b);
    "`a <= b`." le = Le(a, b);
    "`a > b`." gt = Gt(a, b);
    "`a >= b`." ge = Ge(a, b);

    "`minimum(maximum(x, low), high)`." clamp = Clamp(x, low, high);
    "`a` where the condition is true, else `b`." r#where = Where(condition, a, b);
}
