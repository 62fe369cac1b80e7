//! Reading the input of a pass or writing its output, with padding, callbacks and scaling.

use std::ops::Range;

use core_types::MAX_RANK;

use super::callbacks;
use super::memory::{Leased, Memory};
use super::prefetch::Span;
use crate::arithmetic::{Point, Real};
use crate::callback::Step;
use crate::operand::{Dims, Pattern, Storage};
use crate::planner::{Coding, Pass};
use crate::problem::Problem;

/// Elements that are evenly spaced along the axis of a pass.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) first: [usize; MAX_RANK],
    pub(super) axis: usize,
    pub(super) step: usize,
}

impl Run {
    /// The offset of the first element and the distance between elements, in a tensor with these
    /// strides.
    pub(super) fn under(&self, strides: &[isize]) -> (isize, isize) {
        let start = self.first.iter().zip(strides).map(|(&at, stride)| at as isize * stride).sum();
        (start, strides[self.axis] * self.step as isize)
    }

    pub(super) fn skip(mut self, count: usize) -> Self {
        self.first[self.axis] += count * self.step;
        self
    }
}

/// Whether vector code can access a side where it is: each point is two scalars of the
/// precision, and needs no padding, callback or conversion, only the factors. Reals count in pairs.
pub(super) fn is_direct(problem: &Problem, pass: &Pass, side: usize) -> bool {
    let pattern = &pass.places[side].pattern;
    let is_points = match pass.codings[side] {
        Coding::Complex | Coding::Paired | Coding::Half => pattern.storage == Storage::Interleaved,
        Coding::Packed | Coding::Real => pattern.storage == Storage::Real,
    };
    let is_plain = !pass.is_end[side]
        || problem.callbacks[side].is_empty() && (side == 1 || !problem.is_padded());
    is_points && is_plain && pattern.scalar == problem.precision()
}

pub(super) struct Access<'a, T> {
    pub(super) pass: &'a Pass,
    pub(super) side: usize,
    pub(super) memory: Memory,
    pub(super) pattern: &'a Pattern,
    pub(super) steps: &'a [Step],
    pub(super) leased: &'a Leased<'a>,
    padded_axes: Dims<usize>,
    is_direct: bool,
    pub(super) is_in_place: bool,
    /// The factors of the real and the imaginary part. They apply after the load callbacks, and
    /// before the store callbacks.
    pub(super) factors: [T; 2],
}

// SAFETY: the leases on the memory outlive the `Access`, and its `unsafe` methods say which
// elements a thread may use.
unsafe impl<T: Sync> Sync for Access<'_, T> {}

impl<'a, T: Real> Access<'a, T> {
    pub(super) fn new(
        problem: &'a Problem,
        pass: &'a Pass,
        side: usize,
        leased: &'a Leased<'a>,
    ) -> Self {
        let (is_end, is_direct) = (pass.is_end[side], is_direct(problem, pass, side));
        let [re, im] = pass.factors(problem, side);
        let may_pad = is_end && side == 0 && !is_direct;
        Self {
            pass,
            side,
            memory: leased.memory(&pass.places[side]),
            pattern: &pass.places[side].pattern,
            steps: if is_end { &problem.callbacks[side] } else { &[] },
            leased,
            is_in_place: problem.is_in_place,
            padded_axes: if may_pad { problem.padded_axes() } else { Dims::new() },
            is_direct,
            factors: [T::of(re), T::of(im)],
        }
    }

    /// The address of the data, if it [`is_direct`]. Strides from this address count in `T`, and are
    /// [`unit`](Self::unit) times those of the pass.
    pub(super) fn direct_pointer(&self) -> Option<*mut T> {
        self.is_direct.then_some(self.memory.real.cast())
    }

    pub(super) fn unit(&self) -> isize {
        if self.memory.storage == Storage::Interleaved { 2 } else { 1 }
    }

    /// The distance in `T` from the real part of a point to its imaginary part.
    pub(super) fn part_stride(&self) -> isize {
        if self.memory.storage == Storage::Real { self.pattern.strides[self.pass.axis] } else { 1 }
    }

    /// The distance in `T` between the points that vector code accesses.
    pub(super) fn point_stride(&self) -> isize {
        match self.pass.codings[self.side] {
            Coding::Real => 2 * self.part_stride(),
            _ => self.pass.point_stride(self.side) * self.unit(),
        }
    }

    /// The distance in `T` of a line from the [`direct_pointer`](Self::direct_pointer).
    pub(super) fn offset(&self, mut line: usize) -> isize {
        let mut offset = 0;
        for each in &self.pass.loops {
            offset += (line % each.size) as isize * self.pass.loop_stride(each, self.side);
            line /= each.size;
        }
        offset * self.unit()
    }

    /// The address of a line, if vector code can access it directly and it has no gaps.
    pub(super) fn contiguous_line(&self, line: usize) -> Option<*mut T> {
        let base = self
            .direct_pointer()
            .filter(|_| (self.part_stride(), self.point_stride()) == (1, 2))?;
        Some(base.wrapping_offset(self.offset(line)))
    }

    /// The points of a line.
    pub(super) fn line(&self, line: usize) -> Run {
        Run {
            first: self.pass.start(line, self.side),
            axis: self.pass.axis,
            step: self.pass.steps[self.side],
        }
    }

    /// The bytes to prefetch for a range of indices along `axis`. It is empty unless those slabs
    /// are dense.
    pub(super) fn slabs(&self, axis: usize, slabs: Range<usize>) -> Span {
        let (stride, bytes) = (self.pattern.strides[axis], self.pattern.element_bytes());
        let elements =
            self.pattern.shape.iter().product::<usize>() / self.pattern.shape[axis].max(1);
        let is_dense = (elements..=2 * elements).contains(&(stride as usize));
        let slab_bytes = if is_dense { stride as usize * bytes } else { 0 };
        Span::dense(
            self.memory.real.wrapping_add(slabs.start * slab_bytes),
            slabs.len() * slab_bytes,
        )
    }

    /// # Safety
    /// The run is within the shape of the side, and nothing is writing it.
    pub(super) unsafe fn read(&self, run: Run, points: &mut [Point<T>]) {
        let mut present = points.len();
        for &axis in &self.padded_axes {
            let left = self.pattern.shape[axis].saturating_sub(run.first[axis]);
            present = present.min(if axis == run.axis || left == 0 {
                left.div_ceil(run.step)
            } else {
                present
            });
        }
        let (points, padding) = points.split_at_mut(present);
        padding.fill(Point::default());
        if points.is_empty() {
            return;
        }
        let (start, stride) = run.under(&self.pattern.strides);
        // SAFETY: what is not padding is in the tensor.
        unsafe {
            self.memory.read(start, stride, points);
            callbacks::apply(self, run, points);
        }
    }

    /// The callbacks modify `points` in place.
    ///
    /// # Safety
    /// The run is within the shape of the side, and nothing else is using it.
    pub(super) unsafe fn write(&self, run: Run, points: &mut [Point<T>]) {
        let (start, stride) = run.under(&self.pattern.strides);
        // SAFETY: the caller's promise.
        unsafe {
            callbacks::apply(self, run, points);
            self.memory.write(start, stride, points);
        }
    }

    pub(super) fn scale(&self, points: &mut [Point<T>]) {
        if self.factors != [T::of(1.0); 2] {
            points.iter_mut().for_each(|point| *point = point.scaled(self.factors));
        }
    }
}
