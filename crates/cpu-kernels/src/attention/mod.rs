//! Attention for one head, which never stores all the scores.

mod single;
#[cfg(test)]
mod tests;
mod tile;

use std::ops::Range;

use crate::microkernel::with_constant;
use crate::vector::{MAX_LANES, Vector, Vectors, transposed, with_vector};

/// A matrix with any strides.
#[derive(Clone, Copy, Debug)]
pub struct StridedMatrix<T> {
    /// The element of the first row and the first column.
    pub first: *mut T,
    /// The elements between rows, and between columns.
    pub strides: [isize; 2],
}

/// What is added to the scores. It has a row for each query, and a column for each key.
#[derive(Clone, Copy, Debug)]
pub enum Mask {
    /// The elements themselves.
    Additive(StridedMatrix<f32>),
    /// Minus infinity where the byte is zero.
    Bool(StridedMatrix<u8>),
}

/// The matrices of one head.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "`core_graph::Attention` describes them")]
pub struct Head {
    pub result: StridedMatrix<f32>,
    pub query: StridedMatrix<f32>,
    pub key: StridedMatrix<f32>,
    pub value: StridedMatrix<f32>,
    pub mask: Option<Mask>,
}

/// What all heads have in common. No size is zero.
#[derive(Clone, Copy, Debug)]
pub struct AttentionKernel {
    /// The instruction set.
    pub vectors: Vectors,
    /// The rows of the query and of the result.
    pub queries: usize,
    /// The rows of the key and of the value.
    pub keys: usize,
    /// The columns of the query and of the key.
    pub depth: usize,
    /// The columns of the value and of the result.
    pub columns: usize,
    /// The factor of each dot product.
    pub scale: f32,
    /// Whether query `i` sees only the keys up to `i`.
    pub is_causal: bool,
}

impl AttentionKernel {
    /// Into how many independent blocks a head's queries are divided.
    pub fn blocks(&self) -> usize {
        with_vector!(self.vectors, V => self.queries.div_ceil(V::TILE_WIDTH * V::LANES))
    }

    /// How many elements of scratch [`run`](Self::run) needs.
    pub fn scratch_len(&self) -> usize {
        let lanes = with_vector!(self.vectors, V => V::TILE_WIDTH * V::LANES);
        let lines = self.depth.saturating_add(self.columns).saturating_add(tile::KEYS);
        lines.saturating_mul(lanes).max(single::scratch_len(self))
    }

    /// The queries of a block. The vectors are shared evenly, because a narrow tile is slow.
    fn queries_of(&self, block: usize) -> Range<usize> {
        let (lanes, blocks) = (self.vectors.lanes(), self.blocks());
        let vectors = self.queries.div_ceil(lanes);
        let start = |block: usize| vectors / blocks * block + (vectors % blocks).min(block);
        start(block) * lanes..self.queries.min(start(block + 1) * lanes)
    }

    /// How many of the first keys the queries before `end` can see.
    fn keys_seen(&self, end: usize) -> usize {
        if self.is_causal { self.keys.min(end) } else { self.keys }
    }

    /// Computes the rows of one block of `head`'s result.
    ///
    /// # Safety
    /// Every element of the matrices is in bounds, and `block` is below [`blocks`](Self::blocks).
    /// Nothing else uses those rows of the result meanwhile, or writes the other matrices.
    ///
    /// # Panics
    /// If `scratch` is too short, or is not aligned to 64 bytes.
    pub unsafe fn run(&self, head: &Head, block: usize, scratch: &mut [f32]) {
        let queries = self.queries_of(block);
        // SAFETY: the caller's promise.
        with_vector!(self.vectors, V => unsafe {
            if single::suits::<V>(self, head) {
                return queries.for_each(|query| single::run::<V>(self, head, query, scratch));
            }
            with_constant!(queries.len().div_ceil(V::LANES), WIDTH in [1, 2, 3, 4] => {
                // The test is constant, and keeps tiles that are never used from being compiled.
                if const { WIDTH <= V::TILE_WIDTH } {
                    tile::run::<V, WIDTH>(self, head, queries, scratch);
                }
            })
        })
    }
}

/// An element of an operand, as the float that is computed with.
trait Term: Copy {
    fn to_float(self) -> f32;

    /// # Safety
    /// `count` is at most a vector's lanes, and that many elements are readable.
    unsafe fn load<V: Vector>(from: *const Self, count: usize) -> V;
}

impl Term for f32 {
    #[inline(always)]
    fn to_float(self) -> f32 {
        self
    }

    #[inline(always)]
    unsafe fn load<V: Vector>(from: *const Self, count: usize) -> V {
        // SAFETY: the caller's promise.
        V::read(unsafe { std::slice::from_raw_parts(from, count) })
    }
}

impl Term for u8 {
    #[inline(always)]
    fn to_float(self) -> f32 {
        if self == 0 { f32::NEG_INFINITY } else { 0.0 }
    }

    #[inline(always)]
    unsafe fn load<V: Vector>(from: *const Self, count: usize) -> V {
        // SAFETY: the caller's promise. With a constant count the loop becomes a few instructions.
        unsafe {
            if count == V::LANES { gather(from, 1, V::LANES) } else { gather(from, 1, count) }
        }
    }
}

/// # Safety
/// `count` is at most a vector's lanes, and that many elements, `stride` apart, are readable.
#[inline(always)]
unsafe fn gather<V: Vector>(from: *const impl Term, stride: isize, count: usize) -> V {
    let mut lanes = [0.0; MAX_LANES];
    for (at, lane) in lanes[..count].iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        *lane = unsafe { *from.offset(at as isize * stride) }.to_float();
    }
    V::read(&lanes)
}

impl<T> StridedMatrix<T> {
    #[inline(always)]
    fn at(&self, row: usize, column: usize) -> *mut T {
        let [between_rows, between_columns] = self.strides;
        self.first.wrapping_offset(row as isize * between_rows + column as isize * between_columns)
    }

    /// `count` elements of a row from `column` on, and then zeros.
    ///
    /// # Safety
    /// They are in bounds, and are at most a vector's lanes.
    #[inline(always)]
    unsafe fn read<V: Vector>(&self, row: usize, column: usize, count: usize) -> V
    where
        T: Term,
    {
        // SAFETY: the caller's promise.
        unsafe {
            match self.strides[1] {
                1 => T::load(self.at(row, column), count),
                stride => gather(self.at(row, column), stride, count),
            }
        }
    }
}

impl StridedMatrix<f32> {
    /// Stores the first `count` lanes in a row, from `column` on.
    ///
    /// # Safety
    /// They are in bounds, and are at most a vector's lanes.
    #[inline(always)]
    unsafe fn write<V: Vector>(&self, row: usize, column: usize, count: usize, values: V) {
        if self.strides[1] == 1 {
            // SAFETY: the caller's promise.
            return values
                .write(unsafe { std::slice::from_raw_parts_mut(self.at(row, column), count) });
        }
        let mut lanes = [0.0; MAX_LANES];
        values.write(&mut lanes);
        for (at, &lane) in lanes[..count].iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { *self.at(row, column + at) = lane };
        }
    }
}
