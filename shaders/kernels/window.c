// Each thread computes one output from its window of the image: the MAXIMUM, the AVERAGE, or else
// a convolution.
//
// The walk gives positions in the result, the image, the weights and the bias; and then the y and x of
// the window's corner. Each array of strides is for a channel, a row and a column.

KERNEL {
    if (!IN_RANGE) return;
    POSITIONS(at, 6, GLOBAL_X, 0)
    Value_0 total = Value_0(0);
    bool is_first = true;
    for (idx channel = 0; channel < args.window[0]; channel++) {
        for (idx row = 0; row < args.window[1]; row++) {
            idx y = at[4] + row * args.dilation[0];
            for (idx column = 0; column < args.window[2]; column++) {
                idx x = at[5] + column * args.dilation[1];
                Value_0 value = Value_0(0);
                if (y >= 0 && y < args.image[0] && x >= 0 && x < args.image[1]) {
                    value = LOAD_0(args.source, at[1] + channel * args.source_strides[0]
                        + y * args.source_strides[1] + x * args.source_strides[2]);
#if MAXIMUM
                    if (is_first || value > total || IS_NAN(value)) total = value;
                    is_first = false;
#endif
                }
#if AVERAGE
                total += value;
#elif !MAXIMUM
                idx tap = channel * args.weight_strides[0] + row * args.weight_strides[1]
                    + column * args.weight_strides[2];
                total += value * LOAD_0(args.weights, at[2] + tap);
#endif
            }
        }
    }
#if AVERAGE
    total /= Value_0(args.window[1] * args.window[2]);
#elif !MAXIMUM
    if (args.has_bias != 0u) total += LOAD_0(args.bias, at[3]);
#endif
    STORE_0(args.result, at[0], total);
}
