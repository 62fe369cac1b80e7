//! An open file, and the packets of all its streams.

use std::ffi::c_int;
use std::ptr;

use ffmpeg_next::format::context::Input;
use ffmpeg_next::format::stream::Disposition;
use ffmpeg_next::{Error, Packet, Stream, ffi, media};

use super::io::Io;
use super::opening::open_input;
use super::{check, silence_ffmpeg};
use crate::error::Fault;
use crate::source::Media;

pub(crate) struct Container {
    // Before `io`, which it reads through until it is closed.
    pub(super) input: Input,
    pub(super) io: Io,
    /// The file's size in bytes, if it is known.
    pub(super) size: Option<u64>,
}

impl Container {
    /// Reads only the header.
    pub(crate) fn open(media: &Media) -> Result<Self, Fault> {
        silence_ffmpeg();
        let mut reader = media.connect()?;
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
        Ok(Self { input, io, size })
    }

    /// Learns what the header leaves out, by decoding the start of each stream.
    pub(crate) fn probe_streams(&mut self) -> Result<(), Fault> {
        // SAFETY: the context is open and ours.
        let status =
            unsafe { ffi::avformat_find_stream_info(self.input.as_mut_ptr(), ptr::null_mut()) };
        self.outcome(check(status))
    }

    /// Prefers the cause that our reader saw to FFmpeg's code for it.
    pub(super) fn outcome<T>(&mut self, outcome: Result<T, Error>) -> Result<T, Fault> {
        match (self.io.take_fault(), outcome) {
            (Some(fault), _) => Err(fault),
            (None, Err(Error::Exit)) => Err(Fault::Cancelled),
            (None, outcome) => Ok(outcome?),
        }
    }

    /// FFmpeg's name for the format.
    pub(super) fn format(&self) -> String {
        self.input.format().name().into()
    }

    pub(super) fn has_format_flag(&self, flag: c_int) -> bool {
        // SAFETY: formats are static.
        unsafe { (*self.input.format().as_ptr()).flags & flag != 0 }
    }

    /// The stream with this number or, for `None`, FFmpeg's choice unless that is cover art.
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

    /// Skips the packets of all other streams, or for `None` those of none.
    pub(super) fn read_only(&mut self, number: Option<usize>) {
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
                // A transport stream asks for this while it looks for its place.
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
