//! Reading strided weights as vectors of output channels, which is how they are packed.

use std::ops::Range;

use super::filter::Panel;
use crate::vector::{MAX_LANES, Vector, transposed};

/// Weights of `[outputs, channels, rows, columns]`, which start at `elements[first]`.
#[derive(Clone, Copy)]
pub(super) struct Weights<'a> {
    pub(super) elements: &'a [f32],
    pub(super) first: usize,
    pub(super) strides: [isize; 4],
    pub(super) window: [usize; 2],
}

impl Weights<'_> {
    /// Calls `take` with each of the `channels`, the number of each tap, and the weights there of one
    /// vector of `outputs`. Its spare lanes are zero. The order of the calls follows the memory.
    #[inline(always)]
    pub(super) fn visit<V: Vector>(
        self,
        outputs: Panel,
        channels: Range<usize>,
        mut take: impl FnMut(usize, usize, V),
    ) {
        let ([rows, columns], strides) = (self.window, self.strides);
        let (taps, mut next) = (rows * columns, (channels.start, 0));
        let start = |channel: usize, row: usize, column: usize| {
            let index = [outputs.first, channel, row, column];
            let offset: isize = (0..4).map(|axis| index[axis] as isize * strides[axis]).sum();
            self.first.wrapping_add_signed(offset)
        };
        let is_row_major = strides[1] == taps as isize
            && (rows == 1 || strides[2] == columns as isize)
            && (columns == 1 || strides[3] == 1);
        if is_row_major {
            return self.visit_run::<V>(
                start(channels.start, 0, 0),
                [outputs.len, channels.len() * taps],
                #[inline(always)]
                |_, values| {
                    take(next.0, next.1, values);
                    next = if next.1 + 1 < taps { (next.0, next.1 + 1) } else { (next.0 + 1, 0) };
                },
            );
        }
        for tap in 0..taps {
            let first = start(channels.start, tap / columns, tap % columns);
            if strides[1] == 1 {
                self.visit_run::<V>(
                    first,
                    [outputs.len, channels.len()],
                    #[inline(always)]
                    |at, values| take(channels.start + at, tap, values),
                );
                continue;
            }
            for (at, channel) in channels.clone().enumerate() {
                let first = first.wrapping_add_signed(at as isize * strides[1]);
                take(channel, tap, self.gather(first, outputs.len));
            }
        }
    }

    /// The elements from the one that is this many outputs after `first`.
    #[inline(always)]
    fn after(&self, first: usize, outputs: usize) -> &[f32] {
        &self.elements[first.wrapping_add_signed(outputs as isize * self.strides[0])..]
    }

    /// Visits `len` contiguous weights of each output, a transposed square at a time.
    #[inline(always)]
    fn visit_run<V: Vector>(
        self,
        first: usize,
        [outputs, len]: [usize; 2],
        mut take: impl FnMut(usize, V),
    ) {
        for start in (0..len).step_by(V::LANES) {
            let (mut square, count) = ([V::zero(); MAX_LANES], V::LANES.min(len - start));
            for (output, row) in square[..V::LANES].iter_mut().enumerate() {
                if output < outputs {
                    *row = V::read(&self.after(first + start, output)[..count]);
                }
            }
            for (at, &values) in transposed(square)[..count].iter().enumerate() {
                take(start + at, values);
            }
        }
    }

    #[inline(always)]
    fn gather<V: Vector>(self, first: usize, outputs: usize) -> V {
        if self.strides[0] == 1 {
            return V::read(&self.elements[first..][..outputs]);
        }
        let mut lanes = [0.0; MAX_LANES];
        for (output, lane) in lanes[..outputs].iter_mut().enumerate() {
            *lane = self.after(first, output)[0];
        }
        V::read(&lanes)
    }
}
