// One pass of a reduction. A work group reduces one split of the elements of each of several outputs.
// For each output, `threads_per_output` threads take up to PER_THREAD elements each, and then join
// their totals in a tree. No chain of additions is long, so the rounding error stays small.
//
// The main walk is over the outputs, with positions in the source, the result and the shifts. The inner
// walk is over one output's elements, with each one's offset in the source and its index. With
// SUMS_PRODUCTS, `shifts` holds the second vector of a dot product, and the index is the offset in that
// vector. The partial results of one output are contiguous.
//
// With USES_SUBGROUPS the threads of an output are neighbours, and join their totals with shuffles. A
// split may then be several chunks of PER_THREAD elements for each thread, so that one pass is enough.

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
#elif IS_PROD && IS_FLOAT
#define JOIN(value, index) total *= value;
#elif IS_PROD
#define JOIN(value, index) total = i64(u64(total) * u64(value));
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

#if USES_SUBGROUPS
#define CHUNKS args.chunks
// Joins the totals of each run of `lanes` neighbouring lanes, which is a power of two.
#define JOIN_LANES(lanes) \
    for (i32 distance = 1; distance < (lanes); distance *= 2) { \
        Total other = subgroup_shuffle_xor(total, distance); \
        idx other_index = FINDS_INDEX != 0 ? subgroup_shuffle_xor(best_index, distance) : -1; \
        JOIN(other, other_index) \
    }
#else
#define CHUNKS 1
#endif

KERNEL {
    i32 threads_per_output = args.threads_per_output, outputs_per_group = GROUP_SIZE_X / threads_per_output;
    i32 member = IS_INNER_REDUCTION ? THREAD % threads_per_output : THREAD / outputs_per_group;
    i32 member_stride = IS_INNER_REDUCTION ? 1 : outputs_per_group;
    idx split = GROUP_X % args.splits;
    idx number = GROUP_X / args.splits * outputs_per_group
        + (IS_INNER_REDUCTION ? THREAD / threads_per_output : THREAD % outputs_per_group);
    bool is_active = number < args.outputs;
    POSITIONS(at, 3, (is_active ? number : idx(0)), 0)
#if SUMS_EXPONENTIALS
    Total shift = LOAD_2(args.shifts, at[2]);
#endif

#if IS_EXTREME && !FINDS_INDEX
    // A minimum or a maximum can start from any element, since counting one twice changes nothing.
    Total total = LOAD_1(args.source, at[0] + args.inner_start[0]);
#else
    Total total = Total(IS_PROD);
#endif
    idx best_index = -1;
    for (i32 chunk = 0; chunk < CHUNKS; chunk++) {
#if USES_SUBGROUPS && !IS_EXTREME
        // Each chunk is summed by itself, which keeps the chains of additions short.
        Total earlier = total;
        total = Total(IS_PROD);
#endif
        idx first = (split * CHUNKS + chunk) * threads_per_output * PER_THREAD;
        idx end = is_active ? min(args.count, first + threads_per_output * PER_THREAD) : first;
        idx element = first + member;
#if CAN_VECTORISE
        // Vectorised loads of four elements. The last split may be too short for these, and then uses the
        // loops below.
        if (IS_VECTORISED && first + threads_per_output * PER_THREAD <= end) {
            Value_1 values[PER_THREAD];
            UNROLL for (i32 item = 0; item < PER_THREAD; item += 4) {
                LOAD_FOUR_1(args.source,
                    at[0] + args.inner_start[0] + first + 4 * member + item * threads_per_output, values, item)
            }
            UNROLL for (i32 item = 0; item < PER_THREAD; item++) {
                idx index = INDEX_OF(first + 4 * member + item / 4 * 4 * threads_per_output + item % 4);
                Total value = TERM(Total(values[item]), index);
                JOIN(value, index)
            }
            element = end;
        }
#endif
        // If the elements lie along one axis, several loads are issued before the first is used, to hide
        // their latency.
        for (; args.inner_rank == 1 && !READS_INDICES && element + (LOADS_IN_FLIGHT - 1) * threads_per_output < end;
            element += LOADS_IN_FLIGHT * threads_per_output) {
            Total values[LOADS_IN_FLIGHT];
            idx from = at[0] + args.inner_start[0] + element * args.inner_strides[0];
            UNROLL for (i32 item = 0; item < LOADS_IN_FLIGHT; item++) {
                values[item] = Total(LOAD_1(args.source, from + item * threads_per_output * args.inner_strides[0]));
            }
            UNROLL for (i32 item = 0; item < LOADS_IN_FLIGHT; item++) {
                Total value = TERM(values[item], INDEX_OF(element + item * threads_per_output));
                JOIN(value, INDEX_OF(element + item * threads_per_output))
            }
        }
        for (; element < end; element += threads_per_output) {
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
#if USES_SUBGROUPS && !IS_EXTREME
        JOIN(earlier, 0)
#endif
    }

#if USES_SUBGROUPS
    JOIN_LANES(min(threads_per_output, SUBGROUP_SIZE))
    i32 subgroups = threads_per_output / SUBGROUP_SIZE;
    if (subgroups > 1) {
        if (SUBGROUP_LANE == 0) {
            totals[SUBGROUP] = total;
#if FINDS_INDEX
            indices[SUBGROUP] = best_index;
#endif
        }
        BARRIER();
        // The lanes divide the totals of the output's subgroups among them.
        i32 slot = SUBGROUP - SUBGROUP % subgroups + SUBGROUP_LANE % subgroups;
        total = totals[slot];
#if FINDS_INDEX
        best_index = indices[slot];
#endif
        for (i32 later = SUBGROUP_SIZE; later < subgroups; later += SUBGROUP_SIZE) {
            JOIN(totals[slot + later], indices[slot + later])
        }
        JOIN_LANES(min(subgroups, SUBGROUP_SIZE))
    }
#else
    for (i32 distance = threads_per_output / 2; distance > 0; distance /= 2) {
        if (member >= distance && member < 2 * distance) {
            totals[LOCAL_X] = total;
#if FINDS_INDEX
            indices[LOCAL_X] = best_index;
#endif
        }
        BARRIER();
        i32 other = LOCAL_X + distance * member_stride;
        if (member < distance) { JOIN(totals[other], indices[other]) }
    }
#endif

    if (member != 0 || !is_active) return;
    idx to = at[1] + split;
#if IS_FLOAT && !IS_EXTREME
    total /= Total(args.divisor);
#endif
    if (WRITES_VALUES) STORE_0(args.result, to, Value_0(total));
    if (WRITES_INDICES) store_i64(args.result_indices, to, i64(best_index));
}
