//! Checks the waits and allocations that the runtime asks of a backend. A real backend would hide
//! mistakes by finishing its work too soon.

mod scripted;

use std::sync::OnceLock;

use core_types::internal::DetachedBuffer;
use core_types::{Error, Queue, QueueOptions};
use scripted::{CAPACITY, Driver};

fn queues<const N: usize>() -> (Driver, [Queue; N]) {
    let driver = Driver::default();
    let device = driver.open();
    (driver, [(); N].map(|()| device.queue().unwrap()))
}

#[test]
fn a_write_waits_for_the_reads_on_every_queue() {
    let (driver, [a, b, c]) = queues();
    let [shared, first, second] = [(); 3].map(|()| a.allocate(8).unwrap());
    a.copy(&shared, &first).unwrap();
    b.copy(&shared, &second).unwrap();
    c.fill(&shared, 0).unwrap();
    a.copy(&shared, &first).unwrap();
    assert_eq!(driver.state().waits, [vec![], vec![], vec![(0, 1), (1, 1)], vec![(0, 1), (2, 1)]]);
}

#[test]
fn only_unfinished_commands_on_the_same_bytes_are_waited_for() {
    let (driver, [a, b]) = queues();
    let buffer = a.allocate(12).unwrap();
    a.fill(&buffer.slice(..4).unwrap(), 0).unwrap().wait().unwrap();
    a.fill(&buffer.slice(4..6).unwrap(), 0).unwrap();
    a.fill(&buffer.slice(6..8).unwrap(), 0).unwrap();
    b.fill(&buffer.slice(..4).unwrap(), 0).unwrap();
    b.fill(&buffer.slice(8..).unwrap(), 0).unwrap();
    b.fill(&buffer.slice(5..7).unwrap(), 0).unwrap();
    let waits = driver.state().waits.clone();
    assert!(waits[..5].iter().all(Vec::is_empty), "{waits:?}");
    assert_eq!(waits[5], [(0, 3)]);
}

#[test]
fn a_dropped_buffer_is_not_reused_until_the_other_queue_is_done() {
    let (_driver, [a, b]) = queues();
    let blocks = || a.device().memory_stats().driver_allocations;
    let event = b.fill(&a.allocate(256).unwrap(), 0).unwrap();
    let _second = a.allocate(256).unwrap();
    assert!(blocks() == 2 && !event.is_done().unwrap());
    event.wait().unwrap();
    let _third = a.allocate(256).unwrap();
    assert_eq!(blocks(), 2);
}

#[test]
fn a_loop_of_large_operations_holds_two_results_and_never_waits() {
    const BYTES: usize = 512 << 20;
    let (driver, [queue]) = queues();
    let mut previous = queue.allocate(BYTES).unwrap();
    for _ in 0..50 {
        let next = queue.allocate(BYTES).unwrap();
        queue.copy(&previous, &next).unwrap();
        previous = next;
    }
    let state = driver.state();
    assert_eq!((state.peak_bytes, state.completed[0]), (2 * BYTES, 0));
}

#[test]
fn the_next_owner_of_a_block_follows_its_earlier_uses_on_any_queue() {
    let (driver, [a, b]) = queues();
    a.fill(&a.allocate(256).unwrap(), 0).unwrap();
    // The second owner never uses it, so the third must still follow the first.
    drop(a.allocate(256).unwrap());
    b.fill(&a.allocate(256).unwrap().slice(200..).unwrap(), 0).unwrap();
    assert_eq!(a.device().memory_stats().driver_allocations, 1);
    assert_eq!(driver.state().waits, [vec![], vec![(0, 1)]]);
}

#[test]
fn memory_that_another_queue_uses_is_bounded_too() {
    const BYTES: usize = 200 << 20;
    let (driver, [a, b]) = queues();
    for _ in 0..100 {
        b.fill(&a.allocate(BYTES).unwrap(), 0).unwrap();
    }
    let peak = driver.state().peak_bytes;
    assert!(peak <= 5 * BYTES, "{} blocks", peak / BYTES);
}

#[test]
fn sizes_that_never_return_are_not_held_by_a_host_that_runs_ahead() {
    let (driver, [queue]) = queues();
    let sizes = (100..200).map(|size| size << 21);
    for bytes in sizes.clone() {
        queue.fill(&queue.allocate(bytes).unwrap(), 0).unwrap();
    }
    let (peak, largest) = (driver.state().peak_bytes, sizes.max().unwrap());
    assert!(peak <= 7 * largest, "{} blocks", peak / largest);
}

#[test]
fn memory_that_commands_or_the_pool_hold_is_recovered_before_giving_up() {
    let (_driver, [queue]) = queues();
    queue.fill(&queue.allocate(CAPACITY / 2).unwrap(), 0).unwrap();
    drop(queue.allocate(CAPACITY / 4).unwrap());
    let all = queue.allocate(CAPACITY).unwrap();
    assert!(matches!(queue.allocate(1), Err(Error::OutOfMemory { .. })));
    drop(all);
    queue.allocate(1).unwrap();
}

#[test]
fn releasing_memory_frees_what_commands_caches_and_the_pool_hold() {
    let (driver, [queue]) = queues();
    let (device, kept) = (queue.device(), queue.allocate(256).unwrap());
    queue.fill(&queue.allocate(256).unwrap(), 0).unwrap();
    drop(queue.allocate(512).unwrap());
    let table = queue.allocate(256).unwrap().detach();
    device.attachment::<OnceLock<DetachedBuffer>>().set(table).unwrap();
    device.release_memory().unwrap();
    assert_eq!(driver.state().allocated_bytes, kept.len());
}

#[test]
fn a_host_that_outruns_the_device_waits() {
    let (driver, [queue]) = queues();
    for _ in 0..1000 {
        queue.fill(&queue.allocate(256).unwrap(), 0).unwrap();
    }
    let completed = driver.state().completed[0];
    assert!((900..990).contains(&completed), "it waits, but not for every command: {completed}");
}

#[test]
fn a_refused_command_is_never_waited_for() {
    let (driver, [a, b]) = queues();
    let buffer = a.allocate(8).unwrap();
    driver.state().refuses_commands = true;
    a.fill(&buffer, 0).unwrap_err();
    driver.state().refuses_commands = false;
    b.fill(&buffer, 0).unwrap();
    assert_eq!(driver.state().waits, [vec![]]);
}

#[test]
fn a_device_finishes_its_work_and_frees_everything_when_it_closes() {
    let (driver, [a, b]) = queues();
    b.fill(&a.allocate(8).unwrap(), 0).unwrap();
    drop((a, b));
    let state = driver.state();
    assert_eq!((&state.completed[..], state.allocated_bytes), (&[0, 1][..], 0));
}

#[test]
fn of_several_events_from_one_stream_only_the_newest_is_waited_for() {
    let (driver, [a, b]) = queues();
    let buffers = [(); 3].map(|()| a.allocate(8).unwrap());
    let events = buffers.each_ref().map(|buffer| a.fill(buffer, 0).unwrap());
    let [first, second, third] = events;
    b.after(&[first, third, second]).unwrap().fill(&b.allocate(8).unwrap(), 0).unwrap();
    assert_eq!(driver.state().waits[3], [(0, 3)]);
}

#[test]
fn an_out_of_order_queue_spreads_what_is_independent_until_a_barrier() {
    let driver = Driver::default();
    let queue = driver.open().queue_with(QueueOptions::new().out_of_order()).unwrap();
    let [first, second, third] = [(); 3].map(|()| queue.allocate(8).unwrap());
    for buffer in [&first, &second, &first] {
        queue.fill(buffer, 0).unwrap();
    }
    queue.barrier().unwrap();
    queue.fill(&third, 0).unwrap();
    let expected = [vec![], vec![], vec![(0, 1)], vec![(0, 2), (1, 1)], vec![(0, 3)]];
    assert_eq!(driver.state().waits, expected);
}

#[test]
fn a_wait_for_another_device_is_a_gate_that_opens_after_its_work() {
    let ((ours, [waiting]), (theirs, [awaited])) = (queues(), queues());
    awaited.fill(&awaited.allocate(8).unwrap(), 0).unwrap();
    // While this is held, nothing can see the other device's command complete, so a host that
    // waited would hang.
    let stalled = theirs.state();
    let event = waiting.wait_for(&awaited).unwrap();
    assert!(!event.is_done().unwrap() && ours.state().opened_gates.is_empty());
    drop(stalled);
    drop((event, waiting));
    assert_eq!((ours.state().opened_gates.clone(), theirs.state().completed[0]), (vec![1], 1));
}
