// Writes elements to the places that their indices name, or with ADDS adds them there. An element
// whose index is out of bounds is left out.
//
// With IS_SORTED, `order` lists each line's elements by their places, and there is a thread for each
// entry. Of the entries with one place, the last thread writes, or the first one adds them all.
// Otherwise one thread takes the whole line.

#define ELEMENT(entry) idx(load_i64(args.order, at[3] + (entry) * args.steps[3]))
#define PLACE(element) load_index(args.indices, at[2] + (element) * args.steps[2], args.index_bytes, args.size)
#define VALUE(element) LOAD_0(args.source, at[0] + (element) * args.steps[0])

KERNEL {
    if (!IN_RANGE) return;
    FIND_LINE(at, 4, member)
    if (!IS_SORTED) {
        for (idx element = args.first; element < args.end; element++) {
            idx place = PLACE(element);
            if (place < 0) continue;
            idx to = at[1] + place * args.steps[1];
            Value_0 value = VALUE(element);
#if ADDS
            value = SUM(Value_0, LOAD_0(args.result, to), value);
#endif
            STORE_0(args.result, to, value);
        }
        return;
    }

    idx entry = args.first + member, element = ELEMENT(entry), place = PLACE(element);
    if (place < 0) return;
    idx to = at[1] + place * args.steps[1];
#if ADDS
    if (member > 0 && PLACE(ELEMENT(entry - 1)) == place) return;
    Value_0 total = SUM(Value_0, LOAD_0(args.result, to), VALUE(element));
    for (entry++; entry < args.end; entry++) {
        element = ELEMENT(entry);
        if (PLACE(element) != place) break;
        total = SUM(Value_0, total, VALUE(element));
    }
    STORE_0(args.result, to, total);
#else
    if (entry + 1 < args.end && PLACE(ELEMENT(entry + 1)) == place) return;
    STORE_0(args.result, to, VALUE(element));
#endif
}
