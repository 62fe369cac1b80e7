"""The options that set the size, colours, dtype and layout of frames."""

import random
from collections.abc import Sequence, Sized
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict, cast

from ._arguments import unknown_keyword
from ._native import Format
from ._typing import Self


@dataclass(frozen=True)
class Crop:
    """A part of a picture. Make one with `at`, `center` or `random`."""

    height: int
    width: int
    corner: tuple[int, int] | None = None
    seed: int | None = None
    is_unseeded: bool = False
    """Whether a new random position is drawn at each use."""

    @classmethod
    def at(cls, top: int, left: int, height: int, width: int) -> Self:
        """The box with this top left corner."""
        return cls(height, width, corner=(top, left))

    @classmethod
    def center(cls, height: int, width: int) -> Self:
        """A box in the middle, as torchvision's `center_crop`."""
        return cls(height, width)

    @classmethod
    def random(cls, height: int, width: int, seed: int | None = None) -> Self:
        """A box at a random position, which all the frames of one call share.

        With a seed, the position depends only on the seed and the picture's size. Without one, it
        is drawn from Python's `random` for each call, and for each row of a batch.
        """
        return cls(height, width, seed=seed, is_unseeded=seed is None)


@dataclass(frozen=True)
class RandomResizedCrop:
    """A `size` that resizes a random box, which is drawn as torchvision's class of this name does.

    Each clip has its own box, which its frames share. A selection without clips is one clip.
    """

    size: int | tuple[int, int]
    """The frames' `(height, width)`, or the side of a square."""
    scale: tuple[float, float] = (0.08, 1.0)
    """The minimum and maximum fraction of the picture's area."""
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    """The minimum and maximum display aspect ratio, which is width over height."""
    seed: int | None = field(default=None, kw_only=True)
    """Without a seed, the boxes are drawn from Python's `random` at each use."""


@dataclass(frozen=True)
class RandomFlip:
    """A `horizontal_flip` or a `vertical_flip` that is decided for each clip.

    A selection without clips is one clip.
    """

    p: float = 0.5
    """The probability that a clip is flipped."""
    seed: int | None = field(default=None, kw_only=True)
    """Without a seed, the flips are drawn from Python's `random` at each use."""


@dataclass(frozen=True, kw_only=True)
class PixelBudget:
    """A `size` that keeps the display aspect ratio, and is chosen by its number of pixels.

    It is the size of Qwen-VL's `smart_resize`, except that it never has more than `max_pixels`.
    """

    max_pixels: int
    """A larger picture is reduced, and its sides are rounded down."""
    min_pixels: int = 0
    """A smaller picture is enlarged, and its sides are rounded up."""
    multiple_of: int = 1
    """Both sides are multiples of this number."""


class FrameOptions(TypedDict, total=False):
    """The keywords of the frame conversion. One pass applies them all, in this order."""

    region: Crop | None
    """The part of the upright picture to resize."""
    size: int | Sequence[int] | PixelBudget | RandomResizedCrop | None
    """`(height, width)`; or the shorter side or a budget, which keep the display aspect ratio."""
    letterbox: tuple[int, int, int] | None
    """Keeps the display aspect ratio within `size`, and pads with bars of this colour."""
    interpolation: Literal["nearest", "bilinear", "bicubic"]
    """The default is bilinear. Bilinear and bicubic are antialiased."""
    crop: Crop | None
    """The part of the resized picture to keep."""
    horizontal_flip: bool | RandomFlip
    vertical_flip: bool | RandomFlip
    tone_map: bool
    """Whether PQ and HLG pictures are mapped to standard dynamic range. The default is True."""
    color: Literal["rgb", "bgr", "gray"]
    dtype: object
    """uint8, or float16 or float32 in 0 to 1. The default is float32 only with `normalize`."""
    normalize: Literal["imagenet"] | tuple[Sequence[float], Sequence[float]] | None
    """The mean and the standard deviation of each of three channels."""
    dimension_order: Literal["NCHW", "NHWC"]


FRAME_DEFAULTS: FrameOptions = {
    "interpolation": "bilinear",
    "horizontal_flip": False,
    "vertical_flip": False,
    "tone_map": True,
    "color": "rgb",
    "dimension_order": "NCHW",
}
"""The defaults that signatures show. The other options default to None."""
INHERITED_DEFAULTS = dict.fromkeys(FrameOptions.__annotations__, ...)
"""The defaults of a decoder's methods. `...` keeps the decoder's option, and None turns it off."""


def overridden(usual: FrameOptions, own: FrameOptions) -> FrameOptions:
    """A decoder's options, overridden by the options of one call."""
    own = cast(FrameOptions, {name: value for name, value in own.items() if value is not ...})
    size, kept = own.get("size"), usual.copy()
    has_both_sides = isinstance(size, Sized) and getattr(size, "ndim", 1) == 1 and len(size) == 2
    if "size" in own and not has_both_sides:
        kept.pop("letterbox", None)
    if size is not None and usual.get("size") is None and usual.get("crop") is not None:
        # That crop was a part of the full picture, and must not become one of the resized picture.
        kept["region"] = kept.pop("crop")
    elif has_both_sides or isinstance(size, RandomResizedCrop):
        # The call has named the size of the frames, which a crop after resizing would change.
        kept.pop("crop", None)
    return kept | own


def reseeded(options: FrameOptions, offset: int) -> FrameOptions:
    """The options with `offset` added to the seeds of the per-clip random crop and flips."""
    changed: Any = {
        name: replace(value, seed=(value.seed + offset) % 2**64)
        for name, value in options.items()
        if isinstance(value, RandomResizedCrop | RandomFlip) and value.seed is not None
    }
    return options | cast(FrameOptions, changed)


def needs_a_call_for_each_clip(options: FrameOptions) -> bool:
    """Whether clips must be read one by one, so that each has a random crop or flip of its own."""
    return any(
        isinstance(value, RandomResizedCrop | RandomFlip)
        or (isinstance(value, Crop) and value.is_unseeded)
        for value in options.values()
    )


def draw_format(options: FrameOptions) -> Format:
    """The native format for one use, with a new seed for each random option that lacks one."""
    drawn: dict[str, Any] = dict(options)
    # The order of the keywords must not change what a seed of Python's `random` gives.
    for name in ("region", "size", "crop", "horizontal_flip", "vertical_flip"):
        value = drawn.get(name)
        if isinstance(value, Crop) and value.is_unseeded:
            drawn[name] = replace(value, seed=random.getrandbits(64), is_unseeded=False)
        elif isinstance(value, RandomResizedCrop | RandomFlip) and value.seed is None:
            drawn[name] = replace(value, seed=random.getrandbits(64))
    return format_of(cast(FrameOptions, drawn))


def format_of(options: FrameOptions) -> Format:
    """The native format of these options. An error names the option that is wrong."""
    try:
        return Format(**options)
    except (OverflowError, TypeError, ValueError) as error:
        for name, value in options.items():
            if name not in FrameOptions.__annotations__:
                raise TypeError(unknown_keyword(name, FrameOptions.__annotations__)) from None
            if _refusal(name, value) == str(error) and not str(error).startswith(f"{name} must"):
                raise type(error)(f"{name}: {error}") from None
        raise


def _refusal(name: str, value: Any) -> str | None:
    """The error message of a format that has only this option, or None if that is valid."""
    try:
        Format(**{name: value})
    except (OverflowError, TypeError, ValueError) as error:
        return str(error)
    return None
