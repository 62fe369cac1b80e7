//! What this crate derives from the table of element-wise functions.

use core_types::DType;
use smallvec::SmallVec;

use super::symbol::Symbol;
use crate::{DTypeSet, with_function_table};

/// How the dtype of a result follows from that of the operands.
enum ResultDType {
    Same,
    Bool,
    Real,
}

macro_rules! dtype_set {
    (Choice) => {
        DTypeSet::Any
    };
    ($set:ident) => {
        DTypeSet::$set
    };
}

macro_rules! result_type {
    (Same $T:ident) => {
        $T
    };
    ($associated:ident $T:ident) => {
        $T::$associated
    };
}

macro_rules! formula {
    ($(#[$doc:meta])* $name:ident($condition:ident, $($operand:ident),*): Choice -> Same = $body:expr) => {
        $(#[$doc])*
        #[inline(always)]
        pub fn $name<T: Any>($condition: T::Bool, $($operand: T),*) -> T {
            $body
        }
    };
    ($(#[$doc:meta])* $name:ident($($operand:ident),*): $set:ident -> $result:ident = $body:expr) => {
        $(#[$doc])*
        #[inline(always)]
        pub fn $name<T: $set>($($operand: T),*) -> result_type!($result T) {
            $body
        }
    };
}

macro_rules! derive_functions {
    ($(
        $(#[$doc:meta])*
        $variant:ident[$name:ident, $into:ident, $python:ident]($($operand:ident),*):
            $set:ident -> $result:ident = $body:expr;
    )*) => {
        /// An element-wise function.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Function {
            $($(#[$doc])* $variant),*
        }

        /// The formula of each function, for any type that has the primitives which it needs.
        pub mod formulas {
            use crate::expr::scalar::*;

            $(formula!($(#[$doc])* $name($($operand),*): $set -> $result = $body);)*
        }

        impl Function {
            /// Every function, in the table's order.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name of its method.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($name)),*
                }
            }

            /// How many operands it has.
            pub fn arity(self) -> usize {
                match self {
                    $(Self::$variant => [$(stringify!($operand)),*].len()),*
                }
            }

            /// The dtypes that its operands may have, other than a condition.
            pub fn accepts(self) -> DTypeSet {
                match self {
                    $(Self::$variant => dtype_set!($set)),*
                }
            }

            fn result(self) -> ResultDType {
                match self {
                    $(Self::$variant => ResultDType::$result),*
                }
            }

            /// Evaluates the formula on symbols, which record its text.
            pub(super) fn trace<'a>(self, operands: &[Symbol<'a>]) -> Symbol<'a> {
                match (self, operands) {
                    $((Self::$variant, &[$($operand),*]) => formulas::$name($($operand),*),)*
                    _ => unreachable!("{} has {} operands", self.name(), self.arity()),
                }
            }
        }
    };
}

with_function_table!(derive_functions);

impl Function {
    /// Whether its first operand is a condition, which picks one of the others unchanged.
    pub fn is_choice(self) -> bool {
        self == Self::Where
    }

    /// The dtype of each operand, when it is applied to `dtype`.
    pub fn operand_dtypes(self, dtype: DType) -> SmallVec<[DType; 4]> {
        let of = |operand| if operand == 0 && self.is_choice() { DType::Bool } else { dtype };
        (0..self.arity()).map(of).collect()
    }

    /// The dtype of its result when it is applied to `dtype`, or `None` if it does not accept that.
    pub fn result_dtype(self, dtype: DType) -> Option<DType> {
        self.accepts().contains(dtype).then(|| match self.result() {
            ResultDType::Same => dtype,
            ResultDType::Bool => DType::Bool,
            ResultDType::Real => dtype.real(),
        })
    }

    /// Whether its result is `bool` whatever its operands are, as that of a comparison is.
    pub fn is_predicate(self) -> bool {
        matches!(self.result(), ResultDType::Bool)
    }
}
