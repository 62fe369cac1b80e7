//! The options that load a model, and files of its inputs.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use core_tensor::{Queue, Tensor, load_safetensors_entries};
use model_pte::{MethodInfo, Model, ValueInfo};

use crate::device_choice::ComputeOptions;
use crate::output::{Kind, Output};

#[derive(Debug, clap::Args)]
pub(crate) struct ModelOptions {
    /// The model's .ptd file, if it was exported with external weights
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// The method to run [default: forward, or the only one]
    #[arg(long, value_name = "NAME")]
    method: Option<String>,
    #[command(flatten)]
    compute: ComputeOptions,
}

impl ModelOptions {
    pub(crate) fn load(&self, path: &Path) -> core_types::Result<Model> {
        let queue = self.compute.queue()?;
        match &self.weights {
            None => Model::load(path, &queue),
            Some(weights) => Model::load_with_weights(path, weights, &queue),
        }
    }

    pub(crate) fn method<'a>(&self, model: &'a Model) -> core_types::Result<&'a MethodInfo> {
        model.info().method(self.method.as_deref())
    }
}

/// A method's inputs: the tensors named "0", "1" and so on in a `.safetensors` file, or the one
/// tensor of a `.npy` file.
pub(crate) fn load_inputs(
    path: &Path,
    method: &MethodInfo,
    queue: &Queue,
) -> anyhow::Result<Vec<Tensor>> {
    if Output::tensor(path.into()).is_ok_and(|file| file.kind == Kind::Npy) {
        return Ok(vec![Tensor::load_npy(path, queue)?]);
    }
    let mut named = load_safetensors_entries(path, queue)?;
    let wanted = Vec::from_iter((0..method.inputs().len()).map(|at| at.to_string()));
    if named.len() != wanted.len() || !wanted.iter().all(|name| named.contains_key(name)) {
        let (path, method, found) = (path.display(), method.name(), named.keys());
        bail!("{path}: {method} takes tensors named {wanted:?}, and the file has {found:?}");
    }
    wanted.iter().map(|name| Ok(named.remove(name).context("it was there")??)).collect()
}

/// An input or an output in words, such as `f32 up to [8, 3, 224, 224]`.
pub(crate) fn describe(value: &ValueInfo) -> String {
    let (dtype, bound) = (value.dtype(), if value.is_dynamic() { " up to" } else { "" });
    match value.is_number() {
        true => format!("{dtype} number"),
        false => format!("{dtype}{bound} {:?}", value.shape()),
    }
}
