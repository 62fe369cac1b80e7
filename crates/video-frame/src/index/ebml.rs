//! EBML elements, of which Matroska and WebM files are made.

/// An element's header has an ID of up to four bytes, and a size of up to eight.
pub(super) const MAX_HEADER_BYTES: usize = 12;

pub(super) const FILE_HEADER: u64 = 0x1a45_dfa3;
pub(super) const SEGMENT: u64 = 0x1853_8067;
pub(super) const INFO: u64 = 0x1549_a966;
pub(super) const TRACKS: u64 = 0x1654_ae6b;
pub(super) const TRACK_ENTRY: u64 = 0xae;
pub(super) const TRACK_NUMBER: u64 = 0xd7;
pub(super) const CLUSTER: u64 = 0x1f43_b675;
pub(super) const BLOCK_GROUP: u64 = 0xa0;
pub(super) const BLOCK: u64 = 0xa1;
pub(super) const SIMPLE_BLOCK: u64 = 0xa3;
pub(super) const VOID: u64 = 0xec;
pub(super) const CRC: u64 = 0xbf;
/// The other children of a segment, which may come before, between or after its clusters: the seek
/// head, cues, tags, chapters, attachments, padding and a checksum.
pub(super) const BESIDE_CLUSTERS: [u64; 7] =
    [0x114d_9b74, 0x1c53_bb6b, 0x1254_c367, 0x1043_a770, 0x1941_a469, VOID, CRC];

#[derive(Clone, Copy, Debug)]
pub(super) struct Element {
    pub(super) id: u64,
    /// Where its contents start.
    pub(super) start: u64,
    /// Where its contents end. It is `None` for an unknown size, which live recordings use for
    /// segments and clusters.
    pub(super) end: Option<u64>,
}

impl Element {
    /// Parses `header`, which holds the file's bytes at `position`.
    pub(super) fn parse(header: [u8; MAX_HEADER_BYTES], position: u64) -> Option<Self> {
        let (id, id_len) = number(*header.first_chunk()?)?;
        let (size, size_len) = number(*header[id_len as usize..].first_chunk()?)?;
        let start = position + u64::from(id_len + size_len);
        let is_open = size + 1 == 1 << (7 * size_len);
        // By convention an ID includes the bit that marks its length.
        Some(Self { id: id | 1 << (7 * id_len), start, end: (!is_open).then_some(start + size) })
    }
}

/// Reads a variable-length integer, whose leading zero bits count its further bytes. Returns the
/// value and its length in bytes.
pub(super) fn number(bytes: [u8; 8]) -> Option<(u64, u32)> {
    let word = u64::from_be_bytes(bytes);
    let len = word.leading_zeros() + 1;
    (len <= 8).then(|| (word << len >> (64 - 7 * len), len))
}
