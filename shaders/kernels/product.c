// Products of matrices: a group computes a tile of 64 by 64, and each thread 4 by 4 of that.
//
// The walk is over the batch, with positions in the result, the left and right matrices, and the
// bias. For a CONVOLUTION the batch is the groups, the left matrix is the weights, and a column of
// the right one is the patch of one pixel, gathered on the way. An index along the depth then has
// three digits, and a column is a pixel's x, y and image.

#define TILE 64
#define DEPTH 16
#define PITCH (TILE + 4)
#define EACH(name) UNROLL for (i32 name = 0; name < 4; name++)

#if CONVOLUTION
#define DIGITS(digits, number, sizes) \
    idx digits[3]; \
    digits[1] = (number) / sizes[0]; \
    digits[0] = (number) - digits[1] * sizes[0]; \
    digits[2] = digits[1] / sizes[1]; \
    digits[1] -= digits[2] * sizes[1];
#define DOT(digits, steps) (digits[0] * steps[0] + digits[1] * steps[1] + digits[2] * steps[2])
#else
#define DIGITS(digits, number, sizes) idx digits = number;
#define DOT(digits, steps) (digits * steps[0])
#endif

SHARED Held_0 lefts[DEPTH * PITCH];
SHARED Held_0 rights[DEPTH * PITCH];

KERNEL {
    idx first_column = GROUP_X * TILE, first_row = GROUP_Y * TILE;
    POSITIONS(at, 4, GROUP_Z, 0)
    i32 fast = LOCAL_X % 16, slow = LOCAL_X / 16;
    // Neighbouring threads load along whichever axis is nearer in memory.
    bool left_by_depth = (args.flags & 1u) != 0u, right_by_depth = (args.flags & 2u) != 0u;
    i32 left_depth = left_by_depth ? fast : slow, left_line = left_by_depth ? slow : fast;
    i32 right_depth = right_by_depth ? fast : slow, right_line = right_by_depth ? slow : fast;

    // Lines beyond the edge repeat the last, and their results are dropped.
    idx rows[4], columns[4], xs[4], ys[4];
    EACH(slot) {
        rows[slot] = at[1] + min(first_row + left_line + 16 * slot, args.rows - 1) * args.left_row;
        DIGITS(pixel, min(first_column + right_line + 16 * slot, args.columns - 1), args.column_sizes)
        columns[slot] = at[2] + DOT(pixel, args.right_column);
#if CONVOLUTION
        ys[slot] = pixel[1] * args.stride[0] - args.padding[0];
        xs[slot] = pixel[0] * args.stride[1] - args.padding[1];
#endif
    }

    Held_0 sums[16];
    EACH(row) EACH(column) sums[4 * row + column] = Held_0(0);
    for (idx done = 0; done < args.depth; done += DEPTH) {
        DIGITS(left_tap, min(done + left_depth, args.depth - 1), args.depth_sizes)
        DIGITS(right_tap, min(done + right_depth, args.depth - 1), args.depth_sizes)
        EACH(slot) {
            bool has_left = done + left_depth < args.depth, has_right = done + right_depth < args.depth;
            idx right_at = columns[slot] + DOT(right_tap, args.right_depth);
#if CONVOLUTION
            idx y = ys[slot] + DOT(right_tap, args.tap_y), x = xs[slot] + DOT(right_tap, args.tap_x);
            has_right = has_right && y >= 0 && y < args.image[0] && x >= 0 && x < args.image[1];
            if (has_right) right_at += y * args.image_strides[0] + x * args.image_strides[1];
#endif
            lefts[left_depth * PITCH + left_line + 16 * slot] =
                has_left ? LOAD_0(args.left, rows[slot] + DOT(left_tap, args.left_depth)) : Held_0(0);
            rights[right_depth * PITCH + right_line + 16 * slot] =
                has_right ? LOAD_0(args.right, right_at) : Held_0(0);
        }
        BARRIER();
        UNROLL for (i32 level = 0; level < DEPTH; level++) {
            Held_0 left[4], right[4];
            EACH(slot) {
                left[slot] = lefts[level * PITCH + 4 * slow + slot];
                right[slot] = rights[level * PITCH + 4 * fast + slot];
            }
            EACH(row) EACH(column) sums[4 * row + column] += left[row] * right[column];
        }
        BARRIER();
    }

    EACH(column) {
        idx column_number = first_column + 4 * fast + column;
        DIGITS(pixel, min(column_number, args.columns - 1), args.column_sizes)
        EACH(row) {
            idx row_number = first_row + 4 * slow + row;
            if (row_number < args.rows && column_number < args.columns) {
                Held_0 sum = sums[4 * row + column];
                if ((args.flags & 4u) != 0u) sum += LOAD_0(args.bias, at[3] + row_number * args.bias_row);
                STORE_0(args.result, at[0] + row_number * args.result_row + DOT(pixel, args.result_column), sum);
            }
        }
    }
}
