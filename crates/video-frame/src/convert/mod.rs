//! The fused pass from a decoder's planes to a tensor: crop, resize, colour, normalisation, dtype
//! and layout. Turning and flipping are views of the destination.
//!
//! The planes are resized first, so that colour is converted at the output's size. That equals
//! resizing the RGB picture, except where its colours would have been clipped.

mod colour;
mod cpu;
mod filter;
pub(crate) mod geometry;
pub(crate) mod kernel;
mod tone;

use std::sync::{Arc, Mutex};

use core_tensor::internal::check_destination;
use core_tensor::{Error, Result, Tensor};
use core_types::internal::lock;
use core_types::{Buffer, Event};

use self::colour::{Channel, Colours};
use self::filter::Filter;
use self::geometry::Axis;
use self::tone::ToneMap;
use crate::FrameFormat;
use crate::orientation::Orientation;
use crate::picture::{Picture, PictureFormat, Surface};

/// Writes pictures into the frames of one tensor, from any number of threads.
#[derive(Debug)]
pub struct Converter {
    /// The part that is not bars, with its axes as pictures store them.
    frames: Tensor,
    format: FrameFormat,
    /// The stored x and y, and whether each is displayed backwards.
    axes: [(Axis, bool); 2],
    /// For the last picture's format, which rarely changes.
    prepared: Mutex<Option<Arc<Prepared>>>,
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
    /// The pixels as they are, from this corner.
    From([usize; 2]),
    /// For luma and for chroma, along x and y.
    Filtered([[Filter; 2]; 2]),
}

#[derive(Debug)]
struct Prepared {
    recipe: Recipe,
    /// The recipe in a GPU's memory.
    tables: Option<Buffer>,
}

impl Converter {
    /// Writes to `frames`, which is NCHW whatever the format's layout, with any strides that do
    /// not overlap. A picture is first scaled to `size`, if that is not its own.
    ///
    /// # Errors
    /// If `frames` does not fit the format, or this thread holds a host guard on it.
    pub fn new(frames: Tensor, format: &FrameFormat, size: [usize; 2]) -> Result<Self> {
        Self::turning(frames, format, size, Orientation::default())
    }

    /// `size` is as displayed.
    pub(crate) fn turning(
        mut frames: Tensor,
        format: &FrameFormat,
        size: [usize; 2],
        orientation: Orientation,
    ) -> Result<Self> {
        format.check()?;
        let axes = geometry::axes(format, size).map_err(|why| Error::invalid("frames", why))?;
        let count = frames.shape().first().copied().unwrap_or(0);
        let shape = [count, format.channel_count(), axes[1].total, axes[0].total];
        check_destination("frames", &frames, &shape, format.dtype, frames.device())?;
        if frames.buffer().is_host_visible() {
            // Other threads would wait for such a guard while this one waits for them.
            frames.trimmed()?.buffer().write()?;
        }
        for ((along, axis), is_flipped) in [3, 2].into_iter().zip(&axes).zip(format.flips) {
            if is_flipped {
                frames = frames.flip(along)?;
            }
            let inner = axis.inner();
            for bar in [0..inner.start, inner.end..axis.total] {
                if !bar.is_empty() {
                    paint_bar(&frames.slice(along, bar, 1)?, format)?;
                }
            }
            frames = frames.slice(along, inner, 1)?;
        }
        Ok(Self {
            frames: orientation.as_stored(frames)?,
            format: format.clone(),
            axes: [0, 1].map(|stored| {
                let (displayed, is_reversed) = orientation.displayed_axis(stored);
                (axes[displayed].clone(), is_reversed)
            }),
            prepared: Mutex::default(),
        })
    }

    /// Writes `picture` to the frames at `slots`.
    ///
    /// # Errors
    /// If a slot is out of range, or the device fails.
    pub fn convert(&self, picture: &Picture<'_>, slots: &[usize]) -> Result<()> {
        let _span = tracing::trace_span!("convert", ?slots).entered();
        let Prepared { recipe, tables } = &*self.prepare(picture.format)?;
        if tables.is_some() {
            let surface = kernel::upload_planes(picture, recipe.planes, self.frames.queue())?;
            return self.convert_surface(&surface, slots).map(drop);
        }
        slots.iter().try_for_each(|&slot| {
            let frame = self.frames.select(0, slot)?.trimmed()?;
            let mut bytes = frame.buffer().write()?;
            cpu::convert(recipe, picture, frame.dtype(), frame.layout(), &mut bytes);
            Ok(())
        })
    }

    /// As [`convert`](Self::convert), for a picture that is on the frames' GPU. The event is that
    /// of the last kernel to read it.
    ///
    /// # Errors
    /// Also if the frames are on the CPU, or the surface does not hold its picture.
    pub fn convert_surface(&self, surface: &Surface, slots: &[usize]) -> Result<Event> {
        let Prepared { recipe, tables } = &*self.prepare(surface.format)?;
        let Some(tables) = tables.as_ref().filter(|_| surface.is_in_bounds()) else {
            return Err(Error::invalid("frames", "the surface is no whole picture on a GPU"));
        };
        slots.iter().try_fold(Event::default(), |mut kernels, &slot| {
            let frame = self.frames.select(0, slot)?.trimmed()?;
            kernels.include(kernel::convert(recipe, tables, surface, &frame)?);
            Ok(kernels)
        })
    }

    fn prepare(&self, source: PictureFormat) -> Result<Arc<Prepared>> {
        let mut prepared = lock(&self.prepared);
        if let Some(prepared) =
            prepared.as_ref().filter(|prepared| prepared.recipe.source == source)
        {
            return Ok(prepared.clone());
        }
        let recipe = self.recipe(source);
        let tables = match self.frames.device().is_cpu() {
            true => None,
            false => Some(kernel::upload_tables(&recipe, self.frames.queue())?),
        };
        Ok(prepared.insert(Arc::new(Prepared { recipe, tables })).clone())
    }

    fn recipe(&self, source: PictureFormat) -> Recipe {
        let unscaled_start = |at: usize| {
            let (Axis { full, window, scaled, kept, .. }, is_reversed) = &self.axes[at];
            let start = window.start + kept.start;
            (*full == source.size[at] && *scaled == window.len())
                .then(|| if *is_reversed { full - start - kept.len() } else { start })
        };
        let filter = |plane: usize, at: usize| {
            let ((axis, is_reversed), shift) = (&self.axes[at], source.shift(plane)[at]);
            Filter::new(self.format.interpolation, axis, source.size[at], *is_reversed, shift)
        };
        let sampling = match [0, 1].map(unscaled_start) {
            [Some(x), Some(y)] => Sampling::From([x, y]),
            _ => Sampling::Filtered([0, 1].map(|plane| [0, 1].map(|at| filter(plane, at)))),
        };
        let colours = Colours::of(&source);
        let tone_map = (source.hdr.filter(|_| self.format.maps_tones))
            .map(|(hdr, gamut)| ToneMap::new(&colours, hdr, gamut));
        let colours = if tone_map.is_some() { Colours::TONE_MAPPED } else { colours };
        let channels = colours.channels(&self.format);
        let is_luma = channels.iter().all(Channel::reads_only_the_first_plane);
        let size = self.axes.each_ref().map(|(axis, _)| axis.kept.len());
        Recipe { source, size, planes: if is_luma { 1 } else { 3 }, sampling, tone_map, channels }
    }
}

/// Fills an NCHW view with the format's padding.
fn paint_bar(bar: &Tensor, format: &FrameFormat) -> Result<()> {
    let channels = Colours::TONE_MAPPED.channels(format);
    let values = channels.iter().zip(format.padding).map(|(channel, at)| channel.of_level(at));
    let pixel = Tensor::from_slice(&Vec::from_iter(values), &[channels.len(), 1, 1], bar.queue())?;
    pixel.expand(bar.shape())?.cast_into(bar)
}
