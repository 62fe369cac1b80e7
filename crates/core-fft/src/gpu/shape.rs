//! How a work group does a pass: its lines, its threads, and its phases between barriers.

use std::fmt;

use core_types::{DType, DeviceLimits};

use super::primes::largest_radix;
use crate::operand::Dims;
use crate::planner::{Coding, Core, Pass, work};

/// About as many points as a thread keeps in registers.
const THREAD_POINTS: usize = 16;
/// A work group with this many points leaves room for several groups on each multiprocessor.
const PREFERRED_POINTS: usize = 2048;
const PREFERRED_THREADS: usize = 256;
/// The size of a fully coalesced memory transaction, which is also the total width of the banks of
/// shared memory.
const LINE_BYTES: usize = 128;
/// Runs of fewer adjacent points than this coalesce poorly, so they are staged through shared
/// memory.
const SHORTEST_RUN: usize = 8;
const WARP: usize = 32;

/// With more threads, each would have too few registers.
fn max_threads(limits: &DeviceLimits, precision: DType) -> usize {
    let threads = limits.group_threads.min(limits.group_size[0]) as usize;
    threads.min(2048 / precision.size())
}

pub(super) fn max_points(limits: &DeviceLimits, precision: DType) -> usize {
    let shared = limits.shared_memory_bytes as usize / (2 * precision.size()) / WARP * WARP;
    shared.min(THREAD_POINTS * max_threads(limits, precision))
}

/// Butterflies of Stockham's method, after stages whose radices multiply to `done`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stage {
    pub(super) radix: usize,
    pub(super) done: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Task {
    /// Copies each point between global and shared memory, for a side whose access pattern does not
    /// suit the butterflies.
    Move,
    /// Loads or stores each pair of points of [`Coding::Paired`], and mixes it.
    Pair,
    /// One stage of butterflies. With `convolves`, the convolution's filter and the first stage of
    /// the second transform follow in the same phase. `starts` and `ends` mark the first and the last
    /// stage.
    Butterfly { stage: Stage, convolves: bool, starts: bool, ends: bool },
}

/// One step of a work group. The first phase reads global memory and the last writes it. All other
/// access is to shared memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Phase {
    pub(super) task: Task,
    /// The number of butterflies, pairs or points in each line.
    pub(super) items: usize,
    /// Whether neighbouring threads take neighbouring lines, rather than neighbouring items.
    pub(super) is_across: bool,
}

#[derive(Debug)]
pub(super) struct Shape {
    pub(super) lines: usize,
    pub(super) threads: usize,
    pub(super) phases: Vec<Phase>,
    pub(super) shared_bytes: usize,
    /// The distances in shared memory between lines, and between points.
    pub(super) tile_strides: [usize; 2],
    /// To avoid bank conflicts, the low bits of an index in shared memory are XORed with the index
    /// shifted right by this much.
    pub(super) swizzle: Option<u32>,
    /// Whether the length is a prime for Rader's method. Point 0 of each line then stays where it
    /// is in shared memory, and the butterflies work on the points after it.
    pub(super) is_rader: bool,
    radices: Dims<usize>,
    length: usize,
}

impl Shape {
    pub(super) fn new(pass: &Pass, limits: &DeviceLimits, precision: DType) -> Self {
        let (length, is_strided) = (pass.length, [0, 1].map(|side| pass.is_strided(side)));
        let radices_of = |length| work::radices(length, largest_radix(precision));
        let direct = radices_of(length);
        let is_rader = direct.is_none();
        let radices = direct.or_else(|| radices_of(length - 1)).expect("the planner chose it");
        let widest = radices.first().copied().unwrap_or(1);
        let phases = phases(pass, &radices, is_rader, is_strided);

        let for_coalescing =
            if is_strided.contains(&true) { LINE_BYTES / (2 * precision.size()) } else { 1 };
        let wanted =
            (PREFERRED_POINTS.min(PREFERRED_THREADS * widest) / length).max(for_coalescing);
        let fitting = wanted
            .min(max_points(limits, precision) / length)
            .min(pass.lines().next_power_of_two());
        let lines = 1 << fitting.ilog2();
        let (butterflies, most) = (lines * (length / widest), max_threads(limits, precision));
        let threads =
            butterflies.div_ceil(butterflies.div_ceil(most)).next_multiple_of(WARP).min(most);
        let shared_points =
            if phases.len() > 1 { (lines * length).next_multiple_of(WARP) } else { 0 };

        let shared_bytes = shared_points * 2 * precision.size();
        let mut shape = Self {
            lines,
            threads,
            phases,
            shared_bytes,
            tile_strides: [0; 2],
            swizzle: None,
            is_rader,
            radices,
            length,
        };
        let swizzles = [None].into_iter().chain((2..=lines.ilog2() + length.ilog2()).map(Some));
        let layouts = swizzles.flat_map(|swizzle| [([length, 1], swizzle), ([1, lines], swizzle)]);
        let best = layouts.min_by_key(|&layout| {
            (shape.tile_strides, shape.swizzle) = layout;
            shape.bank_conflicts(precision)
        });
        (shape.tile_strides, shape.swizzle) = best.expect("there are layouts");
        shape
    }

    pub(super) fn swizzle_mask(shift: u32) -> usize {
        (1 << shift.min(WARP.ilog2())) - 1
    }

    /// The number of extra accesses that bank conflicts cost the first warp, over all phases. It
    /// ignores the permutations of Rader's method, which are irregular in any layout.
    pub(super) fn bank_conflicts(&self, precision: DType) -> usize {
        let banks = LINE_BYTES / precision.size();
        let conflicts = |phase: &Phase, point_of: &dyn Fn(usize) -> usize| {
            let mut counts = [0; WARP];
            let first = usize::from(self.is_rader && matches!(phase.task, Task::Butterfly { .. }));
            for work in 0..banks.min(self.lines * phase.items) {
                let (line, item) = match phase.is_across {
                    true => (work % self.lines, work / self.lines),
                    false => (work / phase.items, work % phase.items),
                };
                let at =
                    line * self.tile_strides[0] + (first + point_of(item)) * self.tile_strides[1];
                let flips = self.swizzle.map_or(0, |shift| at >> shift & Self::swizzle_mask(shift));
                counts[(at ^ flips) % banks] += 1;
            }
            counts.into_iter().max().unwrap_or(1) - 1
        };
        let last = self.phases.len() - 1;
        let each = self.phases.iter().enumerate().map(|(number, phase)| {
            let written = |item: usize| match phase.task {
                Task::Butterfly { stage, convolves: true, .. } => item * stage.radix,
                Task::Butterfly { stage: Stage { radix, done }, .. } => {
                    item / done * done * radix + item % done
                }
                _ => item,
            };
            usize::from(number > 0) * conflicts(phase, &|item| item)
                + usize::from(number < last) * conflicts(phase, &written)
        });
        each.sum()
    }
}

fn phases(pass: &Pass, radices: &[usize], is_rader: bool, is_strided: [bool; 2]) -> Vec<Phase> {
    let length = pass.length - usize::from(is_rader);
    if pass.core == Core::Pairs {
        return vec![Phase { task: Task::Pair, items: 1, is_across: true }];
    }
    let stages_of = |radices: &mut dyn Iterator<Item = &usize>| {
        let stages = radices.scan(1, |done, &radix| {
            *done *= radix;
            Some(Stage { radix, done: *done / radix })
        });
        stages.collect::<Vec<_>>()
    };
    let mut stages = stages_of(&mut radices.iter().chain(radices.is_empty().then_some(&1)));
    let middle = (pass.core == Core::Convolve || is_rader).then(|| stages.len() - 1);
    if middle.is_some() {
        // With the radices in reverse, the second transform starts with the points that each thread
        // already has in registers.
        stages.extend(&stages_of(&mut radices.iter().rev())[1..]);
    }
    let butterflies = stages.iter().enumerate().map(|(number, &stage)| {
        let task = Task::Butterfly {
            stage,
            convolves: Some(number) == middle,
            starts: number == 0,
            ends: number + 1 == stages.len(),
        };
        // Threads that take the same point of neighbouring lines are not scattered by Rader's order.
        Phase { task, items: length / stage.radix, is_across: is_strided[0] || is_rader }
    });
    let mut phases: Vec<_> = butterflies.collect();

    for (side, is_strided) in is_strided.into_iter().enumerate() {
        let (edge, points) = (if side == 0 { 0 } else { phases.len() - 1 }, pass.sizes.complex);
        let is_scattered = is_rader || !is_strided && phases[edge].items < SHORTEST_RUN;
        let staging = match pass.codings[side] {
            Coding::Paired => Some((Task::Pair, points / 2 + 1)),
            _ if !pass.is_whole() || length == 1 => is_rader.then_some((Task::Move, pass.length)),
            Coding::Half if side == 0 || is_scattered => Some((Task::Move, points / 2 + 1)),
            _ => is_scattered.then_some((Task::Move, points)),
        };
        match staging.map(|(task, items)| Phase { task, items, is_across: is_strided }) {
            Some(phase) => phases.insert(if side == 0 { 0 } else { phases.len() }, phase),
            None => phases[edge].is_across = is_strided,
        }
    }
    phases
}

impl fmt::Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { radices, lines, threads, shared_bytes, .. } = self;
        if self.is_rader {
            write!(out, "Rader's method with ")?;
        }
        if self.length > 1 {
            write!(out, "radices {radices:?}, ")?;
        }
        write!(out, "{lines} to a group of {threads} threads and {shared_bytes} shared bytes")
    }
}
