//! Classifying a packet by the first bytes of its units: NAL units in H.264 and HEVC, and the data
//! between start codes in MPEG-1, 2 and 4.

mod annex_b;
mod av1;
mod bits;
mod h264_sequence;
mod hevc_sequence;
mod parameter_sets;
mod picture_hash;
pub(crate) mod references;
mod vpx;
mod vui;

use memchr::memmem;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(crate) use self::av1::{is_plain_av1_key, is_well_formed_av1, starts_with_av1_key};
use self::bits::{Bits, sei_messages};
pub(crate) use self::parameter_sets::ParameterLog;
pub(crate) use self::picture_hash::PictureHash;
pub(crate) use self::vpx::{is_shown_vp8, is_shown_vp9, is_well_formed_vp9};
pub(crate) use self::vui::Vui;
use crate::endian::big_endian;

const START_CODE: [u8; 3] = [0, 0, 1];
/// The type of the SEI message that rotates or mirrors a picture.
const DISPLAY_ORIENTATION: usize = 47;

/// How the packets of a stream are divided into units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Syntax {
    /// The size of each unit's length prefix; `None` if start codes separate the units.
    length_bytes: Option<usize>,
    codec: Codec,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Codec {
    H264,
    /// `temporal_layers` is 0 if the container does not say.
    Hevc {
        temporal_layers: u8,
    },
    Mpeg2,
    Mpeg4,
}

/// What a unit means for decoding. The variants are ordered, and a packet has the greatest role
/// among its units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// Has no effect on any picture's samples.
    #[default]
    Auxiliary,
    /// A picture that no other depends on.
    Unreferenced,
    /// Anything that later pictures may depend on.
    Needed,
    /// Parameter sets, which stay in a decoder even after a flush.
    Parameters,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Contents {
    pub(crate) role: Role,
    /// How many units may be a picture, or a slice of one.
    pub(crate) picture_units: usize,
    /// A hash of the packet's parameter sets, if it has any.
    pub(crate) parameters: Option<u64>,
    /// For MPEG-1 and 2, the display position of the packet's first picture within its GOP.
    pub(crate) temporal_reference: Option<u16>,
    pub(crate) has_orientation: bool,
    pub(crate) is_well_formed: bool,
    /// Whether the packet has the remains of a lost picture: two access unit delimiters with no
    /// slice between them, or an MPEG-1 or 2 slice before any picture header.
    pub(crate) has_lost_picture: bool,
}

impl Syntax {
    pub(crate) const MPEG2: Self = Self { length_bytes: None, codec: Codec::Mpeg2 };
    pub(crate) const MPEG4: Self = Self { length_bytes: None, codec: Codec::Mpeg4 };

    /// From the stream's configuration, which is an `avcC` record unless it has start codes.
    pub(crate) fn h264(record: &[u8]) -> Self {
        let length_bytes = match *record {
            [1, _, _, _, lengths, ..] => Some(usize::from(lengths & 3) + 1),
            _ => None,
        };
        Self { length_bytes, codec: Codec::H264 }
    }

    /// From the stream's configuration, which is an `hvcC` record unless it has start codes.
    pub(crate) fn hevc(record: &[u8]) -> Self {
        let fields = record.get(21).filter(|_| record[0] == 1);
        Self {
            length_bytes: fields.map(|fields| usize::from(fields & 3) + 1),
            codec: Codec::Hevc { temporal_layers: fields.map_or(0, |fields| (fields >> 3) & 7) },
        }
    }

    /// Summarises the units of a packet. A malformed packet could hold anything, so it gets the
    /// greatest role.
    pub(crate) fn contents(self, mut packet: &[u8]) -> Contents {
        let (mut contents, mut awaits_slice) = (Contents::default(), false);
        while !packet.is_empty() {
            let Some((unit, rest)) = self.split_unit(packet) else {
                let picture_units = contents.picture_units.max(1);
                return Contents { role: Role::Parameters, picture_units, ..contents };
            };
            let role = self.unit_role(unit);
            contents.role = contents.role.max(role);
            if self.is_delimiter(unit) {
                contents.has_lost_picture |= std::mem::replace(&mut awaits_slice, true);
            }
            if let (Codec::Mpeg2, [1..=0xaf, ..]) = (self.codec, unit) {
                contents.has_lost_picture |= contents.picture_units == 0;
            }
            awaits_slice &= !self.is_slice(unit);
            match role {
                Role::Auxiliary => contents.has_orientation |= self.sets_orientation(unit),
                Role::Unreferenced | Role::Needed => contents.picture_units += 1,
                Role::Parameters => {
                    let earlier = contents.parameters.unwrap_or(0);
                    contents.parameters = Some(xxh3_64_with_seed(unit, earlier));
                }
            }
            if let (Codec::Mpeg2, &[0, high, low, ..]) = (self.codec, unit) {
                contents.temporal_reference.get_or_insert(u16::from_be_bytes([high, low]) >> 6);
            }
            packet = rest;
        }
        Contents { is_well_formed: true, ..contents }
    }

    /// Whether this is H.264 or HEVC, whose parameter sets can be sent again after a seek.
    pub(crate) fn has_parameter_sets(self) -> bool {
        matches!(self.codec, Codec::H264 | Codec::Hevc { .. })
    }

    /// The size of each unit's length prefix; `None` if start codes separate the units.
    pub(crate) fn length_bytes(self) -> Option<usize> {
        self.length_bytes
    }

    /// The least number of a packet's first bytes that could reach its first slice; `None` if
    /// `head` already does.
    pub(crate) fn bytes_to_first_slice(self, head: &[u8]) -> Option<usize> {
        let Some(length_bytes) = self.length_bytes else {
            return (!self.units(head).any(|unit| self.is_slice(unit))).then_some(head.len());
        };
        let mut start = 0;
        while let Some(unit) = head.get(start..).filter(|unit| unit.len() > length_bytes + 1) {
            if self.is_slice(&unit[length_bytes..]) {
                return None;
            }
            start += length_bytes + big_endian(&unit[..length_bytes]) as usize;
        }
        Some(start)
    }

    /// Whether an H.264 packet is an IDR picture, after which nothing refers to earlier pictures.
    pub(crate) fn is_h264_idr(self, packet: &[u8]) -> bool {
        let is_idr = |unit: &[u8]| unit.first().is_some_and(|header| header & 0x1f == 5);
        self.codec == Codec::H264 && self.units(packet).any(is_idr)
    }

    /// Whether any slice of an H.264 picture of this width starts in the middle of a row of
    /// macroblocks.
    pub(crate) fn splits_a_row(self, packet: &[u8], width: usize) -> bool {
        let starts_within = |unit: &[u8]| {
            let first_macroblock =
                Bits::new(&unit[1..unit.len().min(8)]).code().unwrap_or(0) as usize;
            !first_macroblock.is_multiple_of(width.div_ceil(16))
        };
        self.codec == Codec::H264
            && self.units(packet).any(|unit| self.is_slice(unit) && starts_within(unit))
    }

    /// The units of a packet, as far as it is well formed.
    fn units(self, mut packet: &[u8]) -> impl Iterator<Item = &[u8]> {
        std::iter::from_fn(move || {
            let unit;
            (unit, packet) = self.split_unit(packet)?;
            Some(unit)
        })
    }

    /// `unit` with the length prefix or the start code that it needs in a packet.
    fn framed(self, unit: &[u8]) -> Vec<u8> {
        match self.length_bytes {
            Some(count) => [&(unit.len() as u32).to_be_bytes()[4 - count..], unit].concat(),
            None => [&START_CODE, unit].concat(),
        }
    }

    /// Like [`framed`](Self::framed), but returns `None` if the unit is too long for the length
    /// prefix.
    fn reframed(self, unit: &[u8]) -> Option<Vec<u8>> {
        let fits = self.length_bytes.is_none_or(|count| unit.len() as u64 >> (8 * count) == 0);
        fits.then(|| self.framed(unit))
    }

    fn is_slice(self, unit: &[u8]) -> bool {
        match (self.codec, unit) {
            (Codec::H264, [header, ..]) => (1..=5).contains(&(header & 0x1f)),
            (Codec::Hevc { .. }, [header, ..]) => header >> 1 < 32,
            _ => false,
        }
    }

    fn is_delimiter(self, unit: &[u8]) -> bool {
        matches!((self.codec, unit), (Codec::H264, [9, ..]) | (Codec::Hevc { .. }, [70, ..]))
    }

    fn split_unit(self, packet: &[u8]) -> Option<(&[u8], &[u8])> {
        if let Some(length_bytes) = self.length_bytes {
            let (length, rest) = packet.split_at_checked(length_bytes)?;
            return rest.split_at_checked(big_endian(length) as usize);
        }
        let zeros = packet.iter().position(|&byte| byte != 0)?;
        let rest = packet[zeros.checked_sub(2)?..].strip_prefix(&START_CODE)?;
        Some(rest.split_at(memmem::find(rest, &START_CODE).unwrap_or(rest.len())))
    }

    fn unit_role(self, unit: &[u8]) -> Role {
        match (self.codec, unit) {
            (Codec::H264, &[header, ..]) => match header & 0x1f {
                1 if header >> 5 == 0 => Role::Unreferenced,
                6 if self.is_note_of_old_x264(unit) => Role::Parameters,
                6 | 9 | 12 => Role::Auxiliary,
                7 | 8 => Role::Parameters,
                _ => Role::Needed,
            },
            (Codec::Hevc { temporal_layers }, &[first, second, ..]) => match first >> 1 {
                // These types promise only that their own temporal layer does not refer to them, so
                // they are unreferenced only in the top layer.
                0 | 2 | 4 | 6 | 8 if temporal_layers > 0 && second & 7 == temporal_layers => {
                    Role::Unreferenced
                }
                35 | 38..=40 => Role::Auxiliary,
                32..=34 => Role::Parameters,
                _ => Role::Needed,
            },
            (Codec::Mpeg2, &[0, _, fields, ..]) if fields >> 3 & 7 == 3 => Role::Unreferenced,
            // The sequence header, and the extension that loads quantiser matrices.
            (Codec::Mpeg2, [0xb3, ..] | [0xb5, 0x30..=0x3f, ..]) => Role::Parameters,
            // Slices count as auxiliary, because the picture header already gives their role.
            (Codec::Mpeg2, [1..=0xff, ..]) => Role::Auxiliary,
            (Codec::Mpeg4, [0xb6, 0x80..=0xbf, ..]) => Role::Unreferenced,
            (Codec::Mpeg4, [0xb6, ..]) => Role::Needed,
            // The video object layer header, and user data, from which FFmpeg chooses its inverse
            // transform.
            (Codec::Mpeg4, [0x20..=0x2f | 0xb2, ..]) => Role::Parameters,
            (Codec::Mpeg4, [_, ..]) => Role::Auxiliary,
            _ => Role::Needed,
        }
    }

    fn sets_orientation(self, unit: &[u8]) -> bool {
        let messages = match (self.codec, unit) {
            (Codec::H264, [header, rest @ ..]) if header & 0x1f == 6 => rest,
            (Codec::Hevc { .. }, [header, _, rest @ ..]) if header >> 1 == 39 => rest,
            _ => return false,
        };
        sei_messages(messages).any(|(kind, _)| kind == DISPLAY_ORIENTATION)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packet(units: &[&[u8]]) -> Vec<u8> {
        units.iter().flat_map(|unit| [&(unit.len() as u16).to_be_bytes(), *unit].concat()).collect()
    }

    #[test]
    fn an_h264_packet_is_unreferenced_only_if_all_its_units_are() {
        let role = |units| Syntax::h264(&[1, 100, 0, 31, 0xfd]).contents(&packet(units)).role;
        assert_eq!(role(&[&[0x09, 0], &[0x06, 0], &[0x01, 0]]), Role::Unreferenced);
        assert_eq!(role(&[&[0x01, 0], &[0x41, 0]]), Role::Needed);
        assert_eq!(role(&[&[0x01, 0], &[0x0a]]), Role::Needed, "the end of a sequence");
        assert_eq!(role(&[&[0x68, 0], &[0x01, 0]]), Role::Parameters);
    }

    #[test]
    fn start_codes_of_either_length_part_the_units() {
        let contents = |packet: &[u8]| Syntax::h264(&[0, 0, 0, 1, 0x67]).contents(packet);
        let slices = contents(&[0, 0, 0, 1, 9, 1, 0, 0, 1, 1, 7, 0, 0, 0, 1, 1, 7]);
        assert_eq!((slices.role, slices.picture_units), (Role::Unreferenced, 2));
        assert_eq!(contents(&[0, 0, 1, 9, 1]).picture_units, 0);
        assert_eq!(contents(&[255, 0, 1, 1, 7]).role, Role::Parameters);
        assert_ne!(
            contents(&[0, 0, 1, 0x67, 1]).parameters,
            contents(&[0, 0, 1, 0x67, 2]).parameters
        );
    }

    #[test]
    fn an_hevc_picture_below_the_top_temporal_layer_is_needed() {
        let role = |layers: u8, layer: u8| {
            let mut record = [1; 23];
            record[21] = layers << 3 | 1;
            Syntax::hevc(&record).contents(&packet(&[&[0, layer + 1, 0]])).role
        };
        assert_eq!([role(1, 0), role(2, 1)], [Role::Unreferenced; 2]);
        assert_eq!([role(2, 0), role(0, 0)], [Role::Needed; 2]);
    }

    #[test]
    fn fuzz_the_headers_of_packets() {
        let coded = [0, 0, 1, 0x67, 1, 0, 0, 1, 6, 47, 1, 0, 0, 0, 1, 0, 8, 8, 0, 0, 1, 0x65, 9];
        let samples =
            [packet(&[&[0x06, 47, 2, 1, 1], &[0x4e, 1, 255, 3], &[0x01, 0, 7]]), coded.into()];
        test_support::fuzz(&samples, |bytes| {
            std::hint::black_box([is_shown_vp8(bytes), is_shown_vp9(bytes)]);
            let known = [
                Syntax::h264(&[1, 100, 0, 31, 0xfd]),
                Syntax::hevc(&[1; 23]),
                Syntax::MPEG2,
                Syntax::MPEG4,
            ];
            let all = known.into_iter().chain([Syntax::h264(bytes), Syntax::hevc(bytes)]);
            let is_well_formed = |&syntax: &Syntax| {
                let mut log = ParameterLog::default();
                log.record(0, syntax, bytes);
                std::hint::black_box((log.preamble(1, syntax, true), syntax.picture_hash(bytes)));
                std::hint::black_box(syntax.bytes_to_first_slice(bytes));
                std::hint::black_box([
                    syntax.is_self_contained(bytes),
                    syntax.splits_a_row(bytes, 0),
                ]);
                syntax.contents(bytes).is_well_formed
            };
            all.filter(is_well_formed).count() > 0
        });
    }

    #[test]
    fn a_cut_or_zeroed_packet_is_never_unreferenced() {
        let syntax = Syntax::h264(&[1, 100, 0, 31, 0xfd]);
        let whole = packet(&[&[0x01, 1, 2, 3]]);
        assert!(
            (0..whole.len()).all(|len| syntax.contents(&whole[..len]).role != Role::Unreferenced)
        );
        assert_eq!(syntax.contents(&[0; 8]).role, Role::Needed);
    }
}
