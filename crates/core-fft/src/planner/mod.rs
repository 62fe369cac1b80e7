//! From a problem and a device's capacity to a list of passes. Nothing here touches a device.

mod axis;
pub(crate) mod factors;
mod pass;
#[cfg(test)]
mod tests;
pub(crate) mod work;

use core_tensor::{Error, Result};

pub use self::factors::next_fast_len;
pub(crate) use self::pass::{Coding, Core, Loop, Pass, Place, Sizes, Store};
use crate::operand::{Dims, Pattern, Storage};
use crate::problem::{Problem, complex_of};
use crate::transform::Kind;

/// Aligns each region of the work buffer to a cache line.
const REGION_ALIGNMENT: usize = 64;

/// What one pass can do on a device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    /// The longest line whose points are closer together in memory than neighbouring lines are.
    pub(crate) contiguous: usize,
    /// The longest strided line. Several of these are processed together, for contiguous access.
    pub(crate) strided: usize,
    /// Up to this many lines count as contiguous whatever their strides.
    pub(crate) few_lines: usize,
    /// The longest line when a transform is cut into several passes.
    pub(crate) factor: usize,
    pub(crate) largest_prime: usize,
    /// Whether the device can do any length in one pass, as a fallback for lengths that cannot be
    /// factorised within these limits.
    pub(crate) takes_any_length: bool,
}

#[derive(Debug)]
pub(crate) struct Schedule {
    pub(crate) passes: Vec<Pass>,
    pub(crate) work_bytes: usize,
}

struct Planner<'a> {
    problem: &'a Problem,
    capacity: &'a Capacity,
    passes: Vec<Pass>,
    /// Where the data is after the passes so far.
    current: Place,
    /// The shape and the start of each region of the work buffer.
    regions: Vec<(Pattern, usize)>,
    work_bytes: usize,
}

pub(crate) fn schedule(problem: &Problem, capacity: &Capacity) -> Result<Schedule> {
    if problem.signal.contains(&0) {
        return Ok(Schedule { passes: Vec::new(), work_bytes: 0 });
    }
    let current = Place { store: Store::Input, pattern: problem.operands[0].clone() };
    let mut planner = Planner {
        problem,
        capacity,
        passes: Vec::new(),
        current,
        regions: Vec::new(),
        work_bytes: 0,
    };

    // Axes are transformed in order of stride, so that a CPU can keep a slab in its cache between
    // passes.
    let mut axes = problem.axes.clone();
    axes.retain(|axis| problem.signal[*axis] > 1 && Some(*axis) != problem.real_axis());
    axes.sort_by_key(|&axis| planner.complex_operand().strides[axis].unsigned_abs());
    match (problem.kind, problem.real_axis()) {
        (Kind::FromReal, Some(real)) => axes.insert(0, real),
        (_, Some(real)) => axes = axes.into_iter().rev().chain([real]).collect(),
        _ if axes.is_empty() => planner.copy_to(planner.output()),
        _ => {}
    }
    for (number, &axis) in axes.iter().enumerate() {
        planner.transform_axis(axis, number + 1 == axes.len());
    }

    let Planner { mut passes, work_bytes, .. } = planner;
    if work_bytes > isize::MAX as usize {
        return Err(Error::invalid(
            problem.name,
            format!("shape {:?} is too large", problem.signal),
        ));
    }
    let last = passes.len() - 1;
    for (number, pass) in passes.iter_mut().enumerate() {
        pass.is_end = [number == 0, number == last];
        let needs_indices = (0..2)
            .any(|side| pass.is_end[side] && !problem.callbacks[side].is_empty())
            || number == 0 && problem.is_padded();
        pass.arrange_loops(!needs_indices);
    }
    Ok(Schedule { passes, work_bytes })
}

impl Planner<'_> {
    fn complex_operand(&self) -> &Pattern {
        &self.problem.operands[usize::from(self.problem.kind != Kind::ToReal)]
    }

    fn output(&self) -> Place {
        Place { store: Store::Output, pattern: self.problem.operands[1].clone() }
    }

    /// The operand that can hold the spectrum between passes, if either can.
    fn spectrum_operand(&self) -> Option<Place> {
        let (pattern, is_input) = (self.complex_operand(), self.problem.kind == Kind::ToReal);
        let holds = pattern.storage != Storage::Real && pattern.scalar == self.problem.precision();
        let store = if is_input { Store::Input } else { Store::Output };
        (holds && (!is_input || self.problem.is_in_place))
            .then(|| Place { store, pattern: pattern.clone() })
    }

    fn shares_memory(&self, a: Store, b: Store) -> bool {
        let is_operand = |store| matches!(store, Store::Input | Store::Output);
        a == b || self.problem.is_in_place && is_operand(a) && is_operand(b)
    }

    /// The destination of a pass that can work in place.
    fn in_place_destination(&mut self, is_last: bool) -> Place {
        match self.current.store {
            _ if is_last => self.output(),
            Store::Input => {
                self.spectrum_operand().unwrap_or_else(|| self.work(&self.problem.spectrum()))
            }
            _ => self.current.clone(),
        }
    }

    /// A place for the spectrum that shares no memory with the current one.
    fn other_place(&mut self) -> Place {
        let spectrum_operand = self.spectrum_operand().filter(|spectrum_operand| {
            !self.shares_memory(spectrum_operand.store, self.current.store)
        });
        spectrum_operand.unwrap_or_else(|| self.work(&self.problem.spectrum()))
    }

    /// A dense region of the work buffer, other than the current one, in the operand's dim order.
    fn work(&mut self, shape: &[usize]) -> Place {
        let mut order: Dims<usize> = (0..shape.len()).rev().collect();
        order.sort_by_key(|&axis| {
            self.complex_operand().strides[axis].unsigned_abs().wrapping_sub(1)
        });
        let (mut strides, mut count) = (Dims::from_elem(0, shape.len()), 1_usize);
        for axis in order {
            strides[axis] = count as isize;
            count = count.saturating_mul(shape[axis]);
        }
        let pattern = Pattern::new(complex_of(self.problem.precision()), shape, &strides);
        let is_free = |(known, start): &&(Pattern, usize)| {
            *known == pattern && self.current.store != Store::Work { start: *start }
        };
        let start = self.regions.iter().find(is_free).map(|region| region.1).unwrap_or_else(|| {
            let start = self.work_bytes.min(isize::MAX as usize).next_multiple_of(REGION_ALIGNMENT);
            self.work_bytes = start.saturating_add(count.saturating_mul(pattern.element_bytes()));
            self.regions.push((pattern.clone(), start));
            start
        });
        Place { store: Store::Work { start }, pattern }
    }

    /// A plain complex pass along `axis`, from the current place to `to`. Callers override its
    /// fields.
    fn pass(&self, axis: usize, length: usize, sizes: &Sizes, to: Place) -> Pass {
        let spectrum = self.problem.spectrum().into_iter().enumerate();
        let others = spectrum.filter(|&(other, _)| other != axis);
        Pass {
            axis,
            length,
            steps: [1; 2],
            loops: others.map(|(axis, size)| Loop { size, axis, steps: [1; 2] }).collect(),
            outermost: None,
            core: Core::Transform,
            places: [self.current.clone(), to],
            codings: [Coding::Complex; 2],
            chirps: [false; 2],
            twiddle: None,
            is_end: [false; 2],
            sizes: sizes.clone(),
        }
    }

    fn push(&mut self, pass: Pass) {
        self.current = pass.places[1].clone();
        self.passes.push(pass);
    }

    /// A pass that only loads and stores the spectrum.
    fn copy_to(&mut self, to: Place) {
        let sizes = Sizes { signal: 1, complex: 1, factors: Dims::new() };
        let mut pass = self.pass(0, 1, &sizes, to);
        pass.loops.push(Loop { size: self.problem.spectrum()[0], axis: 0, steps: [1; 2] });
        self.push(pass);
    }
}
