//! Input that asks for too much, and machines that have too little.

use std::fs;
use std::process::{Command, Stdio};

use core_tensor::{DType, Queue, Tensor};

use crate::Folder;
use crate::failures::expect_error;

const FOUR_GB: &str = "-v 4000000";

fn under_ulimit(folder: &Folder, limit: &str, words: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("ulimit {limit} && exec \"$0\" {words}")]);
    command.arg(env!("CARGO_BIN_EXE_framestride")).current_dir(folder.0.path(""));
    command.env_remove("RUST_LOG");
    command
}

fn with_signal() -> Folder {
    let (folder, signal) = (Folder::new(), Tensor::zeros(&[64], DType::F32, &Queue::cpu()));
    signal.unwrap().save_npy(folder.0.path("in.npy")).unwrap();
    folder
}

#[test]
fn too_much_is_refused_by_name_in_4_gb() {
    let folder = with_signal();
    fs::write(folder.0.path("vast.y4m"), "YUV4MPEG2 W16000 H16000 F25:1\nFRAME\n").unwrap();
    for (words, cause) in [
        ("frames vast.y4m --all", "16000x16000 is beyond the limit picture_pixels"),
        ("frames clip.mp4 --all --size 60000x60000", "limit picture_pixels"),
        ("frames clip.mp4 --all --size 100000000x1", "side above 65536"),
        ("frames clip.mp4 --uniform 99999999999", "limit frames"),
        ("frames clip.mp4 --fps 1e12", "limit frames"),
        ("frames clip.mp4 --clips 99999 --clip-frames 99999", "limit frames"),
        ("frames clip.mp4 --uniform 9999 --size 9999x9999", "limit tensor_bytes"),
        ("frames clip.mp4 --fps 999999 --size 9999x9999", "and the disk has"),
        ("fft in.npy --length 99999999999", "limit fft_length"),
        // These are within the limits, but not within the memory.
        ("frames clip.mp4 --uniform 30 --size 9999x9999", "out of memory"),
        ("fft in.npy --length 200000033", "out of memory"),
    ] {
        let words = format!("{words} --device cpu -o out.npy");
        expect_error(&mut under_ulimit(&folder, FOUR_GB, &words), &[cause]);
    }
}

#[test]
fn each_limit_allows_exactly_what_it_is_set_to() {
    let folder = with_signal();
    for (words, name, needed) in [
        ("frames clip.mp4 --indices 0", "picture_pixels", 96 * 64),
        ("frames clip.mp4 --indices 0", "frames", 30),
        ("frames clip.mp4 --indices 0", "tensor_bytes", 96 * 64 * 3),
        ("fft in.npy", "fft_length", 64),
    ] {
        let words = |most| format!("{words} --limit {name}={most} --device cpu -o out.npy");
        folder.run(&words(needed));
        let cause = format!("limit {name}={}", needed - 1);
        expect_error(&mut folder.command(&words(needed - 1)), &[&cause]);
    }
}

#[test]
fn tensor_bytes_bounds_a_frame_but_not_a_streamed_file() {
    let folder = Folder::new();
    let words =
        |most: usize| format!("frames clip.mp4 --all --limit tensor_bytes={most} --device cpu");
    let whole = folder.tensor("frames clip.mp4 --uniform 30 --device cpu");
    crate::assert_same(&folder.tensor(&words(96 * 64 * 3)), &whole, "one frame at a time");
    let too_little = words(96 * 64 * 3 - 1) + " -o out.npy";
    expect_error(&mut folder.command(&too_little), &["limit tensor_bytes"]);
}

#[test]
fn a_lack_of_room_leaves_an_older_output_intact() {
    let folder = Folder::new();
    for output in ["out.npy", "out.safetensors", "out.png"] {
        fs::write(folder.0.path(output), "older").unwrap();
        for selection in ["--all", "--uniform 9"] {
            let words = format!("frames clip.mp4 {selection} --device cpu -o {output}");
            expect_error(&mut under_ulimit(&folder, "-f 1", &words), &[output, "too large"]);
            assert_eq!(fs::read(folder.0.path(output)).unwrap(), b"older");
        }
    }
    assert_eq!(fs::read_dir(folder.0.path("")).unwrap().count(), 4);
}

#[test]
fn a_closed_pipe_is_a_short_message() {
    let folder = Folder::new();
    for words in ["probe clip.mp4", "probe clip.mp4 --json", "completions bash"] {
        let (_, writer) = std::io::pipe().unwrap();
        expect_error(folder.command(words).stdout(Stdio::from(writer)), &["pipe was closed"]);
    }
}
