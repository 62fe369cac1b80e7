// Copies bits FROM_TEXTURE or TO_TEXTURE or both. A thread has one texel of the destination, or of
// the source if only that is a texture. The walk is over the batch, with the position in a tensor.
//
// Coordinates are a column, a row and a channel, as are `extent` and `steps`. `own` is 1 along
// the packed axis of the thread's texture, and `other` along that of the source.

ivec3 vector_of(idx values[3]) { return ivec3(values[0], values[1], values[2]); }

KERNEL {
    if (!IN_RANGE) return;
    ivec3 extent = vector_of(args.extent), own = vector_of(args.own), other = vector_of(args.other);
    int layers = (extent.z + 3 * own.z) / (1 + 3 * own.z), image = TEXEL.z / layers;
    ivec3 corner = ivec3(TEXEL.xy, TEXEL.z % layers) * (1 + 3 * own);
    POSITIONS(at, 1, image, 0)

    uvec4 bits = uvec4(0);
#if !TO_TEXTURE
    bits = texelFetch(first_image, TEXEL, 0);
#endif
    EACH_LANE {
        ivec3 element = corner + lane * own;
        if (all(lessThan(element, extent))) {
            idx position = at[0] + element.x * args.steps[0] + element.y * args.steps[1] + element.z * args.steps[2];
#if !TO_TEXTURE
            STORE_0(args.result, position, i32(bits[lane]));
#elif FROM_TEXTURE
            ivec3 from = element / (1 + 3 * other), within = element % 4 * other;
            from.z += image * ((extent.z + 3 * other.z) / (1 + 3 * other.z));
            bits[lane] = texelFetch(first_image, from, 0)[within.x + within.y + within.z];
#else
            bits[lane] = u32(LOAD_0(args.source, position));
#endif
        }
    }
#if TO_TEXTURE
    imageStore(result_image, TEXEL, bits);
#endif
}
