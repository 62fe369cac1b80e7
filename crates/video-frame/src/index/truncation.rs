//! Whether a container's own framing shows that the file was cut short. Demuxers do not say.

use crate::error::Fault;
use crate::source::{Media, ReadAt};

const TRANSPORT_SYNC: u8 = 0x47;
/// From one packet of a transport stream to the next, and from its sync byte to its end.
const TRANSPORT_PACKETS: [(u64, u64); 3] = [(188, 188), (192, 188), (204, 204)];

/// `format` is FFmpeg's name. False for one whose framing is not known here.
pub(crate) fn is_cut(media: &Media, format: &str) -> Result<bool, Fault> {
    let mut reader = media.connect()?;
    let Some(size) = reader.size() else { return Ok(false) };
    let file = &mut *reader;
    Ok(match format {
        "mpegts" => !ends_with_transport_packets(file, size)?,
        "matroska,webm" => end_of_elements(file, size)? > size,
        "avi" => end_of_chunks(file, size)? > size,
        "flv" => !ends_with_a_tag(file, size)?,
        // These end with an index, and then its length.
        "nut" => !ends_with_a_part(file, size, 12, u64::from_be_bytes, *b"NX")?,
        "mxf" => !ends_with_a_part(
            file,
            size,
            8,
            |word| u64::from_be_bytes(word) & 0xffff_ffff,
            [6, 14],
        )?,
        _ => false,
    })
}

/// Zeros stand for what is beyond the end.
fn bytes_at<const LEN: usize>(file: &mut dyn ReadAt, position: u64) -> Result<[u8; LEN], Fault> {
    let mut bytes = [0; LEN];
    file.fill_at(&mut bytes, position).map(|_| bytes)
}

fn ends_with_transport_packets(file: &mut dyn ReadAt, size: u64) -> Result<bool, Fault> {
    for (stride, tail) in TRANSPORT_PACKETS {
        let [last, before] = [tail, tail + stride].map(|back| size.saturating_sub(back));
        if [bytes_at(file, last)?, bytes_at(file, before)?] == [[TRANSPORT_SYNC]; 2] {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A live recording leaves the size of an element open, and then its children tell.
fn end_of_elements(file: &mut dyn ReadAt, size: u64) -> Result<u64, Fault> {
    let mut position = 0;
    while position < size {
        // The leading zeros of an identifier, and of a size, count its further bytes.
        let id_bytes = bytes_at::<1>(file, position)?[0].leading_zeros() + 1;
        if id_bytes > 4 {
            break;
        }
        let word = u64::from_be_bytes(bytes_at(file, position + u64::from(id_bytes))?);
        let size_bytes = word.leading_zeros().min(7) + 1;
        let open = (1 << (7 * size_bytes)) - 1;
        let len = word >> (64 - 8 * size_bytes) & open;
        position += u64::from(id_bytes + size_bytes) + if len == open { 0 } else { len };
    }
    Ok(position)
}

/// A file that was written to a pipe has all ones for a size, and then its children tell.
fn end_of_chunks(file: &mut dyn ReadAt, size: u64) -> Result<u64, Fault> {
    let mut position = 0_u64;
    while position.next_multiple_of(2) < size {
        position = position.next_multiple_of(2);
        position += match u32::from_le_bytes(bytes_at(file, position + 4)?) {
            u32::MAX => 12,
            len => 8 + u64::from(len),
        };
        if bytes_at(file, position.next_multiple_of(2))? == [0; 4] {
            break;
        }
    }
    Ok(position)
}

/// Each tag is followed by its size, which its header also gives.
fn ends_with_a_tag(file: &mut dyn ReadAt, size: u64) -> Result<bool, Fault> {
    const HEADER_BYTES: u32 = 11;
    let len = u32::from_be_bytes(bytes_at(file, size.saturating_sub(4))?);
    let Some(start) = size.checked_sub(4 + u64::from(len)) else { return Ok(false) };
    Ok((u32::from_be_bytes(bytes_at(file, start)?) & 0xff_ffff) + HEADER_BYTES == len)
}

/// Whether the word that is `back` bytes before the end has the length of a last part with `magic`.
fn ends_with_a_part(
    file: &mut dyn ReadAt,
    size: u64,
    back: u64,
    length_in: fn([u8; 8]) -> u64,
    magic: [u8; 2],
) -> Result<bool, Fault> {
    let len = length_in(bytes_at(file, size.saturating_sub(back))?);
    Ok(len < size && bytes_at(file, size - len)? == magic)
}
