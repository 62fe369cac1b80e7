// Turns three planes into one frame of a tensor: crop, resize, colour, normalisation, dtype and
// layout in one pass. A work group makes part of one row, and each thread one pixel.
//
// RESIZE                0 to keep the scale, and replicate the chroma
// SHIFT_X, SHIFT_Y      how the two chroma planes are subsampled
// LOAD_SAMPLE           load_u8 or load_u16
// STORE_CHANNEL         store_rounded, store_f16 or store_f32
// COLUMNS_PER_THREAD    how many source columns each thread filters at a time
// CURVE_STEPS           the straight pieces in each curve of a tone map

// Offsets in `tables`, in 32-bit words.
#define TONE_MAP_START 0 // zero if there is no tone map
#define PLANE_COUNT 1
#define CHANNEL_COUNT 2
#define GEOMETRY 3 // the taps of the four filters; or the first pixel's x and y
#define CHANNELS 7 // for each: three weights, an offset, a scale and a bias
#define FILTERS 25 // rows and columns for luma, then for chroma; each output's start and weights
// Offsets from the start of a tone map, which begins with three channels of its own.
#define GAMUT 18
#define KNEE 27
#define HEADROOM 28
#define CURVES 29

#define CHUNK (GROUP_SIZE_X * COLUMNS_PER_THREAD)
#define WORD(at) idx(load_i32(args.tables, idx(at)))
#define SAMPLE(at) f32(LOAD_SAMPLE(planes, at) >> padding_bits)

FUNCTION void store_rounded(address base, idx at, f32 value) {
    store_u8(base, at, i32(round_even(value)));
}

FUNCTION f32 weighted(address tables, idx at, f32 first, f32 second, f32 third) {
    return load_f32(tables, at) * first + load_f32(tables, at + 1) * second
        + load_f32(tables, at + 2) * third;
}

FUNCTION f32 channel_value(address tables, idx at, f32 first, f32 second, f32 third) {
    f32 level = weighted(tables, at, first, second, third) + load_f32(tables, at + 3);
    return min(max(level, 0.0f), 255.0f) * load_f32(tables, at + 4) + load_f32(tables, at + 5);
}

FUNCTION f32 curve_value(address tables, idx tone_map, i32 curve, f32 x) {
    f32 position = min(x, 1.0f) * f32(CURVE_STEPS);
    i32 piece = min(i32(position), CURVE_STEPS - 1);
    idx at = tone_map + CURVES + curve * (CURVE_STEPS + 1) + piece;
    f32 low = load_f32(tables, at);
    return low + (load_f32(tables, at + 1) - low) * (position - f32(piece));
}

#if RESIZE
// A chunk of source columns, after the vertical filter for the group's output row.
SHARED f32 filtered[CHUNK];

// The value of one plane at output (x, y). The group's outputs are first_x to last_x, and all of
// its threads make this call.
FUNCTION f32 resample(
    address planes, idx plane_start, idx pitch, idx sample_step, i32 padding_bits, address tables,
    idx row_filter, idx row_taps, idx column_filter, idx column_taps,
    idx x, idx y, idx first_x, idx last_x
) {
    idx row_entry = row_filter + y * (row_taps + 1);
    idx column_entry = column_filter + x * (column_taps + 1);
    idx top = plane_start + idx(load_i32(tables, row_entry)) * pitch;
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
                    sums[slot] += weight * SAMPLE(top + tap * pitch + column * sample_step);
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
    address planes = args.planes;
    address tables = args.tables;
    i32 padding_bits = i32(args.padding_bits);
    idx width = args.size[0];
    // Threads beyond the row repeat its last pixel, because they must reach the barriers.
    idx x = min(GLOBAL_X, width - 1);
    idx y = GROUP_Y;

    f32 samples[3];
    samples[1] = 0.0f;
    samples[2] = 0.0f;
#if RESIZE
    idx first_x = GROUP_X * GROUP_SIZE_X;
    idx last_x = min(first_x + GROUP_SIZE_X, width) - 1;
    idx row_filter = FILTERS;
    idx column_filter = row_filter + args.size[1] * (WORD(GEOMETRY) + 1);
    samples[0] = resample(
        planes, args.starts[0], args.pitches[0], idx(1), padding_bits, tables,
        row_filter, WORD(GEOMETRY), column_filter, WORD(GEOMETRY + 1), x, y, first_x, last_x);

    if (WORD(PLANE_COUNT) > 1) {
        row_filter = column_filter + width * (WORD(GEOMETRY + 1) + 1);
        column_filter = row_filter + args.size[1] * (WORD(GEOMETRY + 2) + 1);
        UNROLL for (i32 plane = 1; plane < 3; plane++) {
            samples[plane] = resample(
                planes, args.starts[plane], args.pitches[1], args.chroma_step, padding_bits, tables,
                row_filter, WORD(GEOMETRY + 2), column_filter, WORD(GEOMETRY + 3), x, y, first_x, last_x);
        }
    }
#else
    idx source_x = WORD(GEOMETRY) + x;
    idx source_y = WORD(GEOMETRY + 1) + y;
    samples[0] = SAMPLE(args.starts[0] + source_y * args.pitches[0] + source_x);
    if (WORD(PLANE_COUNT) > 1) {
        idx chroma = (source_y >> SHIFT_Y) * args.pitches[1] + (source_x >> SHIFT_X) * args.chroma_step;
        samples[1] = SAMPLE(args.starts[1] + chroma);
        samples[2] = SAMPLE(args.starts[2] + chroma);
    }
#endif
    if (GLOBAL_X >= width) return;

    idx tone_map = WORD(TONE_MAP_START);
    if (tone_map != 0) {
        f32 light[3];
        UNROLL for (i32 at = 0; at < 3; at++) {
            f32 coded = channel_value(tables, tone_map + 6 * at, samples[0], samples[1], samples[2]);
            light[at] = curve_value(tables, tone_map, 0, coded);
        }
        f32 luminance = 0.2627f * light[0] + 0.678f * light[1] + 0.0593f * light[2];
        f32 gain = curve_value(tables, tone_map, 1, sqrt(sqrt(luminance)));
        f32 knee = load_f32(tables, tone_map + KNEE);
        f32 headroom = load_f32(tables, tone_map + HEADROOM);
        f32 brightest = knee;
        UNROLL for (i32 at = 0; at < 3; at++) {
            f32 value = weighted(tables, tone_map + GAMUT + 3 * at, light[0], light[1], light[2]);
            samples[at] = max(gain * value, 0.0f);
            brightest = max(brightest, samples[at]);
        }
        f32 over = (brightest - knee) / (1.0f - knee);
        f32 eased = over * (1.0f + over / (headroom * headroom)) / (1.0f + over);
        f32 scale = (knee + (1.0f - knee) * min(eased, 1.0f)) / brightest;
        UNROLL for (i32 at = 0; at < 3; at++) {
            samples[at] = curve_value(tables, tone_map, 2, sqrt(sqrt(scale * samples[at])));
        }
    }

    idx pixel = args.offset + y * args.strides[1] + x * args.strides[2];
    idx channels = WORD(CHANNEL_COUNT);
    for (idx channel = 0; channel < channels; channel++) {
        f32 value = channel_value(tables, CHANNELS + 6 * channel, samples[0], samples[1], samples[2]);
        STORE_CHANNEL(args.frame, pixel + channel * args.strides[0], value);
    }
}
