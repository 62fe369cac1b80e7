//! A transform across devices that is ready to run.

use std::fmt;
use std::sync::Arc;

use core_tensor::{Buffer, Complex, DType, Device, Error, Layout, Queue, Result, Tensor};

use super::division::shape_of;
use super::exchange::{CopyQueues, copy_box};
use super::planner::{self, Local, Phase, Schedule, Store, View};
use super::{DividedOptions, DividedTensor, Division};
use crate::problem::Problem;
use crate::twiddles::chirp;
use crate::{Execution, Plan, Transform, cache};

/// A transform of a [`DividedTensor`], from [`Transform::plan_divided`].
///
/// Clones are cheap, and any number of threads can run one at once. It displays as its local
/// transforms and its exchanges.
#[derive(Clone)]
pub struct DividedPlan(Arc<Prepared>);

struct Prepared {
    schedule: Schedule,
    devices: Vec<Device>,
    copy_queues: Vec<CopyQueues>,
    /// For each phase, the plan of each of its local transforms, with its twiddle factors.
    local_plans: Vec<Vec<(Plan, Vec<Tensor>)>>,
}

impl Transform {
    /// Plans for inputs like this one: of the same shape, dtype, division and devices. Its values
    /// are not touched.
    ///
    /// ```
    /// use core_fft::{DType, DividedOptions, DividedTensor, Division, Queue, Tensor, Transform};
    ///
    /// let volume = Tensor::zeros(&[8, 6, 10], DType::F32, &Queue::cpu())?;
    /// let queues = [Queue::cpu(), Queue::cpu()];
    /// let slabs = DividedTensor::scatter(&volume, &Division::along(0, &[1, 1]), &queues)?;
    /// let plan = Transform::rfft(&[0, 1, 2]).plan_divided(&slabs, &DividedOptions::new().transposed())?;
    /// assert_eq!(plan.execute(&slabs)?.parts()[0].shape(), [8, 3, 6]);
    /// # Ok::<(), core_fft::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`plan`](Self::plan); or if the transform has callbacks, or an option is not valid.
    pub fn plan_divided(
        &self,
        input: &DividedTensor,
        options: &DividedOptions,
    ) -> Result<DividedPlan> {
        let schedule =
            planner::schedule(self, input.shape(), input.dtype(), input.division(), options)?;
        let queues = || input.parts().iter().map(Tensor::queue);
        let chirps = queues().map(|queue| chirp_table(&schedule, queue));
        let chirps = chirps.collect::<Result<Vec<_>>>()?;
        let memory = Memory::new(&schedule, input)?;
        let prepare = |local: &Local| {
            let (from, to) = (memory.tensor(&local.from)?, memory.tensor(&local.to)?);
            let problem = Problem::new(&local.transform, (&from).into(), (&to).into())?;
            let table = &chirps[local.to.part];
            let factor = |layout: &Layout| {
                Tensor::from_buffer(table.buffer().clone(), table.dtype(), layout.clone())
            };
            let factors = local.chirps.iter().map(factor).collect::<Result<Vec<_>>>()?;
            Ok((cache::plan(problem, to.queue())?, factors))
        };
        let local_plans = schedule.phases.iter().map(|phase| match phase {
            Phase::Transforms(locals) => locals.iter().map(prepare).collect::<Result<Vec<_>>>(),
            Phase::Exchange { .. } => Ok(Vec::new()),
        });
        let plan = DividedPlan(Arc::new(Prepared {
            local_plans: local_plans.collect::<Result<_>>()?,
            devices: queues().map(|queue| queue.device().clone()).collect(),
            copy_queues: queues().map(CopyQueues::beside).collect::<Result<_>>()?,
            schedule,
        }));
        tracing::debug!("{plan}");
        Ok(plan)
    }
}

/// The table that the twiddle factors are views of. It is empty if there are none.
fn chirp_table(schedule: &Schedule, queue: &Queue) -> Result<Tensor> {
    let (length, count) =
        schedule.factors.map_or((0, 0), |[first, second]| (first * second, first + second));
    let values = (0..count).map(|at| chirp(at, length));
    if schedule.request.complex == DType::ComplexF64 {
        return Tensor::from_slice(&Vec::from_iter(values), &[count], queue);
    }
    let values = values.map(|value| Complex::new(value.re as f32, value.im as f32));
    Tensor::from_slice(&Vec::from_iter(values), &[count], queue)
}

impl DividedPlan {
    /// The division of the results.
    pub fn output_division(&self) -> &Division {
        &self.0.schedule.output
    }

    /// How many bytes a run copies from one part to another.
    pub fn exchanged_bytes(&self) -> usize {
        self.0.schedule.exchanged_bytes()
    }

    /// For each part, the bytes that a run allocates on its device for the result and for the data
    /// between two exchanges.
    pub fn allocated_bytes(&self) -> Vec<usize> {
        self.0.schedule.work_bytes.iter().map(|sizes| sizes.iter().sum()).collect()
    }

    /// Transforms `input`, which is never changed. Each part of the result is on the queue of the
    /// same part of the input.
    ///
    /// # Errors
    /// If the input is not like that of the plan, memory runs out, or a device is lost.
    pub fn execute(&self, input: &DividedTensor) -> Result<DividedTensor> {
        let Prepared { schedule, copy_queues, local_plans, .. } = &*self.0;
        self.check(input)?;
        let memory = Memory::new(schedule, input)?;
        // The runtime orders commands by the bytes that they touch. So the copies of one chunk wait
        // only for that chunk's transform, and run beside the transforms of the next chunks.
        for (phase, plans) in schedule.phases.iter().zip(local_plans) {
            match phase {
                Phase::Transforms(locals) => {
                    for (local, (plan, factors)) in locals.iter().zip(plans) {
                        let (from, to) = (memory.tensor(&local.from)?, memory.tensor(&local.to)?);
                        let factors = Vec::from_iter(factors);
                        plan.execute_with(&from, &to, &Execution::new().store_data(&factors))?;
                    }
                }
                Phase::Exchange { cleared, copies, .. } => {
                    for view in cleared {
                        let tensor = memory.tensor(view)?.trimmed()?;
                        copy_queues[view.part].receiver.fill(tensor.buffer(), 0)?;
                    }
                    for [from, to] in copies {
                        let queues = [from, to].map(|view| &copy_queues[view.part]);
                        copy_box([&memory.tensor(from)?, &memory.tensor(to)?], queues)?;
                    }
                }
            }
        }

        let (shape, dtype) = (&schedule.request.shapes[1], schedule.request.dtypes[1]);
        let mut parts = Vec::new();
        for (part, region) in schedule.output.regions(shape).iter().enumerate() {
            let layout = Layout::contiguous(&shape_of(region))?;
            let result = memory.tensor(&View { part, store: schedule.result, dtype, layout })?;
            // This lets a caller wait for the result by waiting for its queue.
            result.queue().wait_for(&copy_queues[part].receiver)?;
            parts.push(result);
        }
        DividedTensor::from_parts(shape, &schedule.output, parts)
    }

    fn check(&self, input: &DividedTensor) -> Result<()> {
        let request = &self.0.schedule.request;
        let planned = (request.dtypes[0], &request.shapes[0][..], &request.input);
        let actual = (input.dtype(), input.shape(), input.division());
        if planned != actual {
            let [planned, actual] = [planned, actual].map(|(dtype, shape, division)| {
                format!("{dtype} {shape:?} divided along {division}")
            });
            let reason = format!("the plan's input is {planned}, and this one is {actual}");
            return Err(Error::invalid(request.name, reason));
        }
        let mut devices = self.0.devices.iter().zip(input.parts());
        devices.try_for_each(|(device, part)| device.expect_same(request.name, part.device()))
    }
}

/// The buffers of one run: for each part its input, and its two work buffers.
struct Memory(Vec<(Buffer, [Buffer; 2])>);

impl Memory {
    fn new(schedule: &Schedule, input: &DividedTensor) -> Result<Self> {
        let buffers = |(part, &[first, second]): (&Tensor, &[usize; 2])| {
            let work = [part.queue().allocate(first)?, part.queue().allocate(second)?];
            Ok((part.trimmed()?.buffer().clone(), work))
        };
        input.parts().iter().zip(&schedule.work_bytes).map(buffers).collect::<Result<_>>().map(Self)
    }

    fn tensor(&self, view: &View) -> Result<Tensor> {
        let (input, work) = &self.0[view.part];
        let buffer = match view.store {
            Store::Input => input,
            Store::Work(number) => &work[number],
        };
        Tensor::from_buffer(buffer.clone(), view.dtype, view.layout.clone())
    }
}

impl fmt::Display for DividedPlan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.0.schedule)?;
        for (part, (device, bytes)) in self.0.devices.iter().zip(self.allocated_bytes()).enumerate()
        {
            write!(out, "\n  part {part} is on {device}, and allocates {bytes} bytes")?;
        }
        Ok(())
    }
}

impl fmt::Debug for DividedPlan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "DividedPlan({self})")
    }
}
