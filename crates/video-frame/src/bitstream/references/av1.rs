//! The references of AV1 pictures. A picture refers to seven of the eight reference slots, and
//! names the slots that it then overwrites. All other state that it inherits, such as probabilities
//! and film grain, also comes from those seven slots.
//!
//! Damage to a header can make a picture fill the wrong slots, so that others seem not to need it.
//! Only decoding that picture reveals this, so the likely victims count as needed anyway. In an
//! intact stream they are the anchors of its hierarchy, which are needed already.

use std::ops::Range;

use super::{Edit, Headers, Picture};
use crate::bitstream::av1::{
    FRAME, FRAME_HEADER, SEQUENCE_HEADER, Sequence, next_unit, read_sequence,
};
use crate::bitstream::bits::{Bits, refuse_if};

const DELIMITER: u8 = 2;
const TILE_GROUP: u8 = 4;
const METADATA: u8 = 5;
const REPEATED_FRAME_HEADER: u8 = 7;
const PADDING: u8 = 15;
/// The kinds of metadata that stay in force for later pictures: content light level and mastering
/// display.
const LASTING_METADATA: [u8; 2] = [1, 2];
const KEY_PICTURE: u32 = 0;
const INTER_PICTURE: u32 = 1;
/// The fields that are parsed here all lie within this many bytes.
const HEAD_BYTES: usize = 24;
/// Zeroed data parses as a picture that fills no slot, so this many zero bytes in a row are treated
/// as damage.
const SUSPECT_ZEROS: usize = 8;

#[derive(Default)]
struct Av1<'a> {
    packets: Vec<&'a [u8]>,
    pictures: Vec<Picture>,
    units: Vec<Unit>,
    /// The picture in each slot, and its order hint.
    slots: [(usize, u32); 8],
    /// The order hint of the next picture to be shown.
    next_shown: u32,
    /// The hidden pictures whose turn has not come, with their order hints. Nothing has confirmed
    /// yet that they are in the right slots.
    pending: Vec<(usize, u32)>,
    /// The last picture that filled several slots, as most random bytes would.
    last_wide: Option<usize>,
}

struct Unit {
    packet: usize,
    bytes: Range<usize>,
    owner: Owner,
}

#[derive(Clone, Copy)]
enum Owner {
    Picture(usize),
    /// The unit is kept if any picture of its packet is kept.
    Packet,
    /// The unit is always kept.
    Stream,
}

/// `configuration` is an `av1C` record, or empty.
pub(super) fn read<'a>(
    configuration: &[u8],
    packets: &[&'a [u8]],
) -> Option<Box<dyn Headers + 'a>> {
    let mut configured = configuration.get(4..).unwrap_or_default();
    let first_sequence = |units: &mut &[u8]| {
        let (_, body) = std::iter::from_fn(|| next_unit(units)).find(|u| u.0 == SEQUENCE_HEADER)?;
        Some(body.to_vec())
    };
    let header = first_sequence(&mut &**packets.first()?);
    let header = header.or_else(|| first_sequence(&mut configured))?;
    let sequence = read_sequence(&mut Bits::without_escapes(&header))?;
    // Without order hints a damaged header could not be detected, and the stream has no hierarchy
    // to exploit.
    refuse_if(sequence.frame_id_bits > 0 || sequence.order_hint_bits == 0)?;

    let mut stream = Av1 { packets: packets.into(), ..Av1::default() };
    for (packet, &whole) in packets.iter().enumerate() {
        let (mut rest, first_picture) = (whole, stream.pictures.len());
        while !rest.is_empty() {
            let start = whole.len() - rest.len();
            let (kind, body) = next_unit(&mut rest)?;
            let owner = match kind {
                FRAME | FRAME_HEADER => {
                    stream.add_picture(&sequence, packet, kind, body)?;
                    Owner::Picture(stream.pictures.len() - 1)
                }
                TILE_GROUP | REPEATED_FRAME_HEADER => {
                    stream.pictures[first_picture..].last_mut()?.bytes += body.len();
                    Owner::Picture(stream.pictures.len() - 1)
                }
                METADATA if LASTING_METADATA.contains(body.first()?) => Owner::Stream,
                SEQUENCE_HEADER if body == header => Owner::Packet,
                DELIMITER | METADATA | PADDING => Owner::Packet,
                _ => return None,
            };
            stream.units.push(Unit { packet, bytes: start..whole.len() - rest.len(), owner });
        }
        let (last, earlier) = stream.pictures[first_picture..].split_last()?;
        refuse_if(!last.is_shown || earlier.iter().any(|picture| picture.is_shown))?;
    }
    Some(Box::new(stream))
}

impl Av1<'_> {
    /// Parses a frame header (section 5.9.2) as far as its references.
    fn add_picture(
        &mut self,
        sequence: &Sequence,
        packet: usize,
        unit_kind: u8,
        body: &[u8],
    ) -> Option<()> {
        let head = &body[..body.len().min(HEAD_BYTES)];
        let bits = &mut Bits::without_escapes(head);
        let (number, hint_bits) = (self.pictures.len(), sequence.order_hint_bits as u32);
        if bits.flag()? {
            let (shown, hint) = self.slots[bits.take(3)? as usize];
            refuse_if(unit_kind == FRAME || self.pictures.get(shown)?.is_shown)?;
            self.pictures.push(Picture { packet, needs: vec![shown], bytes: 0, is_shown: true });
            return self.show(hint, hint_bits);
        }
        let (kind, is_shown) = (bits.take(2)?, bits.flag()?);
        let is_key = kind == KEY_PICTURE && is_shown;
        refuse_if(!(is_key || kind == INTER_PICTURE && number > 0))?;
        bits.skip((!is_shown).into())?; // whether it can be shown later
        let is_resilient = is_key || bits.flag()?;
        sequence.skip_tools(bits)?;
        bits.skip(1)?; // whether it has a size of its own
        let hint = bits.take(hint_bits)?;

        let (mut needs, mut filled) = (Vec::new(), 0xff_u32);
        if is_key {
            self.next_shown = hint;
            self.pending.clear();
        } else {
            refuse_if(head.windows(SUSPECT_ZEROS).any(|bytes| bytes == [0; SUSPECT_ZEROS]))?;
            bits.skip(if is_resilient { 0 } else { 3 })?; // whose probabilities it starts from
            filled = bits.take(8)?;
            for &(_, known) in self.slots.iter().filter(|_| is_resilient) {
                refuse_if(bits.take(hint_bits)? != known)?;
            }
            // With short signalling, the decoder chooses by comparing the hints of all slots.
            let is_short = bits.flag()?;
            for reference in 0..if is_short { 8 } else { 7 } {
                needs.push(self.slots[if is_short { reference } else { bits.take(3)? as usize }].0);
            }
            needs.extend(self.pending.iter().map(|&(hidden, _)| hidden).chain(self.last_wide));
            needs.sort_unstable();
            needs.dedup();
        }
        if filled.count_ones() > 1 {
            self.last_wide = Some(number);
        }
        for slot in (0..8).filter(|slot| filled >> slot & 1 == 1) {
            self.slots[slot] = (number, hint);
        }
        self.pictures.push(Picture { packet, needs, bytes: body.len(), is_shown });
        if is_shown {
            return self.show(hint, hint_bits);
        }
        self.pending.push((number, hint));
        refuse_if(filled == 0 || self.pending.len() > self.slots.len())
    }

    /// Checks the order hint of a displayed picture. Encoders number those consecutively, so a
    /// break means a damaged header.
    fn show(&mut self, hint: u32, hint_bits: u32) -> Option<()> {
        refuse_if(hint != self.next_shown)?;
        self.pending.retain(|&(_, pending)| pending != hint);
        self.next_shown = (hint + 1) % (1 << hint_bits);
        Some(())
    }
}

impl Headers for Av1<'_> {
    fn pictures(&self) -> &[Picture] {
        &self.pictures
    }

    fn thin(&self, kept: &[bool]) -> Option<Vec<Edit>> {
        let edit = |units: &[Unit]| {
            let has_picture =
                units.iter().any(|unit| matches!(unit.owner, Owner::Picture(at) if kept[at]));
            let stays = |unit: &&Unit| match unit.owner {
                Owner::Picture(at) => kept[at],
                Owner::Packet => has_picture,
                Owner::Stream => true,
            };
            let left = units.iter().filter(stays);
            let left = Vec::from_iter(left.map(|of| &self.packets[of.packet][of.bytes.clone()]));
            match left.len() {
                0 => Edit::Drop,
                len if len == units.len() => Edit::Keep,
                _ => Edit::Replace(left.concat()),
            }
        };
        Some(self.units.chunk_by(|a, b| a.packet == b.packet).map(edit).collect())
    }
}
