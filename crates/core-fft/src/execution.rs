//! What can differ between two runs of one plan.

use core_tensor::internal::{overlap, spanned};
use core_tensor::{DType, Error, Queue, Result, Tensor};
use core_types::Buffer;

use crate::Operand;
use crate::callback::Step;
use crate::planner::Store;
use crate::problem::Problem;

/// The alignment of the widest complex dtype.
const WORK_ALIGNMENT: u64 = 16;

/// The options of one run. Each may be left out, except for the tensors that callbacks take.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Execution<'a> {
    pub(crate) queue: Option<&'a Queue>,
    work_buffer: Option<&'a Buffer>,
    data: [&'a [&'a Tensor]; 2],
}

impl<'a> Execution<'a> {
    /// On the output's queue, with any work buffer taken from the device's pool.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs on this queue.
    pub fn queue(self, queue: &'a Queue) -> Self {
        Self { queue: Some(queue), ..self }
    }

    /// Works in this buffer, of at least [`Plan::work_bytes`](crate::Plan::work_bytes). Runs that are
    /// started from several threads at once need one each.
    pub fn work_buffer(self, buffer: &'a Buffer) -> Self {
        Self { work_buffer: Some(buffer), ..self }
    }

    /// The tensors of the load callbacks, in their order.
    pub fn load_data(self, tensors: &'a [&'a Tensor]) -> Self {
        Self { data: [tensors, self.data[1]], ..self }
    }

    /// The tensors of the store callbacks, in their order.
    pub fn store_data(self, tensors: &'a [&'a Tensor]) -> Self {
        Self { data: [self.data[0], tensors], ..self }
    }
}

/// The buffers of one execution, validated, and each trimmed to the range that its elements span.
pub(crate) struct Bindings {
    pub(crate) queue: Queue,
    /// The one or two buffers of the input, and of the output.
    pub(crate) operands: [(Buffer, Option<Buffer>); 2],
    pub(crate) work: Buffer,
    /// The tensors of the load and of the store callbacks. A window or a factor is broadcast to the shape of its operand.
    pub(crate) data: [Vec<Tensor>; 2],
}

impl Bindings {
    pub(crate) fn new(
        problem: &Problem,
        work_bytes: usize,
        [input, output]: [Operand<'_>; 2],
        execution: &Execution<'_>,
    ) -> Result<Self> {
        let (name, queue) = (problem.name, execution.queue.unwrap_or(output.first.queue()));
        output.first.device().expect_same(name, queue.device())?;
        let mut data = [Vec::new(), Vec::new()];
        for (side, bound) in data.iter_mut().enumerate() {
            if !(problem.callbacks[side].is_empty() && execution.data[side].is_empty()) {
                *bound = bind_data(problem, side, execution.data[side])?;
            }
        }
        // A transform in place may write all of its input, padding too.
        let written = || output.tensors().chain(input.tensors().filter(|_| problem.is_in_place));
        for tensor in data.iter().flatten() {
            queue.device().expect_same(name, tensor.device())?;
            for written in written() {
                if overlap(tensor, written)? {
                    return Err(Error::Overlap { operation: name, with: "a callback's tensor" });
                }
            }
        }
        let buffers = |side: Operand<'_>| {
            Ok::<_, Error>((spanned(side.first)?, side.imaginary.map(spanned).transpose()?))
        };
        let operands = [buffers(input)?, buffers(output)?];

        let Some(given) = execution.work_buffer else {
            return Ok(Self {
                queue: queue.clone(),
                operands,
                work: queue.allocate(work_bytes)?,
                data,
            });
        };
        queue.device().expect_same(name, given.device())?;
        let refuse = |problem: String| Error::invalid(name, format!("the work buffer {problem}"));
        let work = (given.slice(..work_bytes)).map_err(|_| {
            refuse(format!("has {} bytes, and the plan needs {work_bytes}", given.len()))
        })?;
        if !work.address().is_multiple_of(WORK_ALIGNMENT) {
            return Err(refuse(format!("does not start at a multiple of {WORK_ALIGNMENT} bytes")));
        }
        let used = operands.iter().flat_map(|(first, second)| [first].into_iter().chain(second));
        if used.chain(data.iter().flatten().map(Tensor::buffer)).any(|used| used.overlaps(&work)) {
            return Err(refuse("overlaps an operand".into()));
        }
        Ok(Self { queue: queue.clone(), operands, work, data })
    }

    /// The one or two buffers that start at the lowest element of `store`.
    pub(crate) fn buffers(&self, store: Store) -> Result<(Buffer, Option<Buffer>)> {
        Ok(match store {
            Store::Input => self.operands[0].clone(),
            Store::Output => self.operands[1].clone(),
            Store::Work { start } => (self.work.slice(start..)?, None),
        })
    }
}

fn bind_data(problem: &Problem, side: usize, tensors: &[&Tensor]) -> Result<Vec<Tensor>> {
    let (steps, shape) = (&problem.callbacks[side], &problem.operands[side].shape);
    let invalid = |reason| Error::invalid(problem.name, reason);
    let wanted = steps.iter().map(Step::tensors).fold(0, usize::saturating_add);
    if wanted != tensors.len() {
        let (which, given) = (["load", "store"][side], tensors.len());
        return Err(invalid(format!(
            "the {which} callbacks take {wanted} tensors, and got {given}"
        )));
    }
    let expect_dtype = |tensor: &Tensor, expected: DType| match tensor.dtype() {
        actual if actual == expected => Ok(()),
        actual => Err(Error::DTypeMismatch { operation: problem.name, expected, actual }),
    };
    let takers = steps.iter().flat_map(|step| std::iter::repeat_n(step, step.tensors()));
    let bind = |(step, &tensor): (&Step, &&Tensor)| match *step {
        Step::Window { axis } => {
            expect_dtype(tensor, problem.precision())?;
            let (size, actual) = (shape[axis as usize], tensor.shape());
            if actual != [size] {
                return Err(invalid(format!(
                    "the window of axis {axis} needs shape [{size}], and has {actual:?}"
                )));
            }
            let mut later_axes = axis as usize + 1..shape.len();
            later_axes
                .try_fold(tensor.clone(), |window, _| window.unsqueeze(-1))?
                .expand(shape)?
                .trimmed()
        }
        Step::Multiply { dtype, .. } => {
            expect_dtype(tensor, dtype).and_then(|()| tensor.expand(shape)?.trimmed())
        }
        _ if tensor.layout().is_contiguous() => tensor.trimmed(),
        _ => Err(invalid(format!(
            "a callback's tensor with strides {:?} is not contiguous",
            tensor.strides()
        ))),
    };
    takers.zip(tensors).map(bind).collect()
}
