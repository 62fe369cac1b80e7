//! Which of a command's waits need a barrier, which a semaphore, and which nothing.

use smallvec::SmallVec;

/// The commands that one stream has already been made to wait for.
///
/// A barrier, and a wait on a semaphore, also block every later command of the queue. So a wait
/// that an earlier one covers needs nothing, and independent commands overlap on the GPU.
#[derive(Debug, Default)]
pub(crate) struct Ordering {
    /// For each stream by number, the newest tick that all later commands here follow.
    follows: Vec<u64>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Synchronization {
    /// Whether the command starts with a barrier.
    pub(crate) barrier: bool,
    /// The streams and ticks whose semaphores it waits on.
    pub(crate) semaphores: SmallVec<[(usize, u64); 4]>,
}

impl Ordering {
    pub(crate) fn plan(
        &self,
        own: usize,
        waits: impl Iterator<Item = (usize, u64)>,
    ) -> Synchronization {
        let mut plan = Synchronization::default();
        for (stream, tick) in
            waits.filter(|&(s, tick)| self.follows.get(s).is_none_or(|&t| t < tick))
        {
            if stream == own {
                plan.barrier = true;
            } else {
                plan.semaphores.push((stream, tick));
            }
        }
        plan
    }

    /// Notes that `plan` was submitted with the command at `tick`.
    pub(crate) fn commit(&mut self, own: usize, tick: u64, plan: &Synchronization) {
        for (stream, tick) in
            plan.semaphores.iter().copied().chain(plan.barrier.then_some((own, tick - 1)))
        {
            self.follows.resize(self.follows.len().max(stream + 1), 0);
            self.follows[stream] = tick;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(waits_by_tick: &[&[(usize, u64)]]) -> Vec<(bool, Vec<(usize, u64)>)> {
        let mut ordering = Ordering::default();
        let submit = |(tick, waits): (u64, &&[(usize, u64)])| {
            let plan = ordering.plan(0, waits.iter().copied());
            ordering.commit(0, tick, &plan);
            (plan.barrier, plan.semaphores.to_vec())
        };
        (1..).zip(waits_by_tick).map(submit).collect()
    }

    #[test]
    fn one_barrier_covers_every_command_before_it_and_not_its_own() {
        let plans = run(&[&[], &[], &[(0, 1)], &[(0, 2)], &[(0, 3)]]);
        let barriers: Vec<_> = plans.iter().map(|plan| plan.0).collect();
        assert_eq!(barriers, [false, false, true, false, true]);
    }

    #[test]
    fn another_stream_is_waited_for_once_for_each_newer_tick() {
        let plans = run(&[&[(2, 5)], &[(2, 4), (1, 4)], &[(2, 6), (0, 2)]]);
        assert_eq!(plans, [(false, vec![(2, 5)]), (false, vec![(1, 4)]), (true, vec![(2, 6)])]);
    }
}
