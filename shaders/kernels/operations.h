// What the expressions of the element-wise operations are made of. They compute in `Value`, which
// IS_INTEGER, IS_COMPLEX or is a float. APPLY(results, a, b, c) picks one of them by `operation`,
// and stores it for each lane.

#if IS_INTEGER
// Unsigned arithmetic wraps in every language.
FUNCTION Value add(Value a, Value b) { return Value(Unsigned(a) + Unsigned(b)); }
FUNCTION Value subtract(Value a, Value b) { return Value(Unsigned(a) - Unsigned(b)); }
FUNCTION Value multiply(Value a, Value b) { return Value(Unsigned(a) * Unsigned(b)); }
FUNCTION Value negate(Value a) { return subtract(Value(0), a); }
FUNCTION Value magnitude(Value a) { return a < 0 ? negate(a) : a; }
FUNCTION Value divide(Value a, Value b) { return b == 0 ? Value(0) : b == -1 ? negate(a) : a / b; }
FUNCTION Value rest_of(Value a, Value b) { return b == 0 ? Value(0) : subtract(a, multiply(divide(a, b), b)); }
FUNCTION bool is_equal(Value a, Value b) { return a == b; }
FUNCTION Value least(Value a, Value b) { return b < a ? b : a; }
FUNCTION Value greatest(Value a, Value b) { return b > a ? b : a; }

FUNCTION Value power(Value base, Value exponent) {
    if (exponent < 0) return base == -1 && (exponent & 1) != 0 ? base : Value(magnitude(base) == 1 ? 1 : 0);
    Value result = Value(1);
    for (; exponent > 0; exponent >>= 1) {
        if ((exponent & 1) != 0) result = multiply(result, base);
        base = multiply(base, base);
    }
    return result;
}

#elif IS_COMPLEX
FUNCTION Value complex_of(Real re, Real im) { Value z; z.re = re; z.im = im; return z; }
FUNCTION Value add(Value a, Value b) { return complex_of(a.re + b.re, a.im + b.im); }
FUNCTION Value subtract(Value a, Value b) { return complex_of(a.re - b.re, a.im - b.im); }
FUNCTION Value negate(Value a) { return complex_of(-a.re, -a.im); }
FUNCTION bool is_equal(Value a, Value b) { return a.re == b.re && a.im == b.im; }
FUNCTION Value multiply(Value a, Value b) {
    return complex_of(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

// Smith's method, which squares nothing and so does not overflow early.
FUNCTION Value divide(Value a, Value b) {
    if (b.re == 0 && b.im == 0) return complex_of(a.re / abs(b.re), a.im / abs(b.re));
    if (abs(b.re) < abs(b.im)) {
        a = complex_of(a.im, -a.re);
        b = complex_of(b.im, -b.re);
    }
    Real ratio = b.im / b.re, scale = b.re + b.im * ratio;
    return complex_of((a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale);
}

#else
#define add(a, b) (a + b)
#define subtract(a, b) (a - b)
#define multiply(a, b) (a * b)
#define divide(a, b) (a / b)
#define negate(a) (-a)
#define is_equal(a, b) (a == b)
#define magnitude abs
#define rest_of fmod_of
#define power pow_of
FUNCTION Value least(Value a, Value b) { return b < a || isnan(b) ? b : a; }
FUNCTION Value greatest(Value a, Value b) { return b > a || isnan(b) ? b : a; }
#endif

FUNCTION i32 truth(bool holds) { return holds ? 1 : 0; }

// Declares the values of operand `n`, as its scalar.
#define SCALARS(n) Held_##n values_##n[LANES]; EACH_LANE values_##n[lane] = SCALAR_##n;

#if INPUTS == 1
#define EACH_INPUT(step) step(1)
#define COMPUTE(results) APPLY(results, values_1[lane], 0, 0)
#elif INPUTS == 2
#define EACH_INPUT(step) step(1) step(2)
#define COMPUTE(results) APPLY(results, values_1[lane], values_2[lane], 0)
#else
#define EACH_INPUT(step) step(1) step(2) step(3)
#define COMPUTE(results) APPLY(results, values_1[lane], values_2[lane], values_3[lane])
#endif

// What `args.flags` says of each operand.
#define IS_SCALAR(n) ((args.flags & (1u << n)) != 0u)
#define IS_PACKED(n) ((args.flags & (16u << n)) != 0u)
#define REPEATS_LANE(n) ((args.flags & (256u << n)) != 0u)
