//! Moving frames and clips to nearby ones that are cheaper to decode.
//!
//! A first choice is made from the index alone. Where it needs more than the first few packets of a
//! group of pictures (GOP), that GOP's headers are read, and the choice is made again with the true
//! references.

mod choice;
mod cost;

use std::collections::BTreeMap;
use std::ops::Range;

use self::choice::Candidate;
use self::cost::Cost;
use crate::VideoDecoder;
use crate::bitstream::references::Picture;
use crate::error::{Error, Result};
use crate::index::FrameIndex;

/// The search radius is reduced so that at most this many frames are considered, which takes a
/// tenth of a second.
const MAX_CANDIDATES: usize = 1 << 21;
/// This many packets at the start of a GOP are cheap, whatever their references are.
const PACKETS_OF_A_START: usize = 8;
/// Headers are read this many packets beyond the first choice, which covers the usual B-frame
/// hierarchies.
const PACKETS_OF_A_HIERARCHY: usize = 32;
/// The cost of a frame that is known to be undecodable. It is so high that the frame is chosen only
/// if there is no alternative.
const UNDECODABLE_COST: u64 = 1 << 48;
/// The allowance for rounding in a difference of two times.
const ROUNDING: f64 = 1e-9;

/// Moves each of `clips` by at most `seconds`. All clips have the same number of frames, and clips
/// that start on the same frame stay together.
///
/// `starting_at(clip, frame, frames)` appends the frames that a clip has if it starts at `frame`,
/// or returns false if it cannot start there.
pub(crate) fn move_clips(
    video: &VideoDecoder,
    seconds: f64,
    clips: &[&[usize]],
    starting_at: impl Fn(usize, usize, &mut Vec<usize>) -> bool,
) -> Result<Vec<usize>> {
    if seconds.is_nan() || seconds < 0.0 {
        let reason = format!("frames cannot move by {seconds} seconds; that must be 0 or more");
        return Err(Error::request(video.source(), reason));
    }
    let mut by_start = BTreeMap::<usize, Vec<usize>>::new();
    (0..clips.len()).for_each(|clip| by_start.entry(clips[clip][0]).or_default().push(clip));
    let frames = clips.iter().map(|clip| clip.len()).sum::<usize>();
    let search = Search {
        video,
        seconds: seconds + ROUNDING,
        reach: MAX_CANDIDATES / 2 / frames.max(1),
        clips,
        starting_at: &starting_at,
    };
    let mut costs = Costs::new(video);
    let choose = |costs: &mut Costs<'_>| {
        let next_starts = by_start.keys().skip(1).copied().chain([usize::MAX]);
        let lists = by_start.values().zip(next_starts);
        let starts =
            choice::cheapest(lists.map(|(same, next)| search.candidates(same, next, costs)));
        let start_of = BTreeMap::from_iter(by_start.keys().zip(starts));
        let mut moved = Vec::with_capacity(frames);
        for (clip, asked) in clips.iter().enumerate() {
            search.append(clip, start_of[&asked[0]], &mut moved);
        }
        moved
    };
    let first_choice = choose(&mut costs);
    Ok(if costs.read_references(&first_choice)? { choose(&mut costs) } else { first_choice })
}

struct Search<'a> {
    video: &'a VideoDecoder,
    seconds: f64,
    /// The farthest that a clip may move, in frames.
    reach: usize,
    clips: &'a [&'a [usize]],
    starting_at: &'a dyn Fn(usize, usize, &mut Vec<usize>) -> bool,
}

impl Search<'_> {
    fn is_near(&self, asked: usize, frame: usize) -> bool {
        let timeline = self.video.timeline();
        (timeline.start_time(asked) - timeline.start_time(frame)).abs() <= self.seconds
    }

    /// Appends the frames that `clip` has if it starts at `start`, and returns whether that start
    /// is allowed.
    fn append(&self, clip: usize, start: usize, frames: &mut Vec<usize>) -> bool {
        let (asked, before) = (self.clips[clip], frames.len());
        if start == asked[0] {
            frames.extend(asked);
            return true;
        }
        (self.starting_at)(clip, start, frames)
            && asked.iter().zip(&frames[before..]).all(|(&asked, &to)| self.is_near(asked, to))
    }

    /// The candidate positions for the clips `same`, which all start on one frame. `next` is the
    /// requested start of the next clip.
    fn candidates(&self, same: &[usize], next: usize, costs: &mut Costs<'_>) -> Vec<Candidate> {
        let asked = self.clips[same[0]][0];
        let is_near = |&frame: &usize| self.is_near(asked, frame);
        let earlier = (0..asked).rev().take(self.reach).take_while(is_near).count();
        let later = (asked + 1..self.video.metadata().num_frames).take(self.reach);
        let overlaps = same.iter().flat_map(|&clip| self.clips[clip]).any(|&frame| frame >= next);
        let mut frames = Vec::new();
        let candidate = |start: usize| {
            frames.clear();
            same.iter().all(|&clip| self.append(clip, start, &mut frames)).then_some(())?;
            frames.sort_unstable();
            frames.dedup();
            let mut candidate = costs.candidate(&frames);
            candidate.distance = start.abs_diff(asked) as u64;
            // Moving never makes clips overlap, and never increases an existing overlap.
            candidate.next_from =
                if overlaps { start + (next - asked) } else { frames[frames.len() - 1] + 1 };
            Some(candidate)
        };
        (asked - earlier..=asked).chain(later.take_while(is_near)).filter_map(candidate).collect()
    }
}

/// The costs of the frames in each GOP that has been examined so far.
struct Costs<'a> {
    video: &'a VideoDecoder,
    /// The mean size of a key frame, which is used for all of them. With true sizes the choice
    /// would favour black and empty pictures, which are the smallest.
    key_bytes: usize,
    /// For each GOP, by its key packet: the cost of each packet from that key on.
    groups: BTreeMap<usize, Vec<Cost>>,
}

impl<'a> Costs<'a> {
    fn new(video: &'a VideoDecoder) -> Self {
        let keys = video.index().packets().iter().filter(|packet| packet.is_key);
        let bytes: usize = keys.clone().map(|key| key.size as usize).sum();
        Self { video, key_bytes: bytes / keys.count().max(1), groups: BTreeMap::new() }
    }

    fn of_pictures(&self, pictures: &[Picture]) -> Vec<Cost> {
        let metadata = self.video.metadata();
        cost::of_packets(pictures, self.key_bytes, metadata.width * metadata.height)
    }

    /// The key packet of a frame's GOP, and the frame's own packet; `None` if the frame is known to
    /// be undecodable.
    fn locate(&self, frame: usize) -> Option<(usize, usize)> {
        let packet = self.video.index().decodable_packet(frame).ok()?;
        Some((self.video.index().key_for(packet).unwrap_or(0), packet))
    }

    fn of_frame(&mut self, frame: usize) -> Option<(usize, Cost)> {
        let ((key, packet), index) = (self.locate(frame)?, self.video.index());
        if !self.groups.contains_key(&key) {
            let pictures = cost::guess_pictures(&index.packets()[group(index, key)]);
            self.groups.insert(key, self.of_pictures(&pictures));
        }
        Some((key, *self.groups[&key].get(packet - key)?))
    }

    /// The candidate that consists of `frames`, which must be ascending.
    fn candidate(&mut self, frames: &[usize]) -> Candidate {
        let mut candidate = Candidate {
            frame: frames[0],
            next_from: 0,
            distance: 0,
            cost: 0,
            groups: [usize::MAX; 2],
            shared_cost: 0,
        };
        for &frame in frames {
            let Some((key, cost)) = self.of_frame(frame) else {
                candidate.cost = candidate.cost.saturating_add(UNDECODABLE_COST);
                continue;
            };
            let walked = if key == candidate.groups[1] { candidate.shared_cost } else { 0 };
            candidate.cost =
                candidate.cost.saturating_add(cost.trunk.saturating_sub(walked) + cost.branch);
            candidate.shared_cost = cost.trunk.max(walked);
            candidate.groups = [candidate.groups[0].min(key), key];
        }
        // Sharing a key frame counts as no saving. Otherwise two frames that could each use their
        // own key frame would crowd around one, and show nearly the same picture.
        let key_cost = self.groups.get(&candidate.groups[1]).map_or(0, |costs| costs[0].trunk);
        candidate.shared_cost = candidate.shared_cost.saturating_sub(key_cost);
        candidate
    }

    /// Replaces the guessed references with those from the headers, in each GOP that `frames` reach
    /// deeply into. Returns whether any were replaced.
    fn read_references(&mut self, frames: &[usize]) -> Result<bool> {
        let mut ends = BTreeMap::<usize, usize>::new();
        for (key, packet) in frames.iter().filter_map(|&frame| self.locate(frame)) {
            let end = ends.entry(key).or_default();
            *end = (packet + 1).max(*end);
        }
        let mut has_read = false;
        for (key, end) in ends.into_iter().filter(|(key, end)| end - key > PACKETS_OF_A_START) {
            let end = group(self.video.index(), key).end.min(end + PACKETS_OF_A_HIERARCHY);
            if let Some(pictures) = self.video.references(key..end)? {
                self.groups.insert(key, self.of_pictures(&pictures));
                has_read = true;
            }
        }
        Ok(has_read)
    }
}

/// The packets of a GOP: those up to the next key frame, and that key frame's leading pictures.
fn group(index: &FrameIndex, key: usize) -> Range<usize> {
    let packets = index.packets();
    let is_key = |&at: &usize| packets[at].is_key && packets[at].order.is_some();
    let Some(next) = (key + 1..packets.len()).find(is_key) else { return key..packets.len() };
    let following = (next + 1..packets.len()).take_while(|at| !is_key(at));
    key..following.filter(|&at| index.leads(at, next)).last().map_or(next, |last| last + 1)
}
