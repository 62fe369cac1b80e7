//! The folder of compiled kernels, and the pack beside the program.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::failures::expect_error;
use crate::{Folder, has_vulkan};

const JOB: &str = "frames clip.mp4 --uniform 2 --size 20x20 --device vulkan -o";

#[test]
fn processes_share_the_cache_and_do_without_one_that_cannot_be_written() {
    if !has_vulkan() {
        return;
    }
    let folder = Folder::new();
    let start = |output| folder.command(&format!("{JOB} {output}")).spawn().unwrap();
    for mut child in ["first.npy", "second.npy"].map(start) {
        assert!(child.wait().unwrap().success());
    }
    assert!(fs::read_dir(folder.0.path("cache")).unwrap().count() > 0);
    folder.run(&format!("{JOB} cached.npy"));
    // File permissions would not stop root, but even root cannot create files in `/proc/self`.
    fs::remove_dir_all(folder.0.path("cache")).unwrap();
    symlink("/proc/self", folder.0.path("cache")).unwrap();
    folder.run(&format!("{JOB} uncached.npy"));

    let read = |name| fs::read(folder.0.path(name)).unwrap();
    for name in ["second.npy", "cached.npy", "uncached.npy"] {
        assert!(read(name) == read("first.npy"), "{name}");
    }
}

#[test]
fn the_pack_beside_the_program_is_read() {
    if !has_vulkan() {
        return;
    }
    // On the program's own file system, where it can be linked rather than copied.
    let (folder, beside) =
        (Folder::new(), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let program = beside.path().join("framestride");
    fs::hard_link(env!("CARGO_BIN_EXE_framestride"), &program).unwrap();
    fs::write(beside.path().join("kernels.pack"), "something else").unwrap();
    let mut command = Command::new(program);
    command.args(JOB.split(' ')).arg("out.npy").current_dir(folder.0.path(""));
    expect_error(&mut command, &["kernels.pack", "not a kernel pack"]);
}
