"""This machine's devices."""

from dataclasses import dataclass

from . import _native


@dataclass(frozen=True)
class DeviceInfo:
    """A device that is present."""

    device: str
    """What to pass as `device`, such as "cuda:0"."""
    name: str
    kind: str
    """Whether it is the CPU, a GPU or an emulator."""
    memory_bytes: int | None


def devices() -> list[DeviceInfo]:
    """Every device that is present. Asking for an absent one raises an error that says why."""
    return [DeviceInfo(*fields) for fields in _native.list_devices()]


@dataclass(frozen=True)
class MemoryStats:
    """How much memory a device's pool holds."""

    used_bytes: int
    """The memory that tensors are using."""
    cached_bytes: int
    """The memory that is free and kept for reuse. `release_memory` returns it to the system."""
    driver_allocations: int
    """The number of allocations from the driver or the system so far."""


def memory_stats(device: object = "cpu") -> MemoryStats:
    """How much memory the pool of a device holds."""
    return MemoryStats(*_native.memory_stats(device))
