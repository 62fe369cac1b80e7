//! Lets tests watch the calls that reach the driver.
//!
//! An emulator runs commands one at a time, has no watchdog and never uses fast maths, and the
//! validation layer cannot track accesses through buffer device addresses. So results alone would
//! not show most mistakes.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::{mem, slice};

use ash::vk;
use core_types::internal::lock;

use crate::context::Context;
use crate::context::tests::open_context;
use crate::instance::Instance;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Call {
    Barrier(vk::PipelineStageFlags),
    Dispatch { groups: u32 },
    Push { bytes: u32 },
    Module(Vec<u32>),
    Submit { waits: Vec<vk::Semaphore>, tick: Option<u64> },
}

static CALLS: Mutex<Vec<Call>> = Mutex::new(Vec::new());
static SUBMIT_ERROR: Mutex<Option<vk::Result>> = Mutex::new(None);
static IS_RESET: AtomicBool = AtomicBool::new(false);
static READ_COUNTER: OnceLock<vk::PFN_vkGetSemaphoreCounterValue> = OnceLock::new();
static DRIVER: OnceLock<ash::DeviceFnV1_0> = OnceLock::new();

/// Records the driver calls of one test. It holds a global lock, so only one test is recorded at a
/// time.
pub(crate) struct Spy {
    _turn: MutexGuard<'static, ()>,
}

impl Spy {
    /// Opens the first device; `None` if it is absent and the tests do not expect it.
    pub(crate) fn open() -> Option<(Self, Context)> {
        static TURN: Mutex<()> = Mutex::new(());
        let spy = Self { _turn: lock(&TURN) };
        spy.take_calls();
        IS_RESET.store(false, Ordering::Relaxed);
        let mut context = open_context()?;
        let (instance, handle) = (&Instance::get().unwrap().raw, context.device.handle());
        DRIVER.get_or_init(|| context.device.fp_v1_0().clone());
        READ_COUNTER.get_or_init(|| context.device.fp_v1_2().get_semaphore_counter_value);
        let find = |name: &CStr| match name.to_bytes() {
            b"vkCmdDispatch" => dispatch as *const c_void,
            b"vkCmdPipelineBarrier" => barrier as *const c_void,
            b"vkCmdPushConstants" => push as *const c_void,
            b"vkCreateShaderModule" => create_module as *const c_void,
            b"vkGetSemaphoreCounterValue" => read_counter as *const c_void,
            b"vkQueueSubmit" => submit as *const c_void,
            // SAFETY: the device is alive.
            _ => address_of(unsafe { instance.get_device_proc_addr(handle, name.as_ptr()) }),
        };
        // SAFETY: each name gives a function of its type.
        context.device.0 = unsafe { ash::Device::load_with(find, handle) };
        Some((spy, context))
    }

    /// The calls since this was last asked.
    pub(crate) fn take_calls(&self) -> Vec<Call> {
        mem::take(&mut lock(&CALLS))
    }

    /// Takes the calls as `take_calls` does, and returns the tick that each submission among them
    /// signals.
    pub(crate) fn take_submissions(&self) -> Vec<Option<u64>> {
        let tick = |call| if let Call::Submit { tick, .. } = call { Some(tick) } else { None };
        self.take_calls().into_iter().filter_map(tick).collect()
    }

    /// Imitates a GPU reset: every semaphore then reads as its largest value.
    pub(crate) fn reset_gpu(&self) {
        IS_RESET.store(true, Ordering::Relaxed);
    }

    pub(crate) fn fail_next_submission(&self, error: vk::Result) {
        *lock(&SUBMIT_ERROR) = Some(error);
    }
}

pub(crate) fn address_of(function: vk::PFN_vkVoidFunction) -> *const c_void {
    function.map_or(std::ptr::null(), |function| function as *const c_void)
}

/// Defines a function that notes its call, and then passes it on to the driver.
macro_rules! watched {
    ($name:ident = $real:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?, $call:expr) => {
        unsafe extern "system" fn $name($($argument: $type),*) $(-> $result)? {
            // SAFETY: the arguments are valid, and are passed on unchanged.
            unsafe {
                lock(&CALLS).push($call);
                (DRIVER.get().unwrap().$real)($($argument),*)
            }
        }
    };
}

watched!(
    dispatch = cmd_dispatch(commands: vk::CommandBuffer, x: u32, y: u32, z: u32),
    Call::Dispatch { groups: x * y * z }
);
watched!(
    barrier = cmd_pipeline_barrier(
        commands: vk::CommandBuffer,
        from: vk::PipelineStageFlags,
        to: vk::PipelineStageFlags,
        flags: vk::DependencyFlags,
        count: u32,
        barriers: *const vk::MemoryBarrier<'_>,
        buffer_count: u32,
        buffers: *const vk::BufferMemoryBarrier<'_>,
        image_count: u32,
        images: *const vk::ImageMemoryBarrier<'_>
    ),
    Call::Barrier(to)
);
watched!(
    push = cmd_push_constants(
        commands: vk::CommandBuffer,
        layout: vk::PipelineLayout,
        stages: vk::ShaderStageFlags,
        offset: u32,
        bytes: u32,
        values: *const c_void
    ),
    Call::Push { bytes }
);
watched!(
    create_module = create_shader_module(
        device: vk::Device,
        info: *const vk::ShaderModuleCreateInfo<'_>,
        allocator: *const vk::AllocationCallbacks<'_>,
        module: *mut vk::ShaderModule
    ) -> vk::Result,
    Call::Module(slice::from_raw_parts((*info).p_code, (*info).code_size / 4).to_vec())
);

unsafe extern "system" fn read_counter(
    device: vk::Device,
    semaphore: vk::Semaphore,
    value: &mut u64,
) -> vk::Result {
    if IS_RESET.load(Ordering::Relaxed) {
        *value = u64::MAX;
        return vk::Result::SUCCESS;
    }
    // SAFETY: the call is passed on unchanged.
    unsafe { READ_COUNTER.get().unwrap()(device, semaphore, value) }
}

unsafe extern "system" fn submit(
    queue: vk::Queue,
    count: u32,
    infos: *const vk::SubmitInfo<'_>,
    fence: vk::Fence,
) -> vk::Result {
    if let Some(error) = lock(&SUBMIT_ERROR).take() {
        return error;
    }
    // SAFETY: a stream submits one valid batch with its timeline values, and the call is passed on
    // unchanged.
    unsafe {
        let info = &*infos;
        let values = &*info.p_next.cast::<vk::TimelineSemaphoreSubmitInfo<'_>>();
        let waits =
            slice::from_raw_parts(info.p_wait_semaphores, info.wait_semaphore_count as usize);
        let tick = (info.signal_semaphore_count > 0).then(|| *values.p_signal_semaphore_values);
        lock(&CALLS).push(Call::Submit { waits: waits.to_vec(), tick });
        (DRIVER.get().unwrap().queue_submit)(queue, count, infos, fence)
    }
}
