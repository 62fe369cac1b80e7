// Matrix multiplication. A work group of 16 by 16 threads computes a tile of TILE_ROWS by TILE_COLUMNS.
// It loops over K in steps of STEP, through shared memory, and loads the next step's operands while it
// multiplies the current ones. With REDUCES_SPLITS, the kernel instead adds up split-K's partial sums.

#if REDUCES_SPLITS
KERNEL {
    if (!IN_RANGE) return;
    idx elements = args.rows * args.columns, matrix = GLOBAL_X / elements;
    idx element = GLOBAL_X - matrix * elements, row = element / args.columns;
    POSITIONS(at, 4, matrix, 0)
    Value_0 sum = BIAS(row);
    for (idx split = 0; split < args.splits; split++) {
        sum += LOAD_1(args.partials, (matrix * args.splits + split) * elements + element);
    }
    UNRAVEL(pixel, element - row * args.columns, args.conv_column_sizes)
    STORE_0(args.result, RESULT(row, pixel), sum);
}
#else

// A thread's rows and columns of the tile come in runs of four, which start 64 apart.
#define OWN_ROWS (TILE_ROWS / 16)
#define OWN_COLUMNS (TILE_COLUMNS / 16)
#define OWN(thread, number) ((number) / 4 * 64 + 4 * (thread) + (number) % 4)
// A thread's sums are blocks of four by four.
#define SUM(row, column) ((row) / 4 * 4 * OWN_COLUMNS + (column) / 4 * 16 + (row) % 4 * 4 + (column) % 4)
// In each step a thread loads at one index of K, from rows or columns that are LINES apart.
#define LINES (GROUP_SIZE_X / STEP)
#define LEFT_LOADS (TILE_ROWS / LINES)
#define RIGHT_LOADS (TILE_COLUMNS / LINES)
// The padding avoids bank conflicts between neighbouring indices of K.
#define LEFT_PITCH (TILE_ROWS + 4)
#define RIGHT_PITCH (TILE_COLUMNS + 4)

// Both are double buffers, so that one barrier in each step is enough.
SHARED Value_0 lefts[2 * STEP * LEFT_PITCH];
SHARED Value_0 rights[2 * STEP * RIGHT_PITCH];

KERNEL {
    idx first_column = GROUP_X * TILE_COLUMNS, first_row = GROUP_Y * TILE_ROWS;
    idx matrix = GROUP_Z / args.splits, first_k = (GROUP_Z - matrix * args.splits) * args.k_per_split;
    idx terms = min(args.k_per_split, args.k - first_k);
    POSITIONS(at, 4, matrix, 0)
    // Neighbouring threads load along the axis with the smaller stride, so that the loads coalesce.
    i32 left_k_index = IS_LEFT_K_MAJOR ? LOCAL_X % STEP : LOCAL_X / LINES;
    i32 left_line = IS_LEFT_K_MAJOR ? LOCAL_X / STEP : LOCAL_X % LINES;
    i32 right_k_index = IS_RIGHT_K_MAJOR ? LOCAL_X % STEP : LOCAL_X / LINES;
    i32 right_line = IS_RIGHT_K_MAJOR ? LOCAL_X / STEP : LOCAL_X % LINES;
    // A warp of 32 covers 4 by 8 threads, which reads the fewest words of shared memory.
    i32 across = LOCAL_X % 8 + LOCAL_X / 32 % 2 * 8, down = LOCAL_X / 8 % 4 + LOCAL_X / 64 * 4;

    // Rows and columns beyond the edge of the matrix are clamped to the last one. Their sums are never
    // stored.
    idx rows[LEFT_LOADS], columns[RIGHT_LOADS], xs[RIGHT_LOADS], ys[RIGHT_LOADS];
    EACH(slot, LEFT_LOADS) rows[slot] = at[1] + min(first_row + left_line + LINES * slot, args.rows - 1) * args.left_row;
    EACH(slot, RIGHT_LOADS) {
        UNRAVEL(pixel, min(first_column + right_line + LINES * slot, args.columns - 1), args.conv_column_sizes)
        columns[slot] = at[2] + DOT(pixel, args.right_column);
#if CONVOLUTION
        ys[slot] = pixel[1] * args.conv_stride[0] - args.conv_padding[0];
        xs[slot] = pixel[0] * args.conv_stride[1] - args.conv_padding[1];
#endif
    }
    UNRAVEL(left_tap, first_k + left_k_index, args.conv_k_sizes)
    UNRAVEL(right_tap, first_k + right_k_index, args.conv_k_sizes)

    Value_0 sums[OWN_ROWS * OWN_COLUMNS];
    EACH(sum, OWN_ROWS * OWN_COLUMNS) sums[sum] = Value_0(0);
    // Each iteration loads the step that starts at `loaded`, and multiplies the step before it.
    i32 stage = 0;
    for (idx loaded = 0; loaded < terms + STEP; loaded += STEP) {
        Value_0 next_left[LEFT_LOADS], next_right[RIGHT_LOADS];
        bool has_left = loaded + left_k_index < terms, has_right = loaded + right_k_index < terms;
        EACH(slot, LEFT_LOADS) {
            next_left[slot] = has_left ? LOAD_0(args.left, rows[slot] + DOT(left_tap, args.left_k)) : Value_0(0);
        }
        EACH(slot, RIGHT_LOADS) {
            bool is_there = has_right;
            idx position = columns[slot] + DOT(right_tap, args.right_k);
            FIND_IN_IMAGE(is_there, position, ys[slot], xs[slot], right_tap)
            next_right[slot] = is_there ? LOAD_0(args.right, position) : Value_0(0);
        }
        ADVANCE(left_tap, args.conv_step_coords, args.conv_k_sizes)
        ADVANCE(right_tap, args.conv_step_coords, args.conv_k_sizes)

        if (loaded > 0) EACH(k_index, STEP) {
            Value_0 left[OWN_ROWS], right[OWN_COLUMNS];
            EACH(row, OWN_ROWS) left[row] = lefts[(stage * STEP + k_index) * LEFT_PITCH + OWN(down, row)];
            EACH(column, OWN_COLUMNS) right[column] =
                rights[(stage * STEP + k_index) * RIGHT_PITCH + OWN(across, column)];
            EACH(row, OWN_ROWS) EACH(column, OWN_COLUMNS) sums[SUM(row, column)] += left[row] * right[column];
        }

        stage = 1 - stage;
        EACH(slot, LEFT_LOADS)
            lefts[(stage * STEP + left_k_index) * LEFT_PITCH + left_line + LINES * slot] = next_left[slot];
        EACH(slot, RIGHT_LOADS)
            rights[(stage * STEP + right_k_index) * RIGHT_PITCH + right_line + LINES * slot] = next_right[slot];
        BARRIER();
    }

    // Registers cannot be indexed by a variable, and unrolled stores would make the kernel several
    // times as long. So each iteration stores the first 16 sums, and shifts the rest to the front.
    bool is_down = STORES_FOUR_ROWS;
    for (i32 block = 0; block < OWN_ROWS * OWN_COLUMNS / 16; block++) {
        idx top = first_row + OWN(down, block / (OWN_COLUMNS / 4) * 4);
        idx left = first_column + OWN(across, block % (OWN_COLUMNS / 4) * 4);
        Value_0 values[16];
        // Both elements are read before the select. Otherwise the compiler would select between their
        // addresses, and the sums could not stay in registers.
        EACH(own, 16) {
            Value_0 in_column = sums[own % 4 * 4 + own / 4], in_row = sums[own];
            values[own] = is_down ? in_column : in_row;
        }
        UNROLL for (i32 own = 16; own < OWN_ROWS * OWN_COLUMNS; own++) sums[own - 16] = sums[own];
        for (i32 line = 0; line < 4; line++) {
            idx row = top + (is_down ? 0 : line), column = left + (is_down ? line : 0);
            STORE_FOUR_SUMS(values, row, column, is_down)
            EACH(own, 12) values[own] = values[own + 4];
        }
    }
}
#endif
