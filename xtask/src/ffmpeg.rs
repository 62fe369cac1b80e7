//! The wheel's build of FFmpeg. It is small, starts quickly, and is under the LGPL.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use anyhow::{Context, ensure};
use xshell::{Shell, cmd};

use crate::codec_libraries::LIBRARIES;
use crate::manylinux;
use crate::workspace::Workspace;

/// `video-frame` learns from the extra version that OpenH264 is patched, and can safely use CABAC.
const OPTIONS: &str = "--enable-shared --disable-static --disable-programs --disable-doc \
    --disable-debug --disable-autodetect --disable-avdevice --disable-avfilter --enable-zlib \
    --enable-libdav1d --enable-libopenh264 --enable-libvpx --enable-libopus --enable-libmp3lame \
    --enable-ffnvcodec --enable-nvenc --extra-version=large-openh264-buffers \
    --disable-decoder=libopenh264,libvpx_vp8,libvpx_vp9,libopus --disable-encoders \
    --enable-encoder=libopenh264,libvpx_vp9,h264_nvenc,hevc_nvenc,ffv1,mjpeg,mpeg4,png,prores_ks \
    --enable-encoder=aac,alac,flac,libmp3lame,libopus,pcm_s16le,pcm_s24le,pcm_f32le \
    --disable-muxers --enable-muxer=avi,flac,matroska,mov,mp3,mp4,ogg,opus,wav,webm";
/// Settings that `config.h` must have. `configure` silently turns a feature off if the compiler
/// fails the check for it.
const REQUIRED: &[&str] = &[
    "HAVE_INLINE_ASM 1",
    "HAVE_PTHREADS 1",
    #[cfg(target_arch = "x86_64")]
    "HAVE_AVX2_EXTERNAL 1",
    "CONFIG_GPL 0",
    "CONFIG_NONFREE 0",
    "CONFIG_NVENC 1",
];

/// Builds FFmpeg for the wheel's glibc with the tools in the environment of `python`, unless an
/// earlier build is up to date. Returns the folder that holds `lib`, `include` and `licences`.
pub(crate) fn for_the_wheel(workspace: &Workspace, python: &Path) -> anyhow::Result<PathBuf> {
    let (shell, folder) = (&workspace.shell, workspace.folder("manylinux/ffmpeg")?);
    let (notice, glibc) = (folder.join("licences/ffmpeg"), manylinux::GLIBC);
    let others = LIBRARIES.map(|library| library.recipe());
    let recipe = format!("for glibc {glibc}, with:\n{OPTIONS}\n{}", others.concat());
    if shell.read_file(&notice).is_ok_and(|notice| notice.contains(&recipe)) {
        return Ok(folder);
    }
    shell.remove_path(&folder)?;
    let compilers = manylinux::compilers(workspace, python)?;
    let sources = shell.create_dir(folder.join("source"))?;
    let packages = LIBRARIES.iter().map(|library| library.package).chain(["ffmpeg"]);
    fetch_sources(workspace, &sources, &Vec::from_iter(packages))?;
    copy_system_dependencies(shell, &folder)?;
    for library in &LIBRARIES {
        let _inside = shell.push_dir(sources.join(library.package));
        library.build(shell, &compilers, &folder)?;
    }

    let (_inside, [compiler, _]) = (shell.push_dir(sources.join("ffmpeg")), &compilers);
    let (options, jobs) = (OPTIONS.split(' '), thread::available_parallelism()?.to_string());
    cmd!(
        shell,
        "./configure --prefix={folder} --cc={compiler} --host-cc=gcc --pkg-config-flags=--static
        --extra-cflags=-I{folder}/include --extra-ldflags=-L{folder}/lib --extra-libs=-lm {options...}"
    )
    .env("PKG_CONFIG_PATH", folder.join("lib/pkgconfig"))
    .ignore_stdout()
    .run()?;
    let configuration = shell.read_file("config.h")?;
    for setting in REQUIRED {
        ensure!(configuration.contains(setting), "FFmpeg's config.h lacks {setting}");
    }
    // Zig has the obsolete function `sysctl` but not its header. FFmpeg does not call it on Linux.
    shell.write_file("config.h", configuration.replace("HAVE_SYSCTL 1", "HAVE_SYSCTL 0"))?;
    cmd!(shell, "make --silent --jobs {jobs} ECFLAGS=-w install").ignore_stdout().run()?;

    // The notice is written last, since it also marks the build as complete.
    let version = cmd!(shell, "dpkg-parsechangelog --show-field Version").read()?;
    let licence = shell.read_file("COPYING.LGPLv2.1")?;
    let origin = format!("FFmpeg, built from Debian's source package ffmpeg {version}");
    shell.write_file(notice, format!("{origin}, {recipe}\n{licence}"))?;
    Ok(folder)
}

/// Copies zlib and the headers of NVENC into `prefix`. The compiler must not search the system's
/// own folders, which also hold the newer glibc. Every manylinux system has zlib.
fn copy_system_dependencies(shell: &Shell, prefix: &Path) -> anyhow::Result<()> {
    let include = shell.create_dir(prefix.join("include"))?;
    let headers = ["zlib.h", "zconf.h", "ffnvcodec"].map(|name| format!("/usr/include/{name}"));
    cmd!(shell, "cp --recursive {headers...} {include}").run()?;
    let header = shell.read_file(include.join("ffnvcodec/nvEncodeAPI.h"))?;
    let (notice, _) = header.split_once("*/").context("NVENC's header has no licence")?;
    shell.write_file(prefix.join("licences/nv-codec-headers"), notice)?;
    let zlib = cmd!(shell, "gcc -print-file-name=libz.so").read()?;
    Ok(shell.copy_file(zlib, shell.create_dir(prefix.join("lib"))?)?)
}

/// Unpacks each of these source packages to `folder/NAME`, from the system's APT repositories. The
/// package lists are kept in `folder` too, so the system's own are left alone.
fn fetch_sources(workspace: &Workspace, folder: &Path, names: &[&str]) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    let _inside = shell.push_dir(folder);
    // A fresh machine may have no package lists yet, so this asks which ones APT would fetch.
    let format = "deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)";
    let known = cmd!(shell, "apt-get indextargets --no-release-info --format {format}").read()?;
    // The system's order is kept, since it decides between repositories that have the same version.
    let mut seen = BTreeSet::new();
    let lines = known.lines().filter(|line| !line.contains('$') && seen.insert(*line));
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
    // A repository with no source packages fails the update, but the others are still usable.
    apt_get().arg("update").ignore_status().run()?;
    apt_get().arg("source").args(names).ignore_stdout().run()?;
    let unpacked = shell.read_dir(".")?;
    for name in names {
        let is_source = |path: &&PathBuf| {
            let file_name = path.file_name().unwrap_or_default().to_string_lossy();
            path.is_dir() && file_name.starts_with(name)
        };
        let source = unpacked.iter().find(is_source);
        fs::rename(source.with_context(|| format!("{name} was not unpacked"))?, folder.join(name))?;
    }
    Ok(())
}
