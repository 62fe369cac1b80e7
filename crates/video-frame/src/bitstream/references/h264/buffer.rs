//! The decoded picture buffer: the reference pictures that a decoder holds (section 8.2.5), and the
//! reference lists that it builds from them (8.2.4).

use std::collections::VecDeque;

use super::parameters::MAX_REFERENCES;
use super::slice_header::{ListHeader, PictureHeader};
use crate::bitstream::bits::refuse_if;

/// A picture, with its numbers as in [`Numbers`](super::numbering::Numbers).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) picture: usize,
    pub(super) frame: u32,
    pub(super) order: i64,
}

/// The default order of a list.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sorting {
    /// For P slices: the most recently decoded picture comes first.
    ByDecoding,
    /// For the two lists of B slices: within the past and within the future, nearer pictures come
    /// first.
    PastFirst,
    FutureFirst,
}

impl Sorting {
    fn rank(self, entry: Entry, current: Entry) -> (bool, u64) {
        match self {
            Self::ByDecoding => (false, (current.frame - entry.frame).into()),
            Self::PastFirst => (entry.order > current.order, entry.order.abs_diff(current.order)),
            Self::FutureFirst => (entry.order < current.order, entry.order.abs_diff(current.order)),
        }
    }
}

pub(super) struct Buffer {
    /// The reference pictures, in decoding order.
    held: Vec<Entry>,
    /// The picture that decoding started with.
    start: Entry,
    /// In an open GOP, an upper bound on how many pictures from before the start are still held.
    /// They are all displayed before the start.
    unseen: usize,
    /// The latest references that were explicitly unmarked, each with the picture that unmarked it.
    unmarked: VecDeque<(Entry, usize)>,
}

impl Buffer {
    /// The buffer after the picture that decoding starts with.
    pub(super) fn new(start: Entry, header: &PictureHeader) -> Self {
        let others = header.sequence.max_references as usize - 1;
        let unseen = if header.idr_id.is_some() { 0 } else { others };
        Self { held: vec![start], start, unseen, unmarked: VecDeque::new() }
    }

    /// Whether the lists of a valid stream can include a picture from before the start.
    pub(super) fn is_open(&self) -> bool {
        self.unseen > 0
    }

    /// The reference that is last in display order.
    pub(super) fn furthest(&self) -> Option<Entry> {
        self.held.iter().copied().max_by_key(|entry| entry.order)
    }

    /// Adds a reference picture.
    pub(super) fn mark(&mut self, current: Entry, header: &PictureHeader) -> Option<()> {
        let capacity = header.sequence.max_references as usize;
        for &distance in header.unmarks.iter().flatten() {
            let Some(frame) = current.frame.checked_sub(distance) else {
                self.unseen = self.unseen.checked_sub(1)?;
                continue;
            };
            let at = self.held.iter().position(|entry| entry.frame == frame)?;
            self.unmarked.truncate(MAX_REFERENCES as usize - 1);
            self.unmarked.push_front((self.held.remove(at), current.picture));
        }
        // The sliding window drops unseen pictures first, so their number does not affect the
        // others.
        if header.unmarks.is_none() && self.held.len() == capacity {
            self.held.remove(0);
        }
        self.held.push(current);
        self.unseen = self.unseen.min(capacity.checked_sub(self.held.len())?);
        // No reference may have the next picture's `frame_num`.
        refuse_if(current.frame + 1 - self.held[0].frame >= 1 << header.sequence.frame_num_bits)
    }

    /// The pictures in each reference list of a slice; `None` if any is missing or is from before
    /// the start.
    ///
    /// The default order also depends on the headers of pictures that are not in the list. If
    /// damage to such a picture's header could have changed the list, that picture is added to
    /// `witnesses`. Decoding it then reveals the damage, as a sequential decode would.
    pub(super) fn lists(
        &self,
        current: Entry,
        headers: &[ListHeader],
        witnesses: &mut Vec<usize>,
    ) -> Option<Vec<Vec<Entry>>> {
        let sortings = match headers.len() {
            1 => &[Sorting::ByDecoding][..],
            _ => &[Sorting::PastFirst, Sorting::FutureFirst],
        };
        let list = |(header, &sorting)| self.list(current, header, sorting, witnesses);
        let lists: Vec<_> = headers.iter().zip(sortings).map(list).collect::<Option<_>>()?;
        if headers.len() == 2 && headers.iter().any(|list| list.named.len() < list.len) {
            // A damaged order count may have moved a newer reference out of the lists.
            let newest = lists.iter().flatten().map(|entry| entry.picture).max()?;
            witnesses.extend(self.held.iter().map(|entry| entry.picture).filter(|&at| at > newest));
        }
        Some(lists)
    }

    fn list(
        &self,
        current: Entry,
        header: &ListHeader,
        sorting: Sorting,
        witnesses: &mut Vec<usize>,
    ) -> Option<Vec<Entry>> {
        let mut list = Vec::with_capacity(header.len);
        for &distance in &header.named {
            let frame = current.frame.checked_sub(distance)?;
            list.push(*self.held.iter().find(|entry| entry.frame == frame)?);
        }
        if list.len() == header.len {
            return Some(list);
        }
        let mut rest = self.default_order(current, sorting)?;
        rest.retain(|entry| !list.contains(entry));
        let rest = rest.get(..header.len - list.len())?;
        list.extend(rest);
        // A damaged marking may have removed a picture that belongs in the list.
        let last_rank = rest.iter().map(|&entry| sorting.rank(entry, current)).max()?;
        let displaced = self.unmarked.iter().filter(|of| sorting.rank(of.0, current) < last_rank);
        witnesses.extend(displaced.map(|&(_, unmarker)| unmarker));
        Some(list)
    }

    /// The default order of a list, as far as unseen pictures cannot change it.
    fn default_order(&self, current: Entry, sorting: Sorting) -> Option<Vec<Entry>> {
        let mut order = self.held.clone();
        order.sort_unstable_by_key(|&entry| sorting.rank(entry, current));
        if self.is_open() && sorting != Sorting::ByDecoding {
            refuse_if(current.order <= self.start.order)?;
            let last_sure = sorting.rank(self.start, current);
            order.retain(|&entry| sorting.rank(entry, current) <= last_sure);
        }
        // If all references are on one side the two lists would be equal, so the standard swaps the
        // first two entries.
        let is_past = |entry: &Entry| entry.order < current.order;
        let is_one_sided = self.held.iter().all(is_past) || !self.held.iter().any(is_past);
        if sorting == Sorting::FutureFirst && is_one_sided {
            match order.len() {
                2.. => order.swap(0, 1),
                _ if self.is_open() => return None,
                _ => {}
            }
        }
        Some(order)
    }
}
