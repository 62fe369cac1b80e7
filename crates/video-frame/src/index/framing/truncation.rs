//! Detecting from a container's framing that the file is truncated.

use super::{File, PIECE_BYTES, asf, avi, flv, matroska, mp4, mpeg, mxf, ogg};
use crate::error::Fault;
use crate::ffmpeg::StreamInfo;
use crate::source::Media;

const NUT_INDEX: &[u8] = b"NX\xdd\x67\x2f\x23\xe6\x4e";
const GIF_TRAILER: &[u8] = b"\0;";

/// `format` is FFmpeg's name for the container. Returns false for a container that is not checked
/// here.
pub(crate) fn is_truncated(media: &Media, format: &str) -> Result<bool, Fault> {
    let Some(mut file) = File::open(media)? else { return Ok(false) };
    let file = &mut file;
    Ok(match format.split(',').next().unwrap_or_default() {
        "mov" => mp4::is_truncated(file)?,
        "avi" => avi::is_truncated(file)?,
        "flv" => flv::is_truncated(file)?,
        "matroska" => matroska::is_truncated(file)?,
        "mpegts" => mpeg::is_transport_stream_truncated(file)?,
        "mpeg" => mpeg::is_program_stream_truncated(file)?,
        "ogg" => ogg::is_truncated(file)?,
        "asf" => asf::is_truncated(file)?,
        "gif" => is_gif_truncated(file)?,
        "nut" => is_nut_truncated(file)?,
        "mxf" => mxf::is_truncated(file)?,
        _ => false,
    })
}

/// Whether the last picture may be incomplete in a way that only decoding can detect.
pub(in crate::index) fn may_end_within_a_picture(
    media: &Media,
    info: &StreamInfo,
) -> Result<bool, Fault> {
    match File::open(media)? {
        Some(mut file) if info.format == "mpegts" => {
            mpeg::may_end_within_a_picture(&mut file, info.id)
        }
        _ => Ok(info.is_elementary),
    }
}

/// A complete NUT file ends with an index and that index's length, though junk may have been
/// appended.
fn is_nut_truncated(file: &mut File) -> Result<bool, Fault> {
    let len = u64::from_be_bytes(file.bytes(file.size.saturating_sub(12))?);
    let ends_with_it = len < file.size && file.slice(file.size - len, 8)? == NUT_INDEX;
    Ok(!ends_with_it && file.find_in_tail(NUT_INDEX, 1 << 20)?.is_empty())
}

fn is_gif_truncated(file: &mut File) -> Result<bool, Fault> {
    let start = file.size.saturating_sub(PIECE_BYTES as u64);
    let tail = file.slice(start, (file.size - start) as usize)?;
    let is_padding = |byte: &u8| *byte == 0 || byte.is_ascii_whitespace();
    let len = tail.iter().rposition(|byte| !is_padding(byte)).map_or(0, |last| last + 1);
    Ok(len > 0 && !tail[..len].ends_with(GIF_TRAILER))
}
