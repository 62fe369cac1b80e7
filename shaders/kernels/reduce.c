// One pass of a reduction. A group takes one piece of each of several outputs' elements: `along`
// threads take up to PER_THREAD each, and then join their results in a tree. So no chain of
// additions is long.
//
// The main walk is over the outputs, with positions in the source, the result and the shifts. The
// inner one is over an output's elements, with positions in the source and their own indices. If
// it SUMS_PRODUCTS, each element's factor lies that far from its output's place in the shifts.
// The results of an output's pieces are neighbours.

SHARED Total totals[GROUP_SIZE_X];
#if FINDS_INDEX
// -1 for a thread that has seen nothing.
SHARED idx indices[GROUP_SIZE_X];

// NaN wins, and among equals the lowest index does.
FUNCTION bool beats(Total value, idx index, Total best, idx best_index, bool finds_least) {
    if (index < 0 || best_index < 0) return index >= 0;
#if IS_FLOAT
    if (isnan(value) || isnan(best)) return isnan(value) && (!isnan(best) || index < best_index);
#endif
    return value == best ? index < best_index : (value < best) == finds_least;
}
#define JOIN(value, index) \
    if (beats(value, index, total, best_index, FINDS_LEAST)) { total = value; best_index = index; }
#elif IS_EXTREME && IS_FLOAT
#define JOIN(value, index) if ((FINDS_LEAST ? value < total : value > total) || isnan(value)) total = value;
#elif IS_EXTREME
#define JOIN(value, index) total = FINDS_LEAST ? min(total, value) : max(total, value);
#elif IS_FLOAT
#define JOIN(value, index) total += value;
#else
#define JOIN(value, index) total = i64(u64(total) + u64(value));
#endif

#if SUMS_EXPONENTIALS
#define TERM(value, index) exp_of(value - shift)
#elif SUMS_PRODUCTS
#define TERM(value, index) (value * Total(LOAD_2(args.shifts, at[2] + index)))
#else
#define TERM(value, index) value
#endif
#define INDEX_OF(element) (args.inner_start[1] + (element) * args.inner_strides[1])

KERNEL {
    i32 along = args.along, across = GROUP_SIZE_X / along;
    i32 member = IS_ALONG_FIRST ? LOCAL_X % along : LOCAL_X / across;
    i32 neighbour = IS_ALONG_FIRST ? 1 : across;
    idx piece = GROUP_X % args.pieces;
    idx number = GROUP_X / args.pieces * across + (IS_ALONG_FIRST ? LOCAL_X / along : LOCAL_X % across);
    bool is_active = number < args.outputs;
    POSITIONS(at, 3, (is_active ? number : idx(0)), 0)
#if SUMS_EXPONENTIALS
    Total shift = LOAD_2(args.shifts, at[2]);
#endif

#if IS_EXTREME && !FINDS_INDEX
    // Any of the elements serves to start with, since taking one twice changes nothing.
    Total total = LOAD_1(args.source, at[0] + args.inner_start[0]);
#else
    Total total = Total(0);
#endif
    idx best_index = -1;
    idx first = piece * along * PER_THREAD;
    idx end = is_active ? min(args.count, first + along * PER_THREAD) : first;
    idx element = first + member;
#if CAN_BE_PACKED
    // Where the elements are packed, a thread takes them in fours. Only the last piece can be short.
    if (IS_PACKED && first + along * PER_THREAD <= end) {
        Value_1 values[PER_THREAD];
        UNROLL for (i32 turn = 0; turn < PER_THREAD; turn += 4) {
            LOAD_FOUR_1(args.source, at[0] + args.inner_start[0] + first + 4 * member + turn * along, values, turn)
        }
        UNROLL for (i32 turn = 0; turn < PER_THREAD; turn++) {
            idx index = INDEX_OF(first + 4 * member + turn / 4 * 4 * along + turn % 4);
            Total value = TERM(Total(values[turn]), index);
            JOIN(value, index)
        }
        element = end;
    }
#endif
    // Where the elements lie along one axis, several loads start before the first is needed.
    for (; args.inner_rank == 1 && !READS_INDICES && element + (AT_ONCE - 1) * along < end; element += AT_ONCE * along) {
        Total values[AT_ONCE];
        idx from = at[0] + args.inner_start[0] + element * args.inner_strides[0];
        UNROLL for (i32 turn = 0; turn < AT_ONCE; turn++) {
            values[turn] = Total(LOAD_1(args.source, from + turn * along * args.inner_strides[0]));
        }
        UNROLL for (i32 turn = 0; turn < AT_ONCE; turn++) {
            Total value = TERM(values[turn], INDEX_OF(element + turn * along));
            JOIN(value, INDEX_OF(element + turn * along))
        }
    }
    for (; element < end; element += along) {
        idx inner[2];
        inner[0] = at[0] + args.inner_start[0];
        inner[1] = args.inner_start[1];
        WALK(inner, 2, element, 0, args.inner_rank, args.inner_sizes, args.inner_strides)
        Total value = TERM(Total(LOAD_1(args.source, inner[0])), inner[1]);
#if FINDS_INDEX
        if (READS_INDICES) inner[1] = idx(load_i64(args.source_indices, inner[0]));
#endif
        JOIN(value, inner[1])
    }

    for (i32 distance = along / 2; distance > 0; distance /= 2) {
        if (member >= distance && member < 2 * distance) {
            totals[LOCAL_X] = total;
#if FINDS_INDEX
            indices[LOCAL_X] = best_index;
#endif
        }
        BARRIER();
        i32 other = LOCAL_X + distance * neighbour;
        if (member < distance) { JOIN(totals[other], indices[other]) }
    }

    if (member != 0 || !is_active) return;
    idx to = at[1] + piece;
#if IS_FLOAT && !IS_EXTREME
    total /= Total(args.divisor);
#endif
    if (WRITES_VALUES) STORE_0(args.result, to, Value_0(total));
    if (WRITES_INDICES) store_i64(args.result_indices, to, i64(best_index));
}
