//! Fourier transforms of any length, along any axes of a tensor, on any framestride device.
//!
//! The functions have NumPy's names, and keep their plans in a cache. A [`Transform`] adds the
//! options, and makes a [`Plan`] that can be kept. `docs/fft.md` is the guide.
//!
//! ```
//! use core_fft::{Complex, Queue, Tensor};
//!
//! let signal = Tensor::from_slice(&[1.0_f32, 2.0, 3.0, 4.0], &[4], &Queue::cpu())?;
//! let spectrum = core_fft::rfft(&signal, -1)?;
//! let expected = [(10.0, 0.0), (-2.0, 2.0), (-2.0, 0.0)].map(|(re, im)| Complex::new(re, im));
//! assert_eq!(spectrum.to_vec::<Complex<f32>>()?, expected);
//! assert_eq!(core_fft::irfft(&spectrum, 4, -1)?.to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
//! # Ok::<(), core_fft::Error>(())
//! ```

mod arithmetic;
mod butterflies;
mod cache;
mod callback;
mod cpu;
mod divided;
mod execution;
mod functions;
mod gpu;
mod operand;
mod plan;
mod planner;
mod problem;
mod signal;
mod transform;
mod twiddles;

pub use callback::{Callback, CallbackData};
pub use core_tensor::{
    Buffer, Complex, DType, Device, Element, Error, Layout, Limit, Queue, Result, Tensor, f16,
    num_threads, set_num_threads,
};
pub use core_types::Event;
pub use divided::{DividedOptions, DividedPlan, DividedTensor, Division};
pub use execution::Execution;
pub use functions::{
    fft, fft2, fftn, hfft, ifft, ifft2, ifftn, ihfft, irfft, irfft2, irfftn, rfft, rfft2, rfftn,
};
pub use operand::{Operand, real_rows};
pub use plan::Plan;
pub use planner::next_fast_len;
pub use signal::convolve::{ConvolutionMode, convolve, correlate};
pub use signal::frequencies::{fftfreq, fftshift, ifftshift, rfftfreq};
pub use signal::mel::{MelSpectrogram, whisper_features};
pub use signal::mel_filters::{MelFilters, MelScale};
pub use signal::stft::{Stft, hann_window};
pub use signal::trigonometric::{DctType, dct, dst, idct, idst};
pub use transform::{Norm, Transform};

/// What framestride's own crates build on. It is not part of the public interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::gpu::standard::standard_kernels;
}
