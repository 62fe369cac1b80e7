// Softmax or a norm in one launch, for rows that rows.c cannot hold. The threads of a row read it in
// chunks, once for each statistic and once more for the result. The later reads mostly hit the cache.
//
// With IS_GROUPED, as in a group norm, a row is several channels of `channel_length` elements, and the
// weight and the bias have a second stride, from one channel to the next.

#define EACH_CHUNK for (i32 first = start; first < count; first += threads_per_row * PER_THREAD)
// A chunk is summed by itself, which keeps the chains of additions short.
#define ADD_CHUNK(total, term) { \
    Value_0 of_chunk = Value_0(0); \
    EACH_ITEM of_chunk += term; \
    total += of_chunk; \
}
#if IS_GROUPED
#define PARAMETER(operand, item) (at[operand] + ELEMENT(item) % args.group_channel_length * args.strides[operand] \
    + ELEMENT(item) / args.group_channel_length * args.group_channel_strides[operand - 2])
#else
#define PARAMETER POSITION
#endif

KERNEL {
    FIND_ROW
    Value_0 values[PER_THREAD], total = Value_0(0);

#if IS_NORM
    // The distances from `mean` have the mean `correction`, which is the rounding error of a large mean.
    Value_0 mean = Value_0(0), correction = Value_0(0), squares = Value_0(0);
#if IS_CENTRED
    EACH_CHUNK {
        LOAD_VALUES(Value_0(0))
        ADD_CHUNK(total, values[item])
    }
    JOIN_ROW(total, SUM)
    mean = total / Value_0(args.count);
#endif
    EACH_CHUNK {
        LOAD_VALUES(mean)
        EACH_ITEM values[item] -= mean;
        ADD_CHUNK(squares, values[item] * values[item])
#if IS_CENTRED
        ADD_CHUNK(correction, values[item])
#endif
    }
    JOIN_ROW(squares, SUM)
#if IS_CENTRED
    JOIN_ROW(correction, SUM)
    correction /= Value_0(args.count);
#endif
    Value_0 variance = squares / Value_0(args.count) - correction * correction;
    Value_0 scale = Value_0(1) / sqrt_of((variance < Value_0(0) ? Value_0(0) : variance) + args.epsilon);
    EACH_CHUNK {
        LOAD_VALUES(mean)
        EACH_ITEM {
            ROUNDED Value_0 distance = (values[item] - mean) - correction;
            values[item] = distance * scale;
        }
        if (HAS_WEIGHT) EACH_ITEM if (IS_IN_ROW(item)) values[item] *= LOAD_0(args.weight, PARAMETER(2, item));
#if IS_CENTRED
        if (HAS_BIAS) EACH_ITEM if (IS_IN_ROW(item)) values[item] += LOAD_0(args.bias, PARAMETER(3, item));
#endif
        STORE_VALUES
    }
#else
    Value_0 greatest = MINUS_INFINITY;
    EACH_CHUNK {
        LOAD_VALUES(MINUS_INFINITY)
        EACH_ITEM greatest = GREATER(values[item], greatest);
    }
    JOIN_ROW(greatest, GREATER)
    EACH_CHUNK {
        LOAD_VALUES(MINUS_INFINITY)
        ADD_CHUNK(total, exp_of(values[item] - greatest))
    }
    JOIN_ROW(total, SUM)
    Value_0 of_total = IS_LOG != 0 ? log_of(total) : Value_0(1) / total;
    EACH_CHUNK {
        LOAD_VALUES(MINUS_INFINITY)
        EACH_ITEM {
            ROUNDED Value_0 shifted = values[item] - greatest;
            ROUNDED Value_0 logarithm = shifted - of_total;
            values[item] = IS_LOG != 0 ? logarithm : exp_of(shifted) * of_total;
        }
        STORE_VALUES
    }
#endif
}
