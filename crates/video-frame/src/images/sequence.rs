//! Numbered images as the frames of a video.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io};

use core_tensor::Tensor;
use core_types::internal::for_each;
use media_picture::Image;

use crate::error::{Error, Fault, Result};
use crate::progress::{Stage, Watcher};
use crate::{FrameFormat, Source};

const EXTENSIONS: [&str; 8] = ["jpg", "jpeg", "png", "webp", "gif", "avif", "heic", "heif"];

pub(crate) struct Sequence {
    pub(crate) source: Source,
    pub(crate) images: Vec<Source>,
    /// The size of the first image, after rotation.
    pub(crate) size: [usize; 2],
    pub(crate) bit_depth: u32,
}

impl Sequence {
    /// `None` unless `source` is a folder or a list of images.
    pub(crate) fn open(source: &Source) -> Result<Option<Self>> {
        let mut images = match (source.as_images(), source.as_path().filter(|path| path.is_dir())) {
            (Some(images), _) => images.to_vec(),
            (None, Some(folder)) => {
                images_in(folder).map_err(|cause| Fault::Io(cause).in_video(source))?
            }
            (None, None) => return Ok(None),
        };
        if images.iter().all(|image| image.as_path().is_some()) {
            alphanumeric_sort::sort_slice_by_path_key(&mut images, |image| {
                image.as_path().unwrap_or(Path::new(""))
            });
        }
        let first =
            images.first().ok_or_else(|| Error::request(source, "the list of images is empty"))?;
        let first = super::open(first)?;
        Ok(Some(Self {
            source: source.clone(),
            images,
            size: first.size(),
            bit_depth: first.bit_depth(),
        }))
    }

    /// Decodes the images at `indices` into the rows of `frames`. If the rows form clips,
    /// `clip_frames` is the length of a clip.
    pub(crate) fn write(
        &self,
        indices: &[usize],
        clip_frames: Option<usize>,
        format: &FrameFormat,
        frames: &Tensor,
    ) -> Result<()> {
        let (watcher, done, total) =
            (Watcher::current(), AtomicU64::new(0), Some(indices.len() as u64));
        if frames.buffer().is_host_visible() {
            // This fails early if the calling thread holds a guard on `frames`. Otherwise the
            // workers would wait for that guard while this thread waits for them.
            frames.trimmed()?.buffer().write()?;
        }
        let write = |slot: usize| {
            let source = &self.images[indices[slot]];
            let report =
                watcher.report(Stage::Decoding, done.fetch_add(1, Ordering::Relaxed), total);
            report.map_err(|_| Error::Cancelled)?;
            let format = format.clone().skip_clips(clip_frames.map_or(0, |each| slot / each));
            let (image, frame): (Image, _) =
                (super::open(source)?, frames.select(0, slot)?.trimmed()?);
            image
                .decode_as_frame(&format, self.size, &frame)
                .map_err(|error| Fault::from(error).in_image(source))
        };
        let mut outcomes = Vec::from_iter(indices.iter().map(|_| Ok(())));
        for_each(outcomes.iter_mut().enumerate(), |(slot, outcome)| {
            *outcome = watcher.enter(|| write(slot))
        });
        outcomes.into_iter().collect()
    }
}

/// Lists the images in a folder. Hidden files are left out, since macOS leaves one beside each file
/// that it copies.
fn images_in(folder: &Path) -> io::Result<Vec<Source>> {
    let is_image = |path: &Path| {
        let extension = path.extension().unwrap_or_default();
        EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
            && !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".")
    };
    let paths: Vec<_> =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    let images = Vec::from_iter(paths.into_iter().filter(|path| is_image(path)).map(Source::path));
    if images.is_empty() {
        return Err(io::Error::new(
            io::ErrorKind::IsADirectory,
            "it is a directory that holds no images",
        ));
    }
    Ok(images)
}
