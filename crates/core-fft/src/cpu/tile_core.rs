//! The transform of a tile, of any length: directly, or as a convolution.

use core_types::Complex;

use super::prefetch::Prefetcher;
use super::stages::{Stages, choose_radices, splat};
use super::vector::Vector;
use crate::arithmetic::Point;
use crate::planner::factors::{is_smooth, smooth_lengths};
use crate::twiddles::{chirp, chirp_filter, root, scaled_spectrum};

/// A convolution uses two tiles, and longer ones would not fit in the L2 cache.
const MAX_CONVOLUTION_LENGTH: usize = 4096;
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

impl<V: Vector> TileCore<V> {
    pub(super) fn new(length: usize) -> Option<Self> {
        let convolution = |size: usize| {
            let cost = choose_radices(size).filter(|_| size <= MAX_CONVOLUTION_LENGTH)?.0;
            Some(((2 * cost + CONVOLUTION_COST) * size, size))
        };
        let direct = choose_radices(length).map(|(cost, _)| (cost * length, length));
        let rader =
            convolution(length.max(2) - 1).filter(|_| length > 2 && !is_smooth(length, length - 1));
        let padded = smooth_lengths(2 * length - 1).into_iter().filter_map(convolution);
        let (_, size) = direct.into_iter().chain(rader).chain(padded).min()?;

        let stages = Stages::new(size)?;
        let (order, natural) = (stages.order(), Vec::from_iter(0..length));
        // A convolution's result is in a second tile. It is in reverse order, because a forward
        // transform stands in for the inverse.
        let (second, mut slots) = (size + 1, [natural, order.clone()]);
        let (method, filter) = if size == length {
            (Method::Direct, Vec::new())
        } else if size < length {
            let powers = powers_of_generator(length);
            slots = [vec![size; length], vec![second + size; length]];
            for (exponent, &power) in powers.iter().enumerate() {
                (slots[0][power], slots[1][power]) = (exponent, second + order[exponent]);
            }
            let inverses = (0..size).map(|exponent| root(powers[(size - exponent) % size], length));
            (Method::Rader, scaled_spectrum(inverses.collect()))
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
                        |(point, &by)| *point = *point * splat(any, by),
                    );
                    first[chirp.len()..].fill(splat(any, Point::default()));
                }
                self.stages.run(&mut first[..size], prefetcher);
                for (product, &(by, slot)) in second.iter_mut().zip(&self.filter) {
                    *product = first[slot] * splat(any, by);
                }
                if let Method::Rader = self.method {
                    // Adding input 0 to the zero frequency of the product adds it to every output.
                    (second[0], second[size]) = (second[0] + first[size], first[0] + first[size]);
                }
                self.stages.run(&mut second[..size], prefetcher);
                if let Method::Bluestein { chirp } = &self.method {
                    for (&slot, &by) in self.slots[1].iter().zip(chirp) {
                        tile[slot] = tile[slot] * splat(any, by);
                    }
                }
            },
        );
    }
}

/// The powers of the smallest primitive root modulo `prime`, starting with 1.
fn powers_of_generator(prime: usize) -> Vec<usize> {
    let cycle = |base: usize| {
        Vec::from_iter(std::iter::successors(Some(1), |power| {
            Some(power * base % prime).filter(|&next| next != 1)
        }))
    };
    (2..prime).map(cycle).find(|powers| powers.len() == prime - 1).expect("a prime has a generator")
}
