//! An open file, and the packets of all its streams.

use std::ffi::c_int;
use std::ptr;

use ffmpeg_next::format::context::Input;
use ffmpeg_next::format::stream::Disposition;
use ffmpeg_next::{Error, Packet, Stream, ffi, media};

use super::io::Io;
use super::opening::open_input;
use super::{check, silence_ffmpeg};
use crate::audio::end_of_leading_tags;
use crate::error::{Fault, damage_or_end, unless_damaged};
use crate::source::{Media, ReadAt};

/// An ID3 or APE tag of this size can defeat format detection: FFmpeg probes 1 MiB, and needs most
/// of that to be contents.
const LARGE_TAG_BYTES: u64 = 256 << 10;

/// The target of a seek: a timestamp or a byte offset.
#[derive(Clone, Copy, Debug)]
pub(crate) enum SeekTarget {
    Timestamp(i64),
    Byte(i64),
}

pub(crate) struct Container {
    // Declared before `io` so that it is dropped first, because it reads through `io` until it is
    // closed.
    pub(super) input: Input,
    pub(super) io: Io,
    /// The file's size in bytes, if it is known.
    pub(super) size: Option<u64>,
    /// How many bytes at the file's start are hidden from FFmpeg.
    pub(super) first_byte: u64,
}

impl Container {
    /// Opens the file, and reads only its header.
    pub(crate) fn open(media: &Media) -> Result<Self, Fault> {
        let mut whole = damage_or_end(Self::open_at(media, 0))?;
        // FFmpeg does not probe far beyond a large leading tag, and then guesses that the file is
        // MP3.
        let end_of_tags = match &mut whole {
            Ok(whole) if whole.is_format_sure() => 0,
            Ok(whole) => end_of_leading_tags(|buffer, at| whole.io.peek(buffer, at))?,
            Err(_) => {
                let mut reader = media.connect()?;
                end_of_leading_tags(|buffer, at| reader.fill_at(buffer, at))?
            }
        };
        if end_of_tags < LARGE_TAG_BYTES {
            return whole;
        }
        match (whole, unless_damaged(Self::open_at(media, end_of_tags))?) {
            (Ok(whole), Some(mut rest)) if whole.format() != rest.format() => {
                // SAFETY: both contexts are open and ours. Failing to copy only loses tags.
                unsafe {
                    let tags = (*whole.input.as_ptr()).metadata;
                    let ours = &mut (*rest.input.as_mut_ptr()).metadata;
                    ffi::av_dict_copy(ours, tags, ffi::AV_DICT_DONT_OVERWRITE);
                }
                Ok(rest)
            }
            (Err(_), Some(rest)) => Ok(rest),
            (whole, _) => whole,
        }
    }

    /// Whether FFmpeg found the format's signature at the start, as opposed to guessing.
    pub(crate) fn is_format_sure(&self) -> bool {
        self.input.probe_score() > ffi::AVPROBE_SCORE_EXTENSION
    }

    /// Whether FFmpeg had almost no evidence for the format, as happens with random bytes.
    pub(crate) fn is_format_a_wild_guess(&self) -> bool {
        self.input.probe_score() < ffi::AVPROBE_SCORE_EXTENSION / 2
    }

    /// Reads the header of the container that starts at `first_byte`.
    pub(crate) fn open_at(media: &Media, first_byte: u64) -> Result<Self, Fault> {
        silence_ffmpeg();
        let mut reader = media.connect()?;
        if first_byte > 0 {
            reader = Box::new(Tail { reader, first_byte });
        }
        let size = reader.size();
        if size == Some(0) {
            return Err(Fault::content("the file is empty"));
        }
        let mut io = Io::new(reader)?;
        let input = open_input(&mut io, media).map_err(|error| match (io.take_fault(), error) {
            (Some(fault), _) => fault,
            (None, Error::Exit) => Fault::Cancelled,
            (None, Error::InvalidData | Error::Eof) => {
                Fault::content("its format is unknown, or its header is damaged")
            }
            (None, other) => other.into(),
        })?;
        Ok(Self { input, io, size, first_byte })
    }

    /// Fills in what the header omits, by decoding the start of each stream.
    pub(crate) fn probe_streams(&mut self) -> Result<(), Fault> {
        // SAFETY: the context is open and ours.
        let status =
            unsafe { ffi::avformat_find_stream_info(self.input.as_mut_ptr(), ptr::null_mut()) };
        self.outcome(check(status))
    }

    /// Converts the result of an FFmpeg call. A fault that our reader recorded takes precedence,
    /// because FFmpeg reduces it to an error code.
    pub(super) fn outcome<T>(&mut self, outcome: Result<T, Error>) -> Result<T, Fault> {
        match (self.io.take_fault(), outcome) {
            (Some(fault), _) => Err(fault),
            (None, Err(Error::Exit)) => Err(Fault::Cancelled),
            (None, outcome) => Ok(outcome?),
        }
    }

    /// FFmpeg's name for the format.
    pub(crate) fn format(&self) -> String {
        self.input.format().name().into()
    }

    pub(super) fn has_format_flag(&self, flag: c_int) -> bool {
        // SAFETY: formats are static.
        unsafe { (*self.input.format().as_ptr()).flags & flag != 0 }
    }

    /// Whether this is a broadcast format, whose clock may jump. FFmpeg gives Ogg the same flag.
    pub(super) fn is_broadcast(&self) -> bool {
        self.has_format_flag(ffi::AVFMT_TS_DISCONT) && self.format() != "ogg"
    }

    /// Seeks to a packet of stream number `stream`, at or before `seek_target`.
    pub(super) fn seek(&mut self, stream: usize, seek_target: SeekTarget) -> Result<(), Fault> {
        assert!(stream < self.input.nb_streams() as usize, "streams are never removed");
        let (target, flags) = match seek_target {
            SeekTarget::Timestamp(ticks) => (ticks, ffi::AVSEEK_FLAG_BACKWARD),
            SeekTarget::Byte(position) => (position, ffi::AVSEEK_FLAG_BYTE),
        };
        // SAFETY: the context is open, and has this stream.
        let status =
            unsafe { ffi::av_seek_frame(self.input.as_mut_ptr(), stream as c_int, target, flags) };
        self.outcome(check(status))
    }

    /// The stream of this kind with index `number`. For `None`, it is FFmpeg's best stream, or the
    /// first suitable one if the best is cover art.
    pub(super) fn stream(
        &self,
        kind: media::Type,
        number: Option<usize>,
    ) -> Result<Stream<'_>, Fault> {
        let name = if kind == media::Type::Video { "video" } else { "audio" };
        let is_of_kind = |stream: &Stream<'_>| stream.parameters().medium() == kind;
        if let Some(number) = number {
            return (self.input.stream(number).filter(is_of_kind))
                .ok_or_else(|| Fault::Request(format!("it has no {name} stream {number}")));
        }
        (self.input.streams().best(kind).into_iter().chain(self.input.streams()))
            .find(|stream| is_of_kind(stream) && !is_cover_art(stream))
            .ok_or_else(|| Fault::content(format!("it has no {name} stream")))
    }

    /// Makes the demuxer skip all streams except `number`. With `None`, it reads all streams.
    pub(super) fn read_only_stream(&mut self, number: Option<usize>) {
        use ffi::AVDiscard::{AVDISCARD_ALL, AVDISCARD_DEFAULT};
        for mut stream in self.input.streams_mut() {
            let is_read = number.is_none_or(|number| number == stream.index());
            let discard = if is_read { AVDISCARD_DEFAULT } else { AVDISCARD_ALL };
            // SAFETY: the stream is alive, and this field is the caller's to set.
            unsafe { (*stream.as_mut_ptr()).discard = discard };
        }
    }

    /// The next packet of any stream, or `None` at the end.
    pub(super) fn read(&mut self) -> Result<Option<Packet>, Fault> {
        loop {
            let mut packet = Packet::empty();
            let outcome = match packet.read(&mut self.input) {
                Ok(()) => Ok(Some(packet)),
                Err(Error::Eof) => Ok(None),
                // The transport stream demuxer asks for a retry while it resynchronises.
                Err(Error::Other { errno: ffi::EAGAIN }) => {
                    self.outcome(Ok(()))?;
                    continue;
                }
                Err(error) => Err(error),
            };
            return self.outcome(outcome);
        }
    }
}

pub(super) fn is_cover_art(stream: &Stream<'_>) -> bool {
    stream.disposition().contains(Disposition::ATTACHED_PIC)
}

/// A view of a file from `first_byte` on.
struct Tail {
    reader: Box<dyn ReadAt>,
    first_byte: u64,
}

impl ReadAt for Tail {
    fn read_at(&mut self, buffer: &mut [u8], position: u64) -> Result<usize, Fault> {
        self.reader.read_at(buffer, position.saturating_add(self.first_byte))
    }

    fn size(&mut self) -> Option<u64> {
        Some(self.reader.size()?.saturating_sub(self.first_byte))
    }
}
