// Loads and stores of f16 and bf16, whose compute dtype is f32. Unless the prelude has the GPU's own
// conversions, these work on the bits, because Vulkan's conversions leave rounding and subnormals to
// the driver.

// Drops the low `count` bits, rounding to nearest and ties to even.
FUNCTION u32 shift_rounding(u32 bits, u32 count) {
    u32 odd = (bits >> count) & 1u;
    return (bits + (1u << (count - 1u)) - 1u + odd) >> count;
}

#ifndef HAS_NATIVE_F16
FUNCTION f32 decode_f16(u32 bits) {
    u32 magnitude = bits & 0x7fffu;
    u32 wide = (magnitude << 13) + (112u << 23);
    if (magnitude >= 0x7c00u) wide |= 0x7f800000u;
    if (magnitude < 0x0400u) wide = float_bits(f32(magnitude) * float_from_bits(103u << 23));
    return float_from_bits(wide | ((bits & 0x8000u) << 16));
}

FUNCTION u32 encode_f16(f32 value) {
    u32 bits = float_bits(value);
    u32 magnitude = bits & 0x7fffffffu;
    u32 exponent = magnitude >> 23;
    u32 narrow = 0u;
    if (magnitude > 0x7f800000u) {
        narrow = 0x7e00u;
    } else if (exponent >= 113u) {
        narrow = min(shift_rounding(magnitude - (112u << 23), 13u), 0x7c00u);
    } else if (exponent >= 102u) {
        narrow = shift_rounding((magnitude & 0x7fffffu) | 0x800000u, 126u - exponent);
    }
    return narrow | ((bits >> 16) & 0x8000u);
}
#endif

FUNCTION f32 decode_bf16(u32 bits) { return float_from_bits(bits << 16); }

#ifndef HAS_NATIVE_BF16
FUNCTION u32 encode_bf16(f32 value) {
    u32 bits = float_bits(value);
    bool is_nan = (bits & 0x7fffffffu) > 0x7f800000u;
    return is_nan ? (bits >> 16) | 0x40u : shift_rounding(bits, 16u);
}
#endif

FUNCTION f32 load_f16(address base, idx at) { return decode_f16(load_bits16(base, at)); }
FUNCTION f32 load_bf16(address base, idx at) { return decode_bf16(load_bits16(base, at)); }
FUNCTION void store_f16(address base, idx at, f32 value) { store_bits16(base, at, encode_f16(value)); }
FUNCTION void store_bf16(address base, idx at, f32 value) { store_bits16(base, at, encode_bf16(value)); }
