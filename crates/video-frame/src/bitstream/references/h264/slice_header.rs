//! Reading a slice header (section 7.3.3), and rewriting it with other references.

use std::ops::Range;

use super::parameters::{MAX_REFERENCES, ParameterSets, Parameters};
use crate::bitstream::bits::{BitWriter, Bits, escaped, escaped_len, refuse_if};
use crate::bitstream::h264_sequence::{OrderCount, Sequence};

/// Nearly all headers fit in the first of these sizes, and any valid header fits in the second.
const HEADER_BYTES: [usize; 2] = [24, 1024];
/// The values of `modification_of_pic_nums_idc`.
const SUBTRACT: u32 = 0;
const ADD: u32 = 1;
const LONG_TERM: u32 = 2;
const END_OF_LIST: u32 = 3;
/// The values of `memory_management_control_operation` that do not concern long-term references.
const END_OF_MARKING: u32 = 0;
const UNMARK: u32 = 1;
const RESET: u32 = 5;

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
    /// For a field, whether it is the bottom one.
    pub(super) field: Option<bool>,
    /// The low bits of the order count of a field, or of a frame's top field; and the offset of a
    /// frame's bottom field from that count.
    pub(super) order_low_bits: u32,
    pub(super) bottom_order_offset: i32,
    /// The distances of the references that it removes from the buffer; `None` for the sliding
    /// window.
    pub(super) unmarks: Option<Vec<u32>>,
    /// Whether it empties the buffer, after which `frame_num` and order counts start again.
    pub(super) resets: bool,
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
    /// Whether `lists` and the unmarked distances describe its references in full, and
    /// [`rewrite`](Self::rewrite) can change them.
    pub(super) can_be_rewritten: bool,
    bits: Bits,
    /// The bit ranges of the fields that can be replaced, and the end of the last field.
    frame_num_at: Range<usize>,
    lists_at: Range<usize>,
    marking_at: Range<usize>,
    end: usize,
}

impl SliceHeader {
    /// Returns `None` for a switching slice.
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
        let field = if is_field { Some(bits.flag()?) } else { None };
        refuse_if(is_idr && frame_num != 0)?;
        let idr_id = if is_idr { Some(bits.code()?) } else { None };
        // CAVLC data starts at any bit, but the raw samples of a PCM macroblock within it are
        // aligned to bytes. So the header's length cannot change unless all the data is parsed.
        let mut can_be_rewritten = parameters.uses_cabac && !is_field;
        let (order_low_bits, bottom_order_offset) = match sequence.order_count {
            OrderCount::LowBits(count) => {
                let (low_bits, has_offset) =
                    (bits.take(count)?, parameters.has_bottom_order && !is_field);
                (low_bits, if has_offset { bits.signed_code()? } else { 0 })
            }
            _ => {
                // B slices scale by order counts, and here those would change if `frame_num` were
                // rewritten.
                can_be_rewritten &= list_count < 2;
                (0, 0)
            }
        };

        bits.skip((list_count == 2).into())?; // the kind of direct prediction
        let mut lens = parameters.list_lens;
        if list_count > 0 && bits.flag()? {
            for len in &mut lens[..list_count] {
                *len = bits.code()? + 1;
            }
        }
        let lists_start = bits.position();
        // A field's lists hold fields, of which there are twice as many.
        let (most, period) = (MAX_REFERENCES, 1 << sequence.frame_num_bits);
        let [most, period] = [most, period].map(|count| count << u32::from(is_field));
        refuse_if(lens[..list_count].iter().any(|&len| len > most))?;
        let read_list = |&len| read_list(&mut bits, len, period, &mut can_be_rewritten);
        let lists: Vec<_> = lens[..list_count].iter().map(read_list).collect::<Option<_>>()?;
        let lists_at = lists_start..bits.position();
        if list_count > 0 && parameters.has_weights[list_count - 1] {
            skip_weights(&mut bits, lens[..list_count].iter().sum(), sequence.has_chroma)?;
        }

        let marking_start = bits.position();
        let (mut unmarks, mut resets) = (None, false);
        if is_idr {
            bits.skip(1)?; // whether earlier pictures are still shown
            let is_long_term = bits.flag()?;
            can_be_rewritten &= !is_long_term;
        } else if is_reference && bits.flag()? {
            let operations = read_marking(&mut bits)?;
            can_be_rewritten &= operations.iter().all(|&(operation, _)| operation == UNMARK);
            resets = operations.iter().any(|&(operation, _)| operation == RESET);
            let distances = operations.iter().filter(|of| of.0 == UNMARK).map(|of| of.1 + 1);
            unmarks = Some(distances.collect());
        }
        let marking_at = marking_start..bits.position();

        check_last_fields(&mut bits, parameters, list_count > 0)?;
        let end = bits.position();
        // CABAC alignment fills the last byte with ones. After damage to the fields above, this
        // check nearly always fails.
        let padding = if parameters.uses_cabac { end.next_multiple_of(8) - end } else { 0 };
        refuse_if((0..padding).any(|_| bits.flag() != Some(true)))?;
        let picture = PictureHeader {
            sequence,
            is_reference,
            idr_id,
            frame_num,
            field,
            order_low_bits,
            bottom_order_offset,
            unmarks,
            resets,
        };
        Some(Self {
            picture,
            first_macroblock,
            lists,
            can_be_rewritten,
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
/// one, modulo the `period` of `frame_num`. A long-term entry is left out, and clears `is_whole`.
fn read_list(bits: &mut Bits, len: u32, period: u32, is_whole: &mut bool) -> Option<ListHeader> {
    let mut list = ListHeader { len: len as usize, named: Vec::new() };
    if !bits.flag()? {
        return Some(list);
    }
    let mut distance = 0;
    loop {
        let operation = bits.code()?;
        if operation == END_OF_LIST {
            return Some(list);
        } else if operation == LONG_TERM {
            bits.skip_codes(1)?;
            *is_whole = false;
            continue;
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

/// Each operation of an explicit marking, with its first argument or else zero.
fn read_marking(bits: &mut Bits) -> Option<Vec<(u32, u32)>> {
    let mut operations = Vec::new();
    loop {
        let operation = bits.code()?;
        let argument = match operation {
            END_OF_MARKING => return Some(operations),
            RESET => 0,
            UNMARK | 2 | 4 | 6 => bits.code()?,
            // This makes a short-term reference a long-term one, and names both.
            3 => bits.code().and_then(|first| bits.skip_codes(1).map(|()| first))?,
            _ => return None,
        };
        operations.push((operation, argument));
    }
}

/// Checks the ranges of the remaining fields. They do not concern references, but a value out of
/// range reveals damage to earlier fields.
fn check_last_fields(bits: &mut Bits, parameters: &Parameters, is_predicted: bool) -> Option<()> {
    if is_predicted && parameters.uses_cabac {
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
