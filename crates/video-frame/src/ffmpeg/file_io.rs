//! FFmpeg's input, read from a file by position.
//!
//! Positions let every demuxer of a video share one descriptor, across `fork` too. FFmpeg never
//! sees the file's name, so it cannot take it for a protocol or a pattern.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::ptr::NonNull;
use std::sync::Arc;
use std::{io, slice};

use ffmpeg_next::ffi;

const BUFFER_BYTES: usize = 32 << 10;

pub(super) struct FileIo(NonNull<ffi::AVIOContext>);

// SAFETY: the context and its reader belong to this value alone.
unsafe impl Send for FileIo {}

struct Reader {
    file: Arc<File>,
    position: u64,
    /// Reads that start here succeed without touching the file or their buffer.
    skipped: Range<u64>,
    error: Option<io::Error>,
}

impl FileIo {
    pub(super) fn new(file: Arc<File>) -> io::Result<Self> {
        let reader =
            Box::into_raw(Box::new(Reader { file, position: 0, skipped: 0..0, error: None }));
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

    /// The system's error behind FFmpeg's last failure, if there was one.
    pub(super) fn take_error(&mut self) -> Option<io::Error> {
        self.reader().error.take()
    }

    /// Pretends to read `bytes` from now on; an empty range ends that.
    ///
    /// # Safety
    /// Nothing looks at the contents of a packet that lies there.
    pub(super) unsafe fn skip(&mut self, bytes: Range<u64>) {
        // SAFETY: FFmpeg allows a change of mode between calls. Direct reads bypass its buffer, so
        // that holds only real data.
        unsafe { self.0.as_mut().direct = c_int::from(!bytes.is_empty()) };
        self.reader().skipped = bytes;
    }
}

impl Drop for FileIo {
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
    let outcome = if reader.skipped.contains(&reader.position) {
        Ok((reader.skipped.end - reader.position).min(len as u64) as usize)
    } else {
        // SAFETY: the buffer has `len` bytes, which go straight to the system to be written.
        reader.file.read_at(unsafe { slice::from_raw_parts_mut(buffer, len) }, reader.position)
    };
    match outcome {
        Ok(0) => ffi::AVERROR_EOF,
        Ok(count) => {
            reader.position += count as u64;
            count as c_int
        }
        Err(error) => {
            reader.error = Some(error);
            ffi::AVERROR(ffi::EIO)
        }
    }
}

unsafe extern "C" fn seek(reader: *mut c_void, offset: i64, whence: c_int) -> i64 {
    // SAFETY: FFmpeg passes our reader back.
    let reader = unsafe { &mut *reader.cast::<Reader>() };
    // FFmpeg makes relative seeks absolute, and seeks from the end only if the size is refused.
    let result = match whence & !ffi::AVSEEK_FORCE {
        ffi::AVSEEK_SIZE => reader.file.metadata().ok().map(|metadata| metadata.len()),
        ffi::SEEK_SET => u64::try_from(offset).ok().inspect(|&position| reader.position = position),
        _ => None,
    };
    result.map_or(ffi::AVERROR(ffi::EINVAL).into(), |value| value as i64)
}
