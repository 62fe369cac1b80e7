//! Fusion of element-wise operations.

use std::collections::BTreeSet;

use core_types::DType;
use smallvec::SmallVec;

use super::dataflow::reindex_all;
use crate::expr::{Step, StepKind};
use crate::{Action, Constant, Expr, Function, Map, Node, Op, Program, Storage, View};

/// A longer expression takes a GPU's compiler too long, and would gain little: by then the
/// arithmetic costs more than the memory.
const MAX_STEPS: usize = 32;
/// A remainder of floats is a loop of up to 2,000 iterations, and Vulkan's emulator silently ends a
/// thread's loops after 65,535 in all.
const MAX_REMAINDERS: usize = 2;
/// How many users of a buffer one search looks at before it gives up, so that the pass takes linear
/// time even if thousands of nodes use one buffer.
const MAX_SEARCH: usize = 256;

/// Moves each map into the map that reads its result, wherever nothing else needs that result.
/// A chain of maps then makes one pass over memory. Drop unused nodes first: as readers they would
/// stand in the way.
pub fn fuse_maps(Program { buffers, nodes }: Program) -> Program {
    let mut users = vec![BTreeSet::new(); buffers.len()];
    for (position, node) in nodes.iter().enumerate() {
        node.operands().for_each(|view| _ = users[view.buffer].insert(position));
    }
    let mut fuser =
        Fuser { buffers: &buffers, nodes: nodes.into_iter().map(Some).collect(), users };
    // From the end, so that both branches of `f(x) + g(x)` have joined the sum by the time that
    // `x` is considered. It then has a single reader.
    for consumer in (0..fuser.nodes.len()).rev() {
        while fuser.absorb_a_producer(consumer).is_some() {}
    }
    Program { nodes: fuser.nodes.into_iter().flatten().collect(), buffers }
}

struct Fuser<'a> {
    buffers: &'a [Storage],
    /// A node that has joined a later one leaves `None`, so that positions stay valid.
    nodes: Vec<Option<Node>>,
    /// For each buffer, the positions of all the nodes that use it, and of some that no longer do.
    users: Vec<BTreeSet<usize>>,
}

/// A node that is a map.
#[derive(Clone, Copy)]
struct MapNode<'a> {
    map: &'a Map,
    inputs: &'a [View],
    output: &'a View,
}

impl Fuser<'_> {
    /// Fuses one of the maps whose results the node at `position` reads, if any can be.
    fn absorb_a_producer(&mut self, position: usize) -> Option<()> {
        let consumer = self.fusable(position)?;
        let (earlier, fused) = consumer.inputs.iter().find_map(|read| {
            let earlier = self.last_writer(read, position)?;
            let producer = self.fusable(earlier)?;
            let is_safe = self.is_read_only_by(producer.output, earlier, position)
                && producer.inputs.iter().all(|input| self.is_unchanged(input, earlier, position));
            Some((earlier, is_safe.then(|| fuse(producer, consumer, read))??))
        })?;
        fused.inputs.iter().for_each(|view| _ = self.users[view.buffer].insert(position));
        (self.nodes[earlier], self.nodes[position]) = (None, Some(fused));
        Some(())
    }

    /// The node at `position`, if it is a map that gains from fusion and whose hazards are known.
    fn fusable(&self, position: usize) -> Option<MapNode<'_>> {
        let node = self.nodes[position].as_ref()?;
        let (Action::Op(Op::Map(map)), [output]) = (&node.action, &node.outputs[..]) else {
            return None;
        };
        // A copy that transposes has tiled kernels of its own, which are faster than a fused pass.
        let transposes = map.is_copy()
            && node.inputs[0]
                .innermost_axis()
                .is_some_and(|axis| Some(axis) != output.innermost_axis());
        let is_aliased = node.operands().any(|view| self.buffers[view.buffer] == Storage::Aliased);
        let is_folded = self.buffers[output.buffer].is_constant();
        (!transposes && !is_aliased && !is_folded).then_some(MapNode {
            map,
            inputs: &node.inputs,
            output,
        })
    }

    /// The nodes at `positions` that use the buffer of `view`.
    fn users_of(
        &self,
        view: &View,
        positions: impl std::ops::RangeBounds<usize>,
    ) -> impl DoubleEndedIterator<Item = (usize, &Node)> {
        let users = self.users[view.buffer].range(positions);
        users.filter_map(|&position| Some((position, self.nodes[position].as_ref()?)))
    }

    /// The last node before position `before` that writes to `view`.
    fn last_writer(&self, view: &View, before: usize) -> Option<usize> {
        let mut earlier = self.users_of(view, ..before).rev().take(MAX_SEARCH);
        earlier.find(|(_, node)| writes(node, view)).map(|(position, _)| position)
    }

    /// Whether it is certain that no node strictly between `first` and `last` writes to `view`.
    fn is_unchanged(&self, view: &View, first: usize, last: usize) -> bool {
        let mut between = self.users_of(view, first + 1..last).enumerate();
        between.all(|(searched, (_, node))| searched < MAX_SEARCH && !writes(node, view))
    }

    /// Whether it is certain that only `reader` sees the values that `writer` stores in `view`.
    fn is_read_only_by(&self, view: &View, writer: usize, reader: usize) -> bool {
        for (searched, (position, node)) in self.users_of(view, writer + 1..).enumerate() {
            if searched == MAX_SEARCH {
                return false;
            }
            if position != reader && node.reads().any(|read| read.overlaps(view)) {
                return false;
            }
            if position >= reader && node.outputs.iter().any(|output| output.is_same(view)) {
                // The values are overwritten here. A custom node might not overwrite them all, but it
                // also reads its outputs, so the check above has ruled it out.
                return true;
            }
        }
        matches!(self.buffers[view.buffer], Storage::Intermediate { .. })
    }
}

fn writes(node: &Node, view: &View) -> bool {
    node.outputs.iter().any(|output| output.overlaps(view))
}

/// An input of a map.
#[derive(Clone)]
enum Source {
    Tensor(View),
    Number(Constant),
}

impl MapNode<'_> {
    fn sources(self) -> impl Iterator<Item = (DType, Source)> {
        let mut tensors = self.inputs.iter().cloned();
        let sources = self.map.numbers.iter().map(move |number| match number {
            Some(constant) => Source::Number(*constant),
            None => Source::Tensor(tensors.next().expect("each tensor has a view")),
        });
        self.map.expr.inputs().iter().copied().zip(sources)
    }
}

/// The inputs of a fused map. A tensor that is read twice is one input.
#[derive(Default)]
struct Sources(Vec<(DType, Source)>);

impl Sources {
    /// Returns the input's number.
    fn add(&mut self, dtype: DType, source: Source) -> usize {
        let is_same = |(_, known): &(DType, Source)| match (known, &source) {
            (Source::Tensor(known), Source::Tensor(view)) => known.is_same(view),
            _ => false,
        };
        self.0.iter().position(is_same).unwrap_or_else(|| {
            self.0.push((dtype, source));
            self.0.len() - 1
        })
    }
}

/// One map that does the work of both, where `consumer` reads the result of `producer` as `read`.
/// Returns `None` if one kernel cannot do that, or would be slower.
fn fuse(producer: MapNode<'_>, consumer: MapNode<'_>, read: &View) -> Option<Node> {
    let (written, output) = (producer.output, consumer.output);
    let reads_all_once = (read.dtype, &read.bytes) == (written.dtype, &written.bytes)
        && consumer.inputs.iter().all(|input| input.is_same(read) || !input.overlaps(written));
    // A result that is broadcast would be computed again for each of its repeats.
    if !reads_all_once || written.layout.element_count() != output.layout.element_count() {
        return None;
    }

    // If the consumer sees the result permuted, flipped or reshaped, apply that view to the producer's
    // inputs. Where their strides do not allow it, undo it on the consumer's operands instead.
    let (mut early, mut late) = (producer.inputs.to_vec(), consumer.inputs.to_vec());
    let (mut read, mut output) = (read, output.clone());
    if read.layout != written.layout {
        if let Some(moved) = reindex_all(&early, written, read) {
            early = moved;
        } else {
            late = reindex_all(&late, read, written)?;
            output = reindex_all(&[output], read, written)?.pop()?;
            read = written;
        }
    }
    // A kernel may write in place only where each element is its own input.
    if early.iter().any(|input| input.overlaps(&output) && !input.is_same(&output)) {
        return None;
    }
    let (producer, consumer) =
        (MapNode { inputs: &early, ..producer }, MapNode { inputs: &late, ..consumer });

    let mut sources = Sources::default();
    let producer_arguments =
        Vec::from_iter(producer.sources().map(|(dtype, source)| sources.add(dtype, source)));
    let consumer_arguments = Vec::from_iter(consumer.sources().map(|(dtype, source)| {
        let is_produced = matches!(&source, Source::Tensor(view) if view.is_same(read));
        (!is_produced).then(|| sources.add(dtype, source))
    }));

    let mut expr = Expr::new(sources.0.iter().map(|(dtype, _)| *dtype));
    let produced = expr.push_expr(&producer.map.expr, &producer_arguments);
    let arguments = consumer_arguments.iter().map(|argument| argument.unwrap_or(produced));
    expr.push_expr(&consumer.map.expr, &Vec::from_iter(arguments));

    let (mut numbers, mut inputs) = (SmallVec::new(), Vec::new());
    for (_, source) in sources.0 {
        match source {
            Source::Number(constant) => numbers.push(Some(constant)),
            Source::Tensor(view) => {
                numbers.push(None);
                inputs.push(view);
            }
        }
    }
    let maths_dtype = expr.maths_dtypes().next();
    let is_remainder = |step: &&Step| matches!(step.kind, StepKind::Apply(Function::Rem, dtype) if dtype.is_float());
    let fits_a_kernel = inputs.len() <= Map::MAX_TENSORS
        && expr.steps().len() <= MAX_STEPS
        && expr.steps().iter().filter(is_remainder).count() <= MAX_REMAINDERS
        && expr.maths_dtypes().all(|dtype| Some(dtype) == maths_dtype);
    let action = Action::Op(Op::Map(Map { name: consumer.map.name, expr, numbers }));
    fits_a_kernel.then(|| Node { action, inputs, outputs: vec![output] })
}
