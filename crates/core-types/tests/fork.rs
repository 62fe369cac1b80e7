//! The host's threads and buffers after `fork`.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use core_types::Queue;
use core_types::internal::for_each;

#[test]
fn a_forked_child_gets_threads_of_its_own() {
    core_types::set_num_threads(3);
    // This ends only if three threads work at once.
    let meet = || {
        let barrier = Barrier::new(3);
        for_each(0..3, |_| _ = barrier.wait());
    };
    meet();
    assert!(test_support::passes_in_forked_child(meet));
    meet();
}

#[test]
fn a_buffer_that_was_busy_at_the_fork_gives_a_result_or_an_error() {
    let (queue, is_done) = (Queue::cpu(), AtomicBool::new(false));
    let buffer = queue.allocate(8).unwrap();
    let in_child = || {
        if let Err(error) = buffer.read() {
            assert!(error.to_string().contains("when the process forked"), "{error}");
        }
        queue.fill(&queue.allocate(8).unwrap(), 1).unwrap();
        queue.device().release_memory().unwrap();
    };
    let passed = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                queue.copy(&queue.allocate(8).unwrap(), &buffer).unwrap();
            }
        });
        let passed = (0..200).all(|_| test_support::passes_in_forked_child(in_child));
        is_done.store(true, Ordering::Relaxed);
        passed
    });
    assert!(passed);
}
