//! The places in which a program keeps bytes: segments, inline buffers, and data by name.

use super::flatbuffer::Table;
use super::weights::Weights;
use super::{Damage, Result, bail, ensure, header, part_of, pick};
use crate::data::Data;
use crate::method::Declared;

mod program {
    pub(super) const CONSTANT_BUFFERS: usize = 2;
    pub(super) const DELEGATE_DATA: usize = 3;
    pub(super) const SEGMENTS: usize = 4;
    pub(super) const CONSTANT_SEGMENT: usize = 5;
    pub(super) const MUTABLE_SEGMENTS: usize = 6;
    pub(super) const NAMED_DATA: usize = 7;
}

pub(super) struct Storage<'a> {
    segments: Vec<Data>,
    /// Programs from before September 2024 have their constants here.
    inline_constants: Vec<Data>,
    inline_payloads: Vec<Data>,
    constants: Option<Subsegments>,
    first_values: Vec<Subsegments>,
    named: Weights<'a>,
    external: Weights<'a>,
}

/// The starts of tensors within one segment.
struct Subsegments {
    segment: u32,
    offsets: Vec<u64>,
}

impl Subsegments {
    fn read(table: Table<'_>) -> Result<Self> {
        Ok(Self { segment: table.number(0)?, offsets: table.numbers(1)? })
    }

    fn get(&self, segments: &[Data], index: u32, size: usize) -> Result<Data> {
        let offset = *pick(&self.offsets, index, "stored tensor")?;
        part_of(pick(segments, self.segment, "segment")?, offset, size as u64, "the tensor")
    }
}

/// The bytes of each `DataSegment`. Their offsets count from `base`.
pub(super) fn read_segments(file: &Data, base: u64, segments: &[Table<'_>]) -> Result<Vec<Data>> {
    let read = |segment: &Table<'_>| {
        let (offset, size) = (segment.number::<u64>(0)?, segment.number::<u64>(1)?);
        if size == 0 {
            return Ok(file.part(&[]));
        }
        ensure!(base > 0, "it has segments, but its header does not say where they start");
        let start = base.saturating_add(offset);
        header::check_length(file, start.saturating_add(size))?;
        part_of(file, start, size, "a segment")
    };
    segments.iter().map(read).collect()
}

/// The bytes of each table in a list whose tables have one field, a vector of bytes.
pub(super) fn read_buffers(file: &Data, buffers: &[Table<'_>]) -> Result<Vec<Data>> {
    buffers.iter().map(|buffer| Ok(file.part(buffer.bytes::<u8>(0)?))).collect()
}

impl<'a> Storage<'a> {
    pub(super) fn read(
        file: &Data,
        root: Table<'a>,
        segment_base: u64,
        external: Option<Weights<'a>>,
    ) -> Result<Self> {
        let segments = read_segments(file, segment_base, &root.tables(program::SEGMENTS)?)?;
        let constants =
            root.table(program::CONSTANT_SEGMENT)?.map(Subsegments::read).transpose()?;
        let first_values = root.tables(program::MUTABLE_SEGMENTS)?.into_iter();
        Ok(Self {
            inline_constants: read_buffers(file, &root.tables(program::CONSTANT_BUFFERS)?)?,
            inline_payloads: read_buffers(file, &root.tables(program::DELEGATE_DATA)?)?,
            constants: constants.filter(|constants| !constants.offsets.is_empty()),
            first_values: first_values.map(Subsegments::read).collect::<Result<_>>()?,
            named: Weights::from_entries(&root.tables(program::NAMED_DATA)?, &segments)?,
            external: external.unwrap_or_default(),
            segments,
        })
    }

    pub(super) fn constant(&self, index: u32, size: usize) -> Result<Data> {
        match &self.constants {
            Some(constants) => constants.get(&self.segments, index, size),
            None => {
                let buffer = pick(&self.inline_constants, index, "stored tensor")?;
                part_of(buffer, 0, size as u64, "the tensor")
            }
        }
    }

    /// The first value of a mutable tensor.
    pub(super) fn first_value(&self, group: u64, index: u32, size: usize) -> Result<Data> {
        let group = pick(&self.first_values, group as i64, "segment of first values")?;
        group.get(&self.segments, index, size)
    }

    /// The bytes that a `BackendDelegateDataReference` refers to.
    pub(super) fn payload(&self, reference: Table<'_>) -> Result<&Data> {
        let index = reference.number::<u32>(1)?;
        match reference.number::<u8>(0)? {
            0 => pick(&self.inline_payloads, index, "delegate payload"),
            1 => pick(&self.segments, index, "segment"),
            other => bail!("a delegate's payload is in the unknown location {other}"),
        }
    }

    pub(super) fn named(&self, name: &str) -> Option<Data> {
        self.named.get(name).or_else(|| self.external.get(name))
    }

    /// Fails if what [`Self::named`] gives is not the tensor that the program declares.
    pub(super) fn check_named(&self, name: &str, declared: &Declared) -> Result<()> {
        self.named.check(name, declared)?;
        self.external.check(name, declared).map_err(Damage::in_weights)
    }
}
