//! A device that runs nothing, and completes a command only when the host waits for it.

use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard};

use core_types::internal::{Backend, Command, Memory, Stream, StreamOrigin, Timer, Wait};
use core_types::{Device, DeviceClass, DeviceInfo, DeviceLimits, Error, MemoryKind, Result};

pub(crate) const CAPACITY: usize = 16 << 30;

/// A stream's number and a tick.
pub(crate) type Point = (usize, u64);

#[derive(Default)]
pub(crate) struct State {
    /// What each submitted command was told to wait for.
    pub(crate) waits: Vec<Vec<Point>>,
    /// The newest complete tick of each stream.
    pub(crate) completed: Vec<u64>,
    pub(crate) opened_gates: Vec<u64>,
    pub(crate) allocated_bytes: usize,
    pub(crate) peak_bytes: usize,
    pub(crate) refuses_commands: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Driver(Arc<Mutex<State>>);

impl Driver {
    pub(crate) fn open(&self) -> Device {
        let class = DeviceClass::DiscreteGpu;
        let info = DeviceInfo::new("scripted", 0, String::new(), class, Some(CAPACITY as u64));
        Device::from_backend(ScriptedBackend { driver: self.clone(), info })
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

struct ScriptedBackend {
    driver: Driver,
    info: DeviceInfo,
}

// SAFETY: no block has a host pointer and no command runs, so no memory is ever touched.
unsafe impl Backend for ScriptedBackend {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn limits(&self) -> &DeviceLimits {
        &DeviceLimits::HOST
    }

    fn allocate(&self, bytes: usize, _: MemoryKind) -> Result<Box<dyn Memory>> {
        let mut state = self.driver.state();
        if state.allocated_bytes + bytes > CAPACITY {
            return Err(Error::OutOfMemory { device: self.info.to_string(), bytes });
        }
        state.allocated_bytes += bytes;
        state.peak_bytes = state.peak_bytes.max(state.allocated_bytes);
        Ok(Box::new(Block { driver: self.driver.clone(), bytes }))
    }

    fn create_stream(&self, _: StreamOrigin) -> Result<Box<dyn Stream>> {
        let completed = &mut self.driver.state().completed;
        completed.push(0);
        Ok(Box::new(ScriptedStream { driver: self.driver.clone(), number: completed.len() - 1 }))
    }
}

struct Block {
    driver: Driver,
    bytes: usize,
}

impl Memory for Block {
    fn address(&self) -> u64 {
        0
    }

    fn host_pointer(&self) -> Option<NonNull<u8>> {
        None
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.driver.state().allocated_bytes -= self.bytes;
    }
}

struct ScriptedStream {
    driver: Driver,
    number: usize,
}

impl Stream for ScriptedStream {
    unsafe fn submit(
        &self,
        _: u64,
        _: &Command<'_>,
        waits: &[Wait<'_>],
        _: Option<&dyn Timer>,
    ) -> Result<()> {
        let mut state = self.driver.state();
        if state.refuses_commands {
            return Err(Error::invalid("submit", "refused"));
        }
        let point = |wait: &Wait<'_>| {
            let stream: &dyn std::any::Any = wait.stream;
            (stream.downcast_ref::<Self>().unwrap().number, wait.tick)
        };
        let mut points: Vec<Point> = waits.iter().map(point).collect();
        points.sort_unstable();
        state.waits.push(points);
        Ok(())
    }

    fn completed(&self) -> Result<u64> {
        Ok(self.driver.state().completed[self.number])
    }

    fn wait(&self, tick: u64) -> Result<()> {
        let completed = &mut self.driver.state().completed[self.number];
        *completed = tick.max(*completed);
        Ok(())
    }

    fn open_gate(&self, number: u64) -> Result<()> {
        self.driver.state().opened_gates.push(number);
        Ok(())
    }
}
