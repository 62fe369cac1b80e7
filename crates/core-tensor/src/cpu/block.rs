//! Moving small blocks of a strided operand to and from dense scratch, in another dtype.

use std::ptr::{self, NonNull};
use std::slice;

use core_types::DType;
use core_types::internal::Bytes;

use super::convert::{Converter, converter};
use super::{with_vectors, with_word};

/// The most elements in a line, which is a block of real numbers that has its scratch on the stack.
pub(crate) const LINE_ELEMENTS: usize = 512;

#[repr(align(64))]
pub(crate) struct LineScratch([[u8; LINE_ELEMENTS * size_of::<f64>()]; 2]);

impl LineScratch {
    pub(crate) fn new() -> Self {
        Self([[0; _]; 2])
    }

    #[inline(always)]
    pub(crate) fn halves(&mut self) -> [&mut [u8]; 2] {
        let [scratch, spare] = &mut self.0;
        [scratch, spare]
    }
}

/// Rows of elements. The first of each pair is along a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Block {
    pub(crate) start: isize,
    pub(crate) strides: [isize; 2],
    pub(crate) size: [usize; 2],
}

impl Block {
    pub(crate) fn line(start: isize, stride: isize, len: usize) -> Self {
        Self { start, strides: [stride, 0], size: [len, 1] }
    }

    pub(crate) fn len(&self) -> usize {
        self.size[0] * self.size[1]
    }

    fn is_dense(&self) -> bool {
        (self.size[0] == 1 || self.strides[0] == 1)
            && (self.size[1] == 1 || self.strides[1] == self.size[0] as isize)
    }
}

/// The memory of one operand, seen in the dtype that a routine computes in.
#[derive(Clone, Copy)]
pub(crate) struct Strided {
    bytes: Bytes,
    stored_size: usize,
    held_size: usize,
    /// From what is stored, and back.
    converters: Option<[Converter; 2]>,
}

impl Strided {
    pub(crate) fn new(bytes: Bytes, stored: DType, held: DType) -> Self {
        let converters =
            (stored != held).then(|| [converter(stored, held), converter(held, stored)]);
        Self { bytes, stored_size: stored.size(), held_size: held.size(), converters }
    }

    /// The block's first element. Panics unless all of it is in bounds.
    #[inline]
    pub(crate) fn locate(&self, Block { start, strides, size }: Block) -> *mut u8 {
        let reach = [0, 1].map(|axis| strides[axis] * (size[axis] as isize - 1));
        let [lowest, highest] =
            [isize::min, isize::max].map(|end| start + end(reach[0], 0) + end(reach[1], 0));
        assert!(lowest >= 0 && (highest as usize + 1) * self.stored_size <= self.bytes.0.len());
        self.bytes.start().wrapping_add(start as usize * self.stored_size)
    }

    /// The bytes of the block, if it is one run of memory.
    #[inline]
    pub(crate) fn dense_run(&self, block: Block) -> Option<NonNull<[u8]>> {
        let first = NonNull::new(block.is_dense().then(|| self.locate(block))?)?;
        Some(NonNull::slice_from_raw_parts(first, block.len() * self.stored_size))
    }

    /// The block itself, if it is dense and needs no conversion.
    ///
    /// # Safety
    /// Nothing writes the block while the result lives.
    #[inline]
    pub(crate) unsafe fn in_place<'a>(&self, block: Block) -> Option<&'a [u8]> {
        let len = block.len() * self.stored_size;
        // SAFETY: the block is in bounds, and the caller vouches for the rest.
        (self.converters.is_none() && block.is_dense())
            .then(|| unsafe { slice::from_raw_parts(self.locate(block), len) })
    }

    /// The block's elements, row after row: in place, or else in `scratch` by way of `spare`.
    ///
    /// # Safety
    /// Nothing writes the block while the result lives.
    #[inline]
    pub(crate) unsafe fn read<'a>(
        &self,
        block: Block,
        scratch: &'a mut [u8],
        spare: &mut [u8],
    ) -> &'a [u8] {
        // SAFETY: the block is in bounds, and the caller vouches for the rest.
        unsafe {
            if let Some(elements) = self.in_place(block) {
                return elements;
            }
            let (first, len) = (self.locate(block), block.len() * self.stored_size);
            let scratch = &mut scratch[..block.len() * self.held_size];
            match self.converters {
                None => self.gather(first, block, scratch),
                Some([convert, _]) if block.is_dense() => {
                    convert(slice::from_raw_parts(first, len), scratch)
                }
                Some([convert, _]) => {
                    self.gather(first, block, &mut spare[..len]);
                    convert(&spare[..len], scratch);
                }
            }
            scratch
        }
    }

    /// Lets `fill` give the block's elements, row after row. With `scratch_first`, the block stays
    /// as it is until `fill` returns.
    ///
    /// # Safety
    /// The block does not overlap itself. Nothing else uses it during the call, except that `fill`
    /// may read it under `scratch_first`.
    #[inline]
    pub(crate) unsafe fn write(
        &self,
        block: Block,
        [scratch, spare]: [&mut [u8]; 2],
        scratch_first: bool,
        fill: impl FnOnce(&mut [u8]),
    ) {
        let (first, len) = (self.locate(block), block.len() * self.stored_size);
        // SAFETY: the block is in bounds, and the caller vouches for the rest.
        unsafe {
            if self.converters.is_none() && block.is_dense() && !scratch_first {
                return fill(slice::from_raw_parts_mut(first, len));
            }
            let scratch = &mut scratch[..block.len() * self.held_size];
            fill(scratch);
            match self.converters {
                None => self.scatter(first, block, scratch),
                Some([_, convert]) if block.is_dense() => {
                    convert(scratch, slice::from_raw_parts_mut(first, len))
                }
                Some([_, convert]) => {
                    convert(scratch, &mut spare[..len]);
                    self.scatter(first, block, &spare[..len]);
                }
            }
        }
    }

    unsafe fn gather(&self, first: *const u8, block: Block, to: &mut [u8]) {
        // SAFETY: the caller's promise.
        with_word!(self.stored_size, Word => unsafe { gather::<Word>(first.cast(), block, bytemuck::cast_slice_mut(to)) })
    }

    unsafe fn scatter(&self, first: *mut u8, block: Block, from: &[u8]) {
        // SAFETY: the caller's promise.
        with_word!(self.stored_size, Word => unsafe { scatter::<Word>(first.cast(), block, bytemuck::cast_slice(from)) })
    }
}

/// # Safety
/// The block, which starts at `first`, is readable.
unsafe fn gather<Word: Copy>(first: *const Word, block: Block, to: &mut [Word]) {
    let ([stride, pitch], rows) = (block.strides, to.chunks_exact_mut(block.size[0]));
    with_vectors(
        #[inline(always)]
        move || {
            for (row, to) in rows.enumerate() {
                // SAFETY: each position is in the block.
                unsafe {
                    let from = first.offset(row as isize * pitch);
                    match stride {
                        0 => to.fill(*from),
                        1 => ptr::copy_nonoverlapping(from, to.as_mut_ptr(), to.len()),
                        // With a constant stride the loop becomes shuffles.
                        -1 => pick(from, -1, to),
                        2 => pick(from, 2, to),
                        _ => pick(from, stride, to),
                    }
                }
            }
        },
    );
}

/// # Safety
/// Those elements are readable.
#[inline(always)]
pub(crate) unsafe fn pick<Word: Copy>(from: *const Word, stride: isize, to: &mut [Word]) {
    for (at, to) in to.iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        *to = unsafe { *from.offset(at as isize * stride) };
    }
}

/// # Safety
/// The block, which starts at `first`, is writable.
unsafe fn scatter<Word: Copy>(first: *mut Word, block: Block, from: &[Word]) {
    let [stride, pitch] = block.strides;
    for (row, from) in
        from.chunks_exact(if block.is_dense() { from.len() } else { block.size[0] }).enumerate()
    {
        // SAFETY: each position is in the block.
        unsafe {
            let to = first.offset(row as isize * pitch);
            if stride == 1 || block.size[0] == 1 {
                ptr::copy_nonoverlapping(from.as_ptr(), to, from.len());
            } else {
                from.iter()
                    .enumerate()
                    .for_each(|(at, &word)| *to.offset(at as isize * stride) = word);
            }
        }
    }
}
