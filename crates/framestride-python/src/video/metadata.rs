//! Metadata, as the keywords of the dataclasses in `_metadata.py`.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use video_frame::{ContainerMetadata, StreamMetadata};

use super::source::GivenSource;
use crate::calls::interruptible;

pub(super) type Keywords<'py> = Bound<'py, PyDict>;

/// A dictionary of some fields of `$from`, and of other values.
macro_rules! keywords {
    ($py:expr, $from:expr; $($field:ident),* $(; $($name:ident = $value:expr),*)?) => {{
        let keywords = pyo3::types::PyDict::new($py);
        $(keywords.set_item(stringify!($field), &$from.$field)?;)*
        $($(keywords.set_item(stringify!($name), $value)?;)*)?
        Ok(keywords)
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
pub(super) fn container_metadata(py: Python<'_>, source: GivenSource) -> PyResult<Keywords<'_>> {
    let file = interruptible(py, || ContainerMetadata::read(source.0))?;
    let streams = file.streams.iter().map(|stream| of_stream(py, stream));
    keywords!(py, file;
        format, duration_seconds, bit_rate, tags, best_video_stream, best_audio_stream;
        streams = streams.collect::<PyResult<Vec<_>>>()?)
}
