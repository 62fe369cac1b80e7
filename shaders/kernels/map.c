// Each thread computes LANES elements of a row of the destination, which is operand 0.
//
// An operand is packed if its rows are contiguous and aligned. If the destination is, a thread takes
// its elements in groups of four neighbours, and moves each group of a packed operand in one access.
// Otherwise it takes single elements. In both cases they are spread evenly over the row, so that
// neighbouring threads touch neighbouring memory.

#define IS_PACKED(n) ((args.packed_operands & (1u << n)) != 0u)
#define COLUMN(lane) (first + (lane) / 4 * 4 * row_threads + (lane) % 4 * spread)
#define IS_IN_ROW(lane) (COLUMN(lane) < args.walk_sizes[0])
#define POSITION(n, lane) (at[n] + COLUMN(lane) * args.walk_strides[n])
#define EACH_FOUR UNROLL for (i32 lane = 0; lane < LANES; lane += 4)
#define FETCH(n) \
    DECLARE_VALUES(n) \
    if (IS_PACKED(n) && IS_IN_ROW(LANES - 1)) { \
        EACH_FOUR { LOAD_FOUR_##n(args.map_inputs_##n, at[n] + COLUMN(lane), values_##n, lane) } \
    } else if (!IS_NUMBER(n)) { \
        EACH_LANE if (IS_IN_ROW(lane)) values_##n[lane] = LOAD_##n(args.map_inputs_##n, POSITION(n, lane)); \
    }

KERNEL {
    if (!IN_RANGE) return;
    idx row_threads = (args.walk_sizes[0] + LANES - 1) / LANES;
    idx row = args.walk_rank > 1 ? GLOBAL_X / row_threads : idx(0);
    idx first = (GLOBAL_X - row * row_threads) * (IS_PACKED(0) ? 4 : 1);
    idx spread = IS_PACKED(0) ? idx(1) : row_threads;
    POSITIONS(at, OPERANDS, row, 1)

    EACH_INPUT(FETCH)
    Value_0 results[LANES];
    COMPUTE

    if (IS_PACKED(0) && IS_IN_ROW(LANES - 1)) {
        EACH_FOUR { STORE_FOUR_0(args.map_result, at[0] + COLUMN(lane), results, lane) }
    } else {
        EACH_LANE if (IS_IN_ROW(lane)) STORE_0(args.map_result, POSITION(0, lane), results[lane]);
    }
}
