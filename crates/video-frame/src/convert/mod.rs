//! The fused pass from a decoder's planes to a tensor: resize, colour, normalisation, dtype and
//! layout.
//!
//! The planes are resized first, so that colour is converted at the output's size. That equals
//! resizing the RGB picture, except where its colours would have been clipped.

mod colour;
mod cpu;
mod filter;
pub(crate) mod kernel;

use std::sync::{Arc, Mutex};

use core_tensor::internal::check_destination;
use core_tensor::{Result, Tensor};
use core_types::internal::lock;
use core_types::{Buffer, HostExecution};

use self::colour::Channel;
use self::filter::Filter;
use crate::FrameFormat;
use crate::picture::{Picture, PictureFormat};

/// Writes pictures into the frames of one tensor, from any number of threads.
#[derive(Debug)]
pub struct Converter {
    frames: Tensor,
    format: FrameFormat,
    /// For the last picture's format, which rarely changes.
    prepared: Mutex<Option<Arc<Prepared>>>,
}

/// The arithmetic that takes pictures of one format to the frames.
#[derive(Debug)]
struct Recipe {
    source: PictureFormat,
    /// The frames' width and height.
    size: [usize; 2],
    channels: [Channel; 3],
    /// Along x and y, for luma and for chroma; `None` if the size stays.
    filters: Option<[[Filter; 2]; 2]>,
}

#[derive(Debug)]
struct Prepared {
    recipe: Recipe,
    /// The recipe in a GPU's memory.
    tables: Option<Buffer>,
}

impl Converter {
    /// Writes to `frames`, which is NCHW with three channels and any strides that do not overlap.
    /// Of `format`, only the dtype and the normalisation count.
    ///
    /// # Errors
    /// If `frames` is not that, or this thread holds a host guard on it.
    pub fn new(frames: Tensor, format: &FrameFormat) -> Result<Self> {
        format.check()?;
        let size = |axis: usize| frames.shape().get(axis).copied().unwrap_or(0);
        let shape = [size(0), 3, size(2).max(1), size(3).max(1)];
        check_destination("frames", &frames, &shape, format.dtype, frames.device())?;
        if frames.buffer().is_host_visible() {
            // Other threads would wait for such a guard while this one waits for them.
            frames.trimmed()?.buffer().write()?;
        }
        Ok(Self { frames, format: format.clone(), prepared: Mutex::default() })
    }

    /// Writes `picture` to the frames at `slots`.
    ///
    /// # Errors
    /// If a slot is out of range, or the device fails.
    pub fn convert(&self, picture: &Picture<'_>, slots: &[usize]) -> Result<()> {
        let _span = tracing::trace_span!("convert", ?slots).entered();
        let Prepared { recipe, tables } = &*self.prepare(picture.format)?;
        let mut frames = slots.iter().map(|&slot| self.frames.select(0, slot)?.trimmed());
        if let Some(tables) = tables {
            let planes = kernel::upload_planes(picture, self.frames.queue())?;
            return frames.try_for_each(|frame| kernel::convert(recipe, tables, &planes, &frame?));
        }
        frames.try_for_each(|frame| {
            let frame = frame?;
            let mut bytes = frame.buffer().write()?;
            cpu::convert(recipe, picture, frame.dtype(), frame.layout(), &mut bytes);
            Ok(())
        })
    }

    fn prepare(&self, source: PictureFormat) -> Result<Arc<Prepared>> {
        let mut prepared = lock(&self.prepared);
        if let Some(prepared) =
            prepared.as_ref().filter(|prepared| prepared.recipe.source == source)
        {
            return Ok(prepared.clone());
        }
        let size = [self.frames.shape()[3], self.frames.shape()[2]];
        let filter = |plane, axis: usize| {
            Filter::triangle(source.size[axis], size[axis], source.shift(plane)[axis])
        };
        let recipe = Recipe {
            source,
            size,
            channels: colour::channels(&source, &self.format),
            filters: (size != source.size)
                .then(|| [0, 1].map(|plane| [0, 1].map(|axis| filter(plane, axis)))),
        };
        let tables = match self.frames.device().capability::<HostExecution>() {
            Some(_) => None,
            None => Some(kernel::upload_tables(&recipe, self.frames.queue())?),
        };
        Ok(prepared.insert(Arc::new(Prepared { recipe, tables })).clone())
    }
}
