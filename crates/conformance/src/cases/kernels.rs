//! Launching users' kernels.

use anyhow::{Result, bail, ensure};
use core_tensor::{DType, Tensor};
use core_types::{Argument, KernelSource, Launch, ParameterType, Queue, WorkGroup};

use super::{Skip, expect_equal, expect_error, step};
use crate::guarded::Fixture;

cases!("kernels":
    any_shape_gets_a_group_size,
    grids_beyond_the_limit,
    global_offset,
    chain_of_writes_to_one_buffer,
    dynamic_shared_memory,
    every_scalar_type,
    size_zero_orders_its_wait_list,
    each_device_compiles_once,
    bad_launches_are_refused,
    bad_text_is_refused,
);

/// Runs the `step` kernel once on a 3-D array of zeros, and checks that it changed exactly the
/// positions for which `is_covered` is true.
fn check_coverage(
    fixture: &Fixture,
    [width, height, depth]: [usize; 3],
    launch: &Launch<'_>,
    is_covered: impl Fn([usize; 3]) -> bool,
) -> Result<()> {
    let kernel = fixture.device().compile(&step::source(fixture.device()))?;
    let values = Tensor::zeros(&[width * height * depth], DType::I32, &fixture.queue)?;
    // An element that two threads cover would get its position twice.
    // SAFETY: every caller's launch is within the box.
    unsafe {
        step::launch((&fixture.queue, &kernel), launch, [values.buffer(); 2], 1, [width, height])?
    };
    let expected = (0..width * height * depth).map(|at| {
        if is_covered([at % width, at / width % height, at / width / height]) {
            at as i32
        } else {
            0
        }
    });
    expect_equal(&values.to_vec()?, &expected.collect::<Vec<_>>())
}

fn any_shape_gets_a_group_size(fixture: &Fixture) -> Result<()> {
    check_coverage(fixture, [1_000_003, 1, 1], &Launch::new(&[1_000_003]), |_| true)?;
    check_coverage(fixture, [257, 31, 1], &Launch::new(&[257, 31]), |_| true)?;
    check_coverage(fixture, [3, 5, 131], &Launch::new(&[3, 5, 131]), |_| true)
}

fn grids_beyond_the_limit(fixture: &Fixture) -> Result<()> {
    [[2 * 81_920 - 1, 1, 1], [3, 81_920, 1], [1, 1, 81_920], [4, 4, 0]].iter().try_for_each(
        |size| check_coverage(fixture, *size, &Launch::new(size).group_size(&[2, 1, 1]), |_| true),
    )
}

fn global_offset(fixture: &Fixture) -> Result<()> {
    let (offset, size) = ([5, 2, 1], [33, 7, 2]);
    check_coverage(fixture, [40, 10, 4], &Launch::new(&size).offset(&offset), |at| {
        (0..3).all(|axis| (offset[axis]..offset[axis] + size[axis]).contains(&at[axis]))
    })
}

fn chain_of_writes_to_one_buffer(fixture: &Fixture) -> Result<()> {
    let kernel = fixture.device().compile(&step::source(fixture.device()).group_size([8, 4, 2]))?;
    let (values, other_queue) =
        (Tensor::zeros(&[4500], DType::I32, &fixture.queue)?, fixture.another_queue()?);
    let (launch, mut expected) = (Launch::new(&[100, 9, 5]), vec![0_i32; 4500]);
    for factor in 1..100 {
        let queue = if factor % 3 == 0 { &other_queue } else { &fixture.queue };
        // SAFETY: the buffer has an element for each thread of the launch.
        unsafe { step::launch((queue, &kernel), &launch, [values.buffer(); 2], factor, [100, 9])? };
        for (at, value) in expected.iter_mut().enumerate() {
            *value = step::expected(*value, factor, at);
        }
    }
    drop(kernel);
    expect_equal(&values.to_vec()?, &expected)
}

fn dynamic_shared_memory(fixture: &Fixture) -> Result<()> {
    const REVERSE_EACH_GROUP: &str = "DYNAMIC_SHARED(i32, held);
    KERNEL {
        held[LOCAL_X] = load_i32(args.values, GLOBAL_X);
        BARRIER();
        store_i32(args.values, GLOBAL_X, held[GROUP_SIZE_X - 1 - LOCAL_X]);
    }";
    fn on_host(group: &mut WorkGroup<'_>) {
        for (local, [at, _, _]) in group.threads().enumerate() {
            group.shared_memory::<i32>()[local] = group.load(0, at);
        }
        for (local, [at, _, _]) in group.threads().enumerate() {
            let held = group.shared_memory::<i32>();
            let value = held[held.len() - 1 - local];
            group.store(0, at, value);
        }
    }
    let source = step::either(fixture.device(), "reverse", REVERSE_EACH_GROUP, on_host);
    let kernel = fixture.device().compile(&source.parameter("values", ParameterType::Output))?;
    for group in [1, 48, 128] {
        let mut expected: Vec<i32> = (0..384).collect();
        let values = Tensor::from_slice(&expected, &[384], &fixture.queue)?;
        let group_size = [group];
        let launch = Launch::new(&[384]).group_size(&group_size).shared_memory_bytes(4 * group);
        // SAFETY: the groups are whole, and each has an element of shared memory for each thread.
        unsafe { fixture.queue.launch(&kernel, &launch, &[values.buffer().into()])? };
        expected.chunks_mut(group as usize).for_each(<[i32]>::reverse);
        expect_equal(&values.to_vec()?, &expected)?;
    }
    Ok(())
}

fn every_scalar_type(fixture: &Fixture) -> Result<()> {
    use ParameterType::*;
    const TEXT: &str = "KERNEL {
        store_f64(args.seen, 0, f64(args.a)); store_f64(args.seen, 1, f64(args.b));
        store_f64(args.seen, 2, f64(args.c)); store_f64(args.seen, 3, args.d);
        store_f64(args.seen, 4, f64(args.e)); store_f64(args.seen, 5, f64(args.f));
    }";
    fn on_host(group: &mut WorkGroup<'_>) {
        use Argument::*;
        if let [_, I32(a), I64(b), U32(c), F64(d), F32(e), Index(f)] = *group.arguments() {
            let values = [a.into(), b as f64, c.into(), d, e.into(), f as f64];
            (0..6).for_each(|at| group.store(0, at, values[at]));
        }
    }
    if !fixture.device().limits().computes_f64 {
        bail!(Skip("the device has no f64"));
    }
    let parameters = [
        ("seen", Output),
        ("a", I32),
        ("b", I64),
        ("c", U32),
        ("d", F64),
        ("e", F32),
        ("f", Index),
    ];
    for wide in [false, true] {
        let source = step::either(fixture.device(), "scalars", TEXT, on_host).wide_indices(wide);
        let source = parameters.iter().fold(source, |all, &(name, kind)| all.parameter(name, kind));
        let seen = Tensor::zeros(&[6], DType::F64, &fixture.queue)?;
        let index: isize = if wide { -1 << 40 } else { -9 };
        let arguments = [
            seen.buffer().into(),
            Argument::I32(-7),
            Argument::I64(3 << 40),
            Argument::U32(u32::MAX),
            Argument::F64(0.1),
            Argument::F32(-2.5),
            Argument::Index(index),
        ];
        let kernel = fixture.device().compile(&source)?;
        // SAFETY: one thread stores the six elements.
        unsafe { fixture.queue.launch(&kernel, &Launch::new(&[1]), &arguments)? };
        let expected = [-7.0, (3_i64 << 40) as f64, u32::MAX.into(), 0.1, -2.5, index as f64];
        expect_equal(&seen.to_vec()?, &expected)?;
    }
    Ok(())
}

fn size_zero_orders_its_wait_list(fixture: &Fixture) -> Result<()> {
    let kernel = fixture.device().compile(&step::source(fixture.device()))?;
    let (earlier, empty) = (fixture.slow_command()?, fixture.queue.allocate(0)?);
    let queue = fixture.queue.after(std::slice::from_ref(&earlier))?;
    // SAFETY: the box is empty.
    unsafe { step::launch((&queue, &kernel), &Launch::new(&[0]), [&empty; 2], 1, [0; 2])? }
        .wait()?;
    ensure!(earlier.is_done()?, "the launch ended before its wait list");
    Ok(())
}

fn each_device_compiles_once(fixture: &Fixture) -> Result<()> {
    let cast = |queue: &Queue| -> Result<()> {
        let bytes = Tensor::from_slice(&[3_u8, 200], &[2], queue)?;
        expect_equal(&bytes.cast(DType::F32)?.to_vec()?, &[3.0_f32, 200.0])
    };
    // If the kernel cache's key left out the device, the cache would now hold another device's
    // kernel.
    fixture.other_devices.iter().try_for_each(|other| cast(&other.queue()?))?;
    cast(&fixture.queue)?;
    let before = fixture.device().kernel_stats();
    cast(&fixture.queue)?;
    ensure!(fixture.device().kernel_stats() == before, "the kernel was built again");
    Ok(())
}

fn bad_launches_are_refused(fixture: &Fixture) -> Result<()> {
    let (device, queue) = (fixture.device(), &fixture.queue);
    let kernel = device.compile(&step::source(device).group_size([2, 1, 1]))?;
    let values = Tensor::zeros(&[4], DType::I32, queue)?;
    let (line, ours) = (Launch::new(&[4]), values.buffer());
    // SAFETY: the buffers hold every launch's four elements.
    let attempt = |queue, launch, buffer| unsafe {
        step::launch((queue, &kernel), &launch, [buffer; 2], 1, [4, 1])
    };
    let limit = device.limits().shared_memory_bytes;
    for (launch, words) in [
        (Launch::new(&[]), "1 to 3 dimensions, not 0"),
        (Launch::new(&[4, 1, 1, 1]), "1 to 3 dimensions, not 4"),
        (line.offset(&[0, 0]), "the size has 1 dimensions, and the offset has 2"),
        (line.group_size(&[0]), "[0, 1, 1] are outside the device's limits"),
        (line.group_size(&[1 << 20]), "[1048576, 1, 1] are outside the device's limits"),
        (line.group_size(&[4]), "[4, 1, 1] were asked for, and the kernel has [2, 1, 1]"),
        (line.shared_memory_bytes(limit + 1), &format!("above the device's limit of {limit}")),
    ] {
        expect_error(attempt(queue, launch, ours), words)?;
    }
    let too_large = step::source(device).group_size([64, 64, 64]);
    expect_error(device.compile(&too_large), "work groups of [64, 64, 64]")?;
    let queues = fixture.other_devices.iter().map(|other| other.queue()?.allocate(16));
    for theirs in &queues.collect::<Result<Vec<_>, _>>()? {
        let other = theirs.device();
        expect_error(attempt(queue, line, theirs), &format!("from is a buffer on {other}"))?;
        expect_error(attempt(theirs.queue(), line, theirs), &format!("not compiled for {other}"))?;
    }
    expect_equal(&values.to_vec()?, &[0; 4])
}

fn bad_text_is_refused(fixture: &Fixture) -> Result<()> {
    let (device, is_cpu) = (fixture.device(), *fixture.device() == core_types::Device::cpu());
    let broken = KernelSource::dialect("broken", "KERNEL {\n    undeclared_name = 1;\n}");
    let words = if is_cpu { "does not support kernels in the dialect" } else { "undeclared_name" };
    expect_error(device.compile(&broken), words)?;
    let closure = device.compile(&KernelSource::closure("empty", |_| {}));
    if is_cpu { Ok(closure.map(drop)?) } else { expect_error(closure, "kernels that are closures") }
}
