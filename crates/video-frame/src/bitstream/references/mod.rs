//! Finding which pictures each picture is predicted from, and thinning a stream, which means
//! removing the pictures that are not needed.
//!
//! A thinned stream is still valid, so any decoder outputs its pictures bit for bit as before, and
//! still reports a missing reference. A parser returns `None` for anything that it does not fully
//! understand, or that no valid stream has. Every picture is then decoded.

mod av1;
mod h264;
mod hevc;

use super::Syntax;
use crate::ffmpeg::CodecId;

/// One coded picture. Pictures are numbered in decoding order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Picture {
    /// Its packet, counted from the first packet that was parsed.
    pub(crate) packet: usize,
    /// The earlier pictures that it cannot be decoded without.
    pub(crate) needs: Vec<usize>,
    /// The size of its coded samples; zero if it only displays an earlier picture.
    pub(crate) bytes: usize,
    /// Whether it is the picture that its packet outputs.
    pub(crate) is_shown: bool,
}

/// What thinning does to a packet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Edit {
    Keep,
    Drop,
    Replace(Vec<u8>),
}

/// The parsed headers of consecutive packets, of which the first is a key frame.
pub(crate) trait Headers {
    fn pictures(&self) -> &[Picture];

    /// An edit for each packet, which leaves a stream of only the `kept` pictures. Those must
    /// include the first picture, and every picture that a kept one needs.
    fn thin(&self, kept: &[bool]) -> Option<Vec<Edit>>;
}

/// Whether [`read`] supports this codec. A VP9 picture takes motion vectors from the previously
/// decoded picture, whatever its references are, so almost nothing could be dropped.
pub(crate) fn can_read(codec: CodecId) -> bool {
    matches!(codec, CodecId::AV1 | CodecId::H264 | CodecId::HEVC)
}

/// Parses the headers of `packets`. `configuration` is the container's record, and the first packet
/// must carry any newer parameter sets.
pub(crate) fn read<'a>(
    codec: CodecId,
    configuration: &[u8],
    packets: &[&'a [u8]],
) -> Option<Box<dyn Headers + 'a>> {
    match codec {
        CodecId::AV1 => av1::read(configuration, packets),
        CodecId::H264 => h264::read(Syntax::h264(configuration), configuration, packets),
        CodecId::HEVC => hevc::read(Syntax::hevc(configuration), configuration, packets),
        _ => None,
    }
}

/// What headers reveal about a picture that FFmpeg decodes without an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    /// As after a splice in an open GOP. FFmpeg synthesises such a reference.
    MissingReference,
    DamagedHeader,
}

/// Follows a run packet by packet, to detect flawed pictures. It passes a picture that it does not
/// understand, and starts afresh after it.
pub(crate) trait Continuity: Send {
    /// The flaw of the next packet's picture.
    fn flaw(&mut self, packet: &[u8]) -> Option<Flaw>;
}

/// `configuration` is as for [`read`]. AV1 needs no such check, because its decoder reports a
/// missing reference.
pub(crate) fn continuity(codec: CodecId, configuration: &[u8]) -> Option<Box<dyn Continuity>> {
    match codec {
        CodecId::H264 => h264::continuity(Syntax::h264(configuration), configuration),
        CodecId::HEVC => hevc::continuity(Syntax::hevc(configuration), configuration),
        _ => None,
    }
}

/// For each picture, whether it `is_wanted` or something that is wanted depends on it.
pub(crate) fn closure(pictures: &[Picture], is_wanted: impl Fn(&Picture) -> bool) -> Vec<bool> {
    let mut kept = Vec::from_iter(pictures.iter().map(is_wanted));
    for (at, picture) in pictures.iter().enumerate().rev() {
        if kept[at] {
            picture.needs.iter().for_each(|&needed| kept[needed] = true);
        }
    }
    kept
}
