//! NVIDIA's hardware decoder, driven through `libnvcuvid`.
//!
//! FFmpeg can use NVDEC too, but it creates a new hardware decoder at each seek, which takes longer
//! than most runs, and it never checks whether a picture was damaged. Here the hardware decoders
//! belong to the [`card`], and a run borrows one if [`cost`] expects it to finish sooner that way.
//!
//! NVDEC never reports a file as damaged. Any frame that it cannot verify is decoded again on the
//! CPU.

mod api;
mod card;
mod cost;
mod hardware;
mod parser;
mod pipeline;
mod screening;
mod shape;

use core_types::Device;

use self::card::Card;
pub(crate) use self::cost::{Estimate, Work};
use self::parser::Parser;
pub(crate) use self::pipeline::Picture;
use self::pipeline::Pipeline;
use self::screening::Screening;
use self::shape::{Coding, Shape};
use crate::error::Fault;
use crate::ffmpeg::{CodecId, Demuxer, Frame, Packet};

/// When the frames for a CUDA device are decoded by its NVDEC engines. The frames are identical
/// whether NVDEC or the CPU decodes them. `true` converts to `WhenFaster`, and `false` to `Never`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Nvdec {
    /// The CPU decodes, and the planes are uploaded.
    Never,
    /// Each group of pictures of H.264 or HEVC goes to NVDEC or to the CPU, whichever is expected
    /// to finish sooner.
    #[default]
    WhenFaster,
    /// NVDEC decodes everything that it can, which leaves the CPU free for other work. That
    /// includes VP8, VP9 and AV1, for which it does not report damage.
    Always,
}

impl From<bool> for Nvdec {
    fn from(is_allowed: bool) -> Self {
        if is_allowed { Self::WhenFaster } else { Self::Never }
    }
}

impl Nvdec {
    /// Why NVDEC is not tried for a stream of this codec; `None` if it can be tried.
    pub(crate) fn objection(self, codec: CodecId) -> Option<String> {
        let name = codec.name();
        match self {
            Self::Never => Some("NVDEC is turned off".into()),
            _ if api::codec_number(codec).is_none() => {
                Some(format!("NVDEC does not decode {name} bit for bit"))
            }
            Self::WhenFaster if !api::reports_damage(codec) => {
                Some(format!("NVDEC does not report damage in {name}"))
            }
            _ => None,
        }
    }
}

/// A run's request for a hardware decoder.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    pub(crate) estimate: Estimate,
    /// The seconds that one engine would need for the caller's runs that have not started yet.
    pub(crate) later_seconds: f64,
    /// Whether the run must use NVDEC, whatever the estimate says.
    pub(crate) is_forced: bool,
    /// Whether the run would keep the decoder for the caller's next request.
    pub(crate) is_sequential: bool,
}

/// Decodes the packets of one run into pictures on a GPU. It must not be used after a fault.
pub(crate) struct Decoder {
    screening: Screening,
    parser: Parser<Pipeline>,
}

impl Decoder {
    /// Claims a decoder for the run that starts with packet `first`, which the caller must still
    /// send. Returns `None` if the CPU is expected to finish sooner. This may wait for an engine to
    /// become free.
    pub(crate) fn claim(
        device: &Device,
        demuxer: &Demuxer,
        first: &Packet,
        demand: Demand,
    ) -> Result<Option<Self>, Fault> {
        let screening = Screening::new(demuxer, first)?;
        let codec = demuxer.info().codec;
        let coding = Coding::of(codec, screening.description())?;
        let shape = Shape::expected(coding, screening.description().size());
        let Some(lease) = Card::lend(device, shape, demand)? else { return Ok(None) };
        let parser = Parser::new(coding.codec, Pipeline::new(device, codec, lease)?)?;
        Ok(Some(Self { screening, parser }))
    }

    pub(crate) fn device(&self) -> &Device {
        self.parser.listener().device()
    }

    /// Whether this decoder's lease allows it to be kept between requests.
    pub(crate) fn may_be_kept(&self) -> bool {
        self.parser.listener().is_sequential()
    }

    /// Sends packet `number`. Unless `may_be_wanted` is true, its picture is returned without
    /// planes.
    pub(crate) fn send(
        &mut self,
        packet: &Packet,
        number: usize,
        may_be_wanted: bool,
    ) -> Result<(), Fault> {
        if packet.size() == 0 {
            return Ok(());
        }
        let screened = self.screening.screen(packet)?;
        self.parser.listener_mut().expect(number, &screened, may_be_wanted);
        self.parser.parse(screened.payload, number)
    }

    /// Drains the decoder of its delayed pictures. No more packets can be sent.
    pub(crate) fn finish(&mut self) -> Result<(), Fault> {
        self.parser.finish()?;
        self.parser.listener_mut().flush()
    }

    /// Takes the pictures that are ready, in display order.
    pub(crate) fn ready(&mut self) -> Vec<Frame> {
        self.parser.listener_mut().take_ready()
    }
}
