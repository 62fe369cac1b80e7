//! Choosing the divisions that the data passes through.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use super::Request;
use crate::divided::Division;
use crate::divided::division::{element_count, intersection};
use crate::transform::Kind;

/// A part may hold this much more than its share before it counts as overloaded. It allows for
/// lengths that the shares do not divide.
const SLACK: f64 = 1.25;

/// A division, and the axes that are transformed while the data has it.
pub(super) struct Stage {
    pub(super) division: Division,
    pub(super) axes: Vec<usize>,
}

pub(super) struct Route {
    /// The first has the input's division, and the last the output's. An exchange lies between
    /// each two.
    pub(super) stages: Vec<Stage>,
    /// Whether no part is overloaded in any stage.
    pub(super) is_balanced: bool,
}

/// The start of a route. The order of the fields is the order of preference.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Path {
    /// The elements that parts hold beyond their shares, over all stages.
    overload: u128,
    exchanged_bytes: u128,
    stage_count: usize,
    /// The number of each stage's division among the candidates, and the stage's axes.
    stages: Vec<(usize, Vec<usize>)>,
}

/// Finds the route that overloads the parts least, and then exchanges least, by Dijkstra's method.
///
/// The candidates keep the shares of the input or of the output, so a part that is small in both is
/// small throughout. The last candidate gathers everything in one part, so there is always a route.
pub(super) fn cheapest(request: &Request) -> Route {
    let ends = [&request.input, request.output.as_ref().unwrap_or(&request.input)];
    let moved = ends.into_iter().flat_map(|end| end.along_any_axes(request.signal.len()));
    let mut candidates = Vec::new();
    for division in ends.into_iter().cloned().chain(moved).chain([request.input.gathered()]) {
        if !candidates.contains(&division) {
            candidates.push(division);
        }
    }
    let [input_shares, output_shares] = ends.map(Division::fractions);

    let stages = vec![(0, ready_axes(request, &request.input, &[]))];
    let start = Path { overload: 0, exchanged_bytes: 0, stage_count: 1, stages };
    let (mut paths, mut reached) = (BinaryHeap::from([Reverse(start)]), HashSet::new());
    loop {
        let Reverse(path) = paths.pop().expect("a gathered tensor can be transformed");
        let at = path.stages[path.stage_count - 1].0;
        let mut done = Vec::from_iter(path.stages.iter().flat_map(|(_, axes)| axes).copied());
        done.sort_unstable();
        let is_transformed = done.len() == request.axes.len();
        if is_transformed && request.output.as_ref().is_none_or(|end| *end == candidates[at]) {
            let stage =
                |(at, axes): (usize, _)| Stage { division: Division::clone(&candidates[at]), axes };
            let stages = path.stages.into_iter().map(stage).collect();
            return Route { stages, is_balanced: path.overload == 0 };
        }
        if !reached.insert((at, done.clone())) {
            continue;
        }
        let (shape, dtype) = request.after(&done);
        let (held, total) = (candidates[at].regions(&shape), shape.iter().product::<usize>());
        for (number, division) in candidates.iter().enumerate() {
            let axes = ready_axes(request, division, &done);
            if axes.is_empty() && !(is_transformed && division == ends[1]) {
                continue;
            }
            let mut next = path.clone();
            for (part, region) in division.regions(&shape).iter().enumerate() {
                let count = element_count(region);
                let received = count - element_count(&intersection(region, &held[part]));
                next.exchanged_bytes += received as u128 * dtype.size() as u128;
                if !ends.contains(&division) {
                    let share = total as f64 * input_shares[part].max(output_shares[part]);
                    next.overload += count.saturating_sub((SLACK * share).ceil() as usize) as u128;
                }
            }
            next.stages.push((number, axes));
            next.stage_count += 1;
            paths.push(Reverse(next));
        }
    }
}

/// The axes that can be transformed in `division`, after those that are `done`. The real axis comes
/// before all others in a transform from reals, and after them in one to reals.
fn ready_axes(request: &Request, division: &Division, done: &[usize]) -> Vec<usize> {
    let left = request.axes.iter().copied().filter(|axis| !done.contains(axis));
    let (mut ready, cut): (Vec<_>, Vec<_>) = left.partition(|&axis| division.keeps_whole(axis));
    match (request.kind, request.real_axis()) {
        (Kind::FromReal, Some(real)) if cut.contains(&real) => ready.clear(),
        (Kind::ToReal, Some(real)) if !cut.is_empty() => ready.retain(|&axis| axis != real),
        _ => {}
    }
    ready
}
