//! How a kernel is specialised for the rank and the size of its operands.

use core_types::internal::needs_wide_indices;
use core_types::{DType, KernelSource, MAX_RANK};

use super::dtypes::define_operand;
use crate::Tensor;

/// Nearly every walk has this rank or less, once its axes are merged.
pub(super) const USUAL_RANK: usize = 4;

/// The part of a specialisation that says how a kernel finds its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Indexing {
    /// How many axes the kernel has room for.
    pub(crate) rank: usize,
    /// Whether indices have 64 bits.
    pub(crate) is_wide: bool,
}

impl Indexing {
    pub(crate) const USUAL: Self = Self { rank: USUAL_RANK, is_wide: false };
    /// The extra axis is for the real and imaginary parts of complex numbers.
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

    /// A kernel whose operands, from number 0, have these dtypes. It has no parameters yet.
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
}
