//! Results must not depend on how a device splits long commands, or batches short ones.

use anyhow::Result;
use core_tensor::{DType, Tensor};
use core_types::Launch;

use super::{expect_equal, step};
use crate::guarded::Fixture;

cases!("submissions": a_launch_split_by_its_work, small_commands_on_two_queues);

fn a_launch_split_by_its_work(fixture: &Fixture) -> Result<()> {
    // The claimed work is several times the limit of the largest GPU.
    let (size, count) = ([1001, 97, 5], 1001 * 97 * 5);
    let launch = Launch::new(&size).work_per_thread(1 << 21);
    let kernel = fixture.device().compile(&step::source(fixture.device()))?;
    let values = Tensor::zeros(&[count], DType::I32, &fixture.queue)?;
    // An element that two dispatches cover would get its position twice. SAFETY: the buffer has an
    // element for each thread of the launch.
    unsafe {
        step::launch((&fixture.queue, &kernel), &launch, [values.buffer(); 2], 1, [1001, 97])?
    };
    expect_equal(&values.to_vec()?, &Vec::from_iter(0..count as i32))
}

/// Runs of 1 to 40 launches alternate between two queues, so that runs end at every position in a
/// batch. Each launch depends on the one before.
fn small_commands_on_two_queues(fixture: &Fixture) -> Result<()> {
    let kernel = fixture.device().compile(&step::source(fixture.device()))?;
    let queues = [fixture.queue.clone(), fixture.another_queue()?];
    let values = Tensor::zeros(&[16], DType::I32, &fixture.queue)?;
    let (launch, mut expected) = (Launch::new(&[16]), [0; 16]);
    for length in 1..=40 {
        for factor in (3..).step_by(2).take(length) {
            let runner = (&queues[length % 2], &kernel);
            // SAFETY: the buffer has an element for each thread of the launch.
            unsafe { step::launch(runner, &launch, [values.buffer(); 2], factor, [16, 1])? };
            expected = std::array::from_fn(|at| step::expected(expected[at], factor, at));
        }
        if length % 7 == 0 {
            expect_equal(&values.to_vec()?, &expected)?;
        }
    }
    expect_equal(&values.to_vec()?, &expected)
}
