"""The whole models that the report times, written with PyTorch alone.

After changing one, run `models/export_networks.py` to write the program that framestride runs.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .weights import weight

PATCH = 14


def module(forward: Callable[[Any, Tensor], Tensor], **members: Any) -> Any:
    made = type("Layer", (nn.Module,), {"forward": forward})()
    for name, member in members.items():
        setattr(made, name, member)
    return made


def parameter(*shape: int) -> Any:
    return nn.Parameter(torch.empty(shape))


def normed_convolution(inputs: int, outputs: int, size: int, stride: int) -> Any:
    norm = nn.BatchNorm2d(outputs)
    # Only training reads this counter, and without it every weight is a float.
    norm.num_batches_tracked = None
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), norm)


def residual_block(inputs: int, outputs: int) -> Any:
    def forward(self: Any, x: Tensor) -> Tensor:
        y = self.second(self.first(x).relu_())
        y += x if self.shortcut is None else self.shortcut(x)
        return y.relu_()

    stride = outputs // inputs
    return module(
        forward,
        first=normed_convolution(inputs, outputs, 3, stride),
        second=normed_convolution(outputs, outputs, 3, 1),
        shortcut=normed_convolution(inputs, outputs, 1, stride) if stride > 1 else None,
    )


def resnet(widths: Sequence[int], classes: int) -> Any:
    """`widths` has the output channels of each residual block."""
    return nn.Sequential(
        normed_convolution(3, widths[0], 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        *map(residual_block, [widths[0], *widths], widths),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(widths[-1], classes),
    )


def transformer_block(width: int, heads: int) -> Any:
    def forward(self: Any, x: Tensor) -> Tensor:
        qkv = self.qkv(self.attention_norm(x)).unflatten(-1, (3, heads, -1))
        mixed = functional.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4).unbind())
        x = x + self.attention_scale * self.projection(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp_scale * self.mlp(self.mlp_norm(x))

    return module(
        forward,
        attention_norm=nn.LayerNorm(width, eps=1e-6),
        qkv=nn.Linear(width, 3 * width),
        projection=nn.Linear(width, width),
        attention_scale=parameter(width),
        mlp_norm=nn.LayerNorm(width, eps=1e-6),
        mlp=nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)),
        mlp_scale=parameter(width),
    )


def dinov2(width: int, heads: int, depth: int, side: int) -> Any:
    """It gives the class token. Its positions are for images of this side, with no resizing."""

    def forward(self: Any, images: Tensor) -> Tensor:
        patches = self.patches(images).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.class_token, patches], 1) + self.positions
        return self.norm(self.blocks(tokens))[:, 0]

    return module(
        forward,
        patches=nn.Conv2d(3, width, PATCH, PATCH),
        class_token=parameter(1, 1, width),
        positions=parameter(1, 1 + (side // PATCH) ** 2, width),
        blocks=nn.Sequential(*(transformer_block(width, heads) for _ in range(depth))),
        norm=nn.LayerNorm(width, eps=1e-6),
    )


# Each network, and the side of its input image.
NETWORKS: dict[str, tuple[Callable[[], Any], int]] = {
    "resnet-18": (lambda: resnet([64, 64, 128, 128, 256, 256, 512, 512], 1000), 224),
    "dinov2-small": (lambda: dinov2(384, 6, 12, 224), 224),
    "resnet-toy": (lambda: resnet([8], 10), 16),
    "dinov2-toy": (lambda: dinov2(16, 2, 1, 28), 28),
}


def build(name: str) -> Any:
    network = NETWORKS[name][0]().eval().requires_grad_(False)
    for key, tensor in network.state_dict().items():
        tensor.copy_(torch.from_numpy(weight(key, tensor.shape)))
    return network
