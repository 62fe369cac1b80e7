//! A `.ptd` file: bytes by name, which may come with a tensor's layout.

use std::collections::HashMap;

use super::budget::Budget;
use super::flatbuffer::Table;
use super::storage::read_segments;
use super::values::{declare, dtype_of};
use super::{Result, bail, ensure, header, pick};
use crate::data::Data;
use crate::method::{Declared, Sizes};

/// The fields of the table `FlatTensor`.
mod file {
    pub(super) const SEGMENTS: usize = 1;
    pub(super) const NAMED_DATA: usize = 2;
    /// Only an earlier schema with the same identifier has a fourth field.
    pub(super) const EARLIER_SEGMENTS: usize = 3;
}

mod named_data {
    pub(super) const KEY: usize = 0;
    pub(super) const SEGMENT: usize = 1;
    pub(super) const LAYOUT: usize = 2;
}

mod layout {
    pub(super) const SCALAR_TYPE: usize = 0;
    pub(super) const SIZES: usize = 1;
    pub(super) const DIM_ORDER: usize = 2;
}

#[derive(Default)]
pub(super) struct Weights<'a>(HashMap<&'a str, (Data, Option<Table<'a>>)>);

impl<'a> Weights<'a> {
    pub(super) fn read(file: &'a Data, budget: &'a Budget) -> Result<Self> {
        let base = header::check_weights(file)?;
        let root = Table::root(file, budget)?;
        ensure!(
            !root.has(file::EARLIER_SEGMENTS),
            "it is in an early form of the format, which ExecuTorch has dropped; export the model again"
        );
        let segments = read_segments(file, base, &root.tables(file::SEGMENTS)?)?;
        Self::from_entries(&root.tables(file::NAMED_DATA)?, &segments)
    }

    /// A program's own named data has the same entries, without layouts.
    pub(super) fn from_entries(entries: &[Table<'a>], segments: &[Data]) -> Result<Self> {
        let mut by_name = HashMap::new();
        for entry in entries {
            let name = entry.string(named_data::KEY)?;
            let data = pick(segments, entry.number::<u32>(named_data::SEGMENT)?, "segment")?;
            let earlier = by_name.insert(name, (data.clone(), entry.table(named_data::LAYOUT)?));
            ensure!(earlier.is_none(), "two weights are called {name:?}");
        }
        Ok(Self(by_name))
    }

    pub(super) fn get(&self, name: &str) -> Option<Data> {
        self.0.get(name).map(|(data, _)| data.clone())
    }

    /// Fails if what is stored under this name is not the tensor that the program declares.
    pub(super) fn check(&self, name: &str, declared: &Declared) -> Result<()> {
        let Some((data, layout)) = self.0.get(name) else { return Ok(()) };
        let describe = |tensor: &Declared| {
            format!(
                "{} {:?} in dim order {:?}",
                tensor.dtype,
                tensor.shape,
                tensor.dim_order.axes()
            )
        };
        let found = match layout.map(read_layout).transpose()? {
            Some(stored) if !stored.is_stored_as(declared) => describe(&stored),
            _ if data.len() != declared.byte_count() => format!("{} bytes", data.len()),
            _ => return Ok(()),
        };
        bail!("the weight {name:?} is {found}, and the program needs {}", describe(declared))
    }
}

fn read_layout(layout: Table<'_>) -> Result<Declared> {
    let dtype = match dtype_of(layout.number(layout::SCALAR_TYPE)?) {
        Ok(dtype) => dtype,
        Err(name) => bail!("a weight has {name}, and the program needs another"),
    };
    let (shape, order) =
        (layout.numbers::<i32>(layout::SIZES)?, layout.numbers(layout::DIM_ORDER)?);
    declare(dtype, &shape, &order, Sizes::Exact)
}
