//! The transforms that are compiled ahead of time, and checked for spills.

use core_tensor::{DType, Queue, Tensor};
use core_types::internal::KernelSpec;
use core_types::{DeviceLimits, KernelSource};

use super::capacity;
use super::kernel::{self, Generated};
use crate::problem::Problem;
use crate::signal::overlap_add::OverlapAddKernel;
use crate::{Callback, Transform, planner};

/// The kernels of common transforms, and of those that need the most registers. Each comes with
/// the bytes of dynamic shared memory that it is launched with.
pub fn standard_kernels() -> Vec<(KernelSource, usize)> {
    let (complex, real) = (Transform::fft(&[-1]), Transform::rfft(&[-1]));
    let lengths = [16, 256, 1000, 1009, 1024, 2197, 3146, 3375, 4096, 6561, 8192, 65_536];
    // These take Bluestein's method, the widest butterflies, and Rader's method with those.
    let awkward = [1019, 7429, 8091, 7937];
    let spectrogram = real.clone().load(Callback::window(-1)).store(Callback::log_power(1e-10));
    let cases = (lengths
        .iter()
        .chain(&awkward)
        .map(|&length| (complex.clone(), [512, length], DType::ComplexF32)))
    .chain(
        [2197, 2039, 3375, 3553, 3877, 4096]
            .map(|length| (complex.clone(), [512, length], DType::ComplexF64)),
    )
    .chain([
        (Transform::fft(&[0]), [1024, 1024], DType::ComplexF32),
        (Transform::rfft(&[0, 1]), [1080, 1920], DType::F32),
        (Transform::irfft(&[-1]), [512, 961], DType::ComplexF32),
        (Transform::ifft(&[-1]), [2, 10_007], DType::ComplexF16),
        (real, [2, 1 << 16], DType::F64),
        (spectrogram, [512, 400], DType::F32),
    ]);
    let mut limits = DeviceLimits::HOST;
    limits.shared_memory_bytes = 64 << 10;
    let kernels = cases.enumerate().map(|(case, (transform, shape, dtype))| {
        let input = Tensor::empty(&shape, dtype, &Queue::cpu())?;
        let (shape, dtype) = transform.result((&input).into())?;
        let output = Tensor::empty(&shape, dtype, input.queue())?;
        let problem = Problem::new(&transform, (&input).into(), (&output).into())?;
        let passes = planner::schedule(&problem, &capacity(&limits, problem.precision()))?.passes;
        let sources = passes.iter().enumerate().map(|(number, pass)| {
            let Generated { mut source, shape, .. } = kernel::generate(&problem, pass, &limits);
            source.name += &format!("_case{case}_pass{number}");
            (source, shape.shared_bytes)
        });
        Ok::<_, core_tensor::Error>(sources.collect::<Vec<_>>())
    });
    let overlap_add = [DType::F32, DType::F64]
        .map(|precision| (OverlapAddKernel { precision, is_wide: false }.source(), 0));
    kernels
        .flat_map(|sources| sources.expect("these transforms are valid"))
        .chain(overlap_add)
        .collect()
}
