//! The program, as a user runs it.

mod caches;
mod convert;
mod failures;
mod frames;
mod help;
mod limits;
mod models;
mod outputs;
mod sound;
mod spellings;
mod transforms;
mod writing;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use core_tensor::{DType, Queue, Tensor, load_safetensors};
use test_support::Clips;

/// A folder with `clip.mp4`: 30 frames of 96x64.
struct Folder(Clips);

impl Folder {
    fn new() -> Self {
        let clips = Clips::default();
        clips.encode("clip.mp4", 30, "-c:v libx264 -g 12");
        Self(clips)
    }

    /// Copies one of `model-pte`'s tiny programs here.
    fn add_program(&self, name: &str, copy: &str) {
        let programs =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../model-pte/tests/programs/files");
        fs::copy(programs.join(name), self.0.path(copy)).unwrap();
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

    /// What the program writes to a `.npy` file.
    fn tensor(&self, words: &str) -> Tensor {
        self.run(&format!("{words} -o out.NPY"));
        Tensor::load_npy(self.0.path("out.NPY"), &Queue::cpu()).unwrap()
    }

    /// What it writes to a `.safetensors` file.
    fn tensors(&self, words: &str) -> BTreeMap<String, Tensor> {
        self.run(&format!("{words} -o out.safetensors"));
        load_safetensors(self.0.path("out.safetensors"), &Queue::cpu())
            .unwrap()
            .into_iter()
            .collect()
    }
}

fn values(tensor: &Tensor) -> Vec<f32> {
    tensor.cast(DType::F32).unwrap().to_vec().unwrap()
}

fn assert_same(written: &Tensor, expected: &Tensor, context: &str) {
    assert_eq!(
        (written.shape(), written.dtype()),
        (expected.shape(), expected.dtype()),
        "{context}"
    );
    assert!(values(written) == values(expected), "{context}");
}

fn has_vulkan() -> bool {
    test_support::present("vulkan", vulkan_compute::list_devices()).is_some()
}
