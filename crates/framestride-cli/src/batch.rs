//! `framestride batch`.

use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};
use video_frame::{Batch, BatchRequest, OnError, Stage, VideoOptions, load_batch_with};

use crate::device_choice::ComputeOptions;
use crate::format_options::FormatOptions;
use crate::input_options::source;
use crate::output::{Labels, Output};
use crate::selection_options::SelectionOptions;
use crate::{progress, tell};

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Files or URLs; each is a row of the tensor
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// A .npy or .safetensors file for the tensor, or a .png file for a contact sheet
    #[arg(short, long, value_name = "OUT", value_parser = PathBufValueParser::new().try_map(Output::any))]
    output: Output,
    /// Leave zeros in the row of a bad file, and say why, unless all are bad
    #[arg(long)]
    keep_going: bool,
    /// Take a file that was cut short as ending where its data does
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
    let (usual, mut requests) = (format.format(output.kind, selection.seed), Vec::new());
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
    let on_error = if arguments.keep_going { OnError::Zeros } else { OnError::Fail };
    let Batch { data, mut rows, cpu_fallback, .. } =
        progress::follow(Stage::Loading, || load_batch_with(&requests, &usual, &queue, on_error))?;
    if rows.iter().all(Result::is_err) {
        rows.swap_remove(0)?;
    }

    if let Some(reason) = cpu_fallback.filter(|_| !arguments.no_nvdec) {
        tell(format_args!("decoded on the CPU: {reason}"));
    }
    let (mut labels, shape) = (Labels::default(), &data.shape()[..data.shape().len() - 3]);
    for row in &rows {
        match row {
            Ok(frames) => labels.extend(frames),
            Err(error) => {
                tell(error);
                (0..shape[1..].iter().product())
                    .for_each(|_| labels.push(None, f64::NAN, f64::NAN));
            }
        }
    }
    output.save(&[vec![("frames", data.clone())], labels.tensors(shape)?].concat())
}
