//! What a slot holds while a method runs.

use std::sync::Arc;

use core_tensor::Tensor;

#[derive(Clone, Debug)]
pub(crate) enum Value {
    None,
    Bool(bool),
    Int(i64),
    Double(f64),
    String(Arc<str>),
    /// An operator with several results returns them as a list too.
    List(Vec<Value>),
    /// Its elements never change, so any number of values may be views of one tensor.
    Tensor(Tensor),
}

impl Value {
    /// What it is, for an error message.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::None => "nothing",
            Self::Bool(_) => "a bool",
            Self::Int(_) => "an integer",
            Self::Double(_) => "a float",
            Self::String(_) => "a string",
            Self::List(_) => "a list",
            Self::Tensor(_) => "a tensor",
        }
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl FromIterator<Tensor> for Value {
    fn from_iter<I: IntoIterator<Item = Tensor>>(tensors: I) -> Self {
        Self::List(tensors.into_iter().map(Self::Tensor).collect())
    }
}
