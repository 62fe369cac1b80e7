//! `framestride convert`.

use std::path::PathBuf;

use anyhow::Context;
use clap::builder::{PathBufValueParser, PossibleValue, PossibleValuesParser, TypedValueParser};
use core_tensor::{DType, DimOrder, Tensor};

use crate::device_choice::ComputeOptions;
use crate::output::Output;
use crate::values;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// A .npy file
    file: PathBuf,
    /// The input's axes in their new order, as for numpy.transpose
    #[arg(long, value_name = "0,2,3,1", value_delimiter = ',', allow_hyphen_values = true, value_parser = values::axis)]
    permute: Option<Vec<isize>>,
    /// Convert the elements to this dtype [default: the input's]
    #[arg(long, ignore_case = true, value_parser = dtypes())]
    dtype: Option<DType>,
    /// A .npy or .safetensors file for the result
    #[arg(short, long, value_name = "OUT", value_parser = PathBufValueParser::new().try_map(Output::tensor))]
    output: Output,
    #[command(flatten)]
    compute: ComputeOptions,
}

fn dtypes() -> impl TypedValueParser<Value = DType> {
    let names = |dtype: &DType| PossibleValue::new(dtype.name()).alias(dtype.python_name());
    PossibleValuesParser::new(DType::ALL.iter().map(names)).map(move |name| {
        let named = DType::ALL.iter().find(|dtype| names(dtype).matches(&name, true));
        *named.expect("only these names pass")
    })
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let input = Tensor::load_npy(&arguments.file, &arguments.compute.queue()?)?;
    let row_major = Vec::from_iter(0..input.shape().len());
    let convert = || {
        let permuted =
            arguments.permute.as_ref().map_or(Ok(input.clone()), |axes| input.permute(axes))?;
        // One pass moves the elements and converts them.
        permuted.to_dim_order(&DimOrder::new(&row_major)?, arguments.dtype)
    };
    let converted = convert().with_context(|| arguments.file.display().to_string())?;
    drop(input);
    arguments.output.save(&[("tensor", converted)])
}
