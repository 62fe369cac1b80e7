//! `framestride images`.

use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};
use video_frame::{BatchRequest, OnError, Stage, load_batch_with};

use crate::device_choice::ComputeOptions;
use crate::format_options::FormatOptions;
use crate::input_options::source;
use crate::output::Output;
use crate::selection_options::fresh_seed;
use crate::{print_message, progress};

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// JPEG, PNG, WebP, GIF, AVIF or HEIC files, or URLs; each is a row of the tensor
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// A .npy or .safetensors file for the tensor, or a .png or .jpg file for a contact sheet
    #[arg(short, long, value_name = "OUT", value_parser = PathBufValueParser::new().try_map(Output::tensor_or_picture))]
    output: Output,
    /// Keep alpha, as one more channel
    #[arg(long)]
    alpha: bool,
    /// Report a bad file and continue, with zeros in its row. It is still an error if all files are
    /// bad
    #[arg(long)]
    keep_going: bool,
    /// The seed of random crops and flips [default: a new one for each run]
    #[arg(long, value_name = "N", default_value_t = fresh_seed(), hide_default_value = true)]
    seed: u64,
    #[command(flatten)]
    compute: ComputeOptions,
    #[command(flatten)]
    format: FormatOptions,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let Arguments { files, output, seed, format, .. } = arguments;
    let (default_format, mut requests) = (format.format(output.kind, *seed), Vec::new());
    for (row, file) in (0..).zip(files) {
        let request =
            if arguments.alpha { BatchRequest::image_with_alpha } else { BatchRequest::image };
        requests.push(
            request(source(file)?).format(format.format(output.kind, seed.wrapping_add(row))),
        );
    }
    let (queue, on_error) = (
        arguments.compute.queue()?,
        if arguments.keep_going { OnError::Zeros } else { OnError::Fail },
    );
    let mut batch = progress::follow(Stage::Loading, || {
        load_batch_with(&requests, &default_format, &queue, on_error)
    })?;
    if batch.rows.iter().all(Result::is_err) {
        batch.rows.swap_remove(0)?;
    }
    batch.rows.into_iter().filter_map(Result::err).for_each(print_message);
    output.save(&[("images", batch.data)])
}
