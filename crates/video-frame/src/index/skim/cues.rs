//! Dividing a Matroska file among threads at the clusters that its cues point to.
//!
//! Cues list only key frames, and do not say how many frames lie between them, so they cannot
//! replace a scan. A cue is trusted as a starting point only once the previous stretch has ended
//! exactly there.

use std::ops::Range;

/// To end at a cue, a stretch may grow to at most this many times the usual length.
const MAX_LENGTHS: u64 = 4;

/// Returns up to `count` consecutive stretches of about `len` bytes, from the start of `rest`. Each
/// but the last ends at one of `cues`, which must be ascending.
pub(super) fn divide(rest: Range<u64>, cues: &[u64], len: u64, count: usize) -> Vec<Range<u64>> {
    let (mut stretches, mut start) = (Vec::new(), rest.start);
    while start < rest.end && stretches.len() < count {
        let next = cues.get(cues.partition_point(|&cue| cue < start + len));
        let Some(&cue) = next.filter(|&&cue| cue < rest.end.min(start + MAX_LENGTHS * len)) else {
            stretches.push(start..rest.end.min(start + len));
            break;
        };
        stretches.push(start..cue);
        start = cue;
    }
    stretches
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stretch_starts_only_at_a_cue() {
        let cues = [5, 9, 16, 20, 31, 90, 200];
        assert_eq!(divide(5..150, &cues, 10, 8), [5..16, 16..31, 31..41]);
        assert_eq!(divide(5..150, &cues, 10, 2), [5..16, 16..31]);
        assert_eq!(divide(70..95, &cues, 10, 8), [70..90, 90..95]);
        assert_eq!(divide(150..150, &cues, 10, 8), []);
    }
}
