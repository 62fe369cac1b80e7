"""Compares the `classify` example's logits and time with PyTorch's, on the same images."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file
from timing import best_milliseconds
from torch.nn import functional

BATCH = 8
MAX_DIFFERENCE = 1e-3
Weights = dict[str, torch.Tensor]


def logits(weights: Weights, images: torch.Tensor) -> torch.Tensor:
    """ResNet-18 as published, with no layers folded together."""

    def layer(x: torch.Tensor, convolution: str, norm: str, stride: int) -> torch.Tensor:
        filters = weights[f"{convolution}.weight"]
        x = functional.conv2d(x, filters, stride=stride, padding=filters.shape[2] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    x = functional.max_pool2d(layer(images, "conv1", "bn1", 2).relu_(), 3, 2, 1)
    for number in range(8):
        block = f"layer{1 + number // 2}.{number % 2}"
        stride = 2 if number in (2, 4, 6) else 1
        change = layer(x, f"{block}.conv1", f"{block}.bn1", stride).relu_()
        change = layer(change, f"{block}.conv2", f"{block}.bn2", 1)
        if stride > 1:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = change.add_(x).relu_()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def classify(words: list[str]) -> tuple[float, Weights]:
    """The example's fastest batch in milliseconds, and its last images and logits."""
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "batch.safetensors")
        output = subprocess.check_output([*words, f"--batch={BATCH}", f"--save={saved}"], text=True)
        return float(output.split()[-2]), load_file(saved)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example")
    parser.add_argument("clip")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    words = [arguments.example, arguments.clip]
    first = subprocess.check_output([*words, "--step=1000"], text=True).splitlines()[0]
    weights = load_file(first.removeprefix("Weights: "))

    for device in ("vulkan", "cpu"):
        _, batch = classify([*words, f"--device={device}", "--step=75"])
        images = batch["images"].permute(0, 3, 1, 2)
        difference = (logits(weights, images) - batch["logits"]).abs().max().item()
        print(f"ResNet-18 on {device}: the logits are within {difference:.1e} of PyTorch's")
        if not difference < MAX_DIFFERENCE:
            raise SystemExit("that is too far")

    channels_last = {
        name: value.contiguous(memory_format=torch.channels_last) if value.dim() == 4 else value
        for name, value in weights.items()
    }
    planar = images.contiguous()
    settings = [lambda: logits(weights, planar), lambda: logits(channels_last, images)]
    turns = [
        (classify([*words, "--step=8"])[0], min(best_milliseconds(settings))) for _ in range(3)
    ]
    own, peer = map(min, zip(*turns, strict=True))
    print(f"A batch of {BATCH} on the CPU: {own:.0f} ms, PyTorch {peer:.0f} ms, {peer / own:.2f}x")


if __name__ == "__main__":
    main()
