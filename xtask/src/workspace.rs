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

    /// A folder in Cargo's target directory. It is created if it does not exist.
    pub(crate) fn folder(&self, name: &str) -> anyhow::Result<PathBuf> {
        Ok(self.shell.create_dir(self.target.join(name))?)
    }

    /// A folder in Cargo's target directory, emptied of what an earlier run left there.
    pub(crate) fn empty_folder(&self, name: &str) -> anyhow::Result<PathBuf> {
        self.shell.remove_path(self.target.join(name))?;
        self.folder(name)
    }

    /// A folder in Cargo's target directory that holds a small `clip.mp4` of 75 frames.
    pub(crate) fn folder_with_clip(&self, name: &str) -> anyhow::Result<PathBuf> {
        let folder = self.folder(name)?;
        let options = "-v error -y -f lavfi -i testsrc2=s=320x180:d=3 -c:v libx264".split(' ');
        cmd!(self.shell, "ffmpeg -nostdin {options...} {folder}/clip.mp4").quiet().run()?;
        Ok(folder)
    }

    /// The `framestride` program that is built with the tests.
    pub(crate) fn debug_program(&self) -> anyhow::Result<PathBuf> {
        Ok(self.folder("debug")?.join("framestride"))
    }

    /// Builds the optimised `framestride` program, and returns its path.
    pub(crate) fn build_program(&self) -> anyhow::Result<PathBuf> {
        cmd!(self.shell, "cargo build --locked --release --package framestride-cli").run()?;
        Ok(self.target.join("release/framestride"))
    }
}
