//! Joining overlapping frames into a signal: each sample is their mean, weighted by the window.

use std::ops::Range;

use core_types::internal::{
    Input, KernelParameter, KernelSpec, Output, for_each, needs_wide_indices, without_capture,
};
use core_types::{KernelSource, Launch, kernel_arguments};

use crate::arithmetic::Real;
use crate::{DType, Error, Queue, Result, Tensor};

/// As in `torch.istft`.
const MIN_WEIGHT: f64 = 1e-11;
const TASK_SAMPLES: usize = 1 << 14;

#[derive(Clone, Copy)]
pub(super) struct OverlapAdd {
    pub(super) length: usize,
    pub(super) hop: usize,
    pub(super) frames: usize,
    /// The samples at the start that are left out.
    pub(super) skipped: usize,
    pub(super) samples: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct OverlapAddKernel {
    pub(crate) precision: DType,
    pub(crate) is_wide: bool,
}

kernel_arguments! {
    struct Arguments<'a>() {
        framed: Input<'a>,
        window: Input<'a>,
        signal: Output<'a>,
        frame_length: usize,
        hop: usize,
        frames: usize,
        skipped: usize,
        samples: usize,
    }
}

impl KernelSpec for OverlapAddKernel {
    fn source(&self) -> KernelSource {
        let source = KernelSource::dialect(
            format!("overlap_add_{}", self.precision),
            framestride_shaders::OVERLAP_ADD,
        )
        .wide_indices(self.is_wide)
        .uses_f64(self.precision == DType::F64)
        .define("real", self.precision)
        .define("LOAD", format_args!("load_{}", self.precision))
        .define("STORE", format_args!("store_{}", self.precision));
        Arguments::declare(source, "", ())
    }
}

impl OverlapAdd {
    /// The frames that contain a sample.
    fn holding(&self, sample: usize) -> Range<usize> {
        (sample + 1).saturating_sub(self.length).div_ceil(self.hop)
            ..self.frames.min(sample / self.hop + 1)
    }

    /// Checks that the overlapping windows give every sample some weight. The weights are periodic
    /// in the hop away from the ends, so only the samples near the two ends are checked.
    pub(super) fn check_weights(&self, window: &Tensor) -> Result<()> {
        let window =
            without_capture(|| window.to(&Queue::cpu())?.cast(DType::F64)?.to_vec::<f64>())?;
        let end = (self.hop * (self.frames - 1) + self.length).min(self.skipped + self.samples);
        let reach = 2 * self.length + 1;
        let mut ends = (self.skipped..end.min(self.skipped + reach))
            .chain(self.skipped.max(end.saturating_sub(reach))..end);
        let weight = |sample| {
            self.holding(sample).map(|frame| window[sample - frame * self.hop].powi(2)).sum::<f64>()
        };
        ends.find(|&sample| weight(sample) < MIN_WEIGHT).map_or(Ok(()), |sample| {
            let (sample, hop) = (sample - self.skipped, self.hop);
            Err(Error::invalid(
                "istft",
                format!("with a hop of {hop} the window gives sample {sample} no weight"),
            ))
        })
    }

    /// The tensors are contiguous and trimmed, and of one precision.
    pub(super) fn run(&self, framed: &Tensor, window: &Tensor, signal: &Tensor) -> Result<()> {
        let (device, precision, count) =
            (signal.device(), signal.dtype(), signal.layout().element_count());
        if count == 0 {
            return Ok(());
        }
        if device.is_cpu() {
            let (sum, inputs) = (*self, [framed.buffer(), window.buffer()]);
            let routine = move |inputs: [&[u8]; 2], signal: &mut [u8]| match precision {
                DType::F64 => sum.on_host::<f64>(inputs, signal),
                _ => sum.on_host::<f32>(inputs, signal),
            };
            return signal
                .queue()
                .run_on_slices("istft", inputs, signal.buffer(), routine)
                .map(drop);
        }
        let overlaps = self.length.div_ceil(self.hop).min(self.frames);
        if device.limits().loop_iterations.is_some_and(|most| overlaps >= most as usize) {
            return Err(Error::unsupported(
                "istft",
                device,
                format!("{overlaps} frames over one sample"),
            ));
        }
        let hop = if self.frames > 1 { self.hop } else { self.length };
        let is_wide =
            needs_wide_indices(framed.layout().element_count().max(count) + self.length + hop);
        let arguments = Arguments {
            framed: Input(framed.buffer()),
            window: Input(window.buffer()),
            signal: Output(signal.buffer()),
            frame_length: self.length,
            hop,
            frames: self.frames,
            skipped: self.skipped,
            samples: self.samples,
        };
        let kernel = device.kernel(&OverlapAddKernel { precision, is_wide })?;
        let threads = [count];
        let launch = Launch::new(&threads).work_per_thread(overlaps.saturating_mul(16));
        // SAFETY: each thread stores one sample, and reads only the frames that hold it.
        unsafe { signal.queue().launch(&kernel, &launch, &arguments.list()) }.map(drop)
    }

    fn on_host<T: Real>(&self, inputs: [&[u8]; 2], signal: &mut [u8]) {
        let [framed, window] = inputs.map(bytemuck::cast_slice::<u8, T>);
        for_each(
            bytemuck::cast_slice_mut::<u8, T>(signal).chunks_mut(TASK_SAMPLES).enumerate(),
            |(task, samples)| {
                for (at, to) in (task * TASK_SAMPLES..).zip(samples) {
                    let (row, sample) = (at / self.samples, at % self.samples + self.skipped);
                    let (sum, weight) = self.holding(sample).fold(
                        (T::default(), T::default()),
                        |(sum, weight), frame| {
                            let within = sample - frame * self.hop;
                            let (value, by) = (
                                framed[(row * self.frames + frame) * self.length + within],
                                window[within],
                            );
                            (sum + value * by, weight + by * by)
                        },
                    );
                    *to = if weight == T::default() { weight } else { sum / weight };
                }
            },
        );
    }
}
