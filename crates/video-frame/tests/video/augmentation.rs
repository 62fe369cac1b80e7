//! Random resized crops and random flips, which are drawn separately for each clip.

use std::collections::BTreeSet;
use std::fs;

use test_support::Clips;
use video_frame::{
    BatchRequest, ClipSampler, Crop, FrameFormat, FrameLayout, Interpolation, OnError, Queue,
    RandomResizedCrop, Tensor, VideoDecoder, load_batch, load_batch_list,
};

use crate::{H264, queues};

fn bytes(tensor: &Tensor) -> Vec<u8> {
    tensor.to_vec().unwrap()
}

/// A lossless 96x64 video in which each pixel's red is its column and its green is its row.
fn coordinates(clips: &Clips, aspect: &str) -> VideoDecoder {
    let source = format!("color=s=96x64:d=0.8,format=gbrp,geq=r=X:g=Y:b=N,setsar={aspect}");
    clips.ffmpeg(&format!("-f lavfi -i {source} -c:v ffv1 -pix_fmt bgr0 coordinates.mkv"));
    VideoDecoder::open(clips.path("coordinates.mkv")).unwrap()
}

/// The crop and the flips that were applied to a clip.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct View {
    corner: [usize; 2],
    size: [usize; 2],
    flips: [bool; 2],
}

/// Recovers the views of `count` clips of [`coordinates`]. The format must not shrink the picture.
fn views(video: &VideoDecoder, format: FrameFormat, count: usize) -> Vec<View> {
    let format = format.interpolation(Interpolation::Nearest).layout(FrameLayout::Nhwc);
    let data = video.frames(ClipSampler::regular(count), &format, &Queue::cpu()).unwrap().data;
    let view = |clip: usize| {
        let pixels = bytes(&data.select(0, clip).unwrap());
        let ends = [0, 1].map(|axis| [pixels[axis], pixels[pixels.len() - 3 + axis]]);
        View {
            corner: ends.map(|[first, last]| first.min(last).into()),
            size: ends.map(|[first, last]| usize::from(first.abs_diff(last)) + 1),
            flips: ends.map(|[first, last]| first > last),
        }
    };
    (0..count).map(view).collect()
}

fn augmented(width: usize, height: usize, seed: u64) -> FrameFormat {
    (FrameFormat::rgb().random_resized_crop(RandomResizedCrop::new(width, height, seed)))
        .random_flip_horizontal(0.5, seed)
        .random_flip_vertical(0.5, seed)
}

#[test]
fn each_clip_is_its_own_box_resized_and_flipped() {
    // The clips overlap, and there are more of them than the converter caches recipes for.
    let (clips, count) = (Clips::default(), 40);
    let views = views(&coordinates(&clips, "1"), augmented(96, 64, 5), count);
    assert!(BTreeSet::from_iter(&views).len() > count / 2);
    assert_eq!(BTreeSet::from_iter(views.iter().map(|view| view.flips)).len(), 4);

    let video = VideoDecoder::open(clips.encode("clip.mp4", 20, H264)).unwrap();
    for queue in queues() {
        let sampler = ClipSampler::regular(count).frames(3).stride(2);
        let frames = video.frames(sampler, &augmented(30, 40, 5), &queue).unwrap();
        for (clip, &View { corner: [x, y], size: [width, height], flips }) in
            views.iter().enumerate()
        {
            let fixed = FrameFormat::rgb().crop(Crop::at(x, y, width, height)).size(30, 40);
            let fixed = fixed.flip_horizontal(flips[0]).flip_vertical(flips[1]);
            let expected = video.frames_at(&frames.indices[3 * clip..][..3], &fixed, &queue);
            let own = frames.data.select(0, clip).unwrap();
            assert!(bytes(&own) == bytes(&expected.unwrap()), "clip {clip}");
        }
    }
}

#[test]
fn a_box_lies_in_an_earlier_crop_and_has_the_displayed_ratio() {
    let clips = Clips::default();
    let square = RandomResizedCrop::new(96, 64, 1).scale(0.25..=0.25).ratio(1.0..=1.0);
    let format = FrameFormat::rgb().crop(Crop::at(40, 20, 32, 32)).random_resized_crop(square);
    for (aspect, size) in [("1", [16, 16]), ("4", [8, 32]), ("1/4", [32, 8])] {
        for view @ View { corner: [x, y], .. } in
            views(&coordinates(&clips, aspect), format.clone(), 20)
        {
            assert_eq!(view.size, size, "{aspect}");
            assert!(x >= 40 && x + size[0] <= 72 && y >= 20 && y + size[1] <= 52, "{view:?}");
        }
    }
}

#[test]
fn uneven_bars_are_flipped_with_their_clip() {
    let clips = Clips::default();
    let video = VideoDecoder::open(clips.encode("clip.mp4", 2, H264)).unwrap();
    let boxed = FrameFormat::rgb().letterbox(24, 19).padding([1, 2, 3]);
    for queue in queues() {
        let fixed = [false, true].map(|is_flipped| {
            let format = boxed.clone().flip_vertical(is_flipped);
            bytes(&video.frames_at(&[0, 1], &format, &queue).unwrap())
        });
        let format = boxed.clone().random_flip_vertical(0.5, 0);
        let frames = video.frames(ClipSampler::regular(16).frames(2), &format, &queue).unwrap();
        let pixels = bytes(&frames.data);
        let kinds = BTreeSet::from_iter(pixels.chunks(fixed[0].len()));
        assert!(kinds == BTreeSet::from_iter(fixed.iter().map(|pixels| &pixels[..])));
    }
}

#[test]
fn the_draws_are_the_same_however_a_selection_is_read() {
    let clips = Clips::default();
    let (video, format, cpu) = (coordinates(&clips, "1"), augmented(12, 8, 9), Queue::cpu());
    let sampler = ClipSampler::regular(5).frames(2);
    let whole = video.frames(sampler.clone(), &format, &cpu).unwrap();
    let streamed = |selection: video_frame::Selection| -> Vec<u8> {
        let stream = video.stream(selection, &format, &cpu).unwrap().batch_size(2);
        stream.flat_map(|batch| bytes(&batch.unwrap().data)).collect()
    };
    assert!(streamed(sampler.into()) == bytes(&whole.data));
    for clip in 0..5 {
        let (indices, format) = (&whole.indices[2 * clip..][..2], format.clone().skip_clips(clip));
        let alone = video.frames_at(indices, &format, &cpu).unwrap();
        assert!(bytes(&alone) == bytes(&whole.data.select(0, clip).unwrap()));
    }
    // A selection without clips counts as one clip, so all its frames get the same draw.
    let frames = streamed([3; 5].into());
    assert_eq!(BTreeSet::from_iter(frames.chunks(3 * 8 * 12)).len(), 1);
}

#[test]
fn a_row_of_a_batch_adds_its_number_to_the_seeds_unless_it_has_its_own_format() {
    let clips = Clips::default();
    let (video, format, cpu) = (coordinates(&clips, "1"), augmented(12, 8, 9), Queue::cpu());
    let mut requests = vec![BatchRequest::of(&video, [1, 2]); 6];
    requests.push(BatchRequest::of(&video, [1, 2]).format(format.clone()));
    let batch = load_batch(&requests, &format, &cpu).unwrap();
    let list = load_batch_list(&requests, &format, &cpu, OnError::Fail).unwrap();
    for rows in [batch.rows, list.rows] {
        for (row, seed) in rows.into_iter().zip((9..15).chain([9])) {
            let expected = video.frames_at(&[1, 2], &augmented(12, 8, seed), &cpu).unwrap();
            assert!(bytes(&row.unwrap().data) == bytes(&expected), "{seed}");
        }
    }
}

#[test]
fn a_box_keeps_its_share_of_a_picture_whose_size_changes() {
    let (clips, mut joined) = (Clips::default(), Vec::new());
    for size in ["96x64", "64x192"] {
        let source = format!("color=s={size}:d=0.04,format=gbrp,geq=r=96*X/W:g=64*Y/H:b=0");
        clips.ffmpeg(&format!("-f lavfi -i {source} -c:v libx264rgb -qp 0 part.h264"));
        joined.extend(fs::read(clips.path("part.h264")).unwrap());
    }
    fs::write(clips.path("joined.h264"), joined).unwrap();
    let video = VideoDecoder::open(clips.path("joined.h264")).unwrap();
    let frames =
        video.frames(ClipSampler::regular(8).frames(2), &augmented(8, 8, 2), &Queue::cpu());
    let data = frames.unwrap().data;
    let [first, later] = [0, 1].map(|frame| bytes(&data.select(1, frame).unwrap()));
    // One pixel of the second picture spans 1.5 levels, and both videos round their levels.
    assert!(first.iter().zip(later).all(|(first, later)| first.abs_diff(later) <= 2));
}

#[test]
fn draws_that_make_no_sense_are_refused() {
    let clips = Clips::default();
    let (video, crop) = (coordinates(&clips, "1"), RandomResizedCrop::new(8, 8, 0));
    let cropped = |crop| FrameFormat::rgb().random_resized_crop(crop);
    for (format, cause) in [
        (cropped(RandomResizedCrop::new(8, 0, 0)), "no pixels"),
        (cropped(crop.scale(0.9..=0.1)), "scale"),
        (cropped(crop.scale(8.0..=100.0)), "not 8 to 100"),
        (cropped(crop.scale(0.0..=0.0)), "scale"),
        (cropped(crop.ratio(0.0..=1.0)), "ratio"),
        (cropped(crop.ratio(1.0..=f64::INFINITY)), "ratio"),
        (cropped(crop.ratio(f64::NAN..=1.0)), "ratio"),
        (FrameFormat::rgb().random_flip_horizontal(1.5, 0), "not 1.5"),
        (FrameFormat::rgb().random_flip_vertical(f64::NAN, 0), "not NaN"),
    ] {
        let message = video.frames_at(&[0], &format, &Queue::cpu()).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
