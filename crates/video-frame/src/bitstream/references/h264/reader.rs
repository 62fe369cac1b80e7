//! Following a stream's headers as a decoder would, to find what each picture needs.

use super::buffer::{Buffer, Entry};
use super::numbering::{Numbers, order_period};
use super::parameters::ParameterSets;
use super::slice_header::{PictureHeader, SliceHeader};
use super::{AccessUnit, Slice, Stream};
use crate::bitstream::Syntax;
use crate::bitstream::bits::{refuse_if, sei_messages, unescaped};
use crate::bitstream::picture_hash::FILM_GRAIN;
use crate::bitstream::references::Picture;
use crate::bitstream::vui::h264_record_units;

pub(super) struct Reader<'a> {
    stream: Stream<'a>,
    sets: ParameterSets,
    /// It is `None` before the first picture.
    buffer: Option<Buffer>,
    /// The last IDR picture, or else the first picture.
    start: usize,
    last_reference: usize,
    /// The last packet that changed decoder state other than pictures, such as the parameter sets.
    last_state_change: Option<usize>,
    /// For each picture, its `start` and its order count.
    orders: Vec<(usize, i64)>,
}

impl<'a> Reader<'a> {
    pub(super) fn read(
        syntax: Syntax,
        configuration: &[u8],
        packets: &[&'a [u8]],
    ) -> Option<Stream<'a>> {
        let mut reader = Self {
            stream: Stream { syntax, pictures: Vec::new(), packets: Vec::new() },
            sets: ParameterSets::default(),
            buffer: None,
            start: 0,
            last_reference: 0,
            last_state_change: None,
            orders: Vec::new(),
        };
        for unit in h264_record_units(configuration)? {
            reader.read_other_unit(unit)?;
        }
        packets.iter().try_for_each(|packet| reader.read_packet(packet))?;
        // Only damage gives two pictures the same order count.
        reader.orders.sort_unstable();
        reader.orders.windows(2).all(|pair| pair[0] != pair[1]).then_some(reader.stream)
    }

    fn read_packet(&mut self, mut rest: &'a [u8]) -> Option<()> {
        let (syntax, number) = (self.stream.syntax, self.stream.packets.len());
        let (mut units, mut needs, mut bytes) =
            (Vec::new(), Vec::from_iter(self.last_state_change), 0);
        while !rest.is_empty() {
            let unit;
            (unit, rest) = syntax.split_unit(rest)?;
            if matches!(unit.first()? & 0x9f, 1 | 5) {
                let header =
                    SliceHeader::read(unit, &self.sets).filter(|of| of.can_be_rewritten)?;
                units.push((unit, Some(Slice { header, lists: None })));
                bytes += unit.len();
            } else {
                units.push((unit, None));
                if self.read_other_unit(unit)? {
                    self.last_state_change = Some(number);
                }
            }
        }
        let header = common_header(units.iter().filter_map(|(_, slice)| slice.as_ref()))?.clone();
        let is_start = number == 0 || header.idr_id.is_some();
        let numbers = if is_start { Numbers::default() } else { self.numbers_of(&header)? };
        let current =
            Entry { picture: number, frame: numbers.frame, order: numbers.order(&header) };

        let slices = units.iter_mut().filter_map(|(_, slice)| slice.as_mut());
        if is_start {
            for slice in slices {
                refuse_if(!header.is_reference || !slice.header.lists.is_empty())?;
                slice.lists = Some(Vec::new());
            }
            (self.start, self.buffer) = (number, Some(Buffer::new(current, &header)));
        } else {
            self.follow_references(current, &header, slices, &mut needs)?;
        }
        if header.is_reference {
            self.last_reference = number;
        }
        needs.sort_unstable();
        needs.dedup();
        self.orders.push((self.start, current.order));
        self.stream.pictures.push(Picture { packet: number, needs, bytes, is_shown: true });
        self.stream.packets.push(AccessUnit { units, header, numbers });
        Some(())
    }

    /// Reads a unit that is not a slice, and returns whether later pictures depend on it.
    fn read_other_unit(&mut self, unit: &[u8]) -> Option<bool> {
        // The mask keeps `forbidden_zero_bit`, so a unit with that bit set is rejected.
        match unit.first()? & 0x9f {
            6 => {
                // Film grain persists from picture to picture, and is seeded by order counts.
                let messages = unescaped(&unit[1..]);
                let has_grain = sei_messages(&messages).any(|(kind, _)| kind == FILM_GRAIN);
                (!has_grain).then(|| self.stream.syntax.x264_build(unit).is_some())
            }
            7 => self.sets.add_sequence(unit),
            8 => self.sets.add_picture(unit),
            // Delimiters and filler data.
            9..=12 => Some(false),
            _ => None,
        }
    }

    /// Returns `None` if there is a gap in `frame_num` or a change of sequence since the previous
    /// reference picture.
    fn numbers_of(&self, header: &PictureHeader) -> Option<Numbers> {
        let reference = &self.stream.packets[self.last_reference];
        let frame_num = (reference.header.frame_num + 1) % (1 << header.sequence.frame_num_bits);
        (header.sequence == reference.header.sequence && header.frame_num == frame_num)
            .then(|| reference.numbers.next(&reference.header, header))
    }

    /// Builds the reference lists of a picture that is not a start, and then applies its reference
    /// marking.
    fn follow_references<'s>(
        &mut self,
        current: Entry,
        header: &PictureHeader,
        slices: impl Iterator<Item = &'s mut Slice>,
        needs: &mut Vec<usize>,
    ) -> Option<()> {
        let buffer = self.buffer.as_mut()?;
        let mut is_intra = true;
        for slice in slices {
            slice.lists = buffer.lists(current, &slice.header.lists, needs);
            refuse_if(slice.lists.is_none() && !buffer.is_open())?;
            needs.extend(slice.lists.iter().flatten().flatten().map(|entry| entry.picture));
            is_intra &= slice.header.lists.is_empty();
        }
        if is_intra {
            // An intra picture's numbers count from the start, so it needs that picture. Far from
            // the start, it needs a chain of pictures to carry the high bits of its order count.
            let is_far = order_period(&header.sequence).is_some_and(|of| current.order > of / 2);
            needs.push(if is_far { buffer.furthest()?.picture } else { self.start });
        }
        if header.is_reference { buffer.mark(current, header) } else { Some(()) }
    }
}

/// The picture header that the slices share; `None` unless they belong to one picture and are in
/// order.
fn common_header<'s>(mut slices: impl Iterator<Item = &'s Slice>) -> Option<&'s PictureHeader> {
    let first = slices.next().filter(|slice| slice.header.first_macroblock == 0)?;
    let last = slices.try_fold(&first.header, |before, Slice { header, .. }| {
        (header.picture == before.picture && header.first_macroblock > before.first_macroblock)
            .then_some(header)
    });
    last.map(|header| &header.picture)
}
