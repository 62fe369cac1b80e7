//! Kernels that are Rust closures.

use std::array;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::hal::kernel_source::Code;
use crate::host::scratch::with_scratch;
use crate::host::threads::{split_work, try_for_each};
use crate::runtime::guard;
use crate::runtime::kernel::launch_plan::LaunchPlan;
use crate::schedule::hazards::Mode;
use crate::{Argument, Buffer, Element, KernelSource, Result};

/// What a [`Code::Closure`] holds.
pub(crate) type Body = Box<dyn Fn(&mut WorkGroup<'_>) + Send + Sync>;

impl KernelSource {
    /// A kernel for the CPU. `body` is called once for each work group, on several threads.
    pub fn closure(
        name: impl Into<String>,
        body: impl Fn(&mut WorkGroup<'_>) + Send + Sync + 'static,
    ) -> Self {
        Self::new(name.into(), Code::Closure(Arc::<Body>::new(Box::new(body))))
    }

    /// The kernel's closure, or `None` if it is in another language.
    pub(crate) fn closure_body(&self) -> Option<&Body> {
        let Code::Closure(erased) = &self.code else { return None };
        erased.downcast_ref()
    }
}

/// One work group of a [closure](crate::KernelSource::closure), which runs its threads in a loop.
/// Where a GPU kernel has a barrier, a closure ends one loop over the threads and starts another.
#[derive(Debug)]
pub struct WorkGroup<'a> {
    index: [usize; 3],
    plan: &'a LaunchPlan,
    arguments: &'a [Argument<'a>],
    memories: &'a Memories,
    shared_memory: &'a mut [u8],
}

/// For each argument that is a buffer: its leased bytes, and whether they are an output.
#[derive(Debug)]
struct Memories(Vec<Option<(NonNull<[u8]>, bool)>>);

// SAFETY: the leases outlive the launch, whose caller vouches that its threads do not race.
unsafe impl Sync for Memories {}

impl<'a> WorkGroup<'a> {
    /// The group's index in the grid, along x, y and z.
    pub fn index(&self) -> [usize; 3] {
        self.index
    }

    /// The global position of each of the group's threads that is within the launch.
    pub fn threads(&self) -> impl Iterator<Item = [usize; 3]> + use<> {
        let [xs, ys, zs] = array::from_fn(|axis| {
            let size = self.plan.group_size[axis] as usize;
            let start = self.plan.offset[axis] + self.index[axis] * size;
            start..self.plan.end[axis].min(start + size)
        });
        let rows = zs.flat_map(move |z| ys.clone().map(move |y| (y, z)));
        rows.flat_map(move |(y, z)| xs.clone().map(move |x| [x, y, z]))
    }

    /// The arguments of the launch. Reach their buffers only through [`load`](Self::load) and
    /// [`store`](Self::store): a guard or a command on one of them would wait for this launch, and
    /// so never start.
    pub fn arguments(&self) -> &'a [Argument<'a>] {
        self.arguments
    }

    /// The group's shared memory, whose size the launch sets. Its initial contents are unspecified.
    pub fn shared_memory<T: Element>(&mut self) -> &mut [T] {
        let whole = self.shared_memory.len() / size_of::<T>() * size_of::<T>();
        bytemuck::cast_slice_mut(&mut self.shared_memory[..whole])
    }

    /// Element `at` of the buffer that is argument number `argument`.
    ///
    /// # Panics
    /// If the argument is not a buffer, or the element is out of bounds.
    pub fn load<T: Element>(&self, argument: usize, at: usize) -> T {
        // SAFETY: the element is in bounds and leased, and the launch has no race.
        unsafe { self.element::<T>(argument, at).0.read_unaligned() }
    }

    /// Sets element `at` of the buffer that is argument number `argument`.
    ///
    /// # Panics
    /// If the argument is not an output, or the element is out of bounds.
    pub fn store<T: Element>(&self, argument: usize, at: usize, value: T) {
        let (element, is_output) = self.element::<T>(argument, at);
        assert!(is_output, "argument {argument} is not an output");
        // SAFETY: the element is in bounds and leased for writing, and the launch has no race.
        unsafe { element.write_unaligned(value) }
    }

    fn element<T>(&self, argument: usize, at: usize) -> (NonNull<T>, bool) {
        let (bytes, is_output) = self.memories.0[argument].expect("the argument is not a buffer");
        let len = bytes.len() / size_of::<T>();
        assert!(at < len, "element {at} is beyond the {len} of argument {argument}");
        // SAFETY: it is in bounds.
        (unsafe { bytes.cast::<T>().add(at) }, is_output)
    }
}

/// Runs `body` once for each work group. `buffers` are the buffers among `arguments`, in order.
///
/// # Safety
/// No group of `body` stores an element that another loads or stores.
pub(crate) unsafe fn run(
    body: &(dyn Fn(&mut WorkGroup<'_>) + Sync),
    plan: &LaunchPlan,
    arguments: &[Argument<'_>],
    buffers: &[(&Buffer, Mode)],
) -> Result<()> {
    let leases = guard::lease_all("launch", buffers)?;
    let mut leased = leases.iter().map(|lease| (lease.bytes.0, lease.mode == Mode::Write));
    let memory =
        |argument: &Argument<'_>| matches!(argument, Argument::Buffer(_)).then(|| leased.next())?;
    let memories = &Memories(arguments.iter().map(memory).collect());

    let ([groups_x, groups_y, _], bytes) = (plan.groups, plan.shared_memory_bytes as usize);
    let count: usize = plan.groups.iter().product();
    try_for_each(split_work(count, 1, 1), |groups| {
        with_scratch(bytes, |shared_memory| {
            for at in groups {
                let index = [at % groups_x, at / groups_x % groups_y, at / groups_x / groups_y];
                body(&mut WorkGroup { index, plan, arguments, memories, shared_memory });
            }
        })
    })
}
