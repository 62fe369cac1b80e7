//! Callbacks, on a run of elements at a time.

use super::access::{Access, Run};
use super::memory::Memory;
use crate::CallbackData;
use crate::arithmetic::{Point, Real};
use crate::callback::Step;
use crate::operand::Storage;

const CHUNK: usize = 128;

/// # Safety
/// `points` are those of `run`, which is within the side's operand.
pub(super) unsafe fn apply<T: Real>(access: &Access<'_, T>, run: Run, points: &mut [Point<T>]) {
    let data = &access.leased.data[access.side];
    let mut tensor = 0;
    for step in access.steps {
        let real = |re| Point { re, im: T::default() };
        let power = |point: Point<T>| point.re * point.re + point.im * point.im;
        match *step {
            Step::Window { .. } | Step::Multiply { .. } => {
                let conjugates = matches!(step, Step::Multiply { conjugates: true, .. });
                let pattern = access.leased.data_pattern(access.side, tensor);
                let memory = Memory::new(pattern, [data[tensor].1.as_ptr().cast(); 2]);
                let (start, stride) = run.under(&pattern.strides);
                // SAFETY: the tensor has the operand's shape, and was checked to be of its precision.
                unsafe { multiply(points, memory, [start, stride], conjugates) };
            }
            Step::Scale(bits) => {
                map(points, |point| point.scaled([T::of(f64::from_bits(bits)); 2]))
            }
            Step::Conjugate => map(points, Point::conjugate),
            Step::RealPart => map(points, |point| real(point.re)),
            Step::Magnitude => map(points, |point| real(T::of(magnitude(point)))),
            Step::Power => map(points, |point| real(power(point))),
            Step::LogPower { floor } => map(points, |point| {
                let (power, floor): (f64, _) = (power(point).into(), f64::from_bits(floor));
                real(T::of(10.0 * if power < floor { floor } else { power }.log10()))
            }),
            Step::Closure { ref body, tensors } => {
                let (first, step) = run.under(&access.pattern.row_major());
                let data = CallbackData(&data[tensor..tensor + tensors]);
                for (at, point) in (0..).zip(&mut *points) {
                    *point = Point::of(body.0(point.widen(), (first + at * step) as usize, &data));
                }
            }
            Step::Dialect { .. } => unreachable!("the plan refused it"),
        }
        tensor += step.tensors();
    }
}

/// The square of an `f32` cannot overflow or underflow in `f64`, so only `f64` needs `hypot`.
fn magnitude<T: Real>(point: Point<T>) -> f64 {
    if size_of::<T>() == 4 { point.widen().norm_sqr().sqrt() } else { point.widen().norm() }
}

#[inline(always)]
fn map<T: Real>(points: &mut [Point<T>], change: impl Fn(Point<T>) -> Point<T>) {
    points.iter_mut().for_each(|point| *point = change(*point));
}

unsafe fn multiply<T: Real>(
    points: &mut [Point<T>],
    memory: Memory,
    [start, stride]: [isize; 2],
    conjugates: bool,
) {
    let mut factors = [Point::default(); CHUNK];
    for (number, chunk) in (0..).zip(points.chunks_mut(CHUNK)) {
        // SAFETY: the caller's promise.
        unsafe {
            memory.read(
                start + number * CHUNK as isize * stride,
                stride,
                &mut factors[..chunk.len()],
            )
        };
        let pairs = chunk.iter_mut().zip(&factors);
        match (memory.storage, conjugates) {
            (Storage::Real, _) => pairs.for_each(|(point, by)| *point = point.scaled([by.re; 2])),
            (_, true) => pairs.for_each(|(point, by)| *point = *point * by.conjugate()),
            (_, false) => pairs.for_each(|(point, by)| *point = *point * *by),
        }
    }
}
