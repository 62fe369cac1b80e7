//! The table of element-wise operations.

use core_types::DType;

use crate::checks::Takes;

/// The dtype of a result, from that of the operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Gives {
    Same,
    Bool,
    Real,
}

struct Row {
    name: &'static str,
    inputs: usize,
    takes: Takes,
    gives: Gives,
    /// Of `a`, `b` and `c`, in the dialect and the functions of `operations.h`.
    expression: &'static str,
}

macro_rules! operations {
    ($($op:ident: $name:literal, $inputs:literal $takes:ident -> $gives:ident, $expression:literal;)*) => {
        /// An element-wise operation.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[allow(missing_docs, reason = "the methods of `Tensor` describe them")]
        pub enum Op {
            $($op),*
        }

        impl Op {
            pub(crate) const ALL: &[Self] = &[$(Self::$op),*];

            const fn row(self) -> Row {
                match self {
                    $(Self::$op => Row {
                        name: $name,
                        inputs: $inputs,
                        takes: Takes::$takes,
                        gives: Gives::$gives,
                        expression: $expression,
                    }),*
                }
            }
        }
    };
}

operations! {
    Copy: "copy", 1 Any -> Same, "a";
    Neg: "neg", 1 Numbers -> Same, "negate(a)";
    Abs: "abs", 1 Reals -> Same, "magnitude(a)";
    Sign: "sign", 1 Reals -> Same, "a > Value(0) ? Value(1) : a < Value(0) ? Value(-1) : a";
    Relu: "relu", 1 Reals -> Same, "a < Value(0) ? Value(0) : a";
    Not: "not", 1 Bits -> Same, "a ^ ALL_BITS";
    Floor: "floor", 1 Floats -> Same, "floor(a)";
    Ceil: "ceil", 1 Floats -> Same, "ceil(a)";
    Round: "round", 1 Floats -> Same, "round_even(a)";
    Reciprocal: "reciprocal", 1 Floats -> Same, "Value(1) / a";
    IsNan: "is_nan", 1 Floats -> Bool, "truth(isnan(a))";
    Sqrt: "sqrt", 1 Floats -> Same, "sqrt_of(a)";
    Rsqrt: "rsqrt", 1 Floats -> Same, "Value(1) / sqrt_of(a)";
    Exp: "exp", 1 Floats -> Same, "exp_of(a)";
    Log: "log", 1 Floats -> Same, "log_of(a)";
    Sin: "sin", 1 Floats -> Same, "sin_of(a)";
    Cos: "cos", 1 Floats -> Same, "cos_of(a)";
    Tanh: "tanh", 1 Floats -> Same, "tanh_of(a)";
    Erf: "erf", 1 Floats -> Same, "erf_of(a)";
    Sigmoid: "sigmoid", 1 Floats -> Same, "Value(1) / (Value(1) + exp_of(-a))";
    Silu: "silu", 1 Floats -> Same, "a / (Value(1) + exp_of(-a))";
    Gelu: "gelu", 1 Floats -> Same, "a * Value(0.5f) * (Value(1) + erf_of(a * sqrt(Value(0.5f))))";
    Conj: "conj", 1 Complex -> Same, "complex_of(a.re, -a.im)";
    Magnitude: "abs", 1 Complex -> Real, "hypot_of(a.re, a.im)";
    Angle: "angle", 1 Complex -> Real, "atan2_of(a.im, a.re)";

    Add: "add", 2 Numbers -> Same, "add(a, b)";
    Sub: "sub", 2 Numbers -> Same, "subtract(a, b)";
    Mul: "mul", 2 Numbers -> Same, "multiply(a, b)";
    Div: "div", 2 Numbers -> Same, "divide(a, b)";
    Rem: "rem", 2 Reals -> Same, "rest_of(a, b)";
    Pow: "pow", 2 Reals -> Same, "power(a, b)";
    Atan2: "atan2", 2 Floats -> Same, "atan2_of(a, b)";
    Minimum: "minimum", 2 Reals -> Same, "least(a, b)";
    Maximum: "maximum", 2 Reals -> Same, "greatest(a, b)";
    LeakyRelu: "leaky_relu", 2 Floats -> Same, "a < Value(0) ? a * b : a";
    And: "and", 2 Bits -> Same, "a & b";
    Or: "or", 2 Bits -> Same, "a | b";
    Xor: "xor", 2 Bits -> Same, "a ^ b";
    Eq: "eq", 2 Any -> Bool, "truth(is_equal(a, b))";
    Ne: "ne", 2 Any -> Bool, "1 - truth(is_equal(a, b))";
    Lt: "lt", 2 Ordered -> Bool, "truth(a < b)";
    Le: "le", 2 Ordered -> Bool, "truth(a <= b)";
    Gt: "gt", 2 Ordered -> Bool, "truth(a > b)";
    Ge: "ge", 2 Ordered -> Bool, "truth(a >= b)";

    Clamp: "clamp", 3 Reals -> Same, "least(greatest(a, b), c)";
    Where: "where_cond", 3 Any -> Same, "a != 0 ? b : c";
    Softmax: "softmax", 3 Floats -> Same, "exp_of(a - b) / c";
}

impl Op {
    pub(crate) fn name(self) -> &'static str {
        self.row().name
    }

    pub(crate) fn inputs(self) -> usize {
        self.row().inputs
    }

    pub(crate) fn takes(self) -> Takes {
        self.row().takes
    }

    pub(crate) fn expression(self) -> &'static str {
        self.row().expression
    }

    /// The operation of this name for operands of `dtype`.
    pub(crate) fn for_dtype(self, dtype: DType) -> Self {
        if self == Self::Abs && dtype.is_complex() { Self::Magnitude } else { self }
    }

    /// The dtype of its result for operands of `dtype`, if it takes those.
    pub fn gives(self, dtype: DType) -> Option<DType> {
        let op = self.for_dtype(dtype);
        op.takes().has(dtype).then(|| op.result_dtype(dtype))
    }

    pub(crate) fn result_dtype(self, dtype: DType) -> DType {
        match self.row().gives {
            Gives::Same => dtype,
            Gives::Bool => DType::Bool,
            Gives::Real => dtype.real(),
        }
    }

    /// Whether it only moves elements, and computes nothing with them.
    pub(crate) fn only_moves(self) -> bool {
        matches!(self, Self::Copy | Self::Where)
    }

    pub(crate) fn gives_bool(self) -> bool {
        self.row().gives == Gives::Bool
    }

    /// The dtype of each input, where the operation's own is `dtype`. Unused ones are `bool`.
    pub(crate) fn input_dtypes(self, dtype: DType) -> [DType; 3] {
        match self {
            Self::Where => [DType::Bool, dtype, dtype],
            Self::Softmax => [dtype, crate::number::held(dtype), crate::number::held(dtype)],
            _ => [0, 1, 2].map(|input| if input < self.inputs() { dtype } else { DType::Bool }),
        }
    }

    /// Whether it is too long to share a kernel with others, whose registers it would set.
    pub(crate) fn is_heavy(self, dtype: DType) -> bool {
        let calls_maths = self.expression().contains("_of(") && self != Self::Conj;
        calls_maths
            || matches!(self, Self::Pow | Self::Where)
            || self == Self::Div && dtype.is_integer()
    }
}
