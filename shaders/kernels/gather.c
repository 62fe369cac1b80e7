// Each thread moves LANES elements of a row of the result. They are spread evenly over the row, so
// that neighbouring threads touch neighbouring memory. An index that is out of bounds gives zero.
//
// The walk has positions in the result, in the source at index 0, and in the indices.

#define COLUMN (first + lane * row_threads)
#define POSITION(n) (at[n] + COLUMN * args.walk_strides[n])

KERNEL {
    if (!IN_RANGE) return;
    idx row_threads = (args.walk_sizes[0] + LANES - 1) / LANES;
    idx row = GLOBAL_X / row_threads, first = GLOBAL_X - row * row_threads;
    POSITIONS(at, 3, row, 1)

    Value_0 values[LANES];
    EACH_LANE {
        values[lane] = Value_0(0);
        if (COLUMN < args.walk_sizes[0]) {
            idx index = load_index(args.indices, POSITION(2), args.index_bytes, args.size);
            if (index >= 0) values[lane] = LOAD_0(args.source, POSITION(1) + index * args.step);
        }
    }
    EACH_LANE if (COLUMN < args.walk_sizes[0]) STORE_0(args.result, POSITION(0), values[lane]);
}
