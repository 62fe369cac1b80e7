//! Checking a launch, and splitting it into dispatches.

use std::array;

use crate::hal::backend::KernelRequirements;
use crate::hal::kernel_source::Code;
use crate::runtime::kernel::group_size;
use crate::runtime::kernel::needs_wide_indices;
use crate::{DeviceLimits, Error, KernelSource, Launch, LaunchError, ParameterType};

/// Most GPUs compute with `f64` at a small fraction of their rate for `f32`.
const F64_WORK_FACTOR: u64 = 16;
/// A dispatch with fewer threads than the device runs at once ends no sooner, and only leaves part
/// of the device idle. So when a launch is split, the work per thread is capped at this, which
/// keeps enough threads in each dispatch.
const MAX_COUNTED_WORK_PER_THREAD: u64 = 1 << 21;

impl LaunchError {
    pub(crate) fn of(self, source: &KernelSource) -> Error {
        Error::Launch { kernel: source.name.clone(), cause: self }
    }
}

/// A launch that has passed its checks, in three dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LaunchPlan {
    pub(crate) offset: [usize; 3],
    /// The offset plus the size.
    pub(crate) end: [usize; 3],
    pub(crate) group_size: [u32; 3],
    pub(crate) groups: [usize; 3],
    pub(crate) shared_memory_bytes: u32,
    /// The most work groups along each axis of one dispatch.
    dispatch_groups: [u32; 3],
    work_per_group: u64,
}

impl LaunchPlan {
    pub(crate) fn new(
        launch: &Launch<'_>,
        source: &KernelSource,
        needs: &KernelRequirements,
        limits: &DeviceLimits,
    ) -> Result<Self, LaunchError> {
        let count = launch.size.len();
        if !(1..=3).contains(&count) {
            return Err(LaunchError::DimensionCount { count });
        }
        let size = in_three_dimensions("size", launch.size, count, 1)?;
        let offset =
            launch.offset.map_or(Ok([0; 3]), |at| in_three_dimensions("offset", at, count, 0))?;
        let group_size = match launch.group_size {
            Some(given) => in_three_dimensions("group size", given, count, 1)?,
            None => needs.group_size.unwrap_or_else(|| group_size::choose(size, limits, needs)),
        };
        check_group(group_size, limits, needs)?;
        let group_threads = u64::from(group_size.iter().product::<u32>());
        let factor = if source.needs_f64() { F64_WORK_FACTOR } else { 1 };
        let work_per_thread = (launch.work_per_thread as u64).saturating_mul(factor);
        let (own, added, limit) =
            (needs.shared_memory_bytes, launch.shared_memory_bytes, limits.shared_memory_bytes);
        if own.saturating_add(added) > limit {
            return Err(LaunchError::TooMuchSharedMemory { own, added, limit });
        }

        let end: [usize; 3] = array::from_fn(|axis| offset[axis].saturating_add(size[axis]));
        let threads = size.iter().fold(1_usize, |all, &along| all.saturating_mul(along));
        let farthest = end.into_iter().max().unwrap_or(0);
        if threads.max(farthest) > isize::MAX as usize / 2 {
            return Err(LaunchError::TooLarge { size, offset });
        }
        let groups = array::from_fn(|axis| size[axis].div_ceil(group_size[axis] as usize));
        let limit = limits.group_count;
        let mut dispatch_groups = limit;
        if source.parameters.iter().any(|parameter| parameter.kind == ParameterType::Grid) {
            if !source.wide_indices && needs_wide_indices(farthest) {
                return Err(LaunchError::NarrowIndices { value: farthest as isize });
            }
            if let Some(max_work) = limits.dispatch_work {
                let counted = work_per_thread.min(MAX_COUNTED_WORK_PER_THREAD) * group_threads;
                dispatch_groups = box_of_at_most(max_work / counted, groups, limit);
            }
        } else if !matches!(source.code, Code::Closure(_)) {
            if offset != [0; 3] {
                return Err(LaunchError::OffsetNeedsGrid { offset });
            }
            if threads > 0 && (0..3).any(|axis| groups[axis] > limit[axis] as usize) {
                return Err(LaunchError::SplitNeedsGrid { groups, limit });
            }
        }
        Ok(Self {
            offset,
            end,
            group_size,
            groups,
            shared_memory_bytes: added,
            dispatch_groups,
            work_per_group: work_per_thread.saturating_mul(group_threads),
        })
    }

    /// The estimated work of a dispatch of `groups`.
    pub(crate) fn work(&self, groups: [u32; 3]) -> u64 {
        groups.into_iter().map(u64::from).fold(self.work_per_group, u64::saturating_mul)
    }

    /// The value of a `Grid` parameter, for the dispatch that starts at `first_group`.
    pub(crate) fn grid(&self, first_group: [usize; 3]) -> [isize; 9] {
        let parts = [first_group, self.offset, self.end];
        array::from_fn(|at| parts[at / 3][at % 3] as isize)
    }

    /// Splits the grid of work groups into boxes within the device's limits, each given by its
    /// first group and its size.
    pub(crate) fn dispatches(&self) -> impl Iterator<Item = ([usize; 3], [u32; 3])> {
        let (groups, limit) = (self.groups, self.dispatch_groups);
        let starts = move |axis: usize| (0..groups[axis]).step_by(limit[axis] as usize);
        let firsts = starts(2)
            .flat_map(move |z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z])));
        firsts.map(move |first| {
            let size = |axis: usize| (groups[axis] - first[axis]).min(limit[axis] as usize) as u32;
            (first, array::from_fn(size))
        })
    }
}

/// A box of up to `count` work groups that fits in both `groups` and `limit`, and is never empty.
/// It grows along x first, because neighbours along x tend to use neighbouring memory.
fn box_of_at_most(mut count: u64, groups: [usize; 3], limit: [u32; 3]) -> [u32; 3] {
    array::from_fn(|axis| {
        let along = count.min(groups[axis] as u64).min(limit[axis].into()).max(1);
        count /= along;
        along as u32
    })
}

fn in_three_dimensions<T: Copy>(
    of: &'static str,
    values: &[T],
    expected: usize,
    rest: T,
) -> Result<[T; 3], LaunchError> {
    if values.len() != expected {
        return Err(LaunchError::DimensionMismatch { of, expected, actual: values.len() });
    }
    Ok(array::from_fn(|axis| values.get(axis).copied().unwrap_or(rest)))
}

/// Checks a work-group size against the device's limits, and returns its number of threads.
pub(crate) fn check_group_on_device(
    size: [u32; 3],
    limits: &DeviceLimits,
) -> Result<u32, LaunchError> {
    let (each, most) = (limits.group_size, limits.group_threads);
    let threads = size.into_iter().fold(1, u32::saturating_mul);
    if (1..=most).contains(&threads) && (0..3).all(|axis| size[axis] <= each[axis]) {
        return Ok(threads);
    }
    Err(LaunchError::GroupBeyondDevice { size, each, threads: most })
}

pub(crate) fn check_group(
    size: [u32; 3],
    limits: &DeviceLimits,
    needs: &KernelRequirements,
) -> Result<(), LaunchError> {
    let threads = check_group_on_device(size, limits)?;
    let needed = group_size::group_registers(threads, limits, needs);
    if let Some(required) = needs.group_size.filter(|&required| required != size) {
        Err(LaunchError::GroupContraryToKernel { size, required })
    } else if let Some(limit) = limits.group_registers.filter(|&limit| needed > limit.into()) {
        Err(LaunchError::TooManyRegisters { threads, each: needs.registers, needed, limit })
    } else if let Some(most) = needs.group_threads.filter(|&most| threads > most) {
        Err(LaunchError::GroupBeyondKernel { size, threads: most })
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GPU: DeviceLimits = DeviceLimits {
        group_count: [65_535, 2, 9],
        group_registers: Some(65_536),
        shared_memory_bytes: 49_152,
        ..DeviceLimits::HOST
    };

    #[test]
    fn a_grid_beyond_the_limit_is_covered_exactly() {
        let (source, needs) = (KernelSource::dialect("test", ""), KernelRequirements::default());
        let launch = Launch::new(&[163_839, 3]).group_size(&[2, 1]);
        let plan = LaunchPlan::new(&launch, &source, &needs, &GPU).unwrap();
        let expected = [
            ([0, 0, 0], [65_535, 2, 1]),
            ([65_535, 0, 0], [16_385, 2, 1]),
            ([0, 2, 0], [65_535, 1, 1]),
            ([65_535, 2, 0], [16_385, 1, 1]),
        ];
        assert_eq!(plan.dispatches().collect::<Vec<_>>(), expected);
    }

    fn plan_with_work_limit(launch: Launch<'_>, source: &KernelSource, work: u64) -> LaunchPlan {
        let limits = DeviceLimits { dispatch_work: Some(work), ..GPU };
        LaunchPlan::new(&launch, source, &KernelRequirements::default(), &limits).unwrap()
    }

    #[test]
    fn dispatches_stay_within_the_work_limit_and_cover_each_group_once() {
        let source = KernelSource::dialect("test", "");
        for most_groups in 1..120 {
            let launch = Launch::new(&[28, 3, 5]).group_size(&[4, 1, 1]).work_per_thread(1000);
            let plan = plan_with_work_limit(launch, &source, 4000 * most_groups);
            let mut visits = [[[0; 7]; 3]; 5];
            for ([x, y, z], size) in plan.dispatches() {
                assert!(plan.work(size) <= 4000 * most_groups);
                let [width, height, depth] = size.map(|along| along as usize);
                let rows = visits[z..][..depth].iter_mut().flat_map(|at| &mut at[y..][..height]);
                rows.flat_map(|row| &mut row[x..][..width]).for_each(|count| *count += 1);
            }
            assert_eq!(visits, [[[1; 7]; 3]; 5]);
        }
    }

    #[test]
    fn the_number_of_dispatches_follows_the_work() {
        let dialect = KernelSource::dialect("test", "");
        let count = |work_per_thread, source: &KernelSource| {
            let launch = Launch::new(&[1 << 20]).group_size(&[256]);
            let launch = launch.work_per_thread(work_per_thread);
            plan_with_work_limit(launch, source, 1 << 32).dispatches().count()
        };
        assert_eq!(count(0, &dialect), 1);
        assert_eq!(count(1 << 14, &dialect), 4);
        assert_eq!(count(1 << 14, &dialect.clone().uses_f64(true)), 64);
        // However long the threads are, a dispatch keeps enough of them to occupy the device.
        assert_eq!(count(usize::MAX, &dialect), 512);
        // Without a Grid parameter, a kernel cannot tell which part of the launch it is in.
        assert_eq!(count(1 << 14, &KernelSource::cuda_c("test", "")), 1);
    }

    #[test]
    fn what_the_kernel_cannot_do_is_refused_with_the_numbers() {
        let source = KernelSource::cuda_c("test", "");
        let needs = KernelRequirements {
            group_threads: Some(512),
            registers: 65,
            shared_memory_bytes: 100,
            group_size: None,
        };
        let line = Launch::new(&[4096]);
        for (launch, expected) in [
            (
                line.group_size(&[1024]),
                "1024 threads of 65 registers need 73728, and a work group has 65536",
            ),
            (
                line.group_size(&[513]),
                "work groups of [513, 1, 1] are more than the kernel's limit of 512",
            ),
            (line.shared_memory_bytes(49_053), "100 bytes of shared memory and 49053 more"),
            (line.offset(&[1]), "an offset of [1, 0, 0] needs a Grid parameter"),
            (
                Launch::new(&[1, 3]).group_size(&[1, 1]),
                "[1, 3, 1] work groups are above the device's limit",
            ),
            (Launch::new(&[usize::MAX, 2]), "a size of"),
        ] {
            let message = LaunchPlan::new(&launch, &source, &needs, &GPU).unwrap_err().to_string();
            assert!(message.starts_with(expected), "{message}");
        }
        assert!(LaunchPlan::new(&line.shared_memory_bytes(49_052), &source, &needs, &GPU).is_ok());
    }
}
