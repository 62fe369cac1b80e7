//! From a transform and a division to local transforms and exchanges. Nothing here touches a device.

mod blocks;
mod four_step;
mod request;
mod route;
mod schedule;
#[cfg(test)]
mod tests;

use core_tensor::{DType, Result};

use self::blocks::{Planner, resized, wholes, within};
use self::request::Request;
use self::route::Stage;
pub(super) use self::schedule::{Local, Phase, Schedule, Store, View};
use super::{DividedOptions, Division};
use crate::Transform;

/// `division` is resolved.
pub(super) fn schedule(
    transform: &Transform,
    shape: &[usize],
    dtype: DType,
    division: &Division,
    options: &DividedOptions,
) -> Result<Schedule> {
    let request = Request::new(transform, shape, dtype, division, options)?;
    let route = route::cheapest(&request);
    let by_axes = along_route(&request, &route.stages)?;
    if route.is_balanced {
        return Ok(by_axes);
    }
    let by_factors = four_step::schedule(&request)?;
    Ok(by_factors
        .filter(|schedule| schedule.peak_bytes() < by_axes.peak_bytes())
        .unwrap_or(by_axes))
}

/// Transforms each axis as a whole, in the stage whose division does not cut it.
fn along_route(request: &Request, stages: &[Stage]) -> Result<Schedule> {
    let mut planner = Planner::new(request);
    let (mut held, mut done) = (planner.input()?, Vec::new());
    for (number, Stage { division, axes }) in stages.iter().enumerate() {
        let (is_first, is_last) = (number == 0, number + 1 == stages.len());
        let (shape, dtype) = request.after(&done);
        done.extend_from_slice(axes);
        let (new_shape, new_dtype) = request.after(&done);
        let is_in_place = !is_first && (&shape, dtype) == (&new_shape, new_dtype);
        let chunks = planner.chunks(division, &shape, axes);

        // The result must end as one contiguous block in each part. Before that, each chunk is a
        // block of its own, so that the runtime sees that the chunks share no memory.
        held = if is_first {
            within(&held, &chunks)?
        } else if is_last && is_in_place {
            let parts = planner.receive(&held, &wholes(division, &shape), dtype, division)?;
            within(&parts, &chunks)?
        } else {
            planner.receive(&held, &chunks, dtype, division)?
        };
        if axes.is_empty() {
            continue;
        }
        let new_chunks = resized(&chunks, axes, &new_shape);
        let results = if is_in_place {
            held.clone()
        } else if is_last {
            within(&planner.place(&wholes(division, &new_shape), new_dtype)?, &new_chunks)?
        } else {
            planner.place(&new_chunks, new_dtype)?
        };
        let transform = request.along(axes, done.len() == request.axes.len());
        planner.transform(&transform, &held, &results);
        held = results;
    }
    let output = stages.last().expect("the input's division is a stage").division.clone();
    Ok(planner.finish(output, None))
}
