//! Muxing packets into a container, in a file that we own.

use std::ffi::{CString, c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::{mem, ptr};

use ffmpeg_next::packet::Mut;
use ffmpeg_next::{Error, Packet, Rational, ffi};

use super::{Codec, StreamSetup, has_option};
use crate::error::Fault;
use crate::ffmpeg::{OUT_OF_MEMORY, check, silence_ffmpeg, with_options};

const BUFFER_BYTES: usize = 128 << 10;
/// From this version of libavformat on, the Matroska muxer compensates for an audio codec's delay.
const FIRST_TO_ALLOW_FOR_DELAY: u32 = 60 << 16;

pub(crate) struct Muxer {
    context: *mut ffi::AVFormatContext,
    writer: *mut Writer,
    /// For each stream, the time base of the packets that it receives.
    time_bases: Vec<Rational>,
}

// SAFETY: the context and its writer belong to this value alone.
unsafe impl Send for Muxer {}

struct Writer {
    file: File,
    position: u64,
    /// The cause of a failed write, which FFmpeg would reduce to an error code or ignore.
    fault: Option<io::Error>,
}

impl Muxer {
    /// `format` is FFmpeg's name for the container. `file` must be empty and seekable.
    pub(crate) fn new(format: &str, file: File) -> Result<Self, Fault> {
        silence_ffmpeg();
        // To move its sample table to the front, the MP4 muxer reopens the file by this name.
        let url = CString::new(format!("/dev/fd/{}", file.as_raw_fd())).unwrap_or_default();
        let writer = Box::into_raw(Box::new(Writer { file, position: 0, fault: None }));
        let mut muxer = Self { context: ptr::null_mut(), writer, time_bases: Vec::new() };
        let name = CString::new(format).map_err(|_| Error::InvalidData)?;
        type Write = unsafe extern "C" fn(*mut c_void, *const u8, c_int) -> c_int;
        // SAFETY: `drop` frees whatever was made. FFmpeg 7 made the callback's buffer constant,
        // which changes its type and nothing else.
        unsafe {
            check(ffi::avformat_alloc_output_context2(
                &mut muxer.context,
                ptr::null(),
                name.as_ptr(),
                url.as_ptr(),
            ))
            .map_err(|_| Fault::Request(format!("this FFmpeg cannot write {format}")))?;
            let buffer =
                ptr::NonNull::new(ffi::av_malloc(BUFFER_BYTES)).ok_or(OUT_OF_MEMORY)?.as_ptr();
            #[allow(
                clippy::missing_transmute_annotations,
                clippy::useless_transmute,
                reason = "it depends on FFmpeg's version"
            )]
            let write = Some(mem::transmute(write as Write));
            let io = ffi::avio_alloc_context(
                buffer.cast(),
                BUFFER_BYTES as c_int,
                1,
                writer.cast(),
                None,
                write,
                Some(seek),
            );
            if io.is_null() {
                ffi::av_free(buffer);
                return Err(OUT_OF_MEMORY.into());
            }
            (*muxer.context).pb = io;
        }
        Ok(muxer)
    }

    fn format(&self) -> &ffi::AVOutputFormat {
        // SAFETY: the context is alive, and formats are static.
        unsafe { &*(*self.context).oformat }
    }

    /// Whether a codec's parameter sets go in the container's header, rather than in its packets.
    pub(crate) fn has_global_header(&self) -> bool {
        self.format().flags & ffi::AVFMT_GLOBALHEADER != 0
    }

    /// False if the container is known not to support the codec.
    pub(crate) fn may_hold(&self, codec: Codec) -> bool {
        // SAFETY: this only looks at a table.
        unsafe {
            ffi::avformat_query_codec(self.format(), codec.id().into(), ffi::FF_COMPLIANCE_NORMAL)
                != 0
        }
    }

    /// Whether the container has an option of this name, such as `movflags`.
    pub(crate) fn has_option(&self, name: &str) -> bool {
        // SAFETY: the context is alive, and has options.
        unsafe { has_option(self.context.cast(), name) }
    }

    /// Whether the Matroska muxer adds the Opus delay to the timestamps, as the specification
    /// requires.
    pub(crate) fn allows_for_delay() -> bool {
        ffmpeg_next::format::version() >= FIRST_TO_ALLOW_FOR_DELAY
    }

    /// Writes the header. Options that this version of FFmpeg lacks are ignored.
    pub(crate) fn start(
        &mut self,
        streams: &[StreamSetup],
        options: &[(&str, &str)],
        comment: Option<&str>,
    ) -> Result<(), Fault> {
        let comment = comment.map(CString::new).transpose().map_err(|_| Error::InvalidData)?;
        // SAFETY: the context is ours, and so are its streams.
        let status = unsafe {
            for setup in streams {
                let stream = ffi::avformat_new_stream(self.context, ptr::null())
                    .as_mut()
                    .ok_or(OUT_OF_MEMORY)?;
                check(ffi::avcodec_parameters_copy(stream.codecpar, setup.parameters.as_ptr()))?;
                let parameters = &mut *stream.codecpar;
                (stream.time_base, stream.sample_aspect_ratio) =
                    (setup.time_base.into(), parameters.sample_aspect_ratio);
                setup.frame_rate.into_iter().for_each(|rate| stream.avg_frame_rate = rate.into());
                // Apple's players open HEVC only under this tag.
                if parameters.codec_id == ffi::AVCodecID::AV_CODEC_ID_HEVC
                    && self.has_global_header()
                {
                    parameters.codec_tag = u32::from_le_bytes(*b"hvc1");
                }
                self.time_bases.push(setup.time_base);
            }
            if let Some(comment) = comment {
                check(ffi::av_dict_set(
                    &mut (*self.context).metadata,
                    c"comment".as_ptr(),
                    comment.as_ptr(),
                    0,
                ))?;
            }
            with_options(options, |options| ffi::avformat_write_header(self.context, options))
        };
        self.outcome(status, "the container does not take these streams")
    }

    /// Writes a packet. The caller must interleave the streams in order of decoding time.
    pub(crate) fn write(&mut self, stream: usize, mut packet: Packet) -> Result<(), Fault> {
        let from = self.time_bases[stream];
        packet.set_stream(stream);
        // SAFETY: the context has started, and has this stream.
        let status = unsafe {
            packet.rescale_ts(from, (**(*self.context).streams.add(stream)).time_base);
            ffi::av_write_frame(self.context, packet.as_mut_ptr())
        };
        self.outcome(status, "the container refused a packet")
    }

    pub(crate) fn finish(&mut self) -> Result<(), Fault> {
        // SAFETY: the context has started. This also empties the buffer.
        let status = unsafe { ffi::av_write_trailer(self.context) };
        self.outcome(status, "the container could not be completed")
    }

    fn outcome(&mut self, status: c_int, what: &str) -> Result<(), Fault> {
        // SAFETY: FFmpeg uses the writer only during calls on the context.
        if let Some(fault) = unsafe { (*self.writer).fault.take() } {
            return Err(fault.into());
        }
        check(status).map_err(|error| Fault::Request(format!("{what}: {}", Fault::from(error))))
    }
}

impl Drop for Muxer {
    fn drop(&mut self) {
        // SAFETY: all of it is ours, and nothing uses it again. The context goes first, because a
        // muxer may still flush.
        unsafe {
            let mut io = self.context.as_ref().map_or(ptr::null_mut(), |context| context.pb);
            ffi::avformat_free_context(self.context);
            if let Some(own) = io.as_ref() {
                ffi::av_free(own.buffer.cast());
                ffi::avio_context_free(&mut io);
            }
            drop(Box::from_raw(self.writer));
        }
    }
}

unsafe extern "C" fn write(writer: *mut c_void, buffer: *const u8, len: c_int) -> c_int {
    // SAFETY: FFmpeg passes our writer back, with that many bytes.
    let (writer, bytes) = unsafe {
        (&mut *writer.cast::<Writer>(), std::slice::from_raw_parts(buffer, len as usize))
    };
    if let Err(fault) = writer.file.write_all_at(bytes, writer.position) {
        writer.fault.get_or_insert(fault);
        return ffi::AVERROR(ffi::EIO);
    }
    writer.position += bytes.len() as u64;
    len
}

unsafe extern "C" fn seek(writer: *mut c_void, offset: i64, whence: c_int) -> i64 {
    // SAFETY: FFmpeg passes our writer back.
    let writer = unsafe { &mut *writer.cast::<Writer>() };
    let result = match whence & !ffi::AVSEEK_FORCE {
        ffi::AVSEEK_SIZE => writer.file.metadata().ok().map(|metadata| metadata.len()),
        ffi::SEEK_SET => u64::try_from(offset).ok().inspect(|&position| writer.position = position),
        _ => None,
    };
    result.map_or(ffi::AVERROR(ffi::EINVAL).into(), |value| value as i64)
}
