// Turns three planes into one RGB frame of a tensor: resize, colour, normalisation, dtype and
// layout in one pass. A work group makes part of one row, and each thread one pixel.
//
// RESIZE                0 to keep the size, and replicate the chroma
// SHIFT_X, SHIFT_Y      how the two chroma planes are subsampled
// LOAD_SAMPLE           load_u8 or load_u16
// STORE_CHANNEL         store_rounded, store_f16 or store_f32
// COLUMNS_PER_THREAD    how many source columns each thread filters at a time
//
// `planes` holds the three planes with no gaps. `tables` holds six floats for each channel (three
// coefficients, an offset, a scale and a bias), and then four filters: rows and columns for luma,
// and the same for chroma. A filter has, for each output, its first source index and its weights.

#define COLOUR_WORDS 18
#define CHUNK (GROUP_SIZE_X * COLUMNS_PER_THREAD)

FUNCTION void store_rounded(address base, idx at, f32 value) {
    store_u8(base, at, i32(round_even(value)));
}

#if RESIZE
// A chunk of source columns, each already filtered down to the group's row.
SHARED f32 filtered[CHUNK];

// The value of one plane at output (x, y). The group's outputs are first_x to last_x, and all of
// its threads make this call.
FUNCTION f32 resample(
    address planes, idx plane_start, idx plane_width, address tables,
    idx row_filter, idx row_taps, idx column_filter, idx column_taps,
    idx x, idx y, idx first_x, idx last_x
) {
    idx row_entry = row_filter + y * (row_taps + 1);
    idx column_entry = column_filter + x * (column_taps + 1);
    idx top = plane_start + idx(load_i32(tables, row_entry)) * plane_width;
    idx left = idx(load_i32(tables, column_entry));
    idx group_left = idx(load_i32(tables, column_filter + first_x * (column_taps + 1)));
    idx group_right = idx(load_i32(tables, column_filter + last_x * (column_taps + 1))) + column_taps;

    f32 total = 0.0f;
    for (idx chunk = group_left; chunk < group_right; chunk += CHUNK) {
        // Neighbouring threads read neighbouring samples, and each sample is read once for a row.
        f32 sums[COLUMNS_PER_THREAD];
        UNROLL for (i32 slot = 0; slot < COLUMNS_PER_THREAD; slot++) sums[slot] = 0.0f;
        for (idx tap = 0; tap < row_taps; tap++) {
            f32 weight = load_f32(tables, row_entry + 1 + tap);
            UNROLL for (i32 slot = 0; slot < COLUMNS_PER_THREAD; slot++) {
                idx column = chunk + slot * GROUP_SIZE_X + LOCAL_X;
                if (column < group_right) {
                    sums[slot] += weight * f32(LOAD_SAMPLE(planes, top + tap * plane_width + column));
                }
            }
        }
        UNROLL for (i32 slot = 0; slot < COLUMNS_PER_THREAD; slot++) {
            filtered[slot * GROUP_SIZE_X + LOCAL_X] = sums[slot];
        }
        BARRIER();

        idx end = min(left + column_taps, chunk + CHUNK);
        for (idx column = max(left, chunk); column < end; column++) {
            total += load_f32(tables, column_entry + 1 + column - left) * filtered[i32(column - chunk)];
        }
        BARRIER();
    }
    return total;
}
#endif

KERNEL {
    idx width = args.size[0];
    idx luma_width = args.source_size[0];
    idx luma_samples = luma_width * args.source_size[1];
    idx chroma_width = ((luma_width - 1) >> SHIFT_X) + 1;
    idx chroma_samples = chroma_width * (((args.source_size[1] - 1) >> SHIFT_Y) + 1);
    // Threads beyond the row repeat its last pixel, because they must reach the barriers.
    idx x = min(GLOBAL_X, width - 1);
    idx y = GROUP_Y;

    f32 samples[3];
#if RESIZE
    idx first_x = GROUP_X * GROUP_SIZE_X;
    idx last_x = min(first_x + GROUP_SIZE_X, width) - 1;
    idx row_filter = COLOUR_WORDS;
    idx column_filter = row_filter + args.size[1] * (args.taps[0] + 1);
    samples[0] = resample(
        args.planes, idx(0), luma_width, args.tables,
        row_filter, args.taps[0], column_filter, args.taps[1], x, y, first_x, last_x);

    row_filter = column_filter + width * (args.taps[1] + 1);
    column_filter = row_filter + args.size[1] * (args.taps[2] + 1);
    UNROLL for (i32 plane = 0; plane < 2; plane++) {
        samples[1 + plane] = resample(
            args.planes, luma_samples + plane * chroma_samples, chroma_width, args.tables,
            row_filter, args.taps[2], column_filter, args.taps[3], x, y, first_x, last_x);
    }
#else
    idx chroma = luma_samples + (y >> SHIFT_Y) * chroma_width + (x >> SHIFT_X);
    samples[0] = f32(LOAD_SAMPLE(args.planes, y * luma_width + x));
    samples[1] = f32(LOAD_SAMPLE(args.planes, chroma));
    samples[2] = f32(LOAD_SAMPLE(args.planes, chroma + chroma_samples));
#endif
    if (GLOBAL_X >= width) return;

    idx pixel = args.offset + y * args.strides[1] + x * args.strides[2];
    UNROLL for (i32 channel = 0; channel < 3; channel++) {
        idx words = idx(channel * 6);
        f32 level = load_f32(args.tables, words + 3);
        UNROLL for (i32 plane = 0; plane < 3; plane++) {
            level += load_f32(args.tables, words + plane) * samples[plane];
        }
        level = min(max(level, 0.0f), 255.0f);
        f32 value = level * load_f32(args.tables, words + 4) + load_f32(args.tables, words + 5);
        STORE_CHANNEL(args.frame, pixel + channel * args.strides[0], value);
    }
}
