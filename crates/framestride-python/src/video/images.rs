//! Images as their files have them.

use pyo3::prelude::*;

use super::metadata::{Keywords, keywords};
use super::source::GivenSource;
use crate::calls::interruptible;
use crate::tensor::Tensor;

#[pyfunction]
pub(super) fn image_format(data: &[u8]) -> Option<&'static str> {
    video_frame::internal::image_format(data)
}

#[pyfunction]
pub(super) fn image_metadata(py: Python<'_>, source: GivenSource) -> PyResult<Keywords<'_>> {
    let image = interruptible(py, || video_frame::internal::image_metadata(&source.0))?;
    keywords!(py, image;
        format, bit_depth, num_frames, rotation;
        width = image.size[0], height = image.size[1], num_channels = image.channels)
}

#[pyfunction]
pub(super) fn image_frames(
    py: Python<'_>,
    source: GivenSource,
    keeps_inks: bool,
) -> PyResult<Tensor> {
    interruptible(py, || video_frame::internal::image_frames(&source.0, keeps_inks)).map(Tensor)
}
