//! Checks the driver calls that a queue's commands turn into.

use core_types::internal::Replay;
use core_types::{Buffer, Device, Kernel, Launch, ParameterType, Queue, QueueOptions, Rect};
use rspirv::dr::{self, Operand};
use rspirv::spirv::ExecutionMode;

use super::*;
use crate::spy::{Call, Spy};

/// A queue whose batches are never submitted by the timer, on a device that `adjust` has changed.
fn watched_queue(adjust: impl FnOnce(&mut Adapter)) -> Option<(Spy, Queue)> {
    let (spy, mut context) = Spy::open()?;
    adjust(&mut context.adapter);
    let device = Device::from_backend(VulkanBackend::new(context, Duration::from_secs(3600)));
    Some((spy, device.queue().unwrap()))
}

fn limit_work(most: u64) -> impl FnOnce(&mut Adapter) {
    move |adapter| adapter.limits.dispatch_work = Some(most)
}

/// A kernel that adds the last of its `floats` to each value.
fn adder(queue: &Queue, floats: usize) -> Kernel {
    let text = "KERNEL {
        if (IN_RANGE) store_f32(args.to, GLOBAL_X, load_f32(args.to, GLOBAL_X) + args.terms[LAST]);
    }";
    let source = (KernelSource::dialect("add", text).group_size([64, 1, 1]))
        .define("LAST", floats - 1)
        .parameter("to", ParameterType::Output)
        .array("terms", ParameterType::F32, floats);
    queue.device().compile(&source).unwrap()
}

fn add(kernel: &Kernel, values: &Buffer, terms: &[f32]) -> Result<core_types::Event> {
    let (threads, arguments) = ([values.len() / 4], [values.into(), terms.into()]);
    // SAFETY: there is one thread for each value.
    unsafe { values.queue().launch(kernel, &Launch::new(&threads), &arguments) }
}

fn zeros(queue: &Queue, count: usize) -> Buffer {
    let values = queue.allocate(4 * count).unwrap();
    queue.fill(&values, 0).unwrap().wait().unwrap();
    values
}

fn read<T: bytemuck::Pod>(buffer: &Buffer) -> Vec<T> {
    let mut values = vec![T::zeroed(); buffer.len() / size_of::<T>()];
    buffer.queue().download(buffer, bytemuck::cast_slice_mut(&mut values)).unwrap();
    values
}

#[test]
fn a_hundred_small_operations_take_four_submissions() {
    let Some((spy, queue)) = watched_queue(|_| ()) else { return };
    // Arguments this large go through memory, of which each command of a batch needs its own.
    for floats in [1, 1000] {
        let (kernel, values) = (adder(&queue, floats), zeros(&queue, 10));
        spy.take_calls();
        for term in 1..=100 {
            let _result = queue.allocate(40).unwrap();
            add(&kernel, &values, &vec![term as f32; floats]).unwrap();
        }
        assert_eq!(read::<f32>(&values), [5050.0; 10]);
        assert_eq!(spy.take_submissions().len(), 4);
    }
}

#[test]
fn arguments_are_pushed_up_to_the_limit_of_the_device() {
    let mut limit = 0;
    let Some((spy, queue)) = watched_queue(|adapter| limit = adapter.push_constant_bytes) else {
        return;
    };
    // The grid and the address take 48 bytes. No kernel has more than 4096 in all.
    for bytes in [limit, (limit + 8).min(4096)] {
        let (floats, values) = ((bytes - 48) / 4, zeros(&queue, 1));
        add(&adder(&queue, floats), &values, &vec![3.0; floats]).unwrap();
        assert_eq!(read::<f32>(&values), [3.0]);
        let pushed = if bytes <= limit { bytes as u32 } else { 8 };
        assert!(spy.take_calls().contains(&Call::Push { bytes: pushed }));
    }
}

#[test]
fn kernels_keep_nan_and_infinity_in_each_width_that_they_use() {
    let Some((spy, queue)) = watched_queue(|_| ()) else { return };
    let preserved_widths = |body: &str, uses_f64| {
        let source = KernelSource::dialect("square", format!("KERNEL {{ {body} }}"));
        let source = source.uses_f64(uses_f64).parameter("to", ParameterType::Output);
        let (kernel, values) = (queue.device().compile(&source).unwrap(), zeros(&queue, 2));
        let launch = Launch::new(&[1]).group_size(&[1]);
        // SAFETY: one thread stores at most eight bytes.
        unsafe { queue.launch(&kernel, &launch, &[(&values).into()]) }.unwrap();
        let find = |call| if let Call::Module(words) = call { Some(words) } else { None };
        let module = spy.take_calls().into_iter().find_map(find).unwrap();
        let preserve = Operand::ExecutionMode(ExecutionMode::SignedZeroInfNanPreserve);
        let modes = dr::load_words(module).unwrap().execution_modes;
        let preserving = modes.iter().filter(|mode| mode.operands[1] == preserve);
        let mut widths =
            Vec::from_iter(preserving.map(|mode| mode.operands[2].unwrap_literal_bit32()));
        widths.sort_unstable();
        widths
    };
    assert_eq!(
        preserved_widths("store_f32(args.to, 0, load_f32(args.to, 0) * 0.0f);", false),
        [32]
    );
    if queue.device().limits().computes_f64 {
        let mixed = "store_f64(args.to, 0, f64(load_f32(args.to, 0)));";
        assert_eq!(preserved_widths(mixed, true), [32, 64]);
    }
}

/// The work of ten groups of [`adder`].
const TEN_GROUPS: u64 = 10 * 64 * 256;

#[test]
fn a_long_launch_is_spread_over_submissions() {
    let Some((spy, queue)) = watched_queue(limit_work(TEN_GROUPS)) else { return };
    let timed = queue.device().queue_with(QueueOptions::default().timed()).unwrap();
    for queue in [queue, timed] {
        let (kernel, values) = (adder(&queue, 1), zeros(&queue, 25 * 64));
        spy.take_calls();
        add(&kernel, &values, &[2.0]).unwrap().wait().unwrap();
        let mut groups_by_submission = vec![0];
        for call in spy.take_calls() {
            match call {
                Call::Dispatch { groups } => *groups_by_submission.last_mut().unwrap() += groups,
                Call::Submit { .. } => groups_by_submission.push(0),
                _ => {}
            }
        }
        assert_eq!(groups_by_submission, [10, 10, 5, 0]);
        assert_eq!(read::<f32>(&values), [2.0; 25 * 64]);
    }
}

#[test]
fn a_long_graph_is_spread_over_submissions_of_which_the_last_completes_it() {
    let Some((spy, queue)) = watched_queue(limit_work(TEN_GROUPS)) else { return };
    let (kernel, values) = (adder(&queue, 1), zeros(&queue, 3 * 64));
    let ten_launches = || (0..10).try_for_each(|_| add(&kernel, &values, &[1.0]).map(drop));
    let replay = Replay::record(&queue, ten_launches).unwrap();
    // Recording ran nothing. This read also submits the fill, which would still wait in a batch.
    assert_eq!(read::<f32>(&values), [0.0; 3 * 64]);
    spy.take_calls();
    replay.run(&[]).unwrap().wait().unwrap();
    // Three launches of three groups fit in a submission.
    assert!(matches!(spy.take_submissions()[..], [None, None, None, Some(_)]));
    replay.run(&[]).unwrap();
    assert_eq!(read::<f32>(&values), [20.0; 3 * 64]);
}

#[test]
fn long_copies_and_fills_are_spread_over_submissions() {
    // This is the work of 16 KiB.
    let Some((spy, queue)) = watched_queue(limit_work(1 << 16)) else { return };
    let mut expected = Vec::from_iter((0..100_000_u32).map(|at| (at % 251) as u8));
    let [source, destination] = [(); 2].map(|()| queue.allocate(expected.len()).unwrap());
    queue.upload(&expected, &source).unwrap().wait().unwrap();
    let submissions = |event: Result<core_types::Event>| {
        event.unwrap().wait().unwrap();
        spy.take_submissions().len()
    };
    spy.take_calls();

    assert_eq!(submissions(queue.copy(&source, &destination)), 7);
    assert_eq!(submissions(queue.fill(&destination.slice(1..50_002).unwrap(), 7)), 4);
    let (from, to) = (Rect::new(&source, 30_000), Rect::new(&destination, 40_000));
    assert_eq!(submissions(queue.copy_rect(from, to, [20_000, 2, 1])), 4);

    let original = expected.clone();
    expected[1..50_002].fill(7);
    expected[..20_000].copy_from_slice(&original[..20_000]);
    expected[40_000..60_000].copy_from_slice(&original[30_000..50_000]);
    assert_eq!(read::<u8>(&destination), expected);
}
