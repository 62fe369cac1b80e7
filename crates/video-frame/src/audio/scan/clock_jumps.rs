//! Closing up the jumps of a file's clock, in step with its video.
//!
//! The clock of a broadcast may jump, and that of files which were joined starts again. Frames then
//! simply follow each other, so the sound must move by as much as they do.

use crate::ffmpeg::Packet;
use crate::ffmpeg::sound::SoundInfo;

/// A broadcast's clock has jumped if it advances by more than this many seconds, as for frames.
const MOST_BROADCAST_GAP: f64 = 10.0;
/// It has also jumped if it goes back by more than jitter and the reordering of pictures explain.
const MOST_STEP_BACK: f64 = 0.5;
/// Segments on one clock that were encoded apart overlap by their padding, which is shorter than this.
const MOST_OVERLAP_AT_JOIN: f64 = 0.1;

/// All times are in seconds.
#[derive(Default)]
pub(super) struct ClockJumps {
    /// The latest time of a picture since the video's last jump, and of the last one decoded.
    video: Option<[f64; 2]>,
    /// From the file's clock to the one without jumps.
    video_offset: f64,
    sound_offset: f64,
    /// The offset before the last timestamp, if that one made the clock jump.
    earlier_offset: Option<f64>,
    /// Whether each has had a jump that the other has not matched yet.
    video_has_jumped: bool,
    sound_has_jumped: bool,
}

impl ClockJumps {
    pub(super) fn see_picture(&mut self, packet: &Packet, info: &SoundInfo) {
        let Some((stream, tick)) =
            info.video.as_ref().filter(|(video, _)| video.index == packet.stream())
        else {
            return;
        };
        let Some(shown) = packet.pts().or(packet.dts()).map(|ticks| ticks as f64 * tick) else {
            return;
        };
        let decoded = packet.dts().map_or(shown, |ticks| ticks as f64 * tick);
        let [mut latest, last] = self.video.unwrap_or([shown, decoded]);
        // A broadcast states the times of decoding, which no reordering turns back.
        let most_step_back =
            if info.is_broadcast && packet.dts().is_some() { 0.0 } else { MOST_STEP_BACK };
        if decoded < last - most_step_back
            || info.is_broadcast && decoded > last + MOST_BROADCAST_GAP
        {
            self.video_offset += latest + 1.0 / stream.frame_rate.unwrap_or(25.0) - shown;
            (latest, self.video_has_jumped) = (shown, true);
        }
        self.video = Some([latest.max(shown), decoded]);
    }

    /// How far the timestamp of a packet of sound is after `due`, if the clock has not jumped.
    pub(super) fn step(&self, stamp: f64, due: f64) -> f64 {
        stamp + self.sound_offset - due
    }

    /// Whether the clock starts again in a transport stream that is joined on with this step.
    pub(super) fn restarts_at_join(&self, step: f64) -> bool {
        self.video_has_jumped || step < -MOST_OVERLAP_AT_JOIN
    }

    /// The time of a packet of sound, and whether the clock jumped before it. `due` is when the
    /// last packet ended. `starts_file` says that it is the first of a file that was joined on.
    pub(super) fn correct(
        &mut self,
        stamp: f64,
        due: f64,
        info: &SoundInfo,
        starts_file: bool,
    ) -> (f64, bool) {
        // A single timestamp that is far off is damage, and the clock has not jumped after all.
        let fits =
            |offset: &f64| (-MOST_STEP_BACK..MOST_BROADCAST_GAP).contains(&(stamp + offset - due));
        if let Some(earlier) = self.earlier_offset.take().filter(fits)
            && !fits(&self.sound_offset)
        {
            (self.sound_offset, self.sound_has_jumped) = (earlier, false);
        }
        let step = self.step(stamp, due);
        let video_went_on = !self.video_has_jumped
            && self.video.is_some_and(|[latest, _]| (latest - stamp).abs() < MOST_BROADCAST_GAP);
        let is_far = step < -MOST_STEP_BACK || step > MOST_BROADCAST_GAP && !video_went_on;
        let jumps = starts_file || info.is_broadcast && is_far;
        if jumps {
            self.earlier_offset = Some(self.sound_offset).filter(|_| !starts_file);
            (self.sound_offset, self.sound_has_jumped) = (due - stamp, true);
        }
        if self.sound_has_jumped && self.video_has_jumped {
            self.sound_offset = self.video_offset;
            (self.sound_has_jumped, self.video_has_jumped) = (false, false);
        }
        (stamp + self.sound_offset, jumps)
    }
}
