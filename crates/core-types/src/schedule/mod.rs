//! The fourth layer: when a command may run, and when its memory may be reused. Hazard tracking,
//! the memory pool, and the commands in flight on each stream.

pub(crate) mod allocation;
pub(crate) mod block;
#[cfg(test)]
mod fake_backend;
mod gate;
pub(crate) mod hazards;
pub(crate) mod pool;
mod pool_cache;
pub(crate) mod streams;
pub(crate) mod timeline;
