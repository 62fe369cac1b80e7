//! Convolution on the CPU, as a matmul of the weights by the im2col matrix, which has one column
//! for the window of each output pixel.
//!
//! That matrix is built in patches of a few columns, so that each patch stays in the cache.

use std::ptr;

use bytemuck::cast_slice_mut;
use core_types::internal::{Bytes, with_scratch};
use core_types::{DType, DimOrder, Result};
use smallvec::SmallVec;

use crate::cpu::block::pick;
use crate::cpu::with_vectors;
use crate::ops::matmul::cpu::{
    Matrix, Real, TERMS_PER_ELEMENT, in_compute_dtype, matmuls_in_parallel, multiply,
};
use crate::ops::window::{Kind, Plan, Windows};
use crate::walk::{Axis, Walk};

const PATCH_BYTES: usize = 256 << 10;
/// The weights are read once for each patch, so a patch has at least this many output pixels,
/// unless that would exceed `MAX_PATCH_BYTES`.
const MIN_PATCH_PIXELS: usize = 192;
const MAX_PATCH_BYTES: usize = 4 << 20;
/// A multiple of the number of columns in each of `gemm`'s microkernels.
const PIXEL_MULTIPLE: usize = 6;

pub(super) fn convolve(Windows { result, source, weights, bias, plan }: &Windows) -> Result<()> {
    let weights = weights.as_ref().expect("a convolution has weights");
    // The weights of each output channel must be one strided row, in the im2col matrix's order of
    // K.
    let order: &[usize] = if plan.is_channels_last() { &[0, 2, 3, 1] } else { &[0, 1, 2, 3] };
    let permuted =
        weights.layout().permute(&Vec::from_iter(order.iter().map(|&axis| axis as isize)))?;
    // Broadcast weights are copied too. K is then bounded by memory that exists, and so is the
    // scratch for a patch.
    let is_matrix = !permuted.may_overlap_itself()
        && permuted.reshape(&[weights.shape()[0], plan.terms()])?.is_some();
    let weights = if is_matrix {
        weights.clone()
    } else {
        weights.to_dim_order(&DimOrder::new(order)?, None)?
    };
    let bias_or_any = bias.clone().unwrap_or(weights.slice(0, ..0, 1)?);
    in_compute_dtype(
        result,
        [source, &weights, &bias_or_any],
        |result, [source, weights, wide_bias]| {
            let bias = bias.as_ref().map(|_| wide_bias);
            let windows = Windows::new(
                Kind::Convolution,
                plan.geometry,
                plan.groups.size,
                result,
                source,
                Some(weights),
                bias,
            )?;
            let patches =
                Patches::new(windows.plan.clone(), plan.is_channels_last(), result.dtype().size());
            let inputs = [&windows.source].into_iter().chain(&windows.weights).chain(&windows.bias);
            let operands: SmallVec<[_; 4]> = [(windows.result.buffer(), true)]
                .into_iter()
                .chain(inputs.map(|input| (input.buffer(), false)))
                .collect();
            let routine = if result.dtype() == DType::F64 {
                Patches::run::<f64>
            } else {
                Patches::run::<f32>
            };
            // SAFETY: the operands are leased, and the result overlaps no input.
            result
                .queue()
                .run_routine("conv2d", &operands, move |bytes| unsafe { routine(&patches, bytes) })
                .map(drop)
        },
    )
}

struct Patches {
    plan: Plan,
    /// Whether a patch is column-major, with the taps of each output pixel together.
    is_by_pixel: bool,
    /// The stride of the weights along K.
    weight_step: isize,
    /// The columns, rows and images of the output.
    pixels: Walk<6>,
    /// How many consecutive output pixels have one stride in the result. That stride is
    /// `result_step`.
    run: usize,
    result_step: isize,
    patch_pixels: usize,
}

impl Patches {
    fn new(plan: Plan, is_by_pixel: bool, element_bytes: usize) -> Self {
        let ([channels, tap_rows, tap_columns], [rows, columns]) = (plan.taps, plan.pixels);
        let taps = if is_by_pixel {
            [channels, tap_columns, tap_rows]
        } else {
            [tap_columns, tap_rows, channels]
        };
        let weight_step = taps.iter().find(|tap| tap.size > 1).map_or(1, |tap| tap.strides[2]);
        let pixels = Walk { axes: [columns, rows, plan.batch][..].into(), start: plan.start };
        let mut moving = pixels.axes.iter().filter(|axis| axis.size > 1).peekable();
        let (mut run, result_step) = (1, moving.peek().map_or(1, |axis| axis.strides[0]));
        while let Some(axis) = moving.next_if(|axis| axis.strides[0] == result_step * run as isize)
        {
            run *= axis.size;
        }
        let fitting = |bytes: usize| bytes / (plan.terms() * element_bytes);
        let max_pixels =
            fitting(PATCH_BYTES).max(MIN_PATCH_PIXELS).min(fitting(MAX_PATCH_BYTES)).max(1);
        let even = run.div_ceil(run.div_ceil(max_pixels));
        let patch_pixels = even.next_multiple_of(PIXEL_MULTIPLE).min(max_pixels).min(run);
        Self { plan, is_by_pixel, weight_step, pixels, run, result_step, patch_pixels }
    }

    /// # Safety
    /// `bytes` contains every position of the plan, and nothing else uses the result meanwhile.
    unsafe fn run<T: Real>(&self, bytes: &[Bytes]) -> Result<()> {
        let (Plan { groups, outputs, .. }, terms) = (&self.plan, self.plan.terms());
        let (in_run, runs) = (self.run.div_ceil(self.patch_pixels), self.pixels.count() / self.run);
        let cost = (self.patch_pixels * terms).saturating_mul(outputs.size) / TERMS_PER_ELEMENT;
        matmuls_in_parallel(groups.size * runs * in_run, cost, |numbers| {
            with_scratch(self.patch_pixels * terms * size_of::<T>(), |scratch| {
                for number in numbers {
                    let (group, within) =
                        (number / in_run / runs, number % in_run * self.patch_pixels);
                    let (first, count) = (
                        number / in_run % runs * self.run + within,
                        self.patch_pixels.min(self.run - within),
                    );
                    let patch = &mut cast_slice_mut::<u8, T>(scratch)[..count * terms];
                    let at = groups.advance(self.pixels.position(first), group);
                    let result =
                        Matrix::<T>::new(bytes[0], at[0], [outputs.strides[0], self.result_step]);
                    let weights =
                        Matrix::new(bytes[2], at[2], [outputs.strides[2], self.weight_step]);
                    let strides =
                        if self.is_by_pixel { [1, terms as isize] } else { [count as isize, 1] };
                    // SAFETY: these pixels and this group are within the plan, and no other thread uses them.
                    unsafe {
                        with_vectors(
                            #[inline(always)]
                            || {
                                self.gather(bytes[1].start().cast::<T>(), group, first, patch);
                                if let Some(&bias) = bytes.get(3) {
                                    fill_with_bias(
                                        Matrix::new(bias, at[3], [outputs.strides[3], 0]),
                                        result,
                                        [outputs.size, count],
                                    );
                                }
                            },
                        );
                        let windows = Matrix { first: patch.as_mut_ptr(), strides };
                        multiply(
                            [outputs.size, count, terms],
                            [result, weights, windows],
                            bytes.len() > 3,
                        )?;
                    }
                }
                Ok(())
            })?
        })
    }

    /// im2col: fills `patch` with the windows of the output pixels from number `first` on.
    #[inline(always)]
    unsafe fn gather<T: Real>(&self, image: *const T, group: usize, first: usize, patch: &mut [T]) {
        let (plan, terms) = (&self.plan, self.plan.terms());
        let ([channels, rows, columns], row_of_pixels, count) =
            (plan.taps, plan.pixels[1], patch.len() / terms);
        let mut done = 0;
        while done < count {
            let len = (row_of_pixels.size - (first + done) % row_of_pixels.size).min(count - done);
            let corner = plan.groups.advance(self.pixels.position(first + done), group);
            // SAFETY: `clip` leaves only positions that are in the image.
            unsafe {
                if self.is_by_pixel {
                    for (pixel, window) in
                        patch[done * terms..][..len * terms].chunks_exact_mut(terms).enumerate()
                    {
                        for (row, to) in
                            window.chunks_exact_mut(columns.size * channels.size).enumerate()
                        {
                            self.gather_line(
                                image,
                                rows.advance(row_of_pixels.advance(corner, pixel), row),
                                columns,
                                channels,
                                to,
                            );
                        }
                    }
                } else {
                    for (tap, to) in patch.chunks_exact_mut(count).enumerate() {
                        let at = channels.advance(corner, tap / (rows.size * columns.size));
                        let at = columns.advance(
                            rows.advance(at, tap / columns.size % rows.size),
                            tap % columns.size,
                        );
                        self.gather_line(
                            image,
                            at,
                            Axis { size: len, ..row_of_pixels },
                            Axis::SINGLE,
                            &mut to[done..done + len],
                        );
                    }
                }
            }
            done += len;
        }
    }

    /// Copies the `channels` of each pixel along `line`, and writes zeros for pixels in the
    /// padding.
    #[inline(always)]
    unsafe fn gather_line<T: Real>(
        &self,
        image: *const T,
        at: [isize; 6],
        line: Axis<6>,
        channels: Axis<6>,
        to: &mut [T],
    ) {
        let ((inside, first), step) = (self.plan.clip(at, line), self.plan.image_step(line));
        if inside.len() < line.size {
            to[..inside.start * channels.size].fill(T::from(0.0));
            to[inside.end * channels.size..].fill(T::from(0.0));
        }
        let to = &mut to[inside.start * channels.size..inside.end * channels.size];
        // SAFETY: these steps are in the image.
        unsafe {
            let from = image.offset(first);
            match (channels.size, channels.strides[1], step) {
                (1, _, 2) => pick(from, 2, to),
                (1, _, step) if step != 1 => pick(from, step, to),
                (size, stride, step) if step == size as isize && (size == 1 || stride == 1) => {
                    ptr::copy_nonoverlapping(from, to.as_mut_ptr(), to.len());
                }
                (size, stride, step) => {
                    for (pixel, to) in to.chunks_exact_mut(size).enumerate() {
                        pick(from.offset(pixel as isize * step), stride, to);
                    }
                }
            }
        }
    }
}

/// Sets each row of `result` to that row's bias.
///
/// # Safety
/// Both are in bounds, and nothing else uses the result meanwhile.
#[inline(always)]
unsafe fn fill_with_bias<T: Real>(bias: Matrix<T>, result: Matrix<T>, [rows, columns]: [usize; 2]) {
    let ([bias_step, _], [row_step, column_step]) = (bias.strides, result.strides);
    // SAFETY: the caller's promise.
    unsafe {
        if (bias_step, row_step) == (1, 1) {
            for column in 0..columns as isize {
                ptr::copy_nonoverlapping(
                    bias.first,
                    result.first.offset(column * column_step),
                    rows,
                );
            }
            return;
        }
        for row in 0..rows as isize {
            let (value, to) =
                (*bias.first.offset(row * bias_step), result.first.offset(row * row_step));
            (0..columns as isize).for_each(|column| *to.offset(column * column_step) = value);
        }
    }
}
