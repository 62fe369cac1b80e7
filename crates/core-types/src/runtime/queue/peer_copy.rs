//! Peer-to-peer copies, in which one GPU reads the memory of another.

use crate::hal::backend::Wait;
use crate::hal::command::{Command, Rows};
use crate::schedule::allocation::Claim;
use crate::schedule::hazards::{Mode, WaitSet};
use crate::schedule::timeline::Resources;
use crate::{Buffer, Event, Queue, Result};

impl Queue {
    /// Whether this device can copy `source`, which is another device's, straight to `destination`.
    pub(super) fn can_copy_from_peer(&self, source: &Buffer, destination: &Buffer) -> Result<bool> {
        self.device().check_process("transfer")?;
        source.device().check_process("transfer")?;
        Ok(!source.is_host_visible()
            && !destination.is_host_visible()
            && self.device().backend().connect(source.device().backend())?)
    }

    /// The buffers each start at the first of the `rows` and hold them all, or else have the same
    /// non-zero size. The destination is on this device, which is connected to the source's.
    ///
    /// A buffer's hazards name only its own device's streams. So the read is recorded as a marker
    /// on the source's device, which waits for the copy.
    pub(crate) fn copy_from_peer(
        &self,
        source: &Buffer,
        destination: &Buffer,
        rows: Option<Rows>,
    ) -> Result<Event> {
        let [(read, from), (write, to)] =
            [(source, Mode::Read), (destination, Mode::Write)].map(|(buffer, mode)| {
                buffer.access(mode).zip(buffer.region()).expect("it is not empty")
            });
        self.device().check_process("copy")?;
        source.device().check_process("copy")?;
        let accesses = [read, write];
        source.device().loans().fence_before(source.device(), &accesses[..1])?;
        let (mut event, resources, mut waits) = self.prepare(&accesses)?;
        let source_timeline = source.queue().choose_timeline(&WaitSet::default());
        source_timeline.wait_for_capacity()?;

        let [read, write] = &accesses;
        let mut claim = Claim::new("transfer", &accesses)?;
        let (theirs, ours) = (source.device().streams().all(), self.device().streams().all());
        let mut writers = WaitSet::default();
        claim.collect_conflicts(read, |point| theirs.has_completed(point), &mut writers);
        claim.collect_conflicts(write, |point| ours.has_completed(point), &mut waits);
        let timeline = self.choose_timeline(&waits);
        let waits = [theirs.waits(&writers), ours.waits(&waits)].concat();
        let command = match rows {
            Some(rows) => Command::CopyRows { source: from, destination: to, rows },
            None => Command::Copy { source: from, destination: to },
        };
        // SAFETY: the devices are connected, and the resources hold both blocks.
        let copy = unsafe { timeline.submit(&command, &waits, resources)? };
        claim.record(write, copy);
        event.points.insert(copy);

        let wait = Wait { stream: &**timeline.stream(), tick: copy.tick };
        // SAFETY: a marker touches nothing, and the devices are connected.
        match unsafe { source_timeline.submit(&Command::Marker, &[wait], Resources::default()) } {
            Ok(marker) => claim.record(read, marker),
            // Nothing else would keep a later write from overtaking the copy.
            Err(error) => return wait.stream.wait(wait.tick).and(Err(error)),
        }
        Ok(event)
    }
}
