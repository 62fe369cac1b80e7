//! Each device's cache of its most recently used plans.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use core_tensor::{Queue, Result};
use core_types::internal::lock;

use crate::Plan;
use crate::plan::Prepared;
use crate::problem::Problem;

const MAX_PLANS: usize = 64;
const MAX_TABLE_BYTES: usize = 128 << 20;

/// The most recently used is first.
#[derive(Default)]
struct Cache(Mutex<VecDeque<Arc<Prepared>>>);

impl Cache {
    fn find(&self, problem: &Problem) -> Option<Arc<Prepared>> {
        let mut plans = lock(&self.0);
        let at = plans.iter().position(|prepared| *prepared.problem == *problem)?;
        plans.make_contiguous()[..=at].rotate_right(1);
        plans.front().cloned()
    }

    /// Returns the evicted plans. The newest plan is never evicted, whatever its size.
    fn insert(&self, prepared: Arc<Prepared>) -> VecDeque<Arc<Prepared>> {
        let (mut plans, mut bytes) = (lock(&self.0), 0);
        plans.retain(|known| known.problem != prepared.problem);
        plans.push_front(prepared);
        let fit = plans.iter().take(MAX_PLANS).take_while(|prepared| {
            bytes += prepared.table_bytes();
            bytes <= MAX_TABLE_BYTES
        });
        let kept = fit.count().max(1);
        plans.split_off(kept)
    }
}

/// No lock is held while planning, so two threads that both miss the cache may make the same plan.
pub(crate) fn plan(problem: Problem, queue: &Queue) -> Result<Plan> {
    let cache = queue.device().attachment::<Cache>();
    if let Some(prepared) = cache.find(&problem) {
        return Ok(Plan { prepared, device: queue.device().clone() });
    }
    Plan::new(problem, queue).inspect(|plan| drop(cache.insert(plan.prepared.clone())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DType, Tensor, Transform};

    #[test]
    fn the_least_recently_used_plan_goes_first() {
        let problem = |length| {
            let data = Tensor::empty(&[length], DType::ComplexF32, &Queue::cpu()).unwrap();
            Problem::new(&Transform::fft(&[0]), (&data).into(), (&data).into()).unwrap()
        };
        let cache = Cache::default();
        for length in 1..100 {
            cache.insert(Plan::new(problem(length), &Queue::cpu()).unwrap().prepared);
            assert!(cache.find(&problem(1)).is_some());
        }
        let kept: Vec<_> =
            (2..100).filter(|&length| cache.find(&problem(length)).is_some()).collect();
        assert_eq!(kept, Vec::from_iter(101 - MAX_PLANS..100));
    }
}
