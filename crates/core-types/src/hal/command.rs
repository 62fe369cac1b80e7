//! The commands that a backend's streams run.

#![allow(missing_debug_implementations, reason = "commands borrow opaque driver objects")]
#![allow(missing_docs, reason = "the text of each command describes its fields")]

use crate::hal::backend::{LoadedGraph, LoadedKernel, Memory};
use crate::hal::gemm::Gemm;
use crate::hal::raw_handles::RawStream;

/// One piece of work for a stream.
#[derive(Clone, Copy)]
pub enum Command<'a> {
    /// Does no work. It completes once its waits have, and so marks a point on the stream.
    Marker,
    /// Completes only once the host opens the gate of this number. Numbers count from 1.
    Gate { number: u64 },
    /// Copies between two regions of equal length.
    Copy { source: Region<'a>, destination: Region<'a> },
    /// Copies rows between two regions, each of which starts at its first row.
    CopyRows { source: Region<'a>, destination: Region<'a>, rows: Rows },
    /// Fills the region with a pattern of four bytes. Unless the four are equal, the region's
    /// address and length are multiples of 4.
    Fill { destination: Region<'a>, word: [u8; 4] },
    /// Runs a kernel.
    Dispatch(Dispatch<'a>),
    /// Multiplies matrices with the vendor's BLAS. The regions are `a`, `b`, `c` and the workspace.
    Gemm { gemm: Gemm, regions: [Region<'a>; 4] },
    /// Copies the first region of each pair to the second, and then runs a recorded graph.
    Replay { copies: &'a [[Region<'a>; 2]], graph: &'a LoadedGraph, writes_host_memory: bool },
    /// Lets another library put work on the raw stream.
    Native(&'a dyn Fn(RawStream)),
    /// Waits for the work that is now on another library's stream; or, with `None`, on all of the
    /// GPU's streams.
    Follow(Option<RawStream>),
}

/// One command of a graph.
#[derive(Clone, Copy)]
pub struct GraphStep<'a> {
    pub command: Command<'a>,
    /// Whether this step and the later ones must wait for all earlier steps. Otherwise steps may
    /// overlap.
    pub needs_barrier: bool,
}

/// An image that a kernel reads, or of which it writes every texel.
#[derive(Clone, Copy)]
pub struct ImageUse<'a> {
    pub image: &'a dyn Memory,
    pub is_written: bool,
}

/// A range of bytes in a block.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub memory: &'a dyn Memory,
    pub offset: usize,
    pub len: usize,
}

impl Region<'_> {
    /// The address at which the device sees the first byte.
    pub fn address(&self) -> u64 {
        self.memory.address() + self.offset as u64
    }
}

/// The shape of a strided copy: contiguous rows of `bytes` each, repeated along an inner and an
/// outer axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    pub bytes: usize,
    pub axes: [RowAxis; 2],
}

/// One axis of [`Rows`]: `count` steps, with the pitch in bytes in the source and in the
/// destination. A pitch is at least the length of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowAxis {
    pub count: usize,
    pub pitches: [usize; 2],
}

impl RowAxis {
    /// The offsets of each step, in the source and in the destination.
    pub fn offsets(self) -> impl Iterator<Item = [usize; 2]> {
        (0..self.count).map(move |step| self.pitches.map(|pitch| step * pitch))
    }
}

impl Rows {
    /// The offsets of each row, in the source and in the destination.
    pub fn offsets(self) -> impl Iterator<Item = [usize; 2]> {
        let [inner, outer] = self.axes;
        (outer.offsets())
            .flat_map(move |[from, to]| inner.offsets().map(move |[x, y]| [from + x, to + y]))
    }
}

/// A grid of work groups that is within the limits of the device and the kernel.
#[derive(Clone, Copy)]
pub struct Dispatch<'a> {
    pub kernel: &'a LoadedKernel,
    /// A C structure of the kernel's parameters, padded to a multiple of 8 bytes.
    pub arguments: &'a [u8],
    /// Up to three images that are read, and one that is written, in the order of the parameters.
    pub images: &'a [ImageUse<'a>],
    pub groups: [u32; 3],
    pub group_size: [u32; 3],
    /// Dynamic shared memory, in addition to what the kernel declares.
    pub shared_memory_bytes: u32,
    /// The estimated work of all threads together, in the unit of `Launch::work_per_thread`.
    pub work: u64,
    /// Whether the host may read what the kernel writes, without a copy.
    pub writes_host_memory: bool,
}
