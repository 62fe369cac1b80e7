// The images of a kernel, whose texels hold the bits of four elements. FORMAT is the result's.

layout(binding = 0) uniform utexture3D first_image;
layout(binding = 1) uniform utexture3D second_image;
layout(binding = 2) uniform utexture3D third_image;
layout(binding = 3, FORMAT) uniform writeonly uimage3D result_image;

#define TEXEL ivec3(GLOBAL_X, GLOBAL_Y, GLOBAL_Z)
