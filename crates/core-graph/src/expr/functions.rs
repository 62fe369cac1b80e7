//! The element-wise functions. This table is the only definition of each.

/// Calls the macro `$callback` with the table of element-wise functions, after any other tokens.
///
/// A row has the doc; the variant of [`Function`](crate::Function); the names of the Rust method, of
/// its `_into` form and of the Python function; the operands; their dtypes; the result's dtype; and
/// the formula.
///
/// The operands' dtypes are a trait of [`scalar`](crate::expr::scalar), whose methods the formula
/// may use, or `Choice` for a `bool` followed by two of any dtype. The result is the `Same` dtype,
/// `Bool`, or the `Real` dtype of a complex number's parts. The formula is compiled into the CPU's
/// loops, and traced to print the GPU's kernels.
#[macro_export]
macro_rules! with_function_table {
    ($callback:ident $($prefix:tt)*) => {
        $callback! {
            $($prefix)*

            /// `-x`.
            Neg[neg, neg_into, neg](x): Number -> Same = -x;
            /// `|x|`. For a complex number that is the magnitude, which is real.
            Abs[abs, abs_into, abs](x): Number -> Real = x.abs();
            /// -1, 0 or 1; and NaN for NaN.
            Sign[sign, sign_into, sign](x): Real -> Same = {
                let unless_positive = T::select(x.less(x.constant(0.0)), x.constant(-1.0), x);
                T::select(x.constant(0.0).less(x), x.constant(1.0), unless_positive)
            };
            /// `max(x, 0)`.
            Relu[relu, relu_into, relu](x): Real -> Same =
                T::select(x.less(x.constant(0.0)), x.constant(0.0), x);
            /// The opposite of a `bool`, or of each bit of an integer.
            Not[not, not_into, bitwise_not](x): Bits -> Same = !x;
            /// Rounds down.
            Floor[floor, floor_into, floor](x): Float -> Same = x.floor();
            /// Rounds up.
            Ceil[ceil, ceil_into, ceil](x): Float -> Same = x.ceil();
            /// Rounds to the nearest integer, and ties to even.
            Round[round, round_into, round](x): Float -> Same = x.round_ties_even();
            /// Rounds towards zero.
            Trunc[trunc, trunc_into, trunc](x): Float -> Same =
                T::select(x.less(x.constant(0.0)), x.ceil(), x.floor());
            /// `1 / x`.
            Reciprocal[reciprocal, reciprocal_into, reciprocal](x): Float -> Same = x.constant(1.0) / x;
            /// Whether each element is NaN.
            IsNan[is_nan, is_nan_into, isnan](x): Float -> Bool = x.is_nan();
            /// The square root.
            Sqrt[sqrt, sqrt_into, sqrt](x): Float -> Same = x.sqrt();
            /// `1 / sqrt(x)`.
            Rsqrt[rsqrt, rsqrt_into, rsqrt](x): Float -> Same = x.constant(1.0) / x.sqrt();
            /// The exponential function.
            Exp[exp, exp_into, exp](x): Float -> Same = x.exp();
            /// The natural logarithm.
            Log[log, log_into, log](x): Float -> Same = x.log();
            /// `exp(x) - 1`, which is accurate near zero too.
            Expm1[expm1, expm1_into, expm1](x): Float -> Same = {
                let (one, power) = (x.constant(1.0), x.exp());
                T::select(x.abs().less(one), (x * x.constant(0.5)).tanh() * (power + one), power - one)
            };
            /// `log(1 + x)`, which is accurate near zero too.
            Log1p[log1p, log1p_into, log1p](x): Float -> Same = {
                let (zero, one) = (x.constant(0.0), x.constant(1.0));
                // The first term of a Taylor series makes up for the rounding of the sum.
                let sum = one + x;
                let correction = (x - (sum - one)) / sum;
                let logarithm = sum.log() + T::select(correction.is_nan(), zero, correction);
                T::select(sum.equals(one), x, logarithm)
            };
            /// The sine of an angle in radians.
            Sin[sin, sin_into, sin](x): Float -> Same = x.sin();
            /// The cosine of an angle in radians.
            Cos[cos, cos_into, cos](x): Float -> Same = x.cos();
            /// The tangent of an angle in radians.
            Tan[tan, tan_into, tan](x): Float -> Same = x.sin() / x.cos();
            /// The inverse sine, from -π/2 to π/2.
            Asin[asin, asin_into, asin](x): Float -> Same =
                x.atan2(((x.constant(1.0) - x) * (x.constant(1.0) + x)).sqrt());
            /// The inverse cosine, from 0 to π.
            Acos[acos, acos_into, acos](x): Float -> Same =
                ((x.constant(1.0) - x) * (x.constant(1.0) + x)).sqrt().atan2(x);
            /// The inverse tangent, from -π/2 to π/2.
            Atan[atan, atan_into, atan](x): Float -> Same = x.atan2(x.constant(1.0));
            /// The hyperbolic sine.
            Sinh[sinh, sinh_into, sinh](x): Float -> Same = x.tanh() * cosh(x);
            /// The hyperbolic cosine.
            Cosh[cosh, cosh_into, cosh](x): Float -> Same = {
                // `exp(x)` overflows before its half does, so a large one is taken as a square.
                let (size, half) = (x.abs(), x.constant(0.5));
                let is_large = x.constant(80.0).less(size);
                let power = T::select(is_large, size * half, size).exp();
                power * half * T::select(is_large, power, x.constant(1.0)) + half / power
            };
            /// The hyperbolic tangent.
            Tanh[tanh, tanh_into, tanh](x): Float -> Same = x.tanh();
            /// The inverse hyperbolic sine.
            Asinh[asinh, asinh_into, asinh](x): Float -> Same = {
                // Where the square might overflow, the result is `log(x) + log(2)`.
                let (size, one) = (x.abs(), x.constant(1.0));
                let is_large = x.constant(1e18).less(size);
                let excess = size + x * x / (one + (one + x * x).sqrt());
                let offset = T::select(is_large, x.constant(std::f64::consts::LN_2), x.constant(0.0));
                sign(x) * (log1p(T::select(is_large, size, excess)) + offset)
            };
            /// The inverse hyperbolic cosine.
            Acosh[acosh, acosh_into, acosh](x): Float -> Same = {
                // Where the sum might overflow, the result is `log(x) + log(2)`.
                let (below, above) = (x - x.constant(1.0), x + x.constant(1.0));
                let is_large = x.constant(1e18).less(x);
                let offset = T::select(is_large, x.constant(std::f64::consts::LN_2), x.constant(0.0));
                log1p(T::select(is_large, x, below + below.sqrt() * above.sqrt())) + offset
            };
            /// The inverse hyperbolic tangent.
            Atanh[atanh, atanh_into, atanh](x): Float -> Same = {
                let size = x.abs();
                sign(x) * x.constant(0.5) * log1p((size + size) / (x.constant(1.0) - size))
            };
            /// The error function.
            Erf[erf, erf_into, erf](x): Float -> Same = x.erf();
            /// `1 / (1 + exp(-x))`.
            Sigmoid[sigmoid, sigmoid_into, sigmoid](x): Float -> Same =
                x.constant(1.0) / (x.constant(1.0) + (-x).exp());
            /// `x * sigmoid(x)`.
            Silu[silu, silu_into, silu](x): Float -> Same = x / (x.constant(1.0) + (-x).exp());
            /// `x * (1 + erf(x / sqrt(2))) / 2`.
            Gelu[gelu, gelu_into, gelu](x): Float -> Same = {
                let erf = (x * x.constant(std::f64::consts::FRAC_1_SQRT_2)).erf();
                x * x.constant(0.5) * (x.constant(1.0) + erf)
            };
            /// The approximation of `gelu` by `tanh`.
            GeluTanh[gelu_tanh, gelu_tanh_into, gelu_tanh](x): Float -> Same = {
                let inner = x.constant(0.797_884_560_802_865_4) * (x + x.constant(0.044_715) * x * x * x);
                x * x.constant(0.5) * (x.constant(1.0) + inner.tanh())
            };
            /// `x * clamp(x + 3, 0, 6) / 6`.
            Hardswish[hardswish, hardswish_into, hardswish](x): Float -> Same =
                x * (x + x.constant(3.0)).maximum(x.constant(0.0)).minimum(x.constant(6.0)) / x.constant(6.0);
            /// The complex conjugate.
            Conj[conj, conj_into, conj](x): Complex -> Same = x.conj();
            /// The phase of a complex number, from -π to π.
            Angle[angle, angle_into, angle](x): Complex -> Real = x.angle();

            /// `a + b`. Integers wrap.
            Add[add, add_into, add](a, b): Number -> Same = a + b;
            /// `a - b`. Integers wrap.
            Sub[sub, sub_into, sub](a, b): Number -> Same = a - b;
            /// `a * b`. Integers wrap.
            Mul[mul, mul_into, mul](a, b): Number -> Same = a * b;
            /// `a / b`. Integers round towards zero, and give 0 for a divisor of 0.
            Div[div, div_into, trunc_div](a, b): Number -> Same = a / b;
            /// The remainder of `a / b`, with the sign of `a`. Integers give 0 for a divisor of 0.
            Rem[rem, rem_into, fmod](a, b): Real -> Same = a % b;
            /// `a` to the power `b`. Integers wrap, and round towards zero.
            Pow[pow, pow_into, pow](a, b): Real -> Same = a.pow(b);
            /// The angle of the point whose y is `a` and whose x is `b`.
            Atan2[atan2, atan2_into, atan2](a, b): Float -> Same = a.atan2(b);
            /// The lesser of the two, or NaN if either is.
            Minimum[minimum, minimum_into, minimum](a, b): Real -> Same = a.minimum(b);
            /// The greater of the two, or NaN if either is.
            Maximum[maximum, maximum_into, maximum](a, b): Real -> Same = a.maximum(b);
            /// `x`, times `slope` where it is negative.
            LeakyRelu[leaky_relu, leaky_relu_into, leaky_relu](x, slope): Float -> Same =
                T::select(x.less(x.constant(0.0)), x * slope, x);
            /// `a & b`.
            And[and, and_into, bitwise_and](a, b): Bits -> Same = a & b;
            /// `a | b`.
            Or[or, or_into, bitwise_or](a, b): Bits -> Same = a | b;
            /// `a ^ b`.
            Xor[xor, xor_into, bitwise_xor](a, b): Bits -> Same = a ^ b;
            /// `a << b`. A count that is negative, or at least the number of bits, gives 0.
            ShiftLeft[shift_left, shift_left_into, bitwise_left_shift](a, b): Integer -> Same =
                a.shift_left(b);
            /// `a >> b`, which keeps the sign. A count that is negative, or at least the number of
            /// bits, leaves only the sign: 0 or -1.
            ShiftRight[shift_right, shift_right_into, bitwise_right_shift](a, b): Integer -> Same =
                a.shift_right(b);
            /// `a == b`, as `bool`.
            Eq[eq, eq_into, eq](a, b): Any -> Bool = a.equals(b);
            /// `a != b`, as `bool`.
            Ne[ne, ne_into, ne](a, b): Any -> Bool = !a.equals(b);
            /// `a < b`, as `bool`.
            Lt[lt, lt_into, lt](a, b): Ordered -> Bool = a.less(b);
            /// `a <= b`, as `bool`.
            Le[le, le_into, le](a, b): Ordered -> Bool = a.less_or_equal(b);
            /// `a > b`, as `bool`.
            Gt[gt, gt_into, gt](a, b): Ordered -> Bool = b.less(a);
            /// `a >= b`, as `bool`.
            Ge[ge, ge_into, ge](a, b): Ordered -> Bool = b.less_or_equal(a);

            /// `minimum(maximum(x, low), high)`.
            Clamp[clamp, clamp_into, clamp](x, low, high): Real -> Same = x.maximum(low).minimum(high);
            /// NumPy's `where`: `a` where the condition of `bool` is true, and `b` elsewhere.
            Where[where_cond, where_cond_into, r#where](condition, a, b): Choice -> Same =
                T::select(condition, a, b);
        }
    };
}
