//! Parsing the headers of a container's units, for the checks of both video and sound.

use crate::endian::big_endian;
use crate::ffmpeg::Crc;

/// The first bytes of every MXF key.
pub(crate) const MXF_KEY_START: &[u8] = &[6, 0x0e, 0x2b, 0x34];
/// The header of an MXF item has a key of 16 bytes, and a length of up to 9.
pub(crate) const MXF_HEADER_BYTES: usize = 25;
/// The size of an Ogg page's header, without its table of segments.
pub(crate) const OGG_HEADER_BYTES: usize = 27;
pub(crate) const MAX_OGG_PAGE_BYTES: u64 = 65_307;

/// Whether these bytes are a plausible name for a chunk or a box.
pub(crate) fn is_name(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b' ')
}

/// The sizes of an MXF item's header and of its value; `None` if the header is malformed.
pub(crate) fn mxf_item_sizes(header: &[u8; MXF_HEADER_BYTES]) -> Option<(u64, u64)> {
    // The length is in BER: either the length itself, or the number of length bytes that follow.
    match header[16] {
        _ if !header.starts_with(MXF_KEY_START) => None,
        len @ ..=0x7f => Some((17, len.into())),
        count @ 0x81..=0x88 => {
            let digits = &header[17..][..usize::from(count & 15)];
            Some((17 + digits.len() as u64, big_endian(digits)))
        }
        _ => None,
    }
}

/// Whether an Ogg page matches its checksum. `page` must have at least a whole header.
pub(crate) fn has_ogg_checksum(page: &[u8]) -> bool {
    // The checksum is computed with its own field set to zero.
    Crc::Bits32.of(0, &[&page[..22], &[0; 4], &page[26..]]).to_be_bytes() == page[22..26]
}

/// The size of the unit of an MPEG program stream that starts with these bytes: an end code, the
/// pack header of MPEG-2 or of MPEG-1, or a packet. `None` if no unit starts there.
pub(crate) fn program_unit_size(header: [u8; 14]) -> Option<u64> {
    Some(match header {
        [0, 0, 1, 0xb9, ..] => 4,
        [0, 0, 1, 0xba, 0x40..0x80, .., stuffing] => 14 + u64::from(stuffing & 7),
        [0, 0, 1, 0xba, ..] => 12,
        [0, 0, 1, 0xbb..=0xff, high, low, ..] => 6 + big_endian(&[high, low]),
        _ => return None,
    })
}
