//! The conversion to planes on a GPU. Downloading 4:2:0 planes takes half the bytes of RGB.

use core_tensor::{DType, Result, Tensor};
use core_types::internal::{Input, KernelParameter, KernelSpec, Output, needs_wide_indices};
use core_types::{KernelSource, Launch, kernel_arguments};

use super::Formula;
use crate::picture::PictureFormat;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct SeparatePicture {
    chroma_shift: [u32; 2],
    input: DType,
    sample: DType,
    wide_indices: bool,
}

kernel_arguments! {
    struct Arguments<'a>() {
        frame: Input<'a>,
        planes: Output<'a>,
        /// The position of the frame's first element in its buffer.
        offset: usize,
        /// The frame's strides between channels, rows and columns.
        strides: &'a [isize] = 3,
        /// The frame's width and height.
        size: [isize; 2],
        /// For each plane, the weights of red, green and blue, and an offset.
        terms: [f32; 12],
        white: f32,
        highest: f32,
    }
}

impl KernelSpec for SeparatePicture {
    fn source(&self) -> KernelSource {
        let Self { chroma_shift: [shift_x, shift_y], input, sample, wide_indices } = *self;
        let wide = if wide_indices { "_wide" } else { "" };
        let name = format!("separate_picture_{input}_{shift_x}{shift_y}_{sample}{wide}");
        let source = KernelSource::dialect(name, framestride_shaders::SEPARATE_PICTURE)
            .group_size([32, 4, 1])
            .wide_indices(wide_indices)
            .define("SHIFT_X", shift_x)
            .define("SHIFT_Y", shift_y)
            .define("LOAD_CHANNEL", format_args!("load_{input}"))
            .define("STORE_SAMPLE", format_args!("store_{sample}"));
        Arguments::declare(source, "", ())
    }
}

/// `frame` has three channels and the format's size, and `planes` has room for its samples.
pub(super) fn separate(
    frame: &Tensor,
    format: &PictureFormat,
    formula: &Formula,
    planes: &Tensor,
) -> Result<()> {
    let kernel = frame.device().kernel(&SeparatePicture {
        chroma_shift: format.chroma_shift,
        input: frame.dtype(),
        sample: planes.dtype(),
        wide_indices: [frame, planes].iter().any(|of| needs_wide_indices(of.layout().span().end)),
    })?;
    let arguments = Arguments {
        frame: Input(frame.buffer()),
        planes: Output(planes.buffer()),
        offset: frame.layout().offset(),
        strides: frame.strides(),
        size: format.size.map(|side| side as isize),
        terms: bytemuck::cast(formula.planes),
        white: formula.white,
        highest: formula.highest,
    };
    // SAFETY: each thread reads pixels within the size, and stores only the samples of its block.
    unsafe { frame.queue().launch(&kernel, &Launch::new(&format.plane_size(1)), &arguments.list()) }
        .map(drop)
}

/// The specialisations that are compiled ahead of time: those for 4:2:0.
pub(crate) fn standard_kernels() -> Vec<KernelSource> {
    let pairs = [(DType::U8, DType::U8), (DType::F32, DType::U8), (DType::F32, DType::U16)];
    let source = |(input, sample)| {
        SeparatePicture { chroma_shift: [1, 1], input, sample, wide_indices: false }.source()
    };
    pairs.map(source).into()
}
