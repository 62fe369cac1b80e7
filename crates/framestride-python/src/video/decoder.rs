//! `VideoDecoder`, its streams, and batches from many files.

use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use video_frame::{
    BatchRequest, FrameStream, Frames, Hdr, Nvdec, OnError, Queue, VideoDecoder, VideoOptions,
};

use super::format::Format;
use super::metadata::{Keywords, keywords, of_stream};
use super::selection::Selection;
use super::source::{GivenSource, needs_the_gil};
use super::writing::{Encoding, GivenDestination};
use crate::arguments::{Count, choose, parameter};
use crate::calls::{interruptible, without_gil};
use crate::device::GivenDevice;
use crate::errors::{OrRaise, Raise};
use crate::tensor::Tensor;

const ON_ERROR: [(&str, OnError); 3] =
    [("raise", OnError::Fail), ("skip", OnError::Skip), ("zeros", OnError::Zeros)];

/// The pixels, times, durations and indices.
type Parts<Data = Tensor> = (Data, Vec<f64>, Vec<f64>, Vec<usize>);

fn parts(frames: Frames) -> Parts {
    (Tensor(frames.data), frames.pts_seconds, frames.duration_seconds, frames.indices)
}

/// A boolean, or `"always"`.
pub(crate) struct GivenNvdec(Nvdec);

parameter!(GivenNvdec, "bool | Literal['always']", |object| {
    let Ok(word) = object.cast::<PyString>() else {
        return object.extract::<bool>().map(|is_allowed| Self(is_allowed.into()));
    };
    match word.to_str()? {
        "always" => Ok(Self(Nvdec::Always)),
        other => Err(PyValueError::new_err(format!(
            "nvdec must be True, False or \"always\", not {other:?}"
        ))),
    }
});

#[derive(FromPyObject)]
enum SavedIndex {
    Bytes(pyo3::pybacked::PyBackedBytes),
    File(PathBuf),
}

#[pyclass(frozen, module = "framestride._native")]
pub(crate) struct Video {
    decoder: VideoDecoder,
    queue: Queue,
}

#[pymethods]
impl Video {
    #[new]
    #[expect(clippy::too_many_arguments, reason = "they are the keywords of `VideoDecoder`")]
    fn new(
        py: Python<'_>,
        source: GivenSource,
        stream: Option<Count>,
        index: Option<SavedIndex>,
        nvdec: GivenNvdec,
        allow_truncated: bool,
        device: GivenDevice,
        fps: Option<f64>,
    ) -> PyResult<Self> {
        let options = VideoOptions::new().nvdec(nvdec.0).allow_truncated(allow_truncated);
        let options = fps.into_iter().fold(options, VideoOptions::frame_rate);
        let options = match index {
            None => options,
            Some(SavedIndex::Bytes(bytes)) => options.index_bytes(&bytes[..]),
            Some(SavedIndex::File(path)) => options.index_file(path),
        };
        let options = stream.iter().fold(options, |options, index| options.stream(index.0));
        let decoder = interruptible(py, || options.open(source.0))?;
        Ok(Self { decoder, queue: device.0 })
    }

    /// This may decode a picture to learn its aspect ratio, so it releases the GIL.
    fn check_format(&self, py: Python<'_>, format: &Format) -> PyResult<()> {
        interruptible(py, || self.decoder.frames_shape(0, &format.0)).map(drop)
    }

    fn check_end(&self) -> PyResult<()> {
        self.decoder.check_end().or_raise()
    }

    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Keywords<'py>> {
        let metadata = self.decoder.metadata();
        keywords!(py, metadata;
            num_frames, width, height, duration_seconds, start_seconds, rotation, is_mirrored,
            codec, stream_index, is_truncated;
            average_fps = metadata.frame_rate)
    }

    fn stream_metadata<'py>(&self, py: Python<'py>) -> PyResult<Keywords<'py>> {
        of_stream(py, &interruptible(py, || self.decoder.stream_metadata())?)
    }

    /// The start and end time of each frame. Nothing is decoded.
    fn times(&self, indices: Vec<usize>) -> PyResult<Vec<[f64; 2]>> {
        let span = |index| self.decoder.time_of(index).map(|span| [span.start, span.end]);
        indices.into_iter().map(|index| span(index).or_raise()).collect()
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
        without_gil(py, || self.decoder.indices(&selection.0))
    }

    fn frames(&self, py: Python<'_>, selection: &Selection, format: &Format) -> PyResult<Parts> {
        interruptible(py, || self.decoder.frames(&selection.0, &format.0, &self.queue)).map(parts)
    }

    fn save(
        &self,
        py: Python<'_>,
        selection: &Selection,
        format: &Format,
        destination: GivenDestination,
        encoding: &Encoding,
    ) -> PyResult<Option<Vec<u8>>> {
        interruptible(py, || {
            self.decoder.save(&selection.0, &format.0, &self.queue, destination.0, &encoding.0)
        })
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
        format: &Format,
        batch_size: Count,
        read_ahead: Count,
    ) -> PyResult<Stream> {
        // Dropping a stream joins its thread, which must not be waiting for the GIL.
        let read_ahead = if needs_the_gil(self.decoder.source()) { 0 } else { read_ahead.0 };
        let stream = without_gil(py, || self.decoder.stream(&selection.0, &format.0, &self.queue))?;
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

/// What to read from a file: a selection of video frames, or an image and whether to keep its
/// alpha.
#[derive(FromPyObject)]
pub(crate) enum Wanted {
    Frames(Py<Selection>),
    Image(bool),
}

type GivenRequests = Vec<(GivenSource, Wanted, Py<Format>)>;
/// For each request, its `Parts` or its exception.
type Rows<'py> = Vec<Bound<'py, PyAny>>;

#[pyfunction]
#[pyo3(signature = (
    requests, format, device, nvdec, allow_truncated = false, on_error = "raise",
) -> "tuple[Tensor, list[Parts | Exception], str | None]")]
pub(crate) fn load_batch<'py>(
    py: Python<'py>,
    requests: GivenRequests,
    format: &Format,
    device: GivenDevice,
    nvdec: GivenNvdec,
    allow_truncated: bool,
    on_error: &str,
) -> PyResult<(Tensor, Rows<'py>, Option<String>)> {
    let on_error = choose("on_error", on_error, &ON_ERROR)?;
    let requests = batch_requests(requests, nvdec, allow_truncated);
    let batch = interruptible(py, || {
        video_frame::load_batch_with(&requests, &format.0, &device.0, on_error)
    })?;
    Ok((Tensor(batch.data), rows(py, batch.rows)?, batch.cpu_fallback))
}

#[pyfunction]
#[pyo3(signature = (
    requests, format, device, nvdec, allow_truncated, on_error,
) -> "tuple[list[Parts | Exception], str | None]")]
pub(crate) fn load_batch_list<'py>(
    py: Python<'py>,
    requests: GivenRequests,
    format: &Format,
    device: GivenDevice,
    nvdec: GivenNvdec,
    allow_truncated: bool,
    on_error: &str,
) -> PyResult<(Rows<'py>, Option<String>)> {
    let on_error = choose("on_error", on_error, &ON_ERROR)?;
    let requests = batch_requests(requests, nvdec, allow_truncated);
    let list = interruptible(py, || {
        video_frame::load_batch_list(&requests, &format.0, &device.0, on_error)
    })?;
    Ok((rows(py, list.rows)?, list.cpu_fallback))
}

fn batch_requests(
    requests: GivenRequests,
    nvdec: GivenNvdec,
    allow_truncated: bool,
) -> Vec<BatchRequest> {
    let options = VideoOptions::new().nvdec(nvdec.0).allow_truncated(allow_truncated);
    Vec::from_iter(requests.into_iter().map(|(GivenSource(source), wanted, format)| {
        let request = match wanted {
            Wanted::Frames(selection) => {
                BatchRequest::with_options(source, options.clone(), &selection.get().0)
            }
            Wanted::Image(false) => BatchRequest::image(source),
            Wanted::Image(true) => BatchRequest::image_with_alpha(source),
        };
        request.format(format.get().0.clone())
    }))
}

fn rows(py: Python<'_>, rows: Vec<video_frame::Result<Frames>>) -> PyResult<Rows<'_>> {
    let rows = rows.into_iter().map(|row| match row {
        Ok(frames) => Ok(parts(frames).into_pyobject(py)?.into_any()),
        Err(error) => Ok(error.exception().into_value(py).into_bound(py).into_any()),
    });
    rows.collect()
}
