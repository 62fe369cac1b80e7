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
