//! How many work groups of a kernel a GPU's multiprocessor can hold at once. This is computed from
//! the vendors' published limits, and not measured.

use std::fmt;

/// What one work group needs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Group {
    pub(crate) threads: u32,
    /// For each thread. On AMD's GPUs these are the vector registers; the scalar ones, which cost
    /// at most one wave in eight, are not counted.
    pub(crate) registers: u32,
    pub(crate) shared_bytes: u32,
}

/// One of NVIDIA's multiprocessors, or of AMD's compute units or work-group processors.
#[derive(Clone, Copy)]
pub(crate) struct Multiprocessor {
    /// The threads of a subgroup, which is a warp or a wave.
    subgroup_threads: u32,
    max_subgroups: u32,
    max_groups: u32,
    /// The registers of a thread come in multiples of this.
    register_step: u32,
    shared_bytes: u32,
    shared_step: u32,
    /// The shared memory that the driver takes in each group.
    reserved_bytes: u32,
    /// The registers in each lane of a partition, which its subgroups share.
    lane_registers: u32,
}

/// All of these GPUs divide a multiprocessor's subgroups and registers into this many partitions.
const PARTITIONS: u32 = 4;

impl Multiprocessor {
    pub(crate) const SM_80: Self = Self {
        subgroup_threads: 32,
        max_subgroups: 64,
        max_groups: 32,
        register_step: 8,
        shared_bytes: 164 << 10,
        shared_step: 128,
        reserved_bytes: 1024,
        lane_registers: 512,
    };
    pub(crate) const SM_90: Self = Self { shared_bytes: 228 << 10, ..Self::SM_80 };
    pub(crate) const GFX90A: Self = Self {
        subgroup_threads: 64,
        max_subgroups: 32,
        max_groups: 16,
        register_step: 8,
        shared_bytes: 64 << 10,
        shared_step: 512,
        reserved_bytes: 0,
        lane_registers: 512,
    };
    pub(crate) const GFX1030: Self = Self {
        subgroup_threads: 32,
        max_subgroups: 64,
        max_groups: 32,
        register_step: 16,
        shared_bytes: 128 << 10,
        lane_registers: 1024,
        ..Self::GFX90A
    };

    pub(crate) fn occupancy(&self, group: Group) -> Occupancy {
        let subgroups = group.threads.div_ceil(self.subgroup_threads);
        let registers = group.registers.max(1).next_multiple_of(self.register_step);
        let bytes = (group.shared_bytes + self.reserved_bytes).next_multiple_of(self.shared_step);
        let limits = [
            (self.max_subgroups / subgroups, "threads"),
            (self.max_groups, "the number of groups"),
            (self.lane_registers / registers * PARTITIONS / subgroups, "registers"),
            (self.shared_bytes.checked_div(bytes).unwrap_or(u32::MAX), "shared memory"),
        ];
        let (groups, limit) = limits.into_iter().min_by_key(|limit| limit.0).expect("it has four");
        Occupancy { groups, percent: 100 * groups * subgroups / self.max_subgroups, limit }
    }
}

#[derive(Debug)]
pub(crate) struct Occupancy {
    pub(crate) groups: u32,
    /// Their subgroups, as a share of the most that the multiprocessor can hold.
    percent: u32,
    /// What there is too little of for one more group.
    limit: &'static str,
}

impl fmt::Display for Occupancy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { groups, percent, limit } = self;
        write!(formatter, "occupancy {percent}% ({groups} at once, limited by {limit})")
    }
}
