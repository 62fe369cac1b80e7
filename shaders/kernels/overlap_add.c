// Joins overlapping frames into signals. Each thread computes one sample: the mean of the frames
// that contain it, weighted by the window, or zero if no frame does.
//
// real, LOAD, STORE     the precision, and how it is read and written

KERNEL {
    if (!IN_RANGE) return;
    idx row = GLOBAL_X / args.samples;
    idx place = GLOBAL_X - row * args.samples + args.skipped;
    idx first = (max(place + 1 - args.frame_length, idx(0)) + args.hop - 1) / args.hop;
    idx end = min(args.frames, place / args.hop + 1);
    real sum = real(0);
    real weight = real(0);
    for (idx frame = first; frame < end; frame++) {
        idx within = place - frame * args.hop;
        real by = LOAD(args.window, within);
        sum += by * LOAD(args.framed, (row * args.frames + frame) * args.frame_length + within);
        weight += by * by;
    }
    STORE(args.signal, GLOBAL_X, weight == real(0) ? weight : sum / weight);
}
