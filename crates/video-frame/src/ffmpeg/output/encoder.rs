//! Code that the video and audio encoders share.

use std::ffi::{CString, c_int};
use std::ops::Deref;
use std::{iter, ptr};

use ffmpeg_next::codec::{Context, Parameters};
pub(crate) use ffmpeg_next::media::Type as EncoderKind;
use ffmpeg_next::packet::Mut;
use ffmpeg_next::{Error, Frame, Packet, Rational, ffi};

use super::StreamSetup;
use crate::error::Fault;
use crate::ffmpeg::{check, silence_ffmpeg, text};

/// FFmpeg options as names and values. A later option overrides an earlier one.
pub(crate) type Options = Vec<(String, String)>;

/// An encoder that FFmpeg has.
#[derive(Clone, Copy)]
pub(crate) struct Codec(ffmpeg_next::Codec);

// SAFETY: codecs are static, and never change.
unsafe impl Send for Codec {}

impl Codec {
    /// Whether this is an OpenH264 whose output buffers have only the size of a raw picture. The
    /// wheel's has larger ones, and its FFmpeg's configuration says so.
    pub(crate) fn has_small_buffers(self) -> bool {
        // SAFETY: the configuration is a static C string.
        let configuration = || unsafe { text(ffi::avcodec_configuration()) }.unwrap_or_default();
        self.name() == "libopenh264" && !configuration().contains("large-openh264-buffers")
    }
}

impl Deref for Codec {
    type Target = ffmpeg_next::Codec;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// Finds the first of the encoders `names` that this FFmpeg has. The error names `wanted` as
/// missing, and lists the available encoders.
pub(crate) fn find_encoder(
    kind: EncoderKind,
    wanted: &str,
    names: &[&str],
) -> Result<Codec, Fault> {
    silence_ffmpeg();
    let all = || {
        let mut cursor = ptr::null_mut();
        // SAFETY: codecs are static.
        let next = move || unsafe {
            ffi::av_codec_iterate(&mut cursor)
                .as_ref()
                .map(|of| Codec(ffmpeg_next::Codec::wrap(of)))
        };
        iter::from_fn(next).filter(|codec| codec.is_encoder() && codec.medium() == kind)
    };
    let named = |name: &&str| all().find(|codec| codec.name() == *name);
    names.iter().find_map(named).ok_or_else(|| {
        let mut known = Vec::from_iter(all().map(|codec| codec.name().to_owned()));
        known.sort_unstable();
        Fault::Request(format!(
            "this FFmpeg has no encoder for {wanted}; it has {}",
            known.join(", ")
        ))
    })
}

/// An open encoder.
pub(super) struct Encoder {
    context: Context,
    codec: Codec,
}

impl Encoder {
    /// Opens the encoder. `describe` sets the format of the frames. It runs after the options are
    /// applied, so that no option can make the encoder expect a different format.
    pub(super) fn open(
        codec: Codec,
        options: &Options,
        has_global_header: bool,
        describe: impl FnOnce(&mut ffi::AVCodecContext),
    ) -> Result<Self, Fault> {
        let mut encoder = Self::configure(codec, options)?;
        // SAFETY: the context is ours.
        let context = unsafe { &mut *encoder.context.as_mut_ptr() };
        describe(context);
        if has_global_header {
            context.flags |= ffi::AV_CODEC_FLAG_GLOBAL_HEADER as c_int;
        }
        // SAFETY: the context was made for this codec.
        check(unsafe { ffi::avcodec_open2(context, codec.as_ptr(), ptr::null_mut()) })?;
        Ok(encoder)
    }

    /// Creates an encoder with its options applied, without opening it.
    pub(super) fn configure(codec: Codec, options: &Options) -> Result<Self, Fault> {
        let mut context = Context::new_with_codec(*codec);
        for (name, value) in options {
            let text = |text: &str| CString::new(text).map_err(|_| Error::InvalidData);
            let set = text(name).and_then(|name| {
                let (object, value) = (&raw mut context, text(value)?);
                // SAFETY: the context is ours, and the strings are copied.
                check(unsafe {
                    let object = (*object).as_mut_ptr().cast();
                    ffi::av_opt_set(
                        object,
                        name.as_ptr(),
                        value.as_ptr(),
                        ffi::AV_OPT_SEARCH_CHILDREN,
                    )
                })
            });
            set.map_err(|error| {
                Fault::Request(match error {
                    Error::OptionNotFound => {
                        format!("the encoder {} has no option {name:?}", codec.name())
                    }
                    _ => {
                        format!("the encoder {} does not take {value:?} for {name:?}", codec.name())
                    }
                })
            })?;
        }
        Ok(Self { context, codec })
    }

    /// The colour matrix and the colour range that the options specify, as numbers.
    pub(super) fn colour(&self) -> (u32, u32) {
        // SAFETY: the context is alive. Options can put any number in these C enums, so they are
        // read as numbers.
        unsafe {
            let raw = self.context.as_ptr();
            (*(&raw const (*raw).colorspace).cast(), *(&raw const (*raw).color_range).cast())
        }
    }

    pub(super) fn raw(&self) -> &ffi::AVCodecContext {
        // SAFETY: the context is alive, and nothing changes it while it is borrowed.
        unsafe { &*self.context.as_ptr() }
    }

    pub(super) fn stream(&self, frame_rate: Option<Rational>) -> Result<StreamSetup, Fault> {
        let mut parameters = Parameters::new();
        // SAFETY: both are ours.
        check(unsafe {
            ffi::avcodec_parameters_from_context(parameters.as_mut_ptr(), self.raw())
        })?;
        Ok(StreamSetup { parameters, time_base: self.raw().time_base.into(), frame_rate })
    }

    /// Encodes a frame in the format given to `open`, or drains the encoder for `None`. Returns the
    /// packets that are ready.
    pub(super) fn encode(&mut self, frame: Option<&Frame>) -> Result<Vec<Packet>, Fault> {
        let (codec, name) = (self.codec, self.codec.name());
        let failed = |error: Error| match Fault::from(error) {
            Fault::Content(_) if codec.has_small_buffers() => Fault::Request(format!(
                "the encoder {name} failed, as it does when a noisy picture exceeds its buffers; \
                 lower the quality, or use the codec vp9, as a .webm does"
            )),
            Fault::Content(reason) => {
                Fault::Request(format!("the encoder {name} failed: {reason}"))
            }
            other => other,
        };
        // SAFETY: the context is open and ours, and the frame is only read.
        let (context, sent) = unsafe {
            let context = self.context.as_mut_ptr();
            (context, ffi::avcodec_send_frame(context, frame.map_or(ptr::null(), |of| of.as_ptr())))
        };
        check(sent).map_err(failed)?;
        let mut packets = Vec::new();
        loop {
            let mut packet = Packet::empty();
            // SAFETY: both are ours.
            match check(unsafe { ffi::avcodec_receive_packet(context, packet.as_mut_ptr()) }) {
                Ok(()) => packets.push(packet),
                Err(Error::Eof | Error::Other { errno: ffi::EAGAIN }) => return Ok(packets),
                Err(error) => return Err(failed(error)),
            }
        }
    }
}
