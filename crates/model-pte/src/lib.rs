//! Runs PyTorch models that were exported as ExecuTorch programs (`.pte`), on any framestride device.
//!
//! It needs neither PyTorch nor ExecuTorch. The graphs inside XNNPACK and Vulkan delegates run too,
//! on framestride's own kernels. `docs/models.md` is the guide.
//!
//! ```no_run
//! use core_tensor::{DType, Queue, Tensor};
//! use model_pte::Model;
//!
//! let queue = Queue::cpu();
//! let model = Model::load("resnet18.pte", &queue)?;
//! let images = Tensor::zeros(&[1, 3, 224, 224], DType::F32, &queue)?;
//! let logits = &model.run(&[images])?[0];
//! println!("class {:?}", logits.argmax(1)?.to_vec::<i64>()?);
//! # Ok::<(), core_tensor::Error>(())
//! ```

mod arguments;
mod call;
mod data;
mod executable;
mod info;
mod inputs;
mod interpreter;
mod method;
mod model;
mod operators;
mod plan;
mod plan_pool;
mod read;
mod source;
mod timing;
mod value;

pub use info::{MethodInfo, ModelInfo, ValueInfo};
pub use model::Model;
pub use timing::Timing;

/// Whether a file that starts with these bytes is an ExecuTorch program. Eight are enough.
pub fn is_program(first_bytes: &[u8]) -> bool {
    matches!(first_bytes, [_, _, _, _, b'E', b'T', b'0'..=b'9', b'0'..=b'9', ..])
}
