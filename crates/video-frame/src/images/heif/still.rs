//! One image of a HEIF file: its tiles, its colours and its alpha.

use std::sync::Mutex;

use core_tensor::{DType, Queue, Tensor};
use core_types::internal::{for_each, lock};
use media_picture::internal::{Converter, Matrix, Picture, PictureFormat, check_picture};

use super::items::{Fields, Item, Items};
use super::{chroma, damaged, quantise, transform};
use crate::FrameFormat;
use crate::error::Fault;
use crate::ffmpeg::colour::{UNSPECIFIED, chroma_matrix};
use crate::ffmpeg::{CodecId, Decoder};

/// The URNs by which AVIF and HEIC mark an auxiliary image as alpha, as opposed to depth or the
/// like.
const ALPHA_NAMES: [&[u8]; 2] =
    [b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha\0", b"urn:mpeg:hevc:2015:auxid:1\0"];

/// An image whose headers have been read.
pub(super) struct Still<'a> {
    colour: Layer<'a>,
    alpha: Option<Layer<'a>>,
    is_premultiplied: bool,
}

/// The colours or the alpha of an image: one coded picture, or a grid of them.
struct Layer<'a> {
    item: &'a Item<'a>,
    /// The width and the height, before any crop or rotation.
    size: [usize; 2],
    /// The tiles in row-major order.
    tiles: Vec<&'a Item<'a>>,
    tile_size: [usize; 2],
    columns: usize,
    bit_depth: u32,
    file_size: usize,
}

impl<'a> Still<'a> {
    pub(super) fn new(items: &'a Items<'a>, id: usize) -> Result<Self, Fault> {
        let is_its_alpha = |item: &&Item<'_>| {
            let name = item.property(b"auxC").and_then(|contents| contents.get(4..));
            item.references(b"auxl").any(|to| to == id)
                && name.is_some_and(|name| ALPHA_NAMES.iter().any(|own| name.starts_with(own)))
        };
        let colour = Layer::new(items, &items.all[&id])?;
        let alpha = items.all.values().find(is_its_alpha).map(|item| Layer::new(items, item));
        let is_premultiplied = colour.item.references(b"prem").next().is_some();
        Ok(Self { colour, alpha: alpha.transpose()?, is_premultiplied })
    }

    /// The height, the width and the channels of the tensor that [`decode`](Self::decode) returns.
    pub(super) fn shape(&self) -> Result<[usize; 3], Fault> {
        let [width, height] = self.colour.size;
        let placeholder = Tensor::zeros(&[1, 1, 1], DType::U8, &Queue::cpu())?;
        let shown = transform::apply(self.colour.item, placeholder.expand(&[height, width, 1])?)?;
        Ok([shown.shape()[0], shown.shape()[1], 3 + usize::from(self.alpha.is_some())])
    }

    pub(super) fn bit_depth(&self) -> u32 {
        self.colour.bit_depth
    }

    /// Decodes to `[height, width, channels]`, cropped and rotated for display. The channels are
    /// RGB, and then any alpha.
    pub(super) fn decode(&self, tone_map: bool) -> Result<Tensor, Fault> {
        let is_deep = self.bit_depth() > 8;
        let dtype = if is_deep || self.is_premultiplied { DType::F32 } else { DType::U8 };
        let [width, height] = self.colour.size;
        let pixels = Tensor::empty(&[height, width, self.shape()?[2]], dtype, &Queue::cpu())?;
        let colours = pixels.slice(2, 0..3, 1)?;
        self.colour.decode_into(&colours, &FrameFormat::rgb().dtype(dtype).tone_map(tone_map))?;
        if let Some(layer) = &self.alpha {
            if layer.size != self.colour.size {
                return Err(Fault::content("its alpha has another size than its colours"));
            }
            let alpha = pixels.slice(2, 3.., 1)?;
            layer.decode_into(&alpha, &FrameFormat::grey().dtype(dtype))?;
            if self.is_premultiplied {
                colours.div(&alpha.maximum(f32::EPSILON)?)?.copy_into(&colours)?;
            }
        }
        transform::apply(self.colour.item, quantise(pixels, is_deep)?)
    }
}

impl<'a> Layer<'a> {
    fn new(items: &'a Items<'a>, item: &'a Item<'a>) -> Result<Self, Fault> {
        let (tiles, columns) = match &item.kind {
            b"grid" => grid(items, item).ok_or_else(damaged)?,
            _ => (vec![item], 1),
        };
        let (codec, record) = codec(tiles[0])?;
        let bit_depth = match codec {
            CodecId::AV1 => record.get(2).map(|flags| [8, 8, 10, 12][usize::from(flags >> 5 & 3)]),
            _ => record.get(17).map(|bits| 8 + u32::from(bits & 7)),
        };
        let [size, tile_size] = [item, tiles[0]].map(stated_size);
        let (size, tile_size) = size.zip(tile_size).ok_or_else(damaged)?;
        check_picture(size)?;
        check_picture(tile_size)?;
        // The tiles must cover the image, and no tile may lie wholly outside it.
        if [0, 1].map(|axis| size[axis].div_ceil(tile_size[axis]))
            != [columns, tiles.len() / columns]
        {
            return Err(damaged());
        }
        let (bit_depth, file_size) = (bit_depth.ok_or_else(damaged)?, items.file_size);
        Ok(Self { item, size, tiles, tile_size, columns, bit_depth, file_size })
    }

    /// `pixels` is `[height, width, channels]`. If it has one channel, the layer is decoded as
    /// alpha.
    fn decode_into(&self, pixels: &Tensor, format: &FrameFormat) -> Result<(), Fault> {
        let decoded = Vec::from_iter(self.tiles.iter().map(|_| Mutex::new(Err(damaged()))));
        for_each(self.tiles.iter().zip(&decoded), |(tile, outcome)| {
            *lock(outcome) = self.decode_tile(tile, pixels.shape()[2], format);
        });
        for (number, outcome) in decoded.into_iter().enumerate() {
            let (mut tile, mut region) =
                (outcome.into_inner().map_err(|_| damaged())??, pixels.clone());
            for (axis, place) in [(1, number % self.columns), (0, number / self.columns)] {
                let (side, total) = (self.tile_size[1 - axis], self.size[1 - axis]);
                let (start, axis) = (place * side, axis as isize);
                let length = side.min(total - start);
                tile = tile.slice(axis, 0..length, 1)?;
                region = region.slice(axis, start..start + length, 1)?;
            }
            tile.copy_into(&region)?;
        }
        Ok(())
    }

    fn decode_tile(
        &self,
        tile: &Item<'_>,
        channels: usize,
        format: &FrameFormat,
    ) -> Result<Tensor, Fault> {
        let (codec, record) = codec(tile)?;
        let data = tile.data(self.file_size).ok_or_else(damaged)?;
        // An AV1 picture repeats the sequence header of its configuration record, so the record is
        // not needed.
        let frame = Decoder::still(codec, if codec == CodecId::AV1 { &[] } else { record }, &data)?;
        let size @ [width, height] = frame.size();
        if width < self.tile_size[0] || height < self.tile_size[1] {
            return Err(Fault::content("its picture is smaller than its header says"));
        }
        let stated = stated_colour(self.item).or_else(|| stated_colour(tile));
        let tagged = frame.with_default_tags(stated.map_or([UNSPECIFIED; 3], |(tags, _)| tags))?;
        let pixels =
            Tensor::empty(&[1, height, width, channels], format.storage().0, &Queue::cpu())?;
        let converter = Converter::new(pixels.permute(&[0, 3, 1, 2])?, format, size)?;
        tagged.as_ref().unwrap_or(&frame).with_picture(|picture| {
            let picture = match stated {
                _ if channels == 1 => as_alpha(picture, codec),
                Some(([matrix, ..], is_full)) => as_stated(picture, matrix, is_full),
                None => Picture { ..*picture },
            };
            let convert = |picture: &Picture<'_>| Ok(converter.convert(picture, &[0])?);
            // Chroma is upsampled as each format's usual library does it: libavif for AVIF, and
            // libheif for HEIC.
            match codec {
                CodecId::AV1 => chroma::with_interpolated(&picture, convert),
                _ => convert(&picture),
            }
        })?;
        Ok(pixels.select(0, 0)?)
    }
}

/// Uses a picture's luma as alpha. In HEIC, alpha has the full range whatever the stream says.
fn as_alpha<'a>(picture: &Picture<'a>, codec: CodecId) -> Picture<'a> {
    let format = PictureFormat {
        matrix: Matrix::Grey,
        chroma_shift: [0; 2],
        full_range: picture.format.full_range || codec == CodecId::HEVC,
        hdr: None,
        ..picture.format
    };
    Picture { format, planes: [picture.planes[0]; 3] }
}

/// The file's matrix and range override those of the coded picture.
fn as_stated<'a>(picture: &Picture<'a>, matrix: u32, full_range: bool) -> Picture<'a> {
    let matrix = match picture.format.matrix {
        own @ (Matrix::Grey | Matrix::Gbr) => own,
        _ if matrix == 0 && picture.format.chroma_shift == [0; 2] => Matrix::Gbr,
        own => chroma_matrix(matrix).unwrap_or(own),
    };
    Picture { format: PictureFormat { matrix, full_range, ..picture.format }, ..*picture }
}

/// From the `colr` property: the matrix, the primaries and the transfer function, and whether the
/// range is full.
fn stated_colour(item: &Item<'_>) -> Option<([u32; 3], bool)> {
    let mut colours = item.properties.iter().filter(|(kind, _)| *kind == b"colr");
    let mut fields = Fields(colours.find_map(|(_, contents)| contents.strip_prefix(b"nclx"))?);
    let (primaries, transfer, matrix) = (fields.number(2)?, fields.number(2)?, fields.number(2)?);
    Some(([matrix, primaries, transfer].map(|tag| tag as u32), fields.number(1)? >> 7 == 1))
}

fn stated_size(item: &Item<'_>) -> Option<[usize; 2]> {
    let mut fields = Fields(item.property(b"ispe")?.get(4..)?);
    Some([fields.number(4)?, fields.number(4)?]).filter(|size| !size.contains(&0))
}

/// The codec of a picture, and its configuration record.
fn codec<'a>(item: &Item<'a>) -> Result<(CodecId, &'a [u8]), Fault> {
    let (codec, record) = match &item.kind {
        b"av01" => (CodecId::AV1, b"av1C"),
        b"hvc1" => (CodecId::HEVC, b"hvcC"),
        other => {
            let kind = other.escape_ascii();
            return Err(Fault::content(format!(
                "its image is of the kind {kind}, not AV1 or HEVC"
            )));
        }
    };
    Ok((codec, item.property(record).ok_or_else(damaged)?))
}

/// The tiles of a grid, and how many are in a row.
fn grid<'a>(items: &'a Items<'a>, item: &Item<'_>) -> Option<(Vec<&'a Item<'a>>, usize)> {
    let &[_, _, rows, columns, ..] = &item.data(items.file_size)?[..] else { return None };
    let [rows, columns] = [rows, columns].map(|less_one| usize::from(less_one) + 1);
    let tiles =
        item.references(b"dimg").map(|id| items.all.get(&id)).collect::<Option<Vec<_>>>()?;
    (tiles.len() == rows * columns).then_some((tiles, columns))
}
