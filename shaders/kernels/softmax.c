// Softmax in one pass over memory. `along` threads hold a row in registers, up to PER_THREAD elements
// each, and find its greatest element and its sum in a tree.
//
// The walk is over the rows. It and `steps`, the strides within a row, have the source's side and
// then the result's.

#define EACH_HELD UNROLL for (i32 turn = 0; turn < PER_THREAD; turn++)
// A packed row is whole fours, which move in one access each.
#define EACH_FOUR UNROLL for (i32 turn = 0; turn < PER_THREAD; turn += 4)
#define ELEMENT(turn) (first + (turn) / 4 * 4 * along + (turn) % 4 * spread)
#define IS_IN_ROW(turn) (ELEMENT(turn) < count)

SHARED Value_0 partials[GROUP_SIZE_X];

// Joins the `value` of each thread of a row, and gives all of them the outcome.
#define JOIN_ROW(value, join) \
    partials[LOCAL_X] = value; \
    BARRIER(); \
    for (i32 distance = along / 2; distance > 0; distance /= 2) { \
        if (member < distance) partials[LOCAL_X] = join(partials[LOCAL_X], partials[LOCAL_X + distance * neighbour]); \
        BARRIER(); \
    } \
    value = partials[LOCAL_X - member * neighbour];
// It need not keep a NaN, which makes the sum NaN in any case.
#define GREATER(a, b) (a > b ? a : b)
#define SUM(a, b) (a + b)

KERNEL {
    i32 along = args.along, across = GROUP_SIZE_X / along;
    i32 member = IS_ALONG_FIRST ? LOCAL_X % along : LOCAL_X / across;
    i32 neighbour = IS_ALONG_FIRST ? 1 : across;
    i32 first = IS_PACKED ? 4 * member : member, spread = IS_PACKED ? 1 : along;
    idx row = GROUP_X * across + (IS_ALONG_FIRST ? LOCAL_X / along : LOCAL_X % across);
    i32 count = row < args.rows ? args.count : 0;
    POSITIONS(at, 2, min(row, args.rows - 1), 0)

    // Minus infinity is never the greatest, and adds nothing to the sum.
    Value_0 values[PER_THREAD], greatest = Value_0(float_from_bits(0xff800000u)), total = Value_0(0);
    EACH_HELD values[turn] = greatest;
    if (IS_PACKED) {
        EACH_FOUR if (IS_IN_ROW(turn)) { LOAD_FOUR_0(args.source, at[0] + ELEMENT(turn), values, turn) }
    } else {
        EACH_HELD if (IS_IN_ROW(turn)) values[turn] = LOAD_0(args.source, at[0] + ELEMENT(turn) * args.steps[0]);
    }
    EACH_HELD greatest = GREATER(values[turn], greatest);
    JOIN_ROW(greatest, GREATER)
    EACH_HELD {
        values[turn] = exp_of(values[turn] - greatest);
        total += values[turn];
    }
    BARRIER();
    JOIN_ROW(total, SUM)

    Value_0 scale = Value_0(1) / total;
    EACH_HELD values[turn] *= scale;
    if (IS_PACKED) {
        EACH_FOUR if (IS_IN_ROW(turn)) { STORE_FOUR_0(args.result, at[1] + ELEMENT(turn), values, turn) }
    } else {
        EACH_HELD if (IS_IN_ROW(turn)) STORE_0(args.result, at[1] + ELEMENT(turn) * args.steps[1], values[turn]);
    }
}
