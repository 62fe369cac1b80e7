// The functions that a printed element-wise expression calls, overloaded for each type that it may
// compute in. `symbol.rs` in core-graph is what prints the calls.
//
// The Rust side defines EACH_INPUT(step), which applies a macro to the number of each input operand;
// NUMBER_n, the value of operand n if it is a number; and COMPUTE, which sets `results` from the
// `values_n` of each lane.

// A signed overflow is undefined in C, but unsigned arithmetic wraps in every language.
#define INTEGER_FUNCTIONS(T, Unsigned, bits) \
    FUNCTION T add(T a, T b) { return T(Unsigned(a) + Unsigned(b)); } \
    FUNCTION T subtract(T a, T b) { return T(Unsigned(a) - Unsigned(b)); } \
    FUNCTION T multiply(T a, T b) { return T(Unsigned(a) * Unsigned(b)); } \
    FUNCTION T negate(T a) { return subtract(T(0), a); } \
    FUNCTION T magnitude(T a) { return a < 0 ? negate(a) : a; } \
    FUNCTION T divide(T a, T b) { return b == 0 ? T(0) : b == -1 ? negate(a) : a / b; } \
    FUNCTION T truncated_remainder(T a, T b) { return b == 0 ? T(0) : subtract(a, multiply(divide(a, b), b)); } \
    FUNCTION T minimum(T a, T b) { return b < a ? b : a; } \
    FUNCTION T maximum(T a, T b) { return b > a ? b : a; } \
    FUNCTION T shift_left(T a, T count) { return Unsigned(count) < Unsigned(bits) ? T(Unsigned(a) << i32(count)) : T(0); } \
    FUNCTION T shift_right(T a, T count) { return a >> (Unsigned(count) < Unsigned(bits) ? i32(count) : bits - 1); } \
    FUNCTION T power(T base, T exponent) { \
        if (exponent < 0) return base == -1 && (exponent & 1) != 0 ? base : T(magnitude(base) == 1 ? 1 : 0); \
        T result = T(1); \
        for (; exponent > 0; exponent >>= 1) { \
            if ((exponent & 1) != 0) result = multiply(result, base); \
            base = multiply(base, base); \
        } \
        return result; \
    }

INTEGER_FUNCTIONS(i32, u32, 32)
INTEGER_FUNCTIONS(i64, u64, 64)

// A product is rounded before the next step adds to it, so that fusing steps changes no value.
// Compilers would otherwise contract the two into one instruction.
#if defined(VULKAN)
#define ROUNDED_PRODUCT(T, intrinsic) precise T product = a * b; return product;
#elif defined(__clang__)
#define ROUNDED_PRODUCT(T, intrinsic) _Pragma("clang fp contract(off)") return a * b;
#else
#define ROUNDED_PRODUCT(T, intrinsic) return intrinsic(a, b);
#endif

// Complex division is by Smith's method, which squares nothing and so does not overflow early. It
// works on scalars because glslang never finishes with a precise value that depends on a structure
// which is assigned from its own members.
#define FLOAT_FUNCTIONS(T, Complex, intrinsic) \
    FUNCTION T multiply(T a, T b) { ROUNDED_PRODUCT(T, intrinsic) } \
    FUNCTION T minimum(T a, T b) { return b < a || isnan(b) ? b : a; } \
    FUNCTION T maximum(T a, T b) { return b > a || isnan(b) ? b : a; } \
    FUNCTION Complex make_complex(T re, T im) { Complex z; z.re = re; z.im = im; return z; } \
    FUNCTION Complex add(Complex a, Complex b) { ROUNDED T re = a.re + b.re, im = a.im + b.im; return make_complex(re, im); } \
    FUNCTION Complex negate(Complex a) { return make_complex(-a.re, -a.im); } \
    FUNCTION Complex subtract(Complex a, Complex b) { return add(a, negate(b)); } \
    FUNCTION bool is_equal(Complex a, Complex b) { return a.re == b.re && a.im == b.im; } \
    FUNCTION Complex multiply(Complex a, Complex b) { \
        ROUNDED T re = multiply(a.re, b.re) - multiply(a.im, b.im), im = multiply(a.re, b.im) + multiply(a.im, b.re); \
        return make_complex(re, im); \
    } \
    FUNCTION Complex divide(Complex a, Complex b) { \
        if (b.re == 0 && b.im == 0) return make_complex(a.re / abs(b.re), a.im / abs(b.re)); \
        bool is_steep = abs(b.re) < abs(b.im); \
        T top_re = is_steep ? a.im : a.re, top_im = is_steep ? -a.re : a.im; \
        T bottom_re = is_steep ? b.im : b.re, bottom_im = is_steep ? -b.re : b.im; \
        ROUNDED T ratio = bottom_im / bottom_re, scale = bottom_re + multiply(bottom_im, ratio); \
        ROUNDED T re = (top_re + multiply(top_im, ratio)) / scale, im = (top_im - multiply(top_re, ratio)) / scale; \
        return make_complex(re, im); \
    }

FLOAT_FUNCTIONS(f32, ComplexF32, __fmul_rn)
#if USES_F64
FLOAT_FUNCTIONS(f64, ComplexF64, __dmul_rn)
#endif

// Converts an i32 to an i64. Mesa 22 miscompiles a comparison of such a value with a literal, and a
// zero that it cannot see hides the conversion from that optimisation.
#define WIDEN(value) (i64(value) ^ i64(args.map_zero))

FUNCTION i32 truth(bool holds) { return holds ? 1 : 0; }

#define IS_NUMBER(n) ((args.map_number_operands & (1u << n)) != 0u)
// Declares the values of operand `n`, and sets them to its number, which is zero for a tensor.
#define DECLARE_VALUES(n) Value_##n values_##n[LANES]; EACH_LANE values_##n[lane] = NUMBER_##n;
