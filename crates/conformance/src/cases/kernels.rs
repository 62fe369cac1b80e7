//! Launching kernels, on the devices that run them.

use anyhow::{Result, bail, ensure};
use core_tensor::{DType, Tensor};
use core_types::HostExecution;
use core_types::internal::{Argument, Kernel, KernelSource, KernelSpec, ParameterType};

use super::{Skip, expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("kernels": grids_beyond_the_limit, chain_of_writes_to_one_buffer, compiled_once, bad_launches_are_refused);

/// Sets each element of a box to `value * factor + position`.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Step {
    group_size: [u32; 3],
}

impl KernelSpec for Step {
    fn source(&self) -> KernelSource {
        let text = "KERNEL {
            if (GLOBAL_X >= args.size[0] || GLOBAL_Y >= args.size[1] || GLOBAL_Z >= args.size[2]) return;
            idx at = (GLOBAL_Z * args.size[1] + GLOBAL_Y) * args.size[0] + GLOBAL_X;
            store_i32(args.values, at, load_i32(args.values, at) * args.factor + at);
        }";
        KernelSource::new("step", text, self.group_size)
            .parameter("values", ParameterType::Output)
            .parameter("factor", ParameterType::Index)
            .array("size", ParameterType::Index, 3)
    }
}

fn kernel(fixture: &Fixture, group_size: [u32; 3]) -> Result<Kernel> {
    if fixture.device().capability::<HostExecution>().is_some() {
        bail!(Skip("the CPU runs native routines, not kernels"));
    }
    Ok(fixture.device().kernel(&Step { group_size })?)
}

/// `values` is contiguous `i32` of rank 3.
fn step(kernel: &Kernel, values: &Tensor, factor: isize) -> core_types::Result<()> {
    let size = [2, 1, 0].map(|axis| values.shape()[axis]);
    let arguments = [
        Argument::Buffer(values.buffer()),
        Argument::Indices(&[factor]),
        Argument::Indices(&size.map(|n| n as isize)),
    ];
    // SAFETY: each thread within the box uses only its own element.
    unsafe { values.queue().launch(kernel, size, &arguments) }.map(drop)
}

fn grids_beyond_the_limit(fixture: &Fixture) -> Result<()> {
    let kernel = kernel(fixture, [2, 1, 1])?;
    for shape in [[1, 1, 2 * 81_920 - 1], [1, 81_920, 3], [81_920, 1, 1], [0, 4, 4]] {
        let values = Tensor::zeros(&shape, DType::I32, &fixture.queue)?;
        // An element that two dispatches cover would get its position twice.
        step(&kernel, &values, 1)?;
        expect_equal(
            &values.to_vec()?,
            &(0..shape.iter().product::<usize>() as i32).collect::<Vec<_>>(),
        )?;
    }
    Ok(())
}

fn chain_of_writes_to_one_buffer(fixture: &Fixture) -> Result<()> {
    let kernel = kernel(fixture, [8, 4, 2])?;
    let (values, other_queue) =
        (Tensor::zeros(&[5, 9, 100], DType::I32, &fixture.queue)?, fixture.another_queue()?);
    let mut expected = vec![0_i32; 4500];
    for factor in 1..100 {
        step(
            &kernel,
            &values.to(if factor % 3 == 0 { &other_queue } else { &fixture.queue })?,
            factor as isize,
        )?;
        for (at, value) in (0..).zip(&mut expected) {
            *value = value.wrapping_mul(factor).wrapping_add(at);
        }
    }
    expect_equal(&values.to_vec()?, &expected)
}

fn compiled_once(fixture: &Fixture) -> Result<()> {
    kernel(fixture, [3, 1, 1])?;
    let before = fixture.device().kernel_stats();
    kernel(fixture, [3, 1, 1])?;
    ensure!(fixture.device().kernel_stats() == before, "the kernel was built again");
    Ok(())
}

fn bad_launches_are_refused(fixture: &Fixture) -> Result<()> {
    let kernel = kernel(fixture, [2, 1, 1])?;
    expect_error(
        fixture.device().kernel(&Step { group_size: [64, 64, 64] }),
        "work groups of [64, 64, 64]",
    )?;
    let on_host = Tensor::zeros(&[1, 1, 1], DType::I32, &core_types::Queue::cpu())?;
    expect_error(step(&kernel, &on_host, 1), "not compiled for cpu")?;
    let arguments =
        [Argument::Buffer(on_host.buffer()), Argument::Indices(&[1]), Argument::Indices(&[0; 3])];
    // SAFETY: the box is empty, so the kernel would touch nothing.
    expect_error(unsafe { fixture.queue.launch(&kernel, [1; 3], &arguments) }, "got cpu")
}
