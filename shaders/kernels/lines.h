// Shares lines along one axis among the threads, as the kernel's argument `lines` describes.

// Declares `at`, where this thread's line starts in each operand, and `member`, which of that line's
// threads this is.
#define FIND_LINE(at, operands, member) \
    bool are_interleaved = args.lines_are_interleaved != 0; \
    idx divisor = are_interleaved ? args.lines_count : args.lines_threads; \
    idx quotient = GLOBAL_X / divisor, remainder = GLOBAL_X - quotient * divisor; \
    idx member = are_interleaved ? quotient : remainder, at[operands]; \
    UNROLL for (i32 operand = 0; operand < operands; operand++) at[operand] = args.lines_starts_start[operand]; \
    WALK(at, operands, (are_interleaved ? remainder : quotient), 0, \
        args.lines_starts_rank, args.lines_starts_sizes, args.lines_starts_strides)

// A signed overflow is undefined in C, but unsigned arithmetic wraps in every language.
#if IS_FLOAT
#define SUM(Type, a, b) ((a) + (b))
#else
#define SUM(Type, a, b) Type(u64(a) + u64(b))
#endif
