//! Reading ExecuTorch's files.

use crate::data::Data;
use crate::method::Contents;

/// Reads a `.pte` file, and the `.ptd` file that has its external weights.
pub(crate) fn read(_program: &Data, _weights: Option<&Data>) -> Result<Contents, Damage> {
    Ok(Contents::default())
}

/// Why a file is not valid.
#[derive(Debug)]
pub(crate) struct Damage {
    /// Whether the fault is in the file of weights, and not in the program.
    pub(crate) is_in_weights: bool,
    pub(crate) reason: String,
}
