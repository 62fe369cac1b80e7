//! The file that a command writes, whose extension picks its format.

use std::path::PathBuf;

use core_tensor::{Tensor, save_safetensors};
use video_frame::internal::holds_video;

use crate::contact_sheet;
use crate::values::Parsed;

#[derive(Clone, Debug)]
pub(crate) struct Output {
    pub(crate) path: PathBuf,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Npy,
    Safetensors,
    /// A PNG or a JPEG.
    Picture,
    Video,
    Sound,
}

/// Tensors under their names.
pub(crate) type Named = Vec<(&'static str, Tensor)>;

impl Output {
    fn among(path: PathBuf, kinds: &[Kind]) -> Option<Self> {
        let kind = match path.extension()?.to_ascii_lowercase().to_str()? {
            "npy" => Kind::Npy,
            "safetensors" => Kind::Safetensors,
            "png" | "jpg" | "jpeg" => Kind::Picture,
            other if holds_video(other)? => Kind::Video,
            _ => Kind::Sound,
        };
        kinds.contains(&kind).then_some(Self { path, kind })
    }

    pub(crate) fn tensor(path: PathBuf) -> Parsed<Self> {
        Self::among(path, &[Kind::Npy, Kind::Safetensors])
            .ok_or("the name must end in .npy or .safetensors")
    }

    pub(crate) fn picture(path: PathBuf) -> Parsed<PathBuf> {
        (Self::among(path, &[Kind::Picture]).map(|output| output.path))
            .ok_or("the name must end in .png or .jpg")
    }

    pub(crate) fn tensor_or_picture(path: PathBuf) -> Parsed<Self> {
        Self::among(path, &[Kind::Npy, Kind::Safetensors, Kind::Picture])
            .ok_or("the name must end in .npy, .safetensors, .png or .jpg")
    }

    pub(crate) fn for_frames(path: PathBuf) -> Parsed<Self> {
        Self::among(path, &[Kind::Npy, Kind::Safetensors, Kind::Picture, Kind::Video]).ok_or(
            "the name must end in .npy, .safetensors, .png, .jpg, .mp4, .mov, .mkv, .webm or .avi",
        )
    }

    /// A video's container can also hold sound alone.
    pub(crate) fn for_sound(path: PathBuf) -> Parsed<Self> {
        Self::among(path, &[Kind::Npy, Kind::Safetensors, Kind::Sound, Kind::Video]).ok_or(
            "the name must end in .npy, .safetensors, .wav, .flac, .mp3, .m4a, .opus or .ogg",
        )
    }

    /// Only `.safetensors` holds more than the first tensor.
    pub(crate) fn save(&self, tensors: &[(impl AsRef<str>, Tensor)]) -> anyhow::Result<()> {
        let (path, first) = (&self.path, &tensors[0].1);
        match self.kind {
            Kind::Npy => Ok(first.save_npy(path)?),
            Kind::Picture => contact_sheet::save(first, path),
            Kind::Video | Kind::Sound => anyhow::bail!("{}: it holds no tensor", path.display()),
            Kind::Safetensors => {
                Ok(save_safetensors(path, tensors.iter().map(|(name, tensor)| (name, tensor)))?)
            }
        }
    }
}
