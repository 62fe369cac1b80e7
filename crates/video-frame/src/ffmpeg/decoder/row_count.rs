//! Noticing an incomplete H.264 picture when several pictures are decoded at once.
//!
//! FFmpeg marks a picture as damaged once its thread has finished. By then another thread may have
//! copied the picture for output, without the mark. But FFmpeg also announces each row of
//! macroblocks that it decodes, and no row that it makes up. So the rows are counted.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ptr;
use std::sync::Mutex;

use core_types::internal::lock;
use ffmpeg_next::ffi;

/// FFmpeg's number for a picture that is a whole frame, and not one field.
const WHOLE_FRAME: c_int = 3;

/// For the packet of each picture that has not come out, twice the number of its decoded rows.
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

    /// Whether every row of a picture that has come out was decoded. It then forgets the picture.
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
    // Each of two fields announces the rows of the whole frame.
    let weight = if structure == WHOLE_FRAME { 2 } else { 1 };
    *lock(&counts.0).entry(packet).or_default() += weight * i64::from(rows.max(0));
}
