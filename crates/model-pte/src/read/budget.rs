//! A bound on the time and memory that reading takes.

use std::cell::Cell;

use super::{Result, bail};

const BASE_BYTES: usize = 32 << 20;
const BYTES_PER_FILE_BYTE: usize = 16;
const MAX_BYTES: usize = (1 << 31) - 1;

/// How many more bytes of description may be read or made. Weights do not count.
///
/// A flatbuffer can refer to one table any number of times, and a method to one list or delegate,
/// so a small file can describe an enormous program. Everything is charged each time it is used.
pub(super) struct Budget {
    total: usize,
    left: Cell<usize>,
}

impl Budget {
    pub(super) fn for_file(len: usize) -> Self {
        let total = len.saturating_mul(BYTES_PER_FILE_BYTE).saturating_add(BASE_BYTES);
        let total = total.min(MAX_BYTES);
        Self { total, left: Cell::new(total) }
    }

    /// Pays for `count` items of type `T`.
    pub(super) fn spend<T>(&self, count: usize) -> Result<()> {
        let Some(left) = self.left.get().checked_sub(count.saturating_mul(size_of::<T>())) else {
            bail!(
                "the description of the model expands to more than {} MiB, which is the limit for \
                 a file of this size",
                self.total >> 20
            );
        };
        self.left.set(left);
        Ok(())
    }
}
