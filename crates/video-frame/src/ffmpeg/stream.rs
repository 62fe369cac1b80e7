//! Safe access to the fields of an `AVStream` that `ffmpeg-next` does not expose.

use ffmpeg_next::packet::side_data;
use ffmpeg_next::{Rational, Stream, ffi};
use media_picture::internal::{ColourTags, Orientation};

/// The ratio as a number, if it is positive. FFmpeg uses zero for an unknown ratio.
pub(super) fn positive(ratio: Rational) -> Option<f64> {
    (ratio.numerator() > 0 && ratio.denominator() > 0).then(|| ratio.into())
}

/// The numerator and the denominator, if both are positive. FFmpeg uses zero for an unknown ratio.
pub(super) fn positive_ratio(ratio: Rational) -> Option<[u32; 2]> {
    let sides = [ratio.numerator(), ratio.denominator()];
    sides.iter().all(|&side| side > 0).then(|| sides.map(i32::unsigned_abs))
}

/// The picture size that the container's header states; zero if unknown.
pub(super) fn declared_size(stream: &Stream<'_>) -> [usize; 2] {
    let parameters = stream.parameters();
    // SAFETY: the parameters are alive. Only these fields are read, because other fields are C
    // enums, which can hold values that are invalid for the Rust enums.
    let (width, height) = unsafe { ((*parameters.as_ptr()).width, (*parameters.as_ptr()).height) };
    [width, height].map(|size| size.max(0) as usize)
}

/// The rotation and mirroring that the container specifies for the stream's pictures.
pub(super) fn orientation(stream: &Stream<'_>) -> Option<Orientation> {
    let matrix = stream.side_data().find(|data| data.kind() == side_data::Type::DisplayMatrix);
    Orientation::from_matrix(matrix?.data())
}

pub(super) fn colour_tags(stream: &Stream<'_>) -> ColourTags {
    let parameters = stream.parameters();
    // SAFETY: the parameters are alive. These C enums may hold any number, so are read as `u32`.
    unsafe {
        let raw = parameters.as_ptr();
        [
            *(&raw const (*raw).color_space).cast(),
            *(&raw const (*raw).color_primaries).cast(),
            *(&raw const (*raw).color_trc).cast(),
        ]
    }
}

/// Entry `number` of the stream's index. For MP4, that index is the sample table.
pub(super) fn index_entry(stream: &Stream<'_>, number: usize) -> Option<ffi::AVIndexEntry> {
    let number = number.try_into().ok()?;
    // SAFETY: the stream is alive, and the entry is copied before any other call.
    unsafe { ffi::avformat_index_get_entry(stream.as_ptr().cast_mut(), number).as_ref().copied() }
}
