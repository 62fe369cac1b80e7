//! A device's description and its limits.

use std::fmt;

/// The kind of hardware behind a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceClass {
    /// The host's processor.
    Cpu,
    /// A GPU with memory of its own.
    DiscreteGpu,
    /// A GPU that shares the host's memory.
    IntegratedGpu,
    /// A GPU that a hypervisor shares among virtual machines.
    VirtualGpu,
    /// A GPU interface that software implements on the CPU.
    Emulator,
}

impl DeviceClass {
    /// Whether this is real graphics hardware.
    pub fn is_gpu(self) -> bool {
        !matches!(self, Self::Cpu | Self::Emulator)
    }
}

impl fmt::Display for DeviceClass {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Cpu => "cpu",
            Self::DiscreteGpu => "discrete gpu",
            Self::IntegratedGpu => "integrated gpu",
            Self::VirtualGpu => "virtual gpu",
            Self::Emulator => "emulator",
        })
    }
}

/// Describes a device. It displays as the device's short name, such as `cpu` or `vulkan:0`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DeviceInfo {
    backend: &'static str,
    ordinal: usize,
    name: String,
    class: DeviceClass,
    memory_bytes: Option<u64>,
}

impl DeviceInfo {
    #[doc(hidden)]
    pub fn new(
        backend: &'static str,
        ordinal: usize,
        name: String,
        class: DeviceClass,
        memory_bytes: Option<u64>,
    ) -> Self {
        Self { backend, ordinal, name, class, memory_bytes }
    }

    /// The backend's name, such as `vulkan`.
    pub fn backend(&self) -> &'static str {
        self.backend
    }

    /// The device's number among those of its backend.
    pub fn ordinal(&self) -> usize {
        self.ordinal
    }

    /// The name that the driver gives.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The kind of hardware.
    pub fn class(&self) -> DeviceClass {
        self.class
    }

    /// The size of the device's memory, where a driver reports one.
    pub fn memory_bytes(&self) -> Option<u64> {
        self.memory_bytes
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.class {
            DeviceClass::Cpu => formatter.pad(self.backend),
            _ => formatter.pad(&format!("{}:{}", self.backend, self.ordinal)),
        }
    }
}

/// A device's limits and optional features.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceLimits {
    /// The size of the largest buffer.
    pub buffer_bytes: usize,
    /// The most threads in one work group.
    pub group_threads: u32,
    /// The most threads along each axis of a work group.
    pub group_size: [u32; 3],
    /// The most work groups along each axis of one dispatch. Larger launches are split.
    pub group_count: [u32; 3],
    /// The most [work](crate::Launch::work_per_thread) in one dispatch, if the driver resets a
    /// device that stays busy for too long. Larger launches are split.
    pub dispatch_work: Option<u64>,
    /// The memory that the threads of a work group can share.
    pub shared_memory_bytes: u32,
    /// The total number of registers for the threads of a work group, if the driver says.
    pub group_registers: Option<u32>,
    /// How many threads run in lockstep: a warp, a wavefront or a subgroup.
    pub subgroup_threads: u32,
    /// The most loop iterations in one thread of a kernel, if the driver silently ends longer
    /// loops.
    pub loop_iterations: Option<u32>,
    /// Whether the device computes with `f64`. Every device can store and move it.
    pub computes_f64: bool,
    /// Whether kernels can [compute with pairs of `f16`](crate::KernelSource::uses_f16). Every
    /// device can store `f16`, and compute with it as `f32`.
    pub computes_f16: bool,
    /// Whether kernels can [use subgroup operations](crate::KernelSource::uses_subgroups).
    pub has_subgroup_operations: bool,
    /// Whether the device has [`MemoryKind::Managed`](crate::MemoryKind::Managed).
    pub has_managed_memory: bool,
    /// The most texels along each axis of a texture, if the device has textures.
    pub texture_extent: Option<u32>,
    #[doc(hidden)]
    pub matrix_units: Option<MatrixUnits>,
}

/// Matrix hardware, such as tensor cores. On it a subgroup multiplies two small matrices of `f16`
/// in one step, and accumulates in `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixUnits {
    /// The shape `[M, N, K]` of one multiplication: an M by K matrix times a K by N matrix.
    pub fragment: [u32; 3],
    /// Whether the inputs may also be `bf16`.
    pub multiplies_bf16: bool,
}

impl DeviceLimits {
    /// The limits of the CPU; a backend starts from these.
    #[doc(hidden)]
    pub const HOST: Self = Self {
        buffer_bytes: isize::MAX as usize,
        group_threads: 1024,
        group_size: [1024; 3],
        group_count: [u32::MAX; 3],
        dispatch_work: None,
        shared_memory_bytes: 1 << 20,
        group_registers: None,
        subgroup_threads: 32,
        loop_iterations: None,
        computes_f64: true,
        computes_f16: false,
        has_subgroup_operations: false,
        has_managed_memory: true,
        texture_extent: None,
        matrix_units: None,
    };
}
