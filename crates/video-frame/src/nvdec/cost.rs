//! Deciding whether NVDEC or the CPU would finish a run sooner. All times are in seconds.
//!
//! An engine's rates follow NVIDIA's figures for 1080p on Turing, whose engines the A100 and the
//! H100 share: 771 pictures a second for H.264, and 1316 for HEVC. A core's rates are FFmpeg's on a
//! server. They need only be roughly right, because where NVDEC and the CPU are close, a wrong
//! choice costs little.

use crate::ffmpeg::CodecId;

/// The time to create a hardware decoder, as TorchCodec's authors report it for an H100. Decoders
/// that are created at the same time are assumed to wait for each other.
pub(super) const CREATION_SECONDS: f64 = 60e-3;
/// The fixed cost of a run: reading its headers, creating its parser, and waiting for its last
/// picture.
const ENGINE_PER_RUN: f64 = 2e-3;
const ENGINE_PER_PICTURE: f64 = 0.2e-3;
/// The cost of mapping a surface and copying it.
const ENGINE_PER_KEPT_PICTURE: f64 = 0.05e-3;
/// A factor on an engine's time, so that a near tie goes to the CPU. The published rates are an
/// engine's best case, and many cores are faster than the rates here.
const ENGINE_HANDICAP: f64 = 1.5;
/// The cost of packing a picture's planes and starting their upload.
const UPLOAD_PER_PIXEL: f64 = 0.2e-9;
/// A codec's threads wait for each other's pictures, so each extra thread adds only this fraction
/// of a core.
const GAIN_OF_A_THREAD: f64 = 0.5;
const MAX_USEFUL_THREADS: usize = 16;

/// The decoding time per pixel and per compressed byte.
#[derive(Clone, Copy)]
struct Rate {
    per_pixel: f64,
    per_compressed_byte: f64,
}

impl Rate {
    const fn in_nanoseconds(per_pixel: f64, per_compressed_byte: f64) -> Self {
        Self { per_pixel: per_pixel * 1e-9, per_compressed_byte: per_compressed_byte * 1e-9 }
    }

    /// The rates of one CPU core and of one NVDEC engine.
    fn of(codec: CodecId) -> [Self; 2] {
        match codec {
            CodecId::HEVC => [Self::in_nanoseconds(2.0, 150.0), Self::in_nanoseconds(0.25, 5.0)],
            _ => [Self::in_nanoseconds(1.2, 110.0), Self::in_nanoseconds(0.5, 5.0)],
        }
    }

    fn time(self, work: &Work) -> f64 {
        work.pictures as f64 * work.pixels as f64 * self.per_pixel
            + work.compressed_bytes as f64 * self.per_compressed_byte
    }
}

/// What there is to decode in one run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Work {
    pub(crate) codec: CodecId,
    /// The number of pixels in one picture.
    pub(crate) pixels: usize,
    pub(crate) pictures: usize,
    pub(crate) compressed_bytes: u64,
    /// How many of the pictures become frames.
    pub(crate) kept_pictures: usize,
    /// How many cores it would have on the CPU.
    pub(crate) cores: usize,
}

/// How long a run takes on the CPU and on NVDEC, assuming no waiting and an existing hardware
/// decoder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Estimate {
    pub(crate) on_cpu: f64,
    pub(crate) on_engine: f64,
}

impl Work {
    pub(crate) fn estimate(&self) -> Estimate {
        let ([core, engine], kept) = (Rate::of(self.codec), self.kept_pictures as f64);
        let further_threads = self.cores.clamp(1, MAX_USEFUL_THREADS) - 1;
        let decoding = core.time(self) / (1.0 + further_threads as f64 * GAIN_OF_A_THREAD);
        let uploading = kept * self.pixels as f64 * UPLOAD_PER_PIXEL;
        let on_engine = ENGINE_PER_RUN
            + engine.time(self)
            + self.pictures as f64 * ENGINE_PER_PICTURE
            + kept * ENGINE_PER_KEPT_PICTURE;
        Estimate { on_cpu: decoding + uploading, on_engine: on_engine * ENGINE_HANDICAP }
    }
}

impl Estimate {
    /// Whether NVDEC is faster in its best case.
    pub(crate) fn favours_nvdec(self) -> bool {
        self.on_engine < self.on_cpu
    }
}

/// The load on a GPU's decoders when a run asks for one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Load {
    pub(super) engines: usize,
    /// How many runs have a decoder.
    pub(super) running: usize,
    /// Whether the GPU's limits allow one more decoder in use.
    pub(super) has_room: bool,
    /// Whether an idle decoder fits the run.
    pub(super) is_warm: bool,
    /// How many decoders are being created.
    pub(super) creating: usize,
    /// The engine time of the runs that have a decoder or wait for one.
    pub(super) backlog: f64,
    /// The time that runs have lost for lack of a decoder, since the last one was created.
    pub(super) forgone: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Choice {
    /// Decode on the CPU. `forgone` is the time that an idle hardware decoder would have saved.
    Cpu {
        forgone: f64,
    },
    Nvdec,
    /// Wait for a decoder, because NVDEC is faster even after the runs that are ahead of this one.
    Wait,
}

/// Chooses where to decode a run. `later` is the engine time of the caller's runs that have not
/// started.
pub(super) fn choose(run: Estimate, later: f64, load: Load) -> Choice {
    // When the engines are busy, decoding this run on the CPU also shortens the wait of later runs.
    // So the CPU is better unless the engines would finish all the work before the CPU finished
    // this run.
    let is_engine_free = load.has_room && load.running < load.engines;
    let delay = if is_engine_free { 0.0 } else { (load.backlog + later) / load.engines as f64 };
    let saving = run.on_cpu - (delay + run.on_engine);
    if saving <= 0.0 {
        return Choice::Cpu { forgone: 0.0 };
    }
    if !load.has_room {
        return Choice::Wait;
    }
    // A new decoder may repay its cost within this run. Otherwise it is created once the lack of
    // one has cost as much as creating it (the ski rental rule). A steady workload then gets a
    // decoder, and a brief one never pays more than double.
    let repays_now = saving > CREATION_SECONDS * (1 + load.creating) as f64;
    let is_overdue = load.creating == 0 && load.forgone >= CREATION_SECONDS;
    if load.is_warm || repays_now || is_overdue {
        Choice::Nvdec
    } else {
        Choice::Cpu { forgone: saving }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDLE: Load = Load {
        engines: 7,
        running: 0,
        has_room: true,
        is_warm: true,
        creating: 0,
        backlog: 0.0,
        forgone: 0.0,
    };
    const COLD: Load = Load { is_warm: false, ..IDLE };
    const CPU: Choice = Choice::Cpu { forgone: 0.0 };

    /// H.264 at a tenth of a bit for each pixel, of which the last picture is kept.
    fn work([width, height]: [usize; 2], pictures: usize) -> Work {
        let pixels = width * height;
        let compressed_bytes = (pixels * pictures / 80) as u64;
        Work {
            codec: CodecId::H264,
            pixels,
            pictures,
            compressed_bytes,
            kept_pictures: 1,
            cores: 1,
        }
    }

    #[test]
    fn small_pictures_and_many_cores_favour_the_cpu() {
        let large = work([1920, 1080], 60);
        assert_eq!(choose(large.estimate(), 0.0, IDLE), Choice::Nvdec);
        assert_eq!(choose(Work { cores: 16, ..large }.estimate(), 0.0, IDLE), CPU);
        assert_eq!(choose(work([160, 120], 250).estimate(), 0.0, IDLE), CPU);
        assert_eq!(choose(work([640, 360], 1).estimate(), 0.0, IDLE), CPU);
    }

    #[test]
    fn a_decoder_is_made_at_once_only_for_a_run_that_repays_it() {
        let run = Estimate { on_cpu: 2.0 * CREATION_SECONDS, on_engine: 0.5 * CREATION_SECONDS };
        assert_eq!(choose(run, 0.0, COLD), Choice::Nvdec);
        let behind_another = Load { running: 1, creating: 1, ..COLD };
        assert!(matches!(choose(run, 0.0, behind_another), Choice::Cpu { .. }));
    }

    #[test]
    fn a_steady_workload_of_short_runs_gets_a_decoder_once_it_has_lost_the_price_of_one() {
        let (run, mut load) =
            (Estimate { on_cpu: 0.4 * CREATION_SECONDS, on_engine: 0.1 * CREATION_SECONDS }, COLD);
        let mut runs_on_cpu = 0;
        while let Choice::Cpu { forgone } = choose(run, 0.0, load) {
            load.forgone += forgone;
            runs_on_cpu += 1;
            assert!(runs_on_cpu < 100);
        }
        assert_eq!(runs_on_cpu, 4);
    }

    #[test]
    fn busy_engines_are_waited_for_only_if_they_would_finish_first() {
        let run = Estimate { on_cpu: 4.0, on_engine: 1.0 };
        let busy = Load { running: 7, has_room: false, backlog: 7.0, ..IDLE };
        assert_eq!(choose(run, 7.0, busy), Choice::Wait);
        assert_eq!(choose(run, 70.0, busy), CPU);
        assert_eq!(choose(run, 0.0, Load { engines: 1, ..busy }), CPU);
    }

    /// The time at which `count` equal runs are done, if `threads` threads take them in turn and
    /// follow `choose`.
    fn finishing_time(run: Estimate, count: usize, threads: usize, engines: usize) -> f64 {
        let (mut thread_ends, mut engine_ends) = (vec![0.0; threads], vec![0.0; engines]);
        let earliest = |ends: &[f64]| (0..ends.len()).min_by(|&a, &b| ends[a].total_cmp(&ends[b]));
        for later in (0..count).rev() {
            let (thread, engine) =
                (earliest(&thread_ends).unwrap(), earliest(&engine_ends).unwrap());
            let now = thread_ends[thread];
            let running = engine_ends.iter().filter(|&&end| end > now).count();
            let backlog = engine_ends.iter().map(|end| f64::max(end - now, 0.0)).sum();
            let load = Load { engines, running, has_room: running < engines, backlog, ..IDLE };
            thread_ends[thread] = match choose(run, later as f64 * run.on_engine, load) {
                Choice::Cpu { .. } => now + run.on_cpu,
                Choice::Nvdec | Choice::Wait => {
                    engine_ends[engine] = now.max(engine_ends[engine]) + run.on_engine;
                    engine_ends[engine]
                }
            };
        }
        thread_ends.into_iter().fold(0.0, f64::max)
    }

    #[test]
    fn the_choices_never_lose_to_one_side_alone_and_use_both_for_a_large_job() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..300 {
            let run = Estimate { on_cpu: random.u32(1..12).into(), on_engine: 2.0 };
            let (count, threads) = (random.usize(1..100), random.usize(1..33));
            let engines = random.usize(1..8);
            let cpu_alone = count.div_ceil(threads) as f64 * run.on_cpu;
            let nvdec_alone = count.div_ceil(engines.min(threads)) as f64 * run.on_engine;
            let time = finishing_time(run, count, threads, engines);
            // The backlog is spread evenly over the engines, which can be wrong by one run.
            let bound = cpu_alone.min(nvdec_alone) + run.on_engine;
            assert!(time <= bound, "{count} of {run:?} on {threads} and {engines}: {time}");
        }
        // Seven engines and nine cores together do 9.25 such runs in a second.
        let time = finishing_time(Estimate { on_cpu: 4.0, on_engine: 1.0 }, 925, 16, 7);
        assert!((100.0..=102.0).contains(&time), "{time}");
    }
}
