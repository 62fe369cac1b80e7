// Turns one frame of a tensor into three planes. Each thread computes one sample of each chroma
// plane, and the luma samples of the same pixels.
//
// SHIFT_X, SHIFT_Y    how the two chroma planes are subsampled: 0 or 1
// LOAD_CHANNEL        load_u8 or load_f32
// STORE_SAMPLE        store_u8 or store_u16

#define CHANNEL(at) min(max(f32(LOAD_CHANNEL(args.frame, at)), 0.0f), args.white)
// Each plane has four terms: the weights of red, green and blue, and an offset.
#define SAMPLE(first, red, green, blue) i32(round_even(min(args.terms[first] * red + args.terms[first + 1] * green + args.terms[first + 2] * blue + args.terms[first + 3], args.highest)))

KERNEL {
    if (IN_RANGE) {
        idx width = args.size[0];
        idx height = args.size[1];
        f32 reds = 0.0f;
        f32 greens = 0.0f;
        f32 blues = 0.0f;
        f32 count = 0.0f;
        for (idx y = GLOBAL_Y << SHIFT_Y; y < min((GLOBAL_Y + 1) << SHIFT_Y, height); y++) {
            for (idx x = GLOBAL_X << SHIFT_X; x < min((GLOBAL_X + 1) << SHIFT_X, width); x++) {
                idx at = args.offset + y * args.strides[1] + x * args.strides[2];
                f32 red = CHANNEL(at);
                f32 green = CHANNEL(at + args.strides[0]);
                f32 blue = CHANNEL(at + 2 * args.strides[0]);
                STORE_SAMPLE(args.planes, y * width + x, SAMPLE(0, red, green, blue));
                reds += red;
                greens += green;
                blues += blue;
                count += 1.0f;
            }
        }
        reds /= count;
        greens /= count;
        blues /= count;
        idx chroma_width = (width + SHIFT_X) >> SHIFT_X;
        idx chroma_height = (height + SHIFT_Y) >> SHIFT_Y;
        idx place = width * height + GLOBAL_Y * chroma_width + GLOBAL_X;
        STORE_SAMPLE(args.planes, place, SAMPLE(4, reds, greens, blues));
        STORE_SAMPLE(args.planes, place + chroma_width * chroma_height, SAMPLE(8, reds, greens, blues));
    }
}
