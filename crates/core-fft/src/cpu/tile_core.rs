//! The transform of a tile, of any length: directly, or as a convolution.

use core_types::Complex;

use super::columns::Columns;
use super::prefetch::Prefetcher;
use super::stages::{Stages, choose_radices};
use super::vector::Vector;
use crate::arithmetic::Point;
use crate::planner::factors::{is_smooth, smooth_lengths};
use crate::twiddles::{Rader, chirp, chirp_filter};

/// A longer tile would not fit in the L2 cache.
pub(super) const MAX_LENGTH: usize = 4096;
/// The extra cost per point of a convolution's multiplications and reordering.
const CONVOLUTION_COST: usize = 12;

enum Method<T> {
    Direct,
    /// For a prime length: a cyclic convolution of all points but the first, ordered by the powers
    /// of a primitive root.
    Rader,
    Bluestein {
        chirp: Vec<Point<T>>,
    },
}

pub(super) struct TileCore<V: Vector> {
    stages: Stages<V>,
    method: Method<V::Scalar>,
    /// Each point of the filter's spectrum, and the position in the tile of the point that it
    /// multiplies.
    filter: Vec<(Point<V::Scalar>, usize)>,
    /// The position in the tile of each input point, and of each output frequency. Each list ends
    /// with a spare position, for the extra point of a half spectrum.
    pub(super) slots: [Vec<usize>; 2],
    /// The points of the whole tile.
    pub(super) points: usize,
}

/// The cost of the cheapest method, and the length of the stages that it runs.
fn cheapest_method(length: usize) -> Option<(usize, usize)> {
    if length > MAX_LENGTH {
        return None;
    }
    let direct = choose_radices(length).map(|(cost, _)| (cost * length, length));
    if is_smooth(length, 13) {
        return direct;
    }
    let convolution = |size: usize| {
        let cost = (size <= MAX_LENGTH).then(|| choose_radices(size))??.0;
        Some(((2 * cost + CONVOLUTION_COST) * size, size))
    };
    let rader = convolution(length - 1).filter(|_| !is_smooth(length, length - 1));
    let padded = smooth_lengths(2 * length - 1).into_iter().filter_map(convolution);
    direct.into_iter().chain(rader).chain(padded).min()
}

/// The estimated cost of one transform, in the units of [`super::stages::radix_cost`]. It is
/// `None` if a tile cannot have this length.
pub(super) fn cost(length: usize) -> Option<usize> {
    cheapest_method(length).map(|(cost, _)| cost)
}

impl<V: Vector> TileCore<V> {
    pub(super) fn new(length: usize) -> Option<Self> {
        let (_, size) = cheapest_method(length)?;
        let stages = Stages::new(size)?;
        let (order, natural) = (stages.order.clone(), Vec::from_iter(0..length));
        // A convolution's result is in a second tile. It is in reverse order, because a forward
        // transform stands in for the inverse.
        let (second, mut slots) = (size + 1, [natural, order.clone()]);
        let (method, filter) = if size == length {
            (Method::Direct, Vec::new())
        } else if size < length {
            let Rader { order: powers, filter } = Rader::new(length);
            slots = [vec![size; length], vec![second + size; length]];
            for (exponent, &power) in powers.iter().enumerate() {
                (slots[0][power], slots[1][power]) = (exponent, second + order[exponent]);
            }
            (Method::Rader, filter)
        } else {
            slots[1] = (0..length).map(|k| second + order[(size - k) % size]).collect();
            let chirp = (0..length).map(|n| Point::of(chirp(n, length))).collect();
            (Method::Bluestein { chirp }, chirp_filter(length, size))
        };
        let spare = if filter.is_empty() { size } else { 2 * second };
        slots.iter_mut().for_each(|slots| slots.push(spare));
        let filter = filter.into_iter().map(|by: Complex<f64>| Point::of(by)).zip(order).collect();
        Some(Self { stages, method, filter, slots, points: spare + 1 })
    }

    pub(super) fn length(&self) -> usize {
        self.slots[0].len() - 1
    }

    pub(super) fn is_direct(&self) -> bool {
        self.filter.is_empty()
    }

    pub(super) fn visits(&self) -> usize {
        self.stages.visits() * if self.filter.is_empty() { 1 } else { 2 }
    }

    pub(super) fn method(&self) -> String {
        let method = match self.method {
            Method::Direct => "",
            Method::Rader => "Rader's method with ",
            Method::Bluestein { .. } => "Bluestein's method with ",
        };
        format!("{method}radices {:?}", self.stages.radices)
    }

    /// As [`run`](Self::run) for one transform, but it first loads the tile if `columns` has an
    /// input, and ends by storing it if there is an output. Where it can, it does both as part of
    /// the first and the last stage.
    ///
    /// # Safety
    /// The lines have this length, and nothing else is using those of the output.
    pub(super) unsafe fn run_between(
        &self,
        columns: [Option<&Columns<V::Scalar>>; 2],
        tile: &mut [Point<V>],
        prefetcher: &mut Prefetcher,
    ) {
        let ([from, to], length, tile) = (columns, self.length(), &mut tile[..self.points]);
        let [reads, writes] =
            if self.is_direct() { self.stages.takes_columns() } else { [false; 2] };
        let writes = writes && to.is_some_and(|to| !to.streams);
        // SAFETY: the caller's promise, and each slot is in the tile.
        unsafe {
            if let Some(from) = from.filter(|_| !reads) {
                from.load(tile, &self.slots[0][..length], prefetcher);
            }
            if self.is_direct() {
                let fused = [from.filter(|_| reads), to.filter(|_| writes)];
                self.stages.run_between(fused, tile, prefetcher);
            } else {
                self.run(tile, prefetcher);
            }
            if let Some(to) = to.filter(|_| !writes) {
                to.store(tile, &self.slots[1][..length], prefetcher);
            }
        }
    }

    /// With the direct method, `tile` may hold several consecutive transforms, followed by one
    /// spare point.
    pub(super) fn run(&self, tile: &mut [Point<V>], prefetcher: &mut Prefetcher) {
        let (any, size) = (tile[0].re, self.filter.len());
        if size == 0 {
            let points = tile.len() - 1;
            return self.stages.run(&mut tile[..points], prefetcher);
        }
        any.enable(
            #[inline(always)]
            || {
                let (first, second) = tile.split_at_mut(size + 1);
                if let Method::Bluestein { chirp } = &self.method {
                    first.iter_mut().zip(chirp).for_each(
                        #[inline(always)]
                        |(point, &by)| *point = *point * any.splat_point(by),
                    );
                    first[chirp.len()..].fill(any.splat_point(Point::default()));
                }
                self.stages.run(&mut first[..size], prefetcher);
                for (product, &(by, slot)) in second.iter_mut().zip(&self.filter) {
                    *product = first[slot] * any.splat_point(by);
                }
                if let Method::Rader = self.method {
                    // Adding input 0 to the zero frequency of the product adds it to every output.
                    (second[0], second[size]) = (second[0] + first[size], first[0] + first[size]);
                }
                self.stages.run(&mut second[..size], prefetcher);
                if let Method::Bluestein { chirp } = &self.method {
                    for (&slot, &by) in self.slots[1].iter().zip(chirp) {
                        tile[slot] = tile[slot] * any.splat_point(by);
                    }
                }
            },
        );
    }
}
