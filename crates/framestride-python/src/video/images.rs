//! Reading images as they are stored, without conversion to a `FrameFormat`.

use pyo3::prelude::*;

use super::metadata::{Keywords, keywords};
use super::source::GivenSource;
use crate::calls::interruptible;
use crate::tensor::Tensor;

#[pyfunction]
pub(crate) fn image_format(data: &[u8]) -> Option<&'static str> {
    video_frame::internal::image_format(data)
}

#[pyfunction]
pub(crate) fn image_metadata(py: Python<'_>, source: GivenSource) -> PyResult<Keywords<'_>> {
    let image = interruptible(py, || video_frame::internal::image_metadata(&source.0))?;
    keywords!(py, image;
        format, bit_depth, num_frames, rotation;
        width = image.size[0], height = image.size[1], num_channels = image.channels)
}

#[pyfunction]
pub(crate) fn image_frames(
    py: Python<'_>,
    source: GivenSource,
    keeps_cmyk: bool,
) -> PyResult<Tensor> {
    interruptible(py, || video_frame::internal::image_frames(&source.0, keeps_cmyk)).map(Tensor)
}
