//! One pass over memory: short transforms of many lines.
//!
//! Every pass is a forward transform. An inverse conjugates as the first loads and the last stores.

use std::fmt;

use core_types::MAX_RANK;

use crate::operand::{Dims, Pattern};
use crate::problem::Problem;

/// Side 0 of a pass is what it reads, and side 1 what it writes. Point `e` of a line has the
/// *position* `e * steps[side]` along `axis`, plus what the loops on that axis add.
#[derive(Clone, Debug)]
pub(crate) struct Pass {
    pub(crate) axis: usize,
    /// The points of each line.
    pub(crate) length: usize,
    pub(crate) steps: [usize; 2],
    /// They count the lines, the fastest first.
    pub(crate) loops: Dims<Loop>,
    /// The axis of the slowest loop, unless that is a part of `axis`.
    pub(crate) outermost: Option<usize>,
    pub(crate) core: Core,
    pub(crate) places: [Place; 2],
    pub(crate) codings: [Coding; 2],
    /// Whether the side has Bluestein's factor, and no point from `sizes.complex` on.
    pub(crate) chirps: [bool; 2],
    /// The side on which point `e` is turned by the root `e * (position % step)` of `length * step`.
    pub(crate) twiddle: Option<usize>,
    /// Whether the side is the first or the last of the plan, where the callbacks are.
    pub(crate) is_end: [bool; 2],
    pub(crate) sizes: Sizes,
}

/// The lengths of the whole transform along an axis.
#[derive(Clone, Debug)]
pub(crate) struct Sizes {
    pub(crate) signal: usize,
    /// Half of that, if reals are packed in pairs.
    pub(crate) complex: usize,
    /// The lengths of its passes. For Bluestein's method their product is the padded length.
    pub(crate) factors: Dims<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Loop {
    pub(crate) size: usize,
    /// A loop that was merged with others runs past the end of this axis.
    pub(crate) axis: usize,
    pub(crate) steps: [usize; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Core {
    Transform,
    /// A transform, the conjugate of a product with Bluestein's filter, and another transform.
    Convolve,
    /// Only what [`Coding::Paired`] does, for position `k` and its partner.
    Pairs,
}

/// How the points of a side are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coding {
    Complex,
    /// With no imaginary part.
    Real,
    /// As two neighbouring reals each.
    Packed,
    /// Only the first half; the rest are their conjugates.
    Half,
    /// As the half spectrum of the reals that are packed on the other end.
    Paired,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Store {
    Input,
    Output,
    Work { start: usize },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) store: Store,
    pub(crate) pattern: Pattern,
}

impl Pass {
    pub(crate) fn lines(&self) -> usize {
        self.loops.iter().map(|each| each.size).product()
    }

    /// Whether each line is a whole transform along the axis.
    pub(crate) fn is_whole(&self) -> bool {
        self.loops.iter().all(|each| each.axis != self.axis)
    }

    fn stride_of(&self, axis: usize, step: usize, side: usize) -> isize {
        let is_packed = axis == self.axis && self.codings[side] == Coding::Packed;
        self.places[side].pattern.strides[axis] * step as isize * if is_packed { 2 } else { 1 }
    }

    /// The elements from one point of a line to the next.
    pub(crate) fn point_stride(&self, side: usize) -> isize {
        self.stride_of(self.axis, self.steps[side], side)
    }

    /// The elements from one turn of a loop to the next.
    pub(crate) fn loop_stride(&self, each: &Loop, side: usize) -> isize {
        self.stride_of(each.axis, each.steps[side], side)
    }

    /// Whether memory is closer between lines than within one.
    pub(crate) fn is_strided(&self, side: usize) -> bool {
        let within = self.point_stride(side).unsigned_abs();
        let is_closer = |each| (1..within).contains(&self.loop_stride(each, side).unsigned_abs());
        self.length == 1 || self.loops.iter().any(is_closer)
    }

    /// The index of a line's first point. Along `axis` it is a position.
    pub(crate) fn start(&self, mut line: usize, side: usize) -> [usize; MAX_RANK] {
        let mut index = [0; MAX_RANK];
        for each in &self.loops {
            index[each.axis] += line % each.size * each.steps[side];
            line /= each.size;
        }
        index
    }

    /// What the real and the imaginary part of a point are multiplied by, inside the callbacks.
    pub(crate) fn factors(&self, problem: &Problem, side: usize) -> [f64; 2] {
        if !self.is_end[side] {
            return [1.0; 2];
        }
        let scale = if side == 1 { f64::from_bits(problem.scale) } else { 1.0 };
        let is_real = matches!(self.codings[side], Coding::Real | Coding::Packed);
        [scale, if problem.is_inverse && !is_real { -scale } else { scale }]
    }

    /// Puts the loops in the order of memory, and if `may_merge`, joins those that continue each other.
    pub(crate) fn arrange_loops(&mut self, may_merge: bool) {
        let side = usize::from(!self.is_strided(0) || self.length == 1);
        let mut loops = self.loops.clone();
        loops.retain(|each| each.size > 1);
        loops.sort_by_key(|each| self.loop_stride(each, side).unsigned_abs().wrapping_sub(1));
        self.outermost = loops.last().map(|each| each.axis).filter(|&axis| axis != self.axis);
        loops.dedup_by(|outer, inner| {
            let continues = |side| {
                self.loop_stride(outer, side) == self.loop_stride(inner, side) * inner.size as isize
            };
            let merges = may_merge
                && ![outer.axis, inner.axis].contains(&self.axis)
                && continues(0)
                && continues(1);
            inner.size *= if merges { outer.size } else { 1 };
            merges
        });
        self.loops = loops;
    }
}

impl fmt::Display for Pass {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = [0, 1].map(|side| {
            let store = match self.places[side].store {
                Store::Input => "input",
                Store::Output => "output",
                Store::Work { .. } => "work",
            };
            let coding = match self.codings[side] {
                Coding::Complex => "",
                Coding::Real => " (real)",
                Coding::Packed => " (reals in pairs)",
                Coding::Half | Coding::Paired => " (half spectrum)",
            };
            format!("{store}{coding}")
        });
        write!(out, "axis {}, {from} to {to}, ", self.axis)?;
        match self.core {
            Core::Pairs => write!(out, "{} pairs", self.lines()),
            _ if self.length == 1 => write!(out, "{} points", self.lines()),
            Core::Transform => write!(out, "{} transforms of {}", self.lines(), self.length),
            Core::Convolve => {
                write!(out, "{} of Bluestein's convolutions of {}", self.lines(), self.length)
            }
        }
    }
}
