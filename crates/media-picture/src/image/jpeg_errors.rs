//! Turns libjpeg's errors and warnings into `Result`s.
//!
//! The library reports an error through a callback that must not return, so ours unwinds. It treats
//! damaged data as a mere warning and fills the rest of the picture with grey, so most warnings
//! unwind too.

use std::ffi::{CStr, c_int};
use std::panic::{self, AssertUnwindSafe};
use std::{io, mem};

use mozjpeg_sys as ffi;

use crate::PictureError;

pub(super) const END_OF_IMAGE: u8 = 0xd9;
const FIRST_RESTART: u8 = 0xd0;

/// What the callbacks unwind with.
pub(super) struct JpegError {
    pub(super) message: String,
    /// Whether the error is about extra bytes between the last block and the end-of-image marker.
    pub(super) is_trailing_data: bool,
}

extern "C-unwind" fn fail(state: &mut ffi::jpeg_common_struct) {
    let mut text = [0_u8; 256];
    // SAFETY: the state has our error manager. Its formatter writes a C string of at most 200
    // bytes, though the binding declares a shorter and constant buffer.
    let is_trailing_data = unsafe {
        type Formatter = unsafe extern "C-unwind" fn(&mut ffi::jpeg_common_struct, *mut u8);
        let manager = state.err;
        let formatter = (&raw const (*manager).format_message).cast::<Option<Formatter>>().read();
        formatter.into_iter().for_each(|format| format(state, text.as_mut_ptr()));
        marker_after_extra_bytes(&*manager) == Some(END_OF_IMAGE)
    };
    let message = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into();
    panic::resume_unwind(Box::new(JpegError { message, is_trailing_data }));
}

extern "C-unwind" fn warn(state: &mut ffi::jpeg_common_struct, level: c_int) {
    // SAFETY: the state has our error manager.
    let manager = unsafe { &*state.err };
    // Cameras and editors write these oddities in their headers, and the picture is whole.
    let is_harmless = [ffi::JWRN_ADOBE_XFORM, ffi::JWRN_JFIF_MAJOR, ffi::JWRN_NOT_SEQUENTIAL]
        .contains(&manager.msg_code)
        || marker_after_extra_bytes(manager)
            .is_some_and(|marker| !(FIRST_RESTART..=END_OF_IMAGE).contains(&marker));
    if level < 0 && !is_harmless {
        fail(state);
    }
}

fn marker_after_extra_bytes(manager: &ffi::jpeg_error_mgr) -> Option<u8> {
    (manager.msg_code == ffi::JWRN_EXTRANEOUS_DATA)
        .then_some(manager.msg_parm._bindgen_data_[1] as u8)
}

pub(super) fn error_manager() -> ffi::jpeg_error_mgr {
    // SAFETY: zeros are a valid manager, which the library then fills in.
    let mut manager = unsafe { mem::zeroed() };
    // SAFETY: as above.
    unsafe { ffi::jpeg_std_error(&mut manager) };
    ffi::jpeg_error_mgr { error_exit: Some(fail), emit_message: Some(warn), ..manager }
}

pub(super) fn catch_error<T>(
    work: impl FnOnce() -> io::Result<T>,
) -> std::result::Result<T, JpegError> {
    let other = |message: String| JpegError { message, is_trailing_data: false };
    match panic::catch_unwind(AssertUnwindSafe(work)) {
        Ok(outcome) => outcome.map_err(|error| other(error.to_string())),
        Err(payload) => Err(payload
            .downcast()
            .map_or_else(|_| other("its data is malformed".into()), |own| *own)),
    }
}

impl From<JpegError> for PictureError {
    fn from(error: JpegError) -> Self {
        Self::Unreadable(error.message)
    }
}
