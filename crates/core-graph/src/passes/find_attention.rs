//! Putting attention together again, so that its scores are never stored.

use core_types::Layout;

use super::dataflow::{Dataflow, Operand};
use crate::{Attention, Function, Node, Op, Program, ReduceKind, View};

/// Exporters scale each operand once, and copy it at most twice.
const MAX_PREPARATIONS: usize = 4;

/// Finds `softmax(query @ key * scale + mask) @ value`. Its parts are left for
/// [`drop_unused`](super::drop_unused).
pub(super) fn find_attention(program: Program) -> Program {
    let mut flow = Dataflow::new(program);
    for position in 0..flow.len() {
        if let Some(node) = (Search { flow: &flow, at: position }).attention() {
            flow.replace(position, Some(node));
        }
    }
    flow.finish()
}

/// A search backwards from the node at one position.
struct Search<'a> {
    flow: &'a Dataflow,
    at: usize,
}

impl Search<'_> {
    fn attention(&self) -> Option<Node> {
        let (Op::Matmul, [weights, value], result) = self.flow.op(self.at)? else { return None };
        let guarded = self.under_guard(weights);
        let probabilities = guarded.as_ref().map_or(weights, |(probabilities, _)| probabilities);
        let (Op::Softmax(axes), [scores], written) = self.flow.producer(probabilities, self.at)?
        else {
            return None;
        };
        let (batch, _) = scores.layout.shape().split_last_chunk::<2>()?;
        let is_plain = *axes == [batch.len() + 1].into_iter().collect()
            && is_same_matrices(written, probabilities)
            && [weights, written].iter().all(|view| self.flow.only_reader(view).is_some())
            && guarded.as_ref().is_none_or(|(_, tested)| {
                is_same_matrices(tested, scores) && tested.overlaps(scores)
            });
        if !is_plain {
            return None;
        }

        let masked = self.flow.application(scores, self.at).and_then(|sum| {
            sum.pairs(Function::Add)
                .find_map(|[scores, mask]| Some((self.product(scores)?, Some(mask.clone()))))
        });
        let (([query, key], scale), mask) =
            masked.or_else(|| Some((self.product(scores)?, None)))?;
        let [value, output] = [value, result].map(|view| in_batch(view, result, batch));
        let [(query, query_scale), (key, key_scale)] =
            [query, key].map(|view| self.unprepared(view, true));
        let key = View { layout: swap_last_axes(&key)?, ..key };
        let inputs =
            Vec::from_iter([query, key, self.unprepared(value?, false).0].into_iter().chain(mask));

        let op =
            Op::Attention(Attention { scale: scale * query_scale * key_scale, is_causal: false });
        let output = output?;
        let (shape, _) = op.infer(&Vec::from_iter(inputs.iter().map(View::tensor_type))).ok()?;
        let fits =
            *shape == *output.layout.shape() && !inputs.iter().any(|input| input.overlaps(&output));
        fits.then(|| Node::of(op, inputs, output))
    }

    /// PyTorch gives zeros for a row whose scores are all masked, as our kernel does:
    /// `where(!any(!(scores == -inf)), 0, probabilities)`. Returns those probabilities and scores.
    fn under_guard(&self, weights: &View) -> Option<(View, View)> {
        let (Op::Map(_), _, written) = self.flow.producer(weights, self.at)? else { return None };
        let choice = self
            .flow
            .application(written, self.at)
            .filter(|_| is_same_matrices(written, weights))?;
        let (
            Function::Where,
            [Operand::Tensor(is_empty), Operand::Number(0.0), Operand::Tensor(kept)],
        ) = (choice.function, &choice.operands[..])
        else {
            return None;
        };
        // The condition has one element for each row, in the rows' order.
        let rows = View { layout: is_empty.layout.slice(-1, ..1, 1).ok()?, ..is_empty.clone() };
        let any = self.flow.application(&rows, self.at)?.operand_of(Function::Not)?.clone();
        let (Op::Reduce(reduce), [is_open], reduced) = self.flow.producer(&any, self.at)? else {
            return None;
        };
        let last_axis = [is_open.layout.rank().checked_sub(1)?].into_iter().collect();
        let is_any_of_row = (reduce.kind, reduce.axes) == (ReduceKind::Max, last_axis)
            && [&any, reduced].iter().all(|view| view.layout.is_contiguous());
        let is_masked = self.flow.application(is_open, self.at)?.operand_of(Function::Not)?.clone();
        let test = self.flow.application(&is_masked, self.at)?;
        let (scores, masked_value) = test.with_number(Function::Eq)?;
        (is_any_of_row && masked_value == f64::NEG_INFINITY).then(|| (kept.clone(), scores.clone()))
    }

    /// The two matrices and the factor, if `scores` are a product of those. They get its batch axes.
    fn product(&self, scores: &View) -> Option<([View; 2], f64)> {
        let scaling = self.flow.application(scores, self.at);
        let (scores, scale) = match &scaling {
            Some(scaling) => scaling.as_scaling()?,
            None => (scores, 1.0),
        };
        let (Op::Matmul, [left, right], written) = self.flow.producer(scores, self.at)? else {
            return None;
        };
        let (batch, _) = scores
            .layout
            .shape()
            .split_last_chunk::<2>()
            .filter(|_| is_same_matrices(written, scores))?;
        Some(([in_batch(left, written, batch)?, in_batch(right, written, batch)?], scale))
    }

    /// What an operand was before it was copied, or scaled if that `may_scale`; and the factor.
    fn unprepared(&self, mut view: View, may_scale: bool) -> (View, f64) {
        let mut scale = 1.0;
        for _ in 0..MAX_PREPARATIONS {
            let scaling = self.flow.application(&view, self.at).filter(|_| may_scale);
            if let Some((unscaled, factor)) =
                scaling.as_ref().and_then(|scaling| scaling.as_scaling())
            {
                (view, scale) = (unscaled.clone(), scale * factor);
            } else if let Some(original) = self.flow.original(&view, self.at) {
                view = original;
            }
        }
        (view, scale)
    }
}

/// Whether two views of the same memory have the same matrices in the same order.
fn is_same_matrices(first: &View, second: &View) -> bool {
    let matrix = |view: &View| {
        view.layout.shape().last_chunk::<2>().copied().filter(|_| view.layout.is_contiguous())
    };
    first.bytes == second.bytes && matrix(first).is_some() && matrix(first) == matrix(second)
}

/// An operand of the matmul that writes `result`, with other axes for the same batch.
fn in_batch(operand: &View, result: &View, batch: &[usize]) -> Option<View> {
    let (own_batch, _) = result.layout.shape().split_last_chunk::<2>()?;
    let matrix = operand.layout.shape().last_chunk::<2>()?;
    let expanded = operand.layout.expand(&[own_batch, matrix].concat()).ok()?;
    Some(View { layout: expanded.reshape(&[batch, matrix].concat()).ok()??, ..operand.clone() })
}

fn swap_last_axes(view: &View) -> Option<Layout> {
    let rank = view.layout.rank() as isize;
    view.layout.permute(&Vec::from_iter((0..rank - 2).chain([rank - 1, rank - 2]))).ok()
}
