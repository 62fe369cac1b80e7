//! The reference: a sequential decode by the `ffmpeg` program, converted to RGB by the standard
//! formula in `f64`.

use std::fs;

use test_support::Clips;
use video_frame::{DType, FrameFormat, Frames, Queue, Tensor, VideoDecoder};

/// Allows for a few `f32` roundings of values below 3. For comparison, one 16-bit level is 128
/// epsilons.
const TOLERANCE: f64 = 16.0 * f32::EPSILON as f64;

/// Kr and Kb.
pub(crate) const BT601: [f64; 2] = [0.299, 0.114];

/// A planar pixel format that holds a stream's samples without loss, and their colour
/// interpretation.
#[derive(Clone, Copy)]
pub(crate) struct Samples {
    /// FFmpeg's name for the format. It must be a little-endian `yuv`, `yuvj`, `gbrp` or `gray`
    /// format.
    pub(crate) format: &'static str,
    pub(crate) matrix: [f64; 2],
    pub(crate) is_full_range: bool,
    pub(crate) is_interlaced: bool,
}

impl From<&'static str> for Samples {
    /// The interpretation of an untagged stream.
    fn from(format: &'static str) -> Self {
        let is_full_range = format.starts_with("yuvj") || !format.starts_with("yuv");
        Self { format, matrix: BT601, is_full_range, is_interlaced: false }
    }
}

impl Samples {
    pub(crate) fn interlaced(format: &'static str) -> Self {
        Self { is_interlaced: true, ..format.into() }
    }

    fn depth(self) -> i32 {
        let digits = self.format.strip_suffix("le").map(|name| name.rsplit(['p', 'y']).next());
        digits.flatten().map_or(8, |digits| digits.parse().unwrap())
    }

    /// How many pixels share a sample of each plane, across and down.
    fn subsampling(self) -> Vec<[usize; 2]> {
        let chroma = match self.format.trim_start_matches(['y', 'u', 'v', 'j']).get(..3) {
            Some("gra") => return vec![[1, 1]],
            Some("420") => [2, 2],
            Some("422") => [2, 1],
            Some("440") => [1, 2],
            Some("411") => [4, 1],
            Some("410") => [4, 4],
            _ => [1, 1],
        };
        vec![[1, 1], chroma, chroma]
    }

    /// Converts one pixel as ITU-T H.273 defines it.
    fn to_rgb(self, samples: &[f64]) -> [f64; 3] {
        let (levels, [kr, kb]) = (2_f64.powi(self.depth()), self.matrix);
        let level = |at: usize, zero: f64, span: f64| match self.is_full_range {
            true => (samples[at] - if zero == 16.0 { 0.0 } else { levels / 2.0 }) / (levels - 1.0),
            false => (samples[at] * 256.0 / levels - zero) / span,
        };
        let luma = |at| level(at, 16.0, 219.0);
        if !self.format.starts_with("yuv") {
            return [2, 0, 1].map(|plane| luma(plane % samples.len()));
        }
        let (y, [cb, cr]) = (luma(0), [1, 2].map(|at| level(at, 128.0, 224.0)));
        let (red, blue) = (y + 2.0 * (1.0 - kr) * cr, y + 2.0 * (1.0 - kb) * cb);
        [red, (y - kr * red - kb * blue) / (1.0 - kr - kb), blue]
    }
}

pub(crate) struct Played {
    name: String,
    size: [usize; 2],
    /// For each frame, the samples of each plane.
    pub(crate) planes: Vec<Vec<Vec<u16>>>,
    /// For each frame, planes of red, green and blue in 0..1.
    frames: Vec<Vec<f64>>,
}

impl Played {
    /// For an untagged stream of 8-bit 4:2:0.
    pub(crate) fn new(clips: &Clips, name: &str) -> Self {
        Self::with(clips, name, "yuv420p")
    }

    pub(crate) fn with(clips: &Clips, name: &str, samples: impl Into<Samples>) -> Self {
        let samples: Samples = samples.into();
        let (format, bytes_each) = (samples.format, (samples.depth() as usize).div_ceil(8));
        // Without this filter a palette would be converted through YUV, and levels would be moved
        // to another range.
        let filter =
            if format == "gbrp" { "format=rgb24" } else { "scale=in_range=pc:out_range=pc" };
        let listing = clips.ffmpeg(&format!(
            "-i {name} -an -fps_mode passthrough -vf {filter} -pix_fmt {format} \
             -f rawvideo played.raw -an -frames:v 1 -f framecrc -"
        ));
        let listing = String::from_utf8(listing).unwrap();
        let size = listing.lines().find_map(|line| line.strip_prefix("#dimensions 0: ")).unwrap();
        let size = <[&str; 2]>::from(size.split_once('x').unwrap());
        let [width, height] = size.map(|side| side.parse::<usize>().unwrap());

        let raw = fs::read(clips.path("played.raw")).unwrap();
        let sample = |bytes: &[u8]| bytes.iter().rfold(0, |sum, &byte| sum << 8 | u16::from(byte));
        let (mut values, steps) = (raw.chunks(bytes_each).map(sample), samples.subsampling());
        let mut planes = Vec::new();
        while values.len() > 0 {
            let len = |&[across, down]: &[usize; 2]| width.div_ceil(across) * height.div_ceil(down);
            let plane = |step| Vec::from_iter(values.by_ref().take(len(step)));
            planes.push(Vec::from_iter(steps.iter().map(plane)));
        }
        // Each field of an interlaced picture has every other row of chroma.
        let fields = if samples.is_interlaced { 2 } else { 1 };
        let to_rgb = |planes: &Vec<Vec<u16>>| {
            let pixel = |at: usize| {
                let sample = |(plane, &[across, down]): (&Vec<u16>, &[usize; 2])| {
                    let row = at / width / fields / down * fields + at / width % fields;
                    plane[row * width.div_ceil(across) + at % width / across].into()
                };
                samples.to_rgb(&Vec::from_iter(planes.iter().zip(&steps).map(sample)))
            };
            let pixels = &Vec::from_iter((0..width * height).map(pixel));
            (0..3).flat_map(|at| pixels.iter().map(move |rgb| rgb[at].clamp(0.0, 1.0))).collect()
        };
        let frames: Vec<Vec<f64>> = planes.iter().map(to_rgb).collect();
        assert!(frames.windows(2).all(|pair| pair[0] != pair[1]), "{name}: a neighbour would pass");
        Self { name: name.into(), size: [width, height], planes, frames }
    }

    pub(crate) fn len(&self) -> usize {
        self.frames.len()
    }

    /// Keeps only the last `count` frames.
    pub(crate) fn last(mut self, count: usize) -> Self {
        self.frames.drain(..self.frames.len() - count);
        self
    }

    /// The format in which frames are compared.
    pub(crate) fn format() -> FrameFormat {
        FrameFormat::rgb().dtype(DType::F32)
    }

    /// Panics unless `frames` equals the reference frames at `indices`.
    pub(crate) fn expect(&self, frames: &Tensor, indices: &[usize]) {
        let [width, height] = self.size;
        assert!(frames.shape().ends_with(&[3, height, width]), "{}: {frames:?}", self.name);
        let values = frames.to_vec::<f32>().unwrap();
        assert_eq!(values.len(), indices.len() * 3 * height * width, "{}", self.name);
        for (frame, &index) in values.chunks(3 * width * height).zip(indices) {
            let is_close =
                |(&ours, theirs): (&f32, &f64)| (f64::from(ours) - theirs).abs() < TOLERANCE;
            let is_same = |other: &Vec<f64>| frame.iter().zip(other).all(is_close);
            assert!(
                is_same(&self.frames[index]),
                "{}: frame {index} of {indices:?} is {:?}",
                self.name,
                self.frames.iter().position(is_same)
            );
        }
    }

    /// Panics unless the frames equal the reference frames at their own `indices`.
    pub(crate) fn expect_frames(&self, frames: &Frames) {
        self.expect(&frames.data, &frames.indices);
    }

    /// Decodes `indices` from `video`, and panics if they differ from the reference. Any decoding
    /// error is returned.
    pub(crate) fn check(
        &self,
        video: &VideoDecoder,
        indices: &[usize],
        queue: &Queue,
    ) -> video_frame::Result<()> {
        video.frames_at(indices, &Self::format(), queue).map(|frames| self.expect(&frames, indices))
    }

    /// Checks, on one decoder: every frame alone in both directions, all frames together, and
    /// random requests with repeats.
    pub(crate) fn check_any_request(&self, video: &VideoDecoder, queue: &Queue) {
        let (metadata, all) = (video.metadata(), 0..self.len());
        assert_eq!(metadata.num_frames, self.len(), "{}", self.name);
        assert!(!metadata.is_truncated, "{}", self.name);
        assert_eq!([metadata.width, metadata.height], self.size, "{}", self.name);

        let mut random = fastrand::Rng::with_seed(self.len() as u64);
        let singles = all.clone().rev().chain(all.clone()).chain(all.clone().step_by(5));
        let mut requests: Vec<Vec<usize>> = singles.map(|one| vec![one]).collect();
        requests.push(all.collect());
        requests
            .extend((0..24).map(|at| (0..at % 8).map(|_| random.usize(..self.len())).collect()));
        for indices in requests {
            self.check(video, &indices, queue).unwrap_or_else(|error| panic!("{error}"));
        }
    }
}
