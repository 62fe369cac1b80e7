//! A block of memory in use, and the record of who is using it.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::{self, ThreadId};
use std::{process, ptr};

use smallvec::SmallVec;

use crate::hazards::{Hazards, Mode, Point, Use, WaitSet};
use crate::pool::{Block, Pool};
use crate::streams::Timelines;
use crate::sync::{lock, wait};
use crate::{Error, Result};

pub(crate) struct Allocation {
    /// `None` only while dropping.
    block: Option<Block>,
    /// Where the block goes back to; `None` if it is another library's.
    pool: Option<Arc<Pool>>,
    users: Mutex<Users>,
    lease_ended: Condvar,
}

#[derive(Default)]
pub(crate) struct Users {
    /// Commands on the device.
    pub(crate) hazards: Hazards,
    /// Guards on the host.
    leases: Vec<Lease>,
    /// The only thread that may use the memory, because it is recording a graph on it.
    recorder: Option<ThreadId>,
    pub(crate) is_read_only: bool,
}

struct Lease {
    used: Use,
    thread: ThreadId,
    process: u32,
}

impl Users {
    pub(crate) fn start_lease(&mut self, used: Use) {
        self.leases.push(Lease { used, thread: thread::current().id(), process: process::id() });
    }
}

impl Allocation {
    pub(crate) fn new(block: Block, pool: Option<Arc<Pool>>) -> Self {
        Self { block: Some(block), pool, users: Mutex::default(), lease_ended: Condvar::new() }
    }

    pub(crate) fn block(&self) -> &Block {
        self.block.as_ref().expect("the block is present until drop")
    }

    pub(crate) fn users(&self) -> MutexGuard<'_, Users> {
        lock(&self.users)
    }

    /// Whether the block is another library's, and so may share bytes with another block.
    pub(crate) fn is_foreign(&self) -> bool {
        self.pool.is_none()
    }

    pub(crate) fn reserve_for_thread(&self, is_reserved: bool) {
        let (thread, mut users) = (thread::current().id(), self.users());
        if is_reserved || users.recorder == Some(thread) {
            users.recorder = is_reserved.then_some(thread);
        }
    }

    /// Ends a lease that this thread started.
    pub(crate) fn end_lease(&self, used: &Use) {
        let thread = thread::current().id();
        let leases = &mut lock(&self.users).leases;
        if let Some(at) = leases.iter().position(|l| l.used == *used && l.thread == thread) {
            leases.swap_remove(at);
        }
        self.lease_ended.notify_all();
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Some((pool, block)) = self.pool.as_ref().zip(self.block.take()) {
            pool.give_back(block);
        }
    }
}

/// One operand of a command or of work on the host.
pub(crate) struct Access<'a> {
    pub(crate) allocation: &'a Arc<Allocation>,
    pub(crate) used: Use,
}

/// The records of several allocations, all locked, with no lease in the way of the accesses.
pub(crate) struct Claim<'a>(SmallVec<[(&'a Allocation, MutexGuard<'a, Users>); 4]>);

impl<'a> Claim<'a> {
    /// Waits for the conflicting guards of other threads, holding no lock meanwhile.
    pub(crate) fn new(operation: &'static str, accesses: &[Access<'a>]) -> Result<Self> {
        let mut allocations: SmallVec<[&Allocation; 4]> =
            accesses.iter().map(|access| &**access.allocation).collect();
        // One global order of locking rules out deadlock.
        allocations.sort_unstable_by_key(|&allocation| ptr::from_ref(allocation));
        allocations.dedup_by_key(|&mut allocation| ptr::from_ref(allocation));
        loop {
            let mut claim = Self(allocations.iter().map(|&a| (a, lock(&a.users))).collect());
            let Some(blocked) = claim.find_blocked(operation, accesses)? else {
                return Ok(claim);
            };
            let (allocation, users) = claim.0.swap_remove(blocked);
            drop(claim);
            drop(wait(&allocation.lease_ended, users));
        }
    }

    fn find_blocked(
        &self,
        operation: &'static str,
        accesses: &[Access<'_>],
    ) -> Result<Option<usize>> {
        let mut blocked = None;
        for access in accesses {
            let at = self.position(access);
            let users = &self.0[at].1;
            if users.is_read_only && access.used.mode == Mode::Write {
                return Err(Error::invalid(operation, "the destination is read-only"));
            }
            if users.recorder.is_some_and(|recorder| recorder != thread::current().id()) {
                let reason = "another thread is recording a graph on this memory";
                return Err(Error::invalid(operation, reason));
            }
            for lease in users.leases.iter().filter(|l| l.used.conflicts_with(&access.used)) {
                if lease.thread == thread::current().id() {
                    return Err(Error::GuardHeld { operation });
                }
                if lease.process != process::id() {
                    let reason = "another thread was using the buffer when the process forked";
                    return Err(Error::invalid(operation, reason));
                }
                blocked = Some(at);
            }
        }
        Ok(blocked)
    }

    fn position(&self, access: &Access<'_>) -> usize {
        let position = self.0.iter().position(|(a, _)| ptr::eq(*a, &**access.allocation));
        position.expect("the claim covers each of its accesses")
    }

    /// Adds the unfinished commands that `access` must follow. `timelines` is of its device, and
    /// was taken after this claim, so that it has every stream that the hazards name.
    pub(crate) fn collect_conflicts(
        &mut self,
        access: &Access<'_>,
        timelines: &Timelines,
        waits: &mut WaitSet,
    ) {
        let hazards = &mut self.users(access).hazards;
        hazards.forget(|point| timelines.has_completed(point.stream, point.tick));
        hazards.collect_conflicts(&access.used, waits);
    }

    pub(crate) fn record(&mut self, access: &Access<'_>, point: Point) {
        self.users(access).hazards.record(access.used.clone(), point);
    }

    pub(crate) fn users(&mut self, access: &Access<'_>) -> &mut Users {
        let at = self.position(access);
        &mut self.0[at].1
    }
}
