//! `framestride fft`.

use std::path::PathBuf;

use anyhow::Context;
use clap::builder::{PathBufValueParser, TypedValueParser};
use core_fft::{DType, Transform};
use core_tensor::internal::load_npy_as_floats;

use crate::device_choice::ComputeOptions;
use crate::output::Output;
use crate::values;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// A .npy file of numbers
    file: PathBuf,
    /// The axes, in any order; with --real the spectrum is halved along the last one listed
    /// [default: all]
    #[arg(long, value_name = "0,-1", value_delimiter = ',', allow_hyphen_values = true, value_parser = values::axis)]
    axes: Option<Vec<isize>>,
    /// Transform real input to its half spectrum, as numpy.fft.rfftn; with --inverse, as irfftn
    #[arg(long)]
    real: bool,
    /// The inverse transform, scaled by 1/N
    #[arg(long)]
    inverse: bool,
    /// The length along the last of the axes; the input is cut or padded to fit [default: the
    /// input's, or with --real --inverse 2(n-1) for an input of n]
    #[arg(long, value_name = "N")]
    length: Option<usize>,
    /// A .npy or .safetensors file for the result
    #[arg(short, long, value_name = "OUT", value_parser = PathBufValueParser::new().try_map(Output::tensor))]
    output: Output,
    #[command(flatten)]
    compute: ComputeOptions,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let mut input = load_npy_as_floats(&arguments.file, &arguments.compute.queue()?)?;
    if input.dtype() == DType::F16 {
        // The .npy format has no complex `f16`, so the result is widened, as in NumPy.
        input = input.cast(DType::F32)?;
    }
    let axes =
        arguments.axes.clone().unwrap_or_else(|| (0..input.shape().len() as isize).collect());
    let transform = match (arguments.real, arguments.inverse) {
        (false, false) => Transform::fft(&axes),
        (false, true) => Transform::ifft(&axes),
        (true, false) => Transform::rfft(&axes),
        (true, true) => Transform::irfft(&axes),
    };
    let transform = arguments.length.into_iter().fold(transform, Transform::length);
    let output = transform.apply(&input).with_context(|| arguments.file.display().to_string())?;
    arguments.output.save(&[("tensor", output)])
}
