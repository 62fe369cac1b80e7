//! Many files into one tensor.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use core_tensor::{Queue, Tensor};
use core_types::internal::for_each;
use core_types::num_threads;

use crate::error::{Error, ErrorKind, Result};
use crate::progress::{Stage, Watcher};
use crate::selection::Selected;
use crate::video_decoder::Effort;
use crate::{FrameFormat, Frames, Selection, Source, VideoDecoder, VideoOptions};

/// One row of a batch: some frames of one video.
#[derive(Clone, Debug)]
#[must_use]
pub struct BatchRequest {
    video: Video,
    selection: Selection,
    format: Option<FrameFormat>,
}

#[derive(Clone, Debug)]
enum Video {
    Closed(Source, VideoOptions),
    Open(VideoDecoder),
}

impl BatchRequest {
    /// Frames of a file, which is open only while they are read.
    pub fn new(source: impl Into<Source>, selection: impl Into<Selection>) -> Self {
        Self::with_options(source, VideoOptions::new(), selection)
    }

    /// As [`new`](Self::new), for another stream or with a saved index.
    pub fn with_options(
        source: impl Into<Source>,
        options: VideoOptions,
        selection: impl Into<Selection>,
    ) -> Self {
        let video = Video::Closed(source.into(), options);
        Self { video, selection: selection.into(), format: None }
    }

    /// Frames of a video that is open already.
    pub fn of(video: &VideoDecoder, selection: impl Into<Selection>) -> Self {
        Self { video: Video::Open(video.clone()), selection: selection.into(), format: None }
    }

    /// Gives this row a format of its own, as for a random crop or flip. It must have the dtype and
    /// the layout of the batch's.
    pub fn format(self, format: FrameFormat) -> Self {
        Self { format: Some(format), ..self }
    }

    fn open<'a>(&'a self, usual: &'a FrameFormat, threads: usize) -> Result<Row<'a>> {
        let video = match &self.video {
            Video::Closed(source, options) => options.open_on_threads(source, threads)?,
            Video::Open(video) => video.clone(),
        };
        let format = self.format.as_ref().unwrap_or(usual);
        if (format.dtype, format.layout) != (usual.dtype, usual.layout) {
            let reason = "its format has another dtype or layout than the batch's";
            return Err(Error::request(video.source(), reason));
        }
        let selected = self.selection.resolve(&video)?;
        Ok(Row { shape: video.shape_of(&selected, format)?, video, selected, format })
    }
}

/// What [`load_batch`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch {
    /// A row for each request, with the shape of the first that opens. A row that failed is zeros;
    /// if none opens, rows are empty.
    pub data: Tensor,
    /// For each request, a view of its row with the frames' times; or why it failed.
    pub rows: Vec<Result<Frames>>,
    /// If any row for a CUDA device was decoded on the CPU and uploaded: one such file, and why.
    pub cpu_fallback: Option<String>,
}

/// Reads all the requests into one tensor, on all threads. A bad file fails only its own row.
///
/// ```no_run
/// use video_frame::{BatchRequest, FrameFormat, Queue, Selection, load_batch};
///
/// let requests = ["a.mp4", "b.mkv"].map(|file| BatchRequest::new(file, Selection::uniform(8)));
/// let batch = load_batch(&requests, &FrameFormat::rgb().size(224, 224), &Queue::cpu())?;
/// assert_eq!(batch.data.shape(), [2, 8, 3, 224, 224]);
/// for error in batch.rows.iter().filter_map(|row| row.as_ref().err()) {
///     eprintln!("{error}");
/// }
/// # Ok::<(), video_frame::Error>(())
/// ```
///
/// # Errors
/// Only if the format makes no sense, the device fails, or the call is cancelled.
pub fn load_batch(requests: &[BatchRequest], format: &FrameFormat, queue: &Queue) -> Result<Batch> {
    format.check()?;
    let (watcher, threads) = (Watcher::current(), num_threads());
    let mut opened = Vec::new();
    for request in requests {
        opened.push(Some(unless_fatal(request.open(format, threads))?));
        if matches!(opened.last(), Some(Some(Ok(_)))) {
            break;
        }
    }
    let shape = match opened.last() {
        Some(Some(Ok(row))) => row.shape.clone(),
        _ => [&[0], &format.frame_shape([0; 2])[..]].concat(),
    };
    opened.resize_with(requests.len(), || None);
    let data = Tensor::empty(&[&[requests.len()], &shape[..]].concat(), format.dtype, queue)?;

    let (done, total) = (AtomicU64::new(0), Some(requests.len() as u64));
    let report = |done| watcher.report(Stage::Loading, done, total).map_err(|_| Error::Cancelled);
    let fallback = OnceLock::new();
    let load = |at: usize, row: Option<Result<Row<'_>>>| {
        report(done.load(Ordering::Relaxed))?;
        // Files share nothing, so threads help each other only with the last few.
        let threads = threads.div_ceil(requests.len() - at);
        let destination = data.select(0, at)?.trimmed()?;
        let row = row.unwrap_or_else(|| requests[at].open(format, threads));
        let frames =
            unless_fatal(row.and_then(|row| row.read(destination.clone(), threads, &fallback)))?;
        if frames.is_err() {
            queue.fill(destination.buffer(), 0)?;
        }
        report(done.fetch_add(1, Ordering::Relaxed) + 1).map(|()| frames)
    };
    let mut rows: Vec<_> = requests.iter().map(|_| Err(Error::Cancelled)).collect();
    for_each(rows.iter_mut().zip(opened).enumerate(), |(at, (outcome, row))| {
        *outcome = watcher.enter(|| load(at, row));
    });
    Ok(Batch {
        rows: rows.into_iter().collect::<Result<_>>()?,
        data,
        cpu_fallback: fallback.into_inner(),
    })
}

/// The outer error ends the batch, and the inner one a row.
fn unless_fatal<T>(outcome: Result<T>) -> Result<Result<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Device) => {
            Err(error)
        }
        outcome => Ok(outcome),
    }
}

struct Row<'a> {
    video: VideoDecoder,
    selected: Selected,
    format: &'a FrameFormat,
    shape: Vec<usize>,
}

impl Row<'_> {
    fn read(
        self,
        destination: Tensor,
        threads: usize,
        fallback: &OnceLock<String>,
    ) -> Result<Frames> {
        if self.shape != destination.shape() {
            let (own, usual) = (self.shape, destination.shape());
            let reason = format!("its frames have shape {own:?}, and the batch's have {usual:?}");
            return Err(Error::request(self.video.source(), reason));
        }
        let effort = Effort { threads, is_streaming: false };
        let frames = self.video.fill(destination, self.selected.indices, self.format, effort);
        if let Some(reason) = self.video.cpu_fallback() {
            fallback.get_or_init(|| format!("{}: {reason}", self.video.source()));
        }
        frames
    }
}
