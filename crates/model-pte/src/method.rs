//! What a file says, with the quirks of its format and of its delegates resolved.
//!
//! A method is a list of instructions on numbered slots. Tensors have value semantics here: an
//! instruction puts a new tensor in a slot, and never changes one that another slot holds. So
//! nothing of the file's own memory plan is left.

use std::collections::BTreeSet;
use std::sync::Arc;

use core_tensor::Tensor;
use core_types::{DType, DimOrder, Layout, Queue, Result};

use crate::data::Data;

/// A position in [`Method::slots`]. The reader has checked every one.
pub(crate) type SlotId = usize;

/// All that is in a program and its external weights.
#[derive(Debug, Default)]
pub(crate) struct Contents {
    pub(crate) methods: Vec<Method>,
    /// Tensors that last from call to call. Several methods may share one.
    pub(crate) states: Vec<State>,
    /// The names of the delegates whose graphs became instructions.
    pub(crate) delegates: BTreeSet<String>,
    /// What the file needs and the reader lacks, each as a phrase such as `the delegate CoreMLBackend`.
    /// The methods cannot run unless this is empty. Operators are not judged here.
    pub(crate) unsupported: BTreeSet<String>,
    /// The names of the external weights that were not given. The methods cannot run unless this is empty.
    pub(crate) absent_weights: BTreeSet<String>,
}

/// A mutable buffer.
#[derive(Debug)]
pub(crate) struct State {
    pub(crate) declared: Declared,
    /// Its first value, in its dim order. Without one it starts as zeros.
    pub(crate) initial: Option<Data>,
}

#[derive(Debug)]
pub(crate) struct Method {
    pub(crate) name: String,
    pub(crate) slots: Vec<Slot>,
    pub(crate) inputs: Vec<SlotId>,
    pub(crate) outputs: Vec<SlotId>,
    pub(crate) instructions: Vec<Instruction>,
}

/// What a slot holds when a call starts.
#[derive(Clone, Debug)]
pub(crate) enum Slot {
    None,
    Bool(bool),
    Int(i64),
    Double(f64),
    String(Arc<str>),
    /// Whatever these slots hold when the list is read. None of them is a list.
    List(Vec<SlotId>),
    Tensor(Declared, Origin),
}

/// The type that the file gives a tensor. The shape is known to be valid for a `Layout`.
#[derive(Clone, Debug)]
pub(crate) struct Declared {
    pub(crate) dtype: DType,
    pub(crate) shape: Vec<usize>,
    /// How stored elements lie in memory. A computed tensor may have any order.
    pub(crate) dim_order: DimOrder,
    pub(crate) sizes: Sizes,
}

impl Declared {
    /// A new tensor of this dtype and dim order.
    pub(crate) fn allocate(&self, shape: &[usize], queue: &Queue) -> Result<Tensor> {
        let memory = Tensor::empty(shape, self.dtype, queue)?.buffer().clone();
        Tensor::from_buffer(memory, self.dtype, Layout::with_dim_order(shape, &self.dim_order)?)
    }
}

/// What a declared shape says about the real one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sizes {
    Exact,
    /// The rank is exact, and each size is an upper bound.
    Bounded,
    /// Nothing: only the dtype is known.
    Unknown,
}

/// Where a tensor's first value comes from.
#[derive(Clone, Debug)]
pub(crate) enum Origin {
    /// It is an input, or an instruction computes it.
    Computed,
    /// Exactly the bytes of its elements, in its dim order.
    Constant(Data),
    /// This position in [`Contents::states`]. What the slot holds when the call ends is stored there.
    State(usize),
}

#[derive(Clone, Debug)]
pub(crate) enum Instruction {
    Call(OperatorCall),
    /// Goes on at `destination`, which is at most the number of instructions, if the condition is
    /// false, or is a tensor with a false element.
    JumpIfFalse {
        condition: SlotId,
        destination: usize,
    },
    Move {
        from: SlotId,
        to: SlotId,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct OperatorCall {
    /// With its namespace, such as `aten::add`.
    pub(crate) operator: Arc<str>,
    /// As the file spells it: `out`, `Scalar_out`, and in a delegate `Tensor` or `default`.
    pub(crate) overload: Arc<str>,
    /// In the order of the operator's schema, without its `out` arguments. Trailing ones that have
    /// their default may be left out.
    pub(crate) arguments: Vec<SlotId>,
    /// A slot for each tensor or number that it returns. None of them is a list.
    pub(crate) results: Vec<SlotId>,
}
