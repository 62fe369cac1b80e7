//! The `framestride` program.

mod audio;
mod batch;
mod bench;
mod contact_sheet;
mod convert;
mod device_choice;
mod devices;
mod fft;
mod format_options;
mod frames;
mod input_options;
mod output;
mod probe;
mod progress;
mod selection_options;
mod selftest;
mod signals;
mod spectrogram;
mod spectrum;
mod streaming;
mod values;

use std::env;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::error::ErrorKind;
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
    /// Describe a file, its streams, and the frames of its video
    Probe(probe::Arguments),
    /// Decode frames to a .npy or .safetensors tensor, or a .png contact sheet
    Frames(frames::Arguments),
    /// Decode the same selection from many videos into one tensor
    Batch(batch::Arguments),
    /// Decode sound to a tensor of f32 samples
    Audio(audio::Arguments),
    /// Permute the axes of a .npy tensor, or change its dtype
    Convert(convert::Arguments),
    /// Transform a .npy tensor, as numpy.fft does
    Fft(fft::Arguments),
    /// Draw the 2-D spectrum of a frame, or a spectrogram of the sound, as a .png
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
        Command::Batch(arguments) => batch::run(&arguments),
        Command::Audio(arguments) => audio::run(&arguments),
        Command::Convert(arguments) => convert::run(&arguments),
        Command::Fft(arguments) => fft::run(&arguments),
        Command::Spectrum(arguments) => spectrum::run(&arguments),
        Command::Selftest(arguments) => selftest::run(&arguments),
        Command::Bench(arguments) => bench::run(&arguments),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    tell(format_args!("{error:#}"));
    ExitCode::FAILURE
}

/// Prints one line on standard error. A file's name can hold line breaks and terminal codes.
fn tell(message: impl Display) {
    let line = message.to_string().replace(char::is_control, " ");
    let _ = writeln!(io::stderr(), "framestride: {line}");
}

/// Ends the process as clap does, for options that contradict each other.
fn wrong_usage(reason: &str) -> ! {
    clap::Error::raw(ErrorKind::ArgumentConflict, format!("{reason}\n")).exit()
}
