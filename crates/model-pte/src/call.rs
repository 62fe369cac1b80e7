//! What an operator is given.

use std::cell::{Cell, RefCell};

use core_tensor::Tensor;
use core_types::{Error, Queue, Result};

use crate::method::Declared;
use crate::value::Value;

/// One call of an operator.
///
/// An operator is ordinary code on tensors, but it runs while a method is traced: its operations
/// are noted, and not computed. So it must not read a tensor on the host, other than by [`Call::read`].
pub(crate) struct Call<'a> {
    pub(crate) overload: &'a str,
    pub(crate) arguments: &'a [Value],
    /// The type that the file declares for the first argument, if that is a tensor. The value may
    /// have another dim order.
    pub(crate) declared_input: Option<&'a Declared>,
    /// The type that the file declares for each result, unless that is a number. A result of
    /// another dtype is cast to it afterwards.
    pub(crate) results: &'a [Option<&'a Declared>],
    pub(crate) queue: &'a Queue,
    pub(crate) reads: &'a Reads,
}

/// The values that one call has asked to read.
#[derive(Default)]
pub(crate) struct Reads {
    /// The answers to its first reads.
    known: Vec<Vec<i64>>,
    asked: Cell<usize>,
    /// The tensor whose elements it needs next.
    wanted: RefCell<Option<Tensor>>,
}

impl Reads {
    pub(crate) fn new(known: Vec<Vec<i64>>) -> Self {
        Self { known, ..Self::default() }
    }

    /// The tensor whose elements the call lacked, if that is why it failed.
    pub(crate) fn into_wanted(self) -> Option<Tensor> {
        self.wanted.into_inner()
    }

    /// As [`Call::read`].
    pub(crate) fn read(&self, tensor: &Tensor) -> Result<Vec<i64>> {
        if let Some(elements) = self.known.get(self.asked.replace(self.asked.get() + 1)) {
            return Ok(elements.clone());
        }
        self.wanted.replace(Some(tensor.clone()));
        Err(Error::invalid("model", "the value is not known yet"))
    }
}

impl Call<'_> {
    /// The type of the first result. An `out` overload has no other way to tell its dtype.
    pub(crate) fn declared(&self) -> Result<&Declared> {
        let declared = self.results.first().copied().flatten();
        declared.ok_or_else(|| Error::invalid("result", "it must be a tensor"))
    }

    /// The elements of a small tensor in row-major order, for a result whose shape depends on them.
    /// Floats come as the bits of an `f64`.
    ///
    /// The first time, this fails, and the operator must pass the error on. The recording ends
    /// there, and runs. Then the operator is called again from its start, and gets the elements.
    pub(crate) fn read(&self, tensor: &Tensor) -> Result<Vec<i64>> {
        self.reads.read(tensor)
    }
}
