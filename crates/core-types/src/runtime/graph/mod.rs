//! Recording a sequence of commands, and replaying it as one.

mod arena_plan;
pub(crate) mod capture;
pub(crate) mod replay;
pub(crate) mod trace;
