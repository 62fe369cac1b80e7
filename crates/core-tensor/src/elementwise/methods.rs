//! The named element-wise methods, which tensors and textures share.

/// Gives `$array`, which has `apply`, each operation in its two forms.
macro_rules! elementwise_methods {
    ($array:ident) => {
        impl<'a> From<&'a $array> for $crate::Operand<'a, $array> {
            fn from(array: &'a $array) -> Self {
                Self($crate::elementwise::Given::Borrowed(array))
            }
        }

        impl From<$array> for $crate::Operand<'_, $array> {
            fn from(array: $array) -> Self {
                Self($crate::elementwise::Given::Owned(array))
            }
        }

        elementwise_methods! { $array:
            "`-x`." Neg neg neg_into();
            "`|x|`. That of a complex number is its magnitude, in the dtype of its parts." Abs abs abs_into();
            "-1, 0 or 1; and NaN for NaN." Sign sign sign_into();
            "`max(x, 0)`." Relu relu relu_into();
            "The opposite of a `bool`, or of each bit of an integer." Not not not_into();
            "Rounds down." Floor floor floor_into();
            "Rounds up." Ceil ceil ceil_into();
            "Rounds to the nearest integer, and ties to even." Round round round_into();
            "`1 / x`." Reciprocal reciprocal reciprocal_into();
            "Whether each element is NaN." IsNan is_nan is_nan_into();
            "The square root." Sqrt sqrt sqrt_into();
            "`1 / sqrt(x)`." Rsqrt rsqrt rsqrt_into();
            "`e^x`." Exp exp exp_into();
            "The natural logarithm." Log log log_into();
            "The sine, of radians." Sin sin sin_into();
            "The cosine, of radians." Cos cos cos_into();
            "The hyperbolic tangent." Tanh tanh tanh_into();
            "The error function." Erf erf erf_into();
            "`1 / (1 + e^-x)`." Sigmoid sigmoid sigmoid_into();
            "`x * sigmoid(x)`." Silu silu silu_into();
            "`x * (1 + erf(x / sqrt(2))) / 2`." Gelu gelu gelu_into();
            "The complex conjugate." Conj conj conj_into();
            "The phase of a complex number, from -π to π." Angle angle angle_into();

            "`x + other`. Integers wrap." Add add add_into(other);
            "`x - other`. Integers wrap." Sub sub sub_into(other);
            "`x * other`. Integers wrap." Mul mul mul_into(other);
            "`x / other`. Integers round towards zero, and give 0 for a divisor of 0." Div div div_into(other);
            "`x % other`, with the sign of `x`. Integers give 0 for a divisor of 0." Rem rem rem_into(other);
            "`x` to a power. Integers wrap, and round towards zero." Pow pow pow_into(exponent);
            "The angle of the point whose y this is." Atan2 atan2 atan2_into(x);
            "The lesser of the two, or NaN if either is." Minimum minimum minimum_into(other);
            "The greater of the two, or NaN if either is." Maximum maximum maximum_into(other);
            "`x`, times `slope` where it is negative." LeakyRelu leaky_relu leaky_relu_into(slope);
            "`x & other`." And and and_into(other);
            "`x | other`." Or or or_into(other);
            "`x ^ other`." Xor xor xor_into(other);
            "`x == other`, as `bool`." Eq eq eq_into(other);
            "`x != other`, as `bool`." Ne ne ne_into(other);
            "`x < other`, as `bool`." Lt lt lt_into(other);
            "`x <= other`, as `bool`." Le le le_into(other);
            "`x > other`, as `bool`." Gt gt gt_into(other);
            "`x >= other`, as `bool`." Ge ge ge_into(other);

            "`minimum(maximum(x, low), high)`." Clamp clamp clamp_into(low, high);
            "NumPy's `where`, on this condition of `bool`." Where where_cond where_cond_into(if_true, if_false);
        }
    };
    ($array:ident: $($doc:literal $op:ident $name:ident $into:ident($($operand:ident),*);)*) => {
        /// Element-wise operations. Operands broadcast by NumPy's rule, and must have one dtype and one
        /// device. Any but the first may be a [`Number`](crate::Number).
        #[allow(clippy::should_implement_trait, reason = "operators take their operands by value")]
        #[allow(clippy::needless_lifetimes, reason = "only the unary ones could do without")]
        impl $array {$(
            #[doc = $doc]
            ///
            /// # Errors
            /// If the operands do not fit each other or the operation, or memory runs out.
            pub fn $name<'a>(&'a self, $($operand: impl Into<$crate::Operand<'a, Self>>),*) -> core_types::Result<Self> {
                Self::apply($crate::elementwise::op::Op::$op, &[self.into(), $($operand.into()),*], None)
            }

            #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), into `destination`, which may be one of the operands.")]
            ///
            /// # Errors
            /// Also if the destination is not what the result would be, or overlaps itself or, in part, an operand.
            pub fn $into<'a>(
                &'a self,
                $($operand: impl Into<$crate::Operand<'a, Self>>,)*
                destination: &Self,
            ) -> core_types::Result<()> {
                let operands = [self.into(), $($operand.into()),*];
                Self::apply($crate::elementwise::op::Op::$op, &operands, Some(destination)).map(drop)
            }
        )*}
    };
}

use crate::{Tensor, Texture};

elementwise_methods!(Tensor);
elementwise_methods!(Texture);
