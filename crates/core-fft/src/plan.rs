//! A transform that is ready to run.

use std::fmt;
use std::sync::Arc;

use core_tensor::{Device, Error, Queue, Result, num_threads};
use core_types::Event;
use core_types::internal::{self, without_capture};

use crate::execution::Bindings;
use crate::planner::{self, Pass, Schedule, next_fast_len};
use crate::problem::Problem;
use crate::{Execution, Operand, cpu, gpu};

/// A transform that is ready to run on one device, from [`Transform::plan`](crate::Transform::plan).
///
/// Clones are cheap, and any number of threads and queues can run one at once. It displays as its
/// passes over memory.
#[derive(Clone)]
pub struct Plan {
    pub(crate) prepared: Arc<Prepared>,
    pub(crate) device: Device,
}

/// A plan without its device handle. The device's cache can hold it without a reference cycle.
pub(crate) struct Prepared {
    pub(crate) problem: Arc<Problem>,
    schedule: Arc<Schedule>,
    program: Arc<dyn Program>,
}

/// The passes of a schedule, with their tables, as one kind of device runs them.
pub(crate) trait Program: Send + Sync {
    /// The arguments are `Arc`s because a recorded graph keeps them.
    fn run(
        self: Arc<Self>,
        problem: &Arc<Problem>,
        schedule: &Arc<Schedule>,
        bindings: &Bindings,
    ) -> Result<Event>;
    /// How the pass of this number is computed.
    fn method(&self, pass: usize) -> String;
    fn table_bytes(&self) -> usize;
}

impl Prepared {
    pub(crate) fn table_bytes(&self) -> usize {
        self.program.table_bytes()
    }
}

impl Plan {
    pub(crate) fn new(problem: Problem, queue: &Queue) -> Result<Self> {
        let device = queue.device().clone();
        let _span = tracing::debug_span!("plan", transform = problem.name, %device).entered();
        let is_host = device.is_cpu();
        let capacity = if is_host {
            cpu::CAPACITY
        } else {
            gpu::capacity(device.limits(), problem.precision())
        };
        let schedule = planner::schedule(&problem, &capacity)?;
        check_host_memory(&problem, &schedule, is_host)?;
        let program = if is_host {
            cpu::prepare(&problem, &schedule)?
        } else {
            without_capture(|| gpu::prepare(&problem, &schedule, queue))?
        };
        let (problem, schedule, program) = (problem.into(), schedule.into(), program.into());
        let plan = Self { prepared: Arc::new(Prepared { problem, schedule, program }), device };
        tracing::debug!("{plan}");
        Ok(plan)
    }

    /// The device that the plan runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The size of the work buffer that each run needs, which is often zero.
    pub fn work_bytes(&self) -> usize {
        self.prepared.schedule.work_bytes
    }

    /// How many times a run reads and writes the data.
    pub fn pass_count(&self) -> usize {
        self.prepared.schedule.passes.len()
    }

    /// Runs on the output's queue. Out of place, the input is never changed.
    ///
    /// # Errors
    /// Those of [`execute_with`](Self::execute_with).
    pub fn execute<'a>(
        &self,
        input: impl Into<Operand<'a>>,
        output: impl Into<Operand<'a>>,
    ) -> Result<Event> {
        self.execute_with(input, output, &Execution::new())
    }

    /// Runs with options, and the callbacks' tensors.
    ///
    /// # Errors
    /// If the operands are not like those of the plan, the work buffer is too small, or the callbacks'
    /// tensors do not fit. Nothing runs then.
    pub fn execute_with<'a>(
        &self,
        input: impl Into<Operand<'a>>,
        output: impl Into<Operand<'a>>,
        execution: &Execution<'_>,
    ) -> Result<Event> {
        let (input, output, problem) = (input.into(), output.into(), &self.prepared.problem);
        let invalid = |reason| Err(Error::invalid(problem.name, reason));
        for (side, planned) in problem.operands.iter().enumerate() {
            let (role, operand) = if side == 0 { ("input", input) } else { ("output", output) };
            self.device.expect_same(problem.name, operand.first.device())?;
            if !operand.has_pattern(planned) {
                let actual = operand.pattern(problem.name)?;
                return invalid(format!(
                    "the plan's {role} is {planned}, and this one is {actual}"
                ));
            }
        }
        if problem.check_overlap(input, output)? != problem.is_in_place {
            let planned = if problem.is_in_place { "in" } else { "out of" };
            return invalid(format!("the plan is {planned} place, and these operands are not"));
        }
        self.run(input, output, execution)
    }

    /// The caller has checked that the operands match the plan's problem.
    pub(crate) fn run(
        &self,
        input: Operand<'_>,
        output: Operand<'_>,
        execution: &Execution<'_>,
    ) -> Result<Event> {
        let Prepared { problem, schedule, program } = &*self.prepared;
        let _span =
            tracing::debug_span!("execute", transform = problem.name, shape = ?problem.signal)
                .entered();
        let bindings = Bindings::new(problem, schedule.work_bytes, [input, output], execution)?;
        if schedule.passes.is_empty() {
            return bindings.queue.fill(&bindings.work, 0);
        }
        program.clone().run(problem, schedule, &bindings)
    }
}

/// Checks that there is memory for the tables. For a long length with a large prime factor they are
/// many times the size of the data, and `rustfft` aborts the process if it cannot allocate them.
fn check_host_memory(problem: &Problem, schedule: &Schedule, is_host: bool) -> Result<()> {
    let needed = |pass: &Pass| {
        if !is_host {
            return if pass.chirps.contains(&true) { 288 * pass.sizes.complex } else { 0 };
        }
        let lines = problem.signal.iter().product::<usize>() / problem.signal[pass.axis];
        let is_smooth =
            pass.length <= cpu::CAPACITY.contiguous || next_fast_len(pass.length) == pass.length;
        let points = if is_smooth { 2 } else { 7 } * (1 + lines.min(num_threads()));
        pass.length.saturating_mul(points * 2 * problem.precision().size())
    };
    internal::check_host_memory(schedule.passes.iter().map(needed).max().unwrap_or(0))
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Prepared { problem, schedule, program } = &*self.prepared;
        let Problem { name, axes, signal, .. } = &**problem;
        let (precision, device, work) = (problem.precision(), &self.device, schedule.work_bytes);
        write!(
            out,
            "{name} of {signal:?} over axes {axes:?} in {precision} on {device}, with {work} bytes of work"
        )?;
        for (number, pass) in schedule.passes.iter().enumerate() {
            write!(out, "\n  pass {}: {pass}; {}", number + 1, program.method(number))?;
            for side in (0..2).filter(|&side| pass.is_end[side]) {
                for step in &problem.callbacks[side] {
                    write!(out, "; {} {}", ["load", "store"][side], step.name())?;
                }
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Plan({self})")
    }
}
