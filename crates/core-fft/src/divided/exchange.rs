//! Copying a box of elements from one part to another, as rows of bytes.

use core_tensor::{Queue, Result, Tensor};
use core_types::Rect;

/// The queues on which a part's copies run, beside its transforms.
pub(super) struct CopyQueues {
    /// Reads the part's memory for a device that cannot do so itself.
    sender: Queue,
    pub(super) receiver: Queue,
}

impl CopyQueues {
    pub(super) fn beside(queue: &Queue) -> Result<Self> {
        Ok(Self { sender: queue.device().queue()?, receiver: queue.device().queue()? })
    }
}

/// The tensors have one shape and dtype, and each is a non-empty box within a contiguous tensor.
pub(super) fn copy_box(tensors: [&Tensor; 2], [from, to]: [&CopyQueues; 2]) -> Result<()> {
    // Each axis is a count, and a pitch in bytes for each side. The innermost is a row's bytes.
    let size = tensors[0].dtype().size();
    let mut axes = vec![(size, [1, 1])];
    for (axis, &count) in tensors[0].shape().iter().enumerate().rev() {
        let pitches = tensors.map(|tensor| tensor.strides()[axis].unsigned_abs() * size);
        match axes.last_mut() {
            _ if count == 1 => {}
            Some((inner, steps)) if pitches == steps.map(|step| step * *inner) => *inner *= count,
            _ => axes.push((count, pitches)),
        }
    }
    axes.resize(axes.len().max(3), (1, [axes[0].0; 2]));

    let source = tensors[0].trimmed()?.buffer().with_queue(&from.sender)?;
    let destination = tensors[1].trimmed()?.buffer().clone();
    let (boxed, outer) = axes.split_at(3);
    for mut number in 0..outer.iter().map(|&(count, _)| count).product::<usize>() {
        let mut starts = [0; 2];
        for &(count, pitches) in outer {
            starts = [0, 1].map(|side| starts[side] + number % count * pitches[side]);
            number /= count;
        }
        let buffers = [source.slice(starts[0]..)?, destination.slice(starts[1]..)?];
        let [source, destination] = [0, 1]
            .map(|side| Rect::new(&buffers[side], boxed[1].1[side]).slice_pitch(boxed[2].1[side]));
        to.receiver.copy_rect(source, destination, [0, 1, 2].map(|axis| boxed[axis].0))?;
    }
    Ok(())
}
