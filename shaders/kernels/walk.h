// Converts the number of an element to its position in each of several operands.
//
// Axes come innermost first. For each axis, `strides` has the stride of each operand, and there is room
// for RANK axes. The loops are unrolled, so that no kernel argument is indexed by a variable.

#define WALK(at, operands, number, first_axis, rank, sizes, strides) { \
    idx walk_rest = number; \
    UNROLL for (i32 axis = first_axis; axis < RANK; axis++) { \
        if (axis < rank) { \
            idx position = walk_rest; \
            if (axis + 1 < rank) { \
                walk_rest /= sizes[axis]; \
                position -= walk_rest * sizes[axis]; \
            } \
            UNROLL for (i32 operand = 0; operand < operands; operand++) \
                at[operand] += position * strides[axis * operands + operand]; \
        } \
    } \
}

// Declares `at`, and sets it to the positions of element `number` of the kernel's argument `walk`.
#define POSITIONS(at, operands, number, first_axis) \
    idx at[operands]; \
    UNROLL for (i32 operand = 0; operand < operands; operand++) at[operand] = args.walk_start[operand]; \
    WALK(at, operands, number, first_axis, args.walk_rank, args.walk_sizes, args.walk_strides)
