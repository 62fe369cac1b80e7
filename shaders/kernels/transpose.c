// A group copies one tile through shared memory. It reads along the source's innermost axis, A,
// and writes along the destination's, B. A tile that is as narrow as a few channels makes that a
// shuffle of one long run.
//
// The first two axes of the walk count tiles. Side 0 is the destination and side 1 the source, as
// in the strides of A and B. Sides 2 and 3 are the tile's corner.

#define TILE (TILE_A * TILE_B)
// An odd pitch keeps the threads of either phase on different banks.
#define PITCH (TILE_A | 1)
#define ROUNDS ((TILE / 4 + GROUP_SIZE_X - 1) / GROUP_SIZE_X)
#define EACH_ROUND UNROLL for (i32 turn = 0; turn < ROUNDS; turn++)

// Sets the coordinates of a thread's four elements, where `fast` runs over `size` first.
#define LOCATE(fast, slow, size, is_packed) \
    i32 a[4], b[4]; \
    EACH_LANE { \
        i32 element = is_packed ? 4 * (turn * GROUP_SIZE_X + LOCAL_X) + lane : (4 * turn + lane) * GROUP_SIZE_X + LOCAL_X; \
        fast[lane] = element % size; \
        slow[lane] = element / size; \
    }
#define IS_INSIDE(lane) (a[lane] < rest_a && b[lane] < rest_b)
#define POSITION(side, lane) (at[side] + a[lane] * args.strides_a[side] + b[lane] * args.strides_b[side])

FUNCTION Value_0 convert(Value_1 value) { Value_0 converted; CONVERT return converted; }

SHARED Value_0 tile[PITCH * TILE_B];

KERNEL {
    POSITIONS(at, 4, GROUP_X, 0)
    i32 rest_a = i32(min(args.extent[0] - at[2], idx(TILE_A)));
    i32 rest_b = i32(min(args.extent[1] - at[3], idx(TILE_B)));

    EACH_ROUND {
        LOCATE(a, b, TILE_A, READS_FOURS)
        Value_1 values[4];
        if (READS_FOURS && IS_INSIDE(3)) {
            LOAD_FOUR_1(args.source, POSITION(1, 0), values, 0)
        } else {
            EACH_LANE values[lane] = IS_INSIDE(lane) ? LOAD_1(args.source, POSITION(1, lane)) : Value_1(0);
        }
        EACH_LANE if (IS_INSIDE(lane)) tile[b[lane] * PITCH + a[lane]] = convert(values[lane]);
    }
    BARRIER();
    EACH_ROUND {
        LOCATE(b, a, TILE_B, WRITES_FOURS)
        Value_0 values[4];
        EACH_LANE values[lane] = IS_INSIDE(lane) ? tile[b[lane] * PITCH + a[lane]] : Value_0(0);
        if (WRITES_FOURS && IS_INSIDE(3)) {
            STORE_FOUR_0(args.result, POSITION(0, 0), values, 0)
        } else {
            EACH_LANE if (IS_INSIDE(lane)) STORE_0(args.result, POSITION(0, lane), values[lane]);
        }
    }
}
