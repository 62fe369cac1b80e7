//! Iterating over a video in batches, while the next batches decode in the background.

use std::ops::ControlFlow;
use std::panic;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use core_tensor::Queue;
use core_types::internal::{ProcessLocal, lock};

use crate::error::{Error, Result};
use crate::progress::{Stage, report, watch};
use crate::selection::Selected;
use crate::video_decoder::RequestHints;
use crate::{FrameFormat, Frames, Selection, VideoDecoder};

/// How often a caller that is waiting for a batch checks for cancellation.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// An iterator over the frames of a selection, in batches. Its memory use does not grow with the
/// number of frames.
///
/// A batch with a damaged frame is returned as an error, and iteration continues with the next
/// batch. A cancelled call loses no batch. After `fork`, each process continues from the stream's
/// position at the fork.
///
/// ```no_run
/// use video_frame::{FrameFormat, Queue, VideoDecoder};
///
/// let video = VideoDecoder::open("long.mkv")?;
/// for batch in video.stream(.., &FrameFormat::rgb(), &Queue::cpu())?.batch_size(16) {
///     println!("{:?}", batch?.pts_seconds);
/// }
/// # Ok::<(), video_frame::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct FrameStream {
    batches: Batches,
    shape: Vec<usize>,
    read_ahead: usize,
    reader: ProcessLocal<Mutex<Option<Reader>>>,
}

/// The batches that are still to come.
#[derive(Clone, Debug)]
struct Batches {
    video: VideoDecoder,
    selected: Arc<Selected>,
    format: FrameFormat,
    queue: Queue,
    /// `next` and `size` count along the selection's first axis, so in frames or in clips.
    next: usize,
    size: usize,
    /// The number of decoding threads; `None` uses all of them.
    threads: Option<usize>,
}

impl VideoDecoder {
    /// Like [`frames`](Self::frames), but returns the frames in batches. By default a batch has one
    /// frame or one clip.
    ///
    /// # Errors
    /// If the selection is out of range, or the format does not fit.
    pub fn stream(
        &self,
        selection: impl Into<Selection>,
        format: &FrameFormat,
        queue: &Queue,
    ) -> Result<FrameStream> {
        self.frames_shape(0, format)?;
        self.stream_of(selection.into().resolve(self)?, format, queue)
    }

    pub(crate) fn stream_of(
        &self,
        selected: Selected,
        format: &FrameFormat,
        queue: &Queue,
    ) -> Result<FrameStream> {
        let selected = Arc::new(selected);
        let shape = self.shape_of(&selected, format)?;
        let (video, format, queue) = (self.clone(), format.clone(), queue.clone());
        let batches = Batches { video, selected, format, queue, next: 0, size: 1, threads: None };
        Ok(FrameStream { batches, shape, read_ahead: 2, reader: ProcessLocal::new() })
    }
}

impl FrameStream {
    /// Sets the number of frames, or of clips, in a batch. It is at least one, and the last batch
    /// may be smaller.
    pub fn batch_size(self, size: usize) -> Self {
        let batches = Batches { size: size.max(1), ..self.batches };
        Self { batches, reader: ProcessLocal::new(), ..self }
    }

    /// Sets how many batches a background thread decodes in advance. The default is two. With zero,
    /// no thread is started.
    pub fn read_ahead(self, batches: usize) -> Self {
        Self { read_ahead: batches, reader: ProcessLocal::new(), ..self }
    }

    pub(crate) fn threads(self, count: usize) -> Self {
        Self { batches: Batches { threads: Some(count), ..self.batches }, ..self }
    }

    /// The shape of all the batches together.
    pub fn shape(&self) -> Vec<usize> {
        self.shape.clone()
    }

    fn receive(&mut self) -> Result<Frames> {
        let mut reader = lock(self.reader.get());
        if reader.is_none() && self.read_ahead > 0 {
            *reader = Reader::start(self.batches.clone(), self.read_ahead.min(self.len()));
        }
        let Some(Reader { batches: Some(batches), thread, .. }) = &mut *reader else {
            return self.batches.read();
        };
        loop {
            report(Stage::Waiting, 0, None).map_err(|_| Error::Cancelled)?;
            match batches.recv_timeout(POLL_INTERVAL) {
                Ok(batch) => return batch,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    let payload = thread.take().and_then(|thread| thread.join().err());
                    panic::resume_unwind(payload.expect("only a panic ends the reader early"));
                }
            }
        }
    }
}

impl Iterator for FrameStream {
    type Item = Result<Frames>;

    fn next(&mut self) -> Option<Result<Frames>> {
        let batch = (self.batches.len() > 0).then(|| self.receive())?;
        if !matches!(batch, Err(Error::Cancelled)) {
            self.batches.advance();
        }
        Some(batch)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.batches.len(), Some(self.batches.len()))
    }
}

impl ExactSizeIterator for FrameStream {}

impl Batches {
    fn left(&self) -> usize {
        self.selected.shape[0] - self.next
    }

    fn len(&self) -> usize {
        self.left().div_ceil(self.size)
    }

    fn advance(&mut self) {
        self.next += self.size.min(self.left());
    }

    fn read(&self) -> Result<Frames> {
        let Selected { indices, shape } = &*self.selected;
        let (count, each) = (self.size.min(self.left()), shape[1..].iter().product::<usize>());
        let (batch, later) = indices[self.next * each..].split_at(count * each);
        let selected = Selected { indices: batch.into(), shape: [&[count], &shape[1..]].concat() };
        let threads = self.threads.unwrap_or_else(core_types::num_threads);
        let hints = RequestHints { threads, later_frames: later, later_requests: 0 };
        let format = self.format.clone().skip_clips(if shape.len() > 1 { self.next } else { 0 });
        self.video.read(selected, &format, &self.queue, hints)
    }
}

/// A background thread that decodes batches until the stream ends or is dropped.
#[derive(Debug)]
struct Reader {
    batches: Option<Receiver<Result<Frames>>>,
    is_unwanted: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Reader {
    /// Starts the thread, or returns `None` if the system cannot create one.
    fn start(mut batches: Batches, ahead: usize) -> Option<Self> {
        // The thread holds one more batch while it waits for room in the channel.
        let (sender, receiver) = mpsc::sync_channel(ahead - 1);
        let is_unwanted = Arc::new(AtomicBool::new(false));
        let flag = is_unwanted.clone();
        let observer = move |_| match flag.load(Ordering::Relaxed) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
        let work = move || {
            while batches.len() > 0 && sender.send(batches.read()).is_ok() {
                batches.advance();
            }
        };
        let builder = thread::Builder::new().name("framestride-read".into());
        let thread = builder.spawn(|| watch(observer, work)).ok()?;
        Some(Self { batches: Some(receiver), is_unwanted, thread: Some(thread) })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.is_unwanted.store(true, Ordering::Relaxed);
        self.batches = None;
        // A panic in a batch that was never requested has already been printed, and is ignored.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
