"""Times dim-order copies, broadcast sums and a fused chain beside NumPy and PyTorch, on one thread;
and the cost of a call from Python."""

import timeit
from collections.abc import Sequence
from functools import partial
from statistics import geometric_mean
from typing import Any

import framestride as fs
import numpy as np
import torch
from numpy.typing import NDArray
from timing import Job, best_milliseconds

NCHW, NHWC = (0, 1, 2, 3), (0, 2, 3, 1)
Order = Sequence[int]
# The shape; then the dim order and the dtype of the source, and of the destination.
COPIES: list[tuple[Sequence[int], Order, str, Order, str]] = [
    ((32, 64, 56, 56), NCHW, "float32", NHWC, "float32"),
    ((32, 64, 56, 56), NHWC, "float32", NCHW, "float32"),
    ((16, 3, 1080, 1920), NHWC, "uint8", NCHW, "uint8"),
    ((64, 3, 224, 224), NHWC, "uint8", NCHW, "float32"),
    ((4096, 4096), (0, 1), "float32", (1, 0), "float32"),
    ((16, 3, 720, 1280), NCHW, "uint8", NHWC, "uint8"),
    ((32, 3, 224, 224), NCHW, "float32", NHWC, "float32"),
    ((32, 4, 256, 256), NHWC, "float16", NCHW, "float32"),
    ((64, 512, 7, 7), NCHW, "float32", NHWC, "float32"),
    ((64, 256, 14, 14), NHWC, "float32", NCHW, "float16"),
    ((1, 24, 112, 112), NHWC, "float32", NCHW, "float32"),
    ((16, 8, 160, 160), NHWC, "float32", NCHW, "float32"),
    ((16, 12, 197, 64), NCHW, "float32", (0, 2, 1, 3), "float32"),
    ((3001, 2003), (0, 1), "float64", (1, 0), "float64"),
    ((5000, 6000), (0, 1), "uint8", (1, 0), "uint8"),
    ((4, 32, 16, 56, 56), (0, 1, 2, 3, 4), "float16", (0, 2, 3, 4, 1), "float16"),
]
SUMS = [
    ((32, 64, 56, 56), (64, 1, 1)),
    ((32, 56, 56, 64), (64,)),
    ((64, 224, 224, 3), (3,)),
    ((2048, 1), (1, 2048)),
    ((8, 64, 28, 28), (8, 64, 28, 28)),
]


def in_dim_order(shape: Sequence[int], order: Order, dtype: str) -> NDArray[Any]:
    stored = np.random.default_rng(0).integers(0, 256, [shape[axis] for axis in order], "uint8")
    return np.transpose(stored.astype(dtype), np.argsort(order).tolist())


def copies() -> None:
    ratios = []
    for shape, from_order, from_dtype, order, dtype in COPIES:
        source = in_dim_order(shape, from_order, from_dtype)
        ours, theirs = (in_dim_order(shape, order, dtype) for _ in range(2))
        # A plain copy that moves as many bytes in all.
        plain = [np.ones((source.nbytes + ours.nbytes) // 2, "uint8") for _ in range(2)]
        own, memcpy, *peers = best_milliseconds(
            [
                partial(fs.from_dlpack(source).to_dim_order, order, dtype, ours),
                partial(np.copyto, plain[0], plain[1]),
                partial(np.copyto, theirs, source),
                partial(torch.from_numpy(theirs).copy_, torch.from_numpy(source)),
            ]
        )
        np.testing.assert_array_equal(ours, theirs)
        ratios.append(min(peers) / own)
        name = f"{shape} {from_dtype} {from_order} to {dtype} {order}"
        print(f"{own:6.2f} ms {ratios[-1]:6.2f}x {memcpy / own:5.0%} of memcpy  {name}", flush=True)
    print(f"Dim-order copies: {geometric_mean(ratios):.2f}x, and at least {min(ratios):.2f}x")


def sums() -> None:
    for shapes in SUMS:
        first, second = map(torch.randn, shapes)
        ours, theirs = first + second + 1, first + second
        jobs = [
            partial(fs.add, *map(fs.from_dlpack, (first, second, ours))),
            partial(torch.add, first, second, out=theirs),
        ]
        own, peer = best_milliseconds(jobs, rounds=25)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
        print(f"{own:6.2f} ms {peer / own:6.2f}x PyTorch  {shapes[0]} + {shapes[1]}", flush=True)


def chain() -> None:
    """Eight element-wise operations on 64 MB: a recorded graph beside PyTorch's eager calls."""

    def steps(x: Any) -> Any:
        return -(((x * 0.5 + 1).relu() - 0.25).abs() * 3).clamp(0, 6)

    def in_place() -> None:
        torch.mul(theirs, 0.5, out=result).add_(1).relu_().sub_(0.25).abs_().mul_(3)
        result.clamp_(0, 6).neg_()

    theirs, result = torch.randn(1 << 24), torch.empty(1 << 24)
    ours = fs.from_dlpack(theirs)
    graph = fs.Graph(steps, ours)
    jobs: list[Job] = [graph.replay, partial(graph, ours), partial(steps, ours)]
    *own, eager, reusing = best_milliseconds([*jobs, partial(steps, theirs), in_place])
    torch.testing.assert_close(torch.from_dlpack(graph(ours)), steps(theirs), rtol=0, atol=0)
    print(f"A chain of eight operations is {graph.command_count} command")
    for name, time in zip(["replay", "call", "eager"], own, strict=True):
        ratios = f"{eager / time:6.2f}x PyTorch {reusing / time:5.2f}x PyTorch in place"
        print(f"{time:6.2f} ms {ratios}  {name}")


def calls() -> None:
    """The times include the work in Rust, so they bound what Python adds."""
    array, spectrum = np.ones(8, "float32"), np.ones(8, "complex64")
    tensor = fs.from_dlpack(array)
    for name, call in {
        "add, of tensors": lambda: fs.add(tensor, tensor),
        "add, of arrays into one": lambda: fs.add(array, array, out=array),
        "to_dim_order": lambda: tensor.to_dim_order([0], "float16"),
        "fft, of a tensor": lambda: fs.fft.fft(tensor),
        "fft, of an array": lambda: fs.fft.fft(array),
        "fftn, of an array into one": lambda: fs.fft.fftn(array, out=spectrum),
    }.items():
        array.fill(0)
        print(f"{min(timeit.repeat(call, number=1000, repeat=25)) * 1e3:6.1f} µs  {name}")


if __name__ == "__main__":
    fs.set_num_threads(1)
    torch.set_num_threads(1)
    copies()
    sums()
    chain()
    calls()
