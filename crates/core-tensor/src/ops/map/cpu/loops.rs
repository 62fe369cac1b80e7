//! A vectorised loop for each element-wise function and each type that the CPU computes in. They
//! derive from the table of functions.

use bytemuck::{cast_slice, cast_slice_mut};
use core_graph::expr::formulas;
use core_graph::{Function, compute_dtype, with_function_table};
use core_types::{Complex, DType};

use super::scalars::{Scalar, Stored};
use crate::cpu::{with_vectors, with_word};

/// Computes results from the elements of up to three inputs. All are aligned, and an input that is
/// shorter than the results repeats.
pub(super) type Loop = fn([&[u8]; 3], &mut [u8]);

/// The dtype in which the loop of `function` takes or gives elements of `dtype`.
pub(super) fn loop_dtype(function: Function, dtype: DType) -> DType {
    if function.is_choice() || dtype == DType::Bool { dtype } else { compute_dtype(dtype) }
}

/// The `Loop` of a formula, for operands of type `$T`.
macro_rules! formula_loop {
    ($name:ident($a:ident), $T:ty) => {
        |[a, ..], results| {
            each(
                [a; 3],
                results,
                #[inline(always)]
                |a: $T, _: $T, _| formulas::$name(a),
            )
        }
    };
    ($name:ident($a:ident, $b:ident), $T:ty) => {
        |[a, b, _], results| {
            each(
                [a, b, b],
                results,
                #[inline(always)]
                |a: $T, b: $T, _| formulas::$name(a, b),
            )
        }
    };
    ($name:ident($a:ident, $b:ident, $c:ident), $T:ty) => {
        |inputs, results| {
            each(
                inputs,
                results,
                #[inline(always)]
                |a, b: $T, c| formulas::$name(a, b, c),
            )
        }
    };
}

/// Picks the loop for `$dtype`, among those for a set of dtypes.
macro_rules! pick_loop {
    (Choice, $dtype:expr, $name:ident $operands:tt) => {
        with_word!($dtype.size(), Word => formula_loop!($name $operands, Scalar<Word>))
    };
    (Any, $($call:tt)*) => {
        pick_loop!([Bool bool, I32 i32, I64 i64, F32 f32, F64 f64, ComplexF32 Complex<f32>, ComplexF64 Complex<f64>], $($call)*)
    };
    (Ordered, $($call:tt)*) => {
        pick_loop!([Bool bool, I32 i32, I64 i64, F32 f32, F64 f64], $($call)*)
    };
    (Bits, $($call:tt)*) => {
        pick_loop!([Bool bool, I32 i32, I64 i64], $($call)*)
    };
    (Integer, $($call:tt)*) => {
        pick_loop!([I32 i32, I64 i64], $($call)*)
    };
    (Number, $($call:tt)*) => {
        pick_loop!([I32 i32, I64 i64, F32 f32, F64 f64, ComplexF32 Complex<f32>, ComplexF64 Complex<f64>], $($call)*)
    };
    (Real, $($call:tt)*) => {
        pick_loop!([I32 i32, I64 i64, F32 f32, F64 f64], $($call)*)
    };
    (Float, $($call:tt)*) => {
        pick_loop!([F32 f32, F64 f64], $($call)*)
    };
    (Complex, $($call:tt)*) => {
        pick_loop!([ComplexF32 Complex<f32>, ComplexF64 Complex<f64>], $($call)*)
    };
    ([$($variant:ident $T:ty),*], $dtype:expr, $name:ident $operands:tt) => {
        match $dtype {
            $(DType::$variant => formula_loop!($name $operands, Scalar<$T>),)*
            other => unreachable!("{} does not take {other}", stringify!($name)),
        }
    };
}

/// Both `Loop`s that [`broadcast_loop`] picks from, if the formula is a binary one of floats.
macro_rules! broadcast_loops {
    (Bits, $($call:tt)*) => {
        None
    };
    (Integer, $($call:tt)*) => {
        None
    };
    ($set:ident, $name:ident($a:ident, $b:ident)) => {
        Some([
            |[a, b, _], results| {
                each_row(
                    a,
                    b,
                    results,
                    #[inline(always)]
                    |a, b| formulas::$name(a, b),
                )
            },
            |[a, b, _], results| {
                each_row(
                    b,
                    a,
                    results,
                    #[inline(always)]
                    |b, a| formulas::$name(a, b),
                )
            },
        ])
    };
    ($($other:tt)*) => {
        None
    };
}

macro_rules! derive_loops {
    ($(
        $(#[$doc:meta])*
        $variant:ident[$name:ident, $into:ident, $python:ident] $operands:tt:
            $set:ident -> $result:ident = $formula:expr;
    )*) => {
        /// The loop that applies `function` to `dtype`, which it accepts.
        pub(super) fn function_loop(function: Function, dtype: DType) -> Loop {
            let dtype = loop_dtype(function, dtype);
            match function {
                $(Function::$variant => pick_loop!($set, dtype, $name $operands),)*
            }
        }

        /// A faster loop for when `operand` is constant along rows. It takes just one element of that
        /// operand for each row. Only binary functions that compute in `f32` have such loops, since
        /// more would add much to the build and little to real programs.
        pub(super) fn broadcast_loop(function: Function, dtype: DType, operand: usize) -> Option<Loop> {
            let loops: Option<[Loop; 2]> = match function {
                $(Function::$variant => broadcast_loops!($set, $name $operands),)*
            };
            loops.filter(|_| compute_dtype(dtype) == DType::F32).map(|loops| loops[operand])
        }
    };
}

with_function_table!(derive_loops);

#[inline(always)]
fn each<A: Stored, B: Stored, R: Stored>(
    [a, b, c]: [&[u8]; 3],
    results: &mut [u8],
    formula: impl Fn(A, B, B) -> R,
) {
    let (all_a, all_b, all_c) = (cast_slice(a), cast_slice(b), cast_slice(c));
    let mut results = cast_slice_mut::<u8, R::Element>(results);
    with_vectors(
        #[inline(always)]
        move || {
            let (mut a, mut b, mut c) = (all_a, all_b, all_c);
            while !results.is_empty() {
                let len = results.len().min(a.len()).min(b.len()).min(c.len());
                let piece;
                (piece, results) = results.split_at_mut(len);
                for (((result, &a), &b), &c) in piece.iter_mut().zip(a).zip(b).zip(c) {
                    *result = formula(A::load(a), B::load(b), B::load(c)).store();
                }
                (a, b, c) =
                    (advance(a, len, all_a), advance(b, len, all_b), advance(c, len, all_c));
            }
        },
    );
}

/// As [`each`], where `constants` has one element for each row of the results.
#[inline(always)]
fn each_row<R: Stored>(
    constants: &[u8],
    others: &[u8],
    results: &mut [u8],
    formula: impl Fn(Scalar<f32>, Scalar<f32>) -> R,
) {
    let (constants, all) = (cast_slice(constants), cast_slice(others));
    let results = cast_slice_mut::<u8, R::Element>(results);
    with_vectors(
        #[inline(always)]
        move || {
            let mut others = all;
            for (mut row, &constant) in
                results.chunks_mut(results.len() / constants.len()).zip(constants)
            {
                while !row.is_empty() {
                    let (len, piece) = (row.len().min(others.len()), std::mem::take(&mut row));
                    let (piece, rest) = piece.split_at_mut(len);
                    for (result, &other) in piece.iter_mut().zip(others) {
                        *result = formula(Scalar::load(constant), Scalar::load(other)).store();
                    }
                    (row, others) = (rest, advance(others, len, all));
                }
            }
        },
    );
}

/// What follows the first `len` elements of `rest`, which is the end of an input that repeats.
#[inline(always)]
fn advance<'a, T>(rest: &'a [T], len: usize, all: &'a [T]) -> &'a [T] {
    if len < rest.len() { &rest[len..] } else { all }
}
