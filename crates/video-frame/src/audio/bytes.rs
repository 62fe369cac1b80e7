//! Buffered random access to a file's bytes.

use crate::error::Fault;
use crate::source::{Media, ReadAt};

const BUFFER_BYTES: usize = 64 << 10;
/// No audio packet is larger. This limits the allocation that a damaged size field can cause.
const MAX_BYTES_AT_ONCE: usize = 64 << 20;

pub(super) struct Bytes {
    reader: Box<dyn ReadAt>,
    buffer: Vec<u8>,
    /// The position in the file of the buffer's first byte.
    start: u64,
    /// How many bytes of the buffer hold data from the file.
    filled: usize,
    size: Option<u64>,
}

impl Bytes {
    pub(super) fn open(media: &Media) -> Result<Self, Fault> {
        let mut reader = media.connect()?;
        Ok(Self { size: reader.size(), reader, buffer: Vec::new(), start: 0, filled: 0 })
    }

    pub(super) fn size(&self) -> Option<u64> {
        self.size
    }

    /// All buffered bytes from `position` on. There are at least `len`, unless the file ends first.
    pub(super) fn at_least(&mut self, position: u64, len: usize) -> Result<&[u8], Fault> {
        let left = self.size.unwrap_or(i64::MAX as u64).saturating_sub(position);
        let len = left.min(len.min(MAX_BYTES_AT_ONCE) as u64) as usize;
        if len == 0 {
            return Ok(&[]);
        }
        let offset = position.wrapping_sub(self.start).min(self.filled as u64) as usize;
        if offset + len <= self.filled {
            return Ok(&self.buffer[offset..self.filled]);
        }
        // The overlapping bytes are kept, so that sequential reading never seeks backwards in the
        // file.
        self.buffer.copy_within(offset..self.filled, 0);
        (self.start, self.filled) = (position, self.filled - offset);
        let room = len.max(BUFFER_BYTES);
        self.buffer.resize(room.max(self.buffer.len()), 0);
        let free = &mut self.buffer[self.filled..room];
        self.filled += self.reader.fill_at(free, position + self.filled as u64)?;
        Ok(&self.buffer[..self.filled])
    }

    /// `len` bytes, or fewer if the file ends first.
    pub(super) fn get(&mut self, position: u64, len: usize) -> Result<&[u8], Fault> {
        self.at_least(position, len).map(|bytes| &bytes[..len.min(bytes.len())])
    }

    /// The bytes at `position`. Bytes beyond the end of the file read as zeros.
    pub(super) fn array<const LEN: usize>(&mut self, position: u64) -> Result<[u8; LEN], Fault> {
        let (mut array, bytes) = ([0; LEN], self.get(position, LEN)?);
        array[..bytes.len()].copy_from_slice(bytes);
        Ok(array)
    }

    /// Whether the file has at least `end` bytes.
    pub(super) fn reaches(&mut self, end: u64) -> Result<bool, Fault> {
        match self.size {
            Some(size) => Ok(end <= size),
            None => Ok(end == 0 || !self.get(end - 1, 1)?.is_empty()),
        }
    }

    /// The position of the first byte from `position` on that `search` finds, or the end of the
    /// file.
    pub(super) fn find(
        &mut self,
        mut position: u64,
        search: impl Fn(&[u8]) -> Option<usize>,
    ) -> Result<u64, Fault> {
        loop {
            let bytes = self.at_least(position, 1)?;
            match search(bytes) {
                Some(offset) => return Ok(position + offset as u64),
                None if bytes.is_empty() => return Ok(position),
                None => position += bytes.len() as u64,
            }
        }
    }
}
