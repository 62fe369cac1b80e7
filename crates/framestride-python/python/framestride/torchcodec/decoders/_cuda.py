"""TorchCodec's settings for NVDEC. framestride makes these choices itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_cache_capacity = 20


@dataclass
class CpuFallbackStatus:
    """Whether frames for a CUDA device were decoded on the CPU. As a string, it says why."""

    status_known: bool = False
    """On a CUDA device it is known once frames have been read."""
    reason: str | None = None

    def __bool__(self) -> bool:
        return self.reason is not None

    def __str__(self) -> str:
        if self.reason is not None:
            return f"Decoded on the CPU: {self.reason}"
        return "No fallback required" if self.status_known else "Unknown until a frame is read"


@contextmanager
def set_cuda_backend(backend: str) -> Iterator[None]:
    """Accepts "nvdec" and "ffmpeg", which give the same frames here."""
    if backend.lower() not in ("nvdec", "beta", "ffmpeg"):
        raise ValueError(f'Invalid CUDA backend {backend!r}: it is "nvdec" or "ffmpeg"')
    yield


def set_nvdec_cache_capacity(capacity: int) -> None:
    """Has no effect: framestride chooses the number of hardware decoders for the GPU."""
    global _cache_capacity
    if capacity < 0:
        raise RuntimeError(f"the NVDEC cache capacity must be non-negative, not {capacity}")
    _cache_capacity = capacity


def get_nvdec_cache_capacity() -> int:
    """What `set_nvdec_cache_capacity` was last given."""
    return _cache_capacity
