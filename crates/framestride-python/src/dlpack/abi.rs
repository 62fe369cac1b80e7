//! Our dtypes in DLPack's terms, and the constants of its Python protocol. The structures of
//! `dlpack.h` come from `dlpark`.

use std::ffi::CStr;

use core_types::DType;
use dlpark::ffi::{DLDataType, DLDataTypeCode, DLPackVersion};

/// Later minor versions only add dtypes and devices that we do not support.
pub(super) const VERSION: DLPackVersion = DLPackVersion { major: 1, minor: 0 };

/// The name of a capsule before it is consumed, and after.
pub(super) const LEGACY_NAMES: [&CStr; 2] = [c"dltensor", c"used_dltensor"];
pub(super) const VERSIONED_NAMES: [&CStr; 2] = [c"dltensor_versioned", c"used_dltensor_versioned"];

pub(super) fn data_type(dtype: DType) -> DLDataType {
    let code = match dtype {
        DType::U8 | DType::U16 => DLDataTypeCode::UINT,
        DType::BF16 => DLDataTypeCode::BFLOAT,
        DType::Bool => DLDataTypeCode::BOOL,
        _ if dtype.is_complex() => DLDataTypeCode::COMPLEX,
        _ if dtype.is_float() => DLDataTypeCode::FLOAT,
        _ => DLDataTypeCode::INT,
    };
    DLDataType { code, bits: 8 * dtype.size() as u8, lanes: 1 }
}

/// For error messages: NumPy's name if the data type has one, or else its fields.
pub(super) fn describe(DLDataType { code, bits, lanes }: DLDataType) -> String {
    match (code, lanes) {
        (DLDataTypeCode::INT, 1) => format!("int{bits}"),
        (DLDataTypeCode::UINT, 1) => format!("uint{bits}"),
        (DLDataTypeCode::FLOAT, 1) => format!("float{bits}"),
        _ => format!("DataType {{ code: {}, bits: {bits}, lanes: {lanes} }}", code.0),
    }
}
