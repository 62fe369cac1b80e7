//! The twiddle factors between the passes of a long transform, applied to a tile.

use std::array;
use std::ops::Range;

use super::columns::Columns;
use super::prefetch::Prefetcher;
use super::vector::{MAX_LANES, Vector};
use crate::arithmetic::Point;
use crate::planner::Pass;
use crate::twiddles::{Roots, root};

pub(super) struct PassTwiddles<V: Vector> {
    roots: Roots<V::Scalar>,
    /// For each point of a line, its twiddle root raised to the number of each line of a tile.
    across: Vec<Point<V>>,
}

impl<V: Vector> PassTwiddles<V> {
    pub(super) fn new(zero: V, pass: &Pass, side: usize) -> Self {
        let order = pass.length * pass.steps[side];
        let across = |point| zero.gather(|line| Point::of(root(point * line, order)));
        Self { roots: Roots::new(order), across: (0..pass.length).map(across).collect() }
    }

    /// `slots` has the position in the tile of each point of these lines. With `from`, the points are
    /// loaded from there as they are multiplied.
    ///
    /// # Safety
    /// Each slot is in the tile, and `from` has a point for each.
    pub(super) unsafe fn apply(
        &self,
        (pass, side): (&Pass, usize),
        lines: &Range<usize>,
        (tile, slots): (&mut [Point<V>], &[usize]),
        from: Option<&Columns<V::Scalar>>,
        prefetcher: &mut Prefetcher,
    ) {
        let (Self { roots, across }, any) = (self, tile[0].re);
        let rest = |line: usize| pass.start(line, side)[pass.axis] % pass.steps[side];
        let (first, inner) = (rest(lines.start), &pass.loops[0]);
        let is_within_loop = lines.start % inner.size + lines.len() <= inner.size;
        let is_rising =
            inner.axis == pass.axis && inner.steps[side] == 1 && lines.len() == V::LANES;
        let points = Points { tile, slots, from, prefetcher };
        // SAFETY: the caller's promise.
        unsafe {
            if is_within_loop && is_rising {
                points.multiply(
                    #[inline(always)]
                    move |at| any.splat_point(roots.get(at * first)) * across[at],
                );
            } else if is_within_loop && inner.axis != pass.axis {
                points.multiply(
                    #[inline(always)]
                    move |at| any.splat_point(roots.get(at * first)),
                );
            } else {
                let rests: [_; MAX_LANES] =
                    array::from_fn(|line| rest((lines.start + line).min(lines.end - 1)));
                points.multiply(
                    #[inline(always)]
                    |at| {
                        any.gather(
                            #[inline(always)]
                            |line| roots.get(at * rests[line]),
                        )
                    },
                );
            }
        }
    }
}

/// The arguments of [`PassTwiddles::apply`] that say where the points are.
struct Points<'a, V: Vector> {
    tile: &'a mut [Point<V>],
    slots: &'a [usize],
    from: Option<&'a Columns<V::Scalar>>,
    prefetcher: &'a mut Prefetcher,
}

impl<V: Vector> Points<'_, V> {
    unsafe fn multiply(self, twiddle: impl Fn(usize) -> Point<V>) {
        let Self { tile, slots, from, prefetcher } = self;
        let (any, tile, from) = (tile[0].re, tile.as_mut_ptr(), from.copied());
        // SAFETY: the promise of the caller of `apply`.
        any.enable(
            #[inline(always)]
            move || unsafe {
                for (at, &slot) in slots.iter().enumerate() {
                    let point = match from {
                        Some(from) => {
                            prefetcher.step(1);
                            from.read(any, at)
                        }
                        None => *tile.add(slot),
                    };
                    *tile.add(slot) = point * twiddle(at);
                }
            },
        );
    }
}
