//! What the colour tags of ITU-T H.273 mean.

use std::mem::transmute;

use ffmpeg_next::ffi::{self, AVColorPrimaries, AVColorSpace, AVColorTransferCharacteristic};
use media_picture::internal::{ColourTags, Matrix};

use super::text;

/// The value of a colour tag that means "unspecified".
pub(crate) const UNSPECIFIED: u32 = 2;

/// Whether ITU-T H.273 reserves this number, or gave it a meaning that FFmpeg 5.1 lacks.
pub(super) fn is_unknown_matrix(tag: u32) -> bool {
    tag == 3 || tag > 14
}

/// Replaces with "unspecified" each tag value that the Rust enums of FFmpeg's bindings cannot hold.
pub(super) fn known_tags([matrix, primaries, transfer]: ColourTags) -> ColourTags {
    let or_unspecified = |tag, is_known| if is_known { tag } else { UNSPECIFIED };
    [
        or_unspecified(matrix, !is_unknown_matrix(matrix)),
        or_unspecified(primaries, primaries <= 12 || primaries == 22),
        or_unspecified(transfer, transfer <= 18),
    ]
}

/// FFmpeg's names for the tags; `None` for a tag that is unspecified or reserved.
pub(super) fn tag_names(tags: ColourTags) -> [Option<String>; 3] {
    let [matrix, primaries, transfer] = known_tags(tags);
    // SAFETY: the enums have these values. The names are static, or null.
    let names = unsafe {
        [
            text(ffi::av_color_space_name(transmute::<u32, AVColorSpace>(matrix))),
            text(ffi::av_color_primaries_name(transmute::<u32, AVColorPrimaries>(primaries))),
            text(ffi::av_color_transfer_name(transmute::<u32, AVColorTransferCharacteristic>(
                transfer,
            ))),
        ]
    };
    names.map(|name| name.filter(|name| name != "unknown" && name != "reserved"))
}

/// The luma and chroma matrix that a tag names, if it is one that can be converted.
pub(crate) fn chroma_matrix(tag: u32) -> Option<Matrix> {
    Some(match tag {
        1 => Matrix::BT709,
        // FCC.
        4 => Matrix::YCbCr { red: 0.30, blue: 0.11 },
        5 | 6 => Matrix::BT601,
        // SMPTE 240M.
        7 => Matrix::YCbCr { red: 0.212, blue: 0.087 },
        8 => Matrix::YCgCo,
        9 => Matrix::BT2020,
        _ => return None,
    })
}
