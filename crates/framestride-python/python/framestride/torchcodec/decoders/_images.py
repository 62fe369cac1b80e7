"""Reading images, upright, as `[channels, height, width]`. An animation adds a first axis."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, Literal, TypeAlias

import torch
from torch import Tensor

from ... import _native
from ..._substitutes import failing_as
from ._arguments import bytes_of, check_choice
from ._metadata import anticlockwise


class ImageReadMode(Enum):
    """The channels of a decoded image. A mode's name is accepted too, in any letter case."""

    UNCHANGED = 0
    GRAY = 1
    GRAY_ALPHA = 2
    RGB = 3
    RGB_ALPHA = 4
    RGBA = 4


@dataclass(frozen=True)
class ImageMetadata:
    """Describes what `decode_image` gives with the mode UNCHANGED."""

    format: str
    width: int
    height: int
    num_channels: int
    bit_depth: int
    num_frames: int
    rotation: float | None
    """The degrees by which the stored image is rotated anticlockwise, if it is tagged."""


ImageSource: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | Tensor"
Mode: TypeAlias = str | ImageReadMode
OutputDtype: TypeAlias = "torch.dtype | Literal['auto']"

# ITU-R BT.601.
_LUMA_WEIGHTS = (0.299, 0.587, 0.114)
# Scales 8-bit values to 16 bits: 255 times this is 65535.
_UINT8_TO_UINT16 = 257


def get_image_metadata(source: ImageSource) -> ImageMetadata:
    """Reads an image's headers, and decodes nothing."""
    data = _read(source, None)
    with failing_as(RuntimeError):
        fields = _native.image_metadata(data)
    angle = anticlockwise(fields.pop("rotation"))
    return ImageMetadata(**fields, rotation=180.0 if angle == -180 else angle)


def decode_image(
    source: ImageSource, *, mode: Mode = "RGB", output_dtype: OutputDtype = torch.uint8
) -> Tensor:
    """Reads a JPEG, PNG, WebP, GIF, AVIF or HEIC, whatever its name.

    Args:
        source: A path, or the file's bytes or a tensor of them.
        mode: An `ImageReadMode`. An image without alpha gets an opaque alpha channel.
        output_dtype: uint8 or uint16, each over its whole range; or "auto", which is uint16 for
            an image of more than 8 bits.
    """
    return _decode(source, None, mode, output_dtype)


def decode_jpeg(
    source: "ImageSource | Sequence[ImageSource]",
    *,
    mode: Mode = "RGB",
    output_dtype: OutputDtype = torch.uint8,
    device: "str | torch.device" = "cpu",
) -> Any:
    """As `decode_image`, onto a device. A list of sources is read on all threads, into a list."""

    def decode(one: ImageSource) -> Tensor:
        return _decode(one, "jpeg", mode, output_dtype)

    if not isinstance(source, list | tuple):
        return decode(source).to(device)
    with ThreadPoolExecutor(_native.get_num_threads()) as threads:
        return [image.to(device) for image in threads.map(decode, source)]


def decode_png(
    source: ImageSource, *, mode: Mode = "RGB", output_dtype: OutputDtype = torch.uint8
) -> Tensor:
    """As `decode_image`, for a PNG only."""
    return _decode(source, "png", mode, output_dtype)


def decode_webp(
    source: ImageSource, *, mode: Mode = "RGB", output_dtype: OutputDtype = torch.uint8
) -> Tensor:
    """As `decode_image`, for a WebP only."""
    return _decode(source, "webp", mode, output_dtype)


def decode_gif(
    source: ImageSource, *, mode: Mode = "RGB", output_dtype: OutputDtype = torch.uint8
) -> Tensor:
    """As `decode_image`, for a GIF only."""
    return _decode(source, "gif", mode, output_dtype)


def decode_avif(
    source: ImageSource,
    *,
    mode: Mode = "RGB",
    output_dtype: OutputDtype = torch.uint8,
    num_threads: int = 1,
) -> Tensor:
    """As `decode_image`, for an AVIF only. `num_threads` has no effect."""
    if num_threads < 1:
        raise RuntimeError(f"num_threads must be >= 1, not {num_threads}")
    return _decode(source, "avif", mode, output_dtype)


def decode_heic(
    source: ImageSource, *, mode: Mode = "RGB", output_dtype: OutputDtype = torch.uint8
) -> Tensor:
    """As `decode_image`, for a HEIC only."""
    return _decode(source, "heic", mode, output_dtype)


def _read(source: ImageSource, wanted: str | None) -> bytes:
    """The bytes of an image in the `wanted` format, or in any for None."""
    if isinstance(source, Tensor):
        data = bytes_of(source)
    elif isinstance(source, str | os.PathLike):
        data = Path(source).read_bytes()
    elif isinstance(source, bytes | bytearray):
        data = bytes(source)
    else:
        kind = type(source).__name__
        raise TypeError(
            f"Unknown source type {kind}: an image is a path, bytes or a tensor of them"
        )
    found = _native.image_format(data)
    if wanted is None and found is None:
        raise ValueError("Unsupported or unrecognized: it is no JPEG, PNG, WebP, GIF, AVIF or HEIC")
    if wanted not in (None, found):
        other = f"it is in the format {found}" if found else "it is no image that we know"
        kind = "an AVIF" if wanted == "avif" else f"a {str(wanted).upper()}"
        raise RuntimeError(f"Not {kind} file: {other if data else 'it is empty'}")
    return data


def _decode(source: ImageSource, wanted: str | None, mode: Mode, dtype: OutputDtype) -> Tensor:
    check_choice("output_dtype", dtype, (torch.uint8, torch.uint16, "auto"))
    if isinstance(mode, str):
        check_choice("mode", mode.upper(), tuple(ImageReadMode.__members__))
        mode = ImageReadMode[mode.upper()]
    elif not isinstance(mode, ImageReadMode):
        raise TypeError(f"mode is a string or an ImageReadMode, not {type(mode).__name__}")
    data, is_unchanged = _read(source, wanted), mode is ImageReadMode.UNCHANGED
    with failing_as(RuntimeError):
        frames = torch.from_dlpack(_native.image_frames(data, is_unchanged))
    if not is_unchanged:
        frames = _with_channels(frames, mode.value)
    if dtype == torch.uint16 and frames.dtype != dtype:
        frames = (frames.int() * _UINT8_TO_UINT16).to(dtype)
    elif dtype == torch.uint8 and frames.dtype != dtype:
        frames = ((frames.int() + _UINT8_TO_UINT16 // 2) // _UINT8_TO_UINT16).to(dtype)
    return frames.permute(0, 3, 1, 2).squeeze(0)


def _with_channels(frames: Tensor, count: int) -> Tensor:
    """Converts the last axis to `count` channels: 1 or 3 colours, and one more for alpha."""
    own = frames.shape[-1]
    if own == count:
        return frames
    colours = frames[..., : 1 if own < 3 else 3]
    if count < 3 and own >= 3:
        weights = torch.tensor(_LUMA_WEIGHTS, dtype=torch.float32, device="cpu")
        colours = (colours.float() @ weights).round().to(frames.dtype)[..., None]
    result = frames.new_empty(*frames.shape[:-1], count)
    result[..., : 1 if count < 3 else 3] = colours
    if count % 2 == 0:
        result[..., -1] = frames[..., -1] if own % 2 == 0 else torch.iinfo(frames.dtype).max
    return result
