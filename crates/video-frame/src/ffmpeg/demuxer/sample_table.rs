//! Listing packets from a container's sample table, without reading their data.

use std::ops::Range;

use super::Demuxer;
use crate::error::Fault;
use crate::ffmpeg::entry_of;
use crate::ffmpeg::stream::index_entry;
use crate::index::PacketEntry;

impl Demuxer {
    /// The index entry of packet `number` of a sample table. That packet must be the next to be
    /// read.
    ///
    /// The table lacks only the presentation timestamps, which FFmpeg computes while reading, with
    /// edit lists applied. So FFmpeg is made to read the packet, but our reader does not fetch the
    /// sample's bytes.
    pub(crate) fn list_packet(&mut self, number: usize) -> Result<Option<PacketEntry>, Fault> {
        let sample = self.sample_bytes(number);
        // SAFETY: only the packet's entry leaves this function, and FFmpeg does not parse it.
        let packet = unsafe {
            self.container.io.skip(sample.unwrap_or_default());
            let packet = self.read();
            self.container.io.skip(0..0);
            packet
        };
        Ok(packet?.as_ref().map(entry_of))
    }

    /// The byte range of entry `number` in the container's index.
    pub(super) fn sample_bytes(&self, number: usize) -> Option<Range<u64>> {
        let entry = index_entry(&self.stream(), number)?;
        let start = u64::try_from(entry.pos).ok()?;
        Some(start..start + u64::try_from(entry.size()).ok()?)
    }
}
