//! The CPU's vectorised `f32` kernels for neural networks. They work on memory, and know no tensors.
//!
//! Each kernel is written once, for any vector type, and is compiled for AVX-512, for AVX2 with FMA,
//! and for any processor. [`Vectors`] says which of those to run.
//!
//! This crate is for framestride's own crates, and may change in any release.

mod activation;
mod attention;
mod conv;
mod exp;
mod matvec;
mod microkernel;
mod rows;
mod vector;

pub use attention::{AttentionKernel, Head, Mask, StridedMatrix};
pub use conv::{Epilogue, Filter, Images, Method, Planar, PlanarFold, Sweep, convolve, pool};
pub use matvec::Matvec;
pub use rows::{RowNorm, softmax};
pub use vector::Vectors;
