//! Fourier transforms, against direct sums in `f64`.

pub(super) mod callbacks;
pub(super) mod divided;
mod operands;
mod reference;
pub(super) mod signal;
pub(super) mod transforms;
pub(crate) mod trial;
