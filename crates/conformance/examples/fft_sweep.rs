//! Checks transforms of every length in a range, for `cargo xtask sweep`.
//!
//! `fft_sweep DEVICE FIRST LAST STEP`

#[path = "../tests/backends/mod.rs"]
mod backends;

use std::env;

use anyhow::{Context, Result, bail};
use core_types::internal::DeviceName;

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [name, first, last, step] = &arguments[..] else {
        bail!("usage: fft_sweep DEVICE FIRST LAST STEP")
    };
    let chosen = DeviceName::parse(name).and_then(|name| {
        let backend =
            backends::BACKENDS.into_iter().find(|backend| backend.name == name.backend)?;
        Some(backend.open(name.ordinal))
    });
    let device = chosen.with_context(|| format!("{name} is not cpu, vulkan, cuda or hip"))??;
    let lengths =
        (first.parse()?..=last.parse()?).step_by(step.parse::<std::num::NonZeroUsize>()?.get());
    lengths.clone().try_for_each(|length| conformance::check_fft_length(&device, length))?;
    println!("{device}: {} lengths from {first} to {last} are right", lengths.count());
    Ok(())
}
