"""What frames should look like."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypedDict


@dataclass(frozen=True)
class Crop:
    """A part of a picture. Make one with `at`, `center` or `random`."""

    height: int
    width: int
    corner: tuple[int, int] | None = None
    seed: int | None = None

    @classmethod
    def at(cls, top: int, left: int, height: int, width: int) -> Self:
        """The box with this top left corner."""
        return cls(height, width, corner=(top, left))

    @classmethod
    def center(cls, height: int, width: int) -> Self:
        """A box in the middle, as torchvision's `center_crop`."""
        return cls(height, width)

    @classmethod
    def random(cls, height: int, width: int, seed: int) -> Self:
        """A box whose place depends only on the seed and the picture's size."""
        return cls(height, width, seed=seed)


class FrameOptions(TypedDict, total=False):
    """The keywords that shape frames. One pass applies them all, in this order."""

    region: Crop | None
    """The part of the upright picture to resize."""
    size: int | Sequence[int] | None
    """`(height, width)`; or the shorter side, to keep the proportions."""
    letterbox: tuple[int, int, int] | None
    """Keeps the proportions within `size`, between bars of this colour."""
    interpolation: Literal["nearest", "bilinear", "bicubic"]
    """Bilinear unless told otherwise. It and bicubic are antialiased."""
    crop: Crop | None
    """The part of the resized picture to keep."""
    horizontal_flip: bool
    vertical_flip: bool
    tone_map: bool
    """Maps PQ and HLG pictures to standard range."""
    color: Literal["rgb", "bgr", "gray"]
    dtype: object
    """uint8, or float16 or float32 in 0 to 1. The default is float32 only with `normalize`."""
    normalize: Literal["imagenet"] | tuple[Sequence[float], Sequence[float]] | None
    """The mean and the standard deviation of each of three channels."""
    dimension_order: Literal["NCHW", "NHWC"]
