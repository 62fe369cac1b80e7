//! The first bytes of VP8 and VP9 packets.

/// Whether a VP8 packet is a picture that is displayed, and not only a reference.
pub(crate) fn is_shown_vp8(packet: &[u8]) -> bool {
    packet.first().is_some_and(|tag| tag & 0x10 != 0)
}

/// Whether a VP9 packet has a picture that is displayed. A superframe always ends with one.
pub(crate) fn is_shown_vp9(packet: &[u8]) -> bool {
    let (Some(&first), Some(&last)) = (packet.first(), packet.last()) else { return false };
    // Profile 3 has one more bit before `show_existing_frame`, the type and `show_frame`.
    let flags = if first & 0x30 == 0x30 { first << 1 } else { first };
    last & 0xe0 == 0xc0 || first >> 6 != 2 || flags & 0b1010 != 0
}

/// Whether a VP9 packet starts with the frame marker, and also has the sync code if it is a key
/// frame.
pub(crate) fn is_well_formed_vp9(packet: &[u8]) -> bool {
    match *packet {
        [] => true,
        // A key frame in profiles 0 to 2.
        [first, ..] if first & 0xcc == 0x80 && first & 0x30 != 0x30 => {
            packet[1..].starts_with(&[0x49, 0x83, 0x42])
        }
        [first, ..] => first >> 6 == 2,
    }
}
