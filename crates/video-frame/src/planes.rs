//! Reading the decoder's raw planes, without conversion.

use std::sync::Mutex;

use core_tensor::{DType, Queue, Tensor};
use core_types::internal::lock;
use media_picture::internal::{Matrix, Picture, PictureFormat};

use crate::error::{Fault, Result};
use crate::video_decoder::RequestHints;
use crate::{Frames, Selection, VideoDecoder};

impl VideoDecoder {
    /// The raw samples of the selected frames, without colour conversion, rotation or the
    /// container's crop. Each plane is a tensor of `[frames, height, width]` at that plane's own
    /// size.
    ///
    /// The planes are Y, U and V; G, B and R for an RGB stream; or Y alone for a grey one. Samples
    /// of more than 8 bits are in the low bits of a `u16`. They are always decoded on the CPU.
    ///
    /// # Errors
    /// As for [`frames`](Self::frames), and if the frames differ in size or in pixel format.
    pub fn planes(
        &self,
        selection: impl Into<Selection>,
        queue: &Queue,
    ) -> Result<Frames<Vec<Tensor>>> {
        let selected = selection.into().resolve(self)?;
        let count = selected.indices.len();
        // The sizes of the planes come from a decoded picture, so frame 0 is decoded even for an
        // empty selection.
        let indices = if count == 0 { &[0][..] } else { &selected.indices };
        let allocated = Mutex::new(None);
        self.decode(indices, None, RequestHints::default(), &|frame, slots| {
            frame.with_samples(|picture| {
                let (format, planes) = match &mut *lock(&allocated) {
                    Some(known) => Clone::clone(known),
                    none => none.insert((picture.format, allocate(picture.format, count)?)).clone(),
                };
                let storage =
                    |of: PictureFormat| (of.size, of.chroma_shift, of.depth, planes_of(of));
                if storage(format) != storage(picture.format) {
                    let reason = "the planes of the selected frames differ in size or in format";
                    return Err(Fault::Request(reason.into()));
                }
                slots.iter().take(count).try_for_each(|&slot| copy(picture, &planes, slot))
            })
        })?;
        let (_, planes) = lock(&allocated).take().expect("a request that succeeds gives a picture");
        let arrange = |plane: &Tensor| {
            plane.reshape(&[&selected.shape, &plane.shape()[1..]].concat())?.to(queue)
        };
        let planes = planes.iter().map(arrange).collect::<Result<_, _>>()?;
        Ok(self.with_times(planes, selected.indices))
    }
}

fn planes_of(format: PictureFormat) -> usize {
    if format.matrix == Matrix::Grey { 1 } else { 3 }
}

fn allocate(format: PictureFormat, count: usize) -> core_tensor::Result<Vec<Tensor>> {
    let dtype = if format.sample_bytes() == 1 { DType::U8 } else { DType::U16 };
    let sizes = (0..planes_of(format)).map(|plane| format.plane_size(plane));
    sizes
        .map(|[width, height]| Tensor::empty(&[count, height, width], dtype, &Queue::cpu()))
        .collect()
}

fn copy(picture: &Picture<'_>, planes: &[Tensor], slot: usize) -> Result<(), Fault> {
    for (at, plane) in planes.iter().enumerate() {
        let mut bytes = plane.select(0, slot)?.trimmed()?.buffer().write()?;
        for (y, row) in bytes.chunks_exact_mut(picture.row::<u8>(at, 0).len()).enumerate() {
            row.copy_from_slice(picture.row(at, y));
        }
    }
    Ok(())
}
