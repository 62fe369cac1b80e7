//! Decoded sound as interleaved floats, at one rate and with one number of channels.

use std::ffi::c_int;
use std::mem;
use std::ptr::{self, NonNull};

use core_types::Limit;
use ffmpeg_next::{ffi, frame};

use super::{OUT_OF_MEMORY, check};
use crate::error::Fault;

pub(crate) struct Resampler {
    rate: u32,
    channels: usize,
    /// For the last frame's format, which can change within a stream.
    current: Option<Conversion>,
}

struct Conversion {
    context: NonNull<ffi::SwrContext>,
    /// The input's sample format, rate and channels.
    input: [c_int; 3],
}

// SAFETY: the context belongs to this value alone.
unsafe impl Send for Conversion {}

impl Resampler {
    /// The most channels that FFmpeg mixes.
    pub(crate) const MOST_CHANNELS: usize = 64;

    /// The rate fits a `c_int`, and there are 1 to [`MOST_CHANNELS`](Self::MOST_CHANNELS).
    pub(crate) fn new(rate: u32, channels: usize) -> Self {
        Self { rate, channels, current: None }
    }

    /// The rate and the channels of a frame.
    pub(crate) fn shape_of(frame: &frame::Audio) -> (u32, usize) {
        // SAFETY: the frame is alive.
        (frame.rate(), unsafe { (*frame.as_ptr()).ch_layout.nb_channels }.max(0) as usize)
    }

    /// Appends to `output` as much as can be computed once `frame` is known.
    pub(crate) fn push(
        &mut self,
        frame: &frame::Audio,
        output: &mut Vec<f32>,
    ) -> Result<(), Fault> {
        // SAFETY: the frame is alive.
        let raw = unsafe { &*frame.as_ptr() };
        let input = [raw.format, raw.sample_rate, raw.ch_layout.nb_channels];
        if self.current.as_ref().is_none_or(|current| current.input != input) {
            self.finish(output)?;
            self.current = Some(self.conversion(frame, input)?);
        }
        // SAFETY: the frame has these samples, in the conversion's format.
        unsafe { self.convert(raw.extended_data.cast(), raw.nb_samples, output) }
    }

    /// Takes `seconds` of silence, in place of a frame.
    pub(crate) fn push_silence(
        &mut self,
        seconds: f64,
        output: &mut Vec<f32>,
    ) -> Result<(), Fault> {
        let Some(current) = &self.current else { return Ok(()) };
        let count = (seconds * f64::from(current.input[1])).round() as c_int;
        // SAFETY: the context is ready, and an empty input needs no planes.
        unsafe {
            check(ffi::swr_inject_silence(current.context.as_ptr(), count))?;
            self.convert([ptr::null(); Self::MOST_CHANNELS].as_mut_ptr(), 0, output)
        }
    }

    /// Appends what is being held back.
    pub(crate) fn finish(&mut self, output: &mut Vec<f32>) -> Result<(), Fault> {
        // SAFETY: no input asks for the rest.
        let outcome = unsafe { self.convert(ptr::null_mut(), 0, output) };
        self.current = None;
        outcome
    }

    /// # Safety
    /// `planes` is null, or has `count` samples in the format of the current conversion.
    unsafe fn convert(
        &self,
        planes: *mut *const u8,
        count: c_int,
        output: &mut Vec<f32>,
    ) -> Result<(), Fault> {
        let Some(context) = self.current.as_ref().map(|current| current.context.as_ptr()) else {
            return Ok(());
        };
        let start = output.len();
        // SAFETY: the caller's promise; and the output has the room that FFmpeg is told of.
        let written = unsafe {
            let room = ffi::swr_get_out_samples(context, count);
            check(room)?;
            let len = start + room as usize * self.channels;
            let bytes = len * size_of::<f32>();
            Limit::TensorBytes.check(bytes, || "the sound's size in bytes".into())?;
            (output.try_reserve(len - start))
                .map_err(|_| core_types::Error::OutOfMemory { device: "cpu".into(), bytes })?;
            output.resize(len, 0.0);
            let mut destination = output[start..].as_mut_ptr().cast::<u8>();
            ffi::swr_convert(context, &mut destination, room, planes as _, count)
        };
        output.truncate(start + written.max(0) as usize * self.channels);
        Ok(check(written)?)
    }

    fn conversion(&self, frame: &frame::Audio, input: [c_int; 3]) -> Result<Conversion, Fault> {
        let mut context = ptr::null_mut();
        // SAFETY: the layouts are plain masks or the frame's own, which FFmpeg copies; and a matrix
        // for one input channel has a weight for each output.
        unsafe {
            let (mut from, mut to) = ((*frame.as_ptr()).ch_layout, mem::zeroed());
            if from.order == ffi::AVChannelOrder::AV_CHANNEL_ORDER_UNSPEC {
                ffi::av_channel_layout_default(&mut from, input[2]);
            }
            if self.channels == input[2] as usize {
                to = from;
            } else {
                ffi::av_channel_layout_default(&mut to, self.channels as c_int);
            }
            check(ffi::swr_alloc_set_opts2(
                &mut context,
                &raw mut to,
                ffi::AVSampleFormat::AV_SAMPLE_FMT_FLT,
                self.rate as c_int,
                &raw mut from,
                frame.format().into(),
                input[1],
                0,
                ptr::null_mut(),
            ))?;
            let conversion =
                Conversion { context: NonNull::new(context).ok_or(OUT_OF_MEMORY)?, input };
            // A mix is then a mean that cannot clip, and mono keeps its level in every channel.
            check(ffi::av_opt_set_double(context.cast(), c"rematrix_maxval".as_ptr(), 1.0, 0))?;
            // Otherwise 16-bit input is resampled in 16 bits.
            let (name, floats) = (c"internal_sample_fmt", ffi::AVSampleFormat::AV_SAMPLE_FMT_FLTP);
            check(ffi::av_opt_set_sample_fmt(context.cast(), name.as_ptr(), floats, 0))?;
            if input[2] == 1 && self.channels > 1 {
                check(ffi::swr_set_matrix(context, [1.0; Self::MOST_CHANNELS].as_ptr(), 1))?;
            }
            check(ffi::swr_init(context)).map_err(|_| {
                let (from, to) = (input[2], self.channels);
                Fault::Request(format!(
                    "{from} channels cannot be mixed to {to} at {} Hz",
                    self.rate
                ))
            })?;
            Ok(conversion)
        }
    }
}

impl Drop for Conversion {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and is not used again.
        unsafe { ffi::swr_free(&mut self.context.as_ptr()) }
    }
}
