//! Writing video, sound and images.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use core_types::internal::lock;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use video_frame::internal::{StreamPlan, StreamWriter};
use video_frame::{
    AudioEncoding, AudioWriter, Destination, ImageEncoding, VideoEncoding, VideoWriter,
};

use super::format::LAYOUTS;
use crate::arguments::{Count, GivenTensor, choose, parameter};
use crate::calls::{interruptible, without_gil};
use crate::errors::OrRaise;
use crate::shutdown::{self, Owned};

/// The pair that `_writing.py` passes: a path, a file object, or `None` to get bytes; and a format
/// or `None`.
pub(super) struct GivenDestination(pub(super) Destination);

parameter!(GivenDestination, "tuple[object, str | None]", |object| {
    let (place, format): (Bound<'_, PyAny>, Option<String>) = object.extract()?;
    let destination = if place.is_none() {
        Destination::bytes("")
    } else if place.hasattr("write")? {
        Destination::writer(FileObject(Owned::new(place)), "")
    } else {
        Destination::path(place.extract::<PathBuf>()?)
    };
    Ok(Self(format.iter().fold(destination, |destination, format| destination.format(format))))
});

struct FileObject(Owned);

impl Write for FileObject {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let outcome = Python::try_attach(|py| {
            let count =
                shutdown::call_method(self.0.bind(py), "write", (PyBytes::new(py, bytes),))?;
            // A raw file may take fewer bytes, and many other objects return nothing.
            Ok(count.extract().map_or(bytes.len(), |count: usize| count.min(bytes.len())))
        });
        outcome.unwrap_or_else(|| Err(io::Error::other("Python is shutting down")))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

type GivenOptions = Option<BTreeMap<String, String>>;

/// `VideoEncoding`, from the keywords of `EncodingOptions`.
#[pyclass(frozen, module = "framestride._native")]
pub(crate) struct Encoding(pub(super) VideoEncoding);

#[pymethods]
impl Encoding {
    #[new]
    #[pyo3(signature = (
        *, codec = None, quality = None, bit_rate = None, lossless = false, key_interval = None,
        pixel_format = None, bit_depth = None, nvenc = false, encoder_options = None,
        audio_codec = None, audio_bit_rate = None, dimension_order = None, audio = true,
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords")]
    fn new(
        codec: Option<String>,
        quality: Option<Count>,
        bit_rate: Option<Count>,
        lossless: bool,
        key_interval: Option<Count>,
        pixel_format: Option<String>,
        bit_depth: Option<Count>,
        nvenc: bool,
        encoder_options: GivenOptions,
        audio_codec: Option<String>,
        audio_bit_rate: Option<Count>,
        dimension_order: Option<&str>,
        audio: bool,
    ) -> PyResult<Self> {
        let sound = SoundEncoding::new(audio_codec, audio_bit_rate, None, None, None).0;
        let mut encoding =
            VideoEncoding::new().lossless(lossless).nvenc(nvenc).audio(sound).mute(!audio);
        encoding = codec.into_iter().fold(encoding, VideoEncoding::codec);
        encoding = quality.map(saturating_u32).into_iter().fold(encoding, VideoEncoding::quality);
        encoding =
            bit_rate.map(|bits| bits.0 as u64).into_iter().fold(encoding, VideoEncoding::bit_rate);
        encoding = key_interval
            .map(|frames| frames.0)
            .into_iter()
            .fold(encoding, VideoEncoding::key_interval);
        encoding = pixel_format.into_iter().fold(encoding, VideoEncoding::pixel_format);
        encoding =
            bit_depth.map(saturating_u32).into_iter().fold(encoding, VideoEncoding::bit_depth);
        let layout =
            dimension_order.map(|name| choose("dimension_order", name, &LAYOUTS)).transpose()?;
        encoding = layout.into_iter().fold(encoding, VideoEncoding::layout);
        Ok(Self(
            encoder_options
                .into_iter()
                .flatten()
                .fold(encoding, |encoding, (name, value)| encoding.option(name, value)),
        ))
    }
}

/// Saturates, so that the option's own check refuses a number that is too large, and names the
/// option.
pub(super) fn saturating_u32(count: Count) -> u32 {
    count.0.try_into().unwrap_or(u32::MAX)
}

#[pyclass(frozen, module = "framestride._native")]
pub(crate) struct SoundEncoding(pub(super) AudioEncoding);

#[pymethods]
impl SoundEncoding {
    #[new]
    #[pyo3(signature = (codec, bit_rate, encoder_options, sample_rate = None, channels = None))]
    fn new(
        codec: Option<String>,
        bit_rate: Option<Count>,
        encoder_options: GivenOptions,
        sample_rate: Option<Count>,
        channels: Option<Count>,
    ) -> Self {
        let mut encoding = codec.into_iter().fold(AudioEncoding::new(), AudioEncoding::codec);
        encoding =
            sample_rate.map(saturating_u32).into_iter().fold(encoding, AudioEncoding::sample_rate);
        encoding =
            channels.map(|count| count.0).into_iter().fold(encoding, AudioEncoding::channels);
        encoding =
            bit_rate.map(|bits| bits.0 as u64).into_iter().fold(encoding, AudioEncoding::bit_rate);
        Self(
            encoder_options
                .into_iter()
                .flatten()
                .fold(encoding, |encoding, (name, value)| encoding.option(name, value)),
        )
    }
}

enum Open {
    Video(Box<VideoWriter>),
    Audio(Box<AudioWriter>),
    Streams(Box<StreamWriter>),
}

/// A video stream's frame rate, or an audio stream's sample rate and channel count; and its
/// encoding.
#[derive(FromPyObject)]
enum GivenStream {
    Video(f64, Py<Encoding>),
    Audio(Count, Count, Py<SoundEncoding>),
}

/// A writer of video or of sound.
// Each call borrows it mutably, so the mutex is only there to make it `Sync`.
#[pyclass(module = "framestride._native")]
pub(crate) struct Writer(Mutex<Option<Open>>);

impl Writer {
    fn open(&mut self) -> PyResult<&mut Open> {
        let open = self.0.get_mut().unwrap_or_else(|poisoned| poisoned.into_inner());
        open.as_mut().ok_or_else(|| PyValueError::new_err("the writer is closed"))
    }

    fn video(&mut self) -> PyResult<&mut VideoWriter> {
        match self.open()? {
            Open::Video(writer) => Ok(writer),
            Open::Audio(_) => Err(PyValueError::new_err("the writer takes only sound")),
            Open::Streams(_) => Err(needs_a_stream()),
        }
    }
}

fn needs_a_stream() -> PyErr {
    PyValueError::new_err("a writer of streams, and only that, is told which stream to write")
}

#[pymethods]
impl Writer {
    #[staticmethod]
    fn of_video(
        py: Python<'_>,
        destination: GivenDestination,
        fps: f64,
        sound: Option<[Count; 2]>,
        encoding: &Encoding,
    ) -> PyResult<Self> {
        let writer = without_gil(py, || match sound {
            None => VideoWriter::create(destination.0, fps, &encoding.0),
            Some([rate, channels]) => VideoWriter::with_audio(
                destination.0,
                fps,
                saturating_u32(rate),
                channels.0,
                &encoding.0,
            ),
        });
        Ok(Self(Mutex::new(Some(Open::Video(writer?.into())))))
    }

    #[staticmethod]
    fn of_audio(
        py: Python<'_>,
        destination: GivenDestination,
        sound: [Count; 2],
        encoding: &SoundEncoding,
    ) -> PyResult<Self> {
        let [rate, channels] = sound;
        let writer = without_gil(py, || {
            AudioWriter::create(destination.0, saturating_u32(rate), channels.0, &encoding.0)
        });
        Ok(Self(Mutex::new(Some(Open::Audio(writer?.into())))))
    }

    #[staticmethod]
    fn of_streams(
        py: Python<'_>,
        destination: GivenDestination,
        streams: Vec<GivenStream>,
    ) -> PyResult<Self> {
        let plans = Vec::from_iter(streams.into_iter().map(|stream| match stream {
            GivenStream::Video(fps, encoding) => StreamPlan::Video(fps, encoding.get().0.clone()),
            GivenStream::Audio(rate, channels, encoding) => {
                StreamPlan::Audio(saturating_u32(rate), channels.0, encoding.get().0.clone())
            }
        }));
        let writer = without_gil(py, || StreamWriter::create(destination.0, &plans))?;
        Ok(Self(Mutex::new(Some(Open::Streams(writer.into())))))
    }

    fn write_stream(
        &mut self,
        py: Python<'_>,
        stream: usize,
        data: GivenTensor<'_>,
    ) -> PyResult<()> {
        let (Open::Streams(writer), data) = (self.open()?, &*data) else {
            return Err(needs_a_stream());
        };
        interruptible(py, || writer.write(stream, data))
    }

    fn write(
        &mut self,
        py: Python<'_>,
        frames: GivenTensor<'_>,
        pts_seconds: Option<Vec<f64>>,
    ) -> PyResult<()> {
        let (writer, frames) = (self.video()?, &*frames);
        interruptible(py, || match pts_seconds {
            None => writer.write(frames),
            Some(seconds) => writer.write_at(frames, &seconds),
        })
    }

    fn end_at(&mut self, seconds: f64) -> PyResult<()> {
        self.video()?.end_at(seconds).or_raise()
    }

    fn write_audio(&mut self, py: Python<'_>, samples: GivenTensor<'_>) -> PyResult<()> {
        let samples = &*samples;
        match self.open()? {
            Open::Video(writer) => interruptible(py, || writer.write_audio(samples)),
            Open::Audio(writer) => interruptible(py, || writer.write(samples)),
            Open::Streams(_) => Err(needs_a_stream()),
        }
    }

    fn finish(&mut self, py: Python<'_>) -> PyResult<Option<Vec<u8>>> {
        self.open()?;
        let open = lock(&self.0).take();
        without_gil(py, || match open {
            Some(Open::Video(writer)) => writer.finish(),
            Some(Open::Audio(writer)) => writer.finish(),
            Some(Open::Streams(writer)) => writer.finish(),
            None => Ok(None),
        })
    }

    fn abort(&mut self) {
        lock(&self.0).take();
    }
}

/// Writes an image. Without a path, it returns the encoded bytes.
#[pyfunction]
#[pyo3(signature = (path, picture, format, quality, dimension_order, compression = None))]
pub(crate) fn save_image(
    py: Python<'_>,
    path: Option<PathBuf>,
    picture: GivenTensor<'_>,
    format: &str,
    quality: Option<Count>,
    dimension_order: Option<&str>,
    compression: Option<u8>,
) -> PyResult<Option<Vec<u8>>> {
    let mut encoding = ImageEncoding::for_extension(format).or_raise()?;
    encoding = compression.into_iter().fold(encoding, ImageEncoding::compression);
    if let Some(Count(quality)) = quality {
        let refusal =
            |_| PyValueError::new_err(format!("the quality is from 1 to 100, not {quality}"));
        encoding = encoding.quality(quality.try_into().map_err(refusal)?);
    }
    let layout =
        dimension_order.map(|name| choose("dimension_order", name, &LAYOUTS)).transpose()?;
    let (encoding, picture) = (layout.into_iter().fold(encoding, ImageEncoding::layout), &*picture);
    without_gil(py, || match path {
        Some(path) => encoding.save(path, picture).map(|()| None),
        None => encoding.encode(picture).map(Some),
    })
}
