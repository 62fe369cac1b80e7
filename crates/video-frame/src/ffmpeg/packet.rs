//! Reading a packet's flags and side data, and replacing its bytes.

use ffmpeg_next::packet::{Mut, Ref, side_data};
use ffmpeg_next::{Packet, ffi};

use super::check;
use crate::error::Fault;
use crate::index::PacketEntry;

/// A copy of `original` with `data` as its contents.
pub(crate) fn with_data(original: &Packet, data: &[u8]) -> Result<Packet, Fault> {
    let mut packet = Packet::copy(data);
    // SAFETY: the new packet is ours, and the other is only read.
    check(unsafe { ffi::av_packet_copy_props(packet.as_mut_ptr(), original.as_ptr()) })?;
    Ok(packet)
}

/// Returns `packet` with `units` inserted before its data.
pub(crate) fn prepend(units: &[u8], packet: Packet) -> Result<Packet, Fault> {
    if units.is_empty() {
        return Ok(packet);
    }
    with_data(&packet, &[units, packet.data().unwrap_or_default()].concat())
}

/// The index entry of a packet, with its timestamp as the display order.
pub(crate) fn entry_of(packet: &Packet) -> PacketEntry {
    PacketEntry {
        position: packet.position() as i64,
        timestamp: packet.pts(),
        decode_timestamp: packet.dts(),
        duration: packet.duration().try_into().unwrap_or(0),
        size: packet.size() as u32,
        order: packet.pts(),
        is_key: packet.is_key(),
        is_hidden: is_hidden(packet),
        changes_configuration: new_extradata(packet).is_some(),
        ..PacketEntry::default()
    }
}

/// Whether an edit list leaves the packet out.
pub(crate) fn is_hidden(packet: &Packet) -> bool {
    // SAFETY: the packet is alive. `Packet::flags` leaves this flag out.
    unsafe { (*packet.as_ptr()).flags & ffi::AV_PKT_FLAG_DISCARD != 0 }
}

/// The codec's configuration record, if it changes with this packet.
pub(crate) fn new_extradata(packet: &Packet) -> Option<Vec<u8>> {
    let mut sides = packet.side_data();
    sides.find(|side| side.kind() == side_data::Type::NewExtraData).map(|side| side.data().to_vec())
}

/// The padding that the container states for a packet, in samples at its start and at its end.
pub(crate) fn padding(packet: &Packet) -> [u32; 2] {
    let stated = packet.side_data().find(|side| side.kind() == side_data::Type::SkipSamples);
    let count = |at: usize| stated.as_ref()?.data().get(at..)?.first_chunk().copied();
    [0, 4].map(|at| count(at).map_or(0, |bytes| i32::from_le_bytes(bytes).max(0) as u32))
}
