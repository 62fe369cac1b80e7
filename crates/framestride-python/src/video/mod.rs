//! Video and sound. The classes that users see are in Python, over these.

mod audio;
mod decoder;
mod format;
mod images;
mod metadata;
mod repack;
mod selection;
mod source;
mod writing;

use pyo3::prelude::*;

use self::decoder::{load_batch, load_batch_list};
use self::images::{image_format, image_frames, image_metadata};
use self::metadata::container_metadata;
use self::repack::{plan_repack, run_repack};
use self::writing::save_image;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<audio::Audio>()?;
    module.add_class::<decoder::Video>()?;
    module.add_class::<decoder::Stream>()?;
    module.add_class::<format::Format>()?;
    module.add_class::<selection::Selection>()?;
    module.add_class::<writing::Encoding>()?;
    module.add_class::<writing::SoundEncoding>()?;
    module.add_class::<writing::Writer>()?;
    module.add("VIDEO_EXTENSIONS", video_frame::internal::VIDEO_EXTENSIONS)?;
    module.add("FFMPEG_MAJOR_VERSION", video_frame::internal::ffmpeg_major_version())?;
    crate::add_functions!(
        module,
        load_batch,
        load_batch_list,
        container_metadata,
        image_format,
        image_frames,
        image_metadata,
        save_image,
        plan_repack,
        run_repack
    )
}
