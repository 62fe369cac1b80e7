//! `cargo xtask bundle`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use xshell::{Shell, cmd};

use crate::workspace::Workspace;
use crate::{ffmpeg, packages, shaders};

const MOST_BYTES: u64 = 40 << 20;
/// Every Linux has these, and a GPU's driver may need newer ones than ours.
const LEFT_TO_THE_SYSTEM: [&str; 5] = ["libc.", "libm.", "libgcc_s.", "libstdc++.", "libz."];

pub(crate) fn build(workspace: &Workspace) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    packages::install(shell, &["build", "bundle"])?;
    let (pack, ffmpeg) = (shaders::build(workspace)?, ffmpeg::decode_only(workspace)?);
    let (root, libraries) = (workspace.folder("bundle")?, ffmpeg.join("lib"));
    // The older kind of search path also applies to what the libraries load.
    let search_path = "-Clink-arg=-Wl,--disable-new-dtags,-rpath,$ORIGIN/lib";
    cmd!(
        shell,
        "cargo rustc --locked --release --package framestride-cli -- -Cstrip=symbols {search_path}"
    )
    .env("CARGO_TARGET_DIR", root.join("build"))
    .env("PKG_CONFIG_PATH", libraries.join("pkgconfig"))
    .run()?;

    let (built, bundle) = (root.join("build/release/framestride"), root.join("framestride"));
    shell.remove_path(&bundle)?;
    let [lib, licences] = ["lib", "licences"].map(|name| bundle.join(name));
    shell.create_dir(&lib).and(shell.create_dir(&licences))?;
    shell.copy_file(&built, &bundle).and(shell.copy_file(pack, &bundle))?;
    let loader = cmd!(shell, "g++ -print-file-name=libvulkan.so.1").read()?;
    for library in dependencies(shell, &built, &libraries)?.into_iter().chain([loader.into()]) {
        shell.copy_file(library, &lib)?;
    }
    ffmpeg::copy_licences(workspace, &ffmpeg, &licences)?;
    shell.copy_file("/usr/share/doc/libvulkan1/copyright", licences.join("vulkan-loader"))?;

    let program = bundle.join("framestride");
    for library in dependencies(shell, &program, Path::new(""))? {
        ensure!(library.starts_with(&lib), "the bundle would need {}", library.display());
    }
    cmd!(shell, "{program} devices").run()?;
    let bytes = size(&bundle)?;
    ensure!(bytes <= MOST_BYTES, "the bundle has {bytes} bytes, and may have {MOST_BYTES}");
    cmd!(shell, "tar -czf {bundle}.tar.gz -C {root} framestride").run()?;
    println!("{} holds {:.1} MiB, also as a .tar.gz", bundle.display(), bytes as f64 / 1_048_576.0);
    Ok(())
}

/// The libraries that `program` loads at its start, less those of the system.
fn dependencies(shell: &Shell, program: &Path, search: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let listing = cmd!(shell, "ldd {program}").env("LD_LIBRARY_PATH", search).read()?;
    (listing.lines().filter_map(|line| line.trim().split_once(" => ")))
        .filter(|(name, _)| !LEFT_TO_THE_SYSTEM.iter().any(|stem| name.starts_with(stem)))
        .map(|(name, found)| {
            Ok(found.rsplit_once(" (").context(format!("{name}: {found}"))?.0.into())
        })
        .collect()
}

fn size(path: &Path) -> std::io::Result<u64> {
    if path.is_dir() {
        return fs::read_dir(path)?.map(|entry| size(&entry?.path())).sum();
    }
    Ok(path.metadata()?.len())
}
