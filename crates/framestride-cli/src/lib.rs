//! The `framestride` program, as a library that its executable and the Python package both call.
//!
//! It is for those two alone, and may change in any release.

#![doc(hidden)]

mod audio;
mod batch;
mod bench;
mod contact_sheet;
mod convert;
mod device_choice;
mod devices;
mod encoding_options;
mod fft;
mod format_options;
mod frames;
mod images;
mod input_options;
mod labels;
mod logging;
mod model_options;
mod output;
mod output_check;
mod probe;
mod probe_model;
mod progress;
mod repack;
mod run;
mod selection_options;
mod selftest;
mod signals;
mod spectrogram;
mod spectrum;
mod streaming;
mod values;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process;

use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;
use core_types::Limit;

pub use self::device_choice::{BACKENDS, backend_named};

/// Takes a video file to a tensor, on the CPU or on a GPU.
#[derive(Debug, Parser)]
#[command(
    name = "framestride",
    version,
    after_help = "Examples:
  framestride probe clip.mp4
  framestride frames clip.mp4 --uniform 16 --size 224x224 -o frames.npy
  framestride help frames"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Raise or lower a limit: picture_pixels, frames, tensor_bytes, fft_length or model_steps
    #[arg(long, global = true, value_name = "NAME=N", value_parser = values::limit)]
    limit: Vec<(Limit, usize)>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// List this machine's devices, and say why any kind is absent
    Devices(devices::Arguments),
    /// Describe a file, its streams, and the frames of its video; or a model
    #[command(after_help = "Examples:
  framestride probe clip.mp4
  framestride probe clip.mp4 --json
  framestride probe model.pte --profile")]
    Probe(probe::Arguments),
    /// Decode frames to a .npy or .safetensors tensor, a contact sheet, or a new video
    #[command(after_help = "Examples:
  framestride frames clip.mp4 --uniform 16 --size 224x224 --normalize imagenet -o frames.npy
  framestride frames clip.mp4 --indices 0,10,20 -o sheet.png
  framestride frames clip.mp4 --fps 2 --layout nhwc -o frames.safetensors
  framestride frames clip.mp4 --during 0.2..1 --shorter-side 64 -o cut.mp4")]
    Frames(frames::Arguments),
    /// Run an exported PyTorch model on the frames of a video, or on a file of tensors
    #[command(after_help = "\
The size, the dtype and the layout of the frames come from the model. A model's file does not say \
how its pixels must be scaled, and a wrong scale gives wrong answers without any error. So a model \
of floats needs one of --normalize, --mean and --std, --dtype f32 (0..1) or --dtype u8 (0..255).

Each output has a row for each frame, or for each clip if the model takes clips. A .safetensors \
file also has the indices and the times of each row's frames.

Examples:
  framestride run model.pte clip.mp4 --fps 2 --normalize imagenet -o logits.safetensors
  framestride run model.pte clip.mp4 --all --mean 0.5 --std 0.5 -o logits.npy")]
    Run(run::Arguments),
    /// Decode the same selection from many videos into one tensor, or a tensor for each
    #[command(after_help = "Examples:
  framestride batch *.mp4 --uniform 8 --size 224x224 --keep-going -o batch.npy
  framestride batch *.mp4 --random-clips 2 --clip-frames 8 --random-resized-crop 224x224 -o clips.npy
  framestride batch *.mp4 --fps 2 --max-pixels 200704 --multiple-of 28 --list -o list.safetensors")]
    Batch(batch::Arguments),
    /// Decode still images into one tensor
    #[command(after_help = "Examples:
  framestride images *.png --size 224x224 --normalize imagenet -o images.npy")]
    Images(images::Arguments),
    /// Re-encode videos at a smaller size and with frequent key frames, so that they are fast to
    /// sample
    #[command(after_help = "Examples:
  framestride repack clip.mp4 --shorter-side 256 -o packed")]
    Repack(repack::Arguments),
    /// Decode sound to a tensor of f32 samples, or write it as another file
    #[command(after_help = "Examples:
  framestride audio clip.mp4 --during 0.5..1 --sample-rate 16000 --channels 1 -o sound.npy
  framestride audio clip.mp4 -o sound.flac")]
    Audio(audio::Arguments),
    /// Permute the axes of a .npy tensor, or change its dtype
    #[command(after_help = "Examples:
  framestride convert frames.npy --permute 0,2,3,1 --dtype f16 -o nhwc.npy")]
    Convert(convert::Arguments),
    /// Transform a .npy tensor, as numpy.fft does
    #[command(after_help = "Examples:
  framestride fft frames.npy --real --axes=-2,-1 -o spectra.npy
  framestride fft spectra.npy --real --inverse --axes=-2,-1 --length 224 -o back.npy")]
    Fft(fft::Arguments),
    /// Draw the 2-D spectrum of a frame, or a spectrogram of the sound, as a .png
    #[command(after_help = "Examples:
  framestride spectrum clip.mp4 --indices 10 -o spectrum.png
  framestride spectrum clip.mp4 --audio -o spectrogram.png")]
    Spectrum(spectrum::Arguments),
    /// Run the conformance cases on this machine's devices
    #[command(after_help = "Examples:
  framestride selftest copies/ --device cpu")]
    Selftest(selftest::Arguments),
    /// Measure launches, transfers, operations and transforms on a device
    Bench(bench::Arguments),
    /// Print a script that completes commands and options in a shell
    #[command(after_help = "Examples:
  framestride completions bash > framestride.bash")]
    Completions {
        /// The shell that will read the script
        shell: Shell,
    },
}

/// Runs the program and ends the process. The `arguments` start with the program's name.
/// `program` is the file that the user ran, beside which a kernel pack may lie.
pub fn main(arguments: impl IntoIterator<Item = OsString>, program: Option<PathBuf>) -> ! {
    let command =
        Arguments::command().mut_subcommands(|command| command.mut_args(with_underscores));
    let matches = command.get_matches_from(arguments);
    logging::start();
    if let Some(program) = program {
        device_choice::look_for_kernels_beside(&program);
    }
    let Err(error) = run(&matches) else { process::exit(0) };
    match error.downcast_ref().map(io::Error::kind) {
        Some(io::ErrorKind::BrokenPipe) => print_message("the output's pipe was closed"),
        _ => print_message(format_args!("{error:#}")),
    }
    process::exit(1)
}

/// Lets an option be spelt as Python's keywords are, as in `--sample_rate`.
fn with_underscores(option: Arg) -> Arg {
    let names = option.get_all_aliases().into_iter().flatten().chain(option.get_long());
    let spelt = names.filter(|name| name.contains('-')).map(|name| name.replace('-', "_"));
    let spelt = Vec::from_iter(spelt);
    option.aliases(spelt)
}

fn run(matches: &ArgMatches) -> anyhow::Result<()> {
    let arguments = Arguments::from_arg_matches(matches).unwrap_or_else(|error| error.exit());
    signals::handle()?;
    if let Some((_, of_command)) = matches.subcommand() {
        output_check::check(of_command)?;
    }
    arguments.limit.iter().for_each(|&(limit, most)| limit.set(most));
    match arguments.command {
        Command::Devices(arguments) => devices::run(&arguments),
        Command::Probe(arguments) => probe::run(&arguments),
        Command::Frames(arguments) => frames::run(&arguments),
        Command::Run(arguments) => run::run(&arguments),
        Command::Batch(arguments) => batch::run(&arguments),
        Command::Images(arguments) => images::run(&arguments),
        Command::Repack(arguments) => repack::run(&arguments),
        Command::Audio(arguments) => audio::run(&arguments),
        Command::Convert(arguments) => convert::run(&arguments),
        Command::Fft(arguments) => fft::run(&arguments),
        Command::Spectrum(arguments) => spectrum::run(&arguments),
        Command::Selftest(arguments) => selftest::run(&arguments),
        Command::Bench(arguments) => bench::run(&arguments),
        Command::Completions { shell } => {
            // The script is buffered, because `clap_complete` panics if it writes to a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "framestride", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}

/// Prints one line on standard error.
fn print_message(message: impl Display) {
    let _ = writeln!(io::stderr(), "framestride: {}", printable(message));
}

/// Replaces control characters, since a file's name, or a name in a file, can hold line breaks and
/// terminal escape codes.
fn printable(text: impl Display) -> String {
    text.to_string().replace(char::is_control, " ")
}

/// Ends the process as clap does, for options that contradict each other.
fn wrong_usage(reason: &str) -> ! {
    clap::Error::raw(ErrorKind::ArgumentConflict, format!("{reason}\n")).exit()
}
