//! Queues that put guard bytes round every buffer.

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use core_types::internal::lock;
use core_types::{Buffer, Device, Event, Queue, QueueOptions};

use crate::cases::LARGE;

/// A multiple of the alignment of buffers.
const GUARD_BYTES: usize = 1024;
/// New buffers are filled with this byte, so that an element that is never written is noticed too.
pub(crate) const POISON: u8 = 0xa5;

/// What a case works with.
pub(crate) struct Fixture {
    pub(crate) queue: Queue,
    /// The rest of the devices under test.
    pub(crate) other_devices: Vec<Device>,
    /// The buffers with their guards.
    padded: Arc<Mutex<Vec<Buffer>>>,
}

impl Fixture {
    pub(crate) fn new(device: &Device, other_devices: Vec<Device>) -> Result<Self> {
        let padded = Arc::default();
        Ok(Self {
            queue: guarded_queue(device, QueueOptions::new(), &padded)?,
            other_devices,
            padded,
        })
    }

    pub(crate) fn device(&self) -> &Device {
        self.queue.device()
    }

    pub(crate) fn another_queue(&self) -> Result<Queue> {
        self.queue_with(QueueOptions::new())
    }

    pub(crate) fn queue_with(&self, options: QueueOptions) -> Result<Queue> {
        guarded_queue(self.device(), options, &self.padded)
    }

    /// Submits a large fill on a new queue, so that it is likely to be still running on return.
    pub(crate) fn slow_command(&self) -> Result<Event> {
        let queue = self.another_queue()?;
        Ok(queue.fill(&queue.allocate(LARGE)?, 1)?)
    }

    pub(crate) fn download(&self, buffer: &Buffer) -> Result<Vec<u8>> {
        let mut bytes = vec![0; buffer.len()];
        self.queue.download(buffer, &mut bytes)?;
        Ok(bytes)
    }

    pub(crate) fn check_guards(&self) -> Result<()> {
        let mut guard = [0; GUARD_BYTES];
        for buffer in lock(&self.padded).iter() {
            let len = buffer.len() - 2 * GUARD_BYTES;
            for (side, start) in [("before", 0), ("after", GUARD_BYTES + len)] {
                buffer.queue().download(&buffer.slice(start..start + GUARD_BYTES)?, &mut guard)?;
                ensure!(
                    guard == [POISON; GUARD_BYTES],
                    "something wrote {side} a buffer of {len} bytes"
                );
            }
        }
        Ok(())
    }
}

fn guarded_queue(
    device: &Device,
    options: QueueOptions,
    padded: &Arc<Mutex<Vec<Buffer>>>,
) -> Result<Queue> {
    let (plain, padded) = (device.queue()?, padded.clone());
    let allocate = move |bytes: usize, kind| {
        let buffer = plain.allocate_in(kind, bytes.saturating_add(2 * GUARD_BYTES))?;
        plain.fill(&buffer, POISON)?;
        lock(&padded).push(buffer.clone());
        buffer.slice(GUARD_BYTES..GUARD_BYTES + bytes)
    };
    // SAFETY: each buffer is the middle of a new one, of which only the guard bytes have another use.
    Ok(unsafe { Queue::with_allocator(device, options, allocate) }?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_stray_byte_on_either_side_is_found() {
        for (stray, side) in [(GUARD_BYTES - 1, "before"), (GUARD_BYTES + 10, "after")] {
            let fixture = Fixture::new(&Device::cpu(), Vec::new()).unwrap();
            fixture.queue.fill(&fixture.queue.allocate(10).unwrap(), 0).unwrap();
            fixture.check_guards().unwrap();

            lock(&fixture.padded)[0].write().unwrap()[stray] = 0;
            let message = fixture.check_guards().unwrap_err().to_string();
            assert_eq!(message, format!("something wrote {side} a buffer of 10 bytes"));
        }
    }
}
