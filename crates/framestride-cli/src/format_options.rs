//! The options that say what frames look like.

use std::ops::RangeInclusive;

use clap::{ArgGroup, ValueEnum};
use core_tensor::DType;
use video_frame::{Crop, FrameFormat, FrameLayout, Interpolation, RandomResizedCrop};

use crate::output::Kind;
use crate::values::{self, Parsed};
use crate::wrong_usage;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "What they look like")]
#[command(group(ArgGroup::new("resize")))]
pub(crate) struct FormatOptions {
    /// Resize to exactly this width and height
    #[arg(long, group = "resize", value_name = "WxH", value_parser = values::size)]
    size: Option<[usize; 2]>,
    /// Resize so that the shorter side has this many pixels, keeping the aspect ratio
    #[arg(long, group = "resize", value_name = "N", value_parser = values::count)]
    shorter_side: Option<usize>,
    /// Resize to fit in this size, keeping the aspect ratio, and pad the rest
    #[arg(long, group = "resize", value_name = "WxH", value_parser = values::size)]
    letterbox: Option<[usize; 2]>,
    /// The colour of the letterbox padding, with channels from 0 to 255 [default: 0]
    #[arg(long, requires = "letterbox", value_name = "R,G,B", value_parser = values::channels::<u8>)]
    padding: Option<[u8; 3]>,
    /// Shrink a picture that has more pixels than this, keeping the aspect ratio
    #[arg(long, group = "resize", value_name = "N", value_parser = values::count)]
    max_pixels: Option<usize>,
    /// With --max-pixels: enlarge a picture that has fewer pixels than this
    #[arg(long, requires = "max_pixels", value_name = "N", value_parser = values::index)]
    min_pixels: Option<usize>,
    /// With --max-pixels: round both sides to a multiple of this
    #[arg(long, requires = "max_pixels", value_name = "N", value_parser = values::count)]
    multiple_of: Option<usize>,
    /// Crop a random box from each clip and resize it to this size, as torchvision's
    /// RandomResizedCrop
    #[arg(long, group = "resize", value_name = "WxH", value_parser = values::size)]
    random_resized_crop: Option<[usize; 2]>,
    /// The range of the random box's area, as a fraction of the picture's [default: 0.08..1]
    #[arg(long, requires = "random_resized_crop", value_name = "A..B", value_parser = values::positive_range)]
    crop_scale: Option<RangeInclusive<f64>>,
    /// The range of the random box's aspect ratio, width over height [default: 3/4..4/3]
    #[arg(long, requires = "random_resized_crop", value_name = "A..B", value_parser = values::positive_range)]
    crop_ratio: Option<RangeInclusive<f64>>,
    /// The interpolation for resizing; bilinear and bicubic are antialiased
    #[arg(long, visible_alias = "interpolation", ignore_case = true, default_value = "bilinear")]
    filter: Filter,
    /// Crop the centre, or the box at X,Y. It applies after --shorter-side, and before any other
    /// resizing
    #[arg(long, value_name = "WxH[+X+Y]", value_parser = parse_crop)]
    crop: Option<Crop>,
    /// As --crop, at a random position
    #[arg(long, conflicts_with = "crop", value_name = "WxH", value_parser = values::size)]
    random_crop: Option<[usize; 2]>,
    /// Mirror the frames
    #[arg(long, ignore_case = true, value_delimiter = ',')]
    flip: Vec<Flip>,
    /// As --flip horizontal
    #[arg(long)]
    horizontal_flip: bool,
    /// As --flip vertical
    #[arg(long)]
    vertical_flip: bool,
    /// Mirror each clip at random
    #[arg(long, ignore_case = true, value_delimiter = ',', value_name = "FLIP")]
    random_flip: Vec<Flip>,
    /// The probability of each random flip [default: 0.5]
    #[arg(long, requires = "random_flip", value_name = "P", value_parser = values::probability)]
    flip_probability: Option<f64>,
    /// The colour channels, and their order
    #[arg(long, visible_alias = "color", ignore_case = true, default_value = "rgb")]
    colour: Option<Colour>,
    /// Tone-map HDR video (PQ and HLG) to BT.709, which is the default
    #[arg(long, overrides_with = "no_tone_map")]
    tone_map: bool,
    /// Do not tone-map HDR video: give its values as they are coded
    #[arg(long)]
    no_tone_map: bool,
    /// The element type; floats are in 0..1 before normalisation [default: u8, or f32 if
    /// normalised]
    #[arg(long, ignore_case = true)]
    dtype: Option<FrameDType>,
    /// Normalise with the mean and the standard deviation of a known data set
    #[arg(long, ignore_case = true, conflicts_with_all = ["mean", "std"])]
    normalize: Option<Normalization>,
    /// Subtract this mean from each channel
    #[arg(long, value_name = "R,G,B", allow_hyphen_values = true, value_parser = values::channels::<f32>)]
    mean: Option<[f32; 3]>,
    /// Divide each channel by this standard deviation, after subtracting the mean
    #[arg(long, value_name = "R,G,B", value_parser = values::channels::<f32>)]
    std: Option<[f32; 3]>,
    /// The order of the tensor's axes
    #[arg(long, visible_alias = "dimension-order", ignore_case = true, default_value = "nchw")]
    pub(crate) layout: Option<Layout>,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
enum Filter {
    Nearest,
    #[default]
    Bilinear,
    Bicubic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Flip {
    Horizontal,
    Vertical,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Colour {
    Rgb,
    Bgr,
    #[value(alias = "gray")]
    Grey,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum FrameDType {
    #[value(alias = "uint8")]
    U8,
    #[value(alias = "float16")]
    F16,
    #[value(alias = "float32")]
    F32,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Normalization {
    Imagenet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Layout {
    Nchw,
    Nhwc,
}

fn parse_crop(text: &str) -> Parsed<Crop> {
    let crop = || match text.split('+').collect::<Vec<_>>()[..] {
        [size] => values::size(size).ok().map(|[width, height]| Crop::centre(width, height)),
        [size, left, top] => {
            let [width, height] = values::size(size).ok()?;
            Some(Crop::at(values::index(left).ok()?, values::index(top).ok()?, width, height))
        }
        _ => None,
    };
    crop().ok_or("expected a size such as 224x224, or a box such as 224x224+16+0")
}

impl FormatOptions {
    /// Ends the process if the options contradict each other, or the kind of output.
    pub(crate) fn format(&self, output: Kind, seed: u64) -> FrameFormat {
        // Clap does not insist on a required option if another of its group is given.
        if self.max_pixels.is_none() && self.min_pixels.or(self.multiple_of).is_some() {
            wrong_usage("--min-pixels and --multiple-of need --max-pixels");
        }
        let shapes_a_box = self.crop_scale.is_some() || self.crop_ratio.is_some();
        if self.random_resized_crop.is_none() && shapes_a_box {
            wrong_usage("--crop-scale and --crop-ratio need --random-resized-crop");
        }
        let dtype = match (self.dtype, self.normalises()) {
            (Some(FrameDType::U8), true) => wrong_usage("normalising needs --dtype f16 or f32"),
            (Some(FrameDType::U8) | None, false) => DType::U8,
            (Some(FrameDType::F16), _) => DType::F16,
            (Some(FrameDType::F32), _) | (None, true) => DType::F32,
        };
        if matches!(output, Kind::Picture | Kind::Video) && dtype != DType::U8 {
            wrong_usage(
                "a picture or a video holds plain pixels; leave out --dtype and normalising",
            );
        }
        let format = match self.colour {
            Some(Colour::Rgb) | None => FrameFormat::rgb(),
            Some(Colour::Bgr) => FrameFormat::bgr(),
            Some(Colour::Grey) => FrameFormat::grey(),
        };
        let maps_tones = self.tone_map || !self.no_tone_map;
        let format = (self.with_geometry(format, seed).tone_map(maps_tones).dtype(dtype)).layout(
            match (output, self.layout) {
                (Kind::Picture, _) | (_, Some(Layout::Nhwc)) => FrameLayout::Nhwc,
                (_, Some(Layout::Nchw) | None) => FrameLayout::Nchw,
            },
        );
        match self.normalize {
            Some(Normalization::Imagenet) => format.normalize_imagenet(),
            None if self.normalises() => {
                format.normalize(self.mean.unwrap_or([0.0; 3]), self.std.unwrap_or([1.0; 3]))
            }
            None => format,
        }
    }

    fn normalises(&self) -> bool {
        self.normalize.is_some() || self.mean.is_some() || self.std.is_some()
    }

    /// Whether an option says what range the values have.
    pub(crate) fn names_a_scale(&self) -> bool {
        self.dtype.is_some() || self.normalises()
    }

    /// The number of channels, if an option says it.
    pub(crate) fn channels(&self) -> Option<usize> {
        self.colour.map(|colour| if matches!(colour, Colour::Grey) { 1 } else { 3 })
    }

    /// Fills in the options that were not given.
    pub(crate) fn with_defaults(self, size: [usize; 2], channels: usize, layout: Layout) -> Self {
        let resizes = self.shorter_side.or(self.max_pixels).is_some()
            || self.letterbox.or(self.random_resized_crop).is_some();
        Self {
            size: self.size.or((!resizes).then_some(size)),
            colour: self.colour.or((channels == 1).then_some(Colour::Grey)),
            layout: self.layout.or(Some(layout)),
            ..self
        }
    }

    fn with_geometry(&self, mut format: FrameFormat, seed: u64) -> FrameFormat {
        let random = self.random_crop.map(|[width, height]| Crop::random(width, height, seed));
        format = self.shorter_side.into_iter().fold(format, FrameFormat::shorter_side);
        format = self.crop.or(random).into_iter().fold(format, FrameFormat::crop);
        if let Some([width, height]) = self.size {
            format = format.size(width, height);
        }
        if let Some([width, height]) = self.letterbox {
            format = format.letterbox(width, height).padding(self.padding.unwrap_or_default());
        }
        if let Some(most) = self.max_pixels {
            let pixels = self.min_pixels.unwrap_or(0)..=most;
            format = format.pixel_budget(pixels, self.multiple_of.unwrap_or(1));
        }
        if let Some([width, height]) = self.random_resized_crop {
            let mut crop = RandomResizedCrop::new(width, height, seed);
            crop = self.crop_scale.iter().cloned().fold(crop, RandomResizedCrop::scale);
            crop = self.crop_ratio.iter().cloned().fold(crop, RandomResizedCrop::ratio);
            format = format.random_resized_crop(crop);
        }
        format
            .interpolation(match self.filter {
                Filter::Nearest => Interpolation::Nearest,
                Filter::Bilinear => Interpolation::Bilinear,
                Filter::Bicubic => Interpolation::Bicubic,
            })
            .random_flip_horizontal(self.probability_of(Flip::Horizontal), seed)
            .random_flip_vertical(self.probability_of(Flip::Vertical), seed)
    }

    fn probability_of(&self, flip: Flip) -> f64 {
        let is_named = match flip {
            Flip::Horizontal => self.horizontal_flip,
            Flip::Vertical => self.vertical_flip,
        };
        match (is_named || self.flip.contains(&flip), self.random_flip.contains(&flip)) {
            (true, true) => wrong_usage("--flip and --random-flip name the same direction"),
            (false, true) => self.flip_probability.unwrap_or(0.5),
            (is_flipped, false) => is_flipped.into(),
        }
    }
}
