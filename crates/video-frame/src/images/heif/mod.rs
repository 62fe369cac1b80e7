//! AVIF and HEIC, which keep pictures of AV1 and HEVC in the same container, HEIF.
//!
//! FFmpeg's support for that container depends on its version, and no version assembles tiles or
//! alpha. So the boxes are parsed here, and FFmpeg is given only the coded pictures.

mod chroma;
mod items;
mod still;
mod track;
mod transform;

use std::collections::BTreeSet;

use core_tensor::{DType, Queue, Tensor};
use media_picture::internal::ImageMetadata;

use self::items::{Item, Items, boxes, find};
use self::still::Still;
use self::track::Animation;
use crate::Selection;
use crate::error::Fault;

const BRANDS: [(&str, &[&[u8; 4]]); 2] = [
    ("avif", &[b"avif", b"avis"]),
    ("heic", &[b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"]),
];

/// `avif` or `heic`, if the file is either.
pub(super) fn format(file: &[u8]) -> Option<&'static str> {
    let (_, listed) = boxes(file).next().filter(|(kind, _)| *kind == b"ftyp")?;
    let is_listed = |brand: &&[u8; 4]| listed.as_chunks().0.contains(*brand);
    BRANDS.iter().find(|(_, brands)| brands.iter().any(is_listed)).map(|&(name, _)| name)
}

/// The main image as `[height, width, channels]`, with high dynamic range tone-mapped.
pub(super) fn first_frame(file: &[u8]) -> Result<Tensor, Fault> {
    match Items::parse(file) {
        Some(items) => Still::new(&items, items.primary)?.decode(true),
        None if has_tracks(file) => {
            Ok(Animation::open(file, None)?.decode(0.into(), true)?.select(0, 0)?)
        }
        None => Err(damaged()),
    }
}

/// Decodes an animation or a burst to `[frames, height, width, channels]`, without tone mapping.
pub(super) fn frames(file: &[u8]) -> Result<Tensor, Fault> {
    let items = Items::parse(file);
    if has_tracks(file) {
        let animation = Animation::open(file, items.as_ref().map(primary))?;
        return Ok(animation.decode(Selection::from(..), false)?.contiguous()?);
    }
    let items = items.ok_or_else(damaged)?;
    let stills = burst(&items)?;
    let first = stills[0].decode(false)?.unsqueeze(0)?;
    if stills.len() == 1 {
        return Ok(first.contiguous()?);
    }
    let shape = [&[stills.len()], &first.shape()[1..]].concat();
    let all = Tensor::empty(&shape, first.dtype(), &Queue::cpu())?;
    first.copy_into(&all.slice(0, 0..1, 1)?)?;
    for (at, still) in stills.iter().enumerate().skip(1) {
        still.decode(false)?.copy_into(&all.select(0, at)?)?;
    }
    Ok(all)
}

/// The metadata of the tensor that [`frames`] returns.
pub(super) fn metadata(file: &[u8], format: &'static str) -> Result<ImageMetadata, Fault> {
    let items = Items::parse(file);
    let cover = items.as_ref().map(primary);
    let (shape, bit_depth) = if has_tracks(file) {
        let animation = Animation::open(file, cover)?;
        (animation.shape()?, animation.bit_depth)
    } else {
        let stills = burst(items.as_ref().ok_or_else(damaged)?)?;
        ([&[stills.len()][..], &stills[0].shape()?].concat(), stills[0].bit_depth())
    };
    let [num_frames, height, width, channels] = shape[..] else { unreachable!("it has 4 axes") };
    let rotation = cover.and_then(transform::rotation);
    Ok(ImageMetadata { format, size: [width, height], channels, bit_depth, num_frames, rotation })
}

fn has_tracks(file: &[u8]) -> bool {
    find(file, b"moov").is_some()
}

fn primary<'a>(items: &'a Items<'a>) -> &'a Item<'a> {
    &items.all[&items.primary]
}

/// The main image and all other images of the same shape, except for thumbnails, tiles and
/// auxiliary images.
fn burst<'a>(items: &'a Items<'a>) -> Result<Vec<Still<'a>>, Fault> {
    /// Each image searches all items for its alpha, which is quadratic, so the number of images is
    /// limited.
    const MAX_IMAGES: usize = 4096;
    let parts = BTreeSet::from_iter(items.all.values().flat_map(|item| item.references(b"dimg")));
    let is_self_contained = |&(id, item): &(&usize, &Item<'_>)| {
        let serves_another = item.references(b"thmb").chain(item.references(b"auxl")).count() > 0;
        let is_picture = [b"av01", b"hvc1", b"grid"].contains(&&item.kind);
        *id == items.primary
            || is_picture && !item.is_hidden && !serves_another && !parts.contains(id)
    };
    let ids = Vec::from_iter(items.all.iter().filter(is_self_contained).map(|(&id, _)| id));
    if ids.len() > MAX_IMAGES {
        return Err(Fault::content(format!("it has more than {MAX_IMAGES} images")));
    }
    let look = |still: &Still<'_>| Ok::<_, Fault>((still.shape()?, still.bit_depth()));
    let wanted = look(&Still::new(items, items.primary)?)?;
    let mut stills = Vec::new();
    for id in ids {
        let still = Still::new(items, id)?;
        if look(&still)? == wanted {
            stills.push(still);
        }
    }
    Ok(stills)
}

/// Quantises floats from 0 to 1 to integers: 16 bits if `is_deep`, and otherwise 8.
fn quantise(pixels: Tensor, is_deep: bool) -> Result<Tensor, Fault> {
    let (white, dtype) = if is_deep { (65535.0, DType::U16) } else { (255.0, DType::U8) };
    if pixels.dtype() == dtype {
        return Ok(pixels);
    }
    // The cast truncates and saturates.
    Ok(pixels.mul(white)?.add(0.5)?.cast(dtype)?)
}

fn damaged() -> Fault {
    Fault::content("it is cut short, or damaged")
}
