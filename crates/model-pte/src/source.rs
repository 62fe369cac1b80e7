//! The one or two files of a model.

use std::io;

use core_types::{Error, Result};

use crate::data::Data;
use crate::method::Contents;
use crate::read;

#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub(crate) program: Data,
    pub(crate) weights: Option<Data>,
}

impl Source {
    pub(crate) fn read(&self) -> Result<Contents> {
        read::read(&self.program, self.weights.as_ref()).map_err(|damage| {
            let file = self.weights.as_ref().filter(|_| damage.is_in_weights);
            refuse(file.unwrap_or(&self.program), damage.reason)
        })
    }

    /// Fails with the list of all that the program needs and does not have.
    pub(crate) fn check_complete(&self, contents: &Contents, missing: &[String]) -> Result<()> {
        let mut reasons = Vec::new();
        if !missing.is_empty() {
            reasons.push(format!("it needs what framestride lacks: {}", missing.join(", ")));
        }
        if let Some(first) = contents.absent_weights.first() {
            let which =
                format!("{} of its weights, such as {first:?}", contents.absent_weights.len());
            reasons.push(match self.weights {
                Some(_) => format!("the file of weights lacks {which}"),
                None => format!("{which}, are in a .ptd file, which was not given"),
            });
        }
        if reasons.is_empty() { Ok(()) } else { Err(refuse(&self.program, reasons.join("; and "))) }
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Data> {
        [&self.program].into_iter().chain(&self.weights)
    }
}

fn refuse(file: &Data, reason: String) -> Error {
    match file.path() {
        Some(path) => Error::File {
            path: path.into(),
            cause: io::Error::new(io::ErrorKind::InvalidData, reason),
        },
        None => Error::invalid("model", reason),
    }
}
