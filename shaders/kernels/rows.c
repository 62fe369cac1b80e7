// Softmax or a norm in one pass over memory. `threads_per_row` threads hold a row in registers, up to
// PER_THREAD elements each, and find its statistics with tree reductions.
//
// The walk is over the rows, with positions in the source, the result, the weight and the bias.
// `strides` has the stride within a row in each of those.

#define EACH_ITEM UNROLL for (i32 item = 0; item < PER_THREAD; item++)
// A vectorised row is a multiple of four elements, and each four move in one access.
#define EACH_FOUR UNROLL for (i32 item = 0; item < PER_THREAD; item += 4)
#define ELEMENT(item) (first + (item) / 4 * 4 * threads_per_row + (item) % 4 * spread)
#define IS_IN_ROW(item) (ELEMENT(item) < count)
#define POSITION(operand, item) (at[operand] + ELEMENT(item) * args.strides[operand])

SHARED Value_0 partials[GROUP_SIZE_X];

// Reduces `value` over the threads of a row with `join`, and gives the result to all of them.
#define JOIN_ROW(value, join) \
    partials[LOCAL_X] = value; \
    BARRIER(); \
    for (i32 distance = threads_per_row / 2; distance > 0; distance /= 2) { \
        if (member < distance) partials[LOCAL_X] = \
            join(partials[LOCAL_X], partials[LOCAL_X + distance * member_stride]); \
        BARRIER(); \
    } \
    value = partials[LOCAL_X - member * member_stride];
// The maximum need not propagate NaN, since a NaN makes the sum NaN in any case.
#define GREATER(a, b) (a > b ? a : b)
#define SUM(a, b) (a + b)

KERNEL {
    i32 threads_per_row = args.threads_per_row, rows_per_group = GROUP_SIZE_X / threads_per_row;
    i32 member = IS_INNER_REDUCTION ? LOCAL_X % threads_per_row : LOCAL_X / rows_per_group;
    i32 member_stride = IS_INNER_REDUCTION ? 1 : rows_per_group;
    i32 first = IS_VECTORISED ? 4 * member : member, spread = IS_VECTORISED ? 1 : threads_per_row;
    idx row = GROUP_X * rows_per_group + (IS_INNER_REDUCTION ? LOCAL_X / threads_per_row : LOCAL_X % rows_per_group);
    i32 count = row < args.rows ? args.count : 0;
    POSITIONS(at, 4, min(row, args.rows - 1), 0)

    // Slots beyond the row hold what changes no statistic: zero for a norm, and minus infinity for
    // softmax.
    Value_0 values[PER_THREAD], total = Value_0(0);
    EACH_ITEM values[item] = Value_0(float_from_bits(IS_NORM != 0 ? 0u : 0xff800000u));
    if (IS_VECTORISED) {
        EACH_FOUR if (IS_IN_ROW(item)) { LOAD_FOUR_0(args.source, at[0] + ELEMENT(item), values, item) }
    } else {
        EACH_ITEM if (IS_IN_ROW(item)) values[item] = LOAD_0(args.source, POSITION(0, item));
    }

#if IS_NORM
#if IS_CENTRED
    // The second round takes away the rounding error of a large mean.
    for (i32 attempt = 0; attempt < 2; attempt++) {
        EACH_ITEM total += values[item];
        JOIN_ROW(total, SUM)
        Value_0 mean = total / Value_0(args.count);
        EACH_ITEM if (IS_IN_ROW(item)) values[item] -= mean;
        total = Value_0(0);
        BARRIER();
    }
#endif
    EACH_ITEM total += values[item] * values[item];
    JOIN_ROW(total, SUM)
    Value_0 scale = Value_0(1) / sqrt_of(total / Value_0(args.count) + args.epsilon);
    EACH_ITEM values[item] *= scale;
    if (HAS_WEIGHT) EACH_ITEM if (IS_IN_ROW(item)) values[item] *= LOAD_0(args.weight, POSITION(2, item));
#if IS_CENTRED
    if (HAS_BIAS) EACH_ITEM if (IS_IN_ROW(item)) values[item] += LOAD_0(args.bias, POSITION(3, item));
#endif
#else
    Value_0 greatest = values[0];
    EACH_ITEM greatest = GREATER(values[item], greatest);
    JOIN_ROW(greatest, GREATER)
    EACH_ITEM {
        Value_0 shifted = values[item] - greatest, exponential = exp_of(shifted);
        values[item] = IS_LOG != 0 ? shifted : exponential;
        total += exponential;
    }
    BARRIER();
    JOIN_ROW(total, SUM)
#if IS_LOG
    total = log_of(total);
    EACH_ITEM values[item] -= total;
#else
    Value_0 scale = Value_0(1) / total;
    EACH_ITEM values[item] *= scale;
#endif
#endif

    if (IS_VECTORISED) {
        EACH_FOUR if (IS_IN_ROW(item)) { STORE_FOUR_0(args.result, at[1] + ELEMENT(item), values, item) }
    } else {
        EACH_ITEM if (IS_IN_ROW(item)) STORE_0(args.result, POSITION(1, item), values[item]);
    }
}
