//! Files as they occur in practice: padded, tagged, concatenated and truncated.

use test_support::Clips;
use video_frame::{AudioOptions, ContainerMetadata, Error, Queue, Source};

use super::{DITHER, RATE, chirps, encode, error_share, open, samples, whole};

/// An ID3v2 tag with a title, and then padding.
fn id3(len: usize) -> Vec<u8> {
    let size = [21, 14, 7, 0].map(|shift| (len >> shift & 127) as u8);
    let mut tag = [&b"ID3\x03\0\0"[..], &size, b"TIT2\0\0\0\x05\0\0\0Song"].concat();
    tag.resize(10 + len, 0);
    tag
}

fn id3v1() -> Vec<u8> {
    format!("{:\0<128}", "TAGSong").into_bytes()
}

fn junk(len: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(7);
    Vec::from_iter((0..len).map(|_| random.u8(..)))
}

#[test]
fn stated_padding_is_trimmed() {
    let clips = Clips::default();
    let files = [
        "a.m4a",
        "a.mp3",
        "a.opus",
        "a.ogg",
        "a.webm",
        "-c:a libopus opus.mp4",
        "-c:a libmp3lame mp3.mp4",
    ];
    // This length is not a whole number of packets, nor of milliseconds.
    let (source, len) = (chirps(1.00125), RATE + 60);
    let original =
        whole(&encode(&clips, &format!("{source} {} -c:a pcm_f32le a.wav", files.join(" "))))
            .unwrap();
    for name in files.map(|words| words.rsplit(' ').next().unwrap()) {
        let got = whole(&std::fs::read(clips.path(name)).unwrap()).unwrap();
        assert_eq!(got[0].len(), len, "{name}");
        // The codecs' own error is far below this bound, whereas a shift by one packet would be far
        // above it.
        assert!(error_share(&got[0], &original[0]) < 0.02, "{name}");
    }
}

#[test]
fn tags_and_junk_around_the_sound_change_nothing() {
    let clips = Clips::default();
    for name in ["a.mp3", "a.aac", "a.ac3", "a.flac", "a.ogg", "a.opus", "a.wav"] {
        let file = encode(&clips, &format!("{} {name}", chirps(1.0)));
        let expected = whole(&file).unwrap();
        let extras = [id3(100), id3(1_200_000), id3v1(), vec![0; 700], junk(3000)];
        for (number, extra) in extras.iter().enumerate() {
            for bytes in [[&extra[..], &file].concat(), [&file[..], extra].concat()] {
                let context =
                    format!("{name} with extra {number}, at the end: {}", bytes.starts_with(&file));
                assert!(whole(&bytes).expect(&context) == expected, "{context}");
                assert!(!open(&bytes).unwrap().metadata().is_truncated, "{context}");
            }
        }
        let container = |bytes: Vec<u8>| ContainerMetadata::read(Source::bytes(bytes)).unwrap();
        let tagged = container([id3(1_200_000), file.clone()].concat());
        assert_eq!(tagged.format, container(file).format);
        assert!(name != "a.mp3" || tagged.tags["title"] == "Song");
    }
}

#[test]
fn files_that_are_joined_end_to_end_are_read_whole() {
    let clips = Clips::default();
    for name in ["a.mp3", "-aac_pns 0 a.aac", "a.ac3", "a.flac", "a.ogg", "a.opus", "a.wav"] {
        let [first, second] =
            [0.9, 0.7].map(|seconds| encode(&clips, &format!("{} {name}", chirps(seconds))));
        let [one, two] = [&first, &second].map(|file| whole(file).unwrap().remove(0));
        for between in [Vec::new(), [id3v1(), id3(5000)].concat(), vec![0; 333], junk(1001)] {
            let (bytes, context) =
                ([&first[..], &between, &second].concat(), format!("{name}, {}", between.len()));
            let got = whole(&bytes).expect(&context).remove(0);
            assert_eq!(got.len(), one.len() + two.len(), "{context}");
            assert!(got[..one.len()] == one, "{context}");
            // Where nothing marks the join, the first packet after it overlaps the last before it.
            let share = error_share(&got[one.len() + 1536..], &two[1536..]);
            assert!(share <= if name == "a.ac3" { DITHER } else { 0.0 }, "{context}: {share}");
            assert!(!open(&bytes).unwrap().metadata().is_truncated, "{context}");
        }
    }
}

#[test]
fn joined_files_of_other_rates_and_channels_take_those_of_the_first() {
    let clips = Clips::default();
    for name in ["a.mp3", "a.flac", "a.ogg", "a.wav", "-c:a flac a.mka"] {
        let [first, second] = ["", "-ar 22050 -ac 1"]
            .map(|options| encode(&clips, &format!("{} {options} {name}", chirps(1.0))));
        let alone = AudioOptions::new()
            .sample_rate(RATE as u32)
            .channels(2)
            .open(Source::bytes(second.clone()));
        let joined = [first, second].concat();
        assert_eq!(whole(&joined).unwrap()[0].len(), 2 * RATE, "{name}");
        let got = samples(&open(&joined).unwrap(), RATE + 9000, RATE + 20_000).unwrap();
        assert!(got == samples(&alone.unwrap(), 9000, 20_000).unwrap(), "{name}");
    }
}

#[test]
fn junk_between_frames_is_passed_over_where_the_count_shows_no_loss() {
    let clips = Clips::default();
    let file = encode(&clips, &format!("{} a.mp3", chirps(1.0)));
    let (before, after) = file.split_at(clips.packets("a.mp3")[20].start);
    assert!(whole(&[before, &junk(2000), after].concat()).unwrap() == whole(&file).unwrap());
}

#[test]
fn a_cut_file_says_so_and_has_no_end_unless_that_is_allowed() {
    let clips = Clips::default();
    let files = "a.mp3,-write_xing 0 bare.mp3,a.aac,a.ac3,a.flac,a.wav,a.aiff,a.ogg,a.opus,a.webm,a.ts,a.wv,-movflags faststart a.m4a";
    for name in files.split(',') {
        let file = encode(&clips, &format!("{} {name}", chirps(3.0)));
        let (all, cut) = (whole(&file).unwrap(), &file[..(file.len() * 2 / 3) | 1]);
        let audio = open(cut).unwrap();
        assert!(
            audio.metadata().is_truncated && !open(&file).unwrap().metadata().is_truncated,
            "{name}"
        );
        assert!(samples(&audio, 0, 9000).unwrap()[..9000] == all[0][..9000], "{name}");
        for outcome in [whole(cut).map(drop), samples(&audio, RATE, 3 * RATE).map(drop)] {
            assert!(
                matches!(outcome, Err(Error::Truncated { seconds: 0.9..2.4, .. })),
                "{name}: {outcome:?}"
            );
        }
        let allowed = AudioOptions::new().allow_truncated(true).open(Source::bytes(cut.to_vec()));
        let there = allowed.unwrap().samples(.., &Queue::cpu()).expect(name).data;
        let len = there.shape()[1];
        assert!(len > 40_000 && there.to_vec::<f32>().unwrap()[..len] == all[0][..len], "{name}");
    }
}

#[test]
fn a_file_that_was_written_to_a_pipe_is_whole() {
    let clips = Clips::default();
    for format in ["wav", "flac", "au", "caf"] {
        let file = clips.ffmpeg(&format!("{} -f {format} -", chirps(1.0)));
        assert_eq!(whole(&file).expect(format)[0].len(), RATE, "{format}");
    }
}
