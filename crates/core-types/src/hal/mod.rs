//! The third layer: the hardware abstraction. It holds the traits that a device crate implements,
//! and the commands, device properties and kernel sources that pass through them.

pub(crate) mod backend;
pub(crate) mod command;
pub(crate) mod device_info;
pub(crate) mod device_name;
pub(crate) mod gemm;
pub(crate) mod kernel_source;
pub(crate) mod memory_kind;
pub(crate) mod priority;
pub(crate) mod raw_handles;
