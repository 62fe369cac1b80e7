//! Classifies the frames of a video with ResNet-18.
//!
//! `cargo run --release --example classify -- FILE`
//!
//! From the decoder's planes to the top five, everything is on one device, and the network is one
//! recorded graph.

mod resnet;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use core_tensor::{DType, Graph, Queue, Tensor, save_safetensors};
use video_frame::{Crop, FrameFormat, FrameLayout, Interpolation, VideoDecoder};

use self::resnet::ResNet;

const MODEL: &str = "timm/resnet18.a1_in1k";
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
    video: PathBuf,
    /// A .safetensors file of ResNet-18. Without it, timm/resnet18.a1_in1k is downloaded by curl
    #[arg(long)]
    weights: Option<PathBuf>,
    /// A file with the name of a class on each line. Without it, classes are numbers
    #[arg(long)]
    labels: Option<PathBuf>,
    #[arg(long, default_value = "cpu")]
    device: Backend,
    /// Take every Nth frame
    #[arg(long, default_value = "30")]
    step: std::num::NonZeroUsize,
    /// How many frames the graph takes at once
    #[arg(long, default_value = "8")]
    batch: std::num::NonZeroUsize,
    /// Write the last batch's `images` and `logits` to this .safetensors file
    #[arg(long)]
    save: Option<PathBuf>,
}

fn downloaded_weights() -> Result<PathBuf> {
    let folder = dirs::cache_dir().context("there is no cache folder")?.join("framestride");
    let path = folder.join(MODEL).with_added_extension("safetensors");
    if !path.exists() {
        let (partial, url) = (
            path.with_added_extension("part"),
            format!("https://huggingface.co/{MODEL}/resolve/main/model.safetensors"),
        );
        let mut curl = Command::new("curl");
        curl.args(["--fail", "--location", "--create-dirs", &url, "--output"]).arg(&partial);
        ensure!(curl.status().context("cannot run curl")?.success(), "cannot download {url}");
        fs::rename(partial, &path)?;
    }
    Ok(path)
}

/// The likeliest classes of each row, and their probabilities.
fn top_classes(logits: &Tensor) -> core_tensor::Result<[Tensor; 2]> {
    let count = logits.shape()[1];
    let numbers = Tensor::from_slice(&Vec::from_iter(0..count as i64), &[count], logits.queue())?;
    let (mut rest, mut classes, mut probabilities) = (logits.softmax(1)?, Vec::new(), Vec::new());
    for _ in 0..TOP {
        let best = rest.argmax(1)?;
        probabilities.push(rest.max(1)?);
        rest = best.unsqueeze(1)?.eq(&numbers)?.where_cond(-1.0, &rest)?;
        classes.push(best);
    }
    Ok([Tensor::stack(&classes, 1)?, Tensor::stack(&probabilities, 1)?])
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let queue = match arguments.device {
        Backend::Cpu => Queue::cpu(),
        Backend::Vulkan => vulkan_compute::default_device()?.queue()?,
        Backend::Cuda => cuda_adapter::default_device()?.queue()?,
        Backend::Hip => hip_fft::default_device()?.queue()?,
    };
    let video = VideoDecoder::open(&arguments.video)?;
    let weights = arguments.weights.map_or_else(downloaded_weights, Ok)?;
    println!("Weights: {}", weights.display());
    let network = ResNet::load(&weights, &queue)?;
    let labels = arguments.labels.map(fs::read_to_string).transpose().context("the labels")?;
    let labels = Vec::from_iter(labels.iter().flat_map(|text| text.lines()));

    // The model's own preparation, into channels-last images, on which convolutions are fastest.
    let format = (FrameFormat::rgb().shorter_side(235).crop(Crop::centre(224, 224)))
        .interpolation(Interpolation::Bicubic)
        .dtype(DType::F32)
        .normalize_imagenet()
        .layout(FrameLayout::Nhwc);
    let batch = arguments.batch.get();
    let example = Tensor::zeros(&video.frames_shape(batch, &format)?, DType::F32, &queue)?;
    let mut graph = Graph::record(&[example], |inputs| {
        let logits = network.logits(&inputs[0].permute(&[0, 3, 1, 2])?)?;
        let [classes, probabilities] = top_classes(&logits)?;
        Ok(vec![classes, probabilities, logits])
    })?;

    let (images, mut fastest) = (graph.inputs()[0].clone(), Duration::MAX);
    let frames = Vec::from_iter((0..video.metadata().num_frames).step_by(arguments.step.get()));
    for frames in frames.chunks(batch) {
        video.frames_at_into(frames, &format, &queue, &images.slice(0, ..frames.len(), 1)?)?;
        let start = Instant::now();
        let outputs = graph.replay()?;
        let (classes, probabilities) = (outputs[0].to_vec::<i64>()?, outputs[1].to_vec::<f32>()?);
        fastest = fastest.min(start.elapsed());
        for (row, frame) in frames.iter().enumerate() {
            let entries = (row * TOP..(row + 1) * TOP).map(|at| {
                let (class, percent) = (classes[at] as usize, probabilities[at] * 100.0);
                let name = labels.get(class).map_or(class.to_string(), ToString::to_string);
                format!("{name} ({percent:.1}%)")
            });
            println!("frame {frame}: {}", Vec::from_iter(entries).join(", "));
        }
    }
    let milliseconds = fastest.as_secs_f64() * 1e3;
    println!("The fastest batch of {batch} on {} took {milliseconds:.1} ms", queue.device());
    if let Some(path) = arguments.save {
        save_safetensors(path, [("images", &images), ("logits", &graph.outputs()[2])])?;
    }
    Ok(())
}
