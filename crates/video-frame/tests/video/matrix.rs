//! Any request gives the frames of one sequential decode, for each codec in each container.

use test_support::Clips;
use video_frame::{Queue, VideoDecoder};

use crate::reference::{Played, Samples};
use crate::{AV1, H264, HEVC, MPEG2, MPEG4, VP8, VP9};

const FRAMES: usize = 40;

/// Encodes into the first container, and copies the stream into the others.
fn check(options: &str, samples: &'static str, extensions: &str) {
    let clips = Clips::default();
    if clips.lacks_optional_encoder(options) {
        return;
    }
    let names = Vec::from_iter(extensions.split(' ').map(|extension| format!("clip.{extension}")));
    clips.encode(&names[0], FRAMES, options);
    if names.len() > 1 {
        clips.ffmpeg(&format!("-i {}", names.join(" -c copy ")));
    }
    let samples = Samples { is_interlaced: options.contains("+ildct"), ..samples.into() };
    let played = Played::with(&clips, &names[0], samples);
    // Xvid's encoder never outputs its last two frames.
    assert!(played.len() >= FRAMES - 2);
    for name in names {
        eprintln!("{name}");
        played.check_any_request(&VideoDecoder::open(clips.path(&name)).unwrap(), &Queue::cpu());
    }
}

macro_rules! matrix {
    ($($name:ident: $options:literal, $samples:literal in $extensions:literal;)*) => {$(
        #[test]
        fn $name() {
            check(&format!($options), $samples, $extensions);
        }
    )*};
}

matrix! {
    h264: "{H264}", "yuv420p" in "mp4 mkv mov ts m2ts h264 flv nut";
    h264_with_no_timestamps: "{H264}", "yuv420p" in "avi";
    h264_in_a_program_stream: "{H264}", "yuv420p" in "vob";
    h264_without_b_frames: "{H264} -bf 0", "yuv420p" in "mp4 mkv ts";
    h264_in_open_groups_of_10: "{H264} -x264-params open-gop=1:keyint=10", "yuv420p" in "mp4 mkv ts h264";
    h264_in_open_groups_of_12: "{H264} -x264-params open-gop=1", "yuv420p" in "avi";
    h264_in_open_groups_of_16: "{H264} -x264-params open-gop=1:keyint=16", "yuv420p" in "mp4 flv";
    h264_with_intra_refresh: "{H264} -x264-params intra-refresh=1", "yuv420p" in "mp4 mkv ts h264";
    h264_interlaced: "{H264} -flags +ildct+ilme", "yuv420p" in "mp4 mkv ts";
    h264_in_slices: "{H264} -slices 3", "yuv420p" in "mp4 ts";
    h264_in_one_group: "{H264} -g 250 -bf 8", "yuv420p" in "mp4 ts";
    h264_in_10_bit_422: "{H264} -pix_fmt yuv422p10le", "yuv422p10le" in "mp4 ts";
    h264_in_rgb: "-c:v libx264rgb -g 12", "gbrp" in "mp4 mkv";
    hevc_in_closed_groups: "{HEVC}:open-gop=0", "yuv420p" in "mp4 mkv ts";
    hevc_in_open_groups: "{HEVC}:open-gop=1", "yuv420p" in "mp4 mkv ts";
    hevc_with_no_container: "{HEVC}", "yuv420p" in "hevc";
    hevc_with_leading_pictures: "{HEVC}:open-gop=0:min-keyint=12:radl=2", "yuv420p" in "mp4 ts";
    hevc_in_temporal_layers: "{HEVC}:temporal-layers=1:repeat-headers=1", "yuv420p" in "mp4 mkv";
    hevc_in_12_bit_444: "{HEVC} -pix_fmt yuv444p12le", "yuv444p12le" in "mp4";
    vp8: "{VP8}", "yuv420p" in "webm ivf avi";
    vp9: "{VP9}", "yuv420p" in "webm mp4 ivf";
    vp9_of_an_odd_size: "-vf scale=91:53 {VP9}", "yuv420p" in "webm mp4";
    av1: "{AV1}", "yuv420p" in "mp4 mkv ivf obu";
    mpeg1: "-c:v mpeg1video -g 12 -bf 2 -q:v 3", "yuv420p" in "mkv mpg m1v";
    mpeg2: "{MPEG2}", "yuv420p" in "mkv ts mpg vob m2v mov";
    mpeg2_with_no_timestamps: "{MPEG2}", "yuv420p" in "avi";
    mpeg2_interlaced_422: "{MPEG2} -flags +ildct+ilme -pix_fmt yuv422p", "yuv422p" in "mxf ts";
    mpeg4: "{MPEG4}", "yuv420p" in "mp4 mkv";
    mpeg4_in_band: "{MPEG4}", "yuv420p" in "ts";
    mpeg4_with_no_timestamps: "{MPEG4}", "yuv420p" in "avi m4v";
    xvid: "-c:v libxvid -g 12 -bf 2 -q:v 3", "yuv420p" in "avi";
    h263: "-vf scale=128:96 -c:v h263 -g 12 -q:v 3", "yuv420p" in "3gp avi h263";
    sorenson: "-c:v flv -g 12 -q:v 3", "yuv420p" in "flv";
    windows_media: "-c:v wmv2 -g 12 -q:v 3", "yuv420p" in "wmv avi";
    microsoft_mpeg4: "-c:v msmpeg4 -g 12 -q:v 3", "yuv420p" in "avi";
    real_video: "-c:v rv20 -g 12 -q:v 3", "yuv420p" in "rm";
    theora: "-c:v libtheora -g 12 -q:v 7", "yuv420p" in "ogv mkv";
    motion_jpeg: "-c:v mjpeg -pix_fmt yuvj422p", "yuvj422p" in "avi mov mkv mjpeg";
    prores: "-c:v prores", "yuv422p10le" in "mov mkv";
    dirac: "-c:v vc2 -colorspace bt470bg", "yuv420p" in "drc";
    ffv1: "-c:v ffv1 -g 12", "yuv420p" in "mkv avi nut";
    uncompressed: "-pix_fmt yuv420p", "yuv420p" in "y4m";
    quicktime_animation: "-c:v qtrle -g 12 -pix_fmt rgb24", "gbrp" in "mov";
    screen_capture_with_a_palette: "-c:v zmbv -keyint_min 12 -pix_fmt pal8", "gbrp" in "avi";
    png: "-c:v png", "gbrp" in "mov";
    animated_png: "-pix_fmt rgb24", "gbrp" in "apng";
    gif: "", "gbrp" in "gif";
}
