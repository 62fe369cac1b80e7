//! The graphs that were handed to a backend when the program was exported.

use super::builder::Builder;
use super::flatbuffer::{Table, number_at};
use super::header::magic;
use super::{Reader, Result, bail, part_of, vulkan, xnnpack};
use crate::data::Data;
use crate::method::SlotId;

/// The fields of the table `BackendDelegate`.
mod field {
    pub(super) const NAME: usize = 0;
    pub(super) const PAYLOAD: usize = 1;
}

/// A kind of delegate whose graphs can be read.
pub(super) struct Backend {
    pub(super) name: &'static str,
    /// The identifier of the header in front of its flatbuffer.
    pub(super) header: &'static [u8],
    /// The identifiers that its flatbuffer may have.
    pub(super) versions: &'static [&'static [u8]],
    /// The field of the graph that lists its outputs.
    pub(super) outputs_field: usize,
    pub(super) inline: fn(&DelegateCall<'_>, &mut Builder<'_>, &mut Reader<'_>) -> Result<()>,
}

pub(super) struct DelegateCall<'a> {
    backend: &'static Backend,
    pub(super) graph: Table<'a>,
    /// All of the delegate's bytes.
    pub(super) payload: &'a Data,
    /// The part of them after the graph.
    constants: Data,
    pub(super) arguments: Vec<SlotId>,
    pub(super) results: Vec<SlotId>,
}

impl<'a> DelegateCall<'a> {
    /// A call of a `BackendDelegate`. There is none if that has been noted as unsupported.
    pub(super) fn read(
        delegate: Table<'a>,
        mut operands: Vec<SlotId>,
        reader: &mut Reader<'a>,
    ) -> Result<Option<Self>> {
        let name = delegate.string(field::NAME)?;
        let backends = [&xnnpack::BACKEND, &vulkan::BACKEND];
        let Some(backend) = backends.into_iter().find(|backend| backend.name == name) else {
            reader.lacks(format!("the delegate {}", name.escape_debug()));
            return Ok(None);
        };
        let Some(reference) = delegate.table(field::PAYLOAD)? else {
            bail!("the delegate has no graph");
        };
        let payload = reader.storage.payload(reference)?;
        // The first graphs for XNNPACK had no header.
        let (mut graph, mut constants) = (&payload[..], payload.part(&[]));
        if magic(payload, 4) == backend.header {
            let word = |at| number_at::<u32>(payload, at).map(u64::from);
            let (start, size) = (word(10)?, word(14)?);
            part_of(payload, start, size, "the delegate's graph")?;
            graph = &payload[start as usize..][..size as usize];
            // The size that the header gives is sometimes 0.
            constants = payload.part(payload.get(word(18)? as usize..).unwrap_or_default());
        }
        let version = magic(graph, 4);
        if !backend.versions.contains(&version) {
            reader.lacks(format!("the delegate {name} in version \"{}\"", version.escape_ascii()));
            return Ok(None);
        }
        let graph = Table::root(graph, reader.budget)?;
        let count = graph.numbers::<u32>(backend.outputs_field)?.len();
        let Some(first_result) = operands.len().checked_sub(count) else {
            bail!("the delegate has {count} outputs, and the call {} operands", operands.len());
        };
        let results = operands.split_off(first_result);
        reader.contents.delegates.insert(name.into());
        Ok(Some(Self { backend, graph, payload, constants, arguments: operands, results }))
    }

    /// Appends the instructions that compute the results.
    pub(super) fn inline(&self, builder: &mut Builder<'_>, reader: &mut Reader<'_>) -> Result<()> {
        (self.backend.inline)(self, builder, reader)
            .map_err(|damage| damage.within(self.backend.name))
    }

    /// The bytes that an entry of the graph's list of constants refers to, unless they are external
    /// and were not given. Both backends have an offset, a size and a name in each entry.
    pub(super) fn constant(
        &self,
        entry: Table<'_>,
        reader: &mut Reader<'_>,
    ) -> Result<Option<Data>> {
        match entry.string(2)? {
            "" => {
                part_of(&self.constants, entry.number(0)?, entry.number(1)?, "a weight").map(Some)
            }
            name => Ok(reader.named(name)),
        }
    }
}
