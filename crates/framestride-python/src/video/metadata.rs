//! Metadata, as the keywords of the dataclasses in `_metadata.py`.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use video_frame::{ContainerMetadata, StreamMetadata};

use super::source::GivenSource;
use crate::calls::interruptible;

pub(super) type Keywords<'py> = BTreeMap<&'static str, Bound<'py, PyAny>>;

/// A dictionary of the listed fields of `$from`, and of further `name = value` entries.
macro_rules! keywords {
    ($py:expr, $from:expr; $($field:ident),* $(; $($name:ident = $value:expr),*)?) => {{
        use pyo3::IntoPyObjectExt;
        Ok(Keywords::from([
            $((stringify!($field), (&$from.$field).into_bound_py_any($py)?),)*
            $($((stringify!($name), $value.into_bound_py_any($py)?),)*)?
        ]))
    }};
}
pub(super) use keywords;

pub(super) fn of_stream<'py>(py: Python<'py>, stream: &StreamMetadata) -> PyResult<Keywords<'py>> {
    keywords!(py, stream;
        index, codec, start_seconds, duration_seconds, bit_rate, width, height, sample_rate, tags,
        time_base, num_frames, rotation, pixel_aspect, pixel_format, matrix, primaries, transfer,
        sample_format;
        kind = stream.kind.name(), average_fps = stream.frame_rate, num_channels = stream.channels)
}

#[pyfunction]
pub(crate) fn container_metadata(py: Python<'_>, source: GivenSource) -> PyResult<Keywords<'_>> {
    let file = interruptible(py, || ContainerMetadata::read(source.0))?;
    let streams = file.streams.iter().map(|stream| of_stream(py, stream));
    keywords!(py, file;
        format, duration_seconds, bit_rate, tags, best_video_stream, best_audio_stream;
        streams = streams.collect::<PyResult<Vec<_>>>()?)
}
