//! What a stream needs from a hardware decoder, how much memory that takes, and whether a GPU
//! supports it.

use super::api::{self, CHROMA_420, CHROMA_444, Capabilities, Context, check};
use crate::error::Fault;
use crate::ffmpeg::{CodecId, Description};

/// Surfaces in addition to those that the codec needs, so that an engine can work ahead.
pub(super) const SPARE_SURFACES: u8 = 4;
/// The most that any codec needs is 16 for references and one for the current picture.
const MAX_SURFACES: u8 = 17 + SPARE_SURFACES;
/// A surface is mapped only while its copy is enqueued.
pub(super) const OUTPUT_SURFACES: u8 = 2;
/// The memory that a decoder uses in addition to its surfaces.
const FIXED_BYTES: usize = 16 << 20;

/// The properties that cannot change once a decoder is created.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Coding {
    pub(super) codec: u32,
    pub(super) chroma: u32,
    pub(super) depth: u32,
}

impl Coding {
    pub(super) fn of(codec: CodecId, description: &Description) -> Result<Self, Fault> {
        let coding = || {
            let (chroma_shift, depth) = description.sampling()?;
            let chroma = match chroma_shift {
                [1, 1] => CHROMA_420,
                [0, 0] => CHROMA_444,
                _ => return None,
            };
            Some(Self { codec: api::codec_number(codec)?, chroma, depth })
        };
        coding().ok_or_else(|| {
            Fault::content(format!("NVDEC does not take {}", description.pixel_format()))
        })
    }

    fn sample_bytes(self) -> usize {
        self.depth.div_ceil(8) as usize
    }

    /// The surface format: NV12, P016, or their planar equivalents for 4:4:4.
    pub(super) fn surface_format(self) -> u32 {
        2 * u32::from(self.chroma == CHROMA_444) + u32::from(self.depth > 8)
    }

    pub(super) fn capabilities(self, context: Context) -> Result<Capabilities, Fault> {
        let Self { codec, chroma, depth } = self;
        let mut asked =
            Capabilities { codec, chroma, depth_above_8: depth - 8, ..Capabilities::default() };
        // SAFETY: the argument has the header's layout.
        let status = context.enter(|api| unsafe { (api.cuvidGetDecoderCaps)(&mut asked) })?;
        check("cuvidGetDecoderCaps", status).map(|()| asked)
    }
}

/// What a sequence needs from a decoder, or a decoder's capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shape {
    pub(super) coding: Coding,
    /// The coded width and height, which include the cropped margins. A mapped surface has this
    /// size too, so that the driver neither crops nor scales.
    pub(super) size: [usize; 2],
    pub(super) surfaces: u8,
}

impl Shape {
    /// The shape to plan for before the parser has seen the stream, given its visible size.
    pub(super) fn expected(coding: Coding, size: [usize; 2]) -> Self {
        Self { coding, size, surfaces: MAX_SURFACES }
    }

    /// Whether a decoder with the capacity `self` can be reconfigured for `other`.
    pub(super) fn holds(self, other: Self) -> bool {
        self.coding == other.coding && (0..2).all(|axis| other.size[axis] <= self.size[axis])
    }

    /// The bytes per row of a surface without padding, and its total rows of luma and chroma.
    pub(super) fn surface_extent(self) -> [usize; 2] {
        let [width, height] = self.size;
        let rows = if self.coding.chroma == CHROMA_444 { 3 * height } else { height / 2 * 3 };
        [width * self.coding.sample_bytes(), rows]
    }

    /// An estimate of the most memory that a decoder of this size may use, since it can be given
    /// more surfaces later. A quarter is added for padding and motion vectors.
    pub(super) fn bytes(self) -> usize {
        let surface: usize = self.surface_extent().iter().product();
        FIXED_BYTES + surface * usize::from(MAX_SURFACES + OUTPUT_SURFACES) / 4 * 5
    }

    /// Rejects a shape that a GPU with these capabilities cannot decode.
    pub(super) fn check_support(self, card: &Capabilities) -> Result<(), Fault> {
        let Self { coding, size: [width, height], .. } = self;
        if card.is_supported == 0 || card.surface_formats & (1 << coding.surface_format()) == 0 {
            let chroma = if coding.chroma == CHROMA_444 { "4:4:4" } else { "4:2:0" };
            return Err(Fault::content(format!(
                "NVDEC on this GPU does not take this codec in {}-bit {chroma}",
                coding.depth
            )));
        }
        // Surfaces have even sides, and the driver may resample a picture to fill one.
        if width % 2 == 1 || height % 2 == 1 {
            return Err(Fault::content(format!(
                "NVDEC is not used for the odd size {width}x{height}"
            )));
        }
        let fits = |axis: usize| {
            (card.least_size[axis].into()..=card.largest_size[axis] as usize)
                .contains(&self.size[axis])
        };
        let macroblocks = width.div_ceil(16) * height.div_ceil(16);
        if fits(0) && fits(1) && macroblocks <= card.most_macroblocks as usize {
            return Ok(());
        }
        Err(Fault::content(format!("NVDEC on this GPU does not take a size of {width}x{height}")))
    }

    pub(super) fn display_area(self) -> [i16; 4] {
        let [width, height] = self.size.map(|side| side as i16);
        [0, 0, width, height]
    }
}
