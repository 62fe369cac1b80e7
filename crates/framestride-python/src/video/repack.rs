//! Repacking a data set.

use std::path::PathBuf;

use pyo3::prelude::*;
use video_frame::{RepackJob, RepackOptions, Repacked, Stage};

use super::writing::saturating_u32;
use crate::arguments::Count;
use crate::calls::{with_progress, without_gil};
use crate::errors::Raise;
use crate::shutdown::{self, Owned};

/// The path of each source, and of its repacked copy.
type Jobs = Vec<(PathBuf, PathBuf)>;

#[pyfunction]
pub(crate) fn plan_repack(py: Python<'_>, inputs: Vec<PathBuf>, folder: PathBuf) -> PyResult<Jobs> {
    let jobs = without_gil(py, || RepackJob::plan(&inputs, folder))?;
    Ok(jobs.into_iter().map(|job| (job.source, job.destination)).collect())
}

/// For each job: whether its copy was written by this call, or its exception.
#[pyfunction]
#[pyo3(signature = (
    jobs, progress: "Callable[[float], object] | None", *, shorter_side = None, key_interval = None,
    quality = None, codec = None, allow_truncated = false,
) -> "list[bool | Exception]")]
#[expect(clippy::too_many_arguments, reason = "they are keywords")]
pub(crate) fn run_repack<'py>(
    py: Python<'py>,
    jobs: Jobs,
    progress: Option<Bound<'py, PyAny>>,
    shorter_side: Option<Count>,
    key_interval: Option<Count>,
    quality: Option<Count>,
    codec: Option<String>,
    allow_truncated: bool,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let mut options = codec.into_iter().fold(RepackOptions::new(), RepackOptions::codec);
    options =
        shorter_side.map(|side| side.0).into_iter().fold(options, RepackOptions::shorter_side);
    options =
        key_interval.map(|frames| frames.0).into_iter().fold(options, RepackOptions::key_interval);
    options = quality.map(saturating_u32).into_iter().fold(options, RepackOptions::quality);
    let jobs = Vec::from_iter(jobs.into_iter().map(|(source, copy)| RepackJob::new(source, copy)));
    let progress = progress.map(Owned::new);
    let report = move |py: Python<'_>, fraction: f64| {
        progress.iter().try_for_each(|call| shutdown::call(call.bind(py), (fraction,)).map(drop))
    };
    let outcomes = with_progress(py, Stage::Repacking, report, || {
        options.allow_truncated(allow_truncated).run(&jobs)
    })?;
    let outcomes = outcomes.into_iter().map(|outcome| match outcome {
        Ok(kind) => Ok((kind == Repacked::Written).into_pyobject(py)?.to_owned().into_any()),
        Err(error) => Ok(error.exception().into_value(py).into_bound(py).into_any()),
    });
    outcomes.collect()
}
