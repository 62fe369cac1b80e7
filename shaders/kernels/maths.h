// The elementary functions of a `Real`, which has REAL_BITS, under names that end in `_of`.
//
// CUDA and HIP have them all. GLSL has none for f64, and promises as few as 11 bits for f32.

#if USES_MATHS && !defined(VULKAN)
#define sqrt_of sqrt
#define exp_of exp
#define log_of log
#define tanh_of tanh
#define erf_of erf
#define pow_of pow
#define fmod_of fmod
#define atan2_of atan2
#define hypot_of hypot
#if REAL_BITS == 64
#define sin_of sin
#define cos_of cos
#endif
#endif

// CUDA's own sine uses an array in local memory, which is slow. So f32 uses this sine on every device.
#if USES_MATHS && (defined(VULKAN) || REAL_BITS == 32)
#ifdef VULKAN
#define TABLE const
#define PRECISE precise
#else
#define TABLE static __device__ const
#define PRECISE
#endif
#if REAL_BITS == 64
#define Bits u64
#define bits_of doubleBitsToUint64
#define from_bits uint64BitsToDouble
#define BY_PRECISION(for_f32, for_f64) for_f64
#else
#define Bits u32
#define bits_of(x) float_bits(x)
#define from_bits(x) float_from_bits(x)
#define BY_PRECISION(for_f32, for_f64) for_f32
#endif
#define FRACTION_BITS BY_PRECISION(23, 52)
#define BIAS BY_PRECISION(127, 1023)
#define PI BY_PRECISION(3.14159265f, 3.141592653589793LF)
#define SIGN_BIT (Bits(1) << (REAL_BITS - 1))
#undef NAN
#define NAN from_bits(~SIGN_BIT)

FUNCTION bool has_sign(Real x) { return (bits_of(x) & SIGN_BIT) != 0; }
FUNCTION Real with_sign_of(Real magnitude, Real x) { return from_bits(bits_of(magnitude) ^ (bits_of(x) & SIGN_BIT)); }
FUNCTION Real power_of_two(int exponent) { return from_bits(Bits(exponent + BIAS) << FRACTION_BITS); }
FUNCTION int exponent_of(Real x) { return int((bits_of(x) & ~SIGN_BIT) >> FRACTION_BITS) - BIAS; }
FUNCTION Bits mantissa_of(Real x) { Bits one = Bits(1) << FRACTION_BITS; return (bits_of(x) & (one - 1)) | one; }

// The bits of 2 / pi, from 64 places before the point.
TABLE u64 TWO_OVER_PI[20] = {
    0UL, 0xa2f9836e4e441529UL, 0xfc2757d1f534ddc0UL, 0xdb6295993c439041UL, 0xfe5163abdebbc561UL,
    0xb7246e3a424dd2e0UL, 0x06492eea09d1921cUL, 0xfe1deb1cb129a73eUL, 0xe88235f52ebb4484UL,
    0xe99c7026b45f7e41UL, 0x3991d639835339f4UL, 0x9c845f8bbdf9283bUL, 0x1ff897ffde05980fUL,
    0xef2f118b5a0a6d1fUL, 0x6d367ecf27cb09b7UL, 0x4f463f669e5fea2dUL, 0x7527bac7ebe5f17bUL,
    0x3d0739f78a5292eaUL, 0x6bfb5fb11f8d5d08UL, 0x56033046fc7b6babUL,
};

FUNCTION u64 bits_of_two_over_pi(int first) {
    return (TWO_OVER_PI[first / 64] << (first % 64)) | (TWO_OVER_PI[first / 64 + 1] >> 1 >> (63 - first % 64));
}

// The high 64 bits of a product.
FUNCTION u64 multiply_high(u64 x, u64 y) {
    u64 a = x >> 32, b = x & 0xffffffffUL, c = y >> 32, d = y & 0xffffffffUL;
    u64 middle = b * c + (b * d >> 32);
    return a * c + (middle >> 32) + ((a * d + (middle & 0xffffffffUL)) >> 32);
}

// sin(magnitude + quarters * pi / 2), for a finite magnitude. A large argument is reduced in integer
// arithmetic, by Payne and Hanek's method, so the result is accurate at any size.
FUNCTION Real quadrant_sine(Real magnitude, int quarters) {
    Real rest = magnitude;
    if (REAL_BITS == 32 && magnitude <= 4096.0f) {
        // Cody and Waite's method. The first three parts of a quarter turn have 12 bits each, so
        // their products with the number of steps are exact.
        int steps = int(magnitude * 0.63661977f + 0.5f);
        PRECISE Real near = (magnitude - steps * 1.57080078125f) + steps * 4.453584551811218e-6f;
        PRECISE Real nearer = (near + steps * 8.706138032721356e-10f) - steps * 6.223371969669989e-14f;
        rest = nearer;
        quarters += steps;
    } else if (magnitude > 0.78f) {
        int first = exponent_of(magnitude) - FRACTION_BITS + 62;
        u64 mantissa = u64(mantissa_of(magnitude)), tail = bits_of_two_over_pi(first + 64);
        u64 high = mantissa * bits_of_two_over_pi(first) + multiply_high(mantissa, tail), low = mantissa * tail;
#if REAL_BITS == 64
        // Near a multiple of a quarter turn up to 61 bits cancel, and a tangent needs 53 more.
        u64 carry = multiply_high(mantissa, bits_of_two_over_pi(first + 128));
        low += carry;
        if (low < carry) high++;
#endif
        quarters += int((high + (1UL << 61)) >> 62);
        Real fraction = Real(i64(high << 2 | low >> 62)) + Real(i64(low << 2 >> 2)) * power_of_two(-62);
        rest = fraction * (PI * power_of_two(-65));
    }
    Real sine = 1, cosine = 1, square = rest * rest;
    UNROLL for (int n = BY_PRECISION(10, 18); n > 0; n -= 2) {
        sine = 1 - sine * square * (Real(1) / (n * (n + 1)));
        cosine = 1 - cosine * square * (Real(1) / (n * (n - 1)));
    }
    Real value = (quarters & 1) == 0 ? sine * rest : cosine;
    return (quarters & 2) == 0 ? value : -value;
}

FUNCTION Real sin_of(Real x) { return isnan(x) || isinf(x) ? NAN : with_sign_of(quadrant_sine(abs(x), 0), x); }
FUNCTION Real cos_of(Real x) { return isnan(x) || isinf(x) ? NAN : quadrant_sine(abs(x), 1); }
#endif

#if USES_MATHS && defined(VULKAN)
#define INFINITY from_bits(Bits(2 * BIAS + 1) << FRACTION_BITS)
// ln 2 in two parts. The high part's low bits are zero, so that its product with an exponent is exact.
const Real LN2_HIGH = BY_PRECISION(0.693359375, 6.93147180369123816490e-01LF);
const Real LN2_LOW = BY_PRECISION(-2.12194440e-4, 1.90821492927058770002e-10LF);
const Real LOG2_E = BY_PRECISION(1.44269504, 1.4426950408889634LF);

// x * 2^exponent. It takes two steps, since 2^exponent itself may be out of range.
Real scaled(Real x, int exponent) {
    precise Real once = x * power_of_two(exponent / 2);
    precise Real twice = once * power_of_two(exponent - exponent / 2);
    return twice;
}

Real sqrt_of(Real x) { return x < 0 ? NAN : sqrt(x); }

// e^x is 2^exponent * (1 + result).
Real reduced_exp(Real x, out int exponent) {
    Real steps = round_even(x * LOG2_E);
    precise Real rest = (x - steps * LN2_HIGH) - steps * LN2_LOW;
    Real sum = 1;
    UNROLL for (int n = BY_PRECISION(8, 14); n > 1; n--) sum = 1 + sum * rest * (Real(1) / n);
    exponent = int(steps);
    return sum * rest;
}

Real exp_of(Real x) {
    int exponent;
    precise Real fraction =
        1 + reduced_exp(clamp(x, Real(BY_PRECISION(-104, -746)), Real(BY_PRECISION(89, 710))), exponent);
    return isnan(x) ? x : scaled(fraction, exponent);
}

Real tanh_of(Real x) {
    int exponent;
    Real fraction = reduced_exp(min(2 * abs(x), Real(40)), exponent);
    precise Real less_one = power_of_two(exponent) * fraction + (power_of_two(exponent) - 1);
    return isnan(x) ? x : with_sign_of(less_one / (less_one + 2), x);
}

// The Taylor series of atanh(x) - x if `square` is x^2, and that of atan(x) - x if it is -x^2.
Real odd_series_tail(Real x, Real square) {
    Real sum = 0;
    UNROLL for (int n = BY_PRECISION(19, 43); n > 1; n -= 2) sum = (sum + Real(1) / n) * square;
    return x * sum;
}

Real odd_series(Real x, Real square) { return x + odd_series_tail(x, square); }

// The rounding error of `product`, which is a * b. Vulkan's `fma` need not be fused, so this uses
// Dekker's method.
Real product_error(Real a, Real b, Real product) {
    const Bits HIGH_HALF = ~Bits(0) << BY_PRECISION(12, 27);
    Real a_high = from_bits(bits_of(a) & HIGH_HALF), b_high = from_bits(bits_of(b) & HIGH_HALF);
    precise Real a_low = a - a_high, b_low = b - b_high;
    precise Real error = (((a_high * b_high - product) + a_high * b_low) + a_low * b_high) + a_low * b_low;
    return error;
}

// The logarithm, with its rounding error in `rest`. `pow_of` needs that, since it would magnify the
// error.
Real extended_log(Real x, out Real rest) {
    rest = 0;
    if (isnan(x) || x < 0) return NAN;
    if (x == 0) return -INFINITY;
    if (isinf(x)) return x;
    int shift = exponent_of(x) == -BIAS ? 60 : 0;
    Real normal = x * power_of_two(shift);
    int exponent = exponent_of(normal) - shift;
    Real fraction = Real(mantissa_of(normal)) * power_of_two(-FRACTION_BITS);
    if (fraction > 1.4142135) { fraction *= 0.5; exponent++; }
    precise Real above = fraction - 1, below = fraction + 1, ratio = above / below, back = ratio * below;
    precise Real missing = ((above - back) - product_error(ratio, below, back)) - ratio * (fraction - (below - 1));
    precise Real tail = odd_series_tail(ratio, ratio * ratio) + missing / below * (1 + ratio * ratio);
    precise Real whole = exponent * LN2_HIGH, high = whole + 2 * ratio;
    precise Real low = ((whole - high) + 2 * ratio) + (2 * tail + exponent * LN2_LOW);
    precise Real result = high + low, lost = (high - result) + low;
    rest = lost;
    return result;
}

Real log_of(Real x) { Real rest; return extended_log(x, rest); }

Real atan2_of(Real y, Real x) {
    if (isnan(x) || isnan(y)) return NAN;
    Real small = min(abs(x), abs(y)), large = max(abs(x), abs(y));
    Real ratio = small == 0 ? 0 : small == large ? 1 : small / large;
    bool is_steep = ratio > 0.41421356;
    if (is_steep) ratio = (ratio - 1) / (ratio + 1);
    Real angle = odd_series(ratio, -ratio * ratio) + (is_steep ? PI / 4 : 0);
    if (abs(y) > abs(x)) angle = PI / 2 - angle;
    return with_sign_of(has_sign(x) ? PI - angle : angle, y);
}

Real hypot_of(Real x, Real y) {
    if (isinf(x) || isinf(y)) return INFINITY;
    int exponent = exponent_of(max(abs(x), abs(y)));
    Real a = scaled(x, -exponent), b = scaled(y, -exponent);
    return scaled(sqrt(a * a + b * b), exponent);
}

Real erf_of(Real x) {
    Real size = min(abs(x), Real(BY_PRECISION(4, 6))), square = size * size;
#if REAL_BITS == 64
    Real value, sum = 1;
    if (size < 1) {
        // Every term of this series is positive.
        for (int n = 41; n > 1; n -= 2) sum = 1 + sum * 2 * square / n;
        value = 1.1283791670955126LF * size * exp_of(-square) * sum;
    } else {
        // Laplace's continued fraction for 1 - erf.
        for (int n = 12 + int(220 / square); n > 0; n--) sum = size + n / (2 * sum);
        value = 1 - 0.5641895835477563LF * exp_of(-square) / sum;
    }
#else
    // These are the same polynomial fits as in the CPU's `error_function`.
    Real t = size - 1;
    Real value = size < 1
        ? size * (1.1283791 + square * (-0.37612626 + square * (0.11283597 + square * (-0.026854329
            + square * (0.0051893126 + square * (-0.0008018858 + square * 7.882497e-5))))))
        : 1 - exp_of(-1.8496056 + t * (-2.6389654 + t * (-0.8431367 + t * (-0.04141925
            + t * (0.009741157 + t * (-0.0017085819 + t * 0.00015327915))))));
#endif
    return isnan(x) ? x : with_sign_of(value, x);
}

Real pow_of(Real base, Real exponent) {
    if (exponent == 0 || base == 1 || base == -1 && isinf(exponent)) return 1;
    bool is_whole = floor(exponent) == exponent;
    if (isnan(exponent) || base < 0 && !is_whole && !isinf(base)) return NAN;
    Real magnitude = 1;
    if (is_whole && exponent > 0 && exponent <= 8) {
        // Repeated squaring makes small powers of small integers exact.
        Real factor = abs(base);
        for (int rest = int(exponent); rest > 0; rest >>= 1, factor *= factor) {
            if ((rest & 1) != 0) magnitude *= factor;
        }
    } else {
        Real rest, logarithm = extended_log(abs(base), rest);
        precise Real product = exponent * logarithm;
        magnitude = exp_of(product);
        if (magnitude > 0 && !isinf(magnitude)) {
            magnitude += magnitude * (product_error(exponent, logarithm, product) + exponent * rest);
        }
    }
    return is_whole && floor(exponent / 2) != exponent / 2 ? with_sign_of(magnitude, base) : magnitude;
}

// Long division, each step of which is exact.
Real fmod_of(Real x, Real y) {
    if (isnan(x) || isnan(y) || isinf(x) || y == 0) return NAN;
    precise Real rest = abs(x);
    for (int steps = 0; steps < 2 * BIAS + 60 && rest >= abs(y); steps++) {
        precise Real part = scaled(abs(y), exponent_of(rest) - exponent_of(y));
        rest -= part > rest ? part * 0.5 : part;
    }
    return with_sign_of(rest, x);
}
#endif
