//! What frames should look like in the tensor.

use std::ops::RangeInclusive;

use core_types::{DType, Error, Result};

use crate::PictureError;
use crate::augmentation::{Flip, RandomResizedCrop};
use crate::convert::geometry::{self, Upright};
use crate::picture::check_picture;
use crate::pixel_budget::PixelBudget;

/// No codec allows a longer side. The limit matters because resizing takes memory in proportion to
/// a frame's width times the picture's height.
const LONGEST_SIDE: usize = 1 << 16;

/// The order of a batch's axes: frames, channels, height and width.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FrameLayout {
    /// Each channel is a plane, as PyTorch's models take it.
    #[default]
    Nchw,
    /// The channels of a pixel are together, as image libraries have them.
    Nhwc,
}

/// How pixels are computed when the size changes. Each matches a mode of PyTorch's `interpolate`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interpolation {
    /// `nearest-exact`: the pixel under each centre.
    Nearest,
    /// `bilinear`, with `antialias`.
    #[default]
    Bilinear,
    /// `bicubic`, with `antialias`.
    Bicubic,
}

/// The part of an upright picture to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Crop {
    pub(crate) size: [usize; 2],
    pub(crate) place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    At([usize; 2]),
    Centre,
    Random { seed: u64 },
}

impl Crop {
    /// The box with this top left corner.
    pub fn at(left: usize, top: usize, width: usize, height: usize) -> Self {
        Self { size: [width, height], place: Place::At([left, top]) }
    }

    /// A box in the middle, rounded as torchvision's `center_crop` is.
    pub fn centre(width: usize, height: usize) -> Self {
        Self { size: [width, height], place: Place::Centre }
    }

    /// A box whose place depends only on `seed` and the picture's size, so all frames share it.
    pub fn random(width: usize, height: usize, seed: u64) -> Self {
        Self { size: [width, height], place: Place::Random { seed } }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Resize {
    Exact([usize; 2]),
    ShorterSide(usize),
    Letterbox([usize; 2]),
    Budget(PixelBudget),
    RandomCrop(RandomResizedCrop),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Channels {
    Rgb,
    Bgr,
    Grey,
}

/// The colour, geometry, dtype and layout of decoded frames. One pass applies all of it.
///
/// A picture is turned upright, cropped, resized, cropped again, and then flipped.
///
/// ```
/// use core_types::DType;
/// use media_picture::{Crop, FrameFormat};
///
/// let format = (FrameFormat::rgb().shorter_side(256).crop(Crop::centre(224, 224)))
///     .dtype(DType::F16)
///     .normalize_imagenet();
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct FrameFormat {
    pub(crate) channels: Channels,
    /// Before resizing, and after.
    pub(crate) crops: [Option<Crop>; 2],
    pub(crate) resize: Option<Resize>,
    pub(crate) interpolation: Interpolation,
    pub(crate) padding: [u8; 3],
    /// Along x and y.
    flips: [Flip; 2],
    /// The clip number that the first clip uses to draw its random crop and flips.
    first_clip: usize,
    pub(crate) maps_tones: bool,
    pub(crate) dtype: DType,
    /// The mean and the standard deviation of each channel.
    pub(crate) normalization: Option<[[f32; 3]; 2]>,
    pub(crate) layout: FrameLayout,
}

impl Default for FrameFormat {
    fn default() -> Self {
        Self::rgb()
    }
}

impl FrameFormat {
    /// RGB at the video's own size, as `u8`, in [`FrameLayout::Nchw`].
    pub fn rgb() -> Self {
        Self {
            channels: Channels::Rgb,
            crops: [None; 2],
            resize: None,
            interpolation: Interpolation::Bilinear,
            padding: [0; 3],
            flips: [Flip::fixed(false); 2],
            first_clip: 0,
            maps_tones: true,
            dtype: DType::U8,
            normalization: None,
            layout: FrameLayout::Nchw,
        }
    }

    /// As [`rgb`](Self::rgb), with blue first.
    pub fn bgr() -> Self {
        Self { channels: Channels::Bgr, ..Self::rgb() }
    }

    /// As [`rgb`](Self::rgb), with one channel: the stream's luma, or BT.601's if it is RGB.
    pub fn grey() -> Self {
        Self { channels: Channels::Grey, ..Self::rgb() }
    }

    /// Crops the picture. If a size has been set already, the crop applies after resizing.
    pub fn crop(mut self, crop: Crop) -> Self {
        self.crops[usize::from(self.resize.is_some())] = Some(crop);
        self
    }

    /// Resizes to exactly this size.
    pub fn size(self, width: usize, height: usize) -> Self {
        Self { resize: Some(Resize::Exact([width, height])), ..self }
    }

    /// Resizes so that the shorter side has `pixels`. The other is rounded down.
    ///
    /// The proportions are the displayed ones, so the result has square pixels even if the video
    /// has not. The first picture sets the size. A later one of other proportions is resized by its
    /// own shorter side if a crop follows, and is otherwise fitted between bars.
    pub fn shorter_side(self, pixels: usize) -> Self {
        Self { resize: Some(Resize::ShorterSide(pixels)), ..self }
    }

    /// Fits each picture in the middle of this size, in its displayed proportions, and pads the
    /// rest.
    pub fn letterbox(self, width: usize, height: usize) -> Self {
        Self { resize: Some(Resize::Letterbox([width, height])), ..self }
    }

    /// Resizes in the displayed proportions to a number of `pixels`, with sides that are a multiple
    /// of `multiple`. A picture that is within the budget only has its sides rounded.
    ///
    /// The size is that of Qwen-VL's `smart_resize`, except that it is never above the budget.
    /// Later pictures of other proportions are treated as by [`shorter_side`](Self::shorter_side).
    pub fn pixel_budget(self, pixels: RangeInclusive<usize>, multiple: usize) -> Self {
        let (least, most) = pixels.into_inner();
        Self { resize: Some(Resize::Budget(PixelBudget { least, most, multiple })), ..self }
    }

    /// Resizes a random box of each clip. It takes the place of any other size.
    pub fn random_resized_crop(self, crop: RandomResizedCrop) -> Self {
        Self { resize: Some(Resize::RandomCrop(crop)), ..self }
    }

    /// The level of each channel in a letterbox's bars, before normalisation. The default is black.
    pub fn padding(self, levels: [u8; 3]) -> Self {
        Self { padding: levels, ..self }
    }

    /// Sets the filter that resizes.
    pub fn interpolation(self, interpolation: Interpolation) -> Self {
        Self { interpolation, ..self }
    }

    /// Whether to exchange left and right.
    pub fn flip_horizontal(self, is_flipped: bool) -> Self {
        Self { flips: [Flip::fixed(is_flipped), self.flips[1]], ..self }
    }

    /// Whether to exchange top and bottom.
    pub fn flip_vertical(self, is_flipped: bool) -> Self {
        Self { flips: [self.flips[0], Flip::fixed(is_flipped)], ..self }
    }

    /// Exchanges left and right in each clip with this probability. The choice depends only on
    /// `seed` and the clip's number. A selection without clips is one clip.
    pub fn random_flip_horizontal(self, probability: f64, seed: u64) -> Self {
        Self { flips: [Flip { probability, seed }, self.flips[1]], ..self }
    }

    /// As [`random_flip_horizontal`](Self::random_flip_horizontal), for top and bottom.
    pub fn random_flip_vertical(self, probability: f64, seed: u64) -> Self {
        Self { flips: [self.flips[0], Flip { probability, seed }], ..self }
    }

    /// Skips the random resized crops and the random flips of this many clips, so that a selection
    /// can be read in parts and give the same frames.
    pub fn skip_clips(self, clips: usize) -> Self {
        Self { first_clip: self.first_clip.wrapping_add(clips), ..self }
    }

    /// Whether to map PQ and HLG pictures to the range and the colours of BT.709, which is the
    /// default. Otherwise their signal is given as it is coded. Other pictures are never changed.
    pub fn tone_map(self, maps_tones: bool) -> Self {
        Self { maps_tones, ..self }
    }

    /// `u8` in 0 to 255, or `f16` or `f32` in 0 to 1 before normalisation.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// Gives `(value - mean) / deviation` in each channel, in the tensor's order; grey takes the
    /// first. It needs a floating-point dtype.
    pub fn normalize(self, mean: [f32; 3], deviation: [f32; 3]) -> Self {
        Self { normalization: Some([mean, deviation]), ..self }
    }

    /// Normalises with the statistics of ImageNet, as they are for this format's channels.
    pub fn normalize_imagenet(self) -> Self {
        match self.channels {
            Channels::Rgb => self.normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
            Channels::Bgr => self.normalize([0.406, 0.456, 0.485], [0.225, 0.224, 0.229]),
            Channels::Grey => self.normalize([0.449; 3], [0.226; 3]),
        }
    }

    /// Sets the order of the axes.
    pub fn layout(self, layout: FrameLayout) -> Self {
        Self { layout, ..self }
    }

    /// Whether each clip has a crop or a flip of its own.
    pub(crate) fn varies_by_clip(&self) -> bool {
        matches!(self.resize, Some(Resize::RandomCrop(_)))
            || self.flips.into_iter().any(Flip::is_random)
    }

    /// The clip number that a call's `clip` uses to draw its crop and flips.
    pub(crate) fn clip_number(&self, clip: usize) -> usize {
        self.first_clip.wrapping_add(clip)
    }

    /// Whether a clip is flipped along x and along y.
    pub(crate) fn flips_of(&self, clip: usize) -> [bool; 2] {
        [0, 1].map(|axis| self.flips[axis].draw(axis, self.clip_number(clip)))
    }

    /// With `offset` added to the seeds of what is drawn for each clip.
    #[doc(hidden)]
    pub fn reseeded(mut self, offset: u64) -> Self {
        if let Some(Resize::RandomCrop(crop)) = &mut self.resize {
            crop.seed = crop.seed.wrapping_add(offset);
        }
        self.flips.iter_mut().for_each(|flip| flip.seed = flip.seed.wrapping_add(offset));
        self
    }

    pub(crate) fn channel_count(&self) -> usize {
        if self.channels == Channels::Grey { 1 } else { 3 }
    }

    /// The shape of one frame of this width and height.
    #[doc(hidden)]
    pub fn frame_shape(&self, [width, height]: [usize; 2]) -> [usize; 3] {
        match self.layout {
            FrameLayout::Nchw => [self.channel_count(), height, width],
            FrameLayout::Nhwc => [height, width, self.channel_count()],
        }
    }

    /// The dtype and the layout of the frames.
    #[doc(hidden)]
    pub fn storage(&self) -> (DType, FrameLayout) {
        (self.dtype, self.layout)
    }

    /// Whether the frames are not resized, and so keep the picture's pixel aspect ratio.
    #[doc(hidden)]
    pub fn keeps_pixels(&self) -> bool {
        self.resize.is_none()
    }

    /// Whether the size of the frames, or their crop, depends on the proportions of a pixel.
    #[doc(hidden)]
    pub fn needs_proportions(&self) -> bool {
        matches!(
            self.resize,
            Some(Resize::ShorterSide(_) | Resize::Budget(_) | Resize::RandomCrop(_))
        )
    }

    /// Whether an 8-bit RGB picture needs no conversion, and can simply be copied.
    pub(crate) fn is_plain(&self) -> bool {
        (self.channels, self.crops, self.resize, self.dtype)
            == (Channels::Rgb, [None; 2], None, DType::U8)
            && self.flips.iter().all(|flip| flip.probability == 0.0)
    }

    /// The same geometry, for a plane of alpha.
    pub(crate) fn for_alpha(&self) -> Self {
        Self { channels: Channels::Grey, padding: [0; 3], normalization: None, ..self.clone() }
    }

    /// The shape of one frame of a video that starts with the picture `first`.
    ///
    /// # Errors
    /// If the format is invalid, has a crop that does not fit, or is too large.
    #[doc(hidden)]
    pub fn shape_for(&self, first: Upright) -> std::result::Result<[usize; 3], PictureError> {
        self.check()?;
        let axes = geometry::axes(self, first, 0).map_err(PictureError::Unfit)?;
        let size @ [width, height] = axes.map(|axis| axis.total);
        check_picture(size)?;
        if width.max(height) > LONGEST_SIDE {
            return Err(PictureError::Unfit(format!(
                "size {width}x{height} has a side above {LONGEST_SIDE}"
            )));
        }
        Ok(self.frame_shape(size))
    }

    /// Checks the settings that do not depend on the video.
    ///
    /// # Errors
    /// If a setting is invalid.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        let refuse = |reason| Err(Error::invalid("frames", reason));
        if !matches!(self.dtype, DType::U8 | DType::F16 | DType::F32) {
            return refuse(format!("the dtype must be u8, f16 or f32, not {}", self.dtype));
        }
        let invalid = |reason| Error::invalid("frames", reason);
        let resized = match self.resize {
            None => None,
            Some(Resize::Exact(size) | Resize::Letterbox(size)) => Some(size),
            Some(Resize::ShorterSide(pixels)) => Some([pixels; 2]),
            Some(Resize::Budget(budget)) => budget.check().map(|()| None).map_err(invalid)?,
            Some(Resize::RandomCrop(crop)) => {
                crop.check().map(|()| Some(crop.size)).map_err(invalid)?
            }
        };
        let mut probabilities = self.flips.into_iter().map(|flip| flip.probability);
        if let Some(wrong) = probabilities.find(|probability| !(0.0..=1.0).contains(probability)) {
            return refuse(format!("a flip's probability is from 0 to 1, not {wrong}"));
        }
        let mut sizes = self.crops.iter().flatten().map(|crop| crop.size).chain(resized);
        if let Some([width, height]) = sizes.find(|size| size.contains(&0)) {
            return refuse(format!("size {width}x{height} has no pixels"));
        }
        if matches!(self.resize, Some(Resize::Letterbox(_))) && self.crops[1].is_some() {
            return refuse("a letterbox cannot be cropped; crop before it".into());
        }
        match self.normalization {
            Some(_) if !self.dtype.is_float() => {
                refuse(format!("normalisation needs dtype f16 or f32, not {}", self.dtype))
            }
            Some([mean, deviation])
                if !(mean.iter().all(|m| m.is_finite())
                    && deviation.iter().all(|d| d.is_normal())) =>
            {
                refuse(format!("cannot normalise by mean {mean:?} and deviation {deviation:?}"))
            }
            _ => Ok(()),
        }
    }
}
