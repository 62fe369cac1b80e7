//! A kernel that every device runs: in the dialect on a GPU, and as a closure on the CPU.

use core_types::{
    Argument, Buffer, Device, Event, Kernel, KernelSource, Launch, ParameterType, Queue, Result,
    WorkGroup,
};

const TEXT: &str = "KERNEL {
    if (!IN_RANGE) return;
    idx at = (GLOBAL_Z * args.size[1] + GLOBAL_Y) * args.size[0] + GLOBAL_X;
    store_i32(args.to, at, i32(u32(load_i32(args.from, at)) * u32(args.factor) + u32(at)));
}";

fn on_host(group: &mut WorkGroup<'_>) {
    let [_, _, Argument::I32(factor), Argument::Indices(size)] = *group.arguments() else {
        unreachable!("the launch checks the types")
    };
    for [x, y, z] in group.threads() {
        let at = (z * size[1] as usize + y) * size[0] as usize + x;
        group.store(1, at, expected(group.load(0, at), factor, at));
    }
}

pub(super) fn expected(value: i32, factor: i32, at: usize) -> i32 {
    value.wrapping_mul(factor).wrapping_add(at as i32)
}

/// The same kernel in whichever of the two forms `device` takes.
pub(super) fn either(
    device: &Device,
    name: &str,
    text: &str,
    closure: fn(&mut WorkGroup<'_>),
) -> KernelSource {
    match device.is_cpu() {
        true => KernelSource::closure(name, closure),
        false => KernelSource::dialect(name, text),
    }
}

pub(super) fn source(device: &Device) -> KernelSource {
    (either(device, "step", TEXT, on_host).parameter("from", ParameterType::Input))
        .parameter("to", ParameterType::Output)
        .parameter("factor", ParameterType::I32)
        .array("size", ParameterType::Index, 2)
}

/// Sets each `i32` of `to` that the launch covers to [`expected`] of that of `from`.
///
/// # Safety
/// The buffers are the same or disjoint, and hold the launch's box in slices of `size`.
pub(super) unsafe fn launch(
    (queue, kernel): (&Queue, &Kernel),
    launch: &Launch<'_>,
    [from, to]: [&Buffer; 2],
    factor: i32,
    size: [usize; 2],
) -> Result<Event> {
    let size = size.map(|n| n as isize);
    let arguments = [from.into(), to.into(), factor.into(), Argument::Indices(&size)];
    // SAFETY: each thread uses only its own element, which the caller vouches for.
    unsafe { queue.launch(kernel, launch, &arguments) }
}
