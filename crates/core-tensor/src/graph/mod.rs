//! Operations that are recorded once, and replayed on new inputs.

pub(crate) mod compile;
pub(crate) mod constants;
mod execute;
pub(crate) mod requirements;
pub(crate) mod timing;
pub(crate) mod tracing;

use std::borrow::Borrow;

use core_graph::{Program, passes};
use core_types::internal::{Replay, Trace};
use core_types::{Buffer, Error, Result};
use smallvec::SmallVec;

use self::execute::Executor;
use self::requirements::Requirement;
use crate::Tensor;

/// A sequence of operations on one device, FFTs included, that runs again with one submission.
///
/// A chain of element-wise operations is fused into one pass over memory, which gives the same values.
/// Intermediates whose lifetimes do not overlap share memory, and a run allocates no tensors. Tensors
/// that the operations use without being given them, such as weights, are kept by reference. A
/// tensor that is made while recording and outlives that is updated by each run, like an output.
///
/// ```
/// use core_tensor::{Graph, Queue, Tensor};
///
/// let values = |values: &[f32]| Tensor::from_slice(values, &[3], &Queue::cpu());
/// let scale = values(&[1.0, 10.0, 100.0])?;
/// let mut graph = Graph::record(&[values(&[0.0; 3])?], |inputs| {
///     Ok(vec![inputs[0].relu()?.mul(&scale)?.sum(..)?])
/// })?;
/// let outputs = graph.run(&[values(&[3.0, -2.0, 1.0])?])?;
/// assert_eq!(outputs[0].to_vec::<f32>()?, [103.0]);
/// # Ok::<(), core_tensor::Error>(())
/// ```
#[derive(Debug)]
pub struct Graph {
    replay: Replay,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
    requirements: Vec<Requirement>,
}

impl Graph {
    /// Runs `body` once on copies of `examples`, and records what this thread does on their device.
    ///
    /// # Errors
    /// Those of `body`, in which the host may make constants but not read what depends on the inputs.
    /// Also if there are no examples, they or the outputs are on several devices, or memory runs out.
    pub fn record(
        examples: &[impl Borrow<Tensor>],
        body: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Self> {
        let first = examples
            .first()
            .ok_or_else(|| Error::invalid("record", "a graph needs at least one input"))?;
        let queue = first.borrow().queue();
        let own_copy = |example: &Tensor| {
            queue.device().expect_same("record", example.device())?;
            example.to(queue)?.to_dim_order(None, None)
        };
        let inputs =
            examples.iter().map(Borrow::borrow).map(own_copy).collect::<Result<Vec<_>>>()?;
        let buffers =
            |tensors: &[Tensor]| tensors.iter().map(Tensor::buffer).cloned().collect::<Vec<_>>();
        let (traced, requirements) = requirements::collect(|| {
            Trace::record(queue, &buffers(&inputs), || {
                body(&inputs).map(|outputs| (outputs.clone(), buffers(&outputs)))
            })
        });
        let (trace, outputs) = traced?;
        requirements.iter().try_for_each(Requirement::verify)?;
        let program = passes::drop_unused(tracing::to_program(&trace)?);
        let replay = fused_if_possible(&program, |program| {
            Executor::new(program, &trace, queue, None).record()
        })?;
        Ok(Self { replay, inputs, outputs, requirements })
    }

    /// Runs the operations on new inputs, and returns the [`outputs`](Self::outputs).
    ///
    /// An input in the dim order of its example is copied as part of the submission. One in another
    /// layout takes a submission of its own. One of the graph's own [`inputs`](Self::inputs) is not copied.
    ///
    /// # Errors
    /// If the inputs differ from the examples in number, shape, dtype or device; one of them is a part
    /// of the graph's own inputs, or is out of its place among them; or the device fails.
    pub fn run(&mut self, inputs: &[impl Borrow<Tensor>]) -> Result<&[Tensor]> {
        if inputs.len() != self.inputs.len() {
            let reason = format!(
                "the graph was recorded with {} inputs, and got {}",
                self.inputs.len(),
                inputs.len()
            );
            return Err(Error::invalid("replay", reason));
        }
        let pairs = inputs.iter().map(Borrow::borrow).zip(&self.inputs);
        pairs
            .clone()
            .try_for_each(|(given, own)| own.describe().expect("replay", given.describe()))?;
        let copied = pairs.filter(|(given, own)| !given.is_same_view(own));
        if copied
            .clone()
            .any(|(given, _)| self.inputs.iter().any(|own| own.buffer().overlaps(given.buffer())))
        {
            return Err(Error::Overlap { operation: "replay", with: "another input" });
        }
        submit(&self.replay, copied, &self.requirements)?;
        Ok(&self.outputs)
    }

    /// Runs again on what [`inputs`](Self::inputs) now hold.
    ///
    /// # Errors
    /// If the device fails.
    pub fn replay(&mut self) -> Result<&[Tensor]> {
        submit(&self.replay, [], &self.requirements)?;
        Ok(&self.outputs)
    }

    /// The tensors that the operations read. Write into them and [`replay`](Self::replay), to save a
    /// copy.
    pub fn inputs(&self) -> &[Tensor] {
        &self.inputs
    }

    /// The results of the latest run, or of the recording. Each run overwrites these same tensors.
    pub fn outputs(&self) -> &[Tensor] {
        &self.outputs
    }

    /// How many kernels, copies and fills [`replay`](Self::replay) runs. A fused chain is one.
    pub fn command_count(&self) -> usize {
        self.replay.command_count()
    }

    /// The size of the memory that the intermediates share.
    pub fn scratch_bytes(&self) -> usize {
        self.replay.arena_bytes()
    }
}

/// Calls `record` with the program's maps fused, or else with them apart.
fn fused_if_possible<T>(program: &Program, record: impl Fn(&Program) -> Result<T>) -> Result<T> {
    match record(&passes::fuse_maps(program.clone())) {
        // A machine may have a kernel pack and no compiler, and no pack has fused kernels.
        Err(Error::NoCompiler { .. }) => record(program),
        outcome => outcome,
    }
}

/// Copies each given tensor to the recording's own, runs the recording, and checks its requirements.
fn submit<'a>(
    replay: &Replay,
    inputs: impl IntoIterator<Item = (&'a Tensor, &'a Tensor)>,
    requirements: &[Requirement],
) -> Result<()> {
    let mut copies = SmallVec::<[[Buffer; 2]; 4]>::new();
    for (given, own) in inputs.into_iter().filter(|(_, own)| !own.layout().is_empty()) {
        if given.layout().has_dim_order(&own.layout().dim_order()) {
            copies.push([given.trimmed()?.buffer().clone(), own.buffer().clone()]);
        } else {
            given.copy_into(own)?;
        }
    }
    replay.run(&copies)?;
    requirements.iter().try_for_each(Requirement::verify)
}
