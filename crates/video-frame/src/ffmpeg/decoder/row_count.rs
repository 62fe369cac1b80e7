//! Detecting an incomplete H.264 picture when the decoder uses frame threading.
//!
//! FFmpeg flags a picture as damaged only when its thread finishes. By then another thread may have
//! copied the picture for output, without the flag. But FFmpeg calls `draw_horiz_band` for each row
//! of macroblocks that it really decodes, and not for concealed rows. So this module counts the
//! rows.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ptr;
use std::sync::Mutex;

use core_types::internal::lock;
use ffmpeg_next::ffi;

/// FFmpeg's number for a picture that is a whole frame, and not one field.
const WHOLE_FRAME: c_int = 3;

/// For each picture that has not come out yet, by packet number: twice the number of its decoded
/// rows.
#[derive(Default)]
pub(super) struct RowCount(Mutex<BTreeMap<i64, i64>>);

impl RowCount {
    /// # Safety
    /// `context` is not open yet, and this value stays in place until the context is closed.
    pub(super) unsafe fn attach(&self, context: &mut ffi::AVCodecContext) {
        context.opaque = ptr::from_ref(self).cast_mut().cast();
        context.draw_horiz_band = Some(count_rows);
        context.slice_flags = ffi::SLICE_FLAG_ALLOW_FIELD;
    }

    /// Whether every row of an output picture was decoded. This also removes the picture's count.
    pub(super) fn is_complete(&self, packet: i64, height: u32) -> bool {
        lock(&self.0).remove(&packet).unwrap_or(0) >= 2 * i64::from(height)
    }

    pub(super) fn clear(&self) {
        lock(&self.0).clear();
    }
}

unsafe extern "C" fn count_rows(
    context: *mut ffi::AVCodecContext,
    picture: *const ffi::AVFrame,
    _offsets: *mut c_int,
    _top: c_int,
    structure: c_int,
    rows: c_int,
) {
    // SAFETY: FFmpeg passes the picture that this thread decodes, and a context with our `opaque`.
    let (counts, packet) = unsafe { (&*(*context).opaque.cast::<RowCount>(), (*picture).pts) };
    // Each of two fields reports the rows of the whole frame, so a field counts half.
    let weight = if structure == WHOLE_FRAME { 2 } else { 1 };
    *lock(&counts.0).entry(packet).or_default() += weight * i64::from(rows.max(0));
}
