//! Development tasks: `cargo xtask TASK`.

mod bench;
mod clips;
mod codec_libraries;
mod demo;
mod ffmpeg;
mod fuzz;
mod gpu_report;
mod interface;
mod manylinux;
mod package;
mod packages;
mod python;
mod python_package;
mod readme;
mod shaders;
mod simulate;
mod stages;
mod stress;
mod suites;
mod sweep;
mod test;
mod test_all;
mod wheel;
mod wheel_trial;
mod workspace;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Context;
use test_all::Selection;
use workspace::Workspace;

const USAGE: &str = "\
Usage: cargo xtask TASK

  demo [FILE]      turn FILE, or a generated clip, into a tensor, a contact sheet and a spectrum
  test [WORD]      check the formatting, and run the quick Rust tests and the conformance cases on
                   the CPU; or all tests that have WORD in their name, and such cases on each device
  test-all [--peers | --only STAGE]
                   run the linters, every test, and the conformance cases; with --peers, also
                   the tests with PyTorch and Ray (a download of 6 GB); with --only, one stage
  build-shaders    compile the standard kernels for every target, and write the kernel pack
  simulate -- COMMAND...
                   run a command on the simulated CUDA and HIP driver
  sweep            check transforms of thousands of lengths, on the CPU and on Vulkan
  stress [SECONDS] fuzz each parser for 600 seconds, share devices among eight threads for half
                   as long, and run the CPU's routines under Valgrind
  fuzz WORD [SECONDS]
                   fuzz only the parsers whose test has WORD in its name
  interface        write the Python stubs, and the snapshot of the public interface; test-all
                   fails if either is out of date
  package          pack the crates, then install them from the packages and from git
  gpu-report       write the folder that tests and times the product on a machine with a GPU
  wheel            build the Python wheel that carries its own FFmpeg, and try it
  bench [--peers]  time launches, transforms beside FFTW, and the main job; with --peers,
                   also video and tensors beside TorchCodec and PyTorch (a download of 6 GB)

Each task first installs the system packages that it lacks.";

fn main() -> ExitCode {
    forget_own_package();
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    Workspace::open().and_then(|workspace| run(&workspace, &arguments)).unwrap_or_else(|error| {
        eprintln!("xtask: {error:#}");
        ExitCode::FAILURE
    })
}

/// Removes the variables in which `cargo run` describes this package. Some build scripts watch
/// them, so a build that is started from here would otherwise redo one that was started from a
/// shell.
fn forget_own_package() {
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            // SAFETY: no other thread has been started yet.
            unsafe { env::remove_var(name) };
        }
    }
}

// Every task waits for this program to compile, and clap would take several times as long.
fn run(workspace: &Workspace, arguments: &[OsString]) -> anyhow::Result<ExitCode> {
    let words = Vec::from_iter(arguments.iter().map(|argument| argument.to_string_lossy()));
    match Vec::from_iter(words.iter().map(|word| &**word))[..] {
        ["help" | "--help" | "-h", ..] | [_, "--help" | "-h"] => println!("{USAGE}"),
        ["demo"] | ["demo", _] => demo::run(workspace, arguments.get(1))?,
        ["test"] => test::run(workspace, None)?,
        ["test", word] if !word.starts_with('-') => test::run(workspace, Some(word))?,
        ["test-all"] => test_all::run(workspace, Selection::Usual)?,
        ["test-all", "--peers"] => test_all::run(workspace, Selection::WithPeers)?,
        ["test-all", "--only", stage] => test_all::run(workspace, Selection::Only(stage))?,
        // `test-all` starts each of its stages in this way.
        ["run-stage", stage] => test_all::run_stage(workspace, stage)?,
        ["build-shaders"] => drop(shaders::build(workspace)?),
        ["simulate", "--", _, ..] => {
            simulate::replace_process(workspace, &arguments[2], &arguments[3..])?;
        }
        ["sweep"] => sweep::run(workspace)?,
        ["stress", ref rest @ ..] if rest.len() < 2 => stress::run(workspace, seconds(rest)?)?,
        ["fuzz", word, ref rest @ ..] if rest.len() < 2 => {
            stress::fuzz(workspace, seconds(rest)?, word)?;
        }
        ["interface"] => interface::update(workspace)?,
        ["package"] => package::run(workspace)?,
        ["gpu-report"] => gpu_report::build(workspace)?,
        ["wheel"] => wheel_trial::run(workspace, &wheel::build(workspace)?)?,
        ["bench"] => bench::run(workspace, false)?,
        ["bench", "--peers"] => bench::run(workspace, true)?,
        _ => {
            eprintln!("{USAGE}");
            return Ok(ExitCode::from(2));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The optional argument SECONDS. It cannot be 0, which libFuzzer takes for no limit.
fn seconds(given: &[&str]) -> anyhow::Result<u32> {
    let Some(text) = given.first() else { return Ok(600) };
    let seconds = text.parse().ok().filter(|&seconds| seconds > 0);
    seconds.with_context(|| format!("SECONDS must be a positive integer, not {text:?}"))
}
