//! Reads the interface of what has been built, for `cargo xtask interface`.
//!
//! It is a program of its own so that the other tasks need not wait for its dependencies to
//! compile.

mod crates;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Write FOLDER/NAME.txt, the public items of each crate, from rustdoc's JSON in DOCS
    Crates { docs: PathBuf, folder: PathBuf, names: Vec<String> },
    /// Print the stub of the Python extension module, as far as PyO3 knows its types
    Stub { library: PathBuf },
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Crates { docs, folder, names } => {
            for (name, listing) in names.iter().zip(crates::listings(&docs, &names)?) {
                fs::write(folder.join(format!("{name}.txt")), listing)?;
            }
        }
        Task::Stub { library } => {
            let module = pyo3_introspection::introspect_cdylib(library, "_native")?;
            let stubs = pyo3_introspection::module_stub_files(&module);
            print!("{}", stubs.get(Path::new("__init__.pyi")).context("there is no stub")?);
        }
    }
    Ok(())
}
