//! `framestride probe`, for a model.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use core_tensor::Tensor;
use model_pte::{MethodInfo, ModelInfo, Timing, ValueInfo};
use serde_json::{Value, json};

use crate::model_options::{ModelOptions, describe, load_inputs};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "For a model")]
pub(crate) struct ProfileOptions {
    /// Run the model, and give the time of each operation
    #[arg(long)]
    pub(crate) profile: bool,
    /// The inputs for --profile, as for `run` [default: zeros, of the largest shapes]
    #[arg(long, requires = "profile", value_name = "FILE")]
    inputs: Option<PathBuf>,
    #[command(flatten)]
    model: ModelOptions,
}

/// The name counts too, so that a damaged model is not reported as an unreadable video.
pub(crate) fn is_model(path: &Path) -> bool {
    let mut start = Vec::new();
    // Reading from a pipe would take its bytes from the video's reader.
    let is_read = path.is_file()
        && File::open(path).and_then(|file| file.take(8).read_to_end(&mut start)).is_ok();
    is_read && model_pte::is_program(&start)
        || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pte"))
}

/// What there is to say about a model.
pub(crate) struct Report {
    info: ModelInfo,
    /// The device, and the time of each operation on it.
    profile: Option<(String, Vec<Timing>)>,
}

impl Report {
    pub(crate) fn new(path: &Path, options: &ProfileOptions) -> anyhow::Result<Self> {
        let info = ModelInfo::read(path)?;
        Ok(Self { info, profile: options.profile.then(|| profile(path, options)).transpose()? })
    }

    pub(crate) fn object(&self) -> Value {
        let info = &self.info;
        let mut object = json!({
            "methods": Value::from_iter(info.methods().iter().map(method_object)),
            "operators": Value::from_iter(info.operators()),
            "delegates": info.delegates(),
            "missing": info.missing(),
            "constant_bytes": info.constant_bytes(),
            "needs_weights": info.needs_weights(),
            "has_state": info.has_state(),
        });
        if let Some((device, timings)) = &self.profile {
            let operations = Value::from_iter(timings.iter().map(|timing| {
                json!({
                    "operation": timing.operation(),
                    "description": timing.description(),
                    "seconds": timing.time().as_secs_f64(),
                })
            }));
            object["profile"] = json!({ "device": device, "operations": operations });
        }
        object
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        let (info, mut lines) = (&self.info, Vec::new());
        let mut add = |label: &str, text: &str| lines.push(format!("{label:<9} {text}"));
        for method in info.methods() {
            add("method", method.name());
            for (side, values) in [("input", method.inputs()), ("output", method.outputs())] {
                for (at, value) in values.iter().enumerate() {
                    add(&format!("{side} {at}"), &describe(value));
                }
            }
        }
        let external = if info.needs_weights() { "; it needs a .ptd file" } else { "" };
        add("constants", &format!("{:.1} MB{external}", info.constant_bytes() as f64 / 1e6));
        if info.has_state() {
            add("state", "yes: calls change it");
        }
        info.delegates().iter().for_each(|name| add("delegate", name));
        info.operators().for_each(|(name, count)| add("operator", &format!("{count:>4} x {name}")));
        info.missing().iter().for_each(|phrase| add("missing", phrase));
        add("can run", if info.missing().is_empty() { "yes" } else { "no" });
        lines.extend(self.profile.iter().flat_map(|(device, timings)| time_table(device, timings)));
        lines
    }
}

fn profile(path: &Path, options: &ProfileOptions) -> anyhow::Result<(String, Vec<Timing>)> {
    let model = options.model.load(path)?;
    let (method, queue) = (options.model.method(&model)?, model.queue());
    let zeros = |input: &ValueInfo| Tensor::zeros(input.shape(), input.dtype(), queue);
    let inputs = match &options.inputs {
        Some(file) => load_inputs(file, method, queue)?,
        None => method.inputs().iter().map(zeros).collect::<Result<_, _>>()?,
    };
    Ok((queue.device().to_string(), model.profile(Some(method.name()), &inputs)?))
}

fn method_object(method: &MethodInfo) -> Value {
    let [inputs, outputs] = [method.inputs(), method.outputs()].map(|values| {
        Value::from_iter(values.iter().map(|value| {
            json!({
                "shape": value.shape(),
                "dtype": value.dtype().name(),
                "is_dynamic": value.is_dynamic(),
                "is_number": value.is_number(),
            })
        }))
    });
    json!({ "name": method.name(), "inputs": inputs, "outputs": outputs })
}

/// Each operation in its order, then each kind of operation from the slowest, and then the total.
fn time_table(device: &str, timings: &[Timing]) -> Vec<String> {
    let total: Duration = timings.iter().map(Timing::time).sum();
    let row = |time: Duration, text: &str| {
        let percent = 100.0 * time.div_duration_f64(total.max(Duration::from_nanos(1)));
        format!("{:>9.3} ms {percent:>5.1}%  {text}", time.as_secs_f64() * 1e3)
    };
    let mut kinds = BTreeMap::<&str, (Duration, usize)>::new();
    for timing in timings {
        let (time, count) = kinds.entry(timing.operation()).or_default();
        (*time, *count) = (*time + timing.time(), *count + 1);
    }
    let mut kinds = Vec::from_iter(kinds);
    kinds.sort_by_key(|&(_, (time, _))| Reverse(time));

    let mut lines = vec![String::new()];
    lines.extend(timings.iter().map(|timing| row(timing.time(), timing.description())));
    lines.push(String::new());
    lines
        .extend(kinds.iter().map(|(name, (time, count))| row(*time, &format!("{count} x {name}"))));
    lines.push(row(total, &format!("in all, on {device}")));
    lines
}
