//! The thread pool that all CPU work shares.
//!
//! The thread that starts a parallel loop always takes part in it, and waits only for the workers
//! that have joined it. So loops nest, a busy pool never delays a small loop, and a waiting thread
//! never runs unrelated work while it holds a host guard.

use std::any::Any;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};
use std::{hint, mem, thread};

use super::memory_pressure::{HEADROOM_BYTES, can_map};
use super::scratch::release_scratch;
use crate::Result;
use crate::host::process_local::ProcessLocal;
use crate::host::sync::{lock, wait};

const MAX_THREADS: usize = 1024;
/// Several tasks for each thread even out the load when tasks, or cores, differ in speed.
const TASKS_PER_THREAD: usize = 8;
/// A thread's stack, and what it allocates as it starts. The C library aborts the process if that
/// allocation fails.
const THREAD_BYTES: usize = 4 << 20;
/// How long a thread looks out for its next event before it sleeps. Waking it would take about as
/// long as a small layer of a model.
const SPIN_TIME: Duration = Duration::from_micros(100);

/// Zero until it is set or first read.
static THREAD_COUNT: AtomicUsize = AtomicUsize::new(0);
static POOL: ProcessLocal<Pool> = ProcessLocal::new();

/// Sets how many threads each operation on the host may keep busy, the caller's included.
/// Zero restores the default, which is one for each core that the process may use. More than
/// 1024 are taken as 1024.
pub fn set_num_threads(count: usize) {
    THREAD_COUNT.store(count.min(MAX_THREADS), Ordering::Relaxed);
}

/// How many threads each operation on the host may keep busy.
pub fn num_threads() -> usize {
    if THREAD_COUNT.load(Ordering::Relaxed) == 0 {
        let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let _ = THREAD_COUNT.compare_exchange(0, cores, Ordering::Relaxed, Ordering::Relaxed);
    }
    THREAD_COUNT.load(Ordering::Relaxed).max(1)
}

/// Splits `0..count` into tasks for [`for_each`]: a few for each thread, or just one if there is
/// only one thread. Every task but the last has at least `min_len` items, and a multiple of
/// `multiple_of`.
pub fn split_work(
    count: usize,
    min_len: usize,
    multiple_of: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> {
    let len = task_len(count, min_len, multiple_of, num_threads());
    (0..count).step_by(len).map(move |start| start..count.min(start.saturating_add(len)))
}

fn task_len(count: usize, min_len: usize, multiple_of: usize, threads: usize) -> usize {
    let tasks = if threads == 1 { 1 } else { threads.saturating_mul(TASKS_PER_THREAD) };
    let len = count.div_ceil(tasks).max(min_len).max(1);
    len.checked_next_multiple_of(multiple_of.max(1)).unwrap_or(usize::MAX)
}

/// Calls `body` on every item, on up to [`num_threads`] threads. Items start in order.
/// A panic in `body` reaches the caller once all threads have stopped.
pub fn for_each<I>(items: I, body: impl Fn(I::Item) + Sync)
where
    I: IntoIterator<IntoIter: ExactSizeIterator + Send>,
{
    let items = items.into_iter();
    let helpers = items.len().min(num_threads()).saturating_sub(1);
    if helpers == 0 {
        return items.for_each(body);
    }
    let items = Mutex::new(items);
    let next = || lock(&items).next();
    POOL.get().share(helpers, &|| {
        while let Some(item) = next() {
            body(item);
        }
    });
}

/// As [`for_each`], but no further item starts once one has failed.
///
/// # Errors
/// The first error that `body` returns.
pub fn try_for_each<I>(items: I, body: impl Fn(I::Item) -> Result<()> + Sync) -> Result<()>
where
    I: IntoIterator<IntoIter: ExactSizeIterator + Send>,
{
    let failure = OnceLock::new();
    for_each(items, |item| {
        if failure.get().is_none()
            && let Err(error) = body(item)
        {
            let _ = failure.set(error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// Frees the scratch of this thread now, and that of each worker as soon as it is idle.
pub(crate) fn release_all_scratch() {
    release_scratch();
    let pool = POOL.get();
    let mut state = lock(&pool.state);
    state.releases += 1;
    pool.job_posted.notify(state, usize::MAX);
}

#[derive(Default)]
struct Pool {
    state: Mutex<State>,
    job_posted: Signal,
    helper_left: Signal,
}

/// A condition variable whose waiters spin for a short time before they sleep.
#[derive(Default)]
struct Signal {
    condvar: Condvar,
    notices: AtomicUsize,
    /// It changes only under the lock.
    sleepers: AtomicUsize,
}

impl Signal {
    /// Unlocks the state, and wakes every thread that spins and up to `count` that sleep.
    fn notify(&self, state: MutexGuard<'_, State>, count: usize) {
        let sleepers = self.sleepers.load(Ordering::Relaxed);
        self.notices.fetch_add(1, Ordering::Relaxed);
        drop(state);
        (0..sleepers.min(count)).for_each(|_| self.condvar.notify_one());
    }

    /// Unlocks the state until the next notice. It may return early.
    fn wait<'a>(
        &self,
        mutex: &'a Mutex<State>,
        state: MutexGuard<'a, State>,
    ) -> MutexGuard<'a, State> {
        let seen = self.notices.load(Ordering::Relaxed);
        let is_quiet = || self.notices.load(Ordering::Relaxed) == seen;
        drop(state);
        let start = Instant::now();
        while is_quiet() && start.elapsed() < SPIN_TIME {
            // Yielding gives the core to any other thread that has work to do.
            if (0..64).inspect(|_| hint::spin_loop()).all(|_| is_quiet()) {
                thread::yield_now();
            }
        }
        let mut state = lock(mutex);
        if is_quiet() {
            self.sleepers.fetch_add(1, Ordering::Relaxed);
            state = wait(&self.condvar, state);
            self.sleepers.fetch_sub(1, Ordering::Relaxed);
        }
        state
    }
}

#[derive(Default)]
struct State {
    jobs: Vec<Job>,
    jobs_posted: u64,
    workers: usize,
    /// How many times the workers have been told to free their scratch.
    releases: u64,
}

struct Job {
    id: u64,
    work: &'static (dyn Fn() + Sync),
    vacancies: usize,
    active_helpers: usize,
    panic: Option<Box<dyn Any + Send>>,
}

impl State {
    fn position(&self, id: u64) -> usize {
        let position = self.jobs.iter().position(|job| job.id == id);
        position.expect("a job stays listed until its last helper has left")
    }
}

impl Pool {
    /// Runs `work` on this thread, and on up to `helpers` workers that become free before this
    /// thread finishes it.
    fn share(&'static self, helpers: usize, work: &(dyn Fn() + Sync)) {
        // SAFETY: workers call `work` only while counted in `active_helpers`, and this function
        // neither returns nor unwinds until that count is zero and the job is unlisted.
        let work =
            unsafe { mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(work) };
        let mut state = lock(&self.state);
        while state.workers < helpers {
            // If the system cannot start another thread, the existing ones do the work.
            let builder = thread::Builder::new().name("framestride".into());
            if !can_map(THREAD_BYTES + HEADROOM_BYTES) || builder.spawn(|| self.serve()).is_err() {
                break;
            }
            state.workers += 1;
        }
        state.jobs_posted += 1;
        let id = state.jobs_posted;
        state.jobs.push(Job { id, work, vacancies: helpers, active_helpers: 0, panic: None });
        self.job_posted.notify(state, helpers);

        let outcome = panic::catch_unwind(AssertUnwindSafe(work));

        let mut state = lock(&self.state);
        let job = loop {
            let position = state.position(id);
            state.jobs[position].vacancies = 0;
            if state.jobs[position].active_helpers == 0 {
                break state.jobs.remove(position);
            }
            state = self.helper_left.wait(&self.state, state);
        };
        drop(state);
        if let Some(payload) = outcome.err().or(job.panic) {
            panic::resume_unwind(payload);
        }
    }

    fn serve(&self) {
        let (mut state, mut releases) = (lock(&self.state), 0);
        loop {
            if mem::replace(&mut releases, state.releases) != state.releases {
                release_scratch();
            }
            let Some(job) = state.jobs.iter_mut().find(|job| job.vacancies > 0) else {
                state = self.job_posted.wait(&self.state, state);
                continue;
            };
            job.vacancies -= 1;
            job.active_helpers += 1;
            let (id, work) = (job.id, job.work);
            drop(state);

            let outcome = panic::catch_unwind(AssertUnwindSafe(work));

            state = lock(&self.state);
            let position = state.position(id);
            let job = &mut state.jobs[position];
            job.active_helpers -= 1;
            if let Err(payload) = outcome {
                job.panic.get_or_insert(payload);
            }
            self.helper_left.notify(state, usize::MAX);
            state = lock(&self.state);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_cover_every_item_once_and_keep_to_their_sizes() {
        for (count, min_len, multiple_of) in
            [(0, 0, 0), (1, 5, 1), (999, 1, 1), (999, 70, 16), (9, usize::MAX, 2)]
        {
            let tasks = Vec::from_iter(split_work(count, min_len, multiple_of));
            assert!(tasks.iter().cloned().flatten().eq(0..count));
            let mut lens = tasks.iter().rev().skip(1).map(Range::len);
            assert!(lens.all(|len| len >= min_len && len % multiple_of == 0));
        }
    }

    #[test]
    fn one_thread_gets_one_task_and_several_get_a_few_each() {
        assert_eq!([1, 2, 4].map(|threads| task_len(6400, 1, 1, threads)), [6400, 400, 200]);
    }

    #[test]
    fn nested_loops_visit_every_item_once() {
        let mut table = vec![[0_u8; 50]; 40];
        for_each(&mut table, |row| for_each(row, |cell| *cell += 1));
        assert!(table.as_flattened().iter().all(|&visits| visits == 1));
    }

    #[test]
    fn an_error_of_any_thread_reaches_the_caller() {
        let refuse = || crate::Error::invalid("test", "item 40");
        let outcome = try_for_each(0..64, |item| if item == 40 { Err(refuse()) } else { Ok(()) });
        assert_eq!(outcome.unwrap_err().to_string(), "test: item 40");
    }

    #[test]
    fn a_panic_reaches_the_caller_and_leaves_the_pool_usable() {
        let outcome = panic::catch_unwind(|| for_each(0..64, |item| assert_ne!(item, 40)));
        assert!(outcome.is_err());
        let sum = AtomicUsize::new(0);
        for_each(0..100, |item| _ = sum.fetch_add(item, Ordering::Relaxed));
        assert_eq!(sum.into_inner(), 4950);
    }
}
