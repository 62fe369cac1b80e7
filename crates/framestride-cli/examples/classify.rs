//! Classifies the frames of a video with an exported ImageNet model.
//!
//! `cargo run --release --example classify -- resnet18.pte clip.mp4`
//!
//! `docs/models.md` shows how to export one. From the decoder's planes to the top five, everything
//! is on one device.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::{Parser, ValueEnum};
use core_tensor::{DType, Order, Queue, Tensor};
use model_pte::Model;
use video_frame::{Crop, FrameFormat, Selection, VideoDecoder};

const TOP: usize = 5;

#[derive(Clone, Copy, ValueEnum)]
enum Backend {
    Cpu,
    Vulkan,
    Cuda,
    Hip,
}

/// Prints the five likeliest ImageNet classes of frames of a video.
#[derive(Parser)]
struct Arguments {
    /// A .pte file that takes [batch, 3, height, width] and gives logits
    model: PathBuf,
    video: PathBuf,
    /// A file with the name of a class on each line. Without it, classes are numbers
    #[arg(long)]
    labels: Option<PathBuf>,
    #[arg(long, default_value = "cpu")]
    device: Backend,
    /// How many frames to take from each second
    #[arg(long, default_value = "1")]
    fps: f64,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let queue = match arguments.device {
        Backend::Cpu => Queue::cpu(),
        Backend::Vulkan => vulkan_compute::default_device()?.queue()?,
        Backend::Cuda => cuda_adapter::default_device()?.queue()?,
        Backend::Hip => hip_fft::default_device()?.queue()?,
    };
    let labels = arguments.labels.map(fs::read_to_string).transpose().context("the labels")?;
    let labels = Vec::from_iter(labels.iter().flat_map(|text| text.lines()));
    let model = Model::load(&arguments.model, &queue)?;
    let input = model.info().method(None)?.inputs().first().context("the model has no input")?;
    let &[batch_size, 3, height, width] = input.shape() else {
        bail!("the model takes {:?}, which is not a batch of images", input.shape());
    };

    // The usual preparation for ImageNet: the middle seven eighths of the shorter side.
    let format = FrameFormat::rgb().shorter_side(width.max(height) * 8 / 7);
    let format = format.crop(Crop::centre(width, height)).dtype(input.dtype()).normalize_imagenet();
    let video = VideoDecoder::open(&arguments.video)?;
    let stream = video.stream(Selection::resampled(arguments.fps, ..), &format, &queue)?;
    let images = Tensor::zeros(input.shape(), input.dtype(), &queue)?;
    for batch in stream.batch_size(batch_size) {
        // The last batch may fill only some of the rows.
        let batch = batch?;
        batch.data.copy_into(&images.slice(0, ..batch.indices.len(), 1)?)?;
        let outputs = model.run(&[&images])?;
        let logits = outputs.first().context("the model has no output")?;
        let (probabilities, classes) = logits.softmax(1)?.top_k(TOP, 1, Order::Descending)?;
        let percents = probabilities.cast(DType::F32)?.mul(100.0)?.to_vec::<f32>()?;
        let entries =
            (classes.to_vec::<i64>()?.into_iter().zip(percents)).map(|(class, percent)| {
                let name =
                    labels.get(class as usize).map_or(class.to_string(), ToString::to_string);
                format!("{name} ({percent:.1}%)")
            });
        for (frame, row) in batch.indices.iter().zip(Vec::from_iter(entries).chunks(TOP)) {
            println!("frame {frame}: {}", row.join(", "));
        }
    }
    Ok(())
}
