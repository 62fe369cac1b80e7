//! Eight threads share devices, queues, plans, caches and a decoder.

use std::{fs, thread};

use core_fft::{Complex, DType, Plan, Queue, Tensor, Transform};
use fastrand::Rng;
use test_support::{Clips, present, rounds};
use video_frame::{FrameFormat, VideoDecoder};

const THREADS: u64 = 8;
const FRAMES: usize = 30;
const PLANNED: usize = 360;

struct Shared {
    queue: Queue,
    plan: Plan,
    video: VideoDecoder,
    frames: Vec<Vec<u8>>,
}

fn frame(video: &VideoDecoder, index: usize, queue: &Queue) -> Vec<u8> {
    video.frames_at(&[index], &FrameFormat::rgb(), queue).unwrap().to_vec().unwrap()
}

impl Shared {
    fn new(queue: Queue, video: &VideoDecoder) -> Self {
        let [input, output] =
            [(); 2].map(|()| Tensor::zeros(&[PLANNED], DType::ComplexF32, &queue).unwrap());
        let plan = Transform::fft(&[0]).plan(&input, &output).unwrap();
        let frames = (0..FRAMES).map(|index| frame(video, index, &queue)).collect();
        Self { queue, plan, video: video.clone(), frames }
    }

    fn step(&self, random: &mut Rng) {
        let own = self.queue.device().queue().unwrap();
        let queue = if random.bool() { &self.queue } else { &own };
        // On the CPU, use more lengths than the plan cache holds. On a GPU use few, since each
        // needs compiling.
        let longest = if queue.device() == Queue::cpu().device() { 600 } else { 8 };
        let length = if random.bool() { PLANNED } else { random.usize(2..longest) };
        let (at, mut impulse) = (random.usize(..length), vec![Complex::<f32>::ZERO; length]);
        impulse[at] = Complex::ONE;
        let signal = Tensor::from_slice(&impulse, &[length], queue).unwrap().mul(2.0).unwrap();
        let spectrum = if length == PLANNED {
            let output = Tensor::empty(&[length], DType::ComplexF32, &self.queue).unwrap();
            self.plan.execute(&signal, &output).map(|_| output)
        } else {
            core_fft::fft(&signal, 0)
        };
        for (k, value) in spectrum.unwrap().to_vec::<Complex<f32>>().unwrap().iter().enumerate() {
            let angle = -std::f64::consts::TAU * (k * at % length) as f64 / length as f64;
            let error =
                Complex::<f64>::new(value.re.into(), value.im.into()) - 2.0 * Complex::cis(angle);
            assert!(error.norm() < 64.0 * f64::from(f32::EPSILON), "point {k} of {length}");
        }
        let index = random.usize(..FRAMES);
        assert!(frame(&self.video, index, queue) == self.frames[index], "frame {index}");
    }
}

#[test]
fn eight_threads_get_right_results() {
    let clips = Clips::default();
    let video = VideoDecoder::open(clips.encode("clip.mp4", FRAMES, "-c:v libx264 -g 6")).unwrap();
    let vulkan = present("vulkan", vulkan_compute::default_device().and_then(|gpu| gpu.queue()));
    let queues = [Some(Queue::cpu()), vulkan].into_iter().flatten();
    let all = &Vec::from_iter(queues.map(|queue| Shared::new(queue, &video)));
    thread::scope(|scope| {
        for seed in 0..THREADS {
            scope.spawn(move || {
                let mut random = Rng::with_seed(seed);
                for round in rounds(20) {
                    all[random.usize(..all.len())].step(&mut random);
                    if seed == 0 && round % 500 == 499 {
                        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
                        let resident = status.lines().find(|line| line.starts_with("VmRSS"));
                        println!("{} rounds each: {}", round + 1, resident.unwrap_or_default());
                    }
                }
            });
        }
    });
}
