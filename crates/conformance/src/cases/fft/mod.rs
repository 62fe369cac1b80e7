//! Fourier transforms, against direct sums in `f64`.

pub(super) mod callbacks;
mod operands;
mod reference;
pub(super) mod signal;
pub(super) mod transforms;
pub(crate) mod trial;
