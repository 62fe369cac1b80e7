//! Converting decoded sound to planes of floats, at a fixed rate and number of channels.
//!
//! Input and output samples are both numbered from time 0, and the filter always starts at a time
//! where an input and an output sample coincide. So an output sample has the same value wherever
//! decoding started.

use std::ffi::c_int;
use std::mem;
use std::ops::Range;
use std::ptr::{self, NonNull};

use ffmpeg_next::{ffi, frame};

use super::sound::SoundFrame;
use super::{OUT_OF_MEMORY, check};
use crate::error::Fault;

/// An upper bound on the filter's half-width, in samples of the lower rate.
const REACH: f64 = 32.0;
/// How many samples per channel are converted at once. A block fits in the processor's cache.
const BLOCK: usize = 4096;

pub(crate) struct Resampler {
    rate: u32,
    channels: usize,
    /// Whether channels are mixed with FFmpeg's own weights, and not as a mean.
    keeps_power: bool,
    /// The conversion for the last frame's format, which can change within a stream.
    current: Option<Conversion>,
    /// The numbers of the next input sample and of the next output sample, while the filter runs.
    next: Option<[i64; 2]>,
    /// A block for each channel.
    scratch: Vec<f32>,
}

struct Conversion {
    context: NonNull<ffi::SwrContext>,
    /// The input's sample format, rate and channels.
    input: [c_int; 3],
}

// SAFETY: the context belongs to this value alone.
unsafe impl Send for Conversion {}

/// A buffer for consecutive output samples, which is filled in order.
pub(crate) struct Destination<'a> {
    /// The part of each channel that is not filled yet.
    planes: Vec<&'a mut [f32]>,
    /// The number of the first sample in `planes`.
    position: i64,
}

impl<'a> Destination<'a> {
    /// There must be at least one plane, and all planes must have the same length.
    pub(crate) fn new(planes: Vec<&'a mut [f32]>, position: i64) -> Self {
        Self { planes, position }
    }

    /// Calls `fill` on the part of each channel that is before sample `end`.
    fn fill_to(&mut self, end: i64, fill: impl Fn(usize, &mut [f32])) {
        let count = end.saturating_sub(self.position).clamp(0, self.planes[0].len() as i64);
        if count == 0 {
            return;
        }
        for (channel, plane) in self.planes.iter_mut().enumerate() {
            let (head, rest) = mem::take(plane).split_at_mut(count as usize);
            fill(channel, head);
            *plane = rest;
        }
        self.position += count;
    }

    fn silence_to(&mut self, end: i64) {
        self.fill_to(end, |_, plane| plane.fill(0.0));
    }
}

impl Resampler {
    /// The most channels that FFmpeg mixes.
    pub(crate) const MAX_CHANNELS: usize = 64;
    /// Higher than any real sample rate, and low enough that one packet's samples fit in memory.
    pub(crate) const HIGHEST_RATE: u32 = 3_072_000;

    /// `rate` and `channels` must be within the limits above.
    pub(crate) fn new(rate: u32, channels: usize, keeps_power: bool) -> Self {
        Self {
            rate,
            channels,
            keeps_power,
            current: None,
            next: None,
            scratch: vec![0.0; channels * BLOCK],
        }
    }

    /// The filter's half-width in seconds: how far from an output sample an input sample can affect
    /// it.
    pub(crate) fn reach(from: u32, to: u32) -> f64 {
        if from == to { 0.0 } else { REACH / f64::from(from.min(to)) }
    }

    /// Rejects a frame whose rate or number of channels exceeds the limits.
    pub(crate) fn check(frame: &SoundFrame) -> Result<(), Fault> {
        let (rate, channels) = (frame.rate(), frame.channels());
        if rate > Self::HIGHEST_RATE || channels > Self::MAX_CHANNELS {
            return Err(Fault::content(format!(
                "{channels} channels at {rate} Hz are too many samples"
            )));
        }
        Ok(())
    }

    /// Converts the samples `part` of a frame. `position` is the index of the frame's first sample,
    /// at the frame's own rate. Any gap since the previous part becomes silence.
    pub(crate) fn push(
        &mut self,
        frame: &SoundFrame,
        position: i64,
        part: Range<usize>,
        output: &mut Destination<'_>,
    ) -> Result<(), Fault> {
        assert!(part.start <= part.end && part.end <= frame.samples());
        // SAFETY: the frame is alive.
        let raw = unsafe { &*frame.0.as_ptr() };
        let input = [raw.format, raw.sample_rate, raw.ch_layout.nb_channels];
        if self.current.as_ref().is_none_or(|current| current.input != input) {
            Self::check(frame)?;
            self.stop(false, output)?;
            self.current = Some(self.conversion(&frame.0, input)?);
        }
        let start = position + part.start as i64;
        if self.next.is_some_and(|[next, _]| start < next || start - next > 2 * self.margin()) {
            self.stop(true, output)?;
        }
        let [next, _] = match self.next {
            Some(next) => next,
            None => self.start(start)?,
        };
        self.push_silence(start - next, output)?;

        let (mut planes, format) = ([ptr::null(); Self::MAX_CHANNELS], frame.0.format());
        let (count, stride) = match format.is_planar() {
            true => (frame.channels(), format.bytes()),
            false => (1, format.bytes() * frame.channels()),
        };
        // SAFETY: the frame has this many planes, in the conversion's format, and they hold `part`.
        unsafe {
            for (number, plane) in planes[..count].iter_mut().enumerate() {
                *plane = (*raw.extended_data.add(number)).add(part.start * stride).cast_const();
            }
            self.convert(planes.as_mut_ptr(), part.len() as c_int, output)
        }
    }

    /// Fills the rest of `output`. The filter is fed silence after the last frame, unless the
    /// stream ends there.
    pub(crate) fn finish(
        &mut self,
        is_at_end: bool,
        output: &mut Destination<'_>,
    ) -> Result<(), Fault> {
        self.stop(!is_at_end, output)?;
        output.silence_to(i64::MAX);
        Ok(())
    }

    /// The filter's half-width, in input samples.
    fn margin(&self) -> i64 {
        let from = self.current.as_ref().map_or(self.rate, |current| current.input[1] as u32);
        (Self::reach(from, self.rate) * f64::from(from)).ceil() as i64
    }

    /// Starts the filter far enough before input sample `first`.
    fn start(&mut self, first: i64) -> Result<[i64; 2], Fault> {
        let current = self.current.as_ref().expect("a frame has set the conversion");
        let (from, to) = (i64::from(current.input[1]), i64::from(self.rate));
        if from != to {
            // SAFETY: the context is ours. This empties its buffers, and keeps its filter.
            check(unsafe { ffi::swr_init(current.context.as_ptr()) })?;
        }
        // SAFETY: this is only arithmetic.
        let common = unsafe { ffi::av_gcd(from, to) };
        // At time 0 the filter mirrors the signal, which avoids a click at the start.
        let earliest = if first == 0 { 0 } else { first - self.margin() };
        let periods = earliest.div_euclid(from / common);
        Ok(*self.next.insert([from, to].map(|rate| periods.saturating_mul(rate / common))))
    }

    /// Flushes the samples that the filter has buffered.
    fn stop(&mut self, before_silence: bool, output: &mut Destination<'_>) -> Result<(), Fault> {
        if self.next.is_some() && self.margin() > 0 {
            match before_silence {
                true => self.push_silence(2 * self.margin(), output)?,
                // SAFETY: null planes flush the converter.
                false => unsafe { self.convert(ptr::null_mut(), 0, output)? },
            }
        }
        self.next = None;
        Ok(())
    }

    fn push_silence(&mut self, count: i64, output: &mut Destination<'_>) -> Result<(), Fault> {
        let (Some(current), Some([next, _]), 1..) = (&self.current, &mut self.next, count) else {
            return Ok(());
        };
        *next += count;
        // SAFETY: the context is ready, and an empty input needs no planes.
        unsafe {
            check(ffi::swr_inject_silence(current.context.as_ptr(), count as c_int))?;
            self.convert([ptr::null(); Self::MAX_CHANNELS].as_mut_ptr(), 0, output)
        }
    }

    /// # Safety
    /// `planes` is null, or has `count` samples in the format of the current conversion.
    unsafe fn convert(
        &mut self,
        planes: *mut *const u8,
        mut count: c_int,
        output: &mut Destination<'_>,
    ) -> Result<(), Fault> {
        let (Some(current), Some([next_input, next_output])) = (&self.current, &mut self.next)
        else {
            return Ok(());
        };
        *next_input += i64::from(count);
        loop {
            let mut blocks = [ptr::null_mut::<u8>(); Self::MAX_CHANNELS];
            for (pointer, block) in blocks.iter_mut().zip(self.scratch.chunks_mut(BLOCK)) {
                *pointer = block.as_mut_ptr().cast();
            }
            // SAFETY: the caller's promise; and each channel has the room that FFmpeg is told of.
            let written = unsafe {
                let context = current.context.as_ptr();
                ffi::swr_convert(context, blocks.as_mut_ptr(), BLOCK as c_int, planes as _, count)
            };
            check(written)?;
            output.silence_to(*next_output);
            let passed = output.position.saturating_sub(*next_output) as usize;
            *next_output = next_output.saturating_add(written.into());
            output.fill_to(*next_output, |channel, plane| {
                plane.copy_from_slice(&self.scratch[channel * BLOCK + passed..][..plane.len()]);
            });
            if (written as usize) < BLOCK {
                return Ok(());
            }
            // FFmpeg has kept the input that did not fit.
            count = 0;
        }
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
                ffi::AVSampleFormat::AV_SAMPLE_FMT_FLTP,
                self.rate as c_int,
                &raw mut from,
                frame.format().into(),
                input[1],
                0,
                ptr::null_mut(),
            ))?;
            let conversion =
                Conversion { context: NonNull::new(context).ok_or(OUT_OF_MEMORY)?, input };
            // Otherwise 16-bit input is resampled in 16 bits.
            let (name, floats) = (c"internal_sample_fmt", ffi::AVSampleFormat::AV_SAMPLE_FMT_FLTP);
            check(ffi::av_opt_set_sample_fmt(context.cast(), name.as_ptr(), floats, 0))?;
            if !self.keeps_power {
                // A mix is then a mean that cannot clip, and mono keeps its level in every channel.
                check(ffi::av_opt_set_double(context.cast(), c"rematrix_maxval".as_ptr(), 1.0, 0))?;
                if input[2] == 1 && self.channels > 1 {
                    check(ffi::swr_set_matrix(context, [1.0; Self::MAX_CHANNELS].as_ptr(), 1))?;
                }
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
