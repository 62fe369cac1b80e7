//! The values of a kernel's parameters, checked and laid out.

use smallvec::{SmallVec, smallvec};

use crate::hal::kernel_source::Parameter;
use crate::{Buffer, KernelSource, LaunchError, ParameterType};

/// The value of one parameter. Buffers and scalars become one through `into`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a scalar's name is its type")]
pub enum Argument<'a> {
    /// For an input or an output.
    Buffer(&'a Buffer),
    Index(isize),
    I32(i32),
    U32(u32),
    I64(i64),
    F32(f32),
    F64(f64),
    /// For an array of indices.
    Indices(&'a [isize]),
    /// For an array of floats.
    F32s(&'a [f32]),
}

macro_rules! arguments_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl<'a> From<$source> for Argument<'a> {
            fn from(value: $source) -> Self {
                Self::$variant(value)
            }
        }
    )*};
}
arguments_from!(&'a Buffer => Buffer, &'a [isize] => Indices, &'a [f32] => F32s, isize => Index, i32 => I32, u32 => U32, i64 => I64, f32 => F32, f64 => F64);

pub(crate) type ArgumentBytes = SmallVec<[u8; 256]>;

/// The parameters that the caller gives an argument for.
pub(crate) fn given_parameters(source: &KernelSource) -> impl Iterator<Item = &Parameter> {
    source.parameters.iter().filter(|parameter| parameter.kind != ParameterType::Grid)
}

/// Lays the arguments out as a C structure, or says how they differ from the parameters.
pub(crate) fn pack(
    source: &KernelSource,
    grid: &[isize],
    arguments: &[Argument<'_>],
) -> Result<ArgumentBytes, LaunchError> {
    let (expected, actual) = (given_parameters(source).count(), arguments.len());
    if expected != actual {
        return Err(LaunchError::ArgumentCount { expected, actual });
    }
    let mut arguments = arguments.iter().copied();
    let mut bytes: ArgumentBytes = smallvec![0; source.argument_bytes()];
    for (parameter, range) in source.parameters.iter().zip(source.parameter_bytes()) {
        let argument = match parameter.kind {
            ParameterType::Grid => Argument::Indices(grid),
            _ => arguments.next().expect("they are counted above"),
        };
        write(parameter, argument, &mut bytes[range])?;
    }
    Ok(bytes)
}

/// Replaces the buffer addresses in packed arguments. `buffers` has one entry for each argument
/// that was a non-empty buffer or an image.
pub(crate) fn write_addresses<'a>(
    source: &KernelSource,
    buffers: impl Iterator<Item = &'a Buffer>,
    bytes: &mut [u8],
) {
    let mut addresses = buffers.map(Buffer::address).filter(|&address| address != 0);
    for (parameter, range) in source.parameters.iter().zip(source.parameter_bytes()) {
        let is_buffer = matches!(parameter.kind, ParameterType::Input | ParameterType::Output);
        if is_buffer && bytes[range.clone()] != [0; 8] {
            let address = addresses.next().expect("each address was a buffer's");
            bytes[range].copy_from_slice(&address.to_ne_bytes());
        }
    }
}

fn write(
    parameter: &Parameter,
    argument: Argument<'_>,
    place: &mut [u8],
) -> Result<(), LaunchError> {
    use {Argument as A, ParameterType as P};
    match (parameter.kind, parameter.array_len, argument) {
        (P::Input | P::Output, None, A::Buffer(buffer)) => {
            place.copy_from_slice(&buffer.address().to_ne_bytes());
        }
        (P::I32, None, A::I32(value)) => place.copy_from_slice(&value.to_ne_bytes()),
        (P::U32, None, A::U32(value)) => place.copy_from_slice(&value.to_ne_bytes()),
        (P::I64, None, A::I64(value)) => place.copy_from_slice(&value.to_ne_bytes()),
        (P::F32, None, A::F32(value)) => place.copy_from_slice(&value.to_ne_bytes()),
        (P::F64, None, A::F64(value)) => place.copy_from_slice(&value.to_ne_bytes()),
        (P::F32, Some(len), A::F32s(values)) if values.len() == len => {
            place.copy_from_slice(bytemuck::cast_slice(values));
        }
        (P::Index, None, A::Index(value)) => return write_indices(&[value], place),
        (P::Index | P::Grid, Some(len), A::Indices(values)) if values.len() == len => {
            return write_indices(values, place);
        }
        (kind, len, _) => {
            let expected = len.map_or(format!("{kind:?}"), |len| format!("{len} of {kind:?}"));
            let (parameter, actual) = (parameter.name.clone(), format!("{argument:?}"));
            return Err(LaunchError::ArgumentType { parameter, expected, actual });
        }
    }
    Ok(())
}

fn write_indices(values: &[isize], place: &mut [u8]) -> Result<(), LaunchError> {
    let is_wide = place.len() == 8 * values.len();
    for (at, &value) in values.iter().enumerate() {
        if is_wide {
            place[8 * at..][..8].copy_from_slice(&(value as i64).to_ne_bytes());
        } else {
            let narrow = i32::try_from(value).map_err(|_| LaunchError::NarrowIndices { value })?;
            place[4 * at..][..4].copy_from_slice(&narrow.to_ne_bytes());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source() -> KernelSource {
        (KernelSource::cuda_c("test", "").parameter("scale", ParameterType::F32))
            .array("sizes", ParameterType::Index, 2)
            .parameter("big", ParameterType::I64)
    }

    #[test]
    fn arguments_are_aligned_as_in_c() {
        let arguments = [1.0_f32.into(), Argument::Indices(&[-2, 3]), (-1_i64).into()];
        let one = 1.0_f32.to_bits() as i32;
        let narrow = pack(&source(), &[], &arguments).unwrap();
        assert_eq!(*narrow, *bytemuck::cast_slice::<i32, u8>(&[one, -2, 3, 0, -1, -1]));
        let wide = pack(&source().wide_indices(true), &[], &arguments).unwrap();
        assert_eq!(wide[8..], *bytemuck::cast_slice::<i64, u8>(&[-2, 3, -1]));
    }

    #[test]
    fn arguments_that_do_not_fit_are_refused_by_name() {
        let refusal = |sizes| {
            pack(&source(), &[], &[1.0_f32.into(), sizes, 0_i64.into()]).unwrap_err().to_string()
        };
        assert!(refusal(Argument::Indices(&[1])).starts_with("sizes takes 2 of Index"));
        assert!(refusal(Argument::F32s(&[1.0, 2.0])).starts_with("sizes takes 2 of Index"));
        assert!(refusal(Argument::Indices(&[1, 1 << 31])).contains("needs wide indices"));
        let none = pack(&source(), &[], &[]).unwrap_err();
        assert_eq!(none.to_string(), "expected 3 arguments, got 0");
    }
}
