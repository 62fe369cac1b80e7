//! Copying the audio packets of an MP4 into another MP4, without re-encoding.

use std::ops::Range;

use ffmpeg_next::{Packet, Rational, media};

use super::StreamSetup;
use crate::error::Fault;
use crate::ffmpeg::{CodecId, Container, is_hidden};
use crate::progress::{Stage, report};
use crate::source::Media;

pub(crate) struct SoundCopy {
    container: Container,
    stream: usize,
    /// The range of the file's timestamps to keep, in ticks. Its start becomes time 0.
    ticks: Range<i64>,
}

impl SoundCopy {
    /// `seconds` is a range on the file's own clock. Returns `None` unless copying gives the same
    /// samples at the same times: the packets must be AAC, have no gaps, and not be hidden by an
    /// edit list.
    pub(crate) fn open(
        media: &Media,
        stream: usize,
        seconds: Range<f64>,
    ) -> Result<Option<Self>, Fault> {
        let open = || -> Result<_, Fault> {
            let mut container = Container::open(media)?;
            container.read_only_stream(Some(stream));
            let own = container.stream(media::Type::Audio, Some(stream))?;
            let tick = |seconds: f64| (seconds / f64::from(own.time_base())).round() as i64;
            let is_suitable =
                container.format().starts_with("mov,") && own.parameters().id() == CodecId::AAC;
            let ticks = tick(seconds.start)..tick(seconds.end);
            Ok(is_suitable.then_some(Self { container, stream, ticks }))
        };
        let (Some(mut trial), mut expected) = (open()?, None) else { return Ok(None) };
        while let Some(packet) = trial.read()? {
            report(Stage::Waiting, 0, None)?;
            let (start, end) = (packet.pts(), packet.pts().map(|start| start + packet.duration()));
            if start.is_none()
                || expected.is_some() && start != expected
                || is_hidden(&packet) && end > Some(0)
                || packet.is_corrupt()
            {
                return Ok(None);
            }
            expected = end;
        }
        let Some(mut copy) = open()?.filter(|_| expected.is_some()) else { return Ok(None) };
        // The header can leave out what the muxer needs, such as the size of a frame.
        copy.container.probe_streams()?;
        Ok(Some(copy))
    }

    pub(crate) fn stream(&self) -> Result<StreamSetup, Fault> {
        let own = self.container.stream(media::Type::Audio, Some(self.stream))?;
        let (mut parameters, time_base): (_, Rational) =
            (own.parameters().clone(), own.time_base());
        // SAFETY: the copy is ours. The new muxer picks its own tag.
        unsafe { (*parameters.as_mut_ptr()).codec_tag = 0 };
        Ok(StreamSetup { parameters, time_base, frame_rate: None })
    }

    /// The next packet, with its timestamps shifted to the new start.
    pub(crate) fn read(&mut self) -> Result<Option<Packet>, Fault> {
        while let Some(mut packet) = self.container.read()? {
            if packet.stream() != self.stream || packet.pts() >= Some(self.ticks.end) {
                continue;
            }
            if let Some(start) = packet.pts() {
                packet.set_duration(packet.duration().min(self.ticks.end - start));
                packet.set_pts(Some(start - self.ticks.start));
                packet.set_dts(packet.pts());
            }
            return Ok(Some(packet));
        }
        Ok(None)
    }
}
