//! XNNPACK's graphs, as calls of ATen's operators.
//!
//! Every value is held as floats. A quantised one is rounded to its levels when it is computed, and
//! is integers only where it enters or leaves the graph.

mod nodes;
mod values;
mod windows;

use std::collections::HashMap;

use core_types::DType;

use self::values::{External, GraphValue};
use super::builder::Builder;
use super::delegate::{Backend, DelegateCall};
use super::{Reader, Result, bail, ensure, pick};
use crate::method::{Declared, Sizes, SlotId};

mod graph {
    pub(super) const NODES: usize = 1;
    pub(super) const VALUES: usize = 2;
    pub(super) const OUTPUTS: usize = 5;
    /// Graphs without a header have their constants here.
    pub(super) const BUFFERS: usize = 6;
    pub(super) const CONSTANTS: usize = 8;
}

pub(super) const BACKEND: Backend = Backend {
    name: "XnnpackBackend",
    header: b"XH00",
    versions: &[b"XN00", b"XN01"],
    outputs_field: graph::OUTPUTS,
    inline,
};

/// A graph, while its nodes become instructions.
struct Inliner<'s, 'b, 'r> {
    builder: &'s mut Builder<'b>,
    reader: &'s mut Reader<'r>,
    /// By the numbers that the nodes use.
    values: HashMap<u32, GraphValue>,
}

fn inline(
    call: &DelegateCall<'_>,
    builder: &mut Builder<'_>,
    reader: &mut Reader<'_>,
) -> Result<()> {
    let mut inliner = Inliner { builder, reader, values: HashMap::new() };
    let externals = inliner.read_values(call)?;
    for &(id, external) in &externals {
        if let External::Input(position) = external {
            inliner.enter(*pick(&call.arguments, position, "argument")?, id)?;
        }
    }
    for (at, node) in call.graph.tables(graph::NODES)?.into_iter().enumerate() {
        inliner.node(node).map_err(|damage| damage.within(format_args!("node {at}")))?;
    }
    let mut is_set = vec![false; call.results.len()];
    for &(id, external) in &externals {
        if let External::Output(position) = external {
            let position = i64::from(position) - call.arguments.len() as i64;
            inliner.leave(id, *pick(&call.results, position, "result")?)?;
            is_set[position as usize] = true;
        }
    }
    ensure!(!is_set.contains(&false) || !inliner.reader.is_complete(), "an output is missing");
    Ok(())
}

/// The order in which the graph sees the axes of an operand, and its shape in that order. XNNPACK
/// takes memory as it is, so a channels-last tensor is NHWC there.
fn as_stored(declared: &Declared, graph_shape: &[i64]) -> (Vec<i64>, Vec<i64>) {
    let (shape, axes) = (declared.signed_shape(), declared.dim_order.axes());
    let permuted = Vec::from_iter(axes.iter().map(|&axis| shape[axis]));
    // Where axes have size 1, several dim orders describe the same memory.
    if shape == graph_shape && permuted != shape {
        return ((0..shape.len() as i64).collect(), shape);
    }
    (axes.iter().map(|&axis| axis as i64).collect(), permuted)
}

impl Inliner<'_, '_, '_> {
    fn value(&self, id: u32) -> Result<&GraphValue> {
        match self.values.get(&id) {
            Some(value) => Ok(value),
            None => bail!("there is no value {id}"),
        }
    }

    /// The slot that has a value's elements, as floats.
    fn real(&mut self, id: u32) -> Result<SlotId> {
        match self.value(id)?.real {
            Some(slot) => Ok(slot),
            None if self.reader.is_complete() => bail!("value {id} is used before it is computed"),
            None => self.builder.tensor(DType::F32),
        }
    }

    fn set_real(&mut self, id: u32, slot: SlotId) {
        self.values.entry(id).and_modify(|value| value.real = Some(slot));
    }

    fn enter(&mut self, argument: SlotId, id: u32) -> Result<()> {
        let (declared, value) = (self.builder.tensor_type(argument)?, self.value(id)?.clone());
        let (axes, shape) = as_stored(declared, &value.shape);
        // The graph has a vector of one element for a scalar.
        let must_reshape = declared.sizes == Sizes::Exact && shape != value.shape;
        let mut slot = argument;
        if !axes.is_sorted() {
            slot = self.builder.permute(slot, &axes)?;
        }
        if must_reshape {
            slot = self.builder.view(slot, &value.shape)?;
        }
        let real = value.decode(slot, self.builder)?;
        self.set_real(id, real);
        Ok(())
    }

    fn leave(&mut self, id: u32, result: SlotId) -> Result<()> {
        let (real, value) = (self.real(id)?, self.value(id)?.clone());
        let mut slot = value.encode(real, self.builder)?;
        let declared = self.builder.tensor_type(result)?;
        let (axes, shape) = as_stored(declared, &value.shape);
        if declared.sizes == Sizes::Exact {
            slot = self.builder.view(slot, &shape)?;
        }
        if !axes.is_sorted() {
            let mut inverse = Vec::from_iter(0..axes.len() as i64);
            inverse.sort_by_key(|&position| axes[position as usize]);
            slot = self.builder.permute(slot, &inverse)?;
        }
        self.builder.assign(slot, result)
    }
}
