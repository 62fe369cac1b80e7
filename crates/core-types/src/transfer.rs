//! Moving bytes between the host and a device, through pinned staging memory.

use std::collections::VecDeque;

use crate::queue::{check_same_size, copy_on_host};
use crate::{Buffer, Event, MemoryKind, Queue, Result};

/// Transfers go in pieces, so that the host's copy of one overlaps the device's copy of the next,
/// and staging memory is bounded.
const PIECE_BYTES: usize = 8 << 20;
const PIECES_AHEAD: usize = 2;

impl Queue {
    /// Copies `source` to `destination`. The source is not needed once this returns.
    ///
    /// # Errors
    /// If the sizes differ, the buffer belongs to another device, or memory runs out.
    pub fn upload(&self, source: &[u8], destination: &Buffer) -> Result<Event> {
        self.device().expect_same("upload", destination.device())?;
        check_same_size("upload", source.len(), destination.len())?;
        let mut event = Event::DONE;
        if self.is_host() {
            copy_on_host(source, &mut destination.write()?);
            return Ok(event);
        }
        for (piece, start) in source.chunks(PIECE_BYTES).zip((0..).step_by(PIECE_BYTES)) {
            let staging = self.allocate_in(MemoryKind::Pinned, piece.len())?;
            copy_on_host(piece, &mut staging.write()?);
            event = self.copy(&staging, &destination.slice(start..start + piece.len())?)?;
        }
        Ok(event)
    }

    /// Copies `source` to `destination`, waiting for whatever writes it.
    ///
    /// # Errors
    /// If the sizes differ, the buffer belongs to another device, or memory runs out.
    pub fn download(&self, source: &Buffer, destination: &mut [u8]) -> Result<()> {
        self.device().expect_same("download", source.device())?;
        check_same_size("download", source.len(), destination.len())?;
        if source.is_host_visible() {
            copy_on_host(&source.read()?, destination);
            return Ok(());
        }
        let mut started = VecDeque::new();
        let collect = |(staging, piece): (Buffer, &mut [u8])| {
            staging.read().map(|bytes| copy_on_host(&bytes, piece))
        };
        for (piece, start) in destination.chunks_mut(PIECE_BYTES).zip((0..).step_by(PIECE_BYTES)) {
            let staging = self.allocate_in(MemoryKind::Pinned, piece.len())?;
            self.copy(&source.slice(start..start + piece.len())?, &staging)?;
            started.push_back((staging, piece));
            if started.len() > PIECES_AHEAD {
                started.pop_front().map_or(Ok(()), collect)?;
            }
        }
        started.into_iter().try_for_each(collect)
    }
}
