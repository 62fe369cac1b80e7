//! The text of framestride's kernels, and the prelude that makes it a shader.
//!
//! Each kernel is written once, in a common subset of GLSL and C. The operation crates specialise
//! it, and the device crates put their language's prelude before it.
//!
//! ```
//! assert!(framestride_shaders::STRIDED_COPY.contains("KERNEL"));
//! ```

/// Defines the dialect in GLSL.
pub const GLSL_PRELUDE: &str = include_str!("../preludes/vulkan.glsl");

/// Copies between any two layouts, converting the dtype.
pub const STRIDED_COPY: &str =
    concat!(include_str!("../kernels/small_floats.h"), include_str!("../kernels/strided_copy.c"));

/// Turns a decoded picture into RGB at another size.
pub const CONVERT_PICTURE: &str = concat!(
    include_str!("../kernels/small_floats.h"),
    include_str!("../kernels/convert_picture.c")
);
