//! Modules, and running a launch: the threads of a block are fibres that switch at barriers.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::io::Write;
use std::{ptr, slice};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use libloading::Library;

use crate::machine::{Gpu, Machine, Outcome, Vendor, code};
use crate::settings::SETTINGS;
use crate::streams::Work;
use crate::{compiler, fault};

pub(crate) const BLOCK_THREADS: u32 = 1024;
pub(crate) const GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
pub(crate) const SHARED_BYTES: usize = 64 << 10;
/// What a CUDA function may use unless it asks for more.
const SHARED_BYTES_BY_DEFAULT: usize = 48 << 10;
/// The size of a fibre's stack. `shim.h` treats any access within this distance of the current
/// frame as an access to the stack.
const STACK_BYTES: usize = 64 << 10;

pub(crate) fn block_size(vendor: Vendor) -> [u32; 3] {
    [1024, 1024, if vendor == Vendor::Cuda { 64 } else { 1024 }]
}

pub(crate) fn warp_threads(vendor: Vendor) -> u32 {
    if vendor == Vendor::Cuda { 32 } else { 64 }
}

pub(crate) struct Module {
    start_block: unsafe extern "C" fn(*mut Host, bool) -> usize,
    library: Library,
    /// The dynamic loader identifies a library by its file, so the file must exist while the
    /// library is loaded.
    _file: tempfile::NamedTempFile,
}

#[derive(Clone)]
pub(crate) struct Function {
    module: usize,
    entry: unsafe extern "C" fn(*const *const u8) -> *const usize,
    static_shared_bytes: usize,
    dynamic_shared_limit: usize,
}

#[derive(Clone)]
pub(crate) struct Launch {
    function: Function,
    shape: Shape,
    arguments: Vec<Vec<u8>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) shared_bytes: u32,
}

impl Machine {
    pub(crate) unsafe fn load_module(&mut self, gpu: Gpu, image: *const c_void) -> Outcome<usize> {
        // SAFETY: the caller of the driver vouches for the image, and a library in it is ours.
        unsafe {
            let bytes = compiler::library_of(gpu.vendor, image).ok_or(code::NO_BINARY_FOR_GPU)?;
            let mut file = tempfile::NamedTempFile::new().expect("a temporary file");
            file.write_all(bytes).expect("room for a temporary file");
            let library = Library::new(file.path()).unwrap_or_else(|error| fault(error));
            let start_block = *library.get(b"simulated_start_block").expect("the shim has it");
            Ok(self.modules.insert(gpu, Module { start_block, library, _file: file }))
        }
    }

    pub(crate) fn unload_module(&mut self, gpu: Gpu, module: usize) {
        self.modules.remove(gpu, module);
        self.functions.live.retain(|_, (_, function)| function.module != module);
    }

    pub(crate) fn function(&mut self, gpu: Gpu, module: usize, name: &CStr) -> Outcome<usize> {
        let loaded = self.modules.get(gpu, module);
        // SAFETY: these are the types of the shim's functions.
        let (entry, static_shared_bytes) = unsafe {
            let entry = loaded.library.get(&[b"simulated_entry_", name.to_bytes()].concat());
            (*entry.map_err(|_| code::NOT_FOUND)?, (loaded.start_block)(ptr::null_mut(), true))
        };
        let all = if gpu.vendor == Vendor::Cuda { SHARED_BYTES_BY_DEFAULT } else { SHARED_BYTES };
        let dynamic_shared_limit =
            all.checked_sub(static_shared_bytes).ok_or(code::INVALID_VALUE)?;
        Ok(self
            .functions
            .insert(gpu, Function { module, entry, static_shared_bytes, dynamic_shared_limit }))
    }

    pub(crate) fn function_attribute(
        &mut self,
        gpu: Gpu,
        function: usize,
        which: u32,
    ) -> Outcome<i32> {
        let function = self.functions.get(gpu, function);
        Ok(match which {
            0 => BLOCK_THREADS as i32,
            1 => function.static_shared_bytes as i32,
            4 => 32,
            _ => fault(format!("attribute {which} of a function is not simulated")),
        })
    }

    pub(crate) fn allow_dynamic_shared(
        &mut self,
        gpu: Gpu,
        function: usize,
        bytes: usize,
    ) -> Outcome {
        let function = self.functions.get(gpu, function);
        if bytes > SHARED_BYTES - function.static_shared_bytes {
            return Err(code::INVALID_VALUE);
        }
        function.dynamic_shared_limit = bytes;
        Ok(())
    }

    pub(crate) unsafe fn launch(
        &mut self,
        gpu: Gpu,
        [function, stream]: [usize; 2],
        shape: Shape,
        parameters: *const *const u8,
    ) -> Outcome {
        let (function, Shape { grid, block, shared_bytes }) =
            (self.functions.get(gpu, function).clone(), shape);
        let fits = |axis: usize| {
            (1..=GRID[axis]).contains(&grid[axis])
                && (1..=block_size(gpu.vendor)[axis]).contains(&block[axis])
                && (gpu.vendor == Vendor::Cuda || grid[axis].checked_mul(block[axis]).is_some())
        };
        if !(0..3).all(fits)
            || block.iter().product::<u32>() > BLOCK_THREADS
            || shared_bytes as usize > function.dynamic_shared_limit
        {
            fault(format!(
                "beyond the limits: {grid:?} blocks of {block:?}, sharing {shared_bytes} bytes"
            ));
        }
        // SAFETY: the sizes end in a zero, and the caller of the driver has an argument for each.
        let arguments = unsafe {
            let sizes = (function.entry)(ptr::null());
            let sizes = (0..).map(|at| (at, *sizes.add(at))).take_while(|&(_, size)| size > 0);
            sizes
                .map(|(at, size)| slice::from_raw_parts(*parameters.add(at), size).to_vec())
                .collect()
        };
        self.enqueue(gpu, stream, Work::Launch(Launch { function, shape, arguments }))
    }
}

/// Its first fields must match `Host` in `shim.h`.
#[repr(C)]
struct Host {
    thread: [u32; 3],
    block: [u32; 3],
    block_size: [u32; 3],
    grid_size: [u32; 3],
    dynamic_shared_bytes: usize,
    barrier: unsafe extern "C" fn(*mut Host, i32),
    reach: unsafe extern "C" fn(*mut Host, usize, usize, *mut [usize; 2]),
    fault: unsafe extern "C" fn(*mut Host, *const c_char),
    breaks_shuffles: bool,
    running: *const Yielder<(), i32>,
    machine: *const Machine,
    gpu: Gpu,
}

unsafe extern "C" fn barrier(host: *mut Host, site: i32) {
    // SAFETY: the host outlives its fibres, and `running` is the one that called.
    unsafe {
        let running = (*host).running;
        (*running).suspend(site);
        (*host).running = running;
    }
}

unsafe extern "C" fn reach(host: *mut Host, start: usize, len: usize, block: *mut [usize; 2]) {
    // SAFETY: the machine outlives the launch.
    unsafe {
        let range = (*(*host).machine).check_access((*host).gpu, start, len);
        *block = [range.start, range.end];
    }
}

unsafe extern "C" fn kernel_fault(host: *mut Host, problem: *const c_char) {
    // SAFETY: the shim passes its host, and a literal.
    let (problem, host) = unsafe { (CStr::from_ptr(problem).to_string_lossy(), &*host) };
    fault(format!("{problem}, in thread {:?} of block {:?}", host.thread, host.block));
}

fn positions([grid_x, grid_y, grid_z]: [u32; 3]) -> impl DoubleEndedIterator<Item = [u32; 3]> {
    (0..grid_z)
        .flat_map(move |z| (0..grid_y).flat_map(move |y| (0..grid_x).map(move |x| [x, y, z])))
}

/// It yields the site of each barrier that it reaches. A negative site is a wait for the warp alone.
type Fibre = Coroutine<(), i32, (), DefaultStack>;
/// The fibres of a warp, each with its thread's position.
type Warp = Vec<([u32; 3], Fibre)>;

impl Launch {
    pub(crate) fn run(&self, machine: &Machine, gpu: Gpu) {
        let Some((_, module)) = machine.modules.live.get(&self.function.module) else {
            fault("use after free: a kernel's module was unloaded before it ran");
        };
        let Shape { grid, block, shared_bytes } = self.shape;
        let host = &raw mut *Box::leak(Box::new(Host {
            thread: [0; 3],
            block: [0; 3],
            block_size: block,
            grid_size: grid,
            dynamic_shared_bytes: shared_bytes as usize,
            barrier,
            reach,
            fault: kernel_fault,
            breaks_shuffles: SETTINGS.breaks_shuffles,
            running: ptr::null(),
            machine,
            gpu,
        }));
        let arguments: Vec<_> = self.arguments.iter().map(|bytes| bytes.as_ptr()).collect();
        let threads: Vec<_> = positions(block).collect();
        let warps = threads.chunks(warp_threads(gpu.vendor) as usize);
        let mut warps: Vec<_> = warps.map(<[_]>::to_vec).collect();
        // SAFETY: the machine is locked, so nothing else is in the module, and only this frees the host.
        unsafe {
            for (number, position) in positions(grid).rev().enumerate() {
                (*host).block = position;
                (module.start_block)(host, number == 0);
                // Code that lacks a barrier may work in one order of the threads, but not in both,
                // so the order alternates between blocks.
                warps.reverse();
                warps.iter_mut().for_each(|warp| warp.reverse());
                self.run_block(host, &warps, arguments.as_ptr());
            }
            drop(Box::from_raw(host));
        }
    }

    unsafe fn run_block(
        &self,
        host: *mut Host,
        warps: &[Vec<[u32; 3]>],
        arguments: *const *const u8,
    ) {
        thread_local!(static STACKS: RefCell<Vec<DefaultStack>> = RefCell::default());
        let entry = self.function.entry;
        let start = |&thread: &[u32; 3]| {
            let stack = STACKS.with_borrow_mut(Vec::pop);
            let stack = stack.unwrap_or_else(|| DefaultStack::new(STACK_BYTES).expect("a stack"));
            // SAFETY: the host and the arguments outlive the fibre, which ends in this function.
            let body = move |yielder: &Yielder<(), i32>, ()| unsafe {
                (*host).running = yielder;
                entry(arguments);
            };
            (thread, Fibre::with_stack(stack, body))
        };
        let expect_same = |first_stop: &mut Option<_>, stop: CoroutineResult<i32, ()>| {
            let first = *first_stop.get_or_insert(stop);
            if first != stop {
                let is_in_warp = |stop| matches!(stop, CoroutineResult::Yield(..0));
                let problem = match is_in_warp(first) || is_in_warp(stop) {
                    true => c"divergent warp operation",
                    false => c"divergent barrier",
                };
                // SAFETY: no fibre is running.
                unsafe { kernel_fault(host, problem.as_ptr()) };
            }
        };
        // Runs a warp to the block's next barrier, or to its end. Other warps do not advance
        // meanwhile, so code that takes a warp's operation for a barrier of the block fails.
        let advance = |warp: &mut Warp| loop {
            let mut first_stop = None;
            for (thread, fibre) in &mut *warp {
                // SAFETY: no fibre is running.
                unsafe { (*host).thread = *thread };
                expect_same(&mut first_stop, fibre.resume(()));
            }
            match first_stop.expect("no warp is empty") {
                CoroutineResult::Yield(..0) => {}
                stop => break stop,
            }
        };
        // Advances each warp, and returns those that stopped at a barrier.
        let phase = |warps: &mut dyn Iterator<Item = Warp>| {
            let (mut waiting, mut first_stop) = (Vec::new(), None);
            for mut warp in warps {
                let stop = advance(&mut warp);
                expect_same(&mut first_stop, stop);
                match stop {
                    CoroutineResult::Yield(_) => waiting.push(warp),
                    CoroutineResult::Return(()) => STACKS.with_borrow_mut(|all| {
                        all.extend(warp.into_iter().map(|(_, fibre)| fibre.into_stack()))
                    }),
                }
            }
            waiting
        };
        let mut waiting = phase(&mut warps.iter().map(|warp| warp.iter().map(start).collect()));
        while !waiting.is_empty() {
            waiting = phase(&mut waiting.into_iter());
        }
    }
}
