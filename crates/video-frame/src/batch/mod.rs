//! Loading many files into one tensor, or into a list of tensors.

mod request;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use core_tensor::{Queue, Tensor};
use core_types::internal::for_each;
use core_types::num_threads;

pub use self::request::BatchRequest;
use crate::error::{Error, ErrorKind, Fault, Result};
use crate::progress::{Stage, Watcher};
use crate::video_decoder::RequestHints;
use crate::{FrameFormat, Frames};

/// What [`load_batch_with`] or [`load_batch_list`] does with a request that fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnError {
    /// The whole batch fails, with the error of the first request that failed.
    #[default]
    Fail,
    /// The request is left out, and the tensor has no row for it.
    Skip,
    /// The request's row is filled with zeros.
    Zeros,
}

impl OnError {
    /// Classifies an error: an outer error fails the whole batch, and an inner error only one row.
    fn classify<T>(self, outcome: Result<T>) -> Result<Result<T>> {
        let is_fatal = |error: &Error| {
            self == Self::Fail || matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Device)
        };
        match outcome {
            Err(error) if is_fatal(&error) => Err(error),
            outcome => Ok(outcome),
        }
    }
}

/// The result of [`load_batch`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch {
    /// One row for each request that was not skipped, in order. If no file opens, the rows have
    /// zero size.
    pub data: Tensor,
    /// For each request, a view of its row with the frames' times, or its error. Errors appear only
    /// with [`OnError::Skip`] and [`OnError::Zeros`].
    pub rows: Vec<Result<Frames>>,
    /// If any row for a CUDA device was decoded on the CPU and uploaded, this names one such file
    /// and gives the reason.
    pub cpu_fallback: Option<String>,
}

/// The result of [`load_batch_list`].
#[derive(Debug)]
#[non_exhaustive]
pub struct BatchList {
    /// For each request, its frames or its error. Errors appear only with [`OnError::Skip`].
    pub rows: Vec<Result<Frames>>,
    /// The same as [`Batch::cpu_fallback`].
    pub cpu_fallback: Option<String>,
}

/// Reads all the requests into one tensor, in parallel.
///
/// ```no_run
/// use video_frame::{BatchRequest, FrameFormat, Queue, Selection, load_batch};
///
/// let requests = ["a.mp4", "b.mkv"].map(|file| BatchRequest::new(file, Selection::uniform(8)));
/// let batch = load_batch(&requests, &FrameFormat::rgb().size(224, 224), &Queue::cpu())?;
/// assert_eq!(batch.data.shape(), [2, 8, 3, 224, 224]);
/// # Ok::<(), video_frame::Error>(())
/// ```
///
/// # Errors
/// Returns the error of the first request that fails, which names its file. The errors of
/// [`load_batch_with`] apply too.
pub fn load_batch(requests: &[BatchRequest], format: &FrameFormat, queue: &Queue) -> Result<Batch> {
    load_batch_with(requests, format, queue, OnError::Fail)
}

/// Like [`load_batch`], but a request that fails can be skipped, or get a row of zeros.
///
/// # Errors
/// Regardless of `on_error`, the call fails if a format is invalid, the device fails, the call is
/// cancelled, or two rows differ in shape. In the last case neither file is at fault, so neither is
/// skipped.
pub fn load_batch_with(
    requests: &[BatchRequest],
    format: &FrameFormat,
    queue: &Queue,
    on_error: OnError,
) -> Result<Batch> {
    format.check()?;
    requests.iter().try_for_each(|request| request.check_stacking(format))?;
    // The first request that opens sets the shape of the rows.
    let frames: &[usize] =
        if requests.first().is_some_and(BatchRequest::is_image) { &[] } else { &[0] };
    let (mut opened, mut shape) = (Vec::new(), [frames, &format.frame_shape([0; 2])].concat());
    let mut first_opened = 0;
    for (at, request) in requests.iter().enumerate() {
        opened.push(Some(on_error.classify(request.open(at, format, num_threads()))?));
        if let Some(Some(Ok(row))) = opened.last() {
            (shape, first_opened) = (row.shape.clone(), at);
            break;
        }
    }
    opened.resize_with(requests.len(), || None);
    let data = Tensor::empty(&[&[requests.len()], &shape[..]].concat(), format.storage().0, queue)?;

    let fallback = OnceLock::new();
    let mut rows = load_rows(opened, |at, row, hints| {
        let destination = data.select(0, at)?.trimmed()?;
        let row = row.unwrap_or_else(|| requests[at].open(at, format, hints.threads));
        if let Ok(row) = &row {
            row.check_shape(&shape, requests[first_opened].source())?;
        }
        let frames = on_error
            .classify(row.and_then(|row| row.fill(destination.clone(), hints, &fallback)))?;
        if frames.is_err() && on_error == OnError::Zeros {
            queue.fill(destination.buffer(), 0)?;
        }
        Ok(frames)
    })?;
    let data = if on_error == OnError::Skip { close_gaps(&data, &mut rows)? } else { data };
    Ok(Batch { data, rows, cpu_fallback: fallback.into_inner() })
}

/// Reads each request into its own tensor, in parallel. The tensors may differ in frame size and in
/// number of frames.
///
/// ```no_run
/// use video_frame::{BatchRequest, FrameFormat, OnError, Queue, Selection, load_batch_list};
///
/// let requests = ["a.mp4", "b.mkv"].map(|file| BatchRequest::new(file, Selection::key_frames()));
/// let format = FrameFormat::rgb().pixel_budget(0..=200_704, 28);
/// for row in load_batch_list(&requests, &format, &Queue::cpu(), OnError::Fail)?.rows {
///     println!("{:?}", row?.data.shape());
/// }
/// # Ok::<(), video_frame::Error>(())
/// ```
///
/// # Errors
/// With [`OnError::Fail`], returns the error of the first request that fails. The call always fails
/// if a format is invalid, the device fails, or the call is cancelled. [`OnError::Zeros`] is not
/// allowed.
pub fn load_batch_list(
    requests: &[BatchRequest],
    format: &FrameFormat,
    queue: &Queue,
    on_error: OnError,
) -> Result<BatchList> {
    if on_error == OnError::Zeros {
        let reason = "a list has no shape for a bad file's zeros; skip the file instead";
        return Err(core_tensor::Error::invalid("load_batch_list", reason).into());
    }
    format.check()?;
    requests.iter().try_for_each(BatchRequest::check_format)?;
    let fallback = OnceLock::new();
    let rows = load_rows(Vec::from_iter(requests), |at, request, hints| {
        let row = request.open(at, format, hints.threads);
        on_error.classify(row.and_then(|row| {
            let data = Tensor::empty(&row.shape, row.format.storage().0, queue);
            let data = data.map_err(|error| Fault::from(error).in_video(&row.source))?;
            row.fill(data, hints, &fallback)
        }))
    })?;
    Ok(BatchList { rows, cpu_fallback: fallback.into_inner() })
}

/// Calls `load` in parallel with the position and value of each input. An outer error from `load`
/// fails the whole batch, and an inner error only one row.
fn load_rows<Input: Send>(
    inputs: Vec<Input>,
    load: impl Fn(usize, Input, RequestHints) -> Result<Result<Frames>> + Sync,
) -> Result<Vec<Result<Frames>>> {
    let (watcher, threads, count) = (Watcher::current(), num_threads(), inputs.len());
    let (done, total) = (AtomicU64::new(0), Some(count as u64));
    let report = |done| watcher.report(Stage::Loading, done, total).map_err(|_| Error::Cancelled);
    let load = |at: usize, input: Input| {
        report(done.load(Ordering::Relaxed))?;
        // Files decode independently, so each gets one thread until fewer files than threads
        // remain.
        let threads = threads.div_ceil(count - at);
        let hints = RequestHints { threads, later_frames: &[], later_requests: count - at - 1 };
        let frames = load(at, input, hints)?;
        report(done.fetch_add(1, Ordering::Relaxed) + 1).map(|()| frames)
    };
    // The batch returns the error of the earliest failing request, so requests after a known
    // failure are not started.
    let first_fatal = AtomicUsize::new(usize::MAX);
    let mut rows: Vec<_> = inputs.iter().map(|_| Err(Error::Cancelled)).collect();
    for_each(rows.iter_mut().zip(inputs).enumerate(), |(at, (outcome, input))| {
        if at < first_fatal.load(Ordering::Relaxed) {
            *outcome = watcher.enter(|| load(at, input));
            if outcome.is_err() {
                first_fatal.fetch_min(at, Ordering::Relaxed);
            }
        }
    });
    rows.into_iter().collect()
}

/// Moves the rows that loaded to the front of `data`, and returns the slice that holds them.
fn close_gaps(data: &Tensor, rows: &mut [Result<Frames>]) -> Result<Tensor> {
    let mut kept = 0;
    for (at, row) in rows.iter_mut().enumerate() {
        let Ok(frames) = row else { continue };
        if kept < at {
            let destination = data.select(0, kept)?.trimmed()?;
            frames.data.cast_into(&destination)?;
            frames.data = destination;
        }
        kept += 1;
    }
    Ok(data.slice(0, 0..kept, 1)?)
}
