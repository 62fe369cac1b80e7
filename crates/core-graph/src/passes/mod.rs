//! Passes. Each is a pure function that makes a program faster, and leaves its external buffers
//! with the same contents after a run.

mod drop_unused;
mod fuse_maps;
mod reindex;
#[cfg(test)]
mod tests;

pub use self::drop_unused::drop_unused;
pub use self::fuse_maps::fuse_maps;
use crate::Program;

/// Runs every pass. Unused nodes go first, since as readers they would stand in the way of fusion.
pub fn optimise(program: Program) -> Program {
    fuse_maps(drop_unused(program))
}
