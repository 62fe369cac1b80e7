//! Choosing the size of a work group.

use std::cmp::Reverse;

use crate::DeviceLimits;
use crate::hal::backend::KernelRequirements;

/// Larger groups only make it harder for a GPU to keep several resident on each multiprocessor.
const PREFERRED_THREADS: u32 = 256;

/// The registers of one group. GPUs allocate registers for whole subgroups, in multiples of 8 for
/// each thread.
pub(crate) fn group_registers(
    threads: u32,
    limits: &DeviceLimits,
    needs: &KernelRequirements,
) -> u64 {
    u64::from(threads.next_multiple_of(limits.subgroup_threads))
        * u64::from(needs.registers.next_multiple_of(8))
}

/// The work-group size for a launch of `size` threads.
///
/// It need not divide the launch's size, because kernels check their bounds. In order of
/// importance, the group has as many threads as the launch can use, has a whole subgroup along x so
/// that memory access coalesces, leaves the fewest threads idle, and is as wide as possible along
/// x.
pub(crate) fn choose(
    size: [usize; 3],
    limits: &DeviceLimits,
    needs: &KernelRequirements,
) -> [u32; 3] {
    let fits = |&bits: &u32| {
        let threads = 1 << bits;
        threads <= limits.group_threads.min(needs.group_threads.unwrap_or(u32::MAX))
            && limits
                .group_registers
                .is_none_or(|all| group_registers(threads, limits, needs) <= all.into())
    };
    let max_bits = (0..=PREFERRED_THREADS.ilog2()).rfind(fits).unwrap_or(0);
    let [max_x, max_y, max_z] = [0, 1, 2].map(|axis| {
        let covering = size[axis].clamp(1, 1 << max_bits).next_power_of_two().ilog2();
        covering.min(limits.group_size[axis].ilog2())
    });
    let bits = max_bits.min(max_x + max_y + max_z);
    let shapes =
        (0..=max_x).flat_map(|x| (0..=max_y.min(bits - x)).map(move |y| [x, y, bits - x - y]));
    let rank = |group: &[u32; 3]| {
        let covered = |axis: usize| (size[axis] as u128).next_multiple_of(group[axis].into());
        let all = covered(0).saturating_mul(covered(1)).saturating_mul(covered(2));
        (group[0].min(limits.subgroup_threads), Reverse(all), *group)
    };
    (shapes.filter(|&[_, _, z]| z <= max_z).map(|shape| shape.map(|bits| 1 << bits)))
        .max_by_key(rank)
        .expect("the three axes have room for this many bits")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::kernel::launch_plan::check_group;

    const GPU: DeviceLimits = DeviceLimits {
        group_size: [1024, 1024, 64],
        group_registers: Some(32_768),
        ..DeviceLimits::HOST
    };

    fn plain(size: [usize; 3]) -> [u32; 3] {
        choose(size, &GPU, &KernelRequirements::default())
    }

    #[test]
    fn a_prime_size_gets_a_full_group_with_no_idle_rows() {
        assert_eq!(plain([1_000_003, 1, 1]), [256, 1, 1]);
    }

    #[test]
    fn a_group_follows_the_shape_of_the_launch() {
        assert_eq!(plain([5, 1, 1]), [8, 1, 1]);
        assert_eq!(plain([1, 100_000, 1]), [1, 256, 1]);
        assert_eq!(plain([1, 1, 100_000]), [1, 1, 64]);
        assert_eq!(plain([1920, 1080, 1]), [128, 2, 1]);
        assert_eq!(plain([257, 1000, 1]), [32, 8, 1]);
        assert_eq!(plain([3, 3, 1000]), [4, 1, 64]);
    }

    #[test]
    fn a_kernel_with_many_registers_gets_fewer_threads() {
        let with = |registers| {
            choose([1 << 20, 1, 1], &GPU, &KernelRequirements { registers, ..Default::default() })
        };
        assert_eq!([with(128), with(129)], [[256, 1, 1], [128, 1, 1]]);
    }

    #[test]
    fn any_choice_passes_the_checks_of_a_launch() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..5000 {
            let size = [(); 3].map(|()| random.usize(..) >> random.u32(..usize::BITS));
            let group_size = [(); 3].map(|()| random.u32(1..1100));
            let limits = DeviceLimits { group_size, group_threads: random.u32(1..1100), ..GPU };
            let group_threads = Some(random.u32(1..1100));
            let needs = KernelRequirements {
                registers: random.u32(..256),
                group_threads,
                ..Default::default()
            };
            assert_eq!(check_group(choose(size, &limits, &needs), &limits, &needs), Ok(()));
        }
    }
}
