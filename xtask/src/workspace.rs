//! Where the tasks run, and where they write.

use std::env;
use std::path::{self, Path, PathBuf};

use anyhow::Context;
use xshell::{Shell, cmd};

pub(crate) struct Workspace {
    /// Runs commands in the workspace's root.
    pub(crate) shell: Shell,
    target: PathBuf,
}

impl Workspace {
    pub(crate) fn open() -> anyhow::Result<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask has no parent")?;
        let target =
            env::var_os("CARGO_TARGET_DIR").map_or(Ok(root.join("target")), path::absolute)?;
        let shell = Shell::new()?;
        shell.change_dir(root);
        shell.set_var("CARGO_TARGET_DIR", &target);
        Ok(Self { shell, target })
    }

    /// A folder among the build products, made if need be.
    pub(crate) fn folder(&self, name: &str) -> anyhow::Result<PathBuf> {
        Ok(self.shell.create_dir(self.target.join(name))?)
    }

    /// Such a folder, with a small `clip.mp4` of 75 frames.
    pub(crate) fn folder_with_clip(&self, name: &str) -> anyhow::Result<PathBuf> {
        let folder = self.folder(name)?;
        let options = "-v error -y -f lavfi -i testsrc2=s=320x180:d=3 -c:v libx264".split(' ');
        cmd!(self.shell, "ffmpeg -nostdin {options...} {folder}/clip.mp4").quiet().run()?;
        Ok(folder)
    }

    /// Builds the optimised `framestride` program.
    pub(crate) fn build_program(&self) -> anyhow::Result<PathBuf> {
        cmd!(self.shell, "cargo build --locked --release --package framestride-cli").run()?;
        Ok(self.target.join("release/framestride"))
    }
}
