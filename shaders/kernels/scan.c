// One pass of a cumulative sum, in which each thread takes a chunk of a line. With WRITES_TOTALS it
// stores only the chunk's total. Otherwise it stores every sum, with the carry of the earlier chunks.
//
// The dtypes are those of the source, of the result, and of totals.

KERNEL {
    if (!IN_RANGE) return;
    FIND_LINE(at, 3, chunk)
    Value_2 carry = Value_2(0), total = Value_2(0);
    if (!WRITES_TOTALS && chunk > 0) carry = LOAD_2(args.carries, at[2] + (chunk - 1) * args.steps[2]);
    idx end = min(args.size, (chunk + 1) * CHUNK);
    for (idx element = chunk * CHUNK; element < end; element++) {
        total = SUM(Value_2, total, Value_2(LOAD_0(args.source, at[0] + element * args.steps[0])));
        if (!WRITES_TOTALS) STORE_1(args.result, at[1] + element * args.steps[1], SUM(Value_2, carry, total));
    }
    if (WRITES_TOTALS) STORE_2(args.result, at[1] + chunk * args.steps[1], total);
}
