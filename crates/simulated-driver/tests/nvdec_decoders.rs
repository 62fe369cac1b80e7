//! How many hardware decoders are made, and when they are freed.

#[expect(dead_code, reason = "this is for one vendor")]
mod child;
mod predecoded;

use child::{Parent, device};
use predecoded::{Library, Recipe};
use video_frame::{
    BatchRequest, Crop, FrameFormat, Nvdec, Queue, Selection, VideoDecoder, VideoOptions,
    load_batch, set_num_threads,
};

/// The decode engines of the two simulated cards.
const ENGINES: [usize; 2] = [7, 1];
const SIXTEEN_GROUPS: Recipe<'_> = Recipe {
    name: "clip.mp4",
    frames: 96,
    size: [96, 64],
    margins: [0; 4],
    options: "-c:v libx264 -g 6 -bf 2",
};

#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct Counts {
    made: usize,
    most_alive: usize,
    most_bytes: usize,
}

fn counts() -> Counts {
    let mut counts = Counts { made: 0, most_alive: 0, most_bytes: 0 };
    // SAFETY: in a child this is the simulated driver, whose function has this type.
    unsafe {
        let library = libloading::Library::new("libnvcuvid.so.1").unwrap();
        library.get::<unsafe extern "C" fn(&mut Counts) -> u32>(b"simulatedDecoderCounts").unwrap()(
            &mut counts,
        );
    }
    counts
}

fn queue(ordinal: usize) -> Queue {
    device("cuda", ordinal).unwrap().queue().unwrap()
}

/// Simulated kernels are slow, and a few pixels tell one frame from another.
fn patch() -> FrameFormat {
    FrameFormat::rgb().crop(Crop::centre(16, 8))
}

fn open(path: &str, nvdec: Nvdec) -> VideoDecoder {
    VideoOptions::new().nvdec(nvdec).open(path).unwrap()
}

fn pixels(video: &VideoDecoder, selection: impl Into<Selection>, queue: &Queue) -> Vec<u8> {
    video.frames(selection, &patch(), queue).unwrap().data.to_vec().unwrap()
}

/// Runs `body` in a child for each card. It gets the card's ordinal, and the paths of the clips.
fn on_each_card(recipes: &[Recipe<'_>], body: impl FnOnce(usize, &[&str])) {
    let parent = Parent::of(|word| {
        let words = Vec::from_iter(word.split(' '));
        body(words[0].parse().unwrap(), &words[1..]);
    });
    let library = Library::default();
    let paths = Vec::from_iter(recipes.iter().map(|&recipe| library.add(recipe))).join(" ");
    for ordinal in 0..ENGINES.len() {
        let variables = [("SIMULATED_PICTURES", &library.pictures()[..])];
        parent.run(&format!("{ordinal} {paths}"), &variables).unwrap();
    }
}

#[test]
fn sixteen_spread_frames_need_one_decoder_for_each_engine_at_most() {
    on_each_card(&[SIXTEEN_GROUPS], |ordinal, paths| {
        let queue = queue(ordinal);
        let expected = pixels(&open(paths[0], Nvdec::Never), Selection::uniform(16), &queue);
        for (threads, most) in [(1, 1), (64, ENGINES[ordinal]), (64, ENGINES[ordinal])] {
            set_num_threads(threads);
            let video = open(paths[0], Nvdec::Always);
            assert_eq!(pixels(&video, Selection::uniform(16), &queue), expected);
            assert_eq!(video.cpu_fallback(), None);
            assert!((1..=most).contains(&counts().made), "{threads} threads: {:?}", counts());
        }
    });
}

#[test]
fn a_batch_of_64_files_of_several_sizes_needs_one_decoder_for_each_engine_at_most() {
    let short = Recipe { frames: 12, ..SIXTEEN_GROUPS };
    let recipes = [
        short,
        Recipe { name: "tall.mp4", size: [64, 112], ..short },
        Recipe { name: "large.mp4", size: [128, 128], ..short },
    ];
    on_each_card(&recipes, |ordinal, paths| {
        set_num_threads(64);
        let load = |nvdec: Nvdec| {
            let request = |&path: &&str| {
                let options = VideoOptions::new().nvdec(nvdec);
                BatchRequest::with_options(path, options, Selection::uniform(2))
            };
            let requests = Vec::from_iter(paths.iter().cycle().take(64).map(request));
            let batch = load_batch(&requests, &patch(), &queue(ordinal)).unwrap();
            (batch.data.to_vec::<u8>().unwrap(), batch.cpu_fallback)
        };
        assert_eq!(load(Nvdec::Always), (load(Nvdec::Never).0, None));
        assert!((1..=ENGINES[ordinal]).contains(&counts().made), "{:?}", counts());
    });
}

#[test]
fn a_decoder_that_was_too_small_is_followed_by_one_with_room_for_both_sizes() {
    let wide = Recipe { frames: 6, size: [256, 64], ..SIXTEEN_GROUPS };
    let recipes = [
        wide,
        Recipe { name: "tall.mp4", size: [64, 256], ..wide },
        Recipe { name: "square.mp4", size: [256, 256], ..wide },
    ];
    on_each_card(&recipes, |ordinal, paths| {
        let queue = queue(ordinal);
        for path in paths.iter().cycle().take(9) {
            let [ours, expected] =
                [Nvdec::Always, Nvdec::Never].map(|nvdec| pixels(&open(path, nvdec), 5, &queue));
            assert_eq!(ours, expected);
        }
        assert_eq!(counts().made, 2);
    });
}

#[test]
fn many_videos_that_are_walked_at_once_share_a_bounded_number_of_decoders() {
    on_each_card(&[Recipe { frames: 12, ..SIXTEEN_GROUPS }], |ordinal, paths| {
        let (queue, on_cpu) = (queue(ordinal), open(paths[0], Nvdec::Never));
        let videos = Vec::from_iter((0..30).map(|_| open(paths[0], Nvdec::Always)));
        for index in 0..4 {
            let expected = pixels(&on_cpu, index, &queue);
            assert!(videos.iter().all(|video| pixels(video, index, &queue) == expected));
        }
        assert!(videos.iter().all(|video| video.cpu_fallback().is_none()));
        assert!(counts().made <= 3 * ENGINES[ordinal], "{:?}", counts());
    });
}

#[test]
fn the_decoders_of_large_pictures_take_an_eighth_of_the_card_at_most() {
    let options = "-c:v libx264 -preset ultrafast -g 1";
    let recipe = Recipe { frames: 2, size: [3840, 2160], options, ..SIXTEEN_GROUPS };
    on_each_card(&[recipe], |ordinal, paths| {
        // Each video starts a sequential read, and would keep its decoder if it could.
        let queue = queue(ordinal);
        let videos = Vec::from_iter((0..8).map(|_| open(paths[0], Nvdec::Always)));
        for video in &videos {
            assert_ne!(pixels(video, 0, &queue), pixels(video, 1, &queue));
            assert_eq!(video.cpu_fallback(), None);
        }
        let memory = queue.device().info().memory_bytes().unwrap() as usize;
        assert!(counts().most_bytes <= memory / 8, "{:?}", counts());
    });
}

#[test]
fn releasing_memory_frees_the_idle_decoders() {
    on_each_card(&[SIXTEEN_GROUPS], |ordinal, paths| {
        let (queue, video) = (queue(ordinal), open(paths[0], Nvdec::Always));
        let first = pixels(&video, 50, &queue);
        queue.device().release_memory().unwrap();
        assert_eq!(pixels(&video, 50, &queue), first);
        assert_eq!((counts().made, counts().most_alive), (2, 1));
    });
}

#[test]
fn by_default_only_a_workload_that_repays_a_decoder_gets_one() {
    // Noise takes many bits, which slow a CPU core far more than they slow a decode engine.
    let options =
        "-vf scale=192:128,noise=alls=60:allf=t -c:v libx264 -sc_threshold 0 -bf 0 -qp 10";
    let dense = Recipe { name: "dense.mp4", frames: 8, size: [192, 128], options, margins: [0; 4] };
    on_each_card(&[SIXTEEN_GROUPS, dense], |ordinal, paths| {
        set_num_threads(1);
        let queue = queue(ordinal);
        let is_served = |path, selection: Selection| {
            let video = open(path, Nvdec::WhenFaster);
            let expected = pixels(&open(path, Nvdec::Never), selection.clone(), &queue);
            assert_eq!(pixels(&video, selection, &queue), expected);
            video.cpu_fallback().is_none()
        };
        assert!(!is_served(paths[0], Selection::uniform(16)) && !is_served(paths[1], 7.into()));
        assert_eq!(counts().made, 0);
        let served = Vec::from_iter((0..12).map(|_| is_served(paths[1], 7.into())));
        assert!(served.is_sorted() && served[11], "{served:?}");
        assert!(!is_served(paths[0], Selection::uniform(16)));
        assert_eq!(counts().made, 1);
    });
}
