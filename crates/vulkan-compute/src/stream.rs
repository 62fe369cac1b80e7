//! Streams, each on a timeline semaphore whose value is its newest complete tick.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use ash::vk;
use core_types::internal::{Command, Stream, Timer, Wait, lock};
use core_types::{Priority, Result};
use smallvec::SmallVec;

use crate::context::Context;
use crate::ordering::{Ordering, Synchronization};
use crate::recording::Recording;
use crate::timer::VulkanTimer;

pub(crate) struct VulkanStream {
    context: Arc<Context>,
    /// Unique on the device.
    number: usize,
    hardware_queue: usize,
    semaphore: vk::Semaphore,
    /// The host raises this to the number of the last gate that is open.
    gate: vk::Semaphore,
    command_pool: vk::CommandPool,
    /// Its lock also guards the command pool.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each with the tick after which it is free, oldest first.
    recordings: VecDeque<(u64, Recording)>,
    ordering: Ordering,
}

impl VulkanStream {
    pub(crate) fn new(context: &Arc<Context>, number: usize, priority: Priority) -> Result<Self> {
        let mut stream = Self {
            context: context.clone(),
            number,
            hardware_queue: context.queue_for(number, priority),
            semaphore: vk::Semaphore::null(),
            gate: vk::Semaphore::null(),
            command_pool: vk::CommandPool::null(),
            state: Mutex::default(),
        };
        let mut timeline =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let semaphore_info = vk::SemaphoreCreateInfo::default().push_next(&mut timeline);
        let pool_info = vk::CommandPoolCreateInfo::default()
            .flags(
                vk::CommandPoolCreateFlags::TRANSIENT
                    | vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER,
            )
            .queue_family_index(context.adapter.queue_family);
        // SAFETY: the device has timeline semaphores and this family.
        unsafe {
            for semaphore in [&mut stream.semaphore, &mut stream.gate] {
                *semaphore = (context.device.create_semaphore(&semaphore_info, None))
                    .map_err(context.failed("vkCreateSemaphore"))?;
            }
            stream.command_pool = (context.device.create_command_pool(&pool_info, None))
                .map_err(context.failed("vkCreateCommandPool"))?;
        }
        Ok(stream)
    }

    fn of(stream: &dyn Stream) -> &Self {
        (stream as &dyn Any).downcast_ref().expect("waits name only this backend's streams")
    }

    fn free_recording(&self, state: &mut State) -> Result<Recording> {
        let completed = self.completed()?;
        if let Some((_, recording)) = state.recordings.pop_front_if(|(tick, _)| *tick <= completed)
        {
            return Ok(recording);
        }
        let info = vk::CommandBufferAllocateInfo::default()
            .command_pool(self.command_pool)
            .command_buffer_count(1);
        // SAFETY: holding `state` keeps other threads from the pool.
        let buffers = unsafe { self.context.device.allocate_command_buffers(&info) }
            .map_err(self.context.failed("vkAllocateCommandBuffers"))?;
        Ok(Recording::new(buffers[0]))
    }

    /// # Safety
    /// `recording` is complete and not pending, and `tick` is the next one.
    unsafe fn enqueue(
        &self,
        recording: &Recording,
        tick: u64,
        waits: &[Wait<'_>],
        plan: &Synchronization,
        gate: Option<u64>,
    ) -> Result<()> {
        let (semaphores, values): (SmallVec<[_; 4]>, SmallVec<[_; 4]>) = (waits.iter())
            .map(|wait| (Self::of(wait.stream), wait.tick))
            .filter(|(stream, tick)| plan.semaphores.contains(&(stream.number, *tick)))
            .map(|(stream, tick)| (stream.semaphore, tick))
            .chain(gate.map(|number| (self.gate, number)))
            .unzip();
        let stages =
            SmallVec::<[_; 4]>::from_elem(vk::PipelineStageFlags::ALL_COMMANDS, values.len());
        let (commands, signals, ticks) = ([recording.commands], [self.semaphore], [tick]);
        let mut timeline = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&values)
            .signal_semaphore_values(&ticks);
        let info = vk::SubmitInfo::default()
            .wait_semaphores(&semaphores)
            .wait_dst_stage_mask(&stages)
            .command_buffers(&commands)
            .signal_semaphores(&signals)
            .push_next(&mut timeline);
        let queue = lock(&self.context.queues[self.hardware_queue]);
        // SAFETY: the queue is locked. Every wait was submitted earlier, so streams that share a
        // hardware queue cannot block one another for good.
        unsafe { self.context.device.queue_submit(*queue, &[info], vk::Fence::null()) }
            .map_err(self.context.failed("vkQueueSubmit"))
    }
}

impl Stream for VulkanStream {
    unsafe fn submit(
        &self,
        tick: u64,
        command: &Command<'_>,
        waits: &[Wait<'_>],
        timer: Option<&dyn Timer>,
    ) -> Result<()> {
        let gate = if let Command::Gate { number } = *command { Some(number) } else { None };
        let mut state = lock(&self.state);
        let points = waits.iter().map(|wait| (Self::of(wait.stream).number, wait.tick));
        let plan = state.ordering.plan(self.number, points);
        let mut recording = self.free_recording(&mut state)?;
        // SAFETY: the caller vouches for the command and the tick, and the recording is free.
        let outcome = unsafe {
            (recording.record(&self.context, command, plan.barrier, timer.map(VulkanTimer::of)))
                .and_then(|()| self.enqueue(&recording, tick, waits, &plan, gate))
        };
        if outcome.is_ok() {
            state.ordering.commit(self.number, tick, &plan);
            state.recordings.push_back((tick, recording));
        } else {
            state.recordings.push_front((0, recording));
        }
        outcome
    }

    fn completed(&self) -> Result<u64> {
        // SAFETY: the semaphore is alive.
        unsafe { self.context.device.get_semaphore_counter_value(self.semaphore) }
            .map_err(self.context.failed("vkGetSemaphoreCounterValue"))
    }

    fn wait(&self, tick: u64) -> Result<()> {
        let (semaphores, values) = ([self.semaphore], [tick]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        // SAFETY: the semaphore is alive.
        unsafe { self.context.device.wait_semaphores(&info, u64::MAX) }
            .map_err(self.context.failed("vkWaitSemaphores"))
    }

    fn open_gate(&self, number: u64) -> Result<()> {
        let info = vk::SemaphoreSignalInfo::default().semaphore(self.gate).value(number);
        // SAFETY: gates are opened in order, so the value rises, and nothing else signals it.
        unsafe { self.context.device.signal_semaphore(&info) }
            .map_err(self.context.failed("vkSignalSemaphore"))
    }
}

impl Drop for VulkanStream {
    fn drop(&mut self) {
        // SAFETY: the runtime waits for all streams before it drops any. Null handles are ignored.
        unsafe {
            self.context.device.destroy_command_pool(self.command_pool, None);
            self.context.device.destroy_semaphore(self.semaphore, None);
            self.context.device.destroy_semaphore(self.gate, None);
        }
    }
}

#[cfg(test)]
mod tests;
