//! Reading a sequence parameter set of H.264 (section 7.3.2.1.1 of ITU-T H.264).

use super::bits::Bits;

/// The profiles whose parameter sets state a chroma format and scaling lists.
const HIGH_PROFILES: [u32; 14] =
    [44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 144, 244];

/// The fields that slice headers and references depend on. Their ranges are not checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Sequence {
    pub(super) id: u32,
    pub(super) has_chroma: bool,
    pub(super) has_separate_planes: bool,
    /// The bit depth of luma, minus 8.
    pub(super) extra_depth: u32,
    pub(super) frame_num_bits: u32,
    pub(super) order_count: OrderCount,
    pub(super) max_references: u32,
    pub(super) allows_gaps: bool,
    pub(super) has_only_frames: bool,
}

/// How the picture order count is derived (`pic_order_cnt_type`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum OrderCount {
    /// Each slice states this many low bits of the count.
    LowBits(u32),
    /// From `frame_num` and a cycle of offsets.
    Cycle,
    /// From `frame_num` alone, so pictures are displayed in decoding order.
    FrameNum,
}

impl Sequence {
    /// Reads the fields from after the NAL header up to the video usability information (VUI).
    pub(super) fn read(bits: &mut Bits) -> Option<Self> {
        let profile = bits.take(8)?;
        bits.skip(16)?; // the constraints and the level
        let id = bits.code()?;
        let (mut has_chroma, mut has_separate_planes, mut extra_depth) = (true, false, 0);
        if HIGH_PROFILES.contains(&profile) {
            let chroma_format = bits.code()?;
            let is_444 = chroma_format == 3;
            has_chroma = chroma_format != 0;
            has_separate_planes = is_444 && bits.flag()?;
            extra_depth = bits.code()?;
            bits.skip_codes(1)?; // the depth of chroma
            bits.skip(1)?; // transform bypass
            if bits.flag()? {
                for list in 0..if is_444 { 12 } else { 8 } {
                    if bits.flag()? {
                        skip_scaling_list(bits, if list < 6 { 16 } else { 64 })?;
                    }
                }
            }
        }
        let frame_num_bits = bits.code()?.checked_add(4)?;
        let order_count = match bits.code()? {
            0 => OrderCount::LowBits(bits.code()?.checked_add(4)?),
            1 => {
                bits.skip(1)?;
                bits.skip_codes(2)?;
                let cycle = bits.code()?;
                bits.skip_codes(cycle)?;
                OrderCount::Cycle
            }
            2 => OrderCount::FrameNum,
            _ => return None,
        };
        let max_references = bits.code()?;
        let allows_gaps = bits.flag()?;
        bits.skip_codes(2)?; // the picture's size
        let has_only_frames = bits.flag()?;
        bits.skip(if has_only_frames { 1 } else { 2 })?; // MBAFF, and direct inference
        let is_cropped = bits.flag()?;
        bits.skip_codes(if is_cropped { 4 } else { 0 })?;
        Some(Self {
            id,
            has_chroma,
            has_separate_planes,
            extra_depth,
            frame_num_bits,
            order_count,
            max_references,
            allows_gaps,
            has_only_frames,
        })
    }
}

/// The list holds signed differences, and ends early at a scale of zero.
fn skip_scaling_list(bits: &mut Bits, len: usize) -> Option<()> {
    let mut scale = 8_u8;
    for _ in 0..len {
        scale = scale.wrapping_add(bits.signed_code()? as u8);
        if scale == 0 {
            break;
        }
    }
    Some(())
}
