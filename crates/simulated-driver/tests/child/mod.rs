//! Running part of a test in a process of its own, on the simulated driver.

use std::os::unix::fs::symlink;
use std::process::{self, Command};
use std::{env, fs, thread};

use core_types::Device;
use tempfile::TempDir;

pub(crate) const VENDORS: [&str; 2] = ["cuda", "hip"];

pub(crate) fn device(vendor: &str, ordinal: usize) -> core_types::Result<Device> {
    if vendor == "cuda" { cuda_adapter::device(ordinal) } else { hip_fft::device(ordinal) }
}

/// Starts children that share a cache of kernels.
pub(crate) struct Parent(TempDir);

impl Parent {
    /// In a child, this runs `body` with the argument that the parent passed to `run`, and ends the
    /// process.
    pub(crate) fn of(body: impl FnOnce(&str)) -> Self {
        if let Ok(word) = env::var("CHILD_WORD") {
            body(&word);
            process::exit(0);
        }
        let library = env::current_exe().unwrap().with_file_name("libsimulated_driver.so");
        let folder = tempfile::tempdir().unwrap();
        for name in include_str!("../../library-names.txt").lines() {
            let link = folder.path().join(name);
            fs::create_dir_all(link.parent().unwrap()).unwrap();
            symlink(&library, link).unwrap();
        }
        Self(folder)
    }

    /// Runs the current test again in a child process. Returns what the child printed on standard
    /// error, as an `Err` if it failed.
    pub(crate) fn run(&self, word: &str, variables: &[(&str, &str)]) -> Result<String, String> {
        let output = Command::new(env::current_exe().unwrap())
            .args(["--exact", "--nocapture", thread::current().name().unwrap()])
            .current_dir(self.0.path())
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap())
            .envs(
                ["LD_LIBRARY_PATH", "FRAMESTRIDE_CACHE_DIR", "TMPDIR"]
                    .map(|name| (name, self.0.path())),
            )
            .env("CHILD_WORD", word)
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        let printed = String::from_utf8(output.stderr).unwrap();
        if output.status.success() { Ok(printed) } else { Err(printed) }
    }
}
