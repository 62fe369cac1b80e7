//! An open device: making it current, converting its errors, and releasing its resources.

use std::mem;
use std::sync::{Arc, Mutex};

use core_types::internal::lock;
use core_types::{DeviceInfo, Error, Result};

use crate::gate::ClosedGates;
use crate::{Driver, Failure, Handle, Resource, Status};

pub(crate) struct Session<D: Driver> {
    pub(crate) driver: D,
    pub(crate) info: DeviceInfo,
    pub(crate) largest_pitch: usize,
    pub(crate) closed_gates: ClosedGates,
    /// The resources that could not be released because the device could not be made current. They
    /// are tried again when the session is dropped.
    unreleased: Mutex<Vec<Resource>>,
}

impl<D: Driver> Session<D> {
    pub(crate) fn new(driver: D, info: DeviceInfo, largest_pitch: usize) -> Self {
        Self {
            driver,
            info,
            largest_pitch,
            closed_gates: ClosedGates::default(),
            unreleased: Mutex::default(),
        }
    }

    /// Runs `calls` with the device current, and leaves the thread as it was.
    pub(crate) fn try_run<T>(&self, calls: impl FnOnce(&D) -> Status<T>) -> Status<T> {
        let _current = Current { previous: self.driver.enter()?, driver: &self.driver };
        calls(&self.driver)
    }

    pub(crate) fn run<T>(&self, calls: impl FnOnce(&D) -> Status<T>) -> Result<T> {
        self.try_run(calls).map_err(|failure| self.error(failure))
    }

    pub(crate) fn error(&self, failure: Failure) -> Error {
        error::<D>(self.info.to_string(), failure)
    }

    /// # Safety
    /// The resource is this device's, and nothing else releases it.
    pub(crate) unsafe fn own(self: &Arc<Self>, resource: Resource) -> Owned<D> {
        Owned { session: self.clone(), resource }
    }

    /// # Safety
    /// The device is current.
    pub(crate) unsafe fn create_event(self: &Arc<Self>, is_timed: bool) -> Status<Event<D>> {
        // SAFETY: the device is current, and the event is new.
        unsafe {
            let handle = self.driver.create_event(is_timed)?;
            Ok(Event { handle, _owned: self.own(Resource::Event(handle)) })
        }
    }

    /// # Safety
    /// The resource is this device's, and is not used again.
    unsafe fn release(&self, resource: Resource) {
        if !matches!(resource, Resource::Event(_) | Resource::Stream(_)) {
            self.closed_gates.wait_for_none();
        }
        // SAFETY: the caller vouches for it.
        match self.try_run(|driver| Ok(unsafe { driver.release(resource) })) {
            Ok(Ok(())) => {}
            // The resource may have been released despite the error. Its handle could then be
            // reused, so trying again could release another object.
            Ok(Err(failure)) => tracing::debug!(error = %self.error(failure), "a release failed"),
            Err(_) => lock(&self.unreleased).push(resource),
        }
    }
}

impl<D: Driver> Drop for Session<D> {
    fn drop(&mut self) {
        let unreleased = mem::take(&mut *lock(&self.unreleased));
        // SAFETY: their owners were dropped.
        unreleased.into_iter().for_each(|resource| unsafe { self.release(resource) });
    }
}

pub(crate) fn error<D: Driver>(device: String, failure: Failure) -> Error {
    let reason = format!("{} (error {})", D::explain(failure.code), failure.code);
    if failure.loses_device() {
        Error::DeviceLost { device, reason }
    } else {
        Error::Driver { device, call: failure.call, reason }
    }
}

struct Current<'a, D: Driver> {
    driver: &'a D,
    previous: Option<D::Previous>,
}

impl<D: Driver> Drop for Current<'_, D> {
    fn drop(&mut self) {
        // SAFETY: this pairs with the `enter` that gave `previous`.
        let left = self.previous.take().map(|previous| unsafe { self.driver.leave(previous) });
        if let Some(Err(failure)) = left {
            tracing::warn!(?failure, "the thread's current device could not be restored");
        }
    }
}

/// Releases a resource when dropped, and keeps its device open until then.
pub(crate) struct Owned<D: Driver> {
    session: Arc<Session<D>>,
    resource: Resource,
}

impl<D: Driver> Drop for Owned<D> {
    fn drop(&mut self) {
        // SAFETY: this is its one owner.
        unsafe { self.session.release(self.resource) }
    }
}

pub(crate) struct Event<D: Driver> {
    pub(crate) handle: Handle,
    _owned: Owned<D>,
}
