//! The cases of `core-tensor`, and the naive arrays that they compare with.

mod array;
pub(super) mod attention;
pub(super) mod casts;
pub(super) mod conv;
pub(super) mod convolutions;
pub(super) mod elementwise;
mod formulas;
pub(super) mod fusion;
pub(super) mod graphs;
pub(super) mod indexing;
pub(super) mod joins;
pub(super) mod layouts;
pub(super) mod matmul;
pub(super) mod model_passes;
mod naive;
pub(super) mod norms;
pub(super) mod pooling;
pub(super) mod reductions;
pub(super) mod resampling;
pub(super) mod scans;
pub(super) mod sorting;
pub(super) mod textures;
mod value;
pub(super) mod variants;
