// A work group copies one tile through shared memory. It reads along the source's innermost axis, A,
// and writes along the destination's, B. With a tile that is only a few channels wide, this interleaves
// or deinterleaves the channels.
//
// The first two axes of the walk count tiles. Its positions are in the destination and the source, as
// are the strides of A and B, followed by the A and B coordinates of the tile's corner.

#define TILE (TILE_A * TILE_B)
// An odd pitch avoids bank conflicts, both when the tile is written and when it is read.
#define PITCH (TILE_A | 1)
#define ROUNDS ((TILE / 4 + GROUP_SIZE_X - 1) / GROUP_SIZE_X)
#define EACH_ROUND UNROLL for (i32 turn = 0; turn < ROUNDS; turn++)

// Sets the coordinates of a thread's four elements. `fast` is the coordinate that varies fastest, up to
// `size`.
#define LOCATE(fast, slow, size, is_vectorised) \
    i32 a[4], b[4]; \
    EACH_LANE { \
        i32 element = is_vectorised ? 4 * (turn * GROUP_SIZE_X + LOCAL_X) + lane \
            : (4 * turn + lane) * GROUP_SIZE_X + LOCAL_X; \
        fast[lane] = element % size; \
        slow[lane] = element / size; \
    }
#define IS_INSIDE(lane) (a[lane] < rest_a && b[lane] < rest_b)
#define POSITION(operand, lane) (at[operand] + a[lane] * args.strides_a[operand] + b[lane] * args.strides_b[operand])

#define WIDEN(value) i64(value)
FUNCTION Value_0 convert(Value_1 value) { Value_0 converted; CONVERT return converted; }

SHARED Value_0 tile[PITCH * TILE_B];

KERNEL {
    POSITIONS(at, 4, GROUP_X, 0)
    i32 rest_a = i32(min(args.extent[0] - at[2], idx(TILE_A)));
    i32 rest_b = i32(min(args.extent[1] - at[3], idx(TILE_B)));

    EACH_ROUND {
        LOCATE(a, b, TILE_A, VECTORISES_LOADS)
        Value_1 values[4];
        if (VECTORISES_LOADS && IS_INSIDE(3)) {
            LOAD_FOUR_1(args.source, POSITION(1, 0), values, 0)
        } else {
            EACH_LANE values[lane] = IS_INSIDE(lane) ? LOAD_1(args.source, POSITION(1, lane)) : Value_1(0);
        }
        EACH_LANE if (IS_INSIDE(lane)) tile[b[lane] * PITCH + a[lane]] = convert(values[lane]);
    }
    BARRIER();
    EACH_ROUND {
        LOCATE(b, a, TILE_B, VECTORISES_STORES)
        Value_0 values[4];
        EACH_LANE values[lane] = IS_INSIDE(lane) ? tile[b[lane] * PITCH + a[lane]] : Value_0(0);
        if (VECTORISES_STORES && IS_INSIDE(3)) {
            STORE_FOUR_0(args.result, POSITION(0, 0), values, 0)
        } else {
            EACH_LANE if (IS_INSIDE(lane)) STORE_0(args.result, POSITION(0, lane), values[lane]);
        }
    }
}
