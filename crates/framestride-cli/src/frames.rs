//! `framestride frames`.

use clap::builder::{PathBufValueParser, TypedValueParser};
use video_frame::{Stage, VideoOptions};

use crate::device_choice::ComputeOptions;
use crate::encoding_options::VideoEncodingOptions;
use crate::format_options::FormatOptions;
use crate::input_options::InputOptions;
use crate::labels::with_labels;
use crate::output::{Kind, Output};
use crate::selection_options::SelectionOptions;
use crate::{print_message, progress, streaming, wrong_usage};

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    input: InputOptions,
    /// A .npy or .safetensors file for the tensor, a .png or .jpg file for a contact sheet, or a video such as .mp4
    #[arg(short, long, value_name = "OUT", value_parser = PathBufValueParser::new().try_map(Output::for_frames))]
    output: Output,
    /// Write the decoder's own planes to a .safetensors file, with no conversion
    #[arg(long, conflicts_with = "FormatOptions")]
    planes: bool,
    /// Decode on the CPU even for a CUDA device
    #[arg(long)]
    no_nvdec: bool,
    #[command(flatten)]
    compute: ComputeOptions,
    #[command(flatten)]
    selection: SelectionOptions,
    #[command(flatten)]
    format: FormatOptions,
    #[command(flatten)]
    encoding: VideoEncodingOptions,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let (output, seed) = (&arguments.output, arguments.selection.seed);
    if arguments.planes && output.kind != Kind::Safetensors {
        wrong_usage("--planes gives several tensors, so the output must be a .safetensors file");
    }
    if output.kind != Kind::Video && arguments.encoding != VideoEncodingOptions::default() {
        wrong_usage("the options of encoding need a video as the output, such as a .mp4 file");
    }
    let selection = arguments.selection.selection(seed);
    let format = arguments.format.format(output.kind, seed);
    let queue = arguments.compute.queue()?;
    let options = VideoOptions::new().nvdec(!arguments.no_nvdec);
    let video = arguments.input.open(options)?;

    if arguments.planes {
        let frames = progress::follow(Stage::Decoding, || video.planes(selection, &queue))?;
        let planes = ["plane0", "plane1", "plane2"].into_iter().zip(frames.data.clone());
        output.save(&with_labels(planes.collect(), &frames, 2)?)?;
    } else if output.kind == Kind::Video {
        let encoding = arguments.encoding.encoding();
        progress::follow(Stage::Writing, || {
            video.save(selection, &format, &queue, &output.path, &encoding)
        })?;
    } else if arguments.selection.is_sequential() && output.kind != Kind::Picture {
        streaming::save_frames(&video, &selection, &format, &queue, output)?;
    } else {
        let frames =
            progress::follow(Stage::Decoding, || video.frames(selection, &format, &queue))?;
        output.save(&with_labels(vec![("frames", frames.data.clone())], &frames, 3)?)?;
    }
    if let Some(reason) = video.cpu_fallback().filter(|_| !arguments.no_nvdec) {
        print_message(format_args!("{}: decoded on the CPU: {reason}", video.source()));
    }
    // The process is about to end, and exiting frees host memory faster than dropping the decoders
    // would. A decoder for a GPU is still dropped, because its stream and surfaces must go back to
    // the driver.
    if queue.device().is_cpu() {
        std::mem::forget(video);
    }
    Ok(())
}
