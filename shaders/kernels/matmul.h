// What the matmul kernels share.
//
// The walk is over the batch, with positions in the result, the left and right matrices, and the bias.
// A CONVOLUTION is an implicit GEMM: the batch is the groups, the left matrix is the weights, and the
// right one is the im2col matrix, which is gathered from the image as it is loaded. The K index then
// splits into channel, kernel row and kernel column, and a column's index into x, y and image.
//
// If there are too few tiles to fill the GPU, K is split among several work groups (split-K). Each
// split's sums go to `partials`, and a second launch adds them up.

// UNRAVEL splits an index into three coordinates. ADVANCE adds an offset that is already split, which
// needs no division.
#if CONVOLUTION
#define UNRAVEL(coords, number, sizes) \
    idx coords[3]; \
    coords[1] = (number) / sizes[0]; \
    coords[0] = (number) - coords[1] * sizes[0]; \
    coords[2] = coords[1] / sizes[1]; \
    coords[1] -= coords[2] * sizes[1];
#define CARRY(coords, place, sizes) \
    if (coords[place] >= sizes[place]) { coords[place] -= sizes[place]; coords[place + 1]++; }
#define ADVANCE(coords, by, sizes) \
    coords[0] += by[0]; coords[1] += by[1]; coords[2] += by[2]; CARRY(coords, 0, sizes) CARRY(coords, 1, sizes)
#define DOT(coords, steps) (coords[0] * steps[0] + coords[1] * steps[1] + coords[2] * steps[2])
// Moves `position` to the pixel under `tap` of the window whose corner is at `top` and `left`. Clears
// `is_there` if that pixel is padding.
#define FIND_IN_IMAGE(is_there, position, top, left, tap) \
    idx y = top + DOT(tap, args.conv_tap_y), x = left + DOT(tap, args.conv_tap_x); \
    is_there = is_there && y >= 0 && y < args.conv_image[0] && x >= 0 && x < args.conv_image[1]; \
    position += y * args.conv_image_strides[0] + x * args.conv_image_strides[1];
#else
#define UNRAVEL(coords, number, sizes) idx coords = number;
#define ADVANCE(coords, by, sizes) coords += STEP;
#define DOT(coords, steps) (coords * steps[0])
#define FIND_IN_IMAGE(is_there, position, top, left, tap)
#endif

#define BIAS(row) (HAS_BIAS ? LOAD_0(args.bias, at[3] + (row) * args.bias_row) : Value_0(0))
#define RESULT(row, pixel) (at[0] + (row) * args.result_row + DOT(pixel, args.result_column))
#define EACH(name, count) UNROLL for (i32 name = 0; name < (count); name++)

// Stores the first four of `values`, which go down from `row` if `is_down`, and else across from
// `column`. The store is vectorised only if the whole result is aligned runs of four in that direction.
#define STORE_FOUR_SUMS(values, row, column, is_down) \
    if (row >= args.rows || column >= args.columns) { \
    } else if (is_down ? STORES_FOUR_ROWS : STORES_FOUR_COLUMNS) { \
        if (HAS_BIAS) EACH(next, 4) values[next] += BIAS(row + (is_down ? next : 0)); \
        UNRAVEL(pixel, column, args.conv_column_sizes) \
        STORE_FOUR_0(args.result, RESULT(row, pixel), values, 0) \
    } else EACH(next, 4) { \
        idx own_row = row + (is_down ? next : 0), own_column = column + (is_down ? 0 : next); \
        if (own_row >= args.rows || own_column >= args.columns) { \
        } else if (args.splits > 1) { \
            STORE_1(args.partials, (GROUP_Z * args.rows + own_row) * args.columns + own_column, values[next]); \
        } else { \
            UNRAVEL(pixel, own_column, args.conv_column_sizes) \
            STORE_0(args.result, RESULT(own_row, pixel), values[next] + BIAS(own_row)); \
        } \
    }
