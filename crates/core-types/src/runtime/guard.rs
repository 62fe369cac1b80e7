//! Access to a buffer's bytes from the host.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::slice;

use smallvec::SmallVec;

use crate::runtime::cpu::routine::Bytes;
use crate::runtime::graph::capture;
use crate::schedule::allocation::{Access, Claim};
use crate::schedule::hazards::{Mode, WaitSet};
use crate::{Buffer, Error, Result};

/// Shared access to a buffer's bytes.
///
/// While it lives, a write to them waits if it comes from another thread, and is an error if it
/// comes from this one.
#[derive(Debug)]
pub struct ReadGuard(Lease);

/// Exclusive access to a buffer's bytes.
///
/// While it lives, any other use of them waits if it comes from another thread, and is an error
/// if it comes from this one.
#[derive(Debug)]
pub struct WriteGuard(Lease);

#[derive(Debug)]
pub(crate) struct Lease {
    buffer: Buffer,
    pub(crate) mode: Mode,
    pub(crate) bytes: Bytes,
    /// A lease is `!Send`, because the allocation records which thread holds it.
    not_send: PhantomData<*const ()>,
}

impl Lease {
    /// Takes charge of a lease that has just been started on a buffer that the host can see.
    fn adopt(buffer: &Buffer, mode: Mode) -> Self {
        Self { buffer: buffer.clone(), mode, bytes: Bytes::of(buffer), not_send: PhantomData }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(access) = self.buffer.access(self.mode) {
            access.allocation.end_lease(&access.used);
        }
    }
}

/// Takes all the guards at once, then waits for the commands that conflict with them.
pub(crate) fn acquire<const READS: usize, const WRITES: usize>(
    operation: &'static str,
    reads: [&Buffer; READS],
    writes: [&Buffer; WRITES],
) -> Result<([ReadGuard; READS], [WriteGuard; WRITES])> {
    check_disjoint(operation, &reads, &writes)?;
    let operands: SmallVec<[_; 4]> = (reads.iter().map(|&buffer| (buffer, Mode::Read)))
        .chain(writes.iter().map(|&buffer| (buffer, Mode::Write)))
        .collect();
    let mut leases = lease_all(operation, &operands)?.into_iter();
    let mut next = || leases.next().expect("each operand has a lease");
    Ok((reads.map(|_| ReadGuard(next())), writes.map(|_| WriteGuard(next()))))
}

pub(crate) fn check_disjoint(
    operation: &'static str,
    reads: &[&Buffer],
    writes: &[&Buffer],
) -> Result<()> {
    for (at, written) in writes.iter().enumerate() {
        if reads.iter().chain(&writes[..at]).any(|other| other.overlaps(written)) {
            return Err(Error::Overlap { operation, with: "another operand" });
        }
    }
    Ok(())
}

/// As [`acquire`], but the operands may overlap, so the leases give only raw pointers.
pub(crate) fn lease_all(
    operation: &'static str,
    operands: &[(&Buffer, Mode)],
) -> Result<SmallVec<[Lease; 4]>> {
    if let Some((hidden, _)) = operands.iter().find(|(buffer, _)| !buffer.is_host_visible()) {
        let feature = "host access to its own memory; transfer the data first";
        return Err(Error::unsupported(operation, hidden.device(), feature));
    }
    // Small operations spend most of their time here, and `push` costs far less than `collect`.
    let (mut buffers, mut accesses) =
        (SmallVec::<[&Buffer; 4]>::new(), SmallVec::<[Access<'_>; 4]>::new());
    for &(buffer, mode) in operands {
        buffer.device().check_process(operation)?;
        capture::note_host_access(operation, buffer, mode)?;
        if let Some(access) = buffer.access(mode) {
            buffers.push(buffer);
            accesses.push(access);
        }
    }

    for (buffer, access) in buffers.iter().zip(&accesses) {
        buffer.device().loans().fence_before(buffer.device(), slice::from_ref(access))?;
    }
    let mut claim = Claim::new(operation, &accesses)?;
    let mut waits = Vec::new();
    for (buffer, access) in buffers.iter().zip(&accesses) {
        let (users, mut conflicts) = (claim.users(access), WaitSet::default());
        users.hazards.collect_conflicts(&access.used, &mut conflicts);
        users.start_lease(access.used.clone());
        if !conflicts.points().is_empty() {
            waits.push((buffer.device(), conflicts));
        }
    }
    drop(claim);
    let mut leases = SmallVec::new();
    for &(buffer, mode) in operands {
        leases.push(Lease::adopt(buffer, mode));
    }
    for (device, conflicts) in &waits {
        device.streams().wait(conflicts)?;
    }
    Ok(leases)
}

impl Deref for ReadGuard {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: earlier writes are complete, and the lease blocks later ones.
        unsafe { self.0.bytes.0.as_ref() }
    }
}

impl Deref for WriteGuard {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: earlier uses are complete, and the lease blocks later ones.
        unsafe { self.0.bytes.0.as_ref() }
    }
}

impl DerefMut for WriteGuard {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `&mut self` excludes other borrows of this guard.
        unsafe { self.0.bytes.0.as_mut() }
    }
}
