//! Compiles every standard kernel with the real compilers, for `cargo xtask build-shaders`.
//!
//! `build_shaders FOLDER` fills a folder for each target, and writes the pack. Each target is built
//! by a child, `build_shaders FOLDER TARGET`, since hipRTC crashes at a target that it does not know.

mod targets;

use std::env;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use core_types::internal::encode_kernel_pack;
use core_types::{KernelSource, ParameterType};

use self::targets::{TARGETS, Target};

fn standard_kernels(target: Target) -> impl Iterator<Item = KernelSource> {
    let kernels = [
        core_tensor::internal::standard_kernels(),
        core_fft::internal::standard_kernels(),
        media_picture::internal::standard_kernels(),
    ];
    let has_images = matches!(target, Target::Vulkan { .. });
    // On Vulkan the size of a matrix fragment differs among devices, and on HIP there are none.
    let has_matrices = matches!(target, Target::Cuda { .. });
    (kernels.into_iter().flatten()).filter(move |kernel| {
        (has_images || !kernel.uses_images) && (has_matrices || !kernel.uses_matrices)
    })
}

fn main() -> Result<()> {
    let mut arguments = env::args_os().skip(1);
    let folder = PathBuf::from(arguments.next().context("usage: build_shaders FOLDER [TARGET]")?);
    if let Some(wanted) = arguments.next() {
        let (name, target) =
            TARGETS.iter().find(|(name, _)| wanted == *name).context("no such target")?;
        return build(&folder, name, *target).context(*name);
    }

    let program = env::current_exe()?;
    let children = TARGETS.map(|(name, _)| Command::new(&program).arg(&folder).arg(name).spawn());
    let statuses = children.map(|child| child?.wait());
    let mut pack = Vec::new();
    for ((name, target), status) in TARGETS.into_iter().zip(statuses) {
        let status = status?;
        ensure!(status.success(), "the build for {name} ended with {status}");
        for kernel in standard_kernels(target) {
            pack.push((target.pack_key(&kernel), fs::read(folder.join(name).join(&kernel.name))?));
        }
    }
    // A kernel with few arguments is the same for both Vulkan targets.
    pack.sort();
    pack.dedup_by(|(key, _), (previous, _)| key == previous);
    Ok(fs::write(folder.join("kernels.pack"), encode_kernel_pack(&pack))?)
}

fn build(folder: &Path, name: &str, target: Target) -> Result<()> {
    fs::create_dir(folder.join(name))?;
    let mut usages = Vec::new();
    for kernel in standard_kernels(target) {
        let start = Instant::now();
        let (binary, usage) = target.compile(&kernel)?;
        let name_and_time = format!("{}, in {} ms", kernel.name, start.elapsed().as_millis());
        let path = folder.join(name).join(&kernel.name);
        // Two kernels of one name would otherwise leave one of them unchecked.
        (File::create_new(&path).and_then(|mut file| file.write_all(&binary)))
            .with_context(|| path.display().to_string())?;
        usages.extend(usage.map(|usage| (name_and_time, usage)));
    }
    let Some(most) = usages.iter().map(|(_, usage)| usage.registers).max() else { return Ok(()) };
    let report = folder.join(name).with_extension("txt");
    let lines = usages.iter().map(|(kernel, usage)| format!("{kernel}: {usage}\n"));
    fs::write(&report, lines.collect::<String>())?;

    let spilling: Vec<_> = usages.iter().filter(|(_, usage)| usage.spilled_bytes > 0).collect();
    ensure!(spilling.is_empty(), "these kernels spill: {spilling:?}");
    let control = target.compile(&kernel_that_spills())?.1;
    ensure!(control.is_some_and(|usage| usage.spilled_bytes > 0), "a spill went unnoticed");
    let count = usages.len();
    println!("{name:<8} {count} kernels, up to {most} registers, no spills: {}", report.display());
    Ok(())
}

/// A kernel that keeps more values live than any GPU has registers for. It proves that spills are
/// detected.
fn kernel_that_spills() -> KernelSource {
    let text = "KERNEL {
        f32 held[600];
        UNROLL for (i32 at = 0; at < 600; at++) held[at] = load_f32(args.values, GLOBAL_X + at * 99);
        BARRIER();
        UNROLL for (i32 at = 0; at < 600; at++) store_f32(args.values, GLOBAL_X + at, held[599 - at]);
    }";
    KernelSource::dialect("spills", text).parameter("values", ParameterType::Output)
}
