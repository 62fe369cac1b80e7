//! Indexing by decoding the whole stream once. Each picture's checksum is stored, so that a picture
//! that is decoded after a seek can be verified against it.

use super::scan::Scan;
use super::{FirstPicture, ordering};
use crate::error::{Fault, damage_or_end, unless_damaged};
use crate::ffmpeg::{Decoder, Demuxer, PictureType, StreamInfo};
use crate::progress::{Stage, Watcher};

/// The results of decoding the whole stream once.
#[derive(Default)]
struct Pass {
    outcomes: Vec<Outcome>,
    pictures: i64,
    first: Option<FirstPicture>,
    last_fault: Option<Fault>,
    may_reorder: bool,
}

#[derive(Clone, Copy, Default)]
struct Outcome {
    /// The position of the packet's picture in the decoder's output, and the picture's checksum.
    picture: Option<(i64, u64)>,
    is_predicted: bool,
    /// If the packet failed or its damage was concealed, how many pictures had come out by then.
    failed_after: Option<i64>,
}

/// Gives a display order and a checksum to each packet that has a picture.
pub(super) fn assign(
    scan: &mut Scan,
    info: &StreamInfo,
    reopen: impl Fn() -> Result<Demuxer, Fault>,
    threads: usize,
) -> Result<FirstPicture, Fault> {
    tracing::debug!("headers cannot number the frames, so the stream is decoded once");
    let mut pass = decode(scan, &mut reopen()?, threads)?;
    if threads > 1 && pass.has_failed() {
        // Only a single-threaded decoder reports which packet caused an error.
        pass = decode(scan, &mut reopen()?, 1)?;
    }
    if info.synthesises_references() && scan.packets.first().is_some_and(|first| !first.is_key) {
        pass.forget_pictures_before_the_first_key();
    }
    for (packet, outcome) in scan.packets.iter_mut().zip(&pass.outcomes) {
        packet.order = outcome.picture.map(|(place, _)| 2 * place);
        packet.checksum = outcome.picture.map(|(_, checksum)| checksum);
        packet.is_key &= !outcome.is_predicted;
    }
    scan.discarded.iter().for_each(|&at| scan.packets[at].order = None);
    if pass.has_failed() {
        place_damaged(scan, info, &pass);
    }
    pass.first.ok_or_else(|| match pass.last_fault {
        Some(fault) => Fault::content(format!("none of its pictures decodes: {fault}")),
        None => Fault::content("its video stream has no frames"),
    })
}

impl Pass {
    fn forget_pictures_before_the_first_key(&mut self) {
        let place = |outcome: &Outcome| outcome.picture.map(|(place, _)| place);
        let key = self.outcomes.iter().filter(|outcome| !outcome.is_predicted).find_map(place);
        for outcome in self.outcomes.iter_mut().filter(|outcome| place(outcome) < key) {
            outcome.picture = None;
        }
    }

    fn has_failed(&self) -> bool {
        self.outcomes.iter().any(|outcome| outcome.failed_after.is_some())
    }

    fn fail(&mut self, packet: usize, fault: Option<Fault>) {
        let last = self.outcomes.len() - 1;
        self.outcomes[packet.min(last)].failed_after.get_or_insert(self.pictures);
        self.last_fault = fault.or(self.last_fault.take());
    }
}

fn decode(scan: &Scan, demuxer: &mut Demuxer, threads: usize) -> Result<Pass, Fault> {
    let (count, watcher) = (scan.packets.len(), Watcher::current());
    let mut decoder = Decoder::for_indexing(demuxer, threads)?;
    let mut pass = Pass { outcomes: vec![Outcome::default(); count.max(1)], ..Pass::default() };
    let (mut position, mut malformed, mut is_first_damaged) = (0, Vec::new(), false);
    for number in 0..=count {
        position =
            scan.packets.get(number).map_or(position, |packet| packet.position.max(position));
        watcher.report(Stage::Indexing, position as u64, demuxer.info().file_size)?;
        let packet = if number < count { unless_damaged(demuxer.read())?.flatten() } else { None };
        let sent = match packet {
            Some(packet) => decoder.send(packet, number),
            None => decoder.finish(),
        };
        if let Err(fault) = damage_or_end(sent)? {
            pass.fail(number, Some(fault));
        }
        if scan.contents.get(number).is_some_and(|contents| !contents.is_well_formed)
            && scan.packets[number].size > ordering::MAX_PLACEHOLDER_BYTES
        {
            malformed.push((number, pass.pictures));
        }
        for frame in decoder.ready() {
            let Ok(frame) = damage_or_end(frame)?.map_err(|fault| pass.fail(number, Some(fault)))
            else {
                continue;
            };
            let is_free =
                |&packet: &usize| packet < count && pass.outcomes[packet].picture.is_none();
            let Some(packet) = frame.packet().filter(is_free) else {
                let frame = pass.pictures;
                return Err(Fault::content(format!("frame {frame} has no packet of its own")));
            };
            if frame.is_damaged() {
                pass.fail(packet, None);
            }
            pass.outcomes[packet].picture = Some((pass.pictures, frame.checksum()));
            pass.outcomes[packet].is_predicted = frame.is_predicted();
            // A damaged picture's size may be damaged too.
            if pass.first.is_none() || is_first_damaged && !frame.is_damaged() {
                (pass.first, is_first_damaged) = (Some((&frame).into()), frame.is_damaged());
            }
            pass.pictures += 1;
        }
        if threads > 1 && pass.last_fault.is_some() {
            break;
        }
    }
    // Some decoders silently skip a malformed packet.
    for (packet, pictures) in malformed {
        let outcome = &mut pass.outcomes[packet];
        outcome.failed_after =
            outcome.failed_after.or(outcome.picture.is_none().then_some(pictures));
    }
    pass.may_reorder = decoder.may_reorder();
    Ok(pass)
}

/// Marks the packets that failed. A packet that lost its picture to damage still counts as a frame,
/// so that later frames keep their indices.
fn place_damaged(scan: &mut Scan, info: &StreamInfo, pass: &Pass) {
    // A stream that was cut out of a longer one starts with packets that cannot be decoded, and
    // these are not frames.
    let key = scan.packets.iter().position(|packet| packet.is_key).unwrap_or(0);
    let is_leading = |at: &usize| scan.headers[*at].kind == Some(PictureType::Bidirectional);
    let leading = key + 1..key + 1 + (key + 1..scan.packets.len()).take_while(is_leading).count();

    let (mut lost, mut is_affected, mut has_recovered) = (Vec::new(), false, false);
    for (at, outcome) in pass.outcomes.iter().enumerate().take(scan.packets.len()) {
        let has_failed = outcome.failed_after.is_some();
        if outcome.picture.is_none() && (at < key || leading.contains(&at)) {
            continue;
        }
        // Damage reaches no further than the leading pictures of the next key frame.
        if has_failed {
            (is_affected, has_recovered) = (true, false);
        } else if outcome.picture.is_some() {
            is_affected &= !has_recovered;
            has_recovered |= scan.packets[at].is_key;
        }
        let is_lost = is_affected && outcome.picture.is_none() && scan.has_picture(at);
        scan.packets[at].is_damaged |= has_failed || is_lost;
        lost.extend(is_lost.then_some(at));
    }

    let is_picture = |at: &usize| {
        let packet = &scan.packets[*at];
        (packet.order.is_some() || packet.is_damaged) && scan.discarded.binary_search(at).is_err()
    };
    let pictures: Vec<usize> = (0..scan.packets.len()).filter(is_picture).collect();
    if let Some(orders) = ordering::by_timestamps(scan, &pictures, info) {
        pictures.iter().zip(orders).for_each(|(&at, order)| scan.packets[at].order = Some(order));
        return;
    }
    // In an elementary stream, a damaged packet may hold the remains of any number of pictures.
    if let Some(first) = scan.packets.iter().position(|packet| packet.is_damaged)
        && info.is_elementary
    {
        scan.after_skips.push(first);
    }
    // A lost picture is ordered after the pictures of all earlier packets. Any of those that had
    // not yet come out may really follow it, so they are marked as damaged.
    let (mut latest, mut unsure_from) = (-2, 0);
    for at in 0..scan.packets.len() {
        latest = latest.max(pass.outcomes[at].picture.map_or(-2, |(place, _)| 2 * place));
        if lost.binary_search(&at).is_err() {
            continue;
        }
        scan.packets[at].order = Some(latest + 1);
        if let Some(given) = pass.outcomes[at].failed_after
            && pass.may_reorder
            && !scan.packets[at].is_key
        {
            for earlier in std::mem::replace(&mut unsure_from, at)..at {
                let is_pending = pass.outcomes[earlier].picture.is_some_and(|(at, _)| at >= given);
                scan.packets[earlier].is_damaged |= is_pending;
            }
        }
    }
}
