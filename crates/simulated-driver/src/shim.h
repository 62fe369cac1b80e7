// Lets g++ compile CUDA C and HIP C for the host. `kernel.rs` has the Rust definition of `Host`.

typedef __SIZE_TYPE__ size_t;
struct dim3 { unsigned x, y, z; };

struct Host {
    dim3 thread, block, block_size, grid_size;
    size_t dynamic_shared_bytes;
    void (*barrier)(Host*, int site);
    // Finds the block that holds these bytes, or aborts the process if the access is invalid.
    void (*reach)(Host*, size_t start, size_t len, size_t* block);
    void (*fault)(Host*, const char* problem);
    bool breaks_shuffles;
};

#define UNCHECKED __attribute__((no_sanitize("kernel-address", "bounds")))
static Host* host;
// The blocks that were last touched, as a start and an end.
static size_t known[4][2], oldest_known;
alignas(16) char simulated_dynamic_shared[256 << 10];
extern "C" char __ehdr_start[], _end[];
extern "C" __attribute__((weak, visibility("hidden"))) char __start_shared[], __stop_shared[];

UNCHECKED static void check_access(size_t at, size_t len, size_t alignment) {
    size_t into_dynamic = at - size_t(simulated_dynamic_shared);
    size_t frame = size_t(__builtin_frame_address(0));
    if (at % alignment) host->fault(host, "misaligned access");
    if (into_dynamic < sizeof simulated_dynamic_shared) {
        if (into_dynamic + len > host->dynamic_shared_bytes)
            host->fault(host, "out of bounds: dynamic shared memory");
        return;
    }
    for (auto& block : known) if (at >= block[0] && at + len <= block[1]) return;
    bool is_own = at >= size_t(__ehdr_start) && at < size_t(_end);
    if (!is_own && at - frame >= (64 << 10)) host->reach(host, at, len, known[oldest_known++ % 4]);
}

// With -fsanitize=kernel-address, g++ calls these before each access, and needs no library.
#define CHECKS(suffix, parameters, len, alignment) \
    extern "C" UNCHECKED void __asan_load##suffix##_noabort parameters { check_access(size_t(at), len, alignment); } \
    extern "C" UNCHECKED void __asan_store##suffix##_noabort parameters { check_access(size_t(at), len, alignment); }
CHECKS(1, (void* at), 1, 1) CHECKS(2, (void* at), 2, 2) CHECKS(4, (void* at), 4, 4)
CHECKS(8, (void* at), 8, 8) CHECKS(16, (void* at), 16, 16) CHECKS(N, (void* at, long len), len, 1)
extern "C" UNCHECKED void __asan_handle_no_return() {}
extern "C" UNCHECKED void __ubsan_handle_out_of_bounds(void*, void*) { host->fault(host, "out of bounds: an array"); }

#define HOST_VALUE(name, field) UNCHECKED static dim3 simulated_##name() { return host->field; }
HOST_VALUE(threadIdx, thread) HOST_VALUE(blockIdx, block)
HOST_VALUE(blockDim, block_size) HOST_VALUE(gridDim, grid_size)
#define threadIdx simulated_threadIdx()
#define blockIdx simulated_blockIdx()
#define blockDim simulated_blockDim()
#define gridDim simulated_gridDim()
UNCHECKED static void simulated_barrier(int site) { host->barrier(host, site); }
#define __syncthreads() simulated_barrier(__COUNTER__)
// A negative site waits only for the thread's own warp.
#define SYNC_WARP() simulated_barrier(-1 - __COUNTER__)

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static __attribute__((section("shared")))

#define ORDERED(T) \
    static inline T min(T a, T b) { return b < a ? b : a; } \
    static inline T max(T a, T b) { return a < b ? b : a; }
ORDERED(int) ORDERED(unsigned) ORDERED(long long) ORDERED(unsigned long long)
#define MATHS(name, builtin, parameters, ...) \
    static inline float name parameters(float) { return __builtin_##builtin##f(__VA_ARGS__); } \
    static inline double name parameters(double) { return __builtin_##builtin(__VA_ARGS__); } \
    static inline float builtin##f parameters(float) { return __builtin_##builtin##f(__VA_ARGS__); }
#define ONE(T) (T a)
#define TWO(T) (T a, T b)
#define THREE(T) (T a, T b, T c)
MATHS(min, fmin, TWO, a, b) MATHS(max, fmax, TWO, a, b) MATHS(abs, fabs, ONE, a)
MATHS(fma, fma, THREE, a, b, c) MATHS(rint, rint, ONE, a) MATHS(floor, floor, ONE, a)
MATHS(ceil, ceil, ONE, a) MATHS(sqrt, sqrt, ONE, a) MATHS(exp, exp, ONE, a) MATHS(log, log, ONE, a)
MATHS(sin, sin, ONE, a) MATHS(cos, cos, ONE, a) MATHS(tanh, tanh, ONE, a) MATHS(erf, erf, ONE, a)
MATHS(trunc, trunc, ONE, a) MATHS(pow, pow, TWO, a, b) MATHS(fmod, fmod, TWO, a, b)
MATHS(atan2, atan2, TWO, a, b) MATHS(hypot, hypot, TWO, a, b)
// CUDA never contracts these with an addition. The empty statement hides the product from g++.
static inline float __fmul_rn(float a, float b) { float product = a * b; asm("" : "+g"(product)); return product; }
static inline double __dmul_rn(double a, double b) { double product = a * b; asm("" : "+g"(product)); return product; }
static inline int abs(int a) { return a < 0 ? -a : a; }
static inline bool isnan(double a) { return a != a; }
static inline bool isinf(double a) { return __builtin_isinf(a); }
static inline unsigned __float_as_uint(float a) { return __builtin_bit_cast(unsigned, a); }
static inline float __uint_as_float(unsigned a) { return __builtin_bit_cast(float, a); }
static inline double __hiloint2double(unsigned high, unsigned low) { return __builtin_bit_cast(double, (unsigned long long)high << 32 | low); }

// A fibre is never interrupted between two barriers, so a plain read and write is atomic.
#define SIMULATED_ATOMIC(name, T, updated, ...) \
    static inline T name(T* at, __VA_ARGS__) { T old = *at; *at = updated; return old; }
SIMULATED_ATOMIC(atomicAdd, int, int(unsigned(old) + unsigned(operand)), int operand)
SIMULATED_ATOMIC(atomicAdd, float, old + operand, float operand)
SIMULATED_ATOMIC(atomicMin, int, min(old, operand), int operand)
SIMULATED_ATOMIC(atomicMax, int, max(old, operand), int operand)
SIMULATED_ATOMIC(atomicExch, int, operand, int operand)
SIMULATED_ATOMIC(atomicCAS, int, old == expected ? operand : old, int expected, int operand)

// The threads of a warp exchange their registers through this memory, and all of them must take part.
static const void* warp_rows[1024];
static unsigned warp_words[1024][6];

const int warpSize = SIMULATED_WARP_THREADS;
// Reads `value` from the lane whose number is `lane`, or with `is_xor` the caller's own XOR `lane`.
template <class T> UNCHECKED static T simulated_shuffle(T value, int lane, bool is_xor, unsigned mask = ~0u) {
    unsigned thread = (host->thread.z * host->block_size.y + host->thread.y) * host->block_size.x + host->thread.x;
    if (mask != ~0u) host->fault(host, "a shuffle in part of a warp is not simulated");
    if (lane < 0 || lane >= warpSize) host->fault(host, "out of bounds: a lane of a warp");
    unsigned source = is_xor ? thread ^ lane : thread - thread % warpSize + lane;
    warp_words[thread][0] = __builtin_bit_cast(unsigned, value);
    SYNC_WARP();
    unsigned word = warp_words[host->breaks_shuffles ? thread : source][0];
    SYNC_WARP();
    return __builtin_bit_cast(T, word);
}
#ifdef __HIP__
#define __shfl(value, lane) simulated_shuffle(value, lane, false)
#define __shfl_xor(value, lane) simulated_shuffle(value, lane, true)
#else
#define __shfl_sync(mask, value, lane) simulated_shuffle(value, lane, false, mask)
#define __shfl_xor_sync(mask, value, lane) simulated_shuffle(value, lane, true, mask)
#endif

// The two matrix instructions, by the PTX manual's layouts.
UNCHECKED static void ldmatrix(unsigned (&words)[4], const void* row, bool transposes) {
    unsigned thread = host->thread.x, warp = thread & ~31u, lane = thread % 32;
    check_access(size_t(row), 16, 16);
    warp_rows[thread] = row;
    SYNC_WARP();
    for (unsigned matrix = 0; matrix < 4; matrix++) {
        words[matrix] = 0;
        for (unsigned part = 0; part < 2; part++) {
            unsigned down = lane / 4, across = lane % 4 * 2 + part;
            auto halves = (const unsigned short*)warp_rows[warp + 8 * matrix + (transposes ? across : down)];
            words[matrix] |= unsigned(halves[transposes ? down : across]) << 16 * part;
        }
    }
    SYNC_WARP();
}
UNCHECKED static float simulated_half(unsigned word, unsigned part) {
    unsigned bits = word >> 16 * part & 0xffff, wide = (bits & 0x8000) << 16 | (bits & 0x7fff) << 13;
    if ((bits & 0x7c00) == 0x7c00) return __builtin_bit_cast(float, wide | 0x7f800000);
    return __builtin_bit_cast(float, wide) * 0x1p112f;
}
UNCHECKED static void mma(float (&sums)[4], const unsigned (&left)[4], unsigned upper, unsigned lower, bool is_bf16) {
    unsigned thread = host->thread.x, warp = thread & ~31u, lane = thread % 32;
    if (is_bf16) host->fault(host, "this GPU does not multiply bf16");
    for (int word = 0; word < 6; word++) warp_words[thread][word] = word < 4 ? left[word] : word == 4 ? upper : lower;
    SYNC_WARP();
    for (unsigned own = 0; own < 4; own++) for (unsigned term = 0; term < 16; term++) {
        unsigned holder = warp + term % 8 / 2, column = lane % 4 * 2 + own % 2;
        sums[own] += simulated_half(warp_words[holder + lane / 4 * 4][own / 2 + term / 8 * 2], term % 2)
            * simulated_half(warp_words[holder + column * 4][4 + term / 8], term % 2);
    }
    SYNC_WARP();
}

// Called before each block. It returns the size of the static shared memory.
extern "C" UNCHECKED size_t simulated_start_block(Host* new_host, bool is_first) {
    host = new_host;
    if (is_first) __builtin_memset(known, 0, sizeof known);
    if (host) __builtin_memset(simulated_dynamic_shared, 0xcd, host->dynamic_shared_bytes);
    if (__stop_shared - __start_shared) __builtin_memset(__start_shared, 0xcd, __stop_shared - __start_shared);
    return __stop_shared - __start_shared;
}

template <class T> UNCHECKED static T simulated_argument(void* from) {
    T value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
}
template <size_t... I> struct Indices {};
template <class... A, size_t... I>
UNCHECKED static void simulated_call(void (*kernel)(A...), void** arguments, Indices<I...>) {
    kernel(simulated_argument<A>(arguments[I])...);
}
// With no arguments, this gives the size of each parameter, ending in a zero.
template <class... A>
UNCHECKED static const size_t* simulated_enter(void (*kernel)(A...), void** arguments) {
    static const size_t sizes[] = {sizeof(A)..., 0};
    if (arguments) simulated_call(kernel, arguments, Indices<__integer_pack(sizeof...(A))...>());
    return sizes;
}
#define SIMULATED_ENTRY(name) \
    extern "C" UNCHECKED const size_t* simulated_entry_##name(void** arguments) { return simulated_enter(name, arguments); }
