//! Tensor operations and programs as plain data.
//!
//! An [`Op`] names an operation, and [`Op::infer`] is its shape rule. An element-wise operation is
//! an [`Expr`]. A [`Program`] is a list of operations on views of memory, and [`passes`] rewrite it.
//! Nothing here touches a device: `core-tensor` has the kernels, and executes programs.
//!
//! This crate is for framestride's own crates, and may change in any release.
//!
//! ```
//! use core_graph::{Op, TensorType};
//! use core_types::DType;
//!
//! let [left, right] = [&[8, 2, 3][..], &[3, 5]].map(|shape| TensorType { shape, dtype: DType::F32 });
//! let (shape, dtype) = Op::Matmul.infer(&[left, right])?;
//! assert_eq!((&shape[..], dtype), (&[8, 2, 5][..], DType::F32));
//! # Ok::<(), core_types::Error>(())
//! ```

mod dtypes;
pub mod expr;
mod op;
pub mod passes;
mod program;
pub mod shape;

pub use dtypes::{DTypeSet, check_dtype, check_same_dtype, compute_dtype};
pub use expr::{Expr, Function};
pub use op::Op;
pub use op::attention::Attention;
pub use op::grid_sample::{GridSample, Outside};
pub use op::index::{Argsort, Gather, Scatter};
pub use op::layer::{Activation, Layer, Product};
pub use op::map::{Constant, Map};
pub use op::norm::{Norm, NormKind};
pub use op::reduce::{AxisSet, Reduce, ReduceKind};
pub use op::resample::{Resample, ResampleKind};
pub use op::window::{Conv, Geometry, Pool, PoolKind, Sliding};
pub use program::{Action, Node, Program, Storage, View};
pub use shape::{Shape, TensorType};
