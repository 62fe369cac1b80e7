//! The `framestride` program.

mod bench;
mod contact_sheet;
mod device_choice;
mod devices;
mod fft;
mod frames;
mod probe;
mod selftest;
mod spectrum;

use std::env;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

/// Takes a video file to a tensor, on the CPU or on a GPU.
#[derive(Debug, Parser)]
#[command(name = "framestride", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// List this machine's devices, and say why any kind is absent
    Devices(devices::Arguments),
    /// Print a video's number of frames, size and codec
    Probe(probe::Arguments),
    /// Decode frames to a .npy tensor or a .png contact sheet
    Frames(frames::Arguments),
    /// Transform a .npy tensor, as numpy.fft does
    Fft(fft::Arguments),
    /// Draw the 2-D spectrum of a frame as a .png
    Spectrum(spectrum::Arguments),
    /// Run the conformance cases on this machine's devices
    Selftest(selftest::Arguments),
    /// Measure launches, transfers, operations and transforms on a device
    Bench(bench::Arguments),
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if let Some(filter) =
        env::var("RUST_LOG").ok().and_then(|filter| filter.parse::<Targets>().ok())
    {
        let printer = tracing_subscriber::fmt::layer()
            .with_writer(io::stderr)
            .with_span_events(FmtSpan::CLOSE);
        tracing_subscriber::registry().with(filter).with(printer).init();
    }
    let outcome = match arguments.command {
        Command::Devices(arguments) => devices::run(&arguments),
        Command::Probe(arguments) => probe::run(&arguments),
        Command::Frames(arguments) => frames::run(&arguments),
        Command::Fft(arguments) => fft::run(&arguments),
        Command::Spectrum(arguments) => spectrum::run(&arguments),
        Command::Selftest(arguments) => selftest::run(&arguments),
        Command::Bench(arguments) => bench::run(&arguments),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // A file's name can hold line breaks and terminal codes.
    let _ = writeln!(
        io::stderr(),
        "framestride: {}",
        format!("{error:#}").replace(char::is_control, " ")
    );
    ExitCode::FAILURE
}
