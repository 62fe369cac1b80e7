//! HEVC's picture parameter set (section 7.3.2.3 of ITU-T H.265).

use crate::bitstream::bits::{Bits, refuse_if};
use crate::bitstream::hevc_sequence::skip_scaling_lists;

/// The parts of a picture parameter set that determine which fields a slice header has.
#[derive(Clone, Debug)]
pub(super) struct PictureParameterSet {
    pub(super) id: u32,
    pub(super) sequence: u32,
    pub(super) has_dependent_slices: bool,
    pub(super) has_output_flag: bool,
    pub(super) extra_slice_bits: u32,
    pub(super) has_cabac_flag: bool,
    pub(super) list_lengths: [u32; 2],
    pub(super) has_slice_chroma_offsets: bool,
    /// Whether P slices, and B slices, have a table of prediction weights.
    pub(super) has_weights: [bool; 2],
    pub(super) has_entry_points: bool,
    pub(super) filters_across_slices: bool,
    pub(super) slices_choose_deblocking: bool,
    pub(super) disables_deblocking: bool,
    pub(super) may_modify_lists: bool,
    pub(super) has_header_extension: bool,
}

impl PictureParameterSet {
    /// Reads from after the NAL header.
    pub(super) fn read(bits: &mut Bits) -> Option<Self> {
        let (id, sequence) = (bits.code().filter(|&id| id < 64)?, bits.code()?);
        let (has_dependent_slices, has_output_flag) = (bits.flag()?, bits.flag()?);
        let extra_slice_bits = bits.take(3)?;
        bits.skip(1)?; // hidden signs
        let has_cabac_flag = bits.flag()?;
        let list_lengths = [read_list_length(bits)?, read_list_length(bits)?];
        bits.skip_codes(1)?; // the first quantiser
        bits.skip(2)?; // constrained intra prediction, and skipped transforms
        let blocks_have_quantisers = bits.flag()?;
        bits.skip_codes(u32::from(blocks_have_quantisers) + 2)?; // their depth, and chroma offsets
        let has_slice_chroma_offsets = bits.flag()?;
        let has_weights = [bits.flag()?, bits.flag()?];
        bits.skip(1)?; // lossless blocks
        let (has_tiles, has_wavefronts) = (bits.flag()?, bits.flag()?);
        if has_tiles {
            let (edges, is_uniform) = (bits.code()?.checked_add(bits.code()?)?, bits.flag()?);
            bits.skip_codes(if is_uniform { 0 } else { edges })?;
            bits.skip(1)?; // filtering across tiles
        }
        let filters_across_slices = bits.flag()?;
        let controls_deblocking = bits.flag()?;
        let slices_choose_deblocking = controls_deblocking && bits.flag()?;
        let disables_deblocking = controls_deblocking && bits.flag()?;
        bits.skip_codes(if controls_deblocking && !disables_deblocking { 2 } else { 0 })?;
        if bits.flag()? {
            skip_scaling_lists(bits)?;
        }
        let may_modify_lists = bits.flag()?;
        bits.skip_codes(1)?; // the size of merge regions
        let has_header_extension = bits.flag()?;
        // Extensions add fields to the slices, and let a picture refer to itself.
        refuse_if(bits.flag()? && bits.take(8)? != 0)?;
        Some(Self {
            id,
            sequence,
            has_dependent_slices,
            has_output_flag,
            extra_slice_bits,
            has_cabac_flag,
            list_lengths,
            has_slice_chroma_offsets,
            has_weights,
            has_entry_points: has_tiles || has_wavefronts,
            filters_across_slices,
            slices_choose_deblocking,
            disables_deblocking,
            may_modify_lists,
            has_header_extension,
        })
    }
}

pub(super) fn read_list_length(bits: &mut Bits) -> Option<u32> {
    bits.code().filter(|&code| code < 15).map(|code| code + 1)
}
