//! Choosing an encoder, its pixel format and its options.

use super::containers::Container;
use super::{AudioEncoding, VideoEncoding};
use crate::error::Fault;
use crate::ffmpeg::output::{Codec, EncoderKind, Options, PixelFormat, find_encoder};

const DEFAULT_QUALITY: u32 = 60;
const DEFAULT_KEY_INTERVAL: usize = 120;
/// FFmpeg's unit for a fixed quantiser.
const LAMBDA_PER_STEP: f64 = 118.0;
/// libvpx and OpenH264 need a bit rate even at a constant quality, so they get one that is never
/// reached.
const UNBOUNDED_BIT_RATE: u64 = 200_000_000;
/// These encoders support an odd size with subsampled chroma. Others reject it, or silently change
/// it.
const KEEP_ODD_SIZES: [&str; 6] = ["libvpx", "libvpx-vp9", "libaom-av1", "ffv1", "mjpeg", "mpeg4"];

/// The encoders of a codec, best first. A name that is not a known codec is treated as the name of
/// an encoder.
fn encoders_of(codec: &str, is_lossless: bool) -> Vec<&str> {
    match (codec, is_lossless) {
        ("h264", false) => vec!["libx264", "libopenh264"],
        ("h264", true) => vec!["libx264rgb"],
        ("hevc" | "h265", _) => vec!["libx265"],
        ("vp8", _) => vec!["libvpx"],
        ("vp9", _) => vec!["libvpx-vp9"],
        ("av1", false) => vec!["libsvtav1", "libaom-av1"],
        ("av1", true) => vec!["libaom-av1"],
        ("mp3", _) => vec!["libmp3lame"],
        ("opus", _) => vec!["libopus"],
        ("vorbis", _) => vec!["libvorbis"],
        (other, _) => vec![other],
    }
}

fn owned(options: Vec<(&str, String)>, of_caller: &Options) -> Options {
    options.into_iter().map(|(name, value)| (name.into(), value)).chain(of_caller.clone()).collect()
}

pub(super) fn audio(
    encoding: &AudioEncoding,
    container: Container,
    channels: usize,
) -> Result<(Codec, Options), Fault> {
    let wanted = encoding.codec.as_deref().unwrap_or(container.audio);
    let codec = find_encoder(EncoderKind::Audio, wanted, &encoders_of(wanted, false))?;
    let each_channel = match codec.name() {
        "aac" | "libmp3lame" => 96_000,
        "libopus" => 64_000,
        _ => 0,
    };
    let mut options =
        vec![("b", encoding.bit_rate.unwrap_or(each_channel * channels as u64).to_string())];
    // For other channel counts FFmpeg rejects Opus's speaker layouts, or mixes up their order.
    if codec.name() == "libopus" && !matches!(channels, 1 | 2 | 6 | 8) {
        options.push(("mapping_family", "255".into()));
    }
    Ok((codec, owned(options, &encoding.options)))
}

/// The encoder, the pixel format and the options, which are chosen before the first frame.
pub(super) struct VideoChoice {
    pub(super) codec: Codec,
    pub(super) pixel_format: PixelFormat,
    pub(super) options: Options,
}

impl VideoChoice {
    pub(super) fn new(
        encoding: &VideoEncoding,
        container: Container,
        threads: usize,
    ) -> Result<Self, Fault> {
        encoding.check().map_err(Fault::Request)?;
        let usual = match (encoding.is_lossless, container.muxer) {
            (true, "matroska" | "avi") => "ffv1",
            (true, "mov") => "png",
            (true, _) => "vp9",
            (false, _) => container.video.unwrap_or_default(),
        };
        let wanted = encoding.codec.as_deref().unwrap_or(usual);
        let on_gpu = format!("{}_nvenc", wanted.trim_end_matches("_nvenc"));
        let (wanted, mut names) = match encoding.uses_nvenc {
            true => (&*on_gpu, vec![&*on_gpu]),
            false => (wanted, encoders_of(wanted, encoding.is_lossless)),
        };
        // The best encoder may lack the pixel format, as OpenH264 lacks 10 bits and SVT-AV1 4:4:4.
        let has_format = |name: &&str| {
            find_encoder(EncoderKind::Video, wanted, &[name])
                .is_ok_and(|of| pixel_format(encoding, of).is_ok())
        };
        names.sort_by_key(|name| !has_format(name));
        let codec = find_encoder(EncoderKind::Video, wanted, &names)?;
        let mut options = tuning(codec.name(), encoding, threads).map_err(Fault::Request)?;
        // OpenH264 checks for the end of its buffers only with CAVLC. With CABAC, noise overruns
        // them and corrupts the heap.
        if codec.has_small_buffers() {
            let is_cabac = |(name, value): &(String, String)| {
                name == "coder" && !["cavlc", "vlc", "0"].contains(&value.as_str())
            };
            if encoding.options.iter().any(is_cabac) {
                return Err(Fault::Request(
                    "this build of libopenh264 can overrun its buffers with any coder but cavlc"
                        .into(),
                ));
            }
            options.push(("coder", "cavlc".into()));
        }
        let options = owned(options, &encoding.options);
        Ok(Self { codec, pixel_format: pixel_format(encoding, codec)?, options })
    }

    pub(super) fn is_nvenc(&self) -> bool {
        self.codec.name().ends_with("_nvenc")
    }

    pub(super) fn check_size(&self, size @ [width, height]: [usize; 2]) -> Result<(), Fault> {
        if self.codec.name() == "libopenh264" && width.min(height) < 16 {
            return Err(Fault::Request(format!(
                "the encoder libopenh264 needs at least 16x16, and these frames are {width}x{height}; \
                 use the codec vp9, as a .webm does"
            )));
        }
        let is_odd = (0..2)
            .any(|axis| !size[axis].is_multiple_of(1 << self.pixel_format.chroma_shift()[axis]));
        if !is_odd || KEEP_ODD_SIZES.contains(&self.codec.name()) {
            return Ok(());
        }
        Err(Fault::Request(format!(
            "the encoder {} cannot keep the odd size {width}x{height} in {}; crop or resize the \
             frames, or use the codec vp9, as a .webm does",
            self.codec.name(),
            self.pixel_format.name()
        )))
    }
}

fn pixel_format(encoding: &VideoEncoding, codec: Codec) -> Result<PixelFormat, Fault> {
    let (all, depth) = (PixelFormat::all_of(codec), encoding.bit_depth.unwrap_or(8));
    let is_named =
        |format: &PixelFormat, name: &str| [name, &format!("{name}le")].contains(&format.name());
    let fits = |format: &&PixelFormat| {
        (format.is_rgb() || !encoding.is_lossless)
            && match &encoding.pixel_format {
                Some(name) => {
                    is_named(format, name)
                        && encoding.bit_depth.is_none_or(|bits| bits == format.depth())
                }
                // Without a requested depth any depth is allowed, because ProRes has no 8-bit
                // format.
                None => {
                    !format.is_grey() && (format.depth() == depth || encoding.bit_depth.is_none())
                }
            }
    };
    // The lowest depth is preferred, and then 4:2:0, which all players support.
    let rank =
        |format: &&PixelFormat| (format.depth(), format.chroma_shift() != [1, 1], format.is_rgb());
    all.iter().filter(fits).min_by_key(rank).copied().ok_or_else(|| {
        let wanted = match (&encoding.pixel_format, encoding.is_lossless) {
            (Some(name), false) => {
                encoding.bit_depth.map_or(name.clone(), |bits| format!("{name} of {bits} bits"))
            }
            (_, true) => format!("RGB of {depth} bits, which a lossless file needs"),
            (None, false) => format!("{depth} bits"),
        };
        let known = Vec::from_iter(all.iter().map(|format| format.name())).join(", ");
        Fault::Request(format!(
            "the encoder {} is not given {wanted}; it takes {known}",
            codec.name()
        ))
    })
}

/// Translates our settings into the options of `encoder`. The error names a setting that it cannot
/// support.
fn tuning(
    encoder: &str,
    encoding: &VideoEncoding,
    threads: usize,
) -> Result<Vec<(&'static str, String)>, String> {
    let loss = 1.0 - f64::from(encoding.quality.unwrap_or(DEFAULT_QUALITY)) / 100.0;
    let up_to = |worst: f64| ((loss * worst).round().max(1.0)).to_string();
    let fixed = |options: &[(&'static str, &str)]| {
        Vec::from_iter(options.iter().map(|&(name, value)| (name, value.into())))
    };
    let is_intra = encoder == "ffv1";
    let key_interval =
        encoding.key_interval.unwrap_or(if is_intra { 1 } else { DEFAULT_KEY_INTERVAL });
    // x264's threads often wait for each other, so its own default is also 1.5 threads per core.
    let threads = if encoder.starts_with("libx264") { threads * 3 / 2 } else { threads };
    let mut options = vec![("g", key_interval.to_string()), ("threads", threads.to_string())];
    options.extend(fixed(&[("color_primaries", "bt709"), ("color_trc", "bt709")]));
    options.extend(fixed(match encoder {
        "libx265" => &[("x265-params", "log-level=none")],
        "libopenh264" => &[("profile", "high"), ("coder", "cabac"), ("slices", "1")],
        "libvpx-vp9" => &[("cpu-used", "4"), ("row-mt", "1")],
        "libvpx" => &[("cpu-used", "4")],
        "libaom-av1" => &[("cpu-used", "6"), ("row-mt", "1")],
        // Version 3 has a checksum for each slice.
        "ffv1" => &[("level", "3")],
        _ => &[],
    }));
    if encoding.favours_decoding_speed {
        options.extend(fixed(match encoder {
            // Nothing refers to these B-frames, so a clip with a stride skips most of them.
            "libx264" => &[
                ("preset", "veryfast"),
                ("tune", "fastdecode"),
                ("bf", "7"),
                ("refs", "1"),
                ("x264-params", "scenecut=0:b-adapt=0:b-pyramid=none"),
            ],
            "libopenh264" => {
                &[("profile", "constrained_baseline"), ("coder", "cavlc"), ("loopfilter", "0")]
            }
            "libx265" => &[("tune", "fastdecode"), ("x265-params", "log-level=none:open-gop=0")],
            _ => &[],
        }));
        options.extend(fixed(match (encoder, encoding.ends_unevenly) {
            ("libx264", true) => &[("bf", "0")],
            ("libx265", true) => &[("x265-params", "log-level=none:bframes=0:open-gop=0")],
            _ => &[],
        }));
    }
    options.extend(match (encoder, encoding.bit_rate) {
        _ if encoding.is_lossless => fixed(match encoder {
            "libx264rgb" => &[("qp", "0")],
            "libx265" => &[("x265-params", "log-level=none:lossless=1")],
            "libvpx-vp9" => &[("lossless", "1")],
            "libaom-av1" => &[("crf", "0"), ("aom-params", "lossless=1")],
            "ffv1" | "png" | "utvideo" | "ffvhuff" => &[],
            _ => return Err(format!("the encoder {encoder} is not lossless; ffv1 and vp9 are")),
        }),
        (_, Some(bit_rate)) => vec![("b", bit_rate.to_string())],
        // If the caller's options set a rate or a quantiser, the default quality must not override
        // them.
        _ if encoding.quality.is_none() && encoding.sets_any(&["b", "qp", "crf", "cq", "qmin", "qmax"]) => Vec::new(),
        ("libx264" | "libx264rgb" | "libx265", _) => vec![("crf", up_to(51.0))],
        ("libvpx-vp9" | "libaom-av1" | "libsvtav1", _) => vec![("crf", up_to(63.0)), ("b", "0".into())],
        ("libvpx", _) => vec![("crf", (4.0 + loss * 59.0).round().to_string()), ("b", UNBOUNDED_BIT_RATE.to_string())],
        ("libopenh264", _) => vec![("qmin", up_to(51.0)), ("qmax", up_to(51.0)), ("b", UNBOUNDED_BIT_RATE.to_string())],
        ("mpeg4" | "mjpeg" | "mpeg2video", _) => {
            let step = 2.0 + 29.0 * loss.powi(3);
            vec![("flags", "+qscale".into()), ("global_quality", (step * LAMBDA_PER_STEP).round().to_string())]
        }
        _ if encoder.ends_with("_nvenc") => vec![("rc", "vbr".into()), ("cq", up_to(51.0)), ("b", "0".into())],
        _ if encoding.quality.is_some() => {
            return Err(format!("the encoder {encoder} has no scale of quality here; give a bit rate, or its own options"));
        }
        _ => Vec::new(),
    });
    Ok(options)
}
