//! Kernel packs: files of kernels that were compiled ahead of time.
//!
//! A pack is [`MAGIC`], a checksum of the rest, and then entries: the hash of a key, the length of
//! a binary, and the binary, deflated. Numbers are little-endian, of 128, 128 and 64 bits.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use miniz_oxide::{deflate, inflate};
use xxhash_rust::xxh3::xxh3_128;

use crate::host::fork::{ForkAwareMutex, interrupted};
use crate::{Error, Result};

/// Ends in the format's version.
const MAGIC: &[u8] = b"framestride kernel pack 1\n";

static LOADED: ForkAwareMutex<BTreeMap<u128, Vec<u8>>> = ForkAwareMutex::new(BTreeMap::new());

/// Lets every device take kernels from a pack that `cargo xtask build-shaders` wrote, so that it
/// needs no compiler for them. A kernel that is not in the pack, or has changed, is still compiled.
///
/// # Errors
/// If the file cannot be read, is not a kernel pack, or is damaged.
///
/// # Safety
/// A pack is machine code, so it must be as trusted as a library is.
pub unsafe fn load_kernel_pack(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let failed = |cause| Error::File { path: path.into(), cause };
    let pack = fs::read(path).map_err(failed)?;
    let entries = decode(&pack)
        .map_err(|reason| failed(io::Error::new(io::ErrorKind::InvalidData, reason)))?;
    let refuse = || interrupted("load_kernel_pack", "using the kernel packs");
    LOADED.lock().ok_or_else(refuse)?.extend(entries);
    Ok(())
}

pub(crate) fn find(key: &str) -> Option<Vec<u8>> {
    inflate::decompress_to_vec(LOADED.lock()?.get(&xxh3_128(key.as_bytes()))?).ok()
}

/// Encodes a pack of these binaries, each under its compiler's `pack_key`.
pub fn encode_kernel_pack(kernels: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut body = Vec::new();
    for (key, binary) in kernels {
        let binary = deflate::compress_to_vec(binary, 6);
        body.extend(xxh3_128(key.as_bytes()).to_le_bytes());
        body.extend((binary.len() as u64).to_le_bytes());
        body.extend(binary);
    }
    [MAGIC, &xxh3_128(&body).to_le_bytes(), &body].concat()
}

fn decode(pack: &[u8]) -> Result<Vec<(u128, Vec<u8>)>, &'static str> {
    const DAMAGED: &str = "the kernel pack is damaged";
    let rest = pack.strip_prefix(MAGIC).ok_or("not a kernel pack of format 1")?;
    let (checksum, mut body) = rest.split_first_chunk().ok_or(DAMAGED)?;
    if u128::from_le_bytes(*checksum) != xxh3_128(body) {
        return Err(DAMAGED);
    }
    let mut entries = Vec::new();
    while !body.is_empty() {
        let (key, rest) = body.split_first_chunk().ok_or(DAMAGED)?;
        let (len, rest) = rest.split_first_chunk().ok_or(DAMAGED)?;
        let len = usize::try_from(u64::from_le_bytes(*len)).map_err(|_| DAMAGED)?;
        let (binary, rest) = rest.split_at_checked(len).ok_or(DAMAGED)?;
        entries.push((u128::from_le_bytes(*key), binary.to_vec()));
        body = rest;
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pack_of_format_1_opens() {
        let entries = decode(include_bytes!("../../../fixtures/format-1.pack")).unwrap();
        let [(key, binary)] = &entries[..] else { panic!("{entries:?}") };
        assert_eq!(*key, xxh3_128(b"key"));
        assert_eq!(inflate::decompress_to_vec(binary).unwrap(), b"binary");
    }

    #[test]
    fn fuzz_the_kernel_pack() {
        let pack = encode_kernel_pack(&[("a".into(), b"ab".repeat(99)), ("b".into(), vec![])]);
        // The checksum is recomputed for each input, since otherwise it would reject every
        // mutation.
        test_support::fuzz(&[pack[MAGIC.len() + 16..].to_vec()], |body| {
            decode(&[MAGIC, &xxh3_128(body).to_le_bytes(), body].concat()).is_ok_and(|entries| {
                entries.iter().all(|(_, binary)| inflate::decompress_to_vec(binary).is_ok())
            })
        });
    }

    #[test]
    fn a_pack_is_read_whole_or_not_at_all() {
        let pack = encode_kernel_pack(&[("a".into(), vec![1, 2]), ("b".into(), vec![])]);
        let inflated =
            |(key, bytes): (_, Vec<u8>)| (key, inflate::decompress_to_vec(&bytes).unwrap());
        assert_eq!(
            Vec::from_iter(decode(&pack).unwrap().into_iter().map(inflated)),
            [(xxh3_128(b"a"), vec![1, 2]), (xxh3_128(b"b"), vec![])]
        );
        for at in 0..pack.len() {
            let mut flipped = pack.clone();
            flipped[at] ^= 1;
            assert!(decode(&flipped).is_err() && decode(&pack[..at]).is_err());
        }
    }
}
