//! Sharing tensors with other libraries through DLPack, without a copy.

mod abi;
mod export;
mod import;
mod pytorch;
mod streams;

pub(crate) use export::{device_of, export};
pub(crate) use import::import;
pub(crate) use pytorch::resolve_device;
pub(crate) use streams::synchronize_with_owner;
