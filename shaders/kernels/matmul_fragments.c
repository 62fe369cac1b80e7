// Matrix multiplication of 16-bit floats on the GPU's matrix units, with sums in f32. A work group
// computes a tile of TILE_ROWS by TILE_COLUMNS, and each of its subgroups some fragments of that tile.
//
// Operands are loaded as aligned runs of eight elements, each of which is one FourWords. The runs lie
// along K if the operand is K_MAJOR. Otherwise they lie across its lines, which are the rows of the
// left matrix and the columns of the right one. While the group multiplies one STEP of K from shared
// memory, it loads the next.

#define SUBGROUPS_ACROSS (GROUP_SIZE_X / SUBGROUP_THREADS / SUBGROUPS_DOWN)
// A band is one row of fragments from each row of subgroups.
#define BAND_ROWS (SUBGROUPS_DOWN * FRAGMENT_ROWS)
#define BANDS (TILE_ROWS / BAND_ROWS)
#define OWN_COLUMNS (TILE_COLUMNS / SUBGROUPS_ACROSS / FRAGMENT_COLUMNS)

// For an operand with this many `lines`: which runs a thread loads in a step, and their places in
// shared memory. Each pitch has one run of padding, to avoid bank conflicts.
#define LOADS(lines) (lines * STEP / 8 / GROUP_SIZE_X)
#define RUNS(k_major, lines) (k_major ? STEP / 8 : lines / 8)
#define RUN(slot) (LOCAL_X + (slot) * GROUP_SIZE_X)
#define K_INDEX(k_major, lines, slot) (k_major ? LOCAL_X % (STEP / 8) * 8 : RUN(slot) / (lines / 8))
#define LINE(k_major, lines, slot) (k_major ? RUN(slot) / (STEP / 8) : LOCAL_X % (lines / 8) * 8)
#define PITCH(k_major, lines) (RUNS(k_major, lines) + 1)
#define PLACE(k_major, lines, line, k_index) \
    (k_major ? (line) * (STEP / 8 + 1) + (k_index) / 8 : (k_index) * (lines / 8 + 1) + (line) / 8)
#define LEFT(macro, argument) macro(LEFT_K_MAJOR, TILE_ROWS, argument)
#define RIGHT(macro, argument) macro(RIGHT_K_MAJOR, TILE_COLUMNS, argument)

// Shared memory is a double buffer of both operands, so that one barrier in each step is enough. After
// the loop it is reused for one band of sums at a time.
#define STAGE ((TILE_ROWS + TILE_COLUMNS) * (STEP / 8 + 1))
#define LEFT_PLACE(line, k_index) (stage * STAGE + PLACE(LEFT_K_MAJOR, TILE_ROWS, line, k_index))
#define RIGHT_PLACE(line, k_index) \
    (stage * STAGE + TILE_ROWS * (STEP / 8 + 1) + PLACE(RIGHT_K_MAJOR, TILE_COLUMNS, line, k_index))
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
    idx matrix = GROUP_Z / args.splits, first_k = (GROUP_Z - matrix * args.splits) * args.k_per_split;
    idx terms = min(args.k_per_split, args.k - first_k);
    POSITIONS(at, 4, matrix, 0)
    i32 own_row = SUBGROUP % SUBGROUPS_DOWN * FRAGMENT_ROWS;
    i32 own_column = SUBGROUP / SUBGROUPS_DOWN * OWN_COLUMNS * FRAGMENT_COLUMNS;

    // Rows and columns beyond the edge of the matrix are clamped to the last one. Their sums are never
    // stored.
    idx rows[LOADS(TILE_ROWS)], columns[LOADS(TILE_COLUMNS)], xs[LOADS(TILE_COLUMNS)], ys[LOADS(TILE_COLUMNS)];
    EACH(slot, LOADS(TILE_ROWS)) {
        idx row = min(first_row + LEFT(LINE, slot), args.rows - (LEFT_K_MAJOR ? 1 : 8));
        rows[slot] = at[1] + row * args.left_row + (LEFT(K_INDEX, slot) - LEFT(K_INDEX, 0)) * args.left_k[0];
    }
    EACH(slot, LOADS(TILE_COLUMNS)) {
        UNRAVEL(pixel, min(first_column + RIGHT(LINE, slot), args.columns - (RIGHT_K_MAJOR ? 1 : 8)),
            args.conv_column_sizes)
        columns[slot] = at[2] + DOT(pixel, args.right_column)
            + (RIGHT(K_INDEX, slot) - RIGHT(K_INDEX, 0)) * args.right_k[0];
#if CONVOLUTION
        ys[slot] = pixel[1] * args.conv_stride[0] - args.conv_padding[0];
        xs[slot] = pixel[0] * args.conv_stride[1] - args.conv_padding[1];
#endif
    }
    UNRAVEL(left_tap, first_k + LEFT(K_INDEX, 0), args.conv_k_sizes)
    UNRAVEL(right_tap, first_k + RIGHT(K_INDEX, 0), args.conv_k_sizes)

    SumFragment sums[BANDS * OWN_COLUMNS];
    EACH(sum, BANDS * OWN_COLUMNS) CLEAR_SUMS(sums[sum]);
    // Each iteration loads the step that starts at `loaded`, and multiplies the step before it.
    i32 stage = 0;
    for (idx loaded = 0; loaded < terms + STEP; loaded += STEP) {
        FourWords next_left[LOADS(TILE_ROWS)], next_right[LOADS(TILE_COLUMNS)];
        EACH(slot, LOADS(TILE_ROWS)) {
            next_left[slot] = load_run(loaded + LEFT(K_INDEX, slot) < terms, args.left,
                rows[slot] + DOT(left_tap, args.left_k));
        }
        EACH(slot, LOADS(TILE_COLUMNS)) {
            bool is_there = loaded + RIGHT(K_INDEX, slot) < terms;
            idx position = columns[slot] + DOT(right_tap, args.right_k);
            FIND_IN_IMAGE(is_there, position, ys[slot], xs[slot], right_tap)
            next_right[slot] = load_run(is_there, args.right, position);
        }
        ADVANCE(left_tap, args.conv_step_coords, args.conv_k_sizes)
        ADVANCE(right_tap, args.conv_step_coords, args.conv_k_sizes)

        if (loaded > 0) UNROLL for (i32 k_index = 0; k_index < STEP; k_index += FRAGMENT_DEPTH) {
            RightFragment rights[OWN_COLUMNS];
            EACH(column, OWN_COLUMNS) {
                i32 place = RIGHT_PLACE(own_column + column * FRAGMENT_COLUMNS, k_index);
                LOAD_RIGHT(rights[column], staged, place, PITCH(RIGHT_K_MAJOR, TILE_COLUMNS), RIGHT_K_MAJOR);
            }
            EACH(band, BANDS) {
                LeftFragment left;
                LOAD_LEFT(left, staged, LEFT_PLACE(band * BAND_ROWS + own_row, k_index),
                    PITCH(LEFT_K_MAJOR, TILE_ROWS), LEFT_K_MAJOR);
                EACH(column, OWN_COLUMNS) MULTIPLY_ADD(sums[band * OWN_COLUMNS + column], left, rights[column]);
            }
        }

        stage = 1 - stage;
        EACH(slot, LOADS(TILE_ROWS)) staged[LEFT_PLACE(LEFT(LINE, slot), LEFT(K_INDEX, slot))] = next_left[slot];
        EACH(slot, LOADS(TILE_COLUMNS)) staged[RIGHT_PLACE(RIGHT(LINE, slot), RIGHT(K_INDEX, slot))] = next_right[slot];
        BARRIER();
    }

    // Only the driver knows which thread holds which sum of a fragment, so the sums pass through shared
    // memory. Each thread then stores runs of four that are contiguous in the result.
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
