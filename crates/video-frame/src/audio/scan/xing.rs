//! The Xing header: a frame in which an MP3 encoder states the file's length and padding.

use crate::endian::big_endian;

/// An MP3 decoder's filter banks delay the sound by this many samples.
const DECODER_DELAY: u64 = 529;

/// A Xing, Info or VBRI header. Its frame holds no sound.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Xing {
    /// The number of frames that follow it.
    pub(super) frames: Option<u64>,
    /// The size of those frames in bytes, including its own frame.
    pub(super) bytes: Option<u64>,
    /// The decoded samples that are padding, at the start and at the end.
    pub(super) padding: [u64; 2],
}

impl Xing {
    /// `frame` is a whole frame of MPEG audio.
    pub(super) fn parse(frame: &[u8]) -> Option<Self> {
        let number = |at: usize| frame.get(at..at + 4).map(big_endian).filter(|&number| number > 0);
        if frame.get(36..40) == Some(b"VBRI") {
            return Some(Self { bytes: number(46), frames: number(50), padding: [0; 2] });
        }
        let start = 4 + side_information_bytes(frame)?;
        if !matches!(frame.get(start..start + 4)?, b"Xing" | b"Info") {
            return None;
        }
        let (flags, mut next) = (number(start + 4).unwrap_or(0), start + 8);
        let [frames, bytes, ..] = [(1, 4), (2, 4), (4, 100), (8, 4)].map(|(flag, len)| {
            (flags & flag != 0).then(|| next += len).and_then(|()| number(next - len))
        });
        let padding = match frame.get(next..next + 24) {
            Some(tag) if matches!(&tag[..4], b"LAME" | b"Lavf" | b"Lavc") => {
                let both = big_endian(&tag[21..]);
                [(both >> 12) + DECODER_DELAY, (both & 0xfff).saturating_sub(DECODER_DELAY)]
            }
            _ => [0; 2],
        };
        Some(Self { frames, bytes, padding })
    }
}

/// The size of a frame's side information; `None` unless the frame is of layer III.
fn side_information_bytes(frame: &[u8]) -> Option<usize> {
    let &[_, version, _, mode] = frame.first_chunk()?;
    let (is_mpeg1, is_mono) = (version & 0x18 == 0x18, mode >> 6 == 3);
    (version & 6 == 2).then_some([[17, 9], [32, 17]][usize::from(is_mpeg1)][usize::from(is_mono)])
}

/// Whether a frame of layer III keeps some of its data in the frames before it.
pub(super) fn uses_reservoir(frame: &[u8]) -> Option<bool> {
    side_information_bytes(frame)?;
    let start = if frame[1] & 1 == 0 { 6 } else { 4 };
    let bits = if frame[1] & 0x18 == 0x18 { 9 } else { 8 };
    Some(big_endian(frame.get(start..start + 2)?) >> (16 - bits) != 0)
}
