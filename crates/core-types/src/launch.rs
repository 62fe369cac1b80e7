//! Checking a kernel's launch, and turning it into dispatches.

use std::array;

use smallvec::SmallVec;

use crate::backend::Command;
use crate::hazards::Mode;
use crate::kernel::{Kernel, KernelSource, Parameter, ParameterType, needs_wide_indices};
use crate::{Buffer, Device, Error, Event, Queue, Result};

/// The limit that CUDA sets, and that every backend meets.
pub const MAX_ARGUMENT_BYTES: usize = 4096;

/// The value of one parameter. A scalar is a slice of one.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// For an input or an output.
    Buffer(&'a Buffer),
    /// For indices.
    Indices(&'a [isize]),
    /// For floats.
    F32s(&'a [f32]),
}

type ArgumentBytes = SmallVec<[u8; 128]>;

impl Queue {
    /// Runs `kernel` in whole work groups that cover `threads`.
    ///
    /// # Safety
    /// With these arguments, the kernel stays within its buffers, writes only to its outputs, and
    /// has no race among its threads.
    #[doc(hidden)]
    pub unsafe fn launch(
        &self,
        kernel: &Kernel,
        threads: [usize; 3],
        arguments: &[Argument<'_>],
    ) -> Result<Event> {
        let source = &kernel.0.source;
        let invalid =
            |problem: String| Error::invalid("launch", format!("{}: {problem}", source.name));
        if kernel.0.device.upgrade().as_ref() != Some(self.device()) {
            return Err(invalid(format!("it was not compiled for {}", self.device())));
        }
        if !source.wide_indices && threads.into_iter().any(needs_wide_indices) {
            return Err(invalid(format!("{threads:?} threads need wide indices")));
        }
        let mut bytes = pack(source, [0; 3], arguments).map_err(invalid)?;
        let mut buffers = SmallVec::<[(&Buffer, Mode); 4]>::new();
        for (parameter, argument) in source.parameters[1..].iter().zip(arguments) {
            if let Argument::Buffer(buffer) = argument {
                self.device().expect_same("launch", buffer.device())?;
                let is_output = parameter.kind == ParameterType::Output;
                buffers.push((buffer, if is_output { Mode::Write } else { Mode::Read }));
            }
        }
        let writes_pinned =
            buffers.iter().any(|(b, mode)| *mode == Mode::Write && b.is_host_visible());

        let grid = array::from_fn(|axis| threads[axis].div_ceil(source.group_size[axis] as usize));
        let mut event = Event::DONE;
        for (first, groups) in split_grid(grid, self.device().limits().group_count) {
            if first != [0; 3] {
                bytes = pack(source, first, arguments).map_err(invalid)?;
            }
            let loaded = &*kernel.0.loaded;
            let command =
                Command::Dispatch { kernel: loaded, arguments: &bytes, groups, writes_pinned };
            let accesses = buffers.iter().filter_map(|(buffer, mode)| buffer.access(*mode));
            // SAFETY: the launch is checked above, and the caller vouches for the kernel.
            event = unsafe { self.submit("launch", &command, accesses, Some(kernel))? };
        }
        Ok(event)
    }
}

/// Refuses a kernel that `device` cannot run.
pub(crate) fn check_kernel(device: &Device, source: &KernelSource) -> Result<()> {
    let (limits, size) = (device.limits(), source.group_size);
    let threads: u128 = size.iter().map(|&n| u128::from(n)).product();
    let feature = if source.uses_f64 && !limits.computes_f64 {
        "arithmetic in f64".to_owned()
    } else if !(1..=limits.group_threads.into()).contains(&threads)
        || size.iter().zip(limits.group_size).any(|(&n, limit)| n > limit)
    {
        let (each, all) = (limits.group_size, limits.group_threads);
        format!("work groups of {size:?}: its limits are {each:?}, and {all} threads in all")
    } else if source.argument_bytes() > MAX_ARGUMENT_BYTES {
        format!("{} bytes of arguments: its limit is {MAX_ARGUMENT_BYTES}", source.argument_bytes())
    } else {
        return Ok(());
    };
    let feature = format!("{feature} (kernel {})", source.name);
    Err(Error::Unsupported { operation: "compile", device: device.to_string(), feature })
}

/// Lays the arguments out as a C structure, or says how they differ from the parameters.
fn pack(
    source: &KernelSource,
    first_group: [usize; 3],
    arguments: &[Argument<'_>],
) -> Result<ArgumentBytes, String> {
    if arguments.len() + 1 != source.parameters.len() {
        let expected = source.parameters.len().saturating_sub(1);
        return Err(format!("expected {expected} arguments, got {}", arguments.len()));
    }
    let first_group = first_group.map(|group| group as isize);
    let runtime_argument = [Argument::Indices(&first_group)];
    let mut bytes = ArgumentBytes::new();
    for (parameter, argument) in
        source.parameters.iter().zip(runtime_argument.iter().chain(arguments))
    {
        let &Parameter { name, kind, array_len } = parameter;
        let len = array_len.unwrap_or(1);
        bytes.resize(bytes.len().next_multiple_of(source.size_of(kind)), 0);
        match (kind, *argument) {
            (ParameterType::Input | ParameterType::Output, Argument::Buffer(buffer))
                if len == 1 =>
            {
                bytes.extend(buffer.address().to_ne_bytes());
            }
            (ParameterType::F32, Argument::F32s(values)) if values.len() == len => {
                bytes.extend_from_slice(bytemuck::cast_slice(values));
            }
            (ParameterType::Index, Argument::Indices(values)) if values.len() == len => {
                for &value in values {
                    match i32::try_from(value) {
                        _ if source.wide_indices => bytes.extend((value as i64).to_ne_bytes()),
                        Ok(narrow) => bytes.extend(narrow.to_ne_bytes()),
                        Err(_) => {
                            return Err(format!("{name} is {value}, which needs wide indices"));
                        }
                    }
                }
            }
            _ => return Err(format!("{name} takes {len} of {kind:?}, and got {argument:?}")),
        }
    }
    Ok(bytes)
}

/// Cuts a grid of work groups into boxes within `limit`, each given by its first group and size.
fn split_grid(grid: [usize; 3], limit: [u32; 3]) -> impl Iterator<Item = ([usize; 3], [u32; 3])> {
    let starts = move |axis: usize| (0..grid[axis]).step_by(limit[axis] as usize);
    starts(2).flat_map(move |z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z]))).map(
        move |first| {
            let size = |axis: usize| (grid[axis] - first[axis]).min(limit[axis] as usize) as u32;
            (first, array::from_fn(size))
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_beyond_the_limit_is_covered_exactly() {
        let boxes: Vec<_> = split_grid([81_920, 3, 1], [65_535, 2, 9]).collect();
        let expected = [
            ([0, 0, 0], [65_535, 2, 1]),
            ([65_535, 0, 0], [16_385, 2, 1]),
            ([0, 2, 0], [65_535, 1, 1]),
            ([65_535, 2, 0], [16_385, 1, 1]),
        ];
        assert_eq!(boxes, expected);
        assert_eq!(split_grid([5, 0, 1], [9; 3]).count(), 0);
    }

    fn source() -> KernelSource {
        KernelSource::new("test", "", [1; 3]).parameter("scale", ParameterType::F32).array(
            "sizes",
            ParameterType::Index,
            2,
        )
    }

    #[test]
    fn arguments_are_aligned_as_in_c() {
        let arguments = [Argument::F32s(&[1.0]), Argument::Indices(&[-2, 3])];
        let one = 1.0_f32.to_bits() as i32;
        let narrow = pack(&source(), [7, 0, 0], &arguments).unwrap();
        assert_eq!(*narrow, *bytemuck::cast_slice::<i32, u8>(&[7, 0, 0, one, -2, 3]));

        let wide_source = source().wide_indices(true);
        let wide = pack(&wide_source, [7, 0, 0], &arguments).unwrap();
        assert_eq!(wide.len(), wide_source.argument_bytes());
        assert_eq!(wide[32..], *bytemuck::cast_slice::<i64, u8>(&[-2, 3]));
    }

    #[test]
    fn arguments_that_do_not_fit_are_refused_by_name() {
        let refusal =
            |sizes| pack(&source(), [0; 3], &[Argument::F32s(&[1.0]), sizes]).unwrap_err();
        assert!(refusal(Argument::Indices(&[1])).starts_with("sizes takes 2 of Index"));
        assert!(refusal(Argument::F32s(&[1.0, 2.0])).starts_with("sizes takes 2 of Index"));
        assert!(refusal(Argument::Indices(&[1, 1 << 31])).contains("needs wide indices"));
        assert_eq!(pack(&source(), [0; 3], &[]).unwrap_err(), "expected 2 arguments, got 0");
    }
}
