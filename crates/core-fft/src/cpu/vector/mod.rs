//! The SIMD vector types of each processor. Each lane holds a different line.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) mod lanes;

use crate::arithmetic::{Point, Real, Value};
use crate::butterflies::unroll;

/// The most lanes of any vector.
pub(super) const MAX_LANES: usize = 16;

/// A value of this type proves that the processor has its instructions.
pub(super) trait Vector: Shuffles + Value + Send + Sync + 'static {
    const NAME: &'static str;

    /// Runs `body`, which is inlined, with this vector type's target features enabled.
    fn enable<R>(self, body: impl FnOnce() -> R) -> R;
    fn splat(self, scalar: Self::Scalar) -> Self;
    fn reversed(self) -> Self;

    /// # Safety
    /// A whole vector is readable at `from`.
    #[inline(always)]
    unsafe fn read(self, from: *const Self::Scalar) -> Self {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    /// With `streams` the store is non-temporal, where the processor can bypass its cache.
    ///
    /// # Safety
    /// A whole vector is writable at `to`. With `streams` it is aligned, and a fence follows.
    #[inline(always)]
    unsafe fn write(self, to: *mut Self::Scalar, streams: bool) {
        // SAFETY: the caller's promise.
        unsafe { if streams { self.stream(to) } else { to.cast::<Self>().write_unaligned(self) } }
    }

    /// Reads one point for each line, from consecutive points in memory.
    ///
    /// # Safety
    /// `LANES` points are readable at `from`.
    #[inline(always)]
    unsafe fn read_points(self, from: *const Self::Scalar) -> Point<Self> {
        // SAFETY: the caller's promise.
        let [re, im] = unsafe { self.read(from).deinterleave(self.read(from.add(Self::LANES))) };
        Point { re, im }
    }

    /// The reverse of [`read_points`](Self::read_points).
    ///
    /// # Safety
    /// As for [`write`](Self::write), for two vectors.
    #[inline(always)]
    unsafe fn write_points(points: Point<Self>, to: *mut Self::Scalar, streams: bool) {
        let [low, high] = points.re.interleave(points.im);
        // SAFETY: the caller's promise.
        unsafe {
            low.write(to, streams);
            high.write(to.add(Self::LANES), streams);
        }
    }

    #[inline(always)]
    fn reversed_points(points: Point<Self>) -> Point<Self> {
        Point { re: points.re.reversed(), im: points.im.reversed() }
    }

    #[inline(always)]
    fn splat_point(self, point: Point<Self::Scalar>) -> Point<Self> {
        Point { re: self.splat(point.re), im: self.splat(point.im) }
    }

    /// The vector of the point that `of_line` gives for each line.
    #[inline(always)]
    fn gather(self, of_line: impl Fn(usize) -> Point<Self::Scalar>) -> Point<Self> {
        let mut points = [Point::default(); MAX_LANES];
        unroll::<MAX_LANES>(
            #[inline(always)]
            |line| {
                if line < Self::LANES {
                    points[line] = of_line(line);
                }
            },
        );
        // SAFETY: the array has at least `LANES` points.
        unsafe { self.read_points(points.as_ptr().cast()) }
    }
}

/// The moves between lanes, whose best form differs most from one instruction set to another.
pub(super) trait Shuffles: Copy {
    type Scalar: Real;
    const LANES: usize = size_of::<Self>() / size_of::<Self::Scalar>();
    /// How many scalars of each row [`read_columns`](Self::read_columns) takes.
    const COLUMNS: usize = Self::LANES;

    /// The line that a lane holds. This permutation is its own inverse, and the mirror image of
    /// itself, so reversing the lanes reverses the lines.
    #[inline(always)]
    fn line_of(lane: usize) -> usize {
        lane
    }

    /// Moves each lane to the place of its line, or back.
    #[inline(always)]
    fn in_line_order(self) -> Self {
        self
    }

    /// Takes real and imaginary parts, and gives their points in the order of the lines.
    fn interleave(self, other: Self) -> [Self; 2];
    fn deinterleave(self, other: Self) -> [Self; 2];

    /// Transposes the square of the first `LANES` vectors. The default is rounds of a perfect
    /// shuffle, which needs each line in the lane of its own number.
    #[inline(always)]
    fn transposed(mut rows: [Self; MAX_LANES]) -> [Self; MAX_LANES] {
        unroll::<4>(
            #[inline(always)]
            |round| {
                if 1 << round < Self::LANES {
                    let old = rows;
                    unroll::<8>(
                        #[inline(always)]
                        |at| {
                            if at < Self::LANES / 2 {
                                [rows[2 * at], rows[2 * at + 1]] =
                                    old[at].interleave(old[at + Self::LANES / 2]);
                            }
                        },
                    );
                }
            },
        );
        rows
    }

    /// Reads `COLUMNS` scalars from the row of each lane, and gives a vector for each column.
    ///
    /// # Safety
    /// Those scalars are readable.
    #[inline(always)]
    unsafe fn read_columns(
        self,
        row_of_lane: impl Fn(usize) -> *const Self::Scalar,
    ) -> [Self; MAX_LANES] {
        let mut rows = [self; MAX_LANES];
        unroll::<MAX_LANES>(
            #[inline(always)]
            |lane| {
                if lane < Self::LANES {
                    // SAFETY: the caller's promise.
                    rows[lane] = unsafe { row_of_lane(lane).cast::<Self>().read_unaligned() };
                }
            },
        );
        Self::transposed(rows)
    }

    /// # Safety
    /// `to` is aligned and writable, and a fence comes before anything else uses it.
    #[inline(always)]
    unsafe fn stream(self, to: *mut Self::Scalar) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<Self>().write(self) }
    }
}

/// The first line of each tile. The last tile overlaps the one before it, so that it is full too.
#[inline(always)]
pub(super) fn tile_starts<V: Vector>(lines: usize) -> impl Iterator<Item = usize> {
    (0..lines.div_ceil(V::LANES)).map(move |tile| (tile * V::LANES).min(lines - V::LANES))
}

/// A scalar is the vector of a processor for which we have no other.
macro_rules! scalars {
    ($($scalar:ty),*) => {$(
        impl Shuffles for $scalar {
            type Scalar = Self;

            fn interleave(self, other: Self) -> [Self; 2] {
                [self, other]
            }

            fn deinterleave(self, other: Self) -> [Self; 2] {
                [self, other]
            }
        }

        impl Vector for $scalar {
            const NAME: &'static str = "scalars";

            fn enable<R>(self, body: impl FnOnce() -> R) -> R {
                body()
            }

            fn splat(self, scalar: Self) -> Self {
                scalar
            }

            fn reversed(self) -> Self {
                self
            }
        }
    )*};
}
scalars!(f32, f64);
