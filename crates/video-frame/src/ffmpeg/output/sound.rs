//! Encoding sound: from planes of floats to the encoder's own rate, sample format and frame size.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use ffmpeg_next::format::Sample;
use ffmpeg_next::packet::Mut;
use ffmpeg_next::{Packet, ffi, frame};

use super::StreamSetup;
use super::encoder::{Codec, Encoder, Options};
use super::speakers::{full_range_layout, stated_layout, usual_layout};
use crate::error::Fault;
use crate::ffmpeg::{CodecId, OUT_OF_MEMORY, check};

/// The frame size for an encoder that accepts any size.
const DEFAULT_FRAME_SAMPLES: c_int = 4096;

pub(crate) struct SoundEncoder {
    encoder: Encoder,
    converter: Converter,
    /// The number of channels in the input.
    given_channels: usize,
    /// Converted samples that do not yet fill a frame.
    queue: SampleQueue,
    /// The index of the first queued sample.
    next_sample: i64,
}

struct Converter(*mut ffi::SwrContext);

impl Drop for Converter {
    fn drop(&mut self) {
        // SAFETY: the context is ours, or null.
        unsafe { ffi::swr_free(&mut self.0) }
    }
}

struct SampleQueue(NonNull<ffi::AVAudioFifo>);

impl Drop for SampleQueue {
    fn drop(&mut self) {
        // SAFETY: the queue is ours.
        unsafe { ffi::av_audio_fifo_free(self.0.as_ptr()) }
    }
}

// SAFETY: the converter and the queue belong to this value alone.
unsafe impl Send for SoundEncoder {}

impl SoundEncoder {
    /// Opens an encoder for input with `rate` and `given_channels`, which it stores with `channels`
    /// at `stored_rate`. If `stored_rate` is `None` and the codec does not support `rate`, the next
    /// higher supported rate is used, or else the highest.
    pub(crate) fn open(
        codec: Codec,
        options: &Options,
        [rate, given_channels]: [c_int; 2],
        (stored_rate, channels): (Option<c_int>, c_int),
        has_global_header: bool,
    ) -> Result<Self, Fault> {
        let audio = codec.audio()?;
        // Opus is always decoded at its highest rate, and at any other rate muxers state its delay
        // wrongly.
        let least =
            if codec.id() == CodecId::OPUS { c_int::MAX } else { stored_rate.unwrap_or(rate) };
        let rates = || audio.rates().into_iter().flatten();
        let own_rate = rates().filter(|&own| own >= least).min().or(rates().max());
        let own_rate = own_rate.or(stored_rate).unwrap_or(rate);
        if let Some(stored) = stored_rate.filter(|&stored| stored != own_rate) {
            return Err(Fault::Request(format!(
                "the encoder {} cannot store a sample rate of {stored}; it can store {own_rate}",
                codec.name()
            )));
        }
        let precision = |sample: &Sample| (sample.bytes().min(4), matches!(sample, Sample::F32(_)));
        let sample = audio.formats().into_iter().flatten().max_by_key(precision);
        let sample = ffi::AVSampleFormat::from(sample.ok_or(ffmpeg_next::Error::InvalidData)?);
        let is_mixed = given_channels != channels;
        let layout = match stated_layout(codec, options, channels)? {
            Some(layout) => layout,
            // A mix is made for speakers, so its subwoofer's channel really is one.
            None if is_mixed => usual_layout(channels),
            None => full_range_layout(codec, channels)?,
        };
        let describe = |context: &mut ffi::AVCodecContext| {
            (context.sample_rate, context.sample_fmt) = (own_rate, sample);
            context.time_base = ffi::AVRational { num: 1, den: own_rate };
            // SAFETY: the layout is the context's own.
            unsafe { ffi::av_channel_layout_uninit(&mut context.ch_layout) };
            context.ch_layout = layout;
        };
        let encoder = Encoder::open(codec, options, has_global_header, describe);
        let encoder = encoder.map_err(|fault| match fault {
            Fault::Content(reason) => Fault::Request(format!(
                "the encoder {} cannot start for {channels} channels at {rate} Hz with these options: {reason}",
                codec.name()
            )),
            other => other,
        })?;

        let (mut converter, floats) =
            (Converter(ptr::null_mut()), ffi::AVSampleFormat::AV_SAMPLE_FMT_FLTP);
        // SAFETY: the layout is only read, and the converter is ours.
        let queue = unsafe {
            let mut layout = encoder.raw().ch_layout;
            let mut given_layout = if is_mixed { usual_layout(given_channels) } else { layout };
            check(ffi::swr_alloc_set_opts2(
                &mut converter.0,
                &raw mut layout,
                sample,
                own_rate,
                &raw mut given_layout,
                floats,
                rate,
                0,
                ptr::null_mut(),
            ))?;
            check(ffi::swr_init(converter.0)).map_err(|_| {
                Fault::Request(format!("{given_channels} channels cannot be mixed to {channels}"))
            })?;
            NonNull::new(ffi::av_audio_fifo_alloc(sample, channels, DEFAULT_FRAME_SAMPLES))
        };
        Ok(Self {
            encoder,
            converter,
            given_channels: given_channels as usize,
            queue: SampleQueue(queue.ok_or(OUT_OF_MEMORY)?),
            next_sample: 0,
        })
    }

    pub(crate) fn stream(&self) -> Result<StreamSetup, Fault> {
        self.encoder.stream(None)
    }

    /// The encoder delay: how many samples the codec inserts before the first input sample.
    pub(crate) fn delay(&self) -> i64 {
        self.encoder.raw().initial_padding.into()
    }

    /// `samples` is planar: all samples of one channel, followed by all of the next.
    pub(crate) fn encode(&mut self, samples: &[f32]) -> Result<Vec<Packet>, Fault> {
        let count = samples.len() / self.given_channels;
        let mut planes =
            Vec::from_iter(samples.chunks_exact(count).map(|plane| plane.as_ptr().cast::<u8>()));
        // SAFETY: there is a plane of `count` floats for each channel.
        unsafe { self.convert(planes.as_mut_ptr(), count.try_into().map_err(|_| OUT_OF_MEMORY)?) }?;
        self.drain(self.frame_samples())
    }

    pub(crate) fn finish(&mut self) -> Result<Vec<Packet>, Fault> {
        // SAFETY: null planes flush the samples that the converter has buffered.
        unsafe { self.convert(ptr::null_mut(), 0) }?;
        let mut packets = self.drain(1)?;
        packets.extend(self.encoder.encode(None)?);
        if self.encoder.raw().codec_id == ffi::AVCodecID::AV_CODEC_ID_MP3 {
            self.state_padding(&mut packets)?;
        }
        Ok(packets)
    }

    /// Attaches the total end padding to the last packet. LAME's padding can span several packets,
    /// but the MP3 muxer puts only the last packet's value in its header.
    fn state_padding(&self, last_packets: &mut [Packet]) -> Result<(), Fault> {
        const BYTES: usize = 10;
        let unused = |packet: &Packet| i64::from(self.frame_samples()) - packet.duration();
        let padding = last_packets.iter().map(unused).sum::<i64>() as u32;
        let Some(last) = last_packets.last_mut() else { return Ok(()) };
        let kind = ffi::AVPacketSideDataType::AV_PKT_DATA_SKIP_SAMPLES;
        // SAFETY: the packet is ours. The new side data is zeroed, and replaces any of its kind.
        let fields = unsafe {
            ffi::av_packet_new_side_data(last.as_mut_ptr(), kind, BYTES as _)
                .cast::<[u8; BYTES]>()
                .as_mut()
        };
        fields.ok_or(OUT_OF_MEMORY)?[4..8].copy_from_slice(&padding.to_le_bytes());
        Ok(())
    }

    fn frame_samples(&self) -> c_int {
        Some(self.encoder.raw().frame_size)
            .filter(|&size| size > 0)
            .unwrap_or(DEFAULT_FRAME_SAMPLES)
    }

    /// # Safety
    /// `planes` is null, or points to a plane of `count` floats for each channel.
    unsafe fn convert(&mut self, planes: *mut *const u8, count: c_int) -> Result<(), Fault> {
        // SAFETY: the caller's promise; and the frame has room for `room` samples.
        unsafe {
            let room = ffi::swr_get_out_samples(self.converter.0, count).max(1);
            let mut frame = self.new_frame(room)?;
            let data = (*frame.as_mut_ptr()).extended_data;
            let made = ffi::swr_convert(self.converter.0, data, room, planes, count);
            check(made)?;
            Ok(check(ffi::av_audio_fifo_write(self.queue.0.as_ptr(), data.cast(), made))?)
        }
    }

    /// Encodes frames while the queue has at least `least` samples.
    fn drain(&mut self, least: c_int) -> Result<Vec<Packet>, Fault> {
        let (mut packets, queue) = (Vec::new(), self.queue.0.as_ptr());
        // SAFETY: the queue is ours.
        let queued = || unsafe { ffi::av_audio_fifo_size(queue) };
        while queued() >= least {
            let count = queued().min(self.frame_samples());
            let mut frame = self.new_frame(count)?;
            // SAFETY: the frame has room for that many.
            check(unsafe {
                ffi::av_audio_fifo_read(queue, (*frame.as_mut_ptr()).extended_data.cast(), count)
            })?;
            frame.set_pts(Some(self.next_sample));
            self.next_sample += i64::from(count);
            packets.extend(self.encoder.encode(Some(&frame))?);
        }
        Ok(packets)
    }

    fn new_frame(&self, samples: c_int) -> Result<frame::Audio, Fault> {
        let (mut frame, context) = (frame::Audio::empty(), self.encoder.raw());
        // SAFETY: the frame is ours.
        unsafe {
            let raw = &mut *frame.as_mut_ptr();
            (raw.nb_samples, raw.sample_rate) = (samples, context.sample_rate);
            raw.format = context.sample_fmt as c_int;
            check(ffi::av_channel_layout_copy(&mut raw.ch_layout, &context.ch_layout))?;
            check(ffi::av_frame_get_buffer(raw, 0))?;
        }
        Ok(frame)
    }
}
