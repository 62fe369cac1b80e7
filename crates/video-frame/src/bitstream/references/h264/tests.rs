//! Thinned streams are compared with a sequential decode by the `ffmpeg` program.

use std::fs;
use std::process::Command;

use fastrand::Rng;
use memchr::memmem;
use test_support::Clips;

use super::*;
use crate::bitstream::bits::{BitWriter, escaped};
use crate::bitstream::references::Flaw;
use crate::bitstream::vui::h264_record_units;

/// Three B-frames between P-frames, of which the middle one is a reference, and one entry in each
/// list.
const PYRAMID: &str = "-preset veryfast -x264-params b-adapt=0:scenecut=0";

#[derive(Clone)]
struct Video {
    record: Vec<u8>,
    packets: Vec<Vec<u8>>,
}

impl Video {
    fn encode(clips: &Clips, name: &str, frames: usize, options: &str) -> Self {
        let file = fs::read(clips.encode(name, frames, &format!("-c:v libx264 {options}")));
        let file = file.unwrap();
        let record = memmem::rfind(&file, b"avcC").map_or(&[][..], |at| &file[at + 4..]).into();
        let packets = clips.packets(name).into_iter().map(|bytes| file[bytes].into()).collect();
        Self { record, packets }
    }

    fn syntax(&self) -> Syntax {
        Syntax::h264(&self.record)
    }

    fn read(&self) -> Option<Stream<'_>> {
        let packets = Vec::from_iter(self.packets.iter().map(Vec::as_slice));
        Reader::read(self.syntax(), &self.record, &packets)
    }

    fn edited(&self, edits: Vec<Edit>) -> Self {
        let packets = self.packets.iter().zip(edits).filter_map(|(packet, edit)| match edit {
            Edit::Keep => Some(packet.clone()),
            Edit::Drop => None,
            Edit::Replace(packet) => Some(packet),
        });
        Self { record: self.record.clone(), packets: packets.collect() }
    }

    fn annex_b(&self) -> Vec<u8> {
        let units = self.packets.iter().flat_map(|packet| self.syntax().units(packet));
        let units = h264_record_units(&self.record).unwrap().into_iter().chain(units);
        units.flat_map(|unit| Syntax::h264(&[]).framed(unit)).collect()
    }
}

/// The checksums of each video's frames. Any message from the decoder fails the test.
fn decode(clips: &Clips, videos: &[Video]) -> Vec<Vec<String>> {
    let (mut inputs, mut outputs) = (String::new(), String::new());
    for (at, video) in videos.iter().enumerate() {
        fs::write(clips.path(&format!("{at}.h264")), video.annex_b()).unwrap();
        let threads = [1, 3][at % 2];
        inputs += &format!(" -threads {threads} -err_detect crccheck+explode -strict 1");
        inputs += &format!(" -flags2 showall -f h264 -i {at}.h264");
        outputs += &format!(" -map {at} -fps_mode passthrough -threads 1 -f framemd5 {at}.md5");
    }
    let words = format!("-nostdin -y -v error -xerror {inputs} {outputs}");
    let mut command = Command::new("ffmpeg");
    let output = command.args(words.split_whitespace()).current_dir(clips.path("")).output();
    let output = output.unwrap();
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""));
    let checksums = |at| {
        let listing = fs::read_to_string(clips.path(&format!("{at}.md5"))).unwrap();
        let frames = listing.lines().filter(|line| !line.starts_with('#'));
        frames.map(|line| line.rsplit(' ').next().unwrap().into()).collect()
    };
    (0..videos.len()).map(checksums).collect()
}

fn closure(stream: &Stream, wanted: &[usize]) -> Vec<bool> {
    let mut kept = Vec::from_iter((0..stream.pictures.len()).map(|at| at == 0));
    wanted.iter().for_each(|&at| kept[at] = true);
    for at in (0..kept.len()).rev() {
        for &needed in &stream.pictures[at].needs {
            assert!(needed < at);
            kept[needed] |= kept[at];
        }
    }
    kept
}

/// The packets in display order.
fn shown_order(stream: &Stream) -> Vec<usize> {
    let starts = stream.packets.iter().scan(0, |starts, packet| {
        *starts += usize::from(packet.header.idr_id.is_some());
        Some((*starts, packet.numbers.order(&packet.header)))
    });
    let mut order = Vec::from_iter(starts.zip(0..));
    order.sort_unstable();
    order.into_iter().map(|(_, packet)| packet).collect()
}

/// Thins the video from packet `start` on, for several random choices of frames, and checks each
/// frame that is left. Returns how many reference pictures were dropped before a kept picture.
fn check_thinning(clips: &Clips, video: &Video, start: usize, random: &mut Rng) -> usize {
    let order = shown_order(&video.read().unwrap());
    let part = Video { record: video.record.clone(), packets: video.packets[start..].into() };
    let stream = part.read().unwrap();
    let from_key = Vec::from_iter(order.iter().skip_while(|&&at| at != start));
    let (mut videos, mut choices, mut dropped) = (vec![video.clone()], Vec::new(), 0);
    for count in [1, 2, 4, 8] {
        let wanted = (0..count).map(|_| **random.choice(&from_key).unwrap() - start);
        let kept = closure(&stream, &Vec::from_iter(wanted));
        let thinned = part.edited(stream.thin(&kept).unwrap());
        assert_eq!(thinned.read().unwrap().pictures.len(), thinned.packets.len());
        videos.push(thinned);
        let last = kept.iter().rposition(|&is_kept| is_kept).unwrap();
        let is_gone = |&at: &usize| !kept[at] && stream.packets[at].header.is_reference;
        dropped += (0..last).filter(is_gone).count();
        choices.push(kept);
    }
    let decoded = decode(clips, &videos);
    assert_eq!(decoded[0].len(), order.len());
    for (frames, kept) in decoded[1..].iter().zip(choices) {
        let is_kept = |&(_, &at): &(_, &usize)| at >= start && kept[at - start];
        let expected = decoded[0].iter().zip(&order).filter(is_kept).map(|(sum, _)| sum.clone());
        assert_eq!(*frames, Vec::from_iter(expected));
    }
    dropped
}

#[test]
fn what_x264_writes_decodes_the_same_when_thinned() {
    let (clips, mut random) = (Clips::default(), Rng::with_seed(0));
    for (name, options, loses_references) in [
        ("a.mp4", "-preset superfast".into(), true),
        ("a.h264", format!("{PYRAMID}:keyint=44:aud=1"), true),
        ("a.mp4", format!("{PYRAMID}:b-pyramid=strict:direct=temporal:slices=3"), true),
        ("a.mp4", format!("{PYRAMID}:interlaced=1:bframes=7:no-deblock=1"), true),
        ("a.mp4", format!("{PYRAMID}:weightp=2 -vf fade=in:0:70 -pix_fmt yuv444p10"), true),
        ("a.mp4", format!("{PYRAMID} -vf fade=in:0:70 -pix_fmt gray"), true),
        ("a.mp4", format!("{PYRAMID}:open-gop=1:keyint=44"), true),
        ("a.mp4", format!("{PYRAMID}:b-pyramid=none"), false),
        ("a.mp4", "-preset medium".into(), false),
        ("a.mp4", "-preset veryfast -tune zerolatency".into(), false),
    ] {
        println!("{options}");
        let video = Video::encode(&clips, name, 80, &options);
        for _ in test_support::rounds(1) {
            assert_eq!(check_thinning(&clips, &video, 0, &mut random) > 0, loses_references);
        }
    }
}

#[test]
fn an_open_group_is_thinned_without_its_leading_pictures() {
    let (clips, mut random) = (Clips::default(), Rng::with_seed(0));
    for references in [1, 3] {
        let options = format!("{PYRAMID}:open-gop=1:keyint=24:ref={references}");
        let mut video = Video::encode(&clips, "a.mp4", 70, &options);
        // The key frame is frame 24, and the three frames before it are decoded after it.
        assert!(check_thinning(&clips, &video, 21, &mut random) > 0);
        video.packets.drain(..21);
        let stream = video.read().unwrap();
        assert_eq!(stream.thin(&closure(&stream, &[2, 5])), None, "a leading picture is kept");
    }
}

/// Gives each picture other references at random, some explicit and some in the default order. The
/// samples then differ from those that were encoded, but the stream is still valid.
fn with_random_references(video: &Video, random: &mut Rng) -> Video {
    let (stream, mut held) = (video.read().unwrap(), vec![0]);
    let mut edits = vec![Edit::Keep];
    for AccessUnit { units, header, numbers } in &stream.packets[1..] {
        let [.., (unit, Some(slice))] = &units[..] else { panic!("a slice is expected") };
        let lists = slice.header.lists.iter().map(|list| {
            let named = if held.len() > list.len { random.usize(..=list.len) } else { list.len };
            Vec::from_iter((0..named).map(|_| numbers.frame - random.choice(&held).unwrap()))
        });
        let (lists, mut unmarks) = (Vec::from_iter(lists), Vec::new());
        if header.is_reference {
            let is_too_old = |frame: u32| numbers.frame - frame > 12;
            unmarks.extend(held.extract_if(.., |&mut old| is_too_old(old) || random.u8(..8) == 0));
            if held.len() == header.sequence.max_references as usize {
                unmarks.push(held.remove(random.usize(..held.len())));
            }
            held.push(numbers.frame);
        }
        let unmarks = Vec::from_iter(unmarks.into_iter().map(|old| numbers.frame - old));
        let lists = lists.into_iter().map(Vec::into_iter);
        let unit = slice.header.rewrite(unit, header.frame_num, lists, &unmarks).unwrap();
        edits.push(Edit::Replace(video.syntax().framed(&unit)));
    }
    video.edited(edits)
}

#[test]
fn random_hierarchies_decode_the_same_when_thinned() {
    let (clips, mut random) = (Clips::default(), Rng::with_seed(0));
    // Many B-frames are allowed and few used, which gives the order counts bits to spare.
    let pyramid = "bframes=16:b-adapt=1:b-bias=20";
    for options in ["bframes=0", pyramid, &format!("{pyramid}:ref=2:interlaced=1")] {
        let options = format!("{PYRAMID}:dpb-size=5:{options}");
        let video = Video::encode(&clips, "a.mp4", 60, &options);
        let check = |_| {
            check_thinning(&clips, &with_random_references(&video, &mut random), 0, &mut random)
        };
        assert!(test_support::rounds(2).map(check).sum::<usize>() > 0, "{options}");
    }
}

#[test]
fn a_frame_of_a_pyramid_needs_only_the_p_frames_and_its_own_branch() {
    let video = Video::encode(&Clips::default(), "a.mp4", 13, PYRAMID);
    let stream = video.read().unwrap();
    assert_eq!(shown_order(&stream), [0, 3, 2, 4, 1, 7, 6, 8, 5, 11, 10, 12, 9]);
    let kept = closure(&stream, &[12]);
    assert_eq!(Vec::from_iter((0..13).filter(|&at| kept[at])), [0, 1, 5, 9, 10, 12]);

    // Nothing is rewritten unless a kept picture follows a dropped reference.
    let edits = stream.thin(&closure(&stream, &[4, 5])).unwrap();
    let expected = |at| if [0, 1, 2, 4, 5].contains(&at) { Edit::Keep } else { Edit::Drop };
    assert_eq!(edits, Vec::from_iter((0..13).map(expected)));
    assert_eq!(stream.thin(&Vec::from_iter((0..13).map(|at| at != 1))), None, "it is needed");
}

#[test]
fn a_packet_is_needed_if_it_changes_what_the_decoder_remembers() {
    let video = Video::encode(&Clips::default(), "a.mp4", 9, PYRAMID);
    let set = h264_record_units(&video.record).unwrap()[1];
    let other_set = [set, &[0x80]].concat();
    let note = b"\x06\x05\x10 x264 - core 148\x80";
    for (unit, is_needed) in [(set, false), (&other_set, true), (note, true)] {
        let (unit, mut video) = (video.syntax().framed(unit), video.clone());
        video.packets[3].splice(..0, unit);
        assert_eq!(closure(&video.read().unwrap(), &[5])[3], is_needed);
    }
}

#[test]
fn streams_that_cannot_be_thinned_safely_are_not_read() {
    let clips = Clips::default();
    assert!(Video::encode(&clips, "a.mp4", 9, &format!("{PYRAMID}:cabac=0")).read().is_none());
    let video = Video::encode(&clips, "a.mp4", 9, PYRAMID);
    let is_read_after = |change: &dyn Fn(&mut Vec<Vec<u8>>)| {
        let mut video = video.clone();
        change(&mut video.packets);
        video.read().is_some()
    };
    let with_unit = |unit| is_read_after(&|packets| packets[3].extend(video.syntax().framed(unit)));
    assert!(with_unit(&[12, 0xff, 0x80]), "filler data");
    assert!(!with_unit(&[6, 19, 1, 0, 0x80]), "film grain");
    assert!(!with_unit(&[20, 1, 2, 3]), "a second view");
    assert!(!with_unit(&video.packets[4][4..]), "a second picture");
    assert!(!is_read_after(&|packets| drop(packets.remove(0))), "no key");
    assert!(!is_read_after(&|packets| drop(packets.remove(2))), "a lost reference");
    assert!(!is_read_after(&|packets| packets.insert(3, packets[3].clone())), "a repeat");
    assert!(!is_read_after(&|packets| packets[2].truncate(9)), "a cut");
}

/// Builds a unit from its header and its fields, where `u3` is the Exp-Golomb code for 3, and `101`
/// is three bits.
fn unit_of(header: u8, fields: &str) -> Vec<u8> {
    let mut bits = BitWriter::default();
    bits.put(header.into(), 8);
    for field in fields.split(' ') {
        match field.strip_prefix('u') {
            Some(number) => bits.code(number.parse().unwrap()),
            None => field.chars().for_each(|bit| bits.flag(bit == '1')),
        }
    }
    bits.put(0xffff, 16);
    Syntax::h264(&[]).framed(&escaped(bits.bytes()))
}

/// Builds a stream with headers that x264 does not write. It has three references and a four-bit
/// `frame_num`. `order` has the fields for the type of order count. Each slice's fields end with
/// its marking.
fn written(order: &str, slices: &[(u8, &str)]) -> Video {
    let sequence = format!("01001101 00000000 00011110 u0 u0 {order} u3 0 u0 u0 0 0 1 0 0");
    let sets = [unit_of(0x67, &sequence), unit_of(0x68, "u0 u0 1 0 u0 u0 u0 0 00 u0 u0 u0 0 0 0")];
    let slice = |&(header, fields): &(u8, &str)| unit_of(header, &format!("u0 {fields}"));
    Video { record: sets.concat(), packets: slices.iter().map(slice).collect() }
}

#[test]
fn fields_long_term_references_and_resets_are_not_read() {
    let is_read = |key, next| written("u2", &[(0x65, key), (0x41, next)]).read().is_some();
    let (key, next) = ("u7 u0 0000 0 u0 0 0", "u5 u0 0001 0 0 1 u0 u0 u3 1 u1 u0 u0");
    assert!(is_read(key, next));
    assert!(!is_read("u7 u0 0000 0 u0 0 1", next), "a long-term key");
    for (next, what) in [
        ("u5 u0 0001 1 0 0 0 0", "a field"),
        ("u3 u0 0001 0 0 0 0", "a switching slice"),
        ("u5 u0 0001 0 0 1 u2 u0 u3 0", "a long-term entry"),
        ("u5 u0 0001 0 0 1 u0 u1 u3 0", "an entry that is not held"),
        ("u5 u0 0001 0 1 u1 0 0", "a list that is too long"),
        ("u5 u0 0001 0 0 0 1 u1 u1 u0", "unmarking a picture that is not held"),
        ("u5 u0 0001 0 0 0 1 u5 u0", "a reset"),
        ("u5 u0 0001 0 0 0 1 u6 u0 u0", "a long-term marking"),
    ] {
        assert!(!is_read(key, next), "{what}");
    }
}

#[test]
fn a_gap_is_found_after_fields_long_term_references_and_resets() {
    let key = (0x65, "u7 u0 0000 0 u0 0 1");
    let frame = |frame_num: u32| format!("u5 u0 {frame_num:04b} 0 0 0 0");
    for (slices, next) in [
        (&["u5 u0 0001 1 0 0 0 0", "u7 u0 0001 1 1 0"][..], 2),
        (&["u5 u0 0001 0 0 1 u2 u0 u3 0"], 2),
        (&["u5 u0 0001 0 0 0 1 u3 u0 u1 u6 u0 u0"], 2),
        (&["u5 u0 0001 0 0 0 0", "u5 u0 0010 0 0 0 1 u5 u0"], 1),
    ] {
        for (frame_num, flaw) in [(next, None), (next + 1, Some(Flaw::MissingReference))] {
            let last = frame(frame_num);
            let later = slices.iter().copied().chain([&*last]).map(|fields| (0x41, fields));
            let video = written("u2", &Vec::from_iter([key].into_iter().chain(later)));
            let mut checker = super::continuity(video.syntax(), &video.record).unwrap();
            let flaws = Vec::from_iter(video.packets.iter().map(|packet| checker.flaw(packet)));
            assert_eq!(flaws, [vec![None; slices.len() + 1], vec![flaw]].concat(), "{slices:?}");
        }
    }
}

#[test]
fn a_stream_is_not_thinned_if_its_pictures_would_lose_their_order() {
    let is_thinned = |order, slices: &[(u8, &str)], kept: &[bool]| {
        let video = written(order, slices);
        video.read().unwrap().thin(kept).is_some()
    };
    // Two pictures in a row that are not references would get the same order count.
    let key = (0x65, "u7 u0 0000 0 u0 0 0");
    let (first, between) = ((0x01, "u5 u0 0001 0 0 0"), (0x41, "u5 u0 0001 0 0 0 0"));
    let slices = [key, first, between, (0x01, "u5 u0 0010 0 0 1 u0 u1 u3")];
    assert!(is_thinned("u2", &slices, &[true, false, false, true]));
    assert!(!is_thinned("u2", &slices, &[true, true, false, true]));

    // Two IDR pictures in a row would look like one.
    assert!(is_thinned("u2", &[key, between, (0x65, "u7 u0 0000 0 u1 0 0")], &[true, false, true]));
    assert!(!is_thinned("u2", &[key, between, key], &[true, false, true]));

    // Four bits of order count span a step of 8, but not one of 10.
    for (low_bits, expected) in [("1000", true), ("1010", false)] {
        let last = format!("u5 u0 0010 0 {low_bits} 0 1 u0 u1 u3 0");
        let slices =
            [(0x65, "u7 u0 0000 0 u0 0000 0 0"), (0x41, "u5 u0 0001 0 0100 0 0 0"), (0x41, &last)];
        assert_eq!(is_thinned("u0 u0", &slices, &[true, false, true]), expected);
    }
}

#[test]
fn the_two_lists_differ_even_if_all_references_are_in_the_past() {
    let slices = [
        (0x65, "u7 u0 0000 0 u0 0000 0 0"),
        (0x41, "u5 u0 0001 0 0010 0 0 0"),
        (0x01, "u6 u0 0010 0 0100 1 0 0 0"),
    ];
    assert_eq!(context(&written("u0 u0", &slices).read().unwrap(), 2).0, [(1, 2), (0, 0)]);
}

#[test]
fn a_picture_is_needed_if_its_marking_decides_a_default_list() {
    let needs_of_last = |marking: &str| {
        let unmarker = format!("u5 u0 0010 0 1000 0 1 u0 u1 u3 {marking}");
        let slices = [
            (0x65, "u7 u0 0000 0 u0 0000 0 0"),
            (0x41, "u5 u0 0001 0 0010 0 0 0"),
            (0x41, &unmarker),
            (0x41, "u5 u0 0011 0 0110 0 1 u0 u2 u3 0"),
            (0x01, "u6 u0 0100 0 0100 1 0 0 0"),
        ];
        written("u0 u0", &slices).read().unwrap().pictures[4].needs.clone()
    };
    assert_eq!(needs_of_last("0"), [1, 3]);
    assert_eq!(needs_of_last("1 u1 u0 u0"), [0, 2, 3], "picture 2 takes picture 1 out");
}

/// The values that decoding a picture derives from other pictures' headers.
fn context(stream: &Stream, at: usize) -> (Vec<(usize, i64)>, i64) {
    let slices = stream.packets[at].units.iter().filter_map(|(_, slice)| slice.as_ref());
    let entries = slices.flat_map(|slice| slice.lists.iter().flatten().flatten());
    (entries.map(|of| (of.picture, of.order)).collect(), stream.packets[at].numbers.top_order)
}

#[test]
fn a_damaged_header_of_a_dropped_picture_changes_no_kept_one() {
    let (clips, mut random) = (Clips::default(), Rng::with_seed(0));
    for options in ["ref=1", "ref=1:b-pyramid=strict", "ref=3"] {
        let mut video = Video::encode(&clips, "a.mp4", 21, &format!("{PYRAMID}:{options}"));
        video.packets.iter_mut().skip(1).for_each(|packet| {
            // The samples are not read, and short packets are quicker to copy.
            *packet = Syntax::h264(&video.record).framed(&packet[4..packet.len().min(40)]);
        });
        let sound = video.read().unwrap();
        for _ in test_support::rounds(4000) {
            let mut video = video.clone();
            let damaged = random.usize(1..20);
            let wanted = random.usize(damaged + 1..21.min(damaged + 8));
            video.packets.truncate(wanted + 1);
            video.packets[damaged][random.usize(4..12)] ^=
                if random.bool() { 1 << random.u8(..8) } else { random.u8(1..) };
            let Some(stream) = video.read() else { continue };
            let kept = closure(&stream, &[wanted]);
            let is_unnoticed = !kept[damaged] && stream.thin(&kept).is_some();
            for at in (0..=wanted).filter(|&at| kept[at] && is_unnoticed) {
                assert_eq!(context(&stream, at), context(&sound, at), "{options} {damaged} {at}");
            }
        }
    }
}

#[test]
fn fuzz_reading_and_thinning() {
    // Each input is a list of length-prefixed packets, with the parameter sets in the first.
    let (clips, framing) = (Clips::default(), Syntax::h264(&[1, 0, 0, 0, 0]));
    let sample = |options: &str| {
        let video = Video::encode(&clips, "a.h264", 14, &format!("{PYRAMID}:{options}"));
        let short_packet = |packet: &Vec<u8>| {
            let starts = video.syntax().units(packet).map(|unit| &unit[..unit.len().min(28)]);
            framing.framed(&Vec::from_iter(starts.flat_map(|unit| video.syntax().framed(unit))))
        };
        video.packets.iter().flat_map(short_packet).collect()
    };
    let samples = ["keyint=9", "ref=3:weightp=2:interlaced=1", "bframes=0:slices=2"].map(sample);
    test_support::fuzz(&samples, |bytes| {
        let packets = Vec::from_iter(framing.units(bytes));
        std::hint::black_box(read(Syntax::h264(bytes), bytes, &packets).is_some());
        let Some(stream) = Reader::read(Syntax::h264(&[]), &[], &packets) else { return false };
        for wanted in 0..packets.len() {
            std::hint::black_box(stream.thin(&closure(&stream, &[wanted / 2, wanted])));
        }
        true
    });
}
