//! One hardware decoder: a set of surfaces in a GPU's memory, which the engines decode into.

use std::cell::Cell;
use std::ffi::{c_int, c_ulong};

use core_types::{Buffer, Event, Queue};

use super::api::{
    Context, Copy2d, CopySide, Creation, DecodeStatus, Functions, Handle, NOT_SUPPORTED,
    PictureParameters, Processing, Reconfiguration, Status, check,
};
use super::shape::{OUTPUT_SURFACES, Shape};
use crate::error::Fault;

/// The hardware's decode status for the last picture in a surface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    InProgress,
    Intact,
    Damaged,
    /// The hardware reports no status for this codec.
    Unknown,
}

/// It must be dropped before its device is closed, and after the copies from it have finished.
pub(super) struct HardwareDecoder {
    context: Context,
    handle: Handle,
    capacity: Shape,
    shape: Shape,
    /// Whether a call has failed, so that the decoder must not be reused.
    has_failed: Cell<bool>,
}

impl HardwareDecoder {
    /// Creates a decoder for `shape`, which can later be reconfigured for pictures of up to
    /// `largest_size`. The GPU must support both.
    pub(super) fn new(
        context: Context,
        shape: Shape,
        largest_size: [usize; 2],
    ) -> Result<Self, Fault> {
        const USE_ENGINES_DIRECTLY: c_ulong = 4;
        let mut creation = Creation {
            coded_size: shape.size.map(|side| side as c_ulong),
            decode_surfaces: shape.surfaces.into(),
            codec: shape.coding.codec,
            chroma: shape.coding.chroma,
            flags: USE_ENGINES_DIRECTLY,
            depth_above_8: (shape.coding.depth - 8).into(),
            largest_size: largest_size.map(|side| side as c_ulong),
            display_area: shape.display_area(),
            surface_format: shape.coding.surface_format(),
            target_size: shape.size.map(|side| side as c_ulong),
            output_surfaces: OUTPUT_SURFACES.into(),
            ..Creation::default()
        };
        let mut handle = 0;
        // SAFETY: the argument has the header's layout.
        let status =
            context.enter(|api| unsafe { (api.cuvidCreateDecoder)(&mut handle, &mut creation) })?;
        check("cuvidCreateDecoder", status)?;
        tracing::debug!(?shape, ?largest_size, "made a hardware decoder");
        let capacity = Shape { size: largest_size, ..shape };
        Ok(Self { context, handle, capacity, shape, has_failed: Cell::new(false) })
    }

    pub(super) fn has_failed(&self) -> bool {
        self.has_failed.get()
    }

    fn call(&self, name: &str, call: impl FnOnce(&Functions) -> Status) -> Result<(), Fault> {
        (self.context.enter(call).and_then(|status| check(name, status)))
            .inspect_err(|_| self.has_failed.set(true))
    }

    pub(super) fn capacity(&self) -> Shape {
        self.capacity
    }

    pub(super) fn shape(&self) -> Shape {
        self.shape
    }

    /// Reconfigures the decoder when the parser starts a sequence. Its capacity must
    /// [hold](Shape::holds) `shape`.
    pub(super) fn reconfigure(&mut self, shape: Shape) -> Result<(), Fault> {
        // A decoder never releases surfaces, so a sequence that needs fewer changes nothing.
        let shape = Shape { surfaces: shape.surfaces.max(self.capacity.surfaces), ..shape };
        if shape == self.shape {
            return Ok(());
        }
        let mut changes = Reconfiguration {
            coded_size: shape.size.map(|side| side as u32),
            target_size: shape.size.map(|side| side as u32),
            decode_surfaces: shape.surfaces.into(),
            display_area: shape.display_area(),
            ..Reconfiguration::default()
        };
        // SAFETY: the handle is live, and the argument has the header's layout.
        self.call("cuvidReconfigureDecoder", |api| unsafe {
            (api.cuvidReconfigureDecoder)(self.handle, &mut changes)
        })?;
        (self.shape, self.capacity.surfaces) = (shape, shape.surfaces);
        Ok(())
    }

    /// Starts to decode a picture.
    ///
    /// # Safety
    /// `picture` points to a whole `CUVIDPICPARAMS`, for a sequence of this decoder's shape.
    pub(super) unsafe fn decode(&self, picture: *const PictureParameters) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        self.call("cuvidDecodePicture", |api| unsafe {
            (api.cuvidDecodePicture)(self.handle, picture)
        })
    }

    pub(super) fn verdict(&self, surface: c_int) -> Result<Verdict, Fault> {
        let mut report = DecodeStatus::default();
        // SAFETY: the handle is live, and the report has the header's layout.
        self.call("cuvidGetDecodeStatus", |api| unsafe {
            match (api.cuvidGetDecodeStatus)(self.handle, surface, &mut report) {
                NOT_SUPPORTED => 0,
                status => status,
            }
        })?;
        Ok(match report.status {
            0 => Verdict::Unknown,
            1 => Verdict::InProgress,
            2 => Verdict::Intact,
            _ => Verdict::Damaged,
        })
    }

    /// Waits until the picture in `surface` is decoded.
    pub(super) fn wait(&self, surface: c_int, queue: &Queue) -> Result<(), Fault> {
        self.with_mapped(surface, queue, |_| Ok(()))
    }

    /// Waits until the picture in `surface` is decoded, and starts copying it to a buffer without
    /// row padding.
    ///
    /// The copy takes microseconds. It frees the surface for reuse, however long the picture is
    /// kept and however far behind the converting queue is.
    pub(super) fn copy(&self, surface: c_int, queue: &Queue) -> Result<(Buffer, Event), Fault> {
        let handles = queue.device().native_handles().expect("CUDA has native handles");
        let [row_bytes, rows] = self.shape.surface_extent();
        let buffer = queue.allocate(row_bytes * rows)?;
        let to = CopySide::on_device(buffer.address(), row_bytes);
        let copied = self.with_mapped(surface, queue, |from| {
            let (copy, mut status) = (Copy2d { from, to, row_bytes, rows }, 0);
            // SAFETY: the copy writes only the buffer, on the given stream. That stream also writes
            // the mapped surface, before the copy, and again only after it.
            let copied = unsafe {
                handles.enqueue(queue, &[], &[&buffer], |stream| {
                    let stream = stream.as_ptr::<u8>().addr();
                    status = (self.context.functions.cuMemcpy2DAsync_v2)(&copy, stream);
                })?
            };
            check("cuMemcpy2DAsync", status).map(|()| copied)
        })?;
        Ok((buffer, copied))
    }

    /// Maps `surface` during `read`. Mapping waits for the engine, and enqueues a write of an
    /// output surface on the stream of `queue`.
    fn with_mapped<T>(
        &self,
        surface: c_int,
        queue: &Queue,
        read: impl FnOnce(CopySide) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let handles = queue.device().native_handles().expect("CUDA has native handles");
        let stream = handles.stream(queue)?.as_ptr::<u8>().addr();
        let mut how = Processing { is_progressive: 1, stream, ..Processing::default() };
        let (mut address, mut pitch) = (0, 0);
        // SAFETY: the handle and the stream are live, and the arguments have the header's layout.
        self.call("cuvidMapVideoFrame", |api| unsafe {
            (api.cuvidMapVideoFrame64)(self.handle, surface, &mut address, &mut pitch, &mut how)
        })?;
        let outcome = read(CopySide::on_device(address, pitch as usize));
        // SAFETY: the address was just mapped.
        self.call("cuvidUnmapVideoFrame", |api| unsafe {
            (api.cuvidUnmapVideoFrame64)(self.handle, address)
        })?;
        outcome
    }

    /// Waits until nothing on `queue` uses the output surfaces, so that another queue may.
    pub(super) fn leave(&self, queue: &Queue) {
        let handles = queue.device().native_handles().expect("CUDA has native handles");
        // Mapping adds work to the stream that the queue does not track, so an empty command is
        // added to wait on.
        // SAFETY: this command does nothing.
        let last = unsafe { handles.enqueue(queue, &[], &[], |_| ()) };
        if last.and_then(|last| last.wait()).is_err() {
            self.has_failed.set(true);
        }
    }
}

impl Drop for HardwareDecoder {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and is not used again. Only a lost device fails here.
        let _ = self.context.enter(|api| unsafe { (api.cuvidDestroyDecoder)(self.handle) });
    }
}
