//! The tiled kernels for matrix multiplication, which also run a convolution as an implicit GEMM.

use core_graph::compute_dtype;
use core_types::internal::{Input, KernelParameter, KernelSpec, Output};
use core_types::{DType, KernelSource, Launch, Result, kernel_arguments, kernel_flags};
use smallvec::SmallVec;

use super::Matmul;
use super::fragments::Fragments;
use super::tiling::{Arithmetic, LARGE_TILE, SMALL_TILE, Tile, Tiling};
use crate::Tensor;
use crate::gpu::{self, GROUP_THREADS, Indexing, WalkArguments};
use crate::walk::{Axis, Walk};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Spec {
    is_convolution: bool,
    /// `None` for the second launch of split-K, which adds up the partial sums.
    tile: Option<Tile>,
    /// `None` if the kernel does not use matrix units.
    fragments: Option<Fragments>,
    dtype: DType,
    indexing: Indexing,
}

kernel_flags! {
    struct Flags {
        is_left_k_major,
        is_right_k_major,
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
        k: usize,
        splits: usize,
        k_per_split: usize,
        // Each of these is the stride of an operand along an axis. In a convolution, the columns
        // and K have three axes each.
        result_row: isize,
        left_row: isize,
        bias_row: isize,
        result_column: Numbers = if is_convolution { 3 } else { 1 },
        right_column: Numbers = if is_convolution { 3 } else { 1 },
        left_k: Numbers = if is_convolution { 3 } else { 1 },
        right_k: Numbers = if is_convolution { 3 } else { 1 },
        conv: Option<ConvArguments> = is_convolution.then_some(()),
        /// Over the batch.
        walk: WalkArguments = (indexing, 4),
    }
}

kernel_arguments! {
    /// The arguments that only a convolution has. [`Patches`] describes those that have no comment
    /// here.
    struct ConvArguments() {
        /// One step of the loop over K, split into a distance along each of K's three axes.
        step_coords: [isize; 3],
        tap_y: [isize; 3],
        tap_x: [isize; 3],
        /// The sizes of the two inner axes of the columns, and of K.
        column_sizes: [isize; 2],
        k_sizes: [isize; 2],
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
            .define("REDUCES_SPLITS", u8::from(tile.is_none()));
        Arguments::declare(source, "", (indexing, is_convolution))
    }
}

/// A matmul for `matmul.c`. Each axis has strides in the result, the left and right matrices, and
/// the bias.
pub(crate) struct Tiled<'a> {
    pub(crate) operation: &'static str,
    pub(crate) tensors: [&'a Tensor; 3],
    pub(crate) bias: Option<&'a Tensor>,
    pub(crate) batch: Walk<4>,
    pub(crate) rows: Axis<4>,
    /// The axes of the columns and of K, innermost first. A convolution has three of each, and a
    /// plain matmul has one.
    pub(crate) columns: SmallVec<[Axis<4>; 3]>,
    pub(crate) k: SmallVec<[Axis<4>; 3]>,
    /// Whether the left and the right matrix have their smaller stride along K.
    pub(crate) is_k_major: [bool; 2],
    pub(crate) patches: Option<Patches>,
}

/// How an implicit GEMM finds the pixels of its right matrix, the im2col matrix. Each pair is for y
/// and x.
pub(crate) struct Patches {
    /// How far a step along each of K's three axes moves in y, and in x.
    pub(crate) taps: [[isize; 3]; 2],
    pub(crate) stride: [isize; 2],
    pub(crate) padding: [isize; 2],
    pub(crate) image: [isize; 2],
    pub(crate) image_strides: [isize; 2],
    /// The largest coordinate in the padded image.
    pub(crate) reach: usize,
}

/// How a matmul runs on matrix units. A trial's sample runs in the same way, whatever its sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct OnMatrixUnits {
    fragments: Fragments,
    tile: Tile,
    splits_k: bool,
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
        Matmul { batch, rows, columns, k }: &Matmul,
        tensors: &'a [Tensor; 3],
    ) -> Self {
        let with_bias = |[result, left, right]: [isize; 3]| [result, left, right, 0];
        let widen = |axis: &Axis<3>| Axis { size: axis.size, strides: with_bias(axis.strides) };
        let is_k_major = |operand: usize, other: &Axis<3>| {
            k.strides[operand].abs() < other.strides[operand].abs()
        };
        Self {
            operation: "matmul",
            tensors: tensors.each_ref(),
            bias: None,
            batch: Walk::new(batch.axes.iter().map(widen), with_bias(batch.start)),
            rows: widen(rows),
            columns: [widen(columns)][..].into(),
            k: [widen(k)][..].into(),
            is_k_major: [is_k_major(1, rows), is_k_major(2, columns)],
            patches: None,
        }
    }

    /// The size of the batch, and then M, N and K.
    pub(crate) fn sizes(&self) -> [usize; 4] {
        let count = |axes: &[Axis<4>]| axes.iter().map(|axis| axis.size).product();
        [self.batch.count(), self.rows.size, count(&self.columns), count(&self.k)]
    }

    /// Whether the result has its smaller stride along the rows' axis.
    pub(crate) fn is_column_major(&self) -> bool {
        let nearest_column = self.columns.iter().find(|axis| axis.size > 1);
        nearest_column.is_none_or(|axis| self.rows.strides[0].abs() < axis.strides[0].abs())
    }

    fn tiling(&self, fragments: Option<Fragments>) -> Tiling {
        let (device, dtype) = (self.tensors[0].device(), self.tensors[0].dtype());
        let shared_bytes = device.limits().shared_memory_bytes as usize;
        Tiling::new(device.info().class(), shared_bytes, self.sizes(), arithmetic(dtype, fragments))
    }

    /// `None` if the device's matrix units cannot run this matmul.
    pub(crate) fn on_matrix_units(&self) -> Option<OnMatrixUnits> {
        let fragments = Fragments::of(self)?;
        let Tiling { tile, splits, .. } = self.tiling(Some(fragments));
        Some(OnMatrixUnits { fragments, tile, splits_k: splits > 1 })
    }

    /// Runs the kernel for `matrix_units`, or else the plain one.
    ///
    /// # Safety
    /// Every position lies in its tensor, and no two positions in the result are the same. The
    /// operands have the layouts that `matrix_units` needs.
    pub(crate) unsafe fn launch(&self, matrix_units: Option<OnMatrixUnits>) -> Result<()> {
        let fragments = matrix_units.map(|units| units.fragments);
        let mut tiling = self.tiling(fragments);
        if let Some(OnMatrixUnits { tile, splits_k, .. }) = matrix_units
            && (tile, splits_k) != (tiling.tile, tiling.splits > 1)
        {
            let (splits, [.., k]) = (1 + usize::from(splits_k), self.sizes());
            tiling = Tiling::with_splits(tile, splits, k, Arithmetic::MatrixUnits);
        }
        // SAFETY: the caller's promise.
        unsafe { self.launch_as(tiling, fragments) }
    }

    /// # Safety
    /// As for [`launch`](Self::launch).
    unsafe fn launch_as(&self, tiling: Tiling, fragments: Option<Fragments>) -> Result<()> {
        let (&Self { tensors, rows, .. }, Tiling { tile, splits, k_per_split }) = (self, tiling);
        let (queue, dtype) = (tensors[0].queue(), tensors[0].dtype());
        let [batch, _, columns, k] = self.sizes();
        let (step, elements) =
            (tile.step(arithmetic(dtype, fragments)), batch * rows.size * columns);
        gpu::check_loops(self.operation, queue.device(), k, k_per_split / step + 2)?;
        let partials = queue.allocate(if splits > 1 {
            splits * elements * compute_dtype(dtype).size()
        } else {
            0
        })?;

        let threads = [
            columns.div_ceil(tile.0[1]) * GROUP_THREADS,
            rows.size.div_ceil(tile.0[0]),
            batch * splits,
        ];
        let reach = self.patches.as_ref().map_or(0, |patches| patches.reach);
        let largest = [threads[0], rows.size + LARGE_TILE, k + 2 * step, splits * elements, reach]
            .into_iter()
            .fold(0, usize::max);
        let indexing =
            Indexing::new(self.batch.axes.len(), largest, tensors.into_iter().chain(self.bias));
        let nothing = queue.allocate(0)?;
        let strides = |axes: &[Axis<4>], operand: usize| {
            axes.iter().map(|axis| axis.strides[operand]).collect()
        };
        let arguments = Arguments {
            flags: Flags {
                is_left_k_major: self.is_k_major[0],
                is_right_k_major: self.is_k_major[1],
                has_bias: self.bias.is_some(),
                stores_four_columns: splits == 1 && self.has_vector_stores(true),
                stores_four_rows: splits == 1 && self.has_vector_stores(false),
            },
            result: Output(tensors[0].buffer()),
            partials: Output(&partials),
            left: Input(tensors[1].buffer()),
            right: Input(tensors[2].buffer()),
            bias: Input(self.bias.map_or(&nothing, Tensor::buffer)),
            rows: rows.size,
            columns,
            k,
            splits,
            k_per_split,
            result_row: rows.strides[0],
            left_row: rows.strides[1],
            bias_row: rows.strides[3],
            result_column: strides(&self.columns, 0),
            right_column: strides(&self.columns, 2),
            left_k: strides(&self.k, 1),
            right_k: strides(&self.k, 2),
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
        run(Some(tile), fragments, Launch::new(&threads).work_per_thread(k_per_split * own_sums))?;
        if splits > 1 {
            run(None, None, Launch::new(&[elements]).work_per_thread(16 * splits))?;
        }
        Ok(())
    }

    fn conv_arguments(&self, patches: &Patches, step: usize) -> ConvArguments {
        let &Patches { taps: [tap_y, tap_x], stride, padding, image, image_strides, .. } = patches;
        let [column_sizes, k_sizes @ [inner, middle]] =
            [&self.columns, &self.k].map(|axes| [axes[0].size as isize, axes[1].size as isize]);
        let step = step as isize;
        let step_coords = [step % inner, step / inner % middle, step / inner / middle];
        ConvArguments {
            step_coords,
            tap_y,
            tap_x,
            column_sizes,
            k_sizes,
            stride,
            padding,
            image,
            image_strides,
        }
    }

    /// Whether the result allows vectorised stores of four elements: along a row if `is_across`,
    /// and otherwise down a column.
    fn has_vector_stores(&self, is_across: bool) -> bool {
        let of_result = |axis: &Axis<4>| (axis.size, axis.strides[0]);
        let columns = self.columns.iter().map(of_result).filter(|&(size, _)| size > 1);
        let rows = [of_result(&self.rows)];
        let (vector_axes, others): (SmallVec<[_; 3]>, SmallVec<[_; 3]>) = match is_across {
            true => (columns.collect(), rows[..].into()),
            false => (rows[..].into(), columns.collect()),
        };
        // Inner axes that are contiguous with each other merge into one run.
        let (mut run, mut steps) = (1, Numbers::new());
        for (size, stride) in vector_axes {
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
    let lengths = [SMALL_TILE, LARGE_TILE];
    let tiles =
        lengths.into_iter().flat_map(|rows| lengths.map(|columns| Some(Tile([rows, columns]))));
    let on_tensor_cores = |is_k_major| {
        Some(Fragments { size: [16; 3], subgroup_threads: 32, is_k_major, is_column_major: false })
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
