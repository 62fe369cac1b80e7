//! Turning packets into pictures.

use std::ffi::c_int;

use ffmpeg_next::codec::{Compliance, Context, packet};
use ffmpeg_next::decoder::{Check, Opened};
use ffmpeg_next::{Error, Packet, ffi};

use super::{CodecId, Demuxer, Frame};
use crate::error::Fault;

pub(crate) struct Decoder {
    opened: Opened,
    threads: usize,
}

impl Decoder {
    /// Gives only the pictures that a player would show.
    pub(crate) fn for_indexing(demuxer: &Demuxer) -> Result<Self, Fault> {
        Self::open(demuxer, 1, 0)
    }

    /// Gives every picture, and leaves it to the caller to tell the sound ones. When a run in an
    /// open group ends early, H.264 would otherwise withhold pictures that follow its key.
    pub(crate) fn for_runs(demuxer: &Demuxer, threads: usize) -> Result<Self, Fault> {
        let is_h264 = demuxer.info().codec == CodecId::H264;
        Self::open(
            demuxer,
            threads,
            if is_h264 { ffi::AV_CODEC_FLAG2_SHOW_ALL as c_int } else { 0 },
        )
    }

    fn open(demuxer: &Demuxer, threads: usize, flags2: c_int) -> Result<Self, Fault> {
        let id = demuxer.info().codec;
        let codec = ffmpeg_next::decoder::find(id).ok_or_else(|| {
            Fault::content(format!("this FFmpeg has no decoder for {}", id.name()))
        })?;
        let mut context = Context::new_with_codec(codec);
        context.set_parameters(demuxer.parameters())?;
        // SAFETY: the context is ours, and not open yet.
        unsafe {
            let context = &mut *context.as_mut_ptr();
            context.thread_count = threads as c_int;
            // Otherwise a crop on the left is rounded, and the picture comes out wider.
            context.flags |= ffi::AV_CODEC_FLAG_UNALIGNED as c_int;
            context.flags2 |= flags2;
        }
        if id == CodecId::H264 {
            // Otherwise it guesses how far pictures are reordered, and drops one at each surprise.
            context.compliance(Compliance::Strict);
        }
        let mut decoder = context.decoder();
        // HEVC marks no damaged picture, and threads can lose H.264's mark. On one thread H.264
        // stays lenient, because it also objects to a sound start in an open group of pictures.
        if id == CodecId::HEVC || threads > 1 {
            decoder.check(Check::EXPLODE);
        }
        Ok(Self { opened: decoder.open_as(codec)?, threads })
    }

    pub(crate) fn threads(&self) -> usize {
        self.threads
    }

    /// Whether the pictures so far came from a stream that may show them out of order.
    pub(crate) fn may_reorder(&self) -> bool {
        // SAFETY: the context is alive.
        unsafe { (*self.opened.as_ptr()).has_b_frames > 0 }
    }

    /// Sends packet `number`. Its picture comes back under that number, so that no timestamp is
    /// needed to tell which it is.
    pub(crate) fn send(&mut self, mut packet: Packet, number: usize) -> Result<(), Fault> {
        if packet.is_corrupt() {
            return Err(Fault::content("its data is cut short"));
        }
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
        Ok(self.opened.send_eof()?)
    }

    /// The next picture, or `None` if that takes another packet, or there are no more.
    pub(crate) fn receive(&mut self) -> Result<Option<Frame>, Fault> {
        let mut frame = ffmpeg_next::frame::Video::empty();
        match self.opened.receive_frame(&mut frame) {
            Ok(()) => Ok(Some(Frame(frame))),
            Err(Error::Eof | Error::Other { errno: ffi::EAGAIN }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Forgets all pictures, and keeps their memory for the next run.
    pub(crate) fn reset(&mut self) {
        self.opened.flush();
    }
}
