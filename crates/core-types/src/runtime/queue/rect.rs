//! Copies of rectangles and boxes of bytes.

use std::ops::Range;

use super::transfer::between_devices;
use crate::hal::command::{Command, RowAxis, Rows};
use crate::schedule::hazards::Mode;
use crate::{Buffer, Error, Event, Queue, Result};

/// A position in a buffer that is viewed as a 2D array of rows, or as a 3D array of slices of rows.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Rect<'a> {
    buffer: &'a Buffer,
    origin: [usize; 3],
    row_pitch: usize,
    slice_pitch: Option<usize>,
}

impl<'a> Rect<'a> {
    /// The start of a buffer whose rows are `row_pitch` bytes apart.
    pub fn new(buffer: &'a Buffer, row_pitch: usize) -> Self {
        Self { buffer, origin: [0; 3], row_pitch, slice_pitch: None }
    }

    /// Sets how many bytes apart the slices are. Without it there is only one slice.
    pub fn slice_pitch(self, slice_pitch: usize) -> Self {
        Self { slice_pitch: Some(slice_pitch), ..self }
    }

    /// Sets the position, as a byte within a row, a row and a slice.
    pub fn origin(self, origin: [usize; 3]) -> Self {
        Self { origin, ..self }
    }

    /// The range from the first byte to the last of a non-empty box of `extent`.
    fn span(&self, extent: [usize; 3]) -> Result<Range<usize>, String> {
        let first = self.origin.map(|at| at as u128);
        let [x, y, z] = [0, 1, 2].map(|axis| first[axis] + extent[axis] as u128 - 1);
        let (row_pitch, len) = (self.row_pitch as u128, self.buffer.len());
        let slice_pitch = self.slice_pitch.unwrap_or(0) as u128;
        let position = |[x, y, z]: [u128; 3]| {
            x.saturating_add(y.saturating_mul(row_pitch))
                .saturating_add(z.saturating_mul(slice_pitch))
        };
        if x >= row_pitch {
            Err(format!("needs rows of {} bytes, and the row pitch is {row_pitch}", x + 1))
        } else if z > 0 && position([x, y, 0]) >= slice_pitch {
            let needed = position([x + 1, y, 0]);
            Err(format!("needs slices of {needed} bytes, and the slice pitch is {slice_pitch}"))
        } else if position([x, y, z]) >= len as u128 {
            Err(format!("needs {} bytes, and the buffer has {len}", position([x + 1, y, z])))
        } else {
            Ok(position(first) as usize..position([x, y, z]) as usize + 1)
        }
    }
}

impl Queue {
    /// Copies a box of `extent`, given in bytes, rows and slices, to `destination` on this device.
    ///
    /// The source may be in any kind of memory on any device, as for [`transfer`](Self::transfer),
    /// and may overlap the destination. Between two GPUs that can reach each other the rows go peer
    /// to peer. Between other devices they are packed first.
    ///
    /// ```
    /// # use core_types::{Queue, Rect};
    /// # let queue = Queue::cpu();
    /// let (image, tile) = (queue.allocate(640 * 480)?, queue.allocate(64 * 32)?);
    /// let corner = Rect::new(&image, 640).origin([100, 50, 0]);
    /// queue.copy_rect(corner, Rect::new(&tile, 64), [64, 32, 1])?;
    /// # Ok::<(), core_types::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the box extends beyond a row, a slice or a buffer, the destination belongs to another
    /// device, or memory runs out.
    pub fn copy_rect(
        &self,
        source: Rect<'_>,
        destination: Rect<'_>,
        extent: [usize; 3],
    ) -> Result<Event> {
        self.device().expect_same("copy_rect", destination.buffer.device())?;
        if extent.contains(&0) {
            return self.no_op();
        }
        let trim = |rect: &Rect<'_>, side: &str| {
            let refuse = |problem| {
                let origin = rect.origin;
                Error::invalid(
                    "copy_rect",
                    format!("{extent:?} at {origin:?} of the {side} {problem}"),
                )
            };
            rect.buffer.slice(rect.span(extent).map_err(refuse)?)
        };
        let (from, to) = (trim(&source, "source")?, trim(&destination, "destination")?);
        let [from_pitches, to_pitches] =
            [source, destination].map(|rect| [rect.row_pitch, rect.slice_pitch.unwrap_or(0)]);
        let rows = merge_axes(extent, from_pitches, to_pitches);
        let is_local = from.device() == self.device();
        let is_direct = match is_local {
            true => !from.overlaps(&to),
            false => is_one_row(&rows) || self.can_copy_from_peer(&from, &to)?,
        };
        if is_direct {
            return self.copy_rows(&from, &to, rows);
        }

        let reader = if is_local { self.clone() } else { from.queue().after(&[self.no_op()?])? };
        let (bytes, dense) = (extent.iter().product(), [extent[0], extent[0] * extent[1]]);
        let mut packed = reader.allocate(bytes)?;
        let mut event =
            reader.copy_rows(&from, &packed, merge_axes(extent, from_pitches, dense))?;
        if !is_local {
            let arrived = self.allocate(bytes)?;
            event = self.transfer(&packed, &arrived)?;
            packed = arrived;
        }
        event.include(self.copy_rows(&packed, &to, merge_axes(extent, dense, to_pitches))?);
        Ok(event)
    }

    /// The buffers are disjoint, and each starts at its first row. The destination is on this
    /// device. So is the source, unless it is a peer's or there is only one row.
    fn copy_rows(&self, source: &Buffer, destination: &Buffer, rows: Rows) -> Result<Event> {
        if is_one_row(&rows) {
            return self.transfer(source, destination);
        }
        if self.is_host() {
            return self.run_on_slices(
                "copy_rect",
                [source],
                destination,
                move |[source], destination| {
                    for [from, to] in rows.offsets() {
                        destination[to..][..rows.bytes]
                            .copy_from_slice(&source[from..][..rows.bytes]);
                    }
                },
            );
        }
        if rows.axes[0].count * rows.axes[1].count > MAX_ROWS {
            let axis = usize::from(rows.axes[1].count > 1);
            let RowAxis { count, pitches: [from, to] } = rows.axes[axis];
            let part = |first: usize, count| {
                let mut rows = rows;
                rows.axes[axis].count = count;
                self.copy_rows(
                    &source.slice(first * from..)?,
                    &destination.slice(first * to..)?,
                    rows,
                )
            };
            let mut event = part(0, count / 2)?;
            event.include(part(count / 2, count - count / 2)?);
            return Ok(event);
        }
        if source.device() != self.device() {
            let copy = || self.copy_from_peer(source, destination, Some(rows));
            return between_devices(source, destination, copy);
        }
        let [from, to] = [source, destination].map(|buffer| buffer.region().expect("it has rows"));
        let accesses = [source.access(Mode::Read), destination.access(Mode::Write)];
        let command = Command::CopyRows { source: from, destination: to, rows };
        // SAFETY: the rows lie in the regions, which are those of the accesses, and disjoint.
        unsafe { self.submit("copy_rect", &command, accesses.into_iter().flatten(), None) }
    }
}

/// The most rows in one command. A Vulkan driver keeps a record for each row.
const MAX_ROWS: usize = 1 << 16;

fn is_one_row(rows: &Rows) -> bool {
    rows.axes.iter().all(|axis| axis.count == 1)
}

/// Merges the axes that are contiguous in both the source and the destination, since a driver's
/// cost grows with the number of rows.
fn merge_axes([mut bytes, rows, slices]: [usize; 3], from: [usize; 2], to: [usize; 2]) -> Rows {
    let mut kept: Vec<RowAxis> = Vec::new();
    for (axis, count) in [rows, slices].into_iter().enumerate().filter(|&(_, count)| count > 1) {
        let pitches = [from[axis], to[axis]];
        match kept.last_mut() {
            None if pitches == [bytes; 2] => bytes *= count,
            Some(inner) if pitches == inner.pitches.map(|pitch| pitch * inner.count) => {
                inner.count *= count;
            }
            _ => kept.push(RowAxis { count, pitches }),
        }
    }
    let single = RowAxis { count: 1, pitches: [bytes; 2] };
    Rows { bytes, axes: [0, 1].map(|axis| kept.get(axis).copied().unwrap_or(single)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axes_without_gaps_are_joined() {
        let shape = |from, to| {
            let rows = merge_axes([4, 3, 2], from, to);
            (rows.bytes, rows.axes.map(|axis| axis.count))
        };
        assert_eq!(shape([4, 12], [4, 12]), (24, [1, 1]));
        assert_eq!(shape([4, 12], [4, 13]), (12, [2, 1]));
        assert_eq!(shape([4, 12], [5, 15]), (4, [6, 1]));
        assert_eq!(shape([4, 12], [5, 16]), (4, [3, 2]));
    }
}
