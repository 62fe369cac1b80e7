//! Parsing AV1's units (OBUs) and the start of their headers (sections 5.3, 5.5 and 5.9 of its
//! specification).

use super::bits::{Bits, refuse_if};

pub(super) const SEQUENCE_HEADER: u8 = 1;
pub(super) const FRAME_HEADER: u8 = 3;
pub(super) const FRAME: u8 = 6;
/// The longest header that is parsed here.
const MAX_HEADER_BYTES: usize = 256;

/// The parts of a sequence header that determine which fields a frame header has.
pub(super) struct Sequence {
    /// The number of bits for the width and the height together.
    size_bits: usize,
    pub(super) frame_id_bits: usize,
    pub(super) order_hint_bits: usize,
    /// `None` if each frame says whether it uses the screen content tools.
    uses_screen_tools: Option<bool>,
    frames_choose_integer_motion: bool,
    allows_super_resolution: bool,
}

impl Sequence {
    /// Skips the fields of a frame's header between `error_resilient_mode` and
    /// `frame_size_override_flag`.
    pub(super) fn skip_tools(&self, bits: &mut Bits) -> Option<()> {
        bits.skip(1)?; // whether probabilities are updated
        let uses_screen_tools = self.uses_screen_tools.or_else(|| bits.flag())?;
        bits.skip((uses_screen_tools && self.frames_choose_integer_motion).into())?;
        bits.skip(self.frame_id_bits)
    }
}

/// Whether a packet starts with a single-layer sequence header, and a key frame whose render size
/// equals its frame size. It is also false for the rare headers that are not parsed here.
///
/// FFmpeg's decoder turns a different render size into a pixel aspect ratio, but its parser does
/// not.
pub(crate) fn is_plain_av1_key(mut packet: &[u8]) -> bool {
    let mut sequence = None;
    while let Some((kind, body)) = next_unit(&mut packet) {
        let mut bits = Bits::without_escapes(&body[..body.len().min(MAX_HEADER_BYTES)]);
        match kind {
            SEQUENCE_HEADER => sequence = read_sequence(&mut bits),
            FRAME_HEADER | FRAME => {
                return sequence.and_then(|of| has_render_size(&of, &mut bits)) == Some(false);
            }
            _ => {}
        }
    }
    false
}

/// Whether a packet starts with a sequence header and a key frame, which may be a hidden one.
pub(crate) fn starts_with_av1_key(mut packet: &[u8]) -> bool {
    let mut units = std::iter::from_fn(|| next_unit(&mut packet));
    units.any(|(kind, _)| kind == SEQUENCE_HEADER)
        && (units.find(|(kind, _)| matches!(*kind, FRAME | FRAME_HEADER)))
            // The first three bits are `show_existing_frame` and `frame_type`, which are all zero
            // for a new key frame.
            .is_some_and(|(_, body)| body.first().is_some_and(|first| first >> 5 == 0))
}

/// Whether an AV1 packet starts with the header of a known type of OBU.
pub(crate) fn is_well_formed_av1(packet: &[u8]) -> bool {
    packet.first().is_none_or(|header| matches!(header >> 3, 1..=8 | 15))
}

/// Splits off the packet's next OBU, and returns its type and its body.
pub(super) fn next_unit<'a>(packet: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let header = *packet.split_off_first()?;
    let (has_extension, has_size) = (header & 4 != 0, header & 2 != 0);
    packet.split_off(..usize::from(has_extension))?;
    let mut len = packet.len();
    if has_size {
        let last = packet.iter().take(8).position(|&byte| byte < 0x80)?;
        let digits = packet.split_off(..=last)?;
        len = digits.iter().rfold(0, |len, &digit| len << 7 | usize::from(digit & 0x7f));
    }
    Some((header >> 3, packet.split_off(..len)?))
}

pub(super) fn read_sequence(bits: &mut Bits) -> Option<Sequence> {
    bits.skip(4)?; // the profile, and whether it is a still picture
    refuse_if(bits.flag()?)?; // the reduced header of a still picture
    if bits.flag()? {
        bits.skip(64)?; // the clock
        let has_constant_rate = bits.flag()?;
        bits.skip_codes(has_constant_rate.into())?;
        refuse_if(bits.flag()?)?; // a model of the decoder's buffer
    }
    let has_display_delay = bits.flag()?;
    refuse_if(bits.take(5 + 12)? != 0)?; // several operating points, or layers
    let has_tier = bits.take(5)? > 7;
    bits.skip(has_tier.into())?;
    if has_display_delay && bits.flag()? {
        bits.skip(4)?;
    }
    let size_bits = (bits.take(4)? + bits.take(4)? + 2) as usize;
    bits.skip(size_bits)?;
    let frame_id_bits = if bits.flag()? { bits.take(4)? + bits.take(3)? + 3 } else { 0 };
    bits.skip(7)?; // coding tools
    let has_order_hints = bits.flag()?;
    bits.skip(if has_order_hints { 2 } else { 0 })?;
    let uses_screen_tools = if bits.flag()? { None } else { Some(bits.flag()?) };
    let frames_choose_integer_motion = uses_screen_tools == Some(false) || bits.flag()?;
    bits.skip((!frames_choose_integer_motion).into())?;
    let order_hint_bits = if has_order_hints { bits.take(3)? + 1 } else { 0 };
    Some(Sequence {
        size_bits,
        frame_id_bits: frame_id_bits as usize,
        order_hint_bits: order_hint_bits as usize,
        uses_screen_tools,
        frames_choose_integer_motion,
        allows_super_resolution: bits.flag()?,
    })
}

/// Whether the frame has a separate render size. `None` unless this is the header of a key frame
/// that is displayed.
fn has_render_size(sequence: &Sequence, bits: &mut Bits) -> Option<bool> {
    refuse_if(bits.take(4)? != 0b0001)?;
    sequence.skip_tools(bits)?;
    let has_own_size = bits.flag()?;
    bits.skip(sequence.order_hint_bits + if has_own_size { sequence.size_bits } else { 0 })?;
    if sequence.allows_super_resolution && bits.flag()? {
        bits.skip(3)?;
    }
    bits.flag()
}

#[cfg(test)]
mod tests {
    use test_support::Clips;

    use super::*;

    /// FFmpeg's trace of the headers gives the flag's position, so that the test can set it.
    #[test]
    fn a_render_size_is_found_where_ffmpeg_reads_it() {
        let clips = Clips::default();
        for options in ["", "-usage realtime", "-error-resilience default", "-s 640x48"] {
            let options = format!("-c:v libaom-av1 -cpu-used 8 {options}");
            let path = clips.encode("key.obu", 2, &options);
            let trace = std::process::Command::new("ffmpeg")
                .args(["-nostdin", "-i"])
                .arg(&path)
                .args("-c copy -bsf:v trace_headers -f null -".split(' '))
                .output();
            let trace = String::from_utf8(trace.unwrap().stderr).unwrap();
            let line = trace.lines().find(|line| line.contains("render_and_frame_size_different"));
            let bit: usize = line.unwrap().split_whitespace().nth(3).unwrap().parse().unwrap();

            let mut stream = std::fs::read(path).unwrap();
            assert!(is_plain_av1_key(&stream), "{options}");
            let mut frame = &stream[..];
            while frame[0] >> 3 != FRAME {
                next_unit(&mut frame).unwrap();
            }
            assert!(!is_plain_av1_key(frame), "it has no sequence header");
            let start = stream.len() - frame.len();
            stream[start + bit / 8] ^= 0x80 >> (bit % 8);
            assert!(!is_plain_av1_key(&stream), "{options}");
        }
    }

    #[test]
    fn fuzz_the_headers_of_a_key() {
        let clips = Clips::default();
        let key = std::fs::read(clips.encode("key.obu", 2, "-c:v libaom-av1 -cpu-used 8 -s 16x16"));
        test_support::fuzz(&[key.unwrap()], is_plain_av1_key);
    }
}
