//! One pass over memory: short transforms of many lines.
//!
//! A *line* is the sequence of complex *points* that one short transform takes. Every pass is a
//! forward transform. An inverse conjugates the data as the first pass loads it, and as the last
//! pass stores it.

use std::fmt;

use core_types::MAX_RANK;

use crate::operand::{Dims, Pattern};
use crate::problem::Problem;

/// Side 0 of a pass is what it reads, and side 1 what it writes. Point `e` of a line has the
/// *position* `e * steps[side]` along `axis`, plus what the loops on that axis add.
#[derive(Clone, Debug)]
pub(crate) struct Pass {
    pub(crate) axis: usize,
    /// The number of points in each line.
    pub(crate) length: usize,
    pub(crate) steps: [usize; 2],
    /// The nested loops that enumerate the lines, innermost first.
    pub(crate) loops: Dims<Loop>,
    /// The axis of the outermost loop, unless that loop is along `axis` itself.
    pub(crate) outermost: Option<usize>,
    pub(crate) core: Core,
    pub(crate) places: [Place; 2],
    pub(crate) codings: [Coding; 2],
    /// Whether each side is multiplied by Bluestein's chirp. Positions from `sizes.complex` on are
    /// then padding, and are not in memory.
    pub(crate) chirps: [bool; 2],
    /// The side, if any, on which point `e` is multiplied by the twiddle factor `root(e * (position
    /// % step), length * step)`.
    pub(crate) twiddle: Option<usize>,
    /// Whether each side is the input or the output of the whole plan, where callbacks apply.
    pub(crate) is_end: [bool; 2],
    pub(crate) sizes: Sizes,
}

/// The lengths of the whole transform along an axis.
#[derive(Clone, Debug)]
pub(crate) struct Sizes {
    pub(crate) signal: usize,
    /// The length of the complex transform: `signal`, or half of it if reals are packed in pairs.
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
    /// No transform, only the mixing step of [`Coding::Paired`], for positions `k` and `half - k`.
    Pairs,
}

/// How the points of a side are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coding {
    Complex,
    /// Each point is a real, whose imaginary part is zero.
    Real,
    /// Each point is two consecutive reals, as its real and imaginary parts.
    Packed,
    /// Only the first half of a Hermitian sequence is stored. The other points are its conjugates.
    Half,
    /// The half spectrum of a real signal whose other side is [`Packed`](Self::Packed). Points `k`
    /// and `half - k` are mixed as they are loaded or stored.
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

    /// The stride in elements between the points of a line.
    pub(crate) fn point_stride(&self, side: usize) -> isize {
        self.stride_of(self.axis, self.steps[side], side)
    }

    /// The stride in elements between the iterations of a loop.
    pub(crate) fn loop_stride(&self, each: &Loop, side: usize) -> isize {
        self.stride_of(each.axis, each.steps[side], side)
    }

    /// Whether neighbouring lines are closer in memory than neighbouring points of a line.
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

    /// The factors of a point's real and imaginary parts: the scale, and the conjugation of an
    /// inverse. They apply after the load callbacks, and before the store callbacks.
    pub(crate) fn factors(&self, problem: &Problem, side: usize) -> [f64; 2] {
        if !self.is_end[side] {
            return [1.0; 2];
        }
        let scale = if side == 1 { f64::from_bits(problem.scale) } else { 1.0 };
        let is_real = matches!(self.codings[side], Coding::Real | Coding::Packed);
        [scale, if problem.is_inverse && !is_real { -scale } else { scale }]
    }

    /// Sorts the loops by stride. If `may_merge`, it also merges loops that are contiguous with
    /// each other.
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
