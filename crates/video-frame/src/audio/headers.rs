//! Parsing the headers of audio frames.

use crate::endian::big_endian;
use crate::ffmpeg::CodecId;
use crate::ffmpeg::Crc;

/// The codecs whose frames state their own size, so that they need no container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    Mpeg,
    Adts,
    Ac3,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct FrameHeader {
    pub(super) size: u32,
    /// Zero for a frame that only adds channels to the previous frame.
    pub(super) samples: u32,
    pub(super) rate: u32,
    /// The header bits that stay constant throughout one encoded stream.
    pub(super) kind: u32,
}

impl Framing {
    pub(super) const ALL: [Self; 3] = [Self::Mpeg, Self::Adts, Self::Ac3];
    pub(super) const HEADER_BYTES: usize = 7;

    pub(super) fn of(codec: CodecId) -> Option<Self> {
        match codec {
            CodecId::MP1 | CodecId::MP2 | CodecId::MP3 => Some(Self::Mpeg),
            CodecId::AAC => Some(Self::Adts),
            CodecId::AC3 | CodecId::EAC3 => Some(Self::Ac3),
            _ => None,
        }
    }

    pub(super) fn sync_byte(self) -> u8 {
        if self == Self::Ac3 { 0x0b } else { 0xff }
    }

    pub(super) fn parse(self, bytes: &[u8]) -> Option<FrameHeader> {
        let bytes = bytes.first_chunk::<{ Self::HEADER_BYTES }>()?.map(u32::from);
        let header = match self {
            Self::Mpeg => mpeg(bytes),
            Self::Adts => adts(bytes),
            Self::Ac3 => ac3(bytes),
        };
        header.filter(|header| header.size as usize > Self::HEADER_BYTES)
    }
}

fn mpeg(bytes: [u32; 7]) -> Option<FrameHeader> {
    const KILOBITS: [[u32; 14]; 5] = [
        [32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448],
        [32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384],
        [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320],
        [32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256],
        [8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160],
    ];
    let (version, layer) = (bytes[1] >> 3 & 3, 4 - (bytes[1] >> 1 & 3));
    if bytes[0] != 0xff || bytes[1] < 0xe0 || version == 1 || layer == 4 {
        return None;
    }
    let halvings = [2, 0, 1, 0][version as usize];
    let rate = [44_100, 48_000, 32_000].get(bytes[2] as usize >> 2 & 3)? >> halvings;
    let table = if halvings == 0 { layer - 1 } else { layer.min(2) + 2 };
    let bits = KILOBITS[table as usize].get((bytes[2] as usize >> 4).checked_sub(1)?)? * 1000;
    let (samples, slot) = match layer {
        1 => (384, 4),
        3 if halvings > 0 => (576, 1),
        _ => (1152, 1),
    };
    let size = (samples / 8 / slot * bits / rate + (bytes[2] >> 1 & 1)) * slot;
    Some(FrameHeader { size, samples, rate, kind: (bytes[1] & 0x1e) << 8 | bytes[2] & 0x0c })
}

fn adts(bytes: [u32; 7]) -> Option<FrameHeader> {
    const RATES: [u32; 13] = [
        96_000, 88_200, 64_000, 48_000, 44_100, 32_000, 24_000, 22_050, 16_000, 12_000, 11_025,
        8000, 7350,
    ];
    if bytes[0] != 0xff || bytes[1] & 0xf6 != 0xf0 {
        return None;
    }
    Some(FrameHeader {
        size: (bytes[3] & 3) << 11 | bytes[4] << 3 | bytes[5] >> 5,
        samples: 1024 * ((bytes[6] & 3) + 1),
        rate: *RATES.get(bytes[2] as usize >> 2 & 15)?,
        kind: (bytes[2] & 0xfd) << 8 | bytes[3] & 0xc0,
    })
}

fn ac3(bytes: [u32; 7]) -> Option<FrameHeader> {
    const RATES: [u32; 3] = [48_000, 44_100, 32_000];
    const KILOBITS: [u32; 19] =
        [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512, 576, 640];
    let (version, rate_code) = (bytes[5] >> 3, bytes[4] as usize >> 6);
    if bytes[..2] != [0x0b, 0x77] || version > 16 {
        return None;
    }
    if version <= 10 {
        let (rate, size_code) = (*RATES.get(rate_code)?, bytes[4] & 63);
        let extra_word = if rate == 44_100 { size_code & 1 } else { 0 };
        let words = KILOBITS.get(size_code as usize / 2)? * 96_000 / rate + extra_word;
        let rate = rate >> version.saturating_sub(8);
        return Some(FrameHeader { size: 2 * words, samples: 1536, rate, kind: rate });
    }
    let next_code = bytes[4] as usize >> 4 & 3;
    let (rate, blocks) = match RATES.get(rate_code) {
        Some(&rate) => (rate, [1, 2, 3, 6][next_code]),
        None => (RATES.get(next_code)? / 2, 6),
    };
    let is_main = bytes[2] >> 6 != 1 && bytes[2] >> 3 & 7 == 0;
    let size = 2 * (((bytes[2] & 7) << 8 | bytes[3]) + 1);
    Some(FrameHeader { size, samples: if is_main { 256 * blocks } else { 0 }, rate, kind: rate })
}

#[derive(Clone, Copy, Debug)]
pub(super) struct FlacHeader {
    /// The number of the frame's first sample if the block size is variable, and otherwise the
    /// frame's number.
    pub(super) number: u64,
    pub(super) is_variable: bool,
    pub(super) samples: u32,
}

impl FlacHeader {
    pub(super) const MAX_BYTES: usize = 16;

    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let &[0xff, sync @ (0xf8 | 0xf9), codes, layout, lead, ..] = bytes else { return None };
        let (size_code, rate_code) = (codes >> 4, codes & 15);
        // The number has the same variable-length encoding as UTF-8.
        let ones = lead.leading_ones() as usize;
        if rate_code == 15 || layout >> 4 > 10 || layout & 1 != 0 || ones == 1 || ones == 8 {
            return None;
        }
        let mut end = 4 + ones.max(1);
        let number = (bytes.get(5..end)?.iter())
            .try_fold(u64::from(lead) & 0x7f >> ones, |number, &byte| {
                (byte >> 6 == 2).then_some(number << 6 | u64::from(byte & 63))
            })?;
        let samples = match size_code {
            0 => return None,
            1 => 192,
            2..=5 => 144 << size_code,
            6 | 7 => {
                let stated = bytes.get(end..end + usize::from(size_code) - 5)?;
                end += stated.len();
                big_endian(stated) as u32 + 1
            }
            _ => 1 << size_code,
        };
        end += usize::from(rate_code >= 12) + usize::from(rate_code >= 13);
        let is_intact = Crc::Bits8.of(0, &[bytes.get(..=end)?]) == 0;
        is_intact.then_some(Self { number, is_variable: sync == 0xf9, samples })
    }
}

/// The number of samples in an Opus packet, at 48 kHz.
pub(super) fn opus_samples(packet: &[u8]) -> Option<u32> {
    let first = *packet.first()?;
    let each = match usize::from(first >> 3) {
        silk @ 0..12 => [480, 960, 1920, 2880][silk % 4],
        hybrid @ 12..16 => 480 << (hybrid % 2),
        celt => 120 << (celt % 4),
    };
    let frames = match first & 3 {
        0 => 1,
        1 | 2 => 2,
        _ => u32::from(packet.get(1)? & 63),
    };
    Some(each * frames).filter(|samples| (1..=5760).contains(samples))
}

/// The number of samples in an ALAC packet. Only a packet that is shorter than usual states its own
/// length.
pub(super) fn alac_samples(packet: &[u8], extradata: &[u8]) -> Option<u32> {
    let usual = big_endian(extradata.get(12..16)?) as u32;
    if packet.get(2)? & 0x10 == 0 {
        return Some(usual);
    }
    Some((big_endian(packet.get(2..7)?) >> 1) as u32).filter(|&stated| stated <= usual)
}
