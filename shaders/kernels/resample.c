// Each thread computes one output from its taps along one axis of the source: their WEIGHTED sum,
// their MEAN, their ARGMAX, or else their maximum.
//
// Operand 0 is the result, 1 the source, and 2 the weights or the divisors. The walk gives positions in
// the result, the source and the positions of an argmax, and then the number of the output.

KERNEL {
    if (!IN_RANGE) return;
    POSITIONS(at, 4, GLOBAL_X, 0)
    idx first = idx(load_i64(args.spans, 2 * at[3]));
    idx taps = idx(load_i64(args.spans, 2 * at[3] + 1));
    idx best = first;
    Value_1 total = LOAD_1(args.source, at[1] + first * args.strides[0]);
#if WEIGHTED
    total *= LOAD_2(args.third, at[3] * args.taps);
#endif
    for (idx tap = 1; tap < taps; tap++) {
        idx index = first + tap * args.tap_step;
        Value_1 value = LOAD_1(args.source, at[1] + index * args.strides[0]);
#if WEIGHTED
        total += value * LOAD_2(args.third, at[3] * args.taps + tap);
#elif MEAN
        total += value;
#else
        if (value > total || IS_NAN(value)) {
            total = value;
            best = index;
        }
#endif
    }
#if WEIGHTED && FRACTION_BITS > 0
    total = min(max((total + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS, 0), 255);
#elif MEAN
    total /= LOAD_2(args.third, at[3]);
#endif
#if ARGMAX
    i64 inner = load_i64(args.third, at[2] + best * args.strides[1]);
    STORE_0(args.result, at[0], i64(best * args.index_scale) + inner);
#else
    STORE_0(args.result, at[0], total);
#endif
}
