//! The codecs that the wheel's FFmpeg carries. Each is a static library, which becomes part of
//! libavcodec, and each has a licence that the LGPL allows.

use std::path::{Path, PathBuf};
use std::thread;

use anyhow::ensure;
use xshell::{Shell, cmd};

pub(crate) struct Library {
    /// Debian's source package.
    pub(crate) package: &'static str,
    options: &'static str,
    /// The path of a source file, a string in that file, and the string's replacement.
    patch: Option<[&'static str; 3]>,
    system: BuildSystem,
}

enum BuildSystem {
    /// Compiles with GCC, because dav1d then decodes about a tenth faster than with Zig. That is
    /// safe: a static library binds to no version of glibc, and FFmpeg's `configure` fails if the
    /// library calls a function that the wheel's older glibc lacks.
    Meson,
    Configure,
    /// The options are `make`'s variables and target.
    Make,
}

pub(crate) const LIBRARIES: [Library; 5] = [
    Library {
        package: "dav1d",
        options: "--buildtype=release --default-library=static --libdir=lib -Denable_asm=true \
            -Denable_tools=false -Denable_tests=false",
        patch: None,
        system: BuildSystem::Meson,
    },
    Library {
        package: "openh264",
        options: "STATIC_LDFLAGS=-lc++ HAVE_GTEST=No install-static",
        // Its output buffers have the size of a raw picture. Encoded noise is larger, and overruns
        // them.
        patch: Some([
            "codec/encoder/core/inc/wels_const.h",
            "COMPRESS_RATIO_THR (1.0f)",
            "COMPRESS_RATIO_THR (4.0f)",
        ]),
        system: BuildSystem::Make,
    },
    Library {
        package: "libvpx",
        options: "--enable-pic --enable-vp9-highbitdepth --disable-vp8 --disable-vp9-decoder \
            --disable-examples --disable-tools --disable-docs --disable-unit-tests --disable-webm-io \
            --disable-libyuv --disable-dependency-tracking --as=nasm",
        patch: None,
        system: BuildSystem::Configure,
    },
    Library {
        package: "opus",
        options: "--with-pic --disable-shared --disable-doc --disable-extra-programs \
            --disable-maintainer-mode --disable-dependency-tracking",
        patch: None,
        system: BuildSystem::Configure,
    },
    Library {
        package: "lame",
        options: "--with-pic --disable-shared --disable-frontend --disable-decoder \
            --disable-dependency-tracking",
        patch: None,
        system: BuildSystem::Configure,
    },
];

impl Library {
    /// A description of how the library is built, for the licence notice in the wheel.
    pub(crate) fn recipe(&self) -> String {
        let patch =
            self.patch.map(|[file, from, to]| format!("and {from} changed to {to} in {file}\n"));
        format!("and {} with:\n{}\n{}", self.package, self.options, patch.unwrap_or_default())
    }

    /// Builds the source in the current folder, and installs it and its licence under `prefix`.
    pub(crate) fn build(
        &self,
        shell: &Shell,
        [cc, cxx]: &[PathBuf; 2],
        prefix: &Path,
    ) -> anyhow::Result<()> {
        if let Some([file, from, to]) = self.patch {
            let text = shell.read_file(file)?;
            ensure!(text.contains(from), "{file} of {} no longer has {from}", self.package);
            shell.write_file(file, text.replace(from, to))?;
        }
        let (options, jobs) =
            (self.options.split(' '), thread::available_parallelism()?.to_string());
        let commands = match self.system {
            BuildSystem::Meson => vec![
                cmd!(shell, "meson setup build --prefix={prefix} {options...}").env("CC", "gcc"),
                cmd!(shell, "meson install --quiet -C build"),
            ],
            BuildSystem::Configure => vec![
                cmd!(shell, "./configure --prefix={prefix} {options...}")
                    .envs([("CC", cc), ("LD", cc), ("CXX", cxx)])
                    .env("CFLAGS", "-O2 -w"),
                cmd!(shell, "make --silent --jobs {jobs} install"),
            ],
            BuildSystem::Make => vec![
                cmd!(
                    shell,
                    "make --silent --jobs {jobs} PREFIX={prefix} CC={cc} CXX={cxx} {options...}"
                )
                .env("CFLAGS", "-w"),
            ],
        };
        commands.into_iter().try_for_each(|command| command.ignore_stdout().run())?;
        let version = cmd!(shell, "dpkg-parsechangelog --show-field Version").read()?;
        let origin = format!("Built from Debian's source package {} {version}.", self.package);
        let own =
            ["COPYING", "LICENSE", "PATENTS", "debian/copyright"].map(|name| shell.read_file(name));
        let texts = Vec::from_iter([origin].into_iter().chain(own.into_iter().flatten()));
        Ok(shell.write_file(prefix.join("licences").join(self.package), texts.join("\n\n"))?)
    }
}
