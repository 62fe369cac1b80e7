//! Runs PyTorch models that were exported for ExecuTorch.

mod arguments;
mod call;
mod data;
mod method;
mod operators;
mod read;
mod value;
