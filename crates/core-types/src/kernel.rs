//! Describing kernels. `docs/kernels.md` gives the dialect that their text is in.

use std::fmt::{self, Display};
use std::hash::Hash;
use std::sync::Arc;

use crate::backend::LoadedKernel;
use crate::device::WeakDevice;

/// A small value that picks one specialisation of a kernel, and is the key of the cache in memory.
pub trait KernelSpec: Clone + Eq + Hash + Send + Sync + 'static {
    /// The specialised kernel.
    fn source(&self) -> KernelSource;
}

/// The type of a kernel's parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterType {
    /// The address of a buffer that the kernel reads.
    Input,
    /// The address of a buffer that the kernel writes, and may read.
    Output,
    /// The dialect's `idx`: signed, and 64 bits wide only with [`KernelSource::wide_indices`].
    Index,
    /// The dialect's `f32`.
    F32,
}

/// A member of a kernel's `args`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its name in the kernel's text.
    pub name: &'static str,
    /// Its type, or that of its elements.
    pub kind: ParameterType,
    /// Its length, if it is an array.
    pub array_len: Option<usize>,
}

/// A kernel's text, with all that specialises it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelSource {
    /// Names the kernel in logs and errors.
    pub name: String,
    /// The text, in the shared dialect.
    pub text: String,
    /// Macros that precede the text.
    pub defines: Vec<(&'static str, String)>,
    /// The members of `args`. The first is the runtime's own, which the prelude reads.
    pub parameters: Vec<Parameter>,
    /// The threads of a work group along each axis.
    pub group_size: [u32; 3],
    /// Whether `idx` has 64 bits rather than 32.
    pub wide_indices: bool,
    /// Whether the text computes with `f64`.
    pub uses_f64: bool,
}

impl KernelSource {
    /// A kernel with no macros or parameters yet.
    pub fn new(name: impl Into<String>, text: impl Into<String>, group_size: [u32; 3]) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
            defines: Vec::new(),
            parameters: Vec::new(),
            group_size,
            wide_indices: false,
            uses_f64: false,
        }
        .array("first_group", ParameterType::Index, 3)
    }

    /// Adds a macro.
    #[must_use]
    pub fn define(mut self, name: &'static str, value: impl Display) -> Self {
        self.defines.push((name, value.to_string()));
        self
    }

    /// Adds a parameter.
    #[must_use]
    pub fn parameter(mut self, name: &'static str, kind: ParameterType) -> Self {
        self.parameters.push(Parameter { name, kind, array_len: None });
        self
    }

    /// Adds a parameter that is an array of scalars.
    #[must_use]
    pub fn array(mut self, name: &'static str, kind: ParameterType, len: usize) -> Self {
        self.parameters.push(Parameter { name, kind, array_len: Some(len) });
        self
    }

    /// Sets [`wide_indices`](Self#structfield.wide_indices).
    #[must_use]
    pub fn wide_indices(self, wide_indices: bool) -> Self {
        Self { wide_indices, ..self }
    }

    /// Sets [`uses_f64`](Self#structfield.uses_f64).
    #[must_use]
    pub fn uses_f64(self, uses_f64: bool) -> Self {
        Self { uses_f64, ..self }
    }

    /// The size, and the alignment, of one value of `kind`.
    pub fn size_of(&self, kind: ParameterType) -> usize {
        match kind {
            ParameterType::Input | ParameterType::Output => 8,
            ParameterType::Index if self.wide_indices => 8,
            ParameterType::Index | ParameterType::F32 => 4,
        }
    }

    /// The size of the arguments, without padding at the end.
    pub fn argument_bytes(&self) -> usize {
        self.parameters.iter().fold(0, |end, parameter| {
            let size = self.size_of(parameter.kind);
            end.next_multiple_of(size) + size * parameter.array_len.unwrap_or(1)
        })
    }
}

/// Whether a kernel whose element positions and thread counts reach `largest` needs 64-bit
/// indices. The margin covers the idle threads of the last work group.
pub fn needs_wide_indices(largest: usize) -> bool {
    largest > i32::MAX as usize - (1 << 16)
}

/// A kernel that is ready to run on one device.
#[derive(Clone)]
pub struct Kernel(pub(crate) Arc<Compiled>);

pub(crate) struct Compiled {
    pub(crate) source: KernelSource,
    pub(crate) loaded: Box<LoadedKernel>,
    /// Weak, because the device's cache holds the kernel.
    pub(crate) device: WeakDevice,
}

impl fmt::Debug for Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Kernel({})", self.0.source.name)
    }
}
