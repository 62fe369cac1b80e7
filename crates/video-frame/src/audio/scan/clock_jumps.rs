//! Removing discontinuities from a file's clock, consistently with its video.
//!
//! The clock of a broadcast may jump, and in concatenated files it restarts. The video's frames
//! then simply follow each other, so the sound must be shifted by the same amount.

use crate::ffmpeg::Packet;
use crate::ffmpeg::sound::SoundInfo;
use crate::index::MAX_BROADCAST_GAP;

/// A step back by more than this many seconds is a discontinuity too, since jitter and picture
/// reordering cannot explain it.
const MAX_STEP_BACK: f64 = 0.5;
/// Separately encoded segments on a shared clock overlap by their padding, which is shorter than
/// this many seconds.
const MAX_OVERLAP_AT_JOIN: f64 = 0.1;

/// All times are in seconds.
#[derive(Default)]
pub(super) struct ClockJumps {
    /// The latest presentation time since the video's last jump, and the decoding time of its last
    /// picture.
    video: Option<[f64; 2]>,
    /// The offsets that convert the file's timestamps to the continuous clock.
    video_offset: f64,
    sound_offset: f64,
    /// The previous `sound_offset`, if the last timestamp caused a jump.
    earlier_offset: Option<f64>,
    /// Whether the video, or the sound, has had a jump that the other has not matched yet.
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
        // A broadcast has decoding timestamps, which never go back because of reordering.
        let most_step_back =
            if info.is_broadcast && packet.dts().is_some() { 0.0 } else { MAX_STEP_BACK };
        if decoded < last - most_step_back
            || info.is_broadcast && decoded > last + MAX_BROADCAST_GAP
        {
            self.video_offset += latest + 1.0 / stream.frame_rate.unwrap_or(25.0) - shown;
            (latest, self.video_has_jumped) = (shown, true);
        }
        self.video = Some([latest.max(shown), decoded]);
    }

    /// How far an audio timestamp is after `due`, assuming that the clock has not jumped.
    pub(super) fn step(&self, stamp: f64, due: f64) -> f64 {
        stamp + self.sound_offset - due
    }

    /// Whether the clock restarts at a join of two transport streams, given the `step` in its
    /// timestamps.
    pub(super) fn restarts_at_join(&self, step: f64) -> bool {
        self.video_has_jumped || step < -MAX_OVERLAP_AT_JOIN
    }

    /// Returns the corrected time of an audio packet, and whether the clock jumped before it. `due`
    /// is when the previous packet ended. `starts_file` says that the packet is the first of a
    /// concatenated file.
    pub(super) fn correct(
        &mut self,
        stamp: f64,
        due: f64,
        info: &SoundInfo,
        starts_file: bool,
    ) -> (f64, bool) {
        // If only one timestamp was far off, it was damaged, and the jump that it caused is undone.
        let fits =
            |offset: &f64| (-MAX_STEP_BACK..MAX_BROADCAST_GAP).contains(&(stamp + offset - due));
        if let Some(earlier) = self.earlier_offset.take().filter(fits)
            && !fits(&self.sound_offset)
        {
            (self.sound_offset, self.sound_has_jumped) = (earlier, false);
        }
        let step = self.step(stamp, due);
        let video_went_on = !self.video_has_jumped
            && self.video.is_some_and(|[latest, _]| (latest - stamp).abs() < MAX_BROADCAST_GAP);
        let is_far = step < -MAX_STEP_BACK || step > MAX_BROADCAST_GAP && !video_went_on;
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
