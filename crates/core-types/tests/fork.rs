//! The host's threads after `fork`.

use std::sync::Barrier;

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
