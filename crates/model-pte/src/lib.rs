//! Runs PyTorch models that were exported for ExecuTorch.

mod call;
mod data;
mod method;
mod operators;
mod read;
mod value;
