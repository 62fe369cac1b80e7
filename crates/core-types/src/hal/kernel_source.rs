//! Describing kernels. `docs/kernels.md` gives the dialect, and the rules for each other language.

use std::any::Any;
use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::Arc;

use crate::DeviceLimits;

/// The largest size of a kernel's arguments. CUDA sets this limit, and every backend supports it.
pub const MAX_ARGUMENT_BYTES: usize = 4096;
/// The length of a `Grid` parameter: the first group, the offset and the end, each along three
/// axes.
const GRID_INDICES: usize = 9;

/// The type of a kernel's parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a scalar's name is its type")]
pub enum ParameterType {
    /// The address of a buffer that the kernel reads.
    Input,
    /// The address of a buffer that the kernel writes, and may read.
    Output,
    /// A signed integer of 32 bits, or of 64 with [`KernelSource::wide_indices`].
    Index,
    I32,
    U32,
    I64,
    F32,
    F64,
    /// Nine indices that the runtime supplies, so the caller passes no argument for them. Along x,
    /// y and z: the first work group of this dispatch, since a launch may be split into several,
    /// then the global offset, then the offset plus the size.
    ///
    /// A native kernel needs this to take an offset, or to be launched with more work groups than
    /// the device allows in one dispatch.
    Grid,
}

#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    pub(crate) name: String,
    pub(crate) kind: ParameterType,
    pub(crate) array_len: Option<usize>,
}

/// A kernel's code, in one of the languages.
#[derive(Clone)]
#[allow(missing_docs, reason = "the constructors of `KernelSource` describe them")]
pub enum Code {
    Dialect(String),
    CudaC(String),
    HipC(String),
    Ptx(String),
    Spirv(Vec<u8>),
    /// The type is erased because the closure's argument belongs to the runtime, a higher layer.
    Closure(Arc<dyn Any + Send + Sync>),
}

impl Code {
    pub(crate) fn description(&self) -> &'static str {
        match self {
            Self::Dialect(_) => "kernels in the dialect",
            Self::CudaC(_) => "kernels in CUDA C",
            Self::HipC(_) => "kernels in HIP C",
            Self::Ptx(_) => "kernels in PTX",
            Self::Spirv(_) => "kernels in SPIR-V",
            Self::Closure(_) => "kernels that are closures",
        }
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.description())
    }
}

/// A kernel's code, with its parameters and all that specialises it.
///
/// For a native kernel, `name` is its entry point, and the parameters are declared in its order.
#[derive(Clone, Debug)]
#[must_use]
pub struct KernelSource {
    #[doc(hidden)]
    pub name: String,
    #[doc(hidden)]
    pub code: Code,
    pub(crate) defines: Vec<(String, String)>,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) group_size: Option<[u32; 3]>,
    pub(crate) wide_indices: bool,
    uses_f64: bool,
    #[doc(hidden)]
    pub uses_f16: bool,
    #[doc(hidden)]
    pub uses_subgroups: bool,
    /// Whether the text declares images, which the launch then binds.
    #[doc(hidden)]
    pub uses_images: bool,
    /// Whether the text multiplies fragments on the device's matrix units.
    #[doc(hidden)]
    pub uses_matrices: bool,
}

impl KernelSource {
    pub(crate) fn new(name: String, code: Code) -> Self {
        let (defines, parameters) = (Vec::new(), Vec::new());
        Self {
            name,
            code,
            defines,
            parameters,
            group_size: None,
            wide_indices: false,
            uses_f64: false,
            uses_f16: false,
            uses_subgroups: false,
            uses_images: false,
            uses_matrices: false,
        }
    }

    /// A kernel in framestride's dialect, which runs on every GPU.
    pub fn dialect(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(name.into(), Code::Dialect(text.into())).parameter("grid", ParameterType::Grid)
    }

    /// An `extern "C" __global__` function for CUDA.
    pub fn cuda_c(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(name.into(), Code::CudaC(text.into()))
    }

    /// An `extern "C" __global__` function for HIP.
    pub fn hip_c(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(name.into(), Code::HipC(text.into()))
    }

    /// An entry of a PTX module, for CUDA.
    pub fn ptx(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(name.into(), Code::Ptx(text.into()))
    }

    /// A compute entry point of a SPIR-V module, for Vulkan. Its parameters are its push constants.
    ///
    /// # Safety
    /// The module is valid for Vulkan 1.2, which drivers do not check.
    pub unsafe fn spirv(name: impl Into<String>, module: impl Into<Vec<u8>>) -> Self {
        Self::new(name.into(), Code::Spirv(module.into()))
    }

    /// Adds a `#define` before the kernel's text, for the languages that are compiled from text.
    pub fn define(mut self, name: impl Into<String>, value: impl Display) -> Self {
        self.defines.push((name.into(), value.to_string()));
        self
    }

    /// Adds a parameter.
    pub fn parameter(mut self, name: impl Into<String>, kind: ParameterType) -> Self {
        let array_len = (kind == ParameterType::Grid).then_some(GRID_INDICES);
        self.parameters.push(Parameter { name: name.into(), kind, array_len });
        self
    }

    /// Adds a parameter that is an array of [`Index`](ParameterType::Index) or of
    /// [`F32`](ParameterType::F32).
    pub fn array(mut self, name: impl Into<String>, kind: ParameterType, len: usize) -> Self {
        self.parameters.push(Parameter { name: name.into(), kind, array_len: Some(len) });
        self
    }

    /// Fixes the size of a work group. Otherwise each launch may give a size, or leave the choice
    /// to the runtime.
    pub fn group_size(self, size: [u32; 3]) -> Self {
        Self { group_size: Some(size), ..self }
    }

    /// Gives indices 64 bits rather than 32, as sizes from about 2^31 need.
    pub fn wide_indices(self, wide_indices: bool) -> Self {
        Self { wide_indices, ..self }
    }

    /// Declares that the kernel computes with `f64`, which not every device can.
    pub fn uses_f64(self, uses_f64: bool) -> Self {
        Self { uses_f64, ..self }
    }

    /// Declares that the kernel computes with pairs of `f16`, which needs
    /// [`DeviceLimits::computes_f16`].
    pub fn uses_f16(self, uses_f16: bool) -> Self {
        Self { uses_f16, ..self }
    }

    /// Declares that the kernel uses subgroup operations, which needs
    /// [`DeviceLimits::has_subgroup_operations`]. It must also have a fixed
    /// [`group_size`](Self::group_size) of `[n, 1, 1]`, where `n` is a multiple of
    /// [`DeviceLimits::subgroup_threads`].
    pub fn uses_subgroups(self, uses_subgroups: bool) -> Self {
        Self { uses_subgroups, ..self }
    }

    /// The size, and the alignment, of one value of `kind`.
    pub(crate) fn size_of(&self, kind: ParameterType) -> usize {
        use ParameterType::*;
        match kind {
            Input | Output | I64 | F64 => 8,
            Index | Grid if self.wide_indices => 8,
            Index | Grid | I32 | U32 | F32 => 4,
        }
    }

    /// Where each parameter lies in a C structure of them all.
    #[doc(hidden)]
    pub fn parameter_bytes(&self) -> impl Iterator<Item = Range<usize>> {
        self.parameters.iter().scan(0_usize, |end, parameter| {
            let (size, len) = (self.size_of(parameter.kind), parameter.array_len.unwrap_or(1));
            let start = end.next_multiple_of(size);
            // The cap keeps an absurd array from overflowing before it is refused.
            *end = start + size * len.min(MAX_ARGUMENT_BYTES);
            Some(start..*end)
        })
    }

    /// The size of that structure, as a multiple of 8.
    #[doc(hidden)]
    pub fn argument_bytes(&self) -> usize {
        self.parameter_bytes().last().map_or(0, |last| last.end.next_multiple_of(8))
    }

    /// The size of a work group, if the kernel fixes it.
    #[doc(hidden)]
    pub fn fixed_group_size(&self) -> Option<[u32; 3]> {
        self.group_size
    }

    /// The caller's macros, as `#define` lines.
    #[doc(hidden)]
    pub fn macros(&self) -> String {
        self.defines.iter().map(|(name, value)| format!("#define {name} {value}\n")).collect()
    }

    /// The macros that a prelude of the dialect reads, as `#define` lines.
    #[doc(hidden)]
    pub fn prelude_macros(&self) -> String {
        use ParameterType::*;
        let declare = |Parameter { name, kind, array_len }: &Parameter| {
            let kind = match kind {
                Input | Output => "address",
                Index | Grid => "idx",
                I32 => "i32",
                U32 => "u32",
                I64 => "i64",
                F32 => "f32",
                F64 => "f64",
            };
            format!(
                " {kind} {name}{};",
                array_len.map(|len| format!("[{len}]")).unwrap_or_default()
            )
        };
        let parameters: String = self.parameters.iter().map(declare).collect();
        let switches = [
            ("WIDE_INDICES", self.wide_indices),
            ("USES_F64", self.needs_f64()),
            ("USES_F16", self.uses_f16),
            ("USES_SUBGROUPS", self.uses_subgroups),
            ("USES_MATRICES", self.uses_matrices),
        ];
        let switches =
            switches.map(|(name, is_on)| format!("#define {name} {}\n", u8::from(is_on))).concat();
        let sizes = "XYZ".chars().zip(self.group_size.into_iter().flatten());
        let sizes: String =
            sizes.map(|(axis, n)| format!("#define GROUP_SIZE_{axis} {n}\n")).collect();
        format!("#define PARAMETERS{parameters}\n{switches}{sizes}")
    }

    pub(crate) fn needs_f64(&self) -> bool {
        self.uses_f64
            || self.parameters.iter().any(|parameter| parameter.kind == ParameterType::F64)
    }

    /// What the kernel needs that a device with `limits` lacks.
    pub(crate) fn missing_feature(&self, limits: &DeviceLimits) -> Option<String> {
        if self.needs_f64() && !limits.computes_f64 {
            return Some("arithmetic in f64".into());
        }
        if self.uses_f16 && !limits.computes_f16 {
            return Some("arithmetic in f16".into());
        }
        if self.uses_subgroups && !limits.has_subgroup_operations {
            return Some("subgroup operations".into());
        }
        let threads = limits.subgroup_threads;
        let has_whole_subgroups =
            matches!(self.group_size, Some([along_x, 1, 1]) if along_x.is_multiple_of(threads));
        if self.uses_subgroups && !has_whole_subgroups {
            return Some(format!(
                "subgroup operations unless the kernel fixes its group size at [n, 1, 1], where n \
                 is a multiple of {threads}"
            ));
        }
        if self.uses_matrices && limits.matrix_units.is_none() {
            return Some("matrix units".into());
        }
        let is_odd_array = |parameter: &&Parameter| match (parameter.kind, parameter.array_len) {
            (ParameterType::Index | ParameterType::F32, _) | (_, None) => false,
            (kind, len) => (kind, len) != (ParameterType::Grid, Some(GRID_INDICES)),
        };
        if let Some(parameter) = self.parameters.iter().find(is_odd_array) {
            return Some(format!("an array of {:?}", parameter.kind));
        }
        (self.argument_bytes() > MAX_ARGUMENT_BYTES)
            .then(|| format!("more than {MAX_ARGUMENT_BYTES} bytes of arguments"))
    }
}
