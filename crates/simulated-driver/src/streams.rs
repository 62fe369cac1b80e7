//! Streams and events. Work normally runs only when it is waited for, but sometimes, at random,
//! earlier.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{ptr, slice, thread};

use crate::blas::Gemm;
use crate::calls::on;
use crate::fault;
use crate::kernel::Launch;
use crate::machine::{Gpu, Machine, Outcome, code, machine};
use crate::settings::SETTINGS;

pub(crate) const LARGEST_PITCH: usize = i32::MAX as usize;
pub(crate) const PRIORITIES: [i32; 2] = [0, -5];

/// One recording of an event: a point on a stream, and the time at which the stream reached it.
pub(crate) struct Mark {
    stream: usize,
    reached: OnceLock<Instant>,
}

pub(crate) struct Event {
    is_timed: bool,
    /// Whether a thread that waits for it sleeps.
    is_blocking: bool,
    last: Option<Arc<Mark>>,
}

pub(crate) struct Stream {
    work: VecDeque<Work>,
    pub(crate) role: Role,
    /// The work of a graph, while that is being captured.
    pub(crate) captured: Option<Vec<Work>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Created,
    Default,
    /// An internal stream, on which the simulator waits for all the other streams of a GPU.
    Joining,
}

#[derive(Clone)]
pub(crate) enum Work {
    Record(Arc<Mark>),
    WaitForMark(Arc<Mark>),
    WaitForValue {
        address: usize,
        at_least: u32,
    },
    /// Each side is an address and a pitch, and the size is bytes and rows.
    Copy {
        from: [usize; 2],
        to: [usize; 2],
        size: [usize; 2],
    },
    Fill {
        to: usize,
        pattern: Vec<u8>,
        count: usize,
    },
    Launch(Launch),
    Gemm(Gemm),
    /// A video decoder writes a surface, unless it has been destroyed.
    Decode {
        surface: usize,
        bytes: Arc<[u8]>,
    },
}

/// Why a stream cannot go on.
enum Blocked {
    OnStream(usize),
    OnHost,
}

impl Machine {
    pub(crate) fn create_stream(&mut self, gpu: Gpu, flags: u32, priority: i32) -> Outcome<usize> {
        if flags != 1 || !(PRIORITIES[1]..=PRIORITIES[0]).contains(&priority) {
            fault(
                "only non-blocking streams, with a priority in the device's range, are simulated",
            );
        }
        Ok(self
            .streams
            .insert(gpu, Stream { work: VecDeque::new(), role: Role::Created, captured: None }))
    }

    /// Real drivers let the work finish, so this does too.
    pub(crate) fn destroy_stream(&mut self, gpu: Gpu, handle: usize) {
        while !self.streams.get(gpu, handle).work.is_empty() {
            if !self.advance(handle) {
                fault("a stream was destroyed while it waited for the host");
            }
        }
        if self.streams.remove(gpu, handle).captured.is_some() {
            fault("a stream was destroyed while it was capturing");
        }
    }

    /// Handles up to 2 name the default stream of the current device.
    pub(crate) fn resolve(&mut self, gpu: Gpu, handle: usize) -> usize {
        if handle > 2 { handle } else { self.built_in(gpu, Role::Default) }
    }

    fn built_in(&mut self, gpu: Gpu, role: Role) -> usize {
        let is_ours =
            |(_, (owner, stream)): &(_, &(Gpu, Stream))| *owner == gpu && stream.role == role;
        let known = self.streams.live.iter().find(is_ours).map(|(&handle, _)| handle);
        known.unwrap_or_else(|| {
            self.streams.insert(gpu, Stream { work: VecDeque::new(), role, captured: None })
        })
    }

    /// A stream that follows the work which is now on all the others of the GPU.
    pub(crate) fn join_all(&mut self, gpu: Gpu) -> usize {
        let (joining, mut waits) = (self.built_in(gpu, Role::Joining), Vec::new());
        for (&handle, (owner, stream)) in &mut self.streams.live {
            if *owner == gpu && handle != joining && !stream.work.is_empty() {
                let mark = Arc::new(Mark { stream: handle, reached: OnceLock::new() });
                stream.work.push_back(Work::Record(mark.clone()));
                waits.push(Work::WaitForMark(mark));
            }
        }
        self.streams.get(gpu, joining).work.extend(waits);
        joining
    }

    pub(crate) fn enqueue(&mut self, gpu: Gpu, stream: usize, work: Work) -> Outcome {
        match &work {
            Work::Copy { from, to, size: [bytes, 2..=usize::MAX] }
                if [from[1], to[1]]
                    .iter()
                    .any(|pitch| !(*bytes..=LARGEST_PITCH).contains(pitch)) =>
            {
                fault("a pitch is less than a row, or above the device's limit")
            }
            Work::Fill { to, pattern, .. } if !to.is_multiple_of(pattern.len()) => {
                fault("a fill of words is not aligned")
            }
            _ => {}
        }
        let stream = self.resolve(gpu, stream);
        match self.streams.get(gpu, stream) {
            Stream { captured: Some(captured), .. } => captured.push(work),
            stream => stream.work.push_back(work),
        }
        Ok(())
    }

    pub(crate) fn create_event(&mut self, gpu: Gpu, flags: u32) -> Outcome<usize> {
        const BLOCKING_SYNC: u32 = 1;
        const DISABLE_TIMING: u32 = 2;
        let (is_timed, is_blocking) = (flags & DISABLE_TIMING == 0, flags & BLOCKING_SYNC != 0);
        Ok(self.events.insert(gpu, Event { is_timed, is_blocking, last: None }))
    }

    pub(crate) fn record(&mut self, gpu: Gpu, event: usize, stream: usize) -> Outcome {
        let mark = Arc::new(Mark { stream: self.resolve(gpu, stream), reached: OnceLock::new() });
        self.events.get(gpu, event).last = Some(mark.clone());
        self.enqueue(gpu, stream, Work::Record(mark))
    }

    fn last_mark(&mut self, gpu: Gpu, event: usize) -> Arc<Mark> {
        let (owner, event) = self.events.on_any_device(event);
        if owner.vendor != gpu.vendor {
            fault("wrong context: the event is another vendor's");
        }
        event.last.clone().unwrap_or_else(|| fault("an event was used before it was recorded"))
    }

    pub(crate) fn wait_for_event(&mut self, gpu: Gpu, stream: usize, event: usize) -> Outcome {
        let mark = self.last_mark(gpu, event);
        if SETTINGS.ignores_waits {
            Ok(())
        } else {
            self.enqueue(gpu, stream, Work::WaitForMark(mark))
        }
    }

    /// Queries an event. This sometimes runs work, so that a caller that only polls still sees it
    /// complete.
    pub(crate) fn query(&mut self, gpu: Gpu, event: usize) -> Outcome {
        let mark = self.last_mark(gpu, event);
        if mark.reached.get().is_some() {
            return Ok(());
        }
        if self.random.u8(..4) == 0 {
            self.advance(mark.stream);
        }
        Err(code::NOT_READY)
    }

    pub(crate) fn elapsed_milliseconds(&mut self, gpu: Gpu, events: [usize; 2]) -> Outcome<f32> {
        let [start, end] = events.map(|event| match self.events.get(gpu, event) {
            Event { is_timed: true, last: Some(mark), .. } => mark.reached.get().copied(),
            _ => fault("an event that is not timed, or not recorded, was asked for its time"),
        });
        let (start, end) = start.zip(end).ok_or(code::NOT_READY)?;
        Ok((end - start).as_secs_f32() * 1000.0)
    }

    /// Marks the device as lost. Its pending work never runs, and whatever waits for that work is
    /// released.
    pub(crate) fn lose(&mut self, gpu: Gpu) {
        self.lost.insert(gpu);
        let streams = self.streams.live.values_mut().filter(|(owner, _)| *owner == gpu);
        for work in streams.flat_map(|(_, stream)| stream.work.drain(..)) {
            if let Work::Record(mark) = work {
                mark.reached.get_or_init(Instant::now);
            }
        }
    }

    /// Now and then, runs one piece of work that nobody has asked for.
    pub(crate) fn maybe_run_early(&mut self) {
        if self.random.u8(..16) == 0 {
            let busy = self.streams.live.iter().filter(|(_, (_, stream))| !stream.work.is_empty());
            let busy: Vec<usize> = busy.map(|(&handle, _)| handle).collect();
            self.random.choice(busy).map(|stream| self.step(stream));
        }
    }

    /// Runs one piece of work that `stream` needs. Returns `false` if the stream is blocked until
    /// the host opens a gate.
    fn advance(&mut self, mut stream: usize) -> bool {
        loop {
            match self.step(stream) {
                Ok(()) => return true,
                Err(Blocked::OnHost) => return false,
                Err(Blocked::OnStream(other)) => stream = other,
            }
        }
    }

    fn step(&mut self, handle: usize) -> Result<(), Blocked> {
        let (gpu, stream) = self.streams.on_any_device(handle);
        let (gpu, Some(work)) = (*gpu, stream.work.pop_front()) else { return Ok(()) };
        self.run(gpu, &work).inspect_err(|_| self.streams.get(gpu, handle).work.push_front(work))
    }

    fn run(&self, gpu: Gpu, work: &Work) -> Result<(), Blocked> {
        match *work {
            Work::Record(ref mark) => drop(mark.reached.set(Instant::now())),
            Work::WaitForMark(ref mark) => {
                mark.reached.get().ok_or(Blocked::OnStream(mark.stream))?;
            }
            Work::WaitForValue { address, at_least } => {
                self.check_access(gpu, address, size_of::<u32>());
                // SAFETY: the word is in a live block.
                if unsafe { AtomicU32::from_ptr(address as _) }.load(Ordering::Acquire) < at_least {
                    return Err(Blocked::OnHost);
                }
            }
            Work::Copy { from, to, size: [bytes, rows] } => {
                let [source, destination] = [from, to].map(|[start, pitch]| {
                    let span = (rows - 1) * pitch + bytes;
                    self.check_access(gpu, start, span);
                    start..start + span
                });
                if source.start < destination.end && destination.start < source.end {
                    fault("the two sides of a copy overlap");
                }
                for row in 0..rows {
                    let [from, to] =
                        [from, to].map(|[start, pitch]| (start + row * pitch) as *mut u8);
                    // SAFETY: both rows are in live blocks, and apart.
                    unsafe { ptr::copy_nonoverlapping(from, to, bytes) };
                }
            }
            Work::Fill { to, ref pattern, count } => {
                self.check_access(gpu, to, pattern.len() * count);
                // SAFETY: the bytes are in a live block.
                let bytes =
                    unsafe { slice::from_raw_parts_mut(to as *mut u8, pattern.len() * count) };
                match pattern[..] {
                    [byte] => bytes.fill(byte),
                    _ => bytes.chunks_mut(pattern.len()).for_each(|to| to.copy_from_slice(pattern)),
                }
            }
            Work::Launch(ref launch) => launch.run(self, gpu),
            Work::Gemm(ref gemm) => gemm.run(self, gpu),
            Work::Decode { surface, ref bytes } => {
                if self.arena.find(surface).is_some() {
                    // SAFETY: the surface is a live block of this size.
                    unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), surface as _, bytes.len()) };
                }
            }
        }
        Ok(())
    }
}

pub(crate) fn synchronize_event(gpu: Gpu, event: usize) -> Outcome {
    let mark = on(gpu, |machine, gpu| {
        if !machine.events.on_any_device(event).1.is_blocking {
            fault("the wait for this event would spin, and take a whole core");
        }
        Ok(machine.last_mark(gpu, event))
    })?;
    run_until(gpu, &mark)
}

pub(crate) fn synchronize_stream(gpu: Gpu, stream: usize) -> Outcome {
    let mark = on(gpu, |machine, gpu| {
        let mark =
            Arc::new(Mark { stream: machine.resolve(gpu, stream), reached: OnceLock::new() });
        machine.enqueue(gpu, stream, Work::Record(mark.clone())).map(|()| mark)
    })?;
    run_until(gpu, &mark)
}

pub(crate) fn synchronize_all(gpu: Gpu) -> Outcome {
    synchronize_stream(gpu, on(gpu, |machine, gpu| Ok(machine.join_all(gpu)))?)
}

fn run_until(gpu: Gpu, mark: &Mark) -> Outcome {
    loop {
        let mut machine = machine();
        if machine.lost.contains(&gpu) {
            return Err(code::ILLEGAL_ADDRESS);
        }
        if mark.reached.get().is_some() {
            return Ok(());
        }
        let has_advanced = machine.advance(mark.stream);
        machine.maybe_run_early();
        drop(machine);
        if !has_advanced {
            thread::sleep(Duration::from_micros(50));
        }
    }
}
