//! HEVC's sequence parameter set, up to its VUI (section 7.3.2.2.1 of ITU-T H.265).

use super::bits::{Bits, refuse_if};

/// The standard's limits.
const MAX_REFERENCES: u32 = 16;
const MAX_SETS: u32 = 64;

/// The parts of a sequence parameter set that determine which fields a slice header has.
#[derive(Clone, Debug)]
pub(super) struct Sequence {
    pub(super) id: u32,
    pub(super) has_separate_planes: bool,
    pub(super) has_chroma: bool,
    /// The number of coding tree blocks in a picture.
    pub(super) blocks: u32,
    pub(super) order_count_bits: u32,
    pub(super) has_sample_offsets: bool,
    pub(super) reference_sets: Vec<ReferenceSet>,
    /// For each long-term reference that it lists, whether a picture's lists may include it; `None`
    /// if such references are not allowed.
    pub(super) long_term_references: Option<Vec<bool>>,
    pub(super) has_temporal_motion: bool,
}

/// A short-term reference picture set: the pictures that a decoder keeps. Those displayed before
/// the current picture come first, then those displayed after it, each with the nearest first.
pub(super) type ReferenceSet = Vec<Reference>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Reference {
    /// Its picture order count minus that of the current picture.
    pub(super) distance: i32,
    /// Whether the current picture's reference lists may include it. Otherwise it is only kept for
    /// later pictures.
    pub(super) is_used: bool,
}

impl Sequence {
    /// Reads from after the NAL header.
    pub(super) fn read(bits: &mut Bits) -> Option<Self> {
        let sub_layers = skip_hevc_profiles(bits)?;
        let (id, chroma_format) = (bits.code()?, bits.code()?);
        let has_separate_planes = chroma_format == 3 && bits.flag()?;
        let size = [bits.code()?, bits.code()?];
        let is_cropped = bits.flag()?;
        bits.skip_codes(if is_cropped { 4 + 2 } else { 2 })?; // the window, and the bit depths
        let order_count_bits = bits.code().filter(|&code| code <= 12)? + 4;
        let described_layers = if bits.flag()? { sub_layers + 1 } else { 1 };
        bits.skip_codes(3 * described_layers)?; // the buffering
        let block_side = 8_u32 << bits.code()?.checked_add(bits.code()?).filter(|&log| log <= 3)?;
        let [across, down] = size.map(|side| side.div_ceil(block_side));
        bits.skip_codes(4)?; // the sizes and depths of transforms
        let uses_scaling_lists = bits.flag()?;
        if uses_scaling_lists && bits.flag()? {
            skip_scaling_lists(bits)?;
        }
        bits.skip(1)?; // asymmetric partitions
        let has_sample_offsets = bits.flag()?;
        if bits.flag()? {
            bits.skip(8)?; // the depths, the sizes and the filter of PCM blocks
            bits.skip_codes(2)?;
            bits.skip(1)?;
        }
        let mut reference_sets = Vec::new();
        for _ in 0..bits.code().filter(|&count| count <= MAX_SETS)? {
            reference_sets.push(read_reference_set(bits, &reference_sets, false)?);
        }
        let mut long_term_references = None;
        if bits.flag()? {
            let listed = (0..bits.code()?)
                .map(|_| bits.skip(order_count_bits as usize).and_then(|()| bits.flag()));
            long_term_references = Some(listed.collect::<Option<_>>()?);
        }
        let has_temporal_motion = bits.flag()?;
        bits.skip(1)?; // strong intra smoothing
        Some(Self {
            id,
            has_separate_planes,
            has_chroma: chroma_format != 0 && !has_separate_planes,
            blocks: across.checked_mul(down)?,
            order_count_bits,
            has_sample_offsets,
            reference_sets,
            long_term_references,
            has_temporal_motion,
        })
    }
}

/// Skips the fields before the ID of a sequence parameter set, and returns
/// `sps_max_sub_layers_minus1`.
pub(super) fn skip_hevc_profiles(bits: &mut Bits) -> Option<u32> {
    const PROFILE_BITS: usize = 88;
    const LEVEL_BITS: usize = 8;
    bits.skip(4)?; // the number of the video parameter set
    let sub_layers = bits.take(3)?;
    bits.skip(1 + PROFILE_BITS + LEVEL_BITS)?;
    if sub_layers > 0 {
        // Each sub-layer has two flags, for a profile and for a level of its own.
        let flags = bits.take(16)? >> (16 - 2 * sub_layers);
        let [profiles, levels] = [0xaaaa, 0x5555].map(|mask| (flags & mask).count_ones() as usize);
        bits.skip(profiles * PROFILE_BITS + levels * LEVEL_BITS)?;
    }
    Some(sub_layers)
}

pub(super) fn skip_scaling_lists(bits: &mut Bits) -> Option<()> {
    // For each block size: the number of lists, and the number of codes in a list that is written
    // out.
    for (lists, codes) in [(6, 16), (6, 64), (6, 65), (2, 65)] {
        for _ in 0..lists {
            let is_written = bits.flag()?;
            bits.skip_codes(if is_written { codes } else { 1 })?;
        }
    }
    Some(())
}

/// Reads a reference picture set. It is either listed explicitly, or predicted from one of the
/// `earlier` sets (section 7.3.7).
pub(super) fn read_reference_set(
    bits: &mut Bits,
    earlier: &[ReferenceSet],
    is_in_slice: bool,
) -> Option<ReferenceSet> {
    let step = |bits: &mut Bits| bits.code().filter(|&code| code < 1 << 15).map(|n| n as i32 + 1);
    let mut set = ReferenceSet::new();
    if !earlier.is_empty() && bits.flag()? {
        let sets_back = if is_in_slice { bits.code()? } else { 0 };
        let model = earlier.iter().nth_back(sets_back as usize)?;
        let shift = if bits.flag()? { -step(bits)? } else { step(bits)? };
        for distance in model.iter().map(|reference| reference.distance + shift).chain([shift]) {
            let is_used = bits.flag()?;
            if (is_used || bits.flag()?) && distance != 0 {
                set.push(Reference { distance, is_used });
            }
        }
        set.sort_by_key(|reference| (reference.distance > 0, reference.distance.abs()));
    } else {
        for (count, sign) in [(bits.code()?, -1), (bits.code()?, 1)] {
            refuse_if(count > MAX_REFERENCES)?;
            let mut distance = 0;
            for _ in 0..count {
                distance += sign * step(bits)?;
                set.push(Reference { distance, is_used: bits.flag()? });
            }
        }
    }
    refuse_if(set.len() > MAX_REFERENCES as usize)?;
    Some(set)
}
