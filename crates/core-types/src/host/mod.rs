//! The second layer: the operating system's services. Threads, scratch memory, files, the disk
//! cache and fork safety. Nothing here knows of devices.

pub(crate) mod atomic_file;
pub(crate) mod disk_cache;
pub(crate) mod fork;
pub(crate) mod memory_pressure;
pub(crate) mod process_id;
pub(crate) mod process_local;
pub(crate) mod scratch;
pub(crate) mod shared_slice;
pub(crate) mod sync;
pub(crate) mod threads;
