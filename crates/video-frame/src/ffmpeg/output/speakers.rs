//! Choosing the speaker layout in which sound is stored.

use std::ffi::c_int;
use std::mem;

use ffmpeg_next::ffi;

use super::encoder::{Codec, Encoder, Options};
use crate::error::Fault;
use crate::ffmpeg::{CodecId, check};

/// The default speaker layout for this many channels. It owns no memory, so it need not be freed.
pub(super) fn usual_layout(channels: c_int) -> ffi::AVChannelLayout {
    // SAFETY: zeros are an empty layout, and these calls make it a plain mask or a count.
    unsafe {
        let mut layout = mem::zeroed();
        ffi::av_channel_layout_default(&mut layout, channels);
        // FFmpeg's default for three channels is 2.1, and a lossy codec would keep only the bass of
        // the third channel.
        if channels == 3 {
            ffi::av_channel_layout_from_string(&mut layout, c"3.0".as_ptr());
        }
        layout
    }
}

/// The layout in which `codec` keeps all of each channel. Most lossy codecs keep only the bass of a
/// subwoofer's channel, which the usual layouts have from six channels on.
pub(super) fn full_range_layout(
    codec: Codec,
    channels: c_int,
) -> Result<ffi::AVChannelLayout, Fault> {
    let mut layout = usual_layout(channels);
    let name = match (codec.id(), channels) {
        (CodecId::AAC, 6) => c"6.0",
        (CodecId::AAC, 7) => c"7.0",
        (CodecId::AAC, 8) => c"octagonal",
        (CodecId::AC3 | CodecId::EAC3 | CodecId::DTS | CodecId::VORBIS, 6) => {
            return Err(Fault::Request(format!(
                "the encoder {} takes the fourth of six channels for a subwoofer's, and keeps only \
                 its bass; use aac, opus or flac, or if it is one, set the option ch_layout to 5.1",
                codec.name()
            )));
        }
        _ => return Ok(layout),
    };
    // SAFETY: the layout is a plain mask, before and after.
    check(unsafe { ffi::av_channel_layout_from_string(&mut layout, name.as_ptr()) })?;
    Ok(layout)
}

/// The layout that `options` name, if they do.
pub(super) fn stated_layout(
    codec: Codec,
    options: &Options,
    channels: c_int,
) -> Result<Option<ffi::AVChannelLayout>, Fault> {
    let layout = Encoder::configure(codec, options)?.raw().ch_layout;
    // Only a plain mask owns no memory, and so outlives the encoder.
    let is_mask = layout.order == ffi::AVChannelOrder::AV_CHANNEL_ORDER_NATIVE;
    match layout.nb_channels {
        0 => Ok(None),
        count if count == channels && is_mask => Ok(Some(layout)),
        _ => Err(Fault::Request(format!(
            "the option ch_layout must name {channels} speakers in their usual order"
        ))),
    }
}
