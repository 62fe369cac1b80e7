//! Rust's operators. Each gives a `Result`, as its method does.

use std::ops;

use core_graph::Function;
use core_types::Result;

use super::operand::Operand;
use crate::{Tensor, Texture};

macro_rules! operators {
    ($array:ident) => {
        operators!($array, $array);
        operators!($array, &$array);
    };
    ($array:ident, $left:ty) => {
        operators!(@unary $array, $left: Neg neg, Not not);
        operators!(@binary $array, $left:
            Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem,
            BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);
        // With one type of each kind, the type of a literal is inferred.
        operators!(@number $array, $left, f64: Add add, Sub sub, Mul mul, Div div);
        operators!(@number $array, $left, i64: Add add, Sub sub, Mul mul, Div div);
    };
    (@unary $array:ident, $left:ty: $($op:ident $method:ident),*) => {$(
        impl ops::$op for $left {
            type Output = Result<$array>;

            fn $method(self) -> Self::Output {
                $array::apply(Function::$op, &[self.into()], None)
            }
        }
    )*};
    (@binary $array:ident, $left:ty: $($trait:ident $method:ident $op:ident),*) => {$(
        impl<'a, Right: Into<Operand<'a, $array>>> ops::$trait<Right> for $left {
            type Output = Result<$array>;

            fn $method(self, right: Right) -> Self::Output {
                $array::apply(Function::$op, &[self.into(), right.into()], None)
            }
        }
    )*};
    (@number $array:ident, $right:ty, $number:ty: $($op:ident $method:ident),*) => {$(
        impl ops::$op<$right> for $number {
            type Output = Result<$array>;

            fn $method(self, right: $right) -> Self::Output {
                $array::apply(Function::$op, &[self.into(), right.into()], None)
            }
        }
    )*};
}

operators!(Tensor);
operators!(Texture);
