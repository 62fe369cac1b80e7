//! FFmpeg's seek index of key frames, which is loaded from the container's own index.

use ffmpeg_next::ffi;

use super::Demuxer;
use crate::error::{Fault, unless_damaged};
use crate::ffmpeg::SeekTarget;
use crate::ffmpeg::stream::index_entry;

impl Demuxer {
    /// The position and the timestamp of the first key frame in the container's own index.
    pub(crate) fn first_listed_key(&mut self) -> Result<Option<(i64, i64)>, Fault> {
        Ok(self.listed_keys()?.next())
    }

    /// The positions of the clusters in a Matroska file's cues, in ascending order.
    pub(crate) fn cued_clusters(&mut self) -> Result<Vec<u64>, Fault> {
        let positions = self.listed_keys()?.filter_map(|(position, _)| position.try_into().ok());
        let mut positions = Vec::from_iter(positions);
        positions.sort_unstable();
        Ok(positions)
    }

    /// Adds Matroska clusters to the seek index, each with the timestamp of a key frame in it.
    /// Without cues, the demuxer would otherwise read the file up to the target of its first seek.
    pub(crate) fn learn_keys(&mut self, keys: &[(u64, i64)]) {
        for &(position, timestamp) in keys {
            // SAFETY: the stream is alive and ours. A failure only makes a seek slower.
            unsafe {
                let (stream, flags) = (self.stream().as_ptr().cast_mut(), ffi::AVINDEX_KEYFRAME);
                ffi::av_add_index_entry(stream, position as i64, timestamp, 0, 0, flags);
            }
        }
    }

    fn listed_keys(&mut self) -> Result<impl Iterator<Item = (i64, i64)>, Fault> {
        // Some demuxers load their index only on a seek, and only if the target is not time 0.
        unless_damaged(self.seek(SeekTarget::Timestamp(1)))?;
        let stream = self.stream();
        let entry = move |number| index_entry(&stream, number);
        let keys =
            (0..).map_while(entry).filter(|entry| entry.flags() & ffi::AVINDEX_KEYFRAME != 0);
        Ok(keys.map(|key| (key.pos, key.timestamp)))
    }
}
