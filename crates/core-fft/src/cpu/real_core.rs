//! The transform of a tile of reals of odd length, at half the cost of a complex one.
//!
//! A butterfly on reals gives one real and pairs of conjugates. The first of each pair goes on to a
//! shorter complex transform, whose mirror image is not needed. The real ones go on to the next
//! level of the same method. Two lines never share a complex transform, because then the rounding
//! errors and the NaNs of one would reach the other.

use std::slice;

use super::prefetch::Prefetcher;
use super::tile_core::TileCore;
use super::vector::Vector;
use crate::arithmetic::Point;
use crate::butterflies::{real_butterfly, unroll};
use crate::twiddles::root;

type Kernel<V> = fn(&Level<V>, &mut [V], &mut [Point<V>], &mut Prefetcher);

struct Level<V: Vector> {
    radix: usize,
    /// The transform of each of the `radix / 2` complex outputs of the butterflies.
    core: TileCore<V>,
    /// Where the tiles of those transforms start.
    start: usize,
    twiddles: Vec<Point<V::Scalar>>,
    kernel: Kernel<V>,
}

/// A tile starts with the reals, two in each point, and one spare.
pub(super) struct RealCore<V: Vector> {
    length: usize,
    levels: Vec<Level<V>>,
    /// The complex transform of the reals that no butterfly fits, and where its tile starts.
    rest: (TileCore<V>, usize),
    /// The position in the tile of each frequency of the half spectrum.
    pub(super) spectrum: Vec<usize>,
    /// The positions of the frequencies that are computed as their conjugates.
    mirrored: Vec<usize>,
    pub(super) points: usize,
}

/// The radix of each level, with the length that it leaves.
fn levels(length: usize) -> impl Iterator<Item = (usize, usize)> {
    let next = |&(_, left): &(usize, usize)| {
        let radix = [3, 5, 7, 11, 13].into_iter().find(|&radix| left.is_multiple_of(radix))?;
        Some((radix, left / radix))
    };
    std::iter::successors(next(&(1, length)), next)
}

/// The estimated cost of one transform, in the units of [`super::tile_core::cost`].
pub(super) fn cost(length: usize) -> Option<usize> {
    let rest = levels(length).last().map_or(length, |(_, left)| left);
    let of_level = |(radix, left)| {
        Some(radix / 2 * super::tile_core::cost(left)? + left * radix * (5 + radix / 2))
    };
    levels(length).map(of_level).chain([super::tile_core::cost(rest)]).sum()
}

impl<V: Vector> RealCore<V> {
    pub(super) fn new(length: usize) -> Option<Self> {
        let (mut points, mut spacing) = (length.div_ceil(2), 1);
        let (mut spectrum, mut mirrored) = (vec![0; length.div_ceil(2)], Vec::new());
        let mut place = |frequency: usize, slot: usize| {
            spectrum[frequency.min(length - frequency)] = slot;
            mirrored.extend((2 * frequency > length).then_some(slot));
        };
        let mut made = Vec::new();
        for (radix, left) in levels(length) {
            let (core, start) = (TileCore::new(left)?, points);
            for output in 1..=radix / 2 {
                for (k, slot) in core.slots[1][..left].iter().enumerate() {
                    place((output + radix * k) * spacing, points + slot);
                }
                points += core.points;
            }
            let powers = (0..left).flat_map(|at| (1..=radix / 2).map(move |output| at * output));
            let twiddles = powers.map(|power| Point::of(root(power, radix * left))).collect();
            let kernel: Kernel<V> = match radix {
                3 => level::<V, 3>,
                5 => level::<V, 5>,
                7 => level::<V, 7>,
                11 => level::<V, 11>,
                _ => level::<V, 13>,
            };
            made.push(Level { radix, core, start, twiddles, kernel });
            spacing *= radix;
        }
        let rest = TileCore::new(length / spacing)?;
        for (k, slot) in rest.slots[1][..(length / spacing).div_ceil(2)].iter().enumerate() {
            place(k * spacing, points + slot);
        }
        let (start, points) = (points, points + rest.points);
        Some(Self { length, levels: made, rest: (rest, start), spectrum, mirrored, points })
    }

    pub(super) fn visits(&self) -> usize {
        let of_level =
            |level: &Level<V>| level.radix / 2 * (level.core.visits() + level.core.length());
        self.levels.iter().map(of_level).sum::<usize>() + self.rest.0.visits()
    }

    pub(super) fn method(&self) -> String {
        let radices = Vec::from_iter(self.levels.iter().map(|level| level.radix));
        match self.rest.0.length() {
            1 => format!("real radices {radices:?}"),
            _ => format!("real radices {radices:?}, then {}", self.rest.0.method()),
        }
    }

    /// The reals of a tile, with the spare one.
    pub(super) fn reals<'a>(&self, tile: &'a mut [Point<V>]) -> &'a mut [V] {
        let pairs = &mut tile[..self.length.div_ceil(2)];
        // SAFETY: a point is two vectors, with no padding.
        unsafe { slice::from_raw_parts_mut(pairs.as_mut_ptr().cast(), 2 * pairs.len()) }
    }

    /// Transforms the reals to the half spectrum.
    pub(super) fn forward(&self, tile: &mut [Point<V>], prefetcher: &mut Prefetcher) {
        let (any, pairs) = (tile[0].re, self.length.div_ceil(2));
        let (reals, tiles) = tile.split_at_mut(pairs);
        let reals = self.reals(reals);
        for level in &self.levels {
            let Level { radix, core, start, kernel, .. } = level;
            let tiles = &mut tiles[start - pairs..][..radix / 2 * core.points];
            kernel(level, reals, tiles, prefetcher);
            tiles.chunks_exact_mut(core.points).for_each(|tile| core.run(tile, prefetcher));
        }
        any.enable(
            #[inline(always)]
            || {
                let ((core, start), zero) = (&self.rest, any.constant(0.0));
                let rest = &mut tiles[start - pairs..][..core.points];
                for (&slot, &re) in core.slots[0][..core.length()].iter().zip(&*reals) {
                    rest[slot] = Point { re, im: zero };
                }
                core.run(rest, prefetcher);
                tiles[self.spectrum[0] - pairs].im = zero;
                for &slot in &self.mirrored {
                    tiles[slot - pairs] = tiles[slot - pairs].conjugate();
                }
            },
        );
    }

    /// Transforms the half spectrum of a Hermitian sequence to the reals.
    ///
    /// The sum of a Hermitian sequence's real and imaginary parts is a real sequence that holds
    /// both, as its even and its odd part. The forward transform keeps these two apart.
    pub(super) fn backward(&self, tile: &mut [Point<V>], prefetcher: &mut Prefetcher) {
        self.fold(tile, false);
        self.forward(tile, prefetcher);
        self.fold(tile, true);
    }

    /// Sets reals `k` and `length - k` to the sum and the difference of frequency `k`'s two parts.
    fn fold(&self, tile: &mut [Point<V>], conjugates: bool) {
        let (any, pairs) = (tile[0].re, self.length.div_ceil(2));
        let (reals, tiles) = tile.split_at_mut(pairs);
        let reals = &mut self.reals(reals)[..self.length];
        any.enable(
            #[inline(always)]
            || {
                let sign = any.constant(if conjugates { -1.0 } else { 1.0 });
                reals[0] = tiles[self.spectrum[0] - pairs].re;
                for (k, &slot) in self.spectrum.iter().enumerate().skip(1) {
                    let Point { re, im } = tiles[slot - pairs];
                    reals[k] = im.times_plus(sign, re);
                    reals[reals.len() - k] = im.times_plus(-sign, re);
                }
            },
        );
    }
}

/// Leaves the butterflies' real outputs at the start of `reals`, and puts the others in `tiles`.
fn level<V: Vector, const N: usize>(
    level: &Level<V>,
    reals: &mut [V],
    tiles: &mut [Point<V>],
    prefetcher: &mut Prefetcher,
) {
    let (any, slots) = (reals[0], &level.core.slots[0][..level.core.length()]);
    let (reals, tiles) = (reals[..N * slots.len()].as_mut_ptr(), tiles.as_mut_ptr());
    // SAFETY: there are `N` reals and `N / 2` twiddles for each slot, and `N / 2` tiles.
    any.enable(
        #[inline(always)]
        move || unsafe {
            let (pitch, table) = (level.core.points, level.twiddles.as_ptr());
            for (first, &slot) in slots.iter().enumerate() {
                let mut x = [any; N];
                unroll::<N>(
                    #[inline(always)]
                    |at| x[at] = *reals.add(first + at * slots.len()),
                );
                let y = real_butterfly(x);
                *reals.add(first) = y[0].re;
                unroll::<6>(
                    #[inline(always)]
                    |at| {
                        if at < N / 2 {
                            let twiddle = any.splat_point(*table.add(first * (N / 2) + at));
                            *tiles.add(at * pitch + slot) = y[at + 1] * twiddle;
                        }
                    },
                );
                prefetcher.step(N / 2);
            }
        },
    );
}
