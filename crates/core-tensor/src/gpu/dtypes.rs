//! How a kernel is specialised for the dtypes of its operands.

use core_graph::compute_dtype;
use core_graph::expr::dialect_type;
use core_types::{DType, KernelSource};

/// Defines the macros that `dtypes.h` lists for one operand. Only elements of up to 4 bytes have
/// vectorised access; wider ones reach full bandwidth without it.
pub(super) fn define_operand(source: KernelSource, number: usize, dtype: DType) -> KernelSource {
    let size = dtype.size();
    let [load_four, store_four] = [("DECODE", "load", "decode"), ("ENCODE", "store", "encode")]
        .map(|(by, access, code)| {
            let call = format!(
                "{by}_FOUR({access}_four_of_{size}, {code}_{dtype}, base, at, values, first)"
            );
            if size <= 4 { call } else { String::new() }
        });
    (source.define(format!("Value_{number}"), dialect_type(dtype)))
        .define(format!("LOAD_{number}"), format_args!("load_{dtype}"))
        .define(format!("STORE_{number}"), format_args!("store_{dtype}"))
        .define(format!("DECODE_{number}"), format_args!("decode_{dtype}"))
        .define(format!("ENCODE_{number}"), format_args!("encode_{dtype}"))
        .define(format!("LOAD_FOUR_{number}(base, at, values, first)"), load_four)
        .define(format!("STORE_FOUR_{number}(base, at, values, first)"), store_four)
}

/// Gives a kernel the elementary functions of `maths.h` for floats of `dtype`, or none of them.
pub(crate) fn define_maths(source: KernelSource, dtype: Option<DType>) -> KernelSource {
    let real = dtype.map_or(DType::F32, compute_dtype);
    (source.define("USES_MATHS", u8::from(dtype.is_some())))
        .define("Real", real)
        .define("REAL_BITS", 8 * real.size())
}

/// Whether vectorised access is possible: four elements of `size` bytes are aligned for one load or
/// store, both at `start` and after any combination of the strides in `steps`.
pub(crate) fn moves_fours(
    address: u64,
    size: usize,
    start: isize,
    mut steps: impl Iterator<Item = isize>,
) -> bool {
    let first = address + (start as usize * size) as u64;
    size <= 4 && first.is_multiple_of(4 * size as u64) && steps.all(|step| step % 4 == 0)
}

/// The integer dtype in which elements of up to 8 bytes are copied. Copying bits keeps the payload
/// of every NaN, and needs no support for `f64`.
pub(crate) fn integer_of_same_size(dtype: DType) -> DType {
    match dtype.size() {
        1 => DType::U8,
        2 => DType::U16,
        4 => DType::I32,
        _ => DType::I64,
    }
}
