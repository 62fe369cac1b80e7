//! Video files made by the `ffmpeg` program.

use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Command, Output};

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
        self.run("ffmpeg", &format!("-nostdin -y {words}"))
    }

    /// The byte range of each packet of a file's first stream, in file order. In a transport stream
    /// a range starts at the container's header, and has more such headers inside it.
    pub fn packets(&self, name: &str) -> Vec<Range<usize>> {
        let words = format!("-select_streams 0 -show_entries packet=size,pos -of csv=p=0 {name}");
        let range = |line: &str| {
            let mut numbers = line.split(',').map(str::parse::<usize>);
            let (size, start) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
            Some(start..start + size)
        };
        String::from_utf8_lossy(&self.run("ffprobe", &words)).lines().filter_map(range).collect()
    }

    /// The position and the number of each packet of the first stream whose position is known.
    pub fn packet_starts(&self, name: &str) -> Vec<(usize, usize)> {
        let words =
            format!("-select_streams 0 -show_entries packet=pos -of default=nw=1:nk=1 {name}");
        let listing = String::from_utf8_lossy(&self.run("ffprobe", &words)).into_owned();
        let known = |(line, number): (&str, usize)| Some((line.parse().ok()?, number));
        listing.lines().zip(0..).filter_map(known).collect()
    }

    /// Whether `ffmpeg` lacks the encoder that these options name, which builds may leave out. If
    /// so, the test is reported as skipped.
    pub fn lacks_optional_encoder(&self, options: &str) -> bool {
        let is_named = |name: &&str| options.contains(name);
        let optional = ["libtheora", "libxvid", "libsvtav1", "librav1e", "libopenh264"];
        let Some(name) = optional.into_iter().find(is_named) else { return false };
        let is_absent = !String::from_utf8_lossy(&self.ffmpeg("-encoders")).contains(name);
        if is_absent {
            // Not `eprintln!`, which the harness hides for a test that passes.
            let _ = writeln!(io::stderr(), "skipped: this ffmpeg has no encoder {name}");
        }
        is_absent
    }

    /// Runs `ffmpeg` as [`ffmpeg`](Self::ffmpeg) does, and returns the errors that it logs.
    pub fn complaints(&self, words: &str) -> String {
        let output = self.output("ffmpeg", &format!("-nostdin -y {words}"));
        String::from_utf8_lossy(&output.stderr).into_owned()
    }

    fn output(&self, program: &str, words: &str) -> Output {
        Command::new(program)
            .args(["-v", "error"])
            .args(words.split_whitespace())
            .current_dir(self.0.path())
            .output()
            .expect("the tests need FFmpeg's programs")
    }

    fn run(&self, program: &str, words: &str) -> Vec<u8> {
        let output = self.output(program, words);
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{program} {words}: {complaint}");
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
