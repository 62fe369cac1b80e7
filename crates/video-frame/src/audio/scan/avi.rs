//! Finding where bytes were removed from an AVI, whose chunks have no timestamps that would show
//! it.

use crate::audio::bytes::Bytes;
use crate::container_headers::is_name;
use crate::endian::little_endian;
use crate::error::Fault;

const INDEX_ENTRY_BYTES: usize = 16;

/// The first chunk that a removal may affect, if the file is shorter than its header states but
/// still ends with its index. The index lists each chunk at its position before the removal.
pub(super) fn first_displaced_chunk(bytes: &mut Bytes) -> Result<Option<u64>, Fault> {
    let stated_size = 8 + little_endian(&bytes.array::<4>(4)?);
    let Some(removed) = bytes.size().and_then(|size| stated_size.checked_sub(size)) else {
        return Ok(None);
    };
    let Some((first_chunk, end)) = list_of_chunks(bytes)? else { return Ok(None) };
    let index_start = end.saturating_sub(removed);
    let head = bytes.array::<8>(index_start)?;
    if removed == 0 || !head.starts_with(b"idx1") {
        return Ok(None);
    }
    let index = bytes.get(index_start + 8, little_endian(&head[4..]) as usize)?.to_vec();
    // Offsets count from the file's start or from the list's, depending on the muxer.
    let first_offset = index.get(8..12).map_or(0, little_endian);
    let (mut run_start, mut last_head) = (first_chunk, [0; 8]);
    for entry in index.chunks_exact(INDEX_ENTRY_BYTES).filter(|entry| !entry.starts_with(b"rec ")) {
        let position = first_chunk + little_endian(&entry[8..12]).saturating_sub(first_offset);
        let head = bytes.array::<8>(position)?;
        if head[..4] != entry[..4] || head[4..] != entry[12..] {
            break;
        }
        // In a run of chunks with the same stream and size, any one could be the missing chunk.
        if head != last_head {
            (run_start, last_head) = (position, head);
        }
    }
    Ok(Some(run_start))
}

/// The start and the stated end of the contents of the `movi` list, which holds the packets.
fn list_of_chunks(bytes: &mut Bytes) -> Result<Option<(u64, u64)>, Fault> {
    let mut position = 12;
    loop {
        let head = bytes.array::<12>(position)?;
        let end = position + 8 + little_endian(&head[4..8]).next_multiple_of(2);
        if !is_name(&head[..4]) {
            return Ok(None);
        } else if head.starts_with(b"LIST") && head.ends_with(b"movi") {
            return Ok(Some((position + 12, end)));
        }
        position = end;
    }
}

/// Follows an AVI's chunks from the one at `chunk`, and returns the start of the chunk that
/// contains `position`. Returns `None` if the chain of chunks is broken.
pub(super) fn chunk_at(
    bytes: &mut Bytes,
    mut chunk: u64,
    position: u64,
) -> Result<Option<u64>, Fault> {
    loop {
        let head = bytes.array::<8>(chunk)?;
        let end = match &head[..4] {
            b"RIFF" | b"LIST" => chunk + 12,
            name if is_name(name) => chunk + 8 + little_endian(&head[4..]).next_multiple_of(2),
            _ => return Ok(None),
        };
        if end > position {
            // The name of a chunk with a packet starts with the number of its stream.
            return Ok(head[..2].iter().all(u8::is_ascii_digit).then_some(chunk));
        }
        chunk = end;
    }
}
