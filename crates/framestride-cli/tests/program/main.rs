//! The program, as a user runs it.

mod failures;
mod outputs;
mod transforms;

use std::process::{Command, Output};

use test_support::Clips;

/// A folder with `clip.mp4`: 30 frames of 96x64.
struct Folder(Clips);

impl Folder {
    fn new() -> Self {
        let clips = Clips::default();
        clips.encode("clip.mp4", 30, "-c:v libx264 -g 12");
        Self(clips)
    }

    /// The program in this folder, with these space-separated words.
    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_framestride"));
        command.args(words.split(' ')).current_dir(self.0.path("")).env_remove("RUST_LOG");
        command.env("FRAMESTRIDE_CACHE_DIR", self.0.path("cache"));
        command
    }

    /// What the program prints. It must succeed, and be silent on standard error.
    fn run(&self, words: &str) -> String {
        let Output { status, stdout, stderr } = self.command(words).output().unwrap();
        assert!(
            status.success() && stderr.is_empty(),
            "{words}: {}",
            String::from_utf8_lossy(&stderr)
        );
        String::from_utf8(stdout).unwrap()
    }
}

fn has_vulkan() -> bool {
    test_support::present("vulkan", vulkan_compute::list_devices()).is_some()
}
