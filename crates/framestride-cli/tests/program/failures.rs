//! Errors and wrong usage.

use std::fs;
use std::process::{Command, Output};

use crate::Folder;

/// Expects status 1, and one line that has each of `causes`.
fn expect_error(command: &mut Command, causes: &[&str]) {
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
        ("clip.mp4 --uniform 2 --device cuda:99", ["no CUDA device", ""]),
        ("clip.mp4 --uniform 2 --device hip:99", ["no HIP device", ""]),
        ("clip.mp4 --uniform 2 --device vulkan:99", ["no Vulkan device", ""]),
        ("clip.mp4 --uniform 9 --size 9999999x9999999 --device cpu", ["cpu", "out of memory"]),
    ] {
        expect_error(&mut folder.command(&format!("frames {words} -o out.npy")), &causes);
        assert_eq!(fs::read(folder.0.path("out.npy")).unwrap(), b"older");
    }
    expect_error(&mut folder.command("probe notes.mp4 --json"), &["not a readable video"]);
    assert_eq!(fs::read_dir(folder.0.path("")).unwrap().count(), 3);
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
    ] {
        let output = folder.command(&format!("frames clip.mp4 {words}")).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{words}");
    }
}
