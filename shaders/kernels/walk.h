// From the number of an element to its position in several layouts at once.
//
// Axes come innermost first. `strides` has `sides` values for each of them, and there is room for
// RANK axes. The loops are unrolled, so that no argument is indexed by a variable.

#define WALK(at, sides, number, first_axis, rank, sizes, strides) { \
    idx walk_rest = number; \
    UNROLL for (i32 axis = first_axis; axis < RANK; axis++) { \
        if (axis < rank) { \
            idx position = walk_rest; \
            if (axis + 1 < rank) { \
                walk_rest /= sizes[axis]; \
                position -= walk_rest * sizes[axis]; \
            } \
            UNROLL for (i32 side = 0; side < sides; side++) at[side] += position * strides[axis * sides + side]; \
        } \
    } \
}

// Declares `at`, and sets it from the argument `walk`.
#define POSITIONS(at, sides, number, first_axis) \
    idx at[sides]; \
    UNROLL for (i32 side = 0; side < sides; side++) at[side] = args.walk_start[side]; \
    WALK(at, sides, number, first_axis, args.walk_rank, args.walk_sizes, args.walk_strides)
