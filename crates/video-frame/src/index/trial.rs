//! Trial decoding of one GOP, to find out whether a suspect packet is damaged.

use super::hash;
use super::scan::Scan;
use crate::error::{Fault, unless_damaged};
use crate::ffmpeg::{Decoder, Demuxer, SeekTarget, Threading, prepend};
use crate::progress::{Stage, report};

/// Whether the decoder finds damage in any packet from `first` to `last`, inclusive. The container
/// must support seeking by bytes, and `demuxer` must not have read a packet yet.
pub(super) fn finds_damage(
    scan: &Scan,
    first: usize,
    last: usize,
    mut demuxer: Demuxer,
) -> Result<bool, Fault> {
    let packets = &scan.packets;
    // A packet with no picture may be the second field of the last one.
    let last = last + usize::from(packets.get(last + 1).is_some_and(|next| next.order.is_none()));
    let Some(earliest) = packets[first..=last].iter().filter_map(|packet| packet.order).min()
    else {
        return Ok(false);
    };
    let is_start = |&at: &usize| packets[at].is_key && packets[at].order <= Some(earliest);
    let Some(key) = (0..=first).rfind(is_start) else { return Ok(false) };
    // Seek to an earlier packet, because the parser's first packet after a seek may be incomplete.
    let earlier = packets[..key.saturating_sub(1)].iter().rfind(|packet| packet.position > 0);
    if let Some(earlier) = earlier {
        unless_damaged(demuxer.seek(SeekTarget::Byte(earlier.position)))?;
    }
    let is_key = |packet: &_| Some(hash(packet)) == packets[key].hash;
    let mut next = loop {
        report(Stage::Waiting, 0, None)?;
        let Some(packet) = unless_damaged(demuxer.read())?.flatten() else { return Ok(false) };
        if is_key(&packet) {
            let preamble = demuxer.syntax().map(|of| scan.parameters.preamble(key, of, true));
            break Some(prepend(&preamble.unwrap_or_default(), packet)?);
        }
    };
    let mut decoder = Decoder::for_runs(&demuxer, Threading::NONE)?;
    let mut unproven = Vec::from_iter((first..=last).filter(|&at| packets[at].order.is_some()));
    // The final `None` drains the decoder of its delayed pictures.
    for (number, entry) in (key..).zip(packets[key..=last].iter().map(Some).chain([None])) {
        report(Stage::Waiting, 0, None)?;
        match next.take().zip(entry) {
            // After a seek a parser can split the packets differently, and then the trial proves
            // nothing.
            Some((packet, entry)) if number > key && Some(hash(&packet)) != entry.hash => {
                return Ok(false);
            }
            Some((packet, _)) => {
                unless_damaged(decoder.send(packet, number))?;
                next = unless_damaged(demuxer.read())?.flatten();
            }
            None => _ = unless_damaged(decoder.finish())?,
        }
        for frame in decoder.ready().flatten().filter(|frame| !frame.is_damaged()) {
            unproven.retain(|&at| Some(at) != frame.packet());
        }
    }
    Ok(!unproven.is_empty())
}
