// Softmax or a norm in one pass over memory. The threads of a row hold all of it in registers, and find
// its statistics with tree reductions.

KERNEL {
    FIND_ROW
    i32 first = start;
    Value_0 values[PER_THREAD], total = Value_0(0);
    LOAD_VALUES((IS_NORM != 0 ? Value_0(0) : MINUS_INFINITY))

#if IS_NORM
#if IS_CENTRED
    // The second round takes away the rounding error of a large mean.
    for (i32 attempt = 0; attempt < 2; attempt++) {
        EACH_ITEM total += values[item];
        JOIN_ROW(total, SUM)
        Value_0 mean = total / Value_0(args.count);
        EACH_ITEM if (IS_IN_ROW(item)) values[item] -= mean;
        total = Value_0(0);
    }
#endif
    EACH_ITEM total += values[item] * values[item];
    JOIN_ROW(total, SUM)
    Value_0 scale = Value_0(1) / sqrt_of(total / Value_0(args.count) + args.epsilon);
    EACH_ITEM values[item] *= scale;
    if (HAS_WEIGHT) EACH_ITEM if (IS_IN_ROW(item)) values[item] *= LOAD_0(args.weight, POSITION(2, item));
#if IS_CENTRED
    if (HAS_BIAS) EACH_ITEM if (IS_IN_ROW(item)) values[item] += LOAD_0(args.bias, POSITION(3, item));
#endif
#else
    Value_0 greatest = values[0];
    EACH_ITEM greatest = GREATER(values[item], greatest);
    JOIN_ROW(greatest, GREATER)
    EACH_ITEM {
        Value_0 shifted = values[item] - greatest, exponential = exp_of(shifted);
        values[item] = IS_LOG != 0 ? shifted : exponential;
        total += exponential;
    }
    JOIN_ROW(total, SUM)
#if IS_LOG
    total = log_of(total);
    EACH_ITEM values[item] -= total;
#else
    Value_0 scale = Value_0(1) / total;
    EACH_ITEM values[item] *= scale;
#endif
#endif

    STORE_VALUES
}
