//! Checks that skimming a file gives the same index as a full scan.

use std::fs;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use test_support::{Clips, fuzz, rounds};

use super::*;
use crate::index::ebml::*;
use crate::index::{full_pass, index_data};
use crate::{Error, FrameFormat, Progress, Queue, Source, VideoDecoder, watch};

const H264: &str = "-c:v libx264 -g 12 -bf 3";
const HEVC: &str = "-c:v libx265 -x265-params log-level=none:keyint=12";
const VP8: &str = "-c:v libvpx -g 12 -b:v 300k";
const VP9: &str = "-c:v libvpx-vp9 -g 12 -cpu-used 5";
const AV1: &str = "-c:v libaom-av1 -g 12 -cpu-used 8";
const VARIABLE: &str = "-vf setpts=(N+N*N/40)/25/TB -fps_mode vfr";
/// Short enough to divide even these small files at each of their cues.
const SHORT_STRETCH_BYTES: u64 = 3000;

/// Whether the file can be skimmed. Panics if skimming gives a different result from a full scan.
fn is_skimmed(bytes: &[u8], stream: Option<usize>) -> bool {
    let media = Media::open(&Source::bytes(bytes.to_vec())).unwrap();
    let open = || Demuxer::open(&media, stream);
    let Ok(mut demuxer) = open() else { return false };
    let described = |scan: Scan, info: &StreamInfo| {
        let pictures = format!("{:#?} {:#?}", scan.headers, scan.contents);
        let index_data = index_data(scan, &media, info, 1).map(|mut index_data| {
            index_data.packets[1..].iter_mut().for_each(|packet| packet.hash = None);
            index_data
        });
        format!("{index_data:#?} {pictures}")
    };
    let [divided, whole] = [(2, SHORT_STRETCH_BYTES), (1, STRETCH_BYTES)].map(|(threads, len)| {
        let scan = scan(&media, &mut open().unwrap(), threads, len).ok().flatten()?;
        Some(described(scan, demuxer.info()))
    });
    assert!(divided == whole, "the stretches matter");
    let Some(skimmed) = whole else { return false };
    let passed = described(full_pass(&media, &mut demuxer).unwrap(), demuxer.info());
    let difference = skimmed.lines().zip(passed.lines()).find(|(ours, theirs)| ours != theirs);
    assert!(skimmed == passed, "{difference:?}");
    true
}

fn read(clips: &Clips, name: &str) -> Vec<u8> {
    fs::read(clips.path(name)).unwrap()
}

#[test]
fn codecs_and_muxer_options_give_the_index_of_the_pass() {
    let clips = Clips::default();
    for codec in [
        H264.into(),
        format!("{H264} -bf 0 -qp 0"),
        format!("{VARIABLE} {H264}"),
        format!("{H264} -x264-params open-gop=1:slices=3:aud=1:repeat-headers=1"),
        format!("{H264} -x264-params intra-refresh=1"),
        format!("{H264} -b:v 2M -maxrate 2M -bufsize 200k -x264-params nal-hrd=cbr"),
        format!("{H264} -flags +ildct+ilme"),
        HEVC.into(),
        format!("{HEVC}:open-gop=1:temporal-layers=1:repeat-headers=1:hash=1"),
        VP8.into(),
        format!("{VP9} -pix_fmt yuva420p"),
        format!("{VARIABLE} {VP9}"),
        AV1.into(),
        "-c:v mjpeg".into(),
    ] {
        clips.encode("clip.mkv", 40, &codec);
        clips.ffmpeg(
            "-i clip.mkv -c copy -live 1 live.mkv -c copy -reserve_index_space 999 early.mkv \
             -c copy -cluster_time_limit 1 -write_crc32 0 -output_ts_offset 99 late.mkv",
        );
        for name in ["clip.mkv", "live.mkv", "early.mkv", "late.mkv"] {
            assert!(is_skimmed(&read(&clips, name), None), "{codec}: {name}");
        }
    }
}

#[test]
fn hidden_pictures_and_several_tracks_give_the_index_of_the_pass() {
    let clips = Clips::default();
    for (name, codec) in [("vp8.webm", VP8), ("vp9.webm", VP9)] {
        for pass in 1..=2 {
            let options = format!("{codec} -g 40 -auto-alt-ref 1 -lag-in-frames 16 -pass {pass}");
            clips.encode(name, 60, &options);
        }
    }
    assert!(clips.packets("vp8.webm").len() > 60);
    fs::write(clips.path("text.srt"), "1\n00:00:00,500 --> 00:00:01,000\nWords\n").unwrap();
    clips.ffmpeg(
        "-f lavfi -i sine=d=3 -i vp8.webm -i vp9.webm -i text.srt -map 0 -map 1 -map 2 -map 3 \
         -c:v copy -c:a libopus -attach text.srt -metadata:s:t mimetype=text/plain all.mkv",
    );
    for stream in [1, 2] {
        assert!(is_skimmed(&read(&clips, "all.mkv"), Some(stream)), "{stream}");
    }
}

#[test]
fn misleading_timestamps_and_changing_parameters_give_the_index_of_the_pass() {
    let clips = Clips::default();
    clips.encode("first.mkv", 30, H264);
    clips.encode("second.mkv", 30, &format!("{H264} -coder 0 -s 64x48"));
    fs::write(clips.path("list"), "file first.mkv\nfile second.mkv").unwrap();
    clips.ffmpeg("-f concat -i list -c copy joined.mkv");
    clips.ffmpeg("-i first.mkv -c copy -bsf:v setts=ts=N*40 decoding-order.mkv");
    clips.ffmpeg("-i first.mkv -ss 0.2 -c copy -copyinkf within-a-group.mkv");
    clips.ffmpeg("-i first.mkv -c copy -bsf:v noise=drop=eq(n\\,17) dropped.mkv");
    for name in ["joined.mkv", "decoding-order.mkv", "within-a-group.mkv", "dropped.mkv"] {
        assert!(is_skimmed(&read(&clips, name), None), "{name}");
    }
}

fn element(id: u64, contents: &[u8]) -> Vec<u8> {
    let id = &id.to_be_bytes()[id.leading_zeros() as usize / 8..];
    [id, &(contents.len() as u32 | 1 << 28).to_be_bytes(), contents].concat()
}

fn open_element(id: u64, contents: &[u8]) -> Vec<u8> {
    [&(id as u32).to_be_bytes()[..], &[0xff], contents].concat()
}

/// Builds a live VP9 file of a kind that FFmpeg never writes, with the extra `fields` in its track.
/// `block` builds an element from a packet's number and the contents of a simple block.
fn handmade(
    packets: &[&[u8]],
    fields: &[u8],
    block: impl Fn(usize, Vec<u8>) -> Vec<u8>,
) -> Vec<u8> {
    let video = element(0xe0, &[element(0xb0, &[96]), element(0xba, &[64])].concat());
    let entry = [element(TRACK_NUMBER, &[7]), element(0x83, &[1]), element(0x86, b"V_VP9"), video];
    let entry = element(TRACK_ENTRY, &[&entry.concat(), fields].concat());
    let info = element(INFO, &element(0x2a_d7b1, &500_000_u32.to_be_bytes()));
    let mut segment = [info, element(TRACKS, &entry)].concat();
    for (group, packets) in packets.chunks(6).enumerate() {
        // The first blocks have negative timestamps relative to their cluster.
        let mut cluster = element(0xe7, &(group as u16 * 480 + 160).to_be_bytes());
        for (at, packet) in packets.iter().enumerate() {
            let [high, low] = (at as i16 * 80 - 160).to_be_bytes();
            let flags = if packet[0] & 4 == 0 { 0x80 } else { 0 };
            cluster.extend(block(6 * group + at, [&[0x87, high, low, flags], *packet].concat()));
        }
        segment.extend(open_element(CLUSTER, &cluster));
    }
    [element(FILE_HEADER, &element(0x4282, b"webm")), open_element(SEGMENT, &segment)].concat()
}

#[test]
fn what_other_muxers_write_is_skimmed_or_left_to_the_pass() {
    let clips = Clips::default();
    let mp4 = fs::read(clips.encode("clip.mp4", 30, VP9)).unwrap();
    let packets = Vec::from_iter(clips.packets("clip.mp4").into_iter().map(|bytes| &mp4[bytes]));
    let simple = |_, block: Vec<u8>| element(SIMPLE_BLOCK, &block);
    let grouped = |number: usize, mut block: Vec<u8>| {
        let is_key = std::mem::take(&mut block[3]) != 0;
        let reference = if is_key { Vec::new() } else { element(0xfb, &[0xb0]) };
        let duration = if number % 2 == 1 { element(0x9b, &[70]) } else { Vec::new() };
        element(BLOCK_GROUP, &[reference, element(BLOCK, &block), duration].concat())
    };
    let default_duration = element(0x23_e383, &40_400_000_u32.to_be_bytes());
    let scale = |scale: f32| element(0x23_314f, &scale.to_be_bytes());
    for fields in [&[][..], &default_duration, &scale(1.0)] {
        assert!(is_skimmed(&handmade(&packets, fields, simple), None));
        assert!(is_skimmed(&handmade(&packets, fields, grouped), None));
    }

    let stripping = element(0x5034, &[element(0x4254, &[3]), element(0x4255, &[0x82])].concat());
    let stripping = element(0x6d80, &element(0x6240, &stripping));
    for fields in [stripping, scale(2.0), element(0x56aa, &[99, 0, 0])] {
        assert!(!is_skimmed(&handmade(&packets, &fields, simple), None));
    }
    let laced_twice = |number: usize, mut block: Vec<u8>| {
        if number == 20 {
            block = [&block[..3], &[4, 1], &block[4..], &block[4..]].concat();
        }
        simple(number, block)
    };
    let laced = handmade(&packets, &default_duration, laced_twice);
    assert!(!is_skimmed(&laced, None));
    assert_eq!(VideoDecoder::open(Source::bytes(laced)).unwrap().metadata().num_frames, 31);
}

#[test]
fn wrong_cues_change_nothing() {
    let clips = Clips::default();
    let options = format!("{H264} -g 4 -cluster_time_limit 1");
    let whole = fs::read(clips.encode("clip.mkv", 60, &options)).unwrap();
    let cues = memchr::memmem::rfind(&whole, b"\x1c\x53\xbb\x6b").unwrap();
    let positions = Vec::from_iter(memchr::memmem::find_iter(&whole[cues..], b"\xf1\x82"));
    assert!(positions.len() >= 10);
    for at in positions {
        let mut bytes = whole.clone();
        bytes[cues + at + 3] ^= 0x55;
        assert!(is_skimmed(&bytes, None), "{at}");
    }
}

#[test]
fn a_file_that_is_cut_or_joined_is_left_to_the_pass() {
    let clips = Clips::default();
    let whole = fs::read(clips.encode("clip.mkv", 20, H264)).unwrap();
    let live = fs::read(clips.encode("live.mkv", 20, &format!("{H264} -live 1"))).unwrap();
    for file in [whole, live] {
        assert!(!is_skimmed(&file[..file.len() - 1], None));
        assert!(!is_skimmed(&file.repeat(2), None));
    }
}

#[test]
fn fuzz_skimming_against_the_pass() {
    let clips = Clips::default();
    clips.ffmpeg("-f lavfi -i sine=d=0.5 -c:a libopus -b:a 6k sound.opus");
    let samples = [H264, HEVC, VP8, &format!("{VP9} -pix_fmt yuva420p"), AV1].map(|codec| {
        clips.encode("silent.mkv", 14, &format!("-s 32x32 {codec}"));
        let live = u8::from(codec.contains("vp9"));
        clips.ffmpeg(&format!(
            "-i silent.mkv -i sound.opus -c copy -cluster_time_limit 99 -live {live} clip.mkv"
        ));
        read(&clips, "clip.mkv")
    });
    fuzz(&samples, |bytes| is_skimmed(bytes, None));
}

/// Mutates the block headers. Random positions would mostly fall inside pictures, which skimming
/// does not read.
#[test]
fn fuzz_the_headers_of_blocks() {
    let (clips, mut random) = (Clips::default(), fastrand::Rng::with_seed(0));
    let files = [H264, &format!("{VARIABLE} {HEVC}"), VP9].map(|codec| {
        let path = clips.encode("clip.mkv", 26, &format!("{codec} -cluster_time_limit 199"));
        (fs::read(path).unwrap(), clips.packets("clip.mkv"))
    });
    let is_taken = |_: &u64| {
        let (whole, packets) = &files[random.usize(..files.len())];
        let (mut bytes, block) = (whole.clone(), packets[random.usize(..packets.len())].start);
        bytes[block + random.usize(..32) - 18] ^= 1 << random.u32(..8);
        is_skimmed(&bytes, None)
    };
    assert!(rounds(300).filter(is_taken).count() > 0);
}

#[test]
fn a_long_file_reports_its_progress_can_be_cancelled_and_gives_its_frames() {
    let clips = Clips::default();
    clips.encode("short.mkv", 24, &format!("{H264} -s 320x240 -vf noise=alls=99:allf=t -qp 9"));
    clips.ffmpeg("-stream_loop 39 -i short.mkv -c copy long.mkv -c copy -live 1 live.mkv");
    let frames = |video: &VideoDecoder, indices: &[usize]| {
        let frames = video.frames_at(indices, &FrameFormat::rgb(), &Queue::cpu());
        frames.unwrap().to_vec::<u8>().unwrap()
    };
    let expected = frames(&VideoDecoder::open(clips.path("short.mkv")).unwrap(), &[23, 14, 1]);
    for path in ["long.mkv", "live.mkv"].map(|name| clips.path(name)) {
        let reports = Arc::new(Mutex::new(Vec::new()));
        let log = reports.clone();
        let observer = move |progress: Progress| {
            log.lock()
                .unwrap()
                .extend((progress.stage == Stage::Indexing).then_some(progress.done));
            ControlFlow::Continue(())
        };
        let video = watch(observer, || VideoDecoder::open(&path)).unwrap();
        let reports = reports.lock().unwrap();
        assert!(reports.is_sorted() && reports.last() > Some(&STRETCH_BYTES));
        assert!(video.index().packets()[1].hash.is_none(), "it is skimmed");
        assert_eq!(video.metadata().num_frames, 960);
        assert!(frames(&video, &[959, 24 * 20 + 14, 25]) == expected);

        let until_the_second_stretch = |progress: Progress| match progress.done {
            ..STRETCH_BYTES => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        };
        let outcome = watch(until_the_second_stretch, || VideoDecoder::open(&path));
        assert!(matches!(outcome, Err(Error::Cancelled)));
    }
}
