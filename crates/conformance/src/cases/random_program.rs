//! Random commands on several queues must give the same result as running them one at a time.

use anyhow::Result;
use core_types::{Buffer, Launch, MemoryKind, Priority, QueueOptions};

use super::{expect_equal, random_bytes, step};
use crate::guarded::{Fixture, POISON};

cases!("runtime": random_program_on_three_queues);

const WORDS: usize = 1 << 14;

fn random_program_on_three_queues(fixture: &Fixture) -> Result<()> {
    let queues = [
        fixture.queue.clone(),
        fixture.queue_with(QueueOptions::new().priority(Priority::High))?,
        fixture.queue_with(QueueOptions::new().out_of_order())?,
    ];
    let kernel = fixture.device().compile(&step::source(fixture.device()))?;
    let kinds = [MemoryKind::Device, MemoryKind::Device, MemoryKind::Pinned];
    let allocate = |&kind: &MemoryKind| fixture.queue.allocate_in(kind, 4 * WORDS);
    let buffers: Vec<Buffer> = kinds.iter().map(allocate).collect::<Result<_, _>>()?;
    let mut model = vec![vec![i32::from_ne_bytes([POISON; 4]); WORDS]; kinds.len()];
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..600 {
        let (queue, len) = (&queues[random.usize(..3)], random.usize(..WORDS / 2));
        let [(from, source), (to, target)] =
            [(); 2].map(|()| (random.usize(..kinds.len()), random.usize(..WORDS - len)));
        let slice = |which: usize, start| buffers[which].slice(4 * start..4 * (start + len));
        let (input, output) = (slice(from, source)?, slice(to, target)?);
        let (read, value) = (&model[from][source..source + len], random.i32(..));
        let written = match random.u8(..16) {
            0 => {
                expect_equal(&fixture.download(&input)?, bytemuck::cast_slice(read))?;
                continue;
            }
            1..4 => queue.fill_pattern(&output, &value.to_ne_bytes()).map(|_| vec![value; len])?,
            4..9 if !input.overlaps(&output) => {
                queue.copy(&input, &output).map(|_| read.to_vec())?
            }
            9..14 if !input.overlaps(&output) => {
                let size = [len];
                // SAFETY: the buffers are disjoint, and each is one row of the launch.
                unsafe {
                    let operands = [&input, &output];
                    step::launch((queue, &kernel), &Launch::new(&size), operands, value, [len, 1])?
                };
                read.iter().enumerate().map(|(at, &old)| step::expected(old, value, at)).collect()
            }
            _ => {
                let bytes = random_bytes(value as u64, 4 * len);
                queue.upload(&bytes, &output).map(|_| bytemuck::pod_collect_to_vec(&bytes))?
            }
        };
        model[to][target..target + len].copy_from_slice(&written);
    }
    buffers.iter().zip(&model).try_for_each(|(buffer, words)| {
        expect_equal(&fixture.download(buffer)?, bytemuck::cast_slice(words))
    })
}
