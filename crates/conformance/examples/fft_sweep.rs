//! Checks transforms of every length in a range, for `cargo xtask sweep`.
//!
//! `fft_sweep DEVICE FIRST LAST STEP`

use std::env;

use anyhow::{Result, bail};
use core_types::Device;

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [name, first, last, step] = &arguments[..] else {
        bail!("usage: fft_sweep DEVICE FIRST LAST STEP")
    };
    let device = match name.as_str() {
        "cpu" => Device::cpu(),
        "vulkan" => vulkan_compute::default_device()?,
        "cuda" => cuda_adapter::default_device()?,
        "hip" => hip_fft::default_device()?,
        _ => bail!("{name} is not cpu, vulkan, cuda or hip"),
    };
    let lengths =
        (first.parse()?..=last.parse()?).step_by(step.parse::<std::num::NonZeroUsize>()?.get());
    lengths.clone().try_for_each(|length| conformance::check_fft_length(&device, length))?;
    println!("{device}: {} lengths from {first} to {last} are right", lengths.count());
    Ok(())
}
