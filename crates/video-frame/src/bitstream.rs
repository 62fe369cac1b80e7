//! Telling from the first bytes of its units what a packet is for.

use memchr::memmem;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const START_CODE: [u8; 3] = [0, 0, 1];
/// The type of the SEI message that turns a picture.
const DISPLAY_ORIENTATION: usize = 47;

/// How the packets of a stream are made of units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Syntax {
    /// The size of the length before each unit; `None` if start codes part them.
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

/// Ordered so that a packet has the greatest role among its units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// Says nothing about pictures' samples.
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
    /// A hash of the parameter sets, if it has any.
    pub(crate) parameters: Option<u64>,
    /// The number within its group that MPEG-1 and 2 give its first picture.
    pub(crate) temporal_reference: Option<u16>,
    pub(crate) has_orientation: bool,
    pub(crate) is_well_formed: bool,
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

    /// A malformed packet could hold anything, so it has the greatest role.
    pub(crate) fn contents(self, mut packet: &[u8]) -> Contents {
        let mut contents = Contents::default();
        while !packet.is_empty() {
            let Some((unit, rest)) = self.split_unit(packet) else {
                let picture_units = contents.picture_units.max(1);
                return Contents { role: Role::Parameters, picture_units, ..contents };
            };
            let role = self.unit_role(unit);
            contents.role = contents.role.max(role);
            match role {
                Role::Auxiliary => contents.has_orientation |= self.turns_the_picture(unit),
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

    fn split_unit(self, packet: &[u8]) -> Option<(&[u8], &[u8])> {
        if let Some(length_bytes) = self.length_bytes {
            let (length, rest) = packet.split_at_checked(length_bytes)?;
            let length = length.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
            return rest.split_at_checked(length);
        }
        let zeros = packet.iter().position(|&byte| byte != 0)?;
        let rest = packet[zeros.checked_sub(2)?..].strip_prefix(&START_CODE)?;
        Some(rest.split_at(memmem::find(rest, &START_CODE).unwrap_or(rest.len())))
    }

    fn unit_role(self, unit: &[u8]) -> Role {
        match (self.codec, unit) {
            (Codec::H264, &[header, ..]) => match header & 0x1f {
                1 if header >> 5 == 0 => Role::Unreferenced,
                6 | 9 | 12 => Role::Auxiliary,
                7 | 8 => Role::Parameters,
                _ => Role::Needed,
            },
            (Codec::Hevc { temporal_layers }, &[first, second, ..]) => match first >> 1 {
                // These types promise only that their own temporal layer does not refer to them.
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
            // A picture's header speaks for its slices.
            (Codec::Mpeg2, [1..=0xff, ..]) => Role::Auxiliary,
            (Codec::Mpeg4, [0xb6, 0x80..=0xbf, ..]) => Role::Unreferenced,
            (Codec::Mpeg4, [0xb6, ..]) => Role::Needed,
            // The layer's header; and user data, by which FFmpeg picks its inverse transform.
            (Codec::Mpeg4, [0x20..=0x2f | 0xb2, ..]) => Role::Parameters,
            (Codec::Mpeg4, [_, ..]) => Role::Auxiliary,
            _ => Role::Needed,
        }
    }

    fn turns_the_picture(self, unit: &[u8]) -> bool {
        let mut messages = match (self.codec, unit) {
            (Codec::H264, [header, rest @ ..]) if header & 0x1f == 6 => rest,
            (Codec::Hevc { .. }, [header, _, rest @ ..]) if header >> 1 == 39 => rest,
            _ => return false,
        };
        while let Some((kind, rest)) = split_number(messages)
            && let Some((size, rest)) = split_number(rest)
        {
            if kind == DISPLAY_ORIENTATION {
                return true;
            }
            messages = rest.get(size..).unwrap_or_default();
        }
        false
    }
}

/// A number of an SEI message: a sum of bytes that ends with one below 255.
fn split_number(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let last = bytes.iter().position(|&byte| byte != 0xff)?;
    Some((255 * last + usize::from(bytes[last]), &bytes[last + 1..]))
}

/// Whether a VP8 packet is a picture that is shown, and not only a reference.
pub(crate) fn is_shown_vp8(packet: &[u8]) -> bool {
    packet.first().is_some_and(|tag| tag & 0x10 != 0)
}

/// Likewise for VP9. A superframe ends with a picture that is shown.
pub(crate) fn is_shown_vp9(packet: &[u8]) -> bool {
    let (Some(&first), Some(&last)) = (packet.first(), packet.last()) else { return false };
    // Profile 3 has one more bit before `show_existing_frame`, the type and `show_frame`.
    let flags = if first & 0x30 == 0x30 { first << 1 } else { first };
    last & 0xe0 == 0xc0 || first >> 6 != 2 || flags & 0b1010 != 0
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
            all.filter(|syntax| syntax.contents(bytes).is_well_formed).count() > 0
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
