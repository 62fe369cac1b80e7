
#if USES_MATRICES
// The dialect's matrix fragments on NVIDIA's tensor cores, from compute capability 7.5. A fragment is
// 16 by 16, and the PTX manual says which of its elements each thread of a warp holds.

#ifdef __CUDA_ARCH__
// Loads four matrices of 8 by 8 halves. Each thread gives the address of one of their 32 rows.
FUNCTION void ldmatrix(u32 (&words)[4], const void* row, bool transposes) {
    u32 at = u32(__cvta_generic_to_shared(row));
#define LDMATRIX(option) \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" option ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(at) : "memory")
    if (transposes) LDMATRIX(".trans"); else LDMATRIX("");
}

// Adds the product of 16 by 16 and 16 by 8 halves to `sums`.
FUNCTION void mma(f32 (&sums)[4], const u32 (&left)[4], u32 upper, u32 lower, bool is_bf16) {
#define MMA(shape, type, operands, ...) \
    asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, " operands \
                 ", {%0, %1, %2, %3};" : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : __VA_ARGS__)
#if __CUDA_ARCH__ >= 800
#define MMA_OF_16(type) \
    MMA("m16n8k16", type, "{%4, %5, %6, %7}, {%8, %9}", \
        "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(upper), "r"(lower))
    if (is_bf16) MMA_OF_16("bf16"); else MMA_OF_16("f16");
#else
    MMA("m16n8k8", "f16", "{%4, %5}, {%6}", "r"(left[0]), "r"(left[1]), "r"(upper));
    MMA("m16n8k8", "f16", "{%4, %5}, {%6}", "r"(left[2]), "r"(left[3]), "r"(lower));
#endif
}
#endif

struct LeftFragment { u32 words[4]; };
typedef LeftFragment RightFragment;
// The accumulator, as its left and its right eight columns.
struct SumFragment { f32 sums[2][4]; };

FUNCTION void load_fragment(LeftFragment& fragment, const FourWords* first, i32 pitch, bool is_by_depth) {
    i32 lane = LOCAL_X % 32;
    i32 at = is_by_depth ? lane % 16 * pitch + lane / 16 : (lane / 16 * 8 + lane % 8) * pitch + lane / 8 % 2;
    ldmatrix(fragment.words, first + at, !is_by_depth);
}

FUNCTION void store_sums(const SumFragment& fragment, FourWords* first, i32 pitch, bool is_column_major) {
    i32 lane = LOCAL_X % 32;
    UNROLL for (i32 own = 0; own < 8; own++) {
        i32 row = lane / 4 + own / 2 % 2 * 8, column = own / 4 * 8 + lane % 4 * 2 + own % 2;
        i32 at = is_column_major ? column * 4 * pitch + row : row * 4 * pitch + column;
        ((u32*)first)[at] = float_bits(fragment.sums[own / 4][own % 4]);
    }
}

#define CLEAR_SUMS(fragment) fragment = SumFragment{}
#define LOAD_LEFT(fragment, array, at, pitch, is_by_depth) load_fragment(fragment, &array[at], pitch, is_by_depth)
#define LOAD_RIGHT LOAD_LEFT
#define STORE_SUMS(fragment, array, at, pitch, is_column_major) store_sums(fragment, &array[at], pitch, is_column_major)
#define MULTIPLY_ADD(fragment, left, right) \
    UNROLL for (i32 part = 0; part < 2; part++) \
        mma(fragment.sums[part], left.words, right.words[part], right.words[part + 2], MULTIPLIES_BF16)
#endif
