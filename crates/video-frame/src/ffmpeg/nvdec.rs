//! NVIDIA's hardware decoder, through FFmpeg, and the hand-over of its surfaces to our kernels.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Mutex;

use core_types::internal::lock;
use core_types::{Device, Event, NativeHandles, Queue};
use ffmpeg_next::{ffi, frame};

use super::unpack::PixelLayout;
use super::{CodecId, Frame, OUT_OF_MEMORY, check};
use crate::error::Fault;
use crate::picture::Surface;

/// Those whose standards fix every bit of a picture, so that hardware and software agree.
const EXACT_CODECS: [CodecId; 5] =
    [CodecId::H264, CodecId::HEVC, CodecId::VP8, CodecId::VP9, CodecId::AV1];
/// For the pictures that we hold, beyond those that the codec does.
const EXTRA_SURFACES: i32 = 6;

/// The public start of `AVCUDADeviceContext`, whose header would need CUDA's.
#[repr(C)]
struct CudaDeviceContext {
    context: *mut c_void,
    stream: *mut c_void,
}

/// FFmpeg's view of a CUDA device: our context, and a stream for one decoder.
pub(crate) struct Nvdec {
    context: NonNull<ffi::AVBufferRef>,
    /// Surfaces are written on its stream.
    queue: Queue,
    reading: Mutex<Reading>,
}

/// FFmpeg frees all of a decoder's surfaces with its last frame. So one frame is kept for as long
/// as kernels may be reading any of them.
#[derive(Default)]
struct Reading {
    frame: Option<frame::Video>,
    kernels: Event,
}

// SAFETY: FFmpeg counts references atomically, and makes the context current for each call.
unsafe impl Send for Nvdec {}
// SAFETY: as above.
unsafe impl Sync for Nvdec {}

impl Nvdec {
    /// Why it is not worth trying for this codec.
    pub(crate) fn objection(codec: CodecId) -> Option<String> {
        (!EXACT_CODECS.contains(&codec))
            .then(|| format!("NVDEC does not decode {} bit for bit", codec.name()))
    }

    /// `device` is a CUDA device. FFmpeg's own way into the primary context fails once another
    /// library has started CUDA, so it is given ours.
    pub(crate) fn new(device: &Device) -> Result<Self, Fault> {
        let queue = device.queue()?;
        let stream = handles(device).stream(&queue)?.as_ptr();
        // SAFETY: the context is filled in before it is initialised. Its CUDA context and stream
        // outlive it, because its decoder and frames each hold this value.
        unsafe {
            let context = ffi::av_hwdevice_ctx_alloc(ffi::AVHWDeviceType::AV_HWDEVICE_TYPE_CUDA);
            let context = NonNull::new(context)
                .ok_or_else(|| Fault::content("this FFmpeg was built without CUDA"))?;
            let nvdec = Self { context, queue, reading: Mutex::default() };
            let cuda = (*context.as_ref().data.cast::<ffi::AVHWDeviceContext>()).hwctx;
            *cuda.cast() = CudaDeviceContext { context: handles(device).context(), stream };
            check(ffi::av_hwdevice_ctx_init(context.as_ptr()))
                .map_err(|_| Fault::content("FFmpeg cannot load the CUDA driver"))?;
            Ok(nvdec)
        }
    }

    pub(super) fn device(&self) -> &Device {
        self.queue.device()
    }

    /// FFmpeg then picks the hardware where it can, and otherwise decodes in software.
    pub(super) fn attach(&self, decoder: &mut ffi::AVCodecContext) -> Result<(), Fault> {
        // SAFETY: the reference is alive, and the decoder releases the new one.
        decoder.hw_device_ctx = unsafe { ffi::av_buffer_ref(self.context.as_ptr()) };
        decoder.extra_hw_frames = EXTRA_SURFACES;
        if decoder.hw_device_ctx.is_null() { Err(OUT_OF_MEMORY.into()) } else { Ok(()) }
    }

    /// Keeps the surfaces of `frame`'s decoder alive.
    fn hold(&self, reading: &mut Reading, frame: &Frame) -> Result<(), Fault> {
        // SAFETY: both frames are alive, and have a context.
        let pool = |frame: &frame::Video| unsafe { (*(*frame.as_ptr()).hw_frames_ctx).data };
        if reading.frame.as_ref().is_some_and(|held| pool(held) != pool(&frame.video)) {
            reading.kernels.wait()?;
        }
        let mut held = frame::Video::empty();
        // SAFETY: the new frame is empty, and the other is alive.
        check(unsafe { ffi::av_frame_ref(held.as_mut_ptr(), frame.video.as_ptr()) })?;
        reading.frame = Some(held);
        Ok(())
    }
}

impl Drop for Nvdec {
    fn drop(&mut self) {
        let reading = std::mem::take(&mut *lock(&self.reading));
        // A device that fails here runs no more kernels.
        let _ = (reading.kernels.wait(), self.queue.synchronize());
        drop(reading);
        // SAFETY: the reference is ours, and is not used again.
        unsafe { ffi::av_buffer_unref(&mut self.context.as_ptr()) };
    }
}

fn handles(device: &Device) -> NativeHandles<'_> {
    device.native_handles().expect("CUDA has native handles")
}

impl Frame {
    /// Lends the surface of a frame that [is on a GPU](Self::is_on_gpu) to `read`, which returns
    /// the event of its kernels. They follow the decoder's stream, and that then follows them.
    pub(crate) fn with_surface(
        &self,
        read: impl FnOnce(Surface) -> Result<Event, Fault>,
    ) -> Result<(), Fault> {
        let nvdec = self.nvdec.as_deref().expect("only NVDEC gives frames on a GPU");
        let (surface, mut reading) = (self.surface(nvdec)?, lock(&nvdec.reading));
        nvdec.hold(&mut reading, self)?;
        // After a failure some kernels may be running, and there is no event for them.
        let kernels = read(surface).inspect_err(|_| drop(nvdec.device().synchronize()))?;
        reading.kernels.include(kernels.clone());
        let handles = handles(nvdec.device());
        // SAFETY: the stream lives as long as its queue.
        unsafe { Ok(handles.make_stream_wait(handles.stream(&nvdec.queue)?, &kernels)?) }
    }

    fn surface(&self, nvdec: &Nvdec) -> Result<Surface, Fault> {
        let raw = self.raw();
        // SAFETY: a frame on a GPU has a context of frames.
        let pool = unsafe { &*(*raw.hw_frames_ctx).data.cast::<ffi::AVHWFramesContext>() };
        let layout = PixelLayout::of(pool.sw_format.into())?;
        let format = self.format(layout, self.matrix(layout)?)?;
        let (parts, bytes) = (layout.components(), format.sample_bytes());
        if parts.len() != 3 || layout.is_rescaled() {
            return Err(Fault::content(format!("NVDEC gave pixel format {}", layout.name())));
        }
        // FFmpeg takes the height for that of the surface, and 16 bits for those of the samples.
        if format.size.iter().any(|side| side % 2 == 1) || format.depth == 16 && format.full_range {
            return Err(Fault::content("its surfaces do not hold this size or depth exactly"));
        }
        let (mut starts, mut len) = ([0; 3], 0);
        for (plane, part) in parts.iter().enumerate() {
            let (stored, step) = (part.plane as usize, part.step as usize);
            let (pitch, [shift_x, shift_y]) = (raw.linesize[stored] as usize, format.shift(plane));
            let start = (raw.data[stored].addr().checked_sub(raw.data[0].addr()))
                .ok_or_else(|| Fault::content("NVDEC gave planes in separate blocks"))?
                + (raw.crop_top >> shift_y) * pitch
                + (raw.crop_left >> shift_x) * step
                + part.offset as usize;
            let [width, height] = format.plane_size(plane);
            len = usize::max(len, start + (height - 1) * pitch + (width - 1) * step + bytes);
            starts[plane] = start / bytes;
        }
        // SAFETY: the planes are one block, which `with_surface` keeps until its kernels are done,
        // and which the decoder's stream wrote. That stream waits for them before it writes again.
        let buffer = unsafe {
            handles(nvdec.device()).adopt_memory(&nvdec.queue, raw.data[0].cast(), len, ())?
        };
        Ok(Surface {
            format,
            buffer,
            starts,
            pitches: [0, 1].map(|plane| raw.linesize[plane] as usize / bytes),
            chroma_step: parts[1].step as usize / bytes,
            padding_bits: parts[0].shift as u32,
        })
    }
}
