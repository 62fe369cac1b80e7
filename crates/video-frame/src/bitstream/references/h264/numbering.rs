//! A picture's `frame_num` and order count (section 8.2.1), without wrap-around.

use super::slice_header::PictureHeader;
use crate::bitstream::h264_sequence::{OrderCount, Sequence};

/// Both numbers count from the start, which is the last IDR picture, or else the first picture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Numbers {
    /// How many reference pictures precede it.
    pub(super) frame: u32,
    /// The order count of its top field.
    pub(super) top_order: i64,
}

impl Numbers {
    /// The numbers of `picture`, where `self` and `reference` are the numbers and the header of the
    /// previous reference picture. `frame_num` is ignored.
    pub(super) fn next(self, reference: &PictureHeader, picture: &PictureHeader) -> Self {
        let step = match order_period(&picture.sequence) {
            Some(period) => {
                let step = i64::from(picture.order_low_bits) - i64::from(reference.order_low_bits);
                period / 2 - (period / 2 - step).rem_euclid(period)
            }
            None => 1 + i64::from(picture.is_reference),
        };
        Self { frame: self.frame + 1, top_order: self.top_order + step }
    }

    /// The order count of the whole frame.
    pub(super) fn order(self, picture: &PictureHeader) -> i64 {
        self.top_order + i64::from(picture.bottom_order_offset.min(0))
    }
}

/// The period at which the order counts in slice headers wrap around, if the headers have any. Each
/// count is assumed to be within half a period of the previous reference picture's.
pub(super) fn order_period(sequence: &Sequence) -> Option<i64> {
    match sequence.order_count {
        OrderCount::LowBits(count) => Some(1 << count),
        _ => None,
    }
}
