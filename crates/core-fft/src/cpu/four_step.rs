//! The transform of one line by the four-step algorithm.
//!
//! The line is viewed as a matrix, whose columns lie side by side in memory. Each tile of columns is
//! transformed and kept. Then each tile of rows is gathered from those with its twiddle factors, and
//! transformed. Its results lie side by side in the output, so the data is transposed only once.

use super::columns::Columns;
use super::line_core::{self, LineCore};
use super::prefetch::Prefetcher;
use super::tile_core::{self, MAX_LENGTH, TileCore};
use super::vector::{MAX_LANES, Vector, tile_starts};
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
        divisors.filter_map(matrix).min()
    }
}

pub(super) struct FourStep<V: Vector> {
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
}

impl<T: Real, V: Vector<Scalar = T>> FourStep<V> {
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
    ///
    /// # Safety
    /// Both lines have the length, and nothing else is using the second.
    pub(super) unsafe fn run(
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

    /// The points of the tiles that it works in.
    pub(super) fn points(&self) -> usize {
        self.kept_points() + self.across.points
    }

    pub(super) fn rows(&self) -> usize {
        self.matrix.rows
    }

    pub(super) fn visits(&self) -> usize {
        let Matrix { columns, needed_rows, .. } = self.matrix;
        columns.div_ceil(V::LANES) * (self.down.visits() + needed_rows)
            + needed_rows.div_ceil(V::LANES) * (self.across.visits() + 2 * columns)
    }

    pub(super) fn method(&self) -> String {
        format!("{} by {}", self.down.method(), self.across.method())
    }
}
