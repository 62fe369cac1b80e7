//! The functions of the HIP runtime, with the constants of ROCm 6's `hip_runtime_api.h`.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};

use crate::calls::{
    self, code_of, exports, global, on, releasing, unless_idle, write_name, write_out,
};
use crate::kernel::{BLOCK_THREADS, GRID, SHARED_BYTES, Shape, block_size, warp_threads};
use crate::machine::{DEVICES_OF_EACH_VENDOR, Gpu, Outcome, Vendor, code, machine};
use crate::memory::{DEVICE_BYTES, Kind};
use crate::streams::{self, LARGEST_PITCH, PRIORITIES, Work};
use crate::{fault, graphs};

/// Where `gcnArchName` is in the oldest layout of the properties.
const ARCHITECTURE_OFFSET: usize = 396;

thread_local! {
    static CURRENT: Cell<Gpu> = const { Cell::new(Gpu { vendor: Vendor::Hip, ordinal: 0 }) };
    static LAST_ERROR: Cell<u32> = const { Cell::new(0) };
}

fn finish(outcome: Outcome) -> u32 {
    code_of(outcome.inspect_err(|&code| LAST_ERROR.set(code)))
}

pub(crate) fn current() -> Gpu {
    CURRENT.get()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetLastError() -> u32 {
    LAST_ERROR.take()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorString(code: u32) -> *const c_char {
    calls::explain(code).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetStreamDeviceId(stream: usize) -> i32 {
    machine().streams.on_any_device(stream).0.ordinal
}

exports! { finish;
    fn hipInit(_: u32) { global(|_| Ok(())) }
    fn hipRuntimeGetVersion(to: *mut i32) { write_out(to, global(|_| Ok(60_300_000))) }
    fn hipGetDeviceCount(to: *mut i32) { write_out(to, global(|_| Ok(DEVICES_OF_EACH_VENDOR))) }
    fn hipGetDevice(to: *mut i32) {
        unless_idle(|| global(|_| Ok(())))?;
        write_out(to, Ok(current().ordinal))
    }
    fn hipSetDevice(ordinal: i32) {
        let gpu = Gpu::new(Vendor::Hip, ordinal)?;
        unless_idle(|| global(|_| Ok(()))).map(|()| CURRENT.set(gpu))
    }
    fn hipDeviceGetName(to: *mut c_char, len: i32, _: i32) {
        write_name(to, len, c"Simulated HIP device")
    }
    fn hipDeviceTotalMem(to: *mut usize, _: i32) { write_out(to, global(|_| Ok(DEVICE_BYTES))) }
    fn hipGetDeviceProperties(to: *mut c_char, _: i32) {
        write_name(to.add(ARCHITECTURE_OFFSET), 256, c"gfx908:sramecc+:xnack-")
    }
    fn hipDeviceGetAttribute(to: *mut i32, which: u32, _: i32) {
        let value = match which as usize {
            9 => 1,
            16 => 0,
            axis @ 26..=28 => block_size(Vendor::Hip)[axis - 26],
            axis @ 29..=31 => GRID[axis - 29],
            56 => BLOCK_THREADS,
            58 => LARGEST_PITCH as u32,
            74 => SHARED_BYTES as u32,
            87 => warp_threads(Vendor::Hip),
            other => fault(format!("attribute {other} of a device is not simulated")),
        };
        write_out(to, global(|_| Ok(value as i32)))
    }
    fn hipDeviceCanAccessPeer(to: *mut i32, from: i32, peer: i32) {
        write_out(to, calls::can_access_peer(from, peer))
    }
    fn hipDeviceEnablePeerAccess(peer: i32, _: u32) {
        on(current(), |machine, gpu| machine.enable_peer(gpu, Gpu::new(Vendor::Hip, peer)?))
    }

    fn hipMalloc(to: *mut usize, bytes: usize) {
        write_out(to, calls::allocate(current(), Kind::Device, bytes))
    }
    fn hipHostMalloc(to: *mut usize, bytes: usize, _: u32) {
        write_out(to, calls::allocate(current(), Kind::Pinned, bytes))
    }
    fn hipMallocManaged(to: *mut usize, bytes: usize, _: u32) {
        write_out(to, calls::allocate(current(), Kind::Managed, bytes))
    }
    fn hipExtMallocWithFlags(to: *mut usize, bytes: usize, flags: u32) {
        assert_eq!((bytes, flags), (8, 2), "only a signal is simulated");
        write_out(to, calls::allocate(current(), Kind::Signal, bytes))
    }
    fn hipFree(start: usize) {
        releasing(current(), |machine, gpu| machine.arena.free(gpu, false, start))
    }
    fn hipHostFree(start: usize) {
        releasing(current(), |machine, gpu| machine.arena.free(gpu, true, start))
    }
    fn hipHostGetDevicePointer(to: *mut usize, host: usize, _: u32) {
        write_out(to, calls::device_address(current(), host))
    }
    fn hipPointerGetAttribute(to: *mut i32, which: u32, address: usize) {
        let block = calls::find_block(Vendor::Hip, address)?;
        if which == 2 && block.is_none() {
            fault("until ROCm 6.2, asking for the type of an unknown pointer crashes");
        }
        let block = block.ok_or(code::INVALID_VALUE)?;
        match which {
            2 => write_out(to, Ok(if block.kind == Kind::Device { 2 } else { 1 })),
            8 => write_out(to.cast(), Ok(block.kind == Kind::Managed)),
            9 => write_out(to, Ok(block.gpu.ordinal)),
            other => fault(format!("attribute {other} of a pointer is not simulated")),
        }
    }

    fn hipDeviceGetStreamPriorityRange(lowest: *mut i32, highest: *mut i32) {
        on(current(), |_, _| Ok(())).map(|()| [*lowest, *highest] = PRIORITIES)
    }
    fn hipStreamCreateWithPriority(to: *mut usize, flags: u32, priority: i32) {
        write_out(to, on(current(), |machine, gpu| machine.create_stream(gpu, flags, priority)))
    }
    fn hipStreamDestroy(stream: usize) {
        releasing(current(), |machine, gpu| machine.destroy_stream(gpu, stream))
    }
    fn hipStreamSynchronize(stream: usize) { streams::synchronize_stream(current(), stream) }
    fn hipDeviceSynchronize() { streams::synchronize_all(current()) }
    fn hipStreamWaitEvent(stream: usize, event: usize, _: u32) {
        unless_idle(|| on(current(), |machine, gpu| machine.wait_for_event(gpu, stream, event)))
    }
    fn hipStreamWaitValue32(stream: usize, address: usize, at_least: u32, flags: u32, mask: u32) {
        assert_eq!((flags, mask), (0, u32::MAX), "only a wait for at least a value is simulated");
        if machine().arena.find(address).is_none_or(|block| block.kind != Kind::Signal) {
            fault("a stream can wait only for signal memory");
        }
        calls::enqueue(current(), stream, Work::WaitForValue { address, at_least })
    }

    fn hipEventCreateWithFlags(to: *mut usize, flags: u32) {
        write_out(to, on(current(), |machine, gpu| machine.create_event(gpu, flags)))
    }
    fn hipEventDestroy(event: usize) {
        releasing(current(), |machine, gpu| drop(machine.events.remove(gpu, event)))
    }
    fn hipEventRecord(event: usize, stream: usize) {
        unless_idle(|| on(current(), |machine, gpu| machine.record(gpu, event, stream)))
    }
    fn hipEventQuery(event: usize) {
        unless_idle(|| on(current(), |machine, gpu| machine.query(gpu, event)))
    }
    fn hipEventElapsedTime(to: *mut f32, start: usize, end: usize) {
        write_out(to, on(current(), |machine, gpu| machine.elapsed_milliseconds(gpu, [start, end])))
    }

    fn hipMemcpyAsync(to: usize, from: usize, bytes: usize, direction: u32, stream: usize) {
        assert_eq!(direction, 4, "only an inferred direction is simulated");
        calls::enqueue(current(), stream, Work::Copy { from: [from, 0], to: [to, 0], size: [bytes, 1] })
    }
    fn hipMemcpy2DAsync(
        to: usize, to_pitch: usize, from: usize, from_pitch: usize, bytes: usize, rows: usize,
        direction: u32, stream: usize
    ) {
        assert_eq!(direction, 3, "ROCm 5.6 to 6.0 copy the wrong rows for an inferred direction");
        let work = Work::Copy { from: [from, from_pitch], to: [to, to_pitch], size: [bytes, rows] };
        calls::enqueue(current(), stream, work)
    }
    fn hipMemsetD8Async(to: usize, byte: u8, count: usize, stream: usize) {
        calls::enqueue(current(), stream, Work::Fill { to, pattern: vec![byte], count })
    }
    fn hipMemsetD32Async(to: usize, word: i32, count: usize, stream: usize) {
        calls::enqueue(current(), stream, Work::Fill { to, pattern: word.to_ne_bytes().into(), count })
    }

    fn hipStreamBeginCapture(stream: usize, mode: u32) {
        on(current(), |machine, gpu| machine.begin_capture(gpu, stream, mode))
    }
    fn hipStreamEndCapture(stream: usize, to: *mut usize) {
        write_out(to, graphs::end_capture(current(), stream))
    }
    fn hipGraphInstantiate(to: *mut usize, graph: usize, _: usize, _: usize, _: usize) {
        write_out(to, on(current(), |machine, gpu| machine.instantiate(gpu, graph)))
    }
    fn hipGraphLaunch(graph: usize, stream: usize) {
        on(current(), |machine, gpu| machine.launch_graph(gpu, graph, stream))
    }
    fn hipGraphDestroy(graph: usize) {
        releasing(current(), |machine, gpu| machine.destroy_graph(gpu, graph, false))
    }
    fn hipGraphExecDestroy(graph: usize) {
        releasing(current(), |machine, gpu| machine.destroy_graph(gpu, graph, true))
    }

    fn hipModuleLoadData(to: *mut usize, image: *const c_void) {
        write_out(to, on(current(), |machine, gpu| machine.load_module(gpu, image)))
    }
    fn hipModuleUnload(module: usize) {
        releasing(current(), |machine, gpu| machine.unload_module(gpu, module))
    }
    fn hipModuleGetFunction(to: *mut usize, module: usize, name: *const c_char) {
        write_out(to, on(current(), |machine, gpu| machine.function(gpu, module, CStr::from_ptr(name))))
    }
    fn hipFuncGetAttribute(to: *mut i32, which: u32, function: usize) {
        write_out(to, on(current(), |machine, gpu| machine.function_attribute(gpu, function, which)))
    }
    fn hipModuleLaunchKernel(
        function: usize, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32,
        shared_bytes: u32, stream: usize, parameters: *const *const u8, _: usize
    ) {
        let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [x, y, z], shared_bytes };
        unless_idle(|| on(current(), |machine, gpu| machine.launch(gpu, [function, stream], shape, parameters)))
    }
}
