//! Telling from its NAL headers what an H.264 or HEVC packet is for.

/// How the packets of an MP4 or Matroska stream are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NalSyntax {
    length_bytes: usize,
    codec: NalCodec,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum NalCodec {
    H264,
    /// `temporal_layers` is 0 if the container does not say.
    Hevc {
        temporal_layers: u8,
    },
}

/// Ordered so that a packet has the greatest role among its units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// Says nothing about pictures' samples.
    Auxiliary,
    /// A picture that no other depends on.
    Unreferenced,
    /// Anything that later pictures may depend on.
    Needed,
    /// Parameter sets, which stay in a decoder even after a flush.
    Parameters,
}

impl NalSyntax {
    /// From an `avcC` record; `None` for a stream with start codes.
    pub(crate) fn h264(record: &[u8]) -> Option<Self> {
        let &[1, _, _, _, lengths, ..] = record else { return None };
        Some(Self { length_bytes: usize::from(lengths & 3) + 1, codec: NalCodec::H264 })
    }

    /// From an `hvcC` record; `None` for a stream with start codes.
    pub(crate) fn hevc(record: &[u8]) -> Option<Self> {
        let &[1, .., fields] = record.get(..22)? else { return None };
        let codec = NalCodec::Hevc { temporal_layers: (fields >> 3) & 7 };
        Some(Self { length_bytes: usize::from(fields & 3) + 1, codec })
    }

    /// A malformed packet could hold anything, so it has the greatest role.
    pub(crate) fn role(self, mut packet: &[u8]) -> Role {
        let mut role = Role::Auxiliary;
        while !packet.is_empty() {
            let Some((unit, rest)) = self.split_unit(packet) else { return Role::Parameters };
            role = role.max(self.unit_role(unit));
            packet = rest;
        }
        role
    }

    fn split_unit(self, packet: &[u8]) -> Option<(&[u8], &[u8])> {
        let (length, rest) = packet.split_at_checked(self.length_bytes)?;
        rest.split_at_checked(length.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    }

    fn unit_role(self, unit: &[u8]) -> Role {
        match (self.codec, unit) {
            (NalCodec::H264, &[header, ..]) => match header & 0x1f {
                1 if header >> 5 == 0 => Role::Unreferenced,
                6 | 9 | 12 => Role::Auxiliary,
                7 | 8 => Role::Parameters,
                _ => Role::Needed,
            },
            (NalCodec::Hevc { temporal_layers }, &[first, second, ..]) => match first >> 1 {
                // These types promise only that their own temporal layer does not refer to them.
                0 | 2 | 4 | 6 | 8 if temporal_layers > 0 && second & 7 == temporal_layers => {
                    Role::Unreferenced
                }
                35 | 38..=40 => Role::Auxiliary,
                32..=34 => Role::Parameters,
                _ => Role::Needed,
            },
            _ => Role::Needed,
        }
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
        let role = |units| NalSyntax::h264(&[1, 100, 0, 31, 0xfd]).unwrap().role(&packet(units));
        assert_eq!(role(&[&[0x09, 0], &[0x06, 0], &[0x01, 0]]), Role::Unreferenced);
        assert_eq!(role(&[&[0x01, 0], &[0x41, 0]]), Role::Needed);
        assert_eq!(role(&[&[0x01, 0], &[0x0a]]), Role::Needed, "the end of a sequence");
        assert_eq!(role(&[&[0x68, 0], &[0x01, 0]]), Role::Parameters);
        assert_eq!(NalSyntax::h264(&[0, 0, 0, 1, 0x67]), None);
    }

    #[test]
    fn an_hevc_picture_below_the_top_temporal_layer_is_needed() {
        let role = |layers: u8, layer: u8| {
            let mut record = [1; 23];
            record[21] = layers << 3 | 1;
            NalSyntax::hevc(&record).unwrap().role(&packet(&[&[0, layer + 1, 0]]))
        };
        assert_eq!([role(1, 0), role(2, 1)], [Role::Unreferenced; 2]);
        assert_eq!([role(2, 0), role(0, 0)], [Role::Needed; 2]);
    }

    #[test]
    fn a_cut_or_zeroed_packet_is_never_unreferenced() {
        let syntax = NalSyntax::h264(&[1, 100, 0, 31, 0xfd]).unwrap();
        let whole = packet(&[&[0x01, 1, 2, 3]]);
        assert!((0..whole.len()).all(|len| syntax.role(&whole[..len]) != Role::Unreferenced));
        assert_eq!(syntax.role(&[0; 8]), Role::Needed);
    }
}
