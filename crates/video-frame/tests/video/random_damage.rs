//! Wherever a file is damaged or cut, a frame has its true index and time, or is an error.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;

use test_support::Clips;
use video_frame::{
    Error, ErrorKind, FrameFormat, Queue, Selection, Source, VideoDecoder, VideoOptions,
};

use crate::{AV1, H264, HEVC, MPEG2, MPEG4, VP8, VP9};

const FRAMES: usize = 72;
/// Damage in a packet affects the rest of its group of 12 pictures, and the leading pictures of the
/// next key frame.
const REACH: usize = 16;
const VARIABLE: &str = "-vf setpts=(N+N*N/40)/25/TB -fps_mode vfr";

/// The number of random trials. The environment variable raises it for a longer search.
fn trials() -> usize {
    std::env::var("FRAMESTRIDE_DAMAGE_TRIALS").map_or(24, |count| count.parse().unwrap())
}

struct Original {
    name: &'static str,
    bytes: Vec<u8>,
    /// The start of each packet whose position the container reports, with the packet's number.
    starts: Vec<(usize, usize)>,
    pixels: Vec<Vec<u8>>,
    index_of: HashMap<Vec<u8>, usize>,
    times: Vec<f64>,
}

impl Original {
    fn new(name: &'static str, options: &str) -> Self {
        let clips = Clips::default();
        let bytes = fs::read(clips.encode(name, FRAMES, options)).unwrap();
        let video = VideoDecoder::open(Source::bytes(bytes.clone())).unwrap();
        assert!(!video.metadata().is_truncated, "{name}");
        let all = video.frames(.., &FrameFormat::rgb(), &Queue::cpu()).unwrap();
        let data = all.data.to_vec::<u8>().unwrap();
        let pixels = Vec::from_iter(data.chunks(data.len() / FRAMES).map(Vec::from));
        let index_of = HashMap::from_iter(pixels.iter().cloned().zip(0..));
        assert_eq!((all.indices.len(), index_of.len()), (FRAMES, FRAMES), "{name}");
        let starts = clips.packet_starts(name);
        Self { name, bytes, starts, pixels, index_of, times: all.pts_seconds }
    }

    /// The frames whose pixels can depend on these bytes.
    fn at_risk(&self, bytes: &Range<usize>) -> Range<usize> {
        let earlier = self.starts.iter().rfind(|(start, _)| *start < bytes.start);
        // Several packets can share the position of the page or the block that holds them.
        let first = earlier.and_then(|of| self.starts.iter().find(|(start, _)| *start == of.0));
        let later = self.starts.iter().find(|(start, _)| *start >= bytes.end);
        first.map_or(0, |of| of.1).saturating_sub(4)..later.map_or(FRAMES, |of| of.1) + REACH
    }

    /// Describes the first wrong result from a modified file, if there is one. A codec may not
    /// detect damage, so the frames `at_risk` may have wrong pixels, but never the pixels of a
    /// later frame.
    fn fault_in(&self, bytes: Vec<u8>, at_risk: Range<usize>) -> Option<String> {
        let video = match VideoDecoder::open(Source::bytes(bytes)) {
            Ok(video) => video,
            // A damaged header can claim any size.
            Err(Error::Unreadable { .. } | Error::LimitExceeded { .. }) => return None,
            Err(error) => return Some(error.to_string()),
        };
        let (count, mut is_last_refused) = (video.metadata().num_frames, false);
        for index in 0..count.min(2 * FRAMES) {
            let frame = match video.frames(index, &FrameFormat::rgb(), &Queue::cpu()) {
                Ok(frame) => frame,
                Err(Error::Frame { .. }) => {
                    is_last_refused = true;
                    continue;
                }
                Err(error) => return Some(format!("frame {index}: {error}")),
            };
            is_last_refused = false;
            let (pixels, time) = (frame.data.to_vec::<u8>().unwrap(), frame.pts_seconds[0]);
            let shown = self.index_of.get(&pixels);
            let is_right = self.pixels.get(index) == Some(&pixels)
                || at_risk.contains(&index) && shown.is_none_or(|&other| other < index);
            if !is_right || index >= FRAMES {
                return Some(format!("frame {index} of {count} shows {shown:?}"));
            } else if (time - self.times[index]).abs() > 1.5e-3 {
                return Some(format!("frame {index} is at {time} s, not {} s", self.times[index]));
            }
        }
        let is_told = video.metadata().is_truncated || is_last_refused;
        (count < FRAMES && !is_told && at_risk.end < FRAMES)
            .then(|| format!("it has {count} frames, and passes for whole"))
    }

    fn check_damage(&self, seed: u64) {
        let (mut random, mut faults) = (fastrand::Rng::with_seed(seed), Vec::new());
        let (first, last) = (self.starts[0].0, self.starts[self.starts.len() - 1].0);
        for trial in 0..trials() {
            // One trial in four is at the first picture.
            let start =
                if trial % 4 == 0 { first + random.usize(..40) } else { random.usize(first..last) };
            let place = start..self.bytes.len().min(start + random.usize(16..700));
            let (mut bytes, kind) = (self.bytes.clone(), random.usize(..4));
            match kind {
                0 => bytes[place.clone()].fill(0),
                1 => bytes[place.clone()].fill(0xff),
                3 if self.name.ends_with(".ts") && trial % 4 != 0 => {
                    let start = start.next_multiple_of(188);
                    let end = bytes.len().min(start + 188 * [1, 3, 16, 17][random.usize(..4)]);
                    bytes.drain(start..end);
                    let fault = self.fault_in(bytes, self.at_risk(&(start..end)));
                    faults.extend(fault.map(|fault| format!("without {start}..{end}: {fault}")));
                    continue;
                }
                _ => random.fill(&mut bytes[place.clone()]),
            }
            let fault = self.fault_in(bytes, self.at_risk(&place));
            faults.extend(fault.map(|fault| format!("kind {kind} at {place:?}: {fault}")));
        }
        assert!(faults.is_empty(), "{}: {faults:#?}", self.name);
    }

    fn check_cuts(&self, seed: u64) {
        let (mut random, mut faults) = (fastrand::Rng::with_seed(seed), Vec::new());
        let last = self.starts[self.starts.len() - 1].0;
        for _ in 0..trials() / 2 {
            let end = random.usize(self.starts[0].0..last);
            if self.name.ends_with(".ts") && end.is_multiple_of(188) {
                // The container then looks complete, and only the codec can detect the cut. A
                // separate test below covers that.
                continue;
            }
            let bytes = self.bytes[..end].to_vec();
            let fault = self.fault_in(bytes.clone(), 0..0).or_else(|| {
                let lenient = VideoOptions::new().allow_truncated(true);
                let all = lenient.open(Source::bytes(bytes.clone())).ok().map(|video| {
                    video.frames(.., &FrameFormat::rgb(), &Queue::cpu()).map(|all| all.indices)
                });
                // A cut within the first picture leaves no frame.
                if let Some(Err(error)) = all.filter(|_| end > self.starts[self.starts.len() / 6].0)
                {
                    return Some(error.to_string());
                }
                let video = VideoDecoder::open(Source::bytes(bytes)).ok()?;
                let refusal = video.indices(Selection::uniform(4));
                (!matches!(refusal, Err(Error::Truncated { .. }))).then(|| format!("{refusal:?}"))
            });
            faults.extend(fault.map(|fault| format!("cut at {end}: {fault}")));
        }
        assert!(faults.is_empty(), "{}: {faults:#?}", self.name);
    }
}

macro_rules! files {
    ($($name:ident: $file:literal, $options:literal;)*) => {$(
        #[test]
        fn $name() {
            if Clips::default().lacks_optional_encoder($options) {
                return;
            }
            let original = Original::new($file, &format!("-threads 1 {}", format!($options)));
            original.check_damage(1);
            original.check_cuts(2);
        }
    )*};
}

files! {
    h264_in_mp4: "clip.mp4", "{H264} -movflags faststart";
    h264_in_fragments: "clip.mp4", "{H264} -movflags frag_keyframe+empty_moov";
    h264_in_matroska: "clip.mkv", "{H264}";
    h264_in_live_matroska: "clip.mkv", "{H264} -live 1";
    h264_at_a_variable_rate_in_matroska: "clip.mkv", "{VARIABLE} {H264}";
    h264_in_a_transport_stream: "clip.ts", "{H264}";
    h264_at_a_variable_rate_in_a_transport_stream: "clip.ts", "{VARIABLE} {H264}";
    h264_in_flv: "clip.flv", "{H264}";
    h264_in_avi: "clip.avi", "{H264}";
    hevc_in_mp4: "clip.mp4", "{HEVC} -movflags faststart";
    hevc_in_matroska: "clip.mkv", "{HEVC}";
    hevc_in_a_transport_stream: "clip.ts", "{HEVC}";
    vp8_in_webm: "clip.webm", "{VP8}";
    vp9_in_webm: "clip.webm", "{VP9}";
    vp9_in_ivf: "clip.ivf", "{VP9}";
    av1_in_matroska: "clip.mkv", "{AV1}";
    // These have B-frame hierarchies, so decoding drops pictures from them.
    av1_of_layers_in_mp4: "clip.mp4", "-c:v libsvtav1 -preset 10 -g 12 -movflags faststart";
    hevc_of_one_reference_in_mp4: "clip.mp4", "{HEVC}:ref=1:bframes=5 -movflags faststart";
    h264_of_one_reference_in_matroska: "clip.mkv", "{H264} -refs 1";
    mpeg2_in_a_transport_stream: "clip.ts", "{MPEG2}";
    mpeg2_in_a_program_stream: "clip.mpg", "{MPEG2}";
    mpeg2_in_mxf: "clip.mxf", "{MPEG2}";
    mpeg4_in_avi: "clip.avi", "{MPEG4}";
    theora_in_ogg: "clip.ogv", "-c:v libtheora -g 12 -q:v 7";
    windows_media: "clip.wmv", "-c:v wmv2 -g 12 -q:v 3";
    motion_jpeg_in_avi: "clip.avi", "-c:v mjpeg";
}

#[test]
fn a_transport_stream_that_is_cut_between_its_packets_but_within_a_picture() {
    for options in [H264, MPEG2] {
        let original = Original::new("clip.ts", &format!("-threads 1 {options}"));
        for &(key, _) in original.starts.iter().skip(22).step_by(12) {
            let bytes = original.bytes[..key + 188].to_vec();
            let is_whole_picture = bytes[key + 3] & 0x20 != 0 && bytes[key + 4] > 7;
            let video = VideoDecoder::open(Source::bytes(bytes.clone())).unwrap();
            assert!(video.metadata().is_truncated || is_whole_picture, "{options}: {key}");
            assert_eq!(original.fault_in(bytes, FRAMES..FRAMES), None, "{options}: {key}");
        }
    }
}

/// NUT's frame headers have no checksum and no fixed bytes, so damage there can look like data.
#[test]
fn h264_in_nut_that_is_cut() {
    Original::new("clip.nut", &format!("-threads 1 {H264}")).check_cuts(2);
}

#[test]
fn pictures_that_nut_drops_are_missed_by_their_counts() {
    let original = Original::new("clip.nut", &format!("-threads 1 {H264}"));
    for packet in [14, 21, 30, 39] {
        // The removed bytes run from within a picture to within the next key frame, after which the
        // demuxer resynchronises.
        let key = (packet + 1..).find(|packet| packet % 12 == 0).unwrap();
        let place = original.starts[packet].0 + 20..original.starts[key].0 + 20;
        let mut bytes = original.bytes.clone();
        bytes.drain(place.clone());
        let at_risk = original.at_risk(&place);
        assert_eq!(original.fault_in(bytes, at_risk), None, "packet {packet}");
    }
}

#[test]
fn a_cut_file_serves_what_does_not_depend_on_its_end() {
    use video_frame::ClipSampler;
    let clips = Clips::default();
    let whole = fs::read(clips.encode("clip.mp4", FRAMES, &format!("{H264} -movflags faststart")));
    let cut = Source::bytes(whole.unwrap()[..clips.packets("clip.mp4")[48].start + 9].to_vec());
    let [strict, lenient] = [false, true]
        .map(|allowed| VideoOptions::new().allow_truncated(allowed).open(cut.clone()).unwrap());
    assert_eq!((strict.metadata().is_truncated, strict.metadata().num_frames), (true, 48));
    let within: [Selection; _] = [
        47.into(),
        Selection::slice(Some(3), Some(48), 5),
        Selection::slice(Some(47), None, -5),
        Selection::during(1.0..1.92),
        Selection::resampled(5.0, ..1.5),
        ClipSampler::random(2, 0).frames(4).starting_in(..40).into(),
    ];
    for selection in within {
        assert_eq!(strict.indices(&selection).unwrap(), lenient.indices(&selection).unwrap());
    }
    let to_the_end: [Selection; _] = [
        Selection::all(),
        Selection::uniform(3),
        Selection::key_frames(),
        Selection::slice(Some(-2), Some(48), 1),
        Selection::slice(None, Some(49), 1),
        Selection::slice(None, Some(3), -1),
        Selection::during(1.0..),
        Selection::resampled(5.0, ..2.5),
        ClipSampler::random(2, 0).into(),
        ClipSampler::regular(1).frames(9).starting_in(44..45).into(),
    ];
    for selection in to_the_end {
        assert!(
            matches!(strict.indices(&selection), Err(Error::Truncated { .. })),
            "{selection:?}"
        );
        lenient.indices(&selection).unwrap();
    }
    for beyond in [48.into(), Selection::times([2.0])] {
        assert!(matches!(strict.indices(&beyond), Err(Error::Truncated { .. })));
        assert_eq!(lenient.indices(&beyond).unwrap_err().kind(), ErrorKind::OutOfRange);
    }
    let again = VideoOptions::new().index_bytes(strict.index_bytes().unwrap()).open(cut);
    assert!(again.unwrap().metadata().is_truncated);
}
