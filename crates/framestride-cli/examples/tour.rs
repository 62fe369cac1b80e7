//! The README's example. It reads `clip.mp4`.

use video_frame::{DType, FrameFormat, VideoDecoder};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let queue = vulkan_compute::default_device()?.queue()?; // or Queue::cpu()
    let video = VideoDecoder::open("clip.mp4")?;
    let format = FrameFormat::rgb().size(224, 224).dtype(DType::F32).normalize_imagenet();
    let frames = video.frames_at(&[0, 30, 60], &format, &queue)?; // [3, 3, 224, 224]
    let spectra = core_fft::rfftn(&frames, &[-2, -1])?;
    println!("{:?}", spectra.abs()?.mean([1, 2, 3])?.to_vec::<f32>()?);
    Ok(())
}
