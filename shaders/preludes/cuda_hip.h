// The kernel dialect in CUDA C and in HIP C, which need the same text. The runtime defines
// PARAMETERS, WIDE_INDICES, USES_MATRICES and, if the kernel fixes them, GROUP_SIZE_X, _Y and _Z.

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
