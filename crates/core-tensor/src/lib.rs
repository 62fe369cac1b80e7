//! Tensors on any framestride device.
//!
//! A [`Tensor`] is a buffer, a dtype and a layout. Views copy nothing, operations run on the
//! device that holds their operands, and data changes device only through [`Tensor::to`] and
//! [`Tensor::transfer_into`]. The features `ndarray`, `image` and `safetensors` add conversions to
//! and from those crates' types and files. `docs/tensors.md` is the guide.
//!
//! ```
//! use core_tensor::{DType, Queue, Tensor};
//!
//! let image = Tensor::from_slice(&[1_u8, 2, 3, 4, 5, 6], &[2, 3], &Queue::cpu())?;
//! let turned = image.permute(&[1, 0])?.flip(-1)?.cast(DType::F32)?;
//! assert_eq!(turned.shape(), [3, 2]);
//! assert_eq!(turned.to_vec::<f32>()?, [4.0, 1.0, 5.0, 2.0, 6.0, 3.0]);
//! # Ok::<(), core_tensor::Error>(())
//! ```

mod checks;
mod complex;
mod cpu;
mod destination;
mod gpu;
mod graph;
mod host;
#[cfg(feature = "image")]
mod image;
#[cfg(feature = "ndarray")]
mod ndarray;
mod npy;
mod number;
mod ops;
mod promotion;
#[cfg(feature = "safetensors")]
mod safetensors;
mod tensor;
mod texture;
mod transfer;
mod views;
mod walk;

pub use core_types::{
    Buffer, Complex, DType, Device, DimOrder, Element, Error, Layout, Limit, Queue, Result, Scalar,
    bf16, f16, num_threads, set_num_threads,
};
pub use graph::Graph;
pub use host::Elements;
#[cfg(feature = "ndarray")]
pub use ndarray::{ArrayGuard, ArrayGuardMut};
pub use number::Number;
pub use ops::attention::Attention;
pub use ops::conv::{Conv2d, Convolution};
pub use ops::grid_sample::GridSampling;
pub use ops::interpolate::Interpolation;
pub use ops::map::operand::Operand;
pub use ops::pad::Padding;
pub use ops::pool::{Pool2d, Pooling};
pub use ops::reduce::Axes;
pub use ops::sort::Order;
#[cfg(feature = "safetensors")]
pub use safetensors::{load_safetensors, load_safetensors_entries, save_safetensors};
pub use tensor::Tensor;
pub use texture::{Packing, Texture};

/// What framestride's own crates build on. It is not part of the public interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::checks::{check_destination, origin, overlap, spanned};
    pub use crate::cpu::convert::converter;
    pub use crate::cpu::streaming::{CACHE_LINE, fence, prefetch};
    pub use crate::gpu::variants::{Forced, Variant, failed_variants, with_variant};
    pub use crate::graph::compile::{Compiled, Optimised};
    pub use crate::graph::constants::ConstantCache;
    pub use crate::graph::requirements::{has_requirements, require};
    pub use crate::graph::timing::Timing;
    pub use crate::npy::{load_npy_as_floats, npy_header};
    pub use crate::ops::indices::resolve_indices;
    pub use crate::ops::map::apply_elementwise;
    pub use crate::ops::standard_kernels;
    pub use crate::ops::window::axis::channels_last;
    pub use crate::promotion::{Kind, Plan, in_dtype, promote, result_type};
    #[cfg(feature = "safetensors")]
    pub use crate::safetensors::safetensors_header;
}
