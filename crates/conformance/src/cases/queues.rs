//! Kinds of queue, events, and ordering by hand.

use std::slice;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use core_types::{Priority, QueueOptions};

use super::{LARGE, expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("queues":
    wait_lists,
    barrier_on_an_out_of_order_queue,
    one_queue_after_another,
    queues_of_two_devices_take_turns,
    polling_ends,
    priorities,
    timed_commands,
);

fn wait_lists(fixture: &Fixture) -> Result<()> {
    for options in [QueueOptions::new(), QueueOptions::new().out_of_order()] {
        let (queue, buffer) = (fixture.queue_with(options)?, fixture.queue.allocate(4)?);
        let earlier = [fixture.slow_command()?, fixture.slow_command()?];
        queue.after(&earlier)?.fill(&buffer, 1)?.wait()?;
        ensure!(earlier[0].is_done()? && earlier[1].is_done()?, "a fill overtook its wait list");
    }
    Ok(())
}

fn barrier_on_an_out_of_order_queue(fixture: &Fixture) -> Result<()> {
    let queue = fixture.queue_with(QueueOptions::new().out_of_order())?;
    for _ in 0..4 {
        let small = queue.allocate(4)?;
        let fills = (0..5).map(|value| queue.fill(&queue.allocate(LARGE)?, value));
        let earlier = fills.collect::<Result<Vec<_>, _>>()?;
        queue.barrier()?;
        // The first fill is on the barrier's own stream, and the others go to other streams.
        for at in 0..4 {
            queue.fill(&small.slice(at..=at)?, 0)?;
        }
        queue.fill(&queue.allocate(4)?, 0)?.wait()?;
        for event in &earlier {
            ensure!(event.is_done()?, "a fill overtook the barrier");
        }
    }
    Ok(())
}

fn one_queue_after_another(fixture: &Fixture) -> Result<()> {
    let others = fixture.other_devices.iter().chain([fixture.device()]);
    for other in others {
        let (first, second) = (other.queue()?, fixture.another_queue()?);
        let buffer = second.allocate(4)?;
        let earlier = first.fill(&first.allocate(LARGE)?, 1)?;
        second.wait_for(&first)?;
        second.fill(&buffer, 2)?.wait()?;
        ensure!(earlier.is_done()?, "a fill overtook the queue on {other}");
    }
    Ok(())
}

fn queues_of_two_devices_take_turns(fixture: &Fixture) -> Result<()> {
    for other in &fixture.other_devices {
        let queues = [fixture.another_queue()?, other.queue()?];
        let buffers = [queues[0].allocate(1 << 16)?, queues[1].allocate(1 << 16)?];
        let mut events = vec![queues[0].fill(&buffers[0], 0)?];
        // There are more commands than a stream can hold, so the host has to wait for room while
        // the two devices wait for each other.
        for turn in 1..150 {
            let queue = queues[turn % 2].after(slice::from_ref(&events[turn - 1]))?;
            events.push(queue.fill(&buffers[turn % 2], turn as u8)?);
        }
        events[149].wait()?;
        for event in &events {
            ensure!(event.is_done()?, "a turn with {other} was overtaken");
        }
    }
    Ok(())
}

fn polling_ends(fixture: &Fixture) -> Result<()> {
    let (event, start) = (fixture.slow_command()?, Instant::now());
    while !event.is_done()? {
        ensure!(start.elapsed() < Duration::from_secs(120), "polling alone never saw it end");
        std::thread::yield_now();
    }
    Ok(())
}

fn priorities(fixture: &Fixture) -> Result<()> {
    let buffer = fixture.queue.allocate(LARGE)?;
    for (value, priority) in [Priority::Low, Priority::High, Priority::Normal].iter().enumerate() {
        let queue = fixture.queue_with(QueueOptions::new().priority(*priority))?;
        queue.fill(&buffer.slice(value..)?, value as u8)?;
    }
    expect_equal(&fixture.download(&buffer.slice(..4)?)?, &[0, 1, 2, 2])
}

fn timed_commands(fixture: &Fixture) -> Result<()> {
    let (queue, buffer) =
        (fixture.queue_with(QueueOptions::new().timed())?, fixture.queue.allocate(LARGE)?);
    let start = Instant::now();
    let duration = queue.fill(&buffer, 1)?.duration()?;
    // The device's clock is not the host's, and may run a little faster.
    let bound = 2 * start.elapsed();
    ensure!(!duration.is_zero() && duration <= bound, "a fill took {duration:?}, of {bound:?}");
    expect_error(fixture.queue.fill(&buffer, 2)?.duration(), "not timed")
}
