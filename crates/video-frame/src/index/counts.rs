//! The numbers that H.264, HEVC, MPEG-1 and MPEG-2 give their pictures. They rise in the order of
//! showing, and start again at some keys.

use super::cadence::Gap;
use super::scan::Scan;
use crate::ffmpeg::PictureType;

/// More pictures than this in a row are taken for a damaged count, and not for a loss.
const MOST_MISSING: i64 = 16;
/// With more gaps than one in this many pictures, counts just do not go in even steps.
const PICTURES_PER_GAP: usize = 32;
/// An order has the count in these bits, and above them how often that has started again.
const COUNT_BITS: u32 = 33;

pub(super) struct Counts {
    /// For each picture.
    pub(super) orders: Vec<i64>,
    /// Where pictures are missing, but for the stream's end.
    pub(super) gaps: Vec<Gap>,
    /// Whether the stream stops before some pictures that are shown between its last few.
    pub(super) ends_in_a_gap: bool,
}

/// `None` unless the counts go in even steps, with few gaps: otherwise one is damaged, or was
/// reset in a way that only a decoder sees.
pub(super) fn read(scan: &Scan, pictures: &[usize]) -> Option<Counts> {
    let (mut orders, mut sequence, mut highest) = (Vec::new(), 0_i64, i32::MIN);
    for &at in pictures {
        let headers = &scan.headers[at];
        let (count, is_key) = match scan.contents[at].temporal_reference {
            Some(count) => (count.into(), headers.kind == Some(PictureType::Intra)),
            None => (headers.picture_order?, headers.is_key),
        };
        if is_key && count <= highest {
            (sequence, highest) = (sequence + 1, count);
        }
        highest = highest.max(count);
        orders.push((sequence << COUNT_BITS) + i64::from(count));
    }
    let mut shown: Vec<(i64, usize)> = orders.iter().copied().zip(pictures.to_vec()).collect();
    shown.sort_unstable();
    let step_of = |pair: &[(i64, usize)]| {
        let (step, after) = (pair[1].0 - pair[0].0, pair[1].1);
        match scan.contents[after].temporal_reference {
            _ if step < 1 << (COUNT_BITS - 1) => Some(step),
            // A group starts from 0, unless an editor has dropped all that led its key.
            Some(count) if !scan.packets[after].is_key || pictures.ends_with(&[after]) => {
                Some(i64::from(count) + 1)
            }
            _ => None,
        }
    };
    let usual = shown.windows(2).filter_map(step_of).min().unwrap_or(1);
    let last = orders.iter().rev().take(2).min().copied().filter(|_| usual > 0)?;

    let (mut gaps, mut ends_in_a_gap) = (Vec::new(), false);
    for pair in shown.windows(2) {
        let [(_, before), (order, after)] = [pair[0], pair[1]];
        match step_of(pair).filter(|&step| step > usual) {
            None => {}
            Some(_) if order >= last => ends_in_a_gap = true,
            Some(step) if step % usual == 0 && step / usual <= MOST_MISSING + 1 => {
                gaps.push(Gap { before, after, missing: (step / usual - 1) as u32 });
            }
            Some(_) => return None,
        }
    }
    let is_regular = gaps.len() <= pictures.len() / PICTURES_PER_GAP;
    is_regular.then_some(Counts { orders, gaps, ends_in_a_gap })
}
