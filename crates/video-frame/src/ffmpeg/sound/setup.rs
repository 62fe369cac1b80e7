//! The parameters that an audio decoder needs before its first packet.

use std::ptr::NonNull;

use ffmpeg_next::{Stream, ffi};

use crate::error::Fault;
use crate::ffmpeg::{CodecId, OUT_OF_MEMORY, check, extradata};

/// A codec and its parameters. In a concatenation of files, each file has its own.
pub(crate) struct CodecSetup {
    raw: NonNull<ffi::AVCodecParameters>,
    /// A packet with parameters that later packets rely on and do not repeat.
    pub(crate) primer: Option<Vec<u8>>,
}

// SAFETY: the parameters belong to this value alone.
unsafe impl Send for CodecSetup {}
// SAFETY: the parameters do not change once the value is built.
unsafe impl Sync for CodecSetup {}

impl CodecSetup {
    /// For a codec whose `extradata` holds all of its parameters.
    pub(crate) fn new(codec: CodecId, extradata: &[u8]) -> Result<Self, Fault> {
        let mut setup = Self::empty()?;
        // SAFETY: the parameters are ours, and not shared yet.
        let raw = unsafe { setup.raw.as_mut() };
        (raw.codec_type, raw.codec_id) = (ffi::AVMediaType::AVMEDIA_TYPE_AUDIO, codec.into());
        setup.with_extradata(extradata)
    }

    pub(super) fn of(stream: &Stream<'_>) -> Result<Self, Fault> {
        let setup = Self::empty()?;
        // SAFETY: both sets of parameters are alive.
        check(unsafe {
            ffi::avcodec_parameters_copy(setup.raw.as_ptr(), stream.parameters().as_ptr())
        })?;
        Ok(setup)
    }

    fn empty() -> Result<Self, Fault> {
        // SAFETY: this only allocates.
        let raw = NonNull::new(unsafe { ffi::avcodec_parameters_alloc() }).ok_or(OUT_OF_MEMORY)?;
        Ok(Self { raw, primer: None })
    }

    /// A copy with another configuration record.
    pub(crate) fn with_extradata(&self, extradata: &[u8]) -> Result<Self, Fault> {
        let (setup, len) = (Self::empty()?, extradata.len());
        let size = len.try_into().map_err(|_| Fault::content("a codec's header is too large"))?;
        // SAFETY: the copy of the parameters is ours, and takes ownership of its new extradata.
        unsafe {
            let raw = setup.raw.as_ptr();
            check(ffi::avcodec_parameters_copy(raw, self.raw()))?;
            let bytes = extradata::padded_copy(extradata)?;
            ffi::av_free((*raw).extradata.cast());
            ((*raw).extradata, (*raw).extradata_size) = (bytes, size);
        }
        Ok(setup)
    }

    pub(super) fn raw(&self) -> &ffi::AVCodecParameters {
        // SAFETY: the parameters live as long as this value.
        unsafe { self.raw.as_ref() }
    }

    pub(crate) fn codec(&self) -> CodecId {
        self.raw().codec_id.into()
    }

    pub(crate) fn extradata(&self) -> &[u8] {
        // SAFETY: the parameters live as long as this value, and never change.
        unsafe { extradata::of(self.raw()) }
    }

    /// FFmpeg's number for the codec's profile.
    pub(crate) fn profile(&self) -> i32 {
        self.raw().profile
    }

    /// The encoder delay that the container's header states, in samples.
    pub(crate) fn stated_delay(&self) -> u32 {
        self.raw().initial_padding.max(0) as u32
    }

    pub(crate) fn rate(&self) -> u32 {
        self.raw().sample_rate.max(0) as u32
    }

    /// The bytes that hold one sample of every channel, if the codec is plain PCM.
    pub(crate) fn pcm_bytes(&self) -> Option<u32> {
        // SAFETY: this only looks in a table.
        let bits = unsafe { ffi::av_get_exact_bits_per_sample(self.raw().codec_id) };
        let bytes = (bits / 8).checked_mul(self.raw().ch_layout.nb_channels)?;
        let name = self.codec().name();
        (bytes > 0 && name.starts_with("pcm_") && !name.ends_with("planar")).then_some(bytes as u32)
    }
}

impl Drop for CodecSetup {
    fn drop(&mut self) {
        // SAFETY: the parameters are ours, and are not used again.
        unsafe { ffi::avcodec_parameters_free(&mut self.raw.as_ptr()) }
    }
}
