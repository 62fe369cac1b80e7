//! Checking the files that a command will write, before it does any work.
//!
//! This looks at the parsed command line, so it covers every command: the argument `output` is
//! written, `index_file` is read and may be written, and every other path is an input.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::ArgMatches;
use core_types::internal::check_writable;

use crate::output::Output;

pub(crate) fn check(command: &ArgMatches) -> anyhow::Result<()> {
    let paths = |id: &str| command.try_get_many::<PathBuf>(id).ok().flatten().into_iter().flatten();
    let typed = command.try_get_one::<Output>("output").ok().flatten();
    let output = typed.map(|output| &output.path).or_else(|| paths("output").next());
    let index = paths("index_file").next();
    let ids = command.ids().map(|id| id.as_str());
    let inputs =
        Vec::from_iter(ids.filter(|id| !["output", "index_file"].contains(id)).flat_map(paths));

    if let Some(index) = index {
        refuse_to_replace(index, inputs.iter().copied())?;
        // An index that is there already may never need writing.
        if !index.is_file() {
            check_writable(index).with_context(|| index.display().to_string())?;
        }
    }
    if let Some(output) = output {
        refuse_to_replace(output, inputs.into_iter().chain(index))?;
        check_writable(output).with_context(|| output.display().to_string())?;
    }
    Ok(())
}

fn refuse_to_replace<'a>(
    output: &Path,
    inputs: impl Iterator<Item = &'a PathBuf>,
) -> anyhow::Result<()> {
    let Some(written) = Identity::of(output) else { return Ok(()) };
    for input in inputs {
        if Identity::of(file_behind(input)).as_ref() == Some(&written) {
            bail!("{}: writing it would replace the input {}", output.display(), input.display());
        }
    }
    Ok(())
}

/// Standard input may be redirected from a file, and a URL may name one.
fn file_behind(word: &Path) -> &Path {
    match word.to_str() {
        Some("-") => Path::new("/dev/stdin"),
        Some(text) if !word.exists() => Path::new(text.strip_prefix("file://").unwrap_or(text)),
        _ => word,
    }
}

/// Identifies a file, whichever name or link it is reached by.
#[derive(PartialEq, Eq)]
enum Identity {
    Existing { device: u64, inode: u64 },
    ToBeMade(PathBuf),
}

impl Identity {
    fn of(path: &Path) -> Option<Self> {
        match fs::metadata(path) {
            Ok(file) => Some(Self::Existing { device: file.dev(), inode: file.ino() }),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                let folder = std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?;
                match fs::read_link(path) {
                    Ok(target) => Self::of(&folder.join(target)),
                    Err(_) => Some(Self::ToBeMade(folder.join(path.file_name()?))),
                }
            }
            Err(_) => None,
        }
    }
}
