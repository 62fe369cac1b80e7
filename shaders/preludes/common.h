// The part of the dialect that is the same in every language. It follows the language's prelude.

#define GROUP_X (idx(DISPATCHED_GROUP(x)) + args.grid[0])
#define GROUP_Y (idx(DISPATCHED_GROUP(y)) + args.grid[1])
#define GROUP_Z (idx(DISPATCHED_GROUP(z)) + args.grid[2])
#define GLOBAL_X (args.grid[3] + GROUP_X * GROUP_SIZE_X + LOCAL_X)
#define GLOBAL_Y (args.grid[4] + GROUP_Y * GROUP_SIZE_Y + LOCAL_Y)
#define GLOBAL_Z (args.grid[5] + GROUP_Z * GROUP_SIZE_Z + LOCAL_Z)
#define IN_RANGE (GLOBAL_X < args.grid[6] && GLOBAL_Y < args.grid[7] && GLOBAL_Z < args.grid[8])

// Integers of 8 and 16 bits are computed as i32, and a store keeps their low bits.
FUNCTION i32 load_u8(address base, idx at) { return i32(load_bits8(base, at)); }
FUNCTION i32 load_u16(address base, idx at) { return i32(load_bits16(base, at)); }
FUNCTION i32 load_i8(address base, idx at) { return (load_u8(base, at) ^ 0x80) - 0x80; }
FUNCTION i32 load_i16(address base, idx at) { return (load_u16(base, at) ^ 0x8000) - 0x8000; }
FUNCTION void store_u8(address base, idx at, i32 value) { store_bits8(base, at, u32(value)); }
FUNCTION void store_u16(address base, idx at, i32 value) { store_bits16(base, at, u32(value)); }
#define store_i8 store_u8
#define store_i16 store_u16
