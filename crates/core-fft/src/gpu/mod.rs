//! Running passes on a GPU, each as one generated kernel.

mod addressing;
mod arguments;
mod edges;
mod kernel;
mod primes;
mod shape;
pub(crate) mod standard;
mod symbols;

use std::sync::Arc;

use core_tensor::{DType, Error, Queue, Result};
use core_types::internal::{
    DetachedBuffer, Input, KernelParameter, Numbered, Output, for_each, needs_wide_indices,
};
use core_types::{Complex, DeviceLimits, Event, Kernel, Launch};

use self::addressing::Number;
use self::arguments::{Arguments, Scalar};
use self::kernel::Generated;
use self::shape::Shape;
use crate::callback::Step;
use crate::execution::Bindings;
use crate::plan::Program;
use crate::planner::{Capacity, Pass, Schedule};
use crate::problem::Problem;

/// The smallest memory transaction of a GPU.
const SECTOR_BYTES: usize = 32;

pub(crate) fn capacity(limits: &DeviceLimits, precision: DType) -> Capacity {
    let (contiguous, point_bytes) = (shape::max_points(limits, precision), 2 * precision.size());
    let strided = contiguous / (SECTOR_BYTES / point_bytes);
    let largest_prime = primes::largest_radix(precision);
    Capacity {
        contiguous,
        strided,
        few_lines: 1,
        factor: strided,
        largest_prime,
        takes_any_length: false,
    }
}

struct GpuPass {
    kernel: Kernel,
    shape: Shape,
    numbers: Vec<Number>,
    tables: DetachedBuffer,
    is_wide: bool,
}

struct GpuProgram(Vec<GpuPass>);

pub(crate) fn prepare(
    problem: &Problem,
    schedule: &Schedule,
    queue: &Queue,
) -> Result<Box<dyn Program>> {
    let device = queue.device();
    if problem.callbacks.iter().flatten().any(|step| matches!(step, Step::Closure { .. })) {
        return Err(Error::unsupported(
            problem.name,
            device,
            "callbacks that are closures; use the dialect",
        ));
    }
    let prepare = |pass: &Pass| {
        let Generated { source, shape, numbers, tables, is_wide } =
            kernel::generate(problem, pass, device.limits());
        let kernel = device.compile(&source)?;
        let narrow = |point: &Complex<f64>| Complex::new(point.re as f32, point.im as f32);
        let narrowed: Vec<_> =
            tables.iter().filter(|_| problem.precision() == DType::F32).map(narrow).collect();
        let bytes = if narrowed.is_empty() {
            bytemuck::cast_slice(&tables)
        } else {
            bytemuck::cast_slice(&narrowed)
        };
        let buffer = queue.allocate(bytes.len())?;
        queue.upload(bytes, &buffer)?;
        Ok(GpuPass { kernel, shape, numbers, tables: buffer.detach(), is_wide })
    };
    // Compiling is most of the time of a first plan, and the passes are independent.
    let mut prepared: Vec<_> = schedule.passes.iter().map(|pass| (pass, None)).collect();
    for_each(&mut prepared, |(pass, outcome)| *outcome = Some(prepare(pass)));
    let outcomes = prepared.into_iter().filter_map(|(_, outcome)| outcome);
    Ok(Box::new(GpuProgram(outcomes.collect::<Result<_>>()?)))
}

impl Program for GpuProgram {
    fn run(
        self: Arc<Self>,
        problem: &Arc<Problem>,
        schedule: &Arc<Schedule>,
        bindings: &Bindings,
    ) -> Result<Event> {
        let largest = bindings.data.iter().flatten().map(|tensor| tensor.layout().span().end).max();
        if let Some(span) = largest
            .filter(|&span| needs_wide_indices(2 * span) && !self.0.iter().all(|pass| pass.is_wide))
        {
            let reason = format!(
                "a callback's tensor spans {span} elements, too many for so small a transform"
            );
            return Err(Error::invalid(problem.name, reason));
        }
        let mut event = Event::default();
        for (prepared, pass) in self.0.iter().zip(&schedule.passes) {
            event.include(prepared.launch(problem, pass, bindings)?);
        }
        Ok(event)
    }

    fn method(&self, pass: usize) -> String {
        self.0[pass].shape.to_string()
    }

    fn table_bytes(&self) -> usize {
        self.0.iter().map(|pass| pass.tables.bytes()).sum()
    }
}

impl GpuPass {
    fn launch(&self, problem: &Problem, pass: &Pass, bindings: &Bindings) -> Result<Event> {
        let (input, imaginary_input) = bindings.buffers(pass.places[0].store)?;
        let (output, imaginary_output) = bindings.buffers(pass.places[1].store)?;
        let callback_data = |side: usize| {
            let tensors = bindings.data[side].iter().filter(|_| pass.is_end[side]);
            Numbered(tensors.map(|tensor| Input(tensor.buffer())).collect())
        };
        let tables = self.tables.attach(&bindings.queue);
        let arguments = Arguments {
            input: Numbered([&input].into_iter().chain(&imaginary_input).map(Input).collect()),
            load_data: callback_data(0),
            output: Numbered([&output].into_iter().chain(&imaginary_output).map(Output).collect()),
            store_data: callback_data(1),
            tables: Input(&tables),
            scale: Scalar { value: pass.factors(problem, 1)[0], precision: problem.precision() },
            numbers: self.numbers.iter().map(|number| number.value(bindings)).collect(),
        };
        let threads = [pass.lines().div_ceil(self.shape.lines) * self.shape.threads];
        let points = (self.shape.lines * pass.length).div_ceil(self.shape.threads);
        let launch = Launch::new(&threads)
            .shared_memory_bytes(self.shape.shared_bytes as u32)
            .work_per_thread(128 * points);
        // SAFETY: the kernel visits the positions of the pass, which lie in the operands that were
        // checked against the problem. A group loads all that it overwrites before a barrier.
        unsafe { bindings.queue.launch(&self.kernel, &launch, &arguments.list()) }
    }
}
