// What every generated FFT kernel uses. USES_F64 picks its precision.
//
// TILE_POINTS                    the points in shared memory
// LINE_STRIDE, POINT_STRIDE      the distances there between lines, and between points
// SWIZZLE_SHIFT, SWIZZLE_MASK    the bits of an index that are XORed into its lowest, against bank conflicts

#if USES_F64
#define real f64
#define Complex ComplexF64
#define load_real load_f64
#define load_complex load_cf64
#else
#define real f32
#define Complex ComplexF32
#define load_real load_f32
#define load_complex load_cf32
#endif

FUNCTION Complex make_complex(real re, real im) {
    Complex result;
    result.re = re;
    result.im = im;
    return result;
}

FUNCTION Complex plus(Complex a, Complex b) { return make_complex(a.re + b.re, a.im + b.im); }

FUNCTION Complex scaled(Complex a, real b) { return make_complex(a.re * b, a.im * b); }

FUNCTION Complex times(Complex a, Complex b) {
    return make_complex(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

FUNCTION Complex times_conjugate(Complex a, Complex b) {
    return make_complex(a.re * b.re + a.im * b.im, a.im * b.re - a.re * b.im);
}

FUNCTION real power(Complex a) { return a.re * a.re + a.im * a.im; }

// Scales by the larger part, since the squares can overflow or underflow where the magnitude does
// not.
FUNCTION real magnitude(Complex a) {
    real larger = max(abs(a.re), abs(a.im));
    real smaller = min(abs(a.re), abs(a.im));
    if (isnan(a.re) || isnan(a.im) || smaller == real(0)) return abs(a.re) + abs(a.im);
    real ratio = smaller == larger ? real(1) : smaller / larger;
    return larger * sqrt(real(1) + ratio * ratio);
}

// GLSL's logarithm takes only a positive f32, so an f64 is first scaled into that range.
FUNCTION real decibels(real value, real least) {
    real rest = value < least ? least : value;
    if (rest == real(0)) return real(float_from_bits(0xff800000u));
    if (isnan(rest)) return rest;
    real tens = real(0);
#if USES_F64
    for (i32 pass = 0; pass < 11; pass++) {
        if (rest > real(1e30f)) { rest /= real(1e30f); tens += real(30); }
        if (rest < real(1e-30f)) { rest *= real(1e30f); tens -= real(30); }
    }
#endif
    return real(10) * (tens + real(log(f32(rest)) * 0.4342944819f));
}

#if !USES_F64
FUNCTION Complex load_cf16(address base, idx at) {
    return make_complex(load_f16(base, 2 * at), load_f16(base, 2 * at + 1));
}

FUNCTION void store_cf16(address base, idx at, Complex value) {
    store_f16(base, 2 * at, value.re);
    store_f16(base, 2 * at + 1, value.im);
}
#endif

#if TILE_POINTS
// The real parts, and then the imaginary ones.
DYNAMIC_SHARED(real, tile);

FUNCTION i32 tile_index(i32 line, i32 at) {
    i32 plain = line * LINE_STRIDE + at * POINT_STRIDE;
    return plain ^ ((plain >> SWIZZLE_SHIFT) & SWIZZLE_MASK);
}

FUNCTION Complex get(i32 line, i32 at) {
    return make_complex(tile[tile_index(line, at)], tile[TILE_POINTS + tile_index(line, at)]);
}

FUNCTION void put(i32 line, i32 at, Complex value) {
    tile[tile_index(line, at)] = value.re;
    tile[TILE_POINTS + tile_index(line, at)] = value.im;
}
#endif
