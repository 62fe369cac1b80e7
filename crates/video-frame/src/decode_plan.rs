//! Turns a request into runs: start at this packet, decode to that one, keep these.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::frame_index::{FrameIndex, PacketEntry};

/// FFmpeg's decoders gain nothing from more.
const MOST_CODEC_THREADS: usize = 16;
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
}

/// Packets that decode without any others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Run {
    pub(crate) packets: Range<usize>,
    /// By rising packet; never empty.
    pub(crate) wanted: Vec<Wanted>,
    /// The sum of [`packet_cost`].
    pub(crate) cost: u64,
    pub(crate) codec_threads: usize,
}

impl Run {
    pub(crate) fn wanted_at(&self, packet: usize) -> Option<&Wanted> {
        let at = self.wanted.binary_search_by_key(&packet, |wanted| wanted.packet).ok()?;
        Some(&self.wanted[at])
    }
}

/// An estimate of the time that a packet takes to decode, in no particular unit; never zero.
pub(crate) fn packet_cost(packet: &PacketEntry, pixels: usize) -> u64 {
    u64::from(packet.size) + (pixels / PIXELS_PER_BYTE) as u64 + 1
}

/// The runs for `frames`, which are all in range, in the order of the file.
pub(crate) fn plan(
    index: &FrameIndex,
    frames: &[usize],
    pixels: usize,
    threads: usize,
) -> Vec<Run> {
    let mut by_start = BTreeMap::<usize, BTreeMap<usize, Wanted>>::new();
    for (slot, &frame) in frames.iter().enumerate() {
        let packet = index.frames()[frame];
        let run = by_start.entry(index.key_for(packet).unwrap_or(0)).or_default();
        run.entry(packet).or_insert(Wanted { frame, packet, slots: Vec::new() }).slots.push(slot);
    }
    let mut runs: Vec<Run> = (by_start.into_iter())
        .map(|(start, wanted)| {
            let packets = start..wanted.last_key_value().map_or(start, |(last, _)| last + 1);
            let cost =
                index.packets()[packets.clone()].iter().map(|p| packet_cost(p, pixels)).sum();
            Run { packets, wanted: wanted.into_values().collect(), cost, codec_threads: 1 }
        })
        .collect();

    // Separate runs share nothing, whereas a codec's threads wait for each other's pictures. So a
    // run gets those only if it is clearly more than one thread's share of the work.
    let total: u64 = runs.iter().map(|run| run.cost).sum();
    for run in &mut runs {
        let share = threads as f64 * run.cost as f64 / total as f64;
        let most = threads.min(MOST_CODEC_THREADS).min(run.packets.len().div_ceil(2));
        run.codec_threads = ((share + 0.75) as usize).clamp(1, most);
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame_index::tests::index;

    const GROUPS: &str = "K0 3 1 2 5 4 K6 9 7 8 K12 10 11 14 13";

    #[test]
    fn a_run_goes_from_a_key_to_the_last_packet_that_is_wanted() {
        let runs = plan(&index(GROUPS), &[13, 3, 1, 3], 0, 1);
        let wanted =
            |frame, packet, slots: &[usize]| Wanted { frame, packet, slots: slots.to_vec() };
        assert_eq!(runs.len(), 2);
        assert_eq!((&runs[0].packets, &runs[1].packets), (&(0..3), &(10..15)));
        assert_eq!(runs[0].wanted, [wanted(3, 1, &[1, 3]), wanted(1, 2, &[2])]);
        assert_eq!(runs[1].wanted, [wanted(13, 14, &[0])]);
    }

    #[test]
    fn a_leading_picture_extends_the_run_before() {
        let runs = plan(&index(GROUPS), &[7, 11, 12], 0, 1);
        assert_eq!(runs.iter().map(|run| run.packets.clone()).collect::<Vec<_>>(), [6..13, 10..11]);
    }

    #[test]
    fn only_a_dominant_run_gets_the_codecs_threads() {
        let threads = |frames: &[usize]| -> Vec<usize> {
            plan(&index(GROUPS), frames, 0, 2).iter().map(|run| run.codec_threads).collect()
        };
        assert_eq!(threads(&[4]), [2]);
        assert_eq!(threads(&[4, 6]), [2, 1]);
        assert_eq!(threads(&[4, 13]), [1, 1]);
        assert_eq!(threads(&[0]), [1]);
        assert_eq!(threads(&[]), []);
    }
}
