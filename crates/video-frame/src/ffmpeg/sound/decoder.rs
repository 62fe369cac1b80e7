//! Decoding packets of sound.

use ffmpeg_next::codec::Context;
use ffmpeg_next::decoder::{Check, Opened};
use ffmpeg_next::frame::side_data::Type;
use ffmpeg_next::{Error, Packet, ffi, frame};

use super::CodecSetup;
use crate::error::{Fault, unless_damaged};
use crate::ffmpeg::{CodecId, check, decoder};

/// A decoder that fails this often on one packet is stuck.
const MAX_FAULTS: usize = 64;
/// The codecs that carry checksums, which FFmpeg verifies only on request.
const CHECKED_CODECS: [CodecId; 10] = [
    CodecId::FLAC,
    CodecId::AC3,
    CodecId::EAC3,
    CodecId::MP1,
    CodecId::MP2,
    CodecId::MP3,
    CodecId::WAVPACK,
    CodecId::TTA,
    CodecId::APE,
    CodecId::TAK,
];

/// An audio decoder. It trims no padding, because versions of FFmpeg differ in what they trim.
pub(crate) struct SoundDecoder(Opened);

/// A decoded frame, which has at least one sample.
pub(crate) struct SoundFrame(pub(in crate::ffmpeg) frame::Audio);

impl SoundDecoder {
    pub(crate) fn open(setup: &CodecSetup) -> Result<Self, Fault> {
        let id = setup.codec();
        let codec = decoder::find(id)?;
        let mut context = Context::new_with_codec(codec);
        // SAFETY: the context is ours, and not open yet.
        unsafe {
            check(ffi::avcodec_parameters_to_context(context.as_mut_ptr(), setup.raw()))?;
            (*context.as_mut_ptr()).flags2 |= ffi::AV_CODEC_FLAG2_SKIP_MANUAL;
        }
        let mut decoder = context.decoder();
        if CHECKED_CODECS.contains(&id) {
            decoder.check(Check::CRC | Check::EXPLODE);
        }
        Ok(Self(decoder.open_as(codec)?))
    }

    /// Opens a decoder that can start at any packet of the stream.
    pub(crate) fn open_within_stream(setup: &CodecSetup) -> Result<Self, Fault> {
        let mut decoder = Self::open(setup)?;
        if let Some(primer) = &setup.primer {
            unless_damaged(decoder.decode(Some(&Packet::copy(primer)), &mut Vec::new()))?;
            decoder.flush();
        }
        Ok(decoder)
    }

    /// Whether these bytes start with a frame that decodes.
    pub(crate) fn accepts(setup: &CodecSetup, bytes: &[u8]) -> Result<bool, Fault> {
        let mut frames = Vec::new();
        let mut decoder = Self::open_within_stream(setup)?;
        unless_damaged(decoder.decode(Some(&Packet::copy(bytes)), &mut frames))?;
        Ok(!frames.is_empty())
    }

    /// Appends the frames of `packet`, or drains the decoder for `None`. After an error, `frames`
    /// has the frames that did decode.
    pub(crate) fn decode(
        &mut self,
        packet: Option<&Packet>,
        frames: &mut Vec<SoundFrame>,
    ) -> Result<(), Fault> {
        let mut outcome = match packet {
            Some(packet) => self.0.send_packet(packet),
            None => self.0.send_eof(),
        };
        let mut faults = 0;
        while faults < MAX_FAULTS {
            let mut frame = frame::Audio::empty();
            match self.0.receive_frame(&mut frame) {
                Ok(()) if frame.is_corrupt() => outcome = outcome.and(Err(Error::InvalidData)),
                Ok(()) if frame.samples() == 0 || frame.rate() == 0 => faults += 1,
                Ok(()) => {
                    // This decoder sets a frame's rate before it notices that the rate has changed.
                    if matches!(self.0.id(), CodecId::MP1 | CodecId::MP2 | CodecId::MP3) {
                        // SAFETY: the context is open and ours.
                        frame.set_rate(unsafe { (*self.0.as_ptr()).sample_rate }.max(1) as u32);
                    }
                    frames.push(SoundFrame(frame));
                }
                Err(Error::Eof | Error::Other { errno: ffi::EAGAIN }) => break,
                Err(error) => (outcome, faults) = (outcome.and(Err(error)), faults + 1),
            }
        }
        Ok(outcome?)
    }

    /// Resets the decoder's state.
    pub(crate) fn flush(&mut self) {
        self.0.flush();
    }
}

impl SoundFrame {
    pub(crate) fn samples(&self) -> usize {
        self.0.samples()
    }

    pub(crate) fn rate(&self) -> u32 {
        self.0.rate()
    }

    /// Whether the fourth channel is for a subwoofer, as in 5.1 and 7.1.
    pub(crate) fn is_surround(&self) -> bool {
        let subwoofer = ffi::AVChannel::AV_CHAN_LOW_FREQUENCY;
        // SAFETY: the frame is alive.
        unsafe {
            ffi::av_channel_layout_index_from_channel(
                &raw const (*self.0.as_ptr()).ch_layout,
                subwoofer,
            ) == 3
        }
    }

    pub(crate) fn channels(&self) -> usize {
        // SAFETY: the frame is alive.
        unsafe { (*self.0.as_ptr()).ch_layout.nb_channels }.max(0) as usize
    }

    /// The frame's length, in samples at `rate`.
    pub(crate) fn length_at(&self, rate: f64) -> f64 {
        self.samples() as f64 * rate / f64::from(self.rate())
    }

    /// How many samples from the frame's start are encoder delay, according to the container or the
    /// codec.
    pub(crate) fn delay(&self) -> u32 {
        let stated = self.0.side_data(Type::SkipSamples);
        stated.and_then(|side| side.data().first_chunk().copied()).map_or(0, u32::from_le_bytes)
    }
}
