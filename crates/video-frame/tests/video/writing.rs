//! Writing with the encoders that only a full FFmpeg has, and cancelling a writer. The other
//! writing tests are in the Python package, so that they also run with the wheel's own FFmpeg.

use std::fs;
use std::ops::ControlFlow;

use test_support::Clips;
use video_frame::{
    AudioDecoder, AudioEncoding, DType, Error, FrameFormat, FrameLayout, Progress, Queue,
    RepackJob, RepackOptions, Stage, Tensor, VideoDecoder, VideoEncoding, VideoWriter, save_audio,
    watch,
};

use crate::H264;

/// Ten frames of 96x64, each of one colour, in NHWC.
fn colours() -> Vec<u8> {
    (0..10).flat_map(|frame| [20 * frame, 200 - 15 * frame, 90].repeat(96 * 64)).collect()
}

#[test]
fn each_encoder_gives_the_colours_that_it_was_given() {
    let (clips, expected, new) = (Clips::default(), colours(), VideoEncoding::new);
    let frames = Tensor::from_slice(&expected, &[10, 64, 96, 3], &Queue::cpu()).unwrap();
    for (name, encoding, most) in [
        ("a.mp4", new().codec("hevc"), 4),
        ("a.mkv", new().codec("hevc").bit_depth(10), 4),
        ("a.mp4", new().codec("av1").pixel_format("yuv444p"), 4),
        ("a.webm", new().codec("vp8"), 4),
        ("a.mp4", new().bit_depth(10).option("crf", "5"), 3),
        ("a.mp4", new().pixel_format("nv12"), 4),
        ("a.mp4", new().pixel_format("yuvj422p"), 4),
        ("a.mp4", new().codec("h264").lossless(true), 0),
        ("a.mp4", new().codec("hevc").lossless(true), 0),
        ("a.mkv", new().codec("av1").lossless(true), 0),
    ] {
        let mut writer = VideoWriter::create(clips.path(name), 25.0, &encoding).unwrap();
        writer.write(&frames).unwrap();
        assert_eq!(writer.finish().unwrap(), None);
        let scale = "scale=flags=accurate_rnd+full_chroma_int";
        let played = clips.ffmpeg(&format!("-i {name} -vf {scale} -pix_fmt rgb24 -f rawvideo -"));
        let format = FrameFormat::rgb().layout(FrameLayout::Nhwc);
        let ours = VideoDecoder::open(clips.path(name)).unwrap().frames(.., &format, &Queue::cpu());
        for shown in [played, ours.unwrap().data.to_vec().unwrap()] {
            let error = shown.iter().zip(&expected).map(|(a, b)| a.abs_diff(*b)).max();
            assert!(
                shown.len() == expected.len() && error <= Some(most),
                "{encoding:?}: {error:?}"
            );
        }
    }
}

#[test]
fn a_writer_that_was_cancelled_within_a_call_cannot_leave_a_file_with_a_gap() {
    let clips = Clips::default();
    let frames = Tensor::zeros(&[2, 3, 16, 16], DType::U8, &Queue::cpu()).unwrap();
    let mut writer = VideoWriter::create(clips.path("a.mp4"), 25.0, &VideoEncoding::new()).unwrap();
    writer.write(&frames).unwrap();
    assert!(matches!(
        watch(|_| ControlFlow::Break(()), || writer.write(&frames)),
        Err(Error::Cancelled)
    ));
    assert!(writer.finish().unwrap_err().to_string().contains("given up"));
    assert_eq!(fs::read_dir(clips.path("")).unwrap().count(), 0);
}

#[test]
fn a_repack_that_is_cancelled_leaves_no_part_of_a_file() {
    let clips = Clips::default();
    let jobs = RepackJob::plan(&[clips.encode("a.mp4", 200, H264)], clips.path("packed")).unwrap();
    let until_some_are_done = |progress: Progress| match (progress.stage, progress.done) {
        (Stage::Repacking, 1..) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    assert!(matches!(
        watch(until_some_are_done, || RepackOptions::new().run(&jobs)),
        Err(Error::Cancelled)
    ));
    assert_eq!(fs::read_dir(clips.path("packed")).unwrap().count(), 0);
}

#[test]
fn no_channel_is_taken_for_a_subwoofer_unless_the_caller_says_so() {
    const SAMPLES: usize = 6000;
    let (clips, new) = (Clips::default(), AudioEncoding::new);
    // The mean error of each channel, where each has a tone of its own far above the bass.
    let errors = |name: &str, channels: usize, encoding: AudioEncoding| {
        let tone = |at: usize| 0.3 * ((at % SAMPLES * (at / SAMPLES + 2)) as f32 * 0.04).sin();
        let given = Vec::from_iter((0..channels * SAMPLES).map(tone));
        let samples = Tensor::from_slice(&given, &[channels, SAMPLES], &Queue::cpu())?;
        save_audio(clips.path(name), &samples, 48_000, &encoding)?;
        let heard = AudioDecoder::open(clips.path(name))?.samples(.., &Queue::cpu())?.data;
        let heard = heard.to_vec::<f32>()?;
        let error = |(heard, given): (&[f32], &[f32])| {
            heard.iter().zip(given).map(|(a, b)| (a - b).abs()).sum::<f32>() / SAMPLES as f32
        };
        let pairs = heard.chunks(heard.len() / channels).zip(given.chunks(SAMPLES));
        Ok::<_, Error>(Vec::from_iter(pairs.map(error)))
    };
    for name in ["a.m4a", "a.opus", "a.flac"] {
        for channels in 6..=8 {
            let errors = errors(name, channels, new()).unwrap();
            assert!(errors.iter().all(|&error| error < 0.03), "{name}: {errors:?}");
        }
    }
    assert!(errors("a.ogg", 8, new().codec("vorbis")).unwrap().iter().all(|&error| error < 0.03));
    for (name, codec) in [("a.ogg", "vorbis"), ("a.mp4", "ac3"), ("a.mp4", "eac3")] {
        let refusal = errors(name, 6, new().codec(codec)).unwrap_err().to_string();
        assert!(refusal.contains("subwoofer"), "{refusal}");
    }
    for (name, codec) in [("a.m4a", "aac"), ("a.ogg", "vorbis"), ("a.mp4", "ac3")] {
        let errors = errors(name, 6, new().codec(codec).option("ch_layout", "5.1")).unwrap();
        assert!(errors[3] > 0.1 && errors[0] < 0.03, "{codec}: {errors:?}");
    }
    assert!(errors("a.m4a", 2, new().option("ch_layout", "5.1")).is_err());
}

#[test]
fn a_copy_of_surround_sound_has_the_layout_of_its_source() {
    let clips = Clips::default();
    for layout in ["5.1", "7.1", "6.0"] {
        clips.ffmpeg(&format!("-f lavfi -i anullsrc=cl={layout} -t 0.2 -c:a pcm_s16le in.wav"));
        let source = AudioDecoder::open(clips.path("in.wav")).unwrap();
        source.save(.., clips.path("out.m4a"), &AudioEncoding::new()).unwrap();
        let header = String::from_utf8(clips.ffmpeg("-i out.m4a -f framecrc -")).unwrap();
        // FFmpeg writes one line with the name of each stream's layout.
        let stored = header.lines().find(|line| line.contains("channel_layout_name")).unwrap();
        assert_eq!(stored.contains(".1"), layout.contains(".1"), "{layout}: {stored}");
    }
}

#[test]
fn noise_does_not_overrun_the_buffers_of_openh264() {
    let (clips, mut random) = (Clips::default(), fastrand::Rng::with_seed(1));
    if clips.lacks_optional_encoder("libopenh264") {
        return;
    }
    let noise = Vec::from_iter((0..2 * 3 * 480 * 640).map(|_| 255 * u8::from(random.bool())));
    let frames = Tensor::from_slice(&noise, &[2, 3, 480, 640], &Queue::cpu()).unwrap();
    let write = |encoding: VideoEncoding| {
        let encoding = encoding.codec("libopenh264");
        let mut writer = VideoWriter::create(clips.path("a.mp4"), 25.0, &encoding)?;
        writer.write(&frames)?;
        writer.finish()?;
        let video = VideoDecoder::open(clips.path("a.mp4"))?;
        Ok::<_, Error>(video.frames(.., &FrameFormat::rgb(), &Queue::cpu())?.indices.len())
    };
    assert_eq!(write(VideoEncoding::new().quality(20)).unwrap(), 2);
    let best = || VideoEncoding::new().quality(100);
    for encoding in [best(), VideoEncoding::new(), best().option("coder", "cabac")] {
        match write(encoding) {
            Ok(count) => assert_eq!(count, 2),
            Err(error) => assert!(error.to_string().contains("buffers"), "{error}"),
        }
    }
}
