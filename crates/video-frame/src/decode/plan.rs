//! Turning a request into runs. A run is a range of packets to decode, and the frames to keep from
//! it.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::index::{FrameIndex, PacketEntry};

/// For each attempt at a frame, how many extra key frames earlier decoding starts.
const KEYS_BACK: [usize; 4] = [0, 1, 8, usize::MAX];
/// During a sequential read, a gap of up to this many packets is decoded rather than skipped by
/// seeking.
const PACKETS_WORTH_DECODING: usize = 8;
/// The most upcoming frames that one run is planned for. More would make the run too long to read
/// ahead.
const MAX_LATER_FRAMES: usize = 4096;
/// A codec has one picture in flight per thread. A sequential read gets these extra threads, which
/// keep the cores busy while other threads wait for their references and while a frame is
/// converted.
const SPARE_SEQUENTIAL_THREADS: usize = 4;
/// A picture's decoding time has one part per compressed byte and one part per pixel. About this
/// many pixels take as long as one byte.
const PIXELS_PER_BYTE: usize = 128;

/// A frame that the request asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Wanted {
    pub(crate) frame: usize,
    pub(crate) packet: usize,
    /// The frame's positions in the result.
    pub(crate) slots: Vec<usize>,
    /// How many attempts have started too late, at a packet that was not a true key frame.
    pub(crate) late_starts: usize,
    /// Whether the frame failed verification, so that it needs a careful run.
    pub(crate) needs_care: bool,
    /// Whether the packets after a seek differed from the index, so that the file must be read from
    /// its start.
    pub(crate) distrusts_seeks: bool,
}

/// Consecutive packets that can be decoded without any others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Run {
    pub(crate) packets: Range<usize>,
    /// The frames to keep, sorted by packet; never empty.
    pub(crate) wanted: Vec<Wanted>,
    /// The sum of [`packet_cost`].
    pub(crate) cost: u64,
    pub(crate) codec_threads: usize,
    /// Whether the run uses a new, single-threaded CPU decoder, and skips no packets.
    pub(crate) is_careful: bool,
    /// Whether the decoder is kept open afterwards, ready for the frames that follow.
    pub(crate) stays_open: bool,
    /// The packets of the frames that follow, if they are known and far apart.
    pub(crate) later: Vec<usize>,
}

/// What the caller is expected to request next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Upcoming<'a> {
    /// Nothing that would justify keeping a decoder open.
    None,
    /// Most likely many of the following frames, in order.
    Sequential,
    /// These frames, which are far apart.
    Frames(&'a [usize]),
}

impl<'a> Upcoming<'a> {
    /// Predicts what follows a request for `frames`. `later` has the remaining frames of a stream,
    /// if any, and `continues` says whether `frames` continue from the previous request.
    pub(crate) fn of(
        index: &FrameIndex,
        frames: &[usize],
        later: &'a [usize],
        continues: bool,
    ) -> Self {
        let (Some(&last), Some(&next)) = (frames.iter().max(), later.first()) else {
            return if continues { Self::Sequential } else { Self::None };
        };
        let sample = frames.iter().chain(later.iter().take(PACKETS_WORTH_DECODING));
        let span = sample.clone().max().zip(sample.clone().min()).map_or(0, |(a, b)| a - b);
        if span >= (sample.count() - 1) * PACKETS_WORTH_DECODING {
            Self::Frames(later)
        } else if continues || index.continues(last, next) {
            Self::Sequential
        } else {
            Self::None
        }
    }
}

impl Run {
    /// The packets that the run's decoder will be asked for afterwards; `None` if they could be
    /// any.
    pub(crate) fn later_packets(&self) -> Option<&[usize]> {
        (!self.stays_open || !self.later.is_empty()).then_some(&self.later)
    }

    /// The position in `wanted` of the frame that `packet` holds.
    pub(crate) fn wanted_at(&self, packet: usize) -> Option<usize> {
        self.wanted.binary_search_by_key(&packet, |wanted| wanted.packet).ok()
    }
}

/// An estimate of the time that a picture takes to decode, in no particular unit; never zero.
pub(crate) fn picture_cost(bytes: u64, pixels: usize) -> u64 {
    bytes + (pixels / PIXELS_PER_BYTE) as u64 + 1
}

pub(crate) fn packet_cost(packet: &PacketEntry, pixels: usize) -> u64 {
    picture_cost(packet.size.into(), pixels)
}

/// Lists each distinct frame of `frames` once. The error is a frame that is known to be
/// undecodable, and the reason.
pub(crate) fn wanted(
    index: &FrameIndex,
    frames: &[usize],
) -> Result<Vec<Wanted>, (usize, &'static str)> {
    let mut slots = BTreeMap::<usize, Vec<usize>>::new();
    frames.iter().enumerate().for_each(|(slot, &frame)| slots.entry(frame).or_default().push(slot));
    let wanted = |(frame, slots)| {
        let packet = index.decodable_packet(frame).map_err(|reason| (frame, reason))?;
        Ok(Wanted {
            frame,
            packet,
            slots,
            late_starts: 0,
            needs_care: false,
            distrusts_seeks: false,
        })
    };
    slots.into_iter().map(wanted).collect()
}

/// Groups the wanted frames into runs, in file order. The last run stays open if `upcoming` can use
/// it. For a sequential read, adjacent runs are merged.
pub(crate) fn plan(
    index: &FrameIndex,
    wanted: Vec<Wanted>,
    pixels: usize,
    threads: usize,
    upcoming: Upcoming<'_>,
) -> Vec<Run> {
    let start_of = |wanted: &Wanted| {
        let back = KEYS_BACK[wanted.late_starts.min(KEYS_BACK.len() - 1)];
        index.key_for(wanted.packet).and_then(|key| index.earlier_key(key, back)).unwrap_or(0)
    };
    let mut wanted: Vec<(usize, Wanted)> = wanted.into_iter().map(|w| (start_of(&w), w)).collect();
    wanted.sort_by_key(|(start, wanted)| (*start, wanted.packet));

    let mut runs: Vec<Run> = Vec::new();
    for (start, wanted) in wanted {
        // A following packet with no picture of its own may be this frame's second field.
        let next = index.packets().get(wanted.packet + 1);
        let end = wanted.packet + 1 + usize::from(next.is_some_and(|next| next.order.is_none()));
        let joins = |run: &Run| {
            start == run.packets.start
                || wanted.late_starts > 0 && start < run.packets.end
                || upcoming == Upcoming::Sequential
                    && !wanted.needs_care
                    && start <= run.packets.end + PACKETS_WORTH_DECODING
        };
        if !runs.last().is_some_and(joins) {
            runs.push(Run { packets: start..end, ..Run::default() });
        }
        let run = runs.last_mut().expect("one was just added");
        run.packets.end = run.packets.end.max(end);
        run.is_careful |= wanted.needs_care;
        run.wanted.push(wanted);
    }
    for run in &mut runs {
        run.wanted.sort_by_key(|wanted| wanted.packet);
        run.cost =
            index.packets()[run.packets.clone()].iter().map(|p| packet_cost(p, pixels)).sum();
    }

    // Separate runs are independent, whereas a codec's threads wait for each other's pictures. So a
    // run gets codec threads only if it is clearly more than one thread's share of the work.
    let total: u64 = runs.iter().map(|run| run.cost).sum();
    for run in &mut runs {
        let share = threads as f64 * run.cost as f64 / total as f64;
        let most = if run.is_careful { 1 } else { threads.min(run.packets.len().div_ceil(2)) };
        run.codec_threads = ((share + 0.75) as usize).clamp(1, most);
    }
    if let Some(last) = runs.last_mut().filter(|last| !last.is_careful) {
        if let Upcoming::Frames(later) = upcoming {
            last.later = reachable(index, last, later);
        }
        last.stays_open = upcoming == Upcoming::Sequential || !last.later.is_empty();
        if last.stays_open {
            last.codec_threads = if threads > 1 { threads + SPARE_SEQUENTIAL_THREADS } else { 1 };
        }
    }
    runs
}

/// The packets of the leading `later` frames that the decoder of `run` should serve: those that
/// ascend and have the same key frame as the run.
fn reachable(index: &FrameIndex, run: &Run, later: &[usize]) -> Vec<usize> {
    let mut previous = run.wanted.iter().map(|wanted| wanted.frame).max().unwrap_or(0);
    let packet = |&frame: &usize| {
        let packet = index.decodable_packet(frame).ok()?;
        let rises = std::mem::replace(&mut previous, frame) <= frame;
        (rises && index.key_for(packet) == Some(run.packets.start)).then_some(packet)
    };
    later.iter().take(MAX_LATER_FRAMES).map_while(packet).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::index;

    const GROUPS: &str = "K0 3 1 2 5 4 K6 9 7 8 K12 10 11 14 13";

    fn plan(index: &FrameIndex, frames: &[usize], threads: usize) -> Vec<Run> {
        super::plan(index, wanted(index, frames).unwrap(), 0, threads, Upcoming::None)
    }

    #[test]
    fn earlier_starts_and_a_caller_that_goes_on_join_runs() {
        let index = index(GROUPS);
        let spans = |late_starts, upcoming| {
            let mut wanted = wanted(&index, &[7, 13]).unwrap();
            wanted.iter_mut().for_each(|wanted| wanted.late_starts = late_starts);
            let runs = super::plan(&index, wanted, 0, 1, upcoming);
            Vec::from_iter(
                runs.iter().map(|run| (run.packets.start, run.packets.end, run.stays_open)),
            )
        };
        assert_eq!(spans(0, Upcoming::None), [(6, 9, false), (10, 15, false)]);
        assert_eq!(spans(1, Upcoming::None), [(0, 15, false)]);
        assert_eq!(spans(0, Upcoming::Sequential), [(6, 15, true)]);
    }

    #[test]
    fn a_run_stays_open_for_the_later_frames_of_its_own_group() {
        let index = index(GROUPS);
        let later = |later| {
            let wanted = wanted(&index, &[6]).unwrap();
            let run = super::plan(&index, wanted, 0, 1, Upcoming::Frames(later)).remove(0);
            (run.stays_open, run.later)
        };
        assert_eq!(later(&[8, 11, 13]), (true, vec![9, 12]));
        assert_eq!(later(&[9, 7]), (true, vec![7]));
        assert_eq!(later(&[13]), (false, vec![]));
    }

    #[test]
    fn a_run_goes_from_a_key_to_the_last_packet_that_is_wanted() {
        let runs = plan(&index(GROUPS), &[13, 3, 1, 3], 1);
        let wanted = |frame, packet, slots: &[usize]| Wanted {
            frame,
            packet,
            slots: slots.to_vec(),
            late_starts: 0,
            needs_care: false,
            distrusts_seeks: false,
        };
        assert_eq!(runs.len(), 2);
        assert_eq!((&runs[0].packets, &runs[1].packets), (&(0..3), &(10..15)));
        assert_eq!(runs[0].wanted, [wanted(3, 1, &[1, 3]), wanted(1, 2, &[2])]);
        assert_eq!(runs[1].wanted, [wanted(13, 14, &[0])]);
    }

    #[test]
    fn a_leading_picture_extends_the_run_before() {
        let runs = plan(&index(GROUPS), &[7, 11, 12], 1);
        assert_eq!(runs.iter().map(|run| run.packets.clone()).collect::<Vec<_>>(), [6..13, 10..11]);
    }

    #[test]
    fn only_a_dominant_run_gets_the_codecs_threads() {
        let threads = |frames: &[usize]| -> Vec<usize> {
            plan(&index(GROUPS), frames, 2).iter().map(|run| run.codec_threads).collect()
        };
        assert_eq!(threads(&[4]), [2]);
        assert_eq!(threads(&[4, 6]), [2, 1]);
        assert_eq!(threads(&[4, 13]), [1, 1]);
        assert_eq!(threads(&[0]), [1]);
        assert!(threads(&[]).is_empty());
    }
}
