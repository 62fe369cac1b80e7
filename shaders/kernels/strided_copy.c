// Copies between two layouts of one shape. Axes are in the destination's order, innermost first,
// so that neighbouring threads store neighbouring elements.
//
// RANK, PER_THREAD      the number of axes, and of elements for each thread
// LOAD, From            how the source is read, and the type that holds it
// STORE, To             the same for the destination
// SATURATE              1 from a float to an integer, whose range is then LOWEST to HIGHEST

FUNCTION To convert(From value) {
#if SATURATE
    if (isnan(value)) return To(0);
    if (value <= From(LOWEST)) return LOWEST;
    if (value >= From(HIGHEST)) return HIGHEST;
#endif
    return To(value);
}

KERNEL {
    idx first = GROUP_X * (GROUP_SIZE_X * PER_THREAD) + LOCAL_X;
    From values[PER_THREAD];
    idx targets[PER_THREAD];

    // All loads come before the first store, so that they are in flight together.
    UNROLL for (i32 slot = 0; slot < PER_THREAD; slot++) {
        idx rest = min(first + slot * GROUP_SIZE_X, args.count - 1);
        idx from = args.offsets[0];
        idx to = args.offsets[1];
        UNROLL for (i32 axis = 0; axis < RANK; axis++) {
            idx position = rest;
            if (axis < RANK - 1) {
                rest /= args.sizes[axis];
                position -= rest * args.sizes[axis];
            }
            from += position * args.source_strides[axis];
            to += position * args.destination_strides[axis];
        }
        values[slot] = LOAD(args.source, from);
        targets[slot] = to;
    }
    UNROLL for (i32 slot = 0; slot < PER_THREAD; slot++) {
        if (first + slot * GROUP_SIZE_X < args.count) {
            STORE(args.destination, targets[slot], convert(values[slot]));
        }
    }
}
