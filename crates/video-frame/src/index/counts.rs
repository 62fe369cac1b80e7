//! Picture counts: the picture order count of H.264 and HEVC, and the temporal reference of MPEG-1
//! and MPEG-2. They increase in display order, and restart at some key frames.

use super::cadence::Gap;
use super::scan::Scan;
use crate::ffmpeg::PictureType;

/// A gap of more pictures than this is treated as a damaged count, and not as a loss.
const MAX_MISSING: i64 = 16;
/// With more than one gap per this many pictures, the stream's counts are considered irregular by
/// design.
const PICTURES_PER_GAP: usize = 32;
/// An order holds the picture count in this many low bits, and the number of restarts above them.
const COUNT_BITS: u32 = 33;

pub(super) struct Counts {
    /// The display order of each picture.
    pub(super) orders: Vec<i64>,
    /// Where pictures are missing, except at the end of the stream.
    pub(super) gaps: Vec<Gap>,
    /// Whether pictures are missing between the last few, as when the stream stops in the middle of
    /// a reordered group.
    pub(super) ends_in_a_gap: bool,
}

/// Returns `None` unless the counts increase in regular steps with few gaps. Otherwise a count is
/// damaged, or was reset in a way that only a decoder can see.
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
            // A GOP counts from 0, unless an editor has dropped all of its leading pictures.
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
            Some(step) if step % usual == 0 && step / usual <= MAX_MISSING + 1 => {
                gaps.push(Gap { before, after, missing: (step / usual - 1) as u32 });
            }
            Some(_) => return None,
        }
    }
    let is_regular = gaps.len() <= pictures.len() / PICTURES_PER_GAP;
    is_regular.then_some(Counts { orders, gaps, ends_in_a_gap })
}
