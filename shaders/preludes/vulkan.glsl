// The kernel dialect in GLSL. The runtime defines PARAMETERS, ARGUMENTS_IN_MEMORY, WIDE_INDICES,
// USES_F64, USES_F16, USES_SUBGROUPS, USES_MATRICES and, if the kernel fixes them, GROUP_SIZE_X, _Y
// and _Z.

#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_samplerless_texture_functions : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

#if USES_F16 || USES_MATRICES
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#if USES_SUBGROUPS || USES_MATRICES
#extension GL_KHR_shader_subgroup_basic : require
#define SUBGROUP i32(gl_SubgroupID)
#endif

#if USES_SUBGROUPS
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#define SUBGROUP_LANE i32(gl_SubgroupInvocationID)
#define SUBGROUP_SIZE i32(gl_SubgroupSize)
#define subgroup_shuffle(value, lane) subgroupShuffle(value, u32(lane))
#define subgroup_shuffle_xor(value, mask) subgroupShuffleXor(value, u32(mask))
#define subgroup_sum subgroupAdd
#define subgroup_min subgroupMin
#define subgroup_max subgroupMax
#endif

#if USES_MATRICES
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#define LeftFragment coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_ROWS, FRAGMENT_DEPTH, gl_MatrixUseA>
#define RightFragment coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_DEPTH, FRAGMENT_COLUMNS, gl_MatrixUseB>
#define SumFragment coopmat<float, gl_ScopeSubgroup, FRAGMENT_ROWS, FRAGMENT_COLUMNS, gl_MatrixUseAccumulator>
#define MATRIX_LAYOUT(is_column_major) \
    (is_column_major ? gl_CooperativeMatrixLayoutColumnMajor : gl_CooperativeMatrixLayoutRowMajor)
#define CLEAR_SUMS(fragment) fragment = SumFragment(0.0f)
#define LOAD_LEFT(fragment, array, at, pitch, is_by_depth) coopMatLoad(fragment, array, at, pitch, MATRIX_LAYOUT(!is_by_depth))
#define LOAD_RIGHT(fragment, array, at, pitch, is_by_depth) coopMatLoad(fragment, array, at, pitch, MATRIX_LAYOUT(is_by_depth))
#define STORE_SUMS(fragment, array, at, pitch, is_column_major) coopMatStore(fragment, array, at, pitch, MATRIX_LAYOUT(is_column_major))
#define MULTIPLY_ADD(fragment, left, right) fragment = coopMatMulAdd(left, right, fragment)
#endif

#define i32 int
#define u32 uint
#define i64 int64_t
#define u64 uint64_t
#define f32 float
#define f64 double
#define address uint64_t
#if WIDE_INDICES
#define idx int64_t
#else
#define idx int
#endif

#define KERNEL void main()
#define FUNCTION
#define SHARED shared
#define BARRIER() barrier()
#define UNROLL [[unroll]]

#ifdef GROUP_SIZE_X
layout(local_size_x = GROUP_SIZE_X, local_size_y = GROUP_SIZE_Y, local_size_z = GROUP_SIZE_Z) in;
#else
layout(local_size_x_id = 0, local_size_y_id = 1, local_size_z_id = 2) in;
#define GROUP_SIZE_X i32(gl_WorkGroupSize.x)
#define GROUP_SIZE_Y i32(gl_WorkGroupSize.y)
#define GROUP_SIZE_Z i32(gl_WorkGroupSize.z)
#endif

// GLSL has no sizeof, and no empty array.
layout(constant_id = 3) const int dynamic_shared_bytes = 0;
const int bytes_of_int = 4, bytes_of_uint = 4, bytes_of_float = 4;
const int bytes_of_int64_t = 8, bytes_of_double = 8;
#define ELEMENTS_OF(type) (dynamic_shared_bytes / bytes_of_##type)
#define DYNAMIC_SHARED(type, name) shared type name[ELEMENTS_OF(type) > 0 ? ELEMENTS_OF(type) : 1]

#if ARGUMENTS_IN_MEMORY
layout(buffer_reference, std430, buffer_reference_align = 8) readonly buffer Arguments { PARAMETERS };
layout(push_constant) uniform Pushed { Arguments args; };
#else
layout(push_constant, std430) uniform Arguments { PARAMETERS } args;
#endif

#define LOCAL_X i32(gl_LocalInvocationID.x)
#define LOCAL_Y i32(gl_LocalInvocationID.y)
#define LOCAL_Z i32(gl_LocalInvocationID.z)
#define DISPATCHED_GROUP(axis) gl_WorkGroupID.axis

#define float_bits(x) floatBitsToUint(x)
#define float_from_bits(x) uintBitsToFloat(x)
#define double_from_halves(low, high) packDouble2x32(uvec2(low, high))

// Rounds to the nearest integer, and ties to even. GLSL's `roundEven` is not used, because drivers
// get it wrong: without AVX-512, lavapipe rounds the f64 1.5 to 1. Every step here is exact.
#define ROUND_EVEN(Float, to_bits, from_bits) \
    Float round_even(Float x) { \
        Float size = abs(x), below = floor(size), fraction = size - below; \
        bool is_odd = floor(below * 0.5) * 2.0 != below; \
        Float rounded = fraction > 0.5 || fraction == 0.5 && is_odd ? below + 1.0 : below; \
        return from_bits(to_bits(rounded) | (to_bits(x) ^ to_bits(size))); \
    }
ROUND_EVEN(f32, floatBitsToUint, uintBitsToFloat)
#if USES_F64
ROUND_EVEN(f64, doubleBitsToUint64, uint64BitsToDouble)
#endif

// Defines load_NAME and store_NAME, whose index counts elements, not bytes. The address is computed
// in 64 bits, because drivers multiply an array's index by the element size in only 32.
#define ACCESSORS(name, Pointer, stored, size, computed) \
    layout(buffer_reference, std430, buffer_reference_align = size) buffer Pointer { stored value; }; \
    computed load_##name(address base, idx at) { \
        return computed(Pointer(base + address(i64(at) * size)).value); \
    } \
    void store_##name(address base, idx at, computed value) { \
        Pointer(base + address(i64(at) * size)).value = stored(value); \
    }

ACCESSORS(bits8, Bits8Pointer, uint8_t, 1, u32)
ACCESSORS(bits16, Bits16Pointer, uint16_t, 2, u32)
ACCESSORS(i32, I32Pointer, i32, 4, i32)
ACCESSORS(i64, I64Pointer, i64, 8, i64)
ACCESSORS(f32, F32Pointer, f32, 4, f32)
#define TwoWords uvec2
#define FourWords uvec4
ACCESSORS(two_words, TwoWordsPointer, uvec2, 8, uvec2)
ACCESSORS(four_words, FourWordsPointer, uvec4, 16, uvec4)

// The same for a complex number, whose two parts are loaded or stored in one access.
#define COMPLEX_ACCESSORS(name, Complex, Pointer, part, pair, size) \
    struct Complex { part re; part im; }; \
    layout(buffer_reference, std430, buffer_reference_align = size) buffer Pointer { pair value; }; \
    Complex load_##name(address base, idx at) { \
        pair value = Pointer(base + address(i64(at) * size)).value; \
        return Complex(value.x, value.y); \
    } \
    void store_##name(address base, idx at, Complex value) { \
        Pointer(base + address(i64(at) * size)).value = pair(value.re, value.im); \
    }

COMPLEX_ACCESSORS(cf32, ComplexF32, ComplexF32Pointer, f32, vec2, 8)
#if USES_F64
ACCESSORS(f64, F64Pointer, f64, 8, f64)
COMPLEX_ACCESSORS(cf64, ComplexF64, ComplexF64Pointer, f64, dvec2, 16)
#endif

#define ATOMIC_TARGET(base, at) I32Pointer(base + address(i64(at) * 4)).value
#define ATOMIC(name, builtin) \
    i32 atomic_##name##_i32(address base, idx at, i32 operand) { return builtin(ATOMIC_TARGET(base, at), operand); }
ATOMIC(add, atomicAdd)
ATOMIC(min, atomicMin)
ATOMIC(max, atomicMax)
ATOMIC(exchange, atomicExchange)
i32 atomic_compare_exchange_i32(address base, idx at, i32 expected, i32 operand) {
    return atomicCompSwap(ATOMIC_TARGET(base, at), expected, operand);
}

// Vulkan's own atomic addition of floats is an extension, so this retries until no other thread has
// changed the element meanwhile. It compares bits, because a NaN would never equal itself.
f32 atomic_add_f32(address base, idx at, f32 operand) {
    i32 found = atomic_add_i32(base, at, 0), expected;
    do {
        expected = found;
        found = atomic_compare_exchange_i32(base, at, expected, floatBitsToInt(intBitsToFloat(expected) + operand));
    } while (found != expected);
    return intBitsToFloat(found);
}

#if USES_F16
#define F16Pair f16vec2
F16Pair f16_pair(f32 low, f32 high) { return f16vec2(low, high); }
F16Pair f16_pair_from_bits(u32 bits) { return unpackFloat2x16(bits); }
u32 f16_pair_bits(F16Pair pair) { return packFloat2x16(pair); }
f32 f16_low(F16Pair pair) { return f32(pair.x); }
f32 f16_high(F16Pair pair) { return f32(pair.y); }
F16Pair f16_add(F16Pair a, F16Pair b) { return a + b; }
F16Pair f16_multiply(F16Pair a, F16Pair b) { return a * b; }
F16Pair f16_multiply_add(F16Pair a, F16Pair b, F16Pair c) { return fma(a, b, c); }
#endif
