//! A codec's configuration record, which FFmpeg calls extradata.

use std::ptr::NonNull;
use std::slice;

use ffmpeg_next::{Error, ffi};

use super::OUT_OF_MEMORY;

/// The record in `parameters`. It is empty if there is none.
///
/// # Safety
/// The parameters are live, and neither they nor their record change during `'a`.
pub(super) unsafe fn of<'a>(parameters: *const ffi::AVCodecParameters) -> &'a [u8] {
    // SAFETY: the caller's promise; and FFmpeg's extradata is null or has this size.
    unsafe {
        match ((*parameters).extradata, (*parameters).extradata_size) {
            (bytes, size @ 1..) if !bytes.is_null() => slice::from_raw_parts(bytes, size as usize),
            _ => &[],
        }
    }
}

/// A copy of `record` with the padding that FFmpeg requires. The caller must store it in a codec
/// context or in codec parameters, which then free it.
pub(super) fn padded_copy(record: &[u8]) -> Result<*mut u8, Error> {
    // SAFETY: the new block is at least as long as the record.
    unsafe {
        let copy = ffi::av_mallocz(record.len() + ffi::AV_INPUT_BUFFER_PADDING_SIZE as usize);
        let copy = NonNull::new(copy.cast::<u8>()).ok_or(OUT_OF_MEMORY)?.as_ptr();
        copy.copy_from_nonoverlapping(record.as_ptr(), record.len());
        Ok(copy)
    }
}
