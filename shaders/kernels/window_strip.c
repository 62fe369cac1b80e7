// As window.c, for a square window of WINDOW_SIZE pixels in one channel. Each thread computes a strip
// of STRIP outputs, one below the other. Their windows overlap, so the thread loads each pixel once for
// all of them.
//
// The walk is over the strips. Each array of strides is for a row and a column.

#define EACH(name, count) UNROLL for (i32 name = 0; name < (count); name++)

KERNEL {
    if (!IN_RANGE) return;
    POSITIONS(at, 6, GLOBAL_X, 0)
    Value_0 totals[STRIP];
    EACH(below, STRIP) totals[below] = Value_0(0);
#if !MAXIMUM && !AVERAGE
    Value_0 weights[WINDOW_SIZE * WINDOW_SIZE];
    EACH(row, WINDOW_SIZE) EACH(column, WINDOW_SIZE) {
        weights[row * WINDOW_SIZE + column] =
            LOAD_0(args.weights, at[2] + row * args.weight_strides[0] + column * args.weight_strides[1]);
    }
#endif

    EACH(line, (STRIP - 1) * ROW_STRIDE + WINDOW_SIZE) EACH(column, WINDOW_SIZE) {
        // Coordinates in the padding are clamped to the image, so that no load waits for a branch. The
        // clamped pixel is in the same window, so it cannot change a maximum.
        idx y = at[4] + line, x = at[5] + column;
        idx near_y = max(idx(0), min(y, args.image[0] - 1)), near_x = max(idx(0), min(x, args.image[1] - 1));
        Value_0 value = LOAD_0(args.source, at[1] + near_y * args.source_strides[0] + near_x * args.source_strides[1]);
#if !MAXIMUM
        value = y == near_y && x == near_x ? value : Value_0(0);
#endif
        EACH(below, STRIP) {
            i32 row = line - below * ROW_STRIDE;
            if (row >= 0 && row < WINDOW_SIZE) {
#if MAXIMUM
                if (row + column == 0 || value > totals[below] || IS_NAN(value)) totals[below] = value;
#elif AVERAGE
                totals[below] += value;
#else
                totals[below] += value * weights[row * WINDOW_SIZE + column];
#endif
            }
        }
    }

#if AVERAGE
    EACH(below, STRIP) totals[below] /= Value_0(WINDOW_SIZE * WINDOW_SIZE);
#elif !MAXIMUM
    if (args.has_bias != 0u) {
        Value_0 bias = LOAD_0(args.bias, at[3]);
        EACH(below, STRIP) totals[below] += bias;
    }
#endif
    EACH(below, STRIP) {
        if (at[4] + below * ROW_STRIDE <= args.last_top) STORE_0(args.result, at[0] + below * args.result_row, totals[below]);
    }
}
