//! Does the jobs of `benches/video_jobs.py`, so that they are timed as TorchCodec's are: in a
//! process that is already running.
//!
//! Each line of standard input is a job, its argument, a file for the result or `-`, and the
//! videos, with tabs between them. A line on standard output says that it is done.

use std::error::Error;
use std::io;

use video_frame::{
    BatchRequest, DType, FrameFormat, Queue, Selection, Tensor, VideoDecoder, load_batch,
};

type Outcome<T> = Result<T, Box<dyn Error>>;

fn main() -> Outcome<()> {
    for line in io::stdin().lines() {
        let line = line?;
        let [job, argument, output, videos @ ..] = &Vec::from_iter(line.split('\t'))[..] else {
            return Err(format!("{line:?} is no job").into());
        };
        let result = run(job, argument, videos)?;
        if *output != "-" {
            result.save_npy(output)?;
        }
        println!("done");
    }
    Ok(())
}

fn run(job: &str, argument: &str, videos: &[&str]) -> Outcome<Tensor> {
    let (rgb, cpu) = (FrameFormat::rgb(), Queue::cpu());
    let numbers = argument.split_terminator(',').map(str::parse);
    let numbers = numbers.collect::<Result<Vec<usize>, _>>()?;
    match (job, videos, &numbers[..]) {
        ("frames", [video], indices) => {
            Ok(VideoDecoder::open(video)?.frames_at(indices, &rgb, &cpu)?)
        }
        ("walk", [video], []) => {
            let mut stream = VideoDecoder::open(video)?.stream(.., &rgb, &cpu)?;
            Ok(stream.try_fold(None, |_, frame| frame.map(Some))?.ok_or("no frames")?.data)
        }
        ("batch", _, &[count, side]) => {
            let request = |video| BatchRequest::new(video, Selection::uniform(count));
            let format = rgb.size(side, side).dtype(DType::F32).normalize_imagenet();
            let batch = load_batch(&Vec::from_iter(videos.iter().map(request)), &format, &cpu)?;
            batch.rows.into_iter().try_for_each(|row| row.map(drop))?;
            Ok(batch.data)
        }
        _ => Err(format!("{job} does not take these arguments").into()),
    }
}
