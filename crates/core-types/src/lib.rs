//! Dtypes, layouts, and the runtime that every framestride device shares.
//!
//! A [`Device`] creates [`Queue`]s, which allocate [`Buffer`]s and run commands on them. The
//! handles are the same for every backend. Commands that touch the same bytes are ordered
//! automatically, so safe code never races and never has to synchronise.
//!
//! ```
//! use core_types::Device;
//!
//! let queue = Device::cpu().queue()?;
//! let buffer = queue.allocate(4)?;
//! queue.upload(&[1, 2, 3, 4], &buffer)?;
//! queue.fill(&buffer.slice(2..)?, 0)?;
//!
//! let mut bytes = [9; 4];
//! queue.download(&buffer, &mut bytes)?;
//! assert_eq!(bytes, [1, 2, 0, 0]);
//! # Ok::<(), core_types::Error>(())
//! ```

// The five layers, from the lowest to the highest. Each uses only those listed before it, which
// `tests/layers.rs` checks.
mod data;

mod host;

mod hal;

mod schedule;

mod runtime;

pub use data::dim_order::DimOrder;
pub use data::dtype::{DType, Element, Scalar};
pub use data::error::{Error, Result};
pub use data::launch_error::LaunchError;
pub use data::layout::{Layout, MAX_RANK};
pub use data::limit::Limit;
pub use hal::device_info::{DeviceClass, DeviceInfo, DeviceLimits};
pub use hal::kernel_source::{KernelSource, ParameterType};
pub use hal::memory_kind::MemoryKind;
pub use hal::priority::Priority;
pub use hal::raw_handles::{PointerKind, RawStream};
pub use half::{bf16, f16};
pub use host::disk_cache::clear_disk_cache;
pub use host::threads::{num_threads, set_num_threads};
pub use num_complex::Complex;
pub use runtime::buffer::Buffer;
pub use runtime::cpu::closure::WorkGroup;
pub use runtime::device::Device;
pub use runtime::event::Event;
pub use runtime::guard::{ReadGuard, WriteGuard};
pub use runtime::kernel::Kernel;
pub use runtime::kernel::arguments::Argument;
pub use runtime::kernel::launch::Launch;
pub use runtime::kernel::pack::load_kernel_pack;
pub use runtime::native::NativeHandles;
pub use runtime::queue::Queue;
pub use runtime::queue::options::QueueOptions;
pub use runtime::queue::rect::Rect;
pub use schedule::pool::MemoryStats;

/// What framestride's own device and operation crates build on. It is not part of the public
/// interface, and may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::data::axis::{
        resolve_axes, resolve_axes_of, resolve_axis, resolve_axis_of, resolve_index,
    };
    pub use crate::data::range::ranges_overlap;
    pub use crate::hal::backend::{
        ALIGNMENT, Backend, Compiler, ImageShape, Interop, KernelRequirements, LoadedGraph,
        LoadedKernel, Memory, Stream, StreamOrigin, Timer, Wait,
    };
    pub use crate::hal::command::{Command, Dispatch, GraphStep, ImageUse, Region, RowAxis, Rows};
    pub use crate::hal::device_info::MatrixUnits;
    pub use crate::hal::device_name::{DeviceName, check_ordinal};
    pub use crate::hal::gemm::{Gemm, GemmMatrix};
    pub use crate::hal::kernel_source::{Code, MAX_ARGUMENT_BYTES};
    pub use crate::host::atomic_file::{
        AtomicFile, abandon_writes, check_writable, write_atomically,
    };
    pub use crate::host::disk_cache::DiskCache;
    pub use crate::host::fork::FirstUse;
    pub use crate::host::memory_pressure::{can_map, check_host_memory};
    pub use crate::host::process_local::ProcessLocal;
    pub use crate::host::scratch::with_scratch;
    pub use crate::host::shared_slice::SharedSlice;
    pub use crate::host::sync::lock;
    pub use crate::host::threads::{for_each, split_work, try_for_each};
    pub use crate::runtime::backend_entry::BackendEntry;
    pub use crate::runtime::buffer::DetachedBuffer;
    pub use crate::runtime::cpu::routine::Bytes;
    pub use crate::runtime::graph::capture::{note_export, without_capture};
    pub use crate::runtime::graph::replay::Replay;
    pub use crate::runtime::graph::trace::{Trace, TracedBlock, TracedOperand, is_tracing, traced};
    pub use crate::runtime::kernel::pack::encode_kernel_pack;
    pub use crate::runtime::kernel::parameters::{
        ArgumentList, Input, KernelParameter, Numbered, Output, field_name,
    };
    pub use crate::runtime::kernel::{KernelSpec, needs_wide_indices};
    pub use crate::runtime::open_devices::OpenDevices;
}
