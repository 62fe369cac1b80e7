//! Video, sound and images. The public classes are Python wrappers of these.

mod audio;
mod decoder;
mod format;
mod images;
mod metadata;
mod repack;
mod selection;
mod source;
mod writing;

pub(crate) use self::audio::Audio;
pub(crate) use self::decoder::{Stream, Video, load_batch, load_batch_list};
pub(crate) use self::format::Format;
pub(crate) use self::images::{image_format, image_frames, image_metadata};
pub(crate) use self::metadata::container_metadata;
pub(crate) use self::repack::{plan_repack, run_repack};
pub(crate) use self::selection::Selection;
pub(crate) use self::writing::{Encoding, SoundEncoding, Writer, save_image};
