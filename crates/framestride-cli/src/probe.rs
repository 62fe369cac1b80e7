//! `framestride probe`.

use std::io::{self, Write};

use serde_json::{Value, json};
use video_frame::{
    AudioOptions, ContainerMetadata, ErrorKind, Hdr, StreamMetadata, VideoDecoder, VideoOptions,
};

use crate::input_options::{InputOptions, source};
use crate::probe_model::{ProfileOptions, Report, is_model};
use crate::{printable, wrong_usage};

#[derive(Debug, clap::Args)]
#[command(mut_arg("file", |file| file.help("A file, a folder of images, a URL, or - for standard input; or a .pte model")))]
pub(crate) struct Arguments {
    #[command(flatten)]
    input: InputOptions,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ProfileOptions,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    if is_model(&arguments.input.file) {
        return of_model(arguments);
    }
    if arguments.model.profile {
        wrong_usage("--profile needs a model: a .pte file");
    }
    of_media(arguments)
}

fn of_model(arguments: &Arguments) -> anyhow::Result<()> {
    let (report, out) =
        (Report::new(&arguments.input.file, &arguments.model)?, &mut io::stdout().lock());
    if arguments.json {
        return Ok(print_json(&report.object(), out)?);
    }
    Ok(report.lines().iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?)
}

fn of_media(arguments: &Arguments) -> anyhow::Result<()> {
    let source = source(&arguments.input.file)?;
    let container = ContainerMetadata::read(source.clone());
    let is_only_sound = arguments.input.stream.is_none()
        && container.as_ref().is_ok_and(|container| {
            container.best_video_stream.is_none() && container.best_audio_stream.is_some()
        });
    let video = (!is_only_sound).then(|| arguments.input.open_source(&source, VideoOptions::new()));
    let (video, container, out) = (video.transpose()?, container?, &mut io::stdout().lock());
    let is_truncated = match &video {
        Some(video) => video.metadata().is_truncated,
        None => match AudioOptions::new().open(source) {
            Ok(audio) => audio.metadata().is_truncated,
            // A file is described even if its sound cannot be decoded.
            Err(error) if error.kind() == ErrorKind::InvalidData => false,
            Err(error) => return Err(error.into()),
        },
    };
    if arguments.json {
        let mut object = video.as_ref().map_or_else(|| json!({}), video_object);
        object["is_truncated"] = is_truncated.into();
        object["container"] = container_object(&container);
        return Ok(print_json(&object, out)?);
    }
    video.iter().try_for_each(|video| print_video(video, out))?;
    writeln!(out, "format    {}", container.format)?;
    if is_truncated {
        writeln!(out, "truncated yes: the file is cut short")?;
    }
    Ok(container.streams.iter().try_for_each(|stream| print_stream(stream, out))?)
}

/// It escapes DEL and the C1 control characters, which JSON allows unescaped but a terminal would
/// interpret.
fn print_json(object: &Value, out: &mut impl Write) -> io::Result<()> {
    let json = ('\u{7f}'..='\u{9f}').fold(format!("{object:#}"), |json, control| {
        json.replace(control, &format!("\\u{:04x}", u32::from(control)))
    });
    writeln!(out, "{json}")
}

fn video_object(video: &VideoDecoder) -> Value {
    let metadata = video.metadata();
    // A file whose first pictures are damaged still has frames to count.
    let picture = video.picture_metadata().ok().map(|picture| {
        json!({
            "pixel_format": picture.pixel_format,
            "bit_depth": picture.bit_depth,
            "matrix": picture.matrix,
            "primaries": picture.primaries,
            "transfer": picture.transfer,
            "is_full_range": picture.is_full_range,
            "hdr": picture.hdr.map(Hdr::name),
            "is_interlaced": picture.is_interlaced,
            "pixel_aspect_ratio": picture.pixel_aspect_ratio,
        })
    });
    json!({
        "num_frames": metadata.num_frames,
        "width": metadata.width,
        "height": metadata.height,
        "frame_rate": metadata.frame_rate,
        "duration_seconds": metadata.duration_seconds,
        "start_seconds": metadata.start_seconds,
        "rotation": metadata.rotation,
        "is_mirrored": metadata.is_mirrored,
        "codec": metadata.codec,
        "stream_index": metadata.stream_index,
        "picture": picture,
    })
}

fn container_object(container: &ContainerMetadata) -> Value {
    let stream_object = |stream: &StreamMetadata| {
        json!({
            "index": stream.index,
            "kind": stream.kind.name(),
            "codec": stream.codec,
            "start_seconds": stream.start_seconds,
            "duration_seconds": stream.duration_seconds,
            "bit_rate": stream.bit_rate,
            "width": stream.width,
            "height": stream.height,
            "frame_rate": stream.frame_rate,
            "sample_rate": stream.sample_rate,
            "channels": stream.channels,
            "tags": stream.tags,
        })
    };
    json!({
        "format": container.format,
        "duration_seconds": container.duration_seconds,
        "bit_rate": container.bit_rate,
        "tags": container.tags,
        "streams": Value::from_iter(container.streams.iter().map(stream_object)),
    })
}

fn print_video(video: &VideoDecoder, out: &mut impl Write) -> io::Result<()> {
    let metadata = video.metadata();
    writeln!(out, "frames    {}", metadata.num_frames)?;
    writeln!(out, "size      {}x{}", metadata.width, metadata.height)?;
    writeln!(out, "rate      {:.3} frames/s", metadata.frame_rate)?;
    writeln!(out, "duration  {:.3} s", metadata.duration_seconds)?;
    writeln!(out, "codec     {}, in stream {}", metadata.codec, metadata.stream_index)?;
    let Ok(picture) = video.picture_metadata() else { return Ok(()) };
    let range = if picture.is_full_range { "full range" } else { "limited range" };
    let words = [
        Some(picture.pixel_format.clone()),
        picture.matrix.clone(),
        Some(range.into()),
        picture.hdr.map(|hdr| hdr.name().into()),
        picture.is_interlaced.then(|| "interlaced".into()),
    ];
    writeln!(out, "pixels    {}", Vec::from_iter(words.into_iter().flatten()).join(", "))
}

fn print_stream(stream: &StreamMetadata, out: &mut impl Write) -> io::Result<()> {
    write!(out, "stream {:<3}{}, {}", stream.index, stream.kind.name(), stream.codec)?;
    if let Some((width, height)) = stream.width.zip(stream.height) {
        write!(out, ", {width}x{height}")?;
    }
    if let Some((rate, channels)) = stream.sample_rate.zip(stream.channels) {
        write!(out, ", {channels} x {rate} Hz")?;
    }
    writeln!(out)
}
