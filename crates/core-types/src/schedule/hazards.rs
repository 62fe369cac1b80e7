//! Hazard tracking: which earlier commands an access to memory must wait for.

use std::ops::Range;

use smallvec::SmallVec;

use crate::data::range::ranges_overlap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    Write,
}

/// One use of a range of an allocation's bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Use {
    pub(crate) range: Range<usize>,
    pub(crate) mode: Mode,
}

impl Use {
    pub(crate) fn conflicts_with(&self, other: &Self) -> bool {
        (self.mode == Mode::Write || other.mode == Mode::Write)
            && ranges_overlap(&self.range, &other.range)
    }
}

/// A command, named by its stream's number on the device and its tick on that stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Point {
    pub(crate) stream: usize,
    pub(crate) tick: u64,
}

/// Commands to wait for. A stream completes in order, so only the newest command of each stream is
/// kept.
#[derive(Clone, Debug, Default)]
pub(crate) struct WaitSet(SmallVec<[Point; 4]>);

impl WaitSet {
    pub(crate) fn insert(&mut self, point: Point) {
        match self.0.iter_mut().find(|known| known.stream == point.stream) {
            Some(known) => known.tick = known.tick.max(point.tick),
            None => self.0.push(point),
        }
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        other.0.iter().for_each(|&point| self.insert(point));
    }

    pub(crate) fn points(&self) -> &[Point] {
        &self.0
    }
}

/// For each byte of one allocation: its last write, and its last read since then on each stream.
#[derive(Debug, Default)]
pub(crate) struct Hazards {
    pending: Vec<(Use, Point)>,
}

impl Hazards {
    pub(crate) fn collect_conflicts(&self, wanted: &Use, waits: &mut WaitSet) {
        for (_, point) in self.pending.iter().filter(|(used, _)| used.conflicts_with(wanted)) {
            waits.insert(*point);
        }
    }

    /// Records a command, which must already be ordered after every command that it conflicts with.
    pub(crate) fn record(&mut self, new: Use, point: Point) {
        let mut remainders = SmallVec::<[(Use, Point); 2]>::new();
        self.pending.retain(|(old, old_point)| {
            let same_reader = old.mode == Mode::Read && old_point.stream == point.stream;
            if !(new.mode == Mode::Write || same_reader) || !ranges_overlap(&old.range, &new.range)
            {
                return true;
            }
            for range in [old.range.start..new.range.start, new.range.end..old.range.end] {
                if !range.is_empty() {
                    remainders.push((Use { range, mode: old.mode }, *old_point));
                }
            }
            false
        });
        self.pending.extend(remainders);
        self.pending.push((new, point));
    }

    /// Makes every later use of the first `size` bytes wait for `point`, in addition to the
    /// commands that are already recorded.
    pub(crate) fn follow(&mut self, size: usize, point: Point) {
        self.pending.push((Use { range: 0..size, mode: Mode::Write }, point));
    }

    pub(crate) fn all(&self) -> WaitSet {
        let mut all = WaitSet::default();
        self.pending.iter().for_each(|&(_, point)| all.insert(point));
        all
    }

    pub(crate) fn forget(&mut self, is_complete: impl Fn(Point) -> bool) {
        self.pending.retain(|(_, point)| !is_complete(*point));
    }
}

#[cfg(test)]
mod tests {
    use super::Mode::{Read, Write};
    use super::*;

    fn waits(hazards: &Hazards, range: Range<usize>, mode: Mode) -> Vec<(usize, u64)> {
        let mut set = WaitSet::default();
        hazards.collect_conflicts(&Use { range, mode }, &mut set);
        let mut points: Vec<_> = set.points().iter().map(|p| (p.stream, p.tick)).collect();
        points.sort_unstable();
        points
    }

    fn history(uses: &[(Range<usize>, Mode, usize, u64)]) -> Hazards {
        let mut hazards = Hazards::default();
        for (range, mode, stream, tick) in uses.iter().cloned() {
            hazards.record(Use { range, mode }, Point { stream, tick });
        }
        hazards
    }

    #[test]
    fn a_write_waits_for_the_reads_on_every_stream_and_a_read_for_none() {
        let hazards = history(&[(0..8, Read, 0, 1), (0..8, Read, 1, 4), (0..8, Read, 0, 2)]);
        assert_eq!(waits(&hazards, 0..8, Write), [(0, 2), (1, 4)]);
        assert_eq!(waits(&hazards, 0..8, Read), []);
    }

    #[test]
    fn only_overlapping_bytes_conflict() {
        let hazards = history(&[(0..100, Write, 0, 1), (40..60, Write, 1, 1)]);
        assert_eq!(waits(&hazards, 40..60, Write), [(1, 1)]);
        assert_eq!(waits(&hazards, 60..61, Read), [(0, 1)]);
        assert_eq!(waits(&hazards, 39..41, Read), [(0, 1), (1, 1)]);
        assert_eq!(waits(&hazards, 100..200, Write), []);
    }

    #[test]
    fn a_steady_loop_keeps_the_history_short() {
        let mut hazards = history(&[(0..8, Write, 0, 1)]);
        for tick in 1..1000 {
            hazards.record(Use { range: 0..8, mode: Read }, Point { stream: 1, tick });
        }
        assert_eq!(hazards.pending.len(), 2);
        hazards.forget(|point| point.stream == 0);
        assert_eq!(waits(&hazards, 0..8, Write), [(1, 999)]);
    }

    #[test]
    fn random_programs_order_every_conflict_and_wait_for_nothing_else() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut hazards = Hazards::default();
            // Each command, with the newest tick of each stream that is known to precede it.
            let mut program: Vec<(Use, Point, [u64; 3])> = Vec::new();
            for tick in 1..40 {
                let start = random.usize(0..16);
                let mode = if random.bool() { Read } else { Write };
                let new = Use { range: start..random.usize(start + 1..=16), mode };
                let mut set = WaitSet::default();
                hazards.collect_conflicts(&new, &mut set);

                let mut follows = [0; 3];
                for &wait in set.points() {
                    let (used, _, inherited) = &program[wait.tick as usize - 1];
                    assert!(used.conflicts_with(&new));
                    follows = std::array::from_fn(|stream| follows[stream].max(inherited[stream]));
                    follows[wait.stream] = follows[wait.stream].max(wait.tick);
                    // Waiting for a tick also waits for those before it on its stream.
                    for (_, earlier, inherited) in &program[..wait.tick as usize] {
                        if earlier.stream == wait.stream {
                            follows = std::array::from_fn(|s| follows[s].max(inherited[s]));
                        }
                    }
                }
                for (used, earlier, _) in &program {
                    assert!(!used.conflicts_with(&new) || follows[earlier.stream] >= earlier.tick);
                }
                let point = Point { stream: random.usize(0..3), tick };
                hazards.record(new.clone(), point);
                program.push((new, point, follows));
            }
        }
    }
}
