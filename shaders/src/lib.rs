//! The text of framestride's kernels, and the preludes that make it a program in each language.
//!
//! Each kernel is written once, in a common subset of GLSL and C. The operation crates specialise
//! it, and the device crates put their language's prelude before it. It is for those crates alone,
//! and may change in any release.
//!
//! The conformance cases test these kernels by running them, and `cargo xtask build-shaders`
//! compiles them with each vendor's compiler.

/// Defines the dialect in GLSL.
pub const GLSL_PRELUDE: &str =
    concat!(include_str!("../preludes/vulkan.glsl"), include_str!("../preludes/common.h"));

/// Defines the dialect in CUDA C and in HIP C.
pub const CUDA_HIP_PRELUDE: &str = concat!(
    include_str!("../preludes/cuda_hip.h"),
    include_str!("../preludes/cuda_matrices.h"),
    include_str!("../preludes/common.h")
);

/// The name that [`CUDA_HIP_PRELUDE`] gives to a kernel's entry point.
pub const CUDA_HIP_ENTRY: &str = "framestride_kernel";

/// Joins files of `kernels`, after those that every tensor kernel builds on.
macro_rules! tensor_kernel {
    ($($file:literal),*) => {
        concat!(
            include_str!("../kernels/small_floats.h"),
            include_str!("../kernels/dtypes.h"),
            include_str!("../kernels/walk.h"),
            $(include_str!(concat!("../kernels/", $file))),*
        )
    };
}

/// An element-wise expression or a copy, between any layouts.
pub const MAP: &str = tensor_kernel!("maths.h", "operations.h", "map.c");

/// A copy between layouts whose innermost axes differ.
pub const TRANSPOSE: &str = tensor_kernel!("transpose.c");

/// One pass of a sum, a minimum or a maximum.
pub const REDUCE: &str = tensor_kernel!("maths.h", "threads.h", "reduce.c");

/// Reads the elements that indices name.
pub const GATHER: &str = tensor_kernel!("indices.h", "gather.c");

/// Writes or adds elements at the places that indices name.
pub const SCATTER: &str = tensor_kernel!("indices.h", "lines.h", "scatter.c");

/// One pass of a merge sort.
pub const SORT: &str = tensor_kernel!("sort.c");

/// One pass of a cumulative sum.
pub const SCAN: &str = tensor_kernel!("lines.h", "scan.c");

/// Softmax or a norm, of rows that fit in a work group's registers.
pub const ROWS: &str = tensor_kernel!("maths.h", "threads.h", "rows.h", "rows.c");

/// As [`ROWS`], for longer rows, which a work group reads several times.
pub const STREAMED_ROWS: &str = tensor_kernel!("maths.h", "threads.h", "rows.h", "streamed_rows.c");

/// Attention that never stores the scores.
pub const ATTENTION: &str = tensor_kernel!("maths.h", "attention.c");

/// A matrix multiplication, or a convolution as an implicit GEMM.
pub const MATMUL: &str = tensor_kernel!("matmul.h", "matmul.c");

/// As [`MATMUL`], on a GPU's matrix units.
pub const MATMUL_FRAGMENTS: &str = tensor_kernel!("matmul.h", "matmul_fragments.c");

/// Pooling, or a convolution with few outputs in each group.
pub const WINDOW: &str = tensor_kernel!("window.c");

/// As [`WINDOW`], for small square windows, with several outputs for each thread.
pub const WINDOW_STRIP: &str = tensor_kernel!("window_strip.c");

/// One axis of an interpolation or of separable pooling.
pub const RESAMPLE: &str = tensor_kernel!("resample.c");

/// Sampling of images or volumes at the points of a grid.
pub const GRID_SAMPLE: &str = tensor_kernel!("grid_sample.c");

/// An element-wise operation on textures.
pub const TEXTURE_MAP: &str =
    tensor_kernel!("maths.h", "operations.h", "textures.glsl", "texture_map.glsl");

/// A copy to or from a texture.
pub const TEXTURE_COPY: &str = tensor_kernel!("textures.glsl", "texture_copy.glsl");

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

/// Turns a frame of RGB into an encoder's planes.
pub const SEPARATE_PICTURE: &str = include_str!("../kernels/separate_picture.c");
