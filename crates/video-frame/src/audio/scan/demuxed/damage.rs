//! The checks that find what FFmpeg's demuxer has lost at the start of a stream, between two
//! packets, or at the end.

use std::ops::Range;

use super::Demuxed;
use crate::audio::opening::Opening;
use crate::audio::scan::counter::states_exact_lengths;
use crate::audio::scan::mp4::fragments_in;
use crate::audio::scan::{Ending, Extent, Loss, audit, avi, mpeg};
use crate::error::Fault;

/// The packets may end this many seconds before the header's duration without counting as early.
const MAX_SHORTFALL: f64 = 0.01;

impl Demuxed {
    /// Whether damage has destroyed the first packets of a Matroska file, whose clock normally
    /// starts at 0.
    pub(super) fn has_lost_its_start(&mut self) -> Result<bool, Fault> {
        let info = &self.opening.info;
        let Some(first) = self.ahead.as_slice().first().filter(|first| first.pts() > Some(0))
        else {
            return Ok(false);
        };
        let position = info.first_byte + first.position().max(0) as u64;
        Ok(info.format.starts_with("matroska,")
            && !audit::is_first_in_matroska(&mut self.bytes, info.first_byte, position)?)
    }

    /// Whether a transport stream is damaged between its first packet and the first of our stream.
    pub(super) fn has_damage_before_the_sound(&mut self) -> Result<bool, Fault> {
        let (info, ahead) = (&self.opening.info, self.ahead.as_slice());
        let first = ahead.iter().filter_map(|packet| u64::try_from(packet.position()).ok()).min();
        match first.zip(self.opening.first_packet) {
            Some((first, ours)) if info.format == "mpegts" && first < ours => {
                let span = info.first_byte + first..info.first_byte + ours;
                Ok(!mpeg::is_intact(&mut self.bytes, &info.format, info.id, span)?)
            }
            _ => Ok(false),
        }
    }

    /// Records a loss if damage between two packets explains the `gap` in their timestamps.
    pub(super) fn audit(&mut self, span: Range<u64>, gap: f64) -> Result<(), Fault> {
        let Opening { info, frame_length, rate, .. } = &*self.opening;
        let is_intact = if self.is_packetized {
            mpeg::is_intact(&mut self.bytes, &info.format, info.id, span)?
        } else if self.limits.is_fragmented {
            matches!(fragments_in(&mut self.bytes, &mut self.chain, span, info.id)?, Some(0 | 1))
        } else if info.format == "mxf" {
            // MXF cannot represent a gap, so any gap is a loss.
            false
        } else {
            // ASF's demuxer drops damaged packets and leaves no trace, so its gaps count as losses.
            info.format != "asf" || gap < 0.75 * frame_length / f64::from(*rate)
        };
        if !is_intact && self.is_packetized {
            self.lose(self.run.1);
        } else if !is_intact {
            self.loss.get_or_insert(Loss { extent: Extent::Suspected, affected: 1 });
        }
        Ok(())
    }

    /// Whether the framing is broken before the packet at `position`. This is for formats whose
    /// demuxer skips damage and continues its timestamps as if nothing were lost.
    pub(super) fn follows_uncounted_loss(&mut self, position: u64) -> Result<bool, Fault> {
        if let Some(items) = &mut self.mxf_items {
            return Ok(!items.lead_past(&mut self.bytes, position)?);
        }
        // In a complete AVI, the demuxer finds the chunks through the index.
        if !self.is_truncated || self.opening.info.format != "avi" {
            return Ok(false);
        }
        let Some(chunk) = avi::chunk_at(&mut self.bytes, self.chain, position)? else {
            return Ok(true);
        };
        self.chain = chunk;
        Ok(self.displaced.is_some_and(|displaced| chunk >= displaced))
    }

    /// Whether the last packet is followed by bytes that should have held more packets.
    pub(super) fn ends_in_unread_bytes(&mut self) -> Result<bool, Fault> {
        let info = &self.opening.info;
        if self.limits.is_fragmented {
            let rest = info.first_byte + self.run.0.max(0) as u64..u64::MAX;
            return Ok(fragments_in(&mut self.bytes, &mut self.chain, rest, info.id)? != Some(0));
        }
        if let Some(items) = &mut self.mxf_items {
            return Ok(!items.lead_past(&mut self.bytes, u64::MAX)?);
        }
        if info.format == "mpegts" && self.run.0 >= 0 {
            let last = info.first_byte + self.run.0 as u64;
            return mpeg::breaks_after(&mut self.bytes, info.id, last);
        }
        match &self.byte_count {
            Some(count) if self.is_early() && info.format != "nut" => {
                count.has_unread_bytes(&mut self.bytes, info.first_byte)
            }
            _ => Ok(false),
        }
    }

    pub(super) fn ending(&mut self, has_failed: bool) -> Result<Ending, Fault> {
        let (has_unread_bytes, info) = (self.ends_in_unread_bytes()?, &self.opening.info);
        // These formats have no end marker, so a broken last packet means that the file is
        // truncated.
        let ends_within_packet = (info.is_broadcast || info.lacks_timestamps) && self.is_lost();
        let lacks_samples = self.is_early() && states_exact_lengths(&info.format);
        Ok(if self.is_truncated || ends_within_packet || lacks_samples {
            Ending::Truncated
        } else if has_failed || has_unread_bytes || self.is_lost() {
            Ending::Lost(1)
        } else {
            Ending::Whole
        })
    }

    fn is_early(&self) -> bool {
        self.opening.info.file_seconds.is_some_and(|seconds| seconds > self.latest + MAX_SHORTFALL)
    }
}
