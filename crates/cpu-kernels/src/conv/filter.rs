//! The shape of a convolution's weights, the choice of a method for them, and their packing.
//!
//! Packed weights are a list of panels for each group. A panel has a few vectors of output channels
//! for each tap and then each input channel, so a kernel reads it from start to end.

use core_graph::Geometry;
use core_types::internal::{SharedSlice, for_each, split_work};

use super::weights::Weights;
use super::winograd;
use crate::vector::{Vector, Vectors, with_vector};

/// A depthwise sum is not taken in blocks, so a longer one would lose accuracy.
const MAX_DEPTHWISE_TAPS: usize = 1024;
/// The fewest weights for which it is worth waking a thread.
const TASK_WEIGHTS: usize = 1 << 15;

/// How a convolution is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    /// As a matrix product for each group. It suits every convolution.
    Direct,
    /// A vector of channels at a time. Each group has one input and one output channel.
    Depthwise,
    /// By Winograd's minimal filtering, which has a few times the rounding error. An infinity or a
    /// NaN in the input may turn all of a tile to NaN.
    Winograd {
        /// The rows and the columns of output pixels that are computed together.
        tile: [usize; 2],
    },
}

/// The shape of a convolution's weights, and the method that they are packed for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Filter {
    pub(super) method: Method,
    pub(super) groups: usize,
    /// The output channels of one group.
    pub(super) outputs: usize,
    /// The input channels of one group.
    pub(super) channels: usize,
    pub(super) window: [usize; 2],
}

impl Filter {
    /// For weights of `[outputs, channels / groups, height, width]`, by a method that takes each sum
    /// as it is written.
    pub fn new(groups: usize, [outputs, channels, rows, columns]: [usize; 4]) -> Self {
        let is_depthwise = outputs == groups && channels == 1 && groups > 1;
        let method = if is_depthwise && rows * columns <= MAX_DEPTHWISE_TAPS {
            Method::Depthwise
        } else {
            Method::Direct
        };
        Self { method, groups, outputs: outputs / groups, channels, window: [rows, columns] }
    }

    /// The same weights by Winograd's method, if that is faster for this batch and its larger
    /// weights are worth their memory.
    #[must_use]
    pub fn or_winograd(self, batch: usize, geometry: &Geometry) -> Self {
        let tile = winograd::choose_tile(self, batch, geometry);
        tile.map_or(self, |tile| Self { method: Method::Winograd { tile }, ..self })
    }

    /// The method that the weights are packed for.
    pub fn method(self) -> Method {
        self.method
    }

    /// The number of elements in the packed weights, or `usize::MAX` if that is too many to count.
    pub fn packed_len(self, vectors: Vectors) -> usize {
        let (groups, outputs) = self.matrices();
        let padded = outputs.next_multiple_of(vectors.lanes());
        groups.saturating_mul(padded).saturating_mul(self.terms())
    }

    /// How many matrices are packed, and the columns of each.
    fn matrices(self) -> (usize, usize) {
        match self.method {
            Method::Depthwise => (1, self.groups),
            _ => (self.groups, self.outputs),
        }
    }

    /// The rows of each packed matrix.
    pub(super) fn terms(self) -> usize {
        let [rows, columns] = match self.method {
            Method::Winograd { tile } => [0, 1].map(|axis| tile[axis] + self.window[axis] - 1),
            _ => self.window,
        };
        (rows * columns).saturating_mul(self.channels)
    }

    /// Packs the weights that start at `weights[first]` and have these `strides`, on several threads.
    /// It writes all of `packed`, which has [`packed_len`](Self::packed_len) elements.
    pub fn pack(
        self,
        vectors: Vectors,
        weights: &[f32],
        (first, strides): (usize, [isize; 4]),
        packed: &mut [f32],
    ) {
        assert_eq!(packed.len(), self.packed_len(vectors));
        let weights = Weights { elements: weights, first, strides, window: self.window };
        with_vector!(vectors, V => self.pack_for::<V>(weights, &SharedSlice::new(packed)));
    }

    fn pack_for<V: Vector>(self, weights: Weights<'_>, packed: &SharedSlice<'_, f32>) {
        let ((groups, outputs), terms) = (self.matrices(), self.terms());
        let panels = Panels::new::<V>(outputs);
        let min_len = TASK_WEIGHTS.div_ceil(terms * V::LANES * V::TILE_WIDTH);
        for_each(split_work(groups * panels.count, min_len, 1), |numbers| {
            for number in numbers {
                let (group, panel) = (number / panels.count, panels.get(number % panels.count));
                let start = (group * panels.padded() + panel.first) * terms;
                // SAFETY: panels do not overlap, and each is in one task.
                let to = unsafe { packed.part(start, panel.padded * terms) };
                let panel = Panel { first: group * outputs + panel.first, ..panel };
                V::enable(
                    #[inline(always)]
                    || match self.method {
                        Method::Winograd { tile } => {
                            winograd::pack_panel::<V>(self, tile, weights, panel, to);
                        }
                        _ => self.pack_panel::<V>(weights, panel, to),
                    },
                );
            }
        });
    }

    #[inline(always)]
    fn pack_panel<V: Vector>(self, weights: Weights<'_>, panel: Panel, to: &mut [f32]) {
        for lane in (0..panel.padded).step_by(V::LANES) {
            weights.visit::<V>(
                panel.vector::<V>(lane),
                0..self.channels,
                #[inline(always)]
                |channel, tap, values| {
                    values.write(&mut to[(tap * self.channels + channel) * panel.padded + lane..]);
                },
            );
        }
    }
}

/// The output channels of one group, divided into panels of nearly equal widths.
#[derive(Clone, Copy)]
pub(super) struct Panels {
    pub(super) count: usize,
    outputs: usize,
    lanes: usize,
}

/// A range of output channels.
#[derive(Clone, Copy)]
pub(super) struct Panel {
    pub(super) first: usize,
    pub(super) len: usize,
    /// `len`, rounded up to whole vectors.
    pub(super) padded: usize,
}

impl Panel {
    /// The channels of the vector that starts this far into the panel.
    #[inline(always)]
    pub(super) fn vector<V: Vector>(self, lane: usize) -> Self {
        Self { first: self.first + lane, len: V::LANES.min(self.len - lane), padded: V::LANES }
    }
}

impl Panels {
    pub(super) fn new<V: Vector>(outputs: usize) -> Self {
        Self { count: outputs.div_ceil(V::LANES * V::TILE_WIDTH), outputs, lanes: V::LANES }
    }

    pub(super) fn padded(self) -> usize {
        self.outputs.next_multiple_of(self.lanes)
    }

    pub(super) fn get(self, number: usize) -> Panel {
        let vectors = super::tasks::part(self.outputs.div_ceil(self.lanes), self.count, number);
        let (first, padded) = (vectors.start * self.lanes, vectors.len() * self.lanes);
        Panel { first, len: padded.min(self.outputs - first), padded }
    }
}
