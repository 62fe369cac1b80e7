//! Running a kernel.

use smallvec::SmallVec;

use crate::hal::command::{Command, Dispatch, ImageUse};
use crate::runtime::cpu::closure;
use crate::runtime::graph::capture;
use crate::runtime::kernel::Compiled;
use crate::runtime::kernel::arguments::{given_parameters, pack};
use crate::runtime::kernel::launch_plan::LaunchPlan;
use crate::schedule::hazards::Mode;
use crate::{Argument, Buffer, Event, Kernel, LaunchError, ParameterType, Queue, Result};

/// The default estimate of work. It is enough for a thread that loads, computes and stores a few
/// elements.
const DEFAULT_WORK_PER_THREAD: usize = 256;

/// The grid of threads that run a kernel, in 1 to 3 dimensions with x first.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Launch<'a> {
    pub(crate) size: &'a [usize],
    pub(crate) offset: Option<&'a [usize]>,
    pub(crate) group_size: Option<&'a [u32]>,
    pub(crate) shared_memory_bytes: u32,
    pub(crate) work_per_thread: usize,
}

impl<'a> Launch<'a> {
    /// This many threads along each axis. A GPU runs whole work groups, so there may be more.
    pub fn new(size: &'a [usize]) -> Self {
        let work_per_thread = DEFAULT_WORK_PER_THREAD;
        Self { size, offset: None, group_size: None, shared_memory_bytes: 0, work_per_thread }
    }

    /// Numbers the threads from `offset` rather than from zero.
    pub fn offset(self, offset: &'a [usize]) -> Self {
        Self { offset: Some(offset), ..self }
    }

    /// Sets the size of a work group. Otherwise it is the kernel's, or one that suits the launch.
    pub fn group_size(self, group_size: &'a [u32]) -> Self {
        Self { group_size: Some(group_size), ..self }
    }

    /// Gives each work group this much dynamic shared memory, which SYCL calls local memory.
    pub fn shared_memory_bytes(self, shared_memory_bytes: u32) -> Self {
        Self { shared_memory_bytes, ..self }
    }

    /// Says roughly how many arithmetic operations each thread does, if that is more than 256.
    /// Count a multiply-add as one, and each byte of device memory that the thread moves as two.
    ///
    /// It never changes the result. Vulkan drivers reset a GPU that spends about two seconds on one
    /// submission, so a launch with much work is split into dispatches that are far shorter.
    pub fn work_per_thread(self, operations: usize) -> Self {
        Self { work_per_thread: operations.max(DEFAULT_WORK_PER_THREAD), ..self }
    }
}

impl Queue {
    /// Runs `kernel`, with an argument for each of its parameters. A launch beyond the device's
    /// grid or [work limit](crate::DeviceLimits::dispatch_work) is split, and one of size zero runs
    /// nothing, but its event still follows the queue's wait list.
    ///
    /// ```
    /// use core_types::{KernelSource, Launch, ParameterType, Queue};
    ///
    /// let queue = Queue::cpu();
    /// let source = KernelSource::closure("ramp", |group| {
    ///     for [at, _, _] in group.threads() {
    ///         group.store(0, at, at as u8 * 2);
    ///     }
    /// });
    /// let kernel = queue.device().compile(&source.parameter("ramp", ParameterType::Output))?;
    /// let ramp = queue.allocate(3)?;
    /// // SAFETY: each thread stores only its own element.
    /// unsafe { queue.launch(&kernel, &Launch::new(&[3]), &[(&ramp).into()])? };
    /// assert_eq!(*ramp.read()?, [0, 2, 4]);
    /// # Ok::<(), core_types::Error>(())
    /// ```
    ///
    /// # Errors
    /// A [`LaunchError`] if the launch does not fit the kernel or the device; nothing runs then.
    ///
    /// # Safety
    /// The kernel takes the parameters that its source declares. With these arguments it stays
    /// within its buffers and its shared memory, writes only to its outputs, has no race among its
    /// threads, and has every thread of a group reach each barrier.
    pub unsafe fn launch(
        &self,
        kernel: &Kernel,
        launch: &Launch<'_>,
        arguments: &[Argument<'_>],
    ) -> Result<Event> {
        let (Compiled { source, loaded, needs, device: owner, .. }, device) =
            (&*kernel.0, self.device());
        let refuse = |cause: LaunchError| cause.of(source);
        if !owner.is(device) {
            return Err(refuse(LaunchError::KernelOfAnotherDevice { device: device.to_string() }));
        }
        let plan = LaunchPlan::new(launch, source, needs, device.limits()).map_err(refuse)?;
        let mut bytes = pack(source, &plan.grid([0; 3]), arguments).map_err(refuse)?;
        let mut buffers = SmallVec::<[(&Buffer, Mode); 4]>::new();
        for (parameter, argument) in given_parameters(source).zip(arguments) {
            let Argument::Buffer(buffer) = argument else { continue };
            if buffer.device() != device {
                let [expected, actual] = [device, buffer.device()].map(ToString::to_string);
                let parameter = parameter.name.clone();
                return Err(refuse(LaunchError::BufferOfAnotherDevice {
                    parameter,
                    expected,
                    actual,
                }));
            }
            let is_output = parameter.kind == ParameterType::Output;
            buffers.push((buffer, if is_output { Mode::Write } else { Mode::Read }));
        }
        if plan.groups.contains(&0) {
            return self.no_op();
        }
        if let Some(body) = source.closure_body() {
            capture::refuse("launch of a closure", device)?;
            // SAFETY: the caller vouches that the kernel has no race.
            return self.on_host(|| unsafe { closure::run(&**body, &plan, arguments, &buffers) });
        }

        let writes_host_memory =
            buffers.iter().any(|(buffer, mode)| *mode == Mode::Write && buffer.is_host_visible());
        let images = images_among(buffers.iter().copied());
        let mut event = Event::default();
        for (first, groups) in plan.dispatches() {
            if first != [0; 3] {
                bytes = pack(source, &plan.grid(first), arguments).map_err(refuse)?;
            }
            let command = Command::Dispatch(Dispatch {
                kernel: &**loaded,
                arguments: &bytes,
                images: &images,
                groups,
                group_size: plan.group_size,
                shared_memory_bytes: plan.shared_memory_bytes,
                work: plan.work(groups),
                writes_host_memory,
            });
            let accesses = buffers.iter().filter_map(|(buffer, mode)| buffer.access(*mode));
            // SAFETY: the launch is checked above, and the caller vouches for the kernel.
            event.include(unsafe { self.submit("launch", &command, accesses, Some(kernel))? });
        }
        Ok(event)
    }
}

pub(crate) fn images_among<'a>(
    operands: impl Iterator<Item = (&'a Buffer, Mode)>,
) -> SmallVec<[ImageUse<'a>; 4]> {
    let images = operands.filter(|(buffer, _)| buffer.is_image());
    let used = |(buffer, mode): (&'a Buffer, _)| {
        Some(ImageUse { image: buffer.region()?.memory, is_written: mode == Mode::Write })
    };
    images.filter_map(used).collect()
}
