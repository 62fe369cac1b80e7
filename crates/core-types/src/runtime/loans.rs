//! Memory that was lent to another library and returned, and that its streams may still be using.
//!
//! PyTorch releases a tensor as soon as the last kernel that uses it is queued, and does not say on
//! which streams. So the memory is held until we submit a fence, which is a command that waits for
//! all the work on the GPU. Fences have a stream of their own, so that our other work still
//! overlaps the other library's.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use crate::hal::backend::StreamOrigin;
use crate::hal::command::Command;
use crate::host::sync::lock;
use crate::schedule::allocation::{Access, Allocation};
use crate::schedule::timeline::{Resources, Timeline};
use crate::{Device, Priority, Result};

/// On a driver whose fence blocks the host, the fence is put off until this many blocks, or bytes,
/// are held.
const MAX_HELD_BLOCKS: usize = 256;
const MAX_HELD_BYTES: usize = 512 << 20;

#[derive(Default)]
pub(crate) struct Loans {
    /// Never locked across a call to the driver, since a thread that holds Python's GIL takes this
    /// lock.
    returned: Mutex<Returned>,
    /// The stream of the fences. It is locked while one is made.
    fences: Mutex<Option<Arc<Timeline>>>,
}

#[derive(Default)]
struct Returned {
    allocations: Vec<Arc<Allocation>>,
    bytes: usize,
}

impl Loans {
    /// Notes that `allocation` was returned. This calls no driver, since a library may release
    /// memory at any moment, even while it captures a graph.
    pub(crate) fn take_back(&self, allocation: &Arc<Allocation>) {
        let mut returned = lock(&self.returned);
        allocation.unfenced_returns.fetch_add(1, Ordering::Release);
        returned.bytes += allocation.block().size();
        returned.allocations.push(allocation.clone());
    }

    /// Calls [`fence`](Self::fence) if that is cheap, or if much memory is held.
    pub(crate) fn fence_if_due(&self, device: &Device) -> Result<()> {
        let Some(interop) = device.backend().interop() else { return Ok(()) };
        let is_due = {
            let returned = lock(&self.returned);
            returned.allocations.len() >= MAX_HELD_BLOCKS
                || returned.bytes >= MAX_HELD_BYTES
                || !returned.allocations.is_empty() && interop.follows_all_without_blocking()
        };
        if is_due { self.fence(device) } else { Ok(()) }
    }

    /// Makes every later use of the returned memory wait for the work that is now on the GPU.
    pub(crate) fn fence(&self, device: &Device) -> Result<()> {
        // Declared first, so that it is dropped after the locks: dropping an allocation can run the
        // destructor of another library's memory.
        let allocations: Vec<_>;
        let mut fences = lock(&self.fences);
        allocations = lock(&self.returned).allocations.clone();
        if allocations.is_empty() {
            return Ok(());
        }
        let origin = StreamOrigin::Own(Priority::Normal);
        let stream = match &*fences {
            Some(stream) => stream,
            None => fences.insert(device.streams().claim(device.backend(), origin)?),
        };
        stream.wait_for_capacity()?;
        let mut resources = Resources::default();
        allocations.iter().for_each(|allocation| resources.hold(allocation));
        // SAFETY: only a device with interop has loans, and the command touches no memory.
        let point = unsafe { stream.submit(&Command::Follow(None), &[], resources)? };
        for allocation in &allocations {
            allocation.follow(point);
            allocation.unfenced_returns.fetch_sub(1, Ordering::Release);
        }
        // Memory that was returned meanwhile needs a later fence.
        let mut returned = lock(&self.returned);
        returned.allocations.drain(..allocations.len());
        returned.bytes -= allocations.iter().map(|one| one.block().size()).sum::<usize>();
        Ok(())
    }

    /// Submits a fence if any of `accesses` needs one. Call it before a command or the host uses
    /// that memory.
    pub(crate) fn fence_before(&self, device: &Device, accesses: &[Access<'_>]) -> Result<()> {
        let is_returned =
            |access: &Access<'_>| access.allocation.unfenced_returns.load(Ordering::Acquire) > 0;
        if accesses.iter().any(is_returned) { self.fence(device) } else { Ok(()) }
    }
}
