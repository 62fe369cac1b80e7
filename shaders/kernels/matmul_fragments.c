// Products of matrices of 16-bit floats on the GPU's matrix units, with sums in f32. A group computes
// a tile of TILE_ROWS by TILE_COLUMNS, and each of its subgroups some fragments of that.
//
// Each operand is aligned runs of eight elements, which move as one FourWords. The runs lie along
// the depth if the operand is BY_DEPTH, and else along its lines: the left's rows, the right's columns.
// While the group multiplies STEP terms of each sum in shared memory, it loads the next STEP.

#define SUBGROUPS_ACROSS (GROUP_SIZE_X / SUBGROUP_THREADS / SUBGROUPS_DOWN)
// A band is one row of fragments from each row of subgroups.
#define BAND_ROWS (SUBGROUPS_DOWN * FRAGMENT_ROWS)
#define BANDS (TILE_ROWS / BAND_ROWS)
#define OWN_COLUMNS (TILE_COLUMNS / SUBGROUPS_ACROSS / FRAGMENT_COLUMNS)

// For an operand with this many `lines`: what a thread loads in a step, and where that goes. The
// extra run in each pitch puts neighbours on different banks.
#define LOADS(lines) (lines * STEP / 8 / GROUP_SIZE_X)
#define RUNS(by_depth, lines) (by_depth ? STEP / 8 : lines / 8)
#define RUN(slot) (LOCAL_X + (slot) * GROUP_SIZE_X)
#define LEVEL(by_depth, lines, slot) (by_depth ? LOCAL_X % (STEP / 8) * 8 : RUN(slot) / (lines / 8))
#define LINE(by_depth, lines, slot) (by_depth ? RUN(slot) / (STEP / 8) : LOCAL_X % (lines / 8) * 8)
#define PITCH(by_depth, lines) (RUNS(by_depth, lines) + 1)
#define PLACE(by_depth, lines, line, level) \
    (by_depth ? (line) * (STEP / 8 + 1) + (level) / 8 : (level) * (lines / 8 + 1) + (line) / 8)
#define LEFT(macro, argument) macro(LEFT_BY_DEPTH, TILE_ROWS, argument)
#define RIGHT(macro, argument) macro(RIGHT_BY_DEPTH, TILE_COLUMNS, argument)

// Two stages of both operands, so that one barrier in each step is enough. At the end it holds one
// band of sums at a time.
#define STAGE ((TILE_ROWS + TILE_COLUMNS) * (STEP / 8 + 1))
#define LEFT_PLACE(line, level) (side * STAGE + PLACE(LEFT_BY_DEPTH, TILE_ROWS, line, level))
#define RIGHT_PLACE(line, level) \
    (side * STAGE + TILE_ROWS * (STEP / 8 + 1) + PLACE(RIGHT_BY_DEPTH, TILE_COLUMNS, line, level))
#define BAND_FOURS ((IS_COLUMN_MAJOR ? BAND_ROWS : TILE_COLUMNS) / 4)
SHARED FourWords staged[2 * STAGE];

FUNCTION FourWords load_run(bool is_there, address base, idx at) {
    FourWords run;
    run.x = 0u; run.y = 0u; run.z = 0u; run.w = 0u;
    if (is_there) run = load_four_words(base + address(i64(at) * 2), 0);
    return run;
}

KERNEL {
    idx first_column = GROUP_X * TILE_COLUMNS, first_row = GROUP_Y * TILE_ROWS;
    idx matrix = GROUP_Z / args.pieces, first_term = (GROUP_Z - matrix * args.pieces) * args.piece_depth;
    idx terms = min(args.piece_depth, args.depth - first_term);
    POSITIONS(at, 4, matrix, 0)
    i32 own_row = SUBGROUP % SUBGROUPS_DOWN * FRAGMENT_ROWS;
    i32 own_column = SUBGROUP / SUBGROUPS_DOWN * OWN_COLUMNS * FRAGMENT_COLUMNS;

    // Lines beyond the edge repeat the last, and their results are dropped.
    idx rows[LOADS(TILE_ROWS)], columns[LOADS(TILE_COLUMNS)], xs[LOADS(TILE_COLUMNS)], ys[LOADS(TILE_COLUMNS)];
    EACH(slot, LOADS(TILE_ROWS)) {
        idx row = min(first_row + LEFT(LINE, slot), args.rows - (LEFT_BY_DEPTH ? 1 : 8));
        rows[slot] = at[1] + row * args.left_row + (LEFT(LEVEL, slot) - LEFT(LEVEL, 0)) * args.left_depth[0];
    }
    EACH(slot, LOADS(TILE_COLUMNS)) {
        DIGITS(pixel, min(first_column + RIGHT(LINE, slot), args.columns - (RIGHT_BY_DEPTH ? 1 : 8)), args.conv_column_sizes)
        columns[slot] = at[2] + DOT(pixel, args.right_column) + (RIGHT(LEVEL, slot) - RIGHT(LEVEL, 0)) * args.right_depth[0];
#if CONVOLUTION
        ys[slot] = pixel[1] * args.conv_stride[0] - args.conv_padding[0];
        xs[slot] = pixel[0] * args.conv_stride[1] - args.conv_padding[1];
#endif
    }
    DIGITS(left_tap, first_term + LEFT(LEVEL, 0), args.conv_depth_sizes)
    DIGITS(right_tap, first_term + RIGHT(LEVEL, 0), args.conv_depth_sizes)

    SumFragment sums[BANDS * OWN_COLUMNS];
    EACH(sum, BANDS * OWN_COLUMNS) CLEAR_SUMS(sums[sum]);
    // Each turn loads the step that starts at `loaded`, and multiplies the one before it.
    i32 side = 0;
    for (idx loaded = 0; loaded < terms + STEP; loaded += STEP) {
        FourWords next_left[LOADS(TILE_ROWS)], next_right[LOADS(TILE_COLUMNS)];
        EACH(slot, LOADS(TILE_ROWS)) {
            next_left[slot] = load_run(loaded + LEFT(LEVEL, slot) < terms, args.left, rows[slot] + DOT(left_tap, args.left_depth));
        }
        EACH(slot, LOADS(TILE_COLUMNS)) {
            bool is_there = loaded + RIGHT(LEVEL, slot) < terms;
            idx position = columns[slot] + DOT(right_tap, args.right_depth);
            FIND_IN_IMAGE(is_there, position, ys[slot], xs[slot], right_tap)
            next_right[slot] = load_run(is_there, args.right, position);
        }
        ADVANCE(left_tap, args.conv_step_digits, args.conv_depth_sizes)
        ADVANCE(right_tap, args.conv_step_digits, args.conv_depth_sizes)

        if (loaded > 0) UNROLL for (i32 level = 0; level < STEP; level += FRAGMENT_DEPTH) {
            RightFragment rights[OWN_COLUMNS];
            EACH(column, OWN_COLUMNS) {
                i32 place = RIGHT_PLACE(own_column + column * FRAGMENT_COLUMNS, level);
                LOAD_RIGHT(rights[column], staged, place, PITCH(RIGHT_BY_DEPTH, TILE_COLUMNS), RIGHT_BY_DEPTH);
            }
            EACH(band, BANDS) {
                LeftFragment left;
                LOAD_LEFT(left, staged, LEFT_PLACE(band * BAND_ROWS + own_row, level), PITCH(LEFT_BY_DEPTH, TILE_ROWS), LEFT_BY_DEPTH);
                EACH(column, OWN_COLUMNS) MULTIPLY_ADD(sums[band * OWN_COLUMNS + column], left, rights[column]);
            }
        }

        side = 1 - side;
        EACH(slot, LOADS(TILE_ROWS)) staged[LEFT_PLACE(LEFT(LINE, slot), LEFT(LEVEL, slot))] = next_left[slot];
        EACH(slot, LOADS(TILE_COLUMNS)) staged[RIGHT_PLACE(RIGHT(LINE, slot), RIGHT(LEVEL, slot))] = next_right[slot];
        BARRIER();
    }

    // Only the driver knows which thread holds which sum, so they pass through shared memory. Each
    // thread then takes fours that are neighbours in the result.
    EACH(band, BANDS) {
        if (band > 0) BARRIER();
        EACH(column, OWN_COLUMNS) {
            i32 across = own_column + column * FRAGMENT_COLUMNS;
            i32 place = IS_COLUMN_MAJOR ? across * (BAND_FOURS + 1) + own_row / 4 : own_row * (BAND_FOURS + 1) + across / 4;
            STORE_SUMS(sums[band * OWN_COLUMNS + column], staged, place, BAND_FOURS + 1, IS_COLUMN_MAJOR);
        }
        BARRIER();
        for (i32 four = LOCAL_X; four < BAND_ROWS * TILE_COLUMNS / 4; four += GROUP_SIZE_X) {
            i32 line = four / BAND_FOURS, within = four % BAND_FOURS;
            FourWords words = staged[line * (BAND_FOURS + 1) + within];
            f32 values[4];
            values[0] = float_from_bits(words.x); values[1] = float_from_bits(words.y);
            values[2] = float_from_bits(words.z); values[3] = float_from_bits(words.w);
            idx row = first_row + band * BAND_ROWS + (IS_COLUMN_MAJOR ? 4 * within : line);
            idx column = first_column + (IS_COLUMN_MAJOR ? line : 4 * within);
            STORE_FOUR_SUMS(values, row, column, IS_COLUMN_MAJOR)
        }
    }
}
