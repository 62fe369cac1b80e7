//! The strided copy on a GPU.

use core_types::internal::{KernelSpec, needs_wide_indices};
use core_types::{Argument, DType, KernelSource, Launch, MAX_RANK, ParameterType, Result};
use smallvec::SmallVec;

use super::plan::{Axis, CopyPlan};
use crate::Tensor;

const GROUP_SIZE: usize = 128;
const PER_THREAD: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct StridedCopy {
    from: DType,
    to: DType,
    rank: usize,
    wide_indices: bool,
}

impl KernelSpec for StridedCopy {
    fn source(&self) -> KernelSource {
        let Self { from, to, rank, wide_indices } = *self;
        let name = format!(
            "strided_copy_{from}_{to}_rank{rank}{}",
            if wide_indices { "_wide" } else { "" }
        );
        let range = integer_range(to).filter(|_| from.is_float());
        let (lowest, highest) = range.unwrap_or_default();
        KernelSource::dialect(name, framestride_shaders::STRIDED_COPY)
            .group_size([GROUP_SIZE as u32, 1, 1])
            .wide_indices(wide_indices)
            .uses_f64(from == DType::F64 || to == DType::F64)
            .define("RANK", rank)
            .define("PER_THREAD", PER_THREAD)
            .define("LOAD", format_args!("load_{from}"))
            .define("From", held_as(from))
            .define("STORE", format_args!("store_{to}"))
            .define("To", held_as(to))
            .define("SATURATE", u8::from(range.is_some()))
            .define("LOWEST", lowest)
            .define("HIGHEST", highest)
            .parameter("count", ParameterType::Index)
            .parameter("source", ParameterType::Input)
            .parameter("destination", ParameterType::Output)
            .array("offsets", ParameterType::Index, 2)
            .array("sizes", ParameterType::Index, rank)
            .array("source_strides", ParameterType::Index, rank)
            .array("destination_strides", ParameterType::Index, rank)
    }
}

/// The type in which the dialect's loads return a dtype.
fn held_as(dtype: DType) -> DType {
    match dtype {
        DType::I64 | DType::F64 => dtype,
        _ if dtype.is_float() => DType::F32,
        _ => DType::I32,
    }
}

fn integer_range(dtype: DType) -> Option<(&'static str, &'static str)> {
    Some(match dtype {
        DType::U8 => ("0", "255"),
        DType::I8 => ("(-128)", "127"),
        DType::U16 => ("0", "65535"),
        DType::I16 => ("(-32768)", "32767"),
        DType::I32 => ("(-2147483647 - 1)", "2147483647"),
        DType::I64 => ("i64(-9223372036854775807L - 1L)", "9223372036854775807L"),
        _ => return None,
    })
}

/// A copy within one dtype moves bits, so that it keeps every NaN and needs no `f64` arithmetic.
fn integer_of_same_size(dtype: DType) -> DType {
    match dtype.size() {
        1 => DType::U8,
        2 => DType::U16,
        4 => DType::I32,
        _ => DType::I64,
    }
}

/// The tensors are trimmed and disjoint, and the destination does not overlap itself.
pub(super) fn copy(
    plan: &CopyPlan,
    [mut from, mut to]: [DType; 2],
    source: &Tensor,
    destination: &Tensor,
) -> Result<()> {
    if from == to {
        (from, to) = (integer_of_same_size(from), integer_of_same_size(to));
    }
    // The destination's span is at least the number of elements.
    let wide_indices = [(source, from), (destination, to)]
        .iter()
        .any(|(tensor, dtype)| needs_wide_indices(tensor.buffer().len() / dtype.size()));
    let kernel = destination.device().kernel(&StridedCopy {
        from,
        to,
        rank: plan.axes.len(),
        wide_indices,
    })?;

    let column = |field: fn(&Axis) -> isize| {
        plan.axes.iter().map(field).collect::<SmallVec<[_; MAX_RANK]>>()
    };
    let count: usize = plan.axes.iter().map(|axis| axis.size).product();
    let arguments = [
        Argument::Index(count as isize),
        Argument::Buffer(source.buffer()),
        Argument::Buffer(destination.buffer()),
        Argument::Indices(&[plan.source_offset, plan.destination_offset]),
        Argument::Indices(&column(|axis| axis.size as isize)),
        Argument::Indices(&column(|axis| axis.source_stride)),
        Argument::Indices(&column(|axis| axis.destination_stride)),
    ];
    let threads = count.div_ceil(GROUP_SIZE * PER_THREAD) * GROUP_SIZE;
    // SAFETY: the kernel visits only the positions of the two layouts, which lie in their buffers,
    // and one thread stores each element.
    unsafe { destination.queue().launch(&kernel, &Launch::new(&[threads]), &arguments) }.map(drop)
}

/// The specialisations that are compiled ahead of time: every conversion, and every rank.
pub fn standard_kernels() -> Vec<KernelSource> {
    let reals = || DType::ALL.iter().copied().filter(|dtype| !dtype.is_complex());
    let pairs = reals().flat_map(|from| reals().map(move |to| (from, to)));
    let conversions = (pairs
        .filter(|&(from, to)| from != to || from == integer_of_same_size(from)))
    .map(|(from, to)| StridedCopy { from, to, rank: 1, wide_indices: false });
    let ranks = (2..=MAX_RANK).flat_map(|rank| {
        [false, true].map(|wide_indices| StridedCopy {
            from: DType::I32,
            to: DType::I32,
            rank,
            wide_indices,
        })
    });
    conversions.chain(ranks).map(|spec| spec.source()).collect()
}
