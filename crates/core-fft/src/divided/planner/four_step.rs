//! A transform along one divided axis, when no other axis can take over the division.
//!
//! The length is `height * width`, and the axis is viewed as a matrix: point `n` of the signal is in
//! row `n / width` and column `n % width`. Its columns are transformed and multiplied by twiddle
//! factors, and then its rows are transformed. That leaves frequency `k` in row `k % height` and
//! column `k / height`, so the spectrum is the transposed matrix.
//!
//! The columns of a real signal need only their first `height / 2 + 1` rows. Those rows hold
//! frequencies beyond the half spectrum, whose conjugates are the frequencies of the missing rows.
//! A transform to reals takes the same steps backwards.

use std::ops::Range;

use core_tensor::{Layout, Result};

use super::blocks::{Block, Chunk, Planner, resized, wholes};
use super::{Local, Request, Schedule, View};
use crate::divided::Division;
use crate::divided::division::{Region, element_count};
use crate::transform::Kind;
use crate::{Callback, Transform};

struct FourStep<'a> {
    request: &'a Request,
    planner: Planner<'a>,
    /// The matrix has this axis and the next.
    axis: usize,
    height: usize,
    width: usize,
    /// How many of the rows are computed.
    kept_rows: usize,
    /// The division that keeps the columns whole, and the one that keeps the rows whole.
    by_columns: Division,
    by_rows: Division,
}

/// Some of a chunk of rows, and the same values in the spectrum's matrix.
struct Piece {
    /// The number of the chunk.
    chunk: usize,
    in_rows: Region,
    in_spectrum: Chunk,
    /// Whether the spectrum has the conjugates of the values, in reverse order.
    is_mirrored: bool,
}

/// `None` if there are several axes, or the length is prime.
pub(super) fn schedule(request: &Request) -> Result<Option<Schedule>> {
    let [axis] = request.axes[..] else { return Ok(None) };
    let length = request.signal[axis];
    let Some(width) = (2..=length.isqrt()).rev().find(|&width| length.is_multiple_of(width)) else {
        return Ok(None);
    };
    let height = length / width;
    let mut steps = FourStep {
        request,
        planner: Planner::new(request),
        axis,
        height,
        width,
        kept_rows: if request.kind == Kind::Complex { height } else { height / 2 + 1 },
        by_columns: request.input.moved(|cut| cut + usize::from(cut >= axis)),
        by_rows: request.input.moved(|cut| cut + usize::from(cut > axis)),
    };
    let (results, row_length) = match request.kind {
        Kind::ToReal => (steps.spectrum_to_signal()?, width),
        _ => (steps.signal_to_spectrum()?, height),
    };
    let output = request.output.as_ref().unwrap_or(&request.input);
    let parts = steps.planner.place(&wholes(output, &request.shapes[1]), request.dtypes[1])?;
    let parts = steps.folded(&parts, row_length)?;
    steps.planner.exchange(&results, &parts, output)?;
    Ok(Some(steps.planner.finish(output.clone(), Some([height, width]))))
}

impl FourStep<'_> {
    /// Returns the blocks of the spectrum's matrix.
    fn signal_to_spectrum(&mut self) -> Result<Vec<Block>> {
        let Self { request, axis, height, width, kept_rows, .. } = *self;
        let (complex, kept) = (request.complex, self.shape(kept_rows));
        let input = self.folded(&self.planner.input()?, width)?;
        let chunks = self.planner.chunks(&self.by_columns, &self.shape(height), &[axis]);
        let columns = self.planner.receive(&input, &chunks, request.dtypes[0], &self.by_columns)?;
        let twiddled = match request.dtypes[0] == complex {
            true => columns.clone(),
            false => self.planner.place(&resized(&chunks, &[axis], &kept), complex)?,
        };
        self.twiddle(request.local(request.kind, &[axis], &[height], false), &columns, &twiddled)?;

        let chunks = self.planner.chunks(&self.by_rows, &kept, &[axis + 1]);
        let rows = self.planner.receive(&twiddled, &chunks, complex, &self.by_rows)?;
        let mut reordering = request.local(Kind::Complex, &[axis + 1], &[width], true);
        if request.kind == Kind::FromReal {
            self.planner.transform(&reordering, &rows, &rows);
            reordering = Transform::fft(&[]);
        }
        let pieces = self.pieces(&chunks);
        let spectrum = self.planner.place(&spectrum_chunks(&pieces), complex)?;
        self.reorder(&reordering, &pieces, &rows, &spectrum)?;
        Ok(spectrum)
    }

    /// Returns the blocks of the real signal's matrix.
    fn spectrum_to_signal(&mut self) -> Result<Vec<Block>> {
        let Self { request, axis, height, width, kept_rows, .. } = *self;
        let (complex, kept) = (request.complex, self.shape(kept_rows));
        let input = self.folded(&self.planner.input()?, height)?;
        let chunks = self.planner.chunks(&self.by_rows, &kept, &[axis + 1]);
        let pieces = self.pieces(&chunks);
        let wanted = spectrum_chunks(&pieces);
        let spectrum = self.planner.receive(&input, &wanted, request.dtypes[0], &self.by_rows)?;
        let rows = self.planner.place(&chunks, complex)?;
        self.reorder(&Transform::fft(&[]), &pieces, &rows, &spectrum)?;
        self.twiddle(request.local(Kind::Complex, &[axis + 1], &[width], false), &rows, &rows)?;

        let chunks = self.planner.chunks(&self.by_columns, &kept, &[axis]);
        let columns = self.planner.receive(&rows, &chunks, complex, &self.by_columns)?;
        let chunks = resized(&chunks, &[axis], &self.shape(height));
        let signal = self.planner.place(&chunks, request.dtypes[1])?;
        let transform = request.local(Kind::ToReal, &[axis], &[height], true);
        self.planner.transform(&transform, &columns, &signal);
        Ok(signal)
    }

    /// The shape of the tensor, with a matrix of so many rows in place of the axis.
    fn shape(&self, rows: usize) -> Vec<usize> {
        replaced(&self.request.signal, self.axis..self.axis + 1, [rows, self.width])
    }

    /// Views the axis of each block as a matrix with rows of `length`. A range of the axis is the end
    /// of one row, some whole rows, and the start of another.
    fn folded(&self, blocks: &[Block], length: usize) -> Result<Vec<Block>> {
        let (axis, mut folded) = (self.axis, Vec::new());
        for block in blocks {
            let Range { mut start, end } = block.region[axis];
            while start < end {
                let (row, column) = (start / length, start % length);
                let columns = (length - column).min(end - start);
                let rows = if columns == length { (end - start) / length } else { 1 };
                let mut flat = block.region.clone();
                flat[axis] = start..start + rows * columns;
                let view = block.view_of(&flat)?;
                let (old, at) = (&view.layout, axis..axis + 1);
                let stride = old.strides()[axis];
                let layout = Layout::new(
                    &replaced(old.shape(), at.clone(), [rows, columns]),
                    &replaced(old.strides(), at.clone(), [stride * columns as isize, stride]),
                    old.offset(),
                )?;
                let region = replaced(&flat, at, [row..row + rows, column..column + columns]);
                folded.push(Block { region, view: View { layout, ..view } });
                start += rows * columns;
            }
        }
        Ok(folded)
    }

    /// Adds `transform`, with the twiddle factors of its results as store callbacks.
    ///
    /// A table of them would be as large as the data. But `2 * row * column` is
    /// `(row + column)² - row² - column²`, so each is a product of three chirps from one short table.
    fn twiddle(&mut self, transform: Transform, from: &[Block], to: &[Block]) -> Result<()> {
        let Self { request, axis, .. } = *self;
        let terms = [([1, 1], false), ([1, 0], true), ([0, 1], true)];
        let transform = terms.iter().fold(transform, |transform, &(_, is_subtracted)| {
            transform.store(match is_subtracted == request.is_inverse {
                true => Callback::multiply(request.complex),
                false => Callback::multiply_conjugate(request.complex),
            })
        });
        let local = |(from, to): (&Block, &Block)| {
            let shape = to.view.layout.shape();
            let chirps = terms.iter().map(|&(steps, _): &([usize; 2], bool)| {
                let first = steps[0] * to.region[axis].start + steps[1] * to.region[axis + 1].start;
                let steps = steps.map(|step| step as isize);
                Layout::new(shape, &replaced(&vec![0; shape.len()], axis..axis + 2, steps), first)
            });
            Ok(Local {
                transform: transform.clone(),
                from: from.view.clone(),
                to: to.view.clone(),
                chirps: chirps.collect::<Result<_>>()?,
            })
        };
        self.planner.push(from.iter().zip(to).map(local).collect::<Result<_>>()?);
        Ok(())
    }

    /// Where the values of chunks of whole rows are in the spectrum's matrix.
    fn pieces(&self, chunks: &[Chunk]) -> Vec<Piece> {
        let Self { request, axis, height, width, .. } = *self;
        let mut pieces = Vec::new();
        for (chunk, (part, region)) in chunks.iter().enumerate() {
            let mut add = |in_rows, in_spectrum, is_mirrored| {
                let [in_rows, in_spectrum] =
                    [in_rows, in_spectrum].map(|ranges| replaced(region, axis..axis + 2, ranges));
                if element_count(&in_rows) > 0 {
                    let in_spectrum = (*part, in_spectrum);
                    pieces.push(Piece { chunk, in_rows, in_spectrum, is_mirrored });
                }
            };
            let Range { start, end } = region[axis];
            if request.kind == Kind::Complex {
                add([start..end, 0..width], [0..width, start..end], false);
                continue;
            }
            // Row 0 is its own mirror image, and so is the middle row of an even height. Their
            // second halves are needed as inputs, but would repeat outputs.
            let needs_all = request.kind == Kind::ToReal;
            if start == 0 {
                let direct = width / 2 + 1;
                add([0..1, 0..direct], [0..direct, 0..1], false);
                if needs_all {
                    add([0..1, direct..width], [1..width - direct + 1, 0..1], true);
                }
            }
            let (start, direct) = (start.max(1), width.div_ceil(2));
            add([start..end, 0..direct], [0..direct, start..end], false);
            let end = if needs_all { end } else { end.min(height.div_ceil(2)) };
            let mirrored = height + 1 - end..height + 1 - start;
            add([start..end, direct..width], [0..width - direct, mirrored], true);
        }
        pieces
    }

    /// Adds `transform` from the rows to the pieces of the spectrum, or back in a transform to reals.
    fn reorder(
        &mut self,
        transform: &Transform,
        pieces: &[Piece],
        rows: &[Block],
        spectrum: &[Block],
    ) -> Result<()> {
        let (axis, mut locals) = (self.axis as isize, Vec::new());
        let mut transposed = Vec::from_iter(0..=self.request.signal.len() as isize);
        transposed.swap(self.axis, self.axis + 1);
        for (piece, block) in pieces.iter().zip(spectrum) {
            let (mut transform, mut from) =
                (transform.clone(), rows[piece.chunk].view_of(&piece.in_rows)?);
            let mut to = View { layout: block.view.layout.permute(&transposed)?, ..block.view };
            if piece.is_mirrored {
                to.layout = to.layout.flip(axis)?.flip(axis + 1)?;
                transform = transform.store(Callback::conjugate());
            }
            if self.request.kind == Kind::ToReal {
                (from, to) = (to, from);
            }
            locals.push(Local { transform, from, to, chirps: Vec::new() });
        }
        self.planner.push(locals);
        Ok(())
    }
}

fn spectrum_chunks(pieces: &[Piece]) -> Vec<Chunk> {
    pieces.iter().map(|piece| piece.in_spectrum.clone()).collect()
}

/// `items`, with the two `new` ones in place of those `at`.
fn replaced<T: Clone>(items: &[T], at: Range<usize>, new: [T; 2]) -> Vec<T> {
    [&items[..at.start], &new, &items[at.end..]].concat()
}
