"""Transforms, and merging a list of them into framestride's single conversion pass."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor

from .._options import Crop, FrameOptions

Size: TypeAlias = tuple[int, int]
"""A height and a width."""
Step: TypeAlias = Size | Crop
"""A size to resize to, or a box to keep."""


class DecoderTransform:
    """The base of the transforms. Each does the same as its torchvision `v2` counterpart."""

    def __init__(self, size: Sequence[int]) -> None:
        if len(size) != 2:
            name = type(self).__name__
            raise ValueError(f"{name} must have a (height, width) pair for the size, not {size}")
        self.size = size

    def _step(self, given: Size) -> Step:
        """The resize or crop to apply to pictures of the `given` size."""
        raise ValueError(f"Unsupported transform {self!r}: only the built-in ones can be applied")

    def _sides(self) -> Size:
        height, width = map(operator.index, self.size)
        if min(height, width) < 1:
            raise RuntimeError(f"the size of {type(self).__name__} must be positive: {self.size}")
        return height, width

    def _margins(self, given: Size, refusal: type[Exception]) -> Size:
        """How many more rows and columns the picture has than a crop of this size."""
        height, width = self._sides()
        if height > given[0] or width > given[1]:
            raise refusal(f"a crop of {(height, width)} does not fit in frames of {given}")
        return given[0] - height, given[1] - width


class Resize(DecoderTransform):
    """Resizes to `(height, width)`, bilinearly and with antialiasing."""

    def _step(self, given: Size) -> Step:
        return self._sides()


class CenterCrop(DecoderTransform):
    """Keeps the box of `(height, width)` in the middle."""

    def _step(self, given: Size) -> Step:
        top, left = (round(margin / 2) for margin in self._margins(given, RuntimeError))
        return Crop.at(top, left, *self._sides())


class RandomCrop(DecoderTransform):
    """Keeps a box of `(height, width)`, placed once per decoder by PyTorch's generator."""

    def _step(self, given: Size) -> Step:
        top, left = (int(torch.randint(room + 1, ())) for room in self._margins(given, ValueError))
        return Crop.at(top, left, *self._sides())


def _from_torchvision(transform: object) -> DecoderTransform:
    """Converts a torchvision transform. Classes are matched by name, to avoid importing it."""
    kinds = {
        kind.__name__
        for kind in type(transform).__mro__
        if kind.__module__.startswith("torchvision.transforms.v2")
    }
    settings, own = vars(transform) if kinds else {}, DecoderTransform
    if "Resize" in kinds:
        filter_name = getattr(settings["interpolation"], "value", settings["interpolation"])
        own, rules = Resize, {
            "must use bilinear interpolation": filter_name == "bilinear",
            "must have antialias enabled": settings["antialias"] is not False,
            "must have a size specified": settings["size"] is not None,
        }  # fmt: skip
    elif "RandomCrop" in kinds:
        own, rules = RandomCrop, {
            "must not specify padding": settings["padding"] is None,
            "must not specify pad_if_needed": not settings["pad_if_needed"],
            "cannot pad, so fill must be 0": settings["fill"] == 0,
            "cannot pad, so padding_mode must be constant": settings["padding_mode"] == "constant",
        }  # fmt: skip
    elif "CenterCrop" in kinds:
        own, rules = CenterCrop, {}
    else:
        raise ValueError(
            f"Unsupported transform {transform!r}: a decoder applies Resize, CenterCrop and "
            "RandomCrop, from this package or from torchvision.transforms.v2"
        )
    for rule, is_kept in rules.items():
        if not is_kept:
            raise ValueError(f"within a decoder, {own.__name__} {rule}")
    return own(settings["size"])


@dataclass(frozen=True)
class Pipeline:
    """The decoder does a crop, a resize and another crop. PyTorch does any further steps."""

    options: FrameOptions
    rest: list[Step]

    @classmethod
    def of(cls, transforms: Iterable[object], size: Size) -> "Pipeline":
        """The pipeline that applies `transforms` to pictures of this size."""
        steps: list[Step] = []
        for given in transforms:
            transform = given if isinstance(given, DecoderTransform) else _from_torchvision(given)
            step, size = transform._step(size), transform._sides()
            if isinstance(step, Crop) and steps and isinstance(outer := steps[-1], Crop):
                top, left = map(operator.add, _corner(outer), _corner(step))
                steps[-1] = Crop.at(top, left, *size)
            else:
                steps.append(step)
        options: FrameOptions = {}
        if steps and isinstance(region := steps[0], Crop):
            options["region"], steps = region, steps[1:]
        if steps and isinstance(resized := steps[0], tuple):
            options["size"], steps = resized, steps[1:]
        if steps and isinstance(crop := steps[0], Crop):
            options["crop"], steps = crop, steps[1:]
        return cls(options, steps)

    def finish(self, frames: Tensor) -> Tensor:
        """Applies the remaining steps to frames in NHWC."""
        for step in self.rest:
            if isinstance(step, Crop):
                top, left = _corner(step)
                frames = frames[:, top : top + step.height, left : left + step.width]
            else:
                planar = frames.permute(0, 3, 1, 2).float()
                planar = torch.nn.functional.interpolate(
                    planar, step, mode="bilinear", antialias=True
                )
                levels = planar if frames.is_floating_point() else planar.round()
                frames = levels.to(frames.dtype).permute(0, 2, 3, 1)
        return frames.contiguous()


def _corner(crop: Crop) -> Size:
    return crop.corner or (0, 0)
