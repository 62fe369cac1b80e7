//! Reading one video stream's packets from a container.

use std::ffi::c_int;
use std::fs::File;
use std::ops::Range;
use std::sync::{Arc, Once};
use std::{io, ptr, slice};

use ffmpeg_next::codec::Parameters;
use ffmpeg_next::format::context::Input;
use ffmpeg_next::format::stream::Disposition;
use ffmpeg_next::packet::{Mut, Ref, side_data};
use ffmpeg_next::{Dictionary, Error, Packet, Rational, Stream, ffi, log, media};

use super::file_io::FileIo;
use super::{CodecId, check};
use crate::error::Fault;
use crate::frame_index::PacketEntry;
use crate::nal::NalSyntax;
use crate::orientation::Orientation;

/// The codecs for which MP4 and Matroska hold one picture in each packet, under its own timestamp.
const WELL_FRAMED_CODECS: [CodecId; 4] = [CodecId::H264, CodecId::HEVC, CodecId::VP9, CodecId::AV1];

/// What the container's header says of the stream.
#[derive(Clone, Debug)]
pub(crate) struct StreamInfo {
    pub(crate) index: usize,
    pub(crate) codec: CodecId,
    /// The stored width and height; zero if unknown.
    pub(crate) size: [usize; 2],
    pub(crate) orientation: Orientation,
    pub(crate) seconds_per_tick: f64,
    pub(crate) frame_rate: Option<f64>,
    /// Whether packets are pictures with timestamps, and are the same after a seek.
    pub(crate) is_well_framed: bool,
}

pub(crate) struct Demuxer {
    // Before `io`, which it reads through until it is closed.
    input: Input,
    io: FileIo,
    info: StreamInfo,
    has_sample_table: bool,
    /// The codec configuration in force, if the stream has changed it. The container announces
    /// only changes, and the decoder that starts after a seek may have missed the last.
    changed_configuration: Option<Vec<u8>>,
}

impl Demuxer {
    /// Opens the best video stream.
    pub(crate) fn open(file: &Arc<File>) -> Result<Self, Fault> {
        silence_ffmpeg();
        let mut io = FileIo::new(file.clone())?;
        let mut input = open_input(&io).map_err(|error| match (io.take_error(), error) {
            (Some(cause), _) => Fault::Io(cause),
            (None, Error::InvalidData | Error::Eof) => {
                Fault::content("its format is unknown, or its header is damaged")
            }
            (None, other) => other.into(),
        })?;
        let format = input.format().name().to_owned();
        let has_sample_table = format.starts_with("mov,");
        let is_well_framed = (has_sample_table || format.starts_with("matroska,"))
            && best_stream(&input)
                .is_some_and(|stream| WELL_FRAMED_CODECS.contains(&stream.parameters().id()));
        // SAFETY: the context is open and ours.
        unsafe {
            if is_well_framed {
                // Probing would decode pictures, and parsing would look at every packet.
                (*input.as_mut_ptr()).flags |= ffi::AVFMT_FLAG_NOPARSE | ffi::AVFMT_FLAG_NOFILLIN;
            } else {
                check(ffi::avformat_find_stream_info(input.as_mut_ptr(), ptr::null_mut()))?;
            }
        }
        let stream = best_stream(&input).ok_or_else(|| Fault::content("it has no video stream"))?;
        let info = describe(&stream, is_well_framed);
        for mut other in input.streams_mut().filter(|other| other.index() != info.index) {
            // SAFETY: the stream is alive, and this field is the caller's to set.
            unsafe { (*other.as_mut_ptr()).discard = ffi::AVDiscard::AVDISCARD_ALL };
        }
        let has_sample_table = has_sample_table && is_well_framed;
        Ok(Self { input, io, info, has_sample_table, changed_configuration: None })
    }

    pub(crate) fn info(&self) -> &StreamInfo {
        &self.info
    }

    pub(crate) fn has_sample_table(&self) -> bool {
        self.has_sample_table
    }

    fn stream(&self) -> Stream<'_> {
        self.input.stream(self.info.index).expect("streams are never removed")
    }

    pub(super) fn parameters(&self) -> Parameters {
        self.stream().parameters()
    }

    /// `None` if the packets are not known to be NAL units after their lengths.
    pub(crate) fn nal_syntax(&self) -> Option<NalSyntax> {
        let parameters = self.parameters();
        // SAFETY: the parameters are alive, and their extradata is null or has this size.
        let original = unsafe {
            let ffi::AVCodecParameters { extradata, extradata_size, .. } = *parameters.as_ptr();
            (!extradata.is_null())
                .then(|| slice::from_raw_parts(extradata, extradata_size as usize))
        };
        let record = self.changed_configuration.as_deref().or(original)?;
        match self.info.codec {
            CodecId::H264 => NalSyntax::h264(record),
            CodecId::HEVC => NalSyntax::hevc(record),
            _ => None,
        }
    }

    /// The next packet, or `None` at the end.
    pub(crate) fn read(&mut self) -> Result<Option<Packet>, Fault> {
        loop {
            let mut packet = Packet::empty();
            let outcome = packet.read(&mut self.input);
            if let Some(cause) = self.io.take_error() {
                return Err(cause.into());
            }
            match outcome {
                Ok(()) if packet.stream() == self.info.index => {
                    if let Some(record) = packet.side_data().find(is_configuration) {
                        self.changed_configuration = Some(record.data().to_vec());
                    }
                    return Ok(Some(packet));
                }
                Ok(()) => {}
                Err(Error::Eof) => return Ok(None),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Lets `packet`, which was read last, be the first that a decoder sees.
    pub(crate) fn restate_configuration(&self, packet: &mut Packet) -> io::Result<()> {
        let Some(record) = &self.changed_configuration else { return Ok(()) };
        let kind = ffi::AVPacketSideDataType::AV_PKT_DATA_NEW_EXTRADATA;
        // SAFETY: the packet is ours, and the new side data has the record's size.
        unsafe {
            let copy = ffi::av_packet_new_side_data(packet.as_mut_ptr(), kind, record.len() as _);
            if copy.is_null() {
                return Err(io::ErrorKind::OutOfMemory.into());
            }
            ptr::copy_nonoverlapping(record.as_ptr(), copy, record.len());
        }
        Ok(())
    }

    /// Every packet's entry, on a demuxer that has not read yet.
    ///
    /// An MP4's sample table lacks only the presentation times, which FFmpeg works out, edit lists
    /// and all, as it reads. So it is made to read, but the samples are never fetched.
    pub(crate) fn list_packets(&mut self) -> Result<Vec<PacketEntry>, Fault> {
        let mut entries = Vec::new();
        loop {
            let sample = self.sample_bytes(entries.len()).filter(|_| self.has_sample_table);
            // SAFETY: only the packet's entry leaves this loop, and FFmpeg does not parse it.
            let packet = unsafe {
                self.io.skip(sample.unwrap_or_default());
                let packet = self.read();
                self.io.skip(0..0);
                packet
            };
            match packet? {
                Some(packet) => entries.push(entry_of(&packet)),
                None => return Ok(entries),
            }
        }
    }

    fn sample_bytes(&self, number: usize) -> Option<Range<u64>> {
        let number = number.try_into().ok()?;
        // SAFETY: the stream is alive, and the entry is read before any other call.
        let entry = unsafe {
            ffi::avformat_index_get_entry(self.stream().as_ptr().cast_mut(), number).as_ref()?
        };
        let start = u64::try_from(entry.pos).ok()?;
        Some(start..start + u64::try_from(entry.size()).ok()?)
    }

    /// Asks for a key packet at or before `timestamp`. Where it really lands is not to be trusted.
    pub(crate) fn seek(&mut self, timestamp: i64) -> Result<(), Fault> {
        let (stream, flags) = (self.info.index as c_int, ffi::AVSEEK_FLAG_BACKWARD);
        // SAFETY: the context is open, and has this stream.
        Ok(check(unsafe { ffi::av_seek_frame(self.input.as_mut_ptr(), stream, timestamp, flags) })?)
    }
}

/// The entry that a packet has if its timestamp can be trusted.
pub(crate) fn entry_of(packet: &Packet) -> PacketEntry {
    // SAFETY: the packet is alive. `Packet::flags` leaves this one out.
    let is_hidden = unsafe { (*packet.as_ptr()).flags } & ffi::AV_PKT_FLAG_DISCARD != 0;
    PacketEntry {
        position: packet.position() as i64,
        timestamp: packet.pts(),
        size: packet.size() as u32,
        order: packet.pts(),
        is_key: packet.is_key(),
        is_hidden,
    }
}

fn is_configuration(data: &side_data::SideData<'_>) -> bool {
    data.kind() == side_data::Type::NewExtraData
}

/// We report failures as errors, so FFmpeg need not print them. A level that the application has
/// chosen is left alone.
fn silence_ffmpeg() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // This also fills in the text of `ffmpeg_next::Error`.
        ffmpeg_next::util::error::register_all();
        if log::get_level() == Ok(log::Level::Info) {
            log::set_level(log::Level::Quiet);
        }
    });
}

fn open_input(io: &FileIo) -> Result<Input, Error> {
    let mut options = Dictionary::new();
    // Playlists and the like must not make us open other files, or the network.
    options.set("protocol_whitelist", "none");
    // SAFETY: FFmpeg frees the context if opening fails, and never frees I/O that it was given.
    unsafe {
        let mut context = ffi::avformat_alloc_context();
        context.as_mut().ok_or(Error::Other { errno: ffi::ENOMEM })?.pb = io.as_ptr();
        let mut options = options.disown();
        let status =
            ffi::avformat_open_input(&mut context, c"".as_ptr(), ptr::null(), &mut options);
        drop(Dictionary::own(options));
        check(status).map(|()| Input::wrap(context))
    }
}

/// FFmpeg's choice, unless that is cover art.
fn best_stream(input: &Input) -> Option<Stream<'_>> {
    let is_video = |stream: &Stream<'_>| {
        stream.parameters().medium() == media::Type::Video
            && !stream.disposition().contains(Disposition::ATTACHED_PIC)
    };
    input.streams().best(media::Type::Video).into_iter().chain(input.streams()).find(is_video)
}

fn describe(stream: &Stream<'_>, is_well_framed: bool) -> StreamInfo {
    let parameters = stream.parameters();
    // SAFETY: the parameters are alive.
    let ffi::AVCodecParameters { width, height, .. } = unsafe { *parameters.as_ptr() };
    let matrix = (stream.side_data().filter(|data| data.kind() == side_data::Type::DisplayMatrix))
        .find_map(|data| bytemuck::try_pod_read_unaligned(data.data()).ok());
    let positive = |rate: &Rational| rate.numerator() > 0 && rate.denominator() > 0;
    StreamInfo {
        index: stream.index(),
        codec: parameters.id(),
        size: [width, height].map(|size| size.max(0) as usize),
        orientation: matrix.map(Orientation::from_matrix).unwrap_or_default(),
        seconds_per_tick: stream.time_base().into(),
        frame_rate: [stream.avg_frame_rate(), stream.rate()]
            .into_iter()
            .find(positive)
            .map(f64::from),
        is_well_framed,
    }
}
