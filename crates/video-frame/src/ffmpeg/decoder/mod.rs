//! Turning packets into pictures.

mod hash_check;
mod row_count;

use std::ffi::c_int;

use core_types::Limit;
use ffmpeg_next::codec::{Compliance, Context, packet};
use ffmpeg_next::decoder::{Check, Opened};
use ffmpeg_next::{Codec, Error, Packet, ffi, frame};

use self::hash_check::HashCheck;
use self::row_count::RowCount;
use super::{CodecId, Demuxer, Frame, extradata, silence_ffmpeg};
use crate::error::Fault;
use crate::headroom;

/// FFmpeg's decoders gain nothing from more threads.
const MAX_THREADS: usize = 16;
/// The codecs that may use frame threading. In other codecs it can lose a picture's damage flag.
const FRAME_THREADED_CODECS: [CodecId; 5] =
    [CodecId::H264, CodecId::HEVC, CodecId::VP8, CodecId::VP9, CodecId::AV1];

/// Codecs that report a wrong checksum only with `AV_EF_EXPLODE`, which makes every error fatal.
const CHECKSUMMED_CODECS: [CodecId; 3] = [CodecId::HEVC, CodecId::PNG, CodecId::APNG];

pub(crate) struct Decoder {
    // Declared before `rows` so that it is dropped first, because its threads use `rows` until it
    // is closed.
    opened: Opened,
    rows: Option<Box<RowCount>>,
    hashes: Option<HashCheck>,
    threads: usize,
}

/// How a decoder uses FFmpeg's threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Threading {
    pub(crate) threads: usize,
    /// Whether H.264 decoding starts at an IDR picture, so that every error can be made fatal.
    /// After any other key frame the decoder would reject valid pictures that mention pictures from
    /// before that key frame.
    pub(crate) starts_at_idr: bool,
}

impl Threading {
    pub(crate) const NONE: Self = Self { threads: 1, starts_at_idr: false };
}

/// Makes the decoder reject pictures that grow beyond the size limit in mid-stream. FFmpeg's count
/// includes padding, so the limit is doubled.
pub(super) fn limit_pixels(context: &mut ffi::AVCodecContext) {
    let most = Limit::PicturePixels.get().saturating_mul(2).max(1 << 16);
    context.max_pixels = context.max_pixels.min(most.try_into().unwrap_or(i64::MAX));
}

pub(super) fn find(id: CodecId) -> Result<Codec, Fault> {
    ffmpeg_next::decoder::find(id)
        .ok_or_else(|| Fault::content(format!("this FFmpeg has no decoder for {}", id.name())))
}

impl Decoder {
    /// Opens a decoder that outputs only the pictures that a player would show.
    pub(crate) fn for_indexing(demuxer: &Demuxer, threads: usize) -> Result<Self, Fault> {
        Self::open(demuxer, Threading { threads, starts_at_idr: true }, 0)
    }

    /// Opens a decoder that outputs every picture, and leaves verification to the caller.
    /// Otherwise, when a run in an open GOP ends early, H.264 would withhold pictures that follow
    /// its key frame.
    pub(crate) fn for_runs(demuxer: &Demuxer, threading: Threading) -> Result<Self, Fault> {
        let is_h264 = demuxer.info().codec == CodecId::H264;
        let flags2 = if is_h264 { ffi::AV_CODEC_FLAG2_SHOW_ALL as c_int } else { 0 };
        Self::open(demuxer, threading, flags2)
    }

    /// Decodes a single picture that has no container. `configuration` is the codec's configuration
    /// record, such as an `hvcC`.
    pub(crate) fn still(id: CodecId, configuration: &[u8], data: &[u8]) -> Result<Frame, Fault> {
        headroom::check()?;
        silence_ffmpeg();
        let (codec, size) = (find(id)?, configuration.len());
        let mut context = Context::new_with_codec(codec);
        // SAFETY: the context is ours, and not open yet. It takes ownership of the copy.
        unsafe {
            let context = &mut *context.as_mut_ptr();
            let length = c_int::try_from(size).map_err(|_| Error::InvalidData)?;
            let copy = extradata::padded_copy(configuration)?;
            (context.extradata, context.extradata_size) = (copy, length);
            context.thread_count = 1;
            context.flags |= ffi::AV_CODEC_FLAG_UNALIGNED as c_int;
            limit_pixels(context);
        }
        let mut decoder = context.decoder();
        decoder.check(Check::CRC | Check::EXPLODE);
        let mut decoder =
            Self { opened: decoder.open_as(codec)?, rows: None, hashes: None, threads: 1 };
        decoder.send(Packet::copy(data), 0)?;
        decoder.finish()?;
        let frame = decoder.receive()?.filter(|frame| !frame.is_damaged());
        frame.ok_or_else(|| Fault::content("its picture is damaged"))
    }

    fn open(
        demuxer: &Demuxer,
        Threading { threads, starts_at_idr }: Threading,
        flags2: c_int,
    ) -> Result<Self, Fault> {
        headroom::check()?;
        let threads = headroom::affordable_threads(threads.min(MAX_THREADS));
        let id = demuxer.info().codec;
        let codec = find(id)?;
        // These are declared before the context, so that they outlive it on every path.
        let rows = (id == CodecId::H264 && threads > 1).then(Box::<RowCount>::default);
        let mut hashes = None;
        let mut context = Context::new_with_codec(codec);
        context.set_parameters(demuxer.parameters())?;
        // SAFETY: the context is ours, and not open yet; and the boxed row count outlives it.
        unsafe {
            let context = &mut *context.as_mut_ptr();
            context.thread_count = threads as c_int;
            if !demuxer.info().is_intra_only && !FRAME_THREADED_CODECS.contains(&id) {
                context.thread_type = ffi::FF_THREAD_SLICE;
            }
            // Otherwise a crop on the left is rounded, and the picture comes out wider.
            context.flags |= ffi::AV_CODEC_FLAG_UNALIGNED as c_int;
            context.flags2 |= flags2;
            limit_pixels(context);
            if id == CodecId::HEVC {
                hashes = demuxer.syntax().map(|syntax| HashCheck::new(syntax, context));
            }
            if let Some(rows) = &rows {
                rows.attach(context);
            }
        }
        if id == CodecId::H264 {
            // Otherwise the decoder guesses the reordering depth, and drops a picture each time
            // that its guess is too low.
            context.compliance(Compliance::Strict);
        }
        let mut decoder = context.decoder();
        // H.264 needs this only with threads. On one thread it flags damaged pictures reliably.
        let fails_on_faults = CHECKSUMMED_CODECS.contains(&id) || rows.is_some() && starts_at_idr;
        decoder.check(if fails_on_faults { Check::CRC | Check::EXPLODE } else { Check::CRC });
        Ok(Self { opened: decoder.open_as(codec)?, rows, hashes, threads })
    }

    pub(crate) fn threads(&self) -> usize {
        self.threads
    }

    /// Whether the stream so far may reorder its pictures.
    pub(crate) fn may_reorder(&self) -> bool {
        // SAFETY: the context is alive.
        unsafe { (*self.opened.as_ptr()).has_b_frames > 0 }
    }

    /// Sends packet `number`. The number replaces the timestamp, so the picture that comes out can
    /// be matched to its packet even if timestamps are unreliable.
    pub(crate) fn send(&mut self, mut packet: Packet, number: usize) -> Result<(), Fault> {
        if packet.size() == 0 {
            // An empty packet would mean the end of the stream.
            return Ok(());
        }
        if let Some(hashes) = &mut self.hashes {
            hashes.note(number as i64, packet.data().unwrap_or_default());
        }
        packet.set_pts(Some(number as i64));
        packet.set_dts(None);
        // This clears the discard flag, because hidden pictures must be verified too.
        packet.set_flags(packet.flags() & packet::Flags::KEY);
        Ok(self.opened.send_packet(&packet)?)
    }

    /// Drains the decoder of its delayed pictures. It accepts no more packets until
    /// [`reset`](Self::reset).
    pub(crate) fn finish(&mut self) -> Result<(), Fault> {
        match self.opened.send_eof() {
            Err(Error::Eof) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    /// The next picture; `None` if the decoder needs another packet or has no more pictures.
    pub(crate) fn receive(&mut self) -> Result<Option<Frame>, Fault> {
        let mut video = frame::Video::empty();
        match self.opened.receive_frame(&mut video) {
            Ok(()) => {
                self.mark_unnoticed_damage(&mut video)?;
                Ok(Some(Frame::new(video, None)))
            }
            Err(Error::Eof | Error::Other { errno: ffi::EAGAIN }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn mark_unnoticed_damage(&mut self, video: &mut frame::Video) -> Result<(), Fault> {
        let has_valid_hash =
            self.hashes.as_mut().map_or(Ok(true), |of| of.crop_and_verify(video))?;
        let has_all_rows = (self.rows.as_ref().zip(video.pts()))
            .is_none_or(|(rows, packet)| rows.is_complete(packet, video.height()));
        if !(has_valid_hash && has_all_rows) {
            let flag = ffi::FF_DECODE_ERROR_INVALID_BITSTREAM;
            // SAFETY: the picture is ours.
            unsafe { (*video.as_mut_ptr()).decode_error_flags |= flag };
        }
        Ok(())
    }

    /// The pictures that are ready, with any errors between them. The iterator ends if the decoder
    /// keeps failing without consuming a packet.
    pub(crate) fn ready(&mut self) -> impl Iterator<Item = Result<Frame, Fault>> {
        const MAX_FAULTS: usize = 64;
        let mut faults = 0;
        std::iter::from_fn(|| self.receive().transpose()).take_while(move |outcome| {
            faults += usize::from(outcome.is_err());
            faults <= MAX_FAULTS
        })
    }

    /// Flushes the decoder, and keeps its picture buffers for the next run.
    pub(crate) fn reset(&mut self) {
        self.opened.flush();
        self.rows.iter().for_each(|rows| rows.clear());
        self.hashes.iter_mut().for_each(HashCheck::clear);
    }
}
