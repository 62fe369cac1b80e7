//! Which earlier packets a codec needs before a packet decodes to its true samples.

use crate::ffmpeg::CodecId;
use crate::ffmpeg::sound::CodecSetup;

/// FFmpeg's numbers for two of AAC's profiles.
const AAC_LOW_COMPLEXITY: i32 = 1;
const AAC_UNIFIED_SPEECH: i32 = 41;
/// An MP3 frame may keep this much of its data in the frames before it.
const MP3_RESERVOIR_BYTES: u64 = 511;
/// An MP3 frame's header, checksum and side information, which are no part of the reservoir.
const MP3_OVERHEAD_BYTES: u64 = 38;
/// Opus predicts each band's energy from the last frame's, and an error in it halves in 20 ms.
/// After this time it is below the precision of `f32`.
const OPUS_SECONDS: f64 = 0.64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PreRoll {
    /// After this many packets the decoder has forgotten where it started.
    Exact(usize),
    /// The same, but for its noise generator.
    Noisy(usize),
    Mp3,
    Opus,
    /// The codec's state is not known to fade, so it is decoded from the start.
    Everything,
}

impl PreRoll {
    pub(super) fn of(setup: &CodecSetup) -> Self {
        match setup.codec() {
            _ if setup.pcm_bytes().is_some() => Self::Exact(0),
            CodecId::FLAC
            | CodecId::ALAC
            | CodecId::WAVPACK
            | CodecId::TTA
            | CodecId::APE
            | CodecId::PCM_BLURAY
            | CodecId::ADPCM_MS
            | CodecId::ADPCM_IMA_WAV => Self::Exact(0),
            CodecId::VORBIS => Self::Exact(1),
            CodecId::MP3 => Self::Mp3,
            // FFmpeg decodes these to 16 bits, and dithers the last.
            CodecId::MP1 | CodecId::MP2 => Self::Noisy(2),
            CodecId::AAC if setup.profile() == AAC_LOW_COMPLEXITY => Self::Noisy(2),
            // Band replication waits for a header, which comes about once a second.
            CodecId::AAC if setup.profile() != AAC_UNIFIED_SPEECH => Self::Noisy(64),
            CodecId::AC3 | CodecId::EAC3 => Self::Noisy(1),
            CodecId::WMAV1 | CodecId::WMAV2 => Self::Noisy(3),
            CodecId::DTS => Self::Noisy(16),
            CodecId::OPUS => Self::Opus,
            _ => Self::Everything,
        }
    }

    /// Whether a decoder that starts anywhere gives the very bits of a whole decode.
    pub(super) fn is_exact(self) -> bool {
        matches!(self, Self::Exact(_) | Self::Mp3)
    }

    /// How many packets to decode before one that has this `memory`. `None` stands for all.
    pub(super) fn lead(self, memory: usize) -> Option<usize> {
        match self {
            Self::Everything => None,
            // In its mode for speech, the prediction of a steady tone fades more slowly.
            Self::Opus => Some(2 * memory),
            _ => Some(memory),
        }
    }

    /// How many packets damage can be before a packet of `seconds`, and still change its samples.
    /// `sizes` are those of the earlier packets, the latest first.
    pub(super) fn packets(self, seconds: f64, sizes: impl Iterator<Item = u64>) -> usize {
        match self {
            Self::Exact(count) | Self::Noisy(count) => count,
            Self::Everything => 2,
            Self::Opus => ((OPUS_SECONDS / seconds.max(0.0025)) as usize).max(32),
            Self::Mp3 => {
                // Two frames fill the filter banks, and they need their own reservoir.
                let mut bytes = 0;
                let reservoir = sizes.skip(2).take_while(|size| {
                    let is_needed = bytes < MP3_RESERVOIR_BYTES;
                    bytes += size.saturating_sub(MP3_OVERHEAD_BYTES).max(3);
                    is_needed
                });
                2 + reservoir.count()
            }
        }
    }
}
