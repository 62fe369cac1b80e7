//! The priority of a stream.

/// Which queue a busy device serves first. It is a hint, and never changes a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Priority {
    Low,
    #[default]
    Normal,
    High,
}
