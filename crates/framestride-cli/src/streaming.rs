//! Writing frames to a file as they are decoded, in memory that does not grow with their number.

use std::fs::File;
use std::io::{self, Write};

use anyhow::Context;
use core_tensor::internal::{npy_header, safetensors_header};
use core_tensor::{DType, Limit, Queue, Tensor};
use core_types::internal::write_atomically;
use video_frame::{FrameFormat, Selection, Stage, VideoDecoder};

use crate::labels::Labels;
use crate::output::{Kind, Output};
use crate::progress::Bar;

/// Enough for several GOPs of small frames, which can then be decoded in parallel.
const BATCH_BYTES: usize = 16 << 20;
/// Tiny frames would otherwise make a short video's batches smaller than a long one's.
const MAX_BATCH_FRAMES: usize = 256;

/// `selection` has one axis, and `output` is for a tensor.
pub(crate) fn save(
    video: &VideoDecoder,
    selection: &Selection,
    format: &FrameFormat,
    queue: &Queue,
    output: &Output,
) -> anyhow::Result<()> {
    let none = video.frames_at(&[], format, queue)?;
    let frame_bytes =
        none.shape()[1..].iter().fold(none.dtype().size(), |a, &b| a.saturating_mul(b));
    // The limit bounds each batch, which is a tensor, but not the file.
    let batch_bytes = BATCH_BYTES.min(Limit::TensorBytes.get());
    let stream = (video.stream(selection, format, queue)?)
        .batch_size((batch_bytes / frame_bytes).min(MAX_BATCH_FRAMES));
    let shape = stream.shape();
    let bytes = frame_bytes.saturating_mul(shape[0]);
    let start = match output.kind {
        Kind::Npy => npy_header(&shape, none.dtype())?,
        _ => safetensors_start(video, selection, &shape, none.dtype())?,
    };

    let mut failure = None;
    let write = |file: &mut File| {
        check_host_memory(file, bytes as u64)?;
        file.write_all(&start)?;
        let (bar, total) = (Bar::new(Stage::Decoding), stream.len() as u64);
        for (done, batch) in (1..).zip(stream) {
            let on_host = batch.map_err(Into::into).and_then(|batch| bytes_of(&batch.data));
            let bytes = on_host.map_err(|error| failure = Some(error));
            file.write_all(&bytes.map_err(|()| io::ErrorKind::Other)?)?;
            bar.show(done, Some(total));
        }
        Ok(())
    };
    let written = write_atomically(&output.path, write);
    failure.map_or_else(|| written.with_context(|| output.path.display().to_string()), Err)
}

/// Fails early if the output cannot fit, instead of filling the disk first.
fn check_host_memory(file: &File, bytes: u64) -> io::Result<()> {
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
    Ok(tensor.to(&Queue::cpu())?.trimmed()?.buffer().read()?)
}

/// The start of a `.safetensors` file: everything before the data of the frames, which are its last
/// tensor.
fn safetensors_start(
    video: &VideoDecoder,
    selection: &Selection,
    shape: &[usize],
    dtype: DType,
) -> anyhow::Result<Vec<u8>> {
    let mut labels = Labels::default();
    for index in video.indices(selection)? {
        let time = video.time_of(index)?;
        labels.push(Some(index), time.start, time.end - time.start);
    }
    let labels = labels.tensors(&shape[..1])?;
    let entries = labels.iter().map(|(name, tensor)| (*name, tensor.shape(), tensor.dtype()));
    let mut start = safetensors_header(entries.chain([("frames", shape, dtype)]))?;
    for (_, tensor) in &labels {
        start.extend_from_slice(&bytes_of(tensor)?);
    }
    Ok(start)
}
