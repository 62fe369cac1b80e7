//! Finding a file's audio stream, and decoding its first samples to learn their format.

use std::sync::Arc;

use super::bytes::Bytes;
use super::headers::{FrameHeader, Framing};
use super::scan::{self, Scanner, start_after_junk};
use crate::error::{Fault, damage_or_end, unless_damaged};
use crate::ffmpeg::sound::{CodecSetup, SoundDecoder, SoundDemuxer, SoundInfo};
use crate::ffmpeg::{CodecId, Container, Packet, Resampler};
use crate::progress::{Stage, report};
use crate::source::Media;

/// If this many packets decode to no samples, the stream is considered to have none.
const MAX_SILENT_PACKETS: u64 = 1024;
/// The most bytes of other streams' packets that are buffered while searching for the first audio
/// packet.
const MAX_BYTES_AHEAD: usize = 8 << 20;

/// What is known of a stream before it is scanned.
pub(super) struct Opening {
    pub(super) media: Media,
    pub(super) info: SoundInfo,
    pub(super) setup: Arc<CodecSetup>,
    /// The rate of the first samples. All positions in the stream are counted at this rate.
    pub(super) rate: u32,
    pub(super) channels: usize,
    pub(super) is_surround: bool,
    /// The length of the first packet that decodes.
    pub(super) frame_length: f64,
    /// The number of samples at the start that are encoder delay.
    pub(super) delay: f64,
    /// How many packets at the start fail to decode.
    pub(super) undecodable: u64,
    /// The position of the first packet, relative to the start of the container.
    pub(super) first_packet: Option<u64>,
    /// The first bytes of the first packet that decodes.
    head: Vec<u8>,
}

impl Opening {
    /// Opens the audio stream with this index, or the best one for `None`.
    pub(super) fn new(
        media: &Media,
        stream: Option<usize>,
    ) -> Result<(Arc<Self>, Box<dyn Scanner>), Fault> {
        let (opening, demuxer, ahead) = Self::of(media, open_container(media)?, stream)?;
        let scanner = scan::open(&opening, demuxer, ahead)?;
        Ok((opening, scanner))
    }

    /// Opens the stream in `container`. Also returns the demuxer, and the packets that were read
    /// from it.
    pub(super) fn of(
        media: &Media,
        container: Container,
        stream: Option<usize>,
    ) -> Result<(Arc<Self>, SoundDemuxer, Vec<Packet>), Fault> {
        let mut demuxer = SoundDemuxer::new(container, stream)?;
        let (mut setup, mut ahead) = (demuxer.setup()?, Vec::<Packet>::new());
        let mut decoder = SoundDecoder::open(&setup)?;
        let (mut frames, mut count, mut undecodable, mut bytes_ahead) = (Vec::new(), 0, 0, 0);
        while frames.is_empty() {
            report(Stage::Decoding, 0, None)?;
            let packet = unless_damaged(demuxer.read_any())?
                .flatten()
                .filter(|_| count < MAX_SILENT_PACKETS);
            let packet = packet.ok_or_else(|| match undecodable {
                0 => Fault::content("its audio stream has no samples"),
                _ => Fault::content(
                    "its sound is damaged, or of a kind that this FFmpeg cannot decode",
                ),
            })?;
            if demuxer.is_ours(&packet) {
                count += 1;
                if damage_or_end(decoder.decode(Some(&packet), &mut frames))?.is_err()
                    && frames.is_empty()
                {
                    undecodable = count;
                }
            } else if count == 0 && bytes_ahead > MAX_BYTES_AHEAD {
                // The first packet is kept, to show that the start of the file is intact.
                ahead.truncate(1);
                bytes_ahead = 0;
            }
            bytes_ahead += packet.size();
            ahead.push(packet);
        }
        let (first, data) = (&frames[0], ahead.last().and_then(Packet::data).unwrap_or_default());
        Resampler::check(first)?;
        // ADTS describes a non-standard channel layout only in its first frame.
        if setup.codec() == CodecId::AAC
            && Framing::Adts.parse(data).is_some()
            && data[2] & 1 == 0
            && data[3] >> 6 == 0
        {
            setup.primer = Some(data.to_vec());
        }
        let delay = match first.delay() {
            // The delay of Vorbis is its first packet, which already counts as having no samples.
            _ if setup.codec() == CodecId::VORBIS => 0,
            // Older versions of FFmpeg read Matroska's delay, but do not pass it to the decoder.
            0 if demuxer.info().format.starts_with("matroska,") => setup.stated_delay(),
            delay => delay,
        };
        let first_packet = ahead.iter().find(|packet| demuxer.is_ours(packet));
        let opening = Arc::new(Self {
            media: media.clone(),
            info: demuxer.info().clone(),
            rate: first.rate(),
            channels: first.channels(),
            is_surround: first.is_surround(),
            frame_length: frames.iter().map(|frame| frame.length_at(first.rate().into())).sum(),
            delay: delay.into(),
            undecodable,
            first_packet: first_packet.and_then(|packet| packet.position().try_into().ok()),
            head: data[..data.len().min(Framing::HEADER_BYTES)].to_vec(),
            setup: Arc::new(setup),
        });
        Ok((opening, demuxer, ahead))
    }

    /// The header of the first packet that decodes, if it has one of this kind.
    pub(super) fn first_header(&self, framing: Framing) -> Option<FrameHeader> {
        framing.parse(&self.head)
    }

    /// Opens another demuxer for the stream, in the container that starts at `first_byte`.
    pub(super) fn demuxer(&self, first_byte: u64) -> Result<SoundDemuxer, Fault> {
        let container = Container::open_at(&self.media, first_byte)?;
        let mut demuxer = SoundDemuxer::new(container, Some(self.info.stream.index))?;
        demuxer.skip_other_streams();
        Ok(demuxer)
    }
}

/// Opens the container, and skips junk at the start of the file if FFmpeg finds no signature there.
fn open_container(media: &Media) -> Result<Container, Fault> {
    let whole = damage_or_end(Container::open(media))?;
    let may_follow_junk = |container: &Container| {
        !container.is_format_sure()
            && ["mp3", "aac", "ac3", "eac3"].contains(&container.format().as_str())
            || container.is_format_a_wild_guess()
    };
    if whole.as_ref().map_or(true, may_follow_junk)
        && let Some(start) = start_after_junk(&mut Bytes::open(media)?)?
        && let Some(container) = unless_damaged(Container::open_at(media, start))?
    {
        return Ok(container);
    }
    whole
}
