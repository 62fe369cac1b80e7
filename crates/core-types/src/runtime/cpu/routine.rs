//! Routines: closures over buffers' bytes. They are the CPU's commands, and a graph can record
//! them.

use std::ptr::NonNull;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::runtime::graph::capture::{self, Action};
use crate::runtime::guard;
use crate::schedule::hazards::Mode;
use crate::{Buffer, Event, Queue, Result};

pub(crate) type Routine = dyn Fn(&[Bytes]) -> Result<()> + Send + Sync;

/// The bytes of one operand of a routine, which are valid only during the call. Operands may
/// overlap.
#[derive(Clone, Copy, Debug)]
pub struct Bytes(pub NonNull<[u8]>);

// SAFETY: it is only an address; whoever reads or writes through it is responsible for avoiding
// races.
unsafe impl Send for Bytes {}
// SAFETY: as for `Send`.
unsafe impl Sync for Bytes {}

impl Bytes {
    /// The bytes of a buffer that the host can see.
    pub(crate) fn of(buffer: &Buffer) -> Self {
        let start = buffer.region().and_then(|region| {
            // SAFETY: a buffer's range lies within its block.
            Some(unsafe { region.memory.host_pointer()?.add(region.offset) })
        });
        // Even an empty slice must be aligned to be cast to wider elements.
        let start = start.unwrap_or(NonNull::<u128>::dangling().cast());
        Self(NonNull::slice_from_raw_parts(start, buffer.len()))
    }

    /// The first byte.
    #[inline]
    pub fn start(self) -> *mut u8 {
        self.0.as_ptr().cast()
    }
}

impl Queue {
    /// Runs `routine` on the bytes of `operands`, each given with whether it is written. The queue
    /// must be the CPU's.
    #[doc(hidden)]
    pub fn run_routine(
        &self,
        operation: &'static str,
        operands: &[(&Buffer, bool)],
        routine: impl Fn(&[Bytes]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Event> {
        let operands: SmallVec<[_; 8]> = (operands.iter())
            .map(|&(buffer, is_written)| {
                (buffer, if is_written { Mode::Write } else { Mode::Read })
            })
            .collect();
        if capture::is_capturing(self.device()) {
            return self.run_and_log(operation, &operands, Arc::new(routine));
        }
        self.run_leased(operation, &operands, &routine)
    }

    /// As [`run_routine`](Self::run_routine), on slices. No output may overlap another operand.
    #[doc(hidden)]
    pub fn run_on_slices<const INPUTS: usize>(
        &self,
        operation: &'static str,
        inputs: [&Buffer; INPUTS],
        output: &Buffer,
        routine: impl Fn([&[u8]; INPUTS], &mut [u8]) + Send + Sync + 'static,
    ) -> Result<Event> {
        guard::check_disjoint(operation, &inputs, &[output])?;
        let operands: SmallVec<[_; 4]> =
            inputs.into_iter().map(|input| (input, false)).chain([(output, true)]).collect();
        self.run_routine(operation, &operands, move |bytes| {
            // SAFETY: the bytes are leased, and the output does not overlap the inputs.
            unsafe {
                let inputs = std::array::from_fn(|at| bytes[at].0.as_ref());
                routine(inputs, &mut *bytes[INPUTS].0.as_ptr());
            }
            Ok(())
        })
    }

    fn run_leased(
        &self,
        operation: &'static str,
        operands: &[(&Buffer, Mode)],
        routine: &dyn Fn(&[Bytes]) -> Result<()>,
    ) -> Result<Event> {
        let leases = guard::lease_all(operation, operands)?;
        self.on_host(|| {
            routine(&leases.iter().map(|lease| lease.bytes).collect::<SmallVec<[_; 8]>>())
        })
    }

    fn run_and_log(
        &self,
        operation: &'static str,
        operands: &[(&Buffer, Mode)],
        routine: Arc<Routine>,
    ) -> Result<Event> {
        let accesses: Vec<_> =
            operands.iter().filter_map(|(buffer, mode)| buffer.access(*mode)).collect();
        // The recording leaves out empty operands, which have no memory. This wrapper puts them
        // back in their places for the routine.
        let fixed: Vec<_> = operands
            .iter()
            .map(|(buffer, _)| buffer.is_empty().then(|| Bytes::of(buffer)))
            .collect();
        let run = routine.clone();
        let logged = move |bytes: &[Bytes]| {
            let mut bytes = bytes.iter().copied();
            let all = fixed.iter().filter_map(|empty| empty.or_else(|| bytes.next()));
            routine(&all.collect::<SmallVec<[_; 8]>>())
        };
        let action = || Ok(Some(Action::Host(Arc::new(logged))));
        capture::logging(operation, self.device(), action, &accesses, || {
            self.run_leased(operation, operands, &*run)
        })
    }
}
