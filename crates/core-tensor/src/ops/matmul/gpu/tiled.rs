//! The tiled kernels for matrix multiplication, which also run a convolution as an implicit GEMM.

use core_graph::compute_dtype;
use core_types::internal::{Input, KernelParameter, KernelSpec, Output};
use core_types::{DType, KernelSource, Launch, Result, kernel_arguments, kernel_flags};
use smallvec::SmallVec;

use super::fragments::Fragments;
use super::tiling::{Arithmetic, LARGE_SIDE, SMALL_SIDE, Tile, Tiling};
use super::{Product, trial};
use crate::Tensor;
use crate::gpu::{self, GROUP_THREADS, Indexing, WalkArguments};
use crate::walk::{Axis, Walk};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Spec {
    is_convolution: bool,
    /// `None` for the launch that adds up the pieces of the depth.
    tile: Option<Tile>,
    /// `None` if the threads do the multiplications themselves.
    fragments: Option<Fragments>,
    dtype: DType,
    indexing: Indexing,
}

kernel_flags! {
    struct Flags {
        is_left_by_depth,
        is_right_by_depth,
        has_bias,
        stores_four_columns,
        stores_four_rows,
    }
}

kernel_arguments! {
    struct Arguments<'a>(indexing: Indexing, is_convolution: bool) {
        flags: Flags,
        result: Output<'a>,
        partials: Output<'a>,
        left: Input<'a>,
        right: Input<'a>,
        bias: Input<'a>,
        rows: usize,
        columns: usize,
        depth: usize,
        pieces: usize,
        piece_depth: usize,
        // Each of these is the stride of an operand along an axis. The columns and the depth of a
        // convolution have three axes each.
        result_row: isize,
        left_row: isize,
        bias_row: isize,
        result_column: Numbers = if is_convolution { 3 } else { 1 },
        right_column: Numbers = if is_convolution { 3 } else { 1 },
        left_depth: Numbers = if is_convolution { 3 } else { 1 },
        right_depth: Numbers = if is_convolution { 3 } else { 1 },
        conv: Option<ConvArguments> = is_convolution.then_some(()),
        /// Over the batch.
        walk: WalkArguments = (indexing, 4),
    }
}

kernel_arguments! {
    /// What only a convolution has. [`Patches`] describes the rest.
    struct ConvArguments() {
        /// One step of the depth, as a distance along each of its three axes.
        step_digits: [isize; 3],
        tap_y: [isize; 3],
        tap_x: [isize; 3],
        /// The sizes of the two inner axes of the columns, and of the depth.
        column_sizes: [isize; 2],
        depth_sizes: [isize; 2],
        stride: [isize; 2],
        padding: [isize; 2],
        image: [isize; 2],
        image_strides: [isize; 2],
    }
}

impl KernelSpec for Spec {
    fn source(&self) -> KernelSource {
        let Self { is_convolution, tile, fragments, dtype, indexing } = *self;
        let operation = if is_convolution { "conv2d" } else { "matmul" };
        let part = tile.map_or("join".into(), |Tile([rows, columns])| format!("{rows}x{columns}"));
        let name =
            format!("{operation}_{part}{}", fragments.map_or(String::new(), Fragments::label));
        let text = fragments
            .map_or(framestride_shaders::MATMUL, |_| framestride_shaders::MATMUL_FRAGMENTS);
        let mut source = indexing.source(&name, text, &[dtype, compute_dtype(dtype)]);
        if let Some(tile) = tile {
            source = (source.define("TILE_ROWS", tile.0[0]).define("TILE_COLUMNS", tile.0[1]))
                .define("STEP", tile.step(arithmetic(dtype, fragments)));
        }
        if let Some(fragments) = fragments {
            source = fragments.define(source, dtype);
        }
        let source = (gpu::in_groups(source).define("CONVOLUTION", u8::from(is_convolution)))
            .define("JOINS_PIECES", u8::from(tile.is_none()));
        Arguments::declare(source, "", (indexing, is_convolution))
    }
}

/// A multiplication for `matmul.c`. The sides are the result, the left and right matrices, and the bias.
pub(crate) struct Tiled<'a> {
    pub(crate) operation: &'static str,
    pub(crate) tensors: [&'a Tensor; 3],
    pub(crate) bias: Option<&'a Tensor>,
    pub(crate) batch: Walk<4>,
    pub(crate) rows: Axis<4>,
    /// The axes of the columns and of the depth, innermost first. A convolution has three of each,
    /// and a plain product one.
    pub(crate) columns: SmallVec<[Axis<4>; 3]>,
    pub(crate) depth: SmallVec<[Axis<4>; 3]>,
    /// Whether the left and the right matrix are denser along the depth than across it.
    pub(crate) is_by_depth: [bool; 2],
    pub(crate) patches: Option<Patches>,
}

/// Where a convolution finds the pixels of its right matrix. Each pair is for y and for x.
pub(crate) struct Patches {
    /// How far each axis of the depth moves in y, and in x.
    pub(crate) taps: [[isize; 3]; 2],
    pub(crate) stride: [isize; 2],
    pub(crate) padding: [isize; 2],
    pub(crate) image: [isize; 2],
    pub(crate) image_strides: [isize; 2],
    /// The largest coordinate in the padded image.
    pub(crate) reach: usize,
}

type Numbers = SmallVec<[isize; 3]>;

fn arithmetic(dtype: DType, fragments: Option<Fragments>) -> Arithmetic {
    match fragments {
        Some(_) => Arithmetic::MatrixUnits,
        None if dtype == DType::F64 => Arithmetic::F64,
        None => Arithmetic::F32,
    }
}

impl<'a> Tiled<'a> {
    pub(super) fn of_matrices(
        Product { batch, rows, columns, depth }: &Product,
        tensors: &'a [Tensor; 3],
    ) -> Self {
        let with_bias = |[result, left, right]: [isize; 3]| [result, left, right, 0];
        let widen = |axis: &Axis<3>| Axis { size: axis.size, strides: with_bias(axis.strides) };
        let is_by_depth =
            |side: usize, other: &Axis<3>| depth.strides[side].abs() < other.strides[side].abs();
        Self {
            operation: "matmul",
            tensors: tensors.each_ref(),
            bias: None,
            batch: Walk::new(batch.axes.iter().map(widen), with_bias(batch.start)),
            rows: widen(rows),
            columns: [widen(columns)][..].into(),
            depth: [widen(depth)][..].into(),
            is_by_depth: [is_by_depth(1, rows), is_by_depth(2, columns)],
            patches: None,
        }
    }

    /// The matrices of the batch, their rows, their columns and their depth.
    fn sizes(&self) -> [usize; 4] {
        let count = |axes: &[Axis<4>]| axes.iter().map(|axis| axis.size).product();
        [self.batch.count(), self.rows.size, count(&self.columns), count(&self.depth)]
    }

    /// # Safety
    /// Every position lies in its tensor, and those of the result differ.
    pub(crate) unsafe fn launch(self) -> Result<()> {
        let (device, dtype) = (self.tensors[0].device(), self.tensors[0].dtype());
        let tiling = |fragments| {
            let shared_bytes = device.limits().shared_memory_bytes as usize;
            Tiling::new(
                device.info().class(),
                shared_bytes,
                self.sizes(),
                arithmetic(dtype, fragments),
            )
        };
        let mut chosen = None;
        if let Some(fragments @ Fragments { is_by_depth, is_column_major, .. }) =
            Fragments::of(&self)
        {
            let whole = Tiling { pieces: 1, piece_depth: trial::SIDE, ..tiling(Some(fragments)) };
            let multiply = |tensors: &[Tensor; 3]| {
                // SAFETY: the axes are those of the tensors' own layouts, which are dense, and are in
                // the orders that `fragments` is for.
                unsafe {
                    Tiled::of_matrices(&Product::new(tensors), tensors)
                        .launch_as(whole, Some(fragments))
                }
            };
            let (way, orders) = (
                (fragments, whole.tile, dtype),
                [is_column_major, !is_by_depth[0], is_by_depth[1]],
            );
            chosen = trial::is_passed(device, way, dtype, orders, multiply)?.then_some(fragments);
        }
        // SAFETY: the caller's promise.
        unsafe { self.launch_as(tiling(chosen), chosen) }
    }

    /// # Safety
    /// As [`launch`](Self::launch), and the operands suit any `fragments`.
    unsafe fn launch_as(&self, tiling: Tiling, fragments: Option<Fragments>) -> Result<()> {
        let (&Self { tensors, rows, .. }, Tiling { tile, pieces, piece_depth }) = (self, tiling);
        let (queue, dtype) = (tensors[0].queue(), tensors[0].dtype());
        let [batch, _, columns, depth] = self.sizes();
        let (step, elements) =
            (tile.step(arithmetic(dtype, fragments)), batch * rows.size * columns);
        gpu::check_loops(self.operation, queue.device(), depth, piece_depth / step + 2)?;
        let partials = queue.allocate(if pieces > 1 {
            pieces * elements * compute_dtype(dtype).size()
        } else {
            0
        })?;

        let threads = [
            columns.div_ceil(tile.0[1]) * GROUP_THREADS,
            rows.size.div_ceil(tile.0[0]),
            batch * pieces,
        ];
        let reach = self.patches.as_ref().map_or(0, |patches| patches.reach);
        let largest =
            [threads[0], rows.size + LARGE_SIDE, depth + 2 * step, pieces * elements, reach]
                .into_iter()
                .fold(0, usize::max);
        let indexing =
            Indexing::new(self.batch.axes.len(), largest, tensors.into_iter().chain(self.bias));
        let nothing = queue.allocate(0)?;
        let strides =
            |axes: &[Axis<4>], side: usize| axes.iter().map(|axis| axis.strides[side]).collect();
        let arguments = Arguments {
            flags: Flags {
                is_left_by_depth: self.is_by_depth[0],
                is_right_by_depth: self.is_by_depth[1],
                has_bias: self.bias.is_some(),
                stores_four_columns: pieces == 1 && self.stores_fours(true),
                stores_four_rows: pieces == 1 && self.stores_fours(false),
            },
            result: Output(tensors[0].buffer()),
            partials: Output(&partials),
            left: Input(tensors[1].buffer()),
            right: Input(tensors[2].buffer()),
            bias: Input(self.bias.map_or(&nothing, Tensor::buffer)),
            rows: rows.size,
            columns,
            depth,
            pieces,
            piece_depth,
            result_row: rows.strides[0],
            left_row: rows.strides[1],
            bias_row: rows.strides[3],
            result_column: strides(&self.columns, 0),
            right_column: strides(&self.columns, 2),
            left_depth: strides(&self.depth, 1),
            right_depth: strides(&self.depth, 2),
            conv: self.patches.as_ref().map(|patches| self.conv_arguments(patches, step)),
            walk: WalkArguments::new(&self.batch, indexing),
        };
        let arguments = arguments.list();

        let run = |tile, fragments, launch: Launch<'_>| {
            let spec =
                Spec { is_convolution: self.patches.is_some(), tile, fragments, dtype, indexing };
            // SAFETY: the caller's promise, and the partial sums have a buffer of their own.
            unsafe { queue.launch(&queue.device().kernel(&spec)?, &launch, &arguments) }.map(drop)
        };
        let own_sums = tile.0[0] * tile.0[1] / GROUP_THREADS;
        run(Some(tile), fragments, Launch::new(&threads).work_per_thread(piece_depth * own_sums))?;
        if pieces > 1 {
            run(None, None, Launch::new(&[elements]).work_per_thread(16 * pieces))?;
        }
        Ok(())
    }

    fn conv_arguments(&self, patches: &Patches, step: usize) -> ConvArguments {
        let &Patches { taps: [tap_y, tap_x], stride, padding, image, image_strides, .. } = patches;
        let [column_sizes, depth_sizes @ [inner, middle]] =
            [&self.columns, &self.depth].map(|axes| [axes[0].size as isize, axes[1].size as isize]);
        let step = step as isize;
        let step_digits = [step % inner, step / inner % middle, step / inner / middle];
        ConvArguments {
            step_digits,
            tap_y,
            tap_x,
            column_sizes,
            depth_sizes,
            stride,
            padding,
            image,
            image_strides,
        }
    }

    /// Whether the result is aligned runs of four, across its columns or else down its rows.
    fn stores_fours(&self, is_across: bool) -> bool {
        let of_result = |axis: &Axis<4>| (axis.size, axis.strides[0]);
        let columns = self.columns.iter().map(of_result).filter(|&(size, _)| size > 1);
        let rows = [of_result(&self.rows)];
        let (along, others): (SmallVec<[_; 3]>, SmallVec<[_; 3]>) = match is_across {
            true => (columns.collect(), rows[..].into()),
            false => (rows[..].into(), columns.collect()),
        };
        // The innermost axes that continue each other are one run.
        let (mut run, mut steps) = (1, Numbers::new());
        for (size, stride) in along {
            if steps.is_empty() && stride == run {
                run *= size as isize
            } else {
                steps.push(stride)
            }
        }
        let others = others.into_iter().chain(self.batch.axes.iter().map(of_result));
        let steps = steps.into_iter().chain(others.map(|(_, stride)| stride)).chain([run]);
        let result = self.tensors[0];
        gpu::moves_fours(
            result.buffer().address(),
            result.dtype().size(),
            self.batch.start[0],
            steps,
        )
    }
}

pub(crate) fn standard() -> Vec<KernelSource> {
    let sides = [SMALL_SIDE, LARGE_SIDE];
    let tiles = sides.into_iter().flat_map(|rows| sides.map(|columns| Some(Tile([rows, columns]))));
    let on_tensor_cores = |is_by_depth| {
        Some(Fragments { size: [16; 3], subgroup_threads: 32, is_by_depth, is_column_major: false })
    };
    let kinds = [
        (false, DType::F32, None),
        (true, DType::F32, None),
        (false, DType::F16, None),
        (true, DType::F16, None),
        (false, DType::F16, on_tensor_cores([true, false])),
        (true, DType::F16, on_tensor_cores([true; 2])),
    ];
    let specs = tiles.chain([None]).flat_map(|tile| {
        kinds.map(|(is_convolution, dtype, fragments)| Spec {
            is_convolution,
            tile,
            fragments,
            dtype,
            indexing: Indexing::USUAL,
        })
    });
    gpu::sources(specs.filter(|spec| spec.tile.is_some() || spec.fragments.is_none()))
}
