//! Checking the inputs of a call.

use std::borrow::Borrow;

use core_tensor::Tensor;
use core_types::{Device, Error, Result};

use crate::executable::Executable;
use crate::method::{Slot, SlotId};
use crate::value::Value;
use crate::{MethodInfo, ValueInfo};

/// The value of each input.
pub(crate) fn check(
    method: &Executable,
    info: &MethodInfo,
    inputs: &[impl Borrow<Tensor>],
    device: &Device,
) -> Result<Vec<Value>> {
    let name = info.name();
    if inputs.len() != info.inputs().len() {
        let (expected, given) = (info.inputs().len(), inputs.len());
        let plural = if expected == 1 { "" } else { "s" };
        return Err(Error::invalid(
            "model",
            format!("{name} takes {expected} input{plural}, and got {given}"),
        ));
    }
    let value =
        |(number, ((given, expected), &slot)): (usize, ((&Tensor, &ValueInfo), &SlotId))| {
            let refuse = |reason: String| {
                Err(Error::invalid("model", format!("input {number} of {name} {reason}")))
            };
            let (shape, bounds) = (given.shape(), expected.shape());
            let is_within = shape.len() == bounds.len()
                && shape.iter().zip(bounds).all(|(size, bound)| size <= bound);
            if given.dtype() != expected.dtype() {
                return refuse(format!("must be {}, and is {}", expected.dtype(), given.dtype()));
            } else if expected.is_dynamic() && !is_within {
                return refuse(format!(
                    "must have a shape of at most {bounds:?}, and has {shape:?}"
                ));
            } else if !expected.is_dynamic() && shape != bounds {
                return refuse(format!("must have shape {bounds:?}, and has {shape:?}"));
            }
            // The exporter builds a number into the program, unless it is marked as dynamic.
            let is_built_in = method.last_reads[slot].is_none();
            match method.method.slots[slot] {
                Slot::Bool(built_in) => match given.to_vec()?[0] {
                    value if is_built_in && value != built_in => {
                        refuse(not_as_exported(value, built_in))
                    }
                    value => Ok(Value::Bool(value)),
                },
                Slot::Int(built_in) => match given.to_vec()?[0] {
                    value if is_built_in && value != built_in => {
                        refuse(not_as_exported(value, built_in))
                    }
                    value => Ok(Value::Int(value)),
                },
                Slot::Double(built_in) => match given.to_vec::<f64>()?[0] {
                    value if is_built_in && value.total_cmp(&built_in).is_ne() => {
                        refuse(not_as_exported(value, built_in))
                    }
                    value => Ok(Value::Double(value)),
                },
                _ => device.expect_same("model", given.device()).map(|()| given.clone().into()),
            }
        };
    inputs
        .iter()
        .map(Borrow::borrow)
        .zip(info.inputs())
        .zip(&method.inputs)
        .enumerate()
        .map(value)
        .collect()
}

fn not_as_exported<T: std::fmt::Debug>(given: T, built_in: T) -> String {
    format!("is {given:?}, and the model was exported for {built_in:?} alone")
}
