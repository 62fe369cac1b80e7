//! Damage is an error, and never moves or silences other sound.

use std::ops::Range;

use test_support::{Clips, rounds};
use video_frame::{Error, ErrorKind};

use super::{DITHER, RATE, chirps, encode, error_share, open, samples, whole};

#[test]
fn later_sound_keeps_its_time_where_the_amount_lost_is_known() {
    let clips = Clips::default();
    let files = "a.flac,a.mp3,a.ogg,-c:a flac -cluster_time_limit 200 a.mka,-c:a alac a.m4a,-c:a aac -aac_pns 0 a.ts";
    for name in files.split(',') {
        let mut bytes = encode(&clips, &format!("{} {name}", chirps(5.0)));
        let (all, start) = (whole(&bytes).unwrap(), bytes.len() * 2 / 5);
        let len = bytes.len() / 25;
        bytes[start..][..len].fill(0xff);
        let audio = open(&bytes).unwrap();
        let error = samples(&audio, 0, 5 * RATE).unwrap_err();
        assert!(matches!(error, Error::Sound { seconds: 0.9..2.6, .. }), "{name}: {error}");
        for range in [4 * RATE..5 * RATE, 0..RATE / 2] {
            let expected = [&all[0][range.clone()], &all[1][range.clone()]].concat();
            assert!(samples(&audio, range.start, range.end).expect(name) == expected, "{name}");
        }
    }
}

#[test]
fn all_that_follows_is_an_error_where_it_is_not() {
    let clips = Clips::default();
    for name in ["-write_xing 0 a.mp3", "a.aac", "a.ac3"] {
        let file = encode(&clips, &format!("{} {name}", chirps(3.0)));
        let packets = clips.packets(name.rsplit(' ').next().unwrap());
        let frames = packets[40].start..packets[44].start;
        for lost in [frames.clone(), frames.start + 99..frames.end + 50] {
            let mut bytes = file.clone();
            bytes[lost].fill(0);
            let audio = open(&bytes).unwrap();
            samples(&audio, 0, RATE / 2).unwrap();
            let outcome = samples(&audio, 2 * RATE, 2 * RATE + 10);
            assert!(matches!(outcome, Err(Error::Sound { .. })), "{name}");
        }
    }
}

#[test]
fn damage_to_the_first_packet_moves_nothing() {
    let clips = Clips::default();
    for name in
        ["a.flac", "a.mp3", "a.ogg", "-c:a flac -cluster_time_limit 200 a.mka", "-c:a alac a.m4a"]
    {
        let mut bytes = encode(&clips, &format!("{} {name}", chirps(3.0)));
        let (all, first) =
            (whole(&bytes).unwrap(), clips.packets(name.rsplit(' ').next().unwrap())[0].start);
        bytes[first - if name.ends_with("mka") { 8 } else { 0 }..][..40].fill(0xff);
        let audio = open(&bytes).expect(name);
        assert!(matches!(samples(&audio, 0, 99), Err(Error::Sound { .. })), "{name}");
        let got = samples(&audio, 2 * RATE, 3 * RATE).expect(name);
        assert!(got[..RATE] == all[0][2 * RATE..], "{name}");
    }
}

const PICTURES: &str = "-f lavfi -i testsrc2=s=96x64:r=25:d=3";

/// The positions of the transport packets that start an audio PES packet, in a stream from FFmpeg's
/// muxer.
fn sound_starts(stream: &[u8]) -> Vec<usize> {
    (0..stream.len()).step_by(188).filter(|&at| stream[at + 1..at + 3] == [0x41, 1]).collect()
}

#[test]
fn sound_lost_at_either_end_of_a_transport_stream_is_an_error() {
    let clips = Clips::default();
    let file = encode(&clips, &format!("{PICTURES} {} a.ts", chirps(3.0)));
    let (all, starts) = (whole(&file).unwrap(), sound_starts(&file));
    let without = |packet: usize| {
        let mut bytes = file.clone();
        bytes[starts[packet]..][..2 * 188].fill(0);
        open(&bytes).unwrap()
    };
    for (packet, lost) in [(0, 0), (starts.len() - 1, 3 * RATE - 100)] {
        let audio = without(packet);
        assert!(matches!(samples(&audio, lost, lost + 99), Err(Error::Sound { .. })), "{packet}");
        let got = samples(&audio, RATE, 2 * RATE).unwrap();
        assert!(error_share(&got[..RATE], &all[0][RATE..2 * RATE]) <= DITHER);
    }
}

#[test]
fn what_follows_a_loss_in_avi_or_mxf_is_an_error() {
    let clips = Clips::default();
    // Each file, with the bytes that start its audio packets.
    let files: [(&str, &[u8]); 2] =
        [("-c:a libmp3lame a.avi", b"01wb"), ("a.mxf", b"\x0d\x01\x03\x01\x16\x01")];
    for (name, mark) in files {
        let file = encode(&clips, &format!("{PICTURES} {} {name}", chirps(3.0)));
        let all = whole(&file).unwrap();
        let starts = Vec::from_iter((0..file.len()).filter(|&at| file[at..].starts_with(mark)));
        let mut harmed = Vec::new();
        for pair in starts[40..44].windows(2) {
            // Removing the bytes from one packet to the same offset in the next leaves every length
            // field consistent.
            for removed in [pair[0] + 50..pair[1] + 50, pair[0] + 50..pair[0] + 150] {
                harmed.push([&file[..removed.start], &file[removed.end..]].concat());
            }
        }
        if name == "a.mxf" {
            harmed.push(file.clone());
            harmed.last_mut().unwrap()[starts[40] + 50..starts[43]].fill(0x55);
        }
        for bytes in harmed {
            let (audio, mut refused) = (open(&bytes).unwrap(), 0);
            for start in (0..RATE * 5 / 2).step_by(WINDOW) {
                match samples(&audio, start, start + WINDOW) {
                    Ok(got) => {
                        assert!(got[..WINDOW] == all[0][start..][..WINDOW], "{name}: {start}")
                    }
                    Err(Error::Sound { .. }) if start >= RATE / 2 => refused += 1,
                    Err(error) => panic!("{name}: {error}"),
                }
            }
            assert!(refused > 0, "{name}");
        }
    }
}

/// Each file, and whether checksums cover all of its sound.
const FILES: [(&str, bool); 17] = [
    ("a.flac", true),
    ("a.ogg", true),
    ("a.opus", true),
    ("a.ac3", true),
    ("-c:a flac -cluster_time_limit 300 flac.mka", true),
    ("-c:a ac3 ac3.ts", true),
    ("a.mp3", false),
    ("-q:a 4 variable.mp3", false),
    ("-write_xing 0 bare.mp3", false),
    ("-aac_pns 0 a.aac", false),
    ("-aac_pns 0 -movflags faststart a.m4a", false),
    ("-cluster_time_limit 300 a.webm", false),
    ("-c:a aac -aac_pns 0 a.flv", false),
    ("-c:a aac -aac_pns 0 aac.ts", false),
    ("a.mpg", false),
    ("a.avi", false),
    ("-aac_pns 0 -movflags empty_moov -frag_duration 500000 fragments.m4a", false),
];
const SECONDS: usize = 6;
const WINDOW: usize = RATE / 8;

/// Overwrites or removes some bytes, or truncates the file. Returns the affected range, and whether
/// the file still has its end.
fn harm(bytes: &mut Vec<u8>, can_shrink: bool, random: &mut fastrand::Rng) -> (Range<usize>, bool) {
    let start = random.usize(bytes.len() / 4..bytes.len() * 3 / 4);
    let most = bytes.len() >> random.usize(4..12);
    let place = start..start + random.usize(1..=most);
    match random.u8(..4) {
        0 => bytes[place.clone()].fill(0),
        1 if can_shrink => drop(bytes.drain(place.clone())),
        1 | 2 => bytes[place.clone()].fill_with(|| random.u8(..)),
        _ => {
            bytes.truncate(start);
            return (start..start, false);
        }
    }
    (place, true)
}

#[test]
fn a_harmed_file_gives_the_right_samples_at_the_right_time_or_an_error() {
    let clips = Clips::default();
    clips.ffmpeg(&format!(
        "{} {}",
        chirps(SECONDS as f64),
        FILES.map(|(words, _)| words).join(" ")
    ));
    let files = FILES.map(|(words, is_checked)| {
        let name = words.rsplit(' ').next().unwrap();
        let bytes = std::fs::read(clips.path(name)).unwrap();
        (name, is_checked, whole(&bytes).unwrap(), bytes)
    });
    let (mut right, mut refused) = (0, 0);
    for round in rounds(8 * FILES.len() as u64) {
        let (name, is_checked, all, original) = &files[round as usize % files.len()];
        let (mut bytes, mut random) = (original.clone(), fastrand::Rng::with_seed(round));
        // Some files never have bytes removed. An MP4's table would point at other bytes, which
        // damages everything that follows. And a file without a frame count shows no trace if a few
        // whole frames are removed.
        let can_shrink =
            !name.ends_with("m4a") && !["a.aac", "a.ac3", "bare.mp3", "a.avi"].contains(name);
        let (place, has_end) = harm(&mut bytes, can_shrink, &mut random);
        // No codec detects every change to its data, so the time around the damaged bytes is
        // exempt.
        let time = |byte: usize| byte * SECONDS * RATE / original.len();
        let exempt = time(place.start).saturating_sub(RATE * 3 / 4)..time(place.end) + RATE;
        let context = format!("round {round}: {name}, bytes {place:?} of {}", original.len());
        let audio = match open(&bytes) {
            Err(error) if error.kind() == ErrorKind::InvalidData => continue,
            outcome => outcome.expect(&context),
        };
        let mut starts = Vec::from_iter((0..SECONDS * RATE).step_by(WINDOW));
        starts.rotate_left(random.usize(..SECONDS * RATE / WINDOW));
        for start in starts {
            // A file that states no length may be cut between two packets, and then looks complete.
            let may_end = !has_end && !audio.metadata().is_truncated;
            match samples(&audio, start, start + WINDOW) {
                Err(Error::Sound { .. } | Error::Truncated { .. }) => refused += 1,
                Err(Error::TimeOutOfRange { .. }) if may_end => {}
                Err(error) => panic!("{context}: {error}"),
                Ok(got) => {
                    let len = got.len() / 2;
                    assert!(len == WINDOW || may_end, "{context}: {len} samples at {start}");
                    let share = error_share(
                        &got,
                        &[&all[0][start..][..len], &all[1][start..][..len]].concat(),
                    );
                    let is_exempt = !is_checked
                        && has_end
                        && exempt.contains(&start)
                        && got.iter().any(|&sample| sample != 0.0);
                    assert!(share <= DITHER || is_exempt, "{context}: off by {share} at {start}");
                    right += 1;
                }
            }
        }
    }
    assert!(refused > 0 && right > refused, "{right} ranges were right, and {refused} refused");
}
