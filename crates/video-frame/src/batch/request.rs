//! One request of a batch: opening its file, and decoding its row.

use std::sync::OnceLock;

use core_tensor::Tensor;
use media_picture::Image;

use crate::error::{Error, Fault, Result};
use crate::selection::Selected;
use crate::video_decoder::RequestHints;
use crate::{FrameFormat, Frames, Selection, Source, VideoDecoder, VideoOptions, images};

/// One row of a batch: some frames of one video, or one image.
#[derive(Clone, Debug)]
#[must_use]
pub struct BatchRequest {
    contents: Contents,
    format: Option<FrameFormat>,
}

#[derive(Clone, Debug)]
enum Contents {
    ClosedVideo(Source, VideoOptions, Selection),
    OpenVideo(VideoDecoder, Selection),
    Image { source: Source, keeps_alpha: bool },
}

impl BatchRequest {
    /// Frames of a video file. The file is open only while its frames are read.
    pub fn new(source: impl Into<Source>, selection: impl Into<Selection>) -> Self {
        Self::with_options(source, VideoOptions::new(), selection)
    }

    /// Like [`new`](Self::new), with options such as the stream to read or a saved index.
    pub fn with_options(
        source: impl Into<Source>,
        options: VideoOptions,
        selection: impl Into<Selection>,
    ) -> Self {
        Self {
            contents: Contents::ClosedVideo(source.into(), options, selection.into()),
            format: None,
        }
    }

    /// Frames of a video that is open already.
    pub fn of(video: &VideoDecoder, selection: impl Into<Selection>) -> Self {
        Self { contents: Contents::OpenVideo(video.clone(), selection.into()), format: None }
    }

    /// An image, as [`load_images`](crate::load_images) reads it. Its row has no frame axis.
    pub fn image(source: impl Into<Source>) -> Self {
        Self {
            contents: Contents::Image { source: source.into(), keeps_alpha: false },
            format: None,
        }
    }

    /// Like [`image`](Self::image), with alpha as an extra channel, which is never normalised.
    pub fn image_with_alpha(source: impl Into<Source>) -> Self {
        Self {
            contents: Contents::Image { source: source.into(), keeps_alpha: true },
            format: None,
        }
    }

    /// Gives this row its own format. When the rows share one tensor, it must have the same dtype
    /// and layout as the batch's format.
    ///
    /// By default, request `n` uses the batch's format, with `n` added to the seeds of the random
    /// resized crop and the random flips.
    pub fn format(self, format: FrameFormat) -> Self {
        Self { format: Some(format), ..self }
    }

    pub(super) fn is_image(&self) -> bool {
        matches!(self.contents, Contents::Image { .. })
    }

    pub(super) fn source(&self) -> &Source {
        match &self.contents {
            Contents::ClosedVideo(source, ..) | Contents::Image { source, .. } => source,
            Contents::OpenVideo(video, _) => video.source(),
        }
    }

    /// Rejects a format that is invalid regardless of the file's contents.
    pub(super) fn check_format(&self) -> Result<()> {
        let checked = self.format.iter().try_for_each(FrameFormat::check);
        checked.map_err(|error| Error::request(self.source(), error.to_string()))
    }

    /// Rejects a format whose frames cannot be stacked with frames in `batch_format`.
    pub(super) fn check_stacking(&self, batch_format: &FrameFormat) -> Result<()> {
        let format = self.format.as_ref().unwrap_or(batch_format);
        if format.storage() != batch_format.storage() {
            let reason = "its format has another dtype or layout than the batch's";
            return Err(Error::request(self.source(), reason));
        }
        self.check_format()
    }

    /// Opens the file and resolves the selection. `at` is this request's position in the batch.
    pub(super) fn open(
        &self,
        at: usize,
        batch_format: &FrameFormat,
        threads: usize,
    ) -> Result<Row> {
        let format =
            self.format.clone().unwrap_or_else(|| batch_format.clone().reseeded(at as u64));
        let (source, (video, selection)) = (
            self.source().clone(),
            match &self.contents {
                Contents::ClosedVideo(source, options, selection) => {
                    (options.open_on_threads(source, threads)?, selection)
                }
                Contents::OpenVideo(video, selection) => (video.clone(), selection),
                Contents::Image { source, keeps_alpha } => {
                    let image = images::open(source)?.alpha(*keeps_alpha);
                    let shape = image
                        .shape(&format)
                        .map_err(|error| Fault::from(error).in_image(source))?;
                    return Ok(Row {
                        source: source.clone(),
                        opened: Opened::Image(image),
                        format,
                        shape: shape.into(),
                    });
                }
            },
        );
        let selected = selection.resolve(&video)?;
        Ok(Row {
            source,
            shape: video.shape_of(&selected, &format)?,
            opened: Opened::Video(video, selected),
            format,
        })
    }
}

/// A request whose file is open, and whose shape is known.
pub(super) struct Row {
    pub(super) source: Source,
    opened: Opened,
    pub(super) format: FrameFormat,
    pub(super) shape: Vec<usize>,
}

enum Opened {
    Video(VideoDecoder, Selected),
    Image(Image),
}

impl Row {
    /// Decodes the row into `data`. If a video for a CUDA device was decoded on the CPU, the reason
    /// is stored in `fallback`, unless that already holds one.
    pub(super) fn fill(
        self,
        data: Tensor,
        hints: RequestHints,
        fallback: &OnceLock<String>,
    ) -> Result<Frames> {
        match self.opened {
            Opened::Video(video, selected) => {
                let frames = video.fill(data, selected.indices, &self.format, hints);
                if let Some(reason) = video.cpu_fallback() {
                    fallback.get_or_init(|| format!("{}: {reason}", self.source));
                }
                frames
            }
            Opened::Image(image) => {
                image
                    .decode_into(&self.format, &data)
                    .map_err(|error| Fault::from(error).in_image(&self.source))?;
                Ok(Frames {
                    data,
                    indices: vec![0],
                    pts_seconds: vec![0.0],
                    duration_seconds: vec![0.0],
                })
            }
        }
    }

    /// Checks that this row has `shape`, which comes from the file `first_opened`.
    pub(super) fn check_shape(&self, shape: &[usize], first_opened: &Source) -> Result<()> {
        if self.shape == shape {
            return Ok(());
        }
        let reason = format!(
            "its frames have shape {:?}, and those of {first_opened} have {shape:?}; \
             the rows of a batch need the same size and the same number of frames, \
             unless it is loaded as a list",
            self.shape
        );
        Err(Error::request(&self.source, reason))
    }
}
