// What the kernels for products of matrices share.
//
// The walk is over the batch, with positions in the result, the left and right matrices, and the
// bias. For a CONVOLUTION the batch is the groups, the left matrix is the weights, and a column of
// the right one is the patch of one pixel, gathered on the way. The index along the depth then splits
// into channel, kernel row and kernel column, and that of a column into x, y and image.
//
// If there are too few tiles to fill the GPU, the depth is cut into pieces. Each piece's sums go to
// `partials`, and a second launch adds them up.

// DIGITS splits an index. ADVANCE adds another that is split already, which needs no division.
#if CONVOLUTION
#define DIGITS(digits, number, sizes) \
    idx digits[3]; \
    digits[1] = (number) / sizes[0]; \
    digits[0] = (number) - digits[1] * sizes[0]; \
    digits[2] = digits[1] / sizes[1]; \
    digits[1] -= digits[2] * sizes[1];
#define CARRY(digits, place, sizes) \
    if (digits[place] >= sizes[place]) { digits[place] -= sizes[place]; digits[place + 1]++; }
#define ADVANCE(digits, by, sizes) \
    digits[0] += by[0]; digits[1] += by[1]; digits[2] += by[2]; CARRY(digits, 0, sizes) CARRY(digits, 1, sizes)
#define DOT(digits, steps) (digits[0] * steps[0] + digits[1] * steps[1] + digits[2] * steps[2])
// Moves `position` to the pixel that `tap` takes from the window at `top` and `left`, if it is no padding.
#define FIND_IN_IMAGE(is_there, position, top, left, tap) \
    idx y = top + DOT(tap, args.conv_tap_y), x = left + DOT(tap, args.conv_tap_x); \
    is_there = is_there && y >= 0 && y < args.conv_image[0] && x >= 0 && x < args.conv_image[1]; \
    position += y * args.conv_image_strides[0] + x * args.conv_image_strides[1];
#else
#define DIGITS(digits, number, sizes) idx digits = number;
#define ADVANCE(digits, by, sizes) digits += STEP;
#define DOT(digits, steps) (digits * steps[0])
#define FIND_IN_IMAGE(is_there, position, top, left, tap)
#endif

#define BIAS(row) (HAS_BIAS ? LOAD_0(args.bias, at[3] + (row) * args.bias_row) : Value_0(0))
#define RESULT(row, pixel) (at[0] + (row) * args.result_row + DOT(pixel, args.result_column))
#define EACH(name, count) UNROLL for (i32 name = 0; name < (count); name++)

// Stores the first four of `values`, which go down from `row` if `is_down`, and else across from
// `column`. They move in one access only if all the rows or the columns are whole fours.
#define STORE_FOUR_SUMS(values, row, column, is_down) \
    if (row >= args.rows || column >= args.columns) { \
    } else if (is_down ? STORES_FOUR_ROWS : STORES_FOUR_COLUMNS) { \
        if (HAS_BIAS) EACH(next, 4) values[next] += BIAS(row + (is_down ? next : 0)); \
        DIGITS(pixel, column, args.conv_column_sizes) \
        STORE_FOUR_0(args.result, RESULT(row, pixel), values, 0) \
    } else EACH(next, 4) { \
        idx own_row = row + (is_down ? next : 0), own_column = column + (is_down ? 0 : next); \
        if (own_row >= args.rows || own_column >= args.columns) { \
        } else if (args.pieces > 1) { \
            STORE_1(args.partials, (GROUP_Z * args.rows + own_row) * args.columns + own_column, values[next]); \
        } else { \
            DIGITS(pixel, own_column, args.conv_column_sizes) \
            STORE_0(args.result, RESULT(own_row, pixel), values[next] + BIAS(own_row)); \
        } \
    }
