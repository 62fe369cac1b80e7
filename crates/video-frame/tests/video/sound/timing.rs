//! Sound shares the clock of the video, and follows its timestamps.

use std::fs;

use test_support::Clips;
use video_frame::{AudioDecoder, Queue, VideoDecoder};

use super::{RATE, chirps, encode, played, samples, whole};

/// The `ffmpeg` input options for a film with 25 frames per second, and a click at frame 10 of each
/// second.
fn film(seconds: u32) -> String {
    let clicks = "between(mod(t\\,1)\\,0.4\\,0.41)*cos(6283*t)*0.8+sin(999*t)/99";
    format!(
        "-f lavfi -i testsrc2=s=64x48:r=25:d={seconds} -f lavfi -i aevalsrc={clicks}:s={RATE}:d={seconds}"
    )
}

/// The times at which the clicks start.
fn clicks(bytes: &[u8]) -> Vec<f64> {
    let mut times: Vec<f64> = Vec::new();
    for (at, sample) in whole(bytes).unwrap()[0].iter().enumerate() {
        let time = at as f64 / RATE as f64;
        if sample.abs() > 0.4 && times.last().is_none_or(|last| time > last + 0.1) {
            times.push(time);
        }
    }
    times
}

#[test]
fn time_zero_is_the_first_frame() {
    let clips = Clips::default();
    let open_groups = "-c:v libx264 -g 25 -x264-params open-gop=1:scenecut=0 -c:a aac";
    let ts = encode(
        &clips,
        &format!(
            "{} {open_groups} a.mp4 -bf 2 a.avi -bf 2 a.mpg -bf 2 a.mxf {open_groups} a.ts",
            film(4)
        ),
    );
    fs::write(clips.path("late.ts"), &ts[ts.len() / 188 / 3 * 188..]).unwrap();
    clips.ffmpeg("-i a.mp4 -c copy a.mkv -c copy a.flv -ss 1.3 -c copy keys.mp4 -ss 1.3 -c copy -copyinkf any.mkv");
    clips.ffmpeg("-ss 1.3 -i a.mp4 -c copy edited.mp4");
    clips.ffmpeg("-ss 0.6 -i a.mxf -c copy open.mxf");
    clips.ffmpeg("-i a.mp4 -itsoffset 0.75 -i a.mp4 -map 0:v -map 1:a -c copy delayed.mkv");
    for name in "a.mp4 a.avi a.mpg a.mxf open.mxf a.ts late.ts a.mkv a.flv keys.mp4 any.mkv edited.mp4 delayed.mkv"
        .split(' ')
    {
        let video = VideoDecoder::open(clips.path(name)).unwrap();
        let audio = AudioDecoder::open(clips.path(name)).unwrap();
        assert_eq!(audio.metadata().start_seconds, video.metadata().start_seconds, "{name}");
    }
    // Matroska's timestamps are rounded to a millisecond.
    for (name, first) in [
        ("a.mp4", 0.4),
        ("a.ts", 0.4),
        ("keys.mp4", 0.4),
        ("edited.mp4", 0.1),
        ("delayed.mkv", 1.15),
    ] {
        let click = clicks(&fs::read(clips.path(name)).unwrap())[0];
        assert!((click - first).abs() < 0.002, "{name}: {click}");
    }

    let early = AudioDecoder::open(clips.path("keys.mp4")).unwrap();
    let first = early.metadata().first_sample_seconds;
    let before = early.samples(first..0.0, &Queue::cpu()).unwrap();
    assert!(
        first < -0.6 && before.data.to_vec::<f32>().unwrap().iter().any(|&sample| sample > 0.4)
    );
}

#[test]
fn joined_films_keep_each_click_at_its_frame() {
    let clips = Clips::default();
    clips.ffmpeg(&format!(
        "{} -c:v libx264 -c:a aac part.mp4 -c:a aac part.ts -c:v libvpx -c:a flac -f matroska part.video",
        film(1)
    ));
    fs::write(clips.path("list.txt"), "file part.mp4\n".repeat(8)).unwrap();
    clips.ffmpeg("-f concat -i list.txt -c copy joined.mp4 -c copy joined.mkv");
    for kind in ["ts", "video"] {
        let part = fs::read(clips.path(&format!("part.{kind}"))).unwrap();
        fs::write(clips.path(&format!("joined.{kind}")), part.repeat(8)).unwrap();
    }
    for name in ["joined.mp4", "joined.mkv", "joined.ts", "joined.video"] {
        let video = VideoDecoder::open(clips.path(name)).unwrap();
        let clicks = clicks(&fs::read(clips.path(name)).unwrap());
        assert_eq!(clicks.len(), 8, "{name}");
        for (second, click) in clicks.into_iter().enumerate().take(video.metadata().num_frames / 25)
        {
            let frame = video.time_of(25 * second + 10).unwrap().start;
            // A shift of up to 2 ms counts as rounding, and the timestamps are rounded too.
            assert!((click - frame).abs() < 0.004, "{name}: {click} for {frame}");
        }
    }
}

#[test]
fn segments_whose_clocks_start_again_are_read_as_the_film_they_were_cut_from() {
    let clips = Clips::default();
    let all = encode(&clips, &format!("{} -c:v libx264 -g 10 -c:a aac -aac_pns 0 a.ts", film(2)));
    clips.ffmpeg("-i a.ts -c copy -f segment -segment_time 0.3 -reset_timestamps 1 part%d.ts");
    let parts = (0..).map_while(|number| fs::read(clips.path(&format!("part{number}.ts"))).ok());
    let parts = Vec::from_iter(parts);
    assert!(parts.len() >= 4);
    assert!(whole(&parts.concat()).unwrap() == whole(&all).unwrap());
}

#[test]
fn fragments_that_repeat_a_timestamp_lose_no_packet() {
    let clips = Clips::default();
    for reordering in [0, 1, 3] {
        let codecs = format!("-c:v libx264 -preset veryfast -g 12 -bf {reordering} -aac_pns 0");
        let (plain, each) = (format!("plain{reordering}.mp4"), format!("each{reordering}.mp4"));
        let words =
            format!("{} {codecs} {plain} {codecs} -movflags frag_every_frame {each}", film(2));
        let got = whole(&encode(&clips, &words)).unwrap();
        let expected = whole(&fs::read(clips.path(&plain)).unwrap()).unwrap();
        // Without an edit list the encoder delay may remain, which shifts all the sound equally.
        let is_at = |delay: usize| got[0][delay..].starts_with(&expected[0][..RATE * 19 / 10]);
        assert!(is_at(0) || is_at(1024), "{reordering}");
    }
}

#[test]
fn an_ogg_cut_whose_first_frames_are_before_zero_keeps_its_sound() {
    let clips = Clips::default();
    clips.ffmpeg(&format!("{} -c:v libvpx -g 12 -c:a libvorbis a.ogv", film(2)));
    let cut = encode(&clips, "-ss 0.7 -i a.ogv -t 0.9 -c copy cut.ogv");
    let start = super::open(&cut).unwrap().metadata().start_seconds;
    let click = *clicks(&cut).last().unwrap();
    // The click at 1.4 s is at 0.7 s of the cut's own time.
    assert!(start > -1.0 && (start + click - 0.7).abs() < 0.03, "{start}, {click}");
}

#[test]
fn a_gap_in_the_timestamps_is_silence() {
    let clips = Clips::default();
    let gap = "-af asetnsamples=4800,aselect=not(between(n\\,5\\,7))";
    clips.ffmpeg(&format!("{} -c:a pcm_f32le whole.mka {gap} -c:a pcm_f32le gap.mka", chirps(2.0)));
    let mut expected = played(&clips, "whole.mka");
    expected.iter_mut().for_each(|channel| channel[5 * 4800..8 * 4800].fill(0.0));
    let audio = AudioDecoder::open(clips.path("gap.mka")).unwrap();
    assert!(samples(&audio, 0, 99_000).unwrap() == expected.concat());
}

/// Makes four seconds of sound in packets of 20 ms, and moves their timestamps by `shift`
/// milliseconds. Returns our samples for the moved file, and the reference samples for the unmoved
/// one.
fn restamped(clips: &Clips, shift: &str) -> (Vec<Vec<f32>>, [Vec<f32>; 2]) {
    clips.ffmpeg(&format!("{} -af asetnsamples=960 -c:a pcm_f32le even.mka", chirps(4.0)));
    let moved = encode(clips, &format!("-i even.mka -c copy -bsf:a setts=ts=TS+{shift} moved.mka"));
    (whole(&moved).unwrap(), played(clips, "even.mka"))
}

#[test]
fn jitter_inserts_and_drops_nothing() {
    for shift in ["9*sin(N*N)", "9*sin(N)", "-4*mod(N\\,4)"] {
        let (got, even) = restamped(&Clips::default(), shift);
        assert!(got == even, "{shift}: {} samples", got[0].len());
    }
}

#[test]
fn gaps_and_overlaps_of_any_length_move_what_follows() {
    for milliseconds in [5_isize, 60_000, -7, -20] {
        let (got, even) = restamped(&Clips::default(), &format!("({milliseconds})*gte(N\\,100)"));
        let (before, after) = even[0].split_at(2 * RATE);
        let shift = milliseconds.unsigned_abs() * RATE / 1000;
        let expected = match milliseconds > 0 {
            true => [before, &vec![0.0; shift], after].concat(),
            false => [before, &after[shift..]].concat(),
        };
        assert!(got[0] == expected, "{milliseconds} ms: {} samples", got[0].len());
    }
}

#[test]
fn drift_is_followed() {
    for (shift, seconds) in [("N/2", 4.1), ("N/2-N", 3.9)] {
        let (got, _) = restamped(&Clips::default(), shift);
        let length = got[0].len() as f64 / RATE as f64;
        assert!((length - seconds).abs() < 0.02, "{shift}: {length}");
    }
}
