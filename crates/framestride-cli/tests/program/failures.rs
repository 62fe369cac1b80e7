//! Errors and wrong usage.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output, Stdio};
use std::time::Duration;
use std::{fs, thread};

use crate::Folder;

/// Expects status 1, and one line that has each of `causes`.
pub(crate) fn expect_error(command: &mut Command, causes: &[&str]) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let message = String::from_utf8(stderr).unwrap();
    assert_eq!((status.code(), message.lines().count()), (Some(1), 1), "{message}");
    assert!(stdout.is_empty() && causes.iter().all(|cause| message.contains(cause)), "{message}");
}

#[test]
fn an_error_is_one_line_with_the_cause_and_leaves_an_older_output_intact() {
    let folder = Folder::new();
    fs::write(folder.0.path("notes.mp4"), "Not a video.\n").unwrap();
    fs::write(folder.0.path("out.npy"), "older").unwrap();
    for (words, causes) in [
        ("missing.mp4 --uniform 2", ["missing.mp4", "No such file"]),
        ("two\nlines.mp4 --uniform 2", ["two lines.mp4", "No such file"]),
        ("notes.mp4 --uniform 2", ["notes.mp4", "not a readable video"]),
        ("clip.mp4 --indices 0,30", ["clip.mp4", "frame 30 is out of range: the video has 30"]),
        ("clip.mp4 --times 1.2", ["clip.mp4", "time 1.2 s is out of range"]),
        ("clip.mp4 --all --stream 4", ["clip.mp4", "no video stream 4"]),
        ("clip.mp4 --all --crop 97x8", ["clip.mp4", "does not fit in 96x64"]),
        ("clip.mp4 --all --index-file notes.mp4", ["notes.mp4", "is no index"]),
        ("clip.mp4 --clips 1 --clip-frames 31 --past-end fail", ["clip.mp4", "frame 30"]),
        ("clip.mp4 --uniform 2 --device cuda:99", ["no CUDA device", ""]),
        ("clip.mp4 --uniform 2 --device hip:99", ["no HIP device", ""]),
        ("clip.mp4 --uniform 2 --device vulkan:99", ["no Vulkan device", ""]),
        ("clip.mp4 --uniform 9 --size 9999999x9999999", ["clip.mp4", "picture_pixels"]),
    ] {
        expect_error(&mut folder.command(&format!("frames {words} -o out.npy")), &causes);
        assert_eq!(fs::read(folder.0.path("out.npy")).unwrap(), b"older");
    }
    expect_error(&mut folder.command("probe notes.mp4 --json"), &["not a readable video"]);
    assert_eq!(fs::read_dir(folder.0.path("")).unwrap().count(), 3);
}

#[test]
fn damage_late_in_a_streamed_output_leaves_no_file() {
    let folder = Folder::new();
    let mut bytes = fs::read(folder.0.path("clip.mp4")).unwrap();
    bytes[folder.0.packets("clip.mp4")[25].clone()].fill(0xff);
    fs::write(folder.0.path("clip.mp4"), bytes).unwrap();
    // So large that the first frames are written before the damage is found.
    let words = "frames clip.mp4 --all --size 1024x1024 --device cpu -o out.npy";
    expect_error(&mut folder.command(words), &["clip.mp4: frame 2", "cannot be decoded"]);
    assert_eq!(fs::read_dir(folder.0.path("")).unwrap().count(), 1);
}

#[test]
fn a_signal_during_a_streamed_output_leaves_no_file() {
    let folder = Folder::new();
    let words = "frames clip.mp4 --fps 1000000 --size 1x1 --device cpu -o out.npy";
    let mut child = folder.command(words).stderr(Stdio::piped()).spawn().unwrap();
    let files = || fs::read_dir(folder.0.path("")).unwrap().count();
    while files() == 1 && child.try_wait().unwrap().is_none() {
        thread::sleep(Duration::from_millis(1));
    }
    // SAFETY: it only sends a signal, to our own child.
    unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };
    let Output { status, stderr, .. } = child.wait_with_output().unwrap();
    assert_eq!((status.signal(), files()), (Some(libc::SIGTERM), 1));
    assert_eq!(stderr, b"framestride: interrupted\n");
}

#[test]
fn an_output_that_cannot_be_written_is_named() {
    let folder = Folder::new();
    for output in ["nowhere/out.npy", "nowhere/out.png"] {
        let mut command = folder.command(&format!("frames clip.mp4 --uniform 2 -o {output}"));
        expect_error(&mut command, &[output, "No such file"]);
    }
}

#[test]
fn without_a_vulkan_driver_only_asking_for_vulkan_fails() {
    let folder = Folder::new();
    let without_driver = |words| {
        let mut command = folder.command(words);
        command.envs(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].map(|name| (name, "none.json")));
        command
    };
    let mut explicit = without_driver("frames clip.mp4 --uniform 2 --device vulkan -o out.npy");
    expect_error(&mut explicit, &["no Vulkan device", "install"]);
    assert!(without_driver("frames clip.mp4 --uniform 2 -o out.npy").status().unwrap().success());
    let listing = without_driver("devices").output().unwrap();
    assert!(listing.status.success());
    assert!(String::from_utf8(listing.stdout).unwrap().contains("no Vulkan device"));
}

#[test]
fn wrong_usage_is_status_2() {
    let folder = Folder::new();
    for words in [
        "-o out.npy",
        "--uniform 2 --indices 1 -o out.npy",
        "--indices 1,x -o out.npy",
        "--indices=-1 -o out.npy",
        "--uniform 2 --size 224 -o out.npy",
        "--uniform 2 --size 0x4 -o out.npy",
        "--uniform 2 --dtype u8 --normalize imagenet -o out.npy",
        "--uniform 2 --dtype f32 -o out.png",
        "--uniform 2 --device gpu -o out.npy",
        "--uniform 2 --threads 0 -o out.npy",
        "--uniform 2 -o clip.mp4",
        "--range 1:2:0 -o out.npy",
        "--range 5 -o out.npy",
        "--times 1,nan -o out.npy",
        "--during 2..1 -o out.npy",
        "--fps 0 -o out.npy",
        "--all --clip-frames 2 -o out.npy",
        "--all --size 8x8 --letterbox 8x8 -o out.npy",
        "--all --planes -o out.npy",
        "--all --planes --size 8x8 -o out.safetensors",
    ] {
        let output = folder.command(&format!("frames clip.mp4 {words}")).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{words}");
    }
}
