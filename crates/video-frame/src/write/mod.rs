//! Writing video and sound.

mod audio;
mod backlog;
mod clock;
mod codecs;
mod containers;
mod destination;
mod encoding;
mod excerpt;
mod output;
mod streams;
mod video;
mod video_track;

pub use self::audio::{AudioWriter, save_audio};
pub use self::containers::holds_video;
pub use self::destination::Destination;
pub use self::encoding::{AudioEncoding, VideoEncoding};
pub(crate) use self::excerpt::{Excerpt, identity};
pub use self::streams::{StreamPlan, StreamWriter};
pub use self::video::VideoWriter;
