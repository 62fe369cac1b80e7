"""FFTs beside PyTorch's, which on NVIDIA's GPUs are cuFFT's."""

import framestride as fs

from .common import Device, first_of_each_backend
from .timing import Comparison

# The number of signals, the shape of each, and whether they are real. Each input is about 16 MiB.
PROBLEMS = [
    (131072, (16,), False),
    (32768, (64,), False),
    (8192, (256,), False),
    (2048, (1024,), False),
    (512, (4096,), False),
    (128, (16384,), False),
    (32, (65536,), False),
    (2, (1 << 20,), False),
    (2048, (1000,), False),
    (16384, (127,), False),
    (2048, (1009,), False),
    (512, (4099,), False),
    (32, (65537,), False),
    (8192, (512,), True),
    (1, (1024, 1024), False),
    (1, (1080, 1920), True),
    (1, (128, 128, 128), False),
]
# A large GPU keeps 16 MiB in its cache, so each problem is also timed with this many more signals.
LARGER = 8
MAX_EMULATED_POINTS = 256


def compare(comparison: Comparison, count: int, shape: tuple[int, ...], is_real: bool) -> None:
    ours, theirs = comparison.inputs((count, *shape), "float32" if is_real else "complex64")
    axes, function = tuple(range(1, len(shape) + 1)), "rfftn" if is_real else "fftn"
    transform = getattr(fs.fft, function)
    peer = comparison.torch and getattr(comparison.torch.fft, function)
    name = f"{count} {'real' if is_real else 'complex'} of {'x'.join(map(str, shape))}"
    comparison.add(name, lambda: transform(ours, axes=axes), lambda: peer(theirs, dim=axes))


def run(devices: list[Device], _seconds: float) -> bool:
    passed = True
    for device in first_of_each_backend(devices):
        comparison = Comparison(device)
        for count, shape, is_real in PROBLEMS:
            if not comparison.is_emulator:
                for scale in [1, LARGER] if comparison.is_gpu else [1]:
                    compare(comparison, scale * count, shape, is_real)
            elif len(shape) == 1 and shape[0] <= MAX_EMULATED_POINTS:
                compare(comparison, 4, shape, is_real)
        passed &= comparison.passed
    return passed
