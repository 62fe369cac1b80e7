//! Passes. Each is a pure function that makes a program faster, and leaves its external buffers
//! with the same contents after a run. Only those of [`optimise_model`] may round
//! differently.

mod dataflow;
mod drop_unused;
mod elide_copies;
mod find_activations;
mod find_attention;
mod fold_constants;
mod fuse_layers;
mod fuse_maps;
mod reindex;
#[cfg(test)]
mod tests;

pub use self::drop_unused::drop_unused;
pub use self::fold_constants::{fold_constants, inline_numbers};
pub use self::fuse_maps::fuse_maps;
use crate::Program;

/// The passes of a model, which come after [`fold_constants`] and [`inline_numbers`], and before
/// [`fuse_maps`]. Only a device that `has_epilogues` gets any [`Layer`](crate::Layer).
pub fn optimise_model(program: Program, has_epilogues: bool) -> Program {
    let program = find_attention::find_attention(find_activations::find_activations(program));
    let program = fuse_layers::fuse_layers(drop_unused(program), has_epilogues);
    drop_unused(elide_copies::elide_copies(program))
}
