//! The options that say what frames look like.

use clap::{ArgGroup, ValueEnum};
use core_tensor::DType;
use video_frame::{Crop, FrameFormat, FrameLayout, Interpolation};

use crate::output::Kind;
use crate::values::{self, Parsed};
use crate::wrong_usage;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "What they look like")]
#[command(group(ArgGroup::new("resize")))]
pub(crate) struct FormatOptions {
    /// Resize to exactly this
    #[arg(long, group = "resize", value_name = "WxH", value_parser = values::size)]
    size: Option<[usize; 2]>,
    /// Resize in proportion, so that the shorter side has this many pixels
    #[arg(long, group = "resize", value_name = "N", value_parser = values::count)]
    shorter_side: Option<usize>,
    /// Resize in proportion to fit in this, and pad the rest
    #[arg(long, group = "resize", value_name = "WxH", value_parser = values::size)]
    letterbox: Option<[usize; 2]>,
    /// The levels of a letterbox's bars, from 0 to 255 [default: 0]
    #[arg(long, requires = "letterbox", value_name = "R,G,B", value_parser = values::channels::<u8>)]
    padding: Option<[u8; 3]>,
    /// The filter that resizes; the last two are antialiased
    #[arg(long, ignore_case = true, default_value = "bilinear")]
    filter: Filter,
    /// Keep the middle, or the box at X,Y: after --shorter-side, and before any other resizing
    #[arg(long, value_name = "WxH[+X+Y]", value_parser = parse_crop)]
    crop: Option<Crop>,
    /// As --crop, at a random place
    #[arg(long, conflicts_with = "crop", value_name = "WxH", value_parser = values::size)]
    random_crop: Option<[usize; 2]>,
    /// Mirror the frames
    #[arg(long, ignore_case = true, value_delimiter = ',')]
    flip: Vec<Flip>,
    /// The channels
    #[arg(long, alias = "color", ignore_case = true, default_value = "rgb")]
    colour: Colour,
    /// Map PQ and HLG video to the range and the colours of BT.709, which is the default
    #[arg(long, overrides_with = "no_tone_map")]
    tone_map: bool,
    /// Give the signal of PQ and HLG video as it is coded
    #[arg(long)]
    no_tone_map: bool,
    /// Floats are in 0..1 [default: u8, or f32 if normalised]
    #[arg(long, ignore_case = true)]
    dtype: Option<FrameDType>,
    /// Subtract a known mean, and divide by its standard deviation
    #[arg(long, ignore_case = true, conflicts_with_all = ["mean", "std"])]
    normalize: Option<Normalization>,
    /// Subtract this from each channel
    #[arg(long, value_name = "R,G,B", allow_hyphen_values = true, value_parser = values::channels::<f32>)]
    mean: Option<[f32; 3]>,
    /// Then divide each channel by this
    #[arg(long, value_name = "R,G,B", value_parser = values::channels::<f32>)]
    std: Option<[f32; 3]>,
    /// The order of the tensor's axes
    #[arg(long, ignore_case = true, default_value = "nchw")]
    layout: Layout,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Filter {
    Nearest,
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
    U8,
    F16,
    F32,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Normalization {
    Imagenet,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Layout {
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
        let has_statistics = self.mean.is_some() || self.std.is_some();
        let dtype = match (self.dtype, self.normalize.is_some() || has_statistics) {
            (Some(FrameDType::U8), true) => wrong_usage("normalising needs --dtype f16 or f32"),
            (Some(FrameDType::U8) | None, false) => DType::U8,
            (Some(FrameDType::F16), _) => DType::F16,
            (Some(FrameDType::F32), _) | (None, true) => DType::F32,
        };
        if output == Kind::Png && dtype != DType::U8 {
            wrong_usage("a .png holds plain u8 pixels; leave out --dtype and normalising");
        }
        let format = match self.colour {
            Colour::Rgb => FrameFormat::rgb(),
            Colour::Bgr => FrameFormat::bgr(),
            Colour::Grey => FrameFormat::grey(),
        };
        let maps_tones = self.tone_map || !self.no_tone_map;
        let format = (self.with_geometry(format, seed).tone_map(maps_tones).dtype(dtype)).layout(
            match (output, self.layout) {
                (Kind::Png, _) | (_, Layout::Nhwc) => FrameLayout::Nhwc,
                (_, Layout::Nchw) => FrameLayout::Nchw,
            },
        );
        match self.normalize {
            Some(Normalization::Imagenet) => format.normalize_imagenet(),
            None if has_statistics => {
                format.normalize(self.mean.unwrap_or([0.0; 3]), self.std.unwrap_or([1.0; 3]))
            }
            None => format,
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
        format
            .interpolation(match self.filter {
                Filter::Nearest => Interpolation::Nearest,
                Filter::Bilinear => Interpolation::Bilinear,
                Filter::Bicubic => Interpolation::Bicubic,
            })
            .flip_horizontal(self.flip.contains(&Flip::Horizontal))
            .flip_vertical(self.flip.contains(&Flip::Vertical))
    }
}
