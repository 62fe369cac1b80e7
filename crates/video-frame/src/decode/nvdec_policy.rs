//! Deciding which runs of a video are offered to NVDEC, and recording why the others are not.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use core_types::Device;
use core_types::internal::lock;

use super::Request;
use super::lane::Lane;
use super::plan::Run;
use super::session::Session;
use crate::error::Fault;
use crate::ffmpeg::CodecId;
use crate::index::FrameIndex;
use crate::nvdec::{self, Demand, Estimate, Nvdec, Work};

/// A sequential read stays on the decoder that it starts on, so its cost is estimated over this
/// many packets.
const SEQUENTIAL_READ_PACKETS: usize = 250;

/// One video's NVDEC setting, and the reasons that it has found for using the CPU instead.
pub(crate) struct NvdecPolicy {
    codec: CodecId,
    is_forced: bool,
    /// Why NVDEC cannot be used for this video. Once this is set, NVDEC is not tried again.
    objection: OnceLock<String>,
    /// Why the CPU was first chosen for a CUDA device's frames, although NVDEC was usable.
    preference: OnceLock<&'static str>,
    /// Whether the CPU has decoded frames for a CUDA device because of `objection`.
    has_objected: AtomicBool,
}

impl NvdecPolicy {
    pub(crate) fn new(when: Nvdec, codec: CodecId, index: &FrameIndex) -> Self {
        let has_checksums = index.packets().iter().any(|packet| packet.checksum.is_some());
        let objection = when.objection(codec).or_else(|| {
            let reason =
                "this stream's frames are verified by checksums, which are taken on the CPU";
            has_checksums.then(|| reason.into())
        });
        Self {
            codec,
            is_forced: when == Nvdec::Always,
            objection: objection.map_or_else(OnceLock::new, OnceLock::from),
            preference: OnceLock::new(),
            has_objected: AtomicBool::new(false),
        }
    }

    /// Why frames for a CUDA device were decoded on the CPU. It is `None` until that has happened.
    pub(crate) fn cpu_fallback(&self) -> Option<&str> {
        let objection = self.objection.get().filter(|_| self.has_objected.load(Ordering::Relaxed));
        objection.map(String::as_str).or(self.preference.get().copied())
    }

    /// Stops using NVDEC for this video.
    pub(super) fn give_up(&self, reason: String) {
        tracing::debug!(reason, "decoding on the CPU");
        self.objection.get_or_init(|| reason);
    }

    /// Records that the CPU decodes a run for a CUDA device. The cause is `objection` if that is
    /// set, and otherwise `reason`.
    fn note_cpu(&self, reason: &'static str) {
        match self.objection.get() {
            Some(_) => self.has_objected.store(true, Ordering::Relaxed),
            None => _ = self.preference.set(reason),
        }
    }
}

/// The seconds that one NVDEC engine would need for a request's runs that have not started, and for
/// the requests that are queued behind it.
#[derive(Default)]
pub(super) struct Backlog(Mutex<f64>);

impl Backlog {
    pub(super) fn reset(&self, request: &Request<'_>, runs: &[Run]) {
        if request.nvdec_device().is_some() {
            let own: f64 = runs.iter().map(|run| request.estimate(run).on_engine).sum();
            *lock(&self.0) = own * (1 + request.later_requests) as f64;
        }
    }

    /// Subtracts a run that is starting, and returns the seconds that remain.
    pub(super) fn start(&self, request: &Request<'_>, run: &Run) -> f64 {
        let own = request.nvdec_device().map_or(0.0, |_| request.estimate(run).on_engine);
        let mut seconds = lock(&self.0);
        *seconds = (*seconds - own).max(0.0);
        *seconds
    }
}

impl Request<'_> {
    /// The device whose NVDEC may be tried.
    fn nvdec_device(&self) -> Option<&Device> {
        self.cuda.filter(|_| self.nvdec.objection.get().is_none())
    }

    fn estimate(&self, run: &Run) -> Estimate {
        let all = self.index.packets();
        let sequential_end = all.len().min(run.packets.start + SEQUENTIAL_READ_PACKETS);
        let end =
            if run.stays_open { sequential_end.max(run.packets.end) } else { run.packets.end };
        let packets = &all[run.packets.start..end];
        let work = Work {
            codec: self.nvdec.codec,
            pixels: self.pixels,
            pictures: packets.len(),
            compressed_bytes: packets.iter().map(|packet| u64::from(packet.size)).sum(),
            kept_pictures: run.wanted.len() + (end - run.packets.end),
            cores: run.codec_threads.min(self.threads),
        };
        work.estimate()
    }

    /// Whether this request may continue with the decoder of an open session.
    pub(super) fn allows(&self, session: &Session) -> bool {
        match &session.nvdec {
            Some(decoder) => self.nvdec_device() == Some(decoder.device()),
            None => !(self.nvdec.is_forced && self.nvdec_device().is_some()),
        }
    }

    /// Records the reason if a session that has started or resumed decodes on the CPU for a CUDA
    /// device.
    pub(super) fn note_cpu_choice(&self, run: &Run, session: &Session) {
        if self.cuda.is_some() && session.nvdec.is_none() {
            self.nvdec.note_cpu(match run.is_careful {
                true => "frames that were in doubt were decoded again on the CPU",
                false => "the CPU was expected to be faster than NVDEC for some or all of them",
            });
        }
    }

    /// A hardware decoder for the run that `lane` has been moved to, if NVDEC is to serve it.
    pub(super) fn claim_nvdec(
        &self,
        run: &Run,
        lane: &Lane,
        later_seconds: f64,
    ) -> Result<Option<nvdec::Decoder>, Fault> {
        let Some(device) = self.nvdec_device().filter(|_| !run.is_careful) else { return Ok(None) };
        let (estimate, is_forced) = (self.estimate(run), self.nvdec.is_forced);
        // A slow caller's hardware decoder would be closed as idle between its requests.
        let is_slow_reader = run.stays_open && self.pool.is_read_slowly();
        if !is_forced && (is_slow_reader || !estimate.favours_nvdec()) {
            return Ok(None);
        }
        let demand = Demand { estimate, later_seconds, is_forced, is_sequential: run.stays_open };
        let (demuxer, first) = lane.peek();
        match nvdec::Decoder::claim(device, demuxer, &first?, demand) {
            Err(Fault::Cancelled) => Err(Fault::Cancelled),
            Err(fault) => {
                self.nvdec.give_up(fault.to_string());
                Ok(None)
            }
            claimed => claimed,
        }
    }
}
