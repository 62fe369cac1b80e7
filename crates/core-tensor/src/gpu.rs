//! What the descriptions of the GPU's kernels share.

use core_types::internal::{KernelSpec, needs_wide_indices};
use core_types::{Argument, DType, Device, Error, KernelSource, MAX_RANK, ParameterType, Result};
use smallvec::SmallVec;

use crate::Tensor;
use crate::number::{Constant, held};
use crate::walk::Walk;

pub(crate) const GROUP_THREADS: usize = 256;
/// Nearly every walk has this rank or less, once its axes are merged.
const USUAL_RANK: usize = 4;

/// The part of a specialisation that says how a kernel finds its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Indexing {
    /// The room for axes.
    pub(crate) rank: usize,
    pub(crate) is_wide: bool,
}

impl Indexing {
    pub(crate) const USUAL: Self = Self { rank: USUAL_RANK, is_wide: false };
    /// With room for an axis of the parts of complex numbers.
    pub(crate) const LARGEST: Self = Self { rank: MAX_RANK + 1, is_wide: true };

    /// For walks of up to `rank` axes and `count` elements, in these trimmed tensors.
    pub(crate) fn new<'a>(
        rank: usize,
        count: usize,
        tensors: impl IntoIterator<Item = &'a Tensor>,
    ) -> Self {
        let spans =
            tensors.into_iter().map(|tensor| tensor.buffer().len() / tensor.dtype().real().size());
        let is_wide = needs_wide_indices(spans.fold(count, usize::max));
        Self { rank: if rank <= USUAL_RANK { USUAL_RANK } else { Self::LARGEST.rank }, is_wide }
    }

    /// A kernel whose operands, from number 0, have these dtypes.
    pub(crate) fn source(self, name: &str, text: &str, dtypes: &[DType]) -> KernelSource {
        let Self { rank, is_wide } = self;
        let list: String = dtypes.iter().map(|dtype| format!("_{dtype}")).collect();
        let name = format!("{name}{list}_rank{rank}{}", if is_wide { "_wide" } else { "" });
        let source = (KernelSource::dialect(name, text).wide_indices(is_wide).define("RANK", rank))
            .uses_f64(dtypes.iter().any(|dtype| dtype.real() == DType::F64));
        dtypes
            .iter()
            .enumerate()
            .fold(source, |source, (number, &dtype)| define_operand(source, number, dtype))
    }

    /// Adds the parameters that [`WalkArguments`] fills.
    pub(crate) fn declare_walk(
        self,
        source: KernelSource,
        prefix: &str,
        sides: usize,
    ) -> KernelSource {
        (source.parameter(format!("{prefix}rank"), ParameterType::I32))
            .array(format!("{prefix}start"), ParameterType::Index, sides)
            .array(format!("{prefix}sizes"), ParameterType::Index, self.rank)
            .array(format!("{prefix}strides"), ParameterType::Index, self.rank * sides)
    }
}

pub(crate) fn in_groups(source: KernelSource) -> KernelSource {
    source.group_size([GROUP_THREADS as u32, 1, 1])
}

/// Adds parameters of one type.
pub(crate) fn declare(source: KernelSource, kind: ParameterType, names: &[&str]) -> KernelSource {
    names.iter().fold(source, |source, &name| source.parameter(name, kind))
}

/// Adds arrays of `len` indices.
pub(crate) fn declare_arrays(source: KernelSource, len: usize, names: &[&str]) -> KernelSource {
    names.iter().fold(source, |source, &name| source.array(name, ParameterType::Index, len))
}

pub(crate) type Arguments<'a> = SmallVec<[Argument<'a>; 28]>;

/// From the lowest bit.
pub(crate) fn flags<'a, const COUNT: usize>(bits: [bool; COUNT]) -> Argument<'a> {
    bits.iter().rev().fold(0, |all, &bit| all << 1 | u32::from(bit)).into()
}

pub(crate) fn index<'a>(value: usize) -> Argument<'a> {
    Argument::Index(value as isize)
}

pub(crate) struct WalkArguments<const SIDES: usize> {
    rank: usize,
    start: [isize; SIDES],
    sizes: SmallVec<[isize; USUAL_RANK]>,
    strides: SmallVec<[isize; 24]>,
}

impl<const SIDES: usize> WalkArguments<SIDES> {
    pub(crate) fn new(walk: &Walk<SIDES>, indexing: Indexing) -> Self {
        let mut sizes: SmallVec<_> = walk.axes.iter().map(|axis| axis.size as isize).collect();
        let mut strides: SmallVec<_> = walk.axes.iter().flat_map(|axis| axis.strides).collect();
        sizes.resize(indexing.rank, 1);
        strides.resize(indexing.rank * SIDES, 0);
        Self { rank: walk.axes.len(), start: walk.start, sizes, strides }
    }

    pub(crate) fn list(&self) -> [Argument<'_>; 4] {
        let [start, sizes, strides] =
            [&self.start[..], &self.sizes, &self.strides].map(Argument::Indices);
        [Argument::I32(self.rank as i32), start, sizes, strides]
    }
}

/// The dialect's name for the type that holds `dtype`.
pub(crate) fn held_name(dtype: DType) -> &'static str {
    match held(dtype) {
        DType::ComplexF32 => "ComplexF32",
        DType::ComplexF64 => "ComplexF64",
        real => real.name(),
    }
}

/// The macros that `dtypes.h` lists. Wider elements than a word move well enough one at a time.
fn define_operand(source: KernelSource, number: usize, dtype: DType) -> KernelSource {
    let size = dtype.size();
    let [load_four, store_four] = [("DECODE", "load", "decode"), ("ENCODE", "store", "encode")]
        .map(|(by, access, code)| {
            let call = format!(
                "{by}_FOUR({access}_four_of_{size}, {code}_{dtype}, base, at, values, first)"
            );
            if size <= 4 { call } else { String::new() }
        });
    (source.define(format!("Held_{number}"), held_name(dtype)))
        .define(format!("LOAD_{number}"), format_args!("load_{dtype}"))
        .define(format!("STORE_{number}"), format_args!("store_{dtype}"))
        .define(format!("DECODE_{number}"), format_args!("decode_{dtype}"))
        .define(format!("ENCODE_{number}"), format_args!("encode_{dtype}"))
        .define(format!("LOAD_FOUR_{number}(base, at, values, first)"), load_four)
        .define(format!("STORE_FOUR_{number}(base, at, values, first)"), store_four)
}

/// Whether four elements from `start`, or from any sum of `steps` further, can move in one access.
pub(crate) fn moves_fours(
    address: u64,
    size: usize,
    start: isize,
    mut steps: impl Iterator<Item = isize>,
) -> bool {
    let first = address + (start as usize * size) as u64;
    size <= 4 && first.is_multiple_of(4 * size as u64) && steps.all(|step| step % 4 == 0)
}

/// Defines `convert` of `dtypes.h`.
pub(crate) fn define_cast(source: KernelSource, from: DType, to: DType) -> KernelSource {
    let range = match to {
        _ if !from.is_float() => None,
        DType::U8 => Some(("0", "255")),
        DType::I8 => Some(("(-128)", "127")),
        DType::U16 => Some(("0", "65535")),
        DType::I16 => Some(("(-32768)", "32767")),
        DType::I32 => Some(("(-2147483647 - 1)", "2147483647")),
        DType::I64 => Some(("i64(-9223372036854775807L - 1L)", "9223372036854775807L")),
        _ => None,
    };
    let (lowest, highest) = range.unwrap_or_default();
    (source.define("CAST", 1).define("TO_BOOL", u8::from(to == DType::Bool)))
        .define("SATURATES", u8::from(range.is_some()))
        .define("LOWEST", lowest)
        .define("HIGHEST", highest)
}

/// Defines what `maths.h` needs. Its functions are left out unless they are used.
pub(crate) fn define_maths(source: KernelSource, dtype: DType, is_used: bool) -> KernelSource {
    let real = held(dtype).real();
    (source.define("USES_MATHS", u8::from(is_used && real.is_float())))
        .define("Real", real)
        .define("REAL_BITS", 8 * real.size())
}

/// The type of the parameter for a scalar of `dtype`, or for each of its parts.
pub(crate) fn scalar_type(dtype: DType) -> ParameterType {
    match held(dtype).real() {
        DType::I64 => ParameterType::I64,
        DType::F32 => ParameterType::F32,
        DType::F64 => ParameterType::F64,
        _ => ParameterType::I32,
    }
}

/// The one or two arguments of a scalar.
pub(crate) fn scalar_arguments<'a>(constant: Constant) -> SmallVec<[Argument<'a>; 2]> {
    use bytemuck::pod_read_unaligned as read;
    let constant = constant.cast(held(constant.dtype));
    let argument = |part: &[u8]| match scalar_type(constant.dtype) {
        ParameterType::I64 => Argument::I64(read(part)),
        ParameterType::F32 => Argument::F32(read(part)),
        ParameterType::F64 => Argument::F64(read(part)),
        _ => Argument::I32(read(part)),
    };
    constant.bytes().chunks(constant.dtype.real().size()).map(argument).collect()
}

/// Refuses work that a driver would silently cut short.
pub(crate) fn check_loops(
    operation: &'static str,
    device: &Device,
    terms: usize,
    iterations: usize,
) -> Result<()> {
    match device.limits().loop_iterations {
        Some(most) if iterations >= most as usize => {
            let feature =
                format!("{terms} terms in one result: it ends loops after {most} iterations");
            Err(Error::unsupported(operation, device, feature))
        }
        _ => Ok(()),
    }
}

pub(crate) fn sources<S: KernelSpec>(specs: impl IntoIterator<Item = S>) -> Vec<KernelSource> {
    specs.into_iter().map(|spec| spec.source()).collect()
}

/// The specialisations that are compiled ahead of time for every GPU. Those that use images are for Vulkan alone.
pub fn standard_kernels() -> Vec<KernelSource> {
    [
        crate::elementwise::kernel::standard(),
        crate::copy::kernel::standard(),
        crate::reduce::kernel::standard(),
        crate::reduce::softmax_kernel::standard(),
        crate::product::kernel::standard(),
        crate::window::kernel::standard(),
        crate::window::strip_kernel::standard(),
        crate::texture::standard(),
    ]
    .concat()
}
