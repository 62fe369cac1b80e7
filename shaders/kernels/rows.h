// What the kernels for softmax and norms share. `threads_per_row` threads work on a row, and each holds
// PER_THREAD of its elements at a time, starting with element `first`.
//
// The walk is over the rows, with positions in the source, the result, the weight and the bias.
// `strides` has the stride within a row in each of those.

#define EACH_ITEM UNROLL for (i32 item = 0; item < PER_THREAD; item++)
// A vectorised row is a multiple of four elements, and each four move in one access.
#define EACH_FOUR UNROLL for (i32 item = 0; item < PER_THREAD; item += 4)
#define ELEMENT(item) (first + (item) / 4 * 4 * threads_per_row + (item) % 4 * spread)
#define IS_IN_ROW(item) (ELEMENT(item) < count)
#define POSITION(operand, item) (at[operand] + ELEMENT(item) * args.strides[operand])
#define MINUS_INFINITY Value_0(float_from_bits(0xff800000u))

// Declares what the other macros read. A thread beyond the last row gets a `count` of zero.
#define FIND_ROW \
    i32 threads_per_row = args.threads_per_row, rows_per_group = GROUP_SIZE_X / threads_per_row; \
    i32 member = IS_INNER_REDUCTION ? THREAD % threads_per_row : THREAD / rows_per_group; \
    i32 member_stride = IS_INNER_REDUCTION ? 1 : rows_per_group; \
    i32 start = IS_VECTORISED ? 4 * member : member, spread = IS_VECTORISED ? 1 : threads_per_row; \
    idx row = GROUP_X * rows_per_group + (IS_INNER_REDUCTION ? THREAD / threads_per_row : THREAD % rows_per_group); \
    i32 count = row < args.rows ? args.count : 0; \
    POSITIONS(at, 4, min(row, args.rows - 1), 0)

// Slots beyond the row get `padding`, which should change no statistic.
#define LOAD_VALUES(padding) \
    EACH_ITEM values[item] = padding; \
    if (IS_VECTORISED) { \
        EACH_FOUR if (IS_IN_ROW(item)) { LOAD_FOUR_0(args.source, at[0] + ELEMENT(item), values, item) } \
    } else { \
        EACH_ITEM if (IS_IN_ROW(item)) values[item] = LOAD_0(args.source, POSITION(0, item)); \
    }
#define STORE_VALUES \
    if (IS_VECTORISED) { \
        EACH_FOUR if (IS_IN_ROW(item)) { STORE_FOUR_0(args.result, at[1] + ELEMENT(item), values, item) } \
    } else { \
        EACH_ITEM if (IS_IN_ROW(item)) STORE_0(args.result, POSITION(1, item), values[item]); \
    }

SHARED Value_0 partials[GROUP_SIZE_X];

// JOIN_ROW reduces `value` over the threads of a row with `join`, and gives the result to all of them.
// Its last barrier frees `partials` for the next use.
#if USES_SUBGROUPS
// The threads of a row are neighbours here. A row within one subgroup needs no barrier at all. A longer
// one leaves a partial result for each subgroup, and the lanes divide those among them.
#define JOIN_LANES(value, join, lanes) \
    for (i32 distance = 1; distance < (lanes); distance *= 2) { \
        Value_0 other = subgroup_shuffle_xor(value, distance); \
        value = join(value, other); \
    }
#define JOIN_ROW(value, join) \
    JOIN_LANES(value, join, min(threads_per_row, SUBGROUP_SIZE)) \
    if (threads_per_row > SUBGROUP_SIZE) { \
        if (SUBGROUP_LANE == 0) partials[SUBGROUP] = value; \
        BARRIER(); \
        i32 subgroups = threads_per_row / SUBGROUP_SIZE; \
        i32 slot = SUBGROUP - SUBGROUP % subgroups + SUBGROUP_LANE % subgroups; \
        value = partials[slot]; \
        for (i32 later = SUBGROUP_SIZE; later < subgroups; later += SUBGROUP_SIZE) \
            value = join(value, partials[slot + later]); \
        JOIN_LANES(value, join, min(subgroups, SUBGROUP_SIZE)) \
        BARRIER(); \
    }
#else
#define JOIN_ROW(value, join) \
    partials[LOCAL_X] = value; \
    BARRIER(); \
    for (i32 distance = threads_per_row / 2; distance > 0; distance /= 2) { \
        if (member < distance) partials[LOCAL_X] = \
            join(partials[LOCAL_X], partials[LOCAL_X + distance * member_stride]); \
        BARRIER(); \
    } \
    value = partials[LOCAL_X - member * member_stride]; \
    BARRIER();
#endif
// The maximum need not propagate NaN, since a NaN makes the sum NaN in any case.
#define GREATER(a, b) (a > b ? a : b)
#define SUM(a, b) (a + b)
