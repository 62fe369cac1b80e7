//! `FrameFormat`, from the keywords of `FrameOptions`.

use std::ops::RangeInclusive;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyType;
use video_frame::{Crop, DType, FrameFormat, FrameLayout, Interpolation, RandomResizedCrop};

use crate::arguments::{Count, GivenDType, Integers, Pair, choose, parameter};

type Constructor = fn() -> FrameFormat;

const COLORS: [(&str, Constructor); 3] =
    [("rgb", FrameFormat::rgb), ("bgr", FrameFormat::bgr), ("gray", FrameFormat::grey)];
pub(super) const LAYOUTS: [(&str, FrameLayout); 2] =
    [("NCHW", FrameLayout::Nchw), ("NHWC", FrameLayout::Nhwc)];
const INTERPOLATIONS: [(&str, Interpolation); 3] = [
    ("nearest", Interpolation::Nearest),
    ("bilinear", Interpolation::Bilinear),
    ("bicubic", Interpolation::Bicubic),
];

/// The dataclass `Crop`.
struct GivenCrop(Crop);

parameter!(GivenCrop, "Crop", |object| {
    if object.hasattr("scale")? {
        return Err(PyTypeError::new_err("give a framestride.RandomResizedCrop as the size"));
    }
    if !object.hasattr("corner")? {
        return Err(PyTypeError::new_err(format!("a crop is a framestride.Crop, not {object:?}")));
    }
    let count = |name| object.getattr(name)?.extract().map(|Count(count)| count);
    let (height, width) = (count("height")?, count("width")?);
    Ok(Self(
        match (
            object.getattr("corner")?.extract::<Option<[Count; 2]>>()?,
            object.getattr("seed")?.extract()?,
        ) {
            (Some([Count(top), Count(left)]), _) => Crop::at(left, top, width, height),
            (None, Some(seed)) => Crop::random(width, height, seed),
            (None, None) => Crop::centre(width, height),
        },
    ))
});

enum GivenSize {
    Sides(Vec<usize>),
    Budget(RangeInclusive<usize>, usize),
    RandomCrop(RandomResizedCrop),
}

parameter!(GivenSize, "Integers | PixelBudget | RandomResizedCrop", |object| {
    if object.hasattr("multiple_of")? {
        let count = |name| object.getattr(name)?.extract().map(|Count(count)| count);
        Ok(Self::Budget(count("min_pixels")?..=count("max_pixels")?, count("multiple_of")?))
    } else if object.hasattr("scale")? && object.hasattr("seed")? {
        let range = |name| object.getattr(name)?.extract().map(|[low, high]: [f64; 2]| low..=high);
        let Pair([height, width]) = object.getattr("size")?.extract()?;
        let crop = RandomResizedCrop::new(width, height, seed_of(&object)?);
        Ok(Self::RandomCrop(crop.scale(range("scale")?).ratio(range("ratio")?)))
    } else {
        object.extract().map(|Integers::<usize>(sides)| Self::Sides(sides))
    }
});

/// A boolean, or the dataclass `RandomFlip`.
#[derive(Default)]
struct GivenFlip {
    probability: f64,
    seed: u64,
}

parameter!(GivenFlip, "bool | RandomFlip", |object| {
    if let Ok(is_flipped) = object.extract::<bool>() {
        Ok(Self { probability: is_flipped.into(), seed: 0 })
    } else if !object.is_instance_of::<PyType>()
        && object.hasattr("p")?
        && object.hasattr("seed")?
    {
        Ok(Self { probability: object.getattr("p")?.extract()?, seed: seed_of(&object)? })
    } else {
        let reason = format!("a flip is a bool or a framestride.RandomFlip, not {object:?}");
        Err(PyTypeError::new_err(reason))
    }
});

/// A format without a seed is only ever built to validate its options, so any seed will do.
fn seed_of(object: &Bound<'_, PyAny>) -> PyResult<u64> {
    Ok(object.getattr("seed")?.extract::<Option<u64>>()?.unwrap_or(0))
}

enum Normalization {
    Named(String),
    Given([[f32; 3]; 2]),
}

parameter!(
    Normalization,
    "Literal['imagenet'] | tuple[Sequence[float], Sequence[float]]",
    |object| {
        object.extract().map(Self::Named).or_else(|_| object.extract().map(Self::Given)).map_err(|_| {
        PyTypeError::new_err(format!(
            "normalize must be \"imagenet\", or (mean, deviation) with three numbers in each, not {object:?}"
        ))
    })
    }
);

#[pyclass(frozen, module = "framestride._native")]
pub(crate) struct Format(pub(super) FrameFormat);

#[pymethods]
impl Format {
    #[new]
    #[pyo3(signature = (
        *, dimension_order: "Literal['NCHW', 'NHWC']" = "NCHW",
        color: "Literal['rgb', 'bgr', 'gray']" = "rgb", region = None, size = None,
        letterbox: "tuple[int, int, int] | None" = None,
        interpolation: "Literal['nearest', 'bilinear', 'bicubic']" = "bilinear", crop = None,
        horizontal_flip = GivenFlip::default(), vertical_flip = GivenFlip::default(),
        tone_map = true, dtype = None, normalize = None,
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords")]
    fn new(
        dimension_order: &str,
        color: &str,
        region: Option<GivenCrop>,
        size: Option<GivenSize>,
        letterbox: Option<[u8; 3]>,
        interpolation: &str,
        crop: Option<GivenCrop>,
        horizontal_flip: GivenFlip,
        vertical_flip: GivenFlip,
        tone_map: bool,
        dtype: Option<GivenDType>,
        normalize: Option<Normalization>,
    ) -> PyResult<Self> {
        let refuse = |reason: &str| Err(PyValueError::new_err(reason.to_owned()));
        let cropped = |format, crop: Option<GivenCrop>| {
            crop.iter().map(|crop| crop.0).fold(format, FrameFormat::crop)
        };
        if size.is_none() && region.is_some() && crop.is_some() {
            return refuse("without a size, give a region or a crop, not both");
        }
        let format = cropped(choose("color", color, &COLORS)?(), region);
        let format = match (size, letterbox) {
            (None, None) => format,
            (Some(GivenSize::Budget(pixels, multiple)), None) => {
                format.pixel_budget(pixels, multiple)
            }
            (Some(GivenSize::RandomCrop(crop)), None) => format.random_resized_crop(crop),
            (Some(GivenSize::Sides(sides)), None) => match sides[..] {
                [shorter] => format.shorter_side(shorter),
                [height, width] => format.size(width, height),
                _ => return refuse("the size is (height, width), or the shorter side"),
            },
            (Some(GivenSize::Sides(sides)), Some(bars)) if sides.len() == 2 => {
                format.letterbox(sides[1], sides[0]).padding(bars)
            }
            (_, Some(_)) => return refuse("a letterbox needs a size of (height, width)"),
        };
        let usual = if normalize.is_some() { DType::F32 } else { DType::U8 };
        let format = cropped(format, crop)
            .interpolation(choose("interpolation", interpolation, &INTERPOLATIONS)?)
            .random_flip_horizontal(horizontal_flip.probability, horizontal_flip.seed)
            .random_flip_vertical(vertical_flip.probability, vertical_flip.seed)
            .tone_map(tone_map)
            .dtype(dtype.map_or(usual, |dtype| dtype.0))
            .layout(choose("dimension_order", dimension_order, &LAYOUTS)?);
        Ok(Self(match normalize {
            None => format,
            Some(Normalization::Given([mean, deviation])) => format.normalize(mean, deviation),
            Some(Normalization::Named(name)) => {
                choose("normalize", &name, &[("imagenet", FrameFormat::normalize_imagenet)])?(
                    format,
                )
            }
        }))
    }

    fn skip_clips(&self, clips: Count) -> Self {
        Self(self.0.clone().skip_clips(clips.0))
    }
}
