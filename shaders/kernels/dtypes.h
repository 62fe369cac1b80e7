// Converts each dtype of up to four bytes to and from its bits, which vectorised accesses and textures
// move.
//
// For each operand number X of a kernel, the Rust side defines Value_X, LOAD_X, STORE_X, DECODE_X,
// ENCODE_X, LOAD_FOUR_X and STORE_FOUR_X.

FUNCTION i32 decode_bool(u32 bits) { return bits != 0u ? 1 : 0; }
FUNCTION i32 decode_u8(u32 bits) { return i32(bits); }
FUNCTION i32 decode_i8(u32 bits) { return i32(bits ^ 0x80u) - 0x80; }
FUNCTION i32 decode_i16(u32 bits) { return i32(bits ^ 0x8000u) - 0x8000; }
FUNCTION u32 encode_u8(i32 value) { return u32(value) & 0xffu; }
FUNCTION u32 encode_u16(i32 value) { return u32(value) & 0xffffu; }
FUNCTION u32 encode_i32(i32 value) { return u32(value); }
#define decode_u16 decode_u8
#define decode_i32 decode_u8
#define decode_f32 float_from_bits
#define encode_bool encode_u8
#define encode_i8 encode_u8
#define encode_i16 encode_u16
#define encode_f32 float_bits

// Qualifies a float whose operations must each be rounded, and never reordered or fused with later
// ones. CUDA and HIP need no qualifier: they only fuse a product into an addition, which `multiply`
// prevents.
#ifdef VULKAN
#define ROUNDED precise
#else
#define ROUNDED
#endif

FUNCTION ComplexF32 decode_cf16(u32 bits) {
    ComplexF32 value;
    value.re = decode_f16(bits & 0xffffu);
    value.im = decode_f16(bits >> 16);
    return value;
}
FUNCTION u32 encode_cf16(ComplexF32 value) { return encode_f16(value.re) | (encode_f16(value.im) << 16); }

FUNCTION i32 load_bool(address base, idx at) { return decode_bool(load_bits8(base, at)); }
#define store_bool store_u8
FUNCTION ComplexF32 load_cf16(address base, idx at) { return decode_cf16(u32(load_i32(base, at))); }
FUNCTION void store_cf16(address base, idx at, ComplexF32 value) { store_i32(base, at, i32(encode_cf16(value))); }

// The bits of four contiguous elements, for a vectorised access. The first is aligned to the size of
// all four.
struct Four { u32 lane[4]; };

FUNCTION Four four_of(u32 a, u32 b, u32 c, u32 d) {
    Four four;
    four.lane[0] = a; four.lane[1] = b; four.lane[2] = c; four.lane[3] = d;
    return four;
}

FUNCTION Four load_four_of_1(address base, idx at) {
    u32 word = u32(load_i32(base + address(at), 0));
    return four_of(word & 0xffu, (word >> 8) & 0xffu, (word >> 16) & 0xffu, word >> 24);
}

FUNCTION Four load_four_of_2(address base, idx at) {
    TwoWords words = load_two_words(base + address(i64(at) * 2), 0);
    return four_of(words.x & 0xffffu, words.x >> 16, words.y & 0xffffu, words.y >> 16);
}

FUNCTION Four load_four_of_4(address base, idx at) {
    FourWords words = load_four_words(base + address(i64(at) * 4), 0);
    return four_of(words.x, words.y, words.z, words.w);
}

FUNCTION void store_four_of_1(address base, idx at, Four four) {
    u32 word = four.lane[0] | (four.lane[1] << 8) | (four.lane[2] << 16) | (four.lane[3] << 24);
    store_i32(base + address(at), 0, i32(word));
}

FUNCTION void store_four_of_2(address base, idx at, Four four) {
    TwoWords words;
    words.x = four.lane[0] | (four.lane[1] << 16);
    words.y = four.lane[2] | (four.lane[3] << 16);
    store_two_words(base + address(i64(at) * 2), 0, words);
}

FUNCTION void store_four_of_4(address base, idx at, Four four) {
    FourWords words;
    words.x = four.lane[0]; words.y = four.lane[1]; words.z = four.lane[2]; words.w = four.lane[3];
    store_four_words(base + address(i64(at) * 4), 0, words);
}

#ifndef LANES
#define LANES 4
#endif
#define EACH_LANE UNROLL for (i32 lane = 0; lane < LANES; lane++)

// Vectorised loads and stores of `values[first]` to `values[first + 3]`.
#define EACH_OF_FOUR UNROLL for (i32 part = 0; part < 4; part++)
#define DECODE_FOUR(load, decode, base, at, values, first) \
    { Four four = load(base, at); EACH_OF_FOUR values[(first) + part] = decode(four.lane[part]); }
#define ENCODE_FOUR(store, encode, base, at, values, first) \
    { Four four; EACH_OF_FOUR four.lane[part] = encode(values[(first) + part]); store(base, at, four); }
