//! The header of a `.npy` file: a magic word, a version, a length, and a Python dictionary.
//!
//! The crates that read it need a C compiler for their Python parser, and overflow on absurd shapes.

use std::io::{self, Read};

use core_types::{DType, DimOrder, Error, Layout, Result};

const MAGIC: &[u8] = b"\x93NUMPY";
/// The longest header that is read. NumPy itself refuses more than 10,000 bytes.
const MAX_HEADER_BYTES: usize = 1 << 16;
const ALIGNMENT: usize = 64;
const NATIVE: char = if cfg!(target_endian = "little") { '<' } else { '>' };
const SWAPPED: char = if NATIVE == '<' { '>' } else { '<' };

const CODES: [(&str, DType); 12] = [
    ("b1", DType::Bool),
    ("u1", DType::U8),
    ("i1", DType::I8),
    ("u2", DType::U16),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("c8", DType::ComplexF32),
    ("c16", DType::ComplexF64),
];
/// These have no dtype of their own, so their bits are read as the signed dtype of the same size.
const UNSIGNED_CODES: [(&str, DType); 2] = [("u4", DType::I32), ("u8", DType::I64)];

#[derive(Debug)]
pub(super) struct Header {
    pub(super) layout: Layout,
    pub(super) dtype: DType,
    /// Whether the elements are unsigned, though the dtype is not.
    pub(super) is_unsigned: bool,
    /// Whether the bytes of each number are reversed.
    pub(super) is_swapped: bool,
}

/// The header of a `.npy` file whose elements are in row-major order.
///
/// # Errors
/// If the format lacks the dtype.
pub fn npy_header(shape: &[usize], dtype: DType) -> Result<Vec<u8>> {
    let (code, _) = CODES.iter().find(|(_, ours)| *ours == dtype).ok_or_else(|| {
        Error::invalid("save_npy", format!("the format has no {dtype}; cast to a wider dtype"))
    })?;
    let order = if dtype.size() == 1 { '|' } else { NATIVE };
    let sizes = String::from_iter(shape.iter().map(|size| format!("{size}, ")));
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({sizes}), }}");
    let before = MAGIC.len() + 4;
    let len = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
    let padded = format!("{text:<0$}\n", len - 1);
    Ok([MAGIC, &[1, 0], &(len as u16).to_le_bytes(), padded.as_bytes()].concat())
}

pub(super) fn invalid(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.into())
}

impl Header {
    pub(super) fn read(file: &mut impl Read) -> io::Result<Self> {
        let text = dictionary(file).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => invalid("not a .npy file: it ends within its header"),
            _ => error,
        })?;
        let text = text.replace(char::is_whitespace, "").replace('"', "'");
        let malformed = || invalid("not a .npy file: its header is malformed");
        let between =
            |start: &str, ends: &[char]| Some(text.split_once(start)?.1.split_once(ends)?.0);
        if text.contains("'descr':[") {
            return Err(invalid("a dtype of records is not supported"));
        }
        let descr = between("'descr':'", &['\'']).ok_or_else(malformed)?;
        let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
        let &(_, dtype) = (CODES.iter().chain(&UNSIGNED_CODES).find(|(known, _)| *known == code))
            .ok_or_else(|| invalid(format!("dtype {descr:?} is not supported")))?;

        // Python 2 writes a long integer with the suffix L.
        let size = |word: &str| word.trim_end_matches('L').parse().map_err(|_| malformed());
        let sizes = between("'shape':(", &[')']).ok_or_else(malformed)?;
        let shape = sizes.split_terminator(',').map(size).collect::<io::Result<Vec<usize>>>()?;
        let axes = match between("'fortran_order':", &[',', '}']) {
            Some("False") => Vec::from_iter(0..shape.len()),
            Some("True") => Vec::from_iter((0..shape.len()).rev()),
            _ => return Err(malformed()),
        };
        let layout = DimOrder::new(&axes).and_then(|order| Layout::with_dim_order(&shape, &order));
        Ok(Self {
            layout: layout.map_err(|error| invalid(error.to_string()))?,
            dtype,
            is_unsigned: UNSIGNED_CODES.contains(&(code, dtype)),
            is_swapped: descr.starts_with(SWAPPED),
        })
    }
}

fn dictionary(file: &mut impl Read) -> io::Result<String> {
    let (mut start, mut len) = ([0; MAGIC.len() + 2], [0; 4]);
    file.read_exact(&mut start)?;
    match start.strip_prefix(MAGIC) {
        Some([1, _]) => file.read_exact(&mut len[..2])?,
        Some([2 | 3, _]) => file.read_exact(&mut len)?,
        _ => return Err(invalid("not a .npy file of version 1 to 3")),
    }
    let len = u32::from_le_bytes(len) as usize;
    if len > MAX_HEADER_BYTES {
        return Err(invalid(format!("not a .npy file: its header claims {len} bytes")));
    }
    let mut text = vec![0; len];
    file.read_exact(&mut text)?;
    Ok(String::from_utf8_lossy(&text).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_the_npy_header() {
        let samples = [npy_header(&[3, 1 << 40, 2], DType::F32), npy_header(&[], DType::Bool)];
        test_support::fuzz(&samples.map(Result::unwrap), |mut bytes| {
            Header::read(&mut bytes).is_ok()
        });
    }
}
