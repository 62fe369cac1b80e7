//! A kernel's arguments as one named structure.
//!
//! Both the declaration of the kernel's parameters and the list that a launch is given derive from
//! that structure, so their orders cannot drift apart.

use smallvec::{Array, SmallVec};

use crate::{Argument, Buffer, KernelSource, ParameterType};

/// The arguments of a launch.
pub type ArgumentList<'a> = SmallVec<[Argument<'a>; 32]>;

/// A Rust type that stands for one of a kernel's parameters, or for several.
pub trait KernelParameter {
    /// What the declaration depends on, such as the length of an array.
    type Size;

    /// Adds the parameter to a kernel. The name of a whole structure of arguments is empty.
    fn declare(source: KernelSource, name: &str, size: Self::Size) -> KernelSource;

    /// Adds an argument for each parameter that `declare` adds.
    fn append_to<'a>(&'a self, arguments: &mut ArgumentList<'a>);

    /// The arguments for [`Queue::launch`](crate::Queue::launch).
    fn list(&self) -> ArgumentList<'_> {
        let mut arguments = ArgumentList::new();
        self.append_to(&mut arguments);
        arguments
    }
}

/// What a kernel calls the member `field` of the parameter `parent`.
pub fn field_name(parent: &str, field: &str) -> String {
    if parent.is_empty() { field.into() } else { format!("{parent}_{field}") }
}

/// Defines a structure whose fields are a kernel's parameters.
///
/// The parentheses list what the declaration depends on. A field whose type has a
/// [`Size`](KernelParameter::Size) computes that from them, after `=`.
///
/// ```
/// use core_types::internal::KernelParameter;
/// use core_types::{KernelSource, kernel_arguments};
///
/// kernel_arguments! {
///     struct Arguments<'a>(rank: usize) {
///         scale: f32,
///         sizes: &'a [isize] = rank,
///     }
/// }
/// let source = Arguments::declare(KernelSource::dialect("scale", ""), "", 2);
/// assert!(source.prelude_macros().contains("f32 scale; idx sizes[2];"));
/// assert_eq!(Arguments { scale: 0.5, sizes: &[3, 4] }.list().len(), 2);
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! kernel_arguments {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident $(<$lifetime:lifetime>)? ($($size:ident: $size_type:ty),* $(,)?) {
            $($(#[$field_attribute:meta])* $field_visibility:vis $field:ident: $type:ty $(= $field_size:expr)?,)*
        }
    ) => {
        $(#[$attribute])*
        $visibility struct $name $(<$lifetime>)? {
            $($(#[$field_attribute])* $field_visibility $field: $type,)*
        }

        #[allow(unused_parens, clippy::double_parens, reason = "a list of one size is no tuple")]
        impl $(<$lifetime>)? $crate::internal::KernelParameter for $name $(<$lifetime>)? {
            type Size = ($($size_type),*);

            fn declare(
                mut source: $crate::KernelSource,
                name: &str,
                ($($size),*): Self::Size,
            ) -> $crate::KernelSource {
                $(source = <$type as $crate::internal::KernelParameter>::declare(
                    source,
                    &$crate::internal::field_name(name, stringify!($field)),
                    ($($field_size)?),
                );)*
                source
            }

            fn append_to<'list>(&'list self, arguments: &mut $crate::internal::ArgumentList<'list>) {
                $($crate::internal::KernelParameter::append_to(&self.$field, arguments);)*
            }
        }
    };
}

/// Defines a structure of `bool`s that is passed as the bits of one parameter. The kernel reads each
/// through a macro, whose name is the field's in capitals.
#[doc(hidden)]
#[macro_export]
macro_rules! kernel_flags {
    ($(#[$attribute:meta])* struct $name:ident { $($(#[$field_attribute:meta])* $field:ident,)* }) => {
        $(#[$attribute])*
        struct $name {
            $($(#[$field_attribute])* $field: bool,)*
        }

        impl $crate::internal::KernelParameter for $name {
            type Size = ();

            fn declare(source: $crate::KernelSource, name: &str, (): ()) -> $crate::KernelSource {
                let source = source.parameter(name, $crate::ParameterType::U32);
                [$(stringify!($field)),*].iter().zip(0..).fold(source, |source, (field, bit)| {
                    let test = format!("((args.{name} & {}u) != 0u)", 1_u32 << bit);
                    source.define(field.to_uppercase(), test)
                })
            }

            fn append_to<'list>(&'list self, arguments: &mut $crate::internal::ArgumentList<'list>) {
                let bits = [$(self.$field),*].into_iter().rev();
                arguments.push(bits.fold(0, |all, bit| all << 1 | u32::from(bit)).into());
            }
        }
    };
}

/// A buffer that the kernel reads.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a>(pub &'a Buffer);

/// A buffer that the kernel writes, and may read.
#[derive(Clone, Copy, Debug)]
pub struct Output<'a>(pub &'a Buffer);

macro_rules! single_parameters {
    ($($type:ty: $kind:ident |$value:ident| $argument:expr;)*) => {$(
        impl KernelParameter for $type {
            type Size = ();

            fn declare(source: KernelSource, name: &str, (): ()) -> KernelSource {
                source.parameter(name, ParameterType::$kind)
            }

            fn append_to<'a>(&'a self, arguments: &mut ArgumentList<'a>) {
                let $value = *self;
                arguments.push($argument.into());
            }
        }
    )*};
}

single_parameters! {
    Input<'_>: Input |input| input.0;
    Output<'_>: Output |output| output.0;
    isize: Index |index| index;
    usize: Index |index| index as isize;
    i32: I32 |value| value;
    u32: U32 |value| value;
    f32: F32 |value| value;
    f64: F64 |value| value;
}

macro_rules! array_parameters {
    ($([$($generics:tt)*] $type:ty: $kind:ident, $size:pat in $size_type:ty => $len:expr;)*) => {$(
        impl<$($generics)*> KernelParameter for $type {
            type Size = $size_type;

            fn declare(source: KernelSource, name: &str, $size: $size_type) -> KernelSource {
                source.array(name, ParameterType::$kind, $len)
            }

            fn append_to<'a>(&'a self, arguments: &mut ArgumentList<'a>) {
                arguments.push(self[..].into());
            }
        }
    )*};
}

array_parameters! {
    [const LEN: usize] [isize; LEN]: Index, () in () => LEN;
    [const LEN: usize] [f32; LEN]: F32, () in () => LEN;
    [] &[isize]: Index, len in usize => len;
    [A: Array<Item = isize>] SmallVec<A>: Index, len in usize => len;
}

/// A parameter that only some specialisations of the kernel have.
impl<T: KernelParameter> KernelParameter for Option<T> {
    type Size = Option<T::Size>;

    fn declare(source: KernelSource, name: &str, size: Self::Size) -> KernelSource {
        size.into_iter().fold(source, |source, size| T::declare(source, name, size))
    }

    fn append_to<'a>(&'a self, arguments: &mut ArgumentList<'a>) {
        self.iter().for_each(|parameter| parameter.append_to(arguments));
    }
}

/// Several parameters, which the kernel calls `NAME_1`, `NAME_2` and so on.
#[derive(Debug)]
pub struct Numbered<T>(pub SmallVec<[T; 3]>);

impl<T: KernelParameter> KernelParameter for Numbered<T> {
    type Size = Vec<T::Size>;

    fn declare(source: KernelSource, name: &str, sizes: Self::Size) -> KernelSource {
        (1..).zip(sizes).fold(source, |source, (number, size)| {
            T::declare(source, &format!("{name}_{number}"), size)
        })
    }

    fn append_to<'a>(&'a self, arguments: &mut ArgumentList<'a>) {
        self.0.iter().for_each(|parameter| parameter.append_to(arguments));
    }
}
