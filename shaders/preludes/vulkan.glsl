// The kernel dialect in GLSL. The backend defines PARAMETERS, ARGUMENTS_IN_MEMORY, WIDE_INDICES,
// USES_F64 and GROUP_SIZE_X, _Y and _Z.

#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

#define i32 int
#define u32 uint
#define i64 int64_t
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

layout(local_size_x = GROUP_SIZE_X, local_size_y = GROUP_SIZE_Y, local_size_z = GROUP_SIZE_Z) in;

#if ARGUMENTS_IN_MEMORY
layout(buffer_reference, std430, buffer_reference_align = 8) readonly buffer Arguments { PARAMETERS };
layout(push_constant) uniform Pushed { Arguments args; };
#else
layout(push_constant, std430) uniform Arguments { PARAMETERS } args;
#endif

#define LOCAL_X i32(gl_LocalInvocationID.x)
#define LOCAL_Y i32(gl_LocalInvocationID.y)
#define LOCAL_Z i32(gl_LocalInvocationID.z)
#define GROUP_X (idx(gl_WorkGroupID.x) + args.first_group[0])
#define GROUP_Y (idx(gl_WorkGroupID.y) + args.first_group[1])
#define GROUP_Z (idx(gl_WorkGroupID.z) + args.first_group[2])
#define GLOBAL_X (GROUP_X * GROUP_SIZE_X + LOCAL_X)
#define GLOBAL_Y (GROUP_Y * GROUP_SIZE_Y + LOCAL_Y)
#define GLOBAL_Z (GROUP_Z * GROUP_SIZE_Z + LOCAL_Z)

#define float_bits(x) floatBitsToUint(x)
#define float_from_bits(x) uintBitsToFloat(x)
#define round_even(x) roundEven(x)

// Defines load_NAME and store_NAME, which count in elements. The address is formed in 64 bits,
// because drivers scale an array's index in 32.
#define ACCESSORS(name, Pointer, stored, size, held) \
    layout(buffer_reference, std430, buffer_reference_align = size) buffer Pointer { stored value; }; \
    held load_##name(address base, idx at) { \
        return held(Pointer(base + address(i64(at) * size)).value); \
    } \
    void store_##name(address base, idx at, held value) { \
        Pointer(base + address(i64(at) * size)).value = stored(value); \
    }

ACCESSORS(bits8, Bits8Pointer, uint8_t, 1, u32)
ACCESSORS(bits16, Bits16Pointer, uint16_t, 2, u32)
ACCESSORS(i32, I32Pointer, i32, 4, i32)
ACCESSORS(i64, I64Pointer, i64, 8, i64)
ACCESSORS(f32, F32Pointer, f32, 4, f32)
#if USES_F64
ACCESSORS(f64, F64Pointer, f64, 8, f64)
#endif

// Narrow integers are held as i32, and a store keeps their low bits.
i32 load_u8(address base, idx at) { return i32(load_bits8(base, at)); }
i32 load_u16(address base, idx at) { return i32(load_bits16(base, at)); }
i32 load_i8(address base, idx at) { return bitfieldExtract(load_u8(base, at), 0, 8); }
i32 load_i16(address base, idx at) { return bitfieldExtract(load_u16(base, at), 0, 16); }
void store_u8(address base, idx at, i32 value) { store_bits8(base, at, u32(value)); }
void store_u16(address base, idx at, i32 value) { store_bits16(base, at, u32(value)); }
#define store_i8 store_u8
#define store_i16 store_u16
