//! A build of FFmpeg that only decodes. It is small, starts quickly, and is under the LGPL.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::Context;
use xshell::cmd;

use crate::workspace::Workspace;

const OPTIONS: &str = "--enable-shared --disable-static --disable-programs --disable-doc \
    --disable-autodetect --disable-encoders --disable-muxers --disable-avdevice \
    --disable-avfilter --enable-libdav1d --enable-zlib --enable-ffnvcodec --enable-cuda --enable-nvdec";

/// Builds it, unless that is done. Returns the folder of its `lib`, `include` and `NOTICE`.
pub(crate) fn decode_only(workspace: &Workspace) -> anyhow::Result<PathBuf> {
    let (shell, folder) = (&workspace.shell, workspace.folder("ffmpeg")?);
    let notice = folder.join("NOTICE");
    if shell.read_file(&notice).is_ok_and(|notice| notice.contains(OPTIONS)) {
        return Ok(folder);
    }
    shell.remove_path(&folder)?;
    let source = fetch_source(workspace, &shell.create_dir(folder.join("source"))?)?;
    let _inside = shell.push_dir(&source);
    let (options, jobs) = (OPTIONS.split(' '), thread::available_parallelism()?.to_string());
    cmd!(shell, "./configure --prefix={folder} {options...}").ignore_stdout().run()?;
    cmd!(shell, "make --silent --jobs {jobs} ECFLAGS=-w install").ignore_stdout().run()?;

    let version = cmd!(shell, "dpkg-parsechangelog --show-field Version").read()?;
    let licence = shell.read_file("COPYING.LGPLv2.1")?;
    let origin = format!("FFmpeg, built from Debian's source package ffmpeg {version}");
    shell.write_file(notice, format!("{origin}, with:\n{OPTIONS}\n\n{licence}"))?;
    Ok(folder)
}

/// Gets the source from the system's own repositories, through lists that are private to `folder`.
fn fetch_source(workspace: &Workspace, folder: &Path) -> anyhow::Result<PathBuf> {
    let shell = &workspace.shell;
    let _inside = shell.push_dir(folder);
    // A fresh machine may have no lists yet, so this asks what would be fetched.
    let format = "deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)";
    let known = cmd!(shell, "apt-get indextargets --no-release-info --format {format}").read()?;
    let lines: BTreeSet<_> = known.lines().filter(|line| !line.contains('$')).collect();
    shell.write_file("sources.list", Vec::from_iter(lines).join("\n"))?;
    shell.create_dir("lists/partial")?;
    let apt_get = || {
        let list = folder.join("sources.list");
        cmd!(
            shell,
            "apt-get -qq -oDir::Etc::SourceList={list} -oDir::Etc::SourceParts=/dev/null
            -oDir::State::Lists={folder}/lists -oDir::Cache={folder}"
        )
    };
    // A repository with no sources fails the update, and need not stop the rest.
    apt_get().arg("update").ignore_status().run()?;
    apt_get().args(["source", "ffmpeg"]).ignore_stdout().run()?;
    let is_source = |path: &PathBuf| path.join("configure").exists();
    shell.read_dir(".")?.into_iter().find(is_source).context("FFmpeg's source was not unpacked")
}

/// Copies our licences, and those of what [`decode_only`] built in `built`, into `folder`.
pub(crate) fn copy_licences(
    workspace: &Workspace,
    built: &Path,
    folder: &Path,
) -> anyhow::Result<()> {
    for (from, name) in [
        ("LICENSE-MIT".into(), "framestride-MIT"),
        ("LICENSE-APACHE".into(), "framestride-APACHE"),
        (built.join("NOTICE"), "ffmpeg"),
        ("/usr/share/doc/libdav1d-dev/copyright".into(), "dav1d"),
    ] {
        workspace.shell.copy_file(from, folder.join(name))?;
    }
    Ok(())
}
