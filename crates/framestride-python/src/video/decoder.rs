//! `VideoDecoder`, its streams, and batches of many.

use std::path::PathBuf;

use pyo3::prelude::*;
use video_frame::{BatchRequest, FrameStream, Frames, Hdr, Queue, VideoDecoder, VideoOptions};

use super::format::Format;
use super::metadata::{Keywords, keywords};
use super::selection::Selection;
use super::source::{GivenSource, needs_the_gil};
use crate::arguments::Count;
use crate::calls::{interruptible, released};
use crate::device::GivenDevice;
use crate::errors::{OrRaise, Raise};
use crate::tensor::Tensor;

/// The pixels, times, durations and indices.
type Parts<Data = Tensor> = (Data, Vec<f64>, Vec<f64>, Vec<usize>);

fn parts(frames: Frames) -> Parts {
    (Tensor(frames.data), frames.pts_seconds, frames.duration_seconds, frames.indices)
}

#[derive(FromPyObject)]
enum SavedIndex {
    Bytes(pyo3::pybacked::PyBackedBytes),
    File(PathBuf),
}

#[pyclass(frozen, module = "framestride._native")]
pub(crate) struct Video {
    decoder: VideoDecoder,
    format: video_frame::FrameFormat,
    queue: Queue,
}

#[pymethods]
impl Video {
    #[new]
    fn new(
        py: Python<'_>,
        source: GivenSource,
        stream: Option<Count>,
        index: Option<SavedIndex>,
        nvdec: bool,
        format: &Format,
        device: GivenDevice,
    ) -> PyResult<Self> {
        let options = VideoOptions::new().nvdec(nvdec);
        let options = match index {
            None => options,
            Some(SavedIndex::Bytes(bytes)) => options.index_bytes(&bytes[..]),
            Some(SavedIndex::File(path)) => options.index_file(path),
        };
        let options = stream.iter().fold(options, |options, index| options.stream(index.0));
        let decoder = interruptible(py, || options.open(source.0))?;
        decoder.frames_shape(0, &format.0).or_raise()?;
        Ok(Self { decoder, format: format.0.clone(), queue: device.0 })
    }

    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Keywords<'py>> {
        let metadata = self.decoder.metadata();
        keywords!(py, metadata;
            num_frames, width, height, duration_seconds, start_seconds, rotation, is_mirrored,
            codec, stream_index;
            average_fps = metadata.frame_rate)
    }

    fn picture_metadata<'py>(&self, py: Python<'py>) -> PyResult<Keywords<'py>> {
        let picture = interruptible(py, || self.decoder.picture_metadata())?;
        keywords!(py, picture;
            pixel_format, bit_depth, matrix, primaries, transfer, is_full_range, is_interlaced,
            pixel_aspect_ratio;
            hdr = picture.hdr.map(Hdr::name))
    }

    fn cpu_fallback(&self) -> Option<&str> {
        self.decoder.cpu_fallback()
    }

    fn index_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        interruptible(py, || self.decoder.index_bytes())
    }

    fn save_index(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        interruptible(py, || self.decoder.save_index(path))
    }

    fn indices(&self, py: Python<'_>, selection: &Selection) -> PyResult<Vec<usize>> {
        released(py, || self.decoder.indices(&selection.0))
    }

    fn frames(&self, py: Python<'_>, selection: &Selection) -> PyResult<Parts> {
        interruptible(py, || self.decoder.frames(&selection.0, &self.format, &self.queue))
            .map(parts)
    }

    fn planes(&self, py: Python<'_>, selection: &Selection) -> PyResult<Parts<Vec<Tensor>>> {
        let planes = interruptible(py, || self.decoder.planes(&selection.0, &self.queue))?;
        Ok((
            planes.data.into_iter().map(Tensor).collect(),
            planes.pts_seconds,
            planes.duration_seconds,
            planes.indices,
        ))
    }

    fn stream(
        &self,
        py: Python<'_>,
        selection: &Selection,
        batch_size: Count,
        read_ahead: Count,
    ) -> PyResult<Stream> {
        // Dropping a stream joins its thread, which must not be waiting for the GIL.
        let read_ahead = if needs_the_gil(self.decoder.source()) { 0 } else { read_ahead.0 };
        let stream = released(py, || self.decoder.stream(&selection.0, &self.format, &self.queue))?;
        Ok(Stream(stream.batch_size(batch_size.0).read_ahead(read_ahead)))
    }
}

#[pyclass(module = "framestride._native")]
pub(crate) struct Stream(FrameStream);

#[pymethods]
impl Stream {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Parts>> {
        Ok(interruptible(py, || self.0.next().transpose())?.map(parts))
    }
}

/// A row is its parts, or its exception.
#[pyfunction]
pub(super) fn load_batch<'py>(
    py: Python<'py>,
    requests: Vec<(GivenSource, Py<Selection>, Py<Format>)>,
    format: &Format,
    device: GivenDevice,
    nvdec: bool,
) -> PyResult<(Tensor, Vec<Bound<'py, PyAny>>, Option<String>)> {
    let requests = Vec::from_iter(requests.into_iter().map(|(source, selection, format)| {
        BatchRequest::with_options(source.0, VideoOptions::new().nvdec(nvdec), &selection.get().0)
            .format(format.get().0.clone())
    }));
    let batch = interruptible(py, || video_frame::load_batch(&requests, &format.0, &device.0))?;
    let rows = batch.rows.into_iter().map(|row| match row {
        Ok(frames) => Ok(parts(frames).into_pyobject(py)?.into_any()),
        Err(error) => Ok(error.exception().into_value(py).into_bound(py).into_any()),
    });
    Ok((Tensor(batch.data), rows.collect::<PyResult<_>>()?, batch.cpu_fallback))
}
