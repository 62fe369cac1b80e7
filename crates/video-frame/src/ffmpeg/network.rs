//! Reading a URL whose scheme is not HTTP or HTTPS, through FFmpeg's protocols.

use std::ffi::{CString, c_int, c_void};
use std::io;
use std::ptr::{self, NonNull};

use ffmpeg_next::{Error, ffi};

use super::{check, silence_ffmpeg, with_options};
use crate::error::Fault;
use crate::progress::{Stage, report};
use crate::source::ReadAt;

/// A server that is silent for this many microseconds has failed.
const TIMEOUT: (&str, &str) = ("rw_timeout", "30000000");

/// FFmpeg's TLS does not verify certificates before version 9, and its HTTP accepts a truncated
/// response as complete. This list also applies to nested protocols, as in `cache:https://`.
const REFUSED_PROTOCOLS: &str = "http,https,tls,dtls,rtmps,rtmpts";

/// Lets the thread's observer cancel a wait for the network.
const INTERRUPT: ffi::AVIOInterruptCB = {
    extern "C" fn is_cancelled(_: *mut c_void) -> c_int {
        // An observer's panic must not unwind through FFmpeg.
        std::panic::catch_unwind(|| report(Stage::Waiting, 0, None).is_err()).unwrap_or(true).into()
    }
    ffi::AVIOInterruptCB { callback: Some(is_cancelled), opaque: ptr::null_mut() }
};

pub(crate) struct Connection {
    url: String,
    context: NonNull<ffi::AVIOContext>,
}

// SAFETY: the context belongs to this value alone.
unsafe impl Send for Connection {}

impl Connection {
    pub(crate) fn open(url: &str) -> Result<Self, Fault> {
        silence_ffmpeg();
        let address = CString::new(url).map_err(io::Error::from)?;
        let mut context = ptr::null_mut();
        let options = [TIMEOUT, ("protocol_blacklist", REFUSED_PROTOCOLS)];
        // SAFETY: FFmpeg copies the address and the callback.
        check(with_options(&options, |options| unsafe {
            let mode = ffi::AVIO_FLAG_READ;
            ffi::avio_open2(&mut context, address.as_ptr(), mode, &INTERRUPT, options)
        }))
        .map_err(|error| match error {
            Error::ProtocolNotFound | Error::Other { errno: ffi::EINVAL } => Fault::Io(io::Error::new(
                io::ErrorKind::Unsupported,
                "this kind of URL is not supported; HTTP and TLS need a plain http:// or https:// URL",
            )),
            other => explain(other),
        })?;
        Ok(Self { url: url.into(), context: NonNull::new(context).expect("it has opened") })
    }

    fn seek(&mut self, position: i64) -> Result<(), Error> {
        // SAFETY: the context is open.
        let status = unsafe { ffi::avio_seek(self.context.as_ptr(), position, ffi::SEEK_SET) };
        check(status.min(0) as c_int)
    }
}

impl ReadAt for Connection {
    fn read_at(&mut self, buffer: &mut [u8], position: u64) -> Result<usize, Fault> {
        if self.size().is_some_and(|size| position >= size) {
            return Ok(0);
        }
        let position = i64::try_from(position).map_err(io::Error::other)?;
        // If the server cannot seek, a new connection can still read forwards from the start.
        if self.seek(position).is_err() {
            *self = Self::open(&self.url)?;
            match self.seek(position) {
                Err(Error::Eof) => return Ok(0),
                outcome => outcome.map_err(explain)?,
            }
        }
        let len = c_int::try_from(buffer.len()).unwrap_or(c_int::MAX);
        // SAFETY: the context is open, and the buffer has `len` bytes.
        match unsafe { ffi::avio_read(self.context.as_ptr(), buffer.as_mut_ptr(), len) } {
            ffi::AVERROR_EOF if self.size().is_some_and(|size| size > position as u64) => {
                Err(io::Error::other("the transfer broke off before the end of the file").into())
            }
            ffi::AVERROR_EOF => Ok(0),
            status => check(status).map(|()| status as usize).map_err(explain),
        }
    }

    fn size(&mut self) -> Option<u64> {
        // SAFETY: the context is open.
        unsafe { ffi::avio_size(self.context.as_ptr()) }.try_into().ok()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and is not used again.
        unsafe { ffi::avio_close(self.context.as_ptr()) };
    }
}

fn explain(error: Error) -> Fault {
    match error {
        Error::Exit => Fault::Cancelled,
        Error::Other { errno } => io::Error::from_raw_os_error(errno).into(),
        _ => io::Error::other(error.to_string()).into(),
    }
}
