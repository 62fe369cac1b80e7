//! Rewriting H.264 and HEVC packets for a hardware decoder, which takes NAL units with start codes
//! (Annex B of both standards). An error names a feature for which only FFmpeg's own decoder gives
//! the frames that we promise.

use memchr::memmem;

use super::bits::{sei_messages, unescaped};
use super::parameter_sets::PROFILES_OF_444;
use super::picture_hash::{DECODED_PICTURE_HASH, FILM_GRAIN};
use super::vui::{h264_record_units, hevc_record_units};
use super::{Codec, START_CODE, Syntax};

const MALFORMED: &str = "a malformed packet";
/// The type of the recovery point SEI message, which marks a place where H.264 decoding can start.
const RECOVERY_POINT: usize = 6;
/// Up to this build, x264 had a bug in direct prediction, which FFmpeg's decoder imitates.
const LAST_X264_BUILD_WITH_FAULTY_PREDICTION: u32 = 33;

impl Syntax {
    /// Appends the parameter sets of the container's configuration record.
    pub(crate) fn record_to_annex_b(
        self,
        record: &[u8],
        stream: &mut Vec<u8>,
    ) -> Result<(), &'static str> {
        let units = match self.codec {
            Codec::H264 => h264_record_units(record),
            _ => hevc_record_units(record),
        };
        let units = units.ok_or("a malformed configuration")?;
        units.into_iter().try_for_each(|unit| self.append_unit(unit, stream))
    }

    /// Appends the NAL units of a packet.
    pub(crate) fn packet_to_annex_b(
        self,
        mut packet: &[u8],
        stream: &mut Vec<u8>,
    ) -> Result<(), &'static str> {
        while !packet.is_empty() {
            let unit;
            (unit, packet) = self.split_unit(packet).ok_or(MALFORMED)?;
            self.append_unit(unit, stream)?;
        }
        Ok(())
    }

    /// Whether decoding can start at this intra picture, because later pictures need none from
    /// before it. In H.264 it must be an IDR picture, or a recovery point whose
    /// `recovery_frame_cnt` is zero.
    pub(crate) fn is_random_access_point(self, packet: &[u8]) -> bool {
        let recovers_at_once = |unit: &[u8]| {
            let messages = unescaped(self.sei_body(unit).unwrap_or_default());
            // The frame count is the first field, and the Exp-Golomb code for zero is a single set
            // bit.
            sei_messages(&messages)
                .any(|message| matches!(message, (RECOVERY_POINT, [0x80..=0xff, ..])))
        };
        self.codec != Codec::H264
            || self.is_h264_idr(packet)
            || self.units(packet).any(recovers_at_once)
    }

    fn append_unit(self, unit: &[u8], stream: &mut Vec<u8>) -> Result<(), &'static str> {
        // Zeros may pad the end of a unit, but runs of zeros within it are escaped. Data that
        // damage has zeroed breaks that rule.
        let unit = &unit[..unit.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
        let is_unescaped = |at: usize| unit[at + 2] < 3;
        if unit.first().is_none_or(|header| header & 0x80 != 0)
            || memmem::find_iter(unit, &[0, 0]).any(is_unescaped)
        {
            return Err(MALFORMED);
        }
        let is_of_base_layer = match (self.codec, unit) {
            (Codec::H264, [header, rest @ ..]) => match header & 0x1f {
                2..=4 => return Err("partitioned slices"),
                // Old builds of x264 encoded these profiles in a non-standard way, which FFmpeg
                // imitates.
                7 if rest.first().is_some_and(|profile| PROFILES_OF_444.contains(profile)) => {
                    return Err("lossless or 4:4:4 H.264");
                }
                kind => (1..=12).contains(&kind),
            },
            (_, [first, second, ..]) => first >> 1 <= 40 && first & 1 == 0 && second >> 3 == 0,
            _ => return Err(MALFORMED),
        };
        if is_of_base_layer {
            self.check_messages(unit)?;
            stream.extend_from_slice(&START_CODE);
            stream.extend_from_slice(unit);
        }
        Ok(())
    }

    fn check_messages(self, unit: &[u8]) -> Result<(), &'static str> {
        let Some(body) = self.sei_body(unit) else { return Ok(()) };
        if self.x264_build(unit).is_some_and(|of| of <= LAST_X264_BUILD_WITH_FAULTY_PREDICTION) {
            return Err("the streams of the earliest x264");
        }
        sei_messages(&unescaped(body)).try_for_each(|(kind, _)| match kind {
            FILM_GRAIN => Err("film grain that FFmpeg adds after decoding"),
            DECODED_PICTURE_HASH if self.codec != Codec::H264 => {
                Err("pictures with checksums, which are verified on the CPU")
            }
            _ => Ok(()),
        })
    }

    /// The bytes after the NAL header, if this is an SEI unit.
    fn sei_body(self, unit: &[u8]) -> Option<&[u8]> {
        match (self.codec, unit) {
            (Codec::H264, [header, body @ ..]) if header & 0x1f == 6 => Some(body),
            (Codec::Hevc { .. }, [78 | 80, _, body @ ..]) => Some(body),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORD: &[u8] = &[1, 100, 0, 31, 0xfc, 0xe1, 0, 2, 0x67, 100, 1, 0, 2, 0x68, 7];

    /// Each unit of `packet` has a one-byte length prefix.
    fn rewritten(syntax: Syntax, packet: &[u8]) -> Result<Vec<u8>, &'static str> {
        let mut stream = Vec::new();
        syntax.packet_to_annex_b(packet, &mut stream).map(|()| stream)
    }

    #[test]
    fn lengths_become_start_codes_and_other_layers_are_dropped() {
        let (syntax, mut stream) = (Syntax::h264(RECORD), Vec::new());
        syntax.record_to_annex_b(RECORD, &mut stream).unwrap();
        assert_eq!(stream, [0, 0, 1, 0x67, 100, 0, 0, 1, 0x68, 7]);
        let packet = [6, 0x65, 0, 0, 3, 1, 0, 2, 0x74, 9];
        assert_eq!(rewritten(syntax, &packet).unwrap(), [0, 0, 1, 0x65, 0, 0, 3, 1]);
    }

    #[test]
    fn cut_and_zeroed_units_are_refused() {
        for packet in [&[3, 0x65, 1][..], &[5, 0x65, 0, 0, 0, 1], &[2, 0, 0], &[2, 0xe5, 1]] {
            assert_eq!(rewritten(Syntax::h264(RECORD), packet), Err(MALFORMED), "{packet:?}");
        }
    }

    #[test]
    fn what_ffmpeg_does_beyond_decoding_is_refused() {
        let (h264, hevc) = (Syntax::h264(&[]), Syntax::hevc(&[]));
        for (syntax, unit, word) in [
            (h264, &[6, 19, 1, 7, 0x80][..], "grain"),
            (h264, &[0x67, 244, 0, 31], "lossless"),
            (h264, b"\x06\x05\x10 x264 - core 33 r", "x264"),
            (hevc, &[80, 1, 132, 1, 7, 0x80], "checksums"),
        ] {
            assert!(rewritten(syntax, &syntax.framed(unit)).unwrap_err().contains(word));
        }
    }

    #[test]
    fn only_an_idr_picture_or_an_immediate_recovery_point_allows_a_start() {
        let allows = |packet: &[u8]| Syntax::h264(RECORD).is_random_access_point(packet);
        assert!(allows(&[2, 0x65, 1]) && allows(&[4, 6, 6, 1, 0xc4, 2, 0x41, 1]));
        assert!(!allows(&[2, 0x41, 1]) && !allows(&[4, 6, 6, 1, 0x51, 2, 0x41, 1]));
    }

    #[test]
    fn fuzz_the_rewriting() {
        let samples = [RECORD.to_vec(), vec![4, 6, 6, 1, 0xc4, 5, 0x41, 0, 0, 3, 1]];
        test_support::fuzz(&samples, |bytes| {
            let syntaxes = [Syntax::h264(RECORD), Syntax::h264(&[]), Syntax::hevc(&[1; 23])];
            let is_taken = |syntax: &Syntax| {
                std::hint::black_box(syntax.is_random_access_point(bytes));
                let is_record = syntax.record_to_annex_b(bytes, &mut Vec::new()).is_ok();
                rewritten(*syntax, bytes).is_ok() || is_record
            };
            syntaxes.into_iter().filter(is_taken).count() > 0
        });
    }
}
