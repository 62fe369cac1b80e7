//! Pixel formats, colour tags, and the decoder's own planes.

use test_support::Clips;
use video_frame::{DType, FrameFormat, Hdr, Queue, VideoDecoder};

use crate::reference::{Played, Samples};
use crate::{AV1, H264, HEVC, MPEG2, queues};

/// Checks the frames on each device, and the planes.
fn check(clips: &Clips, name: &str, samples: impl Into<Samples>, queues: &[Queue]) -> VideoDecoder {
    let played = Played::with(clips, name, samples);
    let video = VideoDecoder::open(clips.path(name)).unwrap();
    queues.iter().for_each(|queue| played.check(&video, &[1, 0], queue).unwrap());
    let planes = video.planes(1, &Queue::cpu()).unwrap().data;
    let samples = planes.iter().map(|plane| plane.cast(DType::U16)?.to_vec::<u16>());
    assert!(samples.collect::<Result<Vec<_>, _>>().unwrap() == played.planes[1], "{name}");
    video
}

#[test]
fn planar_packed_grey_and_deep_formats_keep_every_bit() {
    let (clips, queues) = (Clips::default(), queues());
    for (planar, stored) in [
        ("yuv420p", "yuv420p yuva420p nv12 nv21"),
        ("yuv422p", "yuyv422 uyvy422 yvyu422"),
        ("yuv444p", "yuv444p"),
        ("yuv440p", "yuv440p"),
        ("yuv411p", "yuv411p"),
        ("yuv410p", "yuv410p"),
        ("yuv420p10le", "yuv420p10be"),
        ("yuv422p12le", "yuv422p12le"),
        ("yuv444p16le", "yuv444p16le"),
        ("gbrp", "gbrp rgb24 bgr24 argb bgra pal8"),
        ("gbrp10le", "gbrp10le"),
        ("gbrp16le", "rgb48be bgra64le"),
        ("gray", "gray ya8"),
        ("gray10le", "gray10le"),
        ("gray16le", "gray16be"),
    ] {
        for format in stored.split(' ') {
            let name = format!("{format}.nut");
            clips.encode(&name, 2, &format!("-vf scale=70:37 -pix_fmt {format} -c:v rawvideo"));
            let video = check(&clips, &name, planar, &queues);
            assert_eq!(video.picture_metadata().unwrap().pixel_format, format);
        }
    }
}

#[test]
fn samples_of_few_bits_reach_from_black_to_white() {
    let clips = Clips::default();
    for format in ["monow", "monob", "rgb565le", "bgr555be", "rgb8", "rgb444le"] {
        let halves = "nullsrc=s=32x8,format=gray,geq=255*gte(X\\,16),scale=sws_dither=none";
        let options = format!("-frames:v 1 -pix_fmt {format} -c:v rawvideo {format}.nut");
        clips.ffmpeg(&format!("-f lavfi -i {halves} {options}"));
        let video = VideoDecoder::open(clips.path(&format!("{format}.nut"))).unwrap();
        let frame = video.frames_at(&[0], &FrameFormat::rgb(), &Queue::cpu()).unwrap();
        let row = [[0_u8; 16], [255; 16]].concat();
        assert_eq!(frame.to_vec::<u8>().unwrap(), row.repeat(3 * 8), "{format}");
    }
}

#[test]
fn colour_follows_the_matrix_and_the_range() {
    let (clips, queues) = (Clips::default(), queues());
    for (tag, matrix) in [
        ("bt709", [0.2126, 0.0722]),
        ("smpte170m", [0.299, 0.114]),
        ("bt2020nc", [0.2627, 0.0593]),
        ("smpte240m", [0.212, 0.087]),
        ("fcc", [0.30, 0.11]),
    ] {
        for (range, format) in [("tv", "yuv420p"), ("pc", "yuvj420p"), ("pc", "yuv420p10le")] {
            let tags = format!("-pix_fmt {format} -colorspace {tag} -color_range {range}");
            clips.encode("clip.mp4", 2, &format!("{H264} {tags}"));
            let samples = Samples { matrix, is_full_range: range == "pc", ..format.into() };
            let video = check(&clips, "clip.mp4", samples, &queues);
            let picture = video.picture_metadata().unwrap();
            assert_eq!(picture.matrix.as_deref(), Some(tag));
            assert_eq!(picture.is_full_range, range == "pc");
        }
    }
}

#[test]
fn primaries_and_a_transfer_that_no_standard_has_count_as_none() {
    let clips = Clips::default();
    let tags = "colour_primaries=200:transfer_characteristics=201";
    clips.encode("clip.m2v", 2, &format!("{MPEG2} -bsf:v mpeg2_metadata={tags}"));
    let video = check(&clips, "clip.m2v", "yuv420p", &[Queue::cpu()]);
    let picture = video.picture_metadata().unwrap();
    assert_eq!([&picture.matrix, &picture.primaries, &picture.transfer], [&None; 3]);
}

#[test]
fn a_matrix_that_we_do_not_know_is_refused() {
    let clips = Clips::default();
    for (name, options, filter, number) in [
        ("clip.m2v", MPEG2, "mpeg2", 202),
        ("clip.m2v", MPEG2, "mpeg2", 3),
        ("clip.mp4", H264, "h264", 17),
        ("clip.ts", H264, "h264", 99),
        ("clip.mkv", HEVC, "hevc", 15),
    ] {
        let tag = format!("-bsf:v {filter}_metadata=matrix_coefficients={number}");
        let video = VideoDecoder::open(clips.encode(name, 2, &format!("{options} {tag}"))).unwrap();
        let error = video.frames(0, &FrameFormat::rgb(), &Queue::cpu()).unwrap_err().to_string();
        assert!(error.ends_with(&format!("colour matrix {number} is not supported")), "{error}");
        assert_eq!(video.picture_metadata().unwrap().matrix, Some(number.to_string()));
        assert_eq!(video.planes(0, &Queue::cpu()).unwrap().data[0].shape(), [1, 64, 96]);
    }
}

#[test]
fn interlaced_chroma_stays_with_its_field() {
    let (clips, queues) = (Clips::default(), queues());
    for (name, options) in [("a.mp4", H264), ("b.ts", MPEG2), ("c.mkv", "-c:v ffv1")] {
        clips.encode(name, 2, &format!("{options} -vf setfield=tff -flags +ildct+ilme"));
        check(&clips, name, Samples::interlaced("yuv420p"), &queues);
    }
    // HEVC codes each field as a separate picture, so its chroma rows are not interleaved with
    // another field's.
    clips.encode("fields.mp4", 2, &format!("{HEVC}:interlace=tff"));
    check(&clips, "fields.mp4", "yuv420p", &queues);
}

#[test]
fn a_matrix_that_is_not_converted_is_refused_and_its_planes_are_not() {
    let clips = Clips::default();
    let clip =
        clips.encode("clip.mp4", 1, &format!("{H264} -bsf:v h264_metadata=matrix_coefficients=10"));
    let video = VideoDecoder::open(clip).unwrap();
    let error = video.frames(0, &FrameFormat::rgb(), &Queue::cpu()).unwrap_err();
    assert!(error.to_string().ends_with("colour matrix BT2020CL is not supported"), "{error}");
    assert_eq!(video.planes(0, &Queue::cpu()).unwrap().data[0].shape(), [1, 64, 96]);
}

#[test]
fn high_dynamic_range_is_reported_and_mapped_unless_that_is_turned_off() {
    let clips = Clips::default();
    // The 10-bit level at which each transfer function gives 26 cd/m², which is 18% grey (ITU-R
    // BT.2408).
    for (transfer, hdr, level) in [("smpte2084", Hdr::Pq, 397), ("arib-std-b67", Hdr::Hlg, 395)] {
        let grey = format!("nullsrc=s=64x64,format=yuv420p10le,geq={level}+N:512:512");
        let tags =
            format!("setparams=colorspace=bt2020nc:color_primaries=bt2020:color_trc={transfer}");
        clips.ffmpeg(&format!(
            "-f lavfi -i {grey} -vf {tags} -frames:v 2 {HEVC}:lossless=1 hdr.mp4"
        ));
        let samples = Samples { matrix: [0.2627, 0.0593], ..Samples::from("yuv420p10le") };
        let video = VideoDecoder::open(clips.path("hdr.mp4")).unwrap();
        let signal = video.frames([1, 0], &Played::format().tone_map(false), &Queue::cpu());
        Played::with(&clips, "hdr.mp4", samples).expect_frames(&signal.unwrap());
        let picture = video.picture_metadata().unwrap();
        assert_eq!((picture.hdr, picture.bit_depth), (Some(hdr), 10));

        let mapped = video.frames_at(&[0], &Played::format(), &Queue::cpu());
        let nits = 203.0 * mapped.unwrap().to_vec::<f32>().unwrap()[0].powf(2.4);
        // The standard rounds to whole units.
        assert!((nits - 26.0).abs() <= 0.5, "{transfer}: {nits}");
    }
}

#[test]
fn colour_tags_that_only_the_container_has_count_too() {
    let clips = Clips::default();
    let tags = "-colorspace bt2020nc -color_primaries bt2020 -color_trc smpte2084";
    for (options, filter) in [(H264, "h264"), (HEVC, "hevc"), (AV1, "av1")] {
        clips.encode("untagged.mkv", 1, options);
        let numbers = "matrix_coefficients=9:transfer_characteristics=16";
        clips
            .ffmpeg(&format!("-i untagged.mkv -c copy -bsf:v {filter}_metadata={numbers} own.mkv"));
        clips.ffmpeg(&format!("-i untagged.mkv -c copy {tags} container.mkv"));
        let [untagged, own, container] = ["untagged.mkv", "own.mkv", "container.mkv"].map(|name| {
            let video = VideoDecoder::open(clips.path(name)).unwrap();
            let frame = video.frames_at(&[0], &FrameFormat::rgb(), &Queue::cpu()).unwrap();
            (video.picture_metadata().unwrap().hdr, frame.to_vec::<u8>().unwrap())
        });
        assert_eq!((untagged.0, container.0), (None, Some(Hdr::Pq)), "{filter}");
        assert!(container == own && container.1 != untagged.1, "{filter}");
    }
}

#[test]
fn interlacing_and_the_shape_of_pixels_are_reported() {
    let clips = Clips::default();
    let clip = clips.encode("clip.mp4", 2, &format!("{H264} -flags +ildct -vf setsar=4/3"));
    let video = VideoDecoder::open(clip).unwrap();
    let picture = video.picture_metadata().unwrap();
    assert_eq!((picture.is_interlaced, picture.pixel_aspect_ratio), (true, Some(4.0 / 3.0)));
    assert_eq!((video.metadata().width, picture.hdr, &picture.matrix), (96, None, &None));
}
