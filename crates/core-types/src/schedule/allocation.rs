//! A block of memory in use, and the record of who is using it.

use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar};
use std::thread::{self, ThreadId};

use smallvec::SmallVec;

use crate::host::fork::{ForkAwareGuard, ForkAwareMutex, interrupted};
use crate::host::process_id::process_id;
use crate::schedule::block::Block;
use crate::schedule::hazards::{Hazards, Mode, Point, Use, WaitSet};
use crate::schedule::pool::Pool;
use crate::{Error, Result};

pub(crate) struct Allocation {
    /// `None` only while dropping.
    block: Option<Block>,
    /// The pool that the block returns to; `None` if another library owns the memory.
    pool: Option<Arc<Pool>>,
    is_read_only: AtomicBool,
    /// How many times another library has returned this memory since the last fence; see
    /// `runtime/loans.rs`.
    pub(crate) unfenced_returns: AtomicUsize,
    users: ForkAwareMutex<Users>,
    lease_ended: Condvar,
}

#[derive(Default)]
pub(crate) struct Users {
    /// The device's commands that may still be using the memory.
    pub(crate) hazards: Hazards,
    /// One lease for each host guard on the memory.
    leases: Vec<Lease>,
    /// Whether a thread waits for a lease to end. Waking is a system call, even if nobody waits.
    is_awaited: bool,
    /// The only thread that may use the memory, because it is recording a graph on it.
    recorder: Option<ThreadId>,
}

struct Lease {
    used: Use,
    thread: ThreadId,
    process: u32,
}

impl Users {
    pub(crate) fn start_lease(&mut self, used: Use) {
        self.leases.push(Lease { used, thread: thread::current().id(), process: process_id() });
    }
}

impl Allocation {
    pub(crate) fn new(block: Block, pool: Option<Arc<Pool>>) -> Self {
        let (is_read_only, unfenced_returns, lease_ended) = Default::default();
        let mut users = Users::default();
        block.earlier_uses.points().iter().for_each(|&at| users.hazards.follow(block.size(), at));
        let users = ForkAwareMutex::new(users);
        Self { block: Some(block), pool, is_read_only, unfenced_returns, users, lease_ended }
    }

    /// Makes every later use of the memory wait for the command at `point`.
    pub(crate) fn follow(&self, point: Point) {
        // If a fork interrupted a thread that held this lock, every use of the memory is refused
        // anyway.
        let Some(mut users) = self.users.lock() else { return };
        users.hazards.follow(self.block().size(), point);
    }

    pub(crate) fn block(&self) -> &Block {
        self.block.as_ref().expect("the block is present until drop")
    }

    pub(crate) fn make_read_only(&self) {
        self.is_read_only.store(true, Ordering::Release);
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.is_read_only.load(Ordering::Acquire)
    }

    /// Whether the block is another library's, and so may share bytes with another block.
    pub(crate) fn is_foreign(&self) -> bool {
        self.pool.is_none()
    }

    pub(crate) fn reserve_for_thread(&self, is_reserved: bool) {
        // If a fork interrupted a thread that held this lock, every use of the memory is refused
        // anyway.
        let Some(mut users) = self.users.lock() else { return };
        let thread = thread::current().id();
        if is_reserved || users.recorder == Some(thread) {
            users.recorder = is_reserved.then_some(thread);
        }
    }

    /// Ends a lease that this thread started.
    pub(crate) fn end_lease(&self, used: &Use) {
        let Some(mut users) = self.users.lock() else { return };
        let (thread, leases) = (thread::current().id(), &mut users.leases);
        if let Some(at) = leases.iter().position(|l| l.used == *used && l.thread == thread) {
            leases.swap_remove(at);
        }
        if std::mem::take(&mut users.is_awaited) {
            self.lease_ended.notify_all();
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Some((pool, mut block)) = self.pool.as_ref().zip(self.block.take()) {
            // A command keeps the whole allocation alive for any other kind of block, so by now
            // every command on such a block is complete.
            let users = self.users.lock().filter(|_| block.is_reused_in_stream_order());
            block.earlier_uses = users.map(|users| users.hazards.all()).unwrap_or_default();
            pool.give_back(block);
        }
    }
}

/// One operand of a command or of work on the host.
pub(crate) struct Access<'a> {
    pub(crate) allocation: &'a Arc<Allocation>,
    pub(crate) used: Use,
}

/// Holds the locks on the user records of several allocations, sorted by address. No host guard
/// conflicts with the accesses that it was made for.
pub(crate) struct Claim<'a>(SmallVec<[(&'a Allocation, ForkAwareGuard<'a, Users>); 4]>);

impl<'a> Claim<'a> {
    /// Waits for the conflicting guards of other threads, holding no lock meanwhile.
    pub(crate) fn new(operation: &'static str, accesses: &[Access<'a>]) -> Result<Self> {
        let mut allocations: SmallVec<[&Allocation; 4]> =
            accesses.iter().map(|access| &**access.allocation).collect();
        // One global order of locking rules out deadlock.
        allocations.sort_unstable_by_key(|&allocation| ptr::from_ref(allocation));
        allocations.dedup_by_key(|&mut allocation| ptr::from_ref(allocation));
        loop {
            let mut claim = Self(SmallVec::new());
            for &allocation in &allocations {
                let users = allocation.users.lock().ok_or_else(|| in_use_at_fork(operation))?;
                claim.0.push((allocation, users));
            }
            let Some(blocked) = claim.find_blocked(operation, accesses)? else {
                return Ok(claim);
            };
            let (allocation, mut users) = claim.0.swap_remove(blocked);
            drop(claim);
            users.is_awaited = true;
            users.unlock_and_wait(&allocation.lease_ended);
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
            if access.allocation.is_read_only() && access.used.mode == Mode::Write {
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
                if lease.process != process_id() {
                    return Err(in_use_at_fork(operation));
                }
                blocked = Some(at);
            }
        }
        Ok(blocked)
    }

    fn position(&self, access: &Access<'_>) -> usize {
        let wanted = Arc::as_ptr(access.allocation);
        let position = self.0.binary_search_by_key(&wanted, |(known, _)| ptr::from_ref(*known));
        position.expect("the claim covers each of its accesses")
    }

    /// Adds to `waits` the unfinished commands that `access` must wait for. `is_complete` must know
    /// every stream that the hazards name, so take its snapshot of the device's streams after this
    /// claim.
    pub(crate) fn collect_conflicts(
        &mut self,
        access: &Access<'_>,
        is_complete: impl Fn(Point) -> bool,
        waits: &mut WaitSet,
    ) {
        let hazards = &mut self.users(access).hazards;
        hazards.forget(is_complete);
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

fn in_use_at_fork(operation: &'static str) -> Error {
    interrupted(operation, "using the buffer")
}
