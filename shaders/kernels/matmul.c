// Products of matrices. A group of 16 by 16 threads computes a tile of TILE_ROWS by TILE_COLUMNS,
// taking STEP terms of each sum at a time through shared memory. While it multiplies one step's
// operands, it loads the next step's. Or else the kernel JOINS_PIECES of the depth.

#if JOINS_PIECES
KERNEL {
    if (!IN_RANGE) return;
    idx elements = args.rows * args.columns, matrix = GLOBAL_X / elements;
    idx element = GLOBAL_X - matrix * elements, row = element / args.columns;
    POSITIONS(at, 4, matrix, 0)
    Value_0 sum = BIAS(row);
    for (idx piece = 0; piece < args.pieces; piece++) {
        sum += LOAD_1(args.partials, (matrix * args.pieces + piece) * elements + element);
    }
    DIGITS(pixel, element - row * args.columns, args.conv_column_sizes)
    STORE_0(args.result, RESULT(row, pixel), sum);
}
#else

// What one thread computes: runs of four neighbours, which are 64 apart.
#define OWN_ROWS (TILE_ROWS / 16)
#define OWN_COLUMNS (TILE_COLUMNS / 16)
#define OWN(thread, number) ((number) / 4 * 64 + 4 * (thread) + (number) % 4)
// A thread's sums are blocks of four by four.
#define SUM(row, column) ((row) / 4 * 4 * OWN_COLUMNS + (column) / 4 * 16 + (row) % 4 * 4 + (column) % 4)
// What one thread loads in a step: one level of the depth, in rows or columns that are LINES apart.
#define LINES (GROUP_SIZE_X / STEP)
#define LEFT_LOADS (TILE_ROWS / LINES)
#define RIGHT_LOADS (TILE_COLUMNS / LINES)
// The padding puts neighbouring levels on different banks.
#define LEFT_PITCH (TILE_ROWS + 4)
#define RIGHT_PITCH (TILE_COLUMNS + 4)

// Each has two halves, so that one barrier in each step is enough.
SHARED Value_0 lefts[2 * STEP * LEFT_PITCH];
SHARED Value_0 rights[2 * STEP * RIGHT_PITCH];

KERNEL {
    idx first_column = GROUP_X * TILE_COLUMNS, first_row = GROUP_Y * TILE_ROWS;
    idx matrix = GROUP_Z / args.pieces, first_term = (GROUP_Z - matrix * args.pieces) * args.piece_depth;
    idx terms = min(args.piece_depth, args.depth - first_term);
    POSITIONS(at, 4, matrix, 0)
    // Neighbouring threads load along whichever axis is nearer in memory.
    i32 left_level = IS_LEFT_BY_DEPTH ? LOCAL_X % STEP : LOCAL_X / LINES;
    i32 left_line = IS_LEFT_BY_DEPTH ? LOCAL_X / STEP : LOCAL_X % LINES;
    i32 right_level = IS_RIGHT_BY_DEPTH ? LOCAL_X % STEP : LOCAL_X / LINES;
    i32 right_line = IS_RIGHT_BY_DEPTH ? LOCAL_X / STEP : LOCAL_X % LINES;
    // A warp of 32 covers 4 by 8 threads, which reads the fewest words of shared memory.
    i32 across = LOCAL_X % 8 + LOCAL_X / 32 % 2 * 8, down = LOCAL_X / 8 % 4 + LOCAL_X / 64 * 4;

    // Lines beyond the edge repeat the last, and their results are dropped.
    idx rows[LEFT_LOADS], columns[RIGHT_LOADS], xs[RIGHT_LOADS], ys[RIGHT_LOADS];
    EACH(slot, LEFT_LOADS) rows[slot] = at[1] + min(first_row + left_line + LINES * slot, args.rows - 1) * args.left_row;
    EACH(slot, RIGHT_LOADS) {
        DIGITS(pixel, min(first_column + right_line + LINES * slot, args.columns - 1), args.conv_column_sizes)
        columns[slot] = at[2] + DOT(pixel, args.right_column);
#if CONVOLUTION
        ys[slot] = pixel[1] * args.conv_stride[0] - args.conv_padding[0];
        xs[slot] = pixel[0] * args.conv_stride[1] - args.conv_padding[1];
#endif
    }
    DIGITS(left_tap, first_term + left_level, args.conv_depth_sizes)
    DIGITS(right_tap, first_term + right_level, args.conv_depth_sizes)

    Value_0 sums[OWN_ROWS * OWN_COLUMNS];
    EACH(sum, OWN_ROWS * OWN_COLUMNS) sums[sum] = Value_0(0);
    // Each turn loads the step that starts at `loaded`, and multiplies the one before it.
    i32 side = 0;
    for (idx loaded = 0; loaded < terms + STEP; loaded += STEP) {
        Value_0 next_left[LEFT_LOADS], next_right[RIGHT_LOADS];
        bool has_left = loaded + left_level < terms, has_right = loaded + right_level < terms;
        EACH(slot, LEFT_LOADS) {
            next_left[slot] = has_left ? LOAD_0(args.left, rows[slot] + DOT(left_tap, args.left_depth)) : Value_0(0);
        }
        EACH(slot, RIGHT_LOADS) {
            bool is_there = has_right;
            idx position = columns[slot] + DOT(right_tap, args.right_depth);
            FIND_IN_IMAGE(is_there, position, ys[slot], xs[slot], right_tap)
            next_right[slot] = is_there ? LOAD_0(args.right, position) : Value_0(0);
        }
        ADVANCE(left_tap, args.conv_step_digits, args.conv_depth_sizes)
        ADVANCE(right_tap, args.conv_step_digits, args.conv_depth_sizes)

        if (loaded > 0) EACH(level, STEP) {
            Value_0 left[OWN_ROWS], right[OWN_COLUMNS];
            EACH(row, OWN_ROWS) left[row] = lefts[(side * STEP + level) * LEFT_PITCH + OWN(down, row)];
            EACH(column, OWN_COLUMNS) right[column] = rights[(side * STEP + level) * RIGHT_PITCH + OWN(across, column)];
            EACH(row, OWN_ROWS) EACH(column, OWN_COLUMNS) sums[SUM(row, column)] += left[row] * right[column];
        }

        side = 1 - side;
        EACH(slot, LEFT_LOADS) lefts[(side * STEP + left_level) * LEFT_PITCH + left_line + LINES * slot] = next_left[slot];
        EACH(slot, RIGHT_LOADS) rights[(side * STEP + right_level) * RIGHT_PITCH + right_line + LINES * slot] = next_right[slot];
        BARRIER();
    }

    // Registers cannot be indexed by a variable, and unrolled stores would make the kernel several
    // times as long. So each turn stores the first sums, and moves the rest up.
    bool is_down = STORES_FOUR_ROWS;
    for (i32 block = 0; block < OWN_ROWS * OWN_COLUMNS / 16; block++) {
        idx top = first_row + OWN(down, block / (OWN_COLUMNS / 4) * 4);
        idx left = first_column + OWN(across, block % (OWN_COLUMNS / 4) * 4);
        Value_0 values[16];
        // Both are read first. A choice between two elements would be one between their addresses.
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
