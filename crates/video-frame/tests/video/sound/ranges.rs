//! Any range has the same samples as a decode of the whole stream, and its cost depends only on its
//! own length.

use std::f64::consts::TAU;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use test_support::{Clips, passes_in_forked_child};
use video_frame::{AudioDecoder, AudioOptions, ErrorKind, Queue, Source};

use super::{DITHER, RATE, chirps, encode, error_share, played, samples};

/// Each file, and how much a range may differ from a decode of the whole stream. Opus converges
/// gradually after a restart, so a few `f32` roundings remain.
const FILES: [(&str, f32); 19] = [
    ("a.wav", 0.0),
    ("a.flac", 0.0),
    ("a.mp3", 0.0),
    ("-ar 16000 -b:a 8k low.mp3", 0.0),
    ("a.ogg", 0.0),
    ("-c:a flac a.oga", 0.0),
    ("-aac_pns 0 a.m4a", 0.0),
    ("-aac_pns 0 a.aac", 0.0),
    ("-c:a aac -aac_pns 0 a.mka", 0.0),
    ("-c:a aac -aac_pns 0 aac.ts", 0.0),
    ("-c:a alac alac.m4a", 0.0),
    ("-c:a libvorbis vorbis.webm", 0.0),
    ("-c:a pcm_s24le a.mov", 0.0),
    ("-c:a adpcm_ms adpcm.wav", 0.0),
    ("a.wv", 0.0),
    ("a.opus", 1e-12),
    ("a.webm", 1e-12),
    ("a.ac3", DITHER),
    ("a.ts", DITHER),
];

#[test]
fn any_range_is_exact_to_the_sample() {
    let (clips, mut random) = (Clips::default(), fastrand::Rng::with_seed(4));
    clips.ffmpeg(&format!("{} {}", chirps(3.0), FILES.map(|(words, _)| words).join(" ")));
    for (words, bound) in FILES {
        let name = words.rsplit(' ').next().unwrap();
        let audio = AudioDecoder::open(clips.path(name)).unwrap();
        let (all, played) = (samples(&audio, 0, 9 * RATE).unwrap(), played(&clips, name));
        // Some versions of the `ffmpeg` program keep the padding at the end.
        let len = all.len() / 2;
        assert!(len >= 3 * audio.metadata().sample_rate as usize, "{name}: {len}");
        // The program may be a different version from our libraries, and its transforms may round
        // differently.
        let share = error_share(&all, &played.each_ref().map(|channel| &channel[..len]).concat());
        assert!(share <= bound.max(1e-12), "{name} is off by {share}");

        for rate in [audio.metadata().sample_rate, 22_050, 48_001] {
            let audio = AudioOptions::new().sample_rate(rate).open(clips.path(name)).unwrap();
            let all = samples(&audio, 0, 9 * RATE).unwrap();
            let len = all.len() / 2;
            for _ in 0..6 {
                let start = random.usize(..len - 5000);
                let end = len.min(start + random.usize(5000..9000));
                let expected = [&all[start..end], &all[len..][start..end]].concat();
                let share = error_share(&samples(&audio, start, end).unwrap(), &expected);
                assert!(share <= bound, "{name} at {rate} Hz: {start}..{end} is off by {share}");
            }
        }
    }
}

#[test]
fn batches_and_repeated_requests_have_the_very_same_noise() {
    let clips = Clips::default();
    clips.ffmpeg("-f lavfi -i anoisesrc=d=2:seed=1 -b:a 32k a.m4a a.ac3 a.opus a.wma");
    for name in ["a.m4a", "a.ac3", "a.opus", "a.wma"] {
        let audio = AudioOptions::new().sample_rate(44_100).open(clips.path(name)).unwrap();
        let (part, all) = (samples(&audio, 50_000, 70_000).unwrap(), samples(&audio, 0, 99_000));
        assert!(samples(&audio, 50_000, 70_000).unwrap() == part, "{name}");
        let stream = audio.stream(.., &Queue::cpu()).unwrap().batch_size(777);
        let (shape, all) = (stream.shape(), all.unwrap());
        let joined = stream.flat_map(|batch| batch.unwrap().data.to_vec::<f32>().unwrap());
        assert!(shape == [1, all.len()] && Vec::from_iter(joined) == all, "{name}");
    }
}

/// Counts the bytes that are read, and makes reads fail while `is_broken` is set.
#[derive(Default)]
struct Meter {
    bytes: AtomicUsize,
    is_broken: AtomicBool,
}

struct Metered(Cursor<Vec<u8>>, Arc<Meter>);

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_broken.load(Ordering::Relaxed) {
            return Err(io::Error::other("the disk is gone"));
        }
        self.0.read(buffer).inspect(|&count| _ = self.1.bytes.fetch_add(count, Ordering::Relaxed))
    }
}

impl Seek for Metered {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        self.0.seek(target)
    }
}

#[test]
fn a_range_reads_only_its_own_part_and_a_failed_read_is_no_end() {
    let clips = Clips::default();
    let noise = "-f lavfi -i anoisesrc=d=40:seed=1";
    for words in [
        "a.wav",
        "a.flac",
        "-b:a 320k -compression_level 9 a.mp3",
        "-c:a flac a.mka",
        "-c:a flac a.oga",
        "-c:a alac a.m4a",
        "-b:a 384k a.ts",
    ] {
        let (bytes, meter) =
            (encode(&clips, &format!("{noise} {words}")), Arc::new(Meter::default()));
        let size = bytes.len();
        let audio =
            AudioDecoder::open(Source::reader(Metered(Cursor::new(bytes), Arc::clone(&meter))));
        let audio = audio.unwrap();
        meter.is_broken.store(true, Ordering::Relaxed);
        assert_eq!(samples(&audio, 0, 99 * RATE).unwrap_err().kind(), ErrorKind::Io, "{words}");
        meter.is_broken.store(false, Ordering::Relaxed);

        // The first request builds the index of packets.
        samples(&audio, 39 * RATE, 40 * RATE).unwrap();
        for second in [35, 30, 37, 20] {
            meter.bytes.store(0, Ordering::Relaxed);
            assert_eq!(samples(&audio, second * RATE, (second + 1) * RATE).unwrap().len(), RATE);
            let read = meter.bytes.load(Ordering::Relaxed);
            assert!(read < size / 5, "{words}: {read} of {size} bytes for second {second}");
        }
    }
}

#[test]
fn resampling_keeps_the_phase_and_mixing_takes_the_mean() {
    let clips = Clips::default();
    clips.ffmpeg("-f lavfi -i aevalsrc=sin(2*PI*440*t)|0:s=44100:d=1 -c:a pcm_f32le tone.wav");
    let audio = AudioOptions::new().sample_rate(16_000).channels(1).open(clips.path("tone.wav"));
    let audio = audio.unwrap();
    let whole = samples(&audio, 0, 99_000).unwrap();
    assert_eq!(whole.len(), 16_000);
    for (at, &sample) in whole.iter().enumerate().take(15_900).skip(100) {
        let expected = (TAU * 440.0 * at as f64 / 16_000.0).sin() / 2.0;
        // The filter's ripple is below -80 dB. A shift of one sample would be 0.09.
        assert!((f64::from(sample) - expected).abs() < 1e-4, "{at}: {sample} for {expected}");
    }
    assert!(passes_in_forked_child(|| assert_eq!(
        samples(&audio, 777, 999).unwrap(),
        whole[777..999]
    )));
}

#[test]
fn a_request_that_cannot_be_met_has_an_error_of_its_kind() {
    let clips = Clips::default();
    clips.ffmpeg(&format!("{} a.wav", chirps(2.0)));
    let audio = AudioDecoder::open(clips.path("a.wav")).unwrap();
    let range = |start: f64, end| audio.samples(start..end, &Queue::cpu()).unwrap_err().kind();
    assert_eq!([range(2.0, 3.0), range(-1.0, 1.0)], [ErrorKind::OutOfRange; 2]);
    assert_eq!([range(1.0, 0.5), range(f64::NAN, 1.0)], [ErrorKind::InvalidArgument; 2]);
    let new = AudioOptions::new;
    for options in [new().channels(0), new().channels(999), new().sample_rate(0), new().stream(1)] {
        let error = options.open(clips.path("a.wav")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
    }
    let silent = AudioDecoder::open(clips.encode("clip.mp4", 2, "")).unwrap_err();
    assert!(silent.to_string().ends_with("it has no audio stream"), "{silent}");
}
