//! The references of HEVC pictures. Each picture states the set of references that the decoder must
//! keep, but needs only those in its slices' lists. A decoder expects the whole set to be present,
//! so dropped pictures are removed from it.

mod continuity;
mod picture_set;
mod slice;

use std::collections::BTreeMap;

pub(super) use self::continuity::continuity;
use self::picture_set::PictureParameterSet;
use self::slice::{Kind, Slice};
use super::{Edit, Headers, Picture};
use crate::bitstream::Syntax;
use crate::bitstream::bits::{Bits, refuse_if, sei_messages, unescaped};
use crate::bitstream::hevc_sequence::Sequence;
use crate::bitstream::picture_hash::FILM_GRAIN;
use crate::bitstream::vui::hevc_record_units;

const VIDEO_SET: u8 = 32;
const SEQUENCE_SET: u8 = 33;
const PICTURE_SET: u8 = 34;
const PREFIX_SEI: u8 = 39;
/// Main, Main 10, still pictures and the range extensions. Later profiles add fields to slices.
const LAST_PROFILE: u8 = 4;

#[derive(Default)]
struct Sets {
    sequences: BTreeMap<u32, Sequence>,
    pictures: BTreeMap<u32, PictureParameterSet>,
}

impl Sets {
    fn add(&mut self, unit: &[u8]) -> Option<()> {
        let (header, body) = unit.split_at_checked(2)?;
        if header[0] >> 1 == SEQUENCE_SET {
            refuse_if(body.get(1)? & 31 > LAST_PROFILE)?;
            let sequence = Sequence::read(&mut Bits::new(body))?;
            self.sequences.insert(sequence.id, sequence);
        } else if header[0] >> 1 == PICTURE_SET {
            let picture = PictureParameterSet::read(&mut Bits::new(body))?;
            self.pictures.insert(picture.id, picture);
        }
        Some(())
    }

    fn get(&self, picture_set: u32) -> Option<(&Sequence, &PictureParameterSet)> {
        let picture = self.pictures.get(&picture_set)?;
        Some((self.sequences.get(&picture.sequence)?, picture))
    }
}

/// A packet, which holds one picture.
struct Coded<'a> {
    units: Vec<(&'a [u8], Option<Slice>)>,
    kind: Kind,
    anchors_order: bool,
    order: i32,
    /// The picture for each entry of its reference set; `None` for a picture from before the start.
    members: Vec<Option<usize>>,
}

impl Coded<'_> {
    fn slices(&self) -> impl Iterator<Item = &Slice> {
        self.units.iter().filter_map(|(_, slice)| slice.as_ref())
    }

    fn order_after(&self, anchor: Option<i32>) -> Option<i32> {
        self.slices().next()?.order_after(self.kind, anchor)
    }
}

struct Hevc<'a> {
    syntax: Syntax,
    coded: Vec<Coded<'a>>,
    pictures: Vec<Picture>,
}

pub(super) fn read<'a>(
    syntax: Syntax,
    configuration: &[u8],
    packets: &[&'a [u8]],
) -> Option<Box<dyn Headers + 'a>> {
    let mut sets = Sets::default();
    hevc_record_units(configuration)?.into_iter().try_for_each(|unit| sets.add(unit))?;
    let mut stream = Hevc { syntax, coded: Vec::new(), pictures: Vec::new() };
    let (mut anchor, mut last_key, mut held) = (None, None, Vec::new());
    for (number, packet) in packets.iter().enumerate() {
        let mut coded = read_packet(syntax, packet, &mut sets)?;
        refuse_if(number == 0 && !coded.kind.is_key())?;
        coded.order = coded.order_after(anchor)?;
        anchor = if coded.anchors_order { Some(coded.order) } else { anchor };

        let find = |distance: i32| {
            let order = coded.order.checked_add(distance)?;
            held.iter().copied().find(|&at: &usize| stream.coded[at].order == order)
        };
        let set = &coded.slices().next()?.set;
        let members = Vec::from_iter(set.iter().map(|reference| find(reference.distance)));
        let lacks_one = set.iter().zip(&members).any(|(of, found)| of.is_used && found.is_none());
        let leads_the_start = coded.kind.is_rasl() && last_key == Some(0);
        refuse_if(lacks_one && number > 0 && !leads_the_start)?;
        // A picture also needs the last key frame, which determines order counts and the handling
        // of leading pictures.
        let listed = coded.slices().flat_map(|slice| slice.lists.iter().flatten());
        let mut needs =
            Vec::from_iter(listed.filter_map(|&distance| find(distance)).chain(last_key));
        needs.sort_unstable();
        needs.dedup();

        held = members.iter().flatten().copied().chain([number]).collect();
        last_key = if coded.kind.is_key() { Some(number) } else { last_key };
        stream.pictures.push(Picture {
            packet: number,
            needs,
            bytes: packet.len(),
            is_shown: true,
        });
        stream.coded.push(Coded { members, ..coded });
    }
    Some(Box::new(stream))
}

fn read_packet<'a>(syntax: Syntax, mut packet: &'a [u8], sets: &mut Sets) -> Option<Coded<'a>> {
    let (mut units, mut picture_header) = (Vec::new(), None);
    while !packet.is_empty() {
        let unit;
        (unit, packet) = syntax.split_unit(packet)?;
        // The other bits of the header name a layer, and only single-layer streams are supported.
        let &[first, second @ 1..8, ref body @ ..] = unit else { return None };
        refuse_if(first & 0x81 != 0)?;
        let mut slice = None;
        match first >> 1 {
            ..VIDEO_SET => {
                refuse_if(*picture_header.get_or_insert([first, second]) != [first, second])?;
                slice = slice::read(unit, sets)?;
            }
            VIDEO_SET..=PICTURE_SET => sets.add(unit)?,
            // Film grain stays in force for the pictures that follow.
            PREFIX_SEI => refuse_if(sei_messages(&unescaped(body)).any(|of| of.0 == FILM_GRAIN))?,
            // A delimiter, filler data, suffix SEI, and the units of Dolby Vision.
            35 | 38 | 40 | 62 | 63 => {}
            _ => return None,
        }
        units.push((unit, slice));
    }
    let [first, second] = picture_header?;
    let kind = Kind(first >> 1);
    let anchors_order = kind.anchors_order() && second == 1;
    let coded = Coded { units, kind, anchors_order, order: 0, members: Vec::new() };
    let model = coded.slices().next()?;
    let agree = coded.slices().skip(1).all(|slice| slice.continues(model));
    refuse_if(!(kind.is_supported() && model.is_first && agree))?;
    refuse_if(coded.slices().any(|slice| slice.has_long_term_references))?;
    Some(coded)
}

impl Headers for Hevc<'_> {
    fn pictures(&self) -> &[Picture] {
        &self.pictures
    }

    fn thin(&self, kept: &[bool]) -> Option<Vec<Edit>> {
        // The parameter sets of dropped packets are moved to the next packet that is kept.
        let (mut edits, mut packet, mut anchor) = (Vec::new(), Vec::new(), None);
        for (coded, &is_kept) in self.coded.iter().zip(kept) {
            if !is_kept {
                let is_set = |unit: &&[u8]| (VIDEO_SET..=PICTURE_SET).contains(&(unit[0] >> 1));
                let sets = coded.units.iter().map(|&(unit, _)| unit).filter(is_set);
                packet.extend(sets.flat_map(|unit| self.syntax.framed(unit)));
                edits.push(Edit::Drop);
                continue;
            }
            refuse_if(coded.order_after(anchor)? != coded.order)?;
            anchor = if coded.anchors_order { Some(coded.order) } else { anchor };

            let whole_set = &coded.slices().next()?.set;
            let stays = |at: &usize| coded.members[*at].is_some_and(|member| kept[member]);
            let set = Vec::from_iter((0..whole_set.len()).filter(stays).map(|at| whole_set[at]));
            if set == *whole_set && packet.is_empty() {
                edits.push(Edit::Keep);
                continue;
            }
            for (unit, slice) in &coded.units {
                packet.extend(match slice.as_ref().filter(|_| set != *whole_set) {
                    Some(slice) => self.syntax.reframed(&slice.with_set(unit, &set)?)?,
                    None => self.syntax.framed(unit),
                });
            }
            edits.push(Edit::Replace(std::mem::take(&mut packet)));
        }
        Some(edits)
    }
}
