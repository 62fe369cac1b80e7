//! What the Rust code that launches the GPU's kernels shares.

mod arguments;
mod dtypes;
mod indexing;
pub(crate) mod variants;

use core_graph::compute_dtype;
use core_types::internal::KernelSpec;
use core_types::{DType, Device, Error, KernelSource, Result};

pub(crate) use self::arguments::{NumberArgument, WalkArguments, bit_mask};
pub(crate) use self::dtypes::{define_maths, integer_of_same_size, moves_fours};
pub(crate) use self::indexing::Indexing;

pub(crate) const GROUP_THREADS: usize = 256;

/// Gives a kernel the usual work groups, of [`GROUP_THREADS`] along x.
pub(crate) fn in_groups(source: KernelSource) -> KernelSource {
    source.group_size([GROUP_THREADS as u32, 1, 1])
}

/// Whether the kernels that use subgroup operations can serve `dtype` on `device`. They shuffle
/// values of 32 bits, in the usual work groups.
pub(crate) fn suits_subgroups(device: &Device, dtype: DType) -> bool {
    let limits = device.limits();
    limits.has_subgroup_operations
        && GROUP_THREADS.is_multiple_of(limits.subgroup_threads as usize)
        && compute_dtype(dtype) == DType::F32
}

/// Refuses work for which a thread needs more loop `iterations` than the driver allows, since such
/// a driver ends the loop silently. `terms` is the length of the sum, for the error message.
pub(crate) fn check_loops(
    operation: &'static str,
    device: &Device,
    terms: usize,
    iterations: usize,
) -> Result<()> {
    match device.limits().loop_iterations {
        Some(limit) if iterations >= limit as usize => {
            let feature =
                format!("{terms} terms in one result: it ends loops after {limit} iterations");
            Err(Error::unsupported(operation, device, feature))
        }
        _ => Ok(()),
    }
}

pub(crate) fn sources<S: KernelSpec>(specs: impl IntoIterator<Item = S>) -> Vec<KernelSource> {
    specs.into_iter().map(|spec| spec.source()).collect()
}
