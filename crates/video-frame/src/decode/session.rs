//! Decoders between runs: idle ones, and those that are left ready for the next frames.

use std::collections::VecDeque;
use std::sync::Mutex;

use core_types::internal::{ProcessLocal, lock};
use core_types::{Device, num_threads};

use super::evidence::Evidence;
use super::lane::Lane;
use super::plan::{Run, Wanted};
use crate::error::Fault;
use crate::ffmpeg::{Demuxer, Frame};
use crate::index::FrameIndex;
use crate::source::Media;

/// So many readers can each walk through one video at full speed.
const MOST_OPEN_SESSIONS: usize = 4;

/// A decoder, and all that is known of its work since it started.
pub(super) struct Session {
    pub(super) lane: Lane,
    pub(super) next_packet: usize,
    pub(super) evidence: Evidence,
    /// Pictures that came out while an earlier one was awaited, and the last that was wanted.
    pub(super) held: Vec<Frame>,
}

impl Session {
    fn can_serve(&self, index: &FrameIndex, run: &Run, nvdec: Option<&Device>) -> bool {
        let is_to_come = |wanted: &Wanted| {
            wanted.packet >= self.next_packet
                || self.evidence.expects(index, wanted.packet)
                || self.held.iter().any(|frame| frame.packet() == Some(wanted.packet))
        };
        (self.evidence.start()..=self.next_packet).contains(&run.packets.start)
            && self.lane.device() == nvdec
            && run.wanted.iter().all(is_to_come)
    }
}

/// The decoders of one video. A forked child abandons those that it inherits, whose threads it
/// lacks.
pub(crate) struct Pool {
    media: Media,
    stream: usize,
    state: ProcessLocal<Mutex<State>>,
}

#[derive(Default)]
struct State {
    idle: Vec<Lane>,
    /// Oldest first.
    open: VecDeque<Session>,
    /// The latest frame of the last request.
    last_frame: Option<usize>,
}

impl Pool {
    /// Starts with the demuxer that built the index, which may be at any position.
    pub(crate) fn new(media: Media, demuxer: Demuxer) -> Self {
        let pool = Self { media, stream: demuxer.info().index, state: ProcessLocal::new() };
        pool.give_back(Lane::new(&pool.media, demuxer, None));
        pool
    }

    pub(crate) fn media(&self) -> &Media {
        &self.media
    }

    /// Whether a request for `frames` carries on from the last. Its caller is then likely to go on.
    pub(super) fn note_request(&self, index: &FrameIndex, frames: &[usize]) -> bool {
        let Some((&first, &last)) = frames.iter().min().zip(frames.iter().max()) else {
            return false;
        };
        let previous = lock(self.state.get()).last_frame.replace(last);
        previous.is_some_and(|previous| previous < last && index.carries_on(previous, first))
    }

    /// The open session that can give all of a run's frames with the least work.
    pub(super) fn resume(
        &self,
        index: &FrameIndex,
        run: &Run,
        nvdec: Option<&Device>,
    ) -> Option<Session> {
        let open = &mut lock(self.state.get()).open;
        let fit = (0..open.len()).filter(|&at| open[at].can_serve(index, run, nvdec));
        open.remove(fit.max_by_key(|&at| open[at].next_packet)?)
    }

    pub(super) fn leave_open(&self, session: Session) {
        let oldest = {
            let open = &mut lock(self.state.get()).open;
            open.push_back(session);
            (open.len() > MOST_OPEN_SESSIONS).then(|| open.pop_front()).flatten()
        };
        oldest.into_iter().for_each(|session| self.give_back(session.lane));
    }

    /// Any lane. If none is idle, an open session that is behind `start` is given up: its reader
    /// has most likely skipped ahead.
    pub(super) fn take(&self, start: usize) -> Result<Lane, Fault> {
        let known = {
            let State { idle, open, .. } = &mut *lock(self.state.get());
            let behind = || open.iter().rposition(|session| session.next_packet < start);
            let behind = idle.is_empty().then(behind).flatten();
            idle.pop().or_else(|| Some(open.remove(behind?)?.lane))
        };
        known.map_or_else(|| self.open(), Ok)
    }

    /// A lane with no history.
    pub(super) fn open(&self) -> Result<Lane, Fault> {
        Ok(Lane::new(&self.media, Demuxer::open(&self.media, Some(self.stream))?, Some(0)))
    }

    pub(super) fn give_back(&self, lane: Lane) {
        let idle = &mut lock(self.state.get()).idle;
        if idle.len() <= num_threads() {
            idle.push(lane);
        }
    }
}
