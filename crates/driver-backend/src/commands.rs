//! Each command, as calls into a driver.

use core_types::RawStream;
use core_types::internal::{Command, RowAxis, Rows};

use crate::graph::DriverGraph;
use crate::kernel::DriverKernel;
use crate::stream::DriverStream;
use crate::{Driver, Plane, Status};

impl<D: Driver> DriverStream<D> {
    /// # Safety
    /// The command is valid for this stream, and the device is current.
    pub(crate) unsafe fn enqueue(&self, command: &Command<'_>) -> Status {
        let (driver, raw) = (&self.session.driver, self.raw);
        // SAFETY: the caller vouches for the command.
        unsafe {
            match *command {
                Command::Marker => Ok(()),
                Command::Gate { number } => self.gate.hold(&self.session, raw, number as u32),
                Command::Copy { source, destination } => {
                    driver.copy(raw, source.address(), destination.address(), source.len)
                }
                Command::CopyRows { source, destination, rows } => {
                    self.copy_rows([source.address(), destination.address()], rows)
                }
                Command::Fill { destination, word } if word == [word[0]; 4] => {
                    driver.fill_bytes(raw, destination.address(), word[0], destination.len)
                }
                Command::Fill { destination, word } => {
                    let word = u32::from_ne_bytes(word);
                    driver.fill_words(raw, destination.address(), word, destination.len / 4)
                }
                Command::Dispatch(dispatch) => DriverKernel::launch(driver, raw, &dispatch),
                Command::Gemm { gemm, regions } => {
                    driver.gemm(raw, &gemm, regions.map(|region| region.address()))
                }
                Command::Replay { copies, graph, .. } => {
                    for &[source, destination] in copies {
                        self.enqueue(&Command::Copy { source, destination })?;
                    }
                    let graph: &DriverGraph<D> = graph.downcast_ref().expect("it is this device's");
                    graph.launch(driver, raw)
                }
                Command::Native(work) => {
                    work(raw);
                    Ok(())
                }
                Command::Follow(foreign) => self.follow(foreign),
            }
        }
    }

    /// Makes one 2D copy for each step of the shorter axis. A driver's 3D copy would need a slice
    /// pitch that is a multiple of the row pitch, and HIP's takes a structure that differs between
    /// its versions.
    unsafe fn copy_rows(&self, addresses: [u64; 2], rows: Rows) -> Status {
        let (driver, [mut inner, mut outer]) = (&self.session.driver, rows.axes);
        let fits = |axis: RowAxis| axis.pitches.iter().all(|&p| p <= self.session.largest_pitch);
        if outer.count > inner.count && fits(outer) {
            (inner, outer) = (outer, inner);
        }
        let at = |offsets: [usize; 2], side: usize| addresses[side] + offsets[side] as u64;
        if !fits(inner) {
            // SAFETY: each row lies in its region.
            let copy = |row| unsafe { driver.copy(self.raw, at(row, 0), at(row, 1), rows.bytes) };
            return rows.offsets().try_for_each(copy);
        }
        outer.offsets().try_for_each(|first| {
            let plane = |side| Plane { address: at(first, side), pitch: inner.pitches[side] };
            // SAFETY: each row lies in its region.
            unsafe { driver.copy_plane(self.raw, plane(0), plane(1), [rows.bytes, inner.count]) }
        })
    }

    unsafe fn follow(&self, foreign: Option<RawStream>) -> Status {
        let driver = &self.session.driver;
        // SAFETY: the stream is live. A driver defers destroying an event until the waits on it are
        // complete.
        unsafe {
            if foreign.is_none() && !driver.can_record_all() {
                return driver.synchronize_all();
            }
            let event = self.session.create_event(false)?;
            match foreign {
                Some(stream) => driver.record_event(event.handle, stream)?,
                None => driver.record_all(event.handle)?,
            }
            driver.wait_for_event(self.raw, event.handle)
        }
    }
}
