//! Decoding the frames of one request.
//!
//! The first round uses every optimisation: seeking, skipping pictures, threads and NVDEC. Frames
//! that it cannot verify go through further rounds, which start at an earlier key frame or are
//! "careful": a new single-threaded decoder that skips nothing. Only a careful round can report the
//! file as damaged.

mod evidence;
mod idle;
mod lane;
mod nvdec_policy;
mod plan;
mod read_ahead;
mod run;
mod schedule;
mod session;

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;

use core_types::Device;
use core_types::internal::lock;

use self::nvdec_policy::Backlog;
pub(crate) use self::nvdec_policy::NvdecPolicy;
use self::plan::Upcoming;
pub(crate) use self::plan::picture_cost;
use self::read_ahead::ReadAhead;
use self::run::Decoding;
pub(crate) use self::session::Pool;
use crate::bitstream::references::Picture;
use crate::error::{Error, Fault, Result, unless_damaged};
use crate::ffmpeg::{Describer, Description, Frame};
use crate::headroom;
use crate::index::FrameIndex;
use crate::progress::Watcher;

/// Receives a picture and its positions in the result. It may be called again for the same
/// positions, if the first picture failed verification.
pub(crate) type Sink<'a> = dyn Fn(&Frame, &[usize]) -> Result<(), Fault> + Sync + 'a;

pub(crate) struct Request<'a> {
    pub(crate) index: &'a FrameIndex,
    pub(crate) pool: &'a Pool,
    /// The number of pixels in one picture.
    pub(crate) pixels: usize,
    pub(crate) threads: usize,
    /// The device that the frames are for, if it is a CUDA device.
    pub(crate) cuda: Option<&'a Device>,
    pub(crate) nvdec: &'a NvdecPolicy,
    /// The frames that will be asked for next, if they are known.
    pub(crate) later_frames: &'a [usize],
    /// How many similar requests are waiting for a thread.
    pub(crate) later_requests: usize,
    pub(crate) sink: &'a Sink<'a>,
}

/// What the runs of a request share.
struct Shared<'a> {
    request: &'a Request<'a>,
    watcher: Watcher,
    frames_done: AtomicU64,
    frames: u64,
    backlog: Backlog,
    /// The frames that failed verification, to be decoded again in the next round.
    doubted: Mutex<Vec<plan::Wanted>>,
}

impl Request<'_> {
    /// Decodes `frames`, which must be in range, and passes each picture to the sink.
    pub(crate) fn decode(&self, frames: &[usize]) -> Result<()> {
        headroom::check().map_err(|fault| fault.in_video(self.pool.media()))?;
        let mut wanted = plan::wanted(self.index, frames)
            .map_err(|(frame, reason)| self.frame_error(frame, reason.into()))?;
        let continues = self.pool.note_request(self.index, frames);
        let upcoming = Upcoming::of(self.index, frames, self.later_frames, continues);
        let shared = Shared {
            request: self,
            watcher: Watcher::current(),
            frames_done: AtomicU64::new(0),
            frames: frames.len() as u64,
            backlog: Backlog::default(),
            doubted: Mutex::default(),
        };
        while !wanted.is_empty() {
            let runs = tracing::debug_span!("plan")
                .in_scope(|| plan::plan(self.index, wanted, self.pixels, self.threads, upcoming));
            let packets: usize = runs.iter().map(|run| run.packets.len()).sum();
            tracing::debug!(runs = runs.len(), packets);
            shared.backlog.reset(self, &runs);
            let tasks = runs.into_iter().map(|run| Decoding::new(&shared, run)).collect();
            schedule::run_all(tasks, self.threads)?;
            wanted = std::mem::take(&mut *lock(&shared.doubted));
        }
        Ok(())
    }

    fn frame_error(&self, index: usize, reason: String) -> Error {
        Error::Frame { name: self.pool.media().to_string(), index, reason }
    }
}

/// Describes the picture in the key packet `key` from its headers, without decoding it.
pub(crate) fn description(
    pool: &Pool,
    index: &FrameIndex,
    key: usize,
) -> Result<Option<Description>, Fault> {
    headroom::check()?;
    let mut lane = pool.take(key)?;
    lane.move_to(index, key, true, false)?;
    let (demuxer, packet) = lane.peek();
    let description = Describer::new(demuxer)?.describe(&packet?)?;
    pool.give_back(lane);
    Ok(description)
}

/// The reference structure of `packets`, which start at a key frame. `None` if their headers do not
/// determine it.
pub(crate) fn references(
    pool: &Pool,
    index: &FrameIndex,
    packets: Range<usize>,
) -> Result<Option<Vec<Picture>>, Fault> {
    headroom::check()?;
    let mut lane = pool.take(packets.start)?;
    if unless_damaged(lane.move_to(index, packets.start, true, false))?.is_none() {
        return Ok(None);
    }
    let pictures = ReadAhead::read(&mut lane, index, packets)?.and_then(|read| read.pictures());
    pool.give_back(lane);
    Ok(pictures)
}
