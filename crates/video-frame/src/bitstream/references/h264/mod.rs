//! The references of H.264 pictures. Section numbers are those of ITU-T H.264.
//!
//! A picture needs the pictures in the active part of its slices' reference lists. A stream is
//! thinned only if it has whole frames, CABAC, no long-term references and no gaps in `frame_num`.

mod buffer;
mod continuity;
mod numbering;
mod parameters;
mod reader;
mod slice_header;
#[cfg(test)]
mod tests;
mod thinning;

use self::buffer::Entry;
pub(super) use self::continuity::continuity;
use self::numbering::Numbers;
use self::reader::Reader;
use self::slice_header::{PictureHeader, SliceHeader};
use super::{Edit, Headers, Picture};
use crate::bitstream::Syntax;

/// The parsed packets. Each packet has one picture, so packets and pictures have the same numbers.
struct Stream<'a> {
    syntax: Syntax,
    pictures: Vec<Picture>,
    packets: Vec<AccessUnit<'a>>,
}

/// The units of one packet.
struct AccessUnit<'a> {
    /// Each unit, and its header if it is a slice.
    units: Vec<(&'a [u8], Option<Slice>)>,
    header: PictureHeader,
    numbers: Numbers,
}

struct Slice {
    header: SliceHeader,
    /// The reference lists; `None` if they may include a picture from before the first packet.
    lists: Option<Vec<Vec<Entry>>>,
}

pub(super) fn read<'a>(
    syntax: Syntax,
    configuration: &[u8],
    packets: &[&'a [u8]],
) -> Option<Box<dyn Headers + 'a>> {
    Some(Box::new(Reader::read(syntax, configuration, packets)?))
}

impl Headers for Stream<'_> {
    fn pictures(&self) -> &[Picture] {
        &self.pictures
    }

    fn thin(&self, kept: &[bool]) -> Option<Vec<Edit>> {
        thinning::thin(self, kept)
    }
}
