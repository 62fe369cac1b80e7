//! What each element-wise operation should give, in `i128` and `f64`.

use core_tensor::{Complex, DType, Operand, Result, Tensor, Texture};

use super::array::{Array, Tolerance};
use super::value::Value;

type OfComplex = fn([Complex<f64>; 3]) -> Value;

/// The operation on its first operand and the others, into the destination if there is one.
type Call<T> = for<'a> fn(&'a T, Vec<Operand<'a, T>>, Option<&T>) -> Result<T>;

pub(super) struct Formula {
    pub(super) name: &'static str,
    pub(super) operands: usize,
    pub(super) on_tensors: Call<Tensor>,
    pub(super) on_textures: Call<Texture>,
    pub(super) tolerance: Tolerance,
    gives_bool: bool,
    takes_bool: bool,
    integer: Option<fn([i128; 3]) -> i128>,
    float: Option<fn([f64; 3]) -> f64>,
    complex: Option<OfComplex>,
}

impl Formula {
    pub(super) fn takes(&self, dtype: DType) -> bool {
        match dtype {
            DType::Bool => self.takes_bool,
            _ if dtype.is_complex() => self.complex.is_some(),
            _ if dtype.is_float() => self.float.is_some(),
            _ => self.integer.is_some(),
        }
    }

    pub(super) fn operand_dtype(&self, operand: usize, dtype: DType) -> DType {
        if self.name == "where_cond" && operand == 0 { DType::Bool } else { dtype }
    }

    /// The operands broadcast to `shape`, and the formula takes the dtype of the last.
    pub(super) fn evaluate(&self, shape: &[usize], operands: &[Array]) -> Array {
        let dtype = operands[operands.len() - 1].dtype;
        let result_dtype = match self.name {
            _ if self.gives_bool => DType::Bool,
            "abs" | "angle" => dtype.real(),
            _ => dtype,
        };
        Array::from_fn(shape, result_dtype, |index| {
            let values = [0, 1, 2].map(|at| operands[at % operands.len()].at(index));
            match (self.integer, self.float, self.complex) {
                (.., Some(complex)) if dtype.is_complex() => complex(values.map(Value::complex)),
                (_, Some(float), _) if dtype.is_float() => {
                    Value::Float(float(values.map(Value::float)))
                }
                (integer, ..) => {
                    let exact = integer.expect("it takes the dtype")(
                        values.map(|value| value.integer().into()),
                    );
                    Value::Integer(if dtype == DType::Bool { exact & 1 } else { exact } as i64)
                }
            }
        })
    }
}

/// A [`Formula`] with no reference functions yet, from the names of a method and its `_into` form,
/// and its operands after the first.
macro_rules! method {
    ($name:ident $into:ident($($operand:ident),*)) => {
        Formula {
            name: stringify!($name),
            operands: ["first", $(stringify!($operand)),*].len(),
            on_tensors: method!(@call $name $into($($operand),*)),
            on_textures: method!(@call $name $into($($operand),*)),
            tolerance: Tolerance::EXACT,
            gives_bool: false,
            takes_bool: false,
            integer: None,
            float: None,
            complex: None,
        }
    };
    (@call $name:ident $into:ident($($operand:ident),*)) => {
        |first, others, destination| {
            let [$($operand),*] = others.try_into().expect("there are as many");
            match destination {
                None => first.$name($($operand),*),
                Some(destination) => first.$into($($operand,)* destination).map(|()| destination.clone()),
            }
        }
    };
}

impl Formula {
    const fn integer(self, formula: fn([i128; 3]) -> i128) -> Self {
        Self { integer: Some(formula), ..self }
    }

    const fn bits(self, formula: fn([i128; 3]) -> i128) -> Self {
        Self { takes_bool: true, ..self.integer(formula) }
    }

    const fn float(self, formula: fn([f64; 3]) -> f64) -> Self {
        Self { float: Some(formula), ..self }
    }

    const fn complex(self, formula: fn([Complex<f64>; 3]) -> Value) -> Self {
        Self { complex: Some(formula), ..self }
    }

    const fn test(self) -> Self {
        Self { gives_bool: true, ..self }
    }

    const fn within(self, relative: f64, absolute: f64) -> Self {
        Self { tolerance: Tolerance { relative, absolute }, ..self }
    }

    /// A function of floats, with the accuracy that the manual gives for most.
    const fn maths(self, formula: fn([f64; 3]) -> f64) -> Self {
        self.float(formula).within(4.0, 0.0)
    }
}

macro_rules! comparison {
    ($name:ident $into:ident $operator:tt) => {
        method!($name $into(b))
            .test()
            .bits(|[a, b, _]| (a $operator b).into())
            .float(|[a, b, _]| (a $operator b).into())
    };
}

pub(super) const FORMULAS: &[Formula] = &[
    method!(neg neg_into())
        .integer(|[a, ..]| -a)
        .float(|[a, ..]| -a)
        .complex(|[a, ..]| Value::Complex(-a)),
    method!(abs abs_into())
        .integer(|[a, ..]| a.abs())
        .maths(|[a, ..]| a.abs())
        .complex(|[a, ..]| Value::Float(a.norm())),
    method!(sign sign_into())
        .integer(|[a, ..]| a.signum())
        .float(|[a, ..]| if a == 0.0 { a } else { a.signum() }),
    method!(relu relu_into()).integer(|[a, ..]| a.max(0)).float(|[a, ..]| greatest(a, 0.0)),
    method!(not not_into()).bits(|[a, ..]| !a),
    method!(floor floor_into()).float(|[a, ..]| a.floor()),
    method!(ceil ceil_into()).float(|[a, ..]| a.ceil()),
    method!(round round_into()).float(|[a, ..]| a.round_ties_even()),
    method!(trunc trunc_into()).float(|[a, ..]| a.trunc()),
    method!(reciprocal reciprocal_into()).maths(|[a, ..]| 1.0 / a),
    method!(is_nan is_nan_into()).test().float(|[a, ..]| a.is_nan().into()),
    method!(sqrt sqrt_into()).maths(|[a, ..]| a.sqrt()),
    method!(rsqrt rsqrt_into()).maths(|[a, ..]| 1.0 / a.sqrt()),
    method!(exp exp_into()).maths(|[a, ..]| a.exp()),
    method!(log log_into()).maths(|[a, ..]| a.ln()),
    method!(expm1 expm1_into()).maths(|[a, ..]| a.exp_m1()),
    method!(log1p log1p_into()).maths(|[a, ..]| a.ln_1p()),
    method!(sin sin_into()).float(|[a, ..]| a.sin()).within(4.0, 1.0),
    method!(cos cos_into()).float(|[a, ..]| a.cos()).within(4.0, 1.0),
    method!(tan tan_into()).maths(|[a, ..]| a.tan()),
    method!(asin asin_into()).maths(|[a, ..]| a.asin()),
    method!(acos acos_into()).maths(|[a, ..]| a.acos()),
    method!(atan atan_into()).maths(|[a, ..]| a.atan()),
    method!(sinh sinh_into()).maths(|[a, ..]| a.sinh()),
    method!(cosh cosh_into()).maths(|[a, ..]| a.cosh()),
    method!(tanh tanh_into()).maths(|[a, ..]| a.tanh()),
    method!(asinh asinh_into()).maths(|[a, ..]| libm::asinh(a)),
    method!(acosh acosh_into()).maths(|[a, ..]| if a < 1.0 { f64::NAN } else { libm::acosh(a) }),
    method!(atanh atanh_into()).maths(|[a, ..]| libm::atanh(a)),
    method!(erf erf_into()).maths(|[a, ..]| libm::erf(a)),
    method!(sigmoid sigmoid_into()).maths(|[a, ..]| 1.0 / (1.0 + (-a).exp())),
    method!(silu silu_into()).maths(|[a, ..]| a / (1.0 + (-a).exp())),
    method!(gelu gelu_into())
        .float(|[a, ..]| a / 2.0 * (1.0 + libm::erf(a / std::f64::consts::SQRT_2)))
        .within(4.0, 4.0),
    method!(gelu_tanh gelu_tanh_into())
        .float(|[a, ..]| {
            let inner = std::f64::consts::FRAC_2_PI.sqrt() * (a + 0.044_715 * a.powi(3));
            a / 2.0 * (1.0 + inner.tanh())
        })
        .within(4.0, 4.0),
    method!(hardswish hardswish_into()).maths(|[a, ..]| a * (a + 3.0).clamp(0.0, 6.0) / 6.0),
    method!(conj conj_into()).complex(|[a, ..]| Value::Complex(a.conj())),
    method!(angle angle_into()).complex(|[a, ..]| Value::Float(a.arg())).within(4.0, 0.0),
    method!(add add_into(b))
        .integer(|[a, b, _]| a + b)
        .float(|[a, b, _]| a + b)
        .complex(|[a, b, _]| Value::Complex(a + b)),
    method!(sub sub_into(b))
        .integer(|[a, b, _]| a - b)
        .float(|[a, b, _]| a - b)
        .complex(|[a, b, _]| Value::Complex(a - b)),
    method!(mul mul_into(b))
        .integer(|[a, b, _]| a * b)
        .maths(|[a, b, _]| a * b)
        .complex(|[a, b, _]| Value::Complex(a * b)),
    method!(div div_into(b))
        .integer(|[a, b, _]| a.checked_div(b).unwrap_or(0))
        .maths(|[a, b, _]| a / b)
        .complex(|[a, b, _]| Value::Complex(if b == Complex::ZERO { a / 0.0 } else { a / b })),
    method!(rem rem_into(b))
        .integer(|[a, b, _]| a.checked_rem(b).unwrap_or(0))
        .float(|[a, b, _]| a % b),
    method!(pow pow_into(b)).integer(|[a, b, _]| power(a, b)).maths(|[a, b, _]| a.powf(b)),
    method!(atan2 atan2_into(b)).maths(|[a, b, _]| a.atan2(b)),
    method!(minimum minimum_into(b))
        .integer(|[a, b, _]| a.min(b))
        .float(|[a, b, _]| -greatest(-a, -b)),
    method!(maximum maximum_into(b))
        .integer(|[a, b, _]| a.max(b))
        .float(|[a, b, _]| greatest(a, b)),
    method!(leaky_relu leaky_relu_into(b)).float(|[a, b, _]| if a < 0.0 { a * b } else { a }),
    method!(and and_into(b)).bits(|[a, b, _]| a & b),
    method!(or or_into(b)).bits(|[a, b, _]| a | b),
    method!(xor xor_into(b)).bits(|[a, b, _]| a ^ b),
    method!(shift_left shift_left_into(b))
        .integer(|[a, b, _]| if (0..64).contains(&b) { a << b } else { 0 }),
    method!(shift_right shift_right_into(b))
        .integer(|[a, b, _]| a >> if (0..64).contains(&b) { b } else { 64 }),
    comparison!(eq eq_into ==).complex(|[a, b, _]| Value::Integer((a == b).into())),
    comparison!(ne ne_into !=).complex(|[a, b, _]| Value::Integer((a != b).into())),
    comparison!(lt lt_into <),
    comparison!(le le_into <=),
    comparison!(gt gt_into >),
    comparison!(ge ge_into >=),
    method!(clamp clamp_into(b, c))
        .integer(|[a, b, c]| a.max(b).min(c))
        .float(|[a, b, c]| -greatest(-greatest(a, b), -c)),
    method!(where_cond where_cond_into(b, c))
        .bits(|[a, b, c]| if a == 0 { c } else { b })
        .float(|[a, b, c]| if a == 0.0 { c } else { b })
        .complex(|[a, b, c]| Value::Complex(if a == Complex::ZERO { c } else { b })),
];

pub(super) fn greatest(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { a.max(b) }
}

/// An integer power, correct in its low 64 bits.
fn power(base: i128, exponent: i128) -> i128 {
    match exponent {
        0 => 1,
        ..0 => 1_i128.checked_div(base).map_or(0, |inverse| power(inverse, -exponent)),
        _ => {
            power(base.wrapping_mul(base), exponent / 2).wrapping_mul(base.pow(exponent as u32 % 2))
        }
    }
}
