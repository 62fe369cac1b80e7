//! Reading the tables of a flatbuffer, with every access checked.
//!
//! A field's number is its position in the schema's table, where a union counts as two fields.

use bytemuck::Pod;

use super::budget::Budget;
use super::{Damage, Result, bail};

#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    buffer: &'a [u8],
    start: usize,
    /// From its vtable: for each field, two bytes of offset from `start`, or zeros if it is absent.
    offsets: &'a [u8],
    budget: &'a Budget,
}

/// The number at a position. Flatbuffers are little-endian, as all supported hosts are.
pub(super) fn number_at<T: Pod>(buffer: &[u8], at: usize) -> Result<T> {
    bytes_at(buffer, at, size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

fn bytes_at(buffer: &[u8], at: usize, len: usize) -> Result<&[u8]> {
    buffer.get(at..).and_then(|rest| rest.get(..len)).ok_or_else(out_of_bounds)
}

fn out_of_bounds() -> Damage {
    Damage::new("an offset points outside the data, so the file is damaged or cut short")
}

/// Where the offset that is stored at `at` points.
fn follow(buffer: &[u8], at: usize) -> Result<usize> {
    at.checked_add(number_at::<u32>(buffer, at)? as usize).ok_or_else(out_of_bounds)
}

impl<'a> Table<'a> {
    pub(super) fn root(buffer: &'a [u8], budget: &'a Budget) -> Result<Self> {
        Self::referred_from(buffer, 0, budget)
    }

    fn referred_from(buffer: &'a [u8], at: usize, budget: &'a Budget) -> Result<Self> {
        budget.spend::<Self>(1)?;
        let start = follow(buffer, at)?;
        let back = i64::from(number_at::<i32>(buffer, start)?);
        let vtable = usize::try_from(start as i64 - back).map_err(|_| out_of_bounds())?;
        let vtable = bytes_at(buffer, vtable, number_at::<u16>(buffer, vtable)?.into())?;
        // It begins with its own size and the table's.
        let offsets = vtable.get(4..).ok_or_else(out_of_bounds)?;
        Ok(Self { buffer, start, offsets, budget })
    }

    fn locate(&self, field: usize) -> Option<usize> {
        let offset = self.offsets.get(2 * field..)?.first_chunk()?;
        Some(usize::from(u16::from_le_bytes(*offset)))
            .filter(|&at| at > 0)
            .map(|at| self.start + at)
    }

    pub(super) fn has(&self, field: usize) -> bool {
        self.locate(field).is_some()
    }

    /// A number whose default is zero.
    pub(super) fn number<T: Pod>(&self, field: usize) -> Result<T> {
        self.locate(field).map_or(Ok(T::zeroed()), |at| number_at(self.buffer, at))
    }

    pub(super) fn table(&self, field: usize) -> Result<Option<Self>> {
        self.locate(field).map(|at| Self::referred_from(self.buffer, at, self.budget)).transpose()
    }

    /// The kind of a union's member, counted from 1, and the member.
    pub(super) fn union(&self, field: usize) -> Result<(u8, Self)> {
        match (self.number(field)?, self.table(field + 1)?) {
            (kind @ 1.., Some(member)) => Ok((kind, member)),
            _ => bail!("its contents are missing"),
        }
    }

    /// Where a vector's items start, and their bytes. An absent vector is empty.
    fn vector(&self, field: usize, item_size: usize) -> Result<(usize, &'a [u8])> {
        let Some(at) = self.locate(field) else { return Ok((0, &[])) };
        let at = follow(self.buffer, at)?;
        let count = number_at::<u32>(self.buffer, at)? as usize;
        Ok((at + 4, bytes_at(self.buffer, at + 4, count.saturating_mul(item_size))?))
    }

    /// The bytes of a vector of `T`. This costs nothing, so it suits weights.
    pub(super) fn bytes<T>(&self, field: usize) -> Result<&'a [u8]> {
        Ok(self.vector(field, size_of::<T>())?.1)
    }

    pub(super) fn string(&self, field: usize) -> Result<&'a str> {
        let bytes = self.bytes::<u8>(field)?;
        self.budget.spend::<u8>(bytes.len())?;
        str::from_utf8(bytes).map_err(|_| Damage::new("a string is not valid UTF-8"))
    }

    pub(super) fn numbers<T: Pod>(&self, field: usize) -> Result<Vec<T>> {
        let items = self.bytes::<T>(field)?.chunks_exact(size_of::<T>());
        // Most are widened afterwards.
        self.budget.spend::<u64>(items.len())?;
        Ok(items.map(bytemuck::pod_read_unaligned).collect())
    }

    pub(super) fn tables(&self, field: usize) -> Result<Vec<Self>> {
        let (start, bytes) = self.vector(field, 4)?;
        let places = (start..start + bytes.len()).step_by(4);
        places.map(|at| Self::referred_from(self.buffer, at, self.budget)).collect()
    }
}
