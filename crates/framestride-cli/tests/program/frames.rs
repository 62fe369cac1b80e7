//! `frames` and `batch` give what the library gives.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use core_tensor::{DType, Queue, Tensor};
use video_frame::{
    ClipSampler, Crop, FrameFormat, FrameLayout, Interpolation, PastEnd, RandomResizedCrop,
    Selection, VideoDecoder,
};

use crate::failures::expect_error;
use crate::{Folder, assert_same, values};

fn video(folder: &Folder) -> VideoDecoder {
    VideoDecoder::open(folder.0.path("clip.mp4")).unwrap()
}

#[test]
fn each_selection_in_each_kind_of_file() {
    let folder = Folder::new();
    let video = video(&folder);
    let wrapping = ClipSampler::every(0.5).frames(4).stride_seconds(0.1).past_end(PastEnd::Wrap);
    for (options, selection) in [
        ("--indices 29,1,29 --threads 9", [29, 1, 29].into()),
        ("--times 1.1,0:00.5 --threads 1", [27, 12].into()),
        ("--uniform 4", [0, 10, 19, 29].into()),
        ("--uniform 0", Selection::indices([])),
        ("--all", (0..30).into()),
        ("--range -3::-10", [27, 17, 7].into()),
        ("--range 5:5", Selection::indices([])),
        ("--key-frames", Selection::key_frames()),
        ("--during 1..", (25..30).into()),
        ("--fps 5 --during ..0.5", [0, 5, 10].into()),
        ("--fps 5 --max-frames 2", [0, 15].into()),
        ("--fps 1 --min-frames 3 --max-frames 8", [0, 10, 20].into()),
        ("--indices 2,14,21 --within 0.2", [0, 12, 24].into()),
        (
            "--clips 2 --clip-frames 3 --clip-stride 2",
            ClipSampler::regular(2).frames(3).stride(2).into(),
        ),
        ("--random-clips 3 --seed 8", ClipSampler::random(3, 8).into()),
        (
            "--clips-every 0.5 --clip-frames 4 --clip-stride 0.1s --past-end wrap --during 0..1.2",
            wrapping.starting_during(0.0..1.2).into(),
        ),
    ] {
        let expected = video.frames(selection, &FrameFormat::rgb(), &Queue::cpu()).unwrap();
        let words = format!("frames clip.mp4 {options} --device cpu");
        assert_same(&folder.tensor(&words), &expected.data, options);
        let tensors = folder.tensors(&words);
        assert_same(&tensors["frames"], &expected.data, options);
        let indices = tensors["indices"].to_vec::<i64>().unwrap();
        assert!(indices.into_iter().map(|index| index as usize).eq(expected.indices));
        assert_eq!(tensors["pts_seconds"].to_vec::<f64>().unwrap(), expected.pts_seconds);
        assert_eq!(tensors["duration_seconds"].to_vec::<f64>().unwrap(), expected.duration_seconds);
    }
}

#[test]
fn each_format() {
    let folder = Folder::new();
    let (video, rgb) = (video(&folder), FrameFormat::rgb);
    for (options, format) in [
        ("--layout nhwc", rgb().layout(FrameLayout::Nhwc)),
        ("--size 20x30 --dtype f16", rgb().size(20, 30).dtype(DType::F16)),
        ("--normalize imagenet", rgb().dtype(DType::F32).normalize_imagenet()),
        ("--mean -1,0,1 --std 2", rgb().dtype(DType::F32).normalize([-1.0, 0.0, 1.0], [2.0; 3])),
        ("--shorter-side 32 --crop 30x20", rgb().shorter_side(32).crop(Crop::centre(30, 20))),
        ("--crop 30x20+1+3 --size 9x9", rgb().crop(Crop::at(1, 3, 30, 20)).size(9, 9)),
        ("--random-crop 30x20 --seed 5", rgb().crop(Crop::random(30, 20, 5))),
        ("--max-pixels 1000", rgb().size(38, 25)),
        ("--max-pixels 99999 --min-pixels 20000 --multiple-of 28", rgb().size(196, 140)),
        ("--letterbox 40x40 --padding 114", rgb().letterbox(40, 40).padding([114; 3])),
        ("--size 9x9 --filter bicubic", rgb().size(9, 9).interpolation(Interpolation::Bicubic)),
        ("--flip horizontal --colour bgr", FrameFormat::bgr().flip_horizontal(true)),
        ("--flip vertical --color gray", FrameFormat::grey().flip_vertical(true)),
    ] {
        let written = folder.tensor(&format!("frames clip.mp4 --range 5:7 {options} --device cpu"));
        assert_same(&written, &video.frames_at(&[5, 6], &format, &Queue::cpu()).unwrap(), options);
    }
}

#[test]
fn random_resized_crops_and_flips_follow_the_seed() {
    let folder = Folder::new();
    let (video, rgb, crop) = (video(&folder), FrameFormat::rgb, RandomResizedCrop::new(9, 7, 4));
    for (options, format) in [
        ("--random-resized-crop 9x7", rgb().random_resized_crop(crop)),
        (
            "--crop 50x50 --random-resized-crop 9x7 --crop-scale 0.2..1/2 --crop-ratio 1..2",
            (rgb().crop(Crop::centre(50, 50)))
                .random_resized_crop(crop.scale(0.2..=0.5).ratio(1.0..=2.0)),
        ),
        ("--random-flip horizontal", rgb().random_flip_horizontal(0.5, 4)),
        (
            "--flip horizontal --random-flip vertical --flip-probability 0.2",
            rgb().flip_horizontal(true).random_flip_vertical(0.2, 4),
        ),
    ] {
        let words = format!("--clips 12 {options} --device cpu");
        let expected = video.frames(ClipSampler::regular(12), &format, &Queue::cpu()).unwrap().data;
        assert_same(
            &folder.tensor(&format!("frames clip.mp4 {words} --seed 4")),
            &expected,
            options,
        );
        let rows = folder.tensor(&format!("batch clip.mp4 clip.mp4 {words} --seed 3"));
        assert_same(&rows.select(0, 1).unwrap(), &expected, options);
    }
}

#[test]
fn a_list_has_the_tensors_of_each_file_under_its_number() {
    let folder = Folder::new();
    folder.0.encode("tall.mp4", 7, "-vf transpose");
    let options = "--fps 10 --max-pixels 1600 --multiple-of 8 --device cpu";
    let words = format!("batch clip.mp4 missing.mp4 tall.mp4 {options} --list");
    let output = format!("{words} -o list.safetensors");
    expect_error(&mut folder.command(&output), &["missing.mp4", "No such file"]);
    assert_eq!(
        folder.command(&format!("{words} -o a.npy")).output().unwrap().status.code(),
        Some(2)
    );

    let kept = folder.command(&format!("{output} --keep-going")).output().unwrap();
    assert!(
        kept.status.success() && String::from_utf8(kept.stderr).unwrap().contains("missing.mp4")
    );
    let list = core_tensor::load_safetensors(folder.0.path("list.safetensors"), &Queue::cpu());
    let list = list.unwrap();
    assert_eq!((list.len(), list["frames.2"].shape()), (8, &[3, 3, 48, 32][..]));
    for (number, file) in [(0, "clip.mp4"), (2, "tall.mp4")] {
        for (name, alone) in folder.tensors(&format!("frames {file} {options}")) {
            assert_same(&list[&format!("{name}.{number}")], &alone, &name);
        }
    }
}

#[test]
fn planes_are_the_decoders_own() {
    let folder = Folder::new();
    let tensors = folder.tensors("frames clip.mp4 --indices 0 --planes --device cpu");
    assert_eq!(tensors["plane1"].shape(), [1, 32, 48]);
    let planes = ["plane0", "plane1", "plane2"].map(|name| tensors[name].to_vec::<u8>().unwrap());
    assert!(planes.concat() == folder.0.ffmpeg("-i clip.mp4 -frames:v 1 -f rawvideo -"));
}

#[test]
fn a_dash_is_standard_input() {
    let folder = Folder::new();
    let mut command = folder.command("frames - --indices 17 --device cpu -o piped.npy");
    assert!(
        command.stdin(File::open(folder.0.path("clip.mp4")).unwrap()).status().unwrap().success()
    );
    let piped = Tensor::load_npy(folder.0.path("piped.npy"), &Queue::cpu()).unwrap();
    assert_same(&piped, &folder.tensor("frames clip.mp4 --indices 17 --device cpu"), "");
}

#[test]
fn an_index_file_is_written_once_and_again_when_it_is_stale() {
    let folder = Folder::new();
    let probe = |frames: &str| {
        assert!(folder.run("probe clip.mp4 --index-file index").starts_with(frames));
        fs::metadata(folder.0.path("index")).unwrap().ino()
    };
    let first = probe("frames    30");
    assert_eq!(probe("frames    30"), first);
    folder.0.encode("clip.mp4", 7, "");
    assert_ne!(probe("frames    7"), first);
}

#[test]
fn a_batch_has_a_row_for_each_file_and_goes_on_only_if_asked() {
    let folder = Folder::new();
    let words = "batch clip.mp4 missing.mp4 clip.mp4 --uniform 2 --size 8x8 --device cpu";
    let output = format!("{words} -o rows.safetensors");
    expect_error(&mut folder.command(&output), &["missing.mp4", "No such file"]);
    assert!(!folder.0.path("rows.safetensors").exists());

    let kept = folder.command(&format!("{output} --keep-going")).output().unwrap();
    assert!(
        kept.status.success() && String::from_utf8(kept.stderr).unwrap().contains("missing.mp4")
    );
    let tensors = core_tensor::load_safetensors(folder.0.path("rows.safetensors"), &Queue::cpu());
    let tensors = tensors.unwrap();
    let row = values(&folder.tensor("frames clip.mp4 --uniform 2 --size 8x8 --device cpu"));
    assert_eq!(values(&tensors["frames"]), [&row[..], &[0.0; 384], &row].concat());
    assert_eq!(values(&tensors["indices"]), [0.0, 29.0, -1.0, -1.0, 0.0, 29.0]);
}

#[test]
fn a_batch_takes_a_cut_file_only_if_it_is_allowed() {
    let folder = Folder::new();
    let path = folder.0.encode("cut.mp4", 30, "-c:v libx264 -bf 0 -movflags faststart");
    let end = folder.0.packets("cut.mp4")[20].start;
    fs::write(&path, &fs::read(&path).unwrap()[..end]).unwrap();
    let words = "batch clip.mp4 cut.mp4 --uniform 2 --device cpu";
    let tensors = folder.tensors(&format!("{words} --allow-truncated"));
    assert_eq!(values(&tensors["indices"]), [0.0, 29.0, 0.0, 19.0]);
    expect_error(&mut folder.command(&format!("{words} -o rows.npy")), &["cut.mp4", "cut short"]);
}

#[test]
fn high_dynamic_range_is_mapped_unless_that_is_turned_off() {
    let folder = Folder::new();
    let clip = folder.0.encode("pq.mp4", 1, "-c:v libx264 -vf setparams=color_trc=smpte2084");
    let video = VideoDecoder::open(clip).unwrap();
    let [mapped, signal] = [true, false].map(|maps_tones| {
        video.frames_at(&[0], &FrameFormat::rgb().tone_map(maps_tones), &Queue::cpu()).unwrap()
    });
    assert!(values(&mapped) != values(&signal));
    for (options, expected) in [
        ("", &mapped),
        (" --tone-map", &mapped),
        (" --no-tone-map", &signal),
        (" --no-tone-map --tone-map", &mapped),
        (" --tone-map --no-tone-map", &signal),
    ] {
        let written = folder.tensor(&format!("frames pq.mp4 --indices 0 --device cpu{options}"));
        assert_same(&written, expected, options);
    }
}

#[test]
fn without_a_seed_each_run_draws_other_clips() {
    let folder = Folder::new();
    let starts =
        || values(&folder.tensors("frames clip.mp4 --random-clips 12 --device cpu")["indices"]);
    assert_ne!(starts(), starts());
}

/// The simulated driver aborts a process that ends with a stream or a surface still allocated.
#[test]
fn decoders_for_a_gpu_are_closed_before_the_program_ends() {
    let folder = Folder::new();
    let library = std::env::current_exe().unwrap().with_file_name("libsimulated_driver.so");
    for name in include_str!("../../../simulated-driver/library-names.txt").lines() {
        let link = folder.0.path(name);
        std::fs::create_dir_all(link.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(&library, link).unwrap();
    }
    let earlier = std::env::var("LD_LIBRARY_PATH").unwrap_or_default();
    for words in
        ["frames clip.mp4 --indices 20,0,7", "frames clip.mp4 --all", "batch clip.mp4 --all"]
    {
        let mut command = folder.command(&format!("{words} --device cuda -o out.npy"));
        command.env("LD_LIBRARY_PATH", format!("{}:{earlier}", folder.0.path("").display()));
        let output = command.env_remove("FRAMESTRIDE_NVRTC").output().unwrap();
        let printed = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && printed.contains("decoded on the CPU"), "{printed}");
    }
}
