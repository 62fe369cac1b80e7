//! Keeping decoders between runs: idle lanes, and open sessions that can continue with the next
//! frames.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use core_types::internal::{ProcessLocal, lock};
use core_types::num_threads;

use super::evidence::Evidence;
use super::idle::{self, IdleDecoders};
use super::lane::Lane;
use super::plan::{Run, Wanted};
use super::read_ahead::ReadAhead;
use crate::bitstream::references::Continuity;
use crate::error::Fault;
use crate::ffmpeg::{Demuxer, Frame, Packet};
use crate::index::FrameIndex;
use crate::nvdec;
use crate::source::Media;

/// This many readers can each read one video sequentially at full speed.
const MAX_OPEN_SESSIONS: usize = 4;
/// Up to this many packets are decoded again in order to restart a sequential read with threads.
const PACKETS_WORTH_REPEATING: usize = 32;
/// A caller that pauses this long between requests gains nothing from a codec's threads.
const SLOW_PAUSE: Duration = Duration::from_millis(200);

/// A running decoder, with the record of its work since it started.
pub(super) struct Session {
    pub(super) lane: Lane,
    /// The hardware decoder that is used instead of the lane's own.
    pub(super) nvdec: Option<nvdec::Decoder>,
    /// Packets that have been read from the lane, but not yet sent to the decoder.
    pub(super) ahead: Option<ReadAhead>,
    /// Detects missing references and damaged headers. It is `None` once the container changes
    /// the configuration, or if pictures were dropped.
    pub(super) continuity: Option<Box<dyn Continuity>>,
    pub(super) next_packet: usize,
    pub(super) evidence: Evidence,
    /// The last wanted picture, and later pictures that came out while an earlier one was awaited.
    pub(super) held: Vec<Frame>,
    /// Whether the decoder is single-threaded only because its caller was slow.
    pub(super) is_slow_reader: bool,
    /// Whether the [`idle`] thread has checked this session since it was last used.
    pub(super) is_stale: bool,
}

impl Session {
    /// Whether the session holds scarce resources: threads, or one of a GPU's few hardware
    /// decoders.
    fn is_costly(&self) -> bool {
        self.nvdec.is_some() || self.lane.has_threads()
    }

    /// Records any flaw in the headers of `packet`, the next one to be sent.
    pub(super) fn follow(&mut self, index: &FrameIndex, number: usize, packet: &Packet) {
        if index.packets()[number].changes_configuration && number != self.evidence.start() {
            self.continuity = None;
        }
        if let Some(flaw) = self.continuity.as_mut().and_then(|of| of.flaw(packet.data()?)) {
            self.evidence.flawed(number, flaw);
        }
    }

    /// If pictures were dropped, the packet at which this session cannot continue.
    pub(super) fn dead_end(&self) -> Option<usize> {
        self.ahead.as_ref()?.dead_end()
    }

    /// Whether the picture of `packet` will come out, and was not dropped.
    pub(super) fn gives(&self, packet: usize) -> bool {
        self.ahead.as_ref().is_none_or(|ahead| ahead.gives(packet))
    }

    fn can_serve(&self, index: &FrameIndex, run: &Run) -> bool {
        let is_to_come = |wanted: &Wanted| {
            wanted.packet >= self.next_packet && self.gives(wanted.packet)
                || self.evidence.expects(index, wanted.packet)
                || self.held.iter().any(|frame| frame.packet() == Some(wanted.packet))
        };
        (self.evidence.start()..=self.next_packet).contains(&run.packets.start)
            && run.wanted.iter().all(is_to_come)
    }
}

/// The decoders of one video. A forked child abandons the decoders that it inherits, because their
/// threads do not exist in the child.
pub(crate) struct Pool {
    media: Media,
    stream: usize,
    state: ProcessLocal<Arc<Mutex<State>>>,
}

#[derive(Default)]
struct State {
    idle: Vec<Lane>,
    /// Oldest first.
    open: VecDeque<Session>,
    /// The highest frame index of the previous request.
    last_frame: Option<usize>,
    /// When a decoder was last returned to the pool.
    last_use: Option<Instant>,
    /// Whether the latest request came long after the one before.
    is_read_slowly: bool,
    /// Whether the [`idle`] thread is watching this pool, and whether a decoder was used since its
    /// last check.
    is_watched: bool,
    was_used: bool,
}

impl State {
    fn has_costly_decoders(&self) -> bool {
        self.idle.iter().any(Lane::has_threads) || self.open.iter().any(Session::is_costly)
    }

    fn close_sessions(&mut self, is_closed: impl Fn(&mut Session) -> bool) {
        for mut session in mem::take(&mut self.open) {
            match is_closed(&mut session) {
                true => self.idle.push(session.lane),
                false => self.open.push_back(session),
            }
        }
    }

    fn close_costly_decoders(&mut self) {
        self.close_sessions(|session| session.is_costly());
        self.idle.iter_mut().filter(|lane| lane.has_threads()).for_each(Lane::close_decoder);
    }
}

impl IdleDecoders for Mutex<State> {
    fn close_unused(&self) -> bool {
        let mut state = lock(self);
        if !mem::take(&mut state.was_used) {
            state.close_costly_decoders();
        }
        // A GPU has few hardware decoders, so an unused session releases its decoder even while
        // other readers use the video.
        state.close_sessions(|session| {
            session.nvdec.is_some() && mem::replace(&mut session.is_stale, true)
        });
        state.is_watched = state.has_costly_decoders();
        state.is_watched
    }
}

impl Pool {
    /// Starts with the demuxer that built the index, which may be at any position.
    pub(crate) fn new(media: Media, demuxer: Demuxer) -> Self {
        let pool = Self { media, stream: demuxer.info().index, state: ProcessLocal::new() };
        lock(pool.state.get()).idle.push(Lane::new(&pool.media, demuxer, None));
        pool
    }

    pub(crate) fn media(&self) -> &Media {
        &self.media
    }

    /// Records a request for `frames`, and returns whether it continues from the previous request.
    /// If so, the caller is probably reading sequentially.
    pub(super) fn note_request(&self, index: &FrameIndex, frames: &[usize]) -> bool {
        let Some((&first, &last)) = frames.iter().min().zip(frames.iter().max()) else {
            return false;
        };
        let mut state = lock(self.state.get());
        state.is_read_slowly = state.last_use.is_some_and(|time| time.elapsed() > SLOW_PAUSE);
        let previous = state.last_frame.replace(last);
        previous.is_some_and(|previous| previous < last && index.continues(previous, first))
    }

    /// Whether the caller pauses so long between requests that a costly decoder would be closed as
    /// idle. A single-threaded decoder is never closed for that reason.
    pub(super) fn is_read_slowly(&self) -> bool {
        lock(self.state.get()).is_read_slowly
    }

    /// Takes the open session that can produce all of a run's frames with the least work, among
    /// those that satisfy `is_allowed`.
    pub(super) fn resume(
        &self,
        index: &FrameIndex,
        run: &Run,
        is_allowed: impl Fn(&Session) -> bool,
    ) -> Option<Session> {
        let State { open, is_read_slowly, .. } = &mut *lock(self.state.get());
        let fit =
            (0..open.len()).filter(|&at| is_allowed(&open[at]) && open[at].can_serve(index, run));
        let session = open.remove(fit.max_by_key(|&at| open[at].next_packet)?)?;
        // A caller that has sped up gets threads again at the next key frame, where a restart is
        // cheap.
        let is_at_a_key = run.packets.start > session.evidence.start()
            && session.next_packet <= run.packets.start + PACKETS_WORTH_REPEATING;
        (!(session.is_slow_reader && !*is_read_slowly && is_at_a_key)).then_some(session)
    }

    pub(super) fn leave_open(&self, session: Session) {
        let oldest = {
            let open = &mut lock(self.state.get()).open;
            open.push_back(Session { is_stale: false, ..session });
            (open.len() > MAX_OPEN_SESSIONS).then(|| open.pop_front()).flatten()
        };
        oldest.into_iter().for_each(|session| self.give_back(session.lane));
        self.note_use();
    }

    /// Takes an idle lane, or opens a new one. If none is idle, an open session that is behind
    /// `start` gives up its lane first, since its reader has most likely skipped ahead.
    pub(super) fn take(&self, start: usize) -> Result<Lane, Fault> {
        let known = {
            let State { idle, open, .. } = &mut *lock(self.state.get());
            let behind = || open.iter().rposition(|session| session.next_packet < start);
            let behind = idle.is_empty().then(behind).flatten();
            idle.pop().or_else(|| Some(open.remove(behind?)?.lane))
        };
        known.map_or_else(|| self.open(), Ok)
    }

    /// Opens a new lane at the start of the file.
    pub(super) fn open(&self) -> Result<Lane, Fault> {
        Ok(Lane::new(&self.media, Demuxer::open(&self.media, Some(self.stream))?, Some(0)))
    }

    pub(super) fn give_back(&self, lane: Lane) {
        let mut state = lock(self.state.get());
        if state.idle.len() <= num_threads() {
            state.idle.push(lane);
        }
        drop(state);
        self.note_use();
    }

    fn note_use(&self) {
        let shared = self.state.get();
        let mut state = lock(shared);
        (state.last_use, state.was_used) = (Some(Instant::now()), true);
        if !state.is_watched && state.has_costly_decoders() {
            state.is_watched = idle::watch(Arc::<Mutex<State>>::downgrade(shared));
            if !state.is_watched {
                state.close_costly_decoders();
            }
        }
    }
}

impl Drop for Pool {
    /// Closes the sessions at once. The [`idle`] thread may hold the state a moment longer, and a
    /// hardware decoder would keep its device open.
    fn drop(&mut self) {
        lock(self.state.get()).open.clear();
    }
}
