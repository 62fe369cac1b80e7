//! The memory of one execution, and strided reads and writes of real, interleaved or planar
//! elements.

use std::ptr::NonNull;

use core_tensor::DType;
use core_types::Buffer;
use core_types::internal::Bytes;
use half::f16;
use smallvec::SmallVec;

use crate::arithmetic::{Point, Real};
use crate::execution::Bindings;
use crate::operand::{Pattern, Storage};
use crate::planner::{Place, Store};
use crate::problem::Problem;

/// Every buffer of an execution, and whether it is written, in the order that [`Leased`] expects.
/// A lease has a fixed cost, so a part that the execution lacks is left out.
pub(super) fn operands<'a>(
    problem: &Problem,
    bindings: &'a Bindings,
) -> SmallVec<[(&'a Buffer, bool); 8]> {
    let (Bindings { operands, work, data, .. }, mut all) = (bindings, SmallVec::new());
    for (side, (first, second)) in operands.iter().enumerate() {
        let is_written = side == 1 || problem.is_in_place;
        all.push((first, is_written));
        if let Some(second) = second {
            all.push((second, is_written));
        }
    }
    for tensor in data.iter().flatten() {
        all.push((tensor.buffer(), false));
    }
    if !work.is_empty() {
        all.push((work, true));
    }
    all
}

/// The dtypes and layouts of the load and the store callbacks' tensors.
#[derive(Default)]
pub(super) struct Data([Vec<(DType, Pattern)>; 2]);

impl Data {
    pub(super) fn of(bindings: &Bindings) -> Self {
        let mut data = Self::default();
        for (described, tensors) in data.0.iter_mut().zip(&bindings.data) {
            for tensor in tensors {
                described.push((tensor.dtype(), Pattern::of(tensor)));
            }
        }
        data
    }
}

/// The bytes of every buffer of an execution. They may overlap, so only pointers are handed out.
pub(super) struct Leased<'a> {
    operands: [[*mut u8; 2]; 2],
    work: *mut u8,
    /// The callbacks' tensors, by side.
    pub(super) data: [Vec<(DType, NonNull<[u8]>)>; 2],
    described: &'a Data,
}

impl<'a> Leased<'a> {
    pub(super) fn new(problem: &Problem, bytes: &[Bytes], described: &'a Data) -> Self {
        let (work, mut bytes) = (bytes[bytes.len() - 1].start(), bytes.iter());
        let mut next = || *bytes.next().expect("each operand has bytes");
        let mut parts = |pattern: &Pattern| {
            let first = next().start();
            [first, if pattern.storage == Storage::Planar { next().start() } else { first }]
        };
        let operands = [parts(&problem.operands[0]), parts(&problem.operands[1])];
        let mut data = [Vec::new(), Vec::new()];
        for (tensors, described) in data.iter_mut().zip(&described.0) {
            for &(dtype, _) in described {
                tensors.push((dtype, next().0));
            }
        }
        Self { operands, work, data, described }
    }

    /// The layout of one of a side's callbacks' tensors.
    pub(super) fn data_pattern(&self, side: usize, tensor: usize) -> &Pattern {
        &self.described.0[side][tensor].1
    }

    pub(super) fn memory(&self, place: &Place) -> Memory {
        Memory::new(
            &place.pattern,
            match place.store {
                Store::Input => self.operands[0],
                Store::Output => self.operands[1],
                Store::Work { start } => [self.work.wrapping_add(start); 2],
            },
        )
    }
}

/// The elements of one tensor, addressed relative to the element whose indices are all zero.
#[derive(Clone, Copy)]
pub(super) struct Memory {
    pub(super) real: *mut u8,
    imaginary: Option<*mut u8>,
    pub(super) scalar: DType,
    pub(super) storage: Storage,
}

impl Memory {
    /// `lowest` has the lowest address of the real parts and, for planar data, of the imaginary
    /// parts.
    pub(super) fn new(pattern: &Pattern, lowest: [*mut u8; 2]) -> Self {
        let Pattern { scalar, storage, .. } = *pattern;
        let offset = pattern.offset() * pattern.element_bytes() as isize;
        let (real, second) = (lowest[0].wrapping_offset(offset), lowest[1].wrapping_offset(offset));
        let imaginary = match storage {
            Storage::Real => None,
            Storage::Interleaved => Some(real.wrapping_add(scalar.size())),
            Storage::Planar => Some(second),
        };
        Self { real, imaginary, scalar, storage }
    }

    fn scalars(&self, elements: isize) -> isize {
        if self.storage == Storage::Interleaved { 2 * elements } else { elements }
    }

    /// # Safety
    /// The elements are in the tensor, whose scalar is `T` or `f16`, and nothing is writing them.
    pub(super) unsafe fn read<T: Real>(
        &self,
        start: isize,
        stride: isize,
        points: &mut [Point<T>],
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.scalar {
                DType::F16 => self
                    .read_as(start, stride, points, |half: f16| T::of(half.to_f32_const().into())),
                _ => self.read_as(start, stride, points, |same: T| same),
            }
        }
    }

    #[inline(always)]
    unsafe fn read_as<S: Copy, T: Real>(
        &self,
        start: isize,
        stride: isize,
        points: &mut [Point<T>],
        widen: impl Fn(S) -> T,
    ) {
        let (start, stride) = (self.scalars(start), self.scalars(stride));
        // SAFETY: the caller's promise.
        let get = |part: *mut u8, at: isize| widen(unsafe { *part.cast::<S>().offset(start + at) });
        let each = (0..).zip(points);
        // The compiler vectorises the loops whose stride it knows.
        match (self.imaginary, stride) {
            (None, 1) => {
                each.for_each(|(at, to)| *to = Point { re: get(self.real, at), im: T::default() })
            }
            (None, _) => each.for_each(|(at, to)| {
                *to = Point { re: get(self.real, at * stride), im: T::default() }
            }),
            (Some(_), 2) if self.storage == Storage::Interleaved => {
                each.for_each(|(at, to)| {
                    *to = Point { re: get(self.real, 2 * at), im: get(self.real, 2 * at + 1) }
                });
            }
            (Some(im), 1) => {
                each.for_each(|(at, to)| *to = Point { re: get(self.real, at), im: get(im, at) })
            }
            (Some(im), _) => each.for_each(|(at, to)| {
                *to = Point { re: get(self.real, at * stride), im: get(im, at * stride) }
            }),
        }
    }

    /// # Safety
    /// The elements are in the tensor, whose scalar is `T` or `f16`, and nothing else is using them.
    pub(super) unsafe fn write<T: Real>(&self, start: isize, stride: isize, points: &[Point<T>]) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.scalar {
                DType::F16 => self.write_as(start, stride, points, |wide: T| {
                    f16::from_f32_const(wide.into() as f32)
                }),
                _ => self.write_as(start, stride, points, |same: T| same),
            }
        }
    }

    #[inline(always)]
    unsafe fn write_as<S, T: Real>(
        &self,
        start: isize,
        stride: isize,
        points: &[Point<T>],
        narrow: impl Fn(T) -> S,
    ) {
        let (start, stride) = (self.scalars(start), self.scalars(stride));
        // SAFETY: the caller's promise.
        let put = |part: *mut u8, at: isize, value| unsafe {
            part.cast::<S>().offset(start + at).write(narrow(value))
        };
        let both = |[re, im]: [isize; 2], imaginary, point: &Point<T>| {
            put(self.real, re, point.re);
            put(imaginary, im, point.im);
        };
        let each = (0..).zip(points);
        match (self.imaginary, stride) {
            (None, 1) => each.for_each(|(at, from)| put(self.real, at, from.re)),
            (None, _) => each.for_each(|(at, from)| put(self.real, at * stride, from.re)),
            (Some(_), 2) if self.storage == Storage::Interleaved => {
                each.for_each(|(at, from)| both([2 * at, 2 * at + 1], self.real, from));
            }
            (Some(im), 1) => each.for_each(|(at, from)| both([at; 2], im, from)),
            (Some(im), _) => each.for_each(|(at, from)| both([at * stride; 2], im, from)),
        }
    }
}
