//! Moving bytes within a device, to and from the host, and between devices.

use std::collections::VecDeque;
use std::ops::Range;

use crate::hal::command::Command;
use crate::host::threads;
use crate::runtime::graph::capture;
use crate::runtime::guard;
use crate::schedule::hazards::Mode;
use crate::{Buffer, Error, Event, MemoryKind, Queue, Result};

/// The size of one task of a copy or fill on the host. It is large enough to be worth waking a
/// thread for.
pub(crate) const HOST_CHUNK_BYTES: usize = 2 << 20;
/// Transfers are staged in chunks, so that the host's copy of one chunk overlaps the device's copy
/// of the next, and staging memory is bounded.
const STAGING_CHUNK_BYTES: usize = 8 << 20;
const CHUNKS_AHEAD: usize = 2;

impl Queue {
    /// Copies `source` to `destination`. Each may be in any kind of this device's memory.
    ///
    /// # Errors
    /// If the buffers differ in size, overlap, or belong to another device.
    pub fn copy(&self, source: &Buffer, destination: &Buffer) -> Result<Event> {
        self.device().expect_same("copy", source.device())?;
        self.device().expect_same("copy", destination.device())?;
        check_same_size("copy", source.len(), destination.len())?;
        if source.overlaps(destination) {
            return Err(Error::Overlap { operation: "copy", with: "the source" });
        }
        let (Some(from), Some(to)) = (source.region(), destination.region()) else {
            return self.no_op();
        };
        if self.is_host() {
            return self
                .run_on_slices("copy", [source], destination, |[from], to| copy_on_host(from, to));
        }
        let accesses = [source.access(Mode::Read), destination.access(Mode::Write)];
        let command = Command::Copy { source: from, destination: to };
        // SAFETY: the regions are those of the accesses, disjoint, of one size and on this device.
        unsafe { self.submit("copy", &command, accesses.into_iter().flatten(), None) }
    }

    fn copy_by_host(&self, source: &Buffer, destination: &Buffer) -> Result<Event> {
        self.on_host(|| {
            let ([source], [mut destination]) = guard::acquire("copy", [source], [destination])?;
            copy_on_host(&source, &mut destination);
            Ok(())
        })
    }

    /// Copies `source`, which may be on any device, to `destination` on this one.
    ///
    /// Between two GPUs that can reach each other it goes peer to peer, and the host does not wait.
    /// Otherwise it is staged through host memory, and returns once the source has been read.
    ///
    /// # Errors
    /// If the buffers differ in size or overlap, the destination belongs to another device, or
    /// memory runs out.
    pub fn transfer(&self, source: &Buffer, destination: &Buffer) -> Result<Event> {
        self.device().expect_same("transfer", destination.device())?;
        check_same_size("transfer", source.len(), destination.len())?;
        if source.device() == self.device() {
            return self.copy(source, destination);
        }
        if source.is_empty() {
            return self.no_op();
        }
        between_devices(source, destination, || self.transfer_between_devices(source, destination))
    }

    fn transfer_between_devices(&self, source: &Buffer, destination: &Buffer) -> Result<Event> {
        if self.can_copy_from_peer(source, destination)? {
            return self.copy_from_peer(source, destination, None);
        }
        let is_visible = [source, destination].map(Buffer::is_host_visible);
        if is_visible[1] || !source.device().is_cpu() {
            self.wait_on_host()?;
        }
        match is_visible {
            [true, true] => self.copy_by_host(source, destination),
            [true, false] => self.upload(&source.read()?, destination),
            [false, _] => {
                let mut event = Event::default();
                source.queue().download_in_chunks(source, |range, staging| {
                    event.include(self.transfer(staging, &destination.slice(range)?)?);
                    Ok(())
                })?;
                Ok(event)
            }
        }
    }

    /// Copies `source` to `destination`. The source is not needed once this returns.
    ///
    /// # Errors
    /// If the sizes differ, the buffer belongs to another device, or memory runs out.
    pub fn upload(&self, source: &[u8], destination: &Buffer) -> Result<Event> {
        self.device().expect_same("upload", destination.device())?;
        check_same_size("upload", source.len(), destination.len())?;
        if source.is_empty() {
            return self.no_op();
        }
        if self.is_host() {
            return self
                .on_host(|| destination.write().map(|mut to| copy_on_host(source, &mut to)));
        }
        capture::note_host_access("upload", destination, Mode::Write)?;
        capture::without_capture(|| {
            let mut event = Event::default();
            for range in staging_chunks(source.len()) {
                let staging = self.allocate_in(MemoryKind::Pinned, range.len())?;
                copy_on_host(&source[range.clone()], &mut staging.write()?);
                event.include(self.copy(&staging, &destination.slice(range)?)?);
            }
            Ok(event)
        })
    }

    /// Copies `source` to `destination`, waiting for whatever writes it.
    ///
    /// # Errors
    /// If the sizes differ, the buffer belongs to another device, or memory runs out.
    pub fn download(&self, source: &Buffer, destination: &mut [u8]) -> Result<()> {
        self.device().expect_same("download", source.device())?;
        check_same_size("download", source.len(), destination.len())?;
        let mut read = |range: Range<usize>, visible: &Buffer| {
            visible.read().map(|bytes| copy_on_host(&bytes, &mut destination[range]))
        };
        if source.is_host_visible() {
            self.wait_on_host()?;
            return read(0..source.len(), source);
        }
        capture::note_host_access("download", source, Mode::Read)?;
        capture::without_capture(|| self.download_in_chunks(source, read))
    }

    /// Copies `source` to pinned memory in chunks, and calls `take` with each. The copies stay a
    /// few chunks ahead of `take`, so that the two overlap.
    fn download_in_chunks(
        &self,
        source: &Buffer,
        mut take: impl FnMut(Range<usize>, &Buffer) -> Result<()>,
    ) -> Result<()> {
        let mut started = VecDeque::new();
        for range in staging_chunks(source.len()) {
            let staging = self.allocate_in(MemoryKind::Pinned, range.len())?;
            self.copy(&source.slice(range.clone())?, &staging)?;
            started.push_back((range, staging));
            if started.len() > CHUNKS_AHEAD
                && let Some((range, staging)) = started.pop_front()
            {
                take(range, &staging)?;
            }
        }
        started.into_iter().try_for_each(|(range, staging)| take(range, &staging))
    }
}

/// Runs a copy between two devices, which a graph cannot record.
pub(super) fn between_devices(
    source: &Buffer,
    destination: &Buffer,
    copy: impl FnOnce() -> Result<Event>,
) -> Result<Event> {
    source.device().check_process("transfer")?;
    capture::note_host_access("transfer", source, Mode::Read)?;
    capture::note_host_access("transfer", destination, Mode::Write)?;
    capture::without_capture(copy)
}

fn staging_chunks(len: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len)
        .step_by(STAGING_CHUNK_BYTES)
        .map(move |start| start..len.min(start + STAGING_CHUNK_BYTES))
}

pub(crate) fn check_same_size(
    operation: &'static str,
    source: usize,
    destination: usize,
) -> Result<()> {
    if source == destination {
        return Ok(());
    }
    let reason = format!("the source has {source} bytes and the destination {destination}");
    Err(Error::invalid(operation, reason))
}

fn copy_on_host(source: &[u8], destination: &mut [u8]) {
    let chunks = source.chunks(HOST_CHUNK_BYTES).zip(destination.chunks_mut(HOST_CHUNK_BYTES));
    threads::for_each(chunks, |(from, to)| to.copy_from_slice(from));
}
