//! Moving bytes, and the order in which that happens.

use std::thread;

use anyhow::{Result, ensure};
use core_types::MemoryKind;

use super::{LARGE, expect_equal, expect_error, random_bytes};
use crate::guarded::{Fixture, POISON};

cases!("runtime":
    transfers_of_any_size_and_alignment,
    fills_at_every_alignment,
    host_memory_changed_after_upload,
    write_after_reads_on_two_queues,
    buffer_dropped_while_in_use,
    threads_never_see_half_a_write,
    host_guards_wait_and_exclude,
    steady_loop_allocates_nothing,
    bad_commands_are_refused,
);

fn transfers_of_any_size_and_alignment(fixture: &Fixture) -> Result<()> {
    for len in [0, 1, 7, 4096, (33 << 20) + 3] {
        let bytes = random_bytes(len as u64, len);
        let buffer = fixture.queue.allocate(len + 3)?.slice(3..)?;
        fixture.queue.upload(&bytes, &buffer)?;
        expect_equal(&fixture.download(&buffer)?, &bytes)?;
    }
    Ok(())
}

fn fills_at_every_alignment(fixture: &Fixture) -> Result<()> {
    for (start, len) in (0..5).flat_map(|start| (0..11).map(move |len| (start, len))) {
        let buffer = fixture.queue.allocate(16)?;
        fixture.queue.fill(&buffer.slice(start..start + len)?, len as u8)?;
        let mut expected = [POISON; 16];
        expected[start..start + len].fill(len as u8);
        expect_equal(&fixture.download(&buffer)?, &expected)?;
    }
    Ok(())
}

fn host_memory_changed_after_upload(fixture: &Fixture) -> Result<()> {
    let (mut bytes, buffer) = (random_bytes(1, LARGE), fixture.queue.allocate(LARGE)?);
    let event = fixture.queue.upload(&bytes, &buffer)?;
    bytes.fill(0);
    drop(bytes);
    event.wait()?;
    ensure!(event.is_done()?, "an event is not done after it was waited for");
    expect_equal(&fixture.download(&buffer)?, &random_bytes(1, LARGE))
}

fn write_after_reads_on_two_queues(fixture: &Fixture) -> Result<()> {
    let (bytes, source) = (random_bytes(2, LARGE), fixture.queue.allocate(LARGE)?);
    fixture.queue.upload(&bytes, &source)?;
    let copies = [fixture.queue.allocate(LARGE)?, fixture.queue.allocate(LARGE)?];
    let readers = [fixture.another_queue()?, fixture.another_queue()?];
    for (reader, copy) in readers.iter().zip(&copies) {
        reader.copy(&source, copy)?;
    }
    fixture.queue.fill(&source, 0)?;
    copies.iter().try_for_each(|copy| expect_equal(&fixture.download(copy)?, &bytes))
}

fn buffer_dropped_while_in_use(fixture: &Fixture) -> Result<()> {
    // The fixture keeps guarded buffers alive to the end, so the source comes from a queue without
    // guards.
    let (owner, copy) = (fixture.device().queue()?, fixture.queue.allocate(LARGE)?);
    for value in 1..8 {
        let source = owner.allocate(LARGE)?;
        owner.fill(&source, value)?;
        fixture.queue.copy(&source, &copy)?;
        drop(source);
        owner.fill(&owner.allocate(LARGE)?, 0)?;
        expect_equal(&fixture.download(&copy)?, &vec![value; LARGE])?;
    }
    Ok(())
}

fn threads_never_see_half_a_write(fixture: &Fixture) -> Result<()> {
    let pair =
        [fixture.queue.allocate(1 << 18)?, fixture.queue.allocate_in(MemoryKind::Pinned, 1 << 18)?];
    let work = |number: u8| -> Result<()> {
        let queue = fixture.another_queue()?;
        // Half of the threads name the buffers in the other order.
        let [first, second] = [number % 2, 1 - number % 2].map(|at| &pair[usize::from(at)]);
        for _ in 0..20 {
            queue.fill(first, number)?;
            queue.copy(first, second)?;
            let bytes = pair[1].read()?;
            ensure!(bytes.iter().all(|&byte| byte == bytes[0]), "two writes are mixed");
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..4).map(|number| scope.spawn(move || work(number))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a thread panicked"))
    })
}

fn host_guards_wait_and_exclude(fixture: &Fixture) -> Result<()> {
    let (queue, pinned) = (&fixture.queue, fixture.queue.allocate_in(MemoryKind::Pinned, LARGE)?);
    queue.fill(&pinned, 7)?;
    let (front, back) = (pinned.slice(..8)?, pinned.slice(8..)?);
    let guard = front.read()?;
    expect_equal(&guard, &[7; 8])?;
    expect_error(queue.fill(&pinned, 0), "held by a host guard")?;
    expect_error(pinned.write(), "held by a host guard")?;
    queue.copy(&front, &queue.allocate(8)?)?;
    queue.fill(&back, 1)?;
    drop(guard);
    front.write()?.fill(1);
    expect_equal(&fixture.download(&pinned)?, &vec![1; LARGE])
}

fn steady_loop_allocates_nothing(fixture: &Fixture) -> Result<()> {
    // Guarded buffers never return to the pool, so this uses a queue without guards.
    let queue = fixture.device().queue()?;
    let round = || -> Result<u64> {
        let (buffer, mut bytes) = (queue.allocate(100_000)?, vec![0; 100_000]);
        queue.upload(&bytes, &buffer)?.wait()?;
        queue.download(&buffer, &mut bytes)?;
        Ok(fixture.device().memory_stats().driver_allocations)
    };
    let counts = (0..20).map(|_| round()).collect::<Result<Vec<_>>>()?;
    ensure!(counts[0] == counts[19], "the count of allocations grew: {counts:?}");
    Ok(())
}

fn bad_commands_are_refused(fixture: &Fixture) -> Result<()> {
    let (queue, buffer) = (&fixture.queue, fixture.queue.allocate(16)?);
    expect_error(queue.copy(&buffer, &queue.allocate(15)?), "has 16 bytes and the destination 15")?;
    expect_error(queue.copy(&buffer.slice(..9)?, &buffer.slice(7..)?), "overlaps the source")?;
    expect_error(queue.upload(&[0; 3], &buffer), "has 3 bytes and the destination 16")?;
    expect_error(buffer.slice(8..17), "8..17 is not within 0..16")?;
    for absurd in [usize::MAX, usize::MAX / 4] {
        expect_error(fixture.device().queue()?.allocate(absurd), " bytes")?;
    }
    expect_equal(&fixture.download(&buffer)?, &[POISON; 16])
}
