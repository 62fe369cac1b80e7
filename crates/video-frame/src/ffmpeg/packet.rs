//! Changing the bytes of a packet.

use ffmpeg_next::packet::{Mut, Ref};
use ffmpeg_next::{Packet, ffi};

use super::check;
use crate::error::Fault;

/// A copy of `original` with `data` as its contents.
pub(crate) fn with_data(original: &Packet, data: &[u8]) -> Result<Packet, Fault> {
    let mut packet = Packet::copy(data);
    // SAFETY: the new packet is ours, and the other is only read.
    check(unsafe { ffi::av_packet_copy_props(packet.as_mut_ptr(), original.as_ptr()) })?;
    Ok(packet)
}
