//! An emulator runs commands one at a time, and the validation layer does not follow addresses, so
//! neither would notice a missing barrier. These tests watch the calls that reach the driver.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;
use std::{mem, slice};

use core_types::MemoryKind;
use core_types::internal::Region;

use super::*;
use crate::context::tests::open_context;
use crate::instance::Instance;
use crate::memory::VulkanMemory;

#[derive(Debug, PartialEq)]
enum Call {
    Barrier(vk::PipelineStageFlags),
    Submit { waits: Vec<vk::Semaphore> },
}

static CALLS: Mutex<Vec<Call>> = Mutex::new(Vec::new());
static DRIVER: OnceLock<ash::DeviceFnV1_0> = OnceLock::new();

unsafe extern "system" fn watch_barrier(
    commands: vk::CommandBuffer,
    from: vk::PipelineStageFlags,
    to: vk::PipelineStageFlags,
    flags: vk::DependencyFlags,
    count: u32,
    barriers: *const vk::MemoryBarrier<'_>,
    buffer_count: u32,
    buffers: *const vk::BufferMemoryBarrier<'_>,
    image_count: u32,
    images: *const vk::ImageMemoryBarrier<'_>,
) {
    lock(&CALLS).push(Call::Barrier(to));
    let driver = DRIVER.get().unwrap().cmd_pipeline_barrier;
    // SAFETY: the call is passed on unchanged.
    unsafe {
        driver(
            commands,
            from,
            to,
            flags,
            count,
            barriers,
            buffer_count,
            buffers,
            image_count,
            images,
        )
    }
}

unsafe extern "system" fn watch_submit(
    queue: vk::Queue,
    count: u32,
    infos: *const vk::SubmitInfo<'_>,
    fence: vk::Fence,
) -> vk::Result {
    // SAFETY: a stream submits one valid batch, and the call is passed on unchanged.
    unsafe {
        let waits = slice::from_raw_parts(
            (*infos).p_wait_semaphores,
            (*infos).wait_semaphore_count as usize,
        );
        lock(&CALLS).push(Call::Submit { waits: waits.to_vec() });
        (DRIVER.get().unwrap().queue_submit)(queue, count, infos, fence)
    }
}

fn watch(context: &mut Context) {
    let (instance, handle) = (&Instance::get().unwrap().raw, context.device.handle());
    DRIVER.get_or_init(|| context.device.fp_v1_0().clone());
    let find = |name: &CStr| match name.to_bytes() {
        b"vkCmdPipelineBarrier" => watch_barrier as *const c_void,
        b"vkQueueSubmit" => watch_submit as *const c_void,
        // SAFETY: the device is alive, and an absent function becomes a null pointer.
        _ => unsafe {
            mem::transmute::<vk::PFN_vkVoidFunction, *const c_void>(
                instance.get_device_proc_addr(handle, name.as_ptr()),
            )
        },
    };
    // SAFETY: each name gives a function of its type.
    context.device.0 = unsafe { ash::Device::load_with(find, handle) };
}

#[test]
fn waits_reach_the_driver_as_barriers_and_semaphores() {
    use vk::PipelineStageFlags as Stages;
    let Some(mut context) = open_context() else { return };
    watch(&mut context);
    let context = Arc::new(context);
    let [first, second] =
        [0, 1].map(|number| VulkanStream::new(&context, number, Priority::Normal).unwrap());
    let [hidden, pinned] = [MemoryKind::Device, MemoryKind::Pinned]
        .map(|kind| VulkanMemory::new(&context, 64, kind).unwrap());
    let region = |memory, offset| Region { memory, offset, len: 32 };
    let fill = |offset| Command::Fill { destination: region(&hidden, offset), word: [1; 4] };
    let read_back = Command::Copy { source: region(&hidden, 0), destination: region(&pinned, 0) };
    let after_first = |tick| [Wait { stream: &first, tick }];

    // SAFETY: the regions are valid, the ticks are in order, and all are waited for below.
    unsafe {
        first.submit(1, &fill(0), &[], None).unwrap();
        first.submit(2, &fill(32), &[], None).unwrap();
        first.submit(3, &fill(0), &after_first(1), None).unwrap();
        second.submit(1, &read_back, &after_first(3), None).unwrap();
    }
    second.wait(1).unwrap();
    first.wait(3).unwrap();

    let expected = [
        Call::Submit { waits: vec![] },
        Call::Submit { waits: vec![] },
        Call::Barrier(Stages::COMPUTE_SHADER | Stages::TRANSFER),
        Call::Submit { waits: vec![] },
        Call::Barrier(Stages::HOST),
        Call::Submit { waits: vec![first.semaphore] },
    ];
    assert_eq!(*lock(&CALLS), expected);
}
