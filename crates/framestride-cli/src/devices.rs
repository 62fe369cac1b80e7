//! `framestride devices`.

use std::io::{self, Write};

use serde_json::json;

use crate::device_choice::BACKENDS;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let (mut present, mut absent) = (Vec::new(), Vec::new());
    for backend in &BACKENDS {
        match (backend.list_devices)() {
            Ok(devices) => present.extend(devices),
            Err(reason) => absent.push((backend.name, reason.to_string())),
        }
    }
    let mut out = io::stdout().lock();
    if arguments.json {
        let devices = present.iter().map(|info| {
            json!({
                "device": info.to_string(),
                "backend": info.backend(),
                "name": info.name(),
                "class": info.class().to_string(),
                "memory_bytes": info.memory_bytes(),
            })
        });
        let absent =
            absent.iter().map(|(backend, reason)| json!({"backend": backend, "reason": reason}));
        let (devices, absent): (Vec<_>, Vec<_>) = (devices.collect(), absent.collect());
        return Ok(writeln!(out, "{:#}", json!({"devices": devices, "absent": absent}))?);
    }
    for info in present {
        let memory = info.memory_bytes().map(|bytes| format!(", {} MiB", bytes >> 20));
        writeln!(
            out,
            "{info:<10}{:<16}{}{}",
            info.class(),
            info.name(),
            memory.unwrap_or_default()
        )?;
    }
    for (backend, reason) in absent {
        writeln!(out, "{backend:<10}{:<16}{reason}", "absent")?;
    }
    Ok(())
}
