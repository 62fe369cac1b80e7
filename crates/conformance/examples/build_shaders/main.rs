//! Compiles every standard kernel with the real compilers, for `cargo xtask build-shaders`.
//!
//! `build_shaders FOLDER` fills a folder for each target, and writes the pack. Each target is built
//! by a child, `build_shaders FOLDER TARGET`, since hipRTC crashes at a target that it does not know.

mod occupancy;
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

use self::occupancy::Group;
use self::targets::{TARGETS, Target};

/// The threads of a large launch's work groups, for a kernel that does not fix their size.
const USUAL_THREADS: u32 = 256;

/// Each kernel comes with the bytes of dynamic shared memory that it is launched with.
fn standard_kernels(target: Target) -> impl Iterator<Item = (KernelSource, usize)> {
    let with_none = |kernels: Vec<_>| kernels.into_iter().map(|kernel| (kernel, 0)).collect();
    let kernels = [
        with_none(core_tensor::internal::standard_kernels()),
        core_fft::internal::standard_kernels(),
        with_none(media_picture::internal::standard_kernels()),
    ];
    let has_images = matches!(target, Target::Vulkan { .. });
    // On Vulkan the size of a matrix fragment differs among devices, and on HIP there are none.
    let has_matrices = matches!(target, Target::Cuda { .. });
    (kernels.into_iter().flatten()).filter(move |(kernel, _)| {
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
        for (kernel, _) in standard_kernels(target) {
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
    for (kernel, dynamic_bytes) in standard_kernels(target) {
        let start = Instant::now();
        let (binary, usage) = target.compile(&kernel)?;
        let name_and_time = format!("{}, in {} ms", kernel.name, start.elapsed().as_millis());
        let path = folder.join(name).join(&kernel.name);
        // Two kernels of one name would otherwise leave one of them unchecked.
        (File::create_new(&path).and_then(|mut file| file.write_all(&binary)))
            .with_context(|| path.display().to_string())?;
        let Some((usage, multiprocessor)) = usage.zip(target.multiprocessor()) else { continue };
        let (registers, spilled) = (usage.registers, usage.spilled_bytes);
        let threads = kernel.fixed_group_size().map_or(USUAL_THREADS, |size| size.iter().product());
        let shared_bytes = usage.shared_bytes + u32::try_from(dynamic_bytes)?;
        let occupancy = multiprocessor.occupancy(Group { threads, registers, shared_bytes });
        let line = format!(
            "{name_and_time}: {registers} registers, {spilled} bytes spilled, {shared_bytes} shared \
             bytes for {threads} threads, {occupancy}\n"
        );
        ensure!(occupancy.groups > 0, "not one work group fits the GPU: {line}");
        usages.push((line, usage));
    }
    let Some(most) = usages.iter().map(|(_, usage)| usage.registers).max() else { return Ok(()) };
    let report = folder.join(name).with_extension("txt");
    fs::write(&report, usages.iter().map(|(line, _)| line.as_str()).collect::<String>())?;

    let spilling: Vec<_> = usages.iter().filter(|(_, usage)| usage.spilled_bytes > 0).collect();
    ensure!(spilling.is_empty(), "these kernels spill: {spilling:?}");
    let control = target.compile(&kernel_that_spills())?.1;
    let control = control.context("the compiler said nothing of the kernel")?;
    ensure!(control.spilled_bytes > 0, "a spill went unnoticed");
    ensure!(control.shared_bytes == 4096, "4096 shared bytes were counted as {control:?}");
    let count = usages.len();
    println!("{name:<8} {count} kernels, up to {most} registers, no spills: {}", report.display());
    Ok(())
}

/// A kernel that keeps more values live than any GPU has registers for. It proves that spills are
/// detected, and that shared memory is counted.
fn kernel_that_spills() -> KernelSource {
    let text = "SHARED f32 tile[1024];
    KERNEL {
        f32 held[600];
        tile[LOCAL_X] = f32(GROUP_X);
        UNROLL for (i32 at = 0; at < 600; at++) held[at] = load_f32(args.values, GLOBAL_X + at * 99);
        BARRIER();
        held[0] += tile[1023 - LOCAL_X];
        UNROLL for (i32 at = 0; at < 600; at++) store_f32(args.values, GLOBAL_X + at, held[599 - at]);
    }";
    KernelSource::dialect("spills", text).parameter("values", ParameterType::Output)
}
