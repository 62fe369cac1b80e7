//! Verifying HEVC pictures against the kinds of picture hash that FFmpeg does not check.

use std::collections::BTreeMap;
use std::slice;

use ffmpeg_next::{ffi, frame};

use crate::bitstream::{PictureHash, Syntax};
use crate::error::Fault;
use crate::ffmpeg::check;
use crate::ffmpeg::unpack::PixelLayout;

/// The hashes of the pictures that have not come out yet.
pub(super) struct HashCheck {
    syntax: Syntax,
    expected: BTreeMap<i64, PictureHash>,
    has_film_grain: bool,
}

impl HashCheck {
    /// A hash covers the uncropped picture, so this turns off the decoder's own cropping.
    pub(super) fn new(syntax: Syntax, context: &mut ffi::AVCodecContext) -> Self {
        context.apply_cropping = 0;
        Self { syntax, expected: BTreeMap::new(), has_film_grain: false }
    }

    pub(super) fn note(&mut self, number: i64, packet: &[u8]) {
        if let Some(hash) = self.syntax.picture_hash(packet) {
            self.has_film_grain |= self.syntax.adds_film_grain(packet);
            self.expected.insert(number, hash);
        }
    }

    /// Crops a picture in host memory, and returns whether it matched the hash in its packet.
    pub(super) fn crop_and_verify(&mut self, picture: &mut frame::Video) -> Result<bool, Fault> {
        let hash = picture.pts().and_then(|number| self.expected.remove(&number));
        let is_right = match hash.filter(|_| !self.has_film_grain) {
            Some(hash) => has_hash(picture, &hash)?,
            None => true,
        };
        let unaligned = ffi::AV_FRAME_CROP_UNALIGNED as _;
        // SAFETY: the picture is ours.
        check(unsafe { ffi::av_frame_apply_cropping(picture.as_mut_ptr(), unaligned) })?;
        Ok(is_right)
    }

    pub(super) fn clear(&mut self) {
        self.expected.clear();
    }
}

fn has_hash(picture: &frame::Video, hash: &PictureHash) -> Result<bool, Fault> {
    let layout = PixelLayout::of(picture.format())?;
    let size = [picture.width(), picture.height()].map(|side| side as usize);
    Ok((0..layout.planes()).all(|plane| {
        let (row_bytes, rows) = layout.plane_extent(plane, size);
        // SAFETY: the plane has rows of this size, with this stride.
        let row = |y: usize| unsafe {
            let raw = picture.as_ptr();
            let start = (*raw).data[plane].offset(y as isize * (*raw).linesize[plane] as isize);
            slice::from_raw_parts(start.cast_const(), row_bytes)
        };
        hash.matches(plane, (0..rows).map(row), layout.depth().div_ceil(8) as usize)
    }))
}
