//! Converting contiguous elements to another dtype on the CPU.

use bytemuck::Pod;
use core_types::DType;
use half::{bf16, f16};

use super::with_vectors;

/// Converts the elements in the first slice into the second. Both are aligned.
pub(crate) type Converter = fn(&[u8], &mut [u8]);

macro_rules! with_element {
    ($dtype:expr, $alias:ident => $body:expr) => {
        with_element!($dtype, $alias => $body;
            Bool Flag, U8 u8, I8 i8, U16 u16, I16 i16, I32 i32, I64 i64, F16 f16, BF16 bf16, F32 f32, F64 f64)
    };
    ($dtype:expr, $alias:ident => $body:expr; $($variant:ident $rust:ty),*) => {
        match $dtype {
            $(DType::$variant => {
                type $alias = $rust;
                $body
            })*
            other => unreachable!("{other} is missing from this table"),
        }
    };
}

/// Both dtypes are complex, or neither is.
pub fn converter(from: DType, to: DType) -> Converter {
    match (from.real(), to.real()) {
        _ if from == to => |from, to| to.copy_from_slice(from),
        #[cfg(target_arch = "x86_64")]
        (DType::F32, DType::F16) if is_x86_feature_detected!("f16c") => {
            // SAFETY: the processor has the feature.
            |from, to| unsafe { f16c::narrow(from, to) }
        }
        #[cfg(target_arch = "x86_64")]
        (DType::F16, DType::F32) if is_x86_feature_detected!("f16c") => {
            // SAFETY: as above.
            |from, to| unsafe { f16c::widen(from, to) }
        }
        (from, to) => with_element!(from, From => with_element!(to, To => convert::<From, To>)),
    }
}

fn convert<From: Pod, To: Pod + CastFrom<From>>(from: &[u8], to: &mut [u8]) {
    let (from, to): (&[From], &mut [To]) =
        (bytemuck::cast_slice(from), bytemuck::cast_slice_mut(to));
    with_vectors(
        #[inline(always)]
        move || {
            for (to, &from) in to.iter_mut().zip(from) {
                *to = To::cast_from(from);
            }
        },
    );
}

/// The slice functions of `half` make a call for every eight elements, which is slower.
#[cfg(target_arch = "x86_64")]
mod f16c {
    use std::arch::x86_64::{_MM_FROUND_TO_NEAREST_INT, _mm256_cvtph_ps, _mm256_cvtps_ph};

    use bytemuck::cast;

    #[target_feature(enable = "f16c")]
    pub(super) fn narrow(from: &[u8], to: &mut [u8]) {
        by_vectors::<32, 16>(from, to, |wide| {
            cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(wide)))
        });
    }

    #[target_feature(enable = "f16c")]
    pub(super) fn widen(from: &[u8], to: &mut [u8]) {
        by_vectors::<16, 32>(from, to, |narrow| cast(_mm256_cvtph_ps(cast(narrow))));
    }

    #[inline(always)]
    fn by_vectors<const FROM: usize, const TO: usize>(
        from: &[u8],
        to: &mut [u8],
        convert: impl Fn([u8; FROM]) -> [u8; TO],
    ) {
        let ((from, from_rest), (to, to_rest)) = (from.as_chunks(), to.as_chunks_mut());
        to.iter_mut().zip(from).for_each(|(to, &from)| *to = convert(from));
        if !from_rest.is_empty() {
            let mut last = [0; FROM];
            last[..from_rest.len()].copy_from_slice(from_rest);
            to_rest.copy_from_slice(&convert(last)[..to_rest.len()]);
        }
    }
}

/// A stored `bool`, for which any byte but 0 is true.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Flag(u8);

// SAFETY: it is a `u8`.
unsafe impl bytemuck::Zeroable for Flag {}
// SAFETY: as above.
unsafe impl Pod for Flag {}

trait CastFrom<T> {
    fn cast_from(value: T) -> Self;
}

macro_rules! casts {
    ($($from:ty: |$value:ident| $primitive:expr),*) => {$(
        casts!(@to $from, $value, $primitive; u8, i8, u16, i16, i32, i64, f32, f64);
        casts!(@one $from, Flag, $value, Flag(u8::from($primitive as f64 != 0.0)));
        casts!(@one $from, f16, $value, f16::from_f32_const($primitive as f32));
        casts!(@one $from, bf16, $value, bf16::from_f32($primitive as f32));
    )*};
    (@to $from:ty, $value:ident, $primitive:expr; $($to:ty),*) => {
        $(casts!(@one $from, $to, $value, $primitive as $to);)*
    };
    (@one $from:ty, $to:ty, $value:ident, $result:expr) => {
        impl CastFrom<$from> for $to {
            #[inline(always)]
            fn cast_from($value: $from) -> Self {
                $result
            }
        }
    };
}

// The `_const` forms have no run-time feature test, so the loops around them vectorise.
casts!(
    Flag: |x| u8::from(x.0 != 0),
    u8: |x| x, i8: |x| x, u16: |x| x, i16: |x| x, i32: |x| x, i64: |x| x, f32: |x| x, f64: |x| x,
    f16: |x| x.to_f32_const(), bf16: |x| x.to_f32()
);
