//! The text of framestride's kernels, and the preludes that make it a program in each language.
//!
//! Each kernel is written once, in a common subset of GLSL and C. The operation crates specialise
//! it, and the device crates put their language's prelude before it.
//!
//! ```
//! assert!(framestride_shaders::STRIDED_COPY.contains("KERNEL"));
//! ```

/// Defines the dialect in GLSL.
pub const GLSL_PRELUDE: &str =
    concat!(include_str!("../preludes/vulkan.glsl"), include_str!("../preludes/common.h"));

/// Defines the dialect in CUDA C and in HIP C.
pub const CUDA_HIP_PRELUDE: &str =
    concat!(include_str!("../preludes/cuda_hip.h"), include_str!("../preludes/common.h"));

/// The name that [`CUDA_HIP_PRELUDE`] gives to a kernel's entry point.
pub const CUDA_HIP_ENTRY: &str = "framestride_kernel";

/// Copies between any two layouts, converting the dtype.
pub const STRIDED_COPY: &str =
    concat!(include_str!("../kernels/small_floats.h"), include_str!("../kernels/strided_copy.c"));

/// The helpers of the generated FFT kernels.
pub const FFT: &str =
    concat!(include_str!("../kernels/small_floats.h"), include_str!("../kernels/fft.h"));

/// Joins overlapping frames into a signal.
pub const OVERLAP_ADD: &str = include_str!("../kernels/overlap_add.c");

/// Turns a decoded picture into RGB at another size.
pub const CONVERT_PICTURE: &str = concat!(
    include_str!("../kernels/small_floats.h"),
    include_str!("../kernels/convert_picture.c")
);
