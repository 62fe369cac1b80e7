//! Compares runs with dropped pictures to a sequential decode. There is no second round here, so a
//! retry cannot hide a mistake.

use test_support::Clips;

use super::*;
use crate::VideoDecoder;
use crate::decode::plan::{self, Upcoming};
use crate::ffmpeg::{Demuxer, Threading};
use crate::source::{Media, Source};

const FRAMES: usize = 70;
/// Stands in for the share of needed pictures when the headers are not parsed, such as AV1 headers
/// with frame IDs.
const UNREAD: f64 = f64::INFINITY;
const X265: &str = "-c:v libx265 -x265-params log-level=none:keyint=48:scenecut=0:b-adapt=0";

struct Stream {
    video: VideoDecoder,
    media: Media,
}

impl Stream {
    fn new(path: std::path::PathBuf) -> Self {
        let source = Source::from(path);
        Self { media: Media::open(&source).unwrap(), video: VideoDecoder::open(source).unwrap() }
    }

    fn lane_at(&self, start: usize) -> Lane {
        let mut lane = Lane::new(&self.media, Demuxer::open(&self.media, None).unwrap(), Some(0));
        lane.move_to(self.video.index(), start, true, false).unwrap();
        lane
    }

    /// The checksum of the picture of each packet, and how many coded bytes were sent.
    fn decode(&self, run: &Run, threads: usize) -> (Vec<Option<u64>>, usize) {
        let (index, mut lane) = (self.video.index(), self.lane_at(run.packets.start));
        lane.restart_decoder(Threading { threads, ..lane.threading(index, threads) }).unwrap();
        let mut ahead = ReadAhead::for_run(&mut lane, index, run).unwrap();
        let (mut checksums, mut bytes) = (vec![None; index.packets().len()], 0);
        for number in run.packets.start..=run.packets.end {
            if number == run.packets.end {
                lane.decoder().finish().unwrap();
            } else {
                let packet = ahead.as_mut().and_then(ReadAhead::take);
                let packet = packet.unwrap_or_else(|| lane.read(index).map(Some)).unwrap();
                let Some(packet) = packet else { continue };
                bytes += packet.size();
                lane.decoder().send(packet, number).unwrap();
            }
            for frame in lane.decoder().ready().map(Result::unwrap) {
                let packet = frame.packet().unwrap();
                assert!(ahead.as_ref().is_none_or(|ahead| ahead.gives(packet)));
                checksums[packet] = (!frame.is_damaged()).then(|| frame.checksum());
            }
        }
        (checksums, bytes)
    }

    /// Checks random requests, and returns the share of their runs' bytes that was decoded.
    fn check(&self, name: &str) -> f64 {
        let index = self.video.index();
        let whole = Run { packets: 0..index.packets().len(), is_careful: true, ..Run::default() };
        let (expected, mut random) = (self.decode(&whole, 1).0, fastrand::Rng::with_seed(14));
        let (mut sent, mut all) = (0, 0);
        for round in test_support::rounds(24) {
            let frames = random.choose_multiple(0..index.frames().len(), 1 + round as usize % 4);
            let wanted = plan::wanted(index, &frames).unwrap();
            for run in plan::plan(index, wanted, 0, 1, Upcoming::None) {
                let (checksums, bytes) = self.decode(&run, 1 + round as usize % 3);
                for wanted in &run.wanted {
                    let (got, expected) = (checksums[wanted.packet], expected[wanted.packet]);
                    assert!(got.is_some() && got == expected, "{name}: {wanted:?} of {frames:?}");
                }
                sent += bytes;
                all +=
                    index.packets()[run.packets].iter().map(|of| of.size as usize).sum::<usize>();
            }
        }
        sent as f64 / all as f64
    }

    /// The share of the first GOP's pictures that its last frame needs, if the headers can be
    /// parsed.
    fn share_needed(&self) -> Option<f64> {
        let index = self.video.index();
        let last = index.key_frames().nth(1).unwrap_or(index.frames().len()) - 1;
        let wanted = index.decodable_packet(last).unwrap();
        let ahead = ReadAhead::read(&mut self.lane_at(0), index, 0..wanted + 1).unwrap().unwrap();
        let pictures = ahead.pictures()?;
        let kept = references::closure(&pictures, |of| of.is_shown && of.packet == wanted);
        let coded = || pictures.iter().zip(&kept).filter(|(picture, _)| picture.bytes > 0);
        Some(coded().filter(|(_, is_kept)| **is_kept).count() as f64 / coded().count() as f64)
    }
}

/// Each case has a file name, encoder options, and the largest share of pictures that may be
/// needed.
fn check_all(cases: &[(&str, &str, f64)]) {
    let clips = Clips::default();
    for &(name, options, most) in cases.iter().filter(|of| !clips.lacks_optional_encoder(of.1)) {
        let stream = Stream::new(clips.encode(name, FRAMES, options));
        let (needed, sent) = (stream.share_needed(), stream.check(options));
        assert!(needed.unwrap_or(UNREAD) <= most, "{options}: {needed:?}");
        assert!(most >= 1.0 || sent < 1.0, "{options}: nothing was left out");
    }
}

#[test]
fn av1_gives_the_same_pictures_without_those_that_they_do_not_need() {
    check_all(&[
        ("a.mp4", "-c:v libsvtav1 -preset 10", 0.4),
        ("a.mkv", "-c:v libsvtav1 -preset 6 -g 33 -svtav1-params hierarchical-levels=3", 0.6),
        ("a.mp4", "-c:v libsvtav1 -preset 8 -g 40 -svtav1-params film-grain=20", 0.6),
        (
            "a.mp4",
            "-c:v libsvtav1 -preset 12 -pix_fmt yuv420p10le -svtav1-params pred-struct=1",
            1.0,
        ),
        ("a.webm", "-c:v libaom-av1 -cpu-used 6 -g 48 -denoise-noise-level 20", 1.0),
        ("a.ivf", "-c:v libaom-av1 -cpu-used 6 -error-resilience default -tiles 2x1", UNREAD),
        ("a.mp4", "-c:v libaom-av1 -usage realtime -cpu-used 8", 1.0),
        ("a.mp4", "-c:v librav1e -speed 10 -g 48", 1.0),
    ]);
}

#[test]
fn hevc_gives_the_same_pictures_without_those_that_they_do_not_need() {
    check_all(&[
        ("a.mp4", &format!("-preset superfast {X265}"), 0.35),
        ("a.ts", &format!("-preset superfast {X265}:open-gop=0:repeat-headers=1:aud=1"), 0.35),
        ("a.mkv", &format!("{X265}:ref=1:bframes=7:weightb=1:hash=1:ctu=16:slices=2"), 0.25),
        ("a.mp4", &format!("{X265}:ref=1:log2-max-poc-lsb=4:temporal-layers=1:no-sao=1"), 0.35),
        ("a.mp4", &format!("-pix_fmt gray {X265}:ref=1:scaling-list=default:deblock=1,1"), 0.35),
        ("a.mp4", &format!("-pix_fmt yuv444p10le {X265}:ref=1:open-gop=0:radl=2"), 0.35),
        ("a.mp4", &format!("{X265}:ref=4"), 0.6),
        ("a.mp4", &format!("{X265}:bframes=0"), 1.0),
    ]);
}

#[test]
fn h264_gives_the_same_pictures_without_those_that_they_do_not_need() {
    let x264 = "-c:v libx264 -g 48 -sc_threshold 0 -b_strategy 0";
    check_all(&[
        ("a.mp4", &format!("{x264} -preset veryfast"), 0.35),
        ("a.ts", &format!("{x264} -preset veryfast -slices 2 -x264-params open-gop=1"), 0.35),
        ("a.mkv", &format!("{x264} -refs 1 -bf 7 -direct-pred temporal -b-pyramid strict"), 0.25),
        ("a.mp4", x264, 0.6),
        ("a.mp4", &format!("{x264} -bf 0"), 1.0),
    ]);
}

#[test]
fn fuzz_the_references_of_pictures() {
    let (clips, hevc) = (Clips::default(), format!("-preset superfast {X265}:info=0"));
    for options in ["-c:v libaom-av1 -cpu-used 8", &hevc] {
        let stream = Stream::new(clips.encode("a.mp4", 10, &format!("-crf 50 {options}")));
        let ahead = ReadAhead::read(&mut stream.lane_at(0), stream.video.index(), 0..10);
        let ReadAhead { codec, configuration, packets, .. } = ahead.unwrap().unwrap();
        let packets = packets.iter().flatten().map(|packet| packet.data().unwrap());
        let parts = Vec::from_iter([&configuration[..]].into_iter().chain(packets));
        test_support::fuzz(&[parts.concat()], |mut bytes| {
            let parts = Vec::from_iter(parts.iter().map_while(|of| bytes.split_off(..of.len())));
            let Some((configuration, packets)) = parts.split_first() else { return false };
            let is_wanted = Vec::from_iter((0..packets.len()).map(|at| at % 9 == 0));
            references::read(codec, configuration, packets)
                .map(|headers| std::hint::black_box(thin(&*headers, &is_wanted)))
                .is_some()
        });
    }
}
