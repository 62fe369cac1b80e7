//! Turning packets into pictures.

use std::ffi::c_int;
use std::sync::Arc;

use core_types::{Device, Limit};
use ffmpeg_next::codec::{Compliance, Context, packet};
use ffmpeg_next::decoder::{Check, Opened};
use ffmpeg_next::{Error, Packet, ffi};

use super::{CodecId, Demuxer, Frame, Nvdec};
use crate::error::Fault;

/// FFmpeg's decoders gain nothing from more.
const MOST_THREADS: usize = 16;
/// When others decode several pictures at once, the mark of a damaged one can get lost.
const FRAME_THREADED_CODECS: [CodecId; 5] =
    [CodecId::H264, CodecId::HEVC, CodecId::VP8, CodecId::VP9, CodecId::AV1];

pub(crate) struct Decoder {
    opened: Opened,
    threads: usize,
    nvdec: Option<Arc<Nvdec>>,
}

impl Decoder {
    /// Gives only the pictures that a player would show.
    pub(crate) fn for_indexing(demuxer: &Demuxer, threads: usize) -> Result<Self, Fault> {
        Self::open(demuxer, threads, 0, None)
    }

    /// Gives every picture, and leaves it to the caller to tell the sound ones. When a run in an
    /// open group ends early, H.264 would otherwise withhold pictures that follow its key.
    pub(crate) fn for_runs(
        demuxer: &Demuxer,
        threads: usize,
        nvdec: Option<Nvdec>,
    ) -> Result<Self, Fault> {
        let is_h264 = demuxer.info().codec == CodecId::H264;
        let flags2 = if is_h264 { ffi::AV_CODEC_FLAG2_SHOW_ALL as c_int } else { 0 };
        Self::open(demuxer, threads, flags2, nvdec.map(Arc::new))
    }

    fn open(
        demuxer: &Demuxer,
        threads: usize,
        flags2: c_int,
        nvdec: Option<Arc<Nvdec>>,
    ) -> Result<Self, Fault> {
        let id = demuxer.info().codec;
        let codec = match nvdec {
            // The default for AV1 is a library that knows no hardware.
            Some(_) => ffmpeg_next::decoder::find_by_name(id.name()),
            None => ffmpeg_next::decoder::find(id),
        };
        let codec = codec.ok_or_else(|| {
            Fault::content(format!("this FFmpeg has no decoder for {}", id.name()))
        })?;
        let mut context = Context::new_with_codec(codec);
        context.set_parameters(demuxer.parameters())?;
        // SAFETY: the context is ours, and not open yet.
        unsafe {
            let context = &mut *context.as_mut_ptr();
            context.thread_count = threads.min(MOST_THREADS) as c_int;
            if !demuxer.info().is_intra_only && !FRAME_THREADED_CODECS.contains(&id) {
                context.thread_type = ffi::FF_THREAD_SLICE;
            }
            // Otherwise a crop on the left is rounded, and the picture comes out wider.
            context.flags |= ffi::AV_CODEC_FLAG_UNALIGNED as c_int;
            context.flags2 |= flags2;
            // This is for a picture that grows within the stream. FFmpeg counts its padding too.
            let most = Limit::PicturePixels.get().saturating_mul(2).max(1 << 16);
            context.max_pixels = context.max_pixels.min(most.try_into().unwrap_or(i64::MAX));
            if let Some(nvdec) = &nvdec {
                nvdec.attach(context)?;
            }
        }
        if id == CodecId::H264 {
            // Otherwise it guesses how far pictures are reordered, and drops one at each surprise.
            context.compliance(Compliance::Strict);
        }
        let mut decoder = context.decoder();
        // HEVC marks no damaged picture, and threads can lose H.264's mark. On one thread H.264
        // stays lenient, because it also objects to a sound start in an open group of pictures.
        if id == CodecId::HEVC || id == CodecId::H264 && threads > 1 {
            decoder.check(Check::EXPLODE);
        }
        Ok(Self { opened: decoder.open_as(codec)?, threads, nvdec })
    }

    pub(crate) fn threads(&self) -> usize {
        self.threads
    }

    /// The GPU that it was asked to decode on.
    pub(crate) fn device(&self) -> Option<&Device> {
        self.nvdec.as_deref().map(Nvdec::device)
    }

    /// Whether the pictures so far came from a stream that may show them out of order.
    pub(crate) fn may_reorder(&self) -> bool {
        // SAFETY: the context is alive.
        unsafe { (*self.opened.as_ptr()).has_b_frames > 0 }
    }

    /// Sends packet `number`. Its picture comes back under that number, so that no timestamp is
    /// needed to tell which it is.
    pub(crate) fn send(&mut self, mut packet: Packet, number: usize) -> Result<(), Fault> {
        if packet.size() == 0 {
            // An empty packet would mean the end of the stream.
            return Ok(());
        }
        packet.set_pts(Some(number as i64));
        packet.set_dts(None);
        // This clears the flag that hides a picture: we want to see that each one decodes.
        packet.set_flags(packet.flags() & packet::Flags::KEY);
        Ok(self.opened.send_packet(&packet)?)
    }

    /// Asks for the pictures that are being held back. Only [`reset`](Self::reset) undoes it.
    pub(crate) fn finish(&mut self) -> Result<(), Fault> {
        match self.opened.send_eof() {
            Err(Error::Eof) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    /// The next picture, or `None` if that takes another packet, or there are no more.
    pub(crate) fn receive(&mut self) -> Result<Option<Frame>, Fault> {
        let mut video = ffmpeg_next::frame::Video::empty();
        match self.opened.receive_frame(&mut video) {
            Ok(()) => Ok(Some(Frame::new(video, self.nvdec.clone()))),
            Err(Error::Eof | Error::Other { errno: ffi::EAGAIN }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// The pictures that are ready, and the faults among them. A decoder that keeps failing
    /// without taking a packet is left alone.
    pub(crate) fn ready(&mut self) -> impl Iterator<Item = Result<Frame, Fault>> {
        const MOST_FAULTS: usize = 64;
        let mut faults = 0;
        std::iter::from_fn(|| self.receive().transpose()).take_while(move |outcome| {
            faults += usize::from(outcome.is_err());
            faults <= MOST_FAULTS
        })
    }

    /// Forgets all pictures, and keeps their memory for the next run.
    pub(crate) fn reset(&mut self) {
        self.opened.flush();
    }
}
