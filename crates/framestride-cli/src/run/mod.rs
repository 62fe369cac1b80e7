//! `framestride run`.

mod batches;
mod picture_input;

use std::iter;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use clap::builder::{PathBufValueParser, Resettable, TypedValueParser};
use core_tensor::Tensor;
use model_pte::{MethodInfo, Model};
use video_frame::VideoOptions;

use self::batches::Batches;
use self::picture_input::PictureInput;
use crate::format_options::FormatOptions;
use crate::input_options::InputOptions;
use crate::labels::Labels;
use crate::model_options::{ModelOptions, describe, load_inputs};
use crate::output::{Named, Output};
use crate::progress::Bar;
use crate::selection_options::SelectionOptions;
use crate::streaming::{self, Entry};
use crate::{values, wrong_usage};

#[derive(Debug, clap::Args)]
#[command(mut_group("selection", |group| group.required(false)))]
#[command(mut_arg("file", |file| file.help(
    "A video, as for `frames`; or the model's inputs, as a .npy file or as a .safetensors file with tensors named 0, 1 and so on"
)))]
#[command(mut_arg("size", |size| size.help("Resize to exactly this width and height [default: the model's]")))]
#[command(mut_arg("clip_frames", |frames| frames.help("The number of frames in each clip [default: the model's]")))]
#[command(mut_arg("dtype", |dtype| dtype.help(
    "The element type before the cast to the model's: u8 is in 0..255, and floats are in 0..1 before normalisation"
)))]
#[command(mut_arg("colour", |colour| colour.default_value(Resettable::Reset).help(
    "The colour channels, and their order [default: rgb, or grey if the model takes one channel]"
)))]
#[command(mut_arg("layout", |layout| layout.default_value(Resettable::Reset).help(
    "The order of a picture's axes [default: the model's]"
)))]
pub(crate) struct Arguments {
    /// An ExecuTorch program: a .pte file
    #[arg(value_name = "MODEL")]
    program: PathBuf,
    #[command(flatten)]
    input: InputOptions,
    /// A .safetensors file for the outputs, which are named 0, 1 and so on; or a .npy file for the
    /// first
    #[arg(short, long, value_name = "OUT", value_parser = PathBufValueParser::new().try_map(Output::tensor))]
    output: Output,
    #[command(flatten)]
    model: ModelOptions,
    /// The frames or clips in each call of a model with dynamic shapes [default: its upper bound,
    /// or 16 if that is less]
    #[arg(long, value_name = "N", value_parser = values::count)]
    batch_size: Option<usize>,
    /// The axis of a clip model's input that counts frames, if its shape leaves a doubt
    #[arg(long, value_name = "1|2", value_parser = clap::value_parser!(u8).range(1..=2))]
    time_axis: Option<u8>,
    /// Decode on the CPU even for a CUDA device
    #[arg(long)]
    no_nvdec: bool,
    #[command(flatten)]
    selection: Option<SelectionOptions>,
    #[command(flatten)]
    format: Option<FormatOptions>,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let has_tensors = Output::tensor(arguments.input.file.clone()).is_ok();
    let shapes_frames = arguments.selection.is_some()
        || arguments.format.is_some()
        || arguments.batch_size.is_some()
        || arguments.time_axis.is_some();
    if has_tensors && shapes_frames {
        wrong_usage("a model gets a file of tensors as it is; leave out the options of frames");
    }
    let selection = arguments.selection.as_ref().filter(|options| options.is_given());
    if !has_tensors && selection.is_none() {
        wrong_usage("a video needs a selection of frames, such as --all, --fps 2 or --uniform 16");
    }
    let model = arguments.model.load(&arguments.program)?;
    let method = arguments.model.method(&model)?;
    let program = arguments.program.display();
    ensure!(!method.outputs().is_empty(), "{program}: {} has no outputs", method.name());
    match selection {
        Some(selection) => on_video(&model, method, selection, arguments),
        None => on_tensors(&model, method, arguments),
    }
}

fn on_tensors(model: &Model, method: &MethodInfo, arguments: &Arguments) -> anyhow::Result<()> {
    let inputs = load_inputs(&arguments.input.file, method, model.queue())?;
    let outputs = model.run_method(method.name(), &inputs)?;
    let named = outputs.into_iter().enumerate().map(|(at, output)| (at.to_string(), output));
    arguments.output.save(&Vec::from_iter(named))
}

fn on_video(
    model: &Model,
    method: &MethodInfo,
    options: &SelectionOptions,
    arguments: &Arguments,
) -> anyhow::Result<()> {
    let (program, name, queue) = (arguments.program.display(), method.name(), model.queue());
    let [declared] = method.inputs() else {
        bail!("{program}: {name} takes {} inputs, and a video is one", method.inputs().len());
    };
    let misfit = || format!("{program}: {name} takes {}", describe(declared));
    let format = arguments.format.clone().unwrap_or_default();
    let input = PictureInput::new(declared, &format, arguments.time_axis).with_context(misfit)?;
    let format = input.frame_format(format, options.seed).with_context(misfit)?;
    let selection = options.clone().or_clip_frames(input.clip_frames()).selection(options.seed);

    let video = arguments.input.open(VideoOptions::new().nvdec(!arguments.no_nvdec))?;
    let stream = streaming::frames(&video, &selection, &format, queue)?;
    let mut indices = video.indices(&selection)?;
    let &last =
        indices.last().with_context(|| format!("{}: no frame is selected", video.source()))?;
    let plan = input.plan(&stream.shape(), arguments.batch_size).with_context(misfit)?;
    // The last clip is completed by repeating its last frame.
    indices.resize(plan.label_shape().iter().product(), last);
    let labels = Labels::of_indices(&video, indices)?.tensors(&plan.label_shape())?;

    let results = Batches::new(stream, &plan, declared.dtype(), queue)?.map(|batch| {
        let (batch, count) = batch?;
        let outputs = model.run_method(name, &[batch])?;
        let rows =
            |(at, output)| plan.rows_of(output, count).with_context(|| format!("output {at}"));
        outputs.iter().enumerate().map(rows).collect()
    });
    save_rows(results, &plan.rows, &labels, &arguments.output)
}

/// Each result has some rows of every output. In the file, the rows have the shape `leading`.
fn save_rows(
    mut results: impl Iterator<Item = anyhow::Result<Vec<Tensor>>>,
    leading: &[usize],
    labels: &Named,
    output: &Output,
) -> anyhow::Result<()> {
    let bar = Bar::labelled("Running");
    // The file's header needs the outputs' shapes, of which a dynamic model declares only bounds.
    let first = results.next().expect("a frame is selected")?;
    let entries = Vec::from_iter(first.iter().enumerate().map(|(at, rows)| Entry {
        name: at.to_string(),
        shape: [leading, &rows.shape()[1..]].concat(),
        dtype: rows.dtype(),
    }));
    let checked = results.map(|result| {
        let outputs = result?;
        for (rows, Entry { name, shape, .. }) in outputs.iter().zip(&entries) {
            let (before, now) = (&shape[leading.len()..], &rows.shape()[1..]);
            ensure!(
                before == now,
                "the rows of output {name} change shape, from {before:?} to {now:?}"
            );
        }
        Ok(outputs)
    });
    streaming::save_in_parts(output, labels, &entries, iter::once(Ok(first)).chain(checked), &bar)
}
