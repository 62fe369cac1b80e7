//! Video files made by the `ffmpeg` program.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

/// A temporary folder in which `ffmpeg` runs.
#[derive(Debug)]
pub struct Clips(TempDir);

impl Default for Clips {
    fn default() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }
}

impl Clips {
    /// Where a file of this name goes.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs `ffmpeg` in the folder with these space-separated words, and returns what it prints.
    pub fn ffmpeg(&self, words: &str) -> Vec<u8> {
        let output = Command::new("ffmpeg")
            .args(["-nostdin", "-v", "error", "-y"])
            .args(words.split_whitespace())
            .current_dir(self.0.path())
            .output()
            .expect("the tests need the ffmpeg program");
        assert!(
            output.status.success(),
            "ffmpeg {words}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        output.stdout
    }

    /// Encodes `frames` pictures of 96x64, no two alike, with these output options.
    pub fn encode(&self, name: &str, frames: usize, options: &str) -> PathBuf {
        // The whole picture moves, so that a wrong reference picture shows.
        let source = "testsrc2=s=192x128:r=25,crop=96:64:48+40*sin(n/9):32+30*cos(n/7):exact=1";
        self.ffmpeg(&format!("-f lavfi -i {source} -frames:v {frames} {options} {name}"));
        self.path(name)
    }
}
