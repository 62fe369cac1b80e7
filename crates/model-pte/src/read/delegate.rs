//! The graphs that were handed to a backend when the program was exported.

use super::flatbuffer::Table;
use super::{Reader, Result};

pub(super) fn open(delegate: Table<'_>, reader: &mut Reader<'_>) -> Result<()> {
    delegate.table(1)?.map(|reference| reader.storage.payload(reference)).transpose()?;
    reader.lacks(format!("the delegate {}", delegate.string(0)?));
    Ok(())
}
