//! Scheduling long tasks on threads, so that all threads finish at about the same time.
//!
//! Starting the longest task first is not enough: with tasks of length 250, 250 and 100, two
//! threads take 350. But a run of packets can be paused. So a thread sets its task aside when a
//! waiting task would otherwise finish last, and the same three tasks take 300.

use std::sync::Mutex;

use core_types::internal::{for_each, lock};

pub(crate) trait Task: Send {
    type Error: Send;

    /// An estimate of the work left; zero only when the task is done.
    fn remaining(&self) -> u64;

    /// Whether enough is left to pay for pausing, which means opening one more decoder.
    fn is_worth_pausing(&self) -> bool;

    /// Does a little of the work.
    fn step(&mut self) -> Result<(), Self::Error>;
}

/// Runs all tasks on `threads` threads, or stops at the first error.
pub(crate) fn run_all<T: Task>(tasks: Vec<T>, threads: usize) -> Result<(), T::Error> {
    let threads = threads.min(tasks.len());
    let shared = Mutex::new((TaskQueue::new(tasks, threads), None));
    for_each(0..threads, |_| {
        let (mut task, mut progress) = (None, 0);
        loop {
            let mut current = {
                let (queue, failure) = &mut *lock(&shared);
                match queue.next(task, progress) {
                    Some(next) if failure.is_none() => next,
                    _ => return,
                }
            };
            let before = current.remaining();
            if let Err(error) = current.step() {
                lock(&shared).1.get_or_insert(error);
                return;
            }
            progress = before.saturating_sub(current.remaining());
            task = Some(current).filter(|task| task.remaining() > 0);
        }
    });
    lock(&shared).1.take().map_or(Ok(()), Err)
}

struct TaskQueue<T> {
    /// Sorted so that the longest task is last.
    waiting: Vec<T>,
    /// The work that remains in all tasks, including the running ones.
    remaining: u64,
    threads: u64,
}

impl<T: Task> TaskQueue<T> {
    fn new(mut waiting: Vec<T>, threads: usize) -> Self {
        waiting.sort_by_key(T::remaining);
        Self { remaining: waiting.iter().map(T::remaining).sum(), waiting, threads: threads as u64 }
    }

    /// Chooses a thread's next task, given its unfinished task and the work done in its last step.
    fn next(&mut self, current: Option<T>, progress: u64) -> Option<T> {
        self.remaining = self.remaining.saturating_sub(progress);
        let Some(current) = current else { return self.waiting.pop() };
        let is_critical = |task: &T| task.remaining() * self.threads >= self.remaining;
        if is_critical(&current) || !current.is_worth_pausing() {
            return Some(current);
        }
        let Some(urgent) = self.waiting.pop_if(|task| is_critical(task)) else {
            return Some(current);
        };
        let at = self.waiting.partition_point(|task| task.remaining() < current.remaining());
        self.waiting.insert(at, current);
        Some(urgent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Countdown(u64);

    impl Task for Countdown {
        type Error = ();

        fn remaining(&self) -> u64 {
            self.0
        }

        fn is_worth_pausing(&self) -> bool {
            self.0 > 2
        }

        fn step(&mut self) -> Result<(), ()> {
            self.0 -= 1;
            Ok(())
        }
    }

    /// The time that threads in lockstep take, and how often they change task.
    fn simulate(lengths: &[u64], threads: usize) -> (u64, usize) {
        let mut queue =
            TaskQueue::new(lengths.iter().map(|&length| Countdown(length)).collect(), threads);
        let mut running: Vec<_> = (0..threads).map(|_| queue.next(None, 0)).collect();
        let (mut time, mut pauses) = (0, 0);
        while running.iter().any(Option::is_some) {
            time += 1;
            for slot in &mut running {
                let Some(mut task) = slot.take() else { continue };
                task.step().unwrap();
                let left = task.0;
                *slot = queue.next(Some(task).filter(|_| left > 0), 1);
                pauses += usize::from(left > 0 && slot.as_ref().unwrap().0 != left);
            }
        }
        (time, pauses)
    }

    #[test]
    fn one_pause_levels_three_tasks_on_two_threads() {
        assert_eq!(simulate(&[250, 100, 250], 2), (300, 1));
        assert_eq!(simulate(&[250, 100, 250], 1), (600, 0));
    }

    #[test]
    fn random_tasks_finish_close_to_the_lower_bound() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..300 {
            let lengths: Vec<u64> = (0..random.usize(1..20)).map(|_| random.u64(1..300)).collect();
            let threads = random.usize(1..8);
            let even_share = lengths.iter().sum::<u64>().div_ceil(threads as u64);
            let bound = even_share.max(*lengths.iter().max().unwrap());
            let (time, _) = simulate(&lengths, threads);
            // The margin covers the two steps that are not worth a pause, and one step of rounding.
            assert!(time <= bound + 3, "{lengths:?} on {threads}: {time} for {bound}");
        }
    }
}
