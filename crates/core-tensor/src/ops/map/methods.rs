//! The element-wise methods of tensors and textures, which derive from the table of functions.

use core_graph::{Function, with_function_table};
use core_types::Result;

use super::operand::{Given, Operand};
use crate::{Tensor, Texture};

/// Gives `$array`, which has `apply`, each function in its two forms.
macro_rules! derive_methods {
    ($array:ident: $(
        $(#[$doc:meta])*
        $variant:ident[$name:ident, $into:ident, $python:ident]($first:ident $(, $operand:ident)*):
            $set:ident -> $result:ident = $formula:expr;
    )*) => {
        impl<'a> From<&'a $array> for Operand<'a, $array> {
            fn from(array: &'a $array) -> Self {
                Self(Given::Borrowed(array))
            }
        }

        impl From<$array> for Operand<'_, $array> {
            fn from(array: $array) -> Self {
                Self(Given::Owned(array))
            }
        }

        /// Element-wise operations. In each formula, the first operand is `self`. Operands broadcast by
        /// NumPy's rule, and must have one dtype and one device. Any but the first may be a
        /// [`Number`](crate::Number).
        #[allow(clippy::should_implement_trait, reason = "operators take their operands by value")]
        #[allow(clippy::needless_lifetimes, reason = "only the unary ones could do without")]
        impl $array {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If the operands do not fit each other or the operation, or memory runs out.
            pub fn $name<'a>(&'a self, $($operand: impl Into<Operand<'a, Self>>),*) -> Result<Self> {
                Self::apply(Function::$variant, &[self.into(), $($operand.into()),*], None)
            }

            #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), into `destination`, which may be one of the operands.")]
            ///
            /// # Errors
            /// Also if the destination is not what the result would be, or overlaps itself or, in part, an operand.
            pub fn $into<'a>(
                &'a self,
                $($operand: impl Into<Operand<'a, Self>>,)*
                destination: &Self,
            ) -> Result<()> {
                let operands = [self.into(), $($operand.into()),*];
                Self::apply(Function::$variant, &operands, Some(destination)).map(drop)
            }
        )*}
    };
}

with_function_table!(derive_methods Tensor:);
with_function_table!(derive_methods Texture:);
