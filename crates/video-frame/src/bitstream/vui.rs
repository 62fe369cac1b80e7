//! Reading the video usability information (VUI) from a sequence parameter set of H.264 or HEVC.
//!
//! FFmpeg reports the pixel aspect ratio only with a decoded picture, and replaces a colour matrix
//! that it does not know by "unspecified". The parameter set has both within a few bytes.

use media_picture::internal::SQUARE;
use memchr::memmem;

use super::bits::Bits;
use super::{h264_sequence, hevc_sequence};

/// The ratios that `aspect_ratio_idc` stands for, from 1 on (table E-1 of both standards).
#[rustfmt::skip]
const ASPECT_RATIOS: [[u32; 2]; 16] = [
    [1, 1], [12, 11], [10, 11], [16, 11], [40, 33], [24, 11], [20, 11], [32, 11],
    [80, 33], [18, 11], [15, 11], [64, 33], [160, 99], [4, 3], [3, 2], [2, 1],
];
/// The `aspect_ratio_idc` that is followed by an explicit ratio.
const EXTENDED_RATIO: u32 = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Vui {
    /// A pixel's width and height. It is square unless the stream says otherwise.
    pub(crate) pixel_aspect: [u32; 2],
    /// The colour matrix, as ITU-T H.273 numbers it.
    pub(crate) matrix: Option<u32>,
}

impl Vui {
    /// From an `avcC` record, or from units with start codes. It is `None` if there is no sequence
    /// parameter set, if one cannot be read, or if they disagree.
    pub(crate) fn of_h264(record: &[u8]) -> Option<Self> {
        let sets = h264_record_units(record)?.into_iter().filter_map(|unit| match unit {
            [header, payload @ ..] if header & 31 == 7 => Some(payload),
            _ => None,
        });
        Self::common_to(sets, |bits| h264_sequence::Sequence::read(bits).map(drop))
    }

    /// As [`of_h264`](Self::of_h264), for an `hvcC` record. Only the base layer counts.
    pub(crate) fn of_hevc(record: &[u8]) -> Option<Self> {
        let sets = hevc_record_units(record)?.into_iter().filter_map(|unit| match unit {
            [0x42, 0..8, payload @ ..] => Some(payload),
            _ => None,
        });
        Self::common_to(sets, |bits| hevc_sequence::Sequence::read(bits).map(drop))
    }

    fn common_to<'a>(
        sets: impl Iterator<Item = &'a [u8]>,
        skip_fields: fn(&mut Bits) -> Option<()>,
    ) -> Option<Self> {
        let mut all = sets.map(|payload| {
            let mut bits = Bits::new(payload);
            skip_fields(&mut bits).and_then(|()| Self::read(&mut bits))
        });
        let first = all.next()??;
        all.all(|other| other == Some(first)).then_some(first)
    }

    /// Starts at `vui_parameters_present_flag`. Both codecs have the same syntax up to the matrix.
    fn read(bits: &mut Bits) -> Option<Self> {
        let mut vui = Self { pixel_aspect: SQUARE, matrix: None };
        if !bits.flag()? {
            return Some(vui);
        }
        if bits.flag()? {
            let ratio = match bits.take(8)? {
                EXTENDED_RATIO => Some([bits.take(16)?, bits.take(16)?]),
                number => ASPECT_RATIOS.get((number as usize).wrapping_sub(1)).copied(),
            };
            vui.pixel_aspect = ratio.filter(|ratio| !ratio.contains(&0)).unwrap_or(SQUARE);
        }
        if bits.flag()? {
            bits.skip(1)?; // overscan
        }
        if bits.flag()? {
            bits.skip(4)?; // the video format and the range
            if bits.flag()? {
                bits.skip(16)?; // the primaries and the transfer function
                vui.matrix = Some(bits.take(8)?);
            }
        }
        Some(vui)
    }
}

/// The parameter sets in an `avcC` record, or the units after start codes.
pub(super) fn h264_record_units(record: &[u8]) -> Option<Vec<&[u8]>> {
    let [1, _, _, _, _, sequence_sets, rest @ ..] = record else {
        return Some(delimited_units(record));
    };
    let mut rest = rest;
    let mut units = sized_units(&mut rest, u16::from(sequence_sets & 31))?;
    let picture_sets = rest.split_off_first().copied().unwrap_or(0);
    units.extend(sized_units(&mut rest, picture_sets.into())?);
    Some(units)
}

/// The parameter sets in an `hvcC` record, or the units after start codes.
pub(super) fn hevc_record_units(record: &[u8]) -> Option<Vec<&[u8]>> {
    if record.first() != Some(&1) {
        return Some(delimited_units(record));
    }
    let (&arrays, mut rest) = record.get(22..)?.split_first()?;
    let mut units = Vec::new();
    for _ in 0..arrays {
        let &[_, high, low] = rest.split_off(..3)? else { return None };
        units.extend(sized_units(&mut rest, u16::from_be_bytes([high, low]))?);
    }
    Some(units)
}

/// Splits off `count` units, each with a two-byte length prefix.
fn sized_units<'a>(bytes: &mut &'a [u8], count: u16) -> Option<Vec<&'a [u8]>> {
    let unit = |_| {
        let len = u16::from_be_bytes(bytes.split_off(..2)?.try_into().ok()?);
        bytes.split_off(..usize::from(len))
    };
    (0..count).map(unit).collect()
}

fn delimited_units(bytes: &[u8]) -> Vec<&[u8]> {
    let codes = Vec::from_iter(memmem::find_iter(bytes, &[0, 0, 1]).chain([bytes.len()]));
    codes.windows(2).map(|pair| &bytes[pair[0] + 3..pair[1]]).collect()
}

#[cfg(test)]
mod tests {
    use test_support::Clips;

    use super::*;

    #[test]
    fn the_fields_before_the_vui_are_skipped_whatever_the_encoder_writes() {
        let clips = Clips::default();
        let x265 = "-c:v libx265 -x265-params log-level=none";
        for (codec, options) in [
            ("h264", "-c:v libx264 -profile:v baseline"),
            ("h264", "-c:v libx264 -flags +ildct"),
            ("h264", "-c:v libx264 -pix_fmt yuv444p -x264-params cqm=jvt"),
            ("hevc", x265),
            ("hevc", &format!("{x265}:temporal-layers=1:scaling-list=default -pix_fmt yuv444p")),
        ] {
            for pixel_aspect @ [width, height] in [[1, 1], [40, 33], [7, 5]] {
                let tags = format!("-vf scale=70:36,setsar={width}/{height} -colorspace bt709");
                let expected = Some(Vui { pixel_aspect, matrix: Some(1) });
                let read = if codec == "h264" { Vui::of_h264 } else { Vui::of_hevc };
                let file = clips.encode("clip.mp4", 1, &format!("{options} {tags}"));
                let file = std::fs::read(file).unwrap();
                let record = memmem::rfind(&file, if codec == "h264" { b"avcC" } else { b"hvcC" });
                assert_eq!(read(&file[record.unwrap() + 4..]), expected, "{options}");
                let stream = clips.ffmpeg(&format!("-i clip.mp4 -c copy -f {codec} -"));
                assert_eq!(read(&stream), expected, "{options}");
            }
        }
    }

    /// x265 writes none of these fields. FFmpeg's `trace_headers` reads the same values from this
    /// unit.
    #[test]
    fn scaling_lists_pcm_and_sets_of_references_are_skipped_in_hevc() {
        let unit = b"\
            \x00\x00\x01\x42\x01\x01\x01\x60\x00\x00\x03\x00\x90\x00\x00\x03\x00\x00\x03\x00\x1e\
            \xa0\x30\x81\x25\x96\x77\x92\x4f\xff\xff\xaa\xaa\xab\xff\xff\xff\xff\xff\xff\xff\xff\
            \xaa\xaa\xdd\xe8\x46\x95\x57\xc7\x97\x36\x0b\x09\x7f\xf8\x00\x38\x00\x2b\x50\x10\x10\
            \x90\x08";
        assert_eq!(Vui::of_hevc(unit), Some(Vui { pixel_aspect: [7, 5], matrix: Some(9) }));
    }

    #[test]
    fn fuzz_the_parameter_sets() {
        let clips = Clips::default();
        let samples = [("a.h264", ""), ("a.hevc", "-x265-params log-level=none")]
            .map(|(name, options)| std::fs::read(clips.encode(name, 1, options)).unwrap())
            .map(|stream| stream[..120].to_vec());
        test_support::fuzz(&samples, |bytes| Vui::of_h264(bytes).or(Vui::of_hevc(bytes)).is_some());
    }
}
