//! NVIDIA's bitstream parser. It runs on the CPU, and calls back for each step of decoding.

use std::ffi::{c_int, c_ulong, c_void};
use std::ptr::{self, NonNull};

use super::api::{
    self, Display, Functions, Handle, ParserParameters, PictureParameters, Sequence, SourcePacket,
    check,
};
use crate::error::Fault;

const END_OF_STREAM: c_ulong = 1;
const HAS_TIMESTAMP: c_ulong = 2;
/// Without this flag the parser would wait for the next packet to see where a picture ends.
const END_OF_PICTURE: c_ulong = 8;

pub(super) trait Listener {
    /// Called when a sequence starts. Returns how many surfaces the parser may decode into.
    fn start_sequence(&mut self, sequence: &Sequence) -> Result<u8, Fault>;

    /// Called when a picture is ready to be decoded.
    ///
    /// # Safety
    /// `picture` points to the parser's whole `CUVIDPICPARAMS`.
    unsafe fn decode(&mut self, picture: *const PictureParameters) -> Result<(), Fault>;

    /// Called when the picture in this surface is next in display order. The parser may then reuse
    /// the surface.
    fn display(&mut self, surface: c_int) -> Result<(), Fault>;
}

struct Shared<L> {
    listener: L,
    /// The listener's first fault, which cannot be returned through the C library.
    fault: Option<Fault>,
}

pub(super) struct Parser<L> {
    functions: &'static Functions,
    handle: Handle,
    /// From a `Box`. The library keeps a copy of this pointer, and uses it only within `submit`.
    shared: NonNull<Shared<L>>,
}

// SAFETY: a parser is tied to no thread, and owns its listener.
unsafe impl<L: Send> Send for Parser<L> {}

impl<L: Listener> Parser<L> {
    pub(super) fn new(codec: u32, listener: L) -> Result<Self, Fault> {
        let functions = api::functions()?;
        let shared = NonNull::from(Box::leak(Box::new(Shared { listener, fault: None })));
        let mut parser = Self { functions, handle: 0, shared };
        let mut parameters = ParserParameters {
            codec,
            // The listener gives the real number when a sequence starts.
            decode_surfaces: 1,
            options: [0; 8],
            listener: shared.as_ptr().cast(),
            on_sequence: on_sequence::<L>,
            on_picture: on_picture::<L>,
            on_display: on_display::<L>,
            unused: [0; 8],
        };
        let mut handle = 0;
        // SAFETY: the callbacks are for this type of listener, which outlives the handle.
        let status = unsafe { (functions.cuvidCreateVideoParser)(&mut handle, &mut parameters) };
        check("cuvidCreateVideoParser", status)?;
        parser.handle = handle;
        Ok(parser)
    }

    pub(super) fn listener(&self) -> &L {
        // SAFETY: callbacks run only while `self` is borrowed mutably.
        unsafe { &self.shared.as_ref().listener }
    }

    pub(super) fn listener_mut(&mut self) -> &mut L {
        // SAFETY: as above.
        unsafe { &mut self.shared.as_mut().listener }
    }

    /// `payload` must be the whole of packet `number`.
    pub(super) fn parse(&mut self, payload: &[u8], number: usize) -> Result<(), Fault> {
        self.submit(HAS_TIMESTAMP | END_OF_PICTURE, payload, number)
    }

    /// Ends the stream, so that the parser displays all remaining pictures.
    pub(super) fn finish(&mut self) -> Result<(), Fault> {
        self.submit(END_OF_STREAM, &[], 0)
    }

    fn submit(&mut self, flags: c_ulong, payload: &[u8], number: usize) -> Result<(), Fault> {
        let mut packet = SourcePacket {
            flags,
            len: payload.len() as c_ulong,
            payload: if payload.is_empty() { ptr::null() } else { payload.as_ptr() },
            timestamp: number as i64,
        };
        // SAFETY: the handle and the payload are live, and nothing else borrows the listener until
        // the call has returned.
        let (status, fault) = unsafe {
            let status = (self.functions.cuvidParseVideoData)(self.handle, &mut packet);
            (status, self.shared.as_mut().fault.take())
        };
        fault.map_or_else(|| check("cuvidParseVideoData", status), Err)
    }
}

impl<L> Drop for Parser<L> {
    fn drop(&mut self) {
        // SAFETY: both are ours, and the parser is destroyed before the listener that it points to.
        unsafe {
            if self.handle != 0 {
                (self.functions.cuvidDestroyVideoParser)(self.handle);
            }
            drop(Box::from_raw(self.shared.as_ptr()));
        }
    }
}

/// Runs one callback, unless an earlier one has failed. Zero tells the parser of a failure.
///
/// # Safety
/// `shared` is the pointer that a `Parser<L>` gave the library, and that parser is in `submit`.
unsafe fn notify<L>(shared: *mut c_void, call: impl FnOnce(&mut L) -> Result<u8, Fault>) -> c_int {
    // SAFETY: the caller's promise.
    let Shared { listener, fault } = unsafe { &mut *shared.cast::<Shared<L>>() };
    if fault.is_some() {
        return 0;
    }
    call(listener).map_err(|failure| *fault = Some(failure)).map_or(0, c_int::from)
}

unsafe extern "C" fn on_sequence<L: Listener>(shared: *mut c_void, of: *const Sequence) -> c_int {
    // SAFETY: the library passes our pointer, and a sequence that lasts for the call.
    unsafe { notify(shared, |listener: &mut L| listener.start_sequence(&*of)) }
}

unsafe extern "C" fn on_picture<L: Listener>(
    shared: *mut c_void,
    picture: *const PictureParameters,
) -> c_int {
    // SAFETY: the library passes our pointer, and its own parameters.
    unsafe { notify(shared, |listener: &mut L| listener.decode(picture).map(|()| 1)) }
}

unsafe extern "C" fn on_display<L: Listener>(shared: *mut c_void, of: *const Display) -> c_int {
    // SAFETY: the library passes our pointer, and a picture. It passes null only at the end of a
    // stream, and only if asked to.
    unsafe { notify(shared, |listener: &mut L| listener.display((*of).surface).map(|()| 1)) }
}
