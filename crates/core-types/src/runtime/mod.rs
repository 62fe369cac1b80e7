//! The fifth layer: the handles that users hold. Devices, queues, buffers, events, kernels and
//! graphs, and the CPU device. Every request is validated here before it reaches a backend.

pub(crate) mod backend_entry;
pub(crate) mod buffer;
pub(crate) mod cpu;
pub(crate) mod device;
pub(crate) mod event;
pub(crate) mod graph;
pub(crate) mod guard;
pub(crate) mod kernel;
mod loans;
pub(crate) mod native;
pub(crate) mod open_devices;
pub(crate) mod queue;
