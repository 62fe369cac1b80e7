//! Transforms of a tensor that is divided among devices.

mod division;
mod exchange;
mod options;
mod plan;
mod planner;
mod tensor;

pub use division::Division;
pub use options::DividedOptions;
pub use plan::DividedPlan;
pub use tensor::DividedTensor;
