//! The transforms that are compiled ahead of time, and checked for spills.

use core_tensor::{DType, Queue, Tensor};
use core_types::internal::KernelSpec;
use core_types::{DeviceLimits, KernelSource};

use super::{capacity, kernel};
use crate::problem::Problem;
use crate::signal::overlap_add::OverlapAddKernel;
use crate::{Callback, Transform, planner};

/// The kernels of common transforms, and of those that need the most registers.
pub fn standard_kernels() -> Vec<KernelSource> {
    let (complex, real) = (Transform::fft(&[-1]), Transform::rfft(&[-1]));
    let lengths = [16, 256, 1000, 1009, 1024, 2197, 3146, 3375, 4096, 6561, 8192, 65_536];
    let spectrogram = real.clone().load(Callback::window(-1)).store(Callback::log_power(1e-10));
    let cases = (lengths.iter().map(|&length| (complex.clone(), [512, length], DType::ComplexF32)))
        .chain(
            [2197, 2039, 3375, 4096]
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
            let mut source = kernel::generate(&problem, pass, &limits).source;
            source.name += &format!("_case{case}_pass{number}");
            source
        });
        Ok::<_, core_tensor::Error>(sources.collect::<Vec<_>>())
    });
    let overlap_add = [DType::F32, DType::F64]
        .map(|precision| OverlapAddKernel { precision, is_wide: false }.source());
    kernels
        .flat_map(|sources| sources.expect("these transforms are valid"))
        .chain(overlap_add)
        .collect()
}
