//! The plans that no thread is running.

use std::sync::Mutex;

use core_types::internal::{ProcessLocal, lock};
use smallvec::{SmallVec, smallvec};

use crate::plan::Plan;
use crate::value::Value;

/// How many plans are kept for other shapes, beyond one for each thread.
const SPARE_PLANS: usize = 7;

/// All that a plan is specialised for: the method, the shapes of its tensors, and its numbers.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Signature(SmallVec<[u64; 16]>);

impl Signature {
    /// The inputs have the ranks and the kinds that the method declares.
    pub(crate) fn new(method: usize, inputs: &[Value]) -> Self {
        let mut words = smallvec![method as u64];
        for input in inputs {
            match input {
                Value::Tensor(tensor) => {
                    words.extend(tensor.shape().iter().map(|&size| size as u64))
                }
                &Value::Bool(value) => words.push(value.into()),
                Value::Int(value) => words.push(value.cast_unsigned()),
                Value::Double(value) => words.push(value.to_bits()),
                _ => unreachable!("an input is a tensor or a number"),
            }
        }
        Self(words)
    }
}

/// A plan has one arena, so a thread takes it out while it runs. A forked child starts with none.
#[derive(Debug, Default)]
pub(crate) struct PlanPool(ProcessLocal<Mutex<Idle>>);

#[derive(Debug, Default)]
struct Idle {
    /// The most recently used is last.
    plans: Vec<(Signature, Plan)>,
    running: usize,
    most_running: usize,
}

impl PlanPool {
    /// Lends `body` a plan of this signature. If none is idle it gets `None`, and may put one there.
    pub(crate) fn with<T>(
        &self,
        signature: Signature,
        body: impl FnOnce(&mut Option<Plan>) -> T,
    ) -> T {
        let mut idle = lock(self.0.get());
        idle.running += 1;
        idle.most_running = idle.most_running.max(idle.running);
        let found = idle.plans.iter().rposition(|(known, _)| *known == signature);
        let mut plan = found.map(|position| idle.plans.remove(position).1);
        drop(idle);

        let outcome = body(&mut plan);

        let mut idle = lock(self.0.get());
        idle.running -= 1;
        idle.plans.extend(plan.map(|plan| (signature, plan)));
        let is_full = idle.plans.len() > idle.most_running + SPARE_PLANS;
        let evicted = is_full.then(|| idle.plans.remove(0));
        // Freeing a plan can wait for its device, which other threads need not do.
        drop((idle, evicted));
        outcome
    }
}
