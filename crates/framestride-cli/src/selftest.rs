//! `framestride selftest`.

use std::io::{self, Write};

use anyhow::ensure;
use conformance::Target;
use core_types::internal::BackendEntry;

use crate::device_choice::{BACKENDS, DeviceChoice, open_device};

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Run only the cases that have this in their name
    #[arg(default_value = "", hide_default_value = true)]
    word: String,
    /// The devices to test, which must then be present [default: all that are present]
    #[arg(long, value_delimiter = ',', value_name = "cuda,vulkan:1")]
    device: Vec<DeviceChoice>,
    /// Print the names of the cases, and run none
    #[arg(long)]
    list: bool,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let names = Vec::from_iter(conformance::names(&arguments.word));
    ensure!(!names.is_empty(), "no case has {:?} in its name", arguments.word);
    if arguments.list {
        return Ok(writeln!(io::stdout(), "{}", names.join("\n"))?);
    }
    let all_of = |backend: &BackendEntry| {
        let open = |ordinal| open_device(backend, Some(ordinal));
        Target::all_of(backend.name, (backend.list_devices)(), open, false)
    };
    let targets: Vec<_> = if arguments.device.is_empty() {
        BACKENDS.iter().flat_map(all_of).collect()
    } else {
        let open = |choice: &DeviceChoice| choice.open().map(Target::Present);
        arguments.device.iter().map(open).collect::<Result<_, _>>()?
    };
    let report = conformance::run(&targets, &arguments.word);
    writeln!(io::stdout(), "{report}")?;
    ensure!(report.is_success(), "some cases failed");
    Ok(())
}
