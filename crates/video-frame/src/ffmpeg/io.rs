//! A custom `AVIOContext`, through which FFmpeg reads from one of our readers.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};
use std::{io, mem};

use core_types::internal::lock;
use ffmpeg_next::ffi;

use super::segments::Segments;
use crate::error::Fault;
use crate::source::ReadAt;

const BUFFER_BYTES: usize = 32 << 10;
const MAX_BYTES_AT_ONCE: usize = 256 << 10;

pub(super) struct Io(NonNull<ffi::AVIOContext>);

// SAFETY: the context and its reader belong to this value alone.
unsafe impl Send for Io {}

struct Reader {
    bytes: Box<dyn ReadAt>,
    position: u64,
    /// Reads that start in this range succeed without touching the file or their buffer.
    skipped: Range<u64>,
    staging: Vec<u8>,
    latch: Arc<Latch>,
    /// If this is a playlist, the segments that FFmpeg may open.
    segments: Option<Arc<Segments>>,
}

/// Stores the cause of a failed read, which FFmpeg would reduce to an error code or ignore. A
/// playlist and its segments share one latch.
#[derive(Default)]
pub(super) struct Latch(Mutex<Option<Fault>>);

impl Latch {
    /// Runs `call`, and stores its fault unless an earlier fault is stored. Panics are caught,
    /// because a caller's reader or observer must not unwind through FFmpeg.
    pub(super) fn catch<T>(&self, call: impl FnOnce() -> Result<T, Fault>) -> Option<T> {
        panic::catch_unwind(AssertUnwindSafe(call))
            .unwrap_or_else(|_| Err(io::Error::other("the reader panicked").into()))
            .map_err(|fault| _ = lock(&self.0).get_or_insert(fault))
            .ok()
    }

    pub(super) fn has_fault(&self) -> bool {
        lock(&self.0).is_some()
    }
}

impl Reader {
    fn call<T>(&mut self, call: impl FnOnce(&mut dyn ReadAt) -> Result<T, Fault>) -> Option<T> {
        self.latch.catch(|| call(&mut *self.bytes))
    }
}

impl Io {
    pub(super) fn new(bytes: Box<dyn ReadAt>) -> io::Result<Self> {
        Self::with_latch(bytes, Arc::default())
    }

    pub(super) fn with_latch(bytes: Box<dyn ReadAt>, latch: Arc<Latch>) -> io::Result<Self> {
        let reader = Box::into_raw(Box::new(Reader {
            bytes,
            position: 0,
            skipped: 0..0,
            staging: Vec::new(),
            latch,
            segments: None,
        }));
        // SAFETY: on success the context owns the buffer and the reader until `drop`; on failure
        // nothing else has seen them.
        unsafe {
            let buffer = ffi::av_mallocz(BUFFER_BYTES);
            let (bytes, size) = (buffer.cast(), BUFFER_BYTES as c_int);
            let context = (!buffer.is_null()).then(|| {
                ffi::avio_alloc_context(bytes, size, 0, reader.cast(), Some(read), None, Some(seek))
            });
            context.and_then(NonNull::new).map(Self).ok_or_else(|| {
                ffi::av_free(buffer);
                drop(Box::from_raw(reader));
                io::ErrorKind::OutOfMemory.into()
            })
        }
    }

    pub(super) fn as_ptr(&self) -> *mut ffi::AVIOContext {
        self.0.as_ptr()
    }

    fn reader(&mut self) -> &mut Reader {
        // SAFETY: `opaque` is our reader, and FFmpeg uses it only during calls on the demuxer that
        // owns this value.
        unsafe { &mut *self.0.as_ref().opaque.cast() }
    }

    /// Takes the reader's fault that caused FFmpeg's last failure, if there was one.
    pub(super) fn take_fault(&mut self) -> Option<Fault> {
        let reader = self.reader();
        let mut latched = lock(&reader.latch.0);
        let fault = latched.take()?;
        if reader.segments.is_some() {
            // FFmpeg has moved past the failed segment, so this demuxer must never read again.
            *latched = Some(match &fault {
                Fault::Cancelled => Fault::Cancelled,
                other => io::Error::other(other.to_string()).into(),
            });
        }
        Some(fault)
    }

    pub(super) fn latch(&mut self) -> Arc<Latch> {
        self.reader().latch.clone()
    }

    /// Gives FFmpeg `text` in place of the file, and keeps `segments` alive as long as this value.
    pub(super) fn become_playlist(&mut self, text: Box<dyn ReadAt>, segments: Arc<Segments>) {
        let reader = self.reader();
        (reader.bytes, reader.segments) = (text, Some(segments));
    }

    /// Passes ownership to FFmpeg, until [`Io::from_raw`].
    pub(super) fn into_raw(self) -> *mut ffi::AVIOContext {
        mem::ManuallyDrop::new(self).as_ptr()
    }

    /// # Safety
    /// `context` is null or came from [`Io::into_raw`], and is not used again.
    pub(super) unsafe fn from_raw(context: *mut ffi::AVIOContext) -> Option<Self> {
        NonNull::new(context).map(Self)
    }

    /// Reads from the file without moving FFmpeg's position.
    pub(super) fn peek(&mut self, buffer: &mut [u8], position: u64) -> Result<usize, Fault> {
        self.reader().bytes.fill_at(buffer, position)
    }

    /// From now on, reads within `bytes` succeed without fetching any data. An empty range restores
    /// normal reads.
    ///
    /// # Safety
    /// The contents of a packet in that range are uninitialised, so nothing may read them.
    pub(super) unsafe fn skip(&mut self, bytes: Range<u64>) {
        // SAFETY: FFmpeg allows a change of mode between calls. Direct reads bypass its buffer, so
        // the buffer only ever holds real data.
        unsafe { self.0.as_mut().direct = c_int::from(!bytes.is_empty()) };
        self.reader().skipped = bytes;
    }
}

impl Drop for Io {
    fn drop(&mut self) {
        let mut context = self.as_ptr();
        // SAFETY: the demuxer is closed by now. FFmpeg may have replaced the buffer, so the
        // current one is freed.
        unsafe {
            drop(Box::from_raw((*context).opaque.cast::<Reader>()));
            ffi::av_free((*context).buffer.cast());
            ffi::avio_context_free(&mut context);
        }
    }
}

unsafe extern "C" fn read(reader: *mut c_void, buffer: *mut u8, len: c_int) -> c_int {
    // SAFETY: FFmpeg passes our reader back.
    let reader = unsafe { &mut *reader.cast::<Reader>() };
    let len = len.max(0) as usize;
    let position = reader.position;
    let count = if reader.skipped.contains(&position) {
        Some((reader.skipped.end - position).min(len as u64) as usize)
    } else {
        // The read goes through a staging buffer, because FFmpeg's buffer may be uninitialised, and
        // must stay unchanged at the end of the file.
        let mut staging = mem::take(&mut reader.staging);
        staging.resize(len.min(MAX_BYTES_AT_ONCE).max(staging.len()), 0);
        let room = len.min(staging.len());
        let count = reader.call(|bytes| bytes.read_at(&mut staging[..room], position));
        let bytes = &staging[..room][..count.unwrap_or(0)];
        // SAFETY: the buffer has `len` bytes.
        unsafe { buffer.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        reader.staging = staging;
        count
    };
    match count {
        Some(0) => ffi::AVERROR_EOF,
        Some(count) => {
            reader.position += count as u64;
            count as c_int
        }
        None => ffi::AVERROR(ffi::EIO),
    }
}

unsafe extern "C" fn seek(reader: *mut c_void, offset: i64, whence: c_int) -> i64 {
    // SAFETY: FFmpeg passes our reader back.
    let reader = unsafe { &mut *reader.cast::<Reader>() };
    // FFmpeg turns relative seeks into absolute ones, and seeks from the end only if `AVSEEK_SIZE`
    // fails.
    let result = match whence & !ffi::AVSEEK_FORCE {
        ffi::AVSEEK_SIZE => reader.call(|bytes| Ok(bytes.size())).flatten(),
        ffi::SEEK_SET => u64::try_from(offset).ok().inspect(|&position| reader.position = position),
        _ => None,
    };
    result.map_or(ffi::AVERROR(ffi::EINVAL).into(), |value| value as i64)
}
