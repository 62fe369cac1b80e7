//! Estimating how long commands take, and splitting those that are too long for one submission.
//!
//! A driver resets a GPU whose submission has not ended after about two seconds. Work is counted in
//! the unit of `Launch::work_per_thread`, which is roughly one arithmetic operation.

use std::ops::Range;

use core_types::internal::{Command, Region};
use core_types::{DeviceClass, Result};

/// Copying a byte reads it and writes it, and moving a byte costs about two operations.
const WORK_PER_BYTE: u64 = 4;
/// The bus to the host is far slower than a discrete GPU's own memory.
const WORK_PER_HOST_BYTE: u64 = 64;
/// Every command, and every row of a copy, costs the GPU some time however small it is.
const WORK_PER_COMMAND: u64 = 1 << 12;

/// The most work in one submission.
///
/// Each value is about a fifth of a second on the slowest GPUs of its kind, and still milliseconds
/// on the fastest, where a submission costs microseconds. Vulkan does not report a GPU's speed, but
/// only fast cards have much memory. An emulator counts as a small GPU, so that tests cover the
/// splitting.
pub(crate) fn max_submission_work(class: DeviceClass, memory_bytes: Option<u64>) -> u64 {
    match class {
        DeviceClass::DiscreteGpu if memory_bytes >= Some(10 << 30) => 1 << 38,
        DeviceClass::DiscreteGpu => 1 << 36,
        _ => 1 << 32,
    }
}

/// The estimated work of `command`, which must not be a replay: a graph stores the work of its own
/// parts.
pub(crate) fn estimate(command: &Command<'_>) -> u64 {
    let work = match *command {
        Command::Dispatch(dispatch) => dispatch.work,
        Command::Copy { source, destination } => {
            destination.len as u64 * work_per_byte(&[source, destination])
        }
        Command::Fill { destination, .. } => destination.len as u64 * work_per_byte(&[destination]),
        Command::CopyRows { source, destination, rows } => {
            let row = rows.bytes as u64 * work_per_byte(&[source, destination]) + WORK_PER_COMMAND;
            rows.axes.iter().fold(row, |all, axis| all * axis.count as u64)
        }
        Command::Marker | Command::Gate { .. } => return 0,
        Command::Replay { .. } => unreachable!("the caller takes a replay apart"),
        Command::Gemm { .. } => unreachable!("Vulkan has no BLAS"),
        Command::Native(_) | Command::Follow(_) => unreachable!("Vulkan offers no interop"),
    };
    work.max(WORK_PER_COMMAND)
}

/// Calls `take` with commands that together do `command`, and with the work of each. They may run
/// in any order. Only a dispatch can exceed `most`: the runtime has already split it, if it can be.
pub(crate) fn split(
    command: &Command<'_>,
    most: u64,
    take: &mut impl FnMut(&Command<'_>, u64) -> Result<()>,
) -> Result<()> {
    let work = estimate(command);
    let mut take_piece = |piece: Command<'_>| take(&piece, estimate(&piece));
    match *command {
        Command::Copy { source, destination } if work > most => {
            ranges(destination.len, most / work_per_byte(&[source, destination])).try_for_each(
                |range| {
                    let [source, destination] = [source, destination].map(|all| part(all, &range));
                    take_piece(Command::Copy { source, destination })
                },
            )
        }
        Command::Fill { destination, word } if work > most => {
            ranges(destination.len, most / work_per_byte(&[destination])).try_for_each(|range| {
                take_piece(Command::Fill { destination: part(destination, &range), word })
            })
        }
        Command::CopyRows { source, destination, rows } if work > most => {
            rows.offsets().try_for_each(|[from, to]| {
                let source = part(source, &(from..from + rows.bytes));
                let destination = part(destination, &(to..to + rows.bytes));
                split(&Command::Copy { source, destination }, most, take)
            })
        }
        _ => take(command, work),
    }
}

fn work_per_byte(regions: &[Region<'_>]) -> u64 {
    let is_on_host = regions.iter().any(|region| region.memory.host_pointer().is_some());
    if is_on_host { WORK_PER_HOST_BYTE } else { WORK_PER_BYTE }
}

/// Cuts `0..len` into ranges of about `bytes`. Each boundary is a multiple of 4 bytes, as a fill
/// needs.
fn ranges(len: usize, bytes: u64) -> impl Iterator<Item = Range<usize>> {
    let step = (bytes as usize).next_multiple_of(4);
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

fn part<'a>(whole: Region<'a>, range: &Range<usize>) -> Region<'a> {
    Region { offset: whole.offset + range.start, len: range.len(), ..whole }
}
