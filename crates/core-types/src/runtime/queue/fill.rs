//! Repeating a pattern through a buffer.

use std::array;

use smallvec::SmallVec;

use crate::hal::command::Command;
use crate::host::threads;
use crate::runtime::graph::capture;
use crate::runtime::queue::transfer::HOST_CHUNK_BYTES;
use crate::schedule::hazards::Mode;
use crate::{Buffer, Error, Event, Queue, Result};

/// A device fills only with patterns of up to four bytes. For another pattern this many bytes are
/// uploaded, and copies on the device then double the filled part.
const SEED_BYTES: usize = 256 << 10;

impl Queue {
    /// Sets every byte of `destination` to `value`.
    ///
    /// # Errors
    /// If the buffer belongs to another device.
    pub fn fill(&self, destination: &Buffer, value: u8) -> Result<Event> {
        self.fill_pattern(destination, &[value])
    }

    /// Repeats `pattern`, which may have any size, from the start of `destination` to its end.
    ///
    /// # Errors
    /// If the buffer belongs to another device, or its size is not a multiple of the pattern's.
    pub fn fill_pattern(&self, destination: &Buffer, pattern: &[u8]) -> Result<Event> {
        self.device().expect_same("fill", destination.device())?;
        let (len, period) = (destination.len(), pattern.len());
        if period == 0 || !len.is_multiple_of(period) {
            let reason = format!("{len} bytes are not a multiple of the pattern's {period}");
            return Err(Error::invalid("fill", reason));
        }
        let Some(region) = destination.region() else { return self.no_op() };
        let word: [u8; 4] = array::from_fn(|at| pattern[at % period]);
        let is_uniform = pattern.iter().all(|&byte| byte == word[0]);
        if self.is_host() {
            let pattern = SmallVec::<[u8; 16]>::from(pattern);
            return self.run_on_slices("fill", [], destination, move |[], bytes| {
                let chunks = bytes.chunks_mut(HOST_CHUNK_BYTES.next_multiple_of(period));
                threads::for_each(chunks, |chunk| repeat(&pattern, chunk));
            });
        }
        let is_whole_words = region.address().is_multiple_of(4) && len.is_multiple_of(4);
        if is_uniform || 4_usize.is_multiple_of(period) && is_whole_words {
            let command = Command::Fill { destination: region, word };
            // SAFETY: the region is that of the access, on this device, and is aligned for the
            // pattern.
            return unsafe { self.submit("fill", &command, destination.access(Mode::Write), None) };
        }

        capture::refuse("fill with such a pattern", self.device())?;
        let mut done = SEED_BYTES.next_multiple_of(period).min(len);
        let mut event = self.upload(&pattern.repeat(done / period), &destination.slice(..done)?)?;
        while done < len {
            let more = done.min(len - done);
            event.include(
                self.copy(&destination.slice(..more)?, &destination.slice(done..done + more)?)?,
            );
            done += more;
        }
        Ok(event)
    }
}

/// Fills `bytes` with `pattern`. The length of `bytes` is a non-zero multiple of the pattern's.
fn repeat(pattern: &[u8], bytes: &mut [u8]) {
    if let &[byte] = pattern {
        return bytes.fill(byte);
    }
    // Doubling stops at a size that stays in the processor's cache.
    let (mut done, most) = (pattern.len(), (16_usize << 10).next_multiple_of(pattern.len()));
    bytes[..done].copy_from_slice(pattern);
    while done < bytes.len() {
        let more = done.min(most).min(bytes.len() - done);
        bytes.copy_within(..more, done);
        done += more;
    }
}
