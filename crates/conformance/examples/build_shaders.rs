//! Compiles every standard kernel to SPIR-V in a folder, for `cargo xtask build-shaders`.

use std::env;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;

fn main() -> anyhow::Result<()> {
    let folder = PathBuf::from(env::args_os().nth(1).context("usage: build_shaders FOLDER")?);
    let kernels =
        [core_tensor::internal::standard_kernels(), video_frame::internal::standard_kernels()];
    for kernel in kernels.iter().flatten() {
        let spirv = vulkan_compute::compile_to_spirv(kernel)?;
        let path = folder.join(&kernel.name).with_extension("spv");
        // Two kernels of one name would otherwise leave one of them unchecked.
        (File::create_new(&path).and_then(|mut file| file.write_all(&spirv)))
            .with_context(|| path.display().to_string())?;
    }
    Ok(())
}
