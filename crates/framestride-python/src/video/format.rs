//! `FrameFormat`, from the keywords of `FrameOptions`.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use video_frame::{Crop, DType, FrameFormat, FrameLayout, Interpolation};

use crate::arguments::{Count, GivenDType, Integers, choose, parameter};

type Constructor = fn() -> FrameFormat;

const COLORS: [(&str, Constructor); 3] =
    [("rgb", FrameFormat::rgb), ("bgr", FrameFormat::bgr), ("gray", FrameFormat::grey)];
const LAYOUTS: [(&str, FrameLayout); 2] =
    [("NCHW", FrameLayout::Nchw), ("NHWC", FrameLayout::Nhwc)];
const INTERPOLATIONS: [(&str, Interpolation); 3] = [
    ("nearest", Interpolation::Nearest),
    ("bilinear", Interpolation::Bilinear),
    ("bicubic", Interpolation::Bicubic),
];

/// The dataclass `Crop`.
struct GivenCrop(Crop);

parameter!(GivenCrop, |object| {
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

#[derive(FromPyObject)]
enum Normalization {
    #[pyo3(annotation = "str")]
    Named(String),
    #[pyo3(annotation = "(mean, deviation), each of three numbers")]
    Given([[f32; 3]; 2]),
}

#[pyclass(frozen, module = "framestride._native")]
pub(crate) struct Format(pub(super) FrameFormat);

#[pymethods]
impl Format {
    #[new]
    #[pyo3(signature = (
        *, dimension_order = "NCHW", color = "rgb", region = None, size = None, letterbox = None,
        interpolation = "bilinear", crop = None, horizontal_flip = false, vertical_flip = false,
        tone_map = true, dtype = None, normalize = None,
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords")]
    fn new(
        dimension_order: &str,
        color: &str,
        region: Option<GivenCrop>,
        size: Option<Integers<usize>>,
        letterbox: Option<[u8; 3]>,
        interpolation: &str,
        crop: Option<GivenCrop>,
        horizontal_flip: bool,
        vertical_flip: bool,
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
        let format = match (size.as_ref().map(|size| &size.0[..]), letterbox) {
            (None, None) => format,
            (Some(&[shorter]), None) => format.shorter_side(shorter),
            (Some(&[height, width]), None) => format.size(width, height),
            (Some(&[height, width]), Some(bars)) => format.letterbox(width, height).padding(bars),
            (_, None) => return refuse("the size is (height, width), or the shorter side"),
            (_, Some(_)) => return refuse("a letterbox needs a size of (height, width)"),
        };
        let usual = if normalize.is_some() { DType::F32 } else { DType::U8 };
        let format = cropped(format, crop)
            .interpolation(choose("interpolation", interpolation, &INTERPOLATIONS)?)
            .flip_horizontal(horizontal_flip)
            .flip_vertical(vertical_flip)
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
}
