//! Frame formats, and decoding into the caller's tensor.

use test_support::Clips;
use video_frame::{DType, FrameFormat, FrameLayout, Queue, Tensor, VideoDecoder};

use crate::{H264, queues, vulkan};

const INDICES: [usize; 3] = [17, 2, 17];

fn video(clips: &Clips) -> VideoDecoder {
    VideoDecoder::open(clips.encode("clip.mp4", 20, H264)).unwrap()
}

fn sevens(shape: &[usize], dtype: DType, queue: &Queue) -> Tensor {
    let tensor = Tensor::empty(shape, dtype, queue).unwrap();
    queue.fill(tensor.buffer(), 7).unwrap();
    tensor
}

fn is_untouched(tensor: &Tensor) -> bool {
    let mut bytes = vec![0; tensor.buffer().len()];
    tensor.queue().download(tensor.buffer(), &mut bytes).unwrap();
    bytes.iter().all(|&byte| byte == 7)
}

#[test]
fn frames_fill_a_view_and_nothing_around_it() {
    let clips = Clips::default();
    let (video, format) = (video(&clips), FrameFormat::rgb().size(40, 30));
    for queue in queues() {
        let batch = sevens(&[3, 3, 30, 80], DType::U8, &queue);
        let [even, odd] = [0, 1].map(|start| batch.slice(3, start.., 2).unwrap());
        video.frames_at_into(&INDICES, &format, &queue, &odd).unwrap();
        let expected = video.frames_at(&INDICES, &format, &queue).unwrap();
        assert_eq!(odd.to_vec::<u8>().unwrap(), expected.to_vec::<u8>().unwrap());
        assert!(is_untouched(&even.contiguous().unwrap()));
    }
}

#[test]
fn nhwc_holds_the_values_of_nchw() {
    let clips = Clips::default();
    let video = video(&clips);
    for queue in queues() {
        let frames = |layout| video.frames_at(&INDICES, &FrameFormat::rgb().layout(layout), &queue);
        let nhwc = frames(FrameLayout::Nhwc).unwrap();
        assert!(nhwc.shape() == [3, 64, 96, 3] && nhwc.layout().is_contiguous());
        let nchw = frames(FrameLayout::Nchw).unwrap().permute(&[0, 2, 3, 1]).unwrap();
        assert_eq!(nhwc.to_vec::<u8>().unwrap(), nchw.to_vec::<u8>().unwrap());
    }
}

#[test]
fn a_wrong_destination_is_refused_untouched_with_expected_and_actual() {
    let clips = Clips::default();
    let (video, shape) = (video(&clips), [3, 3, 64, 96]);
    let refuse = |queue: &Queue, destination: Tensor, expected: &str| {
        let outcome = video.frames_at_into(&INDICES, &FrameFormat::rgb(), queue, &destination);
        assert_eq!(outcome.unwrap_err().to_string(), format!("frames: {expected}"));
        assert!(is_untouched(&destination));
    };
    for queue in queues() {
        let nhwc = sevens(&[3, 64, 96, 3], DType::U8, &queue);
        refuse(&queue, nhwc, "expected shape [3, 3, 64, 96], got [3, 64, 96, 3]");
        refuse(&queue, sevens(&shape, DType::F32, &queue), "expected dtype u8, got f32");
        let repeated = sevens(&shape[1..], DType::U8, &queue).expand(&shape).unwrap();
        refuse(&queue, repeated, "the destination overlaps itself");
    }
    let Some(gpu) = vulkan() else { return };
    let (cpu, name) = (Queue::cpu(), gpu.device());
    refuse(&cpu, sevens(&shape, DType::U8, &gpu), &format!("expected device cpu, got {name}"));
    refuse(&gpu, sevens(&shape, DType::U8, &cpu), &format!("expected device {name}, got cpu"));
}

#[test]
fn a_destination_that_this_thread_is_reading_is_an_error_and_no_hang() {
    let clips = Clips::default();
    let destination = sevens(&[3, 3, 64, 96], DType::U8, &Queue::cpu());
    let _held = destination.elements::<u8>().unwrap();
    let outcome =
        video(&clips).frames_at_into(&INDICES, &FrameFormat::rgb(), &Queue::cpu(), &destination);
    assert!(outcome.unwrap_err().to_string().contains("drop the guard"));
}

#[test]
fn a_format_that_makes_no_sense_is_refused() {
    let clips = Clips::default();
    let (video, floats) = (video(&clips), FrameFormat::rgb().dtype(DType::F32));
    for (format, cause) in [
        (FrameFormat::rgb().size(0, 5), "no pixels"),
        (FrameFormat::rgb().size(usize::MAX, 2), "beyond the limit picture_pixels"),
        (FrameFormat::rgb().dtype(DType::I32), "not i32"),
        (FrameFormat::rgb().normalize_imagenet(), "not u8"),
        (floats.clone().normalize([0.0; 3], [1.0, 0.0, 1.0]), "cannot normalise"),
        (floats.normalize([f32::NAN; 3], [1.0; 3]), "cannot normalise"),
    ] {
        let message = video.frames_at(&[0], &format, &Queue::cpu()).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
