// Copies bits FROM_TEXTURE or TO_TEXTURE or both. A thread copies one texel of the destination, or of
// the source if only the source is a texture. The walk is over the batch, and gives the position in the
// tensor.
//
// Coordinates, `extent` and `strides` are each for a column, a row and a channel. `packed_axis` is 1
// along the packed axis of the thread's texture, and `other_packed_axis` along that of the source.

ivec3 vector_of(idx values[3]) { return ivec3(values[0], values[1], values[2]); }

KERNEL {
    if (!IN_RANGE) return;
    ivec3 extent = vector_of(args.extent), packed_axis = vector_of(args.packed_axis);
    ivec3 other_packed_axis = vector_of(args.other_packed_axis);
    int layers = (extent.z + 3 * packed_axis.z) / (1 + 3 * packed_axis.z), image = TEXEL.z / layers;
    ivec3 corner = ivec3(TEXEL.xy, TEXEL.z % layers) * (1 + 3 * packed_axis);
    POSITIONS(at, 1, image, 0)

    uvec4 bits = uvec4(0);
#if !TO_TEXTURE
    bits = texelFetch(first_image, TEXEL, 0);
#endif
    EACH_LANE {
        ivec3 element = corner + lane * packed_axis;
        if (all(lessThan(element, extent))) {
            idx position = at[0] + element.x * args.strides[0] + element.y * args.strides[1]
                + element.z * args.strides[2];
#if !TO_TEXTURE
            STORE_0(args.result, position, i32(bits[lane]));
#elif FROM_TEXTURE
            ivec3 from = element / (1 + 3 * other_packed_axis), within = element % 4 * other_packed_axis;
            from.z += image * ((extent.z + 3 * other_packed_axis.z) / (1 + 3 * other_packed_axis.z));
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
