//! Pre-roll: how many earlier packets a codec must decode before a packet gives its correct
//! samples.

use crate::ffmpeg::CodecId;
use crate::ffmpeg::sound::CodecSetup;

/// FFmpeg's numbers for two of AAC's profiles.
const AAC_LOW_COMPLEXITY: i32 = 1;
const AAC_UNIFIED_SPEECH: i32 = 41;
/// The size of MP3's bit reservoir: how much of a frame's data may be stored in earlier frames.
const MP3_RESERVOIR_BYTES: u64 = 511;
/// The size of an MP3 frame's header, checksum and side information, which are not part of the
/// reservoir.
const MP3_OVERHEAD_BYTES: u64 = 38;
/// Opus predicts each band's energy from the previous frame, and an error in that energy halves
/// every 20 ms. After this many seconds the error is below the precision of `f32`.
const OPUS_SECONDS: f64 = 0.64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PreRoll {
    /// After this many packets the output no longer depends on where decoding started.
    Exact(usize),
    /// Like `Exact`, except for the state of the decoder's noise generator.
    Noisy(usize),
    Mp3,
    Opus,
    /// The codec's state is not known to converge, so the stream is decoded from its start.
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
            // FFmpeg decodes these to 16 bits, and dithers the lowest bit.
            CodecId::MP1 | CodecId::MP2 => Self::Noisy(2),
            CodecId::AAC if setup.profile() == AAC_LOW_COMPLEXITY => Self::Noisy(2),
            // Spectral band replication needs a header, which comes about once a second.
            CodecId::AAC if setup.profile() != AAC_UNIFIED_SPEECH => Self::Noisy(64),
            CodecId::AC3 | CodecId::EAC3 => Self::Noisy(1),
            CodecId::WMAV1 | CodecId::WMAV2 => Self::Noisy(3),
            CodecId::DTS => Self::Noisy(16),
            CodecId::OPUS => Self::Opus,
            _ => Self::Everything,
        }
    }

    /// Whether a decoder that starts at any packet gives bit-identical output to decoding the whole
    /// stream.
    pub(super) fn is_exact(self) -> bool {
        matches!(self, Self::Exact(_) | Self::Mp3)
    }

    /// How many packets to decode before a packet that depends on `memory` earlier ones. `None`
    /// means all earlier packets.
    pub(super) fn lead(self, memory: usize) -> Option<usize> {
        match self {
            Self::Everything => None,
            // In its speech mode, the prediction of a steady tone converges more slowly.
            Self::Opus => Some(2 * memory),
            _ => Some(memory),
        }
    }

    /// How many earlier packets can affect the samples of a packet that lasts `seconds`. `sizes`
    /// has the sizes of the earlier packets, latest first.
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
