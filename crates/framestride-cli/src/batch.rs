//! `framestride batch`.

use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};
use core_tensor::{Queue, save_safetensors};
use video_frame::{
    Batch, BatchList, BatchRequest, FrameFormat, Frames, OnError, Stage, VideoOptions,
    load_batch_list, load_batch_with,
};

use crate::device_choice::ComputeOptions;
use crate::format_options::FormatOptions;
use crate::input_options::source;
use crate::labels::{Labels, with_labels};
use crate::output::{Kind, Output};
use crate::selection_options::SelectionOptions;
use crate::{print_message, progress, wrong_usage};

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Files or URLs; each is a row of the tensor
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// A .npy or .safetensors file for the tensor, or a .png or .jpg file for a contact sheet
    #[arg(short, long, value_name = "OUT", value_parser = PathBufValueParser::new().try_map(Output::tensor_or_picture))]
    output: Output,
    /// Write a tensor for each file to a .safetensors file, so that their shapes may differ
    #[arg(long)]
    list: bool,
    /// Report a bad file and continue: its row is zeros, or is left out with --list. It is still an
    /// error if all files are bad
    #[arg(long)]
    keep_going: bool,
    /// Accept a truncated file, and treat the end of its data as the end of the stream
    #[arg(long)]
    allow_truncated: bool,
    /// Decode on the CPU even for a CUDA device
    #[arg(long)]
    no_nvdec: bool,
    #[command(flatten)]
    compute: ComputeOptions,
    #[command(flatten)]
    selection: SelectionOptions,
    #[command(flatten)]
    format: FormatOptions,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let Arguments { files, output, selection, format, .. } = arguments;
    if arguments.list && output.kind != Kind::Safetensors {
        wrong_usage("--list gives several tensors, so the output must be a .safetensors file");
    }
    let (default_format, mut requests) = (format.format(output.kind, selection.seed), Vec::new());
    for (row, file) in (0..).zip(files) {
        let seed = selection.seed.wrapping_add(row);
        let request = BatchRequest::with_options(
            source(file)?,
            VideoOptions::new()
                .nvdec(!arguments.no_nvdec)
                .allow_truncated(arguments.allow_truncated),
            selection.selection(seed),
        );
        requests.push(request.format(format.format(output.kind, seed)));
    }
    let queue = arguments.compute.queue()?;
    let save = if arguments.list { save_list } else { save_stacked };
    save(arguments, &requests, &default_format, &queue)
}

fn save_stacked(
    arguments: &Arguments,
    requests: &[BatchRequest],
    default_format: &FrameFormat,
    queue: &Queue,
) -> anyhow::Result<()> {
    let on_error = if arguments.keep_going { OnError::Zeros } else { OnError::Fail };
    let Batch { data, rows, cpu_fallback, .. } = progress::follow(Stage::Loading, || {
        load_batch_with(requests, default_format, queue, on_error)
    })?;
    let (mut labels, shape) = (Labels::default(), &data.shape()[..data.shape().len() - 3]);
    for row in report(arguments, rows, cpu_fallback)? {
        match row {
            Some(frames) => labels.extend(&frames),
            None => {
                (0..shape[1..].iter().product()).for_each(|_| labels.push(None, f64::NAN, f64::NAN))
            }
        }
    }
    arguments.output.save(&[vec![("frames", data.clone())], labels.tensors(shape)?].concat())
}

/// The names of the tensors end in the file's number, as in `frames.0`.
fn save_list(
    arguments: &Arguments,
    requests: &[BatchRequest],
    default_format: &FrameFormat,
    queue: &Queue,
) -> anyhow::Result<()> {
    let on_error = if arguments.keep_going { OnError::Skip } else { OnError::Fail };
    let BatchList { rows, cpu_fallback, .. } = progress::follow(Stage::Loading, || {
        load_batch_list(requests, default_format, queue, on_error)
    })?;
    let mut tensors = Vec::new();
    for (number, row) in report(arguments, rows, cpu_fallback)?.into_iter().enumerate() {
        let Some(frames) = row else { continue };
        for (name, tensor) in with_labels(vec![("frames", frames.data.clone())], &frames, 3)? {
            tensors.push((format!("{name}.{number}"), tensor));
        }
    }
    let named = tensors.iter().map(|(name, tensor)| (name, tensor));
    Ok(save_safetensors(&arguments.output.path, named)?)
}

/// Says why rows are missing, or were decoded on the CPU. If all are missing, that is an error.
fn report(
    arguments: &Arguments,
    mut rows: Vec<video_frame::Result<Frames>>,
    cpu_fallback: Option<String>,
) -> video_frame::Result<Vec<Option<Frames>>> {
    if rows.iter().all(Result::is_err) {
        rows.swap_remove(0)?;
    }
    if let Some(reason) = cpu_fallback.filter(|_| !arguments.no_nvdec) {
        print_message(format_args!("decoded on the CPU: {reason}"));
    }
    Ok(rows.into_iter().map(|row| row.map_err(print_message).ok()).collect())
}
