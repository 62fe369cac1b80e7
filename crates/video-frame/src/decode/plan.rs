//! Turns a request into runs: start at this packet, decode to that one, keep these.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::index::{FrameIndex, PacketEntry};

/// How many key packets early each attempt at a frame starts.
const KEYS_BACK: [usize; 4] = [0, 1, 8, usize::MAX];
/// A decoder that is kept going decodes a gap of this many packets rather than seek.
const PACKETS_WORTH_DECODING: usize = 8;
/// A codec has one picture in hand for each thread. These keep the cores busy while some wait for
/// their references, and while a frame is converted.
const SPARE_THREADS_OF_A_WALK: usize = 4;
/// The part of a picture's decoding time that does not depend on its packet's size equals that of
/// one compressed byte for about this many pixels.
const PIXELS_PER_BYTE: usize = 128;

/// A frame that the request asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Wanted {
    pub(crate) frame: usize,
    pub(crate) packet: usize,
    /// Its places in the result.
    pub(crate) slots: Vec<usize>,
    /// How often its start has proved too late.
    pub(crate) late_starts: usize,
    /// Whether short cuts have left it in doubt.
    pub(crate) needs_care: bool,
    /// Whether the packets after a seek have proved not to be those of the index.
    pub(crate) distrusts_seeks: bool,
}

/// Packets that decode without any others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Run {
    pub(crate) packets: Range<usize>,
    /// By rising packet; never empty.
    pub(crate) wanted: Vec<Wanted>,
    /// The sum of [`packet_cost`].
    pub(crate) cost: u64,
    pub(crate) codec_threads: usize,
    /// Whether it has a new decoder, on one thread of the CPU, and skips nothing.
    pub(crate) is_careful: bool,
    /// Whether its decoder is left ready for the frames that follow.
    pub(crate) goes_on: bool,
}

impl Run {
    /// Where the frame of `packet` is among those that are wanted.
    pub(crate) fn wanted_at(&self, packet: usize) -> Option<usize> {
        self.wanted.binary_search_by_key(&packet, |wanted| wanted.packet).ok()
    }
}

/// An estimate of the time that a packet takes to decode, in no particular unit; never zero.
pub(crate) fn packet_cost(packet: &PacketEntry, pixels: usize) -> u64 {
    u64::from(packet.size) + (pixels / PIXELS_PER_BYTE) as u64 + 1
}

/// Each of `frames` once; or one that is known not to decode, and why.
pub(crate) fn wanted(
    index: &FrameIndex,
    frames: &[usize],
) -> Result<Vec<Wanted>, (usize, &'static str)> {
    let mut slots = BTreeMap::<usize, Vec<usize>>::new();
    frames.iter().enumerate().for_each(|(slot, &frame)| slots.entry(frame).or_default().push(slot));
    let wanted = |(frame, slots)| {
        let packet = index.sound_packet(frame).map_err(|reason| (frame, reason))?;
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

/// The runs in the order of the file. If the caller `goes_on` to later frames, the last is left
/// open, and those that touch are joined.
pub(crate) fn plan(
    index: &FrameIndex,
    wanted: Vec<Wanted>,
    pixels: usize,
    threads: usize,
    goes_on: bool,
) -> Vec<Run> {
    let start_of = |wanted: &Wanted| {
        let back = KEYS_BACK[wanted.late_starts.min(KEYS_BACK.len() - 1)];
        index.key_for(wanted.packet).and_then(|key| index.earlier_key(key, back)).unwrap_or(0)
    };
    let mut wanted: Vec<(usize, Wanted)> = wanted.into_iter().map(|w| (start_of(&w), w)).collect();
    wanted.sort_by_key(|(start, wanted)| (*start, wanted.packet));

    let mut runs: Vec<Run> = Vec::new();
    for (start, wanted) in wanted {
        // A packet with no picture may be the second field of this one.
        let next = index.packets().get(wanted.packet + 1);
        let end = wanted.packet + 1 + usize::from(next.is_some_and(|next| next.order.is_none()));
        let joins = |run: &Run| {
            start == run.packets.start
                || wanted.late_starts > 0 && start < run.packets.end
                || goes_on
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

    // Separate runs share nothing, whereas a codec's threads wait for each other's pictures. So a
    // run gets those only if it is clearly more than one thread's share of the work.
    let total: u64 = runs.iter().map(|run| run.cost).sum();
    for run in &mut runs {
        let share = threads as f64 * run.cost as f64 / total as f64;
        let most = if run.is_careful { 1 } else { threads.min(run.packets.len().div_ceil(2)) };
        run.codec_threads = ((share + 0.75) as usize).clamp(1, most);
    }
    if let Some(last) = runs.last_mut().filter(|last| goes_on && !last.is_careful) {
        last.goes_on = true;
        last.codec_threads = if threads > 1 { threads + SPARE_THREADS_OF_A_WALK } else { 1 };
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::index;

    const GROUPS: &str = "K0 3 1 2 5 4 K6 9 7 8 K12 10 11 14 13";

    fn plan(index: &FrameIndex, frames: &[usize], threads: usize) -> Vec<Run> {
        super::plan(index, wanted(index, frames).unwrap(), 0, threads, false)
    }

    #[test]
    fn earlier_starts_and_a_caller_that_goes_on_join_runs() {
        let index = index(GROUPS);
        let spans = |late_starts, goes_on| {
            let mut wanted = wanted(&index, &[7, 13]).unwrap();
            wanted.iter_mut().for_each(|wanted| wanted.late_starts = late_starts);
            let runs = super::plan(&index, wanted, 0, 1, goes_on);
            Vec::from_iter(runs.iter().map(|run| (run.packets.start, run.packets.end, run.goes_on)))
        };
        assert_eq!(spans(0, false), [(6, 9, false), (10, 15, false)]);
        assert_eq!(spans(1, false), [(0, 15, false)]);
        assert_eq!(spans(0, true), [(6, 15, true)]);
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
