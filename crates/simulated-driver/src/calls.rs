//! What happens around every call: counting, failing on request, and letting streams run.

use std::ffi::{CStr, c_char};

use crate::machine::{Gpu, Machine, Outcome, Vendor, code, machine};
use crate::memory::{Block, Kind};
use crate::settings::SETTINGS;
use crate::streams::Work;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FailureMode {
    /// The call does nothing if it is to fail.
    WithoutEffect,
    /// The call releases a resource, and does so even when it reports an error.
    AfterEffect,
}

/// Runs one call, with `gpu` current if the call needs a device.
pub(crate) fn call<T>(
    failing: FailureMode,
    gpu: Option<Gpu>,
    body: impl FnOnce(&mut Machine) -> Outcome<T>,
) -> Outcome<T> {
    let mut machine = machine();
    let is_counted = SETTINGS.counted.as_ref().is_none_or(|name| name == NAME.get());
    machine.calls += u64::from(is_counted);
    let number = Some(if is_counted { machine.calls } else { u64::MAX });
    if number == SETTINGS.failing_call || number == SETTINGS.losing_call {
        eprintln!("simulated driver: reached call {}, {}", machine.calls, NAME.get());
    }
    if number == SETTINGS.losing_call {
        gpu.into_iter().for_each(|gpu| machine.lose(gpu));
    }
    let failure = match gpu {
        Some(gpu) if machine.lost.contains(&gpu) => Some(code::ILLEGAL_ADDRESS),
        _ => (number == SETTINGS.failing_call).then_some(code::UNKNOWN),
    };
    if let (Some(code), FailureMode::WithoutEffect) = (failure, failing) {
        return Err(code);
    }
    let outcome = body(&mut machine);
    machine.maybe_run_early();
    failure.map_or(outcome, Err)
}

pub(crate) fn code_of(outcome: Outcome) -> u32 {
    outcome.err().unwrap_or(0)
}

/// Declares a vendor's functions. Each body gives an `Outcome`, and runs as `unsafe` code that
/// trusts its caller's pointers as the real function would.
macro_rules! exports {
    ($finish:path; $(fn $name:ident($($argument:tt: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unsafe_op_in_unsafe_fn)]
        unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
            crate::calls::NAME.set(stringify!($name));
            #[allow(clippy::redundant_closure_call, reason = "it catches `?`")]
            $finish((|| $body)())
        }
    )*};
}
pub(crate) use exports;

thread_local! {
    /// The function that this thread is in.
    pub(crate) static NAME: std::cell::Cell<&'static str> = const { std::cell::Cell::new("") };
}

/// A call that needs no device.
pub(crate) fn global<T>(body: impl FnOnce(&mut Machine) -> Outcome<T>) -> Outcome<T> {
    call(FailureMode::WithoutEffect, None, body)
}

pub(crate) fn on<T>(gpu: Gpu, body: impl FnOnce(&mut Machine, Gpu) -> Outcome<T>) -> Outcome<T> {
    call(FailureMode::WithoutEffect, Some(gpu), |machine| body(machine, gpu))
}

pub(crate) fn releasing(gpu: Gpu, body: impl FnOnce(&mut Machine, Gpu)) -> Outcome {
    call(FailureMode::AfterEffect, Some(gpu), |machine| {
        body(machine, gpu);
        Ok(())
    })
}

pub(crate) fn unless_idle(call: impl FnOnce() -> Outcome) -> Outcome {
    if SETTINGS.is_idle { Ok(()) } else { call() }
}

pub(crate) fn allocate(gpu: Gpu, kind: Kind, bytes: usize) -> Outcome<usize> {
    on(gpu, |machine, gpu| machine.arena.allocate(gpu, kind, bytes))
}

pub(crate) fn find_block(vendor: Vendor, address: usize) -> Outcome<Option<Block>> {
    global(|machine| {
        Ok(machine.arena.find(address).filter(|block| block.gpu.vendor == vendor).cloned())
    })
}

pub(crate) fn device_address(gpu: Gpu, host: usize) -> Outcome<usize> {
    let block = find_block(gpu.vendor, host)?.filter(|block| block.kind == Kind::Pinned);
    block.map(|_| host).ok_or(code::INVALID_VALUE)
}

/// Peer access works in one direction only, so that both ways of copying between devices are
/// exercised.
pub(crate) fn can_access_peer(from: i32, peer: i32) -> Outcome<i32> {
    global(|_| Ok(i32::from(from < peer)))
}

pub(crate) fn enqueue(gpu: Gpu, stream: usize, work: Work) -> Outcome {
    on(gpu, |machine, gpu| machine.enqueue(gpu, stream, work))
}

/// Writes a call's result to its out-parameter, unless the call failed.
pub(crate) unsafe fn write_out<T>(place: *mut T, outcome: Outcome<T>) -> Outcome {
    // SAFETY: the caller of the driver vouches for its pointer.
    outcome.map(|value| unsafe { place.write(value) })
}

pub(crate) unsafe fn write_name(place: *mut c_char, len: i32, name: &CStr) -> Outcome {
    let fits = usize::try_from(len).is_ok_and(|len| len > name.count_bytes());
    global(|_| fits.then_some(()).ok_or(code::INVALID_VALUE))?;
    // SAFETY: the caller of the driver vouches for `len` bytes.
    unsafe { place.copy_from(name.as_ptr(), name.count_bytes() + 1) };
    Ok(())
}

pub(crate) fn explain(code: u32) -> &'static CStr {
    match code {
        code::INVALID_VALUE => c"invalid argument",
        code::OUT_OF_MEMORY => c"out of memory",
        code::NO_BINARY_FOR_GPU => c"the image is not for this device",
        code::ILLEGAL_ADDRESS => c"an illegal address was used",
        _ => c"a simulated failure",
    }
}
