//! The fused pass on a GPU. The planes are uploaded unconverted, which for 4:2:0 is half the bytes
//! of RGB.

use core_tensor::{DType, Error, Queue, Result, Tensor};
use core_types::internal::{Input, KernelParameter, KernelSpec, Output, needs_wide_indices};
use core_types::{Buffer, Event, KernelSource, Launch, MemoryKind, kernel_arguments};

use super::colour::Channel;
use super::filter::Filter;
use super::tone::CURVE_STEPS;
use super::{Recipe, Sampling};
use crate::picture::{Picture, Surface};

const GROUP_SIZE: usize = 64;
const COLUMNS_PER_THREAD: usize = 4;
/// Where the filters start in the tables.
const HEADER_WORDS: usize = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ConvertPicture {
    resize: bool,
    chroma_shift: [u32; 2],
    sample: DType,
    output: DType,
    wide_indices: bool,
}

kernel_arguments! {
    struct Arguments<'a>() {
        /// The position of the frame's first element in its buffer.
        offset: usize,
        planes: Input<'a>,
        tables: Input<'a>,
        frame: Output<'a>,
        /// The frame's strides between channels, rows and columns.
        strides: &'a [isize] = 3,
        /// The frame's width and height.
        size: [isize; 2],
        // The rest are the fields of the `Surface` that have these names.
        starts: [isize; 3],
        pitches: [isize; 2],
        chroma_step: usize,
        padding_bits: isize,
    }
}

impl KernelSpec for ConvertPicture {
    fn source(&self) -> KernelSource {
        let Self { resize, chroma_shift: [shift_x, shift_y], sample, output, wide_indices } = *self;
        let [resized, wide] = [(resize, "_resized"), (wide_indices, "_wide")]
            .map(|(on, word)| if on { word } else { "" });
        let name = format!("convert_picture_{sample}_{shift_x}{shift_y}_{output}{resized}{wide}");
        let store = if output == DType::U8 { "rounded" } else { output.name() };
        let source = KernelSource::dialect(name, framestride_shaders::CONVERT_PICTURE)
            .group_size([GROUP_SIZE as u32, 1, 1])
            .wide_indices(wide_indices)
            .define("RESIZE", u8::from(resize))
            .define("SHIFT_X", shift_x)
            .define("SHIFT_Y", shift_y)
            .define("LOAD_SAMPLE", format_args!("load_{sample}"))
            .define("STORE_CHANNEL", format_args!("store_{store}"))
            .define("COLUMNS_PER_THREAD", COLUMNS_PER_THREAD)
            .define("CURVE_STEPS", CURVE_STEPS);
        Arguments::declare(source, "", ())
    }
}

/// Uploads the recipe in the layout that `convert_picture.c` describes.
pub(super) fn upload_tables(recipe: &Recipe, queue: &Queue) -> Result<Buffer> {
    check_loop_limit(recipe, queue)?;
    let (geometry, filters) = match &recipe.sampling {
        &Sampling::From([x, y]) => ([x, y, 0, 0], Vec::new()),
        Sampling::Filtered([[luma_x, luma_y], [chroma_x, chroma_y]]) => {
            let filters = [luma_y, luma_x, chroma_y, chroma_x];
            (filters.map(Filter::taps), filters.to_vec())
        }
    };
    let counts = [0, recipe.planes, recipe.channels.len()];
    let mut words = Vec::from_iter(counts.into_iter().chain(geometry).map(|count| count as u32));
    words.extend(recipe.channels.iter().flat_map(Channel::words).map(f32::to_bits));
    words.resize(HEADER_WORDS, 0);
    for (start, weights) in filters.into_iter().flat_map(Filter::windows) {
        words.push(start as u32);
        words.extend(weights.iter().map(|weight| weight.to_bits()));
    }
    if let Some(tone_map) = &recipe.tone_map {
        words[0] = words.len() as u32;
        words.extend(tone_map.words().map(f32::to_bits));
    }
    let tables = queue.allocate(size_of_val(&words[..]))?;
    queue.upload(bytemuck::cast_slice(&words), &tables)?;
    Ok(tables)
}

/// Refuses to downscale by so much that the kernel would exceed the driver's limit on loop
/// iterations.
fn check_loop_limit(recipe: &Recipe, queue: &Queue) -> Result<()> {
    let (Some(limit), Sampling::Filtered(filters)) =
        (queue.device().limits().loop_iterations, &recipe.sampling)
    else {
        return Ok(());
    };
    let iterations = |plane: usize| {
        let [columns, rows] = &filters[plane.min(1)];
        let span = (columns.taps() * GROUP_SIZE).min(recipe.source.plane_size(plane)[0]);
        let chunks = span.div_ceil(GROUP_SIZE * COLUMNS_PER_THREAD);
        // The worst case: no loop is unrolled, and each thread also steps through its neighbours'
        // windows.
        chunks * (rows.taps() + 3) * (COLUMNS_PER_THREAD + 2) + span
    };
    if (0..recipe.planes).map(iterations).sum::<usize>() < limit as usize {
        return Ok(());
    }
    let ([from_width, from_height], [width, height]) = (recipe.source.size, recipe.size);
    Err(Error::Unsupported {
        operation: "frames",
        device: queue.device().to_string(),
        feature: format!(
            "resizing {from_width}x{from_height} to {width}x{height}: it ends loops after {limit} iterations"
        ),
    })
}

/// Packs the first `count` planes, without their padding, and starts their copy to the device.
pub(super) fn upload_planes(picture: &Picture<'_>, count: usize, queue: &Queue) -> Result<Surface> {
    let rows = || {
        (0..count).flat_map(|plane| {
            (0..picture.format.plane_size(plane)[1]).map(move |y| picture.row::<u8>(plane, y))
        })
    };
    let staging = queue.allocate_in(MemoryKind::Pinned, rows().map(<[u8]>::len).sum())?;
    let (mut bytes, mut at) = (staging.write()?, 0);
    for row in rows() {
        bytes[at..][..row.len()].copy_from_slice(row);
        at += row.len();
    }
    drop(bytes);
    let (buffer, format) = (queue.allocate(staging.len())?, picture.format);
    queue.copy(&staging, &buffer)?;
    let [luma, chroma] = [0, 1].map(|plane| format.plane_size(plane).iter().product::<usize>());
    Ok(Surface {
        format,
        buffer,
        starts: if count == 1 { [0; 3] } else { [0, luma, luma + chroma] },
        pitches: [0, 1].map(|plane| format.plane_size(plane)[0]),
        chroma_step: 1,
        padding_bits: 0,
    })
}

/// `frame` is CHW at the recipe's size, trimmed, and does not overlap itself. The tables were
/// uploaded for this recipe, and the surface has its format and is in bounds.
pub(super) fn convert(
    recipe: &Recipe,
    tables: &Buffer,
    surface: &Surface,
    frame: &Tensor,
) -> Result<Event> {
    let (source, planes) = (&recipe.source, &surface.buffer);
    let kernel = frame.device().kernel(&ConvertPicture {
        resize: matches!(recipe.sampling, Sampling::Filtered(_)),
        chroma_shift: source.chroma_shift,
        sample: if source.sample_bytes() == 1 { DType::U8 } else { DType::U16 },
        output: frame.dtype(),
        wide_indices: [frame.layout().span().end, planes.len(), tables.len()]
            .into_iter()
            .any(needs_wide_indices),
    })?;
    let arguments = Arguments {
        offset: frame.layout().offset(),
        planes: Input(planes),
        tables: Input(tables),
        frame: Output(frame.buffer()),
        strides: frame.strides(),
        size: recipe.size.map(|size| size as isize),
        starts: surface.starts.map(|start| start as isize),
        pitches: surface.pitches.map(|pitch| pitch as isize),
        chroma_step: surface.chroma_step,
        padding_bits: surface.padding_bits as isize,
    };
    // SAFETY: the filters' windows lie within the planes, and each thread stores only the
    // elements of its own pixel.
    unsafe { frame.queue().launch(&kernel, &Launch::new(&recipe.size), &arguments.list()) }
}

/// The specialisations that are compiled ahead of time: those for 4:2:0, 4:2:2 and 4:4:4.
pub(crate) fn standard_kernels() -> Vec<KernelSource> {
    let mut kernels = Vec::new();
    for resize in [false, true] {
        for output in [DType::U8, DType::F16, DType::F32] {
            let usual = ConvertPicture {
                resize,
                chroma_shift: [1, 1],
                sample: DType::U8,
                output,
                wide_indices: false,
            };
            kernels.push(ConvertPicture { wide_indices: true, ..usual }.source());
            for chroma_shift in [[1, 1], [1, 0], [0, 0]] {
                kernels.extend(
                    [DType::U8, DType::U16]
                        .map(|sample| ConvertPicture { chroma_shift, sample, ..usual }.source()),
                );
            }
        }
    }
    kernels
}
