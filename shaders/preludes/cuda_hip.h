// The kernel dialect in CUDA C and in HIP C, which need the same text. The runtime defines
// PARAMETERS, WIDE_INDICES, USES_F16, USES_SUBGROUPS, USES_MATRICES and, if the kernel fixes them,
// GROUP_SIZE_X, _Y and _Z.

typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
typedef unsigned long long address;
#if WIDE_INDICES
typedef i64 idx;
#else
typedef i32 idx;
#endif

#ifdef GROUP_SIZE_X
// With a known block size the compiler can give each thread more registers.
#define BOUNDS __launch_bounds__(GROUP_SIZE_X * GROUP_SIZE_Y * GROUP_SIZE_Z)
#else
#define BOUNDS
#define GROUP_SIZE_X i32(blockDim.x)
#define GROUP_SIZE_Y i32(blockDim.y)
#define GROUP_SIZE_Z i32(blockDim.z)
#endif

struct Arguments { PARAMETERS };

#define KERNEL extern "C" __global__ void BOUNDS framestride_kernel(const Arguments args)
#define FUNCTION static __device__ inline
#define SHARED __shared__
#define DYNAMIC_SHARED(type, name) extern __shared__ type name[]
#define BARRIER() __syncthreads()
#define UNROLL _Pragma("unroll")

#define LOCAL_X i32(threadIdx.x)
#define LOCAL_Y i32(threadIdx.y)
#define LOCAL_Z i32(threadIdx.z)
#define DISPATCHED_GROUP(axis) blockIdx.axis

#define float_bits(x) __float_as_uint(x)
#define float_from_bits(x) __uint_as_float(x)
#define double_from_halves(low, high) __hiloint2double(high, low)
#define round_even(x) rint(x)

// NVIDIA's own conversions of f16, and of bf16 where the GPU has them. They round to the nearest,
// ties to even, and keep subnormals. NVRTC has no header for these types, so they are written as
// inline PTX.
#ifdef __CUDA_ARCH__
#define HAS_NATIVE_F16 1
FUNCTION f32 decode_f16(u32 bits) {
    f32 value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)bits));
    return value;
}
FUNCTION u32 encode_f16(f32 value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#if __CUDA_ARCH__ >= 800
#define HAS_NATIVE_BF16 1
FUNCTION u32 encode_bf16(f32 value) {
    unsigned short bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#endif
#endif

// On AMD's GPUs these casts are single instructions, which round in the same way.
#if defined(__HIP__) && defined(__FLT16_MAX__)
#define HAS_NATIVE_F16 1
FUNCTION f32 decode_f16(u32 bits) { return __builtin_bit_cast(_Float16, (unsigned short)bits); }
FUNCTION u32 encode_f16(f32 value) {
#ifdef __AMDGCN__
    // This hides where the value came from. Otherwise the compiler may merge the conversion with a
    // multiplication before it, and so skip the rounding to f32.
    asm("" : "+v"(value));
#endif
    return __builtin_bit_cast(unsigned short, _Float16(value));
}
#endif

// Defines load_NAME and store_NAME, whose index counts elements, not bytes.
#define ACCESSORS(name, stored, computed) \
    FUNCTION computed load_##name(address base, idx at) { return ((const stored*)base)[at]; } \
    FUNCTION void store_##name(address base, idx at, computed value) { ((stored*)base)[at] = value; }

ACCESSORS(bits8, unsigned char, u32)
ACCESSORS(bits16, unsigned short, u32)
ACCESSORS(i32, i32, i32)
ACCESSORS(i64, i64, i64)
ACCESSORS(f32, f32, f32)
ACCESSORS(f64, f64, f64)

// The alignment lets one instruction load or store both the real and the imaginary part.
struct alignas(8) ComplexF32 { f32 re; f32 im; };
struct alignas(16) ComplexF64 { f64 re; f64 im; };
ACCESSORS(cf32, ComplexF32, ComplexF32)
ACCESSORS(cf64, ComplexF64, ComplexF64)

struct alignas(8) TwoWords { u32 x, y; };
struct alignas(16) FourWords { u32 x, y, z, w; };
ACCESSORS(two_words, TwoWords, TwoWords)
ACCESSORS(four_words, FourWords, FourWords)

#define ATOMIC(name, type, builtin) \
    FUNCTION type atomic_##name##_##type(address base, idx at, type operand) { return builtin((type*)base + at, operand); }
ATOMIC(add, i32, atomicAdd)
ATOMIC(min, i32, atomicMin)
ATOMIC(max, i32, atomicMax)
ATOMIC(exchange, i32, atomicExch)
ATOMIC(add, f32, atomicAdd)
FUNCTION i32 atomic_compare_exchange_i32(address base, idx at, i32 expected, i32 operand) {
    return atomicCAS((i32*)base + at, expected, operand);
}

#if USES_SUBGROUPS || USES_MATRICES
#ifdef __HIP__
#define SUBGROUP_SIZE i32(warpSize)
#else
#define SUBGROUP_SIZE 32
#endif
#define SUBGROUP i32(threadIdx.x / SUBGROUP_SIZE)
#endif

#if USES_SUBGROUPS
#define SUBGROUP_LANE i32(threadIdx.x % SUBGROUP_SIZE)
#ifdef __HIP__
#define subgroup_shuffle(value, lane) __shfl(value, lane)
#define subgroup_shuffle_xor(value, mask) __shfl_xor(value, mask)
#else
#define subgroup_shuffle(value, lane) __shfl_sync(0xffffffffu, value, lane)
#define subgroup_shuffle_xor(value, mask) __shfl_xor_sync(0xffffffffu, value, mask)
#endif
// A butterfly, which leaves the result in every lane.
#define SUBGROUP_REDUCTION(name, joined) \
    template <class T> FUNCTION T subgroup_##name(T value) { \
        for (i32 distance = 1; distance < SUBGROUP_SIZE; distance *= 2) { \
            T other = subgroup_shuffle_xor(value, distance); \
            value = joined; \
        } \
        return value; \
    }
SUBGROUP_REDUCTION(sum, value + other)
SUBGROUP_REDUCTION(min, min(value, other))
SUBGROUP_REDUCTION(max, max(value, other))
#endif

#if USES_F16
#ifdef __CUDA_ARCH__
struct F16Pair { u32 bits; };
FUNCTION F16Pair f16_pair_from_bits(u32 bits) { return F16Pair{bits}; }
FUNCTION u32 f16_pair_bits(F16Pair pair) { return pair.bits; }
FUNCTION F16Pair f16_pair(f32 low, f32 high) { return F16Pair{encode_f16(low) | encode_f16(high) << 16}; }
FUNCTION f32 f16_low(F16Pair pair) { return decode_f16(pair.bits); }
FUNCTION f32 f16_high(F16Pair pair) { return decode_f16(pair.bits >> 16); }
#define PAIR_INSTRUCTION(text, ...) F16Pair result; asm(text : "=r"(result.bits) : __VA_ARGS__); return result;
FUNCTION F16Pair f16_add(F16Pair a, F16Pair b) { PAIR_INSTRUCTION("add.rn.f16x2 %0, %1, %2;", "r"(a.bits), "r"(b.bits)) }
FUNCTION F16Pair f16_multiply(F16Pair a, F16Pair b) { PAIR_INSTRUCTION("mul.rn.f16x2 %0, %1, %2;", "r"(a.bits), "r"(b.bits)) }
FUNCTION F16Pair f16_multiply_add(F16Pair a, F16Pair b, F16Pair c) {
    PAIR_INSTRUCTION("fma.rn.f16x2 %0, %1, %2, %3;", "r"(a.bits), "r"(b.bits), "r"(c.bits))
}
#else
typedef _Float16 F16Pair __attribute__((vector_size(4)));
FUNCTION F16Pair f16_pair_from_bits(u32 bits) { return __builtin_bit_cast(F16Pair, bits); }
FUNCTION u32 f16_pair_bits(F16Pair pair) { return __builtin_bit_cast(u32, pair); }
FUNCTION F16Pair f16_pair(f32 low, f32 high) { return F16Pair{_Float16(low), _Float16(high)}; }
FUNCTION f32 f16_low(F16Pair pair) { return pair[0]; }
FUNCTION f32 f16_high(F16Pair pair) { return pair[1]; }
FUNCTION F16Pair f16_add(F16Pair a, F16Pair b) { return a + b; }
FUNCTION F16Pair f16_multiply(F16Pair a, F16Pair b) { return a * b; }
FUNCTION F16Pair f16_multiply_add(F16Pair a, F16Pair b, F16Pair c) { return a * b + c; }
#endif
#endif
