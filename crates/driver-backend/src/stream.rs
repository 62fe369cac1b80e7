//! A driver's stream, with an event recorded after each command to track its completion.

use std::any::Any;
use std::collections::VecDeque;
use std::ptr;
use std::sync::{Arc, Mutex};

use core_types::internal::{Command, Stream, StreamOrigin, Timer, Wait, lock};
use core_types::{Error, Priority, RawStream, Result};

use crate::gate::Gate;
use crate::session::{Event, Owned, Session};
use crate::timer::DriverTimer;
use crate::{Driver, Failure, Resource, Status};

pub(crate) struct DriverStream<D: Driver> {
    pub(crate) session: Arc<Session<D>>,
    pub(crate) raw: RawStream,
    /// `None` if the stream is another library's.
    owned: Option<Owned<D>>,
    events: Mutex<Events<D>>,
    pub(crate) gate: Gate<D>,
}

struct Events<D: Driver> {
    completed: u64,
    /// The events of the ticks after `completed`. They are shared with the threads that wait for
    /// them.
    pending: VecDeque<Arc<Event<D>>>,
    spare: Vec<Arc<Event<D>>>,
}

impl<D: Driver> Events<D> {
    fn retire(&mut self, tick: u64) {
        while self.completed < tick
            && let Some(event) = self.pending.pop_front()
        {
            self.completed += 1;
            self.spare.push(event);
        }
    }

    /// Takes a spare event that no thread holds. Recording an event again while a thread is about
    /// to wait for it would make that thread wait for a later tick.
    fn take_spare(&mut self) -> Option<Arc<Event<D>>> {
        let at = self.spare.iter().rposition(|event| Arc::strong_count(event) == 1)?;
        Some(self.spare.swap_remove(at))
    }
}

impl<D: Driver> DriverStream<D> {
    pub(crate) fn new(session: &Arc<Session<D>>, origin: StreamOrigin) -> Result<Self> {
        let (raw, owned) = match origin {
            // SAFETY: the device is current, and the stream is new.
            StreamOrigin::Own(priority) => session.run(|driver| unsafe {
                let raw = driver.create_stream(match priority {
                    Priority::Low => driver.priorities()?[0],
                    Priority::Normal => 0,
                    Priority::High => driver.priorities()?[1],
                })?;
                Ok((raw, Some(session.own(Resource::Stream(raw)))))
            })?,
            StreamOrigin::Adopted(raw) => {
                // SAFETY: whoever adopts a stream vouches that it is live.
                if !session.run(|driver| unsafe { driver.has_stream(raw) })? {
                    let reason = format!("the stream is not in the context of {}", session.info);
                    return Err(Error::invalid("adopt_stream", reason));
                }
                (raw, None)
            }
        };
        let events =
            Mutex::new(Events { completed: 0, pending: VecDeque::new(), spare: Vec::new() });
        Ok(Self { session: session.clone(), raw, owned, events, gate: Gate::new() })
    }

    pub(crate) fn of(stream: &dyn Stream) -> &Self {
        (stream as &dyn Any).downcast_ref().expect("the runtime passes only this driver's streams")
    }

    /// `None` if the tick is known to be complete.
    fn event_of(&self, tick: u64) -> Option<Arc<Event<D>>> {
        let events = lock(&self.events);
        events.pending.get(tick.checked_sub(events.completed + 1)? as usize).cloned()
    }

    /// Makes later work on `waiter` follow `tick` of this stream.
    ///
    /// # Safety
    /// `waiter` is live, and its device is current.
    pub(crate) unsafe fn make_wait(&self, driver: &D, waiter: RawStream, tick: u64) -> Status {
        // SAFETY: the event is held. Recording it again later does not change what is waited for.
        self.event_of(tick)
            .map_or(Ok(()), |event| unsafe { driver.wait_for_event(waiter, event.handle) })
    }

    /// # Safety
    /// As [`Stream::submit`], and the device is current.
    unsafe fn start(
        &self,
        tick: u64,
        command: &Command<'_>,
        waits: &[Wait<'_>],
        timer: Option<&DriverTimer<D>>,
    ) -> Status {
        let (driver, spare) = (&self.session.driver, lock(&self.events).take_spare());
        // SAFETY: the caller vouches for the command, its waits and its timer.
        unsafe {
            let event = spare.map_or_else(|| self.session.create_event(false).map(Arc::new), Ok)?;
            if self.owned.is_none() {
                // An adopted handle may now name another stream, as the per-thread default stream
                // does, so wait for the previous tick explicitly.
                self.make_wait(driver, self.raw, tick - 1)?;
            }
            for wait in waits.iter().filter(|wait| !ptr::addr_eq(wait.stream, self)) {
                Self::of(wait.stream).make_wait(driver, self.raw, wait.tick)?;
            }
            timer.map_or(Ok(()), |timer| driver.record_event(timer.start.handle, self.raw))?;
            self.enqueue(command)?;
            timer.map_or(Ok(()), |timer| driver.record_event(timer.end.handle, self.raw))?;
            driver.record_event(event.handle, self.raw)?;
            lock(&self.events).pending.push_back(event);
        }
        Ok(())
    }

    fn is_done(&self, driver: &D, tick: u64) -> Status<bool> {
        let Some(event) = self.event_of(tick) else { return Ok(true) };
        // SAFETY: the event is held, and the caller has a `driver` only while the device is
        // current.
        match unsafe { driver.query_event(event.handle) } {
            Err(Failure { code: Failure::NOT_READY, .. }) => Ok(false),
            other => other.map(|()| true),
        }
    }

    fn gate_number(&self, number: u64) -> Result<u32> {
        // CUDA compares the counter by the sign of a 32-bit difference, so the number must fit an
        // `i32`.
        let narrow = i32::try_from(number).map(i32::cast_unsigned);
        let feature = "more than 2^31 waits of one queue for another kind of device";
        narrow.map_err(|_| Error::unsupported("after", &self.session.info, feature))
    }
}

impl<D: Driver> Stream for DriverStream<D> {
    unsafe fn submit(
        &self,
        tick: u64,
        command: &Command<'_>,
        waits: &[Wait<'_>],
        timer: Option<&dyn Timer>,
    ) -> Result<()> {
        if let Command::Gate { number } = *command {
            self.gate_number(number)?;
        }
        let timer = timer.map(|timer| (timer as &dyn Any).downcast_ref().expect("it is ours"));
        // SAFETY: the device is current, and the caller vouches for the rest.
        self.session.run(|driver| unsafe {
            self.start(tick, command, waits, timer).inspect_err(|_| {
                // Part of the command may be running, on memory that is about to be released.
                let _ = driver.synchronize_stream(self.raw);
            })
        })
    }

    fn completed(&self) -> Result<u64> {
        let events = lock(&self.events);
        let (mut done, mut last) =
            (events.completed, events.completed + events.pending.len() as u64);
        drop(events);
        // A binary search for the newest complete tick. It starts at the newest tick, which a
        // device that keeps up has already finished.
        self.session.run(|driver| {
            let mut tick = last;
            while done < last {
                if self.is_done(driver, tick)? {
                    done = tick
                } else {
                    last = tick - 1
                }
                tick = (done + last).div_ceil(2);
            }
            Ok(())
        })?;
        lock(&self.events).retire(done);
        Ok(done)
    }

    fn wait(&self, tick: u64) -> Result<()> {
        if let Some(event) = self.event_of(tick) {
            // SAFETY: the event is held, and the device is current.
            self.session.run(|driver| unsafe { driver.synchronize_event(event.handle) })?;
            lock(&self.events).retire(tick);
        }
        Ok(())
    }

    fn open_gate(&self, number: u64) -> Result<()> {
        self.gate_number(number).map(|number| self.gate.open(&self.session, number))
    }

    fn can_wait_for(&self, other: &dyn Stream) -> bool {
        (other as &dyn Any).is::<Self>()
    }
}
