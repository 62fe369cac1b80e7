//! Which of a device's memory types suit each use. Each result is a bit mask of memory types.

use ash::vk;
use ash::vk::MemoryPropertyFlags as Flags;
use core_types::DeviceClass;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MemoryTypes {
    /// For tensors and textures. On a discrete GPU any other memory is across the bus, where
    /// kernels would run many times slower with no sign of why.
    pub(crate) device: u32,
    /// For memory that the host reads and writes. It is cached, because the host reads uncached
    /// memory very slowly, and is the host's own rather than GPU memory mapped through the PCI BAR.
    pub(crate) host: u32,
}

impl MemoryTypes {
    pub(crate) fn choose(types: &[vk::MemoryType], class: DeviceClass) -> Self {
        let matching = |with: Flags, without: Flags| -> u32 {
            let suits = |flags: Flags| flags.contains(with) && !flags.intersects(without);
            (0..).zip(types).map(|(at, each)| u32::from(suits(each.property_flags)) << at).sum()
        };
        // All memory of an integrated GPU is the same RAM, and some drivers call only a few
        // hundred megabytes of it device-local.
        let shares_ram = class == DeviceClass::IntegratedGpu;
        let local = if shares_ram { Flags::empty() } else { Flags::DEVICE_LOCAL };
        let coherent = Flags::HOST_VISIBLE | Flags::HOST_COHERENT;
        let cached = coherent | Flags::HOST_CACHED;
        let none = Flags::empty();
        let host = [(cached, local), (cached, none), (coherent, local), (coherent, none)]
            .into_iter()
            .map(|(with, without)| matching(with, without))
            .find(|&found| found != 0);
        Self { device: matching(local, none), host: host.unwrap_or(0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(flags: &[Flags], class: DeviceClass) -> [u32; 2] {
        let types = flags.iter().map(|&flags| vk::MemoryType::default().property_flags(flags));
        let chosen = MemoryTypes::choose(&Vec::from_iter(types), class);
        [chosen.device, chosen.host]
    }

    #[test]
    fn tensors_stay_on_a_discrete_gpu_and_staging_is_cached_host_memory() {
        let (local, mapped) = (Flags::DEVICE_LOCAL, Flags::HOST_VISIBLE | Flags::HOST_COHERENT);
        let cached = mapped | Flags::HOST_CACHED;
        let usual = [Flags::empty(), local, mapped, cached, local | mapped];
        assert_eq!(choose(&usual, DeviceClass::DiscreteGpu), [0b10010, 0b01000]);
        assert_eq!(choose(&usual, DeviceClass::IntegratedGpu), [0b11111, 0b01000]);
        let uncached = [local, local | mapped, mapped];
        assert_eq!(choose(&uncached, DeviceClass::DiscreteGpu), [0b011, 0b100]);
        assert_eq!(choose(&[local | cached], DeviceClass::Emulator), [1, 1]);
    }
}
