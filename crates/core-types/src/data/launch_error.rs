//! The reasons for refusing to launch a kernel.

/// Why a launch was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the message of a variant describes it")]
pub enum LaunchError {
    #[error("it was not compiled for {device}")]
    #[non_exhaustive]
    KernelOfAnotherDevice { device: String },
    #[error("{parameter} is a buffer on {actual}, and the queue is on {expected}")]
    #[non_exhaustive]
    BufferOfAnotherDevice { parameter: String, expected: String, actual: String },
    #[error("a launch has 1 to 3 dimensions, not {count}")]
    #[non_exhaustive]
    DimensionCount { count: usize },
    #[error("the size has {expected} dimensions, and the {of} has {actual}")]
    #[non_exhaustive]
    DimensionMismatch { of: &'static str, expected: usize, actual: usize },
    #[error(
        "work groups of {size:?} are outside the device's limits: {each:?}, and {threads} threads in all"
    )]
    #[non_exhaustive]
    GroupBeyondDevice { size: [u32; 3], each: [u32; 3], threads: u32 },
    #[error("work groups of {size:?} are more than the kernel's limit of {threads} threads")]
    #[non_exhaustive]
    GroupBeyondKernel { size: [u32; 3], threads: u32 },
    #[error("work groups of {size:?} were asked for, and the kernel has {required:?}")]
    #[non_exhaustive]
    GroupContraryToKernel { size: [u32; 3], required: [u32; 3] },
    #[error("{threads} threads of {each} registers need {needed}, and a work group has {limit}")]
    #[non_exhaustive]
    TooManyRegisters { threads: u32, each: u32, needed: u64, limit: u32 },
    #[error(
        "{own} bytes of shared memory and {added} more are above the device's limit of {limit}"
    )]
    #[non_exhaustive]
    TooMuchSharedMemory { own: u32, added: u32, limit: u32 },
    #[error("a size of {size:?} at an offset of {offset:?} reaches too far")]
    #[non_exhaustive]
    TooLarge { size: [usize; 3], offset: [usize; 3] },
    #[error("an offset of {offset:?} needs a Grid parameter")]
    #[non_exhaustive]
    OffsetNeedsGrid { offset: [usize; 3] },
    #[error(
        "{groups:?} work groups are above the device's limit of {limit:?}, so they need a Grid parameter"
    )]
    #[non_exhaustive]
    SplitNeedsGrid { groups: [usize; 3], limit: [u32; 3] },
    #[error("index {value} needs wide indices")]
    #[non_exhaustive]
    NarrowIndices { value: isize },
    #[error("expected {expected} arguments, got {actual}")]
    #[non_exhaustive]
    ArgumentCount { expected: usize, actual: usize },
    #[error("{parameter} takes {expected}, and got {actual}")]
    #[non_exhaustive]
    ArgumentType { parameter: String, expected: String, actual: String },
}
