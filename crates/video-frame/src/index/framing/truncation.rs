//! Whether a container's own framing shows that the file was cut short.

use super::{File, PIECE_BYTES, chunks, matroska, mpeg, ogg};
use crate::error::Fault;
use crate::ffmpeg::StreamInfo;
use crate::source::Media;

/// The start of the identifier of the ASF object that states the file's size.
const ASF_FILE_PROPERTIES: &[u8] = b"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11";
const GIF_TRAILER: &[u8] = b"\0;";

/// `format` is FFmpeg's name. False for one whose framing is not known here.
pub(crate) fn is_cut(media: &Media, format: &str) -> Result<bool, Fault> {
    let Some(mut file) = File::open(media)? else { return Ok(false) };
    let file = &mut file;
    Ok(match format.split(',').next().unwrap_or_default() {
        "mov" => chunks::is_mp4_cut(file)?,
        "avi" => chunks::is_avi_cut(file)?,
        "flv" => chunks::is_flv_cut(file)?,
        "matroska" => matroska::is_cut(file)?,
        "mpegts" => mpeg::is_transport_stream_cut(file)?,
        "mpeg" => mpeg::is_program_stream_cut(file)?,
        "ogg" => ogg::is_cut(file)?,
        "asf" => is_asf_cut(file)?,
        "gif" => is_gif_cut(file)?,
        // These end with an index, and then its length.
        "nut" => {
            let len = u64::from_be_bytes(file.bytes(file.size.saturating_sub(12))?);
            !ends_with_a_part(file, len, *b"NX")?
        }
        "mxf" => {
            let len = u32::from_be_bytes(file.bytes(file.size.saturating_sub(4))?);
            !ends_with_a_part(file, len.into(), [6, 14])?
        }
        _ => false,
    })
}

/// Whether only decoding can tell that the stream's last picture is whole.
pub(in crate::index) fn may_end_within_a_picture(
    media: &Media,
    info: &StreamInfo,
) -> Result<bool, Fault> {
    match File::open(media)? {
        Some(mut file) if info.format == "mpegts" => {
            mpeg::may_end_within_a_picture(&mut file, info.id)
        }
        _ => Ok(info.is_bare),
    }
}

fn is_asf_cut(file: &mut File) -> Result<bool, Fault> {
    let Some(&start) = file.find_all(ASF_FILE_PROPERTIES, 0, 16 * PIECE_BYTES)?.first() else {
        return Ok(false);
    };
    // The stated size means nothing in a live stream.
    let is_live = file.bytes::<1>(start + 88)?[0] & 1 != 0;
    Ok(!is_live && u64::from_le_bytes(file.bytes(start + 40)?) > file.size)
}

fn is_gif_cut(file: &mut File) -> Result<bool, Fault> {
    let start = file.size.saturating_sub(PIECE_BYTES as u64);
    let tail = file.slice(start, (file.size - start) as usize)?;
    let is_padding = |byte: &u8| *byte == 0 || byte.is_ascii_whitespace();
    let len = tail.iter().rposition(|byte| !is_padding(byte)).map_or(0, |last| last + 1);
    Ok(len > 0 && !tail[..len].ends_with(GIF_TRAILER))
}

fn ends_with_a_part(file: &mut File, len: u64, magic: [u8; 2]) -> Result<bool, Fault> {
    Ok(len < file.size && file.bytes(file.size - len)? == magic)
}
