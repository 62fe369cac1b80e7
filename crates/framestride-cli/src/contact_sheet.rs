//! Frames side by side in one PNG.

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use core_tensor::{DType, Queue, Tensor};
use core_types::internal::write_atomically;

/// The black pixels between neighbouring frames.
const GAP: usize = 4;

/// Saves `u8` frames, whose last axes are height, width and one or three channels, as
/// a grid that reads from left to right.
pub(crate) fn save(frames: &Tensor, path: &Path) -> anyhow::Result<()> {
    let write = || {
        let sheet = arrange(&frames.to(&Queue::cpu())?)?;
        let (width, height) = (sheet.shape()[1].try_into()?, sheet.shape()[0].try_into()?);
        let pixels = sheet.elements::<u8>()?;
        anyhow::Ok(write_atomically(path, |file| {
            let mut buffered = BufWriter::new(file);
            let mut encoder = png::Encoder::new(&mut buffered, width, height);
            let is_grey = sheet.shape()[2] == 1;
            encoder.set_color(if is_grey {
                png::ColorType::Grayscale
            } else {
                png::ColorType::Rgb
            });
            encoder.set_compression(png::Compression::Fast);
            let mut writer = encoder.write_header()?;
            writer.write_image_data(&pixels)?;
            writer.finish()?;
            buffered.flush()
        })?)
    };
    write().with_context(|| path.display().to_string())
}

fn arrange(frames: &Tensor) -> anyhow::Result<Tensor> {
    let (leading, &[height, width, channels]) =
        frames.shape().split_last_chunk().context("a frame has three axes")?;
    let count: usize = leading.iter().product();
    let frames = frames.reshape(&[count, height, width, channels])?;
    ensure!(count > 0, "a contact sheet needs at least one frame");
    // Each clip, or file, is a row.
    let columns = match leading {
        [_, .., each @ 2..=usize::MAX] => *each,
        _ => (count - 1).isqrt() + 1,
    };
    let shape =
        [count.div_ceil(columns) * (height + GAP) - GAP, columns * (width + GAP) - GAP, channels];
    let sheet = Tensor::zeros(&shape, DType::U8, frames.queue())?;
    for at in 0..count {
        let (top, left) = (at / columns * (height + GAP), at % columns * (width + GAP));
        let cell = sheet.slice(0, top..top + height, 1)?.slice(1, left..left + width, 1)?;
        frames.select(0, at)?.copy_into(&cell)?;
    }
    Ok(sheet)
}
