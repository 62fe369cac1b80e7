//! Thinning an H.264 stream: removing pictures so that the rest is still a valid stream.
//!
//! Headers identify references by `frame_num`, which must have no gaps, and by their default order.
//! So once a reference picture is removed, the others are renumbered, each list is made explicit,
//! and each reference is explicitly unmarked after its last use. The coded samples are not changed.

use super::buffer::Entry;
use super::numbering::{Numbers, order_period};
use super::{AccessUnit, Stream};
use crate::bitstream::Syntax;
use crate::bitstream::bits::refuse_if;
use crate::bitstream::references::Edit;

pub(super) fn thin(stream: &Stream, kept: &[bool]) -> Option<Vec<Edit>> {
    let Stream { syntax, pictures, packets } = stream;
    refuse_if(kept.len() != packets.len() || kept.first() != Some(&true))?;
    let kept_pictures = || (0..kept.len()).filter(|&at| kept[at]);
    refuse_if(kept_pictures().flat_map(|at| &pictures[at].needs).any(|&needed| !kept[needed]))?;

    let edit = |&is_kept| if is_kept { Edit::Keep } else { Edit::Drop };
    let mut edits = Vec::from_iter(kept.iter().map(edit));
    let last = kept_pictures().next_back()?;
    if (0..last).all(|at| kept[at] || !packets[at].header.is_reference) {
        return Some(edits);
    }

    let mut last_uses = vec![0; kept.len()];
    for at in kept_pictures() {
        for slice in packets[at].units.iter().filter_map(|(_, slice)| slice.as_ref()) {
            slice.lists.as_ref()?.iter().flatten().for_each(|entry| last_uses[entry.picture] = at);
        }
    }
    let numbers = renumber(packets, kept_pictures())?;
    // These are a subset of the references that the original stream held at the same point, so they
    // fit in the buffer.
    let mut held = Vec::new();
    for at in kept_pictures() {
        let packet = &packets[at];
        if packet.header.idr_id.is_some() {
            held = vec![at];
            continue;
        }
        let distance = |picture: usize| numbers[at].frame - numbers[picture].frame;
        let mut unmarks = Vec::new();
        if packet.header.is_reference {
            unmarks.extend(held.extract_if(.., |&mut old| last_uses[old] <= at).map(distance));
            held.push(at);
        }
        edits[at] = Edit::Replace(rewrite(*syntax, packet, numbers[at].frame, distance, &unmarks)?);
    }
    Some(edits)
}

/// The numbers that a decoder derives for the kept pictures; `None` if their display order would
/// change.
///
/// An open GOP starts at frame 0 too, because FFmpeg would synthesise references for any frames
/// before it.
fn renumber(packets: &[AccessUnit], kept: impl Iterator<Item = usize>) -> Option<Vec<Numbers>> {
    let mut numbers = vec![Numbers::default(); packets.len()];
    let (mut previous, mut reference) = (0, 0);
    for at in kept.skip(1) {
        let header = &packets[at].header;
        let is_valid = if header.idr_id.is_some() {
            // Only the ID distinguishes two consecutive IDR pictures.
            header.idr_id != packets[previous].header.idr_id
        } else {
            numbers[at] = numbers[reference].next(&packets[reference].header, header);
            match order_period(&header.sequence) {
                Some(_) => numbers[at].top_order == packets[at].numbers.top_order,
                None => numbers[at].top_order > numbers[previous].top_order,
            }
        };
        refuse_if(!is_valid)?;
        previous = at;
        if header.is_reference {
            reference = at;
        }
    }
    Some(numbers)
}

fn rewrite(
    syntax: Syntax,
    packet: &AccessUnit,
    frame: u32,
    distance: impl Fn(usize) -> u32,
    unmarks: &[u32],
) -> Option<Vec<u8>> {
    let mut data = Vec::new();
    for (unit, slice) in &packet.units {
        let Some(slice) = slice else {
            data.extend(syntax.framed(unit));
            continue;
        };
        let distance = |entry: &Entry| distance(entry.picture);
        let lists = slice.lists.as_ref()?.iter().map(|list| list.iter().map(distance));
        data.extend(syntax.reframed(&slice.header.rewrite(unit, frame, lists, unmarks)?)?);
    }
    Some(data)
}
