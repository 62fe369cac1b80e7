//! The engine that fills its vectors from a single line, by the four-step algorithm.
//!
//! The line is viewed as a matrix, whose columns lie side by side in memory. Each tile of columns is
//! transformed and kept. Then each tile of rows is gathered from those with its twiddle factors, and
//! transformed. Its results lie side by side in the output, so the data is transposed only once.

use std::ops::Range;
use std::slice;

use core_types::Result;
use core_types::internal::with_scratch;

use super::access::Access;
use super::columns::Columns;
use super::line_core::{self, LineCore};
use super::pairs::Mixer;
use super::prefetch::{Prefetcher, Span};
use super::real_rows;
use super::rows::row_points;
use super::tile_core::{self, MAX_LENGTH, TileCore};
use super::vector::{MAX_LANES, Vector};
use super::{Engine, both};
use crate::arithmetic::{Point, Real};
use crate::butterflies::unroll;
use crate::planner::{Coding, Pass};
use crate::twiddles::root;

/// The cost of gathering a point, and the fixed cost of a tile, in the units of [`tile_core::cost`].
const GATHER_COST: usize = 28;
const TILE_COST: usize = 300;

/// The matrix that a line is viewed as.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Matrix {
    /// The estimated cost of one line.
    pub(super) cost: usize,
    rows: usize,
    columns: usize,
    /// The rows that the second step transforms. With real columns the others are their mirror image.
    needed_rows: usize,
}

impl Matrix {
    /// The cheapest matrix whose sides each fill a vector and fit a tile.
    pub(super) fn choose<V: Vector>(pass: &Pass) -> Option<Self> {
        let is_real = pass.codings.contains(&Coding::Real);
        let matrix = |rows: usize| {
            let columns = pass.length / rows;
            let needed_rows = if is_real { rows.div_ceil(2) } else { rows };
            if columns.min(needed_rows) < V::LANES {
                return None;
            }
            let [first, second] = [columns, needed_rows].map(|lines| lines.div_ceil(V::LANES));
            let fixed = |length| TILE_COST + line_core::cache_cost::<V>(length);
            let gather = GATHER_COST * first * V::LANES;
            let cost = first * (line_core::cost(rows, is_real)? + fixed(needed_rows))
                + second * (tile_core::cost(columns)? + gather + fixed(columns));
            Some(Self { cost, rows, columns, needed_rows })
        };
        let divisors = (1..=MAX_LENGTH.min(pass.length)).filter(|&n| pass.length.is_multiple_of(n));
        divisors.filter_map(matrix).min().filter(|_| pass.twiddle.is_none())
    }
}

/// The first line of each tile. The last tile overlaps the one before it, so that it is full too.
fn tile_starts<V: Vector>(lines: usize) -> impl Iterator<Item = usize> + Clone {
    (0..lines.div_ceil(V::LANES)).map(move |tile| (tile * V::LANES).min(lines - V::LANES))
}

pub(super) struct WithinLine<V: Vector> {
    zero: V,
    matrix: Matrix,
    down: LineCore<V>,
    across: TileCore<V>,
    /// For each lane of each tile of columns, its position in a tile of rows, and its twiddle
    /// factors for the first tile of rows.
    slots: Vec<usize>,
    twiddles: Vec<Point<V>>,
    /// For each tile of rows, what each of those twiddle factors must be multiplied by.
    roots: Vec<Point<V::Scalar>>,
    mixer: Option<Mixer<V>>,
}

impl<T: Real, V: Vector<Scalar = T>> WithinLine<V> {
    pub(super) fn new(zero: V, pass: &Pass, matrix: Matrix) -> Option<Self> {
        let is_real = pass.codings.contains(&Coding::Real);
        let (down, across) = (LineCore::new(matrix.rows, is_real)?, TileCore::new(matrix.columns)?);
        // Reals are read into the lanes as they are, with no shuffle that would reorder them.
        let line_of = |lane| if is_real { lane } else { V::line_of(lane) };
        let lanes = |start| (0..V::LANES).map(move |lane| start + line_of(lane));
        let columns = Vec::from_iter(tile_starts::<V>(matrix.columns).flat_map(lanes));
        let twiddle = |row: usize, column: &usize| Point::of(root(row * column, pass.length));
        let roots = tile_starts::<V>(matrix.needed_rows)
            .flat_map(|row| columns.iter().map(move |column| twiddle(row, column)));
        Some(Self {
            zero,
            matrix,
            slots: columns.iter().map(|&column| across.slots[0][column]).collect(),
            twiddles: columns.iter().map(|at| zero.gather(|row| twiddle(row, at))).collect(),
            roots: roots.collect(),
            mixer: pass.codings.contains(&Coding::Paired).then(|| Mixer::new(zero, pass)),
            down,
            across,
        })
    }

    /// The points of all the tiles of columns.
    fn kept_points(&self) -> usize {
        self.matrix.columns.div_ceil(V::LANES) * self.down.points()
    }

    unsafe fn transform_columns(
        &self,
        (line, factors): (*mut T, [T; 2]),
        mut kept: &mut [Point<V>],
        prefetcher: &mut Prefetcher,
    ) {
        let Matrix { rows, columns, .. } = self.matrix;
        for start in tile_starts::<V>(columns) {
            let tile = kept.split_off_mut(..self.down.points()).expect("each tile is kept");
            // SAFETY: the caller guarantees the line, and each tile is within the matrix.
            unsafe {
                match &self.down {
                    LineCore::Complex(core) => {
                        let (first, stride) = (line.add(2 * start), 2 * columns as isize);
                        let from = Columns { first, stride, factors, streams: false };
                        core.run_between([Some(&from), None], tile, prefetcher);
                    }
                    LineCore::Real(core) => {
                        let (any, reals) = (self.zero, &mut core.reals(tile)[..rows]);
                        any.enable(
                            #[inline(always)]
                            move || {
                                for (row, real) in reals.iter_mut().enumerate() {
                                    *real = any.read(line.add(row * columns + start))
                                        * any.splat(factors[0]);
                                }
                            },
                        );
                        core.forward(tile, prefetcher);
                    }
                }
            }
        }
    }

    /// Fills `tile` with the rows from `start` on, times their twiddle factors.
    fn gather_rows(
        &self,
        kept: &[Point<V>],
        start: usize,
        roots: &[Point<T>],
        tile: &mut [Point<V>],
        prefetcher: &mut Prefetcher,
    ) {
        let (any, pitch) = (self.zero, self.down.points());
        let (rows, tile) =
            (self.down.spectrum()[start..start + V::LANES].as_ptr(), tile.as_mut_ptr());
        let (slots, twiddles) = (self.slots.as_ptr(), self.twiddles.as_ptr());
        // SAFETY: the three tables have an entry for each lane of each kept tile, and each position
        // is in its tile.
        any.enable(
            #[inline(always)]
            move || unsafe {
                let mut positions = [0; MAX_LANES];
                unroll::<MAX_LANES>(
                    #[inline(always)]
                    |lane| {
                        if lane < V::LANES {
                            positions[lane] = *rows.add(V::line_of(lane));
                        }
                    },
                );
                for column in (0..roots.len()).step_by(V::COLUMNS) {
                    let first = kept.as_ptr().add(column / V::LANES * pitch).cast::<T>();
                    let first = first.add(column % V::LANES);
                    let re = any.read_columns(
                        #[inline(always)]
                        |lane| first.add(2 * V::LANES * positions[lane]),
                    );
                    let im = any.read_columns(
                        #[inline(always)]
                        |lane| first.add(2 * V::LANES * positions[lane] + V::LANES),
                    );
                    unroll::<MAX_LANES>(
                        #[inline(always)]
                        |at| {
                            if at < V::COLUMNS {
                                let root = any.splat_point(*roots.get_unchecked(column + at));
                                *tile.add(*slots.add(column + at)) =
                                    Point { re: re[at], im: im[at] }
                                        * (root * *twiddles.add(column + at));
                            }
                        },
                    );
                    prefetcher.step(V::COLUMNS);
                }
            },
        );
    }

    /// Transforms a line from one address to another, which may be the same. Each comes with its
    /// factors. Of the spectrum of reals, only the points of the needed rows are written.
    unsafe fn transform(
        &self,
        [from, (line, factors)]: [(*mut T, [T; 2]); 2],
        tiles: &mut [Point<V>],
        prefetcher: &mut Prefetcher,
    ) {
        let (kept, tile) = tiles.split_at_mut(self.kept_points());
        let mut roots = &self.roots[..];
        // SAFETY: the caller guarantees both lines, and each tile is within the matrix.
        unsafe {
            self.transform_columns(from, kept, prefetcher);
            for start in tile_starts::<V>(self.matrix.needed_rows) {
                let roots = roots.split_off(..self.slots.len()).expect("each tile has roots");
                self.gather_rows(kept, start, roots, tile, prefetcher);
                let (first, stride) = (line.add(2 * start), 2 * self.matrix.rows as isize);
                let to = Columns { first, stride, factors, streams: false };
                self.across.run_between([None, Some(&to)], tile, prefetcher);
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
        let (length, rows) = (pass.length, self.matrix.rows);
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
            match (pass.codings, &self.mixer) {
                ([Coding::Paired, _], Some(mixer)) => {
                    mixer.mix_line(None, [from.0, in_row.0], [from.1, ones]);
                    self.transform([in_row, to], tiles, prefetcher);
                }
                ([_, Coding::Paired], Some(mixer)) => {
                    self.transform([from, (to.0, ones)], tiles, prefetcher);
                    mixer.mix_line(None, [to.0; 2], [ones, to.1]);
                }
                ([Coding::Real, _], _) => {
                    self.transform([from, (spare.0, to.1)], tiles, prefetcher);
                    real_rows::complete_half(self.zero, [spare.0, to.0], [rows, length]);
                }
                ([_, Coding::Real], _) => {
                    real_rows::fold(self.zero, [from.0, spare.0], length, from.1);
                    self.transform([spare, spare], tiles, prefetcher);
                    real_rows::complete_half(self.zero, [spare.0; 2], [rows, length]);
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
        let points = self.kept_points() + self.across.points;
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
                            / if matches!(self.down, LineCore::Real(_)) { 2 } else { 1 };
                        start.map_or(Span::default(), |start| Span::dense(start.cast(), bytes))
                    };
                    prefetcher.aim(both(|side| next(&sides[side])), self.visits(1));
                }
                self.run_line(sides, line, (tiles, bytemuck::cast_slice_mut(row)), prefetcher);
            }
        })
    }

    fn visits(&self, lines: usize) -> usize {
        let Matrix { columns, needed_rows, .. } = self.matrix;
        let first = columns.div_ceil(V::LANES) * (self.down.visits() + needed_rows);
        lines * (first + needed_rows.div_ceil(V::LANES) * (self.across.visits() + 2 * columns))
    }

    fn method(&self) -> String {
        let (down, across) = (self.down.method(), self.across.method());
        format!("{down} by {across}, within each line in {}", V::NAME)
    }

    fn table_bytes(&self) -> usize {
        size_of_val(&self.twiddles[..]) + size_of_val(&self.roots[..])
    }
}
