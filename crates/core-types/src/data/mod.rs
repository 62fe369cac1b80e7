//! The first layer: plain values. Dtypes, layouts, ranges, limits and errors.

pub(crate) mod axis;
pub(crate) mod dim_order;
pub(crate) mod dtype;
pub(crate) mod error;
pub(crate) mod launch_error;
pub(crate) mod layout;
mod layout_views;
pub(crate) mod limit;
pub(crate) mod range;
