//! Streams that an editor has cut and joined without re-encoding.

use std::fs;

use test_support::Clips;
use video_frame::{Error, FrameFormat, Queue, Selection, VideoDecoder};

use crate::{H264, HEVC};

fn frame(video: &VideoDecoder, index: usize) -> Result<Vec<u8>, Error> {
    Ok(video.frames_at(&[index], &FrameFormat::rgb(), &Queue::cpu())?.to_vec()?)
}

#[test]
fn pictures_that_lead_an_open_group_after_a_splice_are_errors() {
    let clips = Clips::default();
    let h264 = format!("{H264} -g 14 -x264-params open-gop=1");
    let cavlc = [format!("{h264}:cabac=0"), format!("{h264}:cabac=0:interlaced=1:slices=2")];
    for codec in [h264, format!("{HEVC}:keyint=14")].into_iter().chain(cavlc) {
        let whole = VideoDecoder::open(clips.encode("whole.mp4", 70, &codec)).unwrap();
        let originals = Vec::from_iter((0..70).map(|index| frame(&whole, index).unwrap()));
        let flags = clips.ffmpeg("-i whole.mp4 -c copy -f framecrc -");
        let packets = String::from_utf8(flags).unwrap();
        let packets = packets.lines().filter(|line| !line.starts_with('#')).enumerate();
        let keys = Vec::from_iter(packets.filter(|(_, line)| !line.contains("F=")).map(|of| of.0));
        for name in ["cut.mp4", "cut.mkv"] {
            let (first, last) = (keys[1], keys[3] - 1);
            clips.ffmpeg(&format!(
                "-i whole.mp4 -c copy -bsf:v noise=drop=between(n\\,{first}\\,{last}) {name}"
            ));
            let cut = VideoDecoder::open(clips.path(name)).unwrap();
            let (count, mut refused) = (cut.metadata().num_frames, 0);
            for index in 0..count {
                match frame(&cut, index) {
                    Ok(pixels) => assert!(originals.contains(&pixels), "{codec}: {name}: {index}"),
                    Err(Error::Frame { .. }) => refused += 1,
                    Err(other) => panic!("{other}"),
                }
            }
            // A sequential read passes through the splice with one decoder.
            let walk = cut.stream(.., &FrameFormat::rgb(), &Queue::cpu()).unwrap();
            let walked =
                walk.map(|batch| batch.ok().map(|batch| batch.data.to_vec::<u8>().unwrap()));
            assert!(walked.eq((0..count).map(|index| frame(&cut, index).ok())), "{codec}: {name}");
            assert!((1..=4).contains(&refused), "{codec}: {name}: {refused}");
            assert!(cut.frames(.., &FrameFormat::rgb(), &Queue::cpu()).is_err(), "{codec}: {name}");
        }
    }
}

#[test]
fn av1_counts_its_frames_from_a_first_key_that_is_hidden() {
    let clips = Clips::default();
    clips.encode(
        "hidden.webm",
        40,
        "-c:v libaom-av1 -cpu-used 8 -aom-params enable-keyframe-filtering=2",
    );
    clips.encode("plain.webm", 10, "-c:v libaom-av1 -cpu-used 8");
    fs::write(clips.path("list"), "file hidden.webm\nfile plain.webm").unwrap();
    clips.ffmpeg("-f concat -i list -c copy -copyinkf joined.webm");
    let [hidden, joined] =
        ["hidden.webm", "joined.webm"].map(|name| VideoDecoder::open(clips.path(name)).unwrap());
    assert_eq!(joined.indices(Selection::key_frames()).unwrap(), [0, 40]);
    assert!(frame(&joined, 7).unwrap() == frame(&hidden, 7).unwrap());
}

#[test]
fn h264_that_lacks_a_reference_picture_is_an_error_with_either_coder() {
    let clips = Clips::default();
    for coder in ["cabac", "cavlc"] {
        let whole = clips.encode("whole.mp4", 24, &format!("{H264} -bf 0 -coder {coder}"));
        clips.ffmpeg("-i whole.mp4 -c copy -bsf:v noise=drop=eq(n\\,5) cut.mp4");
        let [whole, cut] =
            [whole, clips.path("cut.mp4")].map(|path| VideoDecoder::open(path).unwrap());
        for index in 0..23 {
            let original = frame(&whole, index + usize::from(index >= 5)).unwrap();
            let expected = Some(original).filter(|_| !(5..11).contains(&index));
            assert!(frame(&cut, index).ok() == expected, "{coder}: {index}");
        }
    }
}
