//! The element-wise functions.

use core_tensor::{Operand, Result};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::arguments::{GivenTensor, TensorOrNumber, dtype_name};
use crate::errors::OrRaise;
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

    /// The first operand, which Rust takes only as a tensor.
    fn leading(&self, others: &[&Self]) -> PyResult<core_tensor::Tensor> {
        match (self, others.iter().find_map(|other| other.tensor())) {
            (Self::Tensor(tensor), _) => Ok((**tensor).clone()),
            (Self::Number(number), Some(model)) => {
                core_tensor::Tensor::full(&[], *number, model.dtype(), model.queue()).or_raise()
            }
            _ => Err(PyTypeError::new_err("one of the operands must be a tensor")),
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
    ($($doc:literal $name:ident = $new:ident $into:ident($first:ident $(, $rest:ident)*);)*) => {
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
                let first = $first.leading(&[$(&$rest),*])?;
                check_division(stringify!($name), &first)?;
                $(let $rest = $rest.operand();)*
                produce(py, out.as_ref(), |out| -> Result<_> {
                    match out {
                        None => first.$new($($rest),*).map(Some),
                        Some(out) => first.$into($($rest,)* out).map(|()| None),
                    }
                })
            }
        )*

        pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
            crate::add_functions!(module, $($name),*)
        }
    };
}

functions! {
    "`-x`." neg = neg neg_into(x);
    "`|x|`, which for a complex number is real." abs = abs abs_into(x);
    "-1, 0 or 1; and NaN for NaN." sign = sign sign_into(x);
    "`max(x, 0)`." relu = relu relu_into(x);
    "`~x`, of a bool or an integer." bitwise_not = not not_into(x);
    "Rounds down." floor = floor floor_into(x);
    "Rounds up." ceil = ceil ceil_into(x);
    "Rounds to the nearest integer, and ties to even." round = round round_into(x);
    "`1 / x`." reciprocal = reciprocal reciprocal_into(x);
    "Whether each element is NaN." isnan = is_nan is_nan_into(x);
    "The square root." sqrt = sqrt sqrt_into(x);
    "`1 / sqrt(x)`." rsqrt = rsqrt rsqrt_into(x);
    "`e ** x`." exp = exp exp_into(x);
    "The natural logarithm." log = log log_into(x);
    "The sine, of radians." sin = sin sin_into(x);
    "The cosine, of radians." cos = cos cos_into(x);
    "The hyperbolic tangent." tanh = tanh tanh_into(x);
    "The error function." erf = erf erf_into(x);
    "`1 / (1 + e ** -x)`." sigmoid = sigmoid sigmoid_into(x);
    "`x * sigmoid(x)`." silu = silu silu_into(x);
    "`x * (1 + erf(x / sqrt(2))) / 2`." gelu = gelu gelu_into(x);
    "The complex conjugate." conj = conj conj_into(x);
    "The phase of a complex number." angle = angle angle_into(x);

    "`a + b`. Integers wrap." add = add add_into(a, b);
    "`a - b`. Integers wrap." sub = sub sub_into(a, b);
    "`a * b`. Integers wrap." mul = mul mul_into(a, b);
    "`a / b`, of floats or complex numbers." div = div div_into(a, b);
    "The quotient of integers, rounded towards zero; 0 where `b` is." trunc_div = div div_into(a, b);
    "The remainder with the sign of `a`. For integers it is 0 where `b` is." fmod = rem rem_into(a, b);
    "`a ** b`. Integers wrap, and round towards zero." pow = pow pow_into(a, b);
    "The angle of the point whose y is `a` and whose x is `b`." atan2 = atan2 atan2_into(a, b);
    "The lesser of the two, or NaN if either is." minimum = minimum minimum_into(a, b);
    "The greater of the two, or NaN if either is." maximum = maximum maximum_into(a, b);
    "`x`, times `slope` where it is negative." leaky_relu = leaky_relu leaky_relu_into(x, slope);
    "`a & b`." bitwise_and = and and_into(a, b);
    "`a | b`." bitwise_or = or or_into(a, b);
    "`a ^ b`." bitwise_xor = xor xor_into(a, b);
    "`a == b`." eq = eq eq_into(a, b);
    "`a != b`." ne = ne ne_into(a, b);
    "`a < b`." lt = lt lt_into(a, b);
    "`a <= b`." le = le le_into(a, b);
    "`a > b`." gt = gt gt_into(a, b);
    "`a >= b`." ge = ge ge_into(a, b);

    "`minimum(maximum(x, low), high)`." clamp = clamp clamp_into(x, low, high);
    "`a` where the condition is true, else `b`." r#where = where_cond where_cond_into(condition, a, b);
}
