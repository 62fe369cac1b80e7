// One pass of a merge sort, which merges each `ways` sorted runs of a line into one. There is a thread
// for each element. Its place in the merged run is the number of elements that come before it, which a
// binary search in each of the other runs finds. In the first pass, each element of the source is a run.
//
// The dtypes are those of the source's bits, of keys, and of indices in scratch.

#define Key Value_1

// An integer that sorts as the element should.
FUNCTION Key key_of(Key bits, bool is_descending) {
    Key key = bits;
#ifdef INFINITY_BITS
    key = bits & MAGNITUDE_BITS;
    if (key > INFINITY_BITS) key = MAGNITUDE_BITS; else if (bits < 0) key = -key;
#endif
    return is_descending ? ~key : key;
}

#define KEY(run, place) (IS_FIRST_PASS \
    ? key_of(LOAD_0(args.keys, at[0] + (run) * args.steps[0]), IS_DESCENDING) \
    : LOAD_1(args.keys, (line * args.runs_count + (run)) * args.runs_kept + (place)))
#define LENGTH(run) min(args.runs_kept, args.size - (run) * args.runs_span)

KERNEL {
    if (!IN_RANGE) return;
    idx number = GLOBAL_X / args.runs_kept, own_place = GLOBAL_X - number * args.runs_kept;
    idx line = number / args.runs_count, own_run = number - line * args.runs_count;
    if (own_place >= LENGTH(own_run)) return;
    POSITIONS(at, 2, line, 0)

    Key key = KEY(own_run, own_place);
    idx merged_run = own_run / args.ways, place = own_place;
    idx end = min(args.runs_count, (merged_run + 1) * args.ways);
    for (idx run = merged_run * args.ways; run < end && place < args.merged_kept; run++) {
        idx low = 0, high = run == own_run ? idx(0) : LENGTH(run);
        while (low < high) {
            idx middle = low + (high - low) / 2;
            Key other = KEY(run, middle);
            // An equal key of an earlier run comes first, which keeps the sort stable.
            if (other < key || (other == key && run < own_run)) low = middle + 1; else high = middle;
        }
        place += low;
    }
    if (place >= args.merged_kept) return;

    idx index = IS_FIRST_PASS ? own_run : idx(LOAD_2(args.indices, GLOBAL_X));
    if (IS_LAST_PASS) {
        store_i64(args.merged_indices, at[1] + place * args.steps[1], i64(index));
    } else {
        idx to = (line * args.merged_count + merged_run) * args.merged_kept + place;
        STORE_1(args.merged_keys, to, key);
        STORE_2(args.merged_indices, to, index);
    }
}
