//! The options of a transform across devices.

use super::Division;

#[derive(Clone, Debug, Default)]
pub(super) enum Output {
    #[default]
    LikeInput,
    Transposed,
    Chosen(Division),
}

/// The options of [`Transform::plan_divided`](crate::Transform::plan_divided).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DividedOptions {
    pub(super) output: Output,
    pub(super) chunks: Option<usize>,
}

impl DividedOptions {
    /// The output has the input's division.
    pub fn new() -> Self {
        Self::default()
    }

    /// The output has this division, which must have as many parts as the input's.
    pub fn output(self, division: Division) -> Self {
        Self { output: Output::Chosen(division), ..self }
    }

    /// The output keeps the division of the last local transforms, which saves the last exchange.
    /// Its axes and indices are the usual ones.
    pub fn transposed(self) -> Self {
        Self { output: Output::Transposed, ..self }
    }

    /// Transforms each part in this many chunks, from 1 to 16. A chunk is sent while the next is
    /// transformed. The default is one for each MiB of the part, up to 4.
    pub fn chunks(self, count: usize) -> Self {
        Self { chunks: Some(count), ..self }
    }
}
