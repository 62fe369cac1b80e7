//! `AudioDecoder`.

use pyo3::prelude::*;
use video_frame::{AudioDecoder, AudioOptions};

use super::metadata::{Keywords, keywords, of_stream};
use super::source::GivenSource;
use super::writing::{GivenDestination, SoundEncoding};
use crate::arguments::Count;
use crate::calls::interruptible;
use crate::device::GivenDevice;
use crate::tensor::Tensor;

#[pyclass(frozen, module = "framestride._native")]
pub(crate) struct Audio(AudioDecoder);

#[pymethods]
impl Audio {
    #[new]
    #[pyo3(signature = (source, stream, sample_rate, channels, allow_truncated, keep_power = false))]
    fn new(
        py: Python<'_>,
        source: GivenSource,
        stream: Option<Count>,
        sample_rate: Option<Count>,
        channels: Option<Count>,
        allow_truncated: bool,
        keep_power: bool,
    ) -> PyResult<Self> {
        let rate = sample_rate.map(|rate| u32::try_from(rate.0)).transpose()?;
        let options = rate.into_iter().fold(AudioOptions::new(), AudioOptions::sample_rate);
        let options = stream.iter().fold(options, |options, index| options.stream(index.0));
        let options = channels.iter().fold(options, |options, count| options.channels(count.0));
        let options = options.allow_truncated(allow_truncated).keep_power(keep_power);
        interruptible(py, || options.open(source.0)).map(Self)
    }

    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Keywords<'py>> {
        let metadata = self.0.metadata();
        keywords!(py, metadata;
            sample_rate, source_sample_rate, duration_seconds, start_seconds,
            first_sample_seconds, codec, stream_index, is_truncated;
            num_channels = metadata.channels, source_num_channels = metadata.source_channels)
    }

    fn stream_metadata<'py>(&self, py: Python<'py>) -> PyResult<Keywords<'py>> {
        of_stream(py, self.0.stream_metadata())
    }

    fn file_seconds(&self) -> Option<f64> {
        self.0.file_seconds()
    }

    fn save(
        &self,
        py: Python<'_>,
        start: f64,
        stop: f64,
        destination: GivenDestination,
        encoding: &SoundEncoding,
    ) -> PyResult<Option<Vec<u8>>> {
        interruptible(py, || self.0.save(start..stop, destination.0, &encoding.0))
    }

    fn samples(
        &self,
        py: Python<'_>,
        start: f64,
        stop: f64,
        device: GivenDevice,
    ) -> PyResult<(Tensor, f64, f64, u32)> {
        let sound = interruptible(py, || self.0.samples(start..stop, &device.0))?;
        Ok((Tensor(sound.data), sound.pts_seconds, sound.duration_seconds, sound.sample_rate))
    }
}
