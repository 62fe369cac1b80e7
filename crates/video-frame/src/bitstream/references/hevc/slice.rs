//! Reading the header of an HEVC slice (section 7.3.6 of ITU-T H.265), and writing it again with
//! fewer references.

use std::ops::Range;

use super::Sets;
use super::picture_set::{PictureParameterSet, read_list_length};
use crate::bitstream::bits::{BitWriter, Bits, escaped, escaped_len, refuse_if};
use crate::bitstream::hevc_sequence::{Reference, ReferenceSet, Sequence, read_reference_set};

/// Most headers end within the first of these sizes. One with many entry points needs more.
const HEAD_BYTES: [usize; 3] = [128, 8192, usize::MAX];
/// In a list, this stands for a long-term reference. No short-term one is at this distance.
const LONG_TERM: i32 = 0;
const B_SLICE: u32 = 0;
const I_SLICE: u32 = 2;

/// The NAL unit type of a slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Kind(pub(super) u8);

impl Kind {
    /// The other types are reserved, or are broken link (BLA) pictures, at which streams were
    /// spliced.
    pub(super) fn is_supported(self) -> bool {
        matches!(self.0, 0..=9 | 19..=21)
    }

    pub(super) fn is_broken_link(self) -> bool {
        matches!(self.0, 16..=18)
    }

    pub(super) fn is_key(self) -> bool {
        self.0 >= 16
    }

    pub(super) fn is_idr(self) -> bool {
        matches!(self.0, 19 | 20)
    }

    /// Whether it is a RASL picture: one that leads a key frame, and may refer to pictures from
    /// before that key frame.
    pub(super) fn is_rasl(self) -> bool {
        matches!(self.0, 8 | 9)
    }

    /// Whether later pictures derive their order count from it, provided that it is in the lowest
    /// temporal layer.
    pub(super) fn anchors_order(self) -> bool {
        matches!(self.0, 1 | 3 | 5) || self.is_key()
    }
}

/// An independent slice segment, which states its own references.
pub(super) struct Slice {
    pub(super) is_first: bool,
    /// The low bits of the picture's order count, and the number of those bits.
    pub(super) order_count: (u32, u32),
    pub(super) set: ReferenceSet,
    /// The two reference lists, as distances in order count.
    pub(super) lists: [Vec<i32>; 2],
    pub(super) has_long_term_references: bool,
    bits: Bits,
    /// The bit ranges of the reference set and of the list modifications, and the end of the last
    /// field.
    set_at: Range<usize>,
    modification_at: Range<usize>,
    end: usize,
    sequence_has_sets: bool,
    may_modify_lists: bool,
}

/// Whether `sets` has the parameter sets that the slice names.
pub(super) fn has_known_sets(unit: &[u8], sets: &Sets) -> bool {
    let mut bits = Bits::new(&unit[..unit.len().min(8)]);
    read_start(&mut bits).is_some_and(|(_, picture_set)| sets.get(picture_set).is_some())
}

/// Whether the slice is the first of its picture, and the ID of its picture parameter set.
fn read_start(bits: &mut Bits) -> Option<(bool, u32)> {
    let kind = Kind(bits.take(7)? as u8);
    bits.skip(9)?; // the rest of the unit's header
    let is_first = bits.flag()?;
    bits.skip(kind.is_key().into())?; // whether earlier pictures are shown
    Some((is_first, bits.code()?))
}

/// Parses a slice header. If it [has known sets](has_known_sets), this fails only for an invalid
/// header. The inner `None` is a dependent segment, which inherits the previous segment's fields.
pub(super) fn read(unit: &[u8], sets: &Sets) -> Option<Option<Slice>> {
    let kind = Kind(unit.first()? >> 1);
    (HEAD_BYTES.iter()).find_map(|&len| read_head(&unit[..unit.len().min(len)], kind, sets))
}

fn read_head(head: &[u8], kind: Kind, sets: &Sets) -> Option<Option<Slice>> {
    let mut owned = Bits::new(head);
    let bits = &mut owned;
    let (is_first, picture_set) = read_start(bits)?;
    let (sequence, picture) = sets.get(picture_set)?;
    if !is_first {
        let is_dependent = picture.has_dependent_slices && bits.flag()?;
        bits.skip(bits_to_count(sequence.blocks as usize) as usize)?; // its first block
        if is_dependent {
            return read_end(bits, picture).map(|_| None);
        }
    }
    bits.skip(picture.extra_slice_bits as usize)?;
    let slice_type = bits.code().filter(|&code| code <= I_SLICE)?;
    bits.skip(
        usize::from(picture.has_output_flag) + 2 * usize::from(sequence.has_separate_planes),
    )?;

    let order_count = if kind.is_idr() { 0 } else { bits.take(sequence.order_count_bits)? };
    let set_start = bits.position();
    let set = if kind.is_idr() { Vec::new() } else { read_set(bits, sequence)? };
    let set_at = set_start..bits.position();
    let long_term = match &sequence.long_term_references {
        Some(listed) if !kind.is_idr() => read_long_term(bits, listed, sequence.order_count_bits)?,
        _ => Vec::new(),
    };
    let has_temporal_motion = !kind.is_idr() && sequence.has_temporal_motion && bits.flag()?;
    let offset_flags =
        u32::from(sequence.has_sample_offsets) * (1 + u32::from(sequence.has_chroma));
    let has_sample_offsets = bits.take(offset_flags)? != 0;

    let (mut lists, mut modification_at) = (<[Vec<i32>; 2]>::default(), set_at.end..set_at.end);
    if slice_type != I_SLICE {
        let is_b = slice_type == B_SLICE;
        let (mut lengths, has_own_lengths) = (picture.list_lengths, bits.flag()?);
        for length in lengths.iter_mut().take(1 + usize::from(is_b)).filter(|_| has_own_lengths) {
            *length = read_list_length(bits)?;
        }
        modification_at.start = bits.position();
        for side in 0..=usize::from(is_b) {
            let mut candidates = candidates(&set, side);
            candidates.extend(long_term.iter().filter(|&&is_used| is_used).map(|_| LONG_TERM));
            let is_modified = picture.may_modify_lists && candidates.len() > 1 && bits.flag()?;
            for place in 0..lengths[side] as usize {
                let at = match is_modified {
                    true => bits.take(bits_to_count(candidates.len()))? as usize,
                    false => place.checked_rem(candidates.len())?,
                };
                lists[side].push(*candidates.get(at)?);
            }
        }
        modification_at.end = bits.position();
        skip_prediction(bits, &lists, has_temporal_motion, sequence, picture)?;
    }
    skip_last_fields(bits, has_sample_offsets, picture)?;
    let end = read_end(bits, picture)?;
    Some(Some(Slice {
        is_first,
        order_count: (order_count, sequence.order_count_bits),
        set,
        lists,
        has_long_term_references: !long_term.is_empty(),
        bits: owned,
        set_at,
        modification_at,
        end,
        sequence_has_sets: !sequence.reference_sets.is_empty(),
        may_modify_lists: picture.may_modify_lists,
    }))
}

fn read_set(bits: &mut Bits, sequence: &Sequence) -> Option<ReferenceSet> {
    let sets = &sequence.reference_sets;
    match bits.flag()? {
        true => sets.get(bits.take(bits_to_count(sets.len()))? as usize).cloned(),
        false => read_reference_set(bits, sets, true),
    }
}

/// For each long-term reference, whether the picture's lists may include it.
fn read_long_term(bits: &mut Bits, listed: &[bool], order_count_bits: u32) -> Option<Vec<bool>> {
    let from_list = if listed.is_empty() { 0 } else { bits.code()? };
    let count = from_list.checked_add(bits.code()?)?;
    let read = |at| {
        let is_used = match at < from_list {
            true => *listed.get(bits.take(bits_to_count(listed.len()))? as usize)?,
            false => bits.skip(order_count_bits as usize).and_then(|()| bits.flag())?,
        };
        let has_high_bits = bits.flag()?;
        bits.skip_codes(has_high_bits.into()).map(|()| is_used)
    };
    (0..count).map(read).collect()
}

/// The entries that fill an unmodified list, cyclically. The second list starts with the later
/// pictures.
fn candidates(set: &[Reference], side: usize) -> Vec<i32> {
    let mut used = Vec::from_iter(set.iter().filter(|of| of.is_used).map(|of| of.distance));
    let earlier = used.partition_point(|&distance| distance < 0);
    used.rotate_left(side * earlier);
    used
}

fn bits_to_count(count: usize) -> u32 {
    count.next_power_of_two().trailing_zeros()
}

fn skip_prediction(
    bits: &mut Bits,
    lists: &[Vec<i32>; 2],
    has_temporal_motion: bool,
    sequence: &Sequence,
    picture: &PictureParameterSet,
) -> Option<()> {
    let is_b = !lists[1].is_empty();
    bits.skip(usize::from(is_b) + usize::from(picture.has_cabac_flag))?;
    if has_temporal_motion {
        let side = usize::from(is_b && !bits.flag()?);
        bits.skip_codes((lists[side].len() > 1).into())?; // the picture whose motion is used
    }
    if picture.has_weights[usize::from(is_b)] {
        bits.skip_codes(1 + u32::from(sequence.has_chroma))?; // the denominators
        for len in lists.iter().map(|list| list.len() as u32) {
            let with_luma = bits.take(len)?.count_ones();
            let with_chroma = bits.take(if sequence.has_chroma { len } else { 0 })?.count_ones();
            bits.skip_codes(2 * with_luma + 4 * with_chroma)?;
        }
    }
    bits.skip_codes(1) // the number of merge candidates
}

fn skip_last_fields(
    bits: &mut Bits,
    has_sample_offsets: bool,
    picture: &PictureParameterSet,
) -> Option<()> {
    bits.skip_codes(if picture.has_slice_chroma_offsets { 3 } else { 1 })?; // the quantisers
    let mut deblocks = !picture.disables_deblocking;
    if picture.slices_choose_deblocking && bits.flag()? {
        deblocks = !bits.flag()?;
        bits.skip_codes(if deblocks { 2 } else { 0 })?;
    }
    bits.skip((picture.filters_across_slices && (has_sample_offsets || deblocks)).into())
}

/// Reads the fields that end every segment's header, and returns the end of the last one.
fn read_end(bits: &mut Bits, picture: &PictureParameterSet) -> Option<usize> {
    let entry_points = if picture.has_entry_points { bits.code()? as usize } else { 0 };
    if entry_points > 0 {
        let bits_each = bits.code()? as usize + 1;
        bits.skip(entry_points.checked_mul(bits_each)?)?;
    }
    let extension_bytes = if picture.has_header_extension { bits.code()? as usize } else { 0 };
    bits.skip(extension_bytes.checked_mul(8)?)?;
    // These alignment bits also confirm that the header is intact and was parsed correctly.
    let end = bits.position();
    (bits.flag()? && bits.take((7 - end % 8) as u32)? == 0).then_some(end)
}

impl Slice {
    /// Whether this can be a later slice of the picture that starts with `first`.
    pub(super) fn continues(&self, first: &Self) -> bool {
        !self.is_first && (self.order_count, &self.set) == (first.order_count, &first.set)
    }

    /// The full picture order count, given that of the previous anchor picture (`prevTid0Pic` in
    /// section 8.3.1).
    pub(super) fn order_after(&self, kind: Kind, anchor: Option<i32>) -> Option<i32> {
        let (low, bits) = self.order_count;
        let Some(anchor) = anchor.filter(|_| !kind.is_idr()) else { return Some(low as i32) };
        let period = 1 << bits;
        let ahead = (low as i32).wrapping_sub(anchor).rem_euclid(period);
        anchor.checked_add(if ahead > period / 2 { ahead - period } else { ahead })
    }

    /// Rewrites `unit` with the same lists but a smaller reference `set`. The coded samples start
    /// on a byte boundary, so they are copied unchanged.
    pub(super) fn with_set(&self, unit: &[u8], set: &[Reference]) -> Option<Vec<u8>> {
        let mut header = BitWriter::default();
        header.copy(&self.bits, 0..self.set_at.start);
        header.put(0, 1 + u32::from(self.sequence_has_sets)); // a set of its own, which is listed
        let (earlier, later) = set.split_at(set.partition_point(|of| of.distance < 0));
        header.code(earlier.len() as u32);
        header.code(later.len() as u32);
        for references in [earlier, later] {
            let mut previous = 0;
            for reference in references {
                header.code(reference.distance.abs_diff(previous) - 1);
                header.flag(reference.is_used);
                previous = reference.distance;
            }
        }
        header.copy(&self.bits, self.set_at.end..self.modification_at.start);
        for (side, list) in self.lists.iter().enumerate().filter(|(_, list)| !list.is_empty()) {
            let candidates = candidates(set, side);
            if self.may_modify_lists && candidates.len() > 1 {
                header.flag(true);
                for distance in list {
                    let at = candidates.iter().position(|other| other == distance)?;
                    header.put(at as u32, bits_to_count(candidates.len()));
                }
            } else {
                refuse_if(!candidates.iter().cycle().take(list.len()).eq(list))?;
            }
        }
        header.copy(&self.bits, self.modification_at.end..self.end);
        header.flag(true);
        let mut rewritten = escaped(header.bytes());
        rewritten.extend_from_slice(&unit[escaped_len(unit, self.end / 8 + 1)?..]);
        Some(rewritten)
    }
}
