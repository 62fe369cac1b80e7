//! The extra step of a real transform of even length, which mixes points `k` and `half - k`.

use std::ops::Range;

use core_types::Result;

use super::access::{Access, Run};
use super::prefetch::Prefetcher;
use super::vector::Vector;
use super::{Engine, both};
use crate::arithmetic::{Point, Real, Value};
use crate::butterflies::mix_pair;
use crate::planner::{Coding, Pass};
use crate::twiddles::{Roots, pair_twiddle};

/// The pairs that are mixed at a time.
const CHUNK: usize = 256;

/// The addresses of a point and of its partner. The next pair is one point further inwards.
type Pair<T> = [*mut Point<T>; 2];

/// Applies [`mix_pair`] to a line, for [`Coding::Paired`].
pub(super) struct Mixer<V: Vector> {
    zero: V,
    roots: Roots<V::Scalar>,
    /// The twiddle factors of the first chunk. Those of a later chunk are these times one root.
    twiddles: Vec<Point<V>>,
    /// The twiddle factor of point 0.
    quarter_turn: Point<V::Scalar>,
    half: usize,
    is_to_spectrum: bool,
}

impl<V: Vector> Mixer<V> {
    pub(super) fn new(zero: V, pass: &Pass) -> Self {
        let (signal, is_to_spectrum) = (pass.sizes.signal, pass.codings[1] == Coding::Paired);
        let twiddle = |k| Point::of(pair_twiddle(k, signal, is_to_spectrum));
        let starts = (0..CHUNK.min(signal / 4)).step_by(V::LANES);
        Self {
            zero,
            roots: Roots::new(signal),
            twiddles: starts.map(|start| zero.gather(|line| twiddle(start + line))).collect(),
            quarter_turn: twiddle(0),
            half: signal / 2,
            is_to_spectrum,
        }
    }

    /// Mixes the pairs `ks`, which end at the middle of the line or before it. `factors` apply to
    /// what is read, and to what is written. The spectrum of packed reals has no point `half`, since
    /// that equals point 0, so its address is not used.
    ///
    /// # Safety
    /// `from` and `to` are the addresses of the first pair, and are equal or in different memory.
    /// Nothing else is using the pairs.
    unsafe fn mix(
        &self,
        ks: Range<usize>,
        from: Pair<V::Scalar>,
        to: Pair<V::Scalar>,
        [before, after]: [[V::Scalar; 2]; 2],
    ) {
        let (any, one) = (self.zero, <V::Scalar as Real>::of(1.0));
        let scale = one.constant(if self.is_to_spectrum { 0.5 } else { 1.0 });
        let after = [after[0] * scale, after[1] * scale];
        // SAFETY: the caller's promise.
        let mix_one = |k: usize| unsafe {
            let (at, lacks) = (k - ks.start, [self.is_to_spectrum, !self.is_to_spectrum]);
            let mut a = *from[0].add(at);
            let mut b = if k == 0 && lacks[0] { a } else { *from[1].sub(at) };
            if k == 0 && lacks[1] {
                (a.im, b.im) = Default::default();
            }
            let twiddle = self.roots.get(k) * self.quarter_turn;
            let [a, b] = mix_pair([a.scaled(before), b.scaled(before)], twiddle, one);
            *to[0].add(at) = a.scaled(after);
            if k != 0 || !lacks[1] {
                *to[1].sub(at) = b.scaled(after);
            }
        };
        let first = ks.start.max(1).min(ks.end);
        let vectors = (ks.end - first) / V::LANES;
        (ks.start..first).chain(first + vectors * V::LANES..ks.end).for_each(mix_one);
        let skipped = first - ks.start;
        // SAFETY: the caller's promise.
        any.enable(
            #[inline(always)]
            move || unsafe {
                let (before, after) = (
                    [any.splat(before[0]), any.splat(before[1])],
                    [any.splat(after[0]), any.splat(after[1])],
                );
                let (mut at, end) = (skipped, skipped + vectors * V::LANES);
                while at < end {
                    let root = any.splat_point(self.roots.get(first - skipped + at));
                    for &twiddle in self.twiddles.iter().take((end - at) / V::LANES) {
                        let back = at + V::LANES - 1;
                        let a = any.read_points(from[0].add(at).cast());
                        let b = V::reversed_points(any.read_points(from[1].sub(back).cast()));
                        let pair = [a.scaled(before), b.scaled(before)];
                        let [a, b] = mix_pair(pair, root * twiddle, any.constant(1.0));
                        V::write_points(a.scaled(after), to[0].add(at).cast(), false);
                        V::write_points(
                            V::reversed_points(b.scaled(after)),
                            to[1].sub(back).cast(),
                            false,
                        );
                        at += V::LANES;
                    }
                }
            },
        );
    }

    /// Mixes the pairs `ks` of a line of consecutive points, or all of them.
    ///
    /// # Safety
    /// As for [`mix`](Self::mix), where `from` and `to` are the addresses of the line.
    pub(super) unsafe fn mix_line(
        &self,
        ks: Option<Range<usize>>,
        [from, to]: [*mut V::Scalar; 2],
        factors: [[V::Scalar; 2]; 2],
    ) {
        let ks = ks.unwrap_or(0..self.half / 2 + 1);
        let pair = |line: *mut V::Scalar| {
            let line = line.cast::<Point<_>>();
            [line.wrapping_add(ks.start), line.wrapping_add(self.half - ks.start)]
        };
        // SAFETY: the caller's promise.
        unsafe { self.mix(ks.clone(), pair(from), pair(to), factors) }
    }
}

/// A pass of [`Core::Pairs`](crate::planner::Core::Pairs), whose lines are the pairs.
pub(super) struct Pairs<V: Vector>(Mixer<V>);

impl<V: Vector> Pairs<V> {
    pub(super) fn new(zero: V, pass: &Pass) -> Self {
        Self(Mixer::new(zero, pass))
    }

    /// Mixes up to `most` pairs, from that of `line` on, in a copy. Returns how many it took.
    unsafe fn mix_copies(
        &self,
        [from, to]: &[Access<'_, V::Scalar>; 2],
        line: usize,
        most: usize,
        [lower, upper]: &mut [[Point<V::Scalar>; CHUNK]; 2],
    ) -> usize {
        let (pass, half) = (from.pass, self.0.half);
        let k = pass.start(line, 0)[pass.axis];
        // The first and the middle pair each lack a partner, so they are processed singly.
        let is_alone = k == 0 || 2 * k == half;
        let count = if is_alone { 1 } else { CHUNK.min(most).min(half.div_ceil(2) - k) };
        let (lower, upper) = (&mut lower[..count], &mut upper[..count]);
        let runs = |side: &Access<'_, V::Scalar>| {
            let (run, mut mirrored): (Run, Run) = (side.line(line), side.line(line));
            mirrored.first[pass.axis] = half - k - (count - 1);
            let has_both = 2 * k != half && (k != 0 || pass.codings[side.side] == Coding::Paired);
            (run, has_both.then_some(mirrored))
        };
        // SAFETY: the pairs are this thread's, and each run is within its side.
        unsafe {
            let (run, mirrored) = runs(from);
            from.read(run, lower);
            match mirrored {
                Some(run) => from.read(run, upper),
                None => upper[0] = lower[0],
            }
            let pair = [lower.as_mut_ptr(), upper.as_mut_ptr().add(count - 1)];
            self.0.mix(k..k + count, pair, pair, [from.factors, to.factors]);
            let (run, mirrored) = runs(to);
            to.write(run, lower);
            mirrored.into_iter().for_each(|run| to.write(run, upper));
        }
        count
    }
}

impl<V: Vector> Engine<V::Scalar> for Pairs<V> {
    unsafe fn run(
        &self,
        pass: &Pass,
        sides: &[Access<'_, V::Scalar>; 2],
        lines: Range<usize>,
        _: &mut Prefetcher,
    ) -> Result<()> {
        let along = pass.loops.iter().position(|each| each.axis == pass.axis);
        let along = along.expect("a long line has several pairs");
        // The same pair of this many signals comes before the next pair of the first.
        let signals: usize = pass.loops[..along].iter().map(|each| each.size).product();
        let (pairs, factors) = (pass.loops[along].size, both(|side| sides[side].factors));
        let (mut line, mut copies) = (lines.start, [[Point::default(); CHUNK]; 2]);
        while line < lines.end {
            let (k, left) = (line / signals % pairs, lines.end - line);
            let is_whole = line.is_multiple_of(signals) && left >= signals;
            let (together, most) =
                if is_whole { (signals, (left / signals).min(pairs - k)) } else { (1, 1) };
            let mut count = most;
            for line in line..line + together {
                // SAFETY: the pairs are this thread's.
                unsafe {
                    match both(|side| sides[side].contiguous_line(line - k * signals)) {
                        [Some(from), Some(to)] => {
                            self.0.mix_line(Some(k..k + most), [from, to], factors);
                        }
                        _ => count = self.mix_copies(sides, line, most, &mut copies),
                    }
                }
            }
            line += together * count;
        }
        Ok(())
    }

    fn method(&self) -> String {
        format!("{} at a time in {}", V::LANES, V::NAME)
    }

    fn table_bytes(&self) -> usize {
        0
    }
}
