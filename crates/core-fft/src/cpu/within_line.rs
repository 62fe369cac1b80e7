//! The engine that fills its vectors from a single line.

use std::ops::Range;
use std::slice;

use core_types::Result;
use core_types::internal::with_scratch;

use super::access::Access;
use super::decimation::{self, Decimation};
use super::four_step::{FourStep, Matrix};
use super::pairs::Mixer;
use super::prefetch::{Prefetcher, Span};
use super::rows::row_points;
use super::vector::Vector;
use super::{Engine, both, real_rows};
use crate::arithmetic::{Point, Real};
use crate::operand::Dims;
use crate::planner::{Coding, Pass};

/// What mixing a vector of pairs costs here beyond its cost in a tile across lines, in the units of
/// [`super::stages::radix_cost`].
const MIXING_COST: usize = 14;

/// A way to transform a line, before its tables are made.
pub(super) enum Way {
    Decimation(Dims<usize>),
    FourStep(Matrix),
}

/// Each way that suits a pass, with the estimated cost of one line.
pub(super) fn ways<V: Vector>(pass: &Pass) -> impl Iterator<Item = (usize, Way)> {
    let ways = pass.twiddle.is_none().then(|| {
        let radices = decimation::choose::<V>(pass.length);
        [
            radices.map(|(cost, radices)| (cost, Way::Decimation(radices))),
            Matrix::choose::<V>(pass).map(|matrix| (matrix.cost, Way::FourStep(matrix))),
        ]
    });
    let mixed = if pass.codings.contains(&Coding::Paired) { pass.length / V::LANES } else { 0 };
    ways.into_iter().flatten().flatten().map(move |(cost, way)| (cost + MIXING_COST * mixed, way))
}

enum Method<V: Vector> {
    Decimation(Decimation<V>),
    FourStep(Box<FourStep<V>>),
}

pub(super) struct WithinLine<V: Vector> {
    zero: V,
    method: Method<V>,
    mixer: Option<Mixer<V>>,
    /// The points of the method's tiles.
    points: usize,
    visits: usize,
}

impl<T: Real, V: Vector<Scalar = T>> WithinLine<V> {
    pub(super) fn new(zero: V, pass: &Pass, way: Way) -> Option<Self> {
        let (points, visits, method) = match way {
            Way::Decimation(radices) => {
                let method = Decimation::new(zero, radices);
                (method.points(), method.visits(), Method::Decimation(method))
            }
            Way::FourStep(matrix) => {
                let method = Box::new(FourStep::new(zero, pass, matrix)?);
                (method.points(), method.visits(), Method::FourStep(method))
            }
        };
        let mixer = pass.codings.contains(&Coding::Paired).then(|| Mixer::new(zero, pass));
        Some(Self { zero, method, mixer, points, visits })
    }

    unsafe fn transform(
        &self,
        lines: [(*mut T, [T; 2]); 2],
        tiles: &mut [Point<V>],
        prefetcher: &mut Prefetcher,
    ) {
        // SAFETY: the caller guarantees both lines.
        unsafe {
            match &self.method {
                Method::Decimation(method) => method.run(lines, tiles, prefetcher),
                Method::FourStep(method) => method.run(lines, tiles, prefetcher),
            }
        }
    }

    /// `row` has room for the points of either side, and holds those of a side that vector code
    /// cannot access directly.
    unsafe fn run_line(
        &self,
        sides: &[Access<'_, T>; 2],
        line: usize,
        (tiles, row): (&mut [Point<V>], &mut [Point<T>]),
        prefetcher: &mut Prefetcher,
    ) {
        let (pass, lines, ones) = (sides[0].pass, line..line + 1, [T::of(1.0); 2]);
        let direct = both(|side| Some((sides[side].contiguous_line(line)?, sides[side].factors)));
        let length = pass.length;
        // SAFETY: the caller's promise. `row` has `2 * length` points if the line has an odd number
        // of reals, so the second half is spare.
        unsafe {
            if direct[0].is_none() {
                sides[0].read_rows(lines.clone(), row);
                if pass.codings[0] == Coding::Real {
                    real_rows::pack(&mut row[..length]);
                }
            }
            let in_row = (row.as_mut_ptr().cast::<T>(), ones);
            let spare = (in_row.0.wrapping_add(2 * length), ones);
            let [from, to] = both(|side| direct[side].unwrap_or(in_row));
            match (pass.codings, &self.mixer, &self.method) {
                ([Coding::Paired, _], Some(mixer), _) => {
                    mixer.mix_line(None, [from.0, in_row.0], [from.1, ones]);
                    self.transform([in_row, to], tiles, prefetcher);
                }
                ([_, Coding::Paired], Some(mixer), _) => {
                    self.transform([from, (to.0, ones)], tiles, prefetcher);
                    mixer.mix_line(None, [to.0; 2], [ones, to.1]);
                }
                ([Coding::Real, _], _, Method::FourStep(method)) => {
                    self.transform([from, (spare.0, to.1)], tiles, prefetcher);
                    real_rows::complete_half(self.zero, [spare.0, to.0], [method.rows(), length]);
                }
                ([_, Coding::Real], _, Method::FourStep(method)) => {
                    real_rows::fold(self.zero, [from.0, spare.0], length, from.1);
                    self.transform([spare, spare], tiles, prefetcher);
                    real_rows::complete_half(self.zero, [spare.0; 2], [method.rows(), length]);
                    real_rows::fold(self.zero, [spare.0, to.0], length, [to.1[0], -to.1[0]]);
                }
                _ => self.transform([from, to], tiles, prefetcher),
            }
            if direct[1].is_none() {
                if pass.codings[1] == Coding::Real {
                    real_rows::unpack(&mut row[..length]);
                }
                sides[1].write_rows(lines, row);
            }
        }
    }
}

impl<T: Real, V: Vector<Scalar = T>> Engine<T> for WithinLine<V> {
    unsafe fn run(
        &self,
        pass: &Pass,
        sides: &[Access<'_, T>; 2],
        lines: Range<usize>,
        prefetcher: &mut Prefetcher,
    ) -> Result<()> {
        let points = self.points;
        let is_direct = sides.iter().all(|side| side.contiguous_line(0).is_some());
        let row = match pass.codings {
            [Coding::Real, _] | [_, Coding::Real] => 2 * pass.length,
            [Coding::Complex | Coding::Packed, _] if is_direct => 0,
            _ => row_points(pass, 0).max(row_points(pass, 1)),
        };
        let tile_bytes = points * size_of::<Point<V>>();
        // SAFETY: scratch memory is aligned, any bit pattern is a valid vector, and the caller
        // guarantees exclusive use of the lines.
        with_scratch(tile_bytes + row * size_of::<Point<T>>(), |bytes| unsafe {
            let (tiles, row) = bytes.split_at_mut(tile_bytes);
            let tiles = slice::from_raw_parts_mut(tiles.as_mut_ptr().cast(), points);
            for line in lines.clone() {
                if prefetcher.is_by_tiles && lines.len() > 1 {
                    let next = |side: &Access<'_, T>| {
                        let start = side.contiguous_line(line + 1).filter(|_| line + 1 < lines.end);
                        let bytes = pass.length * size_of::<Point<T>>()
                            / if pass.codings.contains(&Coding::Real) { 2 } else { 1 };
                        start.map_or(Span::default(), |start| Span::dense(start.cast(), bytes))
                    };
                    prefetcher.aim(both(|side| next(&sides[side])), self.visits);
                }
                self.run_line(sides, line, (tiles, bytemuck::cast_slice_mut(row)), prefetcher);
            }
        })
    }

    fn visits(&self, lines: usize) -> usize {
        lines * self.visits
    }

    fn method(&self) -> String {
        let method = match &self.method {
            Method::Decimation(method) => method.method(),
            Method::FourStep(method) => method.method(),
        };
        format!("{method}, within each line in {}", V::NAME)
    }

    fn table_bytes(&self) -> usize {
        self.points * size_of::<Point<V>>()
    }
}
