//! Reading a slice header (section 7.3.3), and rewriting it with other references.

use std::ops::Range;

use super::parameters::{MAX_REFERENCES, ParameterSets, Parameters};
use crate::bitstream::bits::{BitWriter, Bits, escaped, escaped_len, refuse_if};
use crate::bitstream::h264_sequence::{OrderCount, Sequence};

/// Nearly all headers fit in the first of these sizes, and any valid header fits in the second.
const HEADER_BYTES: [usize; 2] = [24, 1024];
/// The values of `modification_of_pic_nums_idc` that concern short-term references.
const SUBTRACT: u32 = 0;
const ADD: u32 = 1;
const END_OF_LIST: u32 = 3;
/// The values of `memory_management_control_operation` that concern short-term references.
const END_OF_MARKING: u32 = 0;
const UNMARK: u32 = 1;

/// The fields that are the same in all slices of a picture.
///
/// A reference is named by its distance: how much lower its `frame_num` is than this picture's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct PictureHeader {
    pub(super) sequence: Sequence,
    pub(super) is_reference: bool,
    /// `idr_pic_id`, if this is an IDR picture.
    pub(super) idr_id: Option<u32>,
    pub(super) frame_num: u32,
    /// The low bits of the top field's order count, and the bottom field's offset from that count.
    pub(super) order_low_bits: u32,
    pub(super) bottom_order_offset: i32,
    /// The distances of the references that it removes from the buffer; `None` for the sliding
    /// window.
    pub(super) unmarks: Option<Vec<u32>>,
}

/// A slice's description of one of its reference lists.
pub(super) struct ListHeader {
    pub(super) len: usize,
    /// The distances of the list's first entries. The remaining entries are in the default order.
    pub(super) named: Vec<u32>,
}

pub(super) struct SliceHeader {
    pub(super) picture: PictureHeader,
    pub(super) first_macroblock: u32,
    /// No list for an I slice, one for a P slice, and two for a B slice.
    pub(super) lists: Vec<ListHeader>,
    bits: Bits,
    /// The bit ranges of the fields that can be replaced, and the end of the last field.
    frame_num_at: Range<usize>,
    lists_at: Range<usize>,
    marking_at: Range<usize>,
    end: usize,
}

impl SliceHeader {
    /// Returns `None` for a field picture, a switching slice, long-term references or a reset of
    /// the buffer.
    pub(super) fn read(unit: &[u8], sets: &ParameterSets) -> Option<Self> {
        let read_from = |len: usize| Self::read_bits(Bits::new(&unit[..len.min(unit.len())]), sets);
        HEADER_BYTES.into_iter().find_map(read_from)
    }

    fn read_bits(mut bits: Bits, sets: &ParameterSets) -> Option<Self> {
        let (is_reference, is_idr) = (bits.take(3)? != 0, bits.take(5)? == 5);
        let first_macroblock = bits.code()?;
        let list_count = match bits.code()? {
            2 | 7 if is_reference || !is_idr => 0,
            0 | 5 if !is_idr => 1,
            1 | 6 if !is_idr => 2,
            _ => return None,
        };
        let parameters @ &Parameters { sequence, .. } = sets.get(bits.code()?)?;

        let frame_num_at = bits.position()..bits.position() + sequence.frame_num_bits as usize;
        let frame_num = bits.take(sequence.frame_num_bits)?;
        let is_field = !sequence.has_only_frames && bits.flag()?;
        refuse_if(is_field || is_idr && frame_num != 0)?;
        let idr_id = if is_idr { Some(bits.code()?) } else { None };
        let (order_low_bits, bottom_order_offset) = match sequence.order_count {
            OrderCount::LowBits(count) => {
                let low_bits = bits.take(count)?;
                (low_bits, if parameters.has_bottom_order { bits.signed_code()? } else { 0 })
            }
            // B slices scale by order counts, and here those would change if `frame_num` were
            // rewritten.
            _ if list_count == 2 => return None,
            _ => (0, 0),
        };

        bits.skip((list_count == 2).into())?; // the kind of direct prediction
        let mut lens = parameters.list_lens;
        if list_count > 0 && bits.flag()? {
            for len in &mut lens[..list_count] {
                *len = bits.code()? + 1;
            }
        }
        let lists_start = bits.position();
        let read_list = |&len| read_list(&mut bits, len, 1 << sequence.frame_num_bits);
        let lists: Vec<_> = lens[..list_count].iter().map(read_list).collect::<Option<_>>()?;
        let lists_at = lists_start..bits.position();
        if list_count > 0 && parameters.has_weights[list_count - 1] {
            skip_weights(&mut bits, lens[..list_count].iter().sum(), sequence.has_chroma)?;
        }

        let marking_start = bits.position();
        let mut unmarks = None;
        if is_idr {
            bits.skip(1)?; // whether earlier pictures are still shown
            bits.flag().filter(|is_long_term| !is_long_term)?;
        } else if is_reference && bits.flag()? {
            unmarks = Some(read_unmarks(&mut bits)?);
        }
        let marking_at = marking_start..bits.position();

        check_last_fields(&mut bits, parameters, list_count > 0)?;
        let end = bits.position();
        // CABAC alignment fills the last byte with ones. After damage to the fields above, this
        // check nearly always fails.
        refuse_if((end..end.next_multiple_of(8)).any(|_| bits.flag() != Some(true)))?;
        let picture = PictureHeader {
            sequence,
            is_reference,
            idr_id,
            frame_num,
            order_low_bits,
            bottom_order_offset,
            unmarks,
        };
        Some(Self {
            picture,
            first_macroblock,
            lists,
            bits,
            frame_num_at,
            lists_at,
            marking_at,
            end,
        })
    }

    /// Rewrites `unit`, which this header came from and which must not be an IDR slice. It gets a
    /// new `frame_num`, explicit `lists` of distances, and a marking that removes the references
    /// `unmarks`.
    pub(super) fn rewrite(
        &self,
        unit: &[u8],
        frame_num: u32,
        lists: impl Iterator<Item = impl Iterator<Item = u32>>,
        unmarks: &[u32],
    ) -> Option<Vec<u8>> {
        let (mut header, frame_num_bits) =
            (BitWriter::default(), self.picture.sequence.frame_num_bits);
        header.copy(&self.bits, 0..self.frame_num_at.start);
        header.put(frame_num, frame_num_bits);
        header.copy(&self.bits, self.frame_num_at.end..self.lists_at.start);
        lists.for_each(|distances| write_list(&mut header, distances, 1 << frame_num_bits));
        header.copy(&self.bits, self.lists_at.end..self.marking_at.start);
        if self.picture.is_reference {
            header.flag(true);
            for distance in unmarks {
                header.code(UNMARK);
                header.code(distance - 1);
            }
            header.code(END_OF_MARKING);
        }
        header.copy(&self.bits, self.marking_at.end..self.end);
        // Seven ones are enough to pad the last byte. Any that overflow go into a byte that is left
        // out.
        let len = header.bytes().len();
        header.put(0x7f, 7);
        // The last byte of a header is never zero, so the data after it needs the same escapes.
        let data = &unit[escaped_len(unit, self.end.div_ceil(8))?..];
        Some([&escaped(&header.bytes()[..len]), data].concat())
    }
}

/// Reads the modifications of a reference list. Each explicit entry is a step from the previous
/// one, modulo the `period` of `frame_num`.
fn read_list(bits: &mut Bits, len: u32, period: u32) -> Option<ListHeader> {
    let mut list = ListHeader { len: len as usize, named: Vec::new() };
    refuse_if(len > MAX_REFERENCES)?;
    if !bits.flag()? {
        return Some(list);
    }
    let mut distance = 0;
    loop {
        let operation = bits.code()?;
        if operation == END_OF_LIST {
            return Some(list);
        }
        let step = bits.code().filter(|&step| step < period && list.named.len() < list.len)? + 1;
        distance = match operation {
            SUBTRACT => (distance + step) % period,
            ADD => (distance + period - step) % period,
            _ => return None,
        };
        list.named.push(distance);
    }
}

fn write_list(header: &mut BitWriter, distances: impl Iterator<Item = u32>, period: u32) {
    header.flag(true);
    let mut previous = 0;
    for distance in distances {
        header.code(if distance < previous { ADD } else { SUBTRACT });
        // A step of a whole period repeats a picture, as weighted prediction does.
        header.code((distance.abs_diff(previous) + period - 1) % period);
        previous = distance;
    }
    header.code(END_OF_LIST);
}

fn skip_weights(bits: &mut Bits, entries: u32, has_chroma: bool) -> Option<()> {
    // Luma has a weight and an offset, and chroma has two of each.
    let components = if has_chroma { &[2, 4][..] } else { &[2] };
    for _ in components {
        bits.code().filter(|&shift| shift < 8)?;
    }
    for &numbers in (0..entries).flat_map(|_| components) {
        for _ in 0..if bits.flag()? { numbers } else { 0 } {
            bits.signed_code().filter(|&number| i8::try_from(number).is_ok())?;
        }
    }
    Some(())
}

fn read_unmarks(bits: &mut Bits) -> Option<Vec<u32>> {
    let mut distances = Vec::new();
    loop {
        match bits.code()? {
            END_OF_MARKING => return Some(distances),
            UNMARK => distances.push(bits.code()? + 1),
            _ => return None,
        }
    }
}

/// Checks the ranges of the remaining fields. They do not concern references, but a value out of
/// range reveals damage to earlier fields.
fn check_last_fields(bits: &mut Bits, parameters: &Parameters, is_predicted: bool) -> Option<()> {
    if is_predicted {
        bits.code().filter(|&cabac_table| cabac_table < 3)?;
    }
    let quantisers = -6 * i64::from(parameters.sequence.extra_depth)..=51;
    let quantiser = parameters.quantiser + i64::from(bits.signed_code()?);
    refuse_if(!quantisers.contains(&parameters.quantiser) || !quantisers.contains(&quantiser))?;
    if parameters.has_deblocking_fields && bits.code().filter(|&mode| mode < 3)? != 1 {
        for _ in 0..2 {
            bits.signed_code().filter(|offset| (-6..=6).contains(offset))?;
        }
    }
    Some(())
}
