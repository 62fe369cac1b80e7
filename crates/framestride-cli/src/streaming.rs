//! Writing tensors to a file as their rows arrive, in memory that does not grow with their number.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};

use anyhow::Context;
use core_tensor::internal::{npy_header, safetensors_header};
use core_tensor::{DType, Limit, Queue, Tensor};
use core_types::internal::write_atomically;
use video_frame::{FrameFormat, FrameStream, Selection, Stage, VideoDecoder};

use crate::labels::Labels;
use crate::output::{Kind, Named, Output};
use crate::progress::Bar;

/// Enough for several GOPs of small frames, which can then be decoded in parallel.
const BATCH_BYTES: usize = 16 << 20;
/// Tiny frames would otherwise make a short video's batches smaller than a long one's.
const MAX_BATCH_FRAMES: usize = 256;

/// A tensor of a file.
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) shape: Vec<usize>,
    pub(crate) dtype: DType,
}

fn byte_count(shape: &[usize], dtype: DType) -> usize {
    shape.iter().fold(dtype.size(), |bytes, &size| bytes.saturating_mul(size))
}

/// The selected frames or clips, in batches of a size that suits the decoders.
pub(crate) fn frames(
    video: &VideoDecoder,
    selection: &Selection,
    format: &FrameFormat,
    queue: &Queue,
) -> anyhow::Result<FrameStream> {
    let stream = video.stream(selection, format, queue)?;
    let shape = stream.shape();
    let frames_per_row: usize = shape[1..shape.len() - 3].iter().product();
    // The limit bounds each batch, which is a tensor, but not the file.
    let batch_bytes = BATCH_BYTES.min(Limit::TensorBytes.get());
    let rows = batch_bytes / byte_count(&shape[1..], format.storage().0);
    Ok(stream.batch_size(rows.min(MAX_BATCH_FRAMES / frames_per_row)))
}

/// `selection` has one axis, and `output` is for a tensor.
pub(crate) fn save_frames(
    video: &VideoDecoder,
    selection: &Selection,
    format: &FrameFormat,
    queue: &Queue,
    output: &Output,
) -> anyhow::Result<()> {
    let stream = frames(video, selection, format, queue)?;
    let entry = Entry { name: "frames".into(), shape: stream.shape(), dtype: format.storage().0 };
    let labels = match output.kind {
        Kind::Npy => Named::new(),
        _ => Labels::of_indices(video, video.indices(selection)?)?.tensors(&entry.shape[..1])?,
    };
    let parts = stream.map(|batch| Ok(vec![batch?.data]));
    save_in_parts(output, &labels, &[entry], parts, &Bar::new(Stage::Decoding))
}

/// Each of the `parts` has the next elements of every entry, of which there is at least one. A `.npy`
/// file holds only the first entry, and no labels.
pub(crate) fn save_in_parts(
    output: &Output,
    labels: &Named,
    entries: &[Entry],
    mut parts: impl Iterator<Item = anyhow::Result<Vec<Tensor>>>,
    bar: &Bar,
) -> anyhow::Result<()> {
    let count = if output.kind == Kind::Npy { 1 } else { entries.len() };
    // The widest dtypes go first, so that every tensor is aligned in the file.
    let mut order = Vec::from_iter(entries.iter().enumerate().take(count));
    order.sort_by_key(|(_, entry)| Reverse(entry.dtype.size()));
    let start = match output.kind {
        Kind::Npy => npy_header(&entries[0].shape, entries[0].dtype)?,
        _ => safetensors_start(labels, order.iter().map(|(_, entry)| *entry))?,
    };
    // Where each entry's next elements go, in bytes after `start`.
    let (mut places, mut total) = (Vec::new(), 0_u64);
    for (at, entry) in order {
        places.push((at, total));
        total = total.saturating_add(byte_count(&entry.shape, entry.dtype) as u64);
    }

    let mut failure = None;
    let write = |file: &mut File| {
        check_free_space(file, total)?;
        file.write_all(&start)?;
        let mut done = 0;
        for part in &mut parts {
            let bytes = part.and_then(|part| {
                places
                    .iter()
                    .map(|&(at, _)| bytes_of(&part[at]))
                    .collect::<anyhow::Result<Vec<_>>>()
            });
            let bytes =
                bytes.map_err(|error| failure = Some(error)).map_err(|()| io::ErrorKind::Other)?;
            for ((_, place), bytes) in places.iter_mut().zip(bytes) {
                // A single tensor needs no seeking, so it can go to a pipe.
                if count > 1 {
                    file.seek(SeekFrom::Start(start.len() as u64 + *place))?;
                }
                file.write_all(&bytes)?;
                *place += bytes.len() as u64;
                done += bytes.len() as u64;
            }
            bar.show(done, Some(total));
        }
        Ok(())
    };
    let written = write_atomically(&output.path, write);
    failure.map_or_else(|| written.with_context(|| output.path.display().to_string()), Err)
}

/// Fails early if the output cannot fit, instead of filling the disk first.
fn check_free_space(file: &File, bytes: u64) -> io::Result<()> {
    // A pipe has no size, and some file systems do not report theirs.
    let disk = rustix::fs::fstatvfs(file).ok().filter(|disk| disk.f_blocks > 0);
    match disk.map(|disk| disk.f_bfree.saturating_mul(disk.f_frsize)) {
        Some(free) if bytes > free && file.metadata()?.is_file() => Err(io::Error::new(
            io::ErrorKind::StorageFull,
            format!("the output needs {bytes} bytes, and the disk has {free} free"),
        )),
        _ => Ok(()),
    }
}

fn bytes_of(tensor: &Tensor) -> anyhow::Result<impl std::ops::Deref<Target = [u8]> + use<>> {
    Ok(tensor.contiguous()?.to(&Queue::cpu())?.trimmed()?.buffer().read()?)
}

/// The start of a `.safetensors` file: its header and its labels, after which the entries follow.
fn safetensors_start<'a>(
    labels: &'a Named,
    entries: impl Iterator<Item = &'a Entry>,
) -> anyhow::Result<Vec<u8>> {
    let first = labels.iter().map(|(name, tensor)| (*name, tensor.shape(), tensor.dtype()));
    let rest = entries.map(|entry| (&entry.name[..], &entry.shape[..], entry.dtype));
    let mut start = safetensors_header(first.chain(rest))?;
    for (_, tensor) in labels {
        start.extend_from_slice(&bytes_of(tensor)?);
    }
    Ok(start)
}
