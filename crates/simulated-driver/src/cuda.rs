//! The functions of CUDA's driver API, with the constants of `cuda.h`.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};

use crate::calls::{
    self, NAME, code_of, exports, global, on, releasing, unless_idle, write_name, write_out,
};
use crate::kernel::{BLOCK_THREADS, GRID, SHARED_BYTES, Shape, block_size, warp_threads};
use crate::machine::{DEVICES_OF_EACH_VENDOR, Gpu, Outcome, Vendor, machine};
use crate::memory::{DEVICE_BYTES, Kind};
use crate::streams::{self, LARGEST_PITCH, PRIORITIES, Work};
use crate::{fault, graphs};

const FIRST_CONTEXT: usize = 0xc000;

thread_local!(static CONTEXTS: RefCell<Vec<usize>> = RefCell::default());

fn device(ordinal: i32) -> Outcome<Gpu> {
    Gpu::new(Vendor::Cuda, ordinal)
}

fn context_of(gpu: Gpu) -> usize {
    FIRST_CONTEXT + gpu.ordinal as usize
}

fn owner(context: usize) -> Gpu {
    let gpu = device(context.wrapping_sub(FIRST_CONTEXT) as i32).ok();
    gpu.filter(|gpu| machine().retained.contains_key(gpu))
        .unwrap_or_else(|| fault(format!("wrong context: {} has no live context", NAME.get())))
}

fn top() -> usize {
    CONTEXTS.with_borrow(|stack| stack.last().copied().unwrap_or(0))
}

pub(crate) fn current() -> Gpu {
    owner(top())
}

/// One side of a `CUDA_MEMCPY3D`.
#[repr(C)]
struct Side {
    origin_and_level: [usize; 4],
    memory_type: u32,
    host: usize,
    device: usize,
    array_and_reserved: [usize; 2],
    pitch: usize,
    height: usize,
}

#[repr(C)]
struct Copy3d {
    sides: [Side; 2],
    size: [usize; 3],
}

impl Copy3d {
    fn work(&self) -> Work {
        const UNIFIED: u32 = 4;
        let [bytes, rows, slices] = self.size;
        let [from, to] = self.sides.each_ref().map(|side| {
            let is_plain = side.origin_and_level == [0; 4] && side.array_and_reserved == [0; 2];
            if !is_plain || side.memory_type != UNIFIED || side.height < rows || slices != 1 {
                fault("only a copy of one slice of unified memory, from its start, is simulated");
            }
            [side.device, side.pitch]
        });
        Work::Copy { from, to, size: [bytes, rows] }
    }
}

/// One side of a `CUDA_MEMCPY2D`.
#[repr(C)]
struct FlatSide {
    origin: [usize; 2],
    memory_type: u32,
    host: usize,
    device: usize,
    array: usize,
    pitch: usize,
}

#[repr(C)]
struct Copy2d {
    sides: [FlatSide; 2],
    size: [usize; 2],
}

impl Copy2d {
    fn work(&self) -> Work {
        const DEVICE: u32 = 2;
        let [from, to] = self.sides.each_ref().map(|side| {
            if side.memory_type != DEVICE {
                fault("only a two-dimensional copy within device memory is simulated");
            }
            [side.device + side.origin[1] * side.pitch + side.origin[0], side.pitch]
        });
        Work::Copy { from, to, size: self.size }
    }
}

exports! { code_of;
    fn cuInit(_: u32) { global(|_| Ok(())) }
    fn cuDriverGetVersion(to: *mut i32) { write_out(to, Ok(13_000)) }
    fn cuGetErrorString(code: u32, to: *mut *const c_char) {
        write_out(to, Ok(calls::explain(code).as_ptr()))
    }
    fn cuGetErrorName(code: u32, to: *mut *const c_char) {
        write_out(to, Ok(calls::explain(code).as_ptr()))
    }
    fn cuDeviceGetCount(to: *mut i32) { write_out(to, global(|_| Ok(DEVICES_OF_EACH_VENDOR))) }
    fn cuDeviceGet(to: *mut i32, ordinal: i32) {
        write_out(to, global(|_| Ok(device(ordinal)?.ordinal)))
    }
    fn cuDeviceGetName(to: *mut c_char, len: i32, _: i32) {
        write_name(to, len, c"Simulated CUDA device")
    }
    fn cuDeviceTotalMem_v2(to: *mut usize, _: i32) { write_out(to, global(|_| Ok(DEVICE_BYTES))) }
    fn cuDeviceGetAttribute(to: *mut i32, which: u32, _: i32) {
        let value = match which as usize {
            1 => BLOCK_THREADS,
            axis @ 2..=4 => block_size(Vendor::Cuda)[axis - 2],
            axis @ 5..=7 => GRID[axis - 5],
            10 => warp_threads(Vendor::Cuda),
            11 => LARGEST_PITCH as u32,
            12 => 65_536,
            14 => 512,
            18 => 0,
            75 => 7,
            76 => 5,
            89 => 1,
            97 => SHARED_BYTES as u32,
            other => fault(format!("attribute {other} of a device is not simulated")),
        };
        write_out(to, global(|_| Ok(value as i32)))
    }
    fn cuDeviceCanAccessPeer(to: *mut i32, from: i32, peer: i32) {
        write_out(to, calls::can_access_peer(from, peer))
    }

    fn cuDevicePrimaryCtxRetain(to: *mut usize, ordinal: i32) {
        let gpu = device(ordinal)?;
        write_out(to, global(|machine| {
            *machine.retained.entry(gpu).or_default() += 1;
            Ok(context_of(gpu))
        }))
    }
    fn cuDevicePrimaryCtxRelease_v2(ordinal: i32) {
        let gpu = owner(context_of(device(ordinal)?));
        releasing(gpu, |machine, gpu| {
            machine.retained.entry(gpu).and_modify(|count| *count -= 1);
            if machine.retained[&gpu] == 0 {
                machine.expect_no_leak(|owner| owner == gpu);
                machine.retained.remove(&gpu);
                machine.lost.remove(&gpu);
                machine.peers.retain(|&(from, to)| from != gpu && to != gpu);
            }
        })
    }
    fn cuCtxGetCurrent(to: *mut usize) {
        unless_idle(|| global(|_| Ok(())))?;
        write_out(to, Ok(top()))
    }
    fn cuCtxPushCurrent_v2(context: usize) {
        unless_idle(|| {
            owner(context);
            global(|_| Ok(()))
        })?;
        CONTEXTS.with_borrow_mut(|stack| stack.push(context));
        Ok(())
    }
    fn cuCtxPopCurrent_v2(to: *mut usize) {
        let popped = CONTEXTS.with_borrow_mut(Vec::pop);
        *to = popped.unwrap_or_else(|| fault("wrong context: there is none to pop"));
        unless_idle(|| global(|_| Ok(())))
    }
    fn cuCtxEnablePeerAccess(peer: usize, _: u32) {
        let peer = owner(peer);
        on(current(), |machine, gpu| machine.enable_peer(gpu, peer))
    }

    fn cuMemAlloc_v2(to: *mut usize, bytes: usize) {
        write_out(to, calls::allocate(current(), Kind::Device, bytes))
    }
    fn cuMemHostAlloc(to: *mut usize, bytes: usize, _: u32) {
        write_out(to, calls::allocate(current(), Kind::Pinned, bytes))
    }
    fn cuMemAllocManaged(to: *mut usize, bytes: usize, _: u32) {
        write_out(to, calls::allocate(current(), Kind::Managed, bytes))
    }
    fn cuMemFree_v2(start: usize) {
        releasing(current(), |machine, gpu| machine.arena.free(gpu, false, start))
    }
    fn cuMemFreeHost(start: usize) {
        releasing(current(), |machine, gpu| machine.arena.free(gpu, true, start))
    }
    fn cuMemHostGetDevicePointer_v2(to: *mut usize, host: usize, _: u32) {
        write_out(to, calls::device_address(current(), host))
    }
    fn cuPointerGetAttributes(count: u32, which: *const u32, places: *const *mut i32, address: usize) {
        let block = calls::find_block(Vendor::Cuda, address)?;
        for at in 0..count as usize {
            **places.add(at) = match (*which.add(at), &block) {
                (9, None) => -2,
                (_, None) => 0,
                (2, Some(block)) => if block.kind == Kind::Pinned { 1 } else { 2 },
                (8, Some(block)) => (block.kind == Kind::Managed).into(),
                (9, Some(block)) => block.gpu.ordinal,
                (other, _) => fault(format!("attribute {other} of a pointer is not simulated")),
            };
        }
        Ok(())
    }

    fn cuCtxGetStreamPriorityRange(lowest: *mut i32, highest: *mut i32) {
        on(current(), |_, _| Ok(())).map(|()| [*lowest, *highest] = PRIORITIES)
    }
    fn cuStreamCreateWithPriority(to: *mut usize, flags: u32, priority: i32) {
        write_out(to, on(current(), |machine, gpu| machine.create_stream(gpu, flags, priority)))
    }
    fn cuStreamGetCtx(stream: usize, to: *mut usize) {
        write_out(to, on(current(), |machine, gpu| {
            let stream = machine.resolve(gpu, stream);
            Ok(context_of(machine.streams.on_any_device(stream).0))
        }))
    }
    fn cuStreamDestroy_v2(stream: usize) {
        releasing(current(), |machine, gpu| machine.destroy_stream(gpu, stream))
    }
    fn cuStreamSynchronize(stream: usize) { streams::synchronize_stream(current(), stream) }
    fn cuCtxSynchronize() { streams::synchronize_all(current()) }
    fn cuCtxRecordEvent(context: usize, event: usize) {
        on(owner(context), |machine, gpu| {
            let joining = machine.join_all(gpu);
            machine.record(gpu, event, joining)
        })
    }
    fn cuStreamWaitEvent(stream: usize, event: usize, _: u32) {
        unless_idle(|| on(current(), |machine, gpu| machine.wait_for_event(gpu, stream, event)))
    }
    fn cuStreamWaitValue32_v2(stream: usize, address: usize, at_least: u32, flags: u32) {
        assert_eq!(flags, 0, "only a wait for at least a value is simulated");
        calls::enqueue(current(), stream, Work::WaitForValue { address, at_least })
    }

    fn cuEventCreate(to: *mut usize, flags: u32) {
        write_out(to, on(current(), |machine, gpu| machine.create_event(gpu, flags)))
    }
    fn cuEventDestroy_v2(event: usize) {
        releasing(current(), |machine, gpu| drop(machine.events.remove(gpu, event)))
    }
    fn cuEventRecord(event: usize, stream: usize) {
        unless_idle(|| on(current(), |machine, gpu| machine.record(gpu, event, stream)))
    }
    fn cuEventQuery(event: usize) {
        unless_idle(|| on(current(), |machine, gpu| machine.query(gpu, event)))
    }
    fn cuEventSynchronize(event: usize) {
        unless_idle(|| streams::synchronize_event(current(), event))
    }
    fn cuEventElapsedTime(to: *mut f32, start: usize, end: usize) {
        write_out(to, on(current(), |machine, gpu| machine.elapsed_milliseconds(gpu, [start, end])))
    }

    fn cuMemcpyAsync(to: usize, from: usize, bytes: usize, stream: usize) {
        calls::enqueue(current(), stream, Work::Copy { from: [from, 0], to: [to, 0], size: [bytes, 1] })
    }
    fn cuMemcpy2DAsync_v2(copy: &Copy2d, stream: usize) {
        calls::enqueue(current(), stream, copy.work())
    }
    fn cuMemcpy3DAsync_v2(copy: &Copy3d, stream: usize) {
        calls::enqueue(current(), stream, copy.work())
    }
    fn cuMemsetD8Async(to: usize, byte: u8, count: usize, stream: usize) {
        calls::enqueue(current(), stream, Work::Fill { to, pattern: vec![byte], count })
    }
    fn cuMemsetD32Async(to: usize, word: u32, count: usize, stream: usize) {
        calls::enqueue(current(), stream, Work::Fill { to, pattern: word.to_ne_bytes().into(), count })
    }

    fn cuStreamBeginCapture_v2(stream: usize, mode: u32) {
        on(current(), |machine, gpu| machine.begin_capture(gpu, stream, mode))
    }
    fn cuStreamEndCapture(stream: usize, to: *mut usize) {
        write_out(to, graphs::end_capture(current(), stream))
    }
    fn cuGraphInstantiateWithFlags(to: *mut usize, graph: usize, _: u64) {
        write_out(to, on(current(), |machine, gpu| machine.instantiate(gpu, graph)))
    }
    fn cuGraphLaunch(graph: usize, stream: usize) {
        on(current(), |machine, gpu| machine.launch_graph(gpu, graph, stream))
    }
    fn cuGraphDestroy(graph: usize) {
        releasing(current(), |machine, gpu| machine.destroy_graph(gpu, graph, false))
    }
    fn cuGraphExecDestroy(graph: usize) {
        releasing(current(), |machine, gpu| machine.destroy_graph(gpu, graph, true))
    }

    fn cuModuleLoadDataEx(to: *mut usize, image: *const c_void, _: u32, _: usize, _: usize) {
        write_out(to, on(current(), |machine, gpu| machine.load_module(gpu, image)))
    }
    fn cuModuleUnload(module: usize) {
        releasing(current(), |machine, gpu| machine.unload_module(gpu, module))
    }
    fn cuModuleGetFunction(to: *mut usize, module: usize, name: *const c_char) {
        write_out(to, on(current(), |machine, gpu| machine.function(gpu, module, CStr::from_ptr(name))))
    }
    fn cuFuncGetAttribute(to: *mut i32, which: u32, function: usize) {
        write_out(to, on(current(), |machine, gpu| machine.function_attribute(gpu, function, which)))
    }
    fn cuFuncSetAttribute(function: usize, which: u32, bytes: i32) {
        assert_eq!(which, 8, "only the limit on dynamic shared memory is simulated");
        on(current(), |machine, gpu| machine.allow_dynamic_shared(gpu, function, bytes as usize))
    }
    fn cuLaunchKernel(
        function: usize, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32,
        shared_bytes: u32, stream: usize, parameters: *const *const u8, _: usize
    ) {
        let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [x, y, z], shared_bytes };
        unless_idle(|| on(current(), |machine, gpu| machine.launch(gpu, [function, stream], shape, parameters)))
    }
}
