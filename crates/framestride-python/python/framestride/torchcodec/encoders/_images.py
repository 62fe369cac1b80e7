"""Writing uint8 of `[channels, height, width]`, grey or RGB, from any device."""

import os

import torch
from torch import Tensor

from ... import _native
from ..._substitutes import failing_as
from ..._writing import WritableFile
from ._arguments import check_writable, checked, tensor_of


def _save(
    image: Tensor, path: str | None, format: str, quality: int | None, compression: int | None
) -> bytes:
    """Without a path, it gives the file's bytes."""
    image = checked("the image", image, torch.uint8, "channels, height, width")
    if len(image) not in (1, 3):
        raise RuntimeError(f"the number of channels should be 1 or 3, not {len(image)}")
    with failing_as(RuntimeError):
        return _native.save_image(path, image, format, quality, "NCHW", compression) or b""


def _write(file: WritableFile, data: bytes) -> None:
    check_writable(file)
    rest = memoryview(data)
    while rest:
        # A raw file may take fewer bytes, and many other objects return nothing.
        count = file.write(bytes(rest))
        rest = rest[count if isinstance(count, int) and count > 0 else len(rest) :]


class JpegEncoder:
    """Writes a JPEG. Its quality is from 1 to 100."""

    def __init__(self, img: Tensor) -> None:
        self._image = img

    def to_file(self, dest: str | os.PathLike[str], *, quality: int = 75) -> None:
        self._save(os.fspath(dest), quality)

    def to_file_like(self, dest: WritableFile, *, quality: int = 75) -> None:
        _write(dest, self._save(None, quality))

    def to_tensor(self, *, quality: int = 75) -> Tensor:
        """The file's bytes, on the image's device."""
        return tensor_of(self._save(None, quality)).to(self._image.device)

    def _save(self, path: str | None, quality: int) -> bytes:
        if not 1 <= quality <= 100:
            raise ValueError(f"quality is between 1 and 100, not {quality}")
        return _save(self._image, path, "jpeg", quality, None)


class PngEncoder:
    """Writes a PNG. Its level of compression is from 0, for none, to 9."""

    def __init__(self, img: Tensor) -> None:
        self._image = img

    def to_file(self, dest: str | os.PathLike[str], *, compression_level: int = 6) -> None:
        self._save(os.fspath(dest), compression_level)

    def to_file_like(self, dest: WritableFile, *, compression_level: int = 6) -> None:
        _write(dest, self._save(None, compression_level))

    def to_tensor(self, *, compression_level: int = 6) -> Tensor:
        """The file's bytes."""
        return tensor_of(self._save(None, compression_level))

    def _save(self, path: str | None, level: int) -> bytes:
        if not 0 <= level <= 9:
            raise RuntimeError(f"compression_level is between 0 and 9, not {level}")
        return _save(self._image, path, "png", None, level)
