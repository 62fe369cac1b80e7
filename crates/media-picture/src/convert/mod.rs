//! The fused pass from a decoder's planes to a tensor: crop, resize, colour, normalisation, dtype
//! and layout. Rotation and flips are done by writing through a strided view of the destination.
//!
//! The planes are resized first, so that colour is converted at the output's size. That equals
//! resizing the RGB picture, except where its colours would have been clipped.

mod colour;
mod cpu;
mod filter;
pub(crate) mod geometry;
pub(crate) mod kernel;
mod tone;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use core_tensor::internal::check_destination;
use core_tensor::{Error, Result, Tensor};
use core_types::Buffer;
use core_types::internal::lock;

use self::colour::{Channel, Colours};
use self::filter::{Filter, PlaneAxis};
use self::geometry::{Axis, Upright};
use self::tone::ToneMap;
use crate::orientation::Orientation;
use crate::picture::{Picture, PictureFormat, SQUARE, Surface, visible_part};
use crate::{FrameFormat, Interpolation};

/// How many clips keep their recipes at once. Threads work on few clips at a time, and a recipe
/// costs much less to make again than a frame does to convert.
const PREPARED_CLIPS: usize = 32;

/// Writes pictures into the frames of one tensor, from any number of threads.
#[derive(Debug)]
pub struct Converter {
    /// NCHW.
    frames: Tensor,
    format: FrameFormat,
    orientation: Orientation,
    first: Upright,
    /// How many consecutive frames have the same crop and flips.
    clip_frames: usize,
    /// The geometry of the first picture along the displayed x and y. Its letterbox bars are
    /// painted in all frames at once.
    axes: [Axis; 2],
    /// Whether any picture or clip has needed different bars. From then on the bars are painted
    /// each time that a frame is written, because a frame may be written more than once.
    have_bars_moved: AtomicBool,
    /// A cache indexed by clip number. Each entry is for the last picture format seen, which rarely
    /// changes.
    prepared: [Mutex<Option<Arc<Prepared>>>; PREPARED_CLIPS],
}

/// The arithmetic that takes pictures of one format to the frames.
#[derive(Debug)]
struct Recipe {
    source: PictureFormat,
    /// The frames' width and height.
    size: [usize; 2],
    /// How many planes are read: 1 or 3.
    planes: usize,
    sampling: Sampling,
    tone_map: Option<ToneMap>,
    channels: Vec<Channel>,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "there is one for a whole request")]
enum Sampling {
    /// No resizing: pixels are copied, starting at this top left corner.
    From([usize; 2]),
    /// The resize filters for luma and for chroma, each along x and y.
    Filtered([[Filter; 2]; 2]),
}

#[derive(Debug)]
struct Prepared {
    clip: usize,
    recipe: Recipe,
    /// The recipe in a GPU's memory.
    tables: Option<Buffer>,
    /// The view of the frames between the bars, with its axes in the pictures' stored orientation.
    inner: Tensor,
    bars: Vec<Tensor>,
}

impl Converter {
    /// Writes to `frames`, which is NCHW whatever the format's layout, with any strides that do
    /// not overlap. A picture is first scaled to `size`, if that is not its own.
    ///
    /// # Errors
    /// If `frames` does not fit the format, or this thread holds a host guard on it.
    pub fn new(frames: Tensor, format: &FrameFormat, size: [usize; 2]) -> Result<Self> {
        Self::turning(
            frames,
            format,
            Upright { size, pixel_aspect: SQUARE },
            Orientation::default(),
            None,
        )
    }

    /// `first` is the picture that sets the size of the frames. Without `clip_frames`, the frames
    /// are one clip.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn turning(
        frames: Tensor,
        format: &FrameFormat,
        first: Upright,
        orientation: Orientation,
        clip_frames: Option<usize>,
    ) -> Result<Self> {
        format.check()?;
        let axes = clip_axes(format, first, 0)?;
        let count = frames.shape().first().copied().unwrap_or(0);
        let shape = [count, format.channel_count(), axes[1].total, axes[0].total];
        check_destination("frames", &frames, &shape, format.dtype, frames.device())?;
        if frames.buffer().is_host_visible() {
            // Fails now if this thread holds a host guard on the frames. Worker threads would wait
            // for that guard while this thread waits for them, which is a deadlock.
            frames.trimmed()?.buffer().write()?;
        }
        let clip_frames = clip_frames.filter(|_| format.varies_by_clip());
        if clip_frames.is_none() {
            let (_, bars) = split_bars(&frames, &axes, format.flips_of(0))?;
            bars.iter().try_for_each(|bar| paint_bar(bar, format))?;
        }
        Ok(Self {
            frames,
            format: format.clone(),
            orientation,
            first,
            clip_frames: clip_frames.unwrap_or(usize::MAX),
            axes,
            have_bars_moved: AtomicBool::new(clip_frames.is_some()),
            prepared: Default::default(),
        })
    }

    /// Writes `picture` to the frames at `slots`.
    ///
    /// # Errors
    /// If a slot is out of range, or the device fails.
    pub fn convert(&self, picture: &Picture<'_>, slots: &[usize]) -> Result<()> {
        let _span = tracing::trace_span!("convert", ?slots).entered();
        if let Some(&slot) = slots.first().filter(|_| !self.frames.device().is_cpu()) {
            let planes = self.prepare(picture.format, slot)?.recipe.planes;
            let surface = kernel::upload_planes(picture, planes, self.frames.queue())?;
            return self.convert_surface(&surface, slots);
        }
        slots.iter().try_for_each(|&slot| {
            let prepared @ Prepared { recipe, .. } = &*self.prepare(picture.format, slot)?;
            let frame = self.start_frame(prepared, slot)?;
            let mut bytes = frame.buffer().write()?;
            cpu::convert(recipe, picture, frame.dtype(), frame.layout(), &mut bytes);
            Ok(())
        })
    }

    /// As [`convert`](Self::convert), for a picture that is on the frames' GPU.
    ///
    /// # Errors
    /// Also if the frames are on the CPU, or the surface does not hold its picture.
    pub fn convert_surface(&self, surface: &Surface, slots: &[usize]) -> Result<()> {
        slots.iter().try_for_each(|&slot| {
            let prepared @ Prepared { recipe, tables, .. } =
                &*self.prepare(surface.format, slot)?;
            let Some(tables) = tables.as_ref().filter(|_| surface.is_in_bounds()) else {
                return Err(Error::invalid("frames", "the surface is no whole picture on a GPU"));
            };
            kernel::convert(recipe, tables, surface, &self.start_frame(prepared, slot)?).map(drop)
        })
    }

    /// Makes sure that a frame has the right bars, and gives the part between them.
    fn start_frame(&self, prepared: &Prepared, slot: usize) -> Result<Tensor> {
        let frame = prepared.inner.select(0, slot)?.trimmed()?;
        if self.have_bars_moved.load(Ordering::Relaxed) {
            for bar in &prepared.bars {
                paint_bar(&bar.select(0, slot)?.trimmed()?, &self.format)?;
            }
        }
        Ok(frame)
    }

    fn prepare(&self, source: PictureFormat, slot: usize) -> Result<Arc<Prepared>> {
        let clip = slot / self.clip_frames;
        let mut prepared = lock(&self.prepared[clip % PREPARED_CLIPS]);
        if let Some(prepared) =
            prepared.as_ref().filter(|kept| kept.clip == clip && kept.recipe.source == source)
        {
            return Ok(prepared.clone());
        }
        let visible = visible_part(source.size, source.margins)
            .map_err(|reason| Error::invalid("frames", reason))?;
        let picture = Upright {
            size: self.orientation.displayed_size(visible.each_ref().map(Range::len)),
            pixel_aspect: self.orientation.displayed_size(source.pixel_aspect),
        };
        let axes = clip_axes(&self.format, self.first, clip)?;
        let axes = geometry::refitted(&self.format, &axes, self.first, picture);
        self.have_bars_moved.fetch_or(axes != self.axes, Ordering::Relaxed);
        let (inner, bars) = split_bars(&self.frames, &axes, self.format.flips_of(clip))?;
        let inner = self.orientation.as_stored(inner)?;
        let recipe = self.recipe(source, &visible, &axes);
        let tables = match self.frames.device().is_cpu() {
            true => None,
            false => Some(kernel::upload_tables(&recipe, self.frames.queue())?),
        };
        Ok(prepared.insert(Arc::new(Prepared { clip, recipe, tables, inner, bars })).clone())
    }

    /// `visible` is along the stored axes, and `axes` are the displayed ones.
    fn recipe(
        &self,
        source: PictureFormat,
        visible: &[Range<usize>; 2],
        axes: &[Axis; 2],
    ) -> Recipe {
        let axes = [0, 1].map(|stored| {
            let (displayed, is_reversed) = self.orientation.displayed_axis(stored);
            (&axes[displayed], is_reversed)
        });
        let unscaled_start = |at: usize| {
            let (Axis { full, window, scaled, kept, .. }, is_reversed) = axes[at];
            let start = window.start + kept.start;
            (*full == visible[at].len() && *scaled == window.len()).then(|| {
                visible[at].start + if is_reversed { full - start - kept.len() } else { start }
            })
        };
        let filtered = |kind: Interpolation| {
            let filter = |plane: usize, along: usize| {
                let ((axis, is_reversed), visible) = (axes[along], visible[along].clone());
                let stored = PlaneAxis { format: &source, plane, along, visible, is_reversed };
                Filter::new(kind, axis, &stored)
            };
            Sampling::Filtered([0, 1].map(|plane| [0, 1].map(|along| filter(plane, along))))
        };
        let sampling = match [0, 1].map(unscaled_start) {
            // The kernel without resizing finds a chroma row by a shift, which is wrong for
            // interlaced fields. The resizing kernel reads each row's number from a table, so it is
            // used instead.
            [Some(_), Some(_)]
                if source.has_chroma_by_field() && !self.frames.device().is_cpu() =>
            {
                filtered(Interpolation::Nearest)
            }
            [Some(x), Some(y)] => Sampling::From([x, y]),
            _ => filtered(self.format.interpolation),
        };
        let colours = Colours::of(&source);
        let tone_map = (source.hdr.filter(|_| self.format.maps_tones))
            .map(|(hdr, gamut)| ToneMap::new(&colours, hdr, gamut));
        let colours = if tone_map.is_some() { Colours::TONE_MAPPED } else { colours };
        let channels = colours.channels(&self.format);
        let is_luma = channels.iter().all(Channel::reads_only_the_first_plane);
        let size = axes.map(|(axis, _)| axis.kept.len());
        Recipe { source, size, planes: if is_luma { 1 } else { 3 }, sampling, tone_map, channels }
    }
}

fn clip_axes(format: &FrameFormat, first: Upright, clip: usize) -> Result<[Axis; 2]> {
    geometry::axes(format, first, clip).map_err(|reason| Error::invalid("frames", reason))
}

/// The flipped view of NCHW `frames` that a picture fills, and those of the bars around it.
fn split_bars(
    frames: &Tensor,
    axes: &[Axis; 2],
    flips: [bool; 2],
) -> Result<(Tensor, Vec<Tensor>)> {
    let (mut inner, mut bars) = (frames.clone(), Vec::new());
    for ((along, axis), is_flipped) in [3, 2].into_iter().zip(axes).zip(flips) {
        if is_flipped {
            inner = inner.flip(along)?;
        }
        let range = axis.inner();
        for bar in [0..range.start, range.end..axis.total] {
            if !bar.is_empty() {
                bars.push(inner.slice(along, bar, 1)?);
            }
        }
        inner = inner.slice(along, range, 1)?;
    }
    Ok((inner, bars))
}

/// Fills an NCHW or CHW view with the format's padding.
fn paint_bar(bar: &Tensor, format: &FrameFormat) -> Result<()> {
    let channels = Colours::TONE_MAPPED.channels(format);
    let values = channels.iter().zip(format.padding).map(|(channel, at)| channel.of_level(at));
    let pixel = Tensor::from_slice(&Vec::from_iter(values), &[channels.len(), 1, 1], bar.queue())?;
    pixel.expand(bar.shape())?.cast_into(bar)
}
