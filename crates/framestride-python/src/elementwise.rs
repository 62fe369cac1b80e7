//! The element-wise functions.

use core_tensor::Operand;
use core_tensor::internal::{Op, apply_elementwise};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::arguments::{GivenTensor, TensorOrNumber, dtype_name};
use crate::operations::{Object, produce};

impl TensorOrNumber<'_> {
    fn tensor(&self) -> Option<&core_tensor::Tensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    fn operand(&self) -> Operand<'_> {
        match self {
            Self::Tensor(tensor) => (&**tensor).into(),
            Self::Number(number) => (*number).into(),
        }
    }
}

/// Division truncates integers, which Python's users would not expect of `/`.
fn check_division(name: &str, tensor: &core_tensor::Tensor) -> PyResult<()> {
    let advice = match (name, tensor.dtype().is_integer()) {
        ("div", true) => "cast it, as in x.cast(\"float32\"), or use trunc_div",
        ("trunc_div", false) => "use div",
        _ => return Ok(()),
    };
    let dtype = dtype_name(tensor.dtype());
    Err(PyTypeError::new_err(format!("{name} does not take {dtype}; {advice}")))
}

macro_rules! functions {
    ($($doc:literal $name:ident = $op:ident($first:ident $(, $rest:ident)*);)*) => {
        $(
            #[doc = $doc]
            #[pyfunction]
            #[pyo3(signature = ($first, $($rest,)* out = None))]
            pub(crate) fn $name<'py>(
                py: Python<'py>,
                $first: TensorOrNumber<'py>,
                $($rest: TensorOrNumber<'py>,)*
                out: Option<GivenTensor<'py>>,
            ) -> PyResult<Object<'py>> {
                let given = [&$first $(, &$rest)*];
                let model = (given.iter().find_map(|operand| operand.tensor()))
                    .ok_or_else(|| PyTypeError::new_err("one of the operands must be a tensor"))?;
                check_division(stringify!($name), model)?;
                let operands = given.map(TensorOrNumber::operand);
                produce(py, out.as_ref(), |out| {
                    apply_elementwise(Op::$op, &operands, out).map(|new| out.is_none().then_some(new))
                })
            }
        )*

        pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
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
    "`a / b`, of floats or complex numbers." div = Div(a, b);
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
