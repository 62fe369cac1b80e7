//! Running passes on the host's processor.
//!
//! Butterflies work on tiles that have one line in each SIMD lane, so they need no shuffles. The
//! lines of a tile are those of the pass, or the columns and rows of a single line. Passes that suit
//! neither go to `rustfft`.

#![cfg_attr(
    not(any(target_arch = "x86_64", target_arch = "aarch64")),
    allow(dead_code, reason = "other processors have no tiles")
)]

mod access;
mod across_lines;
mod callbacks;
mod columns;
mod decimation;
mod dense_lines;
mod engines;
mod four_step;
mod line_core;
mod lines;
mod memory;
mod pairs;
mod pass_twiddles;
mod prefetch;
mod real_core;
mod real_rows;
mod rows;
mod stages;
mod strided_reals;
#[cfg(test)]
mod tests;
mod tile_core;
mod tile_io;
mod tiles;
mod vector;
mod within_line;

use std::ops::Range;
use std::sync::Arc;

use core_tensor::{DType, Error, Result};
use core_types::internal::{split_work, try_for_each};
use core_types::{Event, num_threads};

use self::access::Access;
use self::engines::{AnyEngine, Precision};
use self::prefetch::Prefetcher;
use crate::arithmetic::Real;
use crate::callback::Step;
use crate::execution::Bindings;
use crate::plan::Program;
use crate::planner::{Capacity, Pass, Schedule};
use crate::problem::Problem;

/// A tile of 4096 points takes 512 KiB with AVX-512. A longer contiguous line is a matrix of tiles.
/// Beyond this limit it is several passes, which threads can share.
pub(crate) const CAPACITY: Capacity = Capacity {
    contiguous: 1 << 16,
    strided: 4096,
    few_lines: 5,
    factor: 2048,
    largest_prime: stages::LARGEST_PRIME,
    takes_any_length: true,
};
/// The least work that is worth waking a thread for.
const TASK_POINTS: usize = 1 << 15;
/// A multiple of the number of lines in a tile, for every vector type.
const TASK_LINES: usize = 16;
/// Consecutive passes run on one slab (a slice along the outermost axis) while it is in the cache,
/// if it is no larger than this.
const SLAB_BYTES: usize = 1 << 20;
/// With a larger slab the cache has no room to prefetch the next slab, so only the next tile is
/// prefetched.
const PREFETCHED_SLAB_BYTES: usize = 256 << 10;

/// A value for the input and one for the output. The compiler often leaves `array::map` as a call,
/// which counts in a short transform.
#[inline(always)]
fn both<T>(of_side: impl Fn(usize) -> T) -> [T; 2] {
    [of_side(0), of_side(1)]
}

/// Computes one pass.
trait Engine<T>: Send + Sync {
    /// # Safety
    /// The sides are those of `pass`, and no other thread uses these lines of side 1.
    unsafe fn run(
        &self,
        pass: &Pass,
        sides: &[Access<'_, T>; 2],
        lines: Range<usize>,
        prefetcher: &mut Prefetcher,
    ) -> Result<()>;
    /// How many points the engine reports to the prefetcher while it processes this many lines.
    fn visits(&self, _lines: usize) -> usize {
        0
    }
    fn method(&self) -> String;
    fn table_bytes(&self) -> usize;
}

struct CpuProgram<T> {
    engines: Vec<AnyEngine<T>>,
    /// Each range of passes that runs together slab by slab, and its number of slabs.
    groups: Vec<(Range<usize>, usize)>,
}

pub(crate) fn prepare(problem: &Problem, schedule: &Schedule) -> Result<Box<dyn Program>> {
    if problem.callbacks.iter().flatten().any(|step| matches!(step, Step::Dialect { .. })) {
        return Err(Error::unsupported(
            problem.name,
            "cpu",
            "callbacks in the dialect; use a closure",
        ));
    }
    let groups = group(problem, &schedule.passes);
    Ok(match problem.precision() {
        DType::F64 => Box::new(CpuProgram { engines: engines::<f64>(problem, schedule)?, groups }),
        _ => Box::new(CpuProgram { engines: engines::<f32>(problem, schedule)?, groups }),
    })
}

fn engines<T: Precision>(problem: &Problem, schedule: &Schedule) -> Result<Vec<AnyEngine<T>>> {
    schedule.passes.iter().map(|pass| T::engine(problem, pass)).collect()
}

/// Groups consecutive passes whose outermost loop is over the same axis. Slabs along that axis are
/// independent, so each slab can go through the whole group at once.
fn group(problem: &Problem, passes: &[Pass]) -> Vec<(Range<usize>, usize)> {
    let spectrum = problem.spectrum();
    let bytes = spectrum.iter().product::<usize>() * 2 * problem.precision().size();
    let slabs = |pass: &Pass| {
        pass.outermost.map(|axis| spectrum[axis]).filter(|&n| bytes / n <= SLAB_BYTES)
    };
    let mut start = 0;
    let groups = passes.chunk_by(|a, b| a.outermost == b.outermost && slabs(a).is_some());
    let numbered = groups.map(|group| {
        start += group.len();
        (start - group.len()..start, slabs(&group[0]).unwrap_or(1))
    });
    numbered.collect()
}

impl<T: Real> Program for CpuProgram<T> {
    fn run(
        self: Arc<Self>,
        problem: &Arc<Problem>,
        schedule: &Arc<Schedule>,
        bindings: &Bindings,
    ) -> Result<Event> {
        let (name, operands) = (problem.name, memory::operands(problem, bindings));
        let (problem, schedule, data) =
            (problem.clone(), schedule.clone(), memory::Data::of(bindings));
        bindings.queue.run_routine(name, &operands, move |bytes| {
            let (passes, leased) = (&schedule.passes, memory::Leased::new(&problem, bytes, &data));
            let job = |at: usize| {
                let (pass, engine) = (&passes[at], &*self.engines[at]);
                Job { pass, engine, sides: both(|side| Access::new(&problem, pass, side, &leased)) }
            };
            for (group, slabs) in &self.groups {
                // SAFETY: the memory is leased, and the output's lines do not overlap.
                unsafe {
                    if group.len() > 1 && (*slabs >= 4 * num_threads() || num_threads() == 1) {
                        run_by_slabs(&Vec::from_iter(group.clone().map(job)), *slabs)?;
                    } else {
                        group.clone().try_for_each(|at| job(at).run())?;
                    }
                }
            }
            Ok(())
        })
    }

    fn method(&self, pass: usize) -> String {
        let is_cached =
            self.groups.iter().any(|(group, _)| group.contains(&pass) && group.start < pass);
        self.engines[pass].method() + if is_cached { ", in the cache" } else { "" }
    }

    fn table_bytes(&self) -> usize {
        self.engines.iter().map(|engine| engine.table_bytes()).sum()
    }
}

struct Job<'a, T> {
    pass: &'a Pass,
    engine: &'a dyn Engine<T>,
    sides: [Access<'a, T>; 2],
}

impl<T: Real> Job<'_, T> {
    unsafe fn run(&self) -> Result<()> {
        let (lines, length) = (self.pass.lines(), self.pass.length);
        // SAFETY: each task has lines of its own.
        let task = |lines| unsafe {
            self.engine.run(self.pass, &self.sides, lines, &mut Prefetcher::by_tiles(true))
        };
        if lines == 1 || lines * length <= TASK_POINTS {
            return task(0..lines);
        }
        let unit = if lines >= TASK_LINES * num_threads() { TASK_LINES } else { 1 };
        try_for_each(split_work(lines, TASK_POINTS.div_ceil(length), unit), task)
    }
}

unsafe fn run_by_slabs<T: Real>(jobs: &[Job<'_, T>], slabs: usize) -> Result<()> {
    let (first, last) = (&jobs[0], &jobs[jobs.len() - 1]);
    let axis = first.pass.outermost.expect("the group has a slowest axis");
    let points = first.pass.lines() / slabs * first.pass.length;
    // Thin slabs are taken several at a time, so that the tiles are full.
    let together = (TASK_POINTS / 8).div_ceil(points);
    let lines_of = |job: &Job<'_, T>, slab: usize| job.pass.lines() / slabs * slab;
    let visits = jobs.iter().map(|job| job.engine.visits(lines_of(job, together))).sum();
    try_for_each(split_work(slabs, TASK_POINTS.div_ceil(points), together), |task| {
        for start in task.clone().step_by(together) {
            let end = task.end.min(start + together);
            let next = end..task.end.min(end + together);
            let spans = [first.sides[0].slabs(axis, next.clone()), last.sides[1].slabs(axis, next)];
            let mut prefetcher = Prefetcher::default();
            prefetcher.aim(spans, visits);
            for (number, job) in jobs.iter().enumerate() {
                if points * size_of::<[T; 2]>() > PREFETCHED_SLAB_BYTES {
                    prefetcher = if number == 0 {
                        Prefetcher::by_tiles(false)
                    } else {
                        Prefetcher::default()
                    };
                }
                let lines = lines_of(job, start)..lines_of(job, end);
                // SAFETY: each task has slabs of its own.
                unsafe { job.engine.run(job.pass, &job.sides, lines, &mut prefetcher) }?;
            }
        }
        Ok(())
    })
}
