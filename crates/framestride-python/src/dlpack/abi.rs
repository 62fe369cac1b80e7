//! The structures of `dlpack.h`, version 1.

use std::ffi::{CStr, c_void};

use core_types::DType;

pub(super) const VERSION: [u32; 2] = [1, 0];
pub(super) const READ_ONLY: u64 = 1;
pub(super) const IS_COPIED: u64 = 2;

pub(super) const CPU: i32 = 1;
pub(super) const CUDA: i32 = 2;
pub(super) const CUDA_HOST: i32 = 3;
pub(super) const VULKAN: i32 = 7;
pub(super) const ROCM: i32 = 10;
pub(super) const ROCM_HOST: i32 = 11;
pub(super) const CUDA_MANAGED: i32 = 13;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub(super) struct DataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

impl From<DType> for DataType {
    fn from(dtype: DType) -> Self {
        let code = match dtype {
            DType::U8 | DType::U16 => 1,
            DType::BF16 => 4,
            DType::Bool => 6,
            _ if dtype.is_complex() => 5,
            _ if dtype.is_float() => 2,
            _ => 0,
        };
        Self { code, bits: 8 * dtype.size() as u8, lanes: 1 }
    }
}

impl std::fmt::Display for DataType {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match ["int", "uint", "float"].get(usize::from(self.code)).filter(|_| self.lanes == 1) {
            Some(kind) => write!(formatter, "{kind}{}", self.bits),
            None => write!(formatter, "{self:?}"),
        }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct RawTensor {
    pub(super) data: *mut c_void,
    /// Its type and its ordinal.
    pub(super) device: [i32; 2],
    pub(super) rank: i32,
    pub(super) dtype: DataType,
    pub(super) shape: *const i64,
    /// In elements. Null means contiguous.
    pub(super) strides: *const i64,
    pub(super) byte_offset: u64,
}

pub(super) type Deleter = unsafe extern "C" fn(*mut c_void);

#[repr(C)]
pub(super) struct Legacy {
    pub(super) tensor: RawTensor,
    pub(super) context: *mut c_void,
    pub(super) deleter: Option<Deleter>,
}

#[repr(C)]
pub(super) struct Versioned {
    pub(super) version: [u32; 2],
    pub(super) context: *mut c_void,
    pub(super) deleter: Option<Deleter>,
    pub(super) flags: u64,
    pub(super) tensor: RawTensor,
}

/// The names of a capsule before it is consumed, and after.
pub(super) const LEGACY_NAMES: [&CStr; 2] = [c"dltensor", c"used_dltensor"];
pub(super) const VERSIONED_NAMES: [&CStr; 2] = [c"dltensor_versioned", c"used_dltensor_versioned"];
