//! Reading a few bytes of each block, in whichever way is faster for the storage.
//!
//! A small read costs about a microsecond if the file is cached. Otherwise it waits for the disk
//! and defeats the system's read-ahead, so that hopping from block to block takes several times as
//! long as reading everything. The reads are timed to find out which case applies.

use std::time::{Duration, Instant};

use crate::endian::big_endian;
use crate::error::Fault;
use crate::index::ebml::Element;
use crate::source::ReadAt;

/// Enough for a few audio blocks and the start of the picture after them.
const HOP_BYTES: usize = 2 << 10;
const THROUGH_BYTES: usize = 128 << 10;
/// Hopping must advance through the file at least as fast as a full read of a cached file would.
const MIN_BYTES_PER_SECOND: f64 = 2e9;
/// Extra time that is allowed, because the first few reads may be slower.
const GRACE: Duration = Duration::from_micros(100);
/// On any storage it is faster to seek than to read this much.
const MAX_BYTES_READ_THROUGH: u64 = 4 << 20;

pub(super) struct Reader<'a> {
    file: Box<dyn ReadAt>,
    /// Called before each read; an error cancels the read.
    report: &'a (dyn Fn() -> Result<(), Fault> + Sync),
    piece: Vec<u8>,
    piece_start: u64,
    /// The position where hopping started, and the total time that it has taken.
    hops: (u64, Duration),
    reads_through: bool,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        file: Box<dyn ReadAt>,
        start: u64,
        report: &'a (dyn Fn() -> Result<(), Fault> + Sync),
    ) -> Self {
        let hops = (start, Duration::ZERO);
        Self { file, report, piece: Vec::new(), piece_start: start, hops, reads_through: false }
    }

    /// Whether hopping has proved too slow, so that every byte is being read.
    pub(super) fn reads_through(&self) -> bool {
        self.reads_through
    }

    /// The `len` bytes at `position`. Bytes beyond the end of the file read as zeros.
    pub(super) fn slice(&mut self, position: u64, len: usize) -> Result<&[u8], Fault> {
        let piece_end = self.piece_start + self.piece.len() as u64;
        if position < self.piece_start || position + len as u64 > piece_end {
            if self.reads_through {
                self.read_through(piece_end, position, len)?;
            } else {
                self.hop(position, len)?;
            }
        }
        Ok(&self.piece[(position - self.piece_start) as usize..][..len])
    }

    fn hop(&mut self, position: u64, len: usize) -> Result<(), Fault> {
        (self.report)()?;
        let before = Instant::now();
        self.read(position, len.max(HOP_BYTES))?;
        let (start, spent) = &mut self.hops;
        *spent += before.elapsed();
        let allowed = position.saturating_sub(*start) as f64 / MIN_BYTES_PER_SECOND;
        self.reads_through = spent.saturating_sub(GRACE).as_secs_f64() > allowed;
        Ok(())
    }

    /// Reads every byte from `from` on, because the system's read-ahead works only for sequential
    /// reads.
    fn read_through(&mut self, from: u64, position: u64, len: usize) -> Result<(), Fault> {
        (self.report)()?;
        if position.saturating_sub(from) < MAX_BYTES_READ_THROUGH {
            self.piece.resize(THROUGH_BYTES, 0);
            for start in (from..position).step_by(THROUGH_BYTES) {
                let len = THROUGH_BYTES.min((position - start) as usize);
                self.file.fill_at(&mut self.piece[..len], start)?;
            }
        }
        self.read(position, len.max(THROUGH_BYTES))
    }

    fn read(&mut self, position: u64, len: usize) -> Result<(), Fault> {
        self.piece.resize(len, 0);
        self.piece_start = position;
        let filled = self.file.fill_at(&mut self.piece, position)?;
        self.piece[filled..].fill(0);
        Ok(())
    }

    pub(super) fn bytes<const LEN: usize>(&mut self, position: u64) -> Result<[u8; LEN], Fault> {
        Ok(self.slice(position, LEN)?.try_into().expect("the slice has this length"))
    }

    /// The element at `position`. Unless its size is unknown, it must end by `limit`.
    pub(super) fn element(&mut self, position: u64, limit: u64) -> Result<Element, Fault> {
        Element::parse(self.bytes(position)?, position)
            .filter(|element| element.end.unwrap_or(element.start) <= limit)
            .ok_or_else(|| Fault::content(format!("no element fits at byte {position}")))
    }

    /// Calls `visit` for each child of `parent`. The parent and its children must have known sizes.
    pub(super) fn children(
        &mut self,
        parent: Element,
        mut visit: impl FnMut(&mut Self, Element) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (mut position, end) = (parent.start, end_of(parent)?);
        while position < end {
            let child = self.element(position, end)?;
            position = end_of(child)?;
            visit(self, child)?;
        }
        Ok(())
    }

    /// The value of an unsigned integer element, or the raw bits of another numeric element.
    pub(super) fn unsigned(&mut self, element: Element) -> Result<u64, Fault> {
        match end_of(element)? - element.start {
            len @ ..=8 => Ok(big_endian(self.slice(element.start, len as usize)?)),
            _ => Err(unexpected(element)),
        }
    }
}

pub(super) fn end_of(element: Element) -> Result<u64, Fault> {
    element.end.ok_or_else(|| unexpected(element))
}

pub(super) fn unexpected(Element { id, start, .. }: Element) -> Fault {
    Fault::content(format!("element {id:#x} before byte {start} is not as expected"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_of_reading_give_the_bytes_of_the_file() {
        let mut random = fastrand::Rng::with_seed(0);
        let mut file = vec![0; 1 << 20];
        random.fill(&mut file);
        let padded = [&file[..], &vec![0; 1 << 20]].concat();
        for reads_through in [false, true] {
            let mut reader = Reader::new(Box::new(file.clone()), 0, &|| Ok(()));
            for _ in 0..500 {
                let (start, most) = (random.usize(..file.len() + 9), 1 << random.u32(..19));
                let len = random.usize(..most);
                reader.reads_through = reads_through;
                assert!(reader.slice(start as u64, len).unwrap() == &padded[start..][..len]);
            }
        }
    }
}
