//! Dtypes, layouts, and the runtime that every framestride device shares.
//!
//! A [`Device`] gives out [`Queue`]s, which allocate [`Buffer`]s and run commands on them. The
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

mod allocation;
mod arena_plan;
mod atomic_file;
mod backend;
mod blas;
mod block;
mod buffer;
mod capture;
mod command;
mod cpu;
mod device;
mod device_info;
mod dim_order;
mod disk_cache;
mod dtype;
mod error;
mod event;
mod fill;
mod fork;
mod gate;
mod group_size;
mod guard;
mod hazards;
mod kernel;
mod kernel_arguments;
mod kernel_cache;
mod kernel_pack;
mod kernel_source;
mod launch;
mod launch_plan;
mod layout;
mod layout_views;
mod limit;
mod loans;
mod native;
mod open_devices;
mod ordering;
mod peer_copy;
mod pool;
mod pool_cache;
mod process_id;
mod process_local;
mod queue;
mod queue_options;
mod range;
mod rect;
mod replay;
mod shared_slice;
mod streams;
mod sync;
mod timeline;
mod transfer;

pub use buffer::{Buffer, MemoryKind};
pub use cpu::closure::WorkGroup;
pub use cpu::threads::{num_threads, set_num_threads};
pub use device::Device;
pub use device_info::{DeviceClass, DeviceInfo, DeviceLimits};
pub use dim_order::DimOrder;
pub use disk_cache::clear_disk_cache;
pub use dtype::{DType, Element, Scalar};
pub use error::{Error, Result};
pub use event::Event;
pub use guard::{ReadGuard, WriteGuard};
pub use half::{bf16, f16};
pub use kernel::Kernel;
pub use kernel_arguments::Argument;
pub use kernel_pack::load_kernel_pack;
pub use kernel_source::{KernelSource, ParameterType};
pub use launch::Launch;
pub use launch_plan::LaunchError;
pub use layout::{Layout, MAX_RANK};
pub use limit::Limit;
pub use native::{NativeHandles, PointerKind, RawStream};
pub use num_complex::Complex;
pub use pool::MemoryStats;
pub use queue::Queue;
pub use queue_options::{Priority, QueueOptions};
pub use rect::Rect;

/// What framestride's own device and operation crates build on. It is not part of the public
/// interface, and may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::atomic_file::{AtomicFile, abandon_writes, check_writable, write_atomically};
    pub use crate::backend::{
        ALIGNMENT, Backend, Compiler, ImageShape, Interop, KernelNeeds, LoadedGraph, LoadedKernel,
        Memory, Stream, StreamOrigin, Timer, Wait,
    };
    pub use crate::blas::{Gemm, GemmMatrix};
    pub use crate::buffer::DetachedBuffer;
    pub use crate::capture::{note_export, unrecorded};
    pub use crate::command::{Command, Dispatch, GraphStep, ImageUse, Region, RowAxis, Rows};
    pub use crate::cpu::room::{can_map, check_room};
    pub use crate::cpu::routine::Bytes;
    pub use crate::cpu::scratch::with_scratch;
    pub use crate::cpu::threads::{for_each, try_for_each};
    pub use crate::device_info::MatrixUnits;
    pub use crate::disk_cache::DiskCache;
    pub use crate::fork::FirstUse;
    pub use crate::kernel::{KernelSpec, needs_wide_indices};
    pub use crate::kernel_cache::KernelStats;
    pub use crate::kernel_pack::encode_kernel_pack;
    pub use crate::kernel_source::{Code, MAX_ARGUMENT_BYTES};
    pub use crate::open_devices::OpenDevices;
    pub use crate::process_local::ProcessLocal;
    pub use crate::replay::Replay;
    pub use crate::shared_slice::SharedSlice;
    pub use crate::sync::lock;
}
