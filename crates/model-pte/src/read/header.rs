//! What kind of file this is, and where its segments start.

use super::flatbuffer::number_at;
use super::{Result, bail, ensure};

const PROGRAM: &[u8] = b"ET12";
const WEIGHTS: &[u8] = b"FT01";

/// The four bytes at `at`, or none if the file is shorter.
pub(super) fn magic(file: &[u8], at: usize) -> &[u8] {
    file.get(at..at + 4).unwrap_or_default()
}

/// Checks a `.pte` file's header, and returns the position that its segments' offsets count from.
pub(super) fn check_program(file: &[u8]) -> Result<u64> {
    if magic(file, 4) != PROGRAM {
        bail!("it is not an ExecuTorch program (.pte){}", what_it_is(file));
    }
    match magic(file, 8) {
        b"eh00" => {
            check_length(file, 32)?;
            check_length(file, number_at(file, 16)?)?;
            number_at(file, 24)
        }
        [b'e', b'h', b'0'..=b'9', b'0'..=b'9'] => {
            bail!("its header is of an unknown, later version")
        }
        // A program without segments needs no such header.
        _ => Ok(0),
    }
}

/// As [`check_program`], for a `.ptd` file.
pub(super) fn check_weights(file: &[u8]) -> Result<u64> {
    if magic(file, 4) != WEIGHTS {
        bail!("it is not a file of ExecuTorch weights (.ptd){}", what_it_is(file));
    }
    check_length(file, 48)?;
    ensure!(magic(file, 8) == b"FH01", "its header is damaged, or of an unknown version");
    check_length(file, number_at::<u64>(file, 16)?.saturating_add(number_at(file, 24)?))?;
    number_at(file, 32)
}

pub(super) fn check_length(file: &[u8], needed: u64) -> Result<()> {
    let len = file.len() as u64;
    ensure!(
        len >= needed,
        "the file is cut short: it has {len} bytes, and needs at least {needed}"
    );
    Ok(())
}

/// The end of a sentence about a file of the wrong kind.
fn what_it_is(file: &[u8]) -> String {
    const EXPORT: &str = "; export the model with ExecuTorch's to_executorch()";
    let (kind, advice) = match (file, magic(file, 4)) {
        ([], _) => ("empty", ""),
        (_, PROGRAM) => ("a program (.pte)", ""),
        (_, WEIGHTS) => ("a file of weights (.ptd)", "; give it as the weights of its program"),
        (_, [b'E' | b'F', b'T', b'0'..=b'9', b'0'..=b'9']) => {
            ("in another version of the format than ET12 and FT01", "; export the model again")
        }
        (_, [b'B', b'P', b'0'..=b'9', b'0'..=b'9']) => {
            ("a bundled program (.bpte)", "; save the program itself, without its test cases")
        }
        (_, b"TFL3") => ("a LiteRT model (.tflite)", EXPORT),
        ([b'P', b'K', 3, 4, ..], _) => ("a zip archive, as .pt, .pth and .pt2 files are", EXPORT),
        ([b'G', b'G', b'U', b'F', ..], _) => ("a GGUF file", EXPORT),
        ([_, _, _, _, 0, 0, 0, 0, b'{', ..], _) => ("a safetensors file", EXPORT),
        ([0x80, 2..=5, ..], _) => ("a Python pickle, as old .pt and .pth files are", EXPORT),
        // ONNX begins with the version of its format, and then one of the next fields of a model.
        ([0x08, 1..=32, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42, ..], _) => {
            ("an ONNX model", EXPORT)
        }
        _ if file.starts_with(b"version https://git-lfs") => {
            ("a Git LFS pointer", "; fetch the real file with `git lfs pull`")
        }
        _ if file[..file.len().min(64)].trim_ascii_start().starts_with(b"<") => {
            ("a web page", "; download the raw file")
        }
        _ => return String::new(),
    };
    format!(": it is {kind}{advice}")
}
