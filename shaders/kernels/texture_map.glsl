// Each thread computes one texel. The walk is over the result's z, and gives the z of each operand.
// `args.xy_strides` has each input's stride in x and in y: 1, or 0 if the input is broadcast.

#define IMAGE_1 first_image
#define IMAGE_2 second_image
#define IMAGE_3 third_image
#define REPEATS_LANE(n) ((args.repeated_lanes & (1u << n)) != 0u)
#define FETCH(n) \
    DECLARE_VALUES(n) \
    if (!IS_NUMBER(n)) { \
        ivec3 from = ivec3(TEXEL.xy * ivec2(args.xy_strides[2 * n - 2], args.xy_strides[2 * n - 1]), at[n]); \
        uvec4 bits = texelFetch(IMAGE_##n, from, 0); \
        if (REPEATS_LANE(n)) bits = bits.xxxx; \
        EACH_LANE values_##n[lane] = DECODE_##n(bits[lane]); \
    }

KERNEL {
    if (!IN_RANGE) return;
    POSITIONS(at, 4, GLOBAL_Z, 0)
    EACH_INPUT(FETCH)
    uvec4 bits;
    Value_0 results[4];
    COMPUTE
    EACH_LANE bits[lane] = ENCODE_0(results[lane]);
    imageStore(result_image, TEXEL, bits);
}
