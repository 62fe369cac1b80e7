//! What the `ffmpeg` program plays from start to end, converted to RGB by the formula in `f64`.

use test_support::Clips;
use video_frame::{DType, FrameFormat, Queue, VideoDecoder};

/// A few roundings in `f32` of values below 3. One level of the source is 4e-3.
const TOLERANCE: f64 = 16.0 * f32::EPSILON as f64;

/// The frames of a 4:2:0 video in BT.601 and limited range, as planes of R, G and B in 0..1.
pub(crate) struct Played {
    name: String,
    size: [usize; 2],
    frames: Vec<Vec<f64>>,
}

impl Played {
    pub(crate) fn new(clips: &Clips, name: &str) -> Self {
        let y4m = clips.ffmpeg(&format!("-i {name} -vsync passthrough -f yuv4mpegpipe -"));
        let (header, frames) = y4m.split_at(y4m.iter().position(|&byte| byte == b'\n').unwrap());
        let words: Vec<_> = str::from_utf8(header).unwrap().split(' ').collect();
        assert!(words.iter().any(|word| word.starts_with("C420")), "{words:?}");
        let [width, height] = [1, 2].map(|word| words[word][1..].parse::<usize>().unwrap());

        let chroma_width = width.div_ceil(2);
        let (luma_len, chroma_len) = (width * height, chroma_width * height.div_ceil(2));
        let to_rgb = |frame: &[u8]| {
            let (luma, chroma) = frame.strip_prefix(b"FRAME\n").unwrap().split_at(luma_len);
            let pixel = |at: usize| {
                let below = at / width / 2 * chroma_width + at % width / 2;
                let y = (f64::from(luma[at]) - 16.0) / 219.0;
                let [cb, cr] =
                    [below, chroma_len + below].map(|at| (f64::from(chroma[at]) - 128.0) / 224.0);
                let (red, blue) = (y + 1.402 * cr, y + 1.772 * cb);
                [red, (y - 0.299 * red - 0.114 * blue) / 0.587, blue]
            };
            (0..3 * luma_len)
                .map(|at| pixel(at % luma_len)[at / luma_len].clamp(0.0, 1.0))
                .collect()
        };
        let frames: Vec<Vec<f64>> =
            frames[1..].chunks(6 + luma_len + 2 * chroma_len).map(to_rgb).collect();
        assert!(frames.windows(2).all(|pair| pair[0] != pair[1]), "a neighbour would pass");
        Self { name: name.into(), size: [width, height], frames }
    }

    pub(crate) fn len(&self) -> usize {
        self.frames.len()
    }

    /// Panics if `video` gives frames other than these, and returns any error that it reports.
    pub(crate) fn check(
        &self,
        video: &VideoDecoder,
        indices: &[usize],
        queue: &Queue,
    ) -> video_frame::Result<()> {
        let frames = video.frames_at(indices, &FrameFormat::rgb().dtype(DType::F32), queue)?;
        let [width, height] = self.size;
        assert_eq!(frames.shape(), [indices.len(), 3, height, width], "{}", self.name);
        for (frame, &index) in frames.to_vec::<f32>()?.chunks(3 * width * height).zip(indices) {
            let is_close =
                |(&ours, theirs): (&f32, &f64)| (f64::from(ours) - theirs).abs() < TOLERANCE;
            let is_same = frame.iter().zip(&self.frames[index]).all(is_close);
            assert!(is_same, "{}: frame {index} of {indices:?} is wrong", self.name);
        }
        Ok(())
    }

    /// Every frame alone, all together, and random requests with repeats, all from one decoder.
    pub(crate) fn check_any_request(&self, video: &VideoDecoder, queue: &Queue) {
        let metadata = video.metadata();
        assert_eq!(metadata.num_frames, self.len(), "{}", self.name);
        assert_eq!([metadata.width, metadata.height], self.size, "{}", self.name);

        let mut random = fastrand::Rng::with_seed(self.len() as u64);
        let mut requests: Vec<Vec<usize>> = (0..self.len()).rev().map(|one| vec![one]).collect();
        requests.push((0..self.len()).collect());
        requests
            .extend((0..30).map(|at| (0..at % 8).map(|_| random.usize(..self.len())).collect()));
        for indices in requests {
            self.check(video, &indices, queue).unwrap_or_else(|error| panic!("{error}"));
        }
    }
}
