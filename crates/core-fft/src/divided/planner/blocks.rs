//! Placing boxes of a tensor in the parts' buffers, and moving them from one division to another.

use core_tensor::{DType, Layout, Result};

use super::{Local, Phase, Request, Schedule, Store, View};
use crate::Transform;
use crate::divided::Division;
use crate::divided::division::{Region, cut, element_count, intersection, shape_of};

/// By default no chunk is smaller than this, so that it is worth its launches and its copies.
const CHUNK_BYTES: usize = 1 << 20;
const DEFAULT_CHUNKS: usize = 4;

/// A part's number, and a non-empty region that it holds.
pub(super) type Chunk = (usize, Region);

/// A non-empty region, and where its elements are.
#[derive(Clone)]
pub(super) struct Block {
    pub(super) region: Region,
    pub(super) view: View,
}

impl Block {
    /// The view of `region`, which lies within this block.
    pub(super) fn view_of(&self, region: &Region) -> Result<View> {
        let mut view = self.view.clone();
        for ((inner, outer), axis) in region.iter().zip(&self.region).zip(0..) {
            let range = inner.start - outer.start..inner.end - outer.start;
            view.layout = view.layout.slice(axis, range, 1)?;
        }
        Ok(view)
    }
}

/// One chunk for each part that is not empty.
pub(super) fn wholes(division: &Division, shape: &[usize]) -> Vec<Chunk> {
    let regions = division.regions(shape).into_iter().enumerate();
    regions.filter(|(_, region)| element_count(region) > 0).collect()
}

/// The chunks as views of `parts`, which are the blocks of [`wholes`].
pub(super) fn within(parts: &[Block], chunks: &[Chunk]) -> Result<Vec<Block>> {
    let block = |(part, region): &Chunk| {
        let whole = parts.iter().find(|block| block.view.part == *part).expect("it is not empty");
        Ok(Block { region: region.clone(), view: whole.view_of(region)? })
    };
    chunks.iter().map(block).collect()
}

/// The chunks after a transform along `axes`, which gives the tensor this `shape`.
pub(super) fn resized(chunks: &[Chunk], axes: &[usize], shape: &[usize]) -> Vec<Chunk> {
    let mut chunks = chunks.to_vec();
    for (_, region) in &mut chunks {
        axes.iter().for_each(|&axis| region[axis] = 0..shape[axis]);
    }
    chunks
}

pub(super) struct Planner<'a> {
    request: &'a Request,
    phases: Vec<Phase>,
    work_bytes: Vec<[usize; 2]>,
    /// The buffer that was placed in last.
    current: Store,
}

impl<'a> Planner<'a> {
    pub(super) fn new(request: &'a Request) -> Self {
        let work_bytes = vec![[0; 2]; request.input.part_count()];
        Self { request, phases: Vec::new(), work_bytes, current: Store::Input }
    }

    pub(super) fn input(&self) -> Result<Vec<Block>> {
        let Request { input, shapes, dtypes, .. } = self.request;
        let block = |(part, region): Chunk| {
            let layout = Layout::contiguous(&shape_of(&region))?;
            Ok(Block { region, view: View { part, store: Store::Input, dtype: dtypes[0], layout } })
        };
        wholes(input, &shapes[0]).into_iter().map(block).collect()
    }

    /// Cuts each part into chunks that keep `axes` whole. The first chunks of all parts come first,
    /// so that all devices start at once. A part that is not transformed stays in one piece.
    pub(super) fn chunks(
        &self,
        division: &Division,
        shape: &[usize],
        axes: &[usize],
    ) -> Vec<Chunk> {
        let mut chunks = Vec::new();
        for (part, region) in wholes(division, shape) {
            let by_size = element_count(&region) / (CHUNK_BYTES / self.request.complex.size());
            let count = self.request.chunks.unwrap_or(by_size.clamp(1, DEFAULT_CHUNKS));
            // The outermost axis that is long enough leaves the longest rows.
            let free = (0..shape.len()).rev().filter(|axis| !axes.contains(axis));
            let pieces = match free.max_by_key(|&axis| region[axis].len().min(count)) {
                Some(axis) if !axes.is_empty() => {
                    cut(&region, axis, &vec![1; count.min(region[axis].len())])
                }
                _ => vec![region],
            };
            chunks.extend(pieces.into_iter().map(|piece| (part, piece)).enumerate());
        }
        chunks.sort_by_key(|&(number, _)| number);
        chunks.into_iter().map(|(_, chunk)| chunk).collect()
    }

    /// Gives each chunk a contiguous block in the work buffer that does not hold the data now.
    pub(super) fn place(&mut self, chunks: &[Chunk], dtype: DType) -> Result<Vec<Block>> {
        let number = usize::from(self.current == Store::Work(0));
        self.current = Store::Work(number);
        let (mut ends, mut blocks) = (vec![0; self.work_bytes.len()], Vec::new());
        for (part, region) in chunks.iter().cloned() {
            let dense = Layout::contiguous(&shape_of(&region))?;
            let layout = Layout::new(dense.shape(), dense.strides(), ends[part])?;
            ends[part] = layout.span().end;
            let bytes = &mut self.work_bytes[part][number];
            *bytes = (ends[part] * dtype.size()).max(*bytes);
            blocks.push(Block { region, view: View { part, store: self.current, dtype, layout } });
        }
        Ok(blocks)
    }

    /// Places the chunks, and fills them from `sources`.
    pub(super) fn receive(
        &mut self,
        sources: &[Block],
        chunks: &[Chunk],
        dtype: DType,
        division: &Division,
    ) -> Result<Vec<Block>> {
        let blocks = self.place(chunks, dtype)?;
        self.exchange(sources, &blocks, division)?;
        Ok(blocks)
    }

    /// Copies each element of `destinations` from the one source that has it, or else clears it.
    pub(super) fn exchange(
        &mut self,
        sources: &[Block],
        destinations: &[Block],
        division: &Division,
    ) -> Result<()> {
        let mut missing = Vec::from_iter(destinations.iter().map(|to| element_count(&to.region)));
        let mut copies = Vec::new();
        for from in sources {
            for (to, missing) in destinations.iter().zip(&mut missing) {
                let shared = intersection(&from.region, &to.region);
                if element_count(&shared) > 0 {
                    *missing -= element_count(&shared);
                    copies.push([from.view_of(&shared)?, to.view_of(&shared)?]);
                }
            }
        }
        let padded = destinations.iter().zip(missing).filter(|&(_, missing)| missing > 0);
        let cleared = padded.map(|(block, _)| block.view.clone()).collect();
        self.phases.push(Phase::Exchange { division: division.clone(), cleared, copies });
        Ok(())
    }

    pub(super) fn transform(&mut self, transform: &Transform, from: &[Block], to: &[Block]) {
        let local = |(from, to): (&Block, &Block)| Local {
            transform: transform.clone(),
            from: from.view.clone(),
            to: to.view.clone(),
            chirps: Vec::new(),
        };
        self.push(from.iter().zip(to).map(local).collect());
    }

    pub(super) fn push(&mut self, locals: Vec<Local>) {
        if !locals.is_empty() {
            self.phases.push(Phase::Transforms(locals));
        }
    }

    pub(super) fn finish(self, output: Division, factors: Option<[usize; 2]>) -> Schedule {
        let Self { request, phases, work_bytes, current: result } = self;
        Schedule { request: request.clone(), phases, work_bytes, output, result, factors }
    }
}
