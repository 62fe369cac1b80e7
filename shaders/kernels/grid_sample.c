// Each thread blends TAPS elements along each of the input's AXES, around its point of the grid. It
// follows `grid_sample/cpu.rs`, which gives the reasons.
//
// The walk gives positions in the result, the input and the grid. Axes are in the order of a point's
// coordinates.

#define REAL(number) Value_0(number)

// The weight of a tap at this distance from the point.
FUNCTION Value_0 tap_weight(Value_0 away) {
#if TAPS == 4
    if (away <= REAL(1)) return (REAL(1.25f) * away - REAL(2.25f)) * away * away + REAL(1);
    return (((away - REAL(5)) * away + REAL(8)) * away - REAL(4)) * REAL(-0.75f);
#else
    return TAPS == 2 ? REAL(1) - away : REAL(1);
#endif
}

FUNCTION Value_0 limit(Value_0 value, Value_0 low, Value_0 high) {
    return value < low ? low : (value > high ? high : value);
}

KERNEL {
    if (!IN_RANGE) return;
    POSITIONS(at, 3, GLOBAL_X, 0)
    bool reflects = args.reflects != 0u, has_zeros = args.has_zeros != 0u;
    idx unaligned = args.aligns_corners != 0u ? idx(0) : idx(1);
    idx offsets[AXES * TAPS];
    Value_0 weights[AXES * TAPS];
    UNROLL for (i32 axis = 0; axis < AXES; axis++) {
        Value_0 point = LOAD_0(args.points, at[2] + axis * args.coordinate_stride);
        if (isnan(point)) point = REAL(-1);
        if (reflects) {
            point = limit(point, REAL(-1073741824), REAL(1073741824));
            point -= REAL(4) * round_even(point * REAL(0.25f));
            point = point > REAL(1) ? REAL(2) - point : (point < REAL(-1) ? REAL(-2) - point : point);
        }
        idx last = args.sizes[axis] - 1;
        point = (limit(point, REAL(-8), REAL(8)) + REAL(1)) * (REAL(last + unaligned) * REAL(0.5f))
            - REAL(unaligned) * REAL(0.5f);
        if (!has_zeros && TAPS < 4) point = limit(point, REAL(0), REAL(last));
        Value_0 whole = TAPS == 1 ? round_even(point) : floor(point);
        UNROLL for (i32 tap = 0; tap < TAPS; tap++) {
            Value_0 away = point - whole - REAL(tap - TAPS / 4);
            idx index = idx(whole) + (tap - TAPS / 4);
            bool is_zero = has_zeros && (index < 0 || index > last);
            weights[axis * TAPS + tap] = is_zero ? REAL(0) : tap_weight(away < REAL(0) ? -away : away);
            if (reflects && index < 0) index = -index - unaligned;
            else if (reflects && index > last) index = 2 * last + unaligned - index;
            offsets[axis * TAPS + tap] = min(max(index, idx(0)), last) * args.strides[axis];
        }
    }
    Value_0 total = REAL(0);
    UNROLL for (i32 corner = 0; corner < (AXES == 3 ? TAPS : 1) * TAPS * TAPS; corner++) {
        i32 x = corner % TAPS, y = TAPS + corner / TAPS % TAPS;
        idx offset = offsets[x] + offsets[y];
        Value_0 weight = weights[x] * weights[y];
#if AXES == 3
        offset += offsets[2 * TAPS + corner / (TAPS * TAPS)];
        weight *= weights[2 * TAPS + corner / (TAPS * TAPS)];
#endif
        if (weight != REAL(0)) total += weight * LOAD_0(args.source, at[1] + offset);
    }
    STORE_0(args.result, at[0], total);
}
